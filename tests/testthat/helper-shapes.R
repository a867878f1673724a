# Shapes by dense algebra, as the truth for the sparse solver.

plateau <- function(n = 150, seed = 1) {
  withr::local_seed(seed)
  d <- data.frame(x = c(0, 1, stats::runif(n - 2)), g = gl(3, 1, n), id = gl(10, n / 10))
  d$y <- stats::plogis(25 * (d$x - 0.5)) + stats::rnorm(n, sd = 0.2)
  d
}

# The `a` with `conditions %*% a >= 0` that minimises |y - design a|^2 + a' penalty a. `inside` must
# meet them strictly.
dense_shaped <- function(y, design, penalty, conditions, inside, weights = 1 + 0 * y) {
  mgcv::pcls(list(
    y = y, w = weights, X = design, C = matrix(0, 0, 0), S = list(penalty), off = 0, sp = 1,
    p = inside, Ain = conditions / sqrt(rowSums(conditions^2)), bin = numeric(nrow(conditions))
  ))
}

# A cubic P-spline on [0, 1]: its `basis`, its `penalty`, and the coefficients of `x`.
dense_pspline <- function(count = 12) {
  knots <- seq(0, 1, length.out = count)
  list(
    basis = function(x, deriv = 0) reference_bsplines(x, knots, deriv = deriv),
    penalty = crossprod(diff(diag(count + 2), differences = 2)), x = (-1:count) / (count - 1)
  )
}

fine_grid <- seq(0, 1, length.out = 11 * 60 + 1)

# The least of a derivative times `sign`, far beyond the data too, relative to its largest.
least_derivative <- function(fit, deriv = 1, sign = 1, others = NULL, ...) {
  grid <- data.frame(x = seq(-2, 3, length.out = 5001))
  if (!is.null(others)) grid <- merge(grid, others)
  values <- sign * stats::predict(fit, grid, deriv = deriv, wrt = "x", ...)
  min(values) / max(abs(values), 1)
}
