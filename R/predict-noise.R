# The errors of new observations: their variance, and how well it is known.

# Makes `averaged` the variance of new observations. Where that follows a variance function,
# `noise_error` is its standard error.
with_noise <- function(result, sources, newdata, weights) {
  for (i in seq_along(result$sigma2)) {
    source <- sources[[i]]
    fit <- source$fit
    logs <- if (has_variance_function(fit)) log_variances(fit, newdata, source$rows, TRUE)
    noise <- source$weight * noise_variance(
      fit, newdata, weights, source$rows, result$sigma2[[i]], if (!is.null(logs)) exp(logs$mean)
    )
    result$averaged <- result$averaged + noise
    if (!is.null(logs)) {
      result$noise_error <- (result$noise_error %||% 0) + noise * sqrt(logs$variance)
    }
  }
  result
}

# The degrees of freedom that the variance functions leave to each prediction interval.
noise_df <- function(result) {
  df <- log_variance_df((result$noise_error / result$averaged)^2)
  replace(df, is.na(df), Inf)
}

# The residual variance of each complete row, from the `variance` of each level or its estimate.
noise_variance <- function(fit, newdata, weights, rows, variance = NULL, relative = NULL) {
  # What the solver averages is the nugget, which is only a part of the errors.
  if (is_latent(fit$design$residual)) variance <- NULL
  frame <- NULL
  if (!is.null(fit$design$variance_group)) {
    grouping <- fit$design$groupings[[fit$design$variance_group]]
    frame <- if (is.null(newdata)) fit$model else new_frame(fit, newdata, grouping$labels)
    levels <- startsWith(fit$components$term, "Residual:")
    frame <- frame_rows(frame, rows$complete)
    variance <- level_variances(fit, frame, variance %||% fit$components$variance[levels])
  }
  weights <- check_weights(weights %||% (if (is.null(newdata)) fit$model[["(weights)"]]) %||% 1)
  if (!(length(weights) %in% c(1L, length(rows$names)))) {
    abort("`weights` must be one number, or one for each row.")
  }
  if (length(weights) > 1L) weights <- weights[rows$complete]
  process <- if (has_family(fit)) 0 else process_variance(fit, frame)
  relative <- relative %||% relative_variance(fit, newdata, rows)
  relative * (process + ((variance %||% fit$sigma^2) - process) / weights)
}

# `predict(type = "sd")`.
predicted_sd <- function(fit, newdata, interval, level, re_form, weights) {
  if (!has_dispersion(fit)) {
    abort("Under this family the mean sets the standard deviation. Use `type = \"response\"`.")
  }
  rows <- query_rows(fit, newdata, re_form = re_form)
  logs <- if (has_variance_function(fit) && rows$nrows > 0L) log_variances(fit, newdata, rows)
  at <- function(shift) {
    relative <- if (!is.null(logs)) exp(logs$mean + shift)
    rep_len(sqrt(noise_variance(fit, newdata, weights, rows, relative = relative)), rows$nrows)
  }
  values <- if (rows$nrows > 0L) at(0) else numeric()
  if (interval == "confidence") {
    if (!has_variance_function(fit)) {
      abort("Without a variance function, the limits are those of `confint(fit, \"variances\")`.")
    }
    error <- if (rows$nrows > 0L) sqrt(log_variances(fit, newdata, rows, TRUE)$variance)
    reach <- stats::qnorm(check_level(level) / 2 + 0.5) * error
    values <- cbind(fit = values, lwr = at(-reach), upr = at(reach))
  }
  stats::napredict(if (is.null(newdata)) fit$na.action, in_rows(values, rows))
}
