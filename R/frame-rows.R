# The rows of a frame, and the values of its columns.

as_frame <- function(columns, row_names) {
  attributes(columns) <- list(names = names(columns), row.names = row_names, class = "data.frame")
  columns
}

has_columns <- function(value) is.matrix(value) && dim(value)[[2L]] > 1L

take_rows <- function(column, rows) {
  if (length(dim(column)) == 2L) column[rows, , drop = FALSE] else column[rows]
}

with_row_names <- function(values, names) {
  if (is.matrix(values)) dimnames(values) <- list(names, NULL) else names(values) <- names
  values
}

frame_rows <- function(frame, rows) {
  as_frame(lapply(frame, take_rows, rows), attr(frame, "row.names")[rows])
}

# The rows that count: those of positive weight.
active_rows <- function(frame) {
  weights <- .subset2(frame, "(weights)")
  if (!is.null(weights) && min(weights) == 0) which(weights > 0)
}

# The same as positions, even if all rows count.
active_places <- function(frame) active_rows(frame) %||% seq_len(nrow(frame))

active_frame <- function(frame) {
  rows <- active_rows(frame)
  if (is.null(rows)) frame else frame_rows(frame, rows)
}

active_values <- function(fit, values) {
  rows <- active_rows(fit$model)
  if (is.null(rows)) values else values[rows]
}

# One numeric column of a frame, as plain doubles.
numeric_column <- function(frame, label) {
  value <- .subset2(frame, label)
  if (is.double(value) && is.null(attributes(value)) && rust_first_infinite(value) == 0) {
    return(value)
  }
  value <- check_variable(value, label, row.names(frame))
  if (!is.null(dim(value))) {
    if (NCOL(value) != 1L) {
      abort(code(label), " must be one column, but it has ", NCOL(value), ".")
    }
    value <- as.vector(value)
  }
  value
}

with_response <- function(frame, y) {
  columns <- unclass(frame)
  columns[[1L]] <- y
  class(columns) <- "data.frame"
  columns
}

# At most `most` of the numbers 1 to `count`, evenly spread, both ends included.
spread_rows <- function(count, most) {
  if (count <= most) seq_len(count) else round(seq(1, count, length.out = most))
}

# Numbers with the class of `model`, which may hold dates or times.
like_variable <- function(values, model) {
  if (inherits(model, time_classes)) {
    attributes(values) <- attributes(unname(model[1L]))
  }
  values
}

# A number for each of `count` rows, shared by those that agree in all the `columns`.
distinct_rows <- function(columns, count) {
  cell <- rep.int(1L, count)
  for (column in columns) {
    column <- as.matrix(unclass(column))
    for (j in seq_len(ncol(column))) {
      keys <- cell + as.double(max(cell)) * (match(column[, j], column[, j]) - 1)
      cell <- match(keys, unique(keys))
    }
  }
  cell
}
