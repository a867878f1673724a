width <- function(band) unname(band[, "upr"] - band[, "lwr"])

test_that("a correlation is averaged jointly with the curve that could stand in for it", {
  t <- 1:50
  basis <- as_mixed(t, natural_basis(t), derivative_penalty(2))
  for (seed in c(3L, 5L)) {
    truth <- sin(2 * pi * t / 50)
    y <- truth + withr::with_seed(seed, c(arima.sim(list(ar = 0.8), 50L, sd = 0.3)))
    band <- predict(mixspline(y ~ spl(t), residual = ar1(~t)), interval = "confidence")
    expect_gte(mean(band[, "lwr"] < truth & truth < band[, "upr"]), 0.75)

    # Dense algebra on a grid, with priors flat in phi and in the degrees of freedom.
    total <- error <- 0
    for (phi in seq(-0.49, 0.99, by = 0.02)) {
      root <- t(chol(phi^abs(outer(t, t, "-"))))
      fixed <- qr(forwardsolve(root, basis$X))
      contrasts <- qr.Q(fixed, complete = TRUE)[, -(1:2)]
      spectrum <- svd(crossprod(contrasts, forwardsolve(root, basis$Z)))
      z <- drop(crossprod(contrasts %*% spectrum$u, forwardsolve(root, y)))
      back <- root %*% contrasts %*% spectrum$u
      left <- 1 / (1 + outer(spectrum$d^2, exp(seq(-18, 6, by = 0.5))))
      squares <- colSums(z^2 * left)
      weights <- colSums(left * (1 - left)) * exp(colSums(log(left)) / 2 - 24 * log(squares)) /
        prod(diag(root), abs(diag(fixed$qr)))
      own <- (1 - back^2 %*% left) * rep(squares / 48, each = 50L) +
        (y - back %*% (z * left) - band[, "fit"])^2
      total <- total + sum(weights)
      error <- error + drop(own %*% weights)
    }
    # The variance has a long tail towards phi = 1, which three nodes follow only roughly.
    expect_equal(width(band), 4 * sqrt(error / total), tolerance = 0.25)
  }
})

test_that("a correlation that has run to one leaves a standard error that the interval bears out", {
  fit <- mixspline(y ~ spl(t), data.frame(y = log(c(lynx)), t = 1:114), residual = ar1())
  expect_gt(fit$phi$estimate, 0.99)
  band <- predict(fit, 50, interval = "confidence")
  expect_equal(width(band), 4 * unname(predict(fit, 50, se.fit = TRUE)$se.fit), tolerance = 0.03)
})

test_that("six rows do not prove a variance of zero, whichever level comes first", {
  d <- withr::with_seed(10L, {
    transform(data.frame(g = gl(4L, 6L), x = runif(24L)), y = sin(2 * pi * x) + rnorm(24L, 0, 0.5))
  })
  fit <- mixspline(y ~ g + spl(x), d, residual = independent(~g))
  expect_identical(min(fit$components$variance), 0)
  expect_gt(min(width(predict(fit, d, interval = "prediction"))), 1)
  band <- predict(fit, d, interval = "confidence")
  expect_gt(min(width(band)), 0.3)
  reversed <- update(fit, data = transform(d, g = factor(g, 4:1)))
  expect_equal(predict(reversed, d, interval = "confidence"), band, tolerance = 0.01)
})

test_that("without curves, intervals are Welch's and those of the strata", {
  d <- withr::with_seed(1L, data.frame(g = gl(3L, 6L), y = rnorm(18L, sd = rep(1:3, each = 6L))))
  band <- predict(
    mixspline(y ~ g, d, residual = independent(~g)), d[c(1L, 7L, 13L), ], interval = "confidence"
  )
  expected <- vapply(split(d$y, d$g), function(y) diff(t.test(y, conf.level = 0.95)$conf.int), 0)
  expect_equal(width(band), unname(expected), tolerance = 1e-4)
})

test_that("every kind of curve is as unsure beyond the data as the smoothing spline", {
  d <- withr::with_seed(7L, {
    transform(data.frame(x = 1:300 / 300), y = sin(6 * x) + rnorm(300L, 0, 0.1))
  })
  knots <- seq(0, 1, length.out = 30L)
  for (deriv in 0:1) {
    widths <- function(formula) {
      width(predict(mixspline(formula, d), c(-0.5, 1.2, 2), deriv, interval = "confidence"))
    }
    exact <- widths(y ~ spl(x))
    for (formula in c(
      y ~ pspl(x), y ~ spl(x, knots = 30), y ~ tpspl(x),
      y ~ lspl(x, linear_operator(c(0, 0)), knots = 30),
      y ~ genspl(x, bspline_basis(knots), difference_penalty(2))
    )) {
      expect_equal(widths(formula), exact, tolerance = 0.1)
    }
  }
})

test_that("a derivative that a process lacks keeps the spread of its prior beyond the data", {
  for (formula in c(accel ~ spl(times), accel ~ pspl(times), accel ~ spl(times, knots = 20))) {
    fit <- mixspline(formula, MASS::mcycle)
    for (deriv in 2:3) {
      x <- c(30, seq(62, 120, 0.5), -500)
      found <- predict(fit, x, deriv, se.fit = TRUE, interval = "simultaneous")
      expect_true(all(abs(log2(found$se.fit / found$se.fit[[1L]])) < 1.5, is.finite(found$fit)))
    }
  }
  # The second derivative of a P-spline at a knot is a second difference of its coefficients.
  fit <- mixspline(accel ~ pspl(times, knots = 24), MASS::mcycle)
  expect_equal(
    unname(predict(fit, 200, deriv = 2, se.fit = TRUE)$se.fit),
    sqrt(fit$components$variance[[1L]]) / 2.4^2
  )
  line <- mixspline(accel ~ pspl(times, lambda = Inf), MASS::mcycle)
  expect_equal(unname(predict(line, 200, deriv = 2, se.fit = TRUE)$se.fit), 0)
})

test_that("terms have the standard errors of lm(), and can be chosen", {
  d <- transform(mtcars, cyl = factor(cyl))
  for (formula in c(mpg ~ cyl * wt + poly(hp, 2), mpg ~ 0 + cyl + wt)) {
    for (new in list(d, d[1:3, ])) {
      expected <- predict(lm(formula, d), new, type = "terms", se.fit = TRUE)
      found <- predict(mixspline(formula, d), new, type = "terms", se.fit = TRUE)
      expect_equal(found[c("fit", "se.fit")], expected[c("fit", "se.fit")])
    }
  }
  fit <- mixspline(mpg ~ cyl + spl(wt), d)
  all <- predict(fit, type = "terms", se.fit = TRUE)
  one <- predict(fit, type = "terms", terms = "spl(wt)", se.fit = TRUE)
  expect_equal(one$se.fit, all$se.fit[, 2L, drop = FALSE])
  expect_equal(c(predict(fit, type = "terms", terms = 1)), unname(all$fit[, 1L]))
  expect_error(predict(fit, type = "terms", terms = "z"), "spl(wt)", fixed = TRUE)
  expect_error(predict(fit, terms = "cyl"), "type", class = "mixspline_error")
})

test_that("curves, random terms and effects have the errors of the mixed-model equations", {
  d <- transform(as.data.frame(ChickWeight)[1:340, ], Diet = factor(Diet), Chick = factor(c(Chick)))
  d$Chick <- factor(as.character(d$Chick))
  knots <- c(0, 7, 14, 21)
  fit <- mixspline(weight ~ Diet * tpspl(Time, knots = knots, lambda = 20) + (Time | Chick), d)
  z <- as_mixed(d$Time, power_basis(knots, 1), ridge_penalty())$Z
  chicks <- model.matrix(~ 0 + Chick, d)
  levels <- ncol(chicks)
  columns <- cbind(
    model.matrix(~ Diet * Time, d), z, z * (d$Diet == "1"), z * (d$Diet == "2"),
    chicks[, rep(seq_len(levels), each = 2L)] * cbind(1, d$Time)[, rep(1:2, levels)]
  )
  prior <- diag(rep(c(0, 20, 0), c(4L, 6L, 2L * levels)))
  own <- 10L + seq_len(2L * levels)
  prior[own, own] <- diag(levels) %x% solve(VarCorr(fit)$Chick[, ] / sigma(fit)^2)
  covariance <- sigma(fit)^2 * solve(crossprod(columns) + prior)
  errors <- function(at, centre) {
    x <- scale(columns[, at, drop = FALSE], centre, FALSE)
    unname(sqrt(rowSums((x %*% covariance[at, at]) * x)))
  }
  expected <- cbind(errors(2L, TRUE), errors(c(3L, 5:6), TRUE), errors(c(4L, 7:10), TRUE))
  found <- predict(fit, type = "terms", se.fit = TRUE)$se.fit
  expect_equal(unname(found), cbind(expected, errors(own, FALSE)), tolerance = 1e-6)

  effects <- ranef(fit, condVar = TRUE)
  blocks <- vapply(seq_len(levels), function(i) {
    unname(covariance[8L + 2L * i + 1:2, 8L + 2L * i + 1:2])
  }, diag(2))
  expect_equal(attr(effects$Chick, "postVar"), blocks, tolerance = 1e-6)
  expect_equal(as.data.frame(effects)$condsd, sqrt(c(blocks[1L, 1L, ], blocks[2L, 2L, ])))
  table <- generics::tidy(fit, "ran_vals", conf.int = TRUE)
  expect_equal(table$conf.high - table$estimate, qnorm(0.975) * as.data.frame(effects)$condsd)
  apart <- ranef(mixspline(weight ~ Time + (Time || Chick), d), condVar = TRUE)
  expect_named(attr(apart$Chick, "postVar"), c("(Intercept)", "Time"))
})

# Twice the fall in the restricted log-likelihood, minimised over `start`, by dense algebra.
dense_profile <- function(fit, covariance, start) {
  x <- model.matrix(fit)
  y <- fit$model[[1L]]
  deviance <- function(free) {
    root <- chol(covariance(free))
    qr <- qr(backsolve(root, x, transpose = TRUE))
    2 * sum(log(c(diag(root), abs(diag(qr$qr))))) + (nrow(x) - ncol(x)) * log(2 * pi) +
      sum(qr.resid(qr, backsolve(root, y, transpose = TRUE))^2)
  }
  nlminb(start, deviance)$objective + 2 * fit$loglik
}

test_that("variances and correlations have the limits of the restricted likelihood's profile", {
  cutoff <- qchisq(0.9, 1)
  line <- mixspline(dist ~ speed, cars)
  ratios <- sigma(line)^2 / c(confint(line, "variances", 0.9))
  expect_equal(48 * (ratios - 1 - log(ratios)), rep(cutoff, 2L), tolerance = 1e-4)

  d <- as.data.frame(nlme::Orthodont)[1:64, ]
  fit <- mixspline(distance ~ age + (age | Subject), d)
  limits <- confint(fit, "variances", 0.9)
  expect_identical(dimnames(limits), list(
    c("Subject", "Subject:age", "Residual", "Subject with Subject:age"), c("5 %", "95 %")
  ))
  same <- outer(d$Subject, d$Subject, "==")
  z <- cbind(1, d$age)
  slopes <- function(a, b, rho, residual) {
    effects <- outer(c(a, b), c(a, b)) * (rho + diag(1 - rho, 2L))
    same * z %*% effects %*% t(z) + diag(residual, 64L)
  }
  rises <- c(
    dense_profile(fit, \(p) slopes(p[1], sqrt(limits[2L, 2L]), sin(p[2]), exp(p[3])), c(4, -1, 1)),
    dense_profile(fit, \(p) slopes(p[1], p[2], sin(p[3]), limits[3L, 1L]), c(4, 0.2, -1))
  )
  expect_equal(rises, rep(cutoff, 2L), tolerance = 1e-3)
  expect_identical(limits[2L, 1L], 0)

  t <- 1:48
  fit <- mixspline(lh ~ spl(t), data.frame(lh = c(lh), t), residual = ar1(~t))
  limits <- confint(fit, "variances", 0.9)
  curve <- tcrossprod(as_mixed(t, natural_basis(t), derivative_penalty(2))$Z)
  lags <- abs(outer(t, t, "-"))
  series <- function(variance, residual, phi) variance * curve + residual * phi^lags
  rises <- c(
    dense_profile(fit, \(p) series(limits[1L, 2L], exp(p[1]), tanh(p[2])), c(-1, 0.5)),
    dense_profile(fit, \(p) series(exp(p[1]), exp(p[2]), limits[3L, 1L]), c(-9, -1))
  )
  expect_equal(rises, rep(cutoff, 2L), tolerance = 1e-3)
  expect_identical(limits[1L, 1L], 0)
})

test_that("profile limits serve both solvers, levels of variance and a given smoothness", {
  smoother <- mixspline(accel ~ spl(times), MASS::mcycle)
  mixed <- mixspline(accel ~ spl(times, knots = unique(MASS::mcycle$times)), MASS::mcycle)
  expect_equal(confint(smoother, "variances"), confint(mixed, "variances"), tolerance = 1e-3)
  given <- confint(mixspline(accel ~ spl(times, df = 8), MASS::mcycle), "variances")
  expect_identical(unname(is.na(given[, 1L])), c(TRUE, FALSE))
  fit <- mixspline(weight ~ group, PlantGrowth, residual = independent(~group))
  limits <- confint(fit, "variances")
  expect_identical(rownames(limits), variance_components(fit)$term)
  ratios <- unname(variance_components(fit)$variance / limits)
  expect_equal(9 * (ratios - 1 - log(ratios)), matrix(qchisq(0.95, 1), 4L, 2L), tolerance = 1e-3)
  expect_equal(generics::tidy(fit, "ran_pars", conf.int = TRUE)$conf.low, unname(limits[, 1L]))
})

test_that("the band of a derivative that the process lacks does not ripple between knots", {
  fit <- mixspline(accel ~ spl(times), MASS::mcycle)
  width <- function(x) {
    band <- predict(fit, x, deriv = 2, interval = "confidence")
    band[, "upr"] - band[, "fit"]
  }
  beyond <- width(c(seq(-40, -2, by = 0.3), seq(62, 100, by = 0.3)))
  expect_lt(max(abs(beyond / width(200) - 1)), 0.12)
  expect_lt(max(abs(diff(log(width(seq(3, 57, by = 0.25)))))), 0.2)
})

test_that("a second derivative has a standard error beside random curves at few x", {
  fit <- mixspline(circumference ~ spl(age) + (spl(age) | Tree), Orange)
  natural <- natural_basis(unique(Orange$age))
  same <- update(fit, . ~ spl(age) + (genspl(age, natural, derivative_penalty()) | Tree))
  errors <- function(fit, ...) predict(fit, Orange[2:6, ], deriv = 2, se.fit = TRUE, ...)$se.fit
  expect_equal(errors(fit, re.form = NA), errors(same, re.form = NA), tolerance = 1e-3)
  expect_equal(errors(fit), errors(same), tolerance = 1e-3)
})
