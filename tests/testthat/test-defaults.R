# With default arguments a formula means one model, fitted at its maximum.

loglik_of <- function(...) as.numeric(logLik(mixspline(...)))

test_that("default knots match one at every x, and no lambda or nested model beats the fit", {
  rows <- c(
    alone = 3000, blocks = 1500, subjects = 500, additive = 150, groups = 450, separate = 450,
    correlated = 300, random = 45
  )
  for (i in seq_along(rows)) {
    # Steps of six change both the kind of x and the signal.
    for (seed in i + 6L * 0:2) {
      d <- random_trial(seed, rows[[i]])
      errors <- default_errors(names(rows)[[i]], d)
      errors[["loglik"]] <- abs(errors[["loglik"]])
      expect_true(
        all(errors <= default_bounds),
        label = paste(names(rows)[[i]], attr(d, "label"), toString(signif(errors, 2)))
      )
    }
  }
})

test_that("a random effect of pure noise gains nothing from a change of knots", {
  withr::local_seed(1)
  d <- data.frame(x = rlnorm(2000), id = factor(sample(500, 2000, TRUE)))
  d$y <- log(d$x + 0.1) + rnorm(2000, 0, 0.3)
  for (order in c(2, 4)) {
    large <- mixspline(y ~ spl(x, order = order) + (1 | id), d)
    gain <- as.numeric(logLik(large)) - loglik_of(y ~ spl(x, order = order), d)
    expect_gt(gain, -0.05)
    expect_lt(gain, if (variance_components(large)$variance[[2]] == 0) 0.05 else 1.5)
  }
})

test_that("a short cycle survives beside subjects", {
  withr::local_seed(1)
  d <- data.frame(day = runif(8000, 0, 700), id = factor(sample(400, 8000, TRUE)))
  d$y <- sin(2 * pi * d$day / 7) + rnorm(400)[d$id] + rnorm(8000, 0, 0.3)
  expect_equal(sigma(mixspline(y ~ spl(day) + (1 | id), d)), 0.3, tolerance = 0.03)
  expect_equal(sigma(mixspline(y ~ pspl(day) + (1 | id), d)), 0.3, tolerance = 0.03)
})

test_that("the smoother finds a cycle that is finer than its bins, on top of a trend", {
  withr::local_seed(1)
  x <- rexp(1e5) * 1e5 / 3
  y <- 3 * sin(2 * pi * x / 1e5) + 0.8 * sin(2 * pi * x / 12) + rnorm(1e5, 0, 0.3)
  expect_gte(loglik_of(y ~ spl(x)), loglik_of(y ~ spl(x, lambda = 1)))
})

test_that("one far x does not flatten pspl(), or has it refused", {
  withr::local_seed(1)
  x <- c(runif(499, 0, 10), 999)
  y <- sin(2 * x) * (x < 11) + rnorm(500, 0, 0.2)
  expect_equal(sigma(mixspline(y ~ pspl(x))), 0.2, tolerance = 0.1)
  x[[500]] <- 1e7
  expect_error(mixspline(y ~ pspl(x)), "spl()", fixed = TRUE, class = "mixspline_error_limit")
})

test_that("order 3 is right beside a far x, and refused where it cannot be", {
  withr::local_seed(1)
  d <- data.frame(x = c(runif(99), 1000), g = gl(2, 1, 100))
  d$y <- sin(6 * pmin(d$x, 1)) + rnorm(100, 0, 0.2)
  gain <- loglik_of(y ~ spl(x, order = 3) + (1 | g), d) - loglik_of(y ~ spl(x, order = 3), d)
  expect_gt(gain, -0.05)
  expect_lt(gain, 1.5)
  d$x[[100]] <- 1e9
  expect_error(mixspline(y ~ spl(x, order = 3) + (1 | g), d), "`x`", class = "mixspline_error")
})

test_that("Verbyla's model for growth is no worse than one inside it", {
  d <- as.data.frame(nlme::BodyWeight)
  small <- weight ~ Diet * Time + spl(Time) + (1 | Time) + (1 | Diet:Time) + (spl(Time) | Rat)
  large <- weight ~ Diet * spl(Time) + (1 | Time) + (1 | Diet:Time) + (spl(Time) | Rat)
  expect_gte(loglik_of(large, d), loglik_of(small, d) - 1e-6)
})

test_that("a curve of a covariate goes with errors in time, on many rows", {
  withr::local_seed(1)
  d <- data.frame(x = runif(1e4), t = 1:1e4)
  d$y <- sin(6 * d$x) + c(arima.sim(list(ar = 0.6), 1e4, sd = 0.3))
  fit <- mixspline(y ~ spl(x), d, residual = ar1(~t))
  expect_equal(attr(variance_components(fit), "correlations")$correlation, 0.6, tolerance = 0.05)
})

test_that("many groups under `by` have the variances that each would have alone", {
  withr::local_seed(2)
  d <- data.frame(g = gl(40, 30), x = rep(1:30, 40))
  d$y <- sin(d$x / 5 + rnorm(40)[d$g]) * runif(40, 0, 2)[d$g] + rnorm(1200, 0, 0.3)
  fit <- mixspline(y ~ spl(x, by = g), d)
  # Given the common residual variance, the likelihood is a product over the groups.
  kernel <- outer(1:30, 1:30, function(s, t) pmin(s, t)^2 * (3 * pmax(s, t) - pmin(s, t)) / 6)
  contrasts <- qr.Q(qr(cbind(1, 1:30)), complete = TRUE)[, -(1:2)]
  spectrum <- eigen(crossprod(contrasts, kernel %*% contrasts), symmetric = TRUE)
  variances <- variance_components(fit)$variance[1:40]
  for (level in 1:40) {
    z <- crossprod(contrasts %*% spectrum$vectors, d$y[d$g == level])
    deviance <- function(variance) {
      v <- sigma(fit)^2 + variance * spectrum$values
      sum(log(v) + z^2 / v)
    }
    best <- min(vapply(c(0, 10^seq(-8, 1, by = 0.01)), deviance, 0))
    expect_lt(deviance(variances[[level]]), best + 1e-4)
  }
})

test_that("wide crossed factors agree with lme4", {
  withr::local_seed(3)
  d <- data.frame(x = runif(4000), a = sample(300, 4000, TRUE), b = sample(150, 4000, TRUE))
  d$y <- d$x + rnorm(300, sd = 0.4)[d$a] + rnorm(150, sd = 0.6)[d$b] + rnorm(4000)
  fit <- mixspline(y ~ x + (1 | a) + (1 | b), d)
  peer <- lme4::lmer(y ~ x + (1 | a) + (1 | b), d)
  expect_equal(as.numeric(logLik(fit)), as.numeric(logLik(peer)), tolerance = 1e-8)
  expect_equal(unname(fitted(fit)), unname(fitted(peer)), tolerance = 1e-4)
  expect_equal(unname(hatvalues(fit)), unname(hatvalues(peer)), tolerance = 1e-4)
})

test_that("default knots of an L-spline match one at every x", {
  d <- MASS::Boston[seq(1, 506, by = 3), ]
  fit <- mixspline(medv ~ lspl(lstat, harmonics(100)) + spl(rm), d)
  full <- medv ~ lspl(lstat, harmonics(100), knots = every_x(d$lstat)) +
    spl(rm, knots = every_x(d$rm))
  expect_lt(length(fit$design$curves[[1L]]$spec$knots), length(every_x(d$lstat)))
  expect_lt(abs(as.numeric(logLik(fit)) - loglik_of(full, d)), 0.05)
})

test_that("curves of variables that are all constant within towns find their best shares", {
  expect_gte(
    loglik_of(dis ~ spl(zn) + spl(tax) + spl(ptratio), MASS::Boston),
    loglik_of(dis ~ zn + spl(tax) + spl(ptratio), MASS::Boston)
  )
})

test_that("a few identical rows do not draw the fit to interpolation", {
  d <- MASS::Cars93
  fit <- mixspline(EngineSize ~ spl(Weight, knots = every_x(d$Weight)) + spl(RPM) +
    spl(Horsepower, knots = every_x(d$Horsepower)), d)
  expect_gt(sigma(fit), 0.5 * sigma(lm(EngineSize ~ Weight + RPM + Horsepower, d)))
})

test_that("default knots match one at every x under a given df", {
  d <- MASS::Boston
  for (df in c(15, 60)) {
    full <- medv ~ spl(lstat, df = df, knots = every_x(d$lstat)) + spl(rm, knots = every_x(d$rm))
    expect_lt(abs(loglik_of(medv ~ spl(lstat, df = df) + spl(rm), d) - loglik_of(full, d)), 0.05)
  }
})

test_that("maxima at which several curves change together are found", {
  boston <- MASS::Boston
  at_least <- function(fit, given) expect_gt(logLik(fit), logLik(given) - 0.05)
  # Uneven weights make both curves rough, though neither gains by that alone.
  at_least(
    mixspline(medv ~ spl(lstat) + spl(rm), boston, weights = crim),
    mixspline(medv ~ spl(lstat) + spl(rm, lambda = 2e-6), boston, weights = crim)
  )
  # Towns share their values of all three variables, so the curves can trade their detail.
  at_least(
    fit_default(dis ~ s(ptratio) + s(indus) + s(zn), boston, knots = every_x),
    fit_default(dis ~ s(ptratio) + s(indus) + s(zn), boston, knots = every_x, lambda = 2e-5)
  )
  towns <- boston[seq(1, nrow(boston), by = 2), ]
  for (formula in c(dis ~ s(indus) + s(medv), zn ~ s(tax) + s(rm), ptratio ~ s(nox) + s(tax))) {
    at_least(fit_default(formula, towns), fit_default(formula, towns, knots = every_x))
  }
})

test_that("random curves with far fewer rows than knots equal dense algebra", {
  withr::local_seed(3)
  d <- data.frame(id = factor(rep(1:12, c(1, 2, rep(7, 10)))), x = runif(73))
  d$x[5] <- d$x[4]
  d$y <- sin(5 * d$x) + rnorm(12)[d$id] * sin(9 * d$x) + rnorm(12)[d$id] + rnorm(73, sd = 0.1)
  fit <- fit_default(y ~ s(x) + (s(x) | id), d, knots = every_x)
  z <- hand_spline(d$x)
  variances <- variance_components(fit)$variance
  expect_gt(variances[[4]], 0)
  random <- slope_covariance(fit, "id", "x", d$x, d$id) +
    tcrossprod(z) * (variances[[1]] + variances[[4]] * outer(d$id, d$id, "=="))
  dense <- dense_mixed(d$y, cbind(1, d$x), random, diag(sigma(fit)^2, nrow(d)))
  expect_lt(abs(as.numeric(logLik(fit)) - dense$loglik), 1e-6)
  expect_equal(fitted(fit), dense$fitted, ignore_attr = TRUE, tolerance = 1e-7)
  expect_equal(hatvalues(fit), dense$leverages, ignore_attr = TRUE, tolerance = 1e-7)

  # Away from its own rows, a subject's curve keeps the variance that they say nothing about.
  new <- data.frame(id = "1", x = d$x[[30]])
  padded <- c(d$id == "1", TRUE)
  z <- rbind(z, z[30, ])
  prior <- slope_covariance(fit, "id", "x", c(d$x, new$x), c(as.character(d$id), "1")) +
    variances[[1]] * tcrossprod(z)
  cross <- prior[74, ] + variances[[4]] * padded * drop(z %*% z[74, ])
  line <- cbind(1, d$x)
  bordered <- rbind(cbind(random + diag(sigma(fit)^2, 73), line), cbind(t(line), diag(0, 2)))
  target <- c(cross[-74], 1, new$x)
  expect_equal(
    predict(fit, new, se.fit = TRUE)$se.fit^2, cross[[74]] - sum(target * solve(bordered, target)),
    ignore_attr = TRUE, tolerance = 1e-6
  )
})

test_that("a random curve does not hide the detail that another curve would take", {
  fit <- mixspline(cach ~ spl(estperf) + perf + (spl(perf) | chmin), MASS::cpus)
  nested <- mixspline(cach ~ spl(estperf) + perf + (perf | chmin), MASS::cpus)
  expect_gt(logLik(fit), logLik(nested) - 0.05)
})

test_that("a given df holds beside variances that REML estimates", {
  fit <- mixspline(cach ~ spl(perf, df = 15) + spl(estperf) + (spl(perf) | chmin), MASS::cpus)
  components <- variance_components(fit)
  expect_equal(components$edf[[1]], 15, tolerance = 1e-6)
  given <- mixspline(
    cach ~ spl(perf, lambda = components$lambda[[1]]) + spl(estperf) + (spl(perf) | chmin),
    MASS::cpus
  )
  expect_lt(abs(logLik(fit) - logLik(given)), 0.05)
})

test_that("a round that starts at its maximum has converged", {
  expect_no_warning(fit_default(y ~ s(x) + (1 | id), random_trial(8, 1000), lambda = 0.004212505))
})
