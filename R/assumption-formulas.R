# The remedies that change the right side of the formula.

new_side <- function(side) list(formula = call("~", quote(.), side))

# The side with `change` applied to each of its curves and bars.
with_parts <- function(side, change) {
  head <- head_of(side)
  if (head %in% c(curve_constructors, "|", "||")) {
    return(change(side))
  }
  if (head %in% c("+", "-", "*", ":", "/", "^", "(")) {
    for (i in seq_along(side)[-1L]) side[[i]] <- with_parts(side[[i]], change)
  }
  side
}

# The call of the curve of a term, as the formula has it.
curve_call <- function(fit, index) {
  curves <- parse_side(fit$formula[[3L]])$curves
  str2lang(curves[[fit$design$terms[[index]]$curve]]$text)
}

# With its arguments named, but for the variable.
named_call <- function(curve) {
  if (length(curve) == 2L) {
    return(curve)
  }
  curve <- match.call(get(head_of(curve), topenv()), curve)
  names(curve)[[2L]] <- ""
  curve
}

# A smoothness that was given would hold the curve back.
adaptive_call <- function(curve) {
  curve <- named_call(curve)
  if (length(curve) > 2L) curve <- curve[!(names(curve) %in% c("lambda", "df"))]
  curve$adaptive <- TRUE
  curve
}

adaptive_remedy <- function(fit, index) {
  side <- fit$formula[[3L]]
  if (head_of(side) %in% curve_constructors) {
    return(new_side(adaptive_call(side)))
  }
  old <- curve_call(fit, index)
  if (any(vapply(fit$design$terms, is_surface_term, NA))) {
    return(new_side(replaced_outside_surfaces(side, old, adaptive_call(old))))
  }
  new_side(with_parts(side, function(part) if (identical(part, old)) adaptive_call(part) else part))
}

# The side written out term by term, since a margin cannot be adaptive.
replaced_outside_surfaces <- function(side, old, new) {
  parts <- expand_terms(side)
  curves <- names(Filter(calls_curve, parts$expressions))
  parts$expressions[[label_of(new)]] <- new
  terms <- lapply(parts$terms, function(term) {
    replace(term, term == label_of(old) & sum(term %in% curves) == 1L, label_of(new))
  })
  joined_call(c(if (!parts$intercept) 0, term_calls(parts, terms)), "+")
}

# The expression of each of these `terms`, and then of the offsets among the `parts` of a side.
term_calls <- function(parts, terms) {
  lapply(c(terms, as.list(parts$offsets)), function(term) {
    expr <- joined_call(unname(parts$expressions[term]), ":")
    if (head_of(expr) %in% c("|", "||")) call("(", expr) else expr
  })
}

# The levels' whole curves take the place of a common one and departures from it.
roughness_remedy <- function(fit, index) {
  labels <- fit$design$groupings[[fit$design$terms[[index]]$group]]$labels
  old <- curve_call(fit, index)
  new <- named_call(old)
  groups <- unname(fit$design$expressions[labels])
  crossed <- as.call(c(quote(interaction), groups, drop = TRUE))
  new$by <- if (length(groups) == 1L) groups[[1L]] else crossed
  parts <- expand_terms(fit$formula[[3L]])
  replaced <- function(term) label_of(old) %in% term && all(term %in% c(label_of(old), labels))
  # `by` brings the effects of its own levels.
  implied <- function(term) length(groups) > 1L && all(term %in% labels)
  terms <- term_calls(parts, Filter(function(term) !replaced(term) && !implied(term), parts$terms))
  is_fixed <- vapply(terms, head_of, "") != "("
  new_side(joined_call(c(if (!parts$intercept) 0, terms[is_fixed], new, terms[!is_fixed]), "+"))
}

# The first bar of the subjects gets the slope or the curve.
subject_remedy <- function(fit, course, curved) {
  slope <- label_term(fit, course$label)
  added <- if (curved) call("spl", fit$design$expressions[[course$label]]) else slope
  bars <- parse_side(fit$formula[[3L]])$bars
  own <- Filter(function(bar) any(vapply(bar$groups, setequal, NA, course$series)), bars)
  has_slope <- vapply(own, function(bar) course$label %in% unlist(bar$terms), NA)
  old <- names(own)[[which.max(has_slope)]]
  new_side(with_parts(fit$formula[[3L]], function(part) {
    if (label_of(part) == old) {
      is_within <- identical(part[[2L]], 1) || identical(part[[2L]], slope)
      part[[2L]] <- if (is_within) added else call("+", part[[2L]], added)
    }
    part
  }))
}
