test_that("the fit does not depend on units, the order of rows, or rows of weight zero", {
  d <- noisy_wave(80, seed = 1)
  for (order in 1:4) {
    fit <- function(x, y, w) unname(fitted(smoothing_spline(x, y, w, order)))
    plain <- fit(d$x, d$y, d$w)
    for (factor in c(1e-8, 1e8)) {
      expect_equal(fit(factor * (d$x + 100), d$y, d$w), plain, tolerance = 1e-9)
      expect_equal(fit(d$x, factor * (d$y - 100), d$w) / factor + 100, plain, tolerance = 1e-9)
      expect_equal(fit(d$x, d$y, factor * d$w), plain, tolerance = 1e-9)
    }
    expect_equal(rev(fit(-rev(d$x), rev(d$y), rev(d$w))), plain, tolerance = 1e-9)
    expect_equal(fit(c(d$x, 2, 9), c(d$y, 1e9, 0), c(d$w, 0, 0))[1:80], plain, tolerance = 1e-9)
  }
})

test_that("a reported lambda reproduces its fit, and the number of threads changes nothing", {
  d <- noisy_wave(70000, seed = 2)
  for (order in 1:2) {
    fit <- smoothing_spline(d$x, d$y, order = order)
    again <- smoothing_spline(d$x, d$y, order = order, lambda = lambda_of(fit))
    expect_identical(fitted(again), fitted(fit))
    alone <- withr::with_options(
      list(mixspline.threads = 1), smoothing_spline(d$x, d$y, order = order)
    )
    expect_identical(list(fitted(alone), vcov(alone)), list(fitted(fit), vcov(fit)))
  }
})

test_that("three and four points fit, and fewer are refused", {
  x <- c(1, 2, 4, 5)
  y <- c(1, 3, 2, 7)
  expect_equal(fitted(smoothing_spline(x[1:3], y[1:3])), fitted(lm(y[1:3] ~ x[1:3])))
  dense <- dense_spline(x, y, rep(1, 4), 2, 0.5)
  expect_equal(unname(fitted(smoothing_spline(x, y, lambda = 0.5))), dense$fitted)
  expect_error(smoothing_spline(c(1, 1, 1), 1:3), "distinct", class = "mixspline_error")
})

test_that("constant and polynomial responses fit exactly", {
  x <- noisy_wave(50, seed = 3)$x
  for (order in 1:4) {
    for (y in list(rep(3.1, 50), 1 + 0.3 * x^(order - 1))) {
      fit <- smoothing_spline(x, y, order = order)
      expect_equal(unname(fitted(fit)), y, tolerance = 1e-13)
      expect_identical(c(lambda_of(fit), sigma(fit)), c(Inf, 0))
    }
  }
})

test_that("a huge lambda gives the line, whose second derivative is zero", {
  d <- noisy_wave(50, seed = 4)
  for (lambda in c(1e20, 1e300, Inf)) {
    fit <- smoothing_spline(d$x, d$y, lambda = lambda)
    expect_equal(fitted(fit), fitted(lm(y ~ x, d)), tolerance = 1e-12)
    expect_lt(max(abs(predict(fit, 1:4, deriv = 2))), 1e-15)
  }
})

test_that("a far point is fitted exactly and leaves the others alone", {
  d <- noisy_wave(99, seed = 5)
  for (order in 2:5) {
    near <- smoothing_spline(d$x, d$y, order = order)
    for (far in c(-1e9, 1e9)) {
      fit <- smoothing_spline(c(d$x, far), c(d$y, 2), order = order, lambda = lambda_of(near))
      expect_equal(unname(fitted(fit)), c(unname(fitted(near)), 2), tolerance = 1e-8)
    }
  }
})

test_that("values that differ by rounding act as ties, at the ends too", {
  d <- noisy_wave(60, seed = 6)
  for (tied in list(c(1, 1, 4, 4, d$x[-(1:4)]), c(rep(2, 55), d$x[1:5]))) {
    nudged <- tied * (1 + c(0, 4e-16))
    for (order in 1:4) {
      fit <- function(x) fitted(smoothing_spline(x, d$y, order = order, lambda = 0.01))
      expect_equal(fit(nudged), fit(tied), tolerance = 1e-10)
    }
  }
})

test_that("many rows and many queries agree with few, and the two filters with each other", {
  d <- noisy_wave(12000, seed = 7)
  d$x[1:300] <- d$x[301:600]
  fit <- smoothing_spline(d$x, d$y, d$w)
  all <- predict(fit, d$x, se.fit = TRUE)
  expect_equal(all$fit, fitted(fit), tolerance = 1e-12)
  expect_equal(all$se.fit[1:5], predict(fit, d$x[1:5], se.fit = TRUE)$se.fit, tolerance = 1e-12)
})

test_that("interpolating replicates gives their means, with the pure error", {
  d <- noisy_wave(40, seed = 8)
  d$x <- round(2 * d$x)
  fit <- smoothing_spline(d$x, d$y, d$w, lambda = 0)
  peer <- lm(y ~ factor(x), d, weights = w)
  expect_equal(sigma(fit), sigma(peer))
  expect_equal(predict(fit, se.fit = TRUE)[1:2], predict(peer, se.fit = TRUE)[1:2],
    ignore_attr = TRUE
  )
})

test_that("a very light row is fitted as accurately as any, wherever it lies", {
  d <- noisy_wave(12000, seed = 9)
  for (row in order(d$x)[c(1, 2, 3, 5000, 12000)]) {
    fit <- smoothing_spline(d$x, d$y, replace(rep(1, 12000), row, 1e-8), lambda = 10)
    expect_lt(abs(fitted(fit)[[row]] - predict(fit, d$x[[row]])), 1e-10)
  }
})
