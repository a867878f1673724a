# The model of an `odespline` as Rust reads it. A part that a model does not have is NULL.

# `frame` holds the rows of positive weight. They are sorted by series and time, into `rows`.
ode_model <- function(frame, design, settings) {
  system <- settings$system
  time <- numeric_column(frame, design$time)
  series <- if (!is.null(design$series)) as_groups(frame[[design$series]], design$series)
  run <- if (is.null(series)) rep.int(1L, length(time)) else as.integer(series)
  rows <- order(run, time, method = "radix")
  scale <- design$logarithm %||% 1
  model <- list(
    rows = rows, levels = levels(series), counts = tabulate(run), times = time[rows],
    weights = (.subset2(frame, "(weights)")[rows] %||% rep.int(1, length(time))) / scale^2,
    response = numeric_column(frame, design$response)[rows] * scale,
    start = system[["start"]], signed = integer(length(system$rates)),
    held_lambda = settings$lambda, nonnegative = !is.null(system[["reactions"]]),
    log_scale = design$logarithm
  )
  model$doses <- series_doses(settings$doses, frame, design, series_keys(model, frame, design))
  model$known <- known_amounts(frame, design$initial, system$states, run, !is.null(model$doses))
  check_amounts(model$known, model)
  check_dosed(model)
  model <- with_origins(model, design, settings, .subset2(frame, design$time))
  model <- with_outputs(model, frame, design, settings)
  model <- with_forcing(model, settings)
  model <- with_errors(model, frame, design)
  with_population(model, frame, design, settings)
}

# The series of each sorted row.
row_series <- function(model) rep.int(seq_along(model$counts), model$counts)

first_rows <- function(model) cumsum(model$counts) - model$counts + 1L

# The value that names each series, from the active rows of the model frame.
series_keys <- function(model, frame, design) {
  if (!is.null(design$series)) frame[[design$series]][model$rows[first_rows(model)]]
}

# Adds the `origins` at which the series start, and the `initial_times` at which their unknown
# amounts are reported.
with_origins <- function(model, design, settings, time) {
  first <- model$times[first_rows(model)]
  last <- model$times[cumsum(model$counts)]
  if (!is.null(model$doses)) {
    leading <- !duplicated(model$doses$series)
    dosed <- model$doses$series[leading]
    first[dosed] <- pmin(first[dosed], model$doses$time[leading])
  }
  origin <- check_origin(settings$origin, design, time, first, !is.null(model$doses))
  given <- length(design$initial) > 0L || (!is.null(model$doses) && !is.null(origin))
  # With nothing known at the origin, only the signs of the amounts depend on where that is.
  model$origins <- if (given) rep(origin %||% 0, length(first)) else first
  if (all(last == model$origins)) {
    abort(code(design$time), " must have at least two different values in a series.")
  }
  model$initial_times <- initial_times(model$origins, origin, last, settings$system, model$doses)
  if (model$nonnegative && !is.null(origin)) model$origins <- pmin(model$origins, origin)
  model
}

check_origin <- function(origin, design, time, first_times, dosed) {
  if (!is.null(origin)) {
    origin <- check_number(check_variable(like_fitted(origin, time, "origin"), "origin"), "origin")
  }
  if (length(design$initial) == 0L && (!dosed || is.null(origin))) {
    return(origin)
  }
  if (is.null(origin) && inherits(time, c("Date", "POSIXct"))) {
    abort(code(design$time), " is a date, so `origin` must say when the `initial` amounts hold.")
  }
  if (min(first_times) < (origin %||% 0)) {
    shown <- function(value) format(like_variable(value, time))
    abort(
      code(design$time), if (dosed) " or a dose", " starts at ", shown(min(first_times)),
      ", before the `origin` of the initial amounts, which is ", shown(origin %||% 0), "."
    )
  }
  origin
}

initial_times <- function(origins, origin, last, system, doses) {
  if (!is.null(origin)) {
    return(rep(origin, length(origins)))
  }
  near <- is.null(doses) && all(origins >= 0 & origins <= last / 2)
  # A time-varying system need not be defined at zero.
  defined <- function() {
    at_zero <- system_for_rust(system)$callback(system[["start"]], 0)
    is.numeric(at_zero) && all(is.finite(at_zero))
  }
  if (near && (!system$varying || defined())) 0 * origins else origins
}

with_forcing <- function(model, settings) {
  system <- settings$system
  range <- c(min(model$origins), max(model$times))
  fixed <- model$fixed[seq_along(system$rates)]
  fixed <- fixed[!is.na(fixed)]
  known <- system$states[!is.na(model$known[, 1L])]
  found <- examine_system(system, model$observe, settings$forcing, range, known, fixed)
  check_observable(found, settings$lambda)
  each_state <- diag(length(system$states))
  lags <- examine_system(system, each_state, found$forcing, range, fixed = fixed)$delays
  c(model, list(forcing = found$forcing, delay = min(found$delays), state_order = order(-lags)))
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
known_amounts <- function(frame, initial, states, run, dosed) {
  unnamed <- if (dosed) 0 else NA_real_
  known <- matrix(unnamed, length(states), max(run), dimnames = list(states, NULL))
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

check_amounts <- function(amounts, model) {
  negative <- rowSums(amounts < 0, na.rm = TRUE) > 0
  if (isTRUE(model$nonnegative) && any(negative)) {
    abort("`initial` gives ", code(rownames(amounts)[negative]), " a negative amount.")
  }
}
