#' Every state of a fitted differential equation
#'
#' Estimates all the species, measured or not. The standard errors allow for the estimated rates.
#'
#' @param fit A fit from [odespline()].
#' @param times The times, inside or beyond the data. By default, those of the data.
#' @return A data frame with a row for each state at each time, and columns `time`, `state`,
#'   `estimate` and `std.error`, after `series` if the fit has several. What the data cannot
#'   determine is `NA`.
#' @examples
#' oral <- reactions(ka = "gut -> blood", ke = "blood ->")
#' fit <- odespline(conc ~ Time, Theoph[Theoph$Subject == 1, ], oral, "blood")
#' ode_states(fit, times = c(1, 6))
#' @export
ode_states <- function(fit, times = NULL) {
  check_ode_fit(fit)
  model <- fit$solver
  states <- fit$system$states
  observed <- .subset2(fit$model, fit$design$time)
  if (is.null(times)) {
    times <- active_frame(fit$model)[[fit$design$time]][model$rows]
    run <- rep.int(seq_along(model$counts), model$counts)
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
  request <- list(
    series = rep(run, length(states)), times = rep(check_variable(times, "times"), length(states)),
    targets = rep(seq_along(states), each = length(run)), vectors = diag(length(states))
  )
  found <- ode_curve(fit, request, "variance")
  lost <- !is.finite(found$mean)
  table <- list(
    time = rep(times, length(states)), state = factor(states, states)[request$targets],
    estimate = replace(found$mean, lost, NA), std.error = replace(sqrt(found$variance), lost, NA)
  )
  if (!is.null(model$levels)) {
    table <- c(list(series = factor(model$levels, model$levels)[request$series]), table)
  }
  list2DF(table)
}

check_ode_fit <- function(fit) {
  if (!inherits(check_fit(fit), "odespline")) {
    abort("`fit` must be one fit from `odespline()`.")
  }
  fit
}
