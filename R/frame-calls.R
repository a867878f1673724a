# Columns that a call computes. One that reads a whole column, as `x - mean(x)` does, keeps what it
# read, so that it can be computed for any rows. Where that fails, new data are refused.

# The variables that an expression reads. Unlike `all.vars()`, `d$x` does not read `x`.
variables_of <- function(expr) {
  if (!is.call(expr) || !any(c("$", "@") %in% all.names(expr))) {
    return(all.vars(expr))
  }
  parts <- if (head_of(expr) %in% c("$", "@")) list(expr[[2L]]) else as.list(expr)[-1L]
  unique(as.character(unlist(lapply(parts, variables_of))))
}

elementwise_functions <- c(
  "(", "I", "offset", "cbind", "+", "-", "*", "/", "^", "%%", "%/%", "<", "<=", ">", ">=", "==",
  "!=", "abs", "sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos", "pi"
)

is_elementwise <- function(expr, inputs) all(all.names(expr) %in% c(inputs, elementwise_functions))

# Calls whose arguments are not values.
is_quoting <- function(expr) head_of(expr) %in% c("function", "~", "quote", "$", "@", "::")

# The expression that gives a `column` for new data. One that would read no input is left as it is.
frozen_expression <- function(expr, column, inputs, data, env) {
  # A list may hold constants beside its columns.
  constants <- setdiff(intersect(variables_of(expr), names(data)), inputs)
  if (length(constants) > 0L) {
    expr <- do.call(substitute, list(expr, Filter(is.atomic, as.list(data)[constants])))
  }
  if (is_elementwise(expr, inputs) && !inherits(column, "difftime")) {
    return(expr)
  }
  frozen <- frozen_call(expr, column, function(part) value_or_null(part, data, env))
  if (any(all.vars(frozen) %in% inputs)) frozen else expr
}

# `expr`, which gave `value`, with each summary in it replaced by its result. `compute` gives NULL
# for a part that has no value of its own.
frozen_call <- function(expr, value, compute) {
  for (i in seq_along(expr)[-1L][!is_quoting(expr)]) {
    part <- if (is.call(expr[[i]]) && length(all.vars(expr[[i]])) > 0L) compute(expr[[i]])
    if (is.null(part) || !is.atomic(part)) next
    expr[[i]] <- if (NROW(part) == NROW(value)) frozen_call(expr[[i]], part, compute) else part
  }
  prediction_call(expr, value)
}

prediction_call <- function(expr, value) {
  if (identical(expr[[1L]], quote(base::scale))) expr[[1L]] <- quote(scale)
  if (inherits(value, "difftime") && head_of(expr) %in% c("-", "difftime")) {
    # R chooses the units of a time difference from its smallest value.
    return(call("units<-", expr, units(value)))
  }
  stats::makepredictcall(value, expr)
}

# Whether a column of the fit's frame depends on nothing but its own row.
is_rowwise <- function(fit, label) {
  expr <- fit$design$expressions[[label]]
  inputs <- label_inputs(fit$design, label)
  if (!is.call(expr) || length(inputs) > 0L && is_elementwise(expr, inputs)) {
    return(TRUE)
  }
  length(inputs) > 0L && all(inputs %in% names(fit$model)) && is_reproduced(fit, label, inputs)
}

# The column is computed again for single rows, the extreme ones among them, and for a few together.
is_reproduced <- function(fit, label, inputs) {
  data <- unclass(fit$model)[inputs]
  count <- nrow(fit$model)
  extremes <- lapply(Filter(has_keys, data), function(x) c(which.min(x), which.max(x)))
  singles <- unique(c(spread_rows(count, 3L), (unlist(extremes) - 1L) %% count + 1L))
  trials <- c(as.list(singles), list(rev(spread_rows(count, 40L)[-1L])))
  column <- fit$model[[label]]
  stored <- lapply(trials, function(rows) as.vector(unclass(take_rows(column, rows))))
  tolerance <- if (is.double(column)) 1e-7 * max(abs(unlist(stored)), na.rm = TRUE) else 0
  agrees <- Map(trials, stored, f = function(rows, stored) {
    again <- tryCatch(
      suppressWarnings(computed_column(fit, label, lapply(data, take_rows, rows))),
      error = function(error) NULL
    )
    if (is.factor(column) && is.factor(again)) again <- match_levels(again, levels(column))
    if (!is.null(again)) is_close(as.vector(as_column(again, label)), stored, tolerance)
  })
  any(unlist(agrees)) && all(unlist(agrees))
}

# A call such as `relevel(factor(g), "b")` needs its levels, so if it fails, a row of each is added.
computed_column <- function(fit, label, data) {
  compute <- function(data) {
    evaluate_column(fit$design$expressions[[label]], data, environment(fit$formula))
  }
  column <- fit$model[[label]]
  if (!is.factor(column)) {
    return(compute(data))
  }
  tryCatch(compute(data), error = function(error) {
    inputs <- label_inputs(fit$design, label)
    rows <- seq_len(NROW(data[[inputs[[1L]]]]))
    examples <- lapply(unclass(fit$model)[inputs], take_rows, !duplicated(column))
    data[inputs] <- Map(c, data[inputs], examples)
    compute(data)[rows]
  })
}

is_close <- function(new, old, tolerance) {
  length(new) == length(old) &&
    isTRUE(all(if (is.numeric(new) && is.numeric(old)) abs(new - old) <= tolerance else new == old))
}

value_or_null <- function(expr, data, env) {
  tryCatch(suppressWarnings(evaluate_column(expr, data, env)), error = function(error) NULL)
}

# `factor(x)` of numbers or times keeps them as the keys of its levels.
evaluate_column <- function(expr, data, env) {
  if (!(head_of(expr) %in% c("factor", "as.factor") && length(expr) == 2L)) {
    return(eval(expr, data, env))
  }
  value <- eval(expr[[2L]], data, env)
  if (has_keys(value)) as_groups(value, label_of(expr)) else eval(call(head_of(expr), value), env)
}

refuse_whole_column <- function(label, task, remedy) {
  abort(
    code(label), " is not computed from each row of the data alone, so it has no ", task, ". ",
    "Make it a column of `data` and fit again", remedy, "."
  )
}
