# Predictions for many responses: a block at a time where that gives what each fit would.

#' @rdname mixspline_many
#' @export
predict.mixspline_many <- function(object, newdata = NULL, deriv = 0,
                                   se.fit = FALSE, # nolint: object_name_linter.
                                   interval = "none", level = 0.95,
                                   re.form = NULL, # nolint: object_name_linter.
                                   wrt = NULL, ...) {
  check_format(object)
  deriv <- check_deriv(deriv)
  interval <- check_interval(interval, deriv)
  check_level(level)
  if (check_prediction_type(list(...)[["type"]] %||% "link") == "terms") check_fit(object)
  spread <- if (check_flag(se.fit, "se.fit")) "variance" else "none"
  parts <- if (interval == "none" && ...length() == 0L) {
    block_predictions(object, newdata, list(deriv = deriv, wrt = wrt, re_form = re.form), spread)
  }
  left <- setdiff(fitted_columns(object), unlist(lapply(parts, `[[`, "columns")))
  labels <- column_labels(object$model)
  singles <- each_column(left, labels, function(j) {
    predict(unpadded_column(object, j), newdata, deriv, se.fit, interval, level, re.form, wrt, ...)
  })
  parts <- c(parts, Map(single_prediction, singles, left))
  matrices <- join_predictions(parts, object, own_rows = is.null(newdata))
  if (se.fit) {
    return(c(matrices, list(df = stats::df.residual(object), residual.scale = object$sigma)))
  }
  if (interval == "none") matrices$fit else matrices
}

# Each part has `columns`, and an `error` or a named list of `matrices`.
block_predictions <- function(fits, newdata, asked, spread) {
  groups <- split(seq_along(fits$block), fits$block)
  parts <- lapply(groups[lengths(groups) > 1L], function(columns) {
    block <- fits$blocks[[fits$block[[columns[[1L]]]]]]
    if (is.null(block$fit)) {
      tryCatch(block_prediction(fits, block, columns, newdata, asked, spread),
        mixspline_error = function(error) list(columns = columns, error = error)
      )
    }
  })
  unname(parts[lengths(parts) > 0L])
}

block_prediction <- function(fits, block, columns, newdata, asked, spread) {
  frame <- block_frame(fits$model, block$rows, columns)
  fit <- block_fit(block, frame, fits$formula)
  rows <- query_rows(fit, newdata, asked$deriv, asked$wrt, asked$re_form)
  shared <- rows$nrows > 0L && (spread == "none" || length(rough_curves(block$design, rows)) == 0L)
  result <- if (shared) block_posterior(block, fits$place[columns], frame, rows, spread)
  # Each fit warns of its own predictions that the data do not determine.
  if (is.null(result) || anyNA(result$mean)) {
    return(NULL)
  }
  matrices <- list(fit = result$mean)
  if (spread == "variance") {
    matrices$se.fit <- sqrt(replace(result$variance, is.na(result$variance), NA))
  }
  list(columns = columns, matrices = lapply(matrices, in_rows, rows))
}

single_prediction <- function(result, column) {
  if (inherits(result, "error")) {
    return(list(columns = column, error = result))
  }
  fit <- as.matrix(if (is.list(result)) result$fit else result)
  matrices <- lapply(seq_len(ncol(fit)), function(k) fit[, k, drop = FALSE])
  names(matrices) <- colnames(fit) %||% "fit"
  if (is.list(result)) matrices$se.fit <- as.matrix(result$se.fit)
  list(columns = column, matrices = matrices)
}

join_predictions <- function(parts, fits, own_rows) {
  failed <- vapply(parts, function(part) !is.null(part$error), NA)
  if (all(failed)) {
    if (length(parts) == 0L) abort(failure_text(fits), class = "columns")
    stop(parts[[1L]]$error)
  }
  if (any(failed)) {
    reasons <- rep(NA_character_, length(fits))
    for (part in parts[failed]) reasons[part$columns] <- conditionMessage(part$error)
    lines <- reason_lines(reasons, column_labels(fits$model))
    warn("Some columns have no predictions.\n", lines, class = "columns")
  }
  parts <- parts[!failed]
  lapply(stats::setNames(nm = names(parts[[1L]]$matrices)), function(name) {
    pieces <- lapply(parts, function(part) part$matrices[[name]])
    columns <- lapply(parts, `[[`, "columns")
    if (own_rows) {
      return(stats::napredict(fits$na.action, on_frame_rows(fits, pieces, columns)))
    }
    joined <- do.call(cbind, pieces)[, match(seq_along(fits$block), unlist(columns)), drop = FALSE]
    colnames(joined) <- names(fits)
    joined
  })
}

# A matrix like the fitted values. Each of `pieces` is for its `columns`, and has either all rows
# or those in which their response is present.
on_frame_rows <- function(fits, pieces, columns) {
  y <- fits$model[[1L]]
  joined <- array(NA_real_, dim(y), dimnames(fits$fitted.values))
  for (i in seq_along(pieces)) {
    rows <- if (NROW(pieces[[i]]) < nrow(y)) !is.na(y[, columns[[i]][[1L]]]) else TRUE
    joined[rows, columns[[i]]] <- pieces[[i]]
  }
  replace(joined, is.na(y), NA)
}
