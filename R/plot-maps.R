# Draws maps, with base graphics or ggplot2.
#
# A map is a view that has, in place of a `curve`:
#   map       data frame: `x`, `y`, the value `fit`, which is NA where it is masked, and any `panel`
#   key       the name of that value
#   contours  whether the map is a fine, complete grid, to be drawn with contours; otherwise tiles
#   centred   whether colours diverge from zero

is_map <- function(view) !is.null(view[["map"]])

# The `breaks` between bands of value, and the `colours` of those.
map_scale <- function(values, centred) {
  ends <- finite_range(values)
  if (centred) ends <- c(-1, 1) * max(abs(ends))
  breaks <- pretty(ends, 10L, min.n = 2L)
  count <- length(breaks) - 1L
  list(
    breaks = breaks,
    colours = grDevices::hcl.colors(count, if (centred) "Blue-Red 3" else "Viridis")
  )
}

tile_sizes <- function(view) {
  positions <- lapply(view$map[c("x", "y")], as.double)
  if (isTRUE(view$contours)) c(0, 0) else plot_steps(positions)
}

# The views of each panel, which share their colours and their axes.
map_panels <- function(view) {
  view$scale <- map_scale(view$map$fit, isTRUE(view$centred))
  view$sizes <- tile_sizes(view)
  view$ends <- Map(view$map[c("x", "y")], view$sizes, f = function(values, size) {
    like_variable(range(as.double(values)) + c(-0.5, 0.5) * size, values)
  })
  lapply(levels(view$map[["panel"]]) %||% list(NULL), function(name) {
    for (table in if (!is.null(name)) intersect(c("map", "points"), names(view))) {
      view[table] <- list(view[[table]][view[[table]]$panel == name, ])
    }
    c(view, title = name)
  })
}

# The arguments after `...` are for curves.
draw_map <- function(view, ..., pch = 16L, cex = NULL, legend = TRUE, col = NULL, lwd = NULL,
                     lty = NULL, log = NULL) {
  graphics::plot.default(view$ends$x, view$ends$y,
    type = "n", xaxs = "i", yaxs = "i", xlab = view$labels$xlab, ylab = view$labels$ylab,
    main = view$labels$main, ...
  )
  x <- as.double(view$map$x)
  y <- as.double(view$map$y)
  scale <- view$scale
  if (isTRUE(view$contours)) {
    z <- matrix(view$map$fit, length(unique(x)))
    graphics::.filled.contour(unique(x), unique(y), z, scale$breaks, scale$colours)
    if (diff(finite_range(z)) > 0) {
      graphics::contour(
        unique(x), unique(y), z, levels = scale$breaks, add = TRUE, drawlabels = FALSE,
        col = faded("white", 0.4), lwd = 0.6
      )
    }
  } else {
    # A missing plot must not look like a value near zero.
    limits <- graphics::par("usr")
    graphics::rect(limits[[1L]], limits[[3L]], limits[[2L]], limits[[4L]], col = "grey55")
    half <- view$sizes / 2
    colours <- scale$colours[findInterval(view$map$fit, scale$breaks, all.inside = TRUE)]
    graphics::rect(
      x - half[[1L]], y - half[[2L]], x + half[[1L]], y + half[[2L]], col = colours, border = NA
    )
  }
  points <- thinned_map_points(view$points)
  if (NROW(points) > 0L) {
    style <- point_style(nrow(points))
    # A light rim keeps a point visible on the darkest colour.
    size <- cex %||% (0.8 * style$size)
    graphics::points(
      points$x, points$y, col = faded("white", style$alpha), pch = pch, cex = 1.5 * size
    )
    graphics::points(points$x, points$y, col = faded("black", style$alpha), pch = pch, cex = size)
  }
  graphics::box()
  draw_caption(paste(c(view$key, view$title), collapse = ", "), view$note, share = 0.5)
  if (!isFALSE(legend)) draw_key(scale)
}

# More would hide the map.
thinned_map_points <- function(points) points[spread_rows(NROW(points), 3000L), ]

# A strip of the colours above the right of the plot.
draw_key <- function(scale) {
  edges <- graphics::grconvertX(seq(0.64, 0.89, length.out = length(scale$breaks)), "npc")
  heights <- graphics::par("usr")[[4L]] + c(0.3, 1.2) * graphics::strheight("0")
  graphics::rect(utils::head(edges, -1L), heights[[1L]], edges[-1L], heights[[2L]],
    col = scale$colours, border = NA, xpd = NA
  )
  graphics::text(range(edges), mean(heights), format(range(scale$breaks), trim = TRUE),
    pos = c(2L, 4L), offset = 0.2, cex = 0.75, col = "grey25", xpd = NA
  )
}

# The maps among some views as ggplot2 `layers`, with the names of their `facets`. They share one
# scale of colours.
map_layers <- function(views, titles, mixed) {
  centred <- all(vapply(views, function(view) isTRUE(view$centred), NA))
  scale <- map_scale(unlist(lapply(views, function(view) view$map$fit)), centred)
  faceted <- function(table, title) {
    if (mixed) table[c("x", "y")] <- lapply(table[c("x", "y")], in_years)
    table$facet <- facet_names(table, title)
    table
  }
  layers <- Map(views, titles, f = function(view, title) {
    map <- faceted(view$map, title)
    sizes <- plot_steps(lapply(map[c("x", "y")], as.double))
    map <- map[!is.na(map$fit), ]
    points <- if (NROW(view$points) > 0L) faceted(thinned_map_points(view$points), title)
    style <- point_style(NROW(points))
    list(
      if (isTRUE(view$contours) && diff(finite_range(map$fit)) > 0) {
        middles <- scale$breaks[-1L] - diff(scale$breaks) / 2
        fill <- bquote(ggplot2::after_stat(.(middles)[as.integer(level)]))
        ggplot2::geom_contour_filled(
          do.call(ggplot2::aes, list(y = quote(y), z = quote(fit), fill = fill)), map,
          breaks = scale$breaks
        )
      } else {
        ggplot2::geom_tile(
          mapping(y = "y", fill = "fit"), map, width = sizes[[1L]], height = sizes[[2L]]
        )
      },
      if (!is.null(points)) {
        ggplot2::geom_point(
          mapping(y = "y"), points, alpha = style$alpha, size = style$size, shape = 16L
        )
      }
    )
  })
  name <- paste(unique(vapply(views, `[[`, "", "key")), collapse = ",\n")
  list(
    layers = c(
      unname(layers),
      ggplot2::scale_fill_gradientn(
        name = name, colours = scale$colours, limits = range(scale$breaks)
      )
    ),
    facets = unlist(
      Map(function(view, title) levels(facet_names(view$map, title)), views, titles),
      use.names = FALSE
    )
  )
}
