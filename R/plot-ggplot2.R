#' Draw a fit with ggplot2
#'
#' `autoplot()` gives the pictures of [plot.mixspline()] or [plot.odespline()] as a ggplot, to which
#' scales, labels and themes can be added.
#' `mixspline()` also works as the `method` of `ggplot2::geom_smooth()`.
#'
#' @details
#' Several variables or checks become facets. These share one kind of axis, so if only some of the
#' variables are dates or times, those are shown in years. At most 20,000 points are drawn, evenly
#' chosen, as the caption then says.
#'
#' @param object A fit.
#' @param ... The arguments of the fit's `plot()` method that choose what to draw, such as `which`,
#'   `terms`, `deriv`, `interval`, `by` and `panels`.
#' @return A ggplot.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' library(ggplot2)
#' fit <- mixspline(weight ~ Diet * spl(Time) + (spl(Time) | Chick), ChickWeight)
#' autoplot(fit, panels = TRUE) + theme_minimal()
#'
#' ggplot(MASS::mcycle, aes(times, accel)) +
#'   geom_point() +
#'   geom_smooth(method = mixspline, formula = y ~ spl(x))
#' @exportS3Method ggplot2::autoplot
autoplot.mixspline <- function(object, ...) { # nolint: object_name_linter.
  ggplot_views(chosen_views(object, ...))
}

#' @rdname autoplot.mixspline
#' @param columns For a matrix response, the names or numbers of columns; by default the first six.
#' @exportS3Method ggplot2::autoplot
autoplot.mixspline_many <- function(object, ..., columns = NULL) { # nolint: object_name_linter.
  columns <- column_indices(object, columns %||% utils::head(fitted_columns(object), 6L))
  views <- lapply(columns, function(j) {
    lapply(chosen_views(object[[j]], ...), function(view) {
      view$ylab <- column_labels(object$model)[[j]]
      view
    })
  })
  ggplot_views(unlist(views, recursive = FALSE))
}

chosen_views <- function(fit, ...) {
  unknown <- setdiff(...names(), c("", NA, plot_arguments(fit)))
  if (length(unknown) > 0L) {
    abort("`autoplot()` has no argument ", code(unknown), ". Add labels and scales to its result.")
  }
  fit_views(fit, ...)
}

max_ggplot_points <- 20000L

ggplot_views <- function(views) {
  first <- views[[1L]]
  shared <- function(name) {
    values <- unique(lapply(views, `[[`, name))
    if (length(values) == 1L) values[[1L]]
  }
  differing <- Filter(function(name) is.null(shared(name)), c("ylab", "xlab"))
  mapped <- vapply(views, is_map, NA)
  titles <- lapply(views, function(view) if (length(views) > 1L) view_title(view, differing))
  # Facets share the kinds of their axes.
  kinds <- lapply(views, function(view) oldClass((view[["map"]] %||% view$curve)$x))
  mixed <- max(length(unique(kinds)), length(unique(mapped))) > 1L
  maps <- if (any(mapped)) map_layers(views[mapped], titles[mapped], mixed)
  curves <- with_named_groups(views[!mapped])
  tables <- if (length(curves) > 0L) stacked_views(curves, titles[!mapped], mixed)
  facets <- unique(c(maps$facets, levels(tables$curve$facet)))
  curve <- tables$curve %||% data.frame(x = numeric(), facet = character())
  groups <- setdiff(levels(curve$group), "")
  coloured <- length(groups) > 1L
  counts <- c(0L, vapply(curves, function(view) NROW(view$points), 0L))
  notes <- unlist(lapply(views, `[[`, "note"))
  ggplot2::ggplot(curve, mapping(x = "x")) +
    maps$layers +
    view_layers(tables, coloured, point_style(min(max(counts), max_ggplot_points)), any(mapped)) +
    ggplot2::labs(
      x = shared("xlab"), y = shared("ylab"),
      caption = paste(collapse = "\n", c(unique(notes), if (max(counts) > max_ggplot_points) {
        paste(big_number(max_ggplot_points), "of", big_number(max(counts)), "points are shown")
      }))
    ) +
    list(
      if (coloured) group_scale(groups, legend_titles(views[!mapped]), any(mapped)),
      if (identical(shared("log"), "x")) ggplot2::scale_x_log10(),
      if (length(views) == 1L && !mapped) ggplot2::coord_cartesian(ylim = view_heights(first)),
      view_facets(length(views), facets, as_axes = !is.null(shared("ylab")) && !any(mapped))
    )
}

view_title <- function(view, differing) {
  labels <- paste(view[if (is_map(view)) c("ylab", "xlab") else differing], collapse = " vs. ")
  paste(c(view[["key"]], labels), collapse = ": ")
}

group_scale <- function(groups, titles, beside_map) {
  ggplot2::scale_colour_manual(
    name = if (length(titles) == 1L) titles, aesthetics = c("colour", if (!beside_map) "fill"),
    values = stats::setNames(curve_colours(length(groups)), groups), na.value = "grey25",
    breaks = groups, guide = if (length(groups) > max_legend_entries) "none" else "legend"
  )
}

legend_titles <- function(views) setdiff(unlist(lapply(views, `[[`, "legend")), "")

# Views that are grouped by different variables share a legend, so each level says which.
with_named_groups <- function(views) {
  for (i in if (length(legend_titles(views)) > 1L) seq_along(views)) {
    for (name in c("curve", "points", "subjects")) {
      if (is.null(views[[i]][[name]][["group"]])) next
      own <- levels(views[[i]][[name]]$group)
      levels(views[[i]][[name]]$group) <- paste(views[[i]]$legend, "=", own)
    }
  }
  views
}

facet_names <- function(table, title) {
  facet <- table[["panel"]] %||% factor(rep("", nrow(table)))
  levels(facet) <- vapply(levels(facet), function(panel) {
    paste(c(title, panel[nzchar(panel)]), collapse = ", ")
  }, "")
  facet
}

# Aesthetics from the names of columns.
mapping <- function(...) do.call(ggplot2::aes, lapply(c(...), as.name))

# Where facets differ only in their variable, their strips stand in for the labels of the axes.
view_facets <- function(views, facets, as_axes) {
  if (length(facets) == 1L) {
    return(NULL)
  }
  ordered <- do.call(ggplot2::vars, list(facet = bquote(factor(facet, .(facets)))))
  if (views == length(facets) && as_axes) {
    return(list(
      ggplot2::facet_wrap(ordered, scales = "free", strip.position = "bottom"),
      ggplot2::theme(strip.placement = "outside", strip.background = ggplot2::element_blank())
    ))
  }
  ggplot2::facet_wrap(ordered, scales = if (views > 1L) "free" else "fixed")
}

# Beside a map, which has the scale of fills, bands are grey.
view_layers <- function(tables, coloured, style, beside_map) {
  if (is.null(tables)) {
    return(NULL)
  }
  # A layer takes the colour of its group, or else the `plain` one.
  layer <- function(geom, data, columns, plain, ..., paint = "colour") {
    if (NROW(data) == 0L) {
      return(NULL)
    }
    coloured <- coloured && !(beside_map && paint == "fill")
    painted <- function(value) stats::setNames(list(value), paint)
    aesthetics <- mapping(columns, if (coloured) unlist(painted("group")))
    do.call(geom, c(list(aesthetics, data, na.rm = TRUE, ...), if (!coloured) painted(plain)))
  }
  colour <- curve_colours(1L)
  band <- function(data, alpha) {
    columns <- c(ymin = "lwr", ymax = "upr", group = "run")
    known <- data[!is.na(data$lwr), ]
    layer(ggplot2::geom_ribbon, known, columns, if (beside_map) "grey40" else colour,
      alpha = alpha, paint = "fill"
    )
  }
  line <- function(data, ...) {
    layer(ggplot2::geom_line, data, c(y = "fit", group = "run"), colour, linewidth = 0.8, ...)
  }
  within <- curve_runs(tables$curve, "within")
  beyond <- curve_runs(tables$curve, "beyond")
  points <- tables$points
  list(
    if (NROW(tables$reference) > 0L) {
      ggplot2::geom_hline(mapping(yintercept = "y"), tables$reference, colour = "grey60")
    },
    layer(ggplot2::geom_segment, tables$spikes, c(y = "y", xend = "x"), "grey25", yend = 0),
    layer(ggplot2::geom_point, points, c(y = "y"), "grey25",
      alpha = style$alpha, size = 2 * style$size, shape = 16L, show.legend = FALSE
    ),
    layer(ggplot2::geom_line, tables$subjects, c(y = "fit", group = "subject"), "grey25",
      alpha = subject_alpha(length(unique(tables$subjects$subject))), linewidth = 0.3,
      show.legend = FALSE
    ),
    band(within, 0.22), band(beyond, 0.1), line(within),
    line(beyond, linetype = "22", show.legend = FALSE)
  )
}

# The rows of one of `curve_parts()`, with a `run` for each unbroken stretch of each curve.
curve_runs <- function(curve, part) {
  curves <- split(curve, curve[c("facet", "group")], drop = TRUE)
  do.call(rbind, lapply(seq_along(curves), function(i) {
    kept <- curve_parts(curves[[i]])[[part]] & !is.na(curves[[i]]$fit)
    cbind(curves[[i]], run = paste(i, cumsum(!kept)))[kept, ]
  }))
}

# Each kind of table, stacked over the views, with every optional column and a `facet`, which is
# named by the `titles`. If their axes are `mixed`, times are in years.
stacked_views <- function(views, titles, mixed) {
  tables <- Map(unname(views), titles, f = function(view, title) {
    filled <- function(table, ...) {
      if (NROW(table) == 0L) {
        return(NULL)
      }
      facet <- facet_names(table, title)
      optional <- list(group = factor(""), ...)
      columns <- lapply(stats::setNames(nm = names(optional)), function(name) {
        table[[name]] %||% optional[[name]]
      })
      data.frame(x = if (mixed) in_years(table$x) else table$x, columns, facet = facet)
    }
    curve <- filled(view$curve, fit = NA, lwr = NA, upr = NA, extrapolated = FALSE)
    points <- filled(view$points[spread_rows(NROW(view$points), max_ggplot_points), ], y = NA)
    list(
      curve = curve, points = points, spikes = if (isTRUE(view$spikes)) points,
      subjects = filled(view$subjects, fit = NA, subject = NA),
      reference = if (!is.null(view$reference)) {
        data.frame(y = view$reference, facet = unique(curve$facet))
      }
    )
  })
  lapply(stats::setNames(nm = names(tables[[1L]])), function(name) {
    do.call(rbind, lapply(tables, `[[`, name))
  })
}

in_years <- function(x) {
  days <- if (inherits(x, "POSIXct")) as.double(x) / 86400 else as.double(x)
  if (inherits(x, c("Date", "POSIXct"))) 1970 + days / 365.2425 else days
}

# What `geom_smooth()` draws, which is on the scale of the response.
#' @exportS3Method ggplot2::predictdf
predictdf.mixspline <- function(model, xseq, se, level) { # nolint: object_name_linter.
  found <- stats::predict(model, data.frame(x = xseq),
    se.fit = se, interval = if (se) "confidence" else "none", level = level, type = "response"
  )
  if (!se) {
    return(data.frame(x = xseq, y = as.vector(found)))
  }
  stats::setNames(data.frame(xseq, found$fit, found$se.fit), c("x", "y", "ymin", "ymax", "se"))
}
