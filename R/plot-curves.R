# The curves of a fit as views: see R/plot-views.R. Nothing here draws.

max_subject_lines <- 500L
plot_intervals <- c("confidence", "prediction", "simultaneous", "none")

curve_views <- function(fit, terms = NULL, deriv = 0, interval = "confidence", level = 0.95,
                        by = NULL, panels = NULL, at = NULL,
                        re.form = NULL, # nolint: object_name_linter.
                        points = TRUE, xlim = NULL, log = NULL, type = "response",
                        kinds = "curves") {
  fit <- keeping_mixtures(with_free_columns(fit))
  fit$drawn_on_link <- asks_for_link(fit, type)
  axes <- axis_variables(fit)
  known <- model_inputs(fit$design)
  if (!is.logical(panels)) panels <- check_names(panels, "panels", known)
  request <- list(
    deriv = check_deriv(deriv), level = check_level(level),
    interval = check_choice(interval, "interval", plot_intervals),
    by = check_names(by, "by", known), at = check_held(at, known),
    panels = if (is.logical(panels)) check_flag(panels, "panels") else panels,
    included = included_terms(fit$design, re.form), points = check_flag(points, "points"),
    xlim = check_limits(xlim), log = check_log(log), alone = length(axes) == 1L
  )
  chosen <- chosen_axes(fit, terms, axes, known)
  views <- surface_views(fit, request, chosen, kinds)
  for (axis in if ("curves" %in% kinds) chosen) {
    views[[axis]] <- mean_view(fit, axis, with_slices(request, fit, axis))
    for (label in if (request$deriv == 0L) multipliers(fit$design, axis)) {
      views[[paste0(label, ":", axis)]] <- coefficient_view(fit, axis, label, request)
    }
  }
  views
}

check_log <- function(log) {
  if (!is.null(log) && !(is.character(log) && isTRUE(log %in% c("", "x", "y", "xy", "yx")))) {
    abort("`log` must be \"x\", \"y\", \"xy\" or \"\".")
  }
  log
}

check_limits <- function(xlim) {
  if (!is.null(xlim)) {
    xlim <- check_variable(xlim, "xlim")
    if (length(xlim) != 2L || anyNA(xlim)) abort("`xlim` must be two values.")
    range(xlim)
  }
}

# `terms` has positions, variables, or curves such as "spl(x)".
chosen_axes <- function(fit, terms, axes, known) {
  if (is.null(terms)) {
    return(axes)
  }
  if (is.numeric(terms) && length(terms) > 0L && all(terms %in% seq_along(axes))) {
    return(axes[terms])
  }
  labels <- vapply(fit$design$curves, `[[`, "", "label")
  terms <- with_margins_named(terms, fit$design, labels)
  numbers <- Filter(function(input) {
    NCOL(fit$model[[input]]) == 1L && !is_grouping_input(fit, input)
  }, known)
  known <- unique(c(axes, numbers, labels))
  terms <- check_names(if (length(terms) > 0L) terms else NA, "terms", known)
  arguments <- c(curve_arguments(fit$design), terms)[match(terms, c(labels, terms))]
  unique(unlist(lapply(arguments, function(label) {
    if (label %in% known) label else label_inputs(fit$design, label)
  })))
}

# The numeric variables whose coefficient is a curve in `axis`.
multipliers <- function(design, axis) {
  arguments <- curve_arguments(design)
  terms <- Filter(function(term) {
    !is.null(term$by) && axis %in% label_inputs(design, arguments[curves_of(term)])
  }, design$terms)
  labels <- vapply(design$variables[vapply(terms, `[[`, 0L, "by")], `[[`, "", "label")
  Filter(function(label) !(axis %in% label_inputs(design, label)), unique(labels))
}

mean_view <- function(fit, axis, request) {
  scene <- new_scene(fit, axis, request)
  deriv <- request$deriv
  view <- scene_view(scene, request, deriv, axis)
  if (!has_line(view$curve)) {
    asked <- c(request$by, names(request$at), request$panels)
    scene <- new_scene(following_axis(fit, axis, asked), axis, request)
    view <- scene_view(scene, request, deriv, axis)
  }
  if (!any(is.finite(view$curve$fit))) {
    abort(
      "The data do not determine the ", if (deriv > 0L) "derivative" else "curve", " in ",
      code(axis), ", because other fixed effects are aliased with it. Remove them, or make them ",
      "random."
    )
  }
  view$ylab <- derivative_label(drawn_response(fit), deriv)
  view$reference <- if (deriv > 0L) 0
  on_link <- isTRUE(fit[["drawn_on_link"]])
  view$points <- if (deriv == 0L && request$points && !on_link) scene_points(scene)
  view$subjects <- if (length(scene$subject) > 0L) subject_curves(scene, request)
  view
}

asks_for_link <- function(fit, type) {
  has_link(fit) && check_choice(type, "type", c("response", "link")) == "link"
}

drawn_response <- function(fit) {
  label <- fit$design$response
  counts <- if (has_family(fit)) fit$design$expressions[[label]]
  if (head_of(counts) == "cbind") label <- paste("Proportion of", label_of(counts[[2L]]))
  if (isTRUE(fit[["drawn_on_link"]])) paste0(fit$design$family$link, "(", label, ")") else label
}

has_line <- function(curve) {
  line <- combinations(curve[intersect(c("group", "panel"), names(curve))])
  any(diff(line) == 0 & is.finite(diff(curve$fit)))
}

# A varying coefficient is the derivative of the mean with respect to its multiplier.
coefficient_view <- function(fit, axis, label, request) {
  fit <- with_free_columns(fit, label)
  request$by <- setdiff(request$by, label)
  request$at <- request$at[names(request$at) != label]
  if (request$interval == "prediction") request$interval <- "confidence"
  scene <- new_scene(fit, axis, request)
  scene$type <- "link"
  view <- scene_view(scene, request, 1L, label)
  view$note <- NULL
  c(view, list(ylab = paste("Coefficient of", label), reference = 0))
}

# Points that are even along the axis, with some of the data's own, which crowd where they do.
# Those at which the model is not defined are left out.
axis_grid <- function(scene, ends, count) {
  x <- scene$frame[[scene$axis]]
  logged <- grepl("x", scene$log, fixed = TRUE) && ends[[1L]] > 0
  span <- if (logged) log(ends) else ends
  even <- seq(span[[1L]], span[[2L]], length.out = count)[-c(1L, count)]
  seen <- sort(unique(as.double(x[spread_rows(length(x), 5000L)])))
  seen <- seen[seen > ends[[1L]] & seen < ends[[2L]]]
  grid <- c(ends, if (logged) exp(even) else even, seen[spread_rows(length(seen), count %/% 2L)])
  grid <- sort(unique(grid))
  grid[is_defined(scene, grid)]
}

is_defined <- function(scene, x) {
  design <- scene$fit$design
  data <- stats::setNames(list(like_variable(x, scene$frame[[scene$axis]])), scene$axis)
  labels <- c(population_labels(design), curve_arguments(design))
  labels <- Filter(function(label) scene$axis %in% label_inputs(design, label), labels)
  defined <- lapply(labels, function(label) {
    column <- suppressWarnings(new_frame(scene$fit, data, label)[[label]])
    if (is_categorical(column)) {
      return(column %in% unique(scene$frame[[label]]))
    }
    is.finite(rowSums(matrix(as.double(column), length(x))))
  })
  Reduce(`&`, defined, TRUE)
}

# Each curve spans its own data, unless `xlim` asks for more.
scene_view <- function(scene, request, deriv, wrt) {
  count <- nrow(scene$cells)
  ranges <- cell_ranges(scene)
  ends <- request$xlim %||% finite_range(unlist(ranges))
  most <- if (request$interval == "simultaneous") 1000 else 5000
  detail <- min(max(150, ceiling(6 * scene$fit$edf / count)), most)
  if (count > max_panels_per_page || length(scene$subject) > 0L) detail <- 150L
  grid <- axis_grid(scene, ends, if (count > 100L) 40L else detail)
  pieces <- if (is.null(request$xlim)) {
    grid_pieces(grid, ranges)
  } else {
    lapply(ranges, function(own) sort(unique(c(grid, own[own >= ends[[1L]] & own <= ends[[2L]]]))))
  }
  cell <- rep(seq_len(count), lengths(pieces))
  rows <- rows_along(scene, scene$cells, pieces)
  interval <- if (nlevels(scene$keys$group) > max_legend_entries) "none" else request$interval
  beyond <- Map(function(x, own) x < own[[1L]] | x > own[[2L]], pieces, ranges)
  columns <- c(
    predicted_curves(scene, rows, cell, deriv, wrt, interval, request$level),
    list(extrapolated = unlist(beyond, use.names = FALSE)), lapply(scene$keys, `[`, cell)
  )
  list(
    curve = as_frame(columns, .set_row_names(length(cell))), xlab = scene$axis, log = scene$log,
    legend = attr(scene$keys, "legend"), note = held_note(scene, deriv)
  )
}

# A simultaneous band belongs to one curve, so each needs a call of its own.
predicted_curves <- function(scene, rows, cell, deriv, wrt, interval, level) {
  design <- scene$fit$design
  x <- list(x = rows[[scene$axis]])
  moving <- label_inputs(design, needed_labels(design, included_terms(design, scene$re_form)))
  if (deriv > 0L && !(wrt %in% moving)) {
    return(c(x, list(fit = numeric(length(cell)))))
  }
  batches <- if (interval == "simultaneous") split(seq_along(cell), cell) else list(seq_along(cell))
  type <- scene[["type"]] %||% if (isTRUE(scene$fit[["drawn_on_link"]])) "link" else "response"
  values <- do.call(rbind, lapply(batches, function(batch) {
    cbind(fit = quiet_prediction(scene$fit, frame_rows(rows, batch),
      deriv = deriv, wrt = if (deriv > 0L) wrt, interval = interval, level = level,
      re.form = scene$re_form, type = type
    ))
  }))
  values <- without_endless_band(values, scene$fit)
  c(x, lapply(stats::setNames(nm = colnames(values)), function(name) unname(values[, name])))
}

# What the data do not determine is a gap in the picture.
quiet_prediction <- function(...) {
  suppressWarnings(stats::predict(...), classes = "mixspline_warning_inestimable")
}

# The data, moved to where they would be at the held values: partial residuals plus the curve.
scene_points <- function(scene) {
  fit <- scene$fit
  frame <- scene$frame
  y <- as.double(frame[[1L]])
  values <- c(scene$held, scene$moved)
  if (length(values) > 0L) {
    moved <- with_values(frame[intersect(names(frame), fit$design$inputs)], values)
    fitted <- active_values(fit, fit$fitted.values)
    y <- moved_responses(fit, y, fitted, quiet_prediction(fit, moved, type = "response"))
  }
  x <- frame[[scene$axis]]
  columns <- list(x = like_variable(as.double(x), x), y = unname(y))
  points <- as_frame(c(columns, lapply(scene$keys, `[`, scene$cell)), .row_names_info(frame, 0L))
  if (anyNA(scene$cell)) frame_rows(points, which(!is.na(scene$cell))) else points
}

# A line for each subject in each group, over the subject's own data.
subject_curves <- function(scene, request) {
  frame <- scene$frame
  random <- random_terms_given(scene$fit, frame, scene$subject, request$included)
  line <- (combinations(frame[scene$subject]) - 1) * nrow(scene$cells) + scene$cell
  lines <- sort(unique(line))
  lines <- lines[spread_rows(length(lines), max_subject_lines)]
  first <- match(lines, line)
  x <- as.double(frame[[scene$axis]])
  ranges <- lapply(split(x, match(line, lines)), range)
  pieces <- grid_pieces(axis_grid(scene, range(x), if (length(lines) > 50L) 30L else 80L), ranges)
  cells <- frame_rows(scene$cells, scene$cell[first])
  own <- setdiff(random$inputs, c(scene$groups, names(scene$held)))
  rows <- rows_along(scene, with_values(cells, frame_rows(frame[own], first)), pieces)
  scene$re_form <- random$re_form
  index <- rep(seq_along(lines), lengths(pieces))
  names <- do.call(paste, c(unname(frame_rows(frame[scene$subject], first)), sep = ":"))
  names <- make.unique(names)
  columns <- c(
    predicted_curves(scene, rows, index, request$deriv, scene$axis, "none", request$level),
    list(subject = factor(names, names)[index]), lapply(scene$keys, `[`, scene$cell[first][index])
  )
  as_frame(columns, .set_row_names(length(index)))
}
