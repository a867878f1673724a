#' Noise that changes
#'
#' The `variance` of [independent()] and [ar1()] may follow a curve or the mean. Intervals,
#' standardised residuals, simulations and plots then follow it too.
#'
#' | `variance =` | The standard deviation | `sigma()` is |
#' | --- | --- | --- |
#' | `~ spl(x)`, or any curve | has a smooth logarithm | its geometric mean over the rows |
#' | `~ g + spl(x)`, `~ g * spl(x)` | is also scaled, or shaped, by group | the same |
#' | `~ spl(x, lambda = Inf)` | is exponential in x, as in nlme's `varExp()` | the same |
#' | [mean_power()] | is a power of the mean, as in `varPower()` | its value at a mean of one |
#'
#' A formula with a curve is a model for the log variance, and takes every term that the mean does,
#' `(1 | id)` included. Its variables need not be in the mean. REML chooses its smoothness, and
#' allows for the leverage of each row. Errors with heavy tails get a smoother curve. If
#' the curve would fall below the variance of rounding the response, as in a run of zero counts,
#' that variance is added to it.
#'
#' The function multiplies the whole error, any nugget and its process alike, and `weights` divide
#' it. Under a [family][families] with a dispersion, it is the dispersion that follows the function.
#' The other families have none, and refuse it.
#'
#' @section What the function changes in the mean:
#' One smoothness cannot suit a mean whose noise spans powers of ten. So where the standard
#' deviations differ over 30-fold, each [spl()] or [pspl()] whose smoothness is estimated becomes
#' `adaptive`, if that gains 10 in log-likelihood. `print()` then says how far its `lambda` varies.
#' A given `df` or `lambda` is kept, and so is any other kind of curve.
#'
#' With `mean_power()`, errors whose `phi` is near one could take the place of the curve, since they
#' have its shape. `phi` is then held at the value at which the mean and the variances agree best.
#' Intervals and tests keep it from running to one too, so its upper limit may be given as one.
#'
#' @section Using the fit:
#' * `predict(fit, newdata, type = "sd")` gives the standard deviation, with limits if `interval =
#'   "confidence"`. Under a family it is the root of the dispersion.
#' * `plot(fit, "sd")` draws it, over the sizes of the residuals.
#' * [variance_components()] and `confint(fit, "variances")` have its parameters.
#' * Prediction intervals allow for the uncertainty in the function at each row, and confidence
#'   intervals for that at a typical row. Beyond the data a curve's log variance goes on as the
#'   curve does, and grows less certain.
#' * `logLik()` is at the fitted variances. Its `df` counts the effective degrees of freedom of a
#'   curve, or the power and the constant, so `AIC()` and [compare_fits()] charge for them.
#' * `anova()` tests the function against one variance, or against a simpler function. That
#'   statistic integrates over the curve, so it is less than twice the gain in `logLik()`.
#'
#' Tests of the mean's terms, and the limits of its variances, take the function as known. So
#' do prediction intervals under a family.
#' @name variance-functions
#' @examples
#' fit <- mixspline(accel ~ spl(times), MASS::mcycle, residual = independent(~ spl(times)))
#' plot(fit, interval = "prediction")
#' plot(fit, "sd")
#' predict(fit, data.frame(times = c(5, 30)), type = "sd", interval = "confidence")
#' anova(update(fit, residual = NULL), fit)
#'
#' mixspline(weight ~ Variety * spl(Time), nlme::Soybean,
#'   residual = ar1(~ Time | Plot, variance = mean_power())
#' )
NULL
