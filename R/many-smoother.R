# Responses that share a design, on the smoother.

smoother_parts <- function(design, frame, method) {
  result <- from_rust(rust_smoother_fit(smoother_problem(design, frame, method)))
  columns <- which(!nzchar(result$failure))
  if (length(columns) == 0L) {
    return(list())
  }
  if (length(columns) < length(result$failure)) result <- take_columns(result, columns)
  coefficients <- take_rows(result$coefficients, smoother_order(design))
  solution <- smoother_solution(result, design, result["lambda"], coefficients)
  list(shared_part(solution, columns, as.integer(result$nobs)))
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
