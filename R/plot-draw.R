# The marks, colours and layout that every plot draws with. Nothing here knows about fits.

# Okabe and Ito's colours, which colour-blind readers can tell apart, as far as they go.
curve_colours <- function(count) {
  colours <- c(
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#5D3A9B", "#444444"
  )
  if (count <= length(colours)) colours[seq_len(count)] else grDevices::hcl.colors(count, "Dark 3")
}

faded <- function(col, alpha) grDevices::adjustcolor(col, alpha.f = alpha)

max_legend_entries <- 12L
max_single_points <- 10000L

# Runs `code` in a layout for `count` plots. One plot, or a layout that the user has made, leaves
# `par()` alone, so that more can be added.
with_panels <- function(count, code) {
  if (needs_layout(count)) {
    old <- graphics::par("mfrow", "cex", "mex", "oma", "mar", "mgp", "tcl")
    on.exit(graphics::par(old))
    size <- graphics::par("din")
    shown <- min(count, max_panels_per_page)
    rows <- seq_len(shown)
    columns <- ceiling(shown / rows)
    # The layout that has room for the largest plots of a pleasing shape.
    best <- which.max(pmin(size[[1L]] / columns / 1.15, size[[2L]] / rows))
    graphics::par(mfrow = c(best, columns[[best]]), mar = c(3.4, 3.4, 1.5, 0.8))
    graphics::par(mgp = c(2.1, 0.6, 0), tcl = -0.3)
  }
  if (count > prod(graphics::par("mfrow")) && grDevices::dev.interactive()) {
    asked <- grDevices::devAskNewPage(TRUE)
    on.exit(grDevices::devAskNewPage(asked), add = TRUE)
  }
  code
}

needs_layout <- function(count) count > 1L && prod(graphics::par("mfrow")) == 1L

finite_range <- function(...) {
  ends <- unlist(lapply(list(...), function(values) {
    ends <- suppressWarnings(c(min(values, na.rm = TRUE), max(values, na.rm = TRUE)))
    if (all(is.finite(ends))) ends else values[is.finite(values)]
  }))
  if (length(ends) > 0L) range(ends) else c(0, 0)
}

# Empty axes that cover `x` and `y`, whatever `type` is given. `...` goes to `plot.default()`.
open_panel <- function(x, y, ..., type = NULL, bty = "l") {
  ends <- like_variable(finite_range(as.double(x)), x)
  graphics::plot.default(ends, finite_range(y), type = "n", bty = bty, ...)
}

# The more points, the smaller and fainter. `group` indexes `col`.
draw_points <- function(x, y, col = "grey25", group = NULL, pch = 16L, cex = NULL) {
  group <- if (is.null(group)) 1L else as.integer(group)
  if (length(x) > max_single_points) {
    return(draw_density(as.double(x), y, col, group))
  }
  style <- point_style(length(x))
  graphics::points(x, y,
    col = faded(col, style$alpha)[group], cex = cex %||% style$size,
    pch = rep_len(pch, length(col))[group]
  )
}

point_style <- function(count) {
  crowding <- min(max(log10(count / 100) / 2, 0), 1)
  list(size = 0.8 - 0.45 * crowding, alpha = 0.6 - 0.35 * crowding)
}

# Counts the points in cells of about a dot's size, and draws one image: darker where there are
# more, in the mean colour of their groups. A lone point stays visible.
draw_density <- function(x, y, col, group) {
  size <- pmin(pmax(ceiling(graphics::par("pin") * 60), 20), 1000)
  limits <- graphics::par("usr")
  place <- function(values, ends, logged, cells) {
    if (logged) values <- suppressWarnings(log10(values))
    floor((values - ends[[1L]]) * (cells / diff(ends)))
  }
  column <- place(x, limits[1:2], graphics::par("xlog"), size[[1L]])
  row <- place(y, limits[4:3], graphics::par("ylog"), size[[2L]])
  inside <- which(column >= 0 & column < size[[1L]] & row >= 0 & row < size[[2L]])
  cell <- as.integer(column * size[[2L]] + row + 1)[inside]
  counts <- tabulate(cell, prod(size))
  filled <- which(counts > 0L)
  channels <- t(grDevices::col2rgb(col)) / 255
  if (length(group) > 1L && length(filled) > 0L) {
    channels <- pmin(rowsum(channels[group[inside], , drop = FALSE], cell) / counts[filled], 1)
  }
  alpha <- 0.2 + 0.45 * sqrt((counts[filled] - 1) / max(counts - 1, 8))
  image <- matrix(NA_character_, size[[2L]], size[[1L]])
  image[filled] <- grDevices::rgb(channels[, 1L], channels[, 2L], channels[, 3L], alpha)
  across <- graphics::grconvertX(0:1, "npc")
  up <- graphics::grconvertY(0:1, "npc")
  graphics::rasterImage(image, across[[1L]], up[[1L]], across[[2L]], up[[2L]], interpolate = FALSE)
}

# The band is broken where a limit is missing, and runs off the plot where one is infinite.
draw_band <- function(x, lower, upper, col, alpha = 0.22) {
  edges <- range(graphics::grconvertY(c(-1, 2), "npc"))
  clipped <- function(values) pmin(pmax(values, edges[[1L]]), edges[[2L]])
  known <- !is.na(lower) & !is.na(upper)
  for (run in split(which(known), cumsum(!known)[known])) {
    graphics::polygon(as.double(x)[c(run, rev(run))], clipped(c(lower[run], rev(upper[run]))),
      col = faded(col, alpha), border = NA
    )
  }
}

# The rows of a curve within the data, and those beyond with the points where they join on.
curve_parts <- function(curve) {
  beyond <- curve[["extrapolated"]] %||% logical(nrow(curve))
  list(within = !beyond, beyond = beyond | c(beyond[-1L], FALSE) | c(FALSE, beyond[-nrow(curve)]))
}

# A list of curves, each over all the bands. Extrapolation is dashed, in a fainter band.
draw_curves <- function(curves, col, lwd = 2, lty = 1L) {
  style <- lapply(list(col = col, lwd = lwd, lty = lty), rep_len, length(curves))
  drawn <- which(vapply(curves, nrow, 0L) > 0L)
  for (i in drawn[!is.null(curves[[1L]][["lwr"]])]) {
    curve <- curves[[i]]
    parts <- curve_parts(curve)
    draw_band(curve$x, replace(curve$lwr, !parts$within, NA), curve$upr, style$col[[i]])
    draw_band(curve$x, replace(curve$lwr, !parts$beyond, NA), curve$upr, style$col[[i]], 0.1)
  }
  for (i in drawn) {
    curve <- curves[[i]]
    parts <- curve_parts(curve)
    line <- function(rows, lty) {
      graphics::lines(curve$x, replace(curve$fit, !rows, NA),
        col = style$col[[i]], lwd = style$lwd[[i]], lty = lty
      )
    }
    line(parts$within, style$lty[[i]])
    line(parts$beyond, "22")
  }
}

subject_alpha <- function(count) min(0.55, max(2.2 / sqrt(count), 0.08))

draw_subjects <- function(subjects, col) {
  lines <- split(seq_len(nrow(subjects)), subjects$subject, drop = TRUE)
  col <- faded(col, subject_alpha(length(lines)))
  x <- as.double(subjects$x)
  group <- as.integer(subjects[["group"]] %||% rep(1L, length(x)))
  for (rows in lines) {
    graphics::lines(x[rows], subjects$fit[rows], col = col[[group[[rows[[1L]]]]]], lwd = 0.8)
  }
}

# A legend in the corner where it hides the fewest of the points `x`, `y`. `...` goes to `legend()`.
draw_legend <- function(labels, col, x, y, ..., lwd = 2, position = NULL) {
  place <- function(position, plot) {
    graphics::legend(position,
      legend = labels, col = col, lwd = lwd, ..., bty = "n", cex = 0.85, inset = 0.01,
      seg.len = 1.5, ncol = ceiling(length(labels) / 8), plot = plot
    )
  }
  if (is.null(position)) {
    some <- spread_rows(length(x), 5000L)
    scaled <- function(values, logged) if (logged) suppressWarnings(log10(values)) else values
    x <- scaled(as.double(x[some]), graphics::par("xlog"))
    y <- scaled(y[some], graphics::par("ylog"))
    corners <- c("topleft", "topright", "bottomright", "bottomleft", "top", "bottom")
    hidden <- vapply(corners, function(corner) {
      box <- place(corner, FALSE)$rect
      sum(abs((x - box$left) / box$w - 0.5) < 0.6 & abs((box$top - y) / box$h - 0.5) < 0.6,
        na.rm = TRUE
      )
    }, 0L)
    position <- corners[[which.min(hidden)]]
  }
  place(position, TRUE)
}
