# The residuals of `glm()`, and randomised quantile residuals (Dunn and Smyth 1996).

# Not one that a user would choose, whose stream may have made the data.
plotting_seed <- 718281828L

# For the rows of the model frame.
family_residuals <- function(fit, type) {
  y <- as.double(fit$model[[1L]])
  at <- family_rows(fit, fit$fitted.values, frame = fit$model)
  rules <- family_rules(fit$design$family)
  errors <- -(at$mean - y)
  values <- switch(type,
    response = return(errors),
    working = errors / link_of(fit)$slope(fit$linear.predictors),
    pearson = errors * sqrt(at$weights / rules$variance(at)),
    deviance = sign(errors) * sqrt(pmax(at$weights * rules$deviance(y, at), 0)),
    quantile = quantile_residuals(check_has_law(fit, "a quantile residual"), y, at),
    normalized = if (is_quasi(fit)) {
      family_residuals(given_process(fit), "deviance") / fit$sigma
    } else {
      c(with_seed(plotting_seed, quantile_residuals(fit, y, at)))
    }
  )
  # A mean that has rounded to the edge of its range leaves no residual, nor does a weight of zero.
  replace(errors, TRUE, replace(values, is.nan(values) & (errors == 0 | at$weights == 0), 0))
}

pearson_statistic <- function(fit) sum(family_residuals(fit, "pearson")^2, na.rm = TRUE)

# The fit, whose means include one draw of any latent process.
given_process <- function(fit) {
  if (!is.null(fit$phi)) {
    fit$fitted.values <- inverse_link(fit, c(with_seed(plotting_seed, posterior_predictor(fit))))
  }
  fit
}

# Each tail is worked out from its own end, so that an outlier keeps a finite size.
# Given one draw of any latent process, they are still normal and independent (Waagepetersen 2006).
quantile_residuals <- function(fit, y, at) {
  if (!is.null(fit$phi)) at$mean <- inverse_link(fit, posterior_predictor(fit))
  counts <- isTRUE(family_rules(fit$design$family)$counts)
  share <- if (counts) stats::runif(length(y)) else 1
  before <- y - counts / pmax(at$trials, 1)
  score <- function(lower) {
    tails <- lapply(list(y, before), function(value) {
      with_law(fit, "p", value, at, list(lower.tail = lower, log.p = TRUE))
    })
    larger <- do.call(pmax, tails)
    mixed <- share * exp(tails[[1L]] - larger) + (1 - share) * exp(tails[[2L]] - larger)
    stats::qnorm(pmin(larger + log(mixed), 0), lower.tail = lower, log.p = TRUE)
  }
  suppressWarnings(ifelse(y > at$mean, score(FALSE), score(TRUE)))
}

# Residuals over their standard deviations. `share` has the leverages.
family_standardised <- function(fit, share, type) {
  sigma <- fit$sigma
  if (has_dispersion(fit) && has_link(fit)) {
    sigma <- sqrt(pearson_statistic(fit) / stats::df.residual(fit))
  }
  residuals <- family_residuals(fit, type) / (sigma * sqrt(pmax(1 - share, 0)))
  if (!is.null(fit$phi)) {
    errors <- family_residuals(fit, "working")
    noise <- (errors / family_residuals(fit, "pearson") * fit$sigma)^2
    residuals <- errors / sqrt((noise + process_variance(fit, fit$model)) * pmax(1 - share, 0))
  }
  residuals[share > 1 - 1e-10] <- NaN
  list(residuals = replace(residuals, (fit$model[["(weights)"]] %||% 1) == 0, NA), share = share)
}

#' @rdname mixspline-methods
#' @importFrom stats deviance
#' @export
deviance.mixspline <- function(object, ...) {
  check_dots_empty("deviance()", ...)
  type <- if (has_family(first_block(check_fits(object)))) "deviance" else "pearson"
  colSums(as.matrix(residuals(object, type))^2, na.rm = TRUE)
}
