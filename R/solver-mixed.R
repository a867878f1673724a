# The sparse mixed-model solver, which fits every model that the smoother does not.

max_variance_groups <- 500L

mixed_problem <- function(design, frame, method = "REML") {
  problem <- design_rows(design, frame)
  problem$levels <- integer()
  for (grouping in design$groupings) problem$levels <- c(problem$levels, length(grouping$cells))
  if (any(problem$levels[design$variance_group] > max_variance_groups)) {
    abort(
      code(design$residual$variance), " has ", problem$levels[[design$variance_group]],
      " levels, but the limit for residual variances is ", max_variance_groups, ".",
      class = "limit"
    )
  }
  problem <- c(
    problem, design[c("curves", "fixed", "terms", "variance_group")],
    list(y = frame_response(design, frame), weights = row_weights(frame)),
    method = method, list(relations = design_relations(design)),
    if (isTRUE(design$residual$correlated)) error_structure(design, frame)
  )
  problem$shaped <- design[["shaped"]]
  with_family(problem, design, frame)
}

fitted_mixed_problem <- function(fit) {
  problem <- mixed_problem(fit$design, active_frame(fit$model), fit$method)
  c(working_problem(problem, fit), unclass(fit$solver))
}

mixed_solver <- function(result) {
  solver <- result[c("parameters", "orthogonal")]
  class(solver) <- "mixed_solver"
  solver
}

mixed_start <- function(parsed, frame, method) {
  knots <- starting_knots(parsed, frame)
  design <- build_design(parsed, frame, knots$specs)
  for (i in seq_along(design$curves)) design$curves[[i]]$spec <- knots$specs[[i]]
  list(knots = knots, design = design, problem = mixed_problem(design, frame, method))
}

with_curves <- function(design, curves) {
  for (i in seq_along(curves)) curves[[i]]$knots <- length(curves[[i]]$spec$knots)
  design$curves <- curves
  design
}

solve_mixed <- function(parsed, frame, method) {
  start <- mixed_start(parsed, frame, method)
  fit <- if (has_shapes(start$design$curves)) fit_with_shapes else fit_with_knots
  solved <- fit(start$problem, start$knots)
  design <- with_curves(start$design, solved$curves)
  design$shaped <- solved[["shaped"]]
  solution <- mixed_solution(solved$result, design, start$problem, frame)
  if (is_latent(design$residual) && isTRUE(design$residual[["nugget"]])) {
    solution <- best_with_nugget(solution, parsed, frame, method)
  }
  solution
}

mixed_solution <- function(result, design, problem, frame) {
  result <- with_error_parts(result, design)
  mixed_estimates(result, design, mixed_solver(result), result$parameters, problem$nrows,
    effects = if (length(result$effects) > 0L) labelled_effects(result$effects, design),
    phi = if (length(result$phi) > 0L) {
      reported_correlations(result$phi, problem, design$residual, frame)
    }
  )
}

# The part of a solution that several responses can hold together. `parameters` are those of one.
mixed_estimates <- function(result, design, solver, parameters, nobs, ...) {
  estimated <- length(parameters$residual)
  if (!is.null(result[["error_names"]])) {
    # Each variance of a process comes with its correlations, and a nugget of zero counts.
    estimated <- sum(startsWith(result$error_names, "ar1")) +
      estimated + is_latent(design$residual) * length(result$phi) / 2
  }
  for (term in design$terms) {
    size <- length(term$columns)
    free <- if (is_surface_term(term)) mean(is.na(term$lambdas)) else !has_given_smoothness(term)
    estimated <- estimated + if (size > 0L) size * (size + 1) / 2 else free * term$variances
    estimated <- estimated + is_adaptive(term)
  }
  result$coefficients <- named_coefficients(result$coefficients, design)
  components <- mixed_components(result, design, nobs)
  new_solution(list(design = design, solver = solver), result, estimated, components, ...)
}

labelled_effects <- function(effects, design) {
  Map(function(term, estimates) {
    columns <- vapply(term$columns, `[[`, "", "name")
    c(estimates, term[c("label", "names", "group")], list(columns = columns))
  }, Filter(is_effects_term, design$terms), effects)
}

mixed_components <- function(result, design, nobs) {
  names <- character()
  unpenalised <- numeric()
  for (term in design$terms) {
    # A curve of its own counts its unpenalised part too, as `df` does.
    whole <- is_curve_term(term) && !term$random && (is.null(term$group) || term$variances > 1L)
    own <- if (whole) dim(design$curves[[term$curve]]$spec$reported)[[1L]] else 0
    unpenalised <- c(unpenalised, rep(own, length(term$names)))
    names <- c(names, term$names)
  }
  names <- c(names, result[["error_names"]])
  unpenalised <- c(unpenalised, numeric(length(result[["error_names"]])))
  components <- new_components(make.unique(names),
    variance = result$variance, std_error = result$variance_se, lambda = result$lambda,
    edf = result$term_edf + unpenalised, residual_edf = nobs - result$edf
  )
  group <- design$variance_group
  if (is.null(group)) components else with_residual_levels(components, design$groupings[[group]])
}

# The variances of the levels come before the last row, which repeats the first of them.
with_residual_levels <- function(components, grouping) {
  levels <- paste0("Residual:", cell_names(grouping))
  last <- length(components$term)
  every <- c(seq_len(last - 1L + length(levels)), last)
  padded <- c(seq_len(last - 1L), rep(NA, length(levels)), last)
  c(
    list(term = append(components$term, levels, last - 1L)),
    lapply(components[c("variance", "std.error")], take_rows, every),
    lapply(components[c("lambda", "edf")], take_rows, padded)
  )
}

#' @export
leverages.mixed_solver <- function(fit) {
  problem <- fitted_mixed_problem(fit)
  without_gaps(call_mixed(rust_mixed_leverage, problem), problem)
}

#' @export
variance_scores.mixed_solver <- function(fit) {
  problem <- fitted_mixed_problem(fit)
  found <- call_mixed(rust_mixed_variance_scores, problem, !has_family(fit))
  lapply(found, without_gaps, problem)
}

#' @export
reweighted.mixed_solver <- function(fit, frame, level) {
  problem <- mixed_problem(fit$design, frame, fit$method)
  start <- fit$solver$parameters
  start$scales <- start$scales * level
  start$factors <- lapply(start$factors, function(own) list(factor = own$factor * level))
  solved <- fit_rounds(problem, list(), list(start = start, stage = "settled"))
  if (has_shapes(problem$curves) && is.null(problem[["shaped"]]) &&
    !obeys_shapes(replace(problem, "shaped", TRUE), solved$result)) {
    fit$design$shaped <- TRUE
    return(reweighted(fit, frame, level))
  }
  mixed_solution(solved$result, fit$design, problem, frame)
}

#' @export
coefficient_covariance.mixed_solver <- function(fit) {
  call_mixed(rust_mixed_covariance, fitted_mixed_problem(fit))
}

#' @export
draw_responses.mixed_solver <- function(fit, nsim, conditional) {
  problem <- fitted_mixed_problem(fit)
  normals <- list(noise = stats::rnorm((problem$nrows + length(problem[["gaps"]])) * nsim))
  drawn <- error_effect_count(problem)
  if (!conditional) drawn <- drawn_effect_count(problem, held_by_shapes(fit$design))
  if (drawn > 0) normals$draws <- stats::rnorm(drawn * nsim)
  matrix(without_gaps(call_mixed(rust_mixed_simulate, problem, normals), problem), ncol = nsim)
}
