#' Plot a fitted differential equation
#'
#' | `which` | Picture |
#' | --- | --- |
#' | `"fit"` | the data, the curve and its band, with a colour for each measured species or series |
#' | `"states"` | every state, measured or not |
#' | `"forcing"` | what the data add to the rate of change, which shows where the equation fails |
#' | `"profile"` | the profile log-likelihood of each rate, and the limit of its interval |
#' | `"residuals"` | the residuals against time and fitted values, and their normal quantiles |
#'
#' @param x A fit from [odespline()].
#' @param which One or more of the pictures.
#' @param deriv The order of the derivative, for `"fit"`.
#' @param rate The rates for `"profile"`; by default all that were estimated.
#' @param series The series to draw; by default the first 24.
#' @param xlim The range of times to draw.
#' @param interval The band of `"fit"`. `"none"` also leaves out those of `"states"`.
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
  intervals <- c("confidence", "prediction", "simultaneous", "none")
  interval <- check_choice(interval, "interval", intervals)
  check_flag(points, "points")
  limit <- stats::qt((1 + check_level(level)) / 2, fit$solver$freedom)
  grid <- ode_grid(fit, series, check_limits(xlim))
  views <- lapply(unname(which), function(kind) {
    switch(kind,
      fit = list(fit = ode_fit_view(fit, grid, deriv, interval, level, points)),
      states = state_views(fit, grid, if (interval != "none") limit),
      forcing = list(forcing = forcing_view(fit, grid)),
      profile = profile_views(fit, rate %||% fit$solver$free, limit),
      residuals = ode_residual_views(fit)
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
    x <- sort(unique(c(seq(ends[[1L]], ends[[2L]], length.out = 200L), between)))
    x <- x[x >= ends[[1L]] & x <= ends[[2L]]]
    data.frame(x = x, extrapolated = x < min(seen) | x > max(seen), run = run)
  })
  grid <- do.call(rbind, pieces)
  grid$x <- like_variable(grid$x, fit$model[[fit$design$time]])
  grid$series <- if (!is.null(model$levels)) factor(model$levels[grid$run], model$levels[runs])
  grid
}

# Colours tell species apart, or else a few series. Other series get a panel each.
with_keys <- function(table, series, species = NULL) {
  table$group <- species
  crowded <- !is.null(species) || nlevels(series) > 8L
  table[[if (crowded) "panel" else "group"]] <- series
  table
}

ode_fit_view <- function(fit, grid, deriv, interval, level, points) {
  design <- fit$design
  species <- if (is.character(design$observe)) colnames(fit$solver$observe)
  if (!is.null(species)) {
    each <- rep(factor(species, species), each = nrow(grid))
    grid <- cbind(grid, species = each, row.names = NULL)
  }
  labels <- c(design$time, design$series, if (!is.null(species)) design$observe)
  newdata <- stats::setNames(grid[intersect(c("x", "series", "species"), names(grid))], labels)
  # The grid holds the columns of the model frame, not the variables that they came from.
  fit$design$expressions[labels] <- lapply(labels, as.name)
  fit$design$inputs <- labels
  # A simultaneous band belongs to one curve.
  curves <- if (interval == "simultaneous") combinations(newdata[-1L])
  batches <- split(seq_len(nrow(grid)), curves %||% 1L)
  values <- do.call(rbind, lapply(batches, function(rows) {
    cbind(fit = quiet_prediction(fit, newdata[rows, , drop = FALSE], deriv,
      interval = interval, level = level
    ))
  }))
  curve <- cbind(grid[c("x", "extrapolated")], values[order(unlist(batches)), , drop = FALSE])
  list(
    curve = with_keys(curve, grid[["series"]], grid[["species"]]),
    points = if (deriv == 0 && points) ode_points(fit, levels(grid[["series"]]), species),
    xlab = design$time, ylab = derivative_label(design$response, deriv),
    legend = if (is.null(species)) design$series else design$observe,
    reference = if (deriv > 0) 0
  )
}

ode_points <- function(fit, series, species) {
  frame <- active_frame(fit$model)
  key <- function(label, levels) {
    if (!is.null(levels)) factor(match_levels(frame[[label]], levels), seq_along(levels), levels)
  }
  run <- key(fit$design$series, series)
  time <- frame[[fit$design$time]]
  points <- list2DF(list(x = like_variable(as.double(time), time), y = as.double(frame[[1L]])))
  points <- with_keys(points, run, key(fit$design$observe, species))
  if (anyNA(run)) points[!is.na(run), ] else points
}

# One plot for each state, since their amounts may differ widely.
state_views <- function(fit, grid, limit) {
  states <- fit$system$states
  count <- nrow(grid)
  found <- ode_curve(fit, spread = "variance", list(
    series = rep(grid$run, length(states)), times = rep(as.double(grid$x), length(states)),
    targets = rep(seq_along(states), each = count), vectors = diag(length(states))
  ))
  views <- lapply(seq_along(states), function(j) {
    rows <- (j - 1L) * count + seq_len(count)
    curve <- cbind(grid[c("x", "extrapolated")], fit = found$mean[rows])
    if (!is.null(limit) && nlevels(grid[["series"]]) <= max_legend_entries) {
      curve[c("lwr", "upr")] <- curve$fit + outer(sqrt(found$variance[rows]), c(-limit, limit))
    }
    curve$group <- grid[["series"]]
    list(curve = curve, xlab = fit$design$time, ylab = states[[j]], legend = fit$design$series)
  })
  stats::setNames(views, states)
}

forcing_view <- function(fit, grid) {
  forcing <- fit$solver$forcing
  found <- ode_curve(fit, list(
    series = grid$run, times = as.double(grid$x), targets = rep(1L, nrow(grid)),
    vectors = cbind(forcing), costate = TRUE
  ))
  list(
    curve = with_keys(cbind(grid[c("x", "extrapolated")], fit = found$mean), grid[["series"]]),
    xlab = fit$design$time, ylab = paste("Forcing on", describe_states(forcing)),
    legend = fit$design$series, reference = 0,
    note = if (fit$solver$lambda == Inf) "lambda is infinite: no forcing"
  )
}

profile_views <- function(fit, rates, limit) {
  model <- fit$solver
  if (length(rates) == 0L || !is.character(rates) || !all(rates %in% model$free)) {
    abort(
      "`rate` must name rates that were estimated. This fit has ",
      if (length(model$free) > 0L) code(model$free) else "none", "."
    )
  }
  groups <- swap_groups(model)
  drop <- -model$contrasts / 2 * log1p(limit^2 / model$freedom)
  lapply(stats::setNames(nm = rates), function(rate) {
    mates <- which(groups == groups[[rate]])
    ends <- rate_intervals(fit, match(rate, names(groups)), 1.4 * limit)
    logged <- all(model$rates[mates] > 0) && min(ends) >= 0
    values <- profile_grid(model$rates[mates], ends, logged)
    each <- lapply(mates, function(mate) {
      from_rust(call_ode(rust_ode_profile, fit$system, model, mate, values))
    })
    height <- do.call(pmax, unname(each))
    list(
      curve = data.frame(x = values, fit = replace(height, !(height > 4 * drop), NA)),
      xlab = rate, ylab = "Profile log-likelihood", reference = drop,
      log = if (logged && max(values) > 10 * min(values)) "x"
    )
  })
}

# Values between `ends`, closer together near each estimate. An open end is cut off.
profile_grid <- function(estimates, ends, logged) {
  scale <- if (logged) log else identity
  estimates <- scale(estimates)
  ends <- scale(as.vector(ends))
  reach <- if (logged) log(100) else 3 * max(abs(c(estimates, ends[is.finite(ends)])))
  ends <- ifelse(is.finite(ends), ends, range(estimates) + c(-reach, reach))
  steps <- seq(-1, 1, length.out = 21L) * min(abs(outer(estimates, ends, "-"))) * 1.5
  values <- c(seq(ends[[1L]], ends[[2L]], length.out = 50L), outer(steps, estimates, "+"))
  values <- sort(unique(values[values >= ends[[1L]] & values <= ends[[2L]]]))
  if (logged) exp(values) else values
}

ode_residual_views <- function(fit) {
  rows <- active_rows(fit$model) %||% TRUE
  residuals <- unname(fit_residuals(fit, "normalized")[rows])
  list(
    time = scatter_view(fit$model[[fit$design$time]][rows], residuals, fit$design$time),
    fitted = scatter_view(unname(fit$fitted.values[rows]), residuals, "Fitted value"),
    qq = quantile_view(residuals)
  )
}
