# A smoother fit on the mixed solver, for what only that one computes.

# The same fit on the mixed solver, for what only that one computes. Past `most` distinct x the
# curve has that many knots, or eight for each degree of freedom if that is more.
as_mixed_fit <- function(fit, most = 2000L) {
  if (inherits(fit$solver, "mixed_solver")) {
    return(fit)
  }
  design <- fit$design
  frame <- active_frame(fit$model)
  curve <- design$curves[[1L]]
  label <- design$variables[[curve$variable]]$label
  x <- numeric_column(frame, label)
  if (curve$max_deriv > 3L) most <- min(most, most_exact_knots(curve$term, x))
  design$curves[[1L]]$spec <- curve_spec(curve$term, x, label, max(most, ceiling(8 * fit$edf)))
  design$terms[[1L]][c("lambda", "df")] <- list(fit$solver$lambda, NULL)
  result <- from_rust(rust_mixed_fit(mixed_problem(design, frame)))
  fit$design$curves <- design$curves
  fit$solver <- mixed_solver(result)
  fit
}

as_mixed_mixture <- function(mixture) {
  member <- function(lambda) list(scales = 1 / sqrt(lambda), factors = list(), residual = numeric())
  if (!is.null(mixture)) list(members = lapply(mixture$lambdas, member), weights = mixture$weights)
}
