# New responses under a family.

# A matrix for the active rows, with proportions for the binomial.
family_draws <- function(fit, nsim, conditional) {
  check_has_law(fit, "simulation")
  frame <- active_frame(fit$model)
  eta <- if (conditional) {
    matrix(fit$linear.predictors[active_rows(fit$model) %||% TRUE], nrow(frame), nsim)
  } else {
    drawn_predictors(fitted_mixed_problem(as_mixed_fit(fit)), nsim, fit$sigma) +
      (frame_offset(fit$design, frame) %||% 0)
  }
  responses_at(fit, eta, frame)
}

# Linear predictors with new random effects, for a solved working problem.
drawn_predictors <- function(problem, nsim, sigma) {
  problem$dispersion <- sigma^2
  normals <- list(
    noise = numeric(problem$nrows * nsim),
    draws = stats::rnorm(call_mixed(rust_mixed_effect_count, problem) * nsim)
  )
  matrix(call_mixed(rust_mixed_simulate, problem, normals), ncol = nsim)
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
    return(draw)
  }
  levels <- levels(as_groups(given, fit$design$response))[1:2]
  factor(levels[draw + 1], levels)
}
