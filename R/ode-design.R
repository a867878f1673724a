# Which columns of the data have which role in an `odespline`.

# The `expressions` for the model frame, and the labels of the columns with each role. `observe` is
# a label or a vector h, and each of `initial` a label or an amount.
ode_design <- function(formula, system, observe, outputs, initial, series, residual, covariates) {
  time <- formula[[3L]]
  if (identical(time, quote(.)) || length(all.vars(time)) == 0L ||
    head_of(time) %in% c("+", "-", "*", "/", ":", "|", "^", "spl", "pspl", "offset")) {
    abort(
      "`formula` must be `response ~ time`, since the system supplies the whole mean. ",
      "Put any arithmetic on the time inside `I()`."
    )
  }
  initial <- check_initial(initial, system, columns = TRUE)
  by_row <- vapply(initial, inherits, NA, "formula")
  columns <- c(
    list(response = formula[[2L]], time = time),
    observe = if (inherits(observe, "formula")) column_named(observe, "observe"),
    series = if (!is.null(series)) column_named(series, "series")
  )
  amounts <- lapply(initial[by_row], column_named, "initial")
  initial[by_row] <- lapply(amounts, label_of)
  design <- lapply(columns, label_of)
  design$outputs <- check_outputs(observe, outputs, system)
  design$observe <- design[["observe"]] %||% design$outputs$vectors[, 1L]
  design$logarithm <- logarithm_scale(formula[[2L]])
  design$errors <- check_ode_residual(residual, design)
  design$covariates <- check_covariates(covariates)
  expressions <- c(
    columns, amounts, design$errors$expressions,
    unlist(lapply(design$covariates, `[[`, "expressions"))
  )
  names(expressions) <- vapply(expressions, label_of, "")
  c(design, list(initial = initial, expressions = expressions[!duplicated(names(expressions))]))
}

# A list by species. For a fit it may hold formulas that name `columns`, and NA.
check_initial <- function(initial, system, columns = FALSE) {
  if (!is.list(initial) || length(initial) == 0L) {
    initial <- as.list(initial)
  }
  open <- function(value) inherits(value, "formula") || identical(is.na(value), TRUE)
  checked <- replace(initial, columns & vapply(initial, open, NA), 0)
  check_named_numbers(checked, "initial", system$states, "species")
  initial
}

column_named <- function(value, name) {
  if (!inherits(value, "formula") || length(value) != 2L ||
    head_of(value[[2L]]) %in% c("+", "|", ":")) {
    abort(
      code(name), " must name one column, as in `~ column`.",
      if (name == "series") " For combinations write `~ interaction(id, period)`."
    )
  }
  value[[2L]]
}

# The columns that hold initial amounts and covariates.
series_labels <- function(design) {
  covariates <- lapply(design$covariates, `[[`, "labels")
  unique(unlist(c(Filter(is.character, design$initial), covariates), use.names = FALSE))
}

# The initial amounts that the columns of `frame` give, by species.
initial_columns <- function(design, frame) {
  labels <- Filter(function(label) is.character(label) && label %in% names(frame), design$initial)
  lapply(labels, numeric_column, frame = frame)
}
