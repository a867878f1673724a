# The model of an `odespline` as Rust reads it, and its estimation.

# `frame` holds the rows of positive weight. They are sorted by series and time, into `rows`.
ode_model <- function(frame, design, settings) {
  system <- settings$system
  time <- numeric_column(frame, design$time)
  series <- if (!is.null(design$series)) as_groups(frame[[design$series]], design$series)
  run <- if (is.null(series)) rep.int(1L, length(time)) else as.integer(series)
  rows <- order(run, time, method = "radix")
  counts <- tabulate(run)
  last <- cumsum(counts)
  time <- time[rows]
  first_times <- time[last - counts + 1L]
  origin <- check_origin(settings$origin, design, .subset2(frame, design$time), first_times)
  # With nothing known at the origin, the fit does not depend on where that is.
  origins <- if (length(design$initial) > 0L) rep(origin %||% 0, length(counts)) else first_times
  if (all(time[last] == origins)) {
    abort(code(design$time), " must have at least two different values in a series.")
  }
  target <- observed_rows(frame, design, system$states)
  seen <- which(tabulate(target$index) > 0L)
  observe <- target$vectors[, seen, drop = FALSE]
  range <- c(min(origins), max(time))
  found <- examine_system(
    system, observe, settings$forcing, range, names(design$initial), settings$fixed
  )
  check_observable(found, settings$lambda)
  each_state <- diag(length(system$states))
  lags <- examine_system(system, each_state, found$forcing, range, fixed = settings$fixed)$delays
  list(
    rows = rows, levels = levels(series), counts = counts, origins = origins, origin = origin,
    times = time, weights = .subset2(frame, "(weights)")[rows] %||% rep.int(1, length(time)),
    response = numeric_column(frame, design$response)[rows],
    observed = match(target$index, seen)[rows], observe = observe,
    forcing = found$forcing, delay = min(found$delays), state_order = order(-lags),
    known = known_amounts(frame, design$initial, system$states, run),
    fixed = unname(settings$fixed[system$rates]), start = system[["start"]],
    signed = integer(length(system$rates)), held_lambda = settings$lambda
  )
}

# Calls an entry point with the states in `state_order`: those that the forcing reaches last come
# first. In any other order the smoother's factor of the process noise loses digits at short gaps.
call_ode <- function(entry, system, model, ...) {
  order <- model$state_order
  entry(system_for_rust(system, order), list(
    times = model$times, weights = model$weights, response = model$response,
    observed = model$observed, counts = model$counts, origins = model$origins,
    observe = model$observe[order, , drop = FALSE], known = model$known[order, , drop = FALSE],
    forcing = model$forcing[order], fixed = model$fixed, start = model[["start"]],
    signed = model$signed, held_lambda = model$held_lambda,
    points = model[["points"]], lambda = model[["lambda"]]
  ), ...)
}

# The `vectors` h, and the `index` of the one that each row measures.
observed_rows <- function(frame, design, states) {
  if (!is.character(design$observe)) {
    return(list(vectors = cbind(design$observe), index = rep.int(1L, nrow(frame))))
  }
  species <- as.character(frame[[design$observe]])
  check_members(species, states, design$observe, "species")
  list(vectors = state_columns(states, states, "observe"), index = match(species, states))
}

check_origin <- function(origin, design, time, first_times) {
  if (!is.null(origin)) {
    origin <- check_number(check_variable(like_fitted(origin, time, "origin"), "origin"), "origin")
  }
  if (length(design$initial) == 0L) {
    return(origin)
  }
  if (is.null(origin) && inherits(time, c("Date", "POSIXct"))) {
    abort(code(design$time), " is a date, so `origin` must say when the `initial` amounts hold.")
  }
  if (min(first_times) < (origin %||% 0)) {
    abort(
      code(design$time), " starts at ", min(first_times), ", before the `origin` of the initial ",
      "amounts, which is ", origin %||% 0, "."
    )
  }
  origin
}

check_observable <- function(found, lambda) {
  if (length(found$hidden) > 0L) {
    abort(
      "What is observed cannot reveal ", code(found$hidden), ". Give starting amounts in ",
      "`initial`, observe more, or simplify the system.",
      class = "unobservable"
    )
  }
  if (min(found$delays) == Inf && !identical(lambda, Inf)) {
    abort("The `forcing`, on ", describe_states(found$forcing), ", never reaches what is observed.")
  }
}

# A column for each series, with NA for the amounts to estimate.
known_amounts <- function(frame, initial, states, run) {
  known <- matrix(NA_real_, length(states), max(run), dimnames = list(states, NULL))
  for (state in names(initial)) {
    amount <- initial[[state]]
    if (is.character(amount)) {
      values <- numeric_column(frame, amount)
      amount <- values[match(seq_len(ncol(known)), run)]
      if (any(values != amount[run])) {
        abort(code(initial[[state]]), " must be constant within a series to be an initial amount.")
      }
    }
    known[state, ] <- amount
  }
  known
}

# Adds the estimates to the model.
ode_estimate <- function(model, system, method) {
  estimate <- ode_maximise(model, system, method)
  # A parameter that the data push to zero may belong on the other side of it.
  vanished <- abs(estimate$rates) < 1e-4 * abs(as.double(model$start)) & is.na(model$fixed)
  if (any(vanished) && !system$positive) {
    model$signed <- as.integer(vanished)
    signed <- ode_maximise(model, system, method)
    if (signed$loglik[["marginal"]] > estimate$loglik[["marginal"]] + 1e-3) {
      estimate <- signed
    }
  }
  estimate$initial_times <- initial_times(estimate, system)
  estimate$undetermined <- undetermined_rates(estimate, system)
  estimate
}

ode_maximise <- function(model, system, method) {
  found <- from_rust(call_ode(rust_ode_fit, system, model, method == "GCV"))
  free <- system$rates[is.na(model$fixed)]
  names(found$rates) <- names(found$slopes) <- system$rates
  names(found$loglik) <- c("profile", "marginal", "restricted")
  dimnames(found$covariance) <- list(free, free)
  found$swaps <- matrix(system$rates[found$swaps], 2L)
  found$free <- free
  found$freedom <- found$contrasts - length(free)
  found$lambda_estimated <- is.null(model$held_lambda)
  c(model, found)
}

# The rates whose 95% interval is unbounded. Only those in some doubt need a profile.
undetermined_rates <- function(model, system) {
  limit <- stats::qt(0.975, model$freedom)
  at <- match(model$free, system$rates)
  far <- rowSums(abs(model$points[at, , drop = FALSE] - model$points[at, 1L]) > 5) > 0
  doubtful <- at[far | limit * sqrt(diag(model$covariance)) > 0.4]
  if (length(doubtful) == 0L) {
    return(character())
  }
  open <- from_rust(call_ode(rust_ode_intervals, system, model, doubtful, limit, TRUE))
  system$rates[doubtful[open]]
}

# When the initial state of each series is reported.
initial_times <- function(model, system) {
  if (!is.null(model[["origin"]])) {
    return(rep(model$origin, length(model$origins)))
  }
  near <- all(model$origins >= 0 & model$origins <= model$times[cumsum(model$counts)] / 2)
  # A time-varying system need not be defined at zero.
  defined <- function() {
    at_zero <- system_for_rust(system)$callback(model$rates, 0)
    is.numeric(at_zero) && all(is.finite(at_zero))
  }
  if (near && (!system$varying || defined())) 0 * model$origins else model$origins
}
