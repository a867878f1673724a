# The posterior of a query on the smoother, at the estimate of lambda and averaged over it.

#' @export
smoothing_mixture.smoother_solver <- function(fit, terms = NULL, observed = FALSE) {
  if (fit$loglik < Inf && !has_given_smoothness(fit$design$curves[[1L]]$term)) {
    unless_empty(from_rust(rust_smoother_mixture(fitted_smoother_problem(fit), fit$solver$lambda)))
  }
}

#' @export
posterior.smoother_solver <- function(fit, rows, spread = "none", mixture = NULL) {
  if (spread != "none" && length(rough_curves(fit$design, rows)) > 0L) {
    return(resolved_posterior(fit, rows, spread, mixture))
  }
  query <- smoother_query(fit$design, rows)
  if (is_beyond_smoother(query, rows, spread)) {
    return(posterior(as_mixed_fit(fit), rows, spread, as_mixed_mixture(fit, mixture)))
  }
  problem <- fitted_smoother_problem(fit)
  ask <- function(part, covariates) {
    # The core has no multiplier for the curve, so it divides the covariates instead.
    scale <- part$scale %||% 1
    scale[scale == 0] <- 1e-100
    lambdas <- c(fit$solver$lambda, mixture$lambdas)
    members <- from_rust(rust_smoother_posterior(problem, lambdas, list(
      x = part$x %||% rep(problem$x[[1L]], rows$nrows), deriv = part$deriv %||% 0L,
      curve = !is.null(part), covariates = if (!is.null(covariates)) covariates / scale,
      spread = spread
    )))
    scaled_posterior(with_average(members, mixture, spread), scale, spread)
  }
  result <- ask(query$parts[1L][[1L]], query$covariates)
  for (part in query$parts[-1L]) result$mean <- result$mean + ask(part, NULL)$mean
  if (anyNA(fit$coefficients)) {
    # Only the mixed solver knows which rows depend on an aliased effect; few knots will do.
    result$mean[is.na(posterior(as_mixed_fit(fit, most = 20L), rows)$mean)] <- NA
  }
  result$mean <- add_offset(result$mean, rows)
  result
}

# The smoother has the spread of one value of the curve in each row.
is_beyond_smoother <- function(query, rows, spread) {
  length(query$parts) > 1L && spread != "none" || !is.null(rows$sums)
}

# Sums a query's pieces into covariates, and one `x` and `scale` for each derivative of the curve.
smoother_query <- function(design, rows) {
  covariates <- NULL
  parts <- list()
  for (piece in rows$pieces) {
    scale <- piece$scale %||% 1
    own <- smoother_covariates(design, piece)
    if (!is.null(own)) covariates <- (covariates %||% 0) + scale * own
    if (length(piece$moving_variables) == 0L) {
      x <- piece$variables[[design$curves[[1L]]$variable]]
      parts <- add_curve_part(
        parts, list(x = x, deriv = length(piece$moving_curves), scale = scale)
      )
    }
  }
  for (piece in rows$shared$pieces) {
    own <- smoother_covariates(design, piece)
    covariates <- covariates + rep(colSums(piece$scale * own), each = rows$nrows)
  }
  list(covariates = covariates, parts = Filter(function(part) any(part$scale != 0), parts))
}

add_curve_part <- function(parts, new) {
  same <- Position(function(part) same_part(part, new), parts)
  if (is.na(same)) {
    return(c(parts, list(new)))
  }
  parts[[same]]$scale <- parts[[same]]$scale + new$scale
  parts
}

# The posterior of rows that are multiplied by `scale`.
scaled_posterior <- function(result, scale, spread) {
  if (identical(scale, 1)) {
    return(result)
  }
  scale <- rep_len(scale, length(result$mean))
  result$mean <- scale * result$mean
  for (name in intersect(c(spread, "averaged"), names(result))) {
    result[[name]] <- result[[name]] * if (spread == "variance") scale^2 else scale %o% scale
  }
  result$diagonals <- scale^2 * result$diagonals
  result
}
