# The columns of fixed and random terms, coded and named as by `model.matrix()`.

# The choices that one label offers to a term's columns: their `names`, and a factor's `coding`.
column_choices <- function(builder, label, contrasts) {
  value <- builder$frame[[label]]
  name <- shown(label, builder)
  if (!is_categorical(value)) {
    suffixes <- if (NCOL(value) > 1L) colnames(value) %||% seq_len(ncol(value))
    return(list(names = paste0(name, suffixes)))
  }
  value <- as_groups(value, label)
  if (nlevels(value) > max_fixed_effects) {
    abort(
      code(label), " has ", nlevels(value), " levels, but the limit for fixed effects is ",
      max_fixed_effects, ". Make it random, as in `(1 | g)`.",
      class = "limit"
    )
  }
  coding <- if (nlevels(value) == 1L) {
    matrix(1, 1L, as.integer(!contrasts), dimnames = list(NULL, levels(value)[!contrasts]))
  } else {
    evaluate(quote(stats::contrasts(value, contrasts)), NULL, environment(), code(label))
  }
  suffixes <- colnames(coding) %||% seq_len(ncol(coding))
  list(names = paste0(name, suffixes, recycle0 = TRUE), coding = coding)
}

max_fixed_effects <- 5000L

# The numeric variable for one of a label's choices.
chosen_variable <- function(builder, label, choices, pick) {
  if (is.null(choices$coding)) {
    return(variable_index(builder, label, column = if (length(choices$names) > 1L) pick))
  }
  levels <- levels(as_groups(builder$frame[[label]], label))
  coding <- structure(choices$coding[, pick], names = levels, keys = attr(levels, "keys"))
  variable_index(builder, label, coding = coding)
}

# The columns of one term, named and ordered as by `model.matrix()`. `contrasts` names the
# factors that are coded by contrasts. `unpenalised` maps labels to curves' unpenalised functions.
# In a random term, factors become numeric variables, since the group is the term's own.
term_columns <- function(builder, labels, contrasts, unpenalised, random = FALSE) {
  choices <- lapply(labels, function(label) column_choices(builder, label, label %in% contrasts))
  counts <- vapply(choices, function(choice) length(choice$names), 0L)
  if (prod(counts) > max_fixed_effects) {
    abort(
      code(paste(labels, collapse = ":")), " has ", prod(counts), " columns, but the limit is ",
      max_fixed_effects, ". Make it random, as in `(1 | g)`.",
      class = "limit"
    )
  }
  grouped <- !random & !vapply(choices, function(choice) is.null(choice$coding), NA)
  # A product holds at most one unpenalised function; one that has no column must be that one.
  candidates <- which(labels %in% names(unpenalised))
  special <- candidates[which.min(labels[candidates] %in% names(builder$frame))]
  common <- if (length(special) > 0L) unpenalised[[labels[[special]]]]
  if (any(grouped)) {
    common$group <- grouping_index(builder, labels[grouped])
    codes <- cell_codes(builder$groupings[[common$group]])
  }
  picks <- arrayInd(seq_len(prod(counts)), c(counts, 1L))
  lapply(seq_len(nrow(picks)), function(row) {
    column <- c(common, list(labels = labels))
    contrast <- 1
    name <- NULL
    for (i in seq_along(labels)) {
      pick <- picks[row, i]
      name <- c(name, choices[[i]]$names[[pick]])
      coding <- choices[[i]]$coding
      if (grouped[[i]]) {
        contrast <- contrast * coding[codes[, sum(grouped[seq_len(i)])], pick]
      } else if (!(i %in% special)) {
        index <- chosen_variable(builder, labels[[i]], choices[[i]], pick)
        column$variables <- c(column$variables, index)
      }
    }
    if (any(grouped)) {
      column$levels <- which(contrast != 0, useNames = FALSE)
      column$values <- as.vector(contrast[column$levels])
    }
    column$name <- if (is.null(name)) "(Intercept)" else paste(name, collapse = ":")
    column
  })
}

# The columns of each term. A factor is coded by contrasts if an earlier term spans the rest of
# its own; without an intercept, the first factor alone supplies the constant.
columns_by_term <- function(builder, terms, unpenalised, random = FALSE) {
  categorical <- lapply(terms, function(term) {
    term[vapply(term, function(label) is_categorical(builder$frame[[label]]), NA)]
  })
  lapply(seq_along(terms), function(j) {
    spanned <- function(factor) {
      rest <- setdiff(terms[[j]], factor)
      any(vapply(seq_len(j - 1L), function(i) {
        all(rest %in% terms[[i]]) && all(setdiff(terms[[i]], categorical[[i]]) %in% rest)
      }, NA))
    }
    contrasts <- categorical[[j]][vapply(categorical[[j]], spanned, NA)]
    term_columns(builder, terms[[j]], contrasts, unpenalised, random)
  })
}
