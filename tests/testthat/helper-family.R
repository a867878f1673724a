# The Laplace approximation by dense algebra, with each likelihood from R's own densities.

# `density(eta)` is the log-likelihood of each row. The effects of the columns `z` are standard
# normal, and those of `x` flat. `weights` replaces the observed weights in the determinant.
dense_laplace <- function(density, x, z, start, weights = NULL) {
  design <- cbind(x, z)
  prior <- rep(0:1, c(ncol(x), ncol(design) - ncol(x)))
  differences <- function(eta, stencil, order, step = 5e-3) {
    drop(sapply(-2:2, function(k) density(eta + k * step)) %*% stencil) / (12 * step^order)
  }
  information <- function(w) crossprod(design, w * design) + diag(prior, length(prior))
  effects <- solve(
    information(1) - diag(prior * (1 - 1e-9), length(prior)), crossprod(design, start)
  )
  for (i in 1:60) {
    eta <- drop(design %*% effects)
    w <- -differences(eta, c(-1, 16, -30, 16, -1), 2)
    score <- crossprod(design, differences(eta, c(1, -8, 0, 8, -1), 1)) - prior * effects
    step <- solve(information(pmax(w, 0)), score)
    effects <- effects + step
    if (max(abs(design %*% step)) < 1e-10) break
  }
  covariance <- solve(information(weights %||% w))
  list(
    loglik = sum(density(eta)) - sum(prior * effects^2) / 2 + ncol(x) * log(2 * pi) / 2 +
      as.numeric(determinant(covariance)$modulus) / 2,
    eta = eta, se = sqrt(rowSums(design %*% covariance * design))
  )
}

`%||%` <- function(value, fallback) if (is.null(value)) fallback else value

# For each family: ours, glmmTMB's, a response about `eta`, and the log density of a fit's rows.
family_cases <- local({
  binary <- function(link) {
    inverse <- stats::make.link(link)$linkinv
    list(
      ours = stats::binomial(link), peer = stats::binomial(link),
      draw = function(eta) stats::rbinom(length(eta), 1, inverse(0.7 * eta - 0.3)),
      density = function(y, eta, fit) stats::dbinom(y, 1, inverse(eta), log = TRUE)
    )
  }
  list(
    poisson = list(
      ours = stats::poisson(), peer = stats::poisson(),
      draw = function(eta) stats::rpois(length(eta), exp(eta)),
      density = function(y, eta, fit) stats::dpois(y, exp(eta), log = TRUE)
    ),
    logit = binary("logit"), probit = binary("probit"), cloglog = binary("cloglog"),
    negative_binomial = list(
      ours = "negative_binomial", peer = "nbinom2",
      draw = function(eta) stats::rnbinom(length(eta), size = 2, mu = exp(eta + 1)),
      density = function(y, eta, fit) {
        stats::dnbinom(y, size = stats::family(fit)$theta, mu = exp(eta), log = TRUE)
      }
    ),
    Gamma = list(
      ours = stats::Gamma("log"), peer = stats::Gamma("log"),
      draw = function(eta) stats::rgamma(length(eta), 3, 3 / exp(eta)),
      density = function(y, eta, fit) {
        stats::dgamma(y, sigma(fit)^-2, scale = exp(eta) * sigma(fit)^2, log = TRUE)
      }
    ),
    gaussian = list(
      ours = stats::gaussian("log"), peer = stats::gaussian("log"),
      draw = function(eta) exp(tanh(eta) / 2 + 2) + stats::rnorm(length(eta), sd = 0.5),
      density = function(y, eta, fit) stats::dnorm(y, exp(eta), sigma(fit), log = TRUE)
    )
  )
})

# Unbalanced subjects in which each source of variation is absent a third of the time.
random_responses <- function(seed, case) {
  withr::local_seed(seed)
  subjects <- sample(10:30, 1)
  d <- data.frame(id = factor(sample(subjects, subjects * sample(8:14, 1), replace = TRUE)))
  d$x <- sample(0:40, nrow(d), replace = TRUE) / 40
  d$site <- factor(sample(6, nrow(d), replace = TRUE))
  d$g <- factor(as.integer(d$id) %% 2)
  size <- function() sample(c(0, stats::runif(2, 0.2, 0.9)), 1)
  each <- function(group) size() * stats::rnorm(nlevels(group))[group]
  d$y <- case$draw(size() * sin(6 * d$x) + each(d$id) + each(d$id) * (d$x - 0.5) + each(d$site))
  d
}

# A smooth mean of about `level` on the scale of the link, with two groups and ten subjects.
family_data <- function(case, n = 200, level = 0.5, seed = 1) {
  withr::local_seed(seed)
  d <- data.frame(x = stats::runif(n), g = gl(2, 1, n, c("a", "b")), id = gl(10, n / 10))
  d$eta <- level + sin(2 * pi * d$x) + 0.4 * (d$g == "b")
  d$y <- family_cases[[case]]$draw(d$eta)
  d
}
