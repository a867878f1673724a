# What R needs of each family: the core has its likelihood.
#
# links       those that it may have
# dispersed   whether it has a dispersion, `sigma^2`
# tail        the name of any other parameter
# counts      whether its responses are whole numbers, once they are multiplied by their trials
# variance    over the dispersion, for a weight of one
# deviance    likewise
# law         its name in R's d, p, q and r functions, and their `arguments`. Without one it is
#             a quasi-likelihood.
#
# The functions take `at`, which has the `mean`, `weights`, `trials`, `sigma` and `tail` of rows.

y_log_ratio <- function(y, mean) ifelse(y > 0, y * log(y / mean), 0)

binomial_rules <- list(
  links = c("logit", "probit", "cloglog"),
  variance = function(at) at$mean * (1 - at$mean),
  deviance = function(y, at) 2 * (y_log_ratio(y, at$mean) + y_log_ratio(1 - y, 1 - at$mean))
)

poisson_rules <- list(
  links = "log",
  variance = function(at) at$mean,
  deviance = function(y, at) 2 * (y_log_ratio(y, at$mean) - (y - at$mean))
)

families <- list(
  gaussian = list(
    links = c("identity", "log"), dispersed = TRUE, law = "norm",
    arguments = function(at) list(at$mean, at$sigma / sqrt(at$weights)),
    variance = function(at) 1,
    deviance = function(y, at) (y - at$mean)^2
  ),
  binomial = c(binomial_rules, list(
    dispersed = FALSE, counts = TRUE, law = "binom",
    arguments = function(at) list(at$trials, at$mean)
  )),
  poisson = c(poisson_rules, list(
    dispersed = FALSE, counts = TRUE, law = "pois", arguments = function(at) list(at$mean)
  )),
  negative_binomial = list(
    links = "log", dispersed = FALSE, tail = "theta", counts = TRUE, law = "nbinom",
    arguments = function(at) list(size = 1 / max(at$tail, 1e-15), mu = at$mean),
    variance = function(at) at$mean * (1 + at$tail * at$mean),
    deviance = function(y, at) {
      theta <- 1 / max(at$tail, 1e-60)
      2 * (y_log_ratio(y, at$mean) - (y + theta) * log1p((y - at$mean) / (at$mean + theta)))
    }
  ),
  Gamma = list(
    links = "log", dispersed = TRUE, law = "gamma",
    arguments = function(at) {
      shape <- at$weights / at$sigma^2
      list(shape = shape, scale = at$mean / shape)
    },
    variance = function(at) at$mean^2,
    deviance = function(y, at) 2 * (y / at$mean - 1 - log(y / at$mean))
  ),
  quasibinomial = c(binomial_rules, dispersed = TRUE),
  quasipoisson = c(poisson_rules, dispersed = TRUE),
  student_t = list(
    links = "identity", dispersed = TRUE, tail = "df", law = "t",
    arguments = function(at) list(1 / at$tail),
    spread = function(at) at$sigma / sqrt(at$weights),
    variance = function(at) 1,
    deviance = function(y, at) {
      df <- 1 / max(at$tail, 1e-60)
      square <- at$sigma^2 / at$weights
      square * (df + 1) * log1p((y - at$mean)^2 / (df * square))
    }
  )
)

family_rules <- function(family) families[[family$family %||% "gaussian"]]

# The `at` of rows with these means. Those of the fit itself take their weights from its `frame`.
family_rows <- function(fit, mean, weights = row_weights(frame), frame = NULL) {
  weights <- weights %||% 1
  trials <- 1
  if (is_binomial(fit$design$family)) {
    trials <- frame[["(trials)"]] %||% weights
    # A fractional weight can only repeat one trial.
    trials <- ifelse(abs(trials - round(trials)) < 1e-3, round(trials), 1)
  }
  list(mean = mean, weights = weights, trials = trials, sigma = fit$sigma, tail = fit$tail)
}

# R's function with this `prefix` for the fit's law. Responses are proportions, not successes.
with_law <- function(fit, prefix, first, at, ...) {
  rules <- family_rules(fit$design$family)
  shift <- if (is.null(rules$spread)) 0 else at$mean
  unit <- if (is.null(rules$spread)) 1 / pmax(at$trials, 1) else rules$spread(at)
  if (prefix == "p") first <- (first - shift) / unit
  if (prefix == "p" && isTRUE(rules$counts)) first <- round(first)
  values <- do.call(
    getExportedValue("stats", paste0(prefix, rules$law)), c(list(first), rules$arguments(at), ...)
  )
  if (prefix == "p") values else shift + unit * values
}

check_has_law <- function(fit, task) {
  if (is_quasi(fit)) {
    other <- if (fit$design$family$link == "log") {
      "`negative_binomial()`"
    } else {
      "`binomial()` and a random effect for each row"
    }
    abort("A quasi family has no distribution, which ", task, " needs. Fit with ", other, ".")
  }
  fit
}
