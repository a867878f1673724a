# The generics of R/solver-refit-generics.R for the smoother.

# Past `most` distinct x the curve has that many knots, or eight for each degree of freedom if that
# is more.
#' @export
as_mixed_fit.smoother_solver <- function(fit, most = 2000L) {
  design <- with_curve_spec(fit, function(curve, x) {
    if (curve$max_deriv > 3L) most <- min(most, most_exact_knots(curve$term, x))
    max(most, ceiling(8 * fit$edf))
  })
  design$terms[[1L]][c("lambda", "df")] <- list(fit$solver$lambda, NULL)
  result <- call_mixed(rust_mixed_fit, mixed_problem(design, active_frame(fit$model)))
  fit$design$curves <- design$curves
  fit$solver <- mixed_solver(result)
  fit
}

#' @export
as_mixed_design.smoother_solver <- function(fit) {
  with_curve_spec(fit, function(curve, x) curve$max_deriv + 10L)
}

# The design, with a basis for its curve on `count(curve, x)` knots.
with_curve_spec <- function(fit, count) {
  design <- fit$design
  curve <- design$curves[[1L]]
  label <- curve_arguments(design)[[1L]]
  x <- numeric_column(active_frame(fit$model), label)
  design$curves[[1L]]$spec <- curve_spec(curve$term, x, label, count(curve, x))
  design
}

# On fewer knots than the smoother has, the parts of the curve must stay orthogonal over all x.
#' @export
with_same_coefficients.smoother_solver <- function(fit) {
  mixed <- as_mixed_fit(without_aliased(fit))
  curve <- mixed$design$curves[[1L]]
  if (isFALSE(curve$spec$complete)) {
    x <- variable_values(fit$design$variables[[curve$variable]], active_frame(fit$model))
    centring <- from_rust(rust_centring(tagged_spec(curve$spec), distinct_values(x)))
    mixed$design$curves[[1L]]$spec$centring <- centring
  }
  mixed
}

# Knots enough for the eigenvalues that shape the null distribution of a smoothing spline.
null_knots <- 150L

#' @export
unpenalised_fit.smoother_solver <- function(fit) {
  fit$solver$lambda <- Inf
  fit$edf <- 0
  as_mixed_fit(without_aliased(fit), null_knots)
}

#' @export
as_mixed_mixture.smoother_solver <- function(fit, mixture) {
  member <- function(lambda) list(scales = 1 / sqrt(lambda), factors = list(), residual = numeric())
  if (!is.null(mixture)) list(members = lapply(mixture$lambdas, member), weights = mixture$weights)
}

#' @export
maximum_loglik.smoother_solver <- function(fit, problem) {
  problem <- fitted_smoother_problem(fit)
  problem[c("lambda", "df")] <- NULL
  from_rust(rust_smoother_fit(problem))$loglik
}

#' @export
refit_fixed.smoother_solver <- function(fit, effects) {
  problem <- with_covariates(fitted_smoother_problem(fit), effects)
  problem[c("y", "lambda")] <- list(arbitrary_response(length(problem$x)), Inf)
  from_rust(rust_smoother_fit(problem))
}

#' @export
refit_widened.smoother_solver <- function(fit, effects, covariance) {
  from_rust(rust_smoother_fit(with_covariates(fitted_smoother_problem(fit), effects)))
}

with_covariates <- function(problem, values) {
  problem$covariates <- do.call(cbind, c(list(problem$covariates), values))
  problem
}
