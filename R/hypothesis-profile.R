# Profile limits for the variances and correlations of `variance_components()`, a row for each.

variance_limits <- function(fit, level) {
  if (fit$loglik == Inf) {
    abort("The fixed effects fit the data exactly, so the likelihood has no profile.")
  }
  problem <- fitted_mixed_problem(with_same_coefficients(fit))
  observed <- if (has_family(fit) && !is_quasi(fit)) likelihood_problem(list(), fit)
  cutoff <- stats::qchisq(level, 1)
  found <- call_mixed(rust_profile_limits, problem, observed, fit[["tail"]] %||% 0, cutoff)
  found <- matrix(replace(found, is.na(found), NA), ncol = 2L, byrow = TRUE)
  paired <- correlations(fit)$term
  last <- nrow(found) - length(paired)
  serial <- nrow(found) - length(fit$phi$estimate) + seq_along(fit$phi$estimate)
  found[serial, ] <- at_reported_lags(found[serial, , drop = FALSE], fit$phi$lag, problem)
  limits <- found[c(variance_rows(fit, last), last + seq_along(paired)), , drop = FALSE]
  # A family without a dispersion has a residual variance of exactly one.
  if (!has_dispersion(fit)) limits[length(fit$components$term), ] <- 1
  if (has_variance_function(fit)) {
    return(with_function_limits(limits, fit, paired, level))
  }
  structure(limits, dimnames = list(c(fit$components$term, paired), NULL))
}

# The rows of a variance function come before that of the residual, and its coefficients last.
with_function_limits <- function(limits, fit, paired, level) {
  own <- variance_function_limits(fit, level)
  table <- variance_coefficients(fit)
  reach <- stats::qnorm((1 + level) / 2) * c(-1, 1)
  last <- nrow(limits) - length(paired)
  limits <- rbind(
    limits[seq_len(last - 1L), , drop = FALSE], own$limits, own$residual %||% limits[last, ],
    limits[-seq_len(last), , drop = FALSE],
    if (!is.null(table)) table$estimate + table$std.error %o% reach
  )
  structure(limits, dimnames = list(c(fit$components$term, paired, table$term), NULL))
}

# Rust's `count` variances end with those of the errors by level, and after a latent process also
# their totals. This gives the one for each row of the components.
variance_rows <- function(fit, count) {
  design <- fit$design
  group <- design$variance_group
  levels <- if (is.null(group)) 1L else length(design$groupings[[group]]$cells)
  nugget <- isTRUE(design$residual[["nugget"]])
  if (is_latent(design$residual) && !nugget) count <- count - levels
  errors <- count - levels + seq_len(levels)
  # A fit whose nugget is zero has no parameter for it.
  parts <- if (nugget && !is_latent(design$residual)) c(errors, NA * errors)
  c(seq_len(count - levels), parts, if (!is.null(group)) errors, errors[[1L]])
}

# Limits for correlations at one step, as those at the `lags` that the fit reports.
at_reported_lags <- function(limits, lags, problem) {
  grid <- problem[["process"]] %||% problem
  steps <- lags / c(grid$unit, grid[["across"]]$unit)
  limits[steps != 1, ] <- pmax(limits[steps != 1, ], 0)^steps[steps != 1]
  limits
}
