# New data as rows for a solver's `posterior()`.
#
# A query is a sum of `pieces`. Each is the design's rows, differentiated with respect to its
# `moving_variables` and the arguments of its `moving_curves`, times a `scale`.

# The columns `labels` of the model frame for new data, followed by their inputs.
new_frame <- function(fit, newdata, labels) {
  expressions <- fit$design$expressions[labels]
  inputs <- intersect(fit$design$inputs, unlist(lapply(expressions, all.vars)))
  if (is.atomic(newdata) && is.null(dim(newdata)) || inherits(newdata, "POSIXlt")) {
    if (length(inputs) != 1L) {
      abort("`newdata` must be a data frame with ", code(inputs), ".")
    }
    newdata <- stats::setNames(list(newdata), inputs)
  }
  newdata <- check_data(newdata, "newdata")
  if (!all(inputs %in% names(newdata))) {
    abort("`newdata` lacks ", code(setdiff(inputs, names(newdata))), ".")
  }
  columns <- evaluate_columns(expressions, newdata, environment(fit$formula))
  nrows <- if (is.data.frame(newdata)) nrow(newdata) else NROW(c(columns, newdata)[[1L]])
  check_lengths(columns, nrows, "`newdata`")
  for (label in labels) {
    columns[[label]] <- like_fitted(columns[[label]], fit$model[[label]], label)
  }
  extra <- lapply(stats::setNames(nm = setdiff(inputs, labels)), function(name) newdata[[name]])
  as_frame(c(columns, extra), row_names_of(newdata, nrows))
}

# Dates count in days and date-times in seconds, so one cannot stand for the other.
like_fitted <- function(new, old, label) {
  kind <- function(column) inherits(column, time_classes, which = TRUE) > 0L
  if (inherits(old, "difftime") && inherits(new, "difftime")) {
    units(new) <- units(old)
  } else if (inherits(new, time_classes) && !is_categorical(old) && any(kind(new) != kind(old))) {
    abort(
      code(label), " has class ", code(class(new)[[1L]]), " in `newdata`, but had class ",
      code(class(old)[[1L]]), " in the fit."
    )
  }
  new
}

#' @export
query_rows.default <- function(fit, newdata = NULL, deriv = 0L, wrt = NULL, re_form = NULL,
                               evaluated = FALSE) {
  design <- fit$design
  included <- included_terms(design, re_form)
  labels <- needed_labels(design, included)
  if (!is.null(newdata) && !evaluated) newdata <- new_frame(fit, newdata, labels)
  frame <- newdata %||% fit$model
  rows <- list(names = attr(frame, "row.names"), complete = seq_len(nrow(frame)), terms = included)
  if (anyNA(unclass(frame)[labels], recursive = TRUE)) {
    rows$complete <- which(stats::complete.cases(unclass(frame)[labels]))
    frame <- frame_rows(frame, rows$complete)
  }
  rows$nrows <- length(rows$complete)
  piece <- design_rows(design, as_frame(unclass(frame)[labels], .set_row_names(rows$nrows)))
  if (deriv == 0L) {
    return(c(rows, list(pieces = list(piece), offset = frame_offset(design, frame))))
  }
  c(rows, derivative_pieces(fit, frame, piece, labels, deriv, wrt))
}

add_offset <- function(mean, rows) if (is.null(rows[["offset"]])) mean else mean + rows$offset

#' @export
select_rows.default <- function(fit, rows, keep) {
  rows$pieces <- lapply(rows$pieces, function(piece) {
    piece$variables <- lapply(piece$variables, `[`, keep)
    piece$groups <- lapply(piece$groups, `[`, keep)
    piece$scale <- piece$scale[keep]
    piece$nrows <- length(keep)
    piece
  })
  if (length(rows[["offset"]]) > 1L) rows$offset <- rows$offset[keep]
  rows[c("complete", "nrows")] <- list(rows$complete[keep], length(keep))
  rows
}

#' @export
row_coordinates.default <- function(fit, rows) {
  columns <- lapply(rows$pieces, function(piece) {
    c(lapply(piece$groups, as.vector), piece$variables)
  })
  unname(unlist(columns, recursive = FALSE))
}
