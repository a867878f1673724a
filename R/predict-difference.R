#' Differences between the curves of groups
#'
#' The difference of the whole mean between two levels, so that it includes their intercepts and
#' slopes as well as their splines, with a band that shows where the two differ.
#'
#' Each difference spans the values of x at which both levels have data. It is taken within each
#' level of any other factor that changes the curve's shape, and averaged over the rest, such as
#' blocks. Numbers are held at their medians, as in [plot.mixspline()]. The intervals are those of
#' [predict.mixspline()]. A simultaneous band holds for all the rows of the result at once, so it
#' allows for the number of pairs.
#'
#' The band can reach many times `std.error`, which takes the smoothness as known. Where the groups'
#' curves are estimated as parallel, or differ only by a line, `std.error` is that of a line. The
#' band also allows for bends that the data cannot rule out, most of all near the ends.
#'
#' @param fit A fit from [mixspline()].
#' @param between The name of a factor, for all pairs of its levels; two or more of its levels; or
#'   both, as in `list(g = c("a", "b"))`. The factor may be the grouping of a random term. By
#'   default, the only factor that changes the curve's shape.
#' @param deriv The order of the derivative: 1 compares slopes.
#' @param interval `"simultaneous"` or `"confidence"`, which is pointwise.
#' @param level Its coverage.
#' @param wrt The variable along which to compare, if the model has curves in several. By default,
#'   the first whose curve depends on the factor.
#' @param at A list of values for x, or at which to hold other variables.
#' @param reference A level, such as a control, to subtract from each of the others. A simultaneous
#'   band then allows for those differences only.
#' @param x The result of `curve_difference()`.
#' @param type Under a [family][families], the scale: that of the `"link"` or the `"response"`.
#' @param ... For `plot()`, graphical arguments. Otherwise it must be empty.
#' @return A data frame with the `contrast`, such as `"a - b"`, the value of x under its own name,
#'   the `estimate`, its `std.error` given the smoothing parameters, `lower` and `upper`, and any
#'   other factors. `plot()` draws it.
#' @examples
#' fit <- mixspline(weight ~ Diet * spl(Time) + (Time | Chick), ChickWeight)
#' gain <- curve_difference(fit, list(Diet = c(3, 1)))
#' head(gain)
#' plot(gain)
#' plot(curve_difference(fit, "Diet", deriv = 1, reference = 1))
#' @order 1
#' @export
curve_difference <- function(fit, between = NULL, deriv = 0,
                             interval = c("simultaneous", "confidence"), level = 0.95,
                             wrt = NULL, at = NULL, reference = NULL, type = c("link", "response"),
                             ...) {
  check_dots_empty("curve_difference()", ...)
  check_supported(check_fit(fit), "curve_difference")
  deriv <- check_deriv(deriv)
  interval <- check_choice(interval, "interval", c("simultaneous", "confidence"))
  check_level(level)
  fit <- on_scale(with_free_columns(fit), type)
  at <- check_held(at, model_inputs(fit$design))
  axes <- curve_axes(fit, wrt)
  between <- compared_levels(fit, between, axes, reference)
  shaped <- vapply(axes, function(axis) between$name %in% moderators(fit$design, axis), NA)
  axis <- axes[[which.max(shaped)]]
  groups <- union(between$name, setdiff(default_groups(fit, axis, FALSE), names(at)))
  scene <- curve_scene(fit, axis, groups, at[names(at) != between$name], deriv)
  pairs <- compared_cells(scene, between, if (is.null(at[[axis]])) 100L else length(at[[axis]]))
  pieces <- shared_grids(scene, pairs, at[[axis]])
  frames <- lapply(pairs[c("first", "second")], function(cells) {
    rows_along(scene, frame_rows(scene$cells, cells), pieces)
  })
  sides <- lapply(frames, query_rows, fit = scene$fit, deriv, if (deriv > 0L) axis, scene$re_form)
  sources <- list(new_source(fit, combined_rows(unname(sides), c(1, -1))))
  result <- checked_posterior(sources, "variance")
  band <- with_limits(result, sources, interval, level)
  values <- list(
    estimate = result$mean, std.error = sqrt(result$variance),
    lower = unname(band[, "lwr"]), upper = unname(band[, "upr"])
  )
  if (deriv == 0L) values <- possible_differences(values, fit)
  place <- match(seq_along(sides$first$names), sides$first$complete)
  contrast <- rep(factor(pairs$label, unique(pairs$label)), lengths(pieces))
  table <- c(
    list(contrast = contrast), frames$first[axis], lapply(values, `[`, place),
    frames$first[pairs$within]
  )
  # The user's names give way to ours.
  ours <- c(1L, 2L + seq_along(values))
  names(table)[-ours] <- make.unique(c(names(table)[ours], names(table)[-ours]))[-seq_along(ours)]
  structure(
    list2DF(table),
    label = derivative_label(fit$design$response, deriv),
    class = c("mixspline_difference", "data.frame")
  )
}

# The `name` of the factor, its `levels`, and the `places` of those to compare. If there is a
# `reference`, it is the last.
compared_levels <- function(fit, between, axes, reference = NULL) {
  factors <- Filter(
    function(input) is_grouping_input(fit, input), setdiff(model_inputs(fit$design), axes)
  )
  if (length(factors) == 0L) {
    abort("The model has no groups to compare. Write them as in `y ~ g * spl(x)`.")
  }
  seen <- lapply(Map(as_groups, active_frame(fit$model)[factors], factors), levels)
  shaping <- intersect(factors, unlist(lapply(axes, moderators, design = fit$design)))
  asked <- read_between(between, seen)
  if (!is.null(reference)) asked$name <- having_reference(reference, seen[asked$name])
  name <- if (length(asked$name) > 1L) intersect(asked$name, shaping) else asked$name
  if (length(name) != 1L) {
    abort(
      "`between` must name one factor of the model (", code(factors), "), or levels of one, as in ",
      "`list(", factors[[1L]], " = c(\"a\", \"b\"))`."
    )
  }
  places <- unique(match_levels(asked$levels %||% seen[[name]], seen[[name]]))
  if (!is.null(reference)) {
    last <- match_levels(reference, seen[[name]])
    places <- c(setdiff(places, last), last)
  }
  if (length(places) < 2L || anyNA(places)) {
    abort(
      "`between` needs two or more of the levels of ", code(name), ": ", code(seen[[name]]), "."
    )
  }
  list(name = name, levels = seen[[name]], places = places, reference = !is.null(reference))
}

# The factors, of those whose levels are `seen`, that have the level `reference`.
having_reference <- function(reference, seen) {
  single <- is.atomic(reference) && length(reference) == 1L
  names <- names(Filter(function(levels) single && !is.na(match_levels(reference, levels)), seen))
  if (length(names) == 0L && length(seen) > 0L) {
    abort("`reference` must be one level of ", code(names(seen)), ": ", code(unlist(seen)), ".")
  }
  names
}

# The factors that `between` could mean, of those whose levels are `seen`, and any `levels` given.
read_between <- function(between, seen) {
  if (inherits(between, "formula")) between <- all.vars(between)
  if (is.list(between)) {
    name <- if (length(between) == 1L) intersect(names(between), names(seen))
    return(list(name = name, levels = if (!is.null(name)) do.call(c, as.list(between[[1L]]))))
  }
  if (is.atomic(between) && length(between) > 1L) {
    fitting <- Filter(function(own) !anyNA(match_levels(between, own)), seen)
    return(list(name = names(fitting), levels = between))
  }
  if (is.null(between)) between <- names(seen)
  list(name = if (is.character(between)) intersect(between, names(seen)))
}

max_differences <- 200000L

# The `first` and `second` cell and the `label` of each difference, and the factors that they are
# taken `within`. A factor in which the compared one is nested changes along with it. Each
# difference has about so many `points`.
compared_cells <- function(scene, between, points = 100L) {
  cells <- scene$cells
  count <- function(names) max(combinations(cells[names]))
  within <- Filter(function(name) count(c(name, between$name)) > count(between$name), scene$groups)
  level <- match(match_levels(cells[[between$name]], between$levels), between$places)
  kept <- order(level, na.last = NA)
  strata <- Filter(
    function(stratum) length(stratum) > 1L, split(kept, combinations(cells[within])[kept])
  )
  if (between$reference) {
    strata <- Filter(function(stratum) length(between$places) %in% level[stratum], strata)
  }
  total <- sum(if (between$reference) lengths(strata) - 1L else choose(lengths(strata), 2L))
  if (total == 0) {
    abort("These levels of ", code(between$name), " never occur with the same ", code(within), ".")
  }
  if (total * points > max_differences) {
    abort(
      code(between$name), " has ", total, " pairs of curves, but the limit is ",
      max_differences %/% points,
      ". Name some levels in `between`, a `reference`, or a few x in `at`.",
      class = "limit"
    )
  }
  pairs <- do.call(cbind, lapply(strata, function(stratum) {
    last <- length(stratum)
    if (between$reference) rbind(stratum[-last], stratum[[last]]) else utils::combn(stratum, 2L)
  }))
  names <- between$levels[between$places[level]]
  list(
    first = pairs[1L, ], second = pairs[2L, ], within = within,
    label = paste(names[pairs[1L, ]], "-", names[pairs[2L, ]])
  )
}

# For each pair, the `given` values of x, or a grid where both have data, or else where either has.
shared_grids <- function(scene, pairs, given) {
  if (!is.null(given)) {
    given <- like_fitted(given, scene$frame[[scene$axis]], scene$axis)
    return(rep(list(check_variable(given, scene$axis)), length(pairs$first)))
  }
  count <- min(max(100, ceiling(6 * scene$fit$edf / nrow(scene$cells))), 1000)
  Map(function(a, b) {
    ends <- c(max(a[[1L]], b[[1L]]), min(a[[2L]], b[[2L]]))
    if (ends[[1L]] >= ends[[2L]]) ends <- range(a, b)
    seq(ends[[1L]], ends[[2L]], length.out = count)
  }, scene$ranges[pairs$first], scene$ranges[pairs$second])
}
