# What a solver does for a fit. Methods dispatch on `fit$solver`, so that everything users call
# is written once. A fit stores estimates only; each of these factorises again from `fit$model`.

# The rows to predict, in the solver's own form, with `names` for all rows of `newdata` and the
# indices of the `complete` ones. `newdata` NULL means the fit's own rows, and `evaluated` that it
# is already a model frame.
query_rows <- function(fit, newdata = NULL, deriv = 0L, wrt = NULL, re_form = NULL,
                       evaluated = FALSE) {
  UseMethod("query_rows", fit$solver)
}

# The `mean` of the complete rows, and their `variance` or `covariance` as `spread` asks.
# With a `mixture` from `smoothing_mixture()` there is also the `averaged` spread.
posterior <- function(fit, rows, spread = "none", mixture = NULL) {
  UseMethod("posterior", fit$solver)
}

# For the active rows.
leverages <- function(fit) UseMethod("leverages", fit$solver)

coefficient_covariance <- function(fit) UseMethod("coefficient_covariance", fit$solver)

# A matrix of new responses for the active rows, without any offset.
draw_responses <- function(fit, nsim, conditional) UseMethod("draw_responses", fit$solver)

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
