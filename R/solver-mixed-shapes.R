# Fits a problem whose curves have shapes. A plain fit that has them is the answer. Otherwise every
# variance is estimated again, by the likelihood of the best curves that do.

# A shape can bind at every knot, at a cost of the cube of their number, and it takes away detail
# that the plain fit needed knots for. So default knots start again from this many, and double up to
# the plain fit's while that gains likelihood.
first_shaped_count <- 49L
shaped_gain <- c(spl_term = 0.02, pspl_term = 0.5)

# As `fit_with_knots()`, and whether the result is `shaped` by force.
fit_with_shapes <- function(problem, knots) {
  # Refuses a shape that has no meaning before anything is fitted.
  problem_inequalities(problem)
  plain <- fit_with_knots(problem, knots)
  problem[c("curves", "shaped")] <- list(plain$curves, TRUE)
  obeys <- obeys_shapes(problem, plain$result)
  thinned <- Filter(function(i) can_thin(problem, i), seq_along(problem$curves))
  on_knots <- function(count, indices = thinned) {
    for (i in indices) {
      problem$curves[[i]]$spec <- thinned_spec(problem$curves[[i]], count, knots$x[[i]])
    }
    problem
  }
  dfs <- unlist(lapply(plain$curves[thinned], function(curve) curve$term[["df"]]))
  count <- refine(first_shaped_count, 2 * max(dfs, 0))
  # A curve with corners gains from every knot, so the doubling takes it back to them all.
  smooth <- Filter(function(i) obeys || problem$curves[[i]]$spec$max_deriv > 1L, thinned)
  check_shape_sizes(on_knots(refine(count), smooth))
  if (obeys) {
    return(plain)
  }
  attempt <- function(count, round) c(fit_rounds(on_knots(count), list(), round), shaped = TRUE)
  best <- attempt(count, list(stage = "open"))
  gain <- min(shaped_gain[vapply(plain$curves[thinned], function(x) class(x$term)[[1L]], "")], Inf)
  while (any(knot_counts(best$curves) < knot_counts(plain$curves))) {
    count <- refine(count)
    before <- best$result
    best <- attempt(count, list(start = before$parameters, stage = "settled"))
    if (!(abs(best$result$loglik - before$loglik) > gain) %in% TRUE) break
  }
  best
}

max_shaped_curves <- 200L
max_shaped_knots <- 5000L

check_shape_sizes <- function(problem) {
  for (inequality in problem_inequalities(problem)) {
    curves <- inequality$nrows
    knots <- curves * length(inequality$breaks)
    if (curves > max_shaped_curves) {
      abort(
        curves, " curves have a `shape`, but the limit is ", max_shaped_curves, ". Shape the ",
        "common curve alone, as in `spl(x, shape = \"increasing\") + (spl(x) | g)`, or fit the ",
        "groups apart.",
        class = "limit"
      )
    }
    if (knots > max_shaped_knots) {
      abort(
        "The `shape` would be held at ", knots, " knots", if (curves > 1L) " over all the curves",
        ", but the limit is ", max_shaped_knots, ". Give `knots` of at most ",
        max_shaped_knots %/% curves, ".",
        class = "limit"
      )
    }
  }
}

obeys_shapes <- function(problem, result) {
  call_mixed(rust_obeys_shapes, c(working_problem(problem, result), unclass(mixed_solver(result))))
}

can_thin <- function(model, index) {
  curve <- model$curves[[index]]
  !is.null(curve_shape(curve)) && is.null(curve$term[["knots"]]) &&
    !model$terms[[terms_of_curve(model, index)[[1L]]]]$random
}

# The curve on `count` knots, unless it has not twice as many.
thinned_spec <- function(curve, count, x) {
  knots <- curve$spec$knots
  if (length(knots) < 2L * count) {
    return(curve$spec)
  }
  if (inherits(curve$term, "spl_term")) {
    return(with_more_stand_ins(curve, rust_spread_knots(knots, curve$term$order, count), x))
  }
  replace(curve_spec(curve$term, x, curve$label, count), "null_labels", curve$spec["null_labels"])
}

# Null distributions are simulated from curves of the prior, which have no shape.
unshaped <- function(problem) problem[names(problem) != "shaped"]

# The problem in which draws from a fit's posterior are given its shapes. A few knots for each
# degree of freedom are enough for that.
drawing_problem <- function(fit) {
  problem <- fitted_mixed_problem(fit)
  for (i in seq_along(problem$curves)) {
    curve <- problem$curves[[i]]
    if (inherits(curve$term, "spl_term") && can_thin(problem, i)) {
      count <- refine(first_shaped_count, 3 * curve_edf(fit, i))
      problem$curves[[i]]$spec <- thinned_spec(curve, count, problem$variables[[curve$variable]])
    }
  }
  replace(problem, "shaped", TRUE)
}

# For each row, the share of a plain interval of `critical` standard errors that the shapes leave.
mixed_shares <- function(fit, rows, critical) {
  problem <- with_query_levels(drawing_problem(fit), rows)
  call_mixed(rust_interval_shares, problem, mixed_query(rows, "none"), critical)
}

# Which terms keep their estimates when random effects are drawn anew. Curves from the prior would
# have no shape.
held_by_shapes <- function(design) {
  for (scope in Filter(function(scope) scope$random, shape_scopes(design))) {
    abort(
      "New curves for ", code(scope$label), " would not have its `shape`. Simulate about the ",
      "fitted ones with `conditional = TRUE`, or give the shape to the common curve alone.",
      class = "shape"
    )
  }
  has_shapes(design$curves) & !vapply(design$terms, `[[`, NA, "random")
}
