#' Penalties
#'
#' Measures of roughness, for [genspl()], [as_mixed()] and [penalty_matrix()].
#'
#' * `difference_penalty()` is the sum of squared differences of the coefficients.
#' * `derivative_penalty()` is the integral of a squared derivative between the end knots. It is
#'   exact on any knots, and gives a curve the same penalty in every basis.
#' * `ridge_penalty()` is the sum of squared coefficients. In a [power_basis()] it leaves out those
#'   of the polynomial.
#'
#' @param order The order of the differences, from 0 to 16, or of the derivative, from 0 to the
#'   degree of the basis.
#' @return A penalty.
#' @examples
#' basis <- bspline_basis(0:3)
#' penalty_matrix(basis, difference_penalty(2))
#' penalty_matrix(basis, derivative_penalty(2))
#' penalty_matrix(power_basis(0:3, degree = 1), ridge_penalty())
#' @export
difference_penalty <- function(order = 2) {
  new_penalty("difference", order = check_difference_order(order, "order"))
}

#' @rdname difference_penalty
#' @export
derivative_penalty <- function(order = 2) {
  new_penalty("derivative", order = check_count(order, "order", min = 0L, max = 15L))
}

#' @rdname difference_penalty
#' @export
ridge_penalty <- function() {
  new_penalty("ridge")
}

new_penalty <- function(kind, ...) {
  structure(list(kind = kind, ...), class = "mixspline_penalty")
}

check_difference_order <- function(order, name) {
  check_count(order, name, min = 0L, max = 16L)
}

check_penalty <- function(penalty) {
  if (!missing(penalty) && inherits(penalty, "mixspline_penalty")) {
    return(penalty)
  }
  if (missing(penalty) || length(dim(penalty)) != 2L) {
    abort(
      "`penalty` must be a matrix, or come from `difference_penalty()`, `derivative_penalty()` ",
      "or `ridge_penalty()`."
    )
  }
  new_penalty("matrix", matrix = check_finite_matrix(penalty, "penalty"))
}

check_finite_matrix <- function(value, name) {
  value <- as.matrix(value)
  if (!is.numeric(value) || !all(is.finite(value))) {
    abort("A matrix given as ", code(name), " must hold finite numbers.")
  }
  matrix(as.double(value), nrow(value))
}

#' @export
print.mixspline_penalty <- function(x, ...) {
  check_dots_empty("print()", ...)
  text <- switch(x$kind,
    difference = paste("sum of squared differences of order", x$order),
    derivative = paste("integral of the squared derivative of order", x$order),
    "sum of squared coefficients"
  )
  cat("Penalty: ", text, "\n", sep = "")
  invisible(x)
}
