#' Maxima, minima and points of fastest change
#'
#' Finds the turning points of a fitted curve or of its derivative, with an interval for the
#' location of each, and says which ones may not exist.
#'
#' A curve is searched strictly inside the range of its data, and a periodic one over one period
#' from the least x, in which case an interval may reach beyond that period. There is a curve for
#' each level of the factors that change its shape, and other variables are held at typical values,
#' as in [plot.mixspline()].
#'
#' `probability` is the posterior probability that the curve really is lower (for a minimum,
#' higher) on both sides, discounted because the turn was picked from among the curve's wiggles. If
#' it is below `level`, the turning point may not exist, and `lower` and `upper` are `NA`. Otherwise
#' they are quantiles of the location of the extreme, from 4,000 draws that are the same in every
#' call, so the random seed plays no part. Both allow for the uncertainty in estimated smoothing
#' parameters and rates.
#'
#' @param fit A fit from [mixspline()], [smoothing_spline()] or [odespline()].
#' @param deriv 0 for the maxima and minima of the curve. With 1, a maximum is a point of fastest
#'   rise and a minimum one of fastest fall.
#' @param level The coverage of the intervals.
#' @param wrt The variable along which to search. By default, that of each curve in turn.
#' @param by The variables that get a curve for each level. Name the grouping of a random term to
#'   get the turning points of each subject in place of the population's.
#' @param at A list of values at which to hold other variables.
#' @param type Under a [family][families], the scale: that of the `"link"` or the `"response"`.
#' @param ... Must be empty.
#' @return A data frame with a row for each turning point, and none if there is none: its `type`,
#'   `"maximum"` or `"minimum"`; its `location`, `lower` and `upper`, which are dates if x is; the
#'   `value` of the curve or derivative there; and its `probability`. Then come the `variable`, if
#'   there are several, and the levels.
#' @examples
#' fit <- mixspline(accel ~ spl(times), MASS::mcycle)
#' turning_points(fit)
#'
#' # When does each tree grow fastest?
#' turning_points(mixspline(circumference ~ Tree * spl(age), Orange), deriv = 1)
#' @export
turning_points <- function(fit, deriv = 0, level = 0.95, wrt = NULL, by = NULL, at = NULL,
                           type = c("link", "response"), ...) {
  check_dots_empty("turning_points()", ...)
  fit <- on_scale(check_fit(fit), type)
  deriv <- check_deriv(deriv)
  check_level(level)
  scenes <- turning_scenes(fit, wrt, by, at, deriv)
  tables <- lapply(scenes, scene_turns, deriv, level)
  models <- lapply(scenes, function(scene) scene$frame[[scene$axis]][1L])
  table <- do.call(Map, c(list(c), lapply(tables, `[[`, "points")))
  if (length(unique(lapply(models, class))) == 1L) {
    places <- c("location", "lower", "upper")
    table[places] <- lapply(table[places], like_variable, models[[1L]])
  }
  counts <- vapply(tables, function(own) length(own$cell), 0L)
  if (length(scenes) > 1L) table$variable <- rep(vapply(scenes, `[[`, "", "axis"), counts)
  levels <- list()
  for (i in seq_along(scenes)) {
    for (name in scenes[[i]]$groups) {
      values <- scenes[[i]]$cells[[name]]
      column <- levels[[name]] %||% values[rep(NA_integer_, sum(counts))]
      levels[[name]] <- replace(
        column, rep(seq_along(scenes), counts) == i, values[tables[[i]]$cell]
      )
    }
  }
  table <- c(table, levels)
  list2DF(stats::setNames(table, make.unique(names(table))))
}

#' @export
turning_scenes.default <- function(fit, wrt, by, at, deriv) {
  fit <- with_free_columns(fit)
  lapply(curve_axes(fit, wrt), function(axis) {
    scene <- curve_scene(fit, axis, by, at, deriv)
    scene$period <- axis_period(fit$design, axis)
    scene
  })
}

# The period of the whole mean in `axis`, or NULL if it has none.
axis_period <- function(design, axis) {
  products <- c(design$fixed, design$terms)
  reads <- vapply(
    term_labels_read(design, products), function(labels) axis %in% label_inputs(design, labels), NA
  )
  periods <- unique(vapply(products[reads], function(product) {
    index <- Find(function(index) curve_arguments(design)[[index]] == axis, curves_of(product))
    (if (!is.null(index)) design$curves[[index]]$term$period) %||% NA_real_
  }, 0))
  if (length(periods) == 1L && !is.na(periods)) periods
}

# The `points` of a scene as columns, and the `cell` of each.
scene_turns <- function(scene, deriv, level) {
  query <- function(cells, pieces) {
    frame <- rows_along(scene, frame_rows(scene$cells, cells), pieces)
    query_rows(scene$fit, frame, deriv, if (deriv > 0L) scene$axis, scene$re_form)
  }
  means <- function(cells, pieces) {
    rows <- query(cells, pieces)
    replace(rep(NA_real_, sum(lengths(pieces))), rows$complete, posterior(scene$fit, rows)$mean)
  }
  turns <- grid_turns(scene, deriv, means)
  sign <- ifelse(turns$maximum, 1, -1)
  location <- numeric()
  found <- matrix(0, 4L, 0L)
  if (length(sign) > 0L) {
    size <- 65L
    close <- Map(seq, turns$before, turns$after, length.out = size)
    location <- rust_summits(unlist(close), rep(sign, each = size) * means(turns$cell, close), size)
    # Steps grow with the distance, to suit both a sharp peak and a flat one.
    steps <- (1:20 / 20)^2
    grids <- Map(function(at, from, to) {
      c(at + rev(steps) * (from - at), at, at + steps * (to - at))
    }, location, turns$from, turns$to)
    posteriors <- turn_posteriors(scene$fit, query, turns$cell, grids)
    found <- turn_certainty(posteriors, grids, sign, level)
  }
  found[1L, ] <- found[1L, ]^wiggle_count(scene, deriv)
  sure <- ifelse(found[1L, ] >= level, 0, NA_real_)
  list(cell = turns$cell, points = list(
    type = c("minimum", "maximum")[turns$maximum + 1L], location = location,
    lower = found[2L, ] + sure, upper = found[3L, ] + sure, value = found[4L, ],
    probability = found[1L, ]
  ))
}

# The turns of each cell's mean on a fine grid: the x `before` and `after` each, and its window.
grid_turns <- function(scene, deriv, means) {
  cells <- seq_len(nrow(scene$cells))
  fewest <- if (length(cells) > 20L) 200 else 1000
  count <- min(max(fewest, ceiling(30 * scene$fit$edf / length(cells))), 1e5)
  ends <- range(unlist(scene$ranges))
  period <- scene$period
  if (is.null(period)) {
    pieces <- grid_pieces(search_grid(scene, ends, count), scene$ranges)
  } else {
    # A turn near one end of the period needs the curve on its other side.
    pieces <- rep(list(ends[[1L]] + period * seq(-count, 2 * count) / count), length(cells))
  }
  values <- split(means(cells, pieces), rep(cells, lengths(pieces)))
  on_link <- has_link(scene$fit) && is.null(scene$fit[["on_response_scale"]])
  size <- if (on_link) 1 else diff(range(as.double(scene$frame[[1L]])))
  size <- size / diff(ends)^deriv
  turns <- Map(function(cell, x, values) {
    x <- x[is.finite(values)]
    values <- values[is.finite(values)]
    found <- rust_turns(values, 1e-8 * size + 1e-13 * max(abs(values), 0))
    if (!is.null(period)) found <- lapply(found, `[`, found$at > count & found$at <= 2 * count)
    list(
      cell = rep(cell, length(found$at)), maximum = as.logical(found$maximum),
      before = x[pmax(found$at - 2L, found$from)], after = x[pmin(found$at + 2L, found$to)],
      from = x[found$from], to = x[found$to]
    )
  }, cells, pieces, values)
  do.call(Map, c(list(c), turns))
}

# Even points, and points that crowd where the data do.
search_grid <- function(scene, ends, count) {
  x <- as.double(scene$frame[[scene$axis]])
  seen <- sort(unique(c(ends, x[spread_rows(length(x), 20000L)])))
  even <- seq(ends[[1L]], ends[[2L]], length.out = count)
  sort(unique(c(even, quantile_knots(seen, count %/% 2L))))
}

# For each of the `grids`, the `mean` and `covariance` of its cell's curve, and the `df` of the
# middle's height above the ends.
turn_posteriors <- function(fit, query, cells, grids) {
  size <- length(grids[[1L]])
  mixture <- smoothing_mixture(fit, query(1L, grids[[1L]][[1L]])[["terms"]])
  batch <- (seq_along(cells) - 1L) %/% 16L
  batches <- solved_blocks(fit, query(cells, grids), size, mixture) %||%
    Map(query, split(cells, batch), split(grids, batch))
  most <- most_df(list(new_source(fit, NULL, mixture = mixture)))
  unlist(recursive = FALSE, lapply(unname(batches), function(rows) {
    result <- pooled_posterior(list(new_source(fit, rows, mixture = mixture)), "covariance")
    lapply(seq(0L, length(result$mean) - size, size), function(before) {
      own <- before + seq_len(size)
      height <- combination_form(c(-1, 2, -1), before + c(1L, size %/% 2L + 1L, size))
      list(
        mean = result$mean[own], covariance = result$averaged[own, own],
        df = interval_df(result, most, height)
      )
    })
  }))
}

# A column for each turn: its probability, the ends of its interval, and its value.
turn_certainty <- function(posteriors, grids, sign, level) {
  size <- length(grids[[1L]])
  df <- vapply(posteriors, `[[`, 0, "df")
  inflation <- (stats::qt((1 + level) / 2, df) / stats::qnorm((1 + level) / 2))^2
  peaks <- Map(posteriors, grids, sign, inflation, f = function(own, x, sign, inflation) {
    list(x = x, mean = sign * own$mean, covariance = inflation * own$covariance)
  })
  known <- vapply(peaks, function(peak) all(is.finite(c(peak$mean, peak$covariance))), NA)
  found <- matrix(NA_real_, 4L, length(peaks))
  found[, known] <- from_rust(
    rust_certainty(list(peaks = peaks[known], size = size, level = level))
  )
  lower <- function(side) stats::pt(found[side, ] * sqrt(inflation), df)
  values <- vapply(posteriors, function(own) own$mean[[size %/% 2L + 1L]], 0)
  rbind(lower(1L) * lower(2L), found[3:4, , drop = FALSE], values, deparse.level = 0L)
}

# A turn is the best of many wiggles, about one for each pair of degrees of freedom. A derivative's
# posterior is already far rougher than the fit.
wiggle_count <- function(scene, deriv) {
  design <- scene$fit$design
  own <- which(vapply(curve_arguments(design), function(label) {
    scene$axis %in% label_inputs(design, label)
  }, NA))
  edf <- max(0, vapply(own, curve_edf, 0, fit = scene$fit))
  if (is.null(design$curves)) edf <- scene$fit$edf / nrow(scene$cells)
  max(edf^2 / 12 / 4^deriv, 1)
}
