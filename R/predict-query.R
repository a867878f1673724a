# New data as rows for a solver's `posterior()`.
#
# A query is a sum of `pieces`. Each is the design's rows, differentiated with respect to its
# `moving_variables` and the arguments of its `moving_curves`, times a `scale`. Every row also has
# the sum of the rows that are `shared`.
#
# With `sums`, the results are weighted sums of the rows: each row has an `index` and one of the
# `weights`. Only their variances count, though they come as a covariance. Rows in different `runs`
# are too far apart for the variation between knots to link them.

#' @export
query_rows.default <- function(fit, newdata = NULL, deriv = 0L, wrt = NULL, re_form = NULL,
                               evaluated = FALSE) {
  if (isTRUE(fit[["on_response_scale"]])) {
    return(response_rows(fit, newdata, deriv, wrt, re_form, evaluated))
  }
  if (length(fit[["averaged_over"]]) > 0L && !is.null(newdata) && !evaluated) {
    return(averaged_rows(fit, newdata, deriv, wrt, re_form))
  }
  plain_rows(fit, newdata, deriv, wrt, re_form, evaluated)
}

plain_rows <- function(fit, newdata, deriv, wrt, re_form, evaluated) {
  design <- fit$design
  if (!is.null(design$variance_group)) {
    # A residual variance does not keep the mean from having new levels.
    closing <- c(design$fixed, design$terms[included_terms(design, NA)])
    closed <- design$variance_group %in% unlist(lapply(closing, `[[`, "group"))
    design$groupings[[design$variance_group]]$closed <- closed
  }
  included <- included_terms(design, re_form)
  labels <- needed_labels(design, included)
  is_own <- is.null(newdata) || evaluated
  if (!is_own) newdata <- new_frame(fit, newdata, labels)
  frame <- newdata %||% fit$model
  rows <- list(names = attr(frame, "row.names"), complete = seq_len(nrow(frame)), terms = included)
  if (anyNA(unclass(frame)[labels], recursive = TRUE)) {
    rows$complete <- which(stats::complete.cases(unclass(frame)[labels]))
    frame <- frame_rows(frame, rows$complete)
  }
  if (is_own && !is.null(active_rows(fit$model))) {
    known <- which(has_fitted_levels(design, frame[labels]))
    rows$complete <- rows$complete[known]
    frame <- frame_rows(frame, known)
  }
  rows$nrows <- length(rows$complete)
  piece <- design_rows(design, as_frame(unclass(frame)[labels], .set_row_names(rows$nrows)))
  if (deriv == 0L) {
    return(c(rows, list(pieces = list(piece), offset = frame_offset(design, frame))))
  }
  c(rows, derivative_pieces(fit, frame, piece, labels, deriv, wrt))
}

# The query whose rows are the sums of those of `queries`, each times its weight.
combined_rows <- function(queries, weights) {
  scaled <- function(pieces, weight) {
    lapply(pieces, function(piece) {
      piece$scale <- weight * (piece$scale %||% rep(1, piece$nrows))
      piece
    })
  }
  rows <- queries[[1L]]
  rows$pieces <- do.call(c, Map(scaled, lapply(queries, `[[`, "pieces"), weights))
  if (!is.null(rows[["shared"]])) {
    shared <- lapply(queries, function(query) query$shared$pieces)
    rows$shared$pieces <- do.call(c, Map(scaled, shared, weights))
  }
  if (!is.null(rows[["offset"]])) {
    rows$offset <- Reduce(`+`, Map(`*`, lapply(queries, `[[`, "offset"), weights))
  }
  rows
}

add_offset <- function(mean, rows) {
  offset <- rows[["offset"]]
  if (is.null(offset)) {
    return(mean)
  }
  mean + if (is.null(rows$sums)) offset else c(rowsum(offset * rows$sums$weights, rows$sums$index))
}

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
