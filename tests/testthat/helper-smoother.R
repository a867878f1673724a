# The smoothing spline by dense kriging.

# The covariance of white noise integrated `p` times, at `s`, with it integrated `q` times, at `t`,
# both from zero.
integrated_noise <- function(s, t, p, q) {
  first <- outer(s, t, pmin)
  total <- 0
  for (i in seq_len(p) - 1) {
    for (j in seq_len(q) - 1) {
      total <- total + choose(p - 1, i) * choose(q - 1, j) * first^(i + j + 1) / (i + j + 1) *
        (s - first)^(p - 1 - i) * (t[col(first)] - first)^(q - 1 - j)
    }
  }
  total / (factorial(p - 1) * factorial(q - 1))
}

# For positive x. `predict` gives a derivative of the curve alone.
dense_spline <- function(x, y, weights, order, lambda, covariates = NULL) {
  powers <- seq_len(order) - 1
  knots <- sort(unique(x))
  at_knots <- match(x, knots)
  fixed <- cbind(outer(x, powers, "^"), covariates)
  process <- integrated_noise(x, x, order, order) / lambda
  precision <- solve(process + diag(1 / weights))
  information <- crossprod(fixed, precision %*% fixed)
  estimator <- solve(information, crossprod(fixed, precision))
  projection <- precision - precision %*% fixed %*% estimator
  bordered <- rbind(
    cbind(process + diag(1 / weights), fixed), cbind(t(fixed), diag(0, ncol(fixed)))
  )
  contrasts <- length(y) - ncol(fixed)
  sigma2 <- sum(y * projection %*% y) / contrasts

  # The fixed effects are reported with the process orthogonal to the powers over the knots.
  residual <- qr.resid(qr(outer(knots, powers, "^")), diag(length(knots)))[at_knots, ]
  orthogonal <- residual %*% integrated_noise(knots, knots, order, order) %*% t(residual) / lambda
  weighted <- solve(orthogonal + diag(1 / weights), fixed)
  covariance <- solve(crossprod(fixed, weighted))
  working <- cbind(process %*% projection %*% y, projection %*% y / weights)
  average_information <- crossprod(working, projection %*% working) / (2 * sigma2)
  log_det <- function(matrix) as.numeric(determinant(matrix)$modulus)
  list(
    sigma = sqrt(sigma2),
    loglik = -(contrasts * (log(2 * pi * sigma2) + 1) - log_det(precision) +
      log_det(information)) / 2,
    fitted = drop(y - projection %*% y / weights),
    leverages = 1 - diag(projection) / weights,
    coefficients = drop(covariance %*% crossprod(weighted, y)),
    covariance = sigma2 * covariance,
    errors = sigma2 / c(lambda, 1) * sqrt(diag(solve(average_information))),
    predict = function(new, deriv) {
      own <- matrix(0, length(new), ncol(fixed))
      for (power in powers[powers >= deriv]) {
        own[, power + 1] <- new^(power - deriv) * factorial(power) / factorial(power - deriv)
      }
      cross <- integrated_noise(new, x, order - deriv, order) / lambda
      targets <- cbind(cross, own)
      loadings <- t(solve(bordered, t(targets)))
      variance <- diag(integrated_noise(new, new, order - deriv, order - deriv)) / lambda -
        rowSums(loadings * targets)
      list(fit = drop(loadings[, seq_along(y)] %*% y), se = sqrt(sigma2 * variance))
    }
  )
}

noisy_wave <- function(n, seed, sd = 0.2) {
  withr::local_seed(seed)
  d <- data.frame(x = stats::runif(n, 1, 4), w = stats::rexp(n) * 5, z = stats::rnorm(n, 3))
  d$y <- 5 + sin(3 * d$x) + stats::rnorm(n, sd = sd)
  d
}

lambda_of <- function(fit) variance_components(fit)$lambda[[1]]

edf_of <- function(fit) nobs(fit) - df.residual(fit)

loglik_of <- function(fit) as.numeric(logLik(fit))
