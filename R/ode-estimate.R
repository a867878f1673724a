# The calls into Rust that take an `odespline`'s model, and the estimation of its parameters.

# Calls an entry point with the states in `state_order`: those that the forcing reaches last come
# first. In any other order the smoother's factor of the process noise loses digits at short gaps.
call_ode <- function(entry, system, model, ...) {
  order <- model$state_order
  from_rust(entry(system_for_rust(system, order), list(
    times = model$times, weights = model$weights, response = model$response,
    observed = model$observed, groups = model[["groups"]], counts = model$counts,
    origins = model$origins, known = model$known[order, , drop = FALSE],
    doses = doses_for_rust(model[["doses"]], order),
    outputs = outputs_for_rust(model$observe, model[["volumes"]], order),
    forcing = model$forcing[order], fixed = model$fixed, start = model[["start"]],
    signed = model$signed, volume_sizes = model[["volume_sizes"]],
    nonnegative = isTRUE(model[["nonnegative"]]), held_lambda = model$held_lambda,
    logarithm = !is.null(model[["log_scale"]]),
    power = if (!is.null(model[["mean_power"]])) as.double(model$mean_power$power),
    constant = isTRUE(model[["mean_power"]]$constant),
    effects = model[["effects"]][c("rates", "means", "sds", "values")], random = model[["random"]],
    points = model[["points"]], swaps = faster_first(model), lambda = model[["lambda"]],
    lambda_unit = model[["lambda_unit"]], departures = model[["departures"]]
  ), ...))
}

outputs_for_rust <- function(vectors, volumes, order) {
  list(vectors = vectors[order, , drop = FALSE], volumes = volumes %||% integer(ncol(vectors)))
}

# The positions of the pairs of rates that can change places.
faster_first <- function(model) {
  if (length(model[["swaps"]]) == 0L) {
    return(integer())
  }
  pairs <- matrix(match(model$swaps, names(model$rates)), 2L)
  slower <- model$rates[pairs[1L, ]] < model$rates[pairs[2L, ]] & is.null(model[["effects"]])
  pairs[, slower] <- pairs[2:1, slower]
  as.vector(pairs)
}

# Adds the estimates to the model.
ode_estimate <- function(model, system, method) {
  estimate <- ode_maximise(model, system, method)
  # A parameter that the data push to zero may belong on the other side of it.
  own <- seq_along(model[["start"]])
  vanished <- abs(estimate$rates[own]) < 1e-4 * abs(as.double(model[["start"]])) &
    is.na(model$fixed[own]) & !(own %in% c(model[["effects"]]$rates, model[["volumes"]]))
  if (any(vanished) && !system$positive) {
    model$signed <- as.integer(vanished)
    signed <- ode_maximise(model, system, method)
    if (signed$loglik[["marginal"]] > estimate$loglik[["marginal"]] + 1e-3) {
      estimate <- signed
    }
  }
  estimate
}

# The `rates` of the result are the rates, the volumes and then the effects of covariates.
ode_maximise <- function(model, system, method) {
  found <- call_ode(rust_ode_fit, system, model, method == "GCV")
  labels <- c(names(model$fixed), model[["effects"]]$names)
  free <- setdiff(labels, names(model$fixed)[!is.na(model$fixed)])
  names(found$rates) <- names(found$slopes) <- labels
  # Rust has the likelihood of the natural logarithm.
  found$loglik <- found$loglik + log(model[["log_scale"]] %||% 1) *
    c(length(model$times), found$contrasts, found$contrasts)
  names(found$loglik) <- c("profile", "marginal", "restricted")
  dimnames(found$covariance) <- list(free, free)
  found$swaps <- matrix(labels[found$swaps], 2L)
  found$free <- free
  found$freedom <- found$contrasts - length(free)
  found$lambda_estimated <- is.null(model$held_lambda)
  model[names(found)] <- found
  model
}

# The fit with no forcing.
equation_alone <- function(fit) {
  if (fit$solver$lambda == Inf) {
    return(fit)
  }
  model <- unclass(fit$solver)
  model$held_lambda <- Inf
  names(model$fixed) <- names(model$rates)[seq_along(model$fixed)]
  solution <- ode_solution(ode_maximise(model, fit$system, "REML"), fit$design, fit$system)
  new_fit(solution, fit$model, "REML", fit$formula, fit$call, class(fit))
}

# The parameters whose 95% interval is unbounded. Only those in some doubt need a profile.
undetermined_rates <- function(model, system) {
  cutoffs <- profile_cutoffs(model, 0.95)
  at <- match(model$free, names(model$rates))
  far <- rowSums(abs(model$points[at, , drop = FALSE] - model$points[at, 1L]) > 5) > 0
  # The spread between series widens an interval without opening it.
  narrow <- ifelse(at %in% model[["random"]], 1.5, 0.4)
  flat <- flat_rates(model)
  doubtful <- at[!(model$free %in% flat) &
    (far | cutoffs[3L, at] * sqrt(diag(model$covariance)) > narrow)]
  open <- vapply(
    doubtful, function(j) call_ode(rust_ode_interval, system, model, j, cutoffs, TRUE), NA
  )
  intersect(model$free, c(flat, names(model$rates)[doubtful[open]]))
}
