# The posterior of a query on the two solvers, at the estimates and averaged over them.

# Weighted smoothing parameters that stand for the posterior of the estimated ones, or NULL if the
# estimates alone will do. Given these, `posterior()` also returns the `averaged` spread, which is
# about the mean at the estimates, and the averaged residual variance `sigma2`. With a covariance
# come the `diagonals` of the members' own, one after another.
smoothing_mixture <- function(fit) UseMethod("smoothing_mixture", fit$solver)

#' @export
smoothing_mixture.mixed_solver <- function(fit) {
  if (fit$loglik < Inf) unless_empty(from_rust(rust_mixed_mixture(fitted_mixed_problem(fit))))
}

#' @export
smoothing_mixture.smoother_solver <- function(fit) {
  term <- fit$design$curves[[1L]]$term
  if (fit$loglik < Inf && is.null(term[["lambda"]]) && is.null(term[["df"]])) {
    unless_empty(from_rust(rust_smoother_mixture(fitted_smoother_problem(fit), fit$solver$lambda)))
  }
}

unless_empty <- function(mixture) if (length(mixture$weights) > 0L) mixture

# The mean squared error about `centre` of weighted `members`, each with a `mean` and a `spread`.
mixture_spread <- function(members, weights, centre, spread) {
  total <- 0
  for (i in seq_along(members)) {
    shift <- members[[i]]$mean - centre
    shift <- if (is.matrix(members[[i]][[spread]])) tcrossprod(shift) else shift^2
    total <- total + weights[[i]] * (members[[i]][[spread]] + shift)
  }
  total
}

#' @export
posterior.mixed_solver <- function(fit, rows, spread = "none", mixture = NULL) {
  if (spread != "none" && length(rough_curves(fit$design, rows)) > 0L) {
    return(resolved_posterior(fit, rows, spread, mixture))
  }
  problem <- with_query_levels(fitted_mixed_problem(fit), rows)
  result <- from_rust(rust_mixed_posterior(problem, c(mixture, list(
    nrows = rows$nrows, pieces = rows$pieces, terms = as.integer(rows$terms), spread = spread
  ))))
  result$mean <- add_offset(result$mean, rows)
  if (spread == "none") {
    return(result)
  }
  process <- process_spread(fit$design, fit$components$variance, rows, spread)
  result[[spread]] <- result[[spread]] + process
  if (is.null(mixture)) result else with_averaged_process(result, fit$design, mixture, rows, spread)
}

# Adds the variation between knots to what the core has averaged over a mixture.
with_averaged_process <- function(result, design, mixture, rows, spread) {
  result$sigma2 <- sum(mixture$weights * result$sigmas^2)
  terms <- component_terms(design)
  terms <- terms[lengths(lapply(design$terms, `[[`, "columns"))[terms] <= 1L]
  scales <- matrix(unlist(lapply(mixture$members, `[[`, "scales")), ncol = length(result$sigmas))
  variances <- (scales * rep(result$sigmas, each = nrow(scales)))^2
  for (index in intersect(which(rows$terms), terms)) {
    own <- variances[terms == index, , drop = FALSE]
    averaged <- pmax(as.vector(own %*% mixture$weights), 0)
    process <- between_knots(design, design$terms[[index]], averaged, rows, spread)
    result$averaged <- result$averaged + process
    if (is.matrix(process)) {
      result$diagonals <- result$diagonals + outer(diag(process), colSums(own) / sum(averaged))
    }
  }
  result
}

# The term of each variance component, but for the residuals'.
component_terms <- function(design) {
  rep(seq_along(design$terms), lengths(lapply(design$terms, `[[`, "names")))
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
  total <- 0
  for (index in which(rows$terms)) {
    own <- variances[which(component_terms(design) == index)]
    total <- total + between_knots(design, design$terms[[index]], own, rows, spread)
  }
  total
}

# The curves that stand for a process, of which the query takes a derivative that it lacks.
rough_curves <- function(design, rows) {
  unique(unlist(lapply(rows$pieces, function(piece) {
    index <- piece$moving_curves[1L]
    curve <- if (length(piece$moving_curves) > 0L) design$curves[[index]]
    process <- inherits(curve$term, c("spl_term", "lspl_term")) &&
      (is.null(curve$term$knots) || curve$spec$complete)
    if (process && 2L * length(piece$moving_curves) > curve$max_deriv) index
  })))
}

# Such a derivative is white noise or worse, whose variance grows without limit with the number of
# knots. So its spread is that of the same model on the knots that the fit can resolve.
resolved_posterior <- function(fit, rows, spread, mixture) {
  coarse <- fit
  for (index in rough_curves(fit$design, rows)) {
    curve <- fit$design$curves[[index]]
    label <- curve_arguments(fit$design)[[index]]
    x <- numeric_column(active_frame(fit$model), label)
    own_count <- length((curve$spec %||% curve_process(curve$term, x, label))$null_labels)
    curve$term$knots <- resolved_knots(fit, index, x)
    curve$spec <- curve_spec(curve$term, x, label)
    if (length(curve$spec$null_labels) != own_count) {
      abort(
        "The operator of ", code(curve$label), " changes too fast over the range of the data for ",
        "this derivative to have a standard error.",
        class = "numerical"
      )
    }
    coarse$design$curves[[index]] <- curve
  }
  if (inherits(fit$solver, "smoother_solver")) {
    coarse <- as_mixed_fit(coarse)
    mixture <- as_mixed_mixture(mixture)
  }
  for (index in rough_curves(fit$design, rows)) coarse$design$curves[[index]]$spec$complete <- FALSE
  result <- posterior(coarse, rows, spread, mixture)
  result$mean <- posterior(fit, rows)$mean
  result
}

# Two for each degree of freedom of one copy of the curve. They go on beyond the data, since at
# the end knots a natural spline's higher derivatives are zero for certain. A random curve keeps
# its range, over which its unpenalised part is defined.
resolved_knots <- function(fit, index, x) {
  design <- fit$design
  curve <- design$curves[[index]]
  own <- which(vapply(design$terms, function(term) isTRUE(term[["curve"]] == index), NA))
  edf <- vapply(own, function(i) {
    group <- design$terms[[i]]$group
    edf <- fit$components$edf[which(component_terms(design) == i)]
    max(edf) * length(edf) / if (is.null(group)) 1L else length(design$groupings[[group]]$cells)
  }, 0)
  count <- as.integer(max(12, curve$max_deriv + 1, round(2 * round(max(edf), 3L))))
  if (!is.null(curve$term$period) || design$terms[[own[[1L]]]]$random) {
    return(count)
  }
  knots <- subset_knots(distinct_values(x), count, curve$label)
  beyond <- diff(range(knots)) / (length(knots) - 1L) * seq_len(min(length(knots) %/% 2L, 100L))
  c(knots[[1L]] - rev(beyond), knots, knots[[length(knots)]] + beyond)
}

as_mixed_mixture <- function(mixture) {
  member <- function(lambda) list(scales = 1 / sqrt(lambda), factors = list(), residual = numeric())
  if (!is.null(mixture)) list(members = lapply(mixture$lambdas, member), weights = mixture$weights)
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
    for (other in Filter(function(part) same_part(part, one), parts)) {
      total <- total + unit * shared_variance(one, other, spread)
    }
  }
  total
}

same_part <- function(one, other) one$deriv == other$deriv && identical(one$x, other$x)

shared_variance <- function(one, other, spread) {
  if (spread == "variance") {
    return(one$sd * other$sd * (one$level == other$level))
  }
  outer(one$sd, other$sd) * outer(one$level, other$level, "==")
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
      parts <- add_curve_part(
        parts, list(x = x, deriv = length(piece$moving_curves), scale = scale)
      )
    }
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

#' @export
posterior.smoother_solver <- function(fit, rows, spread = "none", mixture = NULL) {
  if (spread != "none" && length(rough_curves(fit$design, rows)) > 0L) {
    return(resolved_posterior(fit, rows, spread, mixture))
  }
  query <- smoother_query(fit$design, rows)
  if (length(query$parts) > 1L && spread != "none") {
    return(posterior(as_mixed_fit(fit), rows, spread, as_mixed_mixture(mixture)))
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

# `members` are the posteriors at the estimate of lambda and then at those of the mixture.
with_average <- function(members, mixture, spread) {
  result <- members[[1L]]
  if (!is.null(mixture)) {
    result$averaged <- mixture_spread(members[-1L], mixture$weights, result$mean, spread)
    result$sigma2 <- sum(mixture$weights * vapply(members[-1L], `[[`, 0, "sigma2"))
    if (is.matrix(result$averaged)) {
      result$diagonals <- unlist(lapply(members[-1L], function(member) diag(member[[spread]])))
    }
  }
  result
}
