# Shapes by dense algebra, as the truth for the sparse solver.

plateau <- function(n = 150, seed = 1) {
  withr::local_seed(seed)
  d <- data.frame(x = c(0, 1, stats::runif(n - 2)), g = gl(3, 1, n), id = gl(10, n / 10))
  d$y <- stats::plogis(25 * (d$x - 0.5)) + stats::rnorm(n, sd = 0.2)
  d
}

# The `a` with `conditions %*% a >= 0` that minimises |y - design a|^2 + a' penalty a. Its
# multipliers solve a problem of non-negative least squares.
dense_shaped <- function(y, design, penalty, conditions, weights = 1) {
  root <- chol(crossprod(design, weights * design) + penalty)
  target <- backsolve(root, crossprod(design, weights * y), transpose = TRUE)
  normals <- backsolve(root, t(conditions), transpose = TRUE)
  normals <- sweep(normals, 2, sqrt(colSums(normals^2)), "/")
  pull <- numeric(nrow(conditions))
  repeat {
    point <- target + normals %*% pull
    slack <- crossprod(normals, point)
    if (min(slack) > -1e-10) {
      return(drop(backsolve(root, point)))
    }
    free <- c(which(pull > 0), which.min(slack))
    repeat {
      aim <- drop(qr.coef(qr(normals[, free, drop = FALSE], LAPACK = TRUE), -target))
      shares <- ifelse(aim < 0, pull[free] / (pull[free] - aim), 1)
      pull[free] <- pull[free] + min(shares) * (aim - pull[free])
      if (all(aim >= 0)) break
      pull[free[which.min(shares)]] <- 0
      free <- free[-which.min(shares)]
    }
  }
}

# A cubic P-spline on [0, 1]: its `basis`, its `penalty`, and the coefficients of `x`.
dense_pspline <- function(count = 12) {
  knots <- seq(0, 1, length.out = count)
  list(
    basis = function(x, deriv = 0) reference_bsplines(x, knots, deriv = deriv),
    penalty = crossprod(diff(diag(count + 2), differences = 2)), x = (-1:count) / (count - 1)
  )
}

# Columns of coefficients of the P-spline `p`: draws from its posterior, each then made to rise.
dense_draws <- function(d, p, lambda, sigma) {
  root <- chol(crossprod(p$basis(d$x)) + lambda * p$penalty)
  centre <- drop(backsolve(root, crossprod(p$basis(d$x), d$y), transpose = TRUE))
  slopes <- p$basis(0:66 / 66, 1)
  withr::local_seed(1)
  replicate(4000, {
    dense_shaped(centre + sigma * stats::rnorm(length(centre)), root, 0 * p$penalty, slopes)
  })
}

fine_grid <- seq(0, 1, length.out = 11 * 200 + 1)

# The least of a derivative times `sign`, far beyond the data too, relative to its largest.
least_derivative <- function(fit, deriv = 1, sign = 1, others = NULL, ...) {
  grid <- data.frame(x = seq(-2, 3, length.out = 5001))
  if (!is.null(others)) grid <- merge(grid, others)
  values <- sign * stats::predict(fit, grid, deriv = deriv, wrt = "x", ...)
  min(values) / max(abs(values), 1)
}
