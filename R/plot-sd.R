# The fitted standard deviation of the errors as views: see R/plot-views.R.
#
# The points are the sizes of the residuals, scaled so that their mean is that standard deviation.

sd_views <- function(fit, terms, deriv = 0, interval = "confidence", level = 0.95, by = NULL,
                     panels = NULL, at = NULL,
                     re.form = NULL, # nolint: object_name_linter.
                     points = TRUE, xlim = NULL, log = NULL, type = "response") {
  interval <- check_choice(interval, "interval", plot_intervals)
  if (!isTRUE(deriv == 0) || interval == "prediction") {
    abort("The standard deviation is drawn with no `deriv` and no prediction band.")
  }
  if (!inherits(fit[["variance_function"]], c("variance_curve", "variance_power"))) {
    abort(
      "The fit has no variance function to draw. Write `residual = independent(~ spl(x))` or ",
      "`independent(mean_power())`, or see `variance_components()`."
    )
  }
  fit$na.action <- NULL
  views <- if (inherits(fit$variance_function, "variance_curve")) {
    model <- log_variance_fit(fit)
    model$fitted.values <- fit$variance_function$centre - log(fit$model[["(precision)"]])
    model$model <- with_response(fit$model, model$fitted.values)
    curve_views(model, terms, 0, interval, level, by, panels, at, re.form, points, xlim, log)
  } else {
    if (length(c(terms, by, panels, at)) > 0L || interval == "simultaneous") {
      abort("`mean_power()` is drawn against the mean alone, with a pointwise band.")
    }
    list(mean = power_view(fit, interval, check_level(level), points, xlim, log))
  }
  stats::setNames(lapply(views, on_sd_scale, fit), paste0("sd:", names(views)))
}

# From the logarithm of the relative variance.
on_sd_scale <- function(view, fit) {
  centre <- fit$variance_function[["centre"]] %||% 0
  sd <- function(logs) fit$sigma * exp((logs - centre) / 2)
  for (table in intersect(c("curve", "subjects"), names(view))) {
    columns <- intersect(c("fit", "lwr", "upr"), names(view[[table]]))
    view[[table]][columns] <- lapply(view[[table]][columns], sd)
  }
  if (!is.null(view$points)) {
    rows <- match(attr(view$points, "row.names"), attr(fit$model, "row.names"))
    sizes <- abs(unname(standardised(fit)$residuals))[rows] * sqrt(pi / 2)
    view$points$y <- sd(view$points$y) * sizes
  }
  view$ylab <- paste(spread_name(fit), "of", fit$design$response)
  view
}

power_view <- function(fit, interval, level, points, xlim, log) {
  variance <- fit$variance_function
  means <- unname(active_values(fit, fit$fitted.values))
  ends <- check_limits(xlim) %||% range(means)
  x <- sort(unique(c(
    seq(ends[[1L]], ends[[2L]], length.out = 150L),
    pmin(pmax(stats::quantile(means, 0:50 / 50, names = FALSE), ends[[1L]]), ends[[2L]])
  )))
  found <- power_at(variance, abs(x))
  curve <- data.frame(x = x, fit = found$mean)
  if (interval != "none") {
    reach <- stats::qnorm((1 + level) / 2) * sqrt(found$variance)
    curve[c("lwr", "upr")] <- list(found$mean - reach, found$mean + reach)
  }
  curve$extrapolated <- x < min(means) | x > max(means)
  list(
    curve = curve, xlab = "Fitted value", log = check_log(log) %||% "",
    points = if (check_flag(points, "points")) {
      logs <- power_at(variance, abs(means))$mean
      as_frame(list(x = means, y = logs), attr(active_frame(fit$model), "row.names"))
    }
  )
}
