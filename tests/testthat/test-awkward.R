# Data on which other tools fail or mislead, each with its right value.

terms <- c(y ~ spl(x), y ~ pspl(x), y ~ tpspl(x), y ~ spl(x, knots = 3), y ~ 0 + one + spl(x))

fit_to <- function(formula, x, y) mixspline(formula, data.frame(x, y, one = "a"))

test_that("constant and straight data are fitted exactly, with no curvature", {
  x <- c(1:3, 1:3, 4:30)
  for (formula in terms) {
    for (y in list(rep(0.1, 33), 1e6 + x / 3)) {
      fit <- fit_to(formula, x, y)
      expect_equal(fitted(fit), y, ignore_attr = TRUE, tolerance = 1e-13)
      expect_identical(sigma(fit), 0)
      expect_identical(variance_components(fit)$lambda[[1]], Inf)
    }
  }
  wobble <- x + rep(c(1, -1), length.out = 33)
  for (formula in terms[-3]) {
    line <- fit_to(formula, x, wobble)
    expect_identical(variance_components(line)$variance[[1]], 0)
    expect_lt(max(abs(predict(line, deriv = 2))), 1e-12)
    expect_error(predict(line, deriv = 4), "derivatives up to 3", class = "mixspline_error")
  }
})

test_that("three or four points fit", {
  for (formula in terms) {
    x <- rep(c(1, 2, 4), each = 2)
    y <- c(1, 1.2, 5, 5.2, 2, 2.2)
    # With one curved contrast, REML takes the residual variance from the replicates alone.
    expect_equal(sigma(fit_to(formula, x, y))^2, 0.02, tolerance = 1e-6)
    y <- c(1, 3, 2, 4)
    expect_equal(fitted(fit_to(formula, 1:4, y)), fitted(lm(y ~ seq(4))))
  }
})

test_that("noiseless data are interpolated", {
  x <- seq(0, 1, length.out = 15)
  fits <- lapply(terms[c(1, 5)], fit_to, x, exp(3 * x))
  for (fit in fits) {
    expect_equal(fitted(fit), exp(3 * x), ignore_attr = TRUE)
    expect_identical(sigma(fit), 0)
    expect_identical(variance_components(fit)$lambda[[1]], 0)
    expect_output(print(fit), "interpolates")
  }
  expect_equal(logLik(fits[[1]]), logLik(fits[[2]]))
  x <- seq(0, 1, length.out = 30000)
  dense <- fit_to(y ~ pspl(x, knots = 200), x, sin(5 * x))
  expect_lt(max(abs(residuals(dense))), 1e-8)
  expect_equal(sigma(dense)^2, sum(residuals(dense)^2) / df.residual(dense), tolerance = 0.01)
})

test_that("x nearly all one value, or with one far outlier, gives the exact spline", {
  withr::local_seed(1)
  for (x in list(c(rep(5, 95), 1:4, 9), c(runif(99), 1e9))) {
    y <- sin(6 * pmin(x, 10)) + rnorm(100, sd = 0.1)
    exact <- fit_to(y ~ spl(x), x, y)
    mixed <- fit_to(y ~ 0 + one + spl(x), x, y)
    expect_equal(fitted(mixed), fitted(exact), tolerance = 1e-6)
    expect_equal(logLik(mixed), logLik(exact), tolerance = 1e-6)
    expect_lt(sqrt(mean((fitted(fit_to(y ~ tpspl(x), x, y)) - sin(6 * pmin(x, 10)))^2)), 0.07)
  }
})

test_that("a huge lambda gives the polynomial, and a long gap is bridged", {
  withr::local_seed(1)
  x <- c(runif(60), runif(60, 9, 10))
  y <- sin(4 * x) + rnorm(120, sd = 0.1)
  for (lambda in c(1e30, 1e300, Inf)) {
    stiff <- fit_to(y ~ pspl(x, diff = 3, knots = 300, lambda = lambda), x, y)
    expect_equal(fitted(stiff), fitted(lm(y ~ x + I(x^2))))
  }
  fit <- fit_to(y ~ pspl(x, knots = 60), x, y)
  z <- hand_pspline(c(x, 5), 60)
  random <- component(fit, "pspl(x)") * tcrossprod(z)
  dense <- dense_mixed(y, cbind(1, x), random[-121, -121], diag(sigma(fit)^2, 120))
  middle <- sum(c(1, 5) * dense$coefficients) + drop(random[121, -121] %*% dense$projection %*% y)
  expect_equal(predict(fit, data.frame(x = 5))[[1]], middle, tolerance = 1e-6)
})

test_that("thousands of knots converge to the smoothing spline", {
  withr::local_seed(1)
  d <- data.frame(x = runif(50000))
  d$y <- sin(12 * d$x) + rnorm(50000, sd = 0.5)
  exact <- mixspline(y ~ spl(x), d)
  for (knots in c(1000, 10000)) {
    fit <- mixspline(y ~ pspl(x, knots = knots), d)
    expect_true(fit$converged)
    expect_lt(max(abs(fitted(fit) - fitted(exact))), 1e-3)
    expect_equal(as.numeric(logLik(fit)), as.numeric(logLik(exact)), tolerance = 1e-6)
  }
})

test_that("high orders on many uneven x give the same curve on both solvers", {
  withr::local_seed(1)
  x <- runif(3000)
  y <- sin(8 * x) + rnorm(3000, sd = 0.2)
  for (order in c(3, 4, 6, 8)) {
    exact <- mixspline(y ~ spl(x, order = order))
    expect_silent(mixed <- mixspline(y ~ 0 + one + spl(x, order = order), list(one = gl(1, 3000))))
    expect_lt(max(abs(fitted(mixed) - fitted(exact))), 1e-4)
    expect_lt(abs(logLik(mixed) - logLik(exact)), 0.01)
  }
})

test_that("a group with one row or one x is fitted by its mean", {
  d <- random_growth(2)[c("x", "y", "g")]
  lone <- data.frame(x = d$x[c(1, 2, 2)], y = c(7, 1, 1), g = c("row", "tie", "tie"))
  for (formula in c(y ~ g * spl(x), y ~ spl(x, by = g), y ~ g * x + spl(x))) {
    fit <- mixspline(formula, rbind(d, lone))
    expect_equal(tail(fitted(fit), 3), lone$y, ignore_attr = TRUE)
    expect_equal(sum(is.na(coef(fit))), 2)
    moved <- transform(lone, x = x + 1)
    expect_warning(elsewhere <- predict(fit, moved), class = "mixspline_warning")
    expect_true(all(is.na(elsewhere)))
  }
})

test_that("a common curve with a curve for each of 28 subjects equals dense algebra", {
  withr::local_seed(1)
  d <- data.frame(id = gl(28, 9), x = 1:9)
  d$y <- sin(d$x / 2) + rnorm(28)[d$id] * cos(d$x / 2) + rnorm(252, sd = 0.2)
  fit <- mixspline(y ~ id * spl(x), d)
  random <- tcrossprod(hand_spline(d$x)) *
    (component(fit, "spl(x)") + component(fit, "id:spl(x)") * outer(d$id, d$id, "=="))
  dense <- dense_mixed(d$y, model.matrix(~ id * x, d), random, diag(sigma(fit)^2, 252))
  expect_equal(as.numeric(logLik(fit)), dense$loglik)
  expect_equal(coef(fit), dense$coefficients)
})

test_that("models past a limit are refused", {
  withr::local_seed(1)
  d <- data.frame(y = rnorm(1e5), a = sample(15000, 1e5, TRUE), b = sample(15000, 1e5, TRUE))
  expect_error(mixspline(y ~ factor(a), d), "limit", class = "mixspline_error_limit")
  d <- rbind(d, transform(d, b = rev(b)), transform(d, a = sort(a)))
  expect_error(mixspline(y ~ (1 | a) + (1 | b), d), "fewer", class = "mixspline_error_limit")
})
