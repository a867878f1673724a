#' Using a fitted differential equation
#'
#' An `odespline` has the methods of any fit (see [mixspline-methods] and [predict.mixspline()]),
#' with these differences.
#'
#' * `coef()` gives the typical rates and volumes, any fixed ones included; then the effects of
#'   covariates on their logarithms, such as `ke:FormulationB`; and then the estimated initial
#'   amounts, named after their species and, in brackets, their series. A parameter with covariates
#'   is that of the first level of each factor, with each number at zero.
#' * `ranef()` gives each series' departures on the log scale, and [variance_components()] their
#'   variances.
#' * `vcov()` and all standard errors, those of [predict.odespline()] too, allow for the estimated
#'   rates. With `lambda = Inf` and shared rates they are those of [nls()]. A rate along which the
#'   likelihood is flat has infinite variance.
#' * `confint()` gives profile-likelihood intervals, with a t quantile as for `nls()`. For a
#'   parameter that varies between series, its degrees of freedom count the series. An end that the
#'   data do not determine is 0 or infinite. The amounts of several series have Wald intervals.
#'   Variances have none: [variance_components()] gives their standard errors.
#' * `df.residual()` and `sigma()` allow for the estimated rates. `hatvalues()` take the typical
#'   rates as given.
#'
#' @section Likelihoods:
#' All three are evaluated at the estimated rates and `lambda`, with `sigma` profiled out. \eqn{T}
#' is the matrix that carries the unknown initial amounts to the observations, and \eqn{W} holds
#' the weights, scaled to a mean of one.
#'
#' | `type` | Initial amounts | Use |
#' | --- | --- | --- |
#' | `"profile"` | parameters | comparing systems, as [AIC()] and [compare_fits()] do |
#' | `"restricted"` | integrated out | choosing `lambda` at fixed rates |
#' | `"marginal"` | the same, plus \eqn{\log|T'WT| / 2} | what the fit maximises |
#'
#' @param object,x A fit from [odespline()].
#' @param type Which likelihood.
#' @param parm The names or positions of coefficients, by default all; or a function of them as a
#'   formula, such as `~ log(2) / ke`, or a list of formulas. There a species stands for its initial
#'   amount, or for the mean of those of the series.
#' @param level The coverage.
#' @param digits The number of significant digits to show.
#' @param ... Not used.
#' @return `summary()` returns a list whose `coefficients` are a matrix of estimates, standard
#'   errors and 95% intervals, whose `notes` say what the data leave open, and whose `error_levels`
#'   are the chi-squared error levels of FOCUS: see [lack_of_fit()].
#' @name odespline-methods
#' @examples
#' two <- reactions(ke = "blood ->", k12 = "blood -> tissue", k21 = "tissue -> blood")
#' fit <- odespline(conc ~ time, Indometh, two, "blood",
#'   initial = c(tissue = 0), subset = Subject == 3
#' )
#' summary(fit)
#' confint(fit, ~ k12 / k21)
#' logLik(fit, type = "marginal")
NULL

#' @rdname odespline-methods
#' @export
logLik.odespline <- function(object, type = c("profile", "marginal", "restricted"), ...) {
  check_dots_empty("logLik()", ...)
  type <- check_choice(type, "type", c("profile", "marginal", "restricted"))
  structure(
    check_fit(object)$solver$loglik[[type]],
    df = object$parameter_count, nobs = object$nobs, class = "logLik"
  )
}

#' @export
df.residual.odespline <- function(object, ...) {
  check_dots_empty("df.residual()", ...)
  max(utils::tail(check_fit(object)$components$edf, 1L), 0)
}

#' @rdname odespline-methods
#' @importFrom stats confint
#' @export
confint.odespline <- function(object, parm, level = 0.95, ...) {
  check_dots_empty("confint()", ...)
  estimates <- coef(object)
  if (missing(parm)) parm <- seq_along(estimates)
  if (identical(parm, "variances") && !(parm %in% names(estimates))) {
    abort(
      "The variances of a differential equation have no intervals. `variance_components(fit)` ",
      "gives their standard errors, and `spline_test(fit)` tests the forcing. To weigh a random ",
      "parameter, leave it out of `random` and write `compare_fits(smaller, fit)`."
    )
  }
  cutoffs <- profile_cutoffs(object$solver, check_level(level))
  ends <- if (inherits(parm, "formula") || is.list(parm)) {
    formula_intervals(object, c(parm), cutoffs)
  } else {
    coefficient_intervals(object, chosen_coefficients(parm, names(estimates)), cutoffs)
  }
  colnames(ends) <- paste(format(50 * (1 + c(-level, level)), trim = TRUE), "%")
  ends
}

#' @rdname odespline-methods
#' @export
ranef.odespline <- function(object, ...) {
  check_dots_empty("ranef()", ...)
  model <- check_fit(object)$solver
  if (is.null(model[["random"]])) {
    return(list())
  }
  departures <- t(model$departures * model$spreads)
  dimnames(departures) <- list(model$levels, names(model$fixed)[model$random])
  stats::setNames(list(as.data.frame(departures)), object$design$series)
}

#' @rdname odespline-methods
#' @export
print.odespline <- function(x, digits = 4L, ...) {
  check_dots_empty("print()", ...)
  check_digits(digits)
  table <- cbind(Estimate = coef(x), `Std. Error` = coefficient_errors(x))
  print_ode_fit(x, table, digits, ode_notes(x), most = 12L)
  invisible(x)
}

#' @rdname odespline-methods
#' @export
summary.odespline <- function(object, ...) {
  check_dots_empty("summary()", ...)
  table <- cbind(Estimate = coef(object), `Std. Error` = coefficient_errors(object))
  alone <- equation_alone(object)
  structure(class = "summary.odespline", list(
    fit = object, coefficients = cbind(table, confint(object)), notes = ode_notes(object, alone),
    error_levels = error_levels(alone)
  ))
}

#' @export
print.summary.odespline <- function(x, digits = 4L, ...) {
  check_dots_empty("print()", ...)
  check_digits(digits)
  print_ode_fit(x$fit, x$coefficients, digits, x$notes, most = Inf)
  cat("\n")
  print_error_levels(x$error_levels, digits)
  invisible(x)
}
