#' Every state of a fitted differential equation
#'
#' Estimates all the species, measured or not. The standard errors allow for the estimated rates.
#'
#' @param fit A fit from [odespline()].
#' @param times The times, inside or beyond the data. By default, those of the data.
#' @param level The coverage of the intervals.
#' @return A data frame with a row for each state at each time, and columns `time`, `state`,
#'   `estimate`, `std.error`, `lower` and `upper`, after `series` if the fit has several. The
#'   limits are those of [predict.odespline()]. What the data cannot determine is `NA`.
#' @examples
#' oral <- reactions(ka = "gut -> blood", ke = "blood ->")
#' fit <- odespline(conc ~ Time, Theoph[Theoph$Subject == 1, ], oral, "blood")
#' ode_states(fit, times = c(1, 6))
#' @export
ode_states <- function(fit, times = NULL, level = 0.95) {
  check_ode_fit(fit)
  check_level(level)
  model <- fit$solver
  states <- fit$system$states
  observed <- .subset2(fit$model, fit$design$time)
  if (is.null(times)) {
    times <- active_frame(fit$model)[[fit$design$time]][model$rows]
    run <- row_series(model)
    distinct <- c(TRUE, diff(run) != 0L | diff(model$times) != 0)
    times <- times[distinct]
    run <- run[distinct]
  } else {
    times <- like_fitted(times, observed, "times")
    if (length(times) == 0L || anyNA(check_variable(times, "times"))) {
      abort("`times` must be one or more times, none of them missing.")
    }
    run <- rep(seq_along(model$counts), each = length(times))
    times <- rep(unname(times), length(model$counts))
  }
  request <- state_request(model, run, check_variable(times, "times"))
  table <- c(
    list(time = rep(times, length(states)), state = factor(states, states)[request$targets]),
    state_estimates(fit, request, level)
  )
  if (!is.null(model$levels)) {
    table <- c(list(series = factor(model$levels, model$levels)[request$series]), table)
  }
  list2DF(table)
}

# Every state in turn, at the `times` of the series `run`.
state_request <- function(model, run, times) {
  size <- nrow(model$known)
  list(
    series = rep(run, size), times = rep(times, size), deriv = 0L,
    targets = rep(seq_len(size), each = length(run)), vectors = diag(size)
  )
}

state_estimates <- function(fit, request, level) {
  sources <- list(new_source(fit, list(request = request)))
  found <- pooled_posterior(sources, "variance")
  limits <- with_limits(found, sources, "confidence", level)
  if (!is.null(fit$design$logarithm)) {
    positive <- which(found$mean > 0)
    limits[positive, ] <- found$mean[positive] * exp(limits[positive, ] / found$mean[positive] - 1)
  }
  limits <- at_least_zero(fit$solver, limits, request$vectors)
  columns <- list(
    estimate = found$mean, std.error = sqrt(found$variance), lower = limits[, 2L],
    upper = limits[, 3L]
  )
  lapply(columns, replace, !is.finite(found$mean), NA)
}

check_ode_fit <- function(fit) {
  if (!inherits(check_fit(fit), "odespline")) {
    abort("`fit` must be one fit from `odespline()`.")
  }
  fit
}
