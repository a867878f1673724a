# The generics of R/solver-refit-generics.R for the smoother.

# The stand-ins to begin with, which are so many that methods seldom need a second round.
ample_knots <- 400L

#' @export
as_mixed_fit.smoother_solver <- function(fit, most = NULL) {
  design <- with_curve_spec(fit, most)
  design$terms[[1L]][c("lambda", "df")] <- list(fit$solver$lambda, NULL)
  problem <- working_problem(mixed_problem(design, active_frame(fit$model)), fit)
  curve <- design$curves[[1L]]
  open <- is.null(most) && !curve$spec$complete && is.null(curve$term$knots)
  solved <- fit_rounds(problem, list(open = which(open), x = problem$variables[curve$variable]))
  fit$design$curves <- solved$curves
  fit$solver <- mixed_solver(solved$result)
  fit
}

#' @export
as_mixed_design.smoother_solver <- function(fit) {
  with_curve_spec(fit, fit$design$curves[[1L]]$max_deriv + 10L)
}

# The design, with a basis for its curve on at `most` so many knots.
with_curve_spec <- function(fit, most) {
  design <- fit$design
  term <- design$curves[[1L]]$term
  label <- curve_arguments(design)[[1L]]
  x <- numeric_column(active_frame(fit$model), label)
  plan <- knot_plan(term, x)
  chosen <- NULL
  if (!is.null(plan) && (length(plan$values) > (most %||% 2000L) || !is_exact_on(plan))) {
    count <- min(most, ample_knots, max(floor(10^(9 / plan$order)), 3L * plan$order))
    chosen <- rust_spread_knots(plan$values, plan$order, count)
  }
  design$curves[[1L]]$spec <- curve_spec(term, x, label, chosen)
  design
}

#' @export
with_same_coefficients.smoother_solver <- function(fit) as_mixed_fit(without_aliased(fit))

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
  problem <- likelihood_problem(fitted_smoother_problem(fit), fit)
  problem[c("lambda", "df")] <- NULL
  from_rust(rust_smoother_fit(problem))$loglik
}

#' @export
whitened_rows.smoother_solver <- function(fit, terms, variables) {
  problem <- fitted_smoother_problem(fit)
  curve <- active_values(fit, fit[["linear.predictors"]] %||% fit$fitted.values)
  if (length(fit$design$offsets) > 0L) {
    curve <- curve - frame_offset(fit$design, active_frame(fit$model))
  }
  residuals <- problem$y - curve
  roots <- if (!is.null(problem$weights)) sqrt(problem$weights)
  if (!is.null(problem$covariates)) {
    effects <- fit$coefficients[-fit$design$own_columns]
    curve <- curve - c(problem$covariates %*% replace(effects, is.na(effects), 0))
  }
  list(
    residuals = if (is.null(roots)) residuals else roots * residuals, roots = roots,
    leverages = from_rust(rust_smoother_leverage(problem, fit$solver$lambda)),
    curves = rep(list(curve), length(terms))
  )
}

#' @export
refit_fixed.smoother_solver <- function(fit, effects) {
  problem <- with_covariates(fitted_smoother_problem(fit), effects)
  problem[c("y", "lambda", "family")] <- list(arbitrary_response(length(problem$x)), Inf, NULL)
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
