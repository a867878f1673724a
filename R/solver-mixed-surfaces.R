# Default knots of a surface. Each margin doubles its own while that gains likelihood, and all do
# together if the residuals show a pattern that is finer than the knots.

max_default_coefficients <- 20000L
max_margin_knots <- 960L

# The first count of knots for a margin, and the `limit` at which it resolves every distinct x.
margin_plan <- function(curves, i, x) {
  term <- curves[[i]]$term
  plan <- knot_plan(term, x)
  if (is.null(plan)) {
    return(NULL)
  }
  margins <- sum(vapply(curves, function(curve) identical(curve$surface, curves[[i]]$surface), NA))
  fewest <- unpenalised_count(unclass(term)) + 1L
  limit <- min(max(plan[["limit"]] %||% length(plan$values), fewest, 3L), max_margin_knots)
  if (inherits(term, "pspl_term")) {
    values <- rust_few_distinct(x, max_margin_knots)
    if (!is.null(values)) limit <- min(limit, max(length(values), count_at_median_gap(values), 4L))
  }
  start <- if (margins == 2L) min(max(round(sqrt(length(x)) / 4), 10), 20) else 6
  list(start = min(max(start, fewest + 1L), limit), limit = limit)
}

# The fit with more knots in margin `i`, or in all those of its surface, or NULL if they gain
# nothing.
more_margin_knots <- function(best, i, problem, knots) {
  term <- Find(function(term) i %in% term[["margins"]], problem$terms, right = TRUE)
  # Past these there is nothing left to fit, or only the error of the spline itself.
  is_spent <- prod(best$count[term$margins] + 2) > 2 * problem$nrows ||
    best$result$sigma <= 1e-4 * diff(range(problem$y))
  if (is_spent) {
    return(NULL)
  }
  grown <- with_counts(doubled(best$count, i, knots), term, best, problem, knots)
  is_last <- i == max(term$margins[!is.na(knots$limit[term$margins])])
  grown %||% if (is_last) knots_for_pattern(term, best, problem, knots)
}

doubled <- function(count, margins, knots) {
  margins <- margins[!is.na(knots$limit[margins])]
  replace(count, margins, pmin(2 * count[margins] - 1, knots$limit[margins]))
}

# The levels of a group are factorised apart, so they count for less than a larger surface.
is_too_fine <- function(count, term, problem) {
  copies <- c(problem$levels[term$group], 1L)[[1L]]
  prod(count[term$margins] + 2) * sqrt(copies) > max_default_coefficients
}

# The fit with this `count` of knots for each curve, if that gains enough.
with_counts <- function(count, term, best, problem, knots) {
  changed <- which(count != best$count)
  if (length(changed) == 0L || is_too_fine(count, term, problem)) {
    return(NULL)
  }
  problem$curves <- best$curves
  for (k in changed) problem$curves[[k]]$spec <- knots$build(k, count[[k]])
  grown <- fit_rounds(problem, knots)
  if (grown$result$loglik > best$result$loglik + worthwhile_gain) c(grown, list(count = count))
}

knots_for_pattern <- function(term, best, problem, knots) {
  working <- working_problem(problem, best$result)
  residuals <- serially_independent(working$y - best$result$fitted, best$result, working)
  count <- best$count
  for (step in 1:2) {
    count <- doubled(count, term$margins, knots)
    excess <- pattern_in_cells(residuals, knots$x[term$margins], count[term$margins], working, term)
    grown <- if (excess > visible_detail) with_counts(count, term, best, problem, knots)
    if (!is.null(grown)) {
      return(grown)
    }
    if (excess > certain_detail && is_too_fine(count, term, problem)) {
      abort(
        code(term$label), " would need over ", big_number(max_default_coefficients),
        " coefficients to follow the data. Give its margins `knots`.",
        class = "limit"
      )
    }
  }
}

# By how many standard deviations the residuals in the cells of a grid agree more than chance.
pattern_in_cells <- function(residuals, xs, counts, problem, term) {
  cell <- if (is.null(term$group)) 0 else problem$groups[[term$group]]
  for (k in seq_along(xs)) {
    place <- (xs[[k]] - min(xs[[k]])) / diff(range(xs[[k]]))
    cell <- cell * counts[[k]] + round(place * (counts[[k]] - 1))
  }
  if (!is.null(term[["by"]])) residuals <- residuals * problem$variables[[term$by]]
  scores <- residuals * (problem$weights %||% 1)
  sums <- rowsum(cbind(scores, scores^2, scores^4), cell, reorder = FALSE)
  variance <- 2 * sum(sums[, 2L]^2 - sums[, 3L])
  if (variance > 0) sum(sums[, 1L]^2 - sums[, 2L]) / sqrt(variance) else 0
}

# The first of the `growing` curves has gained from more knots, so it is tried again. So are the
# other margins of its surface, which may have more to gain now.
with_other_margins <- function(growing, problem, knots) {
  own <- Filter(function(term) growing[[1L]] %in% term[["margins"]], problem$terms)
  margins <- unlist(lapply(own, `[[`, "margins"))
  c(setdiff(margins[!is.na(knots$limit[margins])], growing), growing[[1L]])
}
