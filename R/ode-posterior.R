# The curves of an `odespline`, and their uncertainty.
#
# A request is for `vectors[, targets]'x` over `volumes[targets]`, at `times` in the `series` among
# its `cases`, which are by default those of the fit.

# The linear model with plain errors and shared rates that gives each series its fitted curve.
working_model <- function(model) {
  plain <- shares_rates(model) && is.null(model[["working"]])
  if (plain) {
    return(model)
  }
  model <- unclass(model)
  model[names(model$working)] <- model$working
  model$points <- model$points[c(seq_along(model$fixed), nrow(model$points)), 1L, drop = FALSE]
  model$held_lambda <- model$lambda
  model[c("groups", "mean_power", "log_scale", "effects", "random", "departures")] <- NULL
  model
}

# The `mean`. Unless `spread` is "none", also the `spread` given the rates, and the `sensitivity` of
# the mean to the coordinate of each free rate. Given a `mixture`, also the `averaged` spread.
ode_posterior <- function(model, system, request, spread = "none", mixture = NULL) {
  order <- model$state_order
  cases <- request$cases %||% fitted_cases(model)
  found <- call_ode(rust_ode_curves, system, working_model(model), list(
    cases = list(
      parents = cases$parents, coordinates = cases$coordinates, origins = cases$origins,
      added = cases$added[order, , drop = FALSE], doses = doses_for_rust(cases$doses, order)
    ),
    series = request$series, times = request$times, targets = request$targets,
    outputs = outputs_for_rust(request$vectors, request[["volumes"]], order),
    deriv = request$deriv %||% 0L, mix = request$mix, costate = isTRUE(request$costate),
    spread = spread, lambdas = c(model$lambda, mixture$lambdas), shared = shares_rates(model),
    pinned = model[["pinned"]] %||% integer()
  ))
  # The typical series has no forcing.
  kept <- if (isTRUE(cases$averaged)) as.double(cases$parents[request$series] > 0L) else 1
  first <- found$posteriors[[1L]]$sigma2
  members <- lapply(found$posteriors, function(posterior) {
    sigma2 <- model$rss / model$freedom * if (first > 0) posterior$sigma2 / first else 1
    values <- posterior$spread * sigma2 * kept
    if (spread == "covariance") dim(values) <- rep(length(posterior$mean), 2L)
    list(mean = posterior$mean, spread = values, sigma2 = sigma2)
  })
  c(with_average(members, mixture, "spread"), found["sensitivity"])
}

# `left right'`, or its diagonal for a variance.
spread_product <- function(left, right, spread) {
  if (spread == "variance") rowSums(left * right) else tcrossprod(left, right)
}

# Splits the error that the rates bring: the `slopes` of each mean in the free coefficients of the
# population, and the spread from the `own` random rates of its series.
rate_errors <- function(model, request, sensitivity, spread) {
  cases <- request$cases
  free <- which(is.na(model$fixed))
  slopes <- sensitivity
  own <- 0
  if (!is.null(model[["random"]])) {
    kin <- cases$kin[request$series]
    prior <- replace(numeric(length(model$fixed)), model$random, model$spreads^2)[free]
    times <- function(typical, fitted) {
      all <- cbind(as.vector(typical), fitted)
      each <- vapply(seq_along(free), function(j) {
        rowSums(
          sensitivity * t(all[(j - 1L) * length(free) + seq_along(free), kin + 1L, drop = FALSE])
        )
      }, numeric(length(kin)))
      matrix(each, length(kin))
    }
    slopes <- times(diag(length(free)), model$carry)
    weighted <- times(diag(prior * !isTRUE(cases$averaged), length(free)), model$own_covariance)
    own <- spread_product(weighted, sensitivity, spread) *
      same_series(ifelse(kin > 0L, kin, -request$series), spread)
  }
  effects <- model[["effects"]]
  if (!is.null(effects)) {
    # A series' own rows correct its rates for the covariates that it had, not for a change in them.
    now <- cases$covariates[, request$series, drop = FALSE]
    had <- cbind(0, effects$values)[, cases$kin[request$series] + 1L, drop = FALSE]
    at <- match(effects$rates, free)
    slopes <- cbind(
      slopes, slopes[, at, drop = FALSE] * t(had) + sensitivity[, at, drop = FALSE] * t(now - had)
    )
  }
  list(slopes = slopes, own = own)
}

same_series <- function(series, spread) if (spread == "variance") 1 else outer(series, series, "==")

# The spread from initial amounts that a new case takes from the estimates.
amount_errors <- function(fit, request, spread) {
  unknown <- request$cases$unknown
  total <- 0
  for (state in if (!is.null(unknown)) which(rowSums(unknown != 0) > 0L)) {
    request$cases[c("parents", "added")] <- list(
      0L * request$cases$parents, unknown * (row(unknown) == state)
    )
    request$cases$doses <- NULL
    shift <- cbind(ode_posterior(fit$solver, fit$system, request)$mean)
    shared <- if (request$cases$averaged) 1 else same_series(request$series, spread)
    total <- total + spread_product(shift, shift, spread) * shared
  }
  total
}

# The `mean`, and a `variance` or `covariance` that allows for the estimated rates.
ode_curve <- function(fit, request, spread = "none", mixture = NULL) {
  model <- fit$solver
  request$cases <- request$cases %||% fitted_cases(model)
  found <- ode_posterior(model, fit$system, request, spread, mixture)
  result <- found[intersect(c("mean", "sigma2", "diagonals"), names(found))]
  if (request$deriv == 0L) result$mean <- at_least_zero(model, result$mean, request$vectors)
  if (spread == "none") {
    return(result)
  }
  errors <- rate_errors(model, request, found$sensitivity, spread)
  rest <- spread_product(errors$slopes %*% model$covariance, errors$slopes, spread) + errors$own +
    amount_errors(fit, request, spread)
  result[[spread]] <- found$spread + rest
  result$averaged <- (found$averaged %||% found$spread) + rest
  if (!is.null(fit$regimen$level)) {
    result$averaged <- result$averaged * few_series_factor(fit, request, spread)
  }
  result
}

# An interval for a new series rests on as many degrees of freedom `df` as there are series, and on
# a variance that maximum likelihood makes too small by the factor `inflation`.
few_series <- function(model) {
  cutoffs <- profile_cutoffs(model, 0.95)
  fewest <- cutoffs[, which.min(cutoffs[2L, ])]
  list(
    df = fewest[[2L]],
    inflation = if (is.null(model[["random"]])) 1 else fewest[[1L]] / fewest[[2L]]
  )
}

few_series_factor <- function(fit, request, spread) {
  few <- few_series(fit$solver)
  limits <- stats::qt((1 + fit$regimen$level) / 2, c(few$df, max(df.residual(fit), 1)))
  wider <- limits[[1L]] / limits[[2L]] * sqrt(few$inflation)
  factors <- cbind(ifelse(request$cases$kin[request$series] == 0L, max(wider, 1), 1))
  spread_product(factors, factors, spread)
}

# The same for the logarithm of the curve m. Its derivative of order d changes by the sum over k of
# choose(d, k) times the (d - k)th derivative of 1 / m times the change in the kth derivative of m.
log_curve <- function(fit, request, spread, mixture) {
  order <- request$deriv
  means <- lapply(0:order, function(k) ode_curve(fit, replace(request, "deriv", k))$mean)
  positive <- means[[1L]] > 0
  inverse <- list(ifelse(positive, 1 / means[[1L]], 0))
  leibniz <- function(d, left, right, from = 0L) {
    Reduce(`+`, lapply(from:d, function(k) choose(d, k) * left[[k + 1L]] * right[[d - k + 1L]]))
  }
  for (d in seq_len(order)) inverse[[d + 1L]] <- -inverse[[1L]] * leibniz(d, means, inverse, 1L)
  mean <- if (order == 0L) log(pmax(means[[1L]], 0)) else leibniz(order - 1L, means[-1L], inverse)
  request$mix <- do.call(cbind, Map(`*`, choose(order, 0:order), rev(inverse))) / request$log_scale
  result <- if (spread != "none") ode_curve(fit, request, spread, mixture)
  result$mean <- replace(mean, !positive & order > 0L, NA) / request$log_scale
  result
}
