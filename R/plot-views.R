# Draws views with base graphics.
#
# A view is one picture as plain data:
#   curve     data frame: `x`, `fit`, and optionally `lwr`, `upr`, `extrapolated`, `group`, `panel`
#   points    optional data frame: `x`, `y`, and `group` and `panel` as in `curve`
#   subjects  optional data frame of thin lines: `x`, `fit`, `subject`, `group`, `panel`
#   xlab, ylab, and optionally `legend` (its title), `note` (above the plot), `log`,
#   `reference` (the height of a horizontal line) and `spikes` (joins the points to zero)
# `group` and `panel` are factors: a colour for each group, a plot for each panel. A view may
# instead be a map: see R/plot-maps.R.

# A list of views, with a plot for each of their panels. `main`, `xlab` and `ylab` may have an
# entry for each view. In a layout of our own, a title or label that all plots share is written
# once, around the page. `...` goes to `draw_panel()`.
draw_views <- function(views, ..., main = NULL, xlab = NULL, ylab = NULL) {
  each <- function(labels) length(views) > 1L && !is.call(labels) && length(labels) == length(views)
  entry <- function(labels, i) if (each(labels)) labels[i] else labels
  panels <- unlist(recursive = FALSE, lapply(seq_along(views), function(i) {
    view <- views[[i]]
    view$labels <- list(
      main = entry(main, i), xlab = entry(xlab, i) %||% view$xlab,
      ylab = entry(ylab, i) %||% view$ylab
    )
    if (is_map(view)) map_panels(view) else view_panels(view)
  }))
  own_layout <- needs_layout(length(panels))
  shared <- c(!is.null(main) && !each(main), rep(length(views) == 1L, 2L))
  outer <- c("main", "xlab", "ylab")[own_layout & shared]
  with_panels(length(panels), {
    if (own_layout) {
      sides <- c("xlab", "ylab", "main", "") %in% outer
      room <- c(-sides[1:2], each(main), 0)
      graphics::par(oma = 1.7 * sides, mar = graphics::par("mar") + 1.6 * room)
    }
    for (panel in panels) {
      around <- panel$labels[outer]
      panel$labels[outer] <- ""
      if (is_map(panel)) draw_map(panel, ...) else draw_panel(panel, ...)
      if (all(graphics::par("mfg")[1:2] == 1L)) draw_page_labels(around)
    }
  })
  invisible(views)
}

draw_page_labels <- function(labels) {
  for (name in names(labels)) {
    graphics::mtext(labels[[name]],
      side = match(name, c("xlab", "ylab", "main")), outer = TRUE, las = 0L,
      line = if (name == "main") 0 else 0.3, font = if (name == "main") 2L else 1L,
      cex = graphics::par("cex")^0.5 * if (name == "main") 1.2 else 1
    )
  }
}

# The views of each panel, which share their axes. Only the first has a legend.
view_panels <- function(view) {
  tables <- Filter(Negate(is.null), view[c("curve", "points", "subjects")])
  across <- do.call(finite_range, lapply(unname(tables), function(table) as.double(table$x)))
  view$across <- like_variable(across, view$curve$x)
  view$up <- view_heights(view)
  names <- levels(view$curve[["panel"]])
  if (is.null(names)) {
    return(list(view))
  }
  parts <- lapply(tables, function(table) split(table, table$panel))
  lapply(seq_along(names), function(i) {
    view[names(parts)] <- lapply(parts, `[[`, i)
    view$title <- names[[i]]
    view$repeated <- i > 1L
    view
  })
}

# A band may stretch the axis, but not so far that it flattens the data and the curve.
view_heights <- function(view) {
  core <- finite_range(view$curve$fit, view$points$y, view$subjects$fit)
  whole <- finite_range(core, view$curve[["lwr"]], view$curve[["upr"]], view$reference)
  if (is.null(view$points) || isTRUE(view$spikes) || diff(core) == 0) {
    return(whole)
  }
  widths <- view$curve[["upr"]] - view$curve[["lwr"]]
  usual <- stats::median(widths[curve_parts(view$curve)$within], na.rm = TRUE)
  room <- max(diff(core) / 3, usual, na.rm = TRUE)
  pmin(pmax(whole, core[[1L]] - room), core[[2L]] + room)
}

draw_panel <- function(view, ..., log = view[["log"]] %||% "", col = NULL, lwd = NULL,
                       lty = 1L, pch = 16L, cex = NULL, legend = TRUE, add = FALSE) {
  groups <- levels(view$curve[["group"]])
  count <- max(length(groups), 1L)
  col <- rep_len(col %||% curve_colours(count), count)
  lwd <- lwd %||% if (count > max_legend_entries) 1 else if (is.null(view$subjects)) 2 else 2.5
  if (!add) {
    up <- view$up
    if (grepl("y", log, fixed = TRUE) && up[[1L]] <= 0) {
      up <- c(up, view$curve$fit, view$points$y)
      up <- up[up > 0]
    }
    open_panel(view$across, up,
      xlab = view$labels$xlab, ylab = view$labels$ylab, main = view$labels$main, log = log, ...
    )
    draw_caption(view$title, view$note)
  }
  if (!is.null(view$reference)) graphics::abline(h = view$reference, col = "grey60")
  draw_data(view, col, pch, cex)
  draw_curves(split(view$curve, view$curve[["group"]] %||% 1L), col, lwd, lty)
  if (count %in% 2:max_legend_entries && !isFALSE(legend) && !isTRUE(view$repeated)) {
    some <- spread_rows(NROW(view$points), 1000L)
    draw_legend(groups, col, c(as.double(view$curve$x), as.double(view$points$x[some])),
      c(view$curve$fit, view$points$y[some]),
      title = view[["legend"]], lwd = lwd, lty = lty, position = if (is.character(legend)) legend
    )
  }
}

# Points and subjects are grey, unless there are groups.
draw_data <- function(view, col, pch, cex) {
  if (length(col) == 1L) col <- "grey25"
  points <- view$points
  if (isTRUE(view$spikes)) graphics::segments(points$x, 0, points$x, points$y, col = col)
  if (NROW(points) > 0L) {
    group <- points[["group"]]
    draw_points(points$x, points$y, if (is.null(group)) "grey25" else col, group, pch, cex)
  }
  if (NROW(view$subjects) > 0L) draw_subjects(view$subjects, col)
}

# One line above the plot and below any main title, shrunk to fit a `share` of the width.
draw_caption <- function(title, note, share = 1) {
  text <- paste(c(title, note), collapse = "; ")
  if (nzchar(text)) {
    room <- share * graphics::par("pin")[[1L]] / graphics::strwidth(text, "inches")
    size <- min(if (is.null(title)) 0.85 else 1, room) * graphics::par("cex")
    graphics::mtext(text, line = 0.1, adj = 0, cex = size, col = "grey25")
  }
}
