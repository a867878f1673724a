#' Constraints
#'
#' Conditions that a curve meets exactly, for [genspl()] and [as_mixed()]. Give several as a list.
#'
#' * `natural()`: for degree `2m - 1`, the derivatives of order `m` to `2m - 2` are zero at the end
#'   knots, and the curve has degree `m - 1` beyond them.
#' * `periodic()`: the value and all derivatives below the degree agree at the end knots, and the
#'   curve repeats beyond them. The penalty is unchanged, so differences do not wrap as they do in
#'   `pspl(period = )`.
#' * `through()`: the curve, or one of its derivatives, has a given value at a point.
#'
#' @param x One or more points.
#' @param value The value at each point.
#' @param deriv The order of the derivative: 0 for the curve itself, 1 for its slope.
#' @return A constraint.
#' @examples
#' basis <- bspline_basis(seq(0, 25, by = 2.5))
#' at_rest <- list(through(0), through(0, deriv = 1))
#' plot(mixspline(dist ~ genspl(speed, basis, derivative_penalty(3), at_rest), cars))
#' @export
natural <- function() {
  new_constraint(list(list(kind = "natural")))
}

#' @rdname natural
#' @export
periodic <- function() {
  new_constraint(list(list(kind = "periodic")))
}

#' @rdname natural
#' @export
through <- function(x, value = 0, deriv = 0) {
  x <- check_points(x)
  if (length(x) == 0L || anyNA(x)) {
    abort("`x` in `through()` must hold at least one point, and no missing value.")
  }
  suits <- function(numbers) is.numeric(numbers) && length(numbers) %in% c(1L, length(x))
  if (!suits(value) || !suits(deriv)) {
    abort("`value` and `deriv` in `through()` must be numbers of length one, or the length of `x`.")
  }
  point <- function(x, value, deriv) {
    deriv <- check_count(deriv, "deriv", min = 0L)
    list(kind = "through", x = x, value = check_number(value, "value"), deriv = deriv)
  }
  new_constraint(Map(point, x, value, deriv))
}

new_constraint <- function(conditions) {
  structure(conditions, class = "mixspline_constraint")
}

# Any constraints as one flat list of conditions.
check_constraints <- function(constraints) {
  if (inherits(constraints, "mixspline_constraint")) {
    unclass(constraints)
  } else if (is.null(constraints) || is.list(constraints)) {
    c(list(), unlist(lapply(unname(constraints), check_constraints), recursive = FALSE))
  } else if (is.numeric(constraints) || length(dim(constraints)) == 2L) {
    list(list(kind = "matrix", matrix = check_finite_matrix(constraints, "constraints")))
  } else {
    abort(
      "`constraints` must be a matrix, come from `natural()`, `periodic()` or `through()`, ",
      "or be a list of these."
    )
  }
}

#' @export
c.mixspline_constraint <- function(...) {
  new_constraint(check_constraints(list(...)))
}

#' @export
print.mixspline_constraint <- function(x, ...) {
  check_dots_empty("print()", ...)
  for (condition in x) {
    text <- if (condition$kind == "through") {
      what <- if (condition$deriv == 0L) "value" else paste("derivative", condition$deriv, "is")
      paste(what, format(condition$value), "at", format(condition$x))
    } else {
      condition$kind
    }
    cat("Constraint: ", text, "\n", sep = "")
  }
  invisible(x)
}
