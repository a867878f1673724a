# The `posterior()` methods of the two solvers.

#' @export
posterior.mixed_solver <- function(fit, rows, spread = "none", mixture = NULL) {
  problem <- with_query_levels(fitted_mixed_problem(fit), rows)
  result <- from_rust(rust_mixed_posterior(problem, list(
    nrows = rows$nrows, pieces = rows$pieces, terms = as.integer(rows$terms), spread = spread,
    mixture = mixture
  )))
  result$mean <- add_offset(result$mean, rows)
  if (spread != "none") {
    result[[spread]] <- result[[spread]] + process_spread(fit$design, fit$components$variance, rows, spread)
  }
  result
}

# Makes room for the levels that only the query has.
with_query_levels <- function(problem, rows) {
  for (piece in rows$pieces) {
    problem$levels <- pmax(problem$levels, vapply(piece$groups, max, 0L))
  }
  problem
}

# `between_knots()` summed over the included terms, whose `variances` are given in order.
process_spread <- function(design, variances, rows, spread) {
  first <- cumsum(c(0L, lengths(lapply(design$terms, `[[`, "names"))))
  total <- 0
  for (index in which(rows$terms)) {
    term <- design$terms[[index]]
    total <- total + between_knots(design, term, variances[first[[index]] + seq_along(term$names)], rows, spread)
  }
  total
}

# A spline with a knot at every x is the mean of a process, which also varies between the knots.
# That variation is independent of the coefficients, and between the curves of different levels.
between_knots <- function(design, term, variances, rows, spread) {
  curve <- if (!is.null(term[["curve"]])) design$curves[[term$curve]]
  if (!isTRUE(curve$spec$complete) || !all(is.finite(variances)) || all(variances == 0)) {
    return(0)
  }
  parts <- lapply(rows$pieces, curve_part, term, curve, variances)
  parts <- parts[lengths(parts) > 0L]
  total <- 0
  for (one in parts) {
    unit <- from_rust(rust_interpolation_variance(c(curve$spec$process, list(
      knots = curve$spec$knots, x = one$x, deriv = one$deriv, spread = spread
    ))))
    for (other in Filter(function(part) part$deriv == one$deriv && identical(part$x, one$x), parts)) {
      total <- total + unit * if (spread == "variance") {
        one$sd * other$sd * (one$level == other$level)
      } else {
        outer(one$sd, other$sd) * outer(one$level, other$level, "==")
      }
    }
  }
  total
}

# What one piece of a query takes from a curve term, or NULL if its derivative is zero.
curve_part <- function(piece, term, curve, variances) {
  moving <- piece$moving_variables
  if (any(piece$moving_curves != term$curve) || length(moving) > 1L || !all(moving %in% term$by)) {
    return(NULL)
  }
  level <- if (is.null(term$group)) rep(1L, piece$nrows) else as.vector(piece$groups[[term$group]])
  multiplier <- if (!is.null(term$by) && length(moving) == 0L) piece$variables[[term$by]] else 1
  list(
    x = piece$variables[[curve$variable]], deriv = length(piece$moving_curves), level = level,
    sd = (piece$scale %||% 1) * multiplier * sqrt(variances)[pmin(level, length(variances))]
  )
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
      parts <- add_curve_part(parts, list(x = x, deriv = length(piece$moving_curves), scale = scale))
    }
  }
  list(covariates = covariates, parts = Filter(function(part) any(part$scale != 0), parts))
}

add_curve_part <- function(parts, new) {
  same <- Position(function(part) part$deriv == new$deriv && identical(part$x, new$x), parts)
  if (is.na(same)) {
    return(c(parts, list(new)))
  }
  parts[[same]]$scale <- parts[[same]]$scale + new$scale
  parts
}

#' @export
posterior.smoother_solver <- function(fit, rows, spread = "none", mixture = NULL) {
  problem <- fitted_smoother_problem(fit)
  query <- smoother_query(fit$design, rows)
  ask <- function(part, covariates, spread) {
    # The core has no multiplier for the curve, so it divides the covariates instead.
    scale <- part$scale %||% 1
    scale[scale == 0] <- 1e-100
    result <- from_rust(rust_smoother_posterior(problem, fit$solver$lambda, list(
      x = part$x %||% rep(problem$x[[1L]], rows$nrows), deriv = part$deriv %||% 0L,
      curve = !is.null(part), covariates = if (!is.null(covariates)) covariates / scale,
      spread = spread
    )))[[1L]]
    if (identical(scale, 1)) {
      return(result)
    }
    list(
      mean = scale * result$mean, variance = scale^2 * result$variance,
      covariance = if (spread == "covariance") scale * t(scale * result$covariance)
    )
  }
  if (length(query$parts) > 1L && spread != "none") {
    return(posterior(as_mixed_fit(fit), rows, spread, mixture))
  }
  result <- ask(query$parts[1L][[1L]], query$covariates, spread)
  for (part in query$parts[-1L]) result$mean <- result$mean + ask(part, NULL, "none")$mean
  result$mean <- add_offset(result$mean, rows)
  result
}
