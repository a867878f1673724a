# A field trial as views: maps of its trend and residuals, and their variogram. Nothing here draws.

field_checks <- c("field", "variogram")
max_variogram_lag <- 15L

field_views <- function(fit, which) {
  if (length(which) == 0L) {
    return(NULL)
  }
  fit <- with_free_columns(fit)
  layout <- field_layout(fit)
  c(
    if ("field" %in% which) field_maps(fit, layout),
    if ("variogram" %in% which) variogram_views(fit, layout)
  )
}

# The two `axes` of the field, the `positions` of the plots, and the labels of separate `sites`.
field_layout <- function(fit) {
  design <- fit$design
  residual <- design$residual
  frame <- active_frame(fit$model)
  if (!is.null(residual[["across"]])) {
    axes <- c(residual$time, residual$across)
    sites <- residual$series
  } else {
    axes <- c(surface_axes(design), list(axis_variables(fit)))[[1L]]
    if (length(axes) != 2L) {
      abort(
        "The fit has no field to draw. That takes `residual = ar1(~ row + col)`, a surface in two ",
        "variables, or just two curves."
      )
    }
    sites <- default_groups(fit, axes[[1L]], FALSE)
  }
  list(frame = frame, axes = axes, sites = sites, positions = lapply(frame[axes], as.double))
}

# The fit with all else held: it keeps the position, and what a whole row or column has in common.
field_trend <- function(fit, layout) {
  design <- fit$design
  frame <- layout$frame
  count <- function(labels) max(combinations(frame[unique(c(layout$sites, labels))]))
  lines <- vapply(layout$axes, count, 0L)
  inputs <- model_inputs(design)
  placed <- Filter(function(input) {
    NCOL(frame[[input]]) == 1L && any(
      vapply(layout$axes, function(axis) count(c(axis, input)), 0L) == lines
    )
  }, inputs)
  groups <- Filter(
    function(labels) all(label_inputs(design, labels) %in% placed),
    lapply(design$groupings, `[[`, "labels")
  )
  moved <- with_values(frame[inputs], typical_values(fit, frame, setdiff(inputs, placed)))
  unname(quiet_prediction(fit, moved, re.form = whole_groups(groups, NULL), type = "response"))
}

# The part of the `residuals` of these `rows` that is not the nugget: `e - nugget V^-1 e`.
predicted_process <- function(fit, rows, residuals) {
  if (!is_latent(fit$design$residual) || has_family(fit)) {
    return(0)
  }
  sd <- residual_sd(fit)[rows]
  whiten <- whitening(fit, rows)
  nugget <- sd^2 - process_variance(fit, frame_rows(fit$model, rows))
  residuals - nugget * whiten(whiten(residuals) * sd) / sd
}

field_maps <- function(fit, layout) {
  panel <- shown_keys(layout$frame, layout$sites, layout$sites)$panel
  site <- combinations(layout$frame[layout$sites])
  view <- function(values, key, ...) {
    map <- data.frame(x = layout$positions[[1L]], y = layout$positions[[2L]], fit = values)
    map$panel <- panel
    # Rows that share a plot are averaged.
    plot <- combinations(map[names(map) != "fit"])
    map$fit <- (rowsum(values, plot) / tabulate(plot))[plot]
    list(
      map = map[!duplicated(plot), ], xlab = layout$axes[[1L]], ylab = layout$axes[[2L]], key = key,
      ...
    )
  }
  rows <- active_places(fit$model)
  residuals <- unname(fit_residuals(fit, "response")[rows])
  process <- predicted_process(fit, rows, residuals)
  trend <- field_trend(fit, layout) + process
  trend <- trend - stats::ave(trend, site, FUN = function(own) mean(own, na.rm = TRUE))
  residuals <- residuals - process
  varies <- any(abs(trend) > 1e-8 * max(abs(residuals)), na.rm = TRUE)
  c(
    if (varies) list(trend = view(trend, "Trend", centred = TRUE)),
    list(residuals = view(residuals, "Residual", centred = TRUE))
  )
}

# The distance between neighbouring plots in each direction. Scattered points get square cells.
plot_steps <- function(positions) {
  distinct <- lapply(positions, function(x) sort(unique(x)))
  count <- length(positions[[1L]])
  on_grid <- prod(lengths(distinct)) <= max_cells_per_row * count
  vapply(distinct, function(x) {
    step <- if (on_grid) stats::median(diff(x)) else diff(range(x)) / sqrt(count)
    if (length(x) > 1L) step else 1
  }, 0)
}

# Half the mean squared difference of `values` that are each number of steps apart in both
# directions.
sample_variogram <- function(values, places, site, lags) {
  sizes <- vapply(places, max, 0) + 1 + lags
  key <- places[[1L]] + sizes[[1L]] * (places[[2L]] + sizes[[2L]] * site)
  sums <- rowsum(cbind(1, values, values^2), key, reorder = FALSE)
  key <- unique(key)
  table <- expand.grid(x = 0:lags[[1L]], y = 0:lags[[2L]])[-1L, ]
  table$fit <- unlist(Map(table$x, table$y, f = function(x, y) {
    other <- match(outer(key, unique(x + sizes[[1L]] * c(y, -y)), "+"), key)
    one <- sums[(which(!is.na(other)) - 1L) %% length(key) + 1L, , drop = FALSE]
    two <- sums[other[!is.na(other)], , drop = FALSE]
    squares <- one[, 1L] * two[, 3L] + one[, 3L] * two[, 1L] - 2 * one[, 2L] * two[, 2L]
    sum(squares) / (2 * sum(one[, 1L] * two[, 1L]))
  }))
  table[is.finite(table$fit), ]
}

# That of the fitted errors, along direction `k`. Sites with their own correlations are averaged.
model_variogram <- function(fit, k, distances) {
  if (is.null(fit$design$residual[["across"]])) {
    return(rep(fit$sigma^2, length(distances)))
  }
  own <- which(seq_along(fit$phi$estimate) %% 2L == k %% 2L & !is.na(fit$phi$estimate))
  steps <- outer(distances, fit$phi$lag[own], "/")
  phi <- rep(fit$phi$estimate[own], each = length(distances))
  steps[phi < 0] <- round(steps[phi < 0])
  correlation <- rowSums(phi^steps) / max(length(own), 1L)
  part <- function(name) fit$components$variance[startsWith(fit$components$term, name)]
  share <- 1
  if (is_latent(fit$design$residual)) share <- mean(part("ar1") / (part("ar1") + part("nugget")))
  fit$sigma^2 * (1 - share * correlation)
}

variogram_views <- function(fit, layout) {
  steps <- plot_steps(layout$positions)
  site <- combinations(layout$frame[layout$sites])
  places <- Map(
    function(x, step) round((x - stats::ave(x, site, FUN = min)) / step), layout$positions, steps
  )
  lags <- pmin(ceiling(vapply(places, max, 0) * 2 / 3), max_variogram_lag)
  residuals <- unname(active_values(fit, fit_residuals(fit, "pearson")))
  table <- sample_variogram(residuals, places, site, lags)
  table[1:2] <- Map(`*`, table[1:2], steps)
  labels <- paste("Distance in", layout$axes)
  views <- list(
    variogram = list(map = table, xlab = labels[[1L]], ylab = labels[[2L]], key = "Semivariance")
  )
  for (k in which(lags > 0)) {
    own <- table[table[[3L - k]] == 0, ]
    distances <- steps[[k]] * seq_len(lags[[k]])
    # Under a family the process is on another scale than the residuals, so the line joins the
    # points.
    modelled <- !has_family(fit)
    curve <- data.frame(x = own[[k]], fit = own$fit)
    if (modelled) curve <- data.frame(x = distances, fit = model_variogram(fit, k, distances))
    pooled <- if (!is.null(fit$design$variance_group)) ", pooled on the first level's scale"
    views[[paste0("variogram:", layout$axes[[k]])]] <- list(
      curve = curve, points = data.frame(x = c(0, own[[k]]), y = c(0, own$fit)), xlab = labels[[k]],
      ylab = "Semivariance", reference = 0, note = if (modelled) paste0(
        "The line is the model's", pooled
      )
    )
  }
  views
}
