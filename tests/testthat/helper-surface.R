# Surfaces in dense algebra.

# The `basis` of a cubic P-spline at `at`, with its `penalty` and the `metric` for other penalties.
pspline_margin <- function(x, knots, at = x) {
  step <- diff(range(x)) / (knots - 1)
  basis <- splines::splineDesign(min(x) + step * seq(-3, knots + 2), at, 4, outer.ok = TRUE)
  identity <- diag(knots + 2)
  list(basis = basis, penalty = crossprod(diff(identity, differences = 2)), metric = identity)
}

periodic_margin <- function(x, knots, period) {
  basis <- mgcv::cSplineDes(x, min(x) + seq(0, period, length.out = knots))
  identity <- diag(knots - 1)
  step <- identity[c(2:(knots - 1), 1), ] - identity
  list(basis = basis, penalty = crossprod(step %*% step), metric = identity)
}

# The natural cubic spline through values at `knots`, with its integrals by the midpoint rule.
natural_margin <- function(x, knots) {
  cardinal <- function(at, deriv) {
    apply(diag(length(knots)), 2L, function(y) stats::splinefun(knots, y, "natural")(at, deriv))
  }
  fine <- min(knots) + diff(range(knots)) * (1:40000 - 0.5) / 40000
  list(
    basis = cardinal(x, 0), penalty = crossprod(cardinal(fine, 2)) * diff(range(knots)) / 40000,
    metric = crossprod(cardinal(fine, 0)) / 40000
  )
}

# The covariance of the rows, with `variances` for the directions.
surface_covariance <- function(margins, variances, nullity = 2^length(margins)) {
  basis <- Reduce(function(a, b) {
    a[, rep(seq_len(ncol(a)), each = ncol(b))] * b[, rep(seq_len(ncol(b)), ncol(a))]
  }, lapply(margins, `[[`, "basis"))
  parts <- lapply(seq_along(margins), function(k) {
    factors <- replace(lapply(margins, `[[`, "metric"), k, list(margins[[k]]$penalty))
    Reduce(kronecker, factors) / variances[[k]]
  })
  # The penalised part is orthogonal to the rest in the product of the metrics.
  unit <- solve(chol(Reduce(kronecker, lapply(margins, `[[`, "metric"))))
  spectrum <- eigen(t(unit) %*% Reduce(`+`, parts) %*% unit, symmetric = TRUE)
  kept <- seq_len(ncol(basis) - nullity)
  crossprod(t(basis %*% unit %*% spectrum$vectors[, kept]) / sqrt(spectrum$values[kept]))
}

scattered_surface <- function(count = 160, seed = 1) {
  withr::local_seed(seed)
  d <- data.frame(x = stats::runif(count), z = stats::runif(count, 0, 5), g = gl(2, 1, count))
  d$w <- stats::runif(count)
  d$y <- sin(5 * d$x + d$z) + d$z * d$x^2 + stats::rnorm(count, sd = 0.2)
  d
}
