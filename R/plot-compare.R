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
    overlay_views(lapply(views, `[[`, axis), labels)
  })
  draw_views(overlaid, ...)
}

# A surface has no map, and one slice: at the medians, where a rival without it is also held.
compared_views <- function(fit) {
  free <- with_free_columns(fit)
  margins <- unique(unlist(surface_axes(free$design)))
  if (length(margins) == 0L) {
    return(fit_views(fit, interval = "none"))
  }
  at <- typical_values(free, active_frame(fit$model), margins)
  Filter(Negate(is_map), fit_views(fit, interval = "none", at = at))
}

# A colour for each view, over the points of the one with most curves. Those curves become panels.
overlay_views <- function(views, labels) {
  curves_in <- function(table) {
    keys <- table[intersect(c("panel", "group"), names(table))]
    if (length(keys) > 0L) interaction(keys, drop = TRUE, sep = ", ")
  }
  view <- views[[which.max(vapply(views, function(view) nlevels(curves_in(view$curve)), 0L))]]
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
