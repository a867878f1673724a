# Which columns of the model frame, and which of the user's variables, the parts of a design read.

# Which random terms `re.form` keeps. Curves outside `( | )` terms are always kept.
included_terms <- function(design, re_form) {
  random <- vapply(design$terms, `[[`, NA, "random")
  if (is.null(re_form)) {
    return(random | TRUE)
  }
  if (identical(re_form, NA)) {
    return(!random)
  }
  bars <- parse_side(one_sided(re_form, "re.form", "`~ (1 | g)`, or NA"))$bars
  groups <- unlist(lapply(bars, `[[`, "groups"), recursive = FALSE)
  matches <- function(labels) {
    vapply(design$terms, function(term) {
      term$random && setequal(design$groupings[[term$group]]$labels, labels)
    }, NA)
  }
  kept <- !random
  for (labels in groups) {
    if (!any(matches(labels))) {
      group <- paste(labels, collapse = ":")
      abort("`re.form` names the group ", code(group), ", which the fit lacks.")
    }
    kept <- kept | matches(labels)
  }
  kept
}

# The labels of the columns that the fixed effects, the offsets and the included terms read.
needed_labels <- function(design, included) {
  terms <- design$terms[included]
  products <- c(design$fixed, terms, unlist(lapply(terms, `[[`, "columns"), recursive = FALSE))
  gather <- function(items, name) unlist(lapply(items, `[[`, name))
  curves <- design$curves[gather(products, "curve")]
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
