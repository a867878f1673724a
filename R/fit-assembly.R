# From what a solver found to a fit.
#
# A solution is for one response, or for several that share a design. Each of its figures is then
# a vector, and each of its vectors a matrix, with an element or a column for each response.

# `state` has the `design` and the `solver`. The `fitted` values of `result` are for the active
# rows, without any offset. `estimated` counts the parameters besides the fixed effects and sigma.
new_solution <- function(state, result, estimated, components, ...) {
  c(state, list(
    fitted = result$fitted, coefficients = result$coefficients, sigma = result$sigma,
    loglik = result$loglik, edf = result$edf, converged = result$converged, rank = result$rank,
    parameter_count = result$rank + family_parameter_count(state$design[["family"]]) + estimated,
    components = components, ...
  ), if (!is.null(result[["working"]])) result[c("working", "tail")])
}

named_coefficients <- function(values, design) {
  if (anyNA(values)) values[is.na(values)] <- NA_real_
  names <- character(length(design$fixed))
  for (i in seq_along(names)) names[[i]] <- design$fixed[[i]]$name
  with_row_names(values, names)
}

# `lambda` and `edf` have a row for each of the `terms`. `variance` and `std_error` go on to the
# residuals.
new_components <- function(terms, variance, std_error, lambda, edf, residual_edf) {
  stack <- if (is.matrix(std_error)) rbind else c
  dim(variance) <- dim(std_error)
  list(
    term = c(terms, "Residual"), variance = variance, std.error = std_error,
    lambda = stack(lambda, NA), edf = stack(edf, residual_edf)
  )
}

new_fit <- function(solution, frame, method, formula, call, class = "mixspline") {
  check_residual_scale(solution, names(frame)[[1L]])
  fitted <- solution$fitted
  if (!is.null(solution[["precision"]])) {
    rows <- active_places(frame)
    frame <- with_precision(frame, replace(rep(1, nrow(frame)), rows, solution$precision))
  }
  solution[c("fitted", "precision")] <- NULL
  fit <- c(
    list(format = fit_format, call = call, formula = formula, method = method, model = frame),
    solution,
    list(na.action = attr(frame, "na.action"), nobs = length(fitted))
  )
  fitted <- fitted_on_frame(fit, fitted, function(rows) {
    posterior(structure(fit, class = class), rows)$mean
  })
  # An assignment to `names(fitted)` would copy the values.
  fit$fitted.values <- `names<-`(fitted, attr(frame, "row.names"))
  class(fit) <- class
  if (has_family(fit)) fit <- family_fit(fit)
  if (has_variance_function(fit)) fit <- check_means(with_idle_precisions(fit))
  if (!fit$converged && !isTRUE(fit$separated)) {
    warn(convergence_warning(fit), class = "convergence")
  }
  fit
}

# Adds any offset to a solution's `fitted` values, and the rows of weight zero, whose query goes
# to `means()`.
fitted_on_frame <- function(fit, fitted, means) {
  frame <- fit$model
  if (length(fit$design$offsets) > 0L) {
    fitted <- fitted + frame_offset(fit$design, active_frame(frame))
  }
  active <- active_rows(frame)
  if (is.null(active)) {
    return(fitted)
  }
  places <- match(seq_len(nrow(frame)), active)
  idle <- query_rows(fit, frame_rows(frame, -active), evaluated = TRUE)
  known <- which(is.na(places))[idle$complete]
  fitted <- take_rows(fitted, places)
  if (idle$nrows == 0L) fitted else replace(fitted, seq_along(places) %in% known, means(idle))
}

# Through `do.call()` a call holds the function itself, and formulas with their whole environments.
stored_call <- function(call, formula, name) {
  if (is.function(call[[1L]])) call[[1L]] <- call("::", quote(mixspline), as.name(name))
  for (i in seq_along(call)) {
    is_value <- is.object(call[[i]]) || !is.call(call[[i]]) && !is.symbol(call[[i]])
    if (is_value) call[i] <- list(trimmed_argument(call[[i]]))
  }
  if (is.object(call$formula)) call$formula <- formula
  call
}

# Past these limits the variances, which are squares, overflow or become zero.
check_residual_scale <- function(solution, label) {
  size <- solution$sigma
  if (!is.na(size) && size == 0) size <- max(abs(solution$fitted))
  if (is.na(size) || size > 1e150 || (size > 0 && size < 1e-150)) {
    abort(
      code(label), " is too large or too small for its variance to be held in double precision: ",
      "its residuals must be between 1e-150 and 1e150 in size. Rescale it.",
      class = "limit"
    )
  }
}
