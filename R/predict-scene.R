# A scene says which curves one view has, and at what values of the other variables.
#
# axis, groups, subject   the variables that move, that give each curve, and that give thin lines
# cells, cell             a row of values for each curve, and the curve of each row of `frame`
# held, moved             the values of the others, and of numeric groups in each row
# averaged                the held factors, over whose levels the scene's `fit` averages
# keys                    the `group` and `panel` of each curve
# re_form                 the random terms that the curves include

max_curves <- 2000L
max_panels_per_page <- 24L

new_scene <- function(fit, axis, request) {
  design <- fit$design
  frame <- active_frame(fit$model)
  at <- request$at[names(request$at) != axis]
  subject <- subject_variables(fit, axis, request$included, request$deriv)
  groups <- scene_groups(fit, axis, request, at)
  if (isTRUE(request$panels) && length(groups) == 0L) groups <- subject
  chosen <- c(groups, names(at))
  mean_inputs <- label_inputs(design, population_labels(design))
  random <- random_terms_given(fit, frame, setdiff(chosen, mean_inputs), request$included)
  identifiers <- label_inputs(design, unlist(lapply(design$terms, group_labels, design)))
  drawn <- label_inputs(design, needed_labels(design, request$included))
  held <- setdiff(union(mean_inputs, setdiff(drawn, identifiers)), c(axis, groups))
  averaged <- Filter(function(input) {
    is_grouping_input(fit, input)
  }, setdiff(intersect(held, mean_inputs), names(at)))
  held <- typical_values(fit, frame, held)
  held[setdiff(names(at), groups)] <- at[setdiff(names(at), groups)]
  scene <- c(scene_cells(fit, frame, groups, at, random$inputs), list(
    fit = averaging_over(fit, averaged), frame = frame, axis = axis, groups = groups, held = held,
    averaged = averaged, re_form = random$re_form,
    subject = if (!all(subject %in% chosen)) subject,
    log = request$log %||% default_scale(design, axis, request$xlim)
  ))
  scene$cells <- with_values(scene$cells, held)
  panels <- request$panels %||% (nrow(scene$cells) %in% seq(9L, max_panels_per_page))
  panels <- if (isTRUE(panels)) groups else intersect(groups, panels)
  scene$keys <- shown_keys(scene$cells, groups, panels)
  scene
}

# A prediction band differs between the levels of a residual variance, and the values that a
# variance function reads.
scene_groups <- function(fit, axis, request, at) {
  noise <- label_inputs(fit$design, c(fit$design$residual$variance, fit$design$variance_labels))
  setdiff(c(
    if (is.character(request$panels)) request$panels,
    request$by %||% setdiff(default_groups(fit, axis, request$alone), names(at)),
    names(which(lengths(at) > 1L)),
    if (request$interval == "prediction") setdiff(noise, names(at))
  ), axis)
}

# Factors split the data by their levels. A number gets curves at the values in `at`, or at its
# tenth, fiftieth and ninetieth percentiles, and each row goes with the nearest.
scene_cells <- function(fit, frame, groups, at, carried) {
  columns <- frame[groups]
  for (name in groups) {
    column <- frame[[name]]
    if (NCOL(column) > 1L) {
      abort(code(name), " must be one column to define groups.")
    }
    if (!is_grouping_input(fit, name)) {
      numbers <- as.double(column)
      values <- at[[name]] %||% stats::quantile(numbers, c(0.1, 0.5, 0.9), type = 1L, names = FALSE)
      values <- sort(unique(check_variable(values, name)))
      nearest <- findInterval(numbers, values[-1L] - diff(values) / 2) + 1L
      columns[[name]] <- like_variable(values[nearest], column)
    }
  }
  cell <- combinations(columns)
  for (name in intersect(groups, names(at))) {
    if (is_grouping_input(fit, name)) {
      own <- as_groups(columns[[name]], name)
      cell[!(as.integer(own) %in% match_levels(at[[name]], levels(own)))] <- NA
    }
  }
  kept <- which(tabulate(cell) > 0L)
  if (length(kept) == 0L) {
    abort("`at` names no levels that the data have.")
  }
  if (length(kept) > max_curves) {
    abort(
      code(groups), " would need ", length(kept), " curves, but the limit is ", max_curves,
      ". Choose some levels with `at`.",
      class = "limit"
    )
  }
  first <- match(kept, cell)
  cells <- frame_rows(frame[union(groups, carried)], first)
  cells[groups] <- frame_rows(columns, first)
  moved <- Filter(function(name) !is_grouping_input(fit, name), groups)
  list(cells = cells, cell = match(cell, kept), moved = unclass(columns)[moved])
}

with_values <- function(frame, values) {
  for (name in names(values)) {
    frame[[name]] <- take_rows(values[[name]], rep_len(seq_len(NROW(values[[name]])), nrow(frame)))
  }
  frame
}

# The `group` and `panel` of each curve.
shown_keys <- function(cells, groups, panels) {
  key <- function(names, prefixes) {
    if (length(names) > 0L) {
      parts <- Map(paste0, prefixes, lapply(cells[names], value_text))
      text <- do.call(paste, c(unname(parts), sep = ", "))
      factor(text, unique(text[order(combinations(cells[names]))]))
    }
  }
  keys <- list(group = key(setdiff(groups, panels), ""), panel = key(panels, paste(panels, "= ")))
  structure(keys[lengths(keys) > 0L], legend = paste(setdiff(groups, panels), collapse = ", "))
}

value_text <- function(values) {
  if (!is.numeric(values)) {
    return(as.character(as_groups(values, "A group")))
  }
  short <- signif(values, 3L)
  exact <- all(values == round(values)) || length(unique(short)) < length(unique(values))
  as.character(if (exact) as_groups(values, "A group") else short)
}

# A scene with a cell for each curve and the `ranges` of its data.
curve_scene <- function(fit, axis, by, at, deriv) {
  known <- model_inputs(fit$design)
  scene <- new_scene(fit, axis, list(
    by = check_names(by, "by", known), at = check_held(at, known), panels = FALSE, deriv = deriv,
    included = included_terms(fit$design, NULL), alone = FALSE, interval = "none"
  ))
  scene$ranges <- cell_ranges(scene)
  scene
}

cell_ranges <- function(scene) {
  x <- as.double(scene$frame[[scene$axis]])
  if (length(scene$groups) > 0L) unname(lapply(split(x, scene$cell), range)) else list(range(x))
}

# A curve in the logarithm of a variable is drawn on a logarithmic axis.
default_scale <- function(design, axis, xlim) {
  logged <- vapply(design$expressions[curve_arguments(design)], function(expr) {
    head_of(expr) %in% c("log", "log2", "log10") && identical(expr[[2L]], as.name(axis))
  }, NA)
  if (any(logged) && all(xlim > 0)) "x" else ""
}

# For each range of x, the part of the grid within it and its own two ends.
grid_pieces <- function(grid, ranges) {
  lapply(ranges, function(ends) {
    unique(c(ends[[1L]], grid[grid > ends[[1L]] & grid < ends[[2L]]], ends[[2L]]))
  })
}

# `cells`, with each row repeated along its own piece of the axis.
rows_along <- function(scene, cells, pieces) {
  rows <- lapply(cells, take_rows, rep(seq_along(pieces), lengths(pieces)))
  x <- unlist(pieces, use.names = FALSE)
  rows[[scene$axis]] <- like_variable(x, scene$frame[[scene$axis]])
  as_frame(rows, .set_row_names(length(x)))
}

# What is held and averaged over, in words.
# A derivative depends only on the variables that change the curve's shape.
held_note <- function(scene, deriv) {
  held <- scene$held
  if (deriv > 0L && !has_link(scene$fit)) {
    held <- held[names(held) %in% moderators(scene$fit$design, scene$axis)]
  }
  averaged <- names(held) %in% scene$averaged
  values <- vapply(held[!averaged], function(value) value_text(value[1L]), "")
  listed <- function(start, text) {
    if (length(text) > 0L) {
      paste0(start, paste(utils::head(text, 4L), collapse = ", "), if (length(text) > 4L) ", ...")
    }
  }
  parts <- c(
    listed("At ", paste(names(values), "=", values, recycle0 = TRUE)),
    listed(if (all(averaged)) "Averaged over " else "averaged over ", names(held)[averaged])
  )
  if (length(parts) > 0L) paste(parts, collapse = "; ")
}
