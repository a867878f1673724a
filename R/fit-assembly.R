# From what a solver found to a fit.

named_coefficients <- function(values, design) {
  values[is.na(values)] <- NA_real_
  names(values) <- vapply(design$fixed, `[[`, "", "name")
  values
}

# `solution` has the `design`, the `solver` with its state, and the estimates; its `fitted` values
# are for the active rows, without any offset.
new_fit <- function(solution, frame, method, formula, call, class = "mixspline") {
  check_residual_scale(solution, names(frame)[[1L]])
  fitted <- solution$fitted
  solution$fitted <- NULL
  fit <- c(
    list(format = fit_format, call = call, formula = formula, method = method, model = frame),
    solution,
    list(na.action = attr(frame, "na.action"), nobs = length(fitted))
  )
  if (length(fit$design$offsets) > 0L) {
    fitted <- fitted + frame_offset(fit$design, active_frame(frame))
  }
  rows <- active_rows(frame)
  if (!is.null(rows)) {
    so_far <- structure(fit, class = class)
    fitted <- replace(numeric(nrow(frame)), rows, fitted)
    idle <- query_rows(so_far, frame_rows(frame, -rows), evaluated = TRUE)
    fitted[-rows] <- posterior(so_far, idle)$mean
  }
  names(fitted) <- attr(frame, "row.names")
  fit$fitted.values <- fitted
  if (!fit$converged) {
    warn(
      "The search for the variance parameters did not converge, so the fit may not be the best. ",
      "A model with fewer random terms may help.",
      class = "convergence"
    )
  }
  class(fit) <- class
  fit
}

# Past these limits the variances, which are squares, overflow or become zero.
check_residual_scale <- function(solution, label) {
  size <- if (identical(solution$sigma, 0)) max(abs(solution$fitted)) else solution$sigma
  if (is.na(size) || size > 1e150 || (size > 0 && size < 1e-150)) {
    abort(
      code(label), " is too large or too small for its variance to be held in double precision: ",
      "its residuals must be between 1e-150 and 1e150 in size. Rescale it.",
      class = "limit"
    )
  }
}
