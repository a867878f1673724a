#' Using a fit
#'
#' The usual accessors, which behave as they do for [lm()] unless said here.
#'
#' * `coef()`, `fixef()` and `vcov()` are for the fixed effects, the curves' unpenalised parts
#'   included. An aliased one is `NA`.
#' * `ranef()` has a data frame for each random grouping, with a row for each level. For a random
#'   curve these are the effects of its unpenalised part; [predict.mixspline()] gives the curve.
#' * `fitted()` and `residuals()` include all random effects.
#' * `logLik()` is the restricted log-likelihood. Its `df` attribute counts the fixed effects and
#'   every estimated variance parameter, those estimated as zero included.
#' * `hatvalues()` sum to the effective degrees of freedom, and `df.residual()` is the number of
#'   observations less that sum.
#' * `simulate()` adds new errors to the fitted values. With `conditional = FALSE` it also draws
#'   new curves and random effects about the fixed effects.
#'
#' @param object,model,x,formula A fit.
#' @param type `"response"` residuals are the data less the fitted values. `"pearson"` ones are
#'   multiplied by the root of their weight, and of the first level's variance over their own.
#'   `"normalized"` ones are also freed of autocorrelation and divided by `sigma()`.
#' @param nsim The number of responses to simulate.
#' @param seed As for [simulate()].
#' @param conditional Whether to keep the estimated curves and random effects.
#' @param ... Not used.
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
coef.mixspline <- function(object, ...) check_fit(object)$coefficients

#' @rdname mixspline-methods
#' @export
fixef.mixspline <- function(object, ...) coef(object)

#' @rdname mixspline-methods
#' @export
ranef.mixspline <- function(object, ...) {
  tables <- list()
  for (term in check_fit(object)$effects) {
    values <- t(term$effects)
    dimnames(values) <- list(cell_names(object$design$groupings[[term$group]]), term$columns)
    tables[[term$label]] <- cbind(tables[[term$label]], values)
  }
  lapply(tables, as.data.frame)
}

#' @rdname mixspline-methods
#' @export
vcov.mixspline <- function(object, ...) {
  covariance <- coefficient_covariance(check_fit(object))
  covariance[is.na(covariance)] <- NA
  dimnames(covariance) <- rep(list(names(object$coefficients)), 2L)
  covariance
}

#' @rdname mixspline-methods
#' @export
fitted.mixspline <- function(object, ...) {
  fitted <- .subset2(check_fit(object), "fitted.values")
  omitted <- .subset2(object, "na.action")
  if (is.null(omitted)) fitted else stats::napredict(omitted, fitted)
}

#' @rdname mixspline-methods
#' @export
residuals.mixspline <- function(object, type = c("response", "pearson", "normalized"), ...) {
  type <- check_choice(type, "type", c("response", "pearson", "normalized"))
  stats::naresid(object$na.action, fit_residuals(check_fit(object), type))
}

# For the rows of the model frame.
fit_residuals <- function(fit, type) {
  residuals <- -(fit$fitted.values - as.double(fit$model[[1L]]))
  if (type == "response") {
    return(residuals)
  }
  rows <- list(names = names(residuals), complete = seq_len(nrow(fit$model)))
  if (fit$sigma > 0) {
    # A group whose variance is zero is left unscaled, as all rows are when sigma is.
    variance <- noise_variance(fit, NULL, NULL, rows)
    residuals <- residuals / sqrt(replace(variance, variance == 0, 1))
  }
  if (type == "pearson") {
    return(residuals * fit$sigma)
  }
  if (!is.null(fit$phi)) {
    active <- active_rows(fit$model) %||% rows$complete
    series <- autoregression(fit$design$residual, active_frame(fit$model))
    lag <- series$lag[series$order] * if (series$regular) 1 else series$unit
    rho <- ifelse(lag > 0, fit$phi$estimate^lag, 0)
    sorted <- active[series$order]
    before <- c(0, residuals[sorted[-length(sorted)]])
    residuals[sorted] <- (residuals[sorted] - rho * before) / sqrt(1 - rho^2)
  }
  residuals
}

#' @rdname mixspline-methods
#' @export
sigma.mixspline <- function(object, ...) check_fit(object)$sigma

#' @rdname mixspline-methods
#' @export
nobs.mixspline <- function(object, ...) check_fit(object)$nobs

#' @rdname mixspline-methods
#' @export
df.residual.mixspline <- function(object, ...) pmax(check_fit(object)$nobs - object$edf, 0)

#' @rdname mixspline-methods
#' @export
logLik.mixspline <- function(object, ...) {
  value <- check_fit(object)$loglik
  structure(value, df = object$parameter_count, nobs = object$nobs, class = "logLik")
}

#' @rdname mixspline-methods
#' @export
hatvalues.mixspline <- function(model, ...) {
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
  weights <- check_fit(object)$model[["(weights)"]]
  if (!is.null(weights)) stats::napredict(object$na.action, weights)
}

#' @rdname mixspline-methods
#' @export
formula.mixspline <- function(x, ...) x$formula

#' @rdname mixspline-methods
#' @export
model.frame.mixspline <- function(formula, ...) formula$model

#' @rdname mixspline-methods
#' @export
simulate.mixspline <- function(object, nsim = 1, seed = NULL, conditional = TRUE, ...) {
  check_dots_empty("simulate()", ...)
  nsim <- check_count(nsim, "nsim", max = floor(5e8 / nrow(check_fit(object)$model)))
  check_flag(conditional, "conditional")
  with_seed(seed, simulated_frame(object, nsim, conditional))
}

# Evaluates `value` from `seed`, if there is one, and records the state as `simulate()` does.
with_seed <- function(seed, value) {
  if (!exists(".Random.seed", globalenv(), inherits = FALSE)) stats::runif(1L)
  state <- get(".Random.seed", globalenv())
  if (!is.null(seed)) {
    restored <- state
    on.exit(assign(".Random.seed", restored, globalenv())) # nolint: object_name_linter.
    set.seed(check_count(trunc(check_number(seed, "seed")), "seed", min = -.Machine$integer.max))
    state <- structure(seed, kind = as.list(RNGkind()))
  }
  structure(value, seed = state)
}

simulated_frame <- function(object, nsim, conditional) {
  draws <- draw_responses(object, nsim, conditional)
  offset <- frame_offset(object$design, active_frame(object$model))
  if (!is.null(offset)) draws <- draws + offset
  active <- active_rows(object$model)
  rows <- if (!is.null(active)) match(seq_len(nrow(object$model)), active) else TRUE
  names <- attr(object$model, "row.names")
  if (inherits(object$na.action, "exclude")) {
    padded <- stats::napredict(object$na.action, stats::setNames(seq_len(nrow(draws))[rows], names))
    rows <- unname(padded)
    names <- names(padded)
  }
  columns <- lapply(seq_len(nsim), function(j) draws[rows, j])
  as_frame(stats::setNames(columns, paste0("sim_", seq_len(nsim))), names)
}
