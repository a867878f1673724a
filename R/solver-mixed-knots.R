# The first knots of curves whose user gave none, on the mixed solver. Costs choose between routes
# to one answer here: a knot at every x, or stand-ins that R/solver-mixed-rounds.R completes.

# Multiplications in an evaluation of the likelihood: too few to be worth saving, and few enough to
# finish a fit with a knot at every x. Few distinct x, as in a designed experiment, may cost more.
cheap_evaluation <- 3e5
finishing_evaluation <- c(scattered = 1.5e6, designed = 6e6)

# The numbers of stand-ins to begin with: the greatest that is cheap, or else the last.
first_counts <- c(48L, 24L, 12L)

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
  effects <- effects + 100 * sum(copies[vapply(parsed$curves, is_margin, NA)])
  for (bar in parsed$bars) {
    levels <- sum(vapply(bar$groups, count, 0))
    copies <- c(copies, rep(levels, length(bar$curves)))
    effects <- effects + levels * (1 + length(bar$terms))
  }
  along <- vapply(all_curves(parsed), function(curve) {
    identical(curve$variable, parsed$residual[["time"]]) && is.null(parsed$residual[["series"]])
  }, NA)
  list(
    copies = copies, random = seq_along(copies) > length(parsed$curves), effects = effects,
    linked = isTRUE(parsed$residual$correlated) & !along
  )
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
  # Errors that follow another variable link distant knots.
  if (layout$linked[[i]]) border <- border + knots * copies
  # However narrow its band, a knot costs a few hundred multiplications' worth of bookkeeping.
  min(knots * copies * (300 + border^2), knots^2 * (copies * knots + border))
}

# Whether a knot at every x is far from what `check_precision()` refuses. A high order on many x is
# not, and needs few knots anyway.
is_exact_on <- function(plan) {
  plan$order <= 2L || length(plan$values) <= plan$order ||
    rounding_growth(plan$values, plan$order) <= 1e10
}

# For each curve its `x`, its first `specs`, and its `count` of knots. Those of an `open` curve
# stand in for one at every x, which a `finished` one gets in the end. Those with a
# `limit` double while the data ask for it.
starting_knots <- function(parsed, frame) {
  curves <- all_curves(parsed)
  unknown <- rep(NA_real_, length(curves))
  knots <- list(count = unknown, limit = unknown, x = list(), specs = as.list(unknown))
  knots$build <- function(i, chosen) {
    build <- if (is_margin(curves[[i]])) margin_spec else curve_spec
    build(curves[[i]]$term, knots$x[[i]], curves[[i]]$variable, chosen)
  }
  plans <- vector("list", length(curves))
  for (i in seq_along(curves)) {
    knots$x[[i]] <- numeric_column(frame, curves[[i]]$variable)
    plan <- if (is_margin(curves[[i]])) {
      margin_plan(curves, i, knots$x[[i]])
    } else {
      knot_plan(curves[[i]]$term, knots$x[[i]])
    }
    if (is.null(plan[["values"]])) {
      knots$specs[[i]] <- knots$build(i, plan[["start"]])
      knots$count[[i]] <- plan[["start"]] %||% length(knots$specs[[i]]$knots)
      knots$limit[[i]] <- plan[["limit"]] %||% NA
    } else {
      plans[[i]] <- plan
      knots$count[[i]] <- length(plan$values)
    }
  }
  if (any(lengths(plans) > 0L)) with_stand_ins(knots, plans, parsed, frame) else knots
}

with_stand_ins <- function(knots, plans, parsed, frame) {
  layout <- curve_multiplicity(parsed, frame)
  curves <- all_curves(parsed)
  for (i in which(lengths(plans) > 0L)) {
    plan <- plans[[i]]
    every <- length(plan$values)
    # Other curves that are still open are taken to get as many knots.
    cost <- function(count) {
      counts <- ifelse(lengths(plans) > 0L, pmin(knots$count, count), knots$count)
      curve_cost(i, counts, layout) * if (is_adaptive(curves[[i]]$term)) wave_count else 1
    }
    is_cheap <- function(count) cost(count) * length(curves) <= cheap_evaluation
    kind <- if (every <= 150L && 2L * every <= nrow(frame)) "designed" else "scattered"
    # The distinct values are all that a spec needs, unless they are phases.
    if (is.null(curves[[i]]$term[["period"]])) knots$x[[i]] <- plan$values
    exact <- is_exact_on(plan)
    chosen <- NULL
    if (!exact || (every > 2L * min(first_counts) && !is_cheap(every))) {
      count <- Find(is_cheap, first_counts[!layout$random[[i]]], nomatch = min(first_counts))
      chosen <- rust_spread_knots(plan$values, plan$order, min(max(count, 2L * plan$order), every))
      knots$open <- c(knots$open, i)
      knots$finished <- c(knots$finished, i[exact && cost(every) <= finishing_evaluation[[kind]]])
    }
    knots$specs[[i]] <- curve_spec(curves[[i]]$term, knots$x[[i]], curves[[i]]$variable, chosen)
  }
  knots
}
