# Penalised least squares by dense algebra, as the truth for the general spline model.

wiggly <- function(n = 80, from = 0, to = 1, seed = 1) {
  withr::local_seed(seed)
  u <- c(0, 1, stats::runif(n - 2))
  data.frame(x = from + (to - from) * u, y = sin(2 * pi * u) + u + stats::rnorm(n, sd = 0.2))
}

# B-splines whose knots continue at the end spacing.
reference_bsplines <- function(x, knots, degree = 3, deriv = 0) {
  gaps <- diff(knots)
  steps <- seq_len(degree)
  all <- c(knots[1] - rev(steps) * gaps[1], knots, max(knots) + steps * gaps[length(gaps)])
  splines::splineDesign(all, x, degree + 1, deriv, outer.ok = TRUE)
}

# The coefficients that minimise |y - design a|^2 + lambda a' penalty a with
# t(conditions) a = values.
penalised_coefficients <- function(y, design, penalty, lambda, conditions = NULL, values = 0) {
  conditions <- cbind(matrix(0, ncol(design), 0), conditions)
  count <- ncol(conditions)
  system <- rbind(
    cbind(crossprod(design) + lambda * penalty, conditions),
    cbind(t(conditions), matrix(0, count, count))
  )
  solve(system, c(crossprod(design, y), rep_len(values, count)))[seq_len(ncol(design))]
}

curve_lambda <- function(fit) variance_components(fit)$lambda[[1]]

expect_fitted <- function(fit, expected, y, tolerance = 1e-8) {
  testthat::expect_lt(max(abs(stats::fitted(fit) - expected)) / stats::sd(y), tolerance)
}

expect_same_loglik <- function(fit, other, tolerance = 1e-6) {
  difference <- as.numeric(stats::logLik(fit)) - as.numeric(stats::logLik(other))
  testthat::expect_lt(abs(difference), tolerance)
}

expect_refused <- function(object, pattern) {
  testthat::expect_error(object, pattern, class = "mixspline_error")
}
