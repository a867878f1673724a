soybean <- transform(as.data.frame(nlme::Soybean), Plot = factor(Plot, ordered = FALSE))
growth <- weight ~ splines::ns(Time, 4)
crash <- mixspline(accel ~ spl(times), MASS::mcycle, residual = independent(~ spl(times)))

sd_of <- function(fit, ...) unname(predict(fit, ..., type = "sd"))

expect_as_nlme <- function(fit, peer, tolerance = 1e-4) {
  expect_equal(logLik(fit), logLik(peer), tolerance = tolerance, ignore_attr = TRUE)
  expect_equal(attr(logLik(fit), "df"), attr(logLik(peer), "df"))
  expect_equal(fitted(fit), fitted(peer), tolerance = tolerance, ignore_attr = TRUE)
  sd <- residuals(peer, type = "response") / residuals(peer, type = "pearson")
  expect_equal(sd_of(fit), sd, tolerance = 10 * tolerance, ignore_attr = TRUE)
}

test_that("mean_power() agrees with varPower() on Soybean", {
  fit <- mixspline(growth, soybean, residual = independent(mean_power()))
  peer <- nlme::gls(growth, soybean, weights = nlme::varPower())
  expect_as_nlme(fit, peer)
  expect_equal(power_of(fit), coef(peer$modelStruct$varStruct)[[1]], tolerance = 1e-5)
  expect_equal(sigma(fit), peer$sigma, tolerance = 1e-5)
  expect_equal(vcov(fit), vcov(peer), tolerance = 1e-4)
  # nlme's limits are from the observed information, and ours from the expected.
  limits <- nlme::intervals(peer)
  expect_equal(confint(fit, "variances")["power", ], limits$varStruct[1, -2],
    tolerance = 0.01, ignore_attr = TRUE
  )
  expect_equal(sqrt(confint(fit, "variances")["Residual", ]), limits$sigma[-2],
    tolerance = 0.01, ignore_attr = TRUE
  )
  expect_as_nlme(
    update(fit, residual = independent(mean_power(1))),
    nlme::gls(growth, soybean, weights = nlme::varPower(fixed = 1))
  )
  expect_as_nlme(
    update(fit, residual = ar1(~ Time | Plot, mean_power())),
    nlme::gls(growth, soybean, nlme::corCAR1(0.9, ~ Time | Plot), nlme::varPower())
  )
})

test_that("the mean of a power includes the random effects, as in lme()", {
  rats <- nlme::BodyWeight
  expect_as_nlme(
    mixspline(weight ~ Time * Diet + (Time | Rat), rats, residual = independent(mean_power())),
    nlme::lme(weight ~ Time * Diet, rats, ~ Time | Rat, weights = nlme::varPower()),
    tolerance = 1e-3
  )
})

test_that("a constant and a power maximise the dense likelihood at the fitted means", {
  set.seed(1)
  d <- data.frame(x = runif(150), w = rep(1:3, 50))
  d$y <- 20 * d$x^2 - 1 + rnorm(150) * sqrt((0.1 + 0.04 * (20 * d$x^2 - 1)^2) / d$w)
  fit <- mixspline(y ~ x + I(x^2), d, w, residual = independent(mean_power(constant = TRUE)))
  sizes <- pmax(abs(fitted(fit)), fit$variance_function$least)
  loglik <- function(p) {
    variances <- (exp(p[[1]]) + exp(p[[2]]) * sizes^(2 * p[[3]])) / d$w
    dense_mixed(d$y, cbind(1, d$x, d$x^2), 0, diag(variances))$loglik
  }
  best <- optim(c(-2, -3, 1), loglik, control = list(fnscale = -1, reltol = 1e-12))
  expect_equal(c(logLik(fit)), best$value, tolerance = 1e-6)
  expect_equal(
    c(component(fit, "Residual:constant"), sigma(fit)^2, power_of(fit)),
    c(exp(best$par[1:2]), best$par[[3]]),
    tolerance = 1e-3
  )
})

test_that("a straight log variance agrees with varExp(), with any correlation", {
  line <- ~ spl(Time, lambda = Inf)
  peer <- function(correlation, weights = nlme::varExp(form = ~Time)) {
    nlme::gls(growth, soybean, correlation, weights)
  }
  fit <- mixspline(growth, soybean, residual = ar1(~ Time | Plot, line))
  expect_as_nlme(fit, peer(nlme::corCAR1(0.9, ~ Time | Plot)))
  expect_as_nlme(
    update(fit, residual = ar1(~ Time | Plot, line, nugget = TRUE)),
    peer(nlme::corExp(c(30, 0.1), ~ Time | Plot, nugget = TRUE))
  )
  expect_as_nlme(
    update(fit, residual = independent(~ Year + spl(Time, lambda = Inf))),
    peer(NULL, nlme::varComb(nlme::varExp(form = ~Time), nlme::varIdent(form = ~ 1 | Year)))
  )
})

test_that("a curve in the log variance maximises the penalised dense likelihood", {
  set.seed(2)
  d <- data.frame(time = 1:90, x = runif(90))
  d$y <- sin(6 * d$x) + c(arima.sim(list(ar = 0.6), 90)) * exp(sin(5 * d$x) - 2)
  wiggles <- hand_pspline(d$x, 6)
  columns <- cbind(1, d$x, wiggles)
  variance <- ~ pspl(x, knots = 6, lambda = 0.5)
  fits <- list(
    mixspline(y ~ spl(x), d, residual = independent(variance)),
    mixspline(y ~ spl(x), d, residual = ar1(~time, variance))
  )
  for (fit in fits) {
    phi <- attr(variance_components(fit), "correlations")$correlation %||% 0
    random <- component(fit, "spl(x)") * tcrossprod(hand_spline(d$x))
    loglik <- function(effects) {
      sd <- exp(drop(columns %*% effects) / 2)
      dense_mixed(d$y, cbind(1, d$x), random, outer(sd, sd) * toeplitz(phi^(0:89)))$loglik
    }
    effects <- qr.solve(columns, 2 * log(sd_of(fit)))
    expect_equal(c(logLik(fit)), loglik(effects), tolerance = 1e-5)
    slopes <- apply(diag(1e-4, ncol(columns)), 2, function(step) {
      (loglik(effects + step) - loglik(effects - step)) / 2e-4
    })
    expect_lt(max(abs(slopes - 0.5 * c(0, 0, effects[-(1:2)]))), 5e-3)
  }
})

test_that("the score is that of the dense likelihood on a grid with gaps", {
  set.seed(3)
  d <- expand.grid(row = 1:10, col = 1:9)
  field <- t(chol(kronecker(toeplitz(0.5^(0:8)), toeplitz(0.6^(0:9))))) %*% rnorm(90)
  d <- transform(d, y = c(field) * exp(row / 6))[-c(4, 33, 34, 70), ]
  fit <- mixspline(y ~ 1, d, residual = ar1(~ row + col, ~ spl(row, lambda = Inf)))
  loglik <- function(p) {
    sd <- exp(p[[1]] + p[[2]] * d$row)
    correlation <- p[[3]]^as.matrix(dist(d$row)) * p[[4]]^as.matrix(dist(d$col))
    dense_mixed(d$y, matrix(1, nrow(d)), 0, outer(sd, sd) * correlation)$loglik
  }
  best <- optim(c(0, 0.15, 0.5, 0.5), loglik, control = list(fnscale = -1, reltol = 1e-12))
  expect_equal(c(logLik(fit)), best$value, tolerance = 1e-6)
  expect_equal(sd_of(fit), exp(best$par[[1]] + best$par[[2]] * d$row), tolerance = 1e-3)
})

test_that("the smoothness of the variance is near that of mgcv's location-scale model", {
  set.seed(4)
  d <- data.frame(x = runif(1000))
  d$y <- sin(6 * d$x) + rnorm(1000) * exp(sin(7 * d$x) - 1)
  fit <- mixspline(y ~ spl(x), d, residual = independent(~ spl(x)))
  expect_s3_class(fit$solver, "smoother_solver")
  peer <- mgcv::gam(list(y ~ s(x, k = 20), ~ s(x, k = 20)), family = mgcv::gaulss(b = 0), data = d)
  expect_lt(max(abs(log(sd_of(fit) * fitted(peer)[, 2]))), 0.05)
})

test_that("a fit does not depend on units or on the order of the rows", {
  moved <- transform(MASS::mcycle[133:1, ], accel = 1e-9 * (accel + 5e3), times = 1e6 + 60 * times)
  expect_equal(rev(sd_of(update(crash, data = moved))), 1e-9 * sd_of(crash), tolerance = 1e-4)
  for (formula in c(weight ~ spl(Time), weight ~ pspl(Time, knots = 10) + (1 | Plot))) {
    fit <- mixspline(formula, soybean, residual = independent(mean_power(constant = TRUE)))
    for (unit in c(1e-12, -1e12)) {
      other <- update(fit, data = transform(soybean, weight = unit * weight))
      expect_equal(sd_of(other), abs(unit) * sd_of(fit), tolerance = 1e-3)
    }
  }
})

test_that("intervals, residuals and simulations follow the standard deviation", {
  sd <- sd_of(crash)
  known <- mixspline(accel ~ spl(times), MASS::mcycle, weights = 1 / sd^2)
  expect_equal(sigma(known), 1, tolerance = 1e-6)
  expect_equal(rstandard(crash), rstandard(known), tolerance = 1e-5)
  expect_equal(residuals(crash, "normalized"), residuals(crash) / sd)
  expect_equal(simulate(crash, seed = 1), simulate(known, seed = 1), tolerance = 1e-5)
  expect_equal(sd_of(crash, MASS::mcycle), sd)
  expect_equal(sd_of(crash, c(5, 30), weights = 4), sd_of(crash, c(5, 30)) / 2)
  expect_equal(sigma(crash), exp(mean(log(sd))))
  expect_null(weights(crash))

  new <- data.frame(times = c(5, 30, 62, NA))
  width <- function(limits) unname(limits[, "upr"] - limits[, "lwr"])
  ratio <- width(predict(crash, new, interval = "prediction")) /
    width(predict(known, new, interval = "prediction", weights = c(sd_of(crash, new)[1:3]^-2, 1)))
  expect_true(all(ratio[1:3] > 1 & ratio[1:3] < c(1.25, 1.25, 2.2)))
  expect_identical(ratio[[4]], NA_real_)

  view <- fit_views(crash, "sd")[[1]]$curve
  expect_equal(
    as.matrix(view[c("fit", "lwr", "upr")]),
    predict(crash, view$x, type = "sd", interval = "confidence"),
    ignore_attr = TRUE
  )
})

test_that("rows of weight zero and rows with missing values do not count", {
  d <- transform(soybean, w = rep(c(1, 2, 0, 1), 103), Time = replace(Time, 8, NA))
  kept <- d$w > 0 & !is.na(d$Time)
  for (variance in list(~ Variety + spl(Time), mean_power())) {
    residual <- independent(variance)
    fit <- mixspline(weight ~ spl(Time), d, w, na.action = na.exclude, residual = residual)
    clean <- update(fit, data = d[kept, ])
    expect_equal(sd_of(fit)[kept], sd_of(clean))
    expect_equal(sd_of(fit, weights = 1), sd_of(clean, d))
    expect_equal(c(logLik(fit)), c(logLik(clean)))
  }
})

test_that("comparisons charge for the function", {
  plain <- update(crash, residual = NULL)
  table <- variance_components(crash)
  edf <- table$edf[table$term == "log variance: spl(times)"]
  expect_equal(attr(logLik(crash), "df"), attr(logLik(plain), "df") + edf - 1)
  expect_equal(diff(compare_fits(plain, crash)$criterion), diff(AIC(plain, crash)$AIC))
  test <- anova(crash, plain)
  expect_lt(test$RLRT[[2]], 2 * diff(test$logLik) - edf)
  expect_lt(test[["Pr(>Chisq)"]][[2]], 1e-10)

  fits <- lapply(list(NULL, 0.8), function(power) {
    mixspline(growth, soybean, residual = independent(mean_power(power)))
  })
  peers <- lapply(list(nlme::varPower(), nlme::varPower(fixed = 0.8)), function(weights) {
    nlme::gls(weight ~ splines::ns(Time, 4), soybean, weights = weights)
  })
  expect_equal(
    anova(fits[[1]], fits[[2]])[["Pr(>Chisq)"]], anova(peers[[2]], peers[[1]])[["p-value"]],
    tolerance = 1e-3
  )
  expect_error(anova(fits[[2]], mixspline(growth, soybean)), class = "mixspline_error_comparison")
})

test_that("a fit is whole when it is saved, and holds no workspace", {
  fit <- local({
    bulk <- runif(1e5)
    k <- 8
    root <- function(x) sqrt(x)
    mixspline(dist ~ spl(speed), cars, residual = independent(~ pspl(root(speed), knots = k)))
  })
  bytes <- serialize(fit, NULL)
  expect_lt(length(bytes), 1e5)
  saved <- unserialize(bytes)
  expect_equal(sd_of(saved, cars), sd_of(fit))
  expect_equal(sd_of(update(saved)), sd_of(fit))
  expect_named(generics::augment(saved)[1:4], c("dist", "speed", "root(speed)", ".fitted"))
  expect_output(print(summary(saved)), "Standard deviation: from")
})

test_that("each column of a matrix has a function of its own", {
  fits <- update(crash, cbind(a = accel, b = accel * times) ~ .)
  expect_equal(sd_of(fits[["a"]]), sd_of(crash))
  expect_equal(sd_of(fits[["b"]]), sd_of(update(crash, accel * times ~ .)))
})

test_that("a family's dispersion follows the function", {
  set.seed(5)
  d <- data.frame(x = runif(3000))
  scale <- 0.05 * 6^d$x
  responses <- list(
    list(Gamma("log"), rgamma(3000, scale^-2, scale = exp(d$x) * scale^2)),
    list(student_t(4), d$x + scale * rt(3000, 4))
  )
  for (response in responses) {
    d$y <- response[[2]]
    fit <- mixspline(y ~ spl(x), d, family = response[[1]], residual = independent(~ spl(x)))
    expect_lt(max(abs(log(sd_of(fit) / scale))), 0.12)
    limits <- predict(fit, d, interval = "prediction", type = "response")
    covered <- tapply(limits[, "lwr"] < d$y & d$y < limits[, "upr"], cut(d$x, 3), mean)
    expect_lt(max(abs(covered - 0.95)), 0.02)
  }
})

test_that("what has no answer names its cause", {
  refused <- function(call, pattern) expect_error(call, pattern, class = "mixspline_error")
  refused(update(crash, residual = independent(mean_power(1))), "constant = TRUE")
  expect_warning(
    update(crash, residual = independent(mean_power())),
    class = "mixspline_warning_zero_mean"
  )
  expect_silent(update(crash, residual = independent(mean_power(constant = TRUE))))
  refused(update(crash, 2 * times ~ .), "no residuals")
  refused(update(crash, residual = independent(~ spl(accel))), "is the response")
  refused(update(crash, residual = independent(~ spl(times) + offset(times))), "`weights`")
  refused(update(crash, residual = mean_power()), "independent")
  refused(predict(crash, type = "sd", deriv = 1), "confidence")
  refused(lack_of_fit(mixspline(growth, soybean, residual = ar1(~ Time | Plot))), "independent")
  refused(plot(update(crash, residual = NULL), "sd"), "no variance function")
  counts <- function(family, variance) {
    mixspline(dist ~ spl(speed), cars, family = family, residual = independent(variance))
  }
  refused(counts(poisson(), ~ spl(speed)), "quasipoisson")
  refused(counts(Gamma("log"), mean_power()), "already follows the mean")
  other <- mixspline(Ozone ~ spl(Temp), airquality, residual = independent(~ spl(Wind)))
  refused(predict(other, 70, interval = "prediction"), "lacks `Wind`")
})

test_that("the mean and the log variance may each be adaptive or have a shape", {
  set.seed(6)
  d <- data.frame(x = runif(300))
  scale <- 0.05 + 0.45 * plogis(20 * (d$x - 0.5))
  d$y <- 1 + 4 * plogis(20 * (d$x - 0.5)) + scale * rnorm(300)
  grid <- 0:100 / 100
  rising <- mixspline(y ~ spl(x, shape = "increasing"), d,
    residual = independent(~ spl(x, shape = "increasing"))
  )
  expect_gte(min(diff(predict(rising, grid)), diff(sd_of(rising, grid))), -1e-8)
  fits <- list(
    rising, update(rising, residual = independent(mean_power())),
    mixspline(y ~ spl(x, adaptive = TRUE), d, residual = independent(~ spl(x, adaptive = TRUE)))
  )
  # What the errors themselves say of their scale, to another package.
  d$square <- (d$y - 1 - 4 * plogis(20 * (d$x - 0.5)))^2
  oracle <- sqrt(fitted(mgcv::gam(square ~ s(x), Gamma("log"), d, method = "REML")))
  for (fit in fits) {
    expect_true(fit$converged)
    expect_lt(sd(log(sd_of(fit) / scale)), 1.2 * sd(log(oracle / scale)))
    expect_equal(sd_of(fit, d), unname(residuals(fit) / residuals(fit, "normalized")),
      tolerance = 1e-3
    )
  }
})
