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
  coding <- factor_coding(value, contrasts, label)
  list(names = paste0(name, coding$suffixes, recycle0 = TRUE), coding = coding)
}

# The `suffixes` of a factor's columns, and for each the `levels` where it has its `values`.
factor_coding <- function(value, contrasts, label) {
  treatment <- is.null(attr(value, "contrasts")) &&
    identical(unname(getOption("contrasts")[[1L + is.ordered(value)]]), "contr.treatment")
  # Indicators need no matrix, which would take the square of the levels.
  if (treatment || !contrasts || nlevels(value) == 1L) {
    own <- seq_len(nlevels(value) - contrasts) + contrasts
    return(list(suffixes = levels(value)[own], levels = own, values = rep(1, length(own))))
  }
  matrix <- evaluate(quote(stats::contrasts(value)), NULL, environment(), code(label))
  columns <- seq_len(ncol(matrix))
  levels <- lapply(columns, function(j) which(matrix[, j] != 0, useNames = FALSE))
  values <- lapply(columns, function(j) as.vector(matrix[levels[[j]], j]))
  list(suffixes = colnames(matrix) %||% columns, levels = levels, values = values)
}

# One column of a coding, at every one of `count` levels.
coded_column <- function(coding, pick, count) {
  replace(numeric(count), coding$levels[[pick]], coding$values[[pick]])
}

# The `levels` and `values` of the product of some factors' columns, among the cells with `codes`.
cell_contrast <- function(codings, picks, codes) {
  if (length(codings) == 1L) {
    return(list(levels = codings[[1L]]$levels[[picks]], values = codings[[1L]]$values[[picks]]))
  }
  contrast <- 1
  for (i in seq_along(codings)) {
    contrast <- contrast * coded_column(codings[[i]], picks[[i]], max(codes[, i]))[codes[, i]]
  }
  levels <- which(contrast != 0)
  list(levels = levels, values = contrast[levels])
}

max_fixed_effects <- 5000L

# The numeric variable for one of a label's choices.
chosen_variable <- function(builder, label, choices, pick) {
  if (is.null(choices$coding)) {
    return(variable_index(builder, label, column = if (length(choices$names) > 1L) pick))
  }
  levels <- levels(as_groups(builder$frame[[label]], label))
  coding <- coded_column(choices$coding, pick, length(levels))
  coding <- structure(coding, names = levels, keys = attr(levels, "keys"))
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
  # Unpenalised functions that have no column must come from their curves; otherwise one does.
  candidates <- which(labels %in% names(unpenalised))
  special <- candidates[!(labels[candidates] %in% names(builder$frame))]
  if (length(special) == 0L) special <- candidates[which.min(candidates)]
  common <- Reduce(function(one, other) Map(c, one, other), unpenalised[labels[special]])
  if (any(grouped)) {
    common$group <- grouping_index(builder, labels[grouped])
    codes <- cell_codes(builder$groupings[[common$group]])
  }
  picks <- arrayInd(seq_len(prod(counts)), c(counts, 1L))
  names <- lapply(seq_along(labels), function(i) choices[[i]]$names[picks[, i]])
  names <- if (length(labels) == 0L) "(Intercept)" else do.call(paste, c(names, sep = ":"))
  codings <- lapply(choices[grouped], `[[`, "coding")
  numeric <- which(!grouped & !(seq_along(labels) %in% special))
  lapply(seq_len(nrow(picks)), function(row) {
    column <- c(common, list(labels = labels))
    for (i in numeric) {
      index <- chosen_variable(builder, labels[[i]], choices[[i]], picks[row, i])
      column$variables <- c(column$variables, index)
    }
    contrast <- if (any(grouped)) cell_contrast(codings, picks[row, which(grouped)], codes)
    c(column, contrast, name = names[[row]])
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
