#' Spline bases
#'
#' Sets of functions that span the splines of a given degree on given knots, for [genspl()],
#' [as_mixed()] and [change_basis()].
#'
#' * `bspline_basis()` has `length(knots) + degree - 1` B-splines, which sum to one. The end spacing
#'   of the knots continues beyond the range, as in Eilers and Marx (1996).
#' * `power_basis()` spans the same space with `1, x, ..., x^degree` and then
#'   `pmax(x - knot, 0)^degree` for each interior knot.
#' * `natural_basis()` has one function for each knot. They are the B-splines, with the outer
#'   `(degree - 1) / 2` at each end absorbed into their neighbours so that every function is
#'   [natural()]. They too sum to one.
#'
#' Beyond the end knots, `predict()` continues the end pieces of the first two bases, and natural
#' splines continue with degree `(degree - 1) / 2`. A derivative that jumps at a knot takes its
#' value from the right, except at the last knot.
#'
#' @param knots Distinct positions, both ends of the range included.
#' @param degree The degree, from 0 to 15. A natural spline has an odd degree.
#' @param object A basis.
#' @param x For `predict()`, where to evaluate the functions. Otherwise a basis.
#' @param deriv The order of the derivative.
#' @param ... For `plot()`, graphical parameters for [graphics::matplot()]. Otherwise not used.
#' @return The constructors return a basis. `predict()` returns its design matrix, with a row for
#'   each `x` and a column for each function.
#' @examples
#' basis <- bspline_basis(1:10)
#' basis
#' plot(basis)
#' predict(basis, c(1, 2.5), deriv = 1)
#' plot(natural_basis(c(0, 1, 3, 4, 8)))
#' @export
bspline_basis <- function(knots, degree = 3) {
  new_basis("bspline", knots, degree)
}

#' @rdname bspline_basis
#' @export
power_basis <- function(knots, degree = 3) {
  new_basis("power", knots, degree)
}

#' @rdname bspline_basis
#' @export
natural_basis <- function(knots, degree = 3) {
  basis <- new_basis("natural", knots, degree)
  # Evaluating the basis checks that its degree and knots suit a natural spline.
  from_rust(rust_basis_design(basis, double(), 0L))
  basis
}

new_basis <- function(kind, knots, degree) {
  if (missing(knots)) {
    abort("A basis needs `knots`.")
  }
  basis <- list(kind = kind, knots = check_knots(knots), degree = check_degree(degree))
  structure(basis, class = "mixspline_basis")
}

check_degree <- function(degree) {
  check_count(degree, "degree", min = 0L, max = 15L)
}

check_basis <- function(basis, name) {
  if (missing(basis) || !inherits(basis, "mixspline_basis")) {
    abort(code(name), " must come from `bspline_basis()`, `power_basis()` or `natural_basis()`.")
  }
  basis
}

basis_size <- function(basis) {
  length(basis$knots) + if (basis$kind == "natural") 0L else basis$degree - 1L
}

check_points <- function(x) {
  if (missing(x)) {
    abort("`x` is missing.")
  }
  as.vector(check_variable(x, "x"))
}

check_design_size <- function(x, basis) {
  if (as.double(length(x)) * basis_size(basis) > 2.5e8) {
    abort(
      "The design matrix would be ", length(x), " by ", basis_size(basis),
      ", but the limit is 250 million entries.",
      class = "limit"
    )
  }
}

# Puts a row of NA wherever `x` is missing.
pad_missing <- function(rows, x) {
  if (anyNA(x)) rows[replace(cumsum(!is.na(x)), is.na(x), NA), , drop = FALSE] else rows
}

#' @rdname bspline_basis
#' @export
predict.mixspline_basis <- function(object, x, deriv = 0, ...) {
  check_dots_empty("predict()", ...)
  x <- check_points(x)
  deriv <- check_count(deriv, "deriv", min = 0L)
  check_design_size(x, object)
  pad_missing(from_rust(rust_basis_design(object, x[!is.na(x)], deriv)), x)
}

basis_title <- function(basis) {
  names <- c(bspline = "B-spline", power = "Truncated power", natural = "Natural spline")
  paste(names[[basis$kind]], "basis of degree", basis$degree)
}

#' @rdname bspline_basis
#' @export
print.mixspline_basis <- function(x, ...) {
  check_dots_empty("print()", ...)
  cat(
    basis_title(x), ": ", basis_size(x), " functions on ", length(x$knots), " knots from ",
    format(min(x$knots)), " to ", format(max(x$knots)), "\n",
    sep = ""
  )
  invisible(x)
}

#' @rdname bspline_basis
#' @export
plot.mixspline_basis <- function(x, deriv = 0, ...) {
  check_count(length(x$knots), "length(knots)", max = 1000L)
  grid <- quantile_knots(x$knots, (length(x$knots) - 1L) * max(600L %/% length(x$knots), 6L) + 1L)
  values <- stats::predict(x, grid, deriv)
  label <- if (deriv == 0) "Value" else paste("Derivative", deriv)
  if (x$kind == "power") {
    # The powers can differ in size by many orders of magnitude.
    values <- sweep(values, 2L, pmax(apply(abs(values), 2L, max), .Machine$double.xmin), "/")
    label <- paste(label, "relative to its largest")
  }
  defaults <- list(
    type = "l", lty = 1L, lwd = 1.5, col = grDevices::hcl.colors(min(ncol(values), 8L), "Dark 3"),
    xlab = "x", ylab = label, main = basis_title(x)
  )
  do.call(graphics::matplot, c(list(grid, values), utils::modifyList(defaults, list(...))))
  graphics::rug(x$knots, quiet = TRUE)
  invisible(x)
}
