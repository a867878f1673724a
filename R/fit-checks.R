# Whether an argument is a fit that this version reads.

# The version of the layout of a fit. A release that changes it must migrate older fits.
# Format 2 only adds elements, without which a fit has the meaning that it had in format 1.
fit_format <- 2L

check_fit <- function(fit, name = "fit") {
  if (missing(fit) || !inherits(fit, "mixspline") || !is.list(fit)) {
    abort(code(name), " must be a fit from `mixspline()`, `smoothing_spline()` or `odespline()`.")
  }
  if (is_many(fit)) {
    abort("This needs one response. Pick a column, as in `fits[[1]]`.", class = "columns")
  }
  check_format(fit)
}

# The same for what also takes many responses.
check_fits <- function(fits, name = "fit") {
  if (is_many(fits)) check_format(fits) else check_fit(fits, name)
}

check_format <- function(fit) {
  format <- .subset2(fit, "format")
  if (length(format) != 1L || !any(format == seq_len(fit_format), na.rm = TRUE)) {
    abort(
      "This fit has format ", format, ", but this version of mixspline reads ",
      "formats up to ", fit_format, ". Update the package.",
      class = "format"
    )
  }
  fit
}

check_restricted <- function(restricted) {
  if (!check_flag(restricted, "REML")) {
    abort("`REML = FALSE` is not available. Compare fits with `anova()` or `compare_fits()`.")
  }
}
