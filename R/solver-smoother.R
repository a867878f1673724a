# The state-space smoother: one curve with a knot at every x, beside a few fixed effects.

max_smoother_covariates <- 30L

# The design, if this solver can fit the model.
smoother_design <- function(parsed, frame) {
  if (!has_one_plain_curve(parsed) || !is.null(.subset2(parsed$curves[[1L]]$term, "knots"))) {
    return(NULL)
  }
  curve <- parsed$curves[[1L]]
  x <- numeric_column(frame, curve$variable)
  outline <- curve_process(curve$term, x, curve$variable)
  if (is.null(outline)) {
    return(NULL)
  }
  if (length(parsed$terms) > 1L) {
    return(build_smoother_design(parsed, frame, outline, x))
  }
  # That of a curve alone does not depend on the data.
  remembered("smoother", list(parsed, outline), build_smoother_design(parsed, frame, outline, x))
}

# Whether the model is fixed effects, an intercept among them, and one curve that stands alone.
has_one_plain_curve <- function(parsed) {
  if (length(parsed$curves) != 1L || length(parsed$bars) > 0L || !is.null(parsed$residual)) {
    return(FALSE)
  }
  products <- parsed$terms[lengths(parsed$terms) > 1L]
  parsed$intercept && length(parsed$curves[[1L]]$by) == 0L &&
    (length(products) == 0L || !(names(parsed$curves) %in% unlist(products)))
}

build_smoother_design <- function(parsed, frame, outline, x) {
  design <- build_design(parsed, frame, list(outline))
  unpenalised <- c(if (outline$has_constant) list(character()), outline$null_labels)
  own <- lapply(unpenalised, function(labels) {
    which(vapply(design$fixed, function(column) identical(column$labels, labels), NA))
  })
  design$own_columns <- unlist(own)
  design$process <- outline$process
  others <- design$fixed[!(seq_along(design$fixed) %in% design$own_columns)]
  for (column in others[!vapply(others, function(column) is.null(column[["curve"]]), NA)]) {
    # Here `g:x` is an ordinary covariate, which loses digits if x is far from zero.
    plain <- parsed$curves[[1L]]$variable %in% column$labels && column$unpenalised == 2L
    if (!plain || max(abs(range(x))) > 1e3 * diff(range(x))) {
      return(NULL)
    }
  }
  if (length(others) <= max_smoother_covariates) design
}

# The fixed effects that are not the curve's own, for the rows and derivative of one piece.
smoother_covariates <- function(design, piece) {
  columns <- design$fixed[!(seq_along(design$fixed) %in% design$own_columns)]
  if (length(columns) == 0L) {
    return(NULL)
  }
  # Zero stands for the curve's argument, which moves apart from the same x as a plain variable.
  moving <- c(piece$moving_variables, integer(length(piece$moving_curves)))
  variables <- piece$variables[c(design$curves[[1L]]$variable, seq_along(piece$variables))]
  matrix(nrow = piece$nrows, vapply(columns, function(column) {
    factors <- c(column$variables, if (!is.null(column[["curve"]])) 0L)
    value <- rep(as.double(all(moving %in% factors) && !anyDuplicated(moving)), piece$nrows)
    for (variable in setdiff(factors, moving)) value <- value * variables[[variable + 1L]]
    if (!is.null(column$group)) {
      contrast <- numeric(length(design$groupings[[column$group]]$cells))
      value <- value * replace(contrast, column$levels, column$values)[piece$groups[[column$group]]]
    }
    value
  }, numeric(piece$nrows)))
}

smoother_problem <- function(design, frame, method = "REML") {
  curve <- design$curves[[1L]]
  term <- unclass(curve$term)
  label <- design$variables[[curve$variable]]$label
  has_covariates <- length(design$fixed) > length(design$own_columns)
  problem <- c(tagged_process(design$process), list(
    x = numeric_column(frame, label), y = frame_response(design, frame),
    weights = row_weights(frame),
    covariates = if (has_covariates) smoother_covariates(design, design_rows(design, frame)),
    lambda = term[["lambda"]], df = term[["df"]], method = method
  ))
  with_family(problem, design, frame)
}

fitted_smoother_problem <- function(fit) {
  working_problem(smoother_problem(fit$design, active_frame(fit$model)), fit)
}

# The place of each fixed effect among the smoother's, which start with the curve's own.
smoother_order <- function(design) {
  place <- seq_along(design$fixed)
  own <- design$own_columns
  if (any(own != seq_along(own))) place[c(own, place[-own])] <- place
  place
}

solve_smoother <- function(design, frame, method) {
  problem <- smoother_problem(design, frame, method)
  result <- from_rust(rust_smoother_fit(problem))
  place <- smoother_order(design)
  design$curves[[1L]]$knots <- result$knots
  solver <- list(lambda = result$lambda, covariance = result$covariance[place, place, drop = FALSE])
  smoother_solution(result, design, solver, result$coefficients[place])
}

# The `coefficients` are in the order of the design.
smoother_solution <- function(result, design, solver, coefficients) {
  class(solver) <- "smoother_solver"
  result$coefficients <- named_coefficients(coefficients, design)
  result$converged <- result$converged %||% rep(TRUE, length(result$sigma))
  new_solution(list(design = design, solver = solver), result,
    estimated = !has_given_smoothness(design$curves[[1L]]$term),
    components = new_components(design$terms[[1L]]$label,
      variance = rbind(result$variance, result$sigma^2), std_error = result$variance_se,
      lambda = result$lambda, edf = result$curve_edf, residual_edf = result$nobs - result$edf
    )
  )
}

#' @export
leverages.smoother_solver <- function(fit) {
  from_rust(rust_smoother_leverage(fitted_smoother_problem(fit), fit$solver$lambda))
}

#' @export
variance_scores.smoother_solver <- function(fit) {
  problem <- fitted_smoother_problem(fit)
  squares <- (problem$y - fit[["fitted"]])^2 * (problem$weights %||% 1)
  list(products = squares, squares = squares, leverages = leverages(fit))
}

#' @export
reweighted.smoother_solver <- function(fit, frame, level) {
  solve_smoother(fit$design, frame, fit$method)
}

#' @export
coefficient_covariance.smoother_solver <- function(fit) {
  # Beside an interpolant, covariates are still uncertain, through the variance of the curve.
  has_covariates <- length(fit$design$fixed) > length(fit$design$own_columns)
  if (fit$sigma == 0 && is.finite(fit$loglik) && has_covariates) {
    return(coefficient_covariance(as_mixed_fit(fit)))
  }
  fit$solver$covariance
}

#' @export
draw_responses.smoother_solver <- function(fit, nsim, conditional) {
  if (!conditional) {
    return(draw_responses(as_mixed_fit(fit), nsim, conditional))
  }
  draw_independent(fit, nsim)
}

draw_independent <- function(fit, nsim) {
  frame <- active_frame(fit$model)
  mean <- unname(active_values(fit, fit$fitted.values))
  mean <- mean - (frame_offset(fit$design, frame) %||% 0)
  sd <- fit$sigma / sqrt(row_weights(frame) %||% 1)
  matrix(stats::rnorm(length(mean) * nsim, mean, sd), ncol = nsim)
}
