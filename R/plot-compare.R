#' @export
plot.mixspline_comparison <- function(x, ...) {
  fits <- attr(x, "fits")[x$model]
  if (length(fits) == 0L) {
    abort("This table has lost its fits. Plot the result of `compare_fits()` itself.")
  }
  if (is_many(fits[[1L]])) {
    abort("These fits have many responses. Plot the comparison of one, as in `fits[[1]]`.")
  }
  labels <- paste0(x$model, " (", formatC(x$weight, digits = 2L, format = "f"), ")")
  views <- lapply(fits, compared_views)
  axes <- Reduce(intersect, lapply(views, names))
  if (length(axes) == 0L) {
    abort("These fits have no curve in a common variable, so they cannot be drawn together.")
  }
  overlaid <- lapply(stats::setNames(nm = axes), function(axis) {
    overlay_views(in_common_groups(lapply(views, `[[`, axis), fits, axis), labels)
  })
  draw_views(overlaid, ...)
}

# A surface has no map, and one slice: at the medians, where a rival without it is also held.
compared_views <- function(fit, ...) {
  free <- with_free_columns(fit)
  margins <- unique(unlist(surface_axes(free$design)))
  if (length(margins) == 0L) {
    return(fit_views(fit, interval = "none", ...))
  }
  at <- typical_values(free, active_frame(fit$model), margins)
  Filter(Negate(is_map), fit_views(fit, interval = "none", at = at, ...))
}

# The views of one `axis`, each with a curve for every group of the fit that has most. A rival whose
# groups differ only in level would otherwise be drawn at their average.
in_common_groups <- function(views, fits, axis) {
  if (any(vapply(fits, inherits, NA, "odespline"))) {
    return(views)
  }
  free <- lapply(fits, with_free_columns)
  leader <- free[[with_most_curves(views)]]
  axes <- axis_variables(leader)
  groups <- if (axis %in% axes) default_groups(leader, axis, length(axes) == 1L)
  if (length(groups) == 0L) {
    return(views)
  }
  cells <- unique(active_frame(leader$model)[groups])
  panels <- shown_keys(cells, groups, NULL)$group
  Map(fits, free, f = function(fit, free) {
    own <- intersect(groups, label_inputs(free$design, population_labels(free$design)))
    own <- Filter(function(input) is_grouping_input(free, input), own)
    view <- compared_views(fit, terms = axis, by = own, panels = FALSE)[[axis]]
    if (length(own) > 0L && length(own) < length(groups)) {
      rows <- split(seq_len(nrow(view$curve)), view$curve$group)
      rows <- rows[as.character(shown_keys(cells, own, NULL)$group)]
      view$curve <- view$curve[unlist(rows), ]
      view$curve$group <- rep(panels, lengths(rows))
      view$points <- NULL
    }
    view
  })
}

# Of two with as many, one that has its points.
with_most_curves <- function(views) {
  rank <- function(view) nlevels(curves_in(view$curve)) - is.null(view$points) / 2
  which.max(vapply(views, rank, 0))
}

curves_in <- function(table) {
  keys <- table[intersect(c("panel", "group"), names(table))]
  if (length(keys) > 0L) interaction(keys, drop = TRUE, sep = ", ")
}

# A colour for each view, over the points of the one with most curves. Those curves become panels.
overlay_views <- function(views, labels) {
  view <- views[[with_most_curves(views)]]
  panels <- levels(curves_in(view$curve))
  placed <- function(table, columns) {
    own <- curves_in(table)
    if (is.null(panels)) {
      return(table[columns])
    }
    # A curve that is common to the panels appears in each.
    within <- function(panel) cbind(table[columns], panel = factor(panel, panels))
    if (is.null(own)) do.call(rbind, lapply(panels, within)) else within(own)
  }
  curves <- Map(function(view, label) {
    cbind(placed(view$curve, c("x", "fit")), group = factor(label, labels))
  }, views, labels)
  list(
    curve = do.call(rbind, unname(curves)),
    points = if (!is.null(view$points)) placed(view$points, c("x", "y")),
    xlab = view$xlab, ylab = view$ylab, log = view[["log"]], legend = "Fit (weight)"
  )
}
