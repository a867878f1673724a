# Few ties stay rows of the filter, and many are pooled. Order 2 alone has its own filter.
designs <- expand.grid(
  order = 1:3, step = c(1e-9, 0.05, 0.4), weighted = c(FALSE, TRUE), covariate = c(FALSE, TRUE)
)

for (design in split(designs, seq_len(nrow(designs)))) {
  test_that(paste("the smoother agrees with dense algebra:", toString(design)), {
    d <- noisy_wave(40, seed = 1)
    d$x <- round(d$x / design$step) * design$step
    if (!design$weighted) d$w <- 1
    order <- design$order
    formula <- if (design$covariate) y ~ spl(x, order = order) + z else y ~ spl(x, order = order)
    fit <- mixspline(formula, d, weights = if (design$weighted) w)
    dense_at <- function(lambda) {
      dense_spline(d$x, d$y, d$w, order, lambda, if (design$covariate) d$z)
    }
    dense <- dense_at(lambda_of(fit))
    expect_equal(
      list(sigma(fit), loglik_of(fit), fitted(fit), hatvalues(fit), coef(fit), vcov(fit)),
      dense[c("sigma", "loglik", "fitted", "leverages", "coefficients", "covariance")],
      ignore_attr = TRUE, tolerance = 1e-8
    )
    expect_equal(variance_components(fit)$std.error, dense$errors, tolerance = 1e-6)
    for (factor in c(0.999, 1.001)) {
      expect_lt(dense_at(factor * lambda_of(fit))$loglik, dense$loglik)
    }

    new <- data.frame(x = c(4.5, 0.6, d$x[[3]], 2.345, 0.9), z = 0)
    for (deriv in seq_len(order) - 1) {
      found <- predict(fit, new, deriv = deriv, se.fit = TRUE)[1:2]
      expect_equal(found, dense$predict(new$x, deriv), ignore_attr = TRUE, tolerance = 1e-7)
    }
  })
}

test_that("lambda = Inf is least squares, with aliased covariates dropped as lm() drops them", {
  d <- noisy_wave(30, seed = 2)
  d <- transform(d, line = 2 * x + 1, twice = 2 * z - x, other = cos(z))
  fit <- mixspline(y ~ spl(x, lambda = Inf) + line + z + twice + other, d, weights = w)
  peer <- lm(y ~ x + line + z + twice + other, d, weights = w)
  expect_equal(coef(fit), coef(peer))
  expect_equal(vcov(fit), vcov(peer))
  expect_equal(fitted(fit), fitted(peer))
  expect_equal(loglik_of(fit), as.numeric(logLik(peer, REML = TRUE)))
})

test_that("lambda = 0 is the natural interpolating spline, with all its derivatives", {
  d <- noisy_wave(15, seed = 3)
  fit <- smoothing_spline(d$x, d$y, lambda = 0)
  peer <- splinefun(d$x, d$y, "natural")
  new <- c(0, 5, seq(1.3, 3.7, by = 0.2), sort(d$x)[[5]] - 1e-9)
  for (deriv in 0:3) {
    expect_equal(predict(fit, new, deriv = deriv), peer(new, deriv), ignore_attr = TRUE)
  }
  expect_identical(sigma(fit), 0)
  expect_equal(loglik_of(fit), loglik_of(smoothing_spline(d$x, d$y, lambda = 1e-18)))
})

test_that("each derivative is the slope of the one before", {
  d <- noisy_wave(25, seed = 4)
  knots <- sort(d$x)
  new <- (knots[-1] + knots[-25]) / 2
  for (order in 1:5) {
    fit <- smoothing_spline(d$x, d$y, order = order, df = order + 4)
    for (deriv in seq_len(2 * order - 1)) {
      below <- function(step) predict(fit, new + step, deriv = deriv - 1)
      expect_equal(predict(fit, new, deriv = deriv), (below(1e-5) - below(-1e-5)) / 2e-5,
        tolerance = 1e-6
      )
    }
  }
})
