# The model frame: a column for each variable's label, after `subset` and `na.action`.
#
# Columns keep their class, and are the fit's own copies. The data's own
# variables that appear only inside calls, such as `x` in `log(x)`, follow as further columns,
# so that derivatives and plots can vary them.

check_data <- function(data, name = "data") {
  if (is.matrix(data) && !is.null(colnames(data))) {
    return(as.data.frame(data))
  }
  if (!is.null(data) && !is.list(data) && !is.environment(data)) {
    abort(code(name), " must be a data frame or a list.")
  }
  data
}

# Row names in R's internal form, which is compact when they are 1 to n.
row_names_of <- function(data, nrows) {
  own <- if (inherits(data, "data.frame")) .row_names_info(data, 0L)
  if (!is.null(own) && .row_names_info(data, 2L) == nrows) own else .set_row_names(nrows)
}

evaluate_columns <- function(expressions, data, env) {
  columns <- expressions
  # Most are columns of the data, which need no evaluation. So is the response of `own_rows()`.
  response <- if (inherits(data, "own_rows")) names(expressions)[[1L]]
  for (label in names(expressions)) {
    stored <- is.list(data) && (is.symbol(expressions[[label]]) || identical(label, response))
    value <- (if (stored) .subset2(data, label)) %||%
      reported(evaluate_column(expressions[[label]], data, env), code(label))
    columns[[label]] <- as_column(value, label)
  }
  columns
}

as_column <- function(value, label) {
  if (is.object(value)) {
    if (inherits(value, "POSIXlt")) value <- as.POSIXct(value)
    if (is.data.frame(value)) value <- as.matrix(value)
  }
  if (is.null(value) || !is.atomic(value) || is.raw(value) || length(dim(value)) > 2L) {
    abort(code(label), " must be a vector, but it has class ", code(class(value)[[1L]]), ".")
  }
  value
}

check_lengths <- function(columns, nrows, reference) {
  for (label in names(columns)) {
    if (NROW(columns[[label]]) != nrows) {
      abort(
        code(label), " has ", NROW(columns[[label]]), " values, but ",
        reference, " has ", nrows, "."
      )
    }
  }
}

selected_rows <- function(subset, frame) {
  if (is.logical(subset) && length(subset) == nrow(frame)) {
    return(which(subset))
  }
  rows <- if (is.character(subset)) {
    match(subset, row.names(frame))
  } else if (is.numeric(subset) && isTRUE(all(subset >= 0) | all(subset <= 0))) {
    seq_len(nrow(frame))[subset]
  }
  if (is.null(rows) || anyNA(rows)) {
    abort("`subset` must be a logical value for each row, or the numbers or names of rows.")
  }
  rows
}

# Applies `na_action` to the `checked` columns, and carries the others along.
without_missing <- function(frame, checked, na_action) {
  incomplete <- checked[vapply(unclass(frame)[checked], anyNA, NA)]
  if (length(incomplete) == 0L) {
    return(frame)
  }
  part <- as_frame(c(unclass(frame)[checked], list(`(row)` = seq_len(nrow(frame)))),
    row_names = attr(frame, "row.names")
  )
  part <- evaluate(quote(match.fun(na_action)(part)), NULL, environment(),
    what = paste0("`na.action` on the missing values of ", code(incomplete))
  )
  if (!is.data.frame(part) || anyNA(part, recursive = TRUE)) {
    abort(code(incomplete), " has missing values, which `na.action` must remove.")
  }
  if (nrow(part) == 0L) {
    abort("No row is complete: there are missing values in ", code(incomplete), ".")
  }
  frame <- frame_rows(frame, part[["(row)"]])
  frame[checked] <- part[checked]
  structure(frame, na.action = attr(part, "na.action"))
}

check_weights <- function(weights) {
  if (is.function(weights) || inherits(weights, "family")) {
    abort("`weights` must be numeric. A family needs its name, as in `family = poisson()`.")
  }
  weights <- check_variable(weights, "weights")
  if (!is.null(dim(weights)) && NCOL(weights) != 1L) {
    abort("`weights` must be a vector.")
  }
  if (any(weights < 0, na.rm = TRUE)) {
    abort("`weights` is negative in row ", which(weights < 0)[[1L]], ".")
  }
  largest <- max(weights, 0, na.rm = TRUE)
  if (largest > 1e100 || (largest > 0 && largest < 1e-100)) {
    abort(
      "The largest of `weights` is ", format(largest), ", but it must be between 1e-100 and ",
      "1e100. ",
      "Divide them by a constant, which does not change the fitted values.",
      class = "limit"
    )
  }
  as.vector(weights)
}

# data.table sorts and changes columns in place, so a fit may not share them.
copied <- function(columns) {
  for (i in seq_along(columns)) {
    column <- columns[[i]]
    is_long <- length(column) > 1e5 && is.double(column) && is.null(attributes(column))
    columns[[i]] <- if (is_long) from_rust(rust_copy(column)) else column[]
  }
  columns
}

# The first of `columns` is the response. Those of a matrix response may have missing values.
# If there are `series`, each row's place in its own is noted before any row is dropped.
assemble_frame <- function(columns, row_names, weights, subset, na_action, extra = NULL,
                           series = NULL) {
  if (!is.null(weights)) {
    columns[["(weights)"]] <- check_weights(weights)
  }
  nrows <- NROW(columns[[1L]])
  check_lengths(columns[-1L], nrows, code(names(columns)[[1L]]))
  whole <- c(columns, extra)
  frame <- whole <- as_frame(if (is.null(subset)) copied(whole) else whole, row_names)
  rows <- if (!is.null(subset)) selected_rows(subset, frame)
  if (!is.null(rows)) {
    frame <- frame_rows(frame, rows)
    nrows <- length(rows)
  }
  if (nrows == 0L) {
    abort("There are no rows to fit.")
  }
  if (!is.null(series)) frame[["(occasion)"]] <- selected_occasions(whole[series], rows)
  if (anyNA(columns, recursive = TRUE)) {
    checked <- if (has_columns(columns[[1L]])) names(columns)[-1L] else names(columns)
    frame <- without_missing(frame, checked, na_action)
  }
  if (!is.null(weights) && !any(frame[["(weights)"]] > 0)) {
    abort("`weights` is zero in every row.")
  }
  frame
}

# A `subset` that keeps the rows in their order leaves gaps.
selected_occasions <- function(series, rows) {
  if (is.null(rows)) {
    return(occasions(series))
  }
  reordered <- is.unsorted(rows, strictly = TRUE)
  if (reordered) occasions(frame_rows(series, rows)) else occasions(series)[rows]
}

# Returns the `frame`, the `expressions` that give its columns for new data, and the `inputs`:
# the names in them that stand for a value in each row.
model_frame <- function(expressions, data, env, weights, subset, na_action, series = NULL) {
  columns <- evaluate_columns(expressions, data, env)
  nrows <- NROW(columns[[1L]])
  is_call <- vapply(expressions, is.call, NA)
  inputs <- names(expressions)[!is_call]
  extra <- list()
  for (label in names(expressions)[is_call]) {
    found <- row_variables(setdiff(variables_of(expressions[[label]]), inputs), data, env, nrows)
    extra <- c(extra, found)
    inputs <- c(inputs, names(found))
    expressions[[label]] <-
      frozen_expression(expressions[[label]], columns[[label]], inputs, data, env)
  }
  if (!is.null(series) && inherits(data, "own_rows") && !is.null(data[["(occasion)"]])) {
    extra[["(occasion)"]] <- data[["(occasion)"]]
    series <- NULL
  }
  names <- row_names_of(data, nrows)
  frame <- assemble_frame(columns, names, weights, subset, na_action, extra, series)
  list(frame = frame, expressions = expressions, inputs = inputs, na_action = na_action)
}

# Those of the variables with these `names` that have a value for each row.
row_variables <- function(names, data, env, nrows) {
  values <- lapply(stats::setNames(nm = names), function(name) {
    value <- data[[name]] %||% get0(name, env)
    if (inherits(value, "POSIXlt")) as.POSIXct(value) else value
  })
  Filter(function(value) is.atomic(value) && NROW(value) == nrows, values)
}
