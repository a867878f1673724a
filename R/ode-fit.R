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
#' @section Amounts and doses:
#' The amounts in [reactions()] are never negative: unknown initial amounts are estimated under that
#' constraint, and a curve or a limit that would dip below zero is cut there. Doses and infusions
#' are solved exactly. A row at the time of a dose comes just after it, so give a trough sample a
#' slightly earlier time.
#'
#' @section Errors:
#' With `log(conc) ~ time` the equation is for `conc`, and the errors are log-normal; so too with
#' `log10()` and `log2()`. Fitted values and predictions are then logarithms. With [mean_power()] or
#' a variance for each species, the parameters of the variance are estimated with the rates. `I()`
#' makes any expression the quantity that obeys the equation.
#'
#' @section Populations:
#' A parameter in `random` has a normal departure on the log scale in each series, independent of
#' the others. The likelihood is integrated over the departures by Laplace's method, with the
#' Gauss-Newton Hessian and the error variance at each series' own curve, as in first-order
#' conditional estimation with interaction. Unknown initial amounts stay separate for each series.
#' The cost is proportional to the number of series.
#'
#' @section What the data leave open:
#' A system with a state that could never be seen is refused, unless `initial` gives that state.
#' If only the sampling times hide one, whatever depends on it is `NA`. Where two sets of parameters
#' give the same fit, as when absorption and elimination change places, the fit reports the one
#' nearest to `start`; in [reactions()] the rate that is written first is the faster. Intervals are
#' of that solution, and `print()` shows the other. It also names rates that the data do not
#' determine, and gives the rates of the equation alone where the forcing is not zero.
#'
#' @param formula `response ~ time`. A matrix response gives a fit for each column.
#' @param system The equation, from [reactions()] or [linear_ode()].
#' @param observe What is measured: a species, a sum such as `"fast + slow"`, either of these over
#'   a volume to estimate, as in `"blood / V"`, a vector \eqn{h}, or `~ column` where that column
#'   names the species or the output of each row.
#' @param forcing Where the equation may fail: the name of a species, or a vector \eqn{b}. The
#'   default gives the smoothest curve. It is a species, unless the matrix is fixed and a
#'   combination of states does better.
#' @param initial Known amounts at time `origin`, by name. In a list, `~ column` gives each series
#'   its own amount. The others are estimated; with `doses` they are zero, and `NA` estimates one.
#' @param origin The time of the initial state. The default is 0, or, if there is no `initial` and
#'   there are `doses` or the data start before 0 or long after it, the first time of each series.
#'   So it is too where amounts of [reactions()] that were followed back to 0 would be negative.
#' @param series `~ id`, for separate runs or subjects. Each has its own initial state and forcing.
#' @param fixed Rates and volumes to hold at given values, by name.
#' @param lambda Fixes the smoothness. `Inf` fits the equation itself, by least squares.
#' @param method How `lambda` is chosen: `"REML"` or `"GCV"`.
#' @param outputs What the values of an `observe = ~ column` stand for, as in
#'   `c(parent = "fast + slow", plasma = "blood / V")`. Other values name a species.
#' @param doses A data frame with a row for each dose: its `time` and `amount`, the species that it
#'   goes `into`, optionally the `duration` of an infusion, and the column of `series`. Without that
#'   column every series gets every dose.
#' @param residual [independent()], with a `variance` such as `~ species` or [mean_power()].
#' @param random The rates and volumes that vary between series. By default all do once there are
#'   three series, and a variance may be estimated as zero. `character()` shares them.
#' @param covariates A list such as `list(ke = ~Formulation, V = ~ log(Wt))`, with a linear model
#'   for the logarithm of a parameter. A covariate must be constant within a series.
#' @inheritParams mixspline
#' @return A fit of class `odespline` and `mixspline`: see [odespline-methods],
#'   [predict.odespline()], [ode_endpoints()], [ode_states()], [plot.odespline()] and
#'   [compare_fits()].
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
#' # A population, with a dose for each subject and a volume.
#' odespline(conc ~ Time, Theoph, oral, "blood / V",
#'   initial = list(gut = ~Dose, blood = 0), series = ~Subject, lambda = Inf
#' )
#'
#' # One compartment is not enough for these subjects, so the forcing is not zero.
#' odespline(conc ~ time, Indometh, reactions(ke = "blood ->"), series = ~Subject)
#' @export
odespline <- function(formula, data = NULL, system, observe = NULL, forcing = NULL,
                      initial = NULL, origin = NULL, series = NULL, fixed = NULL, lambda = NULL,
                      weights = NULL, subset = NULL,
                      na.action = getOption("na.action", "na.omit"), # nolint: object_name_linter.
                      method = "REML", outputs = NULL, doses = NULL, residual = NULL,
                      random = NULL, covariates = NULL, ...) {
  check_dots_empty("odespline()", ...)
  caller <- parent.frame()
  formula <- check_formula(if (!missing(formula)) formula, caller)
  data <- check_data(data)
  check_ode_system(system)
  design <- ode_design(
    formula, system, observe %||% sole_state(system), outputs, initial, series, residual, covariates
  )
  settings <- list(
    system = system, forcing = forcing, origin = origin, fixed = fixed, random = random,
    lambda = if (!is.null(lambda)) check_number(lambda, "lambda", min = 0, finite = FALSE),
    method = check_choice(method, "method", c("REML", "GCV")),
    doses = if (!is.null(doses)) check_doses(doses, system, design, environment(formula), data)
  )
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
  fitted <- as_modelled_response(design, at_least_zero(model, model$fitted, model$observe))
  amounts <- initial_amounts(model, system)
  # The equation need not hold before the data, and then is not followed back to time zero.
  negative <- amounts < -1e-9 * max(abs(amounts), 0, na.rm = TRUE)
  if (isTRUE(model[["nonnegative"]]) && any(negative, na.rm = TRUE)) {
    model$initial_times <- pmax(model$initial_times, model$origins)
    amounts <- initial_amounts(model, system)
  }
  solver <- structure(model[names(model) != "fitted"], class = "ode_solver")
  result <- list(
    fitted = replace(fitted, model$rows, fitted),
    coefficients = c(model$rates, at_least_zero(model, amounts, 1)),
    sigma = sqrt(variance), loglik = model$loglik[["profile"]], edf = edf,
    converged = model$converged, rank = nobs - model$contrasts
  )
  others <- length(model$spreads) + error_parameter_count(model) + model$lambda_estimated
  new_solution(list(design = design, system = system, solver = solver), result,
    estimated = length(model$free) + others,
    components = ode_components(model, design, variance, edf, nobs)
  )
}

# The forcing, the spread of each random parameter, any further residual variances, and sigma's.
ode_components <- function(model, design, variance, edf, nobs) {
  unbiased <- model$contrasts / model$freedom
  errors <- model$variance_errors * unbiased^1.5
  random <- random_components(model, design)
  residual <- variance * residual_ratios(model)
  none <- NA * unname(residual)
  new_components(c("forcing", random$term, names(residual)),
    variance = unname(c(model$variance * unbiased, random$variance, residual, variance)),
    std_error = c(errors[[1L]], random$std_error, none, errors[[2L]]),
    lambda = c(model$lambda, NA * random$variance, none),
    edf = c(edf - sum(random$edf), random$edf, none),
    residual_edf = nobs - edf - length(model$free)
  )
}
