best_on_grid <- function(x, y, lambdas, ...) {
  max(vapply(lambdas, function(lambda) loglik_of(smoothing_spline(x, y, lambda = lambda, ...)), 0))
}

test_that("REML finds the highest of several maxima, limits included", {
  withr::local_seed(1)
  for (trial in 1:24) {
    n <- sample(c(6, 12, 60), 1)
    x <- switch(trial %% 3 + 1, runif(n), rlnorm(n), c(1:4, sample(n, n - 4, replace = TRUE)))
    u <- rank(x) / n
    y <- rnorm(1) * sin(3 * u) + rnorm(1, sd = 0.5) * sin(runif(1, 5, 60) * u) +
      rnorm(n, sd = 10^runif(1, -3, 0))
    order <- sample(3, 1)
    best <- best_on_grid(x, y, c(0, exp(seq(-35, 20, by = 0.5)), Inf), order = order)
    expect_gt(loglik_of(smoothing_spline(x, y, order = order)), best - 1e-7)
  }
})

test_that("on many rows the optimum is that of all the data, even where bins would hide it", {
  d <- noisy_wave(40000, seed = 2)
  for (ripple in c(0, 0.5)) {
    y <- d$y + ripple * sin(4000 * d$x)
    fit <- smoothing_spline(d$x, y)
    lambdas <- c(exp(seq(-30, 10, by = 2)), lambda_of(fit) * c(0.999, 1.001))
    expect_gt(loglik_of(fit), best_on_grid(d$x, y, lambdas))
    expect_identical(edf_of(fit) > 2000, ripple > 0)
  }
})

test_that("boundaries are exact", {
  x <- 1:20
  line <- smoothing_spline(x, x + (-1)^x)
  expect_identical(c(lambda_of(line), edf_of(line)), c(Inf, 2))
  expect_identical(variance_components(line)$variance[[1]], 0)
  through <- smoothing_spline(x, sin(x / 3))
  expect_identical(c(lambda_of(through), sigma(through), edf_of(through)), c(0, 0, 20))
})

test_that("a repeated row, which makes the likelihood unbounded, does not force interpolation", {
  d <- noisy_wave(50, seed = 3)
  again <- d[c(1:50, 7), ]
  expect_equal(edf_of(smoothing_spline(again$x, again$y)), edf_of(smoothing_spline(d$x, d$y)),
    tolerance = 0.05
  )
})

test_that("GCV minimises its score", {
  d <- noisy_wave(60, seed = 4)
  for (x in list(d$x, round(d$x, 1))) {
    score <- function(log_lambda) {
      dense <- dense_spline(x, d$y, d$w, 2, exp(log_lambda))
      sum(d$w * (d$y - dense$fitted)^2) / sum(1 - dense$leverages)^2
    }
    chosen <- log(lambda_of(smoothing_spline(x, d$y, d$w, method = "GCV")))
    rivals <- c(seq(-10, 8, by = 0.5), chosen + c(-1e-3, 1e-3))
    expect_lt(score(chosen), min(vapply(rivals, score, 0)))
  }
})

test_that("`df` fixes the curve's degrees of freedom, from end to end", {
  d <- noisy_wave(30, seed = 5)
  for (df in c(2, 2.0001, 7.5, 29.999, 30)) {
    expect_equal(sum(hatvalues(smoothing_spline(d$x, d$y, df = df))), df)
  }
  expect_equal(sum(hatvalues(mixspline(y ~ z + spl(x, df = 6), d))), 7)
  expect_error(smoothing_spline(d$x, d$y, df = 31), "`df`", class = "mixspline_error")
})
