# The generics of R/solver-refit-generics.R for the mixed solver.

#' @export
as_mixed_fit.mixed_solver <- function(fit, most = NULL) fit

#' @export
with_same_coefficients.mixed_solver <- function(fit) without_aliased(fit)

#' @export
unpenalised_fit.mixed_solver <- function(fit) without_aliased(fit)

# So that the mixed solver keeps the same columns as the fit, whichever solver made it.
without_aliased <- function(fit) {
  fit$design$fixed <- fit$design$fixed[!is.na(fit$coefficients)]
  fit
}

#' @export
as_mixed_mixture.mixed_solver <- function(fit, mixture) mixture

#' @export
maximum_loglik.mixed_solver <- function(fit, problem) solved_problem(problem)$loglik

#' @export
whitened_rows.mixed_solver <- function(fit, terms, variables) {
  problem <- fitted_mixed_problem(fit)
  rapply(call_mixed(rust_whitened_fit, problem, terms, variables), without_gaps,
    how = "replace", problem = problem
  )
}

# The problem with what `rust_mixed_fit()` finds for it.
solved_problem <- function(problem) {
  result <- call_mixed(rust_mixed_fit, problem)
  kept <- c("loglik", "parameters", "orthogonal")
  structure(replace(problem, kept, result[kept]), result = result)
}

#' @export
as_mixed_design.mixed_solver <- function(fit) fit$design

#' @export
refit_fixed.mixed_solver <- function(fit, effects) {
  call_mixed(rust_mixed_fit, with_fixed_columns(fixed_problem(fit), effects))
}

# The fixed effects alone.
fixed_problem <- function(fit) {
  design <- as_mixed_design(fit)
  design[c("terms", "residual", "variance_group", "family")] <- list(list(), NULL, NULL, NULL)
  problem <- mixed_problem(design, active_frame(fit$model))
  problem$y <- arbitrary_response(problem$nrows)
  problem
}

# A response that no model fits exactly, for what does not depend on the response.
arbitrary_response <- function(count) sin(seq_len(count)^2)

#' @export
refit_widened.mixed_solver <- function(fit, effects, covariance) {
  problem <- with_fixed_columns(mixed_problem(fit$design, active_frame(fit$model)), effects)
  if (is.matrix(problem$y)) {
    columns <- seq_len(ncol(problem$y))
    batch <- fit_batch(problem, columns)
    return(list(loglik = batch$values$loglik[match(columns, batch$columns)]))
  }
  result <- call_mixed(rust_mixed_fit, problem)
  if (covariance) {
    problem <- c(working_problem(problem, result), mixed_solver(result))
    result$covariance <- call_mixed(rust_mixed_covariance, problem)
  }
  result
}

with_fixed_columns <- function(problem, values) {
  added <- lapply(length(problem$variables) + seq_along(values), function(index) {
    list(variables = index)
  })
  problem[c("variables", "fixed")] <- list(c(problem$variables, values), c(problem$fixed, added))
  problem
}
