#' Using a fit
#'
#' The usual accessors, which behave as they do for [lm()] unless said here.
#'
#' * `coef()`, `fixef()` and `vcov()` are for the fixed effects, the curves' unpenalised parts
#'   included. An aliased one is `NA`.
#' * `ranef()` has a data frame for each random grouping, with a row for each level. For a random
#'   curve these are the effects of its unpenalised part; [predict.mixspline()] gives the curve.
#'   With `condVar = TRUE` each has the attribute `"postVar"`, shaped as in lme4, and
#'   `as.data.frame()` gives a row for each effect. These are the variances of the errors of
#'   prediction, which unlike lme4's include the error in the fixed effects.
#' * `fitted()` and `residuals()` include all random effects.
#' * `logLik()` is the restricted log-likelihood. Its `df` attribute counts the fixed effects and
#'   every estimated variance parameter, those estimated as zero included, and the effective
#'   degrees of freedom of any [variance function][variance-functions].
#' * `deviance()` is the sum of the squared Pearson residuals, or under a [family][families] that of
#'   [glm()].
#' * `hatvalues()` sum to the effective degrees of freedom, and `df.residual()` is the number of
#'   observations less that sum.
#' * `simulate()` adds new errors to the fitted values. With `conditional = FALSE` it also draws
#'   new curves and random effects about the fixed effects.
#'
#' @param object,model,x A fit.
#' @param type `"response"` residuals are the data less the fitted values. `"pearson"` ones are
#'   multiplied by the root of their weight, and of the first level's variance over their own.
#'   `"normalized"` ones are also freed of autocorrelation and divided by `sigma()`.
#'   Under a [family][families], `"deviance"` (then the default), `"pearson"` and `"working"` are
#'   those of [glm()], and `"quantile"` residuals are standard normal if the model is right. For
#'   counts they are random; `"normalized"` ones, which plots use, are always the same draw of them.
#' @param condVar Whether to add the variances of the random effects' errors.
#' @param nsim The number of responses to simulate.
#' @param seed As for [simulate()].
#' @param conditional Whether to keep the estimated curves and random effects.
#' @param complete Whether to keep aliased coefficients, as `NA`.
#' @param REML Must be `TRUE`: there is no other likelihood.
#' @param ... Must be empty. No method ignores an argument.
#' @return See above.
#' @name mixspline-methods
#' @examples
#' fit <- mixspline(circumference ~ spl(age) + (age | Tree), Orange)
#' coef(fit)
#' ranef(fit)
#' sum(hatvalues(fit))
#' head(simulate(fit, nsim = 2, seed = 1))
NULL

#' @importFrom nlme fixef ranef
#' @importFrom stats coef df.residual fitted formula hatvalues logLik model.frame nobs predict
#' @importFrom stats residuals sigma simulate vcov weights
#' @export
nlme::fixef

#' @export
nlme::ranef

#' @rdname mixspline-methods
#' @export
coef.mixspline <- function(object, complete = TRUE, ...) {
  check_dots_empty("coef()", ...)
  values <- check_fits(object)$coefficients
  if (check_flag(complete, "complete")) {
    return(values)
  }
  take_rows(values, rowSums(!is.na(as.matrix(values))) > 0L)
}

#' @rdname mixspline-methods
#' @export
fixef.mixspline <- function(object, ...) {
  check_dots_empty("fixef()", ...)
  coef(object)
}

#' @rdname mixspline-methods
#' @export
vcov.mixspline <- function(object, complete = TRUE, ...) {
  check_dots_empty("vcov()", ...)
  covariance <- coefficient_covariance(check_fit(object))
  covariance[is.na(covariance)] <- NA
  dimnames(covariance) <- rep(list(names(object$coefficients)), 2L)
  kept <- check_flag(complete, "complete") | !is.na(object$coefficients)
  covariance[kept, kept, drop = FALSE]
}

#' @rdname mixspline-methods
#' @export
fitted.mixspline <- function(object, ...) {
  check_dots_empty("fitted()", ...)
  fitted <- .subset2(check_fits(object), "fitted.values")
  omitted <- .subset2(object, "na.action")
  if (is.null(omitted)) fitted else stats::napredict(omitted, fitted)
}

#' @rdname mixspline-methods
#' @export
residuals.mixspline <- function(object, type = NULL, ...) {
  check_dots_empty("residuals()", ...)
  type <- residual_type(type, object)
  stats::naresid(object$na.action, fit_residuals(check_fit(object), type))
}

#' @rdname mixspline-methods
#' @export
sigma.mixspline <- function(object, ...) {
  check_dots_empty("sigma()", ...)
  check_fits(object)$sigma
}

#' @rdname mixspline-methods
#' @export
nobs.mixspline <- function(object, ...) {
  # `stats` passes this, and a fit never needs it.
  if (!identical(...names(), "use.fallback")) check_dots_empty("nobs()", ...)
  check_fits(object)$nobs
}

#' @rdname mixspline-methods
#' @export
df.residual.mixspline <- function(object, ...) {
  check_dots_empty("df.residual()", ...)
  pmax(check_fit(object)$nobs - object$edf, 0)
}

#' @rdname mixspline-methods
#' @export
logLik.mixspline <- function(object, REML = TRUE, ...) { # nolint: object_name_linter.
  check_dots_empty("logLik()", ...)
  check_restricted(REML)
  value <- if (is_quasi(check_fit(object))) NA_real_ else object$loglik
  structure(value, df = object$parameter_count, nobs = object$nobs, class = "logLik")
}

#' @rdname mixspline-methods
#' @export
hatvalues.mixspline <- function(model, ...) {
  check_dots_empty("hatvalues()", ...)
  values <- leverages(check_fit(model))
  rows <- active_rows(model$model)
  if (!is.null(rows)) values <- replace(numeric(nrow(model$model)), rows, values)
  names(values) <- attr(model$model, "row.names")
  values <- stats::naresid(model$na.action, values)
  if (anyNA(values)) values[is.na(values)] <- 0
  values
}

#' @rdname mixspline-methods
#' @export
weights.mixspline <- function(object, ...) {
  check_dots_empty("weights()", ...)
  weights <- check_fits(object)$model[["(weights)"]]
  if (!is.null(weights)) stats::napredict(object$na.action, weights)
}

#' @rdname mixspline-methods
#' @export
formula.mixspline <- function(x, ...) {
  # `as.formula()` offers an environment, for objects that have none.
  if (!identical(...names(), "env")) check_dots_empty("formula()", ...)
  x$formula
}
