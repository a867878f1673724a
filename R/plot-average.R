#' @rdname average_fits
#' @export
plot.mixspline_average <- function(x, response = 1, ...) {
  check_format(x)
  if (is.matrix(x$weights)) x <- column_average(x, column_indices(x$fits[[1L]], response)[[1L]])
  # The fit with most variables lays out the picture, and `predict()` on it gives the average.
  inputs <- lengths(lapply(x$fits, function(fit) fit$design$inputs))
  lead <- x$fits[[order(-inputs, -x$weights)[[1L]]]]
  lead$fitted.values <- weighted_total(lapply(x$fits, `[[`, "fitted.values"), x)
  lead$average <- x
  class(lead) <- c("mixspline_stand_in", class(lead))
  asked <- list(...)
  if (!is.null(asked[["which"]])) {
    abort("The plot of an average shows its curves only, so it takes no `which`.")
  }
  if ("re.form" %in% setdiff(plot_arguments(lead), names(asked))) {
    plot(lead, re.form = NA, ...)
  } else {
    plot(lead, ...)
  }
}

#' @export
predict.mixspline_stand_in <- function(object, ...) {
  average <- object$average
  # Plots turn some expressions into variables of their own.
  average$fits <- lapply(average$fits, function(fit) {
    shared <- intersect(names(fit$design$expressions), names(object$design$expressions))
    fit$design$expressions[shared] <- object$design$expressions[shared]
    fit$design$inputs <- union(fit$design$inputs, object$design$inputs)
    fit$averaged_over <- object$averaged_over
    fit
  })
  predict(average, ...)
}
