# The predicted random effects, and the variances of their errors.

#' @rdname mixspline-methods
#' @export
ranef.mixspline <- function(object, condVar = FALSE, ...) { # nolint: object_name_linter.
  check_dots_empty("ranef()", ...)
  terms <- check_fit(object)$effects
  tables <- list()
  for (term in terms) {
    values <- t(term$effects)
    dimnames(values) <- list(cell_names(object$design$groupings[[term$group]]), term$columns)
    tables[[term$label]] <- cbind(tables[[term$label]], values)
  }
  tables <- lapply(tables, as.data.frame)
  if (!check_flag(condVar, "condVar")) {
    return(tables)
  }
  errors <- if (length(terms) > 0L) call_mixed(rust_prediction_errors, fitted_mixed_problem(object))
  errors <- Map(function(term, values) {
    array(values, c(nrow(term$effects), dim(term$effects)))
  }, terms, errors)
  labels <- vapply(terms, `[[`, "", "label")
  for (label in names(tables)) {
    # As in lme4, a grouping with several terms has a list of arrays.
    own <- errors[labels == label]
    names(own) <- lapply(terms[labels == label], function(term) toString(term$columns))
    if (length(own) == 1L) own <- own[[1L]]
    tables[[label]] <- structure(tables[[label]], postVar = own)
  }
  structure(tables, class = c("mixspline_effects", "ranef.mer"))
}

#' @export
print.mixspline_effects <- function(x, ...) {
  print(unclass(x), ...)
  invisible(x)
}

#' @export
as.data.frame.mixspline_effects <- function(x, row.names = NULL, # nolint: object_name_linter.
                                            optional = FALSE, ...) {
  table <- effect_table(x)
  in_order <- function(values) factor(values, unique(values))
  columns <- list(
    grpvar = table$group, term = in_order(table$term), grp = in_order(table$level),
    condval = table$estimate, condsd = table$std.error
  )
  as.data.frame(columns, row.names, optional, ...)
}

# A row for each effect of a result of `ranef()`.
effect_table <- function(effects) {
  table <- function(effects) {
    arrays <- attr(effects, "postVar")
    variances <- lapply(if (is.array(arrays)) list(arrays) else arrays, function(array) {
      lapply(seq_len(nrow(array)), function(i) array[i, i, ])
    })
    estimate <- as.double(unlist(effects))
    data.frame(
      level = rownames(effects)[row(effects)], term = names(effects)[col(effects)],
      estimate = estimate, std.error = sqrt(unname(unlist(variances)) %||% (NA * estimate))
    )
  }
  tables <- lapply(effects, table)
  stack_tables(if (length(tables) > 0L) tables else list(none = table(data.frame())), "group")
}
