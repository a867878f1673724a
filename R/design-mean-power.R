#' Errors that grow with the mean
#'
#' For `residual = independent(variance = mean_power())` in [mixspline()] and [odespline()], and in
#' the former for [ar1()] too: see [variance-functions]. The standard deviation of
#' a row with mean \eqn{\mu} is \eqn{\sigma |\mu|^p}, or with a constant
#' \eqn{(c^2 + \sigma^2 |\mu|^{2p})^{1/2}}.
#'
#' | Errors | Call | `sigma()` is |
#' | --- | --- | --- |
#' | proportional | `mean_power(1)` | the coefficient of variation |
#' | two-component | `mean_power(1, constant = TRUE)` | that of large values |
#' | a power to estimate, from 0 to 3 | `mean_power()` | the standard deviation at a mean of one |
#'
#' `print()` shows the whole formula, and [variance_components()] has \eqn{c^2} in the row
#' `"Residual:constant"`.
#'
#' In [mixspline()] the mean is the fitted value, random effects included. A mean that reaches zero
#' needs the constant: without it there is a warning, or an error if some row is left no variance.
#' With it, a mean that crosses zero is taken to be at least its standard error there.
#'
#' In [odespline()] a row that nothing can have reached, such as one before the first dose, has a
#' mean of exactly zero. Unless there is a constant and the row is not zero, it takes the typical
#' variance of its series.
#'
#' @param power The power \eqn{p}; `NULL` estimates it.
#' @param constant Whether to add a variance that does not depend on the mean.
#' @return A description of the variance.
#' @examples
#' mixspline(weight ~ spl(Time), nlme::Soybean, residual = independent(mean_power()))
#'
#' two <- reactions(ke = "blood ->", k12 = "blood -> tissue", k21 = "tissue -> blood")
#' odespline(conc ~ time, Indometh, two, "blood",
#'   initial = c(tissue = 0), subset = Subject == 1, residual = independent(mean_power(1))
#' )
#' @export
mean_power <- function(power = NULL, constant = FALSE) {
  if (!is.null(power)) power <- check_number(power, "power", min = 0)
  if (isTRUE(power > 3)) {
    abort("`power` is ", power, ", but the limit is 3.", class = "limit")
  }
  if (check_flag(constant, "constant") && identical(power, 0)) {
    abort("With `power = 0` the variance is already constant, so leave out `constant`.")
  }
  structure(list(power = power, constant = constant), class = "mixspline_mean_power")
}
