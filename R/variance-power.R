# A standard deviation that is a power of the mean. As in nlme, the means are taken as known when
# the power is estimated, and the variances when the means are.
#
# The core's `estimates` are for the sizes of the means over a `typical` one, so they have no units.

# Sizes are held above this share of the greatest, where the power of zero would be a weight of Inf.
least_size <- 1e-12

# Those within which the core estimates it.
power_limits <- c(0, 3)

#' @export
fit_variance.variance_power <- function(variance, mean, scores) {
  means <- mean_values(mean)
  sizes <- abs(means)
  variance$least <- least_size * max(sizes)
  if (variance$asked$constant && prod(range(means)) <= 0) {
    # A mean that crosses zero is not known to be nearer to it than its standard error.
    row <- which.min(sizes)
    share <- (1 - scores$counts[[row]]) / (row_weights(mean$model)[row] %||% 1)
    variance$least <- max(variance$least, mean$sigma * sqrt(share))
  }
  if (is.null(variance[["estimates"]])) {
    # A fit with equal weights can be far off for the smallest means, and even pass zero.
    sizes <- (sizes + abs(as.double(mean$model[[1L]]))) / 2
    return(power_for(variance, sizes, scores, scores$counts))
  }
  next_variance(variance, mean, scores)
}

# Squares and counts that have the exact score and, in the direction of the power, the expected
# curvature. Correlation raises that, if neighbouring rows have different means.
#' @export
next_variance.variance_power <- function(variance, mean, scores) {
  sizes <- pmax(abs(mean_values(mean)), variance$least)
  if (scores$correlated && min(sizes) < max(sizes)) {
    direction <- log(sizes) - mean(log(sizes))
    changes <- whitening(mean)(direction * residual_sd(mean))
    added <- (sum(changes^2) / sum(direction^2) - 1) / 2
    scores$squares <- scores$squares + max(added, 0) * scores$counts
  }
  power_for(variance, sizes, scores, scores$squares - scores$excess)
}

power_for <- function(variance, sizes, scores, counts) {
  asked <- variance$asked
  logs <- log(pmax(sizes, variance$least))
  variance$typical <- mean(logs)
  variance$estimates <- from_rust(rust_fit_power(c(asked, list(
    log_sizes = logs - variance$typical, counts = counts,
    squares = scores$squares * exp(scores$logs - mean(scores$logs))
  ))))
  variance[c("count", "total")] <- list(is.null(asked$power) + asked$constant, scores$total)
  variance$logs <- power_at(variance, sizes)$mean
  variance
}

# A power is tried as a start if its likelihood is within this of the best so far.
promising_power <- 2

# As `searched()`. Random effects may follow the large means while the errors are equal, or the
# small ones under a power, so the likelihood can have a maximum for each.
searched_over_powers <- function(parsed, frame, method) {
  state <- searched(parsed, frame, method)
  means <- mean_values(state$mean)
  for (power in if (may_have_other_power(state)) c(1, 0)) {
    if (is_settled(state) && abs(state$variance$estimates$power - power) < 0.3) next
    start <- replace(state$variance, "logs", list(2 * power * log(abs(means / mean(means)))))
    rival <- tryCatch(mixspline_error = identity, {
      probe <- moved_mean(state$mean, start$logs, state$scores$logs)
      is_promising <- probe$loglik > settled_loglik(state) - promising_power
      if (is_promising) searched(parsed, frame, method, start) else state
    })
    if (settled_loglik(rival) > settled_loglik(state) + 0.01) state <- rival
  }
  state
}

may_have_other_power <- function(state) {
  has_random <- any(vapply(state$mean$design$terms, function(term) isTRUE(term[["random"]]), NA))
  is.null(state$variance$asked$power) && is.finite(state$mean$loglik) &&
    prod(range(mean_values(state$mean))) > 0 && (has_random || !is_settled(state))
}

power_at <- function(variance, sizes) {
  logs <- log(pmax(sizes, variance$least)) - variance$typical
  found <- from_rust(rust_predict_power(variance$estimates, logs))
  list(
    mean = found$mean + 2 * variance$estimates$power * variance$typical,
    variance = found$variance + 2 / variance$total
  )
}

# A mean near zero is not known to be so small, and neither is the variance of a new row there.
#' @export
log_variances.variance_power <- function(fit, newdata, rows, uncertain = FALSE) {
  found <- posterior(fit, rows, if (uncertain) "variance" else "none")
  sizes <- if (has_link(fit)) {
    inverse_link(fit, found$mean)
  } else {
    sqrt(found$mean^2 + (found[["variance"]] %||% 0))
  }
  lapply(power_at(fit$variance_function, sizes), replace, is.na(sizes), NA)
}

# The constant and sigma's variance, each with the standard error of its logarithm.
power_variances <- function(variance, sigma) {
  estimates <- variance$estimates
  slopes <- cbind(c(0, 1), c(-2 * variance$typical, 0)) - estimates$centre
  constant <- exp(estimates$log_constant + 2 * estimates$power * variance$typical)
  error <- sqrt(2 / variance$total + colSums(slopes * matrix(estimates$covariance, 2L) %*% slopes))
  list(variance = sigma^2 * c(constant, 1), error = replace(error, c(constant == 0, FALSE), NA))
}

#' @export
with_variance_components.variance_power <- function(variance, solution) {
  components <- solution$components
  last <- length(components$term)
  found <- power_variances(variance, solution$sigma)
  own <- (components$std.error[[last]] / components$variance[[last]])^2 - 2 / variance$total
  errors <- found$variance * sqrt(found$error^2 + max(own, 0, na.rm = TRUE))
  components$std.error[[last]] <- errors[[2L]]
  if (variance$asked$constant) {
    components <- with_component_rows(components, list(
      term = "Residual:constant", variance = found$variance[[1L]], std.error = errors[[1L]],
      lambda = NA, edf = NA
    ))
  }
  solution$components <- components
  solution
}

#' @export
variance_coefficients.variance_power <- function(fit) {
  estimates <- fit$variance_function$estimates
  error <- sqrt(estimates$covariance[[1L]])
  if (error == 0 || estimates$power %in% power_limits) error <- NA_real_
  data.frame(term = "power", estimate = estimates$power, std.error = error)
}

# A profile at the given power would leave out most of the uncertainty in these.
#' @export
variance_function_limits.variance_power <- function(fit, level) {
  limits <- function(term) {
    row <- which(fit$components$term == term)
    row <- row[row > length(component_terms(fit$design))]
    variance <- fit$components$variance[row]
    lognormal_limits(variance, fit$components$std.error[row] / variance, level)
  }
  list(limits = limits("Residual:constant"), residual = limits("Residual"))
}

#' @export
describe_variance.variance_power <- function(fit, number) {
  variance <- fit$variance_function
  sd <- sqrt(power_variances(variance, fit$sigma)$variance)
  power <- variance$estimates$power
  paste0(
    power_text(sd[[2L]], power, if (variance$asked$constant) sd[[1L]], number),
    if (is.null(variance$asked$power) && power %in% power_limits) {
      ". The power is at its limit, so the noise may not follow the mean. Try `~ spl(x)`."
    }
  )
}

power_text <- function(sigma, power, constant, number) {
  varying <- paste0(number(sigma), " mean", if (power != 1) paste0("^", number(power)))
  if (is.null(constant)) varying else paste0("sqrt(", number(constant), "^2 + (", varying, ")^2)")
}

#' @export
variance_keys.variance_power <- function(fit) {
  asked <- fit$variance_function$asked
  list(
    interior = if (is.null(asked$power)) "power of the mean",
    edge = if (asked$constant) "constant beside a power",
    given = if (isTRUE(asked$power > 0)) paste("power of the mean", asked$power)
  )
}

can_vanish <- function(fit) {
  asked <- fit$variance_function[["asked"]]
  ends <- range(active_frame(fit$model)[["(precision)"]])
  !is.null(asked) && !identical(asked$power, 0) && (!asked$constant || diff(log10(ends)) > 18)
}

# Without a constant the variance vanishes with the mean, and a row there outweighs all the others.
check_means <- function(fit) {
  variance <- fit$variance_function
  if (!can_vanish(fit)) {
    return(fit)
  }
  means <- active_values(fit, fit$fitted.values)
  if (sum(means) < 0) means <- -means
  vanishes <- variance$estimates$power > 0 && min(abs(means)) <= 10 * least_size * max(abs(means))
  if (!vanishes && min(means) > 0) {
    return(fit)
  }
  cause <- paste0(
    "The mean of ", code(fit$design$response), " reaches zero near row ",
    names(means)[[which.min(abs(means))]], ", where `mean_power()` leaves it no variance. "
  )
  remedy <- paste(
    if (variance$asked$constant) "Leave out the rows that must be zero," else
      "Write `mean_power(constant = TRUE)`,",
    "or `variance = ~ spl(x)`."
  )
  if (vanishes || !variance$settled) abort(cause, remedy, class = "zero_mean")
  warn(cause, "The fit takes the size of negative means. ", remedy, class = "zero_mean")
  fit
}
