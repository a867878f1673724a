# A fit to many responses as a list of ordinary fits. `$` still reads the object's own elements.

# Positions of the columns that `i` picks.
column_indices <- function(fits, i) {
  if (is.factor(i)) i <- as.character(i)
  if (is.character(i)) {
    if (!all(i %in% names(fits))) {
      abort("The response has no column ", code(setdiff(i, names(fits))), ".")
    }
    i <- match(i, names(fits))
  }
  positions <- tryCatch(seq_along(fits$failure)[i], error = function(error) NULL)
  if (length(positions) == 0L || anyNA(positions)) {
    abort("Pick columns by name, or by number from 1 to ", length(fits), ".")
  }
  positions
}

# Rewrites the call and the formula to take some columns of the response, so `update()` works.
narrow_response <- function(fit, fits, columns) {
  known <- names(fits)
  named <- identical(match(known[columns], known, incomparables = c("", NA)), columns)
  narrow <- function(response) {
    if (head_of(response) == "cbind" && length(response) == length(fits) + 1L) {
      return(if (length(columns) == 1L) response[[columns + 1L]] else response[c(1L, columns + 1L)])
    }
    bquote(.(response)[, .(if (named) known[columns] else as.double(columns))])
  }
  fit$call <- fits$call
  fit$formula <- fits$formula
  fit$arguments <- fits$arguments
  if (is.null(fits$call$formula)) {
    fit$call$y <- narrow(fits$call$y)
  } else {
    fit$formula[[2L]] <- narrow(fits$formula[[2L]])
    fit$call$formula <- fit$formula
  }
  fit
}

# Column `j`, which was fitted, with the name that the whole response has.
bare_column <- function(fits, j) {
  block <- fits$blocks[[fits$block[[j]]]]
  if (!is.null(block$fit)) {
    return(block$fit)
  }
  frame <- column_frame(fits$model, j, fits$na_action)
  active <- active_frame(frame)
  fitted <- unname(fits$fitted.values[!is.na(fits$model[[1L]][, j]), j])
  fitted <- fitted[active_places(frame)] - (frame_offset(block$design, active) %||% 0)
  solution <- block_solution(block, fits$place[[j]], active, fits$method, fitted)
  suppressWarnings(
    new_fit(solution, frame, fits$method, fits$formula, fits$call),
    classes = "mixspline_warning_convergence"
  )
}

# The same, giving results for the rows of its frame only, whatever `na.action` was.
unpadded_column <- function(fits, j) {
  fit <- bare_column(fits, j)
  fit$na.action <- NULL
  fit
}

column_fit <- function(fits, j) {
  fit <- narrow_response(bare_column(fits, j), fits, j)
  fit$design$expressions[[1L]] <- fit$formula[[2L]]
  rename_response(fit, label_of(fit$formula[[2L]]))
}

rename_response <- function(fit, label) {
  if (!(label %in% names(fit$model))) {
    names(fit$model)[[1L]] <- names(fit$design$expressions)[[1L]] <- fit$design$response <- label
  }
  fit
}

# An ordinary fit or a shared design, either of which has the `design` and the `solver`.
first_block <- function(fits) {
  if (is_many(fits)) fits$blocks[[1L]]$fit %||% fits$blocks[[1L]] else fits
}

# The expression behind each column of the frame, for one response or many.
frame_expressions <- function(fit) if (is_many(fit)) fit$expressions else fit$design$expressions

fitted_columns <- function(fits) which(is.na(unname(fits$failure)))

#' @rdname mixspline_many
#' @export
`[[.mixspline_many` <- function(x, i, ...) {
  if (!identical(list(...), list(exact = TRUE))) check_dots_empty("[[", ...)
  if (is.character(i) && length(i) == 1L && !(i %in% names(x)) && i %in% attr(x, "names")) {
    return(.subset2(x, i))
  }
  j <- column_indices(check_format(x), i)
  if (length(j) != 1L) {
    abort("`[[` picks one column. Use `[` for several.")
  }
  if (!is.na(x$failure[[j]])) {
    label <- code(column_labels(x$model)[[j]])
    abort("Column ", label, " could not be fitted. ", x$failure[[j]], class = "columns")
  }
  column_fit(x, j)
}

#' @rdname mixspline_many
#' @export
`[.mixspline_many` <- function(x, i, ...) {
  check_dots_empty("[", ...)
  if (missing(i)) {
    return(x)
  }
  columns <- column_indices(check_format(x), i)
  fits <- narrow_response(unclass(x), x, columns)
  by_column <- c(column_figures, "failure", "fitted.values", "coefficients", "block", "place")
  fits[by_column] <- take_columns(fits[by_column], columns)
  fits$components <- take_columns(fits$components, columns)
  fits$model <- block_frame(fits$model, NULL, columns)
  # A block is kept even if no column was fitted, since it describes the model.
  kept <- if (all(is.na(fits$block))) 1L else sort(unique(fits$block))
  fits[c("blocks", "block")] <- list(fits$blocks[kept], match(fits$block, kept))
  structure(fits, class = class(x))
}

#' @export
length.mixspline_many <- function(x) length(x$failure)

#' @export
names.mixspline_many <- function(x) names(x$failure)

#' @rdname mixspline_many
#' @export
as.list.mixspline_many <- function(x, ...) {
  check_dots_empty("as.list()", ...)
  fits <- stats::setNames(vector("list", length(check_format(x))), names(x))
  columns <- fitted_columns(x)
  fits[columns] <- lapply(columns, column_fit, fits = x)
  fits
}

#' @importFrom utils str
#' @export
str.mixspline_many <- function(object, ...) {
  cat("Fits to", length(object), "responses, held as a ")
  shown <- c("call", "fitted.values", "coefficients", column_figures, "failure")
  str(unclass(object)[shown], ...)
}

#' @importFrom stats getCall
#' @export
getCall.mixspline_many <- function(x, ...) {
  check_dots_empty("getCall()", ...)
  x$call
}
