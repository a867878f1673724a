# Fits a problem on the mixed solver, and gives its curves the default knots that the data need.

# The gain in restricted log-likelihood that earns a curve twice the knots.
worthwhile_gain <- 0.5

# Gains in deviance of a spline through the residuals: worth a trial, and beyond doubt.
visible_detail <- 4
certain_detail <- 25

# The `result`, and the `curves` that it belongs to. REML chooses the knots whatever was asked, so
# that a reported lambda reproduces its fit; a rougher curve than REML's then gets more.
fit_with_knots <- function(problem, knots) {
  growing <- which(!is.na(knots$limit))
  if (length(growing) + length(knots$open) == 0L) {
    return(fit_rounds(problem, knots))
  }
  asked <- problem
  problem$method <- "REML"
  problem$terms <- lapply(problem$terms, function(term) {
    if (is_surface_term(term)) term$lambdas[term$lambdas < Inf] <- NA
    term[!(names(term) %in% c("lambda", "df"))]
  })
  best <- c(fit_rounds(problem, knots), list(count = knots$count))
  while (length(growing) > 0L) {
    more <- if (is_margin(problem$curves[[growing[[1L]]]])) more_margin_knots else more_knots
    grown <- more(best, growing[[1L]], problem, knots)
    growing <- c(growing[-1L], if (!is.null(grown)) with_other_margins(growing, problem, knots))
    best <- grown %||% best
  }
  if (asked$method != "REML" || any(vapply(asked$terms, has_given_smoothness, NA))) {
    asked$curves <- room_for_df(asked$terms, best, knots)
    best <- fit_rounds(asked, knots)
  }
  if (length(knots$finished) == 0L) {
    return(best)
  }
  asked$curves <- with_every_knot(best$curves, knots)
  if (identical(knot_counts(asked$curves), knot_counts(best$curves))) {
    return(best)
  }
  knots$open <- setdiff(knots$open, knots$finished)
  fit_rounds(asked, knots, list(start = best$result$parameters, stage = "settled"))
}

knot_counts <- function(curves) vapply(curves, function(curve) length(curve$spec$knots), 0L)

with_every_knot <- function(curves, knots) {
  for (i in knots$finished) curves[[i]]$spec <- knots$build(i, NULL)
  curves
}

# Fits again until the `open` curves have stand-ins enough. Many responses bring their own `fit`.
fit_rounds <- function(problem, knots, round = list(stage = "open")) {
  repeat {
    result <- if (!is.null(knots[["fit"]])) {
      knots$fit(problem)
    } else {
      round$curves <- lapply(knots$open, function(i) open_curve(problem$curves[[i]], i))
      call_mixed(rust_mixed_round, problem, round)
    }
    if (is.null(result[["start"]])) {
      return(list(result = result, curves = problem$curves))
    }
    round <- result[c("start", "stage")]
    before <- knot_counts(problem$curves)
    for (k in seq_along(knots$open)) {
      curve <- problem$curves[[knots$open[[k]]]]
      if (length(result$knots[[k]]) > length(curve$spec$knots)) {
        spec <- with_more_stand_ins(curve, result$knots[[k]], knots$x[[knots$open[[k]]]])
        problem$curves[[knots$open[[k]]]]$spec <- spec
      }
    }
    # The knots that were asked for cannot be told from those that it has.
    if (identical(knot_counts(problem$curves), before)) knots$open <- integer()
  }
}

open_curve <- function(curve, index) {
  term <- unclass(curve$term)
  list(
    index = index, order = term[["order"]] %||% term$operator$order,
    operator = if (!is.null(term[["operator"]])) tagged_operator(term$operator),
    periodic = !is.null(term[["period"]]), knots = curve$spec$knots
  )
}

with_more_stand_ins <- function(curve, positions, x) {
  if (length(positions) > max_knots) {
    abort(
      code(curve$label), " needs more knots than the limit of ", max_knots, ". Give `knots`.",
      class = "limit"
    )
  }
  spec <- curve_spec(curve$term, x, curve$label, positions)
  spec$null_labels <- curve$spec$null_labels
  spec
}

# Halving every interval keeps the old knots among the new.
refine <- function(count, until = count + 1) {
  while (count < until) count <- 2 * count - 1
  count
}

# The fit with `count` knots in curve `i`, or NULL if they gain nothing. It may `start` from the
# parameters of another.
fit_with_count <- function(best, i, count, problem, knots, start = NULL) {
  limit <- if (is_adaptive(problem$curves[[i]]$term)) max_adaptive_knots else Inf
  count <- min(count, limit)
  if (count <= best$count[[i]]) {
    return(NULL)
  }
  problem$curves <- best$curves
  problem$curves[[i]]$spec <- knots$build(i, count)
  grown <- fit_rounds(problem, knots, list(stage = "open", start = start))
  gain <- grown$result$loglik - best$result$loglik
  if (count == limit && isTRUE(2 * gain > certain_detail)) refuse_detail(problem$curves[[i]], limit)
  if (isTRUE(gain > worthwhile_gain)) c(grown, list(count = replace(best$count, i, count)))
}

# The fit with more knots in curve `i`, or NULL if they gain nothing.
more_knots <- function(best, i, problem, knots) {
  adaptive <- is_adaptive(problem$curves[[i]]$term)
  attempt <- function(count, ...) fit_with_count(best, i, count, problem, knots, ...)
  # Without noise every knot gains, down to rounding error.
  working <- working_problem(problem, best$result)
  if (is.null(working$dispersion) && best$result$sigma <= 1e-9 * diff(range(working$y))) {
    return(NULL)
  }
  own <- which(vapply(problem$terms, function(term) identical(term[["curve"]], i), NA))
  tried <- best$count[[i]]
  # The degrees of freedom of an adaptive curve may all be in one place.
  if (adaptive || !has_spare_knots(best, i, own, problem)) {
    tried <- min(refine(tried), knots$limit[[i]])
  }
  attempt(tried, start = if (adaptive) best$result$parameters) %||% {
    needed <- count_for_residuals(best$result, working, own, knots$x[[i]])
    if (needed > tried) attempt(min(refine(best$count[[i]], needed), max_default_knots))
  }
}

# With six knots for each degree of freedom, only local detail could gain from more.
has_spare_knots <- function(best, i, own, problem) {
  terms <- component_terms(problem)
  all(vapply(own, function(index) {
    edf <- best$result$term_edf[terms == index]
    copies <- c(problem$levels[problem$terms[[index]]$group], 1L)[[1L]]
    6 * (2 + max(edf) * length(edf) / copies) < best$count[[i]]
  }, NA))
}

# Doubling gains nothing while the signal is finer than both sets of knots, but the smoother sees it
# in the residuals. So many knots would follow it, for the terms `own` of a curve.
count_for_residuals <- function(result, problem, own, x) {
  curve <- problem$curves[[problem$terms[[own[[1L]]]]$curve]]
  period <- curve$term[["period"]]
  if (!is.null(period)) x <- (x - min(x)) %% period
  residuals <- serially_independent(problem$y - result$fitted, result, problem)
  max(vapply(problem$terms[own], function(term) {
    detail <- from_rust(rust_unresolved_detail(list(
      x = x, residuals = residuals, weights = problem$weights,
      levels = if (!is.null(term$group)) problem$groups[[term$group]],
      by = if (!is.null(term[["by"]])) problem$variables[[term$by]],
      adaptive = is_adaptive(term)
    )))
    count <- if (detail$gain > visible_detail) count_for_detail(curve$term, x, detail$knots) else 0
    if (count > max_default_knots && detail$gain > certain_detail) {
      refuse_detail(curve, max_default_knots)
    }
    if (length(detail$spots) > 1L) count <- c(count, count_for_detail(curve$term, x, detail$spots))
    max(count * (count <= max_default_knots))
  }, 0))
}

refuse_detail <- function(curve, limit) {
  abort(
    code(curve$label), " would need over ", limit, " knots to follow the data, which change ",
    "quickly in a small part of the range. Write `spl()` in its place, which puts knots where ",
    "they are needed, or give `knots`.",
    class = "limit"
  )
}

serially_independent <- function(residuals, result, problem) {
  if (is.null(problem$lag)) {
    return(residuals)
  }
  series <- problem[intersect(c("order", "lag", "regular", "across", "sets"), names(problem))]
  series$parameters <- result$parameters$residual
  count <- length(residuals)
  residuals <- c(residuals, numeric(length(problem[["gaps"]])))
  from_rust(rust_whiten(series, seq_along(residuals), residuals))[seq_len(count)]
}

# A `df` that the chosen knots cannot reach gets enough of them.
room_for_df <- function(terms, best, knots) {
  for (term in Filter(function(term) !is.null(term[["df"]]), terms)) {
    i <- term$curve
    curve <- best$curves[[i]]
    if (i %in% knots$open && 2 * term$df > length(curve$spec$knots)) {
      plan <- knot_plan(curve$term, knots$x[[i]])
      positions <- rust_spread_knots(plan$values, plan$order, ceiling(min(2 * term$df, max_knots)))
      best$curves[[i]]$spec <- with_more_stand_ins(curve, positions, knots$x[[i]])
    } else if (!is.na(knots$limit[[i]]) && term$df > best$count[[i]] - 1) {
      count <- min(refine(best$count[[i]], 2 * term$df), max(knots$limit[[i]], best$count[[i]]))
      best$curves[[i]]$spec <- knots$build(i, count)
    }
  }
  best$curves
}
