#' Standardised residuals and influence
#'
#' `rstandard()` divides each residual by its standard deviation. `cooks.distance()` is its square
#' times `h / (1 - h)`, over the effective degrees of freedom, where `h` is the variance of the
#' fitted value over that of the error: the leverage, unless errors are correlated. Both hold the
#' variances at their estimates, and agree with those of [lm()] or [glm()] for a linear model. A row
#' of weight zero gives `NA`. `rstudent()` also leaves each row out of the estimate of `sigma`, so
#' that an outlier does not hide itself.
#'
#' @param model A fit.
#' @param ... Must be empty.
#' @return A value for each row, or a matrix for several responses.
#' @name mixspline-influence
#' @examples
#' fit <- mixspline(dist ~ spl(speed), cars)
#' plot(cooks.distance(fit), rstandard(fit))
#' @importFrom stats cooks.distance rstandard rstudent
NULL

#' @rdname mixspline-influence
#' @export
rstandard.mixspline <- function(model, ...) {
  check_dots_empty("rstandard()", ...)
  on_data_rows(model, function(fit) standardised(fit, type = "deviance")$residuals)
}

#' @rdname mixspline-influence
#' @export
rstudent.mixspline <- function(model, ...) {
  check_dots_empty("rstudent()", ...)
  on_data_rows(model, function(fit) {
    found <- standardised(fit, type = "deviance")
    left_out <- found$residuals
    if (has_family(fit)) {
      # The fall in deviance from leaving the row out (Williams 1987).
      pearson <- standardised(fit, found$share)$residuals
      left_out <- sign(left_out) * sqrt((1 - found$share) * left_out^2 + found$share * pearson^2)
    }
    left_out / sqrt(variance_without_row(fit, found$residuals))
  })
}

# The dispersion without each row, over that which has `standardised` its residual. An outlier does
# not move the scale of Student's t.
variance_without_row <- function(fit, standardised) {
  if (!has_dispersion(fit) || has_family(fit) && !has_link(fit)) {
    return(1)
  }
  df <- stats::df.residual(fit)
  total <- df
  if (has_family(fit)) {
    total <- df * stats::deviance(fit) / pearson_statistic(fit)
  }
  variance <- (total - standardised^2) / (df - 1)
  replace(variance, variance < 0 | df <= 1, NaN)
}

#' @rdname mixspline-influence
#' @export
cooks.distance.mixspline <- function(model, ...) {
  check_dots_empty("cooks.distance()", ...)
  on_data_rows(model, function(fit) {
    found <- standardised(fit)
    found$residuals^2 * found$share / (1 - found$share) / fit$edf
  })
}

on_data_rows <- function(fit, values) {
  if (is_many(fit)) {
    return(by_column(fit, values))
  }
  omitted <- check_fit(fit, "model")$na.action
  fit$na.action <- NULL
  stats::naresid(omitted, values(fit))
}

# The `residuals`, and the `share` of each error's variance that the fit takes up.
# Under a family they are of this `type`.
standardised <- function(fit, share = hatvalues(fit), type = "pearson") {
  if (has_family(fit)) {
    return(family_standardised(fit, share, type))
  }
  sd <- residual_sd(fit)
  if (!is.null(fit$phi)) {
    rows <- query_rows(fit)
    share <- in_rows(posterior(fit, rows, "variance")$variance, rows) / sd^2
  }
  residuals <- fit_residuals(fit, "response") / (sd * sqrt(pmax(1 - share, 0)))
  residuals[which(share > 1 - 1e-10 | fit$sigma == 0)] <- NaN
  list(residuals = replace(residuals, is.infinite(sd), NA), share = share)
}
