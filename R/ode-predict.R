#' Predictions from a differential equation
#'
#' As [predict.mixspline()], for the series of the fit, for new ones, and under new regimens.
#'
#' A series of the fit keeps its own rates and its estimated forcing. Columns of `newdata` that gave
#' it initial amounts or covariates change those, and may be left out.
#'
#' A series that the fit has not seen, or `newdata` without the column of `series`, is a new one. It
#' has the typical rates, and its intervals also hold the spread between series and new forcing.
#' Unless told otherwise it has the mean initial amounts, doses and covariates of the others.
#' `re.form = NA` gives the typical curve itself, with the uncertainty of the estimates alone.
#'
#' Intervals are by the delta method. If the response is a logarithm, so are the predictions. There
#' are derivatives up to one more than [check_system()] says are continuous, and standard errors for
#' the first half of the continuous ones. With `lambda = Inf` there are both for any order, or up to
#' 4 for a time-varying system.
#'
#' @param object A fit from [odespline()].
#' @param re.form `NA` for the typical series; `NULL` or `~ (1 | id)` for each series' own. Where no
#'   parameter is `random` there is nothing to leave out, and a series of the fit keeps its curve.
#' @param type Both types are on the scale of the response as the formula writes it.
#' @param doses A regimen in place of that of the fit, as for [odespline()]. If the fit had no
#'   doses, the states then start at zero.
#' @param initial Initial amounts in place of those of the fit, by name.
#' @inheritParams predict.mixspline
#' @return As for [predict.mixspline()].
#' @examples
#' fit <- odespline(conc ~ Time, Theoph, reactions(ka = "gut -> blood", ke = "blood ->"),
#'   observe = "blood / V", initial = list(gut = ~Dose, blood = 0), series = ~Subject, lambda = Inf
#' )
#' predict(fit, data.frame(Time = 5, Subject = "1", Dose = c(4, 8)))
#'
#' # The trough of a new subject after three days of a dose every twelve hours.
#' regimen <- data.frame(time = seq(0, 60, 12), amount = 4, into = "gut")
#' predict(fit, data.frame(Time = 72), doses = regimen, interval = "confidence")
#' @export
predict.odespline <- function(object, newdata = NULL, deriv = 0,
                              se.fit = FALSE, # nolint: object_name_linter.
                              interval = c("none", "confidence", "prediction", "simultaneous"),
                              level = 0.95,
                              re.form = NULL, # nolint: object_name_linter.
                              wrt = NULL, weights = NULL, type = c("link", "response"),
                              doses = NULL, initial = NULL, ...) {
  system <- check_fit(object, "object")$system
  object$regimen <- list(
    initial = check_initial(initial, system), level = check_level(level),
    doses = if (!is.null(doses)) {
      check_doses(doses, system, object$design, environment(object$formula), FALSE)
    }
  )
  result <- predict.mixspline(
    object, newdata, deriv, se.fit, interval, level, re.form, wrt, weights,
    check_choice(type, "type", c("link", "response")), ...
  )
  # A measurement can be negative, but an amount cannot.
  measured <- check_interval(interval, 0L) == "prediction"
  if (measured || deriv > 0 || !is.null(object$design$logarithm)) {
    return(result)
  }
  cut <- function(values) at_least_zero(object$solver, values, object$solver$observe)
  if (is.list(result)) replace(result, "fit", list(cut(result$fit))) else cut(result)
}
