#' The area under a curve
#'
#' The integral of the whole mean between two values of x, for each group, or its difference from
#' that of a control. Divided by `to - from`, it is the curve's average.
#'
#' Other factors, such as blocks, are averaged over, and numbers are held at their medians, as in
#' [plot.mixspline()]. The intervals are those of [predict.mixspline()], each on its own. Dates
#' count in days, and date-times in seconds.
#'
#' @param fit A fit from [mixspline()] or [smoothing_spline()]. For a differential equation, see
#'   [ode_endpoints()].
#' @param from,to The limits. By default, the least and greatest x of all the data.
#' @param by The variables that get a curve for each level, which may be the grouping of a random
#'   term. By default, the factors that change the curve's shape, or if there are none, all fixed
#'   factors. `character()` averages over them all.
#' @param level The coverage of the intervals.
#' @param wrt The variable of the integral, if the model has curves in several.
#' @param at A list of values at which to hold other variables.
#' @param reference A level whose area to subtract from each of the others.
#' @param type Under a [family][families], the scale: that of the `"link"` or the `"response"`.
#' @param ... Must be empty.
#' @return A data frame with a row for each curve: its levels, or with a `reference` the `contrast`;
#'   the `estimate`; its `std.error` given the smoothing parameters; `lower` and `upper`. It
#'   prints with a line that says what was held or averaged over.
#' @examples
#' fit <- mixspline(weight ~ Diet * spl(Time) + (Time | Chick), ChickWeight)
#' curve_area(fit, 0, 21)
#' curve_area(fit, 0, 21, reference = 1)
#' @seealso [curve_difference()]
#' @export
curve_area <- function(fit, from = NULL, to = NULL, by = NULL, level = 0.95, wrt = NULL, at = NULL,
                       reference = NULL, type = c("link", "response"), ...) {
  check_dots_empty("curve_area()", ...)
  fit <- on_scale(with_free_columns(check_supported(check_fit(fit), "curve_area")), type)
  check_level(level)
  axis <- curve_axes(fit, wrt)
  if (length(axis) > 1L) {
    abort("The model has curves in ", code(axis), ". Name the one to integrate with `wrt`.")
  }
  if (axis %in% names(at)) {
    abort("`at` cannot hold ", code(axis), ". Give its limits as `from` and `to`.")
  }
  scene <- curve_scene(fit, axis, by %||% area_groups(fit, axis, at, reference), at, 0L)
  sides <- list(seq_len(nrow(scene$cells)))
  table <- scene$cells[scene$groups]
  if (!is.null(reference)) {
    between <- compared_levels(fit, area_factor(scene, reference), axis, reference)
    pairs <- compared_cells(scene, between)
    sides <- unname(pairs[c("first", "second")])
    table <- c(
      list(contrast = factor(pairs$label, unique(pairs$label))),
      frame_rows(scene$cells[pairs$within], pairs$first)
    )
  }
  rule <- area_rule(scene, from, to)
  values <- integrals(scene, sides, rule, level)
  values <- possible_differences(values, fit, sum(rule$weights))
  names(table) <- make.unique(c(names(values), names(table)))[-seq_along(values)]
  structure(
    list2DF(c(table, values)),
    note = held_note(scene, 0L), class = c("mixspline_area", "data.frame")
  )
}

#' @export
print.mixspline_area <- function(x, ...) {
  NextMethod()
  writeLines(as.character(attr(x, "note")))
  invisible(x)
}

# The factors that change the curve's shape or else, since any could be the treatment, all of them.
# A `reference` shows which it is.
area_groups <- function(fit, axis, at, reference) {
  inputs <- setdiff(label_inputs(fit$design, population_labels(fit$design)), c(axis, names(at)))
  factors <- Filter(function(input) is_grouping_input(fit, input), inputs)
  shaping <- intersect(default_groups(fit, axis, FALSE), factors)
  if (is.null(reference)) {
    return(if (length(shaping) > 0L) shaping else factors)
  }
  seen <- lapply(Map(as_groups, active_frame(fit$model)[factors], factors), levels)
  union(shaping, utils::head(having_reference(reference, seen[union(shaping, factors)]), 1L))
}

# The first of the scene's factors that has the level `reference`.
area_factor <- function(scene, reference) {
  factors <- Filter(function(name) is_grouping_input(scene$fit, name), scene$groups)
  if (length(factors) == 0L) {
    abort("`reference` needs curves of several groups. Name their factor in `by`.")
  }
  having_reference(reference, lapply(Map(as_groups, scene$cells[factors], factors), levels))[[1L]]
}

area_limit <- function(value, name, scene) {
  if (!is.atomic(value) || length(value) != 1L || is.na(value)) {
    abort(code(name), " must be one value of ", code(scene$axis), ".")
  }
  column <- scene$frame[[scene$axis]]
  if (inherits(column, c("Date", "POSIXct")) && !inherits(value, class(column)[[1L]])) {
    abort(code(name), " must be a ", code(class(column)[[1L]]), ", like ", code(scene$axis), ".")
  }
  check_variable(like_fitted(value, column, scene$axis), name)
}

# The `x` and `weights` of Gauss's rule on panels that are even and also follow the data, and the
# `run` of each point. All that is beyond one end of the data is in one run.
area_rule <- function(scene, from, to) {
  x <- as.double(scene$frame[[scene$axis]])
  data <- range(x)
  from <- area_limit(from %||% data[[1L]], "from", scene)
  to <- area_limit(to %||% data[[2L]], "to", scene)
  ends <- range(from, to)
  cells <- nrow(scene$cells)
  count <- ceiling(max(if (cells > 20L) 8 else 40, 3 * scene$fit$edf / cells))
  inner <- pmin(pmax(data, ends[[1L]]), ends[[2L]])
  seen <- sort(unique(x[x > ends[[1L]] & x < ends[[2L]]]))
  even <- function(from, to, count) seq(from, to, length.out = count + 1L)
  breaks <- unique(sort(c(
    even(ends[[1L]], inner[[1L]], 30L), even(inner[[1L]], inner[[2L]], count),
    even(inner[[2L]], ends[[2L]], 30L), seen[spread_rows(length(seen), count)]
  )))
  breaks <- c(breaks, if (length(breaks) == 1L) breaks)
  widths <- diff(breaks)
  x <- c(outer((1 + c(-1, 0, 1) * sqrt(0.6)) / 2, widths)) + rep(breaks[-length(breaks)], each = 3L)
  inside <- cumsum(x > data[[1L]] & x < data[[2L]])
  list(
    x = x, weights = sign(to - from) * c(outer(c(5, 8, 5) / 18, widths)),
    run = floor(inside / (max(inside) + 1) * ceiling(max(inside) / 300))
  )
}

# The columns of the result, for the cells of the first of `sides` less those of any second.
integrals <- function(scene, sides, rule, level) {
  size <- length(rule$x)
  all <- seq_along(sides[[1L]])
  mixture <- smoothing_mixture(scene$fit, included_terms(scene$fit$design, scene$re_form))
  batches <- lapply(split(all, (all - 1L) %/% 100L), function(batch) {
    queries <- lapply(sides, function(cells) {
      points <- rep(list(rule$x), length(batch))
      frame <- rows_along(scene, frame_rows(scene$cells, cells[batch]), points)
      query_rows(scene$fit, frame, re_form = scene$re_form)
    })
    rows <- combined_rows(queries, c(1, -1)[seq_along(sides)])
    if (rows$nrows < size * length(batch)) {
      abort("The model is not defined everywhere between `from` and `to`.")
    }
    index <- rep(seq_along(batch), each = size)
    rows$sums <- list(
      index = index, weights = rep(rule$weights, length(batch)),
      runs = split(seq_along(index), index * size + rule$run)
    )
    sources <- list(new_source(scene$fit, rows, mixture = mixture))
    result <- variances_only(pooled_posterior(sources, "covariance"))
    cbind(with_limits(result, sources, "confidence", level), error = sqrt(result$variance))
  })
  values <- do.call(rbind, batches)
  values[is.na(values) | is.na(values[, "fit"])] <- NA
  if (length(sides) == 1L && isTRUE(scene$fit[["on_response_scale"]]) && sum(rule$weights) != 0) {
    values[, c("lwr", "upr")] <- transformed_limits(scene$fit, values, sum(rule$weights))
  }
  warn_undetermined(values[, "fit"], "areas")
  lapply(c(estimate = "fit", std.error = "error", lower = "lwr", upper = "upr"), function(name) {
    unname(values[, name])
  })
}

# The limits of the curve's average over this `span` are taken on the scale of the link.
transformed_limits <- function(fit, values, span) {
  eta <- stats::make.link(fit$design$family$link)$linkfun(values[, "fit"] / span)
  moves <- (values[, c("lwr", "upr")] - values[, "fit"]) / span / link_of(fit)$slope(eta)
  span * inverse_link(fit, eta + moves)
}

variances_only <- function(result) {
  list(
    mean = result$mean, variance = diag(result$covariance), averaged = diag(result$averaged),
    inflation = if (!is.null(result$inflation)) diag(result$inflation),
    slopes = lapply(result$slopes, diag)
  )
}
