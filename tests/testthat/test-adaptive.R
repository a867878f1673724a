peaked <- function(n = 150, seed = 1) {
  set.seed(seed)
  d <- data.frame(x = sort(runif(n)), id = gl(10, 1, n))
  d$truth <- 2 * exp(-300 * (d$x - 0.4)^2)
  d$y <- d$truth + rnorm(n, sd = 0.15)
  d
}

# The waves at `at`, as the vignette on the algorithms defines them.
dense_waves <- function(x, at) {
  rank <- approx(quantile(unique(x), 0:8 / 8), 0:8 / 8, at)$y
  share <- (rank + (at - min(x)) / diff(range(x))) / 2
  outer(share, 1:24, function(u, j) cos(j * pi * u) / j)
}

# `covariance` gives that of the curve, for a lambda of one and the log weights of the penalty.
expect_laplace_mode <- function(fit, d, waves, covariance) {
  shapes <- fit$solver$parameters$shapes
  z <- shapes[1:24]
  spread <- shapes[[25]]
  variances <- variance_components(fit)$variance
  random <- function(z) variances[[1]] * covariance(drop(waves %*% z))
  dense <- function(z) dense_mixed(d$y, cbind(1, d$x), random(z), variances[[2]] * diag(nrow(d)))
  at <- dense(z)
  expect_equal(unname(fitted(fit)), at$fitted, tolerance = 1e-6)

  slope <- function(f, j) (f(replace(z, j, z[j] + 1e-3)) - f(replace(z, j, z[j] - 1e-3))) / 2e-3
  scores <- vapply(1:24, slope, 0, f = function(z) dense(z)$loglik)
  expect_lt(max(abs(scores - z / spread^2)), 2e-3)

  working <- vapply(1:24, function(j) drop(slope(random, j) %*% at$projection %*% d$y), d$y)
  information <- crossprod(working, at$projection %*% working) / 2
  laplace <- at$loglik - sum(z^2) / (2 * spread^2) -
    c(determinant(diag(24) + spread^2 * information)$modulus) / 2
  expect_lt(abs(c(logLik(fit)) - laplace), 0.02)
  # The spread is the root mean square of the waves under their posterior.
  posterior <- solve(information + diag(24) / spread^2)
  expect_equal(sqrt(mean(z^2 + diag(posterior))), spread, tolerance = 5e-3)
}

test_that("an adaptive P-spline is at the mode of its Laplace likelihood", {
  d <- peaked()
  fit <- mixspline(y ~ pspl(x, knots = 25, adaptive = TRUE), d)
  knots <- seq(min(d$x), max(d$x), length.out = 25)
  z <- hand_pspline(d$x, 25)
  expect_laplace_mode(fit, d, dense_waves(d$x, knots), function(g) z %*% (exp(-g) * t(z)))
  expect_equal(attr(logLik(fit), "df"), attr(logLik(update(fit, y ~ pspl(x))), "df") + 1)
})

test_that("an adaptive smoothing spline weights the integral over each interval", {
  d <- peaked()
  knots <- quantile(d$x, 0:19 / 19, names = FALSE)
  fit <- mixspline(y ~ spl(x, knots = knots, adaptive = TRUE), d)
  cardinal <- function(at, deriv) {
    vapply(1:20, function(k) splinefun(knots, diag(20)[, k], "natural")(at, deriv), at)
  }
  gaps <- diff(knots)
  middles <- knots[-1] - gaps / 2
  # The second derivative is straight in an interval, so two rows give the integral of its square.
  rows <- sqrt(gaps) * rbind(cardinal(middles, 2), diff(cardinal(knots, 2)) / sqrt(12))
  values <- cardinal(d$x, 0)[, -c(1, 20)]
  expect_laplace_mode(fit, d, dense_waves(d$x, middles), function(g) {
    values %*% solve(crossprod(exp(g / 2) * rows[, -c(1, 20)]), t(values))
  })
})

test_that("it gains on a peak, and is the plain fit on a sine", {
  d <- peaked(300)
  error <- function(fit) mean((fitted(fit) - d$truth)^2)
  plain <- mixspline(y ~ spl(x), d)
  adaptive <- mixspline(y ~ spl(x, adaptive = TRUE), d)
  expect_lt(error(adaptive), 0.6 * error(plain))
  expect_lt(anova(plain, adaptive)[2, "Pr(>Chisq)"], 1e-4)
  expect_equal(spline_test(adaptive)$statistic, spline_test(plain)$statistic, tolerance = 1e-3)

  d$y <- sin(2 * pi * d$x) + d$y - d$truth
  plain <- mixspline(y ~ pspl(x), d)
  adaptive <- mixspline(y ~ pspl(x, adaptive = TRUE), d)
  expect_equal(c(logLik(adaptive)), c(logLik(plain)))
  expect_equal(predict(adaptive, interval = "confidence"), predict(plain, interval = "confidence"),
    tolerance = 1e-5
  )
  expect_equal(anova(plain, adaptive)[2, "Pr(>Chisq)"], 1)
})

test_that("it depends neither on units, direction and order, nor on the fit before it", {
  d <- peaked()
  for (model in c(y ~ pspl(x, adaptive = TRUE), y ~ spl(x, knots = 150, adaptive = TRUE))) {
    fit <- mixspline(model, d)
    other <- mixspline(model, transform(d, x = 5e4 - 1e3 * x, y = 1e-4 * y + 3)[150:1, ])
    expect_equal(rev(1e4 * (fitted(other) - 3)), fitted(fit), tolerance = 1e-4)
  }
})

test_that("default knots stand in for one at every x", {
  d <- peaked(400)
  few <- mixspline(y ~ spl(x, adaptive = TRUE), d)
  all <- mixspline(y ~ spl(x, knots = 400, adaptive = TRUE), d)
  expect_lt(abs(logLik(few) - logLik(all)), 0.05)
  exact <- predict(all, se.fit = TRUE)
  expect_lt(max(abs(fitted(few) - exact$fit) / exact$se.fit), 0.1)
  expect_equal(predict(few, se.fit = TRUE)$se.fit, exact$se.fit, tolerance = 0.02)
})

test_that("the reported lambda reproduces the fit, and the plot shows the rest", {
  d <- peaked()
  fit <- mixspline(y ~ pspl(x, knots = 25, adaptive = TRUE), d)
  again <- mixspline(y ~ pspl(x, knots = 25, adaptive = TRUE, lambda = lambda_of(fit)), d)
  expect_equal(fitted(again), fitted(fit), tolerance = 1e-3)
  withr::local_pdf(NULL)
  drawn <- plot(fit, "smoothness")[[1]]$curve
  z <- fit$solver$parameters$shapes[1:24]
  expect_equal(log(drawn$fit), drop(dense_waves(d$x, drawn$x) %*% z))
})

test_that("it works beside other terms, errors and families", {
  d <- peaked(300)
  d$y <- d$y + rnorm(10, sd = 0.2)[d$id]
  d$count <- rpois(300, exp(1 + d$truth))
  d$g <- gl(2, 1, 300)
  gains <- function(curve, rest, ...) {
    fits <- lapply(c(FALSE, TRUE), function(adaptive) {
      curve$adaptive <- adaptive
      model <- as.formula(do.call(substitute, list(rest, list(f = curve))))
      expect_no_warning(mixspline(model, d, ...))
    })
    expect_gt(logLik(fits[[2]]) - logLik(fits[[1]]), 3)
    expect_true(all(is.finite(predict(fits[[2]], interval = "simultaneous"))))
  }
  gains(quote(spl(x)), y ~ f + (1 | id))
  gains(quote(spl(x, by = g)), y ~ g + f)
  gains(quote(spl(x, period = 1)), y ~ f)
  gains(quote(pspl(x, period = 1)), y ~ f, residual = ar1())
  gains(quote(spl(x, df = 12)), y ~ f)
  gains(quote(spl(x)), count ~ f, family = poisson())
  both <- mixspline(cbind(y, count) ~ pspl(x, knots = 30, adaptive = TRUE), d)
  alone <- mixspline(count ~ pspl(x, knots = 30, adaptive = TRUE), d)
  expect_equal(fitted(both[[2]]), fitted(alone), tolerance = 1e-4)
})

test_that("what cannot adapt is refused", {
  d <- transform(peaked(), z = runif(150))
  expect_refused(spl(x, adaptive = "yes"), "TRUE or FALSE")
  expect_refused(pspl(x, adaptive = TRUE, lambda = Inf), "no smoothness to vary")
  expect_refused(mixspline(y ~ pspl(x, adaptive = TRUE):pspl(z), d), "margin of a surface")
  expect_refused(plot(mixspline(y ~ spl(x), d), "smoothness"), "adaptive = TRUE")
})

test_that("a peak that a constant lambda passes over is found", {
  set.seed(1)
  d <- data.frame(x = seq(0, 1, length.out = 200))
  d$y <- 3 * exp(-((d$x - 0.5) / 0.005)^2) + rnorm(200, sd = 0.1)
  given <- mixspline(y ~ spl(x, adaptive = TRUE, lambda = 0.01), d)
  for (model in c(y ~ spl(x, adaptive = TRUE), y ~ pspl(x, adaptive = TRUE))) {
    fit <- mixspline(model, d)
    expect_gt(logLik(fit), logLik(given) - 1)
    expect_gt(max(fitted(fit)), 0.9 * max(d$y))
  }
  expect_output(print(fit), "lambda of pspl\\(x\\) varies")

  long <- data.frame(x = runif(5000))
  long$y <- sin(3 * long$x) + exp(-((long$x - 0.3) / 0.002)^2) + rnorm(5000, sd = 0.2)
  top <- predict(mixspline(y ~ spl(x, adaptive = TRUE), long), data.frame(x = 0.3))
  expect_gt(top, sin(0.9) + 0.7)
})

test_that("a P-spline gets the knots that its roughest part needs, or is refused", {
  fit <- function(model) logLik(mixspline(model, MASS::GAGurine))
  expect_gt(fit(GAG ~ pspl(Age, adaptive = TRUE)), fit(GAG ~ spl(Age, adaptive = TRUE)) - 2)
  expect_error(mixspline(brain ~ pspl(body, adaptive = TRUE), MASS::mammals), "Write `spl",
    class = "mixspline_error_limit"
  )
})

test_that("a stretch without noise, or a straight line, needs no special care", {
  pulse <- data.frame(x = 1:60, y = c(rep(0, 25), 1, 5, 20, 60, 30, 8, 2, 1, rep(0, 27)))
  fit <- expect_no_warning(mixspline(y ~ spl(x, adaptive = TRUE), pulse))
  expect_equal(unname(fitted(fit)), pulse$y, tolerance = 1e-5)
  d <- peaked()
  expect_same_loglik(mixspline(y ~ spl(x, df = 2, adaptive = TRUE), d), mixspline(y ~ x, d))
})

test_that("groups of adaptive curves are tested, and curvature has an honest band", {
  d <- transform(peaked(300), g = gl(2, 1, 300))
  one <- mixspline(y ~ spl(x, adaptive = TRUE), d)
  test <- anova(one, mixspline(y ~ g * spl(x, adaptive = TRUE), d))
  expect_match(attr(test, "heading")[[1]], "share a curve")
  at <- seq(0.3, 0.5, by = 0.01)
  curvature <- 2 * exp(-300 * (at - 0.4)^2) * ((600 * (at - 0.4))^2 - 600)
  band <- predict(one, data.frame(x = at), deriv = 2, interval = "confidence")
  expect_gt(mean(band[, "lwr"] < curvature & curvature < band[, "upr"]), 0.9)
})
