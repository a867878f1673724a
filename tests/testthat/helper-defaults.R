# Random data sets and models for the promises of default knots and of the search.

awkward_x <- list(
  uniform = function(n) runif(n),
  skewed = function(n) rlnorm(n, sdlog = 1.2),
  clustered = function(n) sample(runif(12), n, TRUE) + rnorm(n, sd = 0.003),
  gapped = function(n) runif(n) + sample(c(0, 4, 6), n, TRUE, prob = c(6, 1, 3)),
  tied = function(n) round(rexp(n), 2)
)

# Each takes x on a scale on which most of it lies between zero and one.
signals <- list(
  smooth = function(u) sin(5 * sqrt(u + 0.05)),
  line = function(u) u,
  peak = function(u) 2 * exp(-400 * (u - 0.3)^2),
  step = function(u) as.double(u > 0.4),
  cycle = function(u) 2 * sin(2 * u) + runif(1, 0.1, 0.8) * sin(u * length(u)^runif(1, 0.5, 0.8))
)

random_trial <- function(seed, n, subjects = max(n %/% 15L, 4L)) {
  withr::local_seed(seed)
  kinds <- c(names(awkward_x)[seed %% 5L + 1L], names(signals)[seed %/% 5L %% 5L + 1L])
  d <- data.frame(
    x = awkward_x[[kinds[[1L]]]](n), z = runif(n), t = seq_len(n), one = "all",
    g = gl(3L, 1L, n), block = factor(sample(8L, n, TRUE)), id = factor(sample(subjects, n, TRUE))
  )
  u <- (d$x - min(d$x)) / unname(quantile(d$x, 0.9) - min(d$x))
  size <- function() sample(c(0, 0.1, 0.5), 1L)
  d$y <- signals[[kinds[[2L]]]](u) + size() * sin(7 * d$z) + size() * rnorm(8L)[d$block] +
    size() * rnorm(3L)[d$g] * sin(3 * pmin(u, 2)) +
    size() * (rnorm(subjects)[d$id] + rnorm(subjects)[d$id] * cos(4 * pmin(u, 2))) +
    10^runif(1L, -1, 0) * as.vector(stats::filter(rnorm(n), size(), "recursive"))
  structure(d, label = paste("seed", seed, kinds[[1L]], kinds[[2L]], n))
}

# Each has its `formula`, in which `s()` stands for a curve, and the models `nested` in it.
default_models <- list(
  alone = list(formula = y ~ 0 + one + s(x), nested = list()),
  blocks = list(formula = y ~ s(x) + (1 | block), nested = list(y ~ s(x), y ~ x + (1 | block))),
  subjects = list(formula = y ~ s(x) + (1 | id), nested = list(y ~ s(x), y ~ x + (1 | id))),
  additive = list(formula = y ~ s(x) + s(z), nested = list(y ~ s(x) + z, y ~ x + s(z))),
  groups = list(formula = y ~ g * s(x), nested = list(y ~ g * x + s(x))),
  separate = list(formula = y ~ s(x, by = g), nested = list()),
  correlated = list(formula = y ~ s(x), residual = ar1(~t), nested = list(y ~ x)),
  random = list(
    formula = y ~ s(x) + (s(x) | id), nested = list(y ~ s(x) + (x | id), y ~ x + (s(x) | id))
  )
)

# `knots` is a function of the variable's values, or NULL; `lambda` goes to the first curve.
fit_default <- function(formula, d, residual = NULL, order = 2L, knots = NULL, lambda = NULL) {
  spell <- function(call) {
    if (!is.call(call)) {
      return(call)
    }
    if (!identical(call[[1L]], quote(s))) {
      return(as.call(lapply(call, spell)))
    }
    given <- list(
      order = order, knots = if (!is.null(knots)) knots(d[[as.character(call[[2L]])]]),
      lambda = lambda
    )
    lambda <<- NULL
    as.call(c(quote(spl), as.list(call)[-1L], Filter(Negate(is.null), given)))
  }
  mixspline(stats::as.formula(spell(formula)), d, residual = residual)
}

every_x <- function(x) sort(unique(x))

# How far a default fit is from a knot at every x, in log-likelihood and in standard errors, and
# the most by which a given lambda or a nested model beats it.
default_errors <- function(name, d, order = 2L) {
  model <- default_models[[name]]
  refit <- function(formula, ...) fit_default(formula, d, model$residual, order, ...)
  loglik <- function(fit) as.numeric(logLik(fit))
  fit <- refit(model$formula)
  full <- if (name == "alone") refit(y ~ s(x)) else refit(model$formula, knots = every_x)
  se <- predict(full, se.fit = TRUE)$se.fit
  # From a curve that is all but straight to one with a degree of freedom for every few rows.
  widths <- diff(range(d$x)) * (10 / nrow(d))^seq(0, 1, length.out = 5L)
  lambdas <- nrow(d) / diff(range(d$x)) * (widths / 3)^(2L * order)
  given <- vapply(lambdas, function(lambda) loglik(refit(model$formula, lambda = lambda)), 0)
  nested <- vapply(if (order == 2L) model$nested, function(formula) loglik(refit(formula)), 0)
  c(
    loglik = loglik(fit) - loglik(full), curve = max(abs(fitted(fit) - fitted(full)) / se),
    given = max(given) - loglik(fit), nested = max(nested, -Inf) - loglik(fit)
  )
}

default_bounds <- c(loglik = 0.05, curve = 0.1, given = 0.05, nested = 0.05)
