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
  tables <- stacked_views(views, differing)
  curve <- tables$curve
  groups <- setdiff(levels(curve$group), "")
  coloured <- length(groups) > 1L
  counts <- vapply(views, function(view) NROW(view$points), 0L)
  notes <- unlist(lapply(views, `[[`, "note"))
  ggplot2::ggplot(curve, mapping(x = "x")) +
    view_layers(tables, coloured, point_style(min(max(counts), max_ggplot_points))) +
    ggplot2::labs(
      x = shared("xlab"), y = shared("ylab"),
      caption = paste(collapse = "\n", c(unique(notes), if (max(counts) > max_ggplot_points) {
        paste(big_number(max_ggplot_points), "of", big_number(max(counts)), "points are shown")
      }))
    ) +
    list(
      if (coloured) {
        ggplot2::scale_colour_manual(
          name = unlist(lapply(views, `[[`, "legend"))[1L], aesthetics = c("colour", "fill"),
          values = stats::setNames(curve_colours(length(groups)), groups), na.value = "grey25",
          breaks = groups, guide = if (length(groups) > max_legend_entries) "none" else "legend"
        )
      },
      if (identical(shared("log"), "x")) ggplot2::scale_x_log10(),
      if (length(views) == 1L) ggplot2::coord_cartesian(ylim = view_heights(first)),
      view_facets(length(views), nlevels(curve$facet), as_axes = !is.null(shared("ylab")))
    )
}

# Aesthetics from the names of columns.
mapping <- function(...) do.call(ggplot2::aes, lapply(c(...), as.name))

# Where facets differ only in their variable, their strips stand in for the labels of the axes.
view_facets <- function(views, facets, as_axes) {
  if (facets == 1L) {
    return(NULL)
  }
  if (views == facets && as_axes) {
    return(list(
      ggplot2::facet_wrap("facet", scales = "free", strip.position = "bottom"),
      ggplot2::theme(strip.placement = "outside", strip.background = ggplot2::element_blank())
    ))
  }
  ggplot2::facet_wrap("facet", scales = if (views > 1L) "free" else "fixed")
}

view_layers <- function(tables, coloured, style) {
  # A layer takes the colour of its group, or else the `plain` one.
  layer <- function(geom, data, columns, plain, ..., paint = "colour") {
    if (NROW(data) == 0L) {
      return(NULL)
    }
    painted <- function(value) stats::setNames(list(value), paint)
    aesthetics <- mapping(columns, if (coloured) unlist(painted("group")))
    do.call(geom, c(list(aesthetics, data, na.rm = TRUE, ...), if (!coloured) painted(plain)))
  }
  colour <- curve_colours(1L)
  band <- function(data, alpha) {
    columns <- c(ymin = "lwr", ymax = "upr", group = "run")
    known <- data[!is.na(data$lwr), ]
    layer(ggplot2::geom_ribbon, known, columns, colour, alpha = alpha, paint = "fill")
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
# named by the labels that are `differing`.
stacked_views <- function(views, differing) {
  mixed <- length(unique(lapply(views, function(view) oldClass(view$curve$x)))) > 1L
  tables <- lapply(unname(views), function(view) {
    title <- if (length(views) > 1L) paste(view[differing], collapse = " vs. ")
    filled <- function(table, ...) {
      if (NROW(table) == 0L) {
        return(NULL)
      }
      facet <- table[["panel"]] %||% factor(rep("", nrow(table)))
      levels(facet) <- vapply(levels(facet), function(panel) {
        paste(c(title, panel[nzchar(panel)]), collapse = ", ")
      }, "")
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
