#' Plot a fitted differential equation
#'
#' | `which` | Picture |
#' | --- | --- |
#' | `"fit"` | the data, the curve and its band, with a panel and a scale for each species |
#' | `"states"` | every state, measured or not |
#' | `"forcing"` | what the data add to the rate of change, which shows where the equation fails |
#' | `"profile"` | the profile log-likelihood of each rate, and the limit of its interval |
#' | `"residuals"` | by species and by series, against time, fitted values and normal quantiles |
#'
#' A curve has the band of [predict.odespline()] wherever it is drawn. That of the forcing is the
#' scatter that the errors alone would give it, with the rates and `lambda` as estimated.
#'
#' @param x A fit from [odespline()].
#' @param which One or more of the pictures.
#' @param deriv The order of the derivative, for `"fit"`.
#' @param rate The rates for `"profile"`; by default all that were estimated.
#' @param series The series to draw; by default the first 24.
#' @param xlim The range of times to draw.
#' @param interval The band of `"fit"`. `"none"` also leaves out the others.
#' @inheritParams plot.mixspline
#' @return Invisibly, the numbers behind each picture, as for [plot.mixspline()].
#' @examples
#' fit <- odespline(conc ~ time, Indometh, reactions(ke = "blood ->"), subset = Subject == 4)
#' plot(fit, c("fit", "forcing", "profile"))
#' @export
plot.odespline <- function(x, which = "fit", deriv = 0, interval = "confidence", level = 0.95,
                           rate = NULL, series = NULL, points = TRUE, xlim = NULL, ...) {
  views <- fit_views(x, which, deriv, interval, level, rate, series, points, xlim)
  draw_views(views, xlim = xlim, ...)
}

#' @export
plot_arguments.odespline <- function(fit) names(formals(plot.odespline))

#' @export
line_views.odespline <- function(fit, terms, deriv, interval, level, by, at, xlim) {
  fit_views(fit, "fit", deriv, interval, level, points = FALSE, xlim = xlim)
}

#' @export
fit_views.odespline <- function(fit, ...) ode_views(fit, ...)

ode_views <- function(fit, which = "fit", deriv = 0, interval = "confidence", level = 0.95,
                      rate = NULL, series = NULL, points = TRUE, xlim = NULL) {
  check_fit(fit, "x")
  choices <- c("fit", "states", "forcing", "profile", "residuals")
  which <- vapply(if (length(which) > 0L) which else NA, check_choice, "", "which", choices)
  interval <- check_choice(interval, "interval", plot_intervals)
  check_flag(points, "points")
  band <- if (interval != "none") check_level(level)
  grid <- ode_grid(fit, series, check_limits(xlim))
  views <- lapply(unname(which), function(kind) {
    switch(kind,
      fit = ode_fit_views(fit, grid, deriv, interval, level, points),
      states = state_views(fit, grid, band),
      forcing = list(forcing = forcing_view(fit, grid, band)),
      profile = profile_views(fit, rate, check_level(level)),
      residuals = ode_residual_views(fit, series)
    )
  })
  unlist(views, recursive = FALSE)
}

# Times along each chosen series: evenly spread, with more between the data where those crowd.
ode_grid <- function(fit, series, xlim) {
  model <- fit$solver
  runs <- seq_len(min(length(model$counts), max_panels_per_page))
  if (!is.null(series)) {
    runs <- if (is.atomic(series)) unique(match_levels(series, model$levels))
    if (length(runs) == 0L || anyNA(runs)) {
      abort("`series` must name series of the fit.")
    }
  }
  pieces <- lapply(runs, function(run) {
    rows <- sum(model$counts[seq_len(run - 1L)]) + spread_rows(model$counts[[run]], 100L)
    seen <- c(model$origins[[run]], model$times[rows])
    ends <- xlim %||% range(seen)
    between <- stats::approx(seen, n = 4L * length(seen) - 3L)$y
    x <- c(
      seq(ends[[1L]], ends[[2L]], length.out = 200L), between, dose_corners(model, run, diff(ends))
    )
    x <- sort(unique(x))
    x <- x[x >= ends[[1L]] & x <= ends[[2L]]]
    data.frame(x = x, extrapolated = x < min(seen) | x > max(seen), run = run)
  })
  grid <- do.call(rbind, pieces)
  grid$x <- like_variable(grid$x, fit$model[[fit$design$time]])
  grid$series <- if (!is.null(model$levels)) factor(model$levels[grid$run], model$levels[runs])
  grid
}

# The times at which doses break a curve, with one just before and a few after each.
dose_corners <- function(model, run, span) {
  own <- which(model[["doses"]]$series == run)
  times <- unique(c(model$doses$time[own], model$doses$time[own] + model$doses$duration[own]))
  as.vector(outer(times, span * c(-1e-7, 0, 1e-3, 2.5e-3), "+"))
}

# Colours tell a few series apart. More of them get a panel each.
with_series <- function(table, series) {
  table[[if (nlevels(series) > 8L) "panel" else "group"]] <- series
  table
}

# A view for each measured species, since their sizes may differ widely.
ode_fit_views <- function(fit, grid, deriv, interval, level, points) {
  design <- fit$design
  species <- if (is.character(design$observe)) colnames(fit$solver$observe)
  labels <- c(design$time, design$series, if (!is.null(species)) design$observe)
  readable <- reading_labels(fit, labels)
  # A simultaneous band belongs to one curve.
  batches <- split(seq_len(nrow(grid)), if (interval == "simultaneous") grid$run else 1L)
  views <- lapply(seq_len(ncol(fit$solver$observe)), function(j) {
    newdata <- grid[intersect(c("x", "series"), names(grid))]
    newdata$species <- species[j]
    names(newdata) <- labels
    values <- do.call(rbind, lapply(batches, function(rows) {
      cbind(fit = quiet_prediction(readable, newdata[rows, , drop = FALSE], deriv,
        interval = interval, level = level
      ))
    }))
    values <- replace(values, !is.finite(values[, 1L]), NA)
    curve <- cbind(grid[c("x", "extrapolated")], values[order(unlist(batches)), , drop = FALSE])
    response <- if (length(species) > 1L) {
      paste0(design$response, ": ", species[[j]])
    } else {
      design$response
    }
    list(
      curve = with_series(curve, grid[["series"]]),
      points = if (deriv == 0 && points) ode_points(fit, levels(grid[["series"]]), j),
      xlab = design$time, ylab = derivative_label(response, deriv), legend = design$series,
      reference = if (deriv > 0) 0
    )
  })
  stats::setNames(views, if (length(views) > 1L) paste0("fit:", species) else "fit")
}

# The `rows` of the model frame that measure the `output` in the series with these `levels`, and the
# `series` of each.
output_rows <- function(fit, levels, output) {
  model <- fit$solver
  series <- if (!is.null(levels)) factor(rep.int(model$levels, model$counts), levels)
  kept <- which(model$observed %in% output & !is.na(series %||% 1))
  rows <- active_places(fit$model)[model$rows[kept]]
  list(rows = rows, series = series[kept])
}

ode_points <- function(fit, levels, output) {
  own <- output_rows(fit, levels, output)
  time <- fit$model[[fit$design$time]][own$rows]
  y <- as.double(fit$model[[1L]])[own$rows]
  with_series(list2DF(list(x = like_variable(as.double(time), time), y = y)), own$series)
}

state_views <- function(fit, grid, level) {
  states <- fit$system$states
  request <- state_request(fit$solver, grid$run, as.double(grid$x))
  found <- list2DF(state_estimates(fit, request, level %||% 0.95))
  banded <- !is.null(level) && nlevels(grid[["series"]]) <= max_legend_entries
  views <- lapply(seq_along(states), function(j) {
    own <- found[request$targets == j, ]
    curve <- cbind(grid[c("x", "extrapolated")], fit = own$estimate)
    if (banded) curve[c("lwr", "upr")] <- own[c("lower", "upper")]
    curve$group <- grid[["series"]]
    list(curve = curve, xlab = fit$design$time, ylab = states[[j]], legend = fit$design$series)
  })
  stats::setNames(views, states)
}

forcing_view <- function(fit, grid, level) {
  model <- fit$solver
  banded <- !is.null(level) && model$lambda < Inf
  found <- ode_posterior(model, fit$system, spread = if (banded) "variance" else "none", list(
    series = grid$run, times = as.double(grid$x), targets = rep(1L, nrow(grid)),
    vectors = cbind(model$forcing), costate = TRUE
  ))
  curve <- cbind(grid[c("x", "extrapolated")], fit = found$mean)
  if (banded) {
    limit <- stats::qt((1 + level) / 2, max(df.residual(fit), 1))
    curve[c("lwr", "upr")] <- curve$fit + outer(sqrt(found$spread), c(-limit, limit))
  }
  list(
    curve = with_series(curve, grid[["series"]]),
    xlab = fit$design$time, ylab = paste("Forcing on", describe_states(model$forcing)),
    legend = fit$design$series, reference = 0,
    note = if (model$lambda == Inf) "lambda is infinite: no forcing"
  )
}

profile_views <- function(fit, rates, level) {
  model <- fit$solver
  # The coordinate of a rate with covariates is not the value that is reported.
  choices <- setdiff(model$free, names(model$rates)[model[["effects"]]$rates])
  rates <- rates %||% choices
  if (length(rates) == 0L || !is.character(rates) || !all(rates %in% choices)) {
    abort(
      "`rate` must name rates that were estimated without covariates, or effects. This fit has ",
      if (length(choices) > 0L) code(choices) else "none", "."
    )
  }
  cutoffs <- profile_cutoffs(model, level)
  lapply(stats::setNames(nm = rates), function(rate) {
    at <- match(rate, names(model$rates))
    drop <- -cutoffs[[1L, at]] / 2 * log1p(cutoffs[[3L, at]]^2 / cutoffs[[2L, at]])
    ends <- call_ode(rust_ode_interval, fit$system, model, at, cutoffs * c(1, 1, 1.4), FALSE)
    logged <- model$rates[[at]] > 0 && min(ends) >= 0
    values <- profile_grid(model$rates[[at]], ends, logged)
    height <- call_ode(rust_ode_profile, fit$system, model, at, cutoffs, values)
    list(
      curve = data.frame(x = values, fit = replace(height, !(height > 4 * drop), NA)),
      xlab = rate, ylab = "Profile log-likelihood", reference = drop,
      log = if (logged && max(values) > 10 * min(values)) "x"
    )
  })
}

# Values between `ends`, closer together near the estimate. An open end is cut off.
profile_grid <- function(estimate, ends, logged) {
  scale <- if (logged) log else identity
  estimate <- scale(estimate)
  ends <- scale(ends)
  reach <- if (logged) log(100) else 3 * max(abs(c(estimate, ends[is.finite(ends)])))
  ends <- ifelse(is.finite(ends), ends, estimate + c(-reach, reach))
  steps <- seq(-1, 1, length.out = 21L) * min(abs(estimate - ends)) * 1.5
  values <- c(seq(ends[[1L]], ends[[2L]], length.out = 50L), estimate + steps)
  values <- sort(unique(values[values >= ends[[1L]] & values <= ends[[2L]]]))
  if (logged) exp(values) else values
}

# Against time there is a view for each species, with a colour for each of a few series.
ode_residual_views <- function(fit, series) {
  model <- fit$solver
  levels <- model$levels[if (is.null(series)) TRUE else unique(match_levels(series, model$levels))]
  residuals <- unname(fit_residuals(fit, "normalized"))
  outputs <- seq_len(ncol(model$observe))
  species <- if (length(outputs) > 1L) colnames(model$observe)
  views <- lapply(outputs, function(j) {
    own <- output_rows(fit, levels, j)
    if (length(own$rows) == 0L) {
      return(NULL)
    }
    time <- fit$model[[fit$design$time]][own$rows]
    view <- scatter_view(time, residuals[own$rows], fit$design$time)
    if (length(levels) %in% 2:max_legend_entries) {
      view$points$group <- own$series
      sorted <- order(own$series, time)
      means <- stats::ave(view$points$y, own$series, as.double(time))
      view$curve <- data.frame(x = view$points$x, fit = means, group = own$series)[sorted, ]
      view$legend <- fit$design$series
    }
    replace(view, "ylab", paste(c("Residual", species[j]), collapse = ": "))
  })
  names(views) <- if (is.null(species)) "time" else paste0("time:", species)
  own <- output_rows(fit, levels, outputs)
  rows <- sort(own$rows)
  c(Filter(Negate(is.null), views), list(
    series = if (length(levels) > 1L) {
      series_residual_view(residuals[own$rows], own$series, fit$design$series)
    },
    fitted = scatter_view(unname(fit$fitted.values[rows]), residuals[rows], "Fitted value"),
    qq = quantile_view(residuals[rows])
  )[c(length(levels) > 1L, TRUE, TRUE)])
}

# Series that are named by numbers stand at those, since a position would be taken for a name.
series_residual_view <- function(residuals, series, label) {
  x <- suppressWarnings(as.double(levels(series)))
  numbered <- all(is.finite(x)) && !anyDuplicated(x)
  if (!numbered) x <- seq_len(nlevels(series))
  list(
    curve = data.frame(x = sort(x), fit = as.vector(tapply(residuals, series, mean))[order(x)]),
    points = data.frame(x = x[series], y = residuals),
    xlab = paste0(label, if (!numbered) ", in order"), ylab = "Residual", reference = 0
  )
}
