#' Differential operators for L-splines
#'
#' An operator `L` for [lspl()], which penalises the integral of `(L f)^2` and so leaves the
#' solutions of `L f = 0` unpenalised. Its order can be up to 16.
#'
#' * `harmonics()` leaves unpenalised a polynomial of degree `trend` and the cosines and sines of
#'   the first `n` harmonics of `period`. Its order is `2 * n + trend + 1`.
#' * `linear_operator(c(a0, a1, a2))` is `D^3 + a2 D^2 + a1 D + a0`, where `D` differentiates.
#'
#' @param period The period, in the units of the variable or as a [difftime].
#' @param n The number of harmonics.
#' @param trend The degree of the polynomial.
#' @param coef The coefficients from the lowest derivative upwards, without the leading one.
#' @return An operator.
#' @examples
#' harmonics(12, n = 2, trend = 1)
#'
#' # Exponential approach to a level, at rate 0.5.
#' linear_operator(c(0, 0.5))
#' @export
harmonics <- function(period, n = 1, trend = 0) {
  if (missing(period)) {
    abort("`harmonics()` needs a `period`.")
  }
  n <- check_count(n, "n", max = 7L)
  trend <- check_count(trend, "trend", min = 0L, max = 13L)
  new_operator(2L * n + trend + 1L, trend + 1L, period = check_period(period), n = n, trend = trend)
}

#' @rdname harmonics
#' @export
linear_operator <- function(coef) {
  if (missing(coef) || !is.numeric(coef) || length(coef) == 0L || !all(is.finite(coef))) {
    abort("`coef` must hold one or more finite numbers.")
  }
  new_operator(length(coef), sum(cumsum(coef != 0) == 0L), coef = as.double(coef))
}

# `powers` counts how many of 1, x, x^2, ... the operator annihilates.
new_operator <- function(order, powers, ...) {
  if (order > 16L) {
    abort("The operator has order ", order, ", but the limit is 16.", class = "limit")
  }
  structure(list(order = order, powers = powers, ...), class = "mixspline_operator")
}

# Names for all the functions that the operator annihilates, with NA for the constant.
operator_labels <- function(operator, label) {
  rest <- if (is.null(operator$period)) {
    other_labels(label, operator$order - operator$powers)
  } else {
    multiples <- rep(2L * seq_len(operator$n), each = 2L)
    paste0(c("cos(", "sin("), multiples, " * pi * ", label, "/", format(operator$period), ")")
  }
  c(if (operator$powers > 0L) NA_character_, power_labels(label, operator$powers - 1L), rest)
}

#' @export
print.mixspline_operator <- function(x, ...) {
  check_dots_empty("print()", ...)
  power <- function(k) ifelse(k > 1L, paste0("D^", k), ifelse(k == 1L, "D", ""))
  text <- if (is.null(x$period)) {
    used <- rev(which(x$coef != 0))
    signs <- ifelse(x$coef[used] < 0, "-", "+")
    c(power(x$order), trimws(paste(signs, signif(abs(x$coef[used]), 7L), power(used - 1L))))
  } else {
    frequencies <- paste0(2L * seq_len(x$n), " pi / ", format(x$period))
    c(power(x$powers), paste0("(D^2 + (", frequencies, ")^2)"))
  }
  cat("Operator: ", paste(text, collapse = " "), "\n", sep = "")
  invisible(x)
}
