# Which columns of the model frame, and which of the user's variables, the parts of a design read.

# Which random terms `re.form` keeps. Curves outside `( | )` terms are always kept. If a formula
# chose them, the attribute "effects" has a flag for each of a term's effects.
included_terms <- function(design, re_form) {
  random <- vapply(design$terms, `[[`, NA, "random")
  if (is.null(re_form)) {
    return(random | TRUE)
  }
  if (identical(re_form, NA)) {
    return(!random)
  }
  if (inherits(re_form, "whole_groups")) {
    chosen <- Reduce(`|`, lapply(re_form$groups, is_of_group, design = design), !random)
    return(with_effects(Map(`&`, effect_flags(included_terms(design, re_form$among)), chosen)))
  }
  side <- parse_side(one_sided(re_form, "re.form", "`~ (1 | g)`, or NA"))
  others <- setdiff(unlist(side$terms), names(side$bars))
  if (length(others) > 0L) {
    abort("`re.form` takes random terms, such as `~ (1 | g)`, but it has ", code(others), ".")
  }
  flags <- lapply(design$terms, function(term) rep(!term$random, max(length(term$columns), 1L)))
  for (bar in side$bars) {
    for (labels in bar$groups) flags <- Map(`|`, flags, named_effects(design, bar, labels))
  }
  structure(with_effects(flags), re_form = re_form)
}

with_effects <- function(flags) structure(vapply(flags, any, NA), effects = flags)

effect_flags <- function(included) attr(included, "effects") %||% as.list(included)

# A `re.form` for every term of these groups that the `re.form` `among` has.
whole_groups <- function(groups, among) {
  structure(list(groups = groups, among = among), class = "whole_groups")
}

is_of_group <- function(design, labels) {
  vapply(design$terms, function(term) {
    term$random && setequal(design$groupings[[term$group]]$labels, labels)
  }, NA)
}

# For each term, which of its effects a `bar` names in the group with these `labels`.
named_effects <- function(design, bar, labels) {
  group <- code(paste(labels, collapse = ":"))
  own <- is_of_group(design, labels)
  if (!any(own)) {
    abort("`re.form` names the group ", group, ", which the fit lacks.")
  }
  flags <- as.list(own & FALSE)
  for (wanted in c(if (bar$intercept) list(character()), bar$terms)) {
    curve <- if (length(wanted) == 1L) bar$curves[[wanted]]$label
    is_wanted <- function(effect) {
      if (!is.null(curve)) {
        return(is_curve_term(effect) && design$curves[[effect$curve]]$label == curve)
      }
      !is.null(effect[["labels"]]) && setequal(effect$labels, wanted)
    }
    found <- lapply(design$terms[own], function(term) {
      vapply(term$columns %||% list(term), is_wanted, NA)
    })
    if (!any(unlist(found))) {
      effect <- if (length(wanted) == 0L) "an intercept" else code(paste(wanted, collapse = ":"))
      abort("`re.form` names ", effect, " for ", group, ", which the fit lacks.")
    }
    flags[own] <- Map(`|`, flags[own], found)
  }
  flags
}

# The labels of the columns that the fixed effects, the offsets and the included terms read.
needed_labels <- function(design, included) {
  terms <- design$terms[included]
  products <- c(design$fixed, terms, unlist(lapply(terms, `[[`, "columns"), recursive = FALSE))
  gather <- function(items, name) unlist(lapply(items, `[[`, name))
  curves <- design$curves[unlist(lapply(products, curves_of))]
  variables <- c(gather(products, "variables"), gather(terms, "by"), gather(curves, "variable"))
  unique(c(
    gather(design$variables[variables], "label"),
    gather(design$groupings[gather(products, "group")], "labels"), design$offsets
  ))
}

# The labels that each of these fixed columns or random terms reads.
term_labels_read <- function(design, terms) {
  lapply(terms, function(term) {
    needed_labels(c(list(fixed = list(), terms = list(term), offsets = NULL), design), TRUE)
  })
}

label_inputs <- function(design, labels) {
  intersect(design$inputs, unlist(lapply(design$expressions[labels], all.vars)))
}

curve_arguments <- function(design) {
  vapply(design$curves, function(curve) design$variables[[curve$variable]]$label, "")
}

# The columns that the population's mean reads.
population_labels <- function(design) needed_labels(design, included_terms(design, NA))

model_inputs <- function(design) {
  label_inputs(design, needed_labels(design, included_terms(design, NULL)))
}
