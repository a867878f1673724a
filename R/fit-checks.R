# Whether an argument is a fit that this version reads.

# The version of the layout of a fit. A release that changes it must migrate older fits.
fit_format <- 1L

check_fit <- function(fit, name = "fit") {
  if (missing(fit) || !inherits(fit, "mixspline") || !is.list(fit)) {
    abort(code(name), " must be a fit from `mixspline()`, `smoothing_spline()` or `odespline()`.")
  }
  if (is_many(fit)) {
    abort("This needs one response. Pick a column, as in `fits[[1]]`.", class = "columns")
  }
  check_format(fit)
}

check_format <- function(fit) {
  if (!identical(.subset2(fit, "format"), fit_format)) {
    abort(
      "This fit has format ", .subset2(fit, "format"), ", but this version of mixspline reads ",
      "format ", fit_format, ". Update the package.",
      class = "format"
    )
  }
  fit
}
