# The dispersion, `theta` and `df`: their search, their uncertainty, and a process beside them.

test_that("Student's t does not follow outliers that lie together", {
  d <- withr::with_seed(1L, data.frame(x = sort(runif(60L)), e = rnorm(60L, sd = 0.3)))
  truth <- sin(2 * pi * d$x)
  for (rows in list(c(1L, 2L, 57L), c(7L, 8L, 43L), c(17L, 18L, 48L), c(30L, 59L, 60L))) {
    d$y <- truth + d$e + 6 * (1:60 %in% rows)
    for (formula in c(y ~ spl(x), y ~ pspl(x))) {
      expect_lt(max(abs(fitted(mixspline(formula, d, family = student_t())) - truth)), 0.6)
    }
    given <- mixspline(y ~ spl(x, df = 6), d, family = student_t())
    expect_gt(logLik(update(given, y ~ spl(x))) - logLik(given), -1e-3)
  }
})

test_that("a quasi-likelihood that is greatest at interpolation gets there", {
  d <- data.frame(people = as.vector(uspop), year = seq(1790, 1970, 10))
  expect_no_warning(fit <- mixspline(people ~ spl(year), d, family = quasipoisson()))
  # Without noise the curve is the logarithm of the data.
  limit <- mixspline(log(people) ~ spl(year), d, weights = people)
  expect_equal(c(fit$edf, limit$edf), c(19, 19), tolerance = 1e-3)
  expect_equal(
    predict(fit, c(1900, 1905), interval = "confidence"),
    predict(limit, c(1900, 1905), interval = "confidence"),
    tolerance = 1e-3
  )
})

test_that("theta has glmmTMB's standard error, and theta and df have profile limits", {
  fit <- mixspline(Days ~ Sex + Age + Eth, MASS::quine, family = negative_binomial())
  peer <- glmmTMB::glmmTMB(Days ~ Sex + Age + Eth, MASS::quine, glmmTMB::nbinom2, REML = TRUE)
  expected <- sigma(peer) * c(1, sqrt(peer$sdr$cov.fixed[[1L]]))
  expect_equal(c(summary(fit)$family_parameter), expected, tolerance = 3e-3)
  expect_output(print(summary(fit)), "theta 1.196, standard error 0.15")
  d <- withr::with_seed(1L, data.frame(x = 1:300, y = sin(1:300 / 40) + rt(300L, 4) / 3))
  heavy <- mixspline(y ~ spl(x), d, family = student_t())
  for (case in list(list(fit, "theta", negative_binomial), list(heavy, "df", student_t))) {
    for (limit in confint(case[[1L]], case[[2L]], level = 0.8)) {
      fall <- logLik(case[[1L]]) - logLik(update(case[[1L]], family = case[[3L]](limit)))
      expect_equal(2 * as.vector(fall), qchisq(0.8, 1), tolerance = 1e-3)
    }
  }
  given <- update(fit, family = negative_binomial(2))
  expect_null(summary(given)$family_parameter)
  expect_refused(confint(given, "theta"), "`parm`")
})

test_that("a theta of infinity has a lower limit and no standard error", {
  d <- data.frame(y = rep(2:4, 20L))
  fit <- mixspline(y ~ 1, d, family = negative_binomial())
  expect_equal(c(summary(fit)$family_parameter), c(Inf, NA))
  limits <- confint(fit, "theta")
  fall <- logLik(fit) - logLik(update(fit, family = negative_binomial(limits[[1L]])))
  expect_equal(c(2 * as.vector(fall), limits[[2L]]), c(qchisq(0.95, 1), Inf), tolerance = 1e-3)
})

test_that("theta is free in the profile of a variance", {
  d <- data.frame(year = 1860:1959, count = as.vector(discoveries))
  fit <- mixspline(count ~ spl(year), d, family = negative_binomial())
  for (limit in confint(fit, "variances")[1L, ]) {
    held <- mixspline(count ~ spl(year, lambda = 1 / limit), d, family = negative_binomial())
    expect_equal(2 * as.vector(logLik(fit) - logLik(held)), qchisq(0.95, 1), tolerance = 1e-3)
  }
})

latent_series <- function(seed) {
  withr::with_seed(seed, {
    d <- data.frame(t = 1:120, process = as.vector(arima.sim(list(ar = 0.7), 120L, sd = 0.5)))
    transform(d, count = rpois(120L, exp(1 + d$process)), y = d$process + rnorm(120L, sd = 0.3))
  })
}

test_that("beside a process, counts with zeros keep at least the noise of Poisson's", {
  d <- latent_series(1L)
  counts <- mixspline(count ~ t, d, residual = ar1(~t), family = poisson())
  for (unit in c(1, 7)) {
    expect_no_warning(fit <- update(counts, I(unit * count) ~ t, family = quasipoisson()))
    expect_equal(sigma(fit)^2, unit)
    expect_equal(fit$phi$estimate, counts$phi$estimate, tolerance = 1e-4)
    expect_equal(vcov(fit), vcov(counts), tolerance = 1e-3)
  }
  expect_lt(abs(acf(residuals(fit, "normalized"), plot = FALSE)$acf[[2L]]), 0.2)
})

test_that("a quasi family of large counts has the process of their logarithms", {
  d <- transform(latent_series(2L), count = 1e4 * exp(y / 50))
  expect_no_warning(fit <- mixspline(count ~ t, d, residual = ar1(~t), family = quasipoisson()))
  peer <- mixspline(log(count) ~ t, d, residual = ar1(~t, nugget = TRUE))
  expect_equal(fit$phi$estimate, peer$phi$estimate, tolerance = 0.02)
  expect_equal(vcov(fit), vcov(peer), tolerance = 0.02)
})

test_that("Student's t with a process is never less likely than Gaussian errors with a nugget", {
  d <- data.frame(flow = as.vector(Nile), year = 1871:1970)
  gaussian <- mixspline(flow ~ year, d, residual = ar1(~year, nugget = TRUE))
  heavy <- update(gaussian, family = student_t())
  expect_gt(logLik(heavy) - logLik(gaussian), -1e-4)
  limits <- confint(heavy, "variances")
  estimates <- c(heavy$components$variance, heavy$phi$estimate)
  expect_true(all(limits[, 1L] < estimates & estimates < limits[, 2L]))

  d <- latent_series(3L)
  clean <- mixspline(y ~ t, d, residual = ar1(~t, nugget = TRUE))
  d$y[1:6 * 19L] <- d$y[1:6 * 19L] + 20
  fit <- mixspline(y ~ t, d, residual = ar1(~t), family = student_t())
  expect_lt(max(abs(coef(fit) - coef(clean)) / sqrt(diag(vcov(clean)))), 0.5)
  expect_lt(abs(fit$phi$estimate - clean$phi$estimate), 0.2)
})

test_that("the interval of counts averages over a prior that is flat in the cube of their df", {
  d <- withr::with_seed(1L, data.frame(x = 1:80, y = rpois(80L, exp(0.4 * sin(1:80 / 7)))))
  for (formula in c(y ~ spl(x), y ~ spl(x, knots = 1:80 + 0.1 * (1:80 == 80)))) {
    fit <- mixspline(formula, d, family = poisson())
    # The working model, by dense algebra.
    weights <- fitted(fit)
    z <- (predict(fit) + residuals(fit, "working")) * sqrt(weights)
    parts <- as_mixed(d$x, natural_basis(d$x), derivative_penalty(2))
    lines <- qr.Q(qr(sqrt(weights) * cbind(1, d$x)))
    bends <- sqrt(weights) * parts$Z
    bends <- svd(bends - lines %*% crossprod(lines, bends))
    scores <- drop(crossprod(bends$u, z))
    total <- mass <- 0
    for (variance in exp(seq(-22, 2, by = 0.1))) {
      kept <- 1 / (1 + 1 / (variance * bends$d^2))
      own <- exp(sum(log1p(-kept) + kept * scores^2) / 2) * sum(kept - kept^2) * (1 + sum(kept))^2
      mean <- (lines %*% crossprod(lines, z) + bends$u %*% (kept * scores)) / sqrt(weights)
      spread <- (rowSums(lines^2) + bends$u^2 %*% kept) / weights
      total <- total + own * drop(spread + (mean - predict(fit))^2)
      mass <- mass + own
    }
    band <- predict(fit, interval = "confidence")
    expected <- qnorm(0.975) * sqrt(total / mass)
    expect_equal(band[, "upr"] - band[, "fit"], expected, tolerance = 0.02, ignore_attr = TRUE)
  }
})

test_that("beside a process no given df beats the estimate, which is infinite without noise", {
  for (series in list(nhtemp, Nile, LakeHuron, lh)) {
    d <- data.frame(y = as.vector(series), t = seq_along(series))
    fit <- mixspline(y ~ spl(t), d, family = student_t(), residual = ar1(~t))
    given <- vapply(c(Inf, 50, 10, 4, 2), function(df) {
      logLik(update(fit, family = student_t(df)))
    }, 0)
    nugget <- logLik(mixspline(y ~ spl(t), d, residual = ar1(~t, nugget = TRUE)))
    expect_lt(abs(given[[1L]] - nugget), 1e-3)
    expect_gt(logLik(fit) - max(given, nugget), -1e-3)
    expect_equal(is.finite(family(fit)$df), identical(series, nhtemp))
  }
})

test_that("no given df beats the estimate where rows have high leverage", {
  d <- withr::with_seed(1L, {
    d <- data.frame(g = gl(100L, 3L), x = runif(300L))
    transform(d, y = x + rnorm(100L, sd = 2)[g] + rt(300L, 3))
  })
  fits <- list(
    mixspline(y ~ x + (1 | g), d, family = student_t()),
    mixspline(logSize ~ spl(days) + (days | Tree), nlme::Spruce, family = student_t())
  )
  for (fit in fits) {
    for (df in family(fit)$df * c(0.9, 0.97, 1.03, 1.1)) {
      expect_gt(logLik(fit) - logLik(update(fit, family = student_t(df))), -1e-3)
    }
  }
})

test_that("a dispersion that the family fixes has limits of one", {
  for (family in list(poisson(), negative_binomial())) {
    fit <- mixspline(y ~ trt + (1 | subject), MASS::epil, family = family)
    limits <- confint(fit, "variances")
    expect_equal(rownames(limits), variance_components(fit)$term)
    expect_equal(unname(limits["Residual", ]), c(1, 1))
  }
})

test_that("a variance function beside a family's process ends at the maximum for its weights", {
  for (seed in c(299L, 339L)) {
    case <- random_combination(seed)
    d <- case$d
    expect_no_warning(fit <- eval(case$call))
    d$precision <- fit$model[["(precision)"]]
    held <- update(fit, residual = ar1(~ t | id), weights = precision)
    expect_lt(abs(logLik(fit) - logLik(held)), 0.01)
  }
})

test_that("outliers do not hide a slow process from the search for df", {
  for (seed in c(20L, 39L)) {
    withr::local_seed(seed)
    process <- arima.sim(list(ar = runif(1L, 0, 0.9)), 80L, sd = 0.3)
    noise <- runif(1L, 0, 0.5) * rt(80L, sample(c(2, 4, 30), 1L))
    d <- data.frame(t = 1:80, y = sin(1:80 / 15) + as.vector(process) + noise)
    fit <- mixspline(y ~ spl(t), d, family = student_t(), residual = ar1(~t))
    for (df in c(2, 3, 5, 10)) {
      expect_gt(logLik(fit) - logLik(update(fit, family = student_t(df))), -1e-3)
    }
  }
})
