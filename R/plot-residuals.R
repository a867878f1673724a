# Checks of a fit's residuals as views: see R/plot-views.R. Each costs about as much as a sort.

residual_checks <- c("fitted", "x", "qq", "acf")

residual_views <- function(fit, which, terms = NULL) {
  if (length(which) == 0L) {
    return(NULL)
  }
  rows <- active_places(fit$model)
  residuals <- unname(fit_residuals(fit, "normalized")[rows])
  frame <- active_frame(fit$model)
  fit <- with_free_columns(fit)
  axes <- chosen_axes(fit, terms, axis_variables(fit), model_inputs(fit$design))
  views <- list()
  if ("fitted" %in% which) {
    views$fitted <- scatter_view(unname(fit$fitted.values[rows]), residuals, "Fitted value")
  }
  for (axis in if ("x" %in% which) axes) {
    view <- scatter_view(frame[[axis]], residuals, axis)
    views[[paste0("x:", axis)]] <- c(view, log = default_scale(fit$design, axis, NULL))
  }
  if ("qq" %in% which) views$qq <- quantile_view(residuals)
  if ("acf" %in% which) {
    views$acf <- autocorrelation_view(fit, residuals, residual_series(fit, frame, axes[1L]))
  }
  views
}

# The line joins the means of runs of neighbouring points; tied points stay in one run.
scatter_view <- function(x, residuals, xlab) {
  values <- as.double(x)
  runs <- min(max(round(sqrt(length(x)) / 1.5), 2), 50)
  some <- values[spread_rows(length(x), 20000L)]
  breaks <- stats::quantile(some, seq_len(runs - 1) / runs, type = 1L)
  sums <- rowsum(cbind(1, values, residuals), findInterval(values, breaks, left.open = TRUE))
  means <- unname(sums / sums[, 1L])
  list(
    curve = data.frame(x = like_variable(means[, 2L], x), fit = means[, 3L]),
    points = data.frame(x = like_variable(values, x), y = residuals),
    xlab = xlab, ylab = "Residual", reference = 0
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
    curve = data.frame(
      x = normal(ranks), fit = line(normal(ranks)), lwr = limit(0.025), upr = limit(0.975)
    ),
    points = data.frame(x = normal(shown), y = sorted[shown]),
    xlab = "Normal quantile", ylab = "Residual"
  )
}

# The `order` of the rows in which neighbours may be correlated, and the `series` of each.
residual_series <- function(fit, frame, axis) {
  design <- fit$design
  if (isTRUE(design$residual$correlated)) {
    within <- c(design$residual$series, design$residual[["across"]])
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
# is 1.96 standard errors of white noise about what the model expects.
autocorrelation_view <- function(fit, residuals, series) {
  lengths <- tabulate(series$series)
  lags <- seq_len(max(min(ceiling(max(lengths) / 2), max(lengths) - 1L, 25L), 1L))
  # Zeros between the series keep their products apart.
  places <- seq_along(residuals) + length(lags) * (series$series[series$order] - 1)
  padded <- replace(numeric(max(places) + length(lags)), places, residuals[series$order])
  sums <- stats::acf(padded, length(lags), "covariance", plot = FALSE, demean = FALSE)$acf
  pairs <- vapply(lags, function(lag) sum(pmax(lengths - lag, 0)), 0)
  limit <- rep(stats::qnorm(0.975) / sqrt(pairs), each = 2L)
  expected <- rep(expected_autocorrelation(fit, series, lags), each = 2L)
  edges <- rep(lags, each = 2L) + c(-0.5, 0.5)
  list(
    curve = data.frame(x = edges, fit = expected, lwr = expected - limit, upr = expected + limit),
    points = data.frame(x = lags, y = sums[-1L] / pairs / (sums[[1L]] / length(residuals))),
    xlab = "Lag", ylab = "Autocorrelation", note = series$note, spikes = TRUE, reference = 0
  )
}

# Fitted curves take up part of the noise, so residuals are negatively correlated even if the
# model is right. Normalized ones have covariance I - L C L', where C is the posterior covariance
# of the fitted values and L whitens. This is averaged over runs of rows, 600 rows in all.
expected_autocorrelation <- function(fit, series, lags) {
  count <- length(series$order)
  if (fit$sigma == 0 || has_family(fit) && !is.null(fit$phi)) {
    return(0 * lags)
  }
  starts <- spread_rows(max(count - 99L, 1L), 6L)
  places <- unique(pmin(as.vector(outer(0:99, starts, "+")), count))
  rows <- series$order[places]
  frame <- frame_rows(active_frame(fit$model), rows)
  covariance <- posterior(fit, query_rows(fit, frame, evaluated = TRUE), "covariance")$covariance
  whiten <- whitening(fit, active_places(fit$model)[rows])
  taken <- whiten(t(whiten(matrix(covariance, length(rows)))))
  own <- series$series[rows]
  shares <- vapply(lags, function(lag) {
    later <- match(places + lag, places)
    first <- which(own[later] == own)
    mean(taken[cbind(first, later[first])], na.rm = TRUE)
  }, 0)
  -replace(shares, is.na(shares), 0) / (stats::df.residual(fit) / count)
}
