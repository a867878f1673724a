# The rates and initial amounts of a differential equation, and their covariance.

# The initial amounts that are not known, series by series.
initial_request <- function(model) {
  unknown <- which(is.na(model$known), arr.ind = TRUE, useNames = FALSE)
  list(
    series = unknown[, 2L], times = model$initial_times[unknown[, 2L]], targets = unknown[, 1L],
    vectors = diag(nrow(model$known))
  )
}

initial_amounts <- function(model, system) {
  request <- initial_request(model)
  if (length(request$times) == 0L) {
    return(numeric())
  }
  amounts <- ode_posterior(model, system, request)$mean
  amounts[!is.finite(amounts)] <- NA
  names(amounts) <- system$states[request$targets]
  if (!is.null(model$levels)) {
    names(amounts) <- paste0(names(amounts), "[", model$levels[request$series], "]")
  }
  amounts
}

# The derivative of each coefficient in the coordinates of the free rates, and the `spread` of the
# initial amounts given those.
coefficient_parts <- function(fit, spread) {
  model <- fit$solver
  request <- initial_request(model)
  found <- if (length(request$times) > 0L) ode_posterior(model, fit$system, request, spread)
  slopes <- coefficient_slopes(model)
  if (is.null(found)) {
    return(list(slopes = slopes))
  }
  errors <- rate_errors(
    model, c(request, list(cases = fitted_cases(model))), found$sensitivity, spread
  )
  list(slopes = rbind(slopes, errors$slopes), spread = found$spread + errors$own)
}

# The derivative of each rate and effect in the free coordinates.
coefficient_slopes <- function(model) {
  slopes <- diag(length(model$slopes))
  effects <- model[["effects"]]
  at <- cbind(effects$rates, length(model$fixed) + seq_along(effects$rates))
  if (!is.null(effects)) slopes[at] <- -effects$means / effects$sds
  (model$slopes * slopes)[, match(model$free, names(model$rates)), drop = FALSE]
}

# A column of initial amounts for each series, known or estimated; or their standard `errors`.
initial_state <- function(fit, errors = FALSE) {
  known <- fit$solver$known
  if (!anyNA(known)) {
    return(known * !errors)
  }
  values <- if (errors) coefficient_errors(fit) else fit$coefficients
  replace(known * !errors, is.na(known), values[seq_along(values) > length(fit$solver$rates)])
}

# The `values` of a typical series' initial amounts, and their standard `errors` as a mean.
typical_state <- function(fit) {
  amounts <- initial_state(fit)
  values <- rowMeans(amounts, na.rm = TRUE)
  counts <- rowSums(!is.na(amounts))
  errors <- if (ncol(amounts) == 1L) {
    initial_state(fit, errors = TRUE)[, 1L]
  } else {
    is.na(fit$solver$known[, 1L]) * apply(amounts, 1L, stats::sd, na.rm = TRUE) / sqrt(counts)
  }
  list(values = values, errors = replace(errors, is.na(errors), 0))
}

#' @export
coefficient_covariance.ode_solver <- function(fit) {
  amounts <- which(seq_along(fit$coefficients) > length(fit$solver$rates))
  if (length(amounts) > 10000L) {
    abort("`vcov()` is limited to 10,000 initial amounts; `summary()` is not.", class = "limit")
  }
  parts <- coefficient_parts(fit, "covariance")
  covariance <- parts$slopes %*% tcrossprod(fit$solver$covariance, parts$slopes)
  covariance[amounts, amounts] <- covariance[amounts, amounts] + parts$spread
  flat <- which(names(fit$coefficients) %in% flat_rates(fit$solver))
  covariance[flat, ] <- covariance[, flat] <- NA
  covariance[cbind(flat, flat)] <- Inf
  covariance
}

# The root of the diagonal of `vcov()`, in time proportional to the number of series.
coefficient_errors <- function(fit) {
  parts <- coefficient_parts(fit, "variance")
  variance <- rowSums((parts$slopes %*% fit$solver$covariance) * parts$slopes) +
    c(0 * fit$solver$rates, parts$spread)
  names(variance) <- names(fit$coefficients)
  variance[is.na(variance)] <- NA
  sqrt(replace(variance, flat_rates(fit$solver), Inf))
}

# The rates along which the likelihood has no curvature to speak of.
flat_rates <- function(model) model$free[diag(model$covariance) > 25]
