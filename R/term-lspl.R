#' L-spline term
#'
#' A curve penalised by the integral of `(L f)^2` for a linear differential operator `L`, so that
#' smoothing draws it towards a solution of `L f = 0`, such as a seasonal cycle or an exponential
#' decay, and not towards a line. Use it in the formula of [mixspline()].
#'
#' Those solutions are unpenalised, and beyond the end knots the curve continues as one of them.
#' As fixed effects they are raw powers of `x`, the cosines and sines of [harmonics()], and
#' otherwise functions that are orthonormal over the distinct `x`. One that those `x` cannot see,
#' such as a sine that is zero at all of them, is left out, so the data then say nothing about that
#' part of the curve between them.
#'
#' With more than 500 knots that are not at every distinct `x`, the pieces join with `m - 1`
#' continuous derivatives, for an operator of order `m`, and not with the usual `2m - 2`. Unless
#' the curve stands alone with its default knots, their number times `m^2` can be ten million.
#'
#' @inheritParams spl
#' @param operator The operator, from [harmonics()] or [linear_operator()].
#' @inherit spl return
#' @family curve terms
#' @examples
#' deaths <- data.frame(time = c(time(ldeaths)), count = c(ldeaths))
#' fit <- mixspline(log(count) ~ lspl(time, harmonics(1, trend = 1)), deaths)
#' coef(fit)
#' plot(fit)
#' @export
lspl <- function(x, operator, knots = NULL, lambda = NULL, df = NULL, by = NULL, ...) {
  check_dots_empty("lspl()", ...)
  if (missing(operator) || !inherits(operator, "mixspline_operator")) {
    abort("`operator` must come from `harmonics()` or `linear_operator()`.")
  }
  new_term("lspl", knots, lambda, df, operator = unclass(operator))
}

#' @export
curve_spec.lspl_term <- function(term, x, label, chosen = NULL) {
  operator <- term$operator
  values <- distinct_values(x)
  check_distinct(values, operator$order, label)
  knots <- natural_knots(term, values, chosen, operator$order, label)
  check_precision(knots, operator$order, label)
  stands_in <- !is.null(chosen)
  built <- from_rust(rust_lspline_curve(tagged_operator(operator), knots, stands_in, values))
  built$curve$basis <- list(operator = operator)
  labels <- operator_labels(operator, label)[built$kept]
  complete <- identical(knots, values)
  c(built$curve, list(
    knots = knots, range = values[c(1L, length(values))], complete = complete,
    pinned_level = FALSE, null_labels = labels[!is.na(labels)],
    max_deriv = 2L * operator$order - 1L,
    process = if (complete || stands_in) list(operator = operator)
  ))
}

#' @export
knot_plan.lspl_term <- function(term, x) {
  list(values = distinct_values(x), order = term$operator$order)
}

# The smoother needs every unpenalised function to be visible at the data.
#' @export
curve_process.lspl_term <- function(term, x, label) {
  operator <- term$operator
  if (!is.null(term$knots)) {
    return(NULL)
  }
  values <- distinct_values(x)
  check_distinct(values, operator$order, label)
  visible <- from_rust(rust_visible_functions(tagged_operator(operator), values))
  if (length(visible) == operator$order) {
    labels <- operator_labels(operator, label)
    list(
      process = list(operator = operator), null_labels = labels[!is.na(labels)],
      has_constant = operator$powers > 0L, max_deriv = 2L * operator$order - 1L
    )
  }
}

#' @export
curve_continuation.lspl_term <- function(term, knots) {
  list(process = list(operator = term$operator), rate = 1)
}
