# Responses that share a design, on the smoother.

smoother_parts <- function(design, frame, method) {
  problem <- smoother_problem(design, frame, method)
  result <- from_rust(rust_smoother_fit(problem))
  columns <- which(!nzchar(result$failure))
  if (length(columns) == 0L) {
    return(list())
  }
  if (length(columns) < ncol(problem$y)) result <- take_columns(result, columns)
  coefficients <- result$coefficients[smoother_order(design), , drop = FALSE]
  components <- list(
    variance = rbind(result$variance, result$sigma^2), std.error = result$variance_se,
    lambda = rbind(result$lambda, NA), edf = rbind(result$curve_edf, result$nobs - result$edf)
  )
  list(c(result[c("fitted", "sigma", "loglik", "edf")], list(
    columns = columns, nobs = as.integer(result$nobs), converged = rep(TRUE, length(columns)),
    parameter_count = result$rank + 1L + (is.null(problem$lambda) && is.null(problem$df)),
    coefficients = with_row_names(coefficients, vapply(design$fixed, `[[`, "", "name")),
    components = lapply(components, with_row_names, c(design$terms[[1L]]$label, "Residual")),
    block = list(design = design, solver = structure(result["lambda"], class = "smoother_solver"))
  )))
}

# Fitting again costs little more than the covariance, which the block lacks.
#' @export
block_solution.smoother_solver <- function(block, place, frame, method, fitted) {
  solve_smoother(block$design, frame, method)
}

#' @export
block_posterior.smoother_solver <- function(block, places, frame, rows, spread) {
  query <- smoother_query(block$design, rows)
  scale <- query$parts[1L][[1L]]$scale
  if (length(query$parts) != 1L || !(is.null(query$covariates) || identical(scale, 1))) {
    return(NULL)
  }
  problem <- smoother_problem(block$design, active_frame(frame))
  problem$y <- as.matrix(problem$y)
  result <- from_rust(rust_smoother_posterior(problem, block$solver$lambda[places], c(
    query$parts[[1L]][c("x", "deriv")], list(covariates = query$covariates, spread = spread)
  )))
  list(mean = add_offset(scale * result$mean, rows), variance = scale^2 * result$variance)
}
