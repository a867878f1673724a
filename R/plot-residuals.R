# Checks of a fit's residuals as views: see R/plot-draw.R. Each costs at most a sort.

residual_checks <- c("fitted", "x", "qq", "acf")

residual_views <- function(fit, which, terms = NULL) {
  if (length(which) == 0L) {
    return(NULL)
  }
  rows <- active_rows(fit$model) %||% TRUE
  residuals <- unname(fit_residuals(fit, "normalized")[rows])
  frame <- active_frame(fit$model)
  fit <- with_free_columns(fit)
  axes <- chosen_axes(fit, terms, axis_variables(fit), intersect(fit$design$inputs, names(frame)[-1L]))
  views <- list()
  if ("fitted" %in% which) {
    views$fitted <- scatter_view(unname(fit$fitted.values[rows]), residuals, "Fitted value")
  }
  for (axis in if ("x" %in% which) axes) {
    view <- scatter_view(frame[[axis]], residuals, axis)
    views[[paste0("x:", axis)]] <- c(view, log = default_scale(fit$design, axis, NULL))
  }
  if ("qq" %in% which) views$qq <- quantile_view(residuals)
  if ("acf" %in% which) views$acf <- autocorrelation_view(residuals, residual_series(fit, frame, axes[1L]))
  views
}

# The line joins the means of runs of neighbouring points; tied points stay in one run.
scatter_view <- function(x, residuals, xlab) {
  values <- as.double(x)
  runs <- min(max(round(sqrt(length(x)) / 1.5), 2), 50)
  some <- values[spread_rows(length(x), 20000L)]
  run <- findInterval(values, stats::quantile(some, seq_len(runs - 1) / runs, type = 1L), left.open = TRUE)
  sums <- unname(rowsum(cbind(1, values, residuals), run))
  list(
    curve = data.frame(x = like_variable(sums[, 2L] / sums[, 1L], x), fit = sums[, 3L] / sums[, 1L]),
    points = data.frame(x = like_variable(values, x), y = residuals),
    xlab = xlab, ylab = "Normalized residual", reference = 0
  )
}

# The line goes through the quartiles, and the band holds each normal order statistic with
# probability 0.95. Of a large sample the tails are kept whole and the middle is thinned.
quantile_view <- function(residuals) {
  count <- length(residuals)
  sorted <- sort(residuals)
  normal <- function(ranks) stats::qnorm((ranks - 0.5) / count)
  thinned <- function(most) {
    even <- stats::pnorm(seq(normal(1), normal(count), length.out = most))
    if (count <= most) seq_len(count) else unique(round(even * count + 0.5))
  }
  quartiles <- sorted[ceiling(count * c(0.25, 0.75))]
  line <- function(z) mean(quartiles) + z * diff(quartiles) / (2 * stats::qnorm(0.75))
  ranks <- thinned(200L)
  limit <- function(p) line(stats::qnorm(stats::qbeta(p, ranks, count + 1 - ranks)))
  shown <- thinned(2000L)
  list(
    curve = data.frame(x = normal(ranks), fit = line(normal(ranks)), lwr = limit(0.025), upr = limit(0.975)),
    points = data.frame(x = normal(shown), y = sorted[shown]),
    xlab = "Normal quantile", ylab = "Normalized residual"
  )
}

# The `order` of the rows in which neighbours may be correlated, and the `series` of each.
residual_series <- function(fit, frame, axis) {
  design <- fit$design
  if (isTRUE(design$residual$correlated)) {
    within <- design$residual$series
    along <- design$residual$time
  } else {
    along <- if (length(axis) > 0L && !is.na(axis)) axis
    within <- subject_variables(fit, along %||% "", included_terms(design, NULL), 0L)
    if (is.null(within) && !is.null(along)) within <- default_groups(fit, along, FALSE)
  }
  series <- combinations(frame[within])
  list(
    order = if (is.null(along)) order(series) else order(series, frame[[along]]), series = series,
    note = paste0(
      "In order of ", along %||% "the rows",
      if (length(within) > 0L) paste(" within", paste(within, collapse = ", "))
    )
  )
}

# The mean product of residuals that are `lag` apart in one series, over the mean square. The band
# holds it with probability 0.95 if they are independent.
autocorrelation_view <- function(residuals, series) {
  lengths <- tabulate(series$series)
  lags <- seq_len(max(min(ceiling(max(lengths) / 2), max(lengths) - 1L, 25L), 1L))
  # Zeros between the series keep their products apart.
  places <- seq_along(residuals) + length(lags) * (series$series[series$order] - 1)
  padded <- replace(numeric(max(places) + length(lags)), places, residuals[series$order])
  sums <- stats::acf(padded, length(lags), "covariance", plot = FALSE, demean = FALSE)$acf
  pairs <- vapply(lags, function(lag) sum(pmax(lengths - lag, 0)), 0)
  limit <- stats::qnorm(0.975) / sqrt(pairs)
  edges <- rep(lags, each = 2L) + c(-0.5, 0.5)
  list(
    curve = data.frame(x = edges, fit = 0, lwr = -rep(limit, each = 2L), upr = rep(limit, each = 2L)),
    points = data.frame(x = lags, y = sums[-1L] / pairs / (sums[[1L]] / length(residuals))),
    xlab = "Lag", ylab = "Autocorrelation", note = series$note, spikes = TRUE
  )
}
