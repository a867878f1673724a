# The series within which errors might be correlated along each variable: see assumption-courses.R.

# A series with this many rows has a curve of its own in the test.
long_series <- 20L
# With this many rows for each degree of freedom a term leaves any correlation in the residuals.
# It is `STIFF` in the core.
stiff_rows <- 25

with_serial_courses <- function(study, design, terms, axes) {
  study$independence <- list()
  if (isTRUE(design$residual$correlated)) {
    return(study)
  }
  for (axis in axes) {
    series <- likeliest_series(study, design, terms, axis, axes[axes != axis])
    if (is.null(series)) next
    if (is.null(series[["group"]]) && !is.null(series[["codes"]])) {
      series$group <- length(study$groups) + 1L
      study$groups[[series$group]] <- series$codes
    }
    course <- if (isTRUE(series[["random"]])) {
      course_within_subjects(terms, axis, series$group)
    } else {
      serial_course(study, terms, axis, series)
    }
    if (is.null(course)) next
    course[c("label", "series", "across")] <- list(
      design$variables[[axis]]$label, series[["labels"]],
      if (!is.null(series[["across"]])) design$variables[[series$across]]$label
    )
    study$independence <- c(study$independence, list(course))
  }
  study
}

value_codes <- function(values) match(values, unique(values))

crossed_codes <- function(one, other) value_codes((one - 1) * max(other) + other)

# In order of preference: the lines of a grid, subjects, groups that have curves, all rows, and the
# levels of factors. The first is taken in which few rows are at one place, or else the best.
likeliest_series <- function(study, design, terms, axis, others) {
  if (length(design$groupings) == 0L && length(others) == 0L) {
    return(list())
  }
  of_group <- function(group, random = FALSE) {
    labels <- design$groupings[[group]]$labels
    list(group = group, codes = study$groups[[group]], labels = labels, random = random)
  }
  sizes <- vapply(design$groupings, function(grouping) length(grouping$cells), 0L)
  subjects <- unique(unlist(lapply(Filter(function(term) term$random, terms), `[[`, "group")))
  factors <- setdiff(which(vapply(design$groupings, `[[`, NA, "closed")), subjects)
  curved <- unlist(lapply(Filter(function(term) is_curve_along(term, axis), terms), `[[`, "group"))
  curved <- intersect(curved, factors)
  x <- value_codes(study$variables[[axis]])
  places_in <- function(codes) max(crossed_codes(codes, x))
  # Of factors with equally many levels, the one that leaves the fewest ties.
  untied <- vapply(study$groups[factors], places_in, 0)
  fixed <- lapply(factors[order(sizes[factors], -untied)], of_group)
  candidates <- c(
    grid_lines(study, axis, others, fixed),
    lapply(subjects[order(sizes[subjects])], of_group, random = TRUE),
    if (length(subjects) == 0L) c(lapply(curved, of_group), list(list()), fixed)
  )
  best <- list(series = NULL, places = 0)
  for (series in candidates) {
    codes <- series[["codes"]] %||% 1L
    places <- places_in(codes)
    if (places >= 2.5 * max(codes) && places > 1.25 * best$places) {
      best <- list(series = series, places = places)
    }
    if (best$places >= 0.8 * length(x)) break
  }
  best$series
}

# The lines along `axis` of each grid that it forms with another variable, at one site or several.
grid_lines <- function(study, axis, others, sites) {
  count <- length(study$variables[[axis]])
  lines_of <- function(index) {
    values <- rust_few_distinct(study$variables[[index]], count %/% 3L)
    is_even <- length(values) > 2L && time_steps(diff(values), values)$regular &&
      stats::median(diff(values)) < 1.5 * min(diff(values))
    if (is_even) length(values) else Inf
  }
  candidates <- list()
  for (other in others) {
    if (lines_of(axis) * lines_of(other) > 3 * count) next
    line <- list(codes = value_codes(study$variables[[other]]), across = other)
    candidates <- c(candidates, list(line), lapply(sites, function(site) {
      list(codes = crossed_codes(site$codes, line$codes), across = other, labels = site$labels)
    }))
  }
  candidates
}

course_within_subjects <- function(terms, axis, group) {
  own <- random_terms_of(terms, group)
  added <- those(own, function(term) all(is_curve_along(term, axis), term$plain, !term$repeats))
  new_course(axis, group, added, total_edf(own), own_powers(own, axis),
    random = TRUE, refit = FALSE
  )
}

# Whether a term is one curve within each of the series.
follows_series <- function(term, study, axis, series) {
  codes <- series[["codes"]]
  all(term$variables %in% c(axis, series[["across"]])) && (is.null(term$group) ||
    !is.null(codes) && is_constant_within(study$groups[[term$group]], codes))
}

# NULL for a surface on scattered points, whose neighbours in one variable are far apart.
serial_course <- function(study, terms, axis, series) {
  codes <- series[["codes"]] %||% 1L
  bent <- those(terms, function(term) any(term$variables == axis) && !term$repeats)
  own <- those(bent, function(term) follows_series(term, study, axis, series))
  if (length(bent) > 0L && length(own) == 0L) {
    return(NULL)
  }
  x <- study$variables[[axis]]
  is_plain <- all(vapply(own, `[[`, NA, "plain"))
  count <- max(codes)
  # The degrees of freedom of the terms and of the series' levels, of which a curve has one.
  edf_with <- function(terms) {
    total_edf(terms) + if (is.null(series[["across"]])) count - (length(terms) > 0L) else 0
  }
  course <- function(added, edf = edf_with(added), refit = FALSE) {
    new_course(axis, series[["group"]], added, edf, 1L + (count == 1L), refit = refit)
  }
  if (is_plain) {
    is_shared <- all(count > 1L, vapply(own, function(term) is.null(term$group), NA))
    return(course(if (is_shared && length(x) < long_series * count) list() else own))
  }
  if (length(x) - count >= stiff_rows * max(edf_with(own), 1)) {
    return(course(list(), edf_with(own)))
  }
  course(list(), refit = !anyDuplicated(crossed_codes(codes, value_codes(x))))
}
