test_that("a mean over many powers of ten leaves the power right", {
  set.seed(1)
  for (decades in c(4, 6)) {
    d <- data.frame(x = runif(80))
    mean <- 10^(decades * d$x)
    d$y <- mean * (1 + 0.1 * rnorm(80))
    # nlme is told the form of the mean. Dividing by that takes one from the power.
    peer <- nlme::gls(y / mean ~ 1, cbind(d, mean), weights = nlme::varPower(0, ~mean))
    fit <- mixspline(y ~ spl(x), d, residual = independent(mean_power()))
    expect_true(fit$converged)
    expect_lt(abs(power_of(fit) - 1 - coef(peer$modelStruct$varStruct)), 0.04)
    expect_lt(sd(fitted(fit) / mean), 0.07)
    expect_output(print(fit), "local lambda")
    curve <- update(fit, residual = independent(~ spl(x)))
    expect_lt(max(abs(log(predict(curve, type = "sd") / (0.1 * mean)))), 0.5)
  }
})

test_that("a smoothness that is given, or that suits the noise, stays constant", {
  set.seed(2)
  d <- data.frame(x = runif(200))
  d$y <- sin(6 * d$x) + rnorm(200) * 10^(2 * d$x - 2)
  for (formula in c(y ~ spl(x), y ~ spl(x, df = 12))) {
    fit <- mixspline(formula, d, residual = independent(~ spl(x)))
    known <- mixspline(formula, d, weights = predict(fit, type = "sd")^-2)
    expect_equal(fitted(fit), fitted(known), tolerance = 1e-5)
  }
})

test_that("a power settles beside a correlation near one, and the curve keeps its size", {
  for (seed in c(2, 5, 6)) {
    set.seed(seed)
    d <- data.frame(time = 1:150, x = runif(150))
    mean <- 1 + 9 * plogis(8 * (d$x - 0.5))
    errors <- 0.1 * c(arima.sim(list(ar = 0.95), 150)) * sqrt(1 - 0.95^2)
    d$y <- mean * (1 + errors)
    expect_silent(fit <- mixspline(y ~ spl(x), d, residual = ar1(~time, mean_power())))
    expect_lt(abs(power_of(fit) - 1), 0.07)
    phi <- attr(variance_components(fit), "correlations")
    expect_lt(abs(phi$correlation - coef(arima(errors, c(1, 0, 0)))[["ar1"]]), 0.03)
    expect_lt(max(abs(fitted(fit) / mean - 1)), 0.2)
    bounds <- confint(fit, "variances")[phi$term, ]
    expect_true(bounds[[1]] < 0.95 && bounds[[2]] > 0.95)
    # With everything known the half width would be 0.196.
    limits <- predict(fit, d, interval = "prediction") / mean
    expect_true(all(limits[, "lwr"] < 0.85 & limits[, "upr"] > 1.15))
    expect_lt(max(limits[, "upr"] - limits[, "lwr"]) / 2, 0.5)
  }
})

test_that("a power at its limit says so", {
  set.seed(3)
  d <- data.frame(x = 1:100)
  d$y <- d$x + 30 * rnorm(100) / (10 + d$x)
  expect_output(print(mixspline(y ~ x, d, residual = independent(mean_power()))), "its\\s+limit")
})

set.seed(4)
sites <- data.frame(x = runif(300), g = sample(c("a", "b", "c"), 300, TRUE))
shapes <- c(a = 100, b = 6, c = 1)[sites$g]
sites$y <- rgamma(300, shapes, shapes / exp(1 + sites$x))

test_that("a dispersion for each level is glmmTMB's", {
  for (family in list(Gamma("log"), gaussian("log"))) {
    fit <- mixspline(y ~ x, sites, family = family, residual = independent(~g))
    peer <- glmmTMB::glmmTMB(y ~ x, sites, family, dispformula = ~ 0 + g, REML = TRUE)
    expect_equal(c(logLik(fit)), c(logLik(peer)), tolerance = 1e-5)
    expect_equal(attr(logLik(fit), "df"), attr(logLik(peer), "df"))
    new <- data.frame(x = 0.5, g = c("a", "b", "c"))
    sd <- predict(peer, new, type = "disp")
    expect_equal(unname(predict(fit, new, type = "sd")), sd, tolerance = 0.01)
    expect_equal(variance_components(fit)$variance, c(sd, sd[[1]])^2, tolerance = 0.01)
  }
})

test_that("dispersions by level take missing values, idle rows and new levels", {
  d <- transform(sites, w = rep(c(1, 1, 0), 100), g = replace(g, 2:3, c(NA, "idle")))
  fit <- mixspline(y ~ spl(x), d, w, family = Gamma("log"), residual = independent(~g))
  clean <- update(fit, data = d[d$w > 0 & !is.na(d$g), ])
  expect_equal(confint(fit, "variances"), confint(clean, "variances"))
  limits <- predict(fit, data.frame(x = 0.5, g = c("c", NA)),
    type = "response", interval = "prediction"
  )
  expect_equal(unname(limits[1, "upr"]), qgamma(0.975, 1, exp(-1.5)), tolerance = 0.25)
  expect_identical(limits[[2, "upr"]], NA_real_)
  refused <- function(call, pattern) expect_error(call, pattern, class = "mixspline_error")
  refused(predict(fit, data.frame(x = 0.5, g = "z"), type = "sd"), "has not seen")
  refused(update(fit, y ~ g + x, weights = NULL), "level `idle`")
  refused(update(fit, round(y) ~ ., family = poisson()), "quasipoisson")
})

test_that("the test of quasi dispersions is Bartlett's, whichever level is first", {
  set.seed(5)
  d <- data.frame(g = gl(3, 100))
  d$y <- c(2, 3, 4)[d$g] * rpois(300, 1200 / c(2, 3, 4)[d$g])
  statistic <- function(d) {
    small <- mixspline(y ~ 1, d, family = quasipoisson())
    anova(small, update(small, residual = independent(~g)))$RLRT[[2]]
  }
  expect_equal(statistic(d), bartlett.test(y ~ g, d)$statistic[[1]], tolerance = 0.05)
  expect_equal(statistic(transform(d, g = relevel(g, "3"))), statistic(d), tolerance = 1e-4)
})

test_that("lack of fit weighs the rows by their fitted variances", {
  set.seed(6)
  d <- data.frame(x = rep(1:10, each = 6), g = gl(2, 1, 60))
  d$y <- (2 + d$x + sin(d$x) / 2) * (1 + c(0.05, 0.2) * rnorm(60))
  for (variance in list(~g, ~ g + spl(x), mean_power())) {
    fit <- mixspline(y ~ x, d, residual = independent(variance))
    d$w <- predict(fit, type = "sd")^-2
    peer <- anova(lm(y ~ x, d, weights = w), lm(y ~ factor(x), d, weights = w))
    test <- lack_of_fit(fit)
    # The mean and its variances agree only as far as the search went.
    expect_equal(c(test$statistic[[1]], test$p.value), c(peer$F[[2]], peer[["Pr(>F)"]][[2]]),
      tolerance = 1e-6
    )
    expect_match(test$method, "approximate")
  }
})

test_that("lack of fit under a family is that of glm's working residuals", {
  set.seed(7)
  d <- data.frame(x = rep(1:10, each = 6), size = runif(60, 1, 3))
  d$y <- 2 * rpois(60, d$size * exp(1 + d$x / 5 + sin(d$x) / 4))
  formula <- y ~ x + offset(log(size))
  peer <- glm(formula, quasipoisson(), d, control = list(epsilon = 1e-12))
  d[c("z", "w")] <- list(residuals(peer, "working"), weights(peer, "working"))
  expect_equal(
    lack_of_fit(mixspline(formula, d, family = quasipoisson()))$p.value,
    anova(lm(z ~ x, d, weights = w), lm(z ~ factor(x), d, weights = w))[["Pr(>F)"]][[2]],
    tolerance = 1e-4
  )
})

test_that("a variance curve follows the mean's search to a higher maximum", {
  case <- random_combination(302)
  d <- case$d
  expect_silent(fit <- eval(case$call))
  known <- update(fit, residual = ar1(~ t | id), weights = predict(fit, type = "sd")^-2)
  expect_equal(c(logLik(fit)), c(logLik(known)), tolerance = 1e-5)
  expect_gt(logLik(fit), logLik(update(fit, residual = ar1(~ t | id))) + 20)
})

test_that("a power is found where equal variances are nearly a maximum too", {
  trees <- as.data.frame(Loblolly)
  peer <- nlme::lme(height ~ factor(age), trees, ~ 1 | Seed, weights = nlme::varPower())
  power <- unname(coef(peer$modelStruct$varStruct))
  fit <- mixspline(height ~ factor(age) + (1 | Seed), trees, residual = independent(mean_power()))
  expect_equal(power_of(fit), power, tolerance = 0.01)
  expect_equal(c(logLik(fit)), c(logLik(peer)), tolerance = 1e-4)
  expect_equal(power_of(update(fit, . ~ spl(age) + (1 | Seed))), power, tolerance = 0.05)
})
