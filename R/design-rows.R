# Applies a design to the rows of a frame, giving the plain vectors that the solvers read.

refuse_unknown_level <- function(frame, labels, row) {
  values <- vapply(labels, function(label) as.character(frame[[label]][row]), "")
  abort(
    code(paste(labels, collapse = ":")), " has the level ",
    encodeString(paste(values, collapse = ":"), quote = "\""), ", which the fit has not seen."
  )
}

coding_places <- function(variable, frame) {
  levels <- structure(names(variable$coding), keys = attr(variable$coding, "keys"))
  match_levels(frame[[variable$label]], levels)
}

variable_values <- function(variable, frame) {
  if (!is.null(variable$coding)) {
    codes <- coding_places(variable, frame)
    if (anyNA(codes)) refuse_unknown_level(frame, variable$label, which(is.na(codes))[[1L]])
    return(as.vector(variable$coding)[codes])
  }
  if (is.null(variable$column)) {
    return(numeric_column(frame, variable$label))
  }
  values <- check_variable(frame[[variable$label]], variable$label, row.names(frame))
  if (NCOL(values) < variable$column) {
    abort(code(variable$label), " has fewer columns than it had in the fit.")
  }
  values[, variable$column]
}

# Cell numbers. Levels that the fit has not seen are numbered after its own.
grouping_codes <- function(grouping, frame) {
  columns <- unclass(frame)[grouping$labels]
  keys <- cell_keys(Map(match_levels, columns, grouping$values), grouping)
  codes <- if (length(columns) == 1L) keys else match(keys, grouping$cells)
  if (anyNA(codes)) {
    unseen <- which(is.na(codes))
    if (grouping$closed) refuse_unknown_level(frame, grouping$labels, unseen[[1L]])
    others <- as_frame(lapply(columns, take_rows, unseen), .set_row_names(length(unseen)))
    codes[unseen] <- length(grouping$cells) + combinations(others)
  }
  codes
}

# Whether each row has only levels that the mean can take. Those that occur only with a weight of
# zero are not among them.
has_fitted_levels <- function(design, frame) {
  known <- rep(TRUE, nrow(frame))
  for (variable in design$variables) {
    if (!is.null(variable$coding) && variable$label %in% names(frame)) {
      known <- known & !is.na(coding_places(variable, frame))
    }
  }
  for (grouping in design$groupings) {
    if (grouping$closed && all(grouping$labels %in% names(frame))) {
      codes <- grouping_codes(replace(grouping, "closed", FALSE), frame)
      known <- known & codes <= length(grouping$cells)
    }
  }
  known
}

# Variables and groupings whose columns the frame lacks belong to terms that are left out.
design_rows <- function(design, frame) {
  nrows <- .row_names_info(frame, 2L)
  list(
    nrows = nrows,
    variables = lapply(design$variables, function(variable) {
      absent <- is.null(.subset2(frame, variable$label))
      if (absent) numeric(nrows) else variable_values(variable, frame)
    }),
    groups = lapply(design$groupings, function(grouping) {
      present <- all(grouping$labels %in% names(frame))
      if (present) grouping_codes(grouping, frame) else rep(1L, nrows)
    })
  )
}

frame_offset <- function(design, frame) {
  offset <- NULL
  for (label in design$offsets) offset <- (offset %||% 0) + numeric_column(frame, label)
  offset
}

# The response less any offset: a vector, or a matrix of several responses.
frame_response <- function(design, frame) {
  y <- .subset2(frame, 1L)
  label <- design$response
  y <- if (has_columns(y)) {
    check_variable(y, label, row.names(frame))
  } else {
    numeric_column(frame, label)
  }
  if (length(design$offsets) > 0L) y - frame_offset(design, frame) else y
}
