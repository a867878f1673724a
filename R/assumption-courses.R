# The alternatives of the tests of curves and subjects. Each is a course: the rows as series along
# a `variable`, one for each level of a `group`, with some `curves` added back to the residuals.

# For each random term, the `variables` along which it bends, the `order` of its penalty, its `edf`,
# and the `slopes` among its effects. It is `plain` if a polynomial spline can stand for it, and
# `repeats` if the data cover several of its periods.
term_outlines <- function(fit, values) {
  design <- fit$design
  owners <- component_terms(design)
  edf <- fit$components$edf[seq_along(owners)]
  lapply(seq_along(design$terms), function(index) {
    term <- design$terms[[index]]
    curves <- if (is.null(term[["by"]])) design$curves[curves_of(term)]
    outline <- list(
      index = index, variables = integer(), order = 1L, group = term[["group"]],
      edf = sum(edf[owners == index], na.rm = TRUE), random = term$random, repeats = FALSE,
      plain = length(curves) == 1L && !inherits(curves[[1L]]$term, c("lspl_term", "genspl_term"))
    )
    for (curve in curves) {
      outline$variables <- c(outline$variables, as.integer(curve$variable))
      outline$order <- penalty_order(curve)
      period <- .subset2(curve$term, "period")
      if (!is.null(period) && diff(rust_range(values[[curve$variable]])) > 1.5 * period) {
        outline$repeats <- TRUE
      }
    }
    for (column in term[["columns"]]) {
      own <- lapply(design$curves[column[["curve"]]], `[[`, "variable")
      outline$slopes <- c(outline$slopes, column$variables, unlist(own))
    }
    outline
  })
}

penalty_order <- function(curve) {
  term <- unclass(curve$term)
  term[["order"]] %||% term[["diff"]] %||% term[["operator"]]$order %||%
    (if (inherits(curve$term, "tpspl_term")) term$degree + 1L else 2L)
}

numeric_variables <- function(design) {
  is_number <- function(own) is.null(own$coding) && is.null(own$column)
  which(vapply(design$variables, is_number, NA, USE.NAMES = FALSE))
}

# The variables that may be a time or a place: those of curves and random slopes, or else all.
study_axes <- function(design, terms) {
  bent <- slopes <- integer()
  for (term in terms) {
    bent <- c(bent, term$variables)
    slopes <- c(slopes, term[["slopes"]])
  }
  if (length(bent) == 0L) {
    return(numeric_variables(design))
  }
  if (length(slopes) > 0L) bent <- c(bent, intersect(slopes, numeric_variables(design)))
  unique(as.integer(bent))
}

is_curve_along <- function(term, variable) identical(term$variables, variable)

# `Filter()` takes several times as long, which tells beside a small fit.
those <- function(items, is_wanted) items[vapply(items, is_wanted, NA)]

total_edf <- function(terms) sum(vapply(terms, `[[`, 0, "edf"))

new_course <- function(variable, group, added, edf = total_edf(added), order = 1L, ...) {
  list(
    variable = variable, group = group, curves = vapply(added, `[[`, 0L, "index"), edf = edf,
    order = if (length(added) > 0L) added[[1L]]$order else order, ...
  )
}

# One for each curve that could be adaptive, or is: its common part, or else each level's.
smoothness_courses <- function(design, terms) {
  chosen <- list()
  for (own in those(terms, function(term) all(term$plain, !term$random, !term$repeats))) {
    index <- design$terms[[own$index]]$curve
    term <- design$curves[[index]]$term
    if (!inherits(term, c("spl_term", "pspl_term"))) next
    key <- as.character(index)
    if (is.null(chosen[[key]]) || is.null(own$group)) {
      # The test's curve has one smoothness, and needs more degrees of freedom for the same detail.
      edf <- if (is_adaptive(term)) 3 * own$edf else own$edf
      chosen[[key]] <- new_course(own$variables, own$group, list(own), edf,
        term = own$index, adaptive = is_adaptive(term)
      )
    }
  }
  chosen
}

# One for each term whose levels share a variance. Their whole curves are compared.
roughness_courses <- function(design, terms) {
  shared <- those(terms, function(own) {
    !is.null(own$group) && length(own$variables) == 1L && !own$random &&
      design$terms[[own$index]]$variances == 1L
  })
  lapply(shared, function(own) {
    common <- those(terms, function(term) {
      is_curve_along(term, own$variables) && is.null(term$group)
    })
    count <- length(design$groupings[[own$group]]$cells)
    edf <- own$edf + count * max(total_edf(common), own$order)
    new_course(own$variables, own$group, c(list(own), common), edf, term = own$index)
  })
}

# The groupings of random terms that have a bar of their own, with independent levels.
subject_groups <- function(design, terms) {
  if (length(design$groupings) == 0L) {
    return(NULL)
  }
  plain <- vapply(design$terms, function(term) term$random && !startsWith(term$text, "diag("), NA)
  groups <- unique(unlist(lapply(terms[plain], `[[`, "group")))
  setdiff(groups, unlist(lapply(design_relations(design), `[[`, "group")))
}

random_terms_of <- function(terms, group) {
  those(terms, function(term) term$random && term$group == group)
}

# How many powers of the variable each subject has.
own_powers <- function(terms, variable) 1L + variable %in% unlist(lapply(terms, `[[`, "slopes"))

subject_courses <- function(design, terms, axes) {
  courses <- list()
  for (group in subject_groups(design, terms)) {
    labels <- design$groupings[[group]]$labels
    # Whitening must not mix the subjects.
    if (is_whitened(design) && !all(labels %in% design$residual$series)) next
    own <- random_terms_of(terms, group)
    for (axis in setdiff(axes, unlist(lapply(own, `[[`, "variables")))) {
      courses <- c(courses, list(new_course(axis, group, list(),
        order = own_powers(own, axis), label = design$variables[[axis]]$label, series = labels
      )))
    }
  }
  courses
}
