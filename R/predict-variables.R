# Which variables a picture of a fit moves, splits by and holds. Every picture is of the whole
# mean, so that `predict()` can compute it.

# The same fit, in which a column is a variable in its own right unless it is a function of one
# input, row by row. So `log(x)` still follows `x`, but `a / b`, `rank(x)` and `d$x` stand alone.
with_free_columns <- function(fit, free = character()) {
  design <- fit$design
  calls <- names(Filter(is.call, design$expressions[-1L]))
  for (label in calls) {
    if (label %in% free || !follows_input(fit, label)) {
      design$expressions[[label]] <- as.name(label)
      design$inputs <- c(design$inputs, label)
    }
  }
  fit$design <- design
  fit
}

# A curve in `as.integer(f)` has values between the levels, which the factor cannot give it.
follows_input <- function(fit, label) {
  input <- label_inputs(fit$design, label)
  length(input) == 1L && NCOL(fit$model[[input]]) == 1L && is_rowwise(fit, label) &&
    !(is_categorical(fit$model[[input]]) && label %in% curve_arguments(fit$design))
}

# The same fit, in which an input that changes only with `axis`, as an occasion does with time,
# follows it unless it is `held`. The mean is then defined only at the data's own values.
following_axis <- function(fit, axis, held) {
  design <- fit$design
  frame <- active_frame(fit$model)
  codes <- combinations(frame[axis])
  first <- match(seq_len(max(codes)), codes)
  place <- call("match", call("as.double", as.name(axis)), as.double(frame[[axis]][first]))
  for (input in setdiff(label_inputs(design, population_labels(design)), c(axis, held))) {
    if (NCOL(frame[[input]]) > 1L || max(combinations(frame[c(axis, input)])) > max(codes)) next
    lookup <- stats::setNames(list(call("[", frame[[input]][first], place)), input)
    design$expressions[-1L] <- lapply(design$expressions[-1L], function(expr) {
      do.call(substitute, list(expr, lookup))
    })
    design$inputs <- setdiff(design$inputs, input)
  }
  fit$design <- design
  fit
}

# Whether the model uses an input only to tell groups apart, as it does `g` in `factor(g)`.
is_grouping_input <- function(fit, input) {
  labels <- Filter(function(label) {
    input %in% label_inputs(fit$design, label)
  }, c(population_labels(fit$design), fit$design[["variance_labels"]]))
  is_categorical(fit$model[[input]]) || all(vapply(fit$model[labels], is_categorical, NA))
}

# The variables that get an axis: those of the curves, or failing that, all numeric ones.
axis_variables <- function(fit) {
  design <- fit$design
  labels <- curve_arguments(design)
  if (length(labels) == 0L) labels <- setdiff(population_labels(design), design$offsets)
  inputs <- unique(unlist(lapply(labels, label_inputs, design = design)))
  Filter(function(input) {
    NCOL(fit$model[[input]]) == 1L && (length(design$curves) > 0L || !is_grouping_input(fit, input))
  }, inputs)
}

# The inputs that change the shape of the population's curve in `axis`.
moderators <- function(design, axis) {
  products <- c(design$fixed, design$terms[included_terms(design, NA)])
  inputs <- lapply(term_labels_read(design, products), label_inputs, design = design)
  setdiff(unlist(Filter(function(names) axis %in% names, inputs)), axis)
}

# The factors that get a curve for each level: those that change its shape, and in a model with one
# axis, those that only shift it, if the levels are few enough to tell apart.
default_groups <- function(fit, axis, alone) {
  design <- fit$design
  factors <- Filter(
    function(input) is_grouping_input(fit, input),
    setdiff(label_inputs(design, population_labels(design)), axis)
  )
  groups <- intersect(factors, moderators(design, axis))
  if (alone && length(factors) > length(groups) && max(combinations(fit$model[factors])) <= 8L) {
    return(factors)
  }
  with_entangled(design, groups, factors)
}

# A factor cannot be held at one level if that level does not occur with every group or subject.
with_entangled <- function(design, groups, factors) {
  for (grouping in design$groupings) {
    inputs <- intersect(label_inputs(design, grouping$labels), factors)
    incomplete <- length(grouping$cells) < prod(lengths(grouping$values))
    if (incomplete && (any(inputs %in% groups) || !grouping$closed)) groups <- union(groups, inputs)
  }
  groups
}

# A value that the data have: the median of a number, and the commonest combination of factors.
typical_values <- function(fit, frame, inputs) {
  frame <- frame_rows(frame[inputs], spread_rows(nrow(frame), 20000L))
  factors <- Filter(function(input) is_grouping_input(fit, input), inputs)
  codes <- combinations(frame[factors])
  commonest <- match(which.max(tabulate(codes)), codes)
  lapply(stats::setNames(nm = inputs), function(input) {
    column <- frame[[input]]
    middle <- order(column[seq_len(nrow(frame))])[(nrow(frame) + 1L) %/% 2L]
    take_rows(column, if (input %in% factors) commonest else middle)
  })
}

# The random grouping whose levels get a line each: the finest, of those that change the curve's
# shape if any do. NULL if there is none.
subject_variables <- function(fit, axis, included, deriv) {
  design <- fit$design
  terms <- Filter(function(term) {
    term$random && !(axis %in% label_inputs(design, design$groupings[[term$group]]$labels))
  }, design$terms[included])
  shaping <- vapply(term_labels_read(design, terms), function(labels) {
    axis %in% label_inputs(design, labels)
  }, NA)
  if (any(shaping) || deriv > 0L) terms <- terms[shaping]
  groupings <- design$groupings[vapply(terms, `[[`, 0L, "group")]
  if (length(groupings) > 0L) {
    finest <- which.max(lengths(lapply(groupings, `[[`, "cells")))
    label_inputs(design, groupings[[finest]]$labels)
  }
}

# The `re.form` of the random terms whose level is known once the `inputs` are, and the `inputs`
# of their groupings. A subject thus brings the effect of its site.
random_terms_given <- function(fit, frame, inputs, included) {
  design <- fit$design
  random <- Filter(function(term) term$random, design$terms[included])
  groupings <- design$groupings[unique(vapply(random, `[[`, 0L, "group"))]
  count <- function(inputs) max(combinations(frame[inputs]))
  groupings <- Filter(function(grouping) {
    own <- label_inputs(design, grouping$labels)
    length(inputs) > 0L && count(union(inputs, own)) == count(inputs)
  }, groupings)
  if (length(groupings) == 0L) {
    return(list(re_form = NA))
  }
  list(
    re_form = whole_groups(lapply(groupings, `[[`, "labels"), attr(included, "re_form")),
    inputs = label_inputs(design, unlist(lapply(groupings, `[[`, "labels")))
  )
}

# The variables along which a fit has a curve, or the one that `wrt` names.
curve_axes <- function(fit, wrt) {
  axes <- axis_variables(fit)
  if (length(axes) == 0L) {
    abort("The model has no curve or numeric variable.")
  }
  if (!is.null(wrt) && !(is.character(wrt) && length(wrt) == 1L && wrt %in% axes)) {
    abort("`wrt` must name one variable of a curve: ", code(axes), ".")
  }
  wrt %||% axes
}

check_names <- function(names, argument, known) {
  if (inherits(names, "formula")) names <- all.vars(names)
  if (!is.null(names) && (!is.character(names) || !all(names %in% known))) {
    abort(code(argument), " must name variables of the model: ", code(known), ".")
  }
  unique(names)
}

check_held <- function(at, known) {
  if (length(at) > 0L) {
    at <- if (is.atomic(at) || is.list(at)) as.list(at) else list(at)
    check_names(names(at) %||% NA, "at", known)
    if (!all(vapply(at, is.atomic, NA), lengths(at) > 0L) || anyNA(at, recursive = TRUE)) {
      abort("`at` must give each variable one or more values, none missing.")
    }
    at
  }
}
