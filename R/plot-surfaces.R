# The surfaces of a fit as maps: see R/plot-maps.R. Nothing here draws.

map_resolution <- 90L

# The variables of each distinct surface.
surface_axes <- function(design) {
  arguments <- curve_arguments(design)
  axes <- lapply(Filter(is_surface_term, design$terms), function(term) {
    unique(unlist(lapply(arguments[term$margins], label_inputs, design = design)))
  })
  unique(axes[lengths(axes) > 1L])
}

# Curves along a margin are slices, at several values of the next one.
with_slices <- function(request, fit, axis) {
  partners <- setdiff(Find(function(axes) axis %in% axes, surface_axes(fit$design)), axis)
  if (length(partners) > 0L && is.null(request$by) && !any(partners %in% names(request$at))) {
    factors <- setdiff(default_groups(fit, axis, FALSE), names(request$at))
    request$by <- c(partners[[1L]], factors)
    request$panels <- request$panels %||% if (length(factors) > 0L) factors else FALSE
  }
  request
}

# A map of each surface whose variables are among the `chosen`, or of its derivative in each.
# The `kinds` "surface" insists on maps, and "maps" takes any that there are of the values.
surface_views <- function(fit, request, chosen, kinds) {
  views <- list()
  wanted <- any(c("surface", if (request$deriv == 0L) "maps") %in% kinds)
  for (axes in surface_axes(fit$design)[wanted]) {
    shown <- utils::head(intersect(chosen, axes), 2L)
    if (length(shown) < 2L) next
    moving <- if (request$deriv > 0L) shown else ""
    names <- paste0(paste(shown, collapse = ":"), sub("(.+)", " in \\1", moving))
    views[names] <- lapply(moving, function(wrt) {
      surface_view(fit, shown, setdiff(axes, shown), request, wrt)
    })
  }
  if ("surface" %in% kinds && length(views) == 0L) {
    abort("The fit has no surface in these variables. Write one as `pspl(x):pspl(z)`.")
  }
  views
}

# `terms` with the `labels` of its margins in place of each surface.
with_margins_named <- function(terms, design, labels) {
  for (term in Filter(is_surface_term, design$terms)) {
    if (term$label %in% terms) terms <- c(setdiff(terms, term$label), labels[term$margins])
  }
  terms
}

# Any third margin, and the factors that change the surface, give a panel for each value.
surface_view <- function(fit, axes, third, request, wrt) {
  groups <- request$by %||% c(default_groups(fit, axes[[1L]], FALSE), third)
  request$by <- setdiff(groups, c(axes, if (is.null(request$by)) names(request$at)))
  request$at <- request$at[!(names(request$at) %in% axes)]
  request[c("panels", "interval")] <- list(
    length(request$by) > 0L || any(lengths(request$at) > 1L), "none"
  )
  scene <- new_scene(fit, axes[[1L]], request)
  scene$held[[axes[[2L]]]] <- NULL
  data <- lapply(scene$frame[axes], as.double)
  ends <- list(request$xlim %||% range(data[[1L]]), range(data[[2L]]))
  grid <- lapply(ends, function(own) seq(own[[1L]], own[[2L]], length.out = map_resolution))
  count <- nrow(scene$cells)
  near <- unlist(lapply(seq_len(count), function(cell) {
    is_near_data(grid, lapply(data, `[`, which(scene$cell == cell)))
  }))
  cell <- rep(seq_len(count), each = map_resolution^2)
  rows <- rows_along(scene, scene$cells, rep(list(rep(grid[[1L]], map_resolution)), count))
  up <- rep(grid[[2L]], count, each = map_resolution)
  rows[[axes[[2L]]]] <- like_variable(up, scene$frame[[axes[[2L]]]])
  map <- c(
    list(x = rows[[axes[[1L]]]], y = rows[[axes[[2L]]]], fit = near + NA_real_),
    lapply(scene$keys, `[`, cell)
  )
  map$fit[near] <- predicted_curves(
    scene, frame_rows(rows, which(near)), cell[near], request$deriv, wrt, "none", request$level
  )$fit
  points <- c(
    stats::setNames(unclass(scene$frame)[axes], c("x", "y")), lapply(scene$keys, `[`, scene$cell)
  )
  list(
    map = list2DF(map), points = if (request$points) frame_rows(
      list2DF(points), which(!is.na(scene$cell))
    ),
    xlab = axes[[1L]], ylab = axes[[2L]], note = held_note(scene, 0L), contours = TRUE,
    key = paste0(
      derivative_label(drawn_response(fit), request$deriv), if (nzchar(wrt)) paste(" in", wrt)
    )
  )
}

# Whether each point of the `grid` is about as near the `data` as those are to each other.
is_near_data <- function(grid, data) {
  places <- Map(function(grid, x) round((x - grid[[1L]]) / (grid[[2L]] - grid[[1L]])), grid, data)
  reach <- vapply(places, function(place) {
    gaps <- diff(sort(unique(place)))
    spread <- diff(range(place)) * max(1.5 / sqrt(length(place)), 0.04)
    min(max(1.5, spread, if (length(gaps) > 0L) 0.75 * stats::median(gaps)), map_resolution)
  }, 0)
  key <- places[[1L]] + 1e4 * places[[2L]]
  places <- lapply(places, `[`, !duplicated(key))
  away <- lapply(1:2, function(k) {
    (outer(seq_len(map_resolution) - 1, places[[k]], "-") / reach[[k]])^2
  })
  near <- vapply(seq_len(map_resolution), function(j) {
    close <- which(away[[2L]][j, ] <= 1)
    room <- rep(1 - away[[2L]][j, close], each = map_resolution)
    rowSums(away[[1L]][, close, drop = FALSE] <= room) > 0
  }, logical(map_resolution))
  as.vector(near)
}
