#' Fit a linear differential equation, and see where it fails
#'
#' Fits the generalised smoothing spline of Prvan and Osborne. The state obeys
#' \eqn{dx/dt = M x + b u(t)} and \eqn{h'x} is measured with error. The forcing \eqn{u} is whatever
#' the equation leaves unexplained, and `lambda` multiplies the integral of its square. If the
#' equation is enough, `lambda` is estimated as infinite and the fit is that of least squares.
#'
#' @section Estimation:
#' The system supplies the whole mean, so there is no intercept. The rates and `lambda` maximise
#' the marginal likelihood of Francke, Koopman and de Vos, by a global search that needs no starting
#' values. That likelihood can grow without limit as the curve approaches interpolation, so the fit
#' is the best maximum with positive `sigma`, `lambda = Inf` included. Only a system with no rate to
#' estimate and no known initial amount may interpolate, as [spl()] may. `method = "GCV"` keeps
#' those rates, and then chooses `lambda` by cross-validation.
#'
#' Time and memory are proportional to the number of rows, for any spacing of the times. Prvan and
#' Osborne's lambda is the reciprocal of ours.
#'
#' @section What the data leave open:
#' A system with a state that could never be seen is refused, unless `initial` gives that state.
#' If only the sampling times hide one, whatever depends on it is `NA`. `print()` says when two
#' rates can be swapped with no change in the fit; the first of them is then reported as the
#' faster, or in the order of `start`. It also names rates that the data do not determine.
#'
#' @param formula `response ~ time`. A matrix response gives a fit for each column.
#' @param system The equation, from [reactions()] or [linear_ode()].
#' @param observe What is measured: the name of a species, a vector \eqn{h}, or `~ column` where
#'   that column names the species of each row.
#' @param forcing Where the equation may fail: the name of a species, or a vector \eqn{b}. The
#'   default gives the smoothest curve. It is a species, unless the matrix is fixed and a
#'   combination of states does better.
#' @param initial Known amounts at time `origin`, by name. The others are estimated. In a list,
#'   `~ column` gives each series its own amount, such as a dose.
#' @param origin The time of the initial state. The default is 0, or, if there is no `initial` and
#'   the data start before 0 or long after it, the first time of each series.
#' @param series `~ id`, for separate runs that share the rates and `lambda`. Each has its own
#'   initial state and forcing.
#' @param fixed Rates to hold at given values, by name.
#' @param lambda Fixes the smoothness. `Inf` fits the equation itself, by least squares.
#' @param method How `lambda` is chosen: `"REML"` or `"GCV"`.
#' @inheritParams mixspline
#' @return A fit of class `odespline` and `mixspline`: see [odespline-methods], [ode_states()],
#'   [plot.odespline()] and [compare_fits()].
#' @references Prvan, T. and Osborne, M. R. (2004). Model selection in a stochastic setting.
#'   *ANZIAM Journal*, 45, C787-C799.
#'
#'   Francke, M. K., Koopman, S. J. and de Vos, A. F. (2010). Likelihood functions for state space
#'   models with diffuse initial conditions. *Journal of Time Series Analysis*, 31, 407-414.
#' @examples
#' oral <- reactions(ka = "gut -> blood", ke = "blood ->")
#' fit <- odespline(conc ~ Time, Theoph, oral,
#'   observe = "blood", initial = c(blood = 0), subset = Subject == 1
#' )
#' fit
#' confint(fit)
#'
#' # One compartment is not enough for these subjects, so the forcing is not zero.
#' odespline(conc ~ time, Indometh, reactions(ke = "blood ->"), series = ~Subject)
#' @export
odespline <- function(formula, data = NULL, system, observe = NULL, forcing = NULL,
                      initial = NULL, origin = NULL, series = NULL, fixed = NULL, lambda = NULL,
                      weights = NULL, subset = NULL,
                      na.action = getOption("na.action", "na.omit"), # nolint: object_name_linter.
                      method = "REML", ...) {
  check_dots_empty("odespline()", ...)
  caller <- parent.frame()
  formula <- check_formula(if (!missing(formula)) formula, caller)
  data <- check_data(data)
  check_ode_system(system)
  settings <- list(
    system = system, forcing = forcing, origin = origin,
    fixed = check_fixed_rates(fixed, system),
    lambda = if (!is.null(lambda)) check_number(lambda, "lambda", min = 0, finite = FALSE),
    method = check_choice(method, "method", c("REML", "GCV"))
  )
  design <- ode_design(formula, system, observe %||% sole_state(system), initial, series)
  rows <- row_arguments(environment(), data, environment(formula), caller)
  model <- frame_of_rows(design$expressions, data, environment(formula), rows, na.action)
  check_cells(model$frame, list(groups = design$series, numbers = design$time), model$inputs)
  used <- as.call(c(quote(list), unname(design$expressions), Filter(is.call, rows)))
  environment(formula) <- trimmed_environment(used, environment(formula), names(data))
  call <- stored_call(match.call(), formula, "odespline")
  fit_one <- function(model) fit_ode(model, design, settings, formula, call)
  many <- has_columns(model$frame[[1L]])
  fit <- if (many) fit_many(model, settings$method, formula, call, fit_one) else fit_one(model)
  with_arguments(fit, environment(), rows, data)
}

# `given` is what `model_frame()` returns, with one response.
fit_ode <- function(given, design, settings, formula, call) {
  design[c("expressions", "inputs")] <- given[c("expressions", "inputs")]
  model <- ode_model(active_frame(given$frame), design, settings)
  model <- ode_estimate(model, settings$system, settings$method)
  solution <- ode_solution(model, design, settings$system)
  new_fit(solution, given$frame, settings$method, formula, call, c("odespline", "mixspline"))
}

ode_solution <- function(model, design, system) {
  nobs <- length(model$fitted)
  edf <- sum(model$leverages)
  interpolates <- model$lambda == 0 && edf > nobs - 1e-6
  variance <- if (interpolates) 0 else model$rss / model$freedom
  if (interpolates) model$loglik[["profile"]] <- Inf
  solver <- structure(model[names(model) != "fitted"], class = "ode_solver")
  result <- list(
    fitted = replace(model$fitted, model$rows, model$fitted),
    coefficients = c(model$rates, initial_amounts(model, system)),
    sigma = sqrt(variance), loglik = model$loglik[["profile"]], edf = edf,
    converged = model$converged, rank = nobs - model$contrasts
  )
  new_solution(list(design = design, system = system, solver = solver), result,
    estimated = length(model$free) + model$lambda_estimated,
    components = new_components("forcing",
      variance = c(model$variance * model$contrasts / model$freedom, variance),
      std_error = model$variance_errors * (model$contrasts / model$freedom)^1.5,
      lambda = model$lambda, edf = edf, residual_edf = nobs - edf - length(model$free)
    )
  )
}

check_fixed_rates <- function(fixed, system) {
  fixed <- check_named_numbers(fixed, "fixed", system$rates, "rate")
  if (!isFALSE(system[["positive"]]) && any(fixed < 0)) {
    abort("`fixed` gives the rate ", code(names(fixed)[fixed < 0]), " a negative value.")
  }
  fixed
}

# The `expressions` for the model frame, and the labels of the columns with each role. `observe` is
# a label or a vector h, and each of `initial` a label or an amount.
ode_design <- function(formula, system, observe, initial, series) {
  time <- formula[[3L]]
  if (identical(time, quote(.)) || length(all.vars(time)) == 0L ||
    head_of(time) %in% c("+", "-", "*", "/", ":", "|", "^", "spl", "pspl", "offset")) {
    abort(
      "`formula` must be `response ~ time`, since the system supplies the whole mean. ",
      "Put any arithmetic on the time inside `I()`."
    )
  }
  if (!is.list(initial) || length(initial) == 0L) {
    initial <- as.list(initial)
  }
  by_row <- vapply(initial, inherits, NA, "formula")
  check_named_numbers(replace(initial, by_row, 0), "initial", system$states, "species")
  columns <- c(
    list(response = formula[[2L]], time = time),
    observe = if (inherits(observe, "formula")) column_named(observe, "observe"),
    series = if (!is.null(series)) column_named(series, "series")
  )
  amounts <- lapply(initial[by_row], column_named, "initial")
  initial[by_row] <- lapply(amounts, label_of)
  expressions <- c(columns, amounts)
  names(expressions) <- vapply(expressions, label_of, "")
  design <- lapply(columns, label_of)
  design$observe <- design$observe %||% state_vector(observe, system$states, "observe")
  c(design, list(initial = initial, expressions = expressions[!duplicated(names(expressions))]))
}

column_named <- function(value, name) {
  if (!inherits(value, "formula") || length(value) != 2L ||
    head_of(value[[2L]]) %in% c("+", "|", ":")) {
    abort(code(name), " must name one column, as in `~ column`.")
  }
  value[[2L]]
}
