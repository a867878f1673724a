# Residual variances that follow a curve, a power of the mean or, under a family, a grouping.
#
# The solvers see only the frame's column "(precision)", which multiplies the weights. The fit's
# `variance_function` says where that came from. It has the class of its kind, the `count` of its
# parameters besides sigma, and the residual degrees of freedom `total` that it rests on.

# The function fitted afresh to the `scores` of the `mean` model, with the `logs` of the variances
# that it gives to the active rows.
fit_variance <- function(variance, mean, scores) UseMethod("fit_variance")

# The same without any new choice, for a function that `refined()` has no method of its own for.
next_variance <- function(variance, mean, scores) UseMethod("next_variance")

# A round of the search (see `new_round()`), moved on the same knots and smoothness until its
# `distance` from the solution is within `tolerance`, if that can be done.
refined <- function(state, tolerance) UseMethod("refined", state$variance)

# For the complete `rows` of `newdata`, the `mean` of the logarithm of the variance over sigma's
# and, if `uncertain`, the `variance` of that estimate.
log_variances <- function(fit, newdata, rows, uncertain = FALSE) {
  UseMethod("log_variances", fit[["variance_function"]])
}

# The solution with the function's rows among its components.
with_variance_components <- function(variance, solution) UseMethod("with_variance_components")

# The `term`, `estimate` and `std.error` of its parameters that are not variances, or NULL.
variance_coefficients <- function(fit) {
  UseMethod("variance_coefficients", fit[["variance_function"]])
}

# The `limits` of its rows among the components, and any of its own for the `residual` row.
variance_function_limits <- function(fit, level) {
  UseMethod("variance_function_limits", fit[["variance_function"]])
}

# One line for `print()`.
describe_variance <- function(fit, number) {
  UseMethod("describe_variance", fit[["variance_function"]])
}

# As `variance_parameters()`.
variance_keys <- function(fit) UseMethod("variance_keys", fit[["variance_function"]])

has_variance_function <- function(fit) !is.null(.subset2(fit, "variance_function"))

has_error_structure <- function(fit) !is.null(fit$design$residual) || has_variance_function(fit)

spread_name <- function(fit) if (has_family(fit)) "Scale" else "Standard deviation"

spread_range <- function(fit, number) {
  ends <- fit$sigma / sqrt(rev(range(active_frame(fit$model)[["(precision)"]])))
  paste("from", number(ends[[1L]]), "to", number(ends[[2L]]))
}

# A row for each estimate, whose logarithm has that standard error.
lognormal_limits <- function(estimates, errors, level) {
  estimates * exp(errors %o% (stats::qnorm((1 + level) / 2) * c(-1, 1)))
}

# The precisions that the solvers use.
row_weights <- function(frame) {
  weights <- .subset2(frame, "(weights)")
  precision <- .subset2(frame, "(precision)")
  if (is.null(weights) || is.null(precision)) weights %||% precision else weights * precision
}

with_precision <- function(frame, precision) {
  frame[["(precision)"]] <- precision
  frame
}

# The function that a `residual` asks for, before it is fitted, or NULL.
asked_variance <- function(residual, formula, data) {
  if (!is.null(residual[["mean_power"]])) {
    structure(list(asked = unclass(residual$mean_power)), class = "variance_power")
  } else if (!is.null(residual[["curve"]])) {
    structure(list(side = variance_side(residual$curve, formula, data)), class = "variance_curve")
  }
}

check_variance_family <- function(variance, family) {
  if (is.null(variance)) {
    return()
  }
  if (!family_rules(family)$dispersed) {
    abort(
      "Under `", family$family, "()` the mean sets the variance, so it can have no function of ",
      "its own. Write `family = ", if (is_binomial(family)) "quasibinomial" else "quasipoisson",
      "()` with `variance = ~ g` or `~ spl(x)`, or else an effect for each row, as in ",
      "`diag(0 + g | row)`."
    )
  }
  if (inherits(variance, "variance_power") && !(family$family %in% c("gaussian", "student_t"))) {
    abort(
      "Under `", family$family, "()` the variance already follows the mean. For `mean_power()` ",
      "write `family = gaussian(\"log\")`, or keep the family and write `variance = ~ spl(x)`."
    )
  }
}

# Gives the rows of weight zero, which the search did not see, their variances.
with_idle_precisions <- function(fit) {
  rows <- active_rows(fit$model)
  if (!is.null(rows)) {
    idle <- frame_rows(fit$model, -rows)
    found <- log_variances(fit, idle, query_rows(fit, idle, evaluated = TRUE))
    fit$model[["(precision)"]][-rows] <- exp(-found$mean)
  }
  fit
}

# Adds rows before the last of the components, which is the residual variance.
with_component_rows <- function(components, rows) {
  last <- length(components$term)
  Map(function(own, added) append(c(own), added, last - 1L), components, rows[names(components)])
}

# An estimate of the log variance with this `variance` is as good as a sample's on so many degrees
# of freedom. Below two, Student's t would be far wider than the normal law of the estimate implies.
log_variance_df <- function(variance) pmax(2 / variance, 2)

# Those of a typical row, which limit any interval whose width follows the function.
typical_variance_df <- function(fit) {
  variance <- fit[["variance_function"]]
  if (is.null(variance)) Inf else log_variance_df(2 * (1 + variance$count) / variance$total)
}
