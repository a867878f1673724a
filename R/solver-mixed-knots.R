# The number of knots for curves whose user gave none, on the mixed solver.

# The gain in restricted log-likelihood that earns a curve more knots.
worthwhile_gain <- 0.5

# Multiplications in one evaluation of the likelihood: as many as a knot at every x may cost, and
# as many as knots that the data ask for may cost.
complete_budget <- 6e7
growth_budget <- 2e10

# How many curves each of `all_curves(parsed)` stands for, whether they are random, and the number
# of other effects. Combinations of factors are overestimated.
curve_multiplicity <- function(parsed, frame) {
  count <- function(labels) {
    sizes <- vapply(labels, function(label) length(unique(frame[[label]])), 0L)
    min(prod(sizes), nrow(frame))
  }
  cells <- function(labels) count(Filter(function(label) is_categorical(frame[[label]]), labels))
  copies <- vapply(names(parsed$curves), function(label) {
    terms <- Filter(function(term) label %in% term, parsed$terms)
    sum(vapply(terms, function(term) cells(c(term, parsed$curves[[label]]$by)), 0))
  }, 0)
  effects <- sum(vapply(parsed$terms, cells, 0))
  for (bar in parsed$bars) {
    levels <- sum(vapply(bar$groups, count, 0))
    copies <- c(copies, rep(levels, length(bar$curves)))
    effects <- effects + levels * (1 + length(bar$terms))
  }
  list(copies = copies, random = seq_along(copies) > length(parsed$curves), effects = effects)
}

# The work that curve `i` adds to an evaluation when the curves have `counts` knots. Alone it is
# a band; beside other large terms it either drags them along as a border or becomes dense.
curve_cost <- function(i, counts, layout) {
  knots <- counts[[i]]
  copies <- layout$copies[[i]]
  if (layout$random[[i]]) {
    return(copies * knots^3)
  }
  border <- 4 * copies + sum((counts * layout$copies)[-i]) + layout$effects
  # However narrow its band, a knot costs a few hundred multiplications' worth of bookkeeping.
  min(knots * copies * (300 + border^2), knots^2 * (copies * knots + border))
}

# The mixed solver's rounding error grows as the range over the short gaps, to the power of the
# order. With a knot at each of many x that ruins a high order, which needs few knots anyway.
most_exact_knots <- function(term, x) {
  order <- term[["order"]] %||% term$operator$order
  most <- max(10^((if (order <= 3L) 13 else 11) / order), 35)
  if (length(x) <= most) {
    return(Inf)
  }
  # Of n uniform points, a tenth have gaps below a tenth of the mean.
  gaps <- diff(distinct_values(x, term$period))
  short <- stats::quantile(gaps, 0.1, names = FALSE)
  if (sum(gaps) / (10 * short) <= most) Inf else floor(most)
}

# For each curve its `x`, its first `spec`, its `count` of knots, and the `limit` to which that
# may grow; NA where the knots are settled.
starting_knots <- function(parsed, frame) {
  curves <- all_curves(parsed)
  unknown <- rep(NA_real_, length(curves))
  knots <- list(count = unknown, limit = unknown, x = list(), specs = as.list(unknown))
  knots$fit <- function(problem) call_mixed(rust_mixed_fit, problem)
  knots$build <- function(i, count) {
    curve_spec(curves[[i]]$term, knots$x[[i]], curves[[i]]$variable, count)
  }
  for (i in seq_along(curves)) {
    knots$x[[i]] <- numeric_column(frame, curves[[i]]$variable)
    plan <- knot_plan(curves[[i]]$term, knots$x[[i]])
    if (is.null(plan)) {
      knots$specs[[i]] <- knots$build(i, NULL)
    } else {
      knots$count[[i]] <- plan$start
      knots$limit[[i]] <- plan$limit
    }
  }
  open <- seq_along(curves)[!is.na(knots$count)]
  if (length(open) > 0L) {
    knots$layout <- curve_multiplicity(parsed, frame)
    knots$count[-open] <- vapply(knots$specs[-open], function(spec) length(spec$knots), 0)
    every <- open[vapply(curves[open], function(curve) {
      inherits(curve$term, c("spl_term", "lspl_term"))
    }, NA)]
    full <- replace(knots$count, every, knots$limit[every])
    # Several curves take many more evaluations, and past 300 knots a subset is as good.
    budget <- complete_budget / ifelse(length(curves) > 1L & full[every] > 300, 6, 1)
    cheap <- vapply(every, curve_cost, 0, full, knots$layout) <= budget
    cheap <- cheap & vapply(every, function(i) {
      full[[i]] <= most_exact_knots(curves[[i]]$term, knots$x[[i]])
    }, NA)
    knots$count[every[cheap]] <- knots$limit[every[cheap]]
    for (i in open) knots$specs[[i]] <- knots$build(i, knots$count[[i]])
  }
  knots
}

# Fits `problem`, first growing the knots of its curves under REML. Returns the `result` and the
# `curves` that it belongs to.
fit_with_knots <- function(problem, knots) {
  if (!any(knots$count < knots$limit, na.rm = TRUE)) {
    return(list(result = knots$fit(problem), curves = problem$curves))
  }
  open <- which(knots$count < knots$limit)
  asked <- problem
  problem$method <- "REML"
  problem$terms <- lapply(problem$terms, function(term) term[!(names(term) %in% c("lambda", "df"))])
  best <- list(result = knots$fit(problem), curves = problem$curves, count = knots$count)
  while (length(open) > 0L) {
    grown <- more_knots(best, open[[1L]], problem, knots)
    open <- c(open[-1L], if (!is.null(grown)) open[[1L]])
    best <- grown %||% best
  }
  given <- unlist(lapply(asked$terms, function(term) c(term[["lambda"]], term[["df"]])))
  if (asked$method != "REML" || length(given) > 0L) {
    asked$curves <- room_for_df(asked$terms, best, knots)
    best <- list(result = knots$fit(asked), curves = asked$curves)
  }
  best
}

# Halving every interval keeps the old knots among the new.
refine <- function(count, until = count + 1) {
  while (count < until) count <- 2 * count - 1
  count
}

# Random curves are costly to refine, and gain nothing by it while each has six knots for every
# degree of freedom that it uses.
has_spare_knots <- function(best, i, problem, knots) {
  own <- vapply(problem$terms, function(term) identical(term[["curve"]], i), NA)
  edf <- sum(best$result$term_edf[own[component_terms(problem)]])
  6 * edf < best$count[[i]] * knots$layout$copies[[i]]
}

# The fit with more knots in curve `i`, or NULL if they gain nothing.
more_knots <- function(best, i, problem, knots) {
  attempt <- function(count) {
    counts <- replace(best$count, i, min(count, knots$limit[[i]]))
    if (counts[[i]] <= best$count[[i]] || curve_cost(i, counts, knots$layout) > growth_budget) {
      return(NULL)
    }
    problem$curves <- best$curves
    problem$curves[[i]]$spec <- knots$build(i, counts[[i]])
    result <- knots$fit(problem)
    if (result$loglik > best$result$loglik + worthwhile_gain) {
      list(result = result, curves = problem$curves, count = counts)
    }
  }
  # Without noise every knot gains, down to rounding error.
  if (best$result$sigma <= 1e-9 * diff(range(problem$y))) {
    return(NULL)
  }
  if (knots$layout$random[[i]] && has_spare_knots(best, i, problem, knots)) {
    return(NULL)
  }
  doubled <- refine(best$count[[i]])
  attempt(doubled) %||% {
    detail <- from_rust(rust_unfitted_detail(list(
      x = knots$x[[i]], residuals = problem$y - best$result$fitted, weights = problem$weights
    )))
    if (2 * detail > doubled) attempt(refine(doubled, 2 * detail))
  }
}

# A `df` that the chosen knots cannot reach gets enough of them.
room_for_df <- function(terms, best, knots) {
  for (term in Filter(function(term) !is.null(term[["df"]]), terms)) {
    i <- term$curve
    if (!is.na(knots$limit[[i]]) && term$df > best$count[[i]] - 1) {
      count <- min(refine(best$count[[i]], 2 * term$df), knots$limit[[i]])
      best$curves[[i]]$spec <- knots$build(i, count)
    }
  }
  best$curves
}
