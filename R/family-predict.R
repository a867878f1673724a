# Predictions on the scale of the response.
#
# A mean and its limits are those of the link, transformed. Anything else, such as a slope or a
# difference, is linearised about the estimates, which makes it a query like any other.

# The fit, whose queries are on the scale that `type` names.
on_scale <- function(fit, type) {
  if (check_choice(type, "type", c("link", "response")) == "response" && has_link(fit)) {
    fit$on_response_scale <- TRUE
  }
  fit
}

# The change of the derivative of order k of `f(eta)` is `sum choose(k, j) (f'(eta))^(k - j) d
# eta^(j)`.
response_rows <- function(fit, newdata, deriv, wrt, re_form, evaluated) {
  # A shift that all rows share could not take a scale for each.
  fit[c("on_response_scale", "scales_rows")] <- list(NULL, TRUE)
  queries <- lapply(0:deriv, function(order) {
    query_rows(fit, newdata, order, if (order > 0L) wrt, re_form, evaluated)
  })
  rows <- queries[[deriv + 1L]]
  if (rows$nrows == 0L) {
    return(rows)
  }
  eta <- lapply(queries, function(query) posterior(fit, query)$mean)
  outer <- inverse_derivatives(link_of(fit), eta[[1L]], deriv + 1L)
  slopes <- composed_derivatives(outer[-1L], eta)
  rows$pieces <- list()
  rows$offset <- composed_derivatives(outer, eta)[[deriv + 1L]]
  for (j in 0:deriv) {
    query <- queries[[j + 1L]]
    scale <- choose(deriv, j) * slopes[[deriv - j + 1L]]
    rows$offset <- rows$offset - scale * (eta[[j + 1L]] - (query[["offset"]] %||% 0))
    rows$pieces <- c(rows$pieces, lapply(query$pieces, function(piece) {
      piece$scale <- replace(scale, !is.finite(scale), 0) * (piece$scale %||% 1)
      piece
    }))
  }
  rows
}

leaves_link <- function(fit, type, interval) {
  has_family(fit) && (type == "response" || interval == "prediction")
}

# `link(fits, interval)` predicts from some fits, on the scale that they are marked with.
family_prediction <- function(fits, newdata, type, deriv, se_fit, interval, level, weights, link) {
  fit <- fits[[1L]]
  if (interval == "prediction") {
    weights <- observation_weights(fits, newdata, type, weights)
  } else if (deriv > 0L) {
    return(link(lapply(fits, on_scale, type), interval))
  }
  found <- link(fits, if (interval == "prediction") "confidence" else interval)
  eta <- if (se_fit) found$fit else found
  mean <- inverse_link(fit, eta)
  if (interval == "prediction") mean[, -1L] <- observation_limits(fit, eta, level, weights)
  if (!se_fit) {
    return(mean)
  }
  found$se.fit <- found$se.fit * link_of(fit)$slope(if (is.matrix(eta)) eta[, 1L] else eta)
  replace(found, "fit", list(mean))
}

# Those of new observations, which must be on a scale and of a family that has them.
observation_weights <- function(fits, newdata, type, weights) {
  fit <- check_has_law(fits[[1L]], "a prediction interval")
  if (type == "link" && has_link(fit)) {
    abort("A new observation is on the scale of the response. Add `type = \"response\"`.")
  }
  if (length(fits) > 1L) {
    abort("An average of fits with a `family` has no prediction interval. Use one of the fits.")
  }
  own <- fit$model[["(trials)"]] %||% fit$model[["(weights)"]]
  if (is.null(weights) && !is.null(own)) {
    weights <- if (is.null(newdata)) {
      stats::napredict(fit$na.action, own)
    } else if (is_binomial(fit$design$family)) {
      new_trials(fit, newdata, own)
    }
  }
  weights <- check_weights(weights %||% 1)
  if (!has_variance_function(fit)) {
    return(weights)
  }
  fit$sigma^2 / unname(predicted_sd(fit, newdata, "none", NULL, NULL, 1))^2 * weights
}

# Those that `newdata` gives as successes and failures, or else the median of the fit's `own`.
new_trials <- function(fit, newdata, own) {
  given <- if (is.list(newdata)) new_response(fit, newdata)
  if (NCOL(given) == 2L) rowSums(given) else unname(stats::quantile(own[own > 0], 0.5, type = 1L))
}

# The quantiles of the family, mixed over a normal `eta` that has the given limits at this `level`.
observation_limits <- function(fit, eta, level, weights) {
  if (!(length(weights) %in% c(1L, nrow(eta)))) {
    abort("`weights` must be one number, or one for each row.")
  }
  tails <- (1 + c(-1, 1) * level) / 2
  limits <- matrix(NA_real_, nrow(eta), 2L)
  known <- which(is.finite(rowSums(eta) + weights) & weights > 0)
  for (rows in split(known, seq_along(known) %/% 2000L)) {
    sd <- (eta[rows, 3L] - eta[rows, 1L]) / stats::qnorm(tails[[2L]])
    sd <- sqrt(sd^2 + process_variance(fit, NULL))
    own <- rep_len(weights, nrow(eta))[rows]
    limits[rows, ] <- vapply(tails, mixed_quantile, sd, fit, eta[rows, 1L], sd, own)
  }
  if (has_link(fit)) limits[limits > 1e12 * greatest_mean(fit)] <- Inf
  limits
}

greatest_mean <- function(fit) max(fit$fitted.values, na.rm = TRUE)

# Linearised limits of a difference of probabilities, or of its integral over a `width`, cut to what
# is possible.
possible_differences <- function(values, fit, width = 1) {
  if (isTRUE(fit[["on_response_scale"]]) && is_binomial(fit$design$family)) {
    ends <- c("lower", "upper")
    values[ends] <- lapply(values[ends], function(end) pmin(pmax(end, -abs(width)), abs(width)))
  }
  values
}

# The band of a separated level is the whole range, and would hide the others.
without_endless_band <- function(values, fit) {
  if (isTRUE(fit[["separated"]]) && "lwr" %in% colnames(values)) {
    endless <- values[, "lwr"] >= 0 & values[, "lwr"] <= 1e-15 * values[, "upr"]
    values[which(endless), c("lwr", "upr")] <- NA
  }
  values
}

# By bisection, on a grid of `eta` whose steps are shorter than the noise of one observation.
mixed_quantile <- function(probability, fit, eta, sd, weights) {
  rules <- family_rules(fit$design$family)
  link <- link_of(fit)
  at <- function(shifts) {
    mean <- link$inverse(eta + as.vector(sd %o% shifts))
    if (has_link(fit)) mean <- pmin(pmax(mean, 1e-150), 1e15 * greatest_mean(fit))
    family_rows(fit, mean, weights)
  }
  noise <- fit$sigma * sqrt(rules$variance(at(0)) / weights) / link$slope(eta)
  step <- max(min(noise / sd, 1, na.rm = TRUE), 0.1)
  shifts <- step * seq(-ceiling(5 / step), ceiling(5 / step))
  masses <- stats::dnorm(shifts) / sum(stats::dnorm(shifts))
  grid <- at(shifts)
  # The quantile of a sum is between these, by Bonferroni's inequality.
  ends <- lapply(c(probability / 2, (1 + probability) / 2), function(end) {
    with_law(fit, "q", end, at(stats::qnorm(end) * 1.1))
  })
  unit <- if (isTRUE(rules$counts)) 1 / pmax(at(0)$trials, 1) else 0
  low <- ends[[1L]] - unit
  high <- ends[[2L]]
  for (halving in 1:60) {
    if (all(high - low <= 1.5 * unit + 1e-7 * (ends[[2L]] - ends[[1L]]) * (unit == 0))) break
    middle <- (low + high) / 2
    if (isTRUE(rules$counts)) middle <- unit * ceiling(middle / unit - 0.25)
    below <- matrix(with_law(fit, "p", rep(middle, length(shifts)), grid), length(eta)) %*% masses
    low <- ifelse(below < probability, middle, low)
    high <- ifelse(below < probability, high, middle)
  }
  as.vector(high)
}

# Responses `y` about the means `from`, as they would be about the means `to`. They stay in range.
moved_responses <- function(fit, y, from, to) {
  if (!has_link(fit)) {
    return(y - from + to)
  }
  if (!is_binomial(fit$design$family)) {
    return(ifelse(y == 0, 0, y * to / from))
  }
  shift <- stats::qlogis(to) - stats::qlogis(from)
  ifelse(y == 0 | y == 1, y, stats::plogis(stats::qlogis(y) + shift))
}

# What emmeans needs to transform its means back.
link_labels <- function(fit) {
  if (!has_link(fit)) {
    return(list())
  }
  family <- fit$design$family
  label <- if (is_binomial(family)) "prob" else if (grepl("poisson", family$family)) "rate"
  list(tran = family$link, inv.lbl = label %||% "response")
}
