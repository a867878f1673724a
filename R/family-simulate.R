# New responses under a family.

# A matrix for the active rows, with proportions for the binomial.
family_draws <- function(fit, nsim, conditional) {
  check_has_law(fit, "simulation")
  frame <- active_frame(fit$model)
  if (conditional && is.null(fit$phi)) {
    eta <- matrix(active_values(fit, fit$linear.predictors), nrow(frame), nsim)
    return(responses_at(fit, eta, frame))
  }
  held <- if (conditional) TRUE else held_by_shapes(fit$design)
  eta <- drawn_predictors(fitted_mixed_problem(as_mixed_fit(fit)), nsim, fit$sigma, held)
  responses_at(fit, eta + (frame_offset(fit$design, frame) %||% 0), frame)
}

# Linear predictors for a solved working problem. The `held` terms, which come first, keep their
# estimates. The effects of the others are new, and so is any latent process.
drawn_predictors <- function(problem, nsim, sigma, held) {
  problem$dispersion <- sigma^2
  count <- drawn_effect_count(problem, held)
  normals <- list(noise = numeric(problem$nrows * nsim), draws = stats::rnorm(count * nsim))
  matrix(call_mixed(rust_mixed_simulate, problem, normals), ncol = nsim)
}

drawn_effect_count <- function(problem, held) {
  kept <- problem[!(names(problem) %in% c("process", "gaps", "shaped"))]
  kept$terms <- problem$terms[rep_len(held, length(problem$terms))]
  call_mixed(rust_mixed_effect_count, problem) - call_mixed(rust_mixed_effect_count, kept)
}

# The linear predictor with its latent process, drawn once from its posterior. The error in
# estimating a process from the prior has the distribution of the error in estimating the true one.
posterior_predictor <- function(fit) {
  problem <- fitted_mixed_problem(fit)
  rows <- active_places(fit$model)
  offset <- frame_offset(fit$design, active_frame(fit$model)) %||% 0
  drawn <- drop(drawn_predictors(problem, 1L, fit$sigma, held = TRUE))
  process <- drawn + offset - fit$linear.predictors[rows]
  problem$y <- problem$y - process - stats::rnorm(
    problem$nrows, 0, fit$sigma / sqrt(problem$weights)
  )
  rest <- call_mixed(rust_mixed_simulate, problem, list(noise = numeric(problem$nrows)))
  replace(fit$linear.predictors, rows, rest + process + offset)
}

responses_at <- function(fit, eta, frame) {
  at <- family_rows(fit, link_of(fit)$inverse(as.vector(eta)), frame = frame)
  array(as.double(suppressWarnings(with_law(fit, "r", length(eta), at))), dim(eta))
}

# One draw for the rows of the frame, in the form that the response was given in.
as_given_response <- function(draw, fit, rows) {
  given <- fit$model[["(response)"]]
  if (is.matrix(given)) {
    trials <- fit$model[["(trials)"]][rows]
    successes <- ifelse(trials == 0, 0, round(draw * trials))
    return(
      matrix(c(successes, trials - successes), ncol = 2L, dimnames = list(NULL, colnames(given)))
    )
  }
  if (is.null(given)) {
    return(if (is.logical(fit$model[[1L]]) && is_binomial(fit$design$family)) draw > 0 else draw)
  }
  levels <- levels(as_groups(given, fit$design$response))[1:2]
  factor(levels[draw + 1], levels)
}
