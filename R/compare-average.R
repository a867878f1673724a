#' Average rival fits
#'
#' Averages fits to the same data with the weights of [compare_fits()]. When the best order of
#' penalty is not known, the average over several is usually closer to the truth than the one that
#' the comparison picks.
#'
#' The variance of a prediction is the weighted mean of the fits' variances and of their squared
#' distances from the average. So standard errors, intervals and bands include the disagreement
#' between the fits.
#'
#' @param ... For `average_fits()`: fits, one list of them, or the result of [compare_fits()]. For
#'   `plot()`: the arguments of the fits' own `plot()` that concern curves. For `predict()`: its
#'   `type`, `"link"` or `"response"`. Under a family the average is taken on the first scale.
#' @param object,x An average.
#' @inheritParams predict.mixspline
#' @param response For fits to many responses, the column to draw.
#' @param digits The number of significant digits.
#' @return An object of class `mixspline_average`, with the `fits`, their `comparison` and their
#'   `weights`. `fitted()`, `residuals()` and `predict()` give what they do for one of the fits.
#'   Fits to many responses are averaged column by column, and `weights` has a column for each.
#' @examples
#' fits <- lapply(1:4, function(d) mixspline(accel ~ pspl(times, diff = d), MASS::mcycle))
#' average <- average_fits(setNames(fits, paste("diff", 1:4)))
#' average
#' predict(average, data.frame(times = c(15, 30)), interval = "confidence")
#' plot(average)
#' @export
average_fits <- function(...) {
  table <- if (...length() == 1L && inherits(..1, "mixspline_comparison")) {
    compare_fits(attr(..1, "fits")[unique(..1$model)])
  } else {
    compare_fits(...)
  }
  fits <- attr(table, "fits")
  attr(table, "fits") <- NULL
  weights <- matrix(table$weight, length(fits))
  dimnames(weights) <- list(names(fits), colnames(fits[[1L]]$fitted.values))
  if (!is_many(fits[[1L]])) weights <- stats::setNames(weights[, 1L], names(fits))
  structure(
    list(format = fit_format, fits = fits, comparison = table, weights = weights),
    class = "mixspline_average"
  )
}

# The weighted sum of vectors, or of matrices with a column for each response.
weighted_total <- function(values, average) {
  weights <- as.matrix(average$weights)
  terms <- lapply(seq_along(values), function(i) {
    values[[i]] * rep(unname(weights[i, ]), each = NROW(values[[i]]))
  })
  Reduce(`+`, terms)
}

#' @rdname average_fits
#' @export
fitted.mixspline_average <- function(object, ...) {
  check_dots_empty("fitted()", ...)
  if (has_link(first_block(check_format(object)$fits[[1L]]))) {
    return(predict(object, type = "response"))
  }
  weighted_total(lapply(object$fits, fitted), object)
}

#' @rdname average_fits
#' @export
residuals.mixspline_average <- function(object, ...) {
  check_dots_empty("residuals()", ...)
  first <- check_format(object)$fits[[1L]]
  if (has_family(first_block(first))) {
    return(residuals(first, "response") + fitted(first) - fitted(object))
  }
  weighted_total(lapply(object$fits, residuals), object)
}

#' @rdname average_fits
#' @export
predict.mixspline_average <- function(object, newdata = NULL, deriv = 0,
                                      se.fit = FALSE, # nolint: object_name_linter.
                                      interval = "none",
                                      level = 0.95,
                                      re.form = NULL, # nolint: object_name_linter.
                                      wrt = NULL, weights = NULL, ...) {
  check_format(object)
  one <- function(average) {
    # A fit this unlikely changes no digit that matters.
    kept <- average$weights > 1e-12
    fits <- lapply(average$fits[kept], check_fit)
    predict_pooled(
      fits, average$weights[kept], newdata, deriv, se.fit, interval, level, re.form, wrt, weights,
      ...
    )
  }
  first <- object$fits[[1L]]
  if (!is_many(first)) {
    return(one(object))
  }
  means_only <- !check_flag(se.fit, "se.fit") && check_interval(interval, 0L) == "none"
  if (means_only && !has_link(first_block(first))) {
    means <- lapply(object$fits, predict, newdata, deriv, re.form = re.form, wrt = wrt, ...)
    return(weighted_total(means, object))
  }
  columns <- which(!is.na(colSums(object$weights)))
  results <- each_column(columns, column_labels(first$model), function(j) {
    one(column_average(object, j))
  })
  parts <- Map(single_prediction, results, columns)
  joined <- join_predictions(parts, first, own_rows = is.null(newdata))
  if (se.fit) {
    joined$df <- colSums(object$weights * do.call(rbind, lapply(object$fits, stats::df.residual)))
    joined$residual.scale <- colSums(object$weights * do.call(rbind, lapply(object$fits, sigma)))
  }
  if (means_only) joined$fit else joined
}

column_average <- function(average, j) {
  average$weights <- average$weights[, j]
  average$fits <- lapply(average$fits, function(fits) {
    fit <- fits[[j]]
    fit$na.action <- NULL
    fit
  })
  average
}

#' @rdname average_fits
#' @export
print.mixspline_average <- function(x, digits = 4L, ...) {
  check_dots_empty("print()", ...)
  check_format(x)
  check_digits(digits)
  cat("Weighted average of", length(x$fits), if (length(x$fits) == 1L) "fit" else "fits")
  if (is.matrix(x$weights)) {
    cat(" to each of", big_number(ncol(x$weights)), "responses\n")
    means <- unname(rowMeans(x$weights, na.rm = TRUE))
    print_table(list2DF(list(model = names(x$fits), `mean weight` = means)), digits)
  } else {
    cat("\n")
    print(x$comparison, digits)
  }
  invisible(x)
}
