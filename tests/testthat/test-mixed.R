orange <- function() {
  transform(Orange, x = Orange$age / 365.25, Tree = factor(Orange$Tree, ordered = FALSE))
}

expect_loglik <- function(fit, expected, tolerance = 1e-6) {
  expect_lt(abs(as.numeric(logLik(fit)) - as.numeric(expected)), tolerance)
}

test_that("the motorcycle P-spline has lme4's estimates", {
  fit <- mixspline(accel ~ pspl(times, knots = 20), MASS::mcycle)
  expect_loglik(fit, -620.368967)
  expect_equal(variance_components(fit)$lambda[[1]], 0.320153, tolerance = 1e-5)
  expect_equal(sigma(fit), 22.5856, tolerance = 1e-5)
  expect_equal(sum(hatvalues(fit)), 12.3300, tolerance = 1e-5)
})

test_that("the orange trees have lme4's and ASReml's estimates", {
  expect_loglik(mixspline(circumference ~ Tree * spl(x), orange()), -93.342717)
  expect_loglik(mixspline(circumference ~ Tree * x + spl(x), orange()), -96.260320)
  random <- mixspline(circumference ~ spl(x) + (spl(x) | Tree), orange())
  expect_loglik(random, -121.685295)
  correlations <- attr(variance_components(random), "correlations")
  expect_equal(correlations$correlation, -0.504, tolerance = 1e-3)

  one <- mixspline(circumference ~ spl(age), Orange, subset = Tree == 1)
  expect_loglik(one, -20.8996 - 2.5 * log(2 * pi), 1e-4)
  expect_equal(sigma(one)^2, 50.19, tolerance = 0.004)
  expect_equal(coef(one)[["age"]], 0.0814772, tolerance = 1e-6)
  expect_equal(sqrt(vcov(one)[["age", "age"]]), 0.005523, tolerance = 0.002)
})

test_that("random designs reach the peers' maxima, and equal dense algebra", {
  skip_if_not_installed("lme4")
  leads <- list()
  for (seed in 1:16) {
    model <- names(growth_models)[[seed %% length(growth_models) + 1]]
    result <- growth_models[[model]](random_growth(seed))
    fit <- result$fit
    leads[[model]] <- c(leads[[model]], as.numeric(logLik(fit)) - result$peer)
    expect_true(fit$converged)
    expect_gt(as.numeric(logLik(fit)), result$peer - 1e-5)
    expect_loglik(fit, result$dense$loglik, 1e-8)
    expect_equal(fitted(fit), result$dense$fitted, ignore_attr = TRUE)
    expect_equal(coef(fit), result$dense$coefficients, ignore_attr = TRUE)
    expect_equal(vcov(fit), result$dense$covariance, ignore_attr = TRUE)
    expect_equal(hatvalues(fit), result$dense$leverages, ignore_attr = TRUE)
    expect_equal(predict(fit, se.fit = TRUE)$se.fit^2, result$dense$variance, ignore_attr = TRUE)
  }
  # A peer may stop short: nlme's continuous-time correlation cannot be negative.
  for (model in names(growth_models)) {
    expect_equal(sum(is.finite(leads[[model]])), 4, label = paste("peer fits of", model))
    expect_gte(sum(leads[[model]] < 1e-3), 2, label = paste("equal maxima of", model))
  }
})

test_that("real growth data reach the peers' maxima, and equal dense algebra", {
  skip_if_not_installed("lme4")
  growth <- function(data, y, x, id, g) {
    data.frame(y = data[[y]], x = data[[x]], id = factor(data[[id]], ordered = FALSE), g = g)
  }
  soybean <- growth(nlme::Soybean, "weight", "Time", "Plot", nlme::Soybean$Variety)
  chicks <- growth(ChickWeight, "weight", "Time", "Chick", ChickWeight$Diet)
  sleep <- growth(lme4::sleepstudy, "Reaction", "Days", "Subject", gl(2, 90))
  ovary <- growth(nlme::Ovary, "follicles", "Time", "Mare", factor(nlme::Ovary$Mare > 6))
  results <- list(
    growth_models$groups(soybean), growth_models$random_curves(sleep), growth_models$groups(ovary),
    growth_models$random_curves(chicks),
    correlated = growth_models$correlated(ovary)
  )
  for (result in results) {
    expect_gt(as.numeric(logLik(result$fit)), result$peer - 1e-5)
    expect_true(is.finite(result$peer))
    expect_loglik(result$fit, result$dense$loglik, 1e-7)
  }
  expect_loglik(results$correlated$fit, results$correlated$peer, 1e-4)
})

test_that("lme4's formulas give lme4's fits", {
  skip_if_not_installed("lme4")
  d <- random_growth(3)
  d$y <- d$y + sin(as.integer(d$id)) * (1 + d$x / 9) + cos(as.integer(d$site) * as.integer(d$g))
  models <- list(
    list(Reaction ~ Days + (Days | Subject), lme4::sleepstudy),
    list(Reaction ~ Days + (Days || Subject), lme4::sleepstudy),
    list(strength ~ (1 | batch / cask), lme4::Pastes),
    list(diameter ~ (1 | plate) + (1 | sample), lme4::Penicillin),
    list(score ~ Machine + (0 + Machine | Worker), nlme::Machines),
    list(y ~ g * x + (0 + x | id) + (1 | site:g), d)
  )
  for (model in models) {
    fit <- mixspline(model[[1]], model[[2]])
    peer <- lme4::lmer(model[[1]], model[[2]], control = lme4::lmerControl(optimizer = "bobyqa"))
    expect_loglik(fit, logLik(peer))
    expect_equal(attr(logLik(fit), "df"), attr(logLik(peer), "df"))
    expect_equal(fixef(fit), fixef(peer), tolerance = 1e-5)
    expect_equal(fitted(fit), fitted(peer), tolerance = 1e-5)
    group <- names(ranef(peer))[[length(ranef(peer))]]
    expect_equal(as.matrix(ranef(fit)[[group]]), as.matrix(ranef(peer)[[group]]), tolerance = 1e-3)
  }
})

test_that("the higher of two maxima is found where nlme stops at the lower", {
  nile <- data.frame(year = as.numeric(time(Nile)), flow = as.numeric(Nile))
  z <- hand_pspline(nile$year, 50)
  profile <- vapply(10^seq(-2, 7, by = 0.1), function(lambda) {
    v <- tcrossprod(z) / lambda
    unit <- dense_mixed(nile$flow, cbind(1, nile$year), v, diag(100))
    scale <- sum(nile$flow * unit$projection %*% nile$flow) / 98
    dense_mixed(nile$flow, cbind(1, nile$year), scale * v, scale * diag(100))$loglik
  }, 0)
  expect_gte(as.numeric(logLik(mixspline(flow ~ pspl(year, knots = 50), nile))), max(profile))

  rats <- nlme::BodyWeight
  fit <- mixspline(weight ~ Diet * Time + (1 | Rat), rats,
    residual = ar1(~ Time | Rat, variance = ~Diet)
  )
  for (start in c(0.2, 0.9, 0.999)) {
    peer <- nlme::lme(weight ~ Diet * Time, rats, ~ 1 | Rat,
      correlation = nlme::corCAR1(start, ~Time), weights = nlme::varIdent(form = ~ 1 | Diet),
      control = nlme::lmeControl(returnObject = TRUE)
    )
    expect_gt(as.numeric(logLik(fit)), as.numeric(logLik(peer)) - 1e-5)
  }
})

test_that("autoregression agrees with gls(), in any row order and with a negative phi", {
  withr::local_seed(1)
  d <- data.frame(id = gl(8, 25), time = 3 * (1:25))
  d$y <- d$time / 20 + as.vector(replicate(8, arima.sim(list(ar = -0.6), 25)))
  d <- d[-c(5, 6, 40), ]
  peer <- nlme::gls(y ~ time, d, nlme::corAR1(form = ~ I(time / 3) | id))
  shuffled <- sample(nrow(d))
  fit <- mixspline(y ~ time, d[shuffled, ], residual = ar1(~ time | id))
  expect_loglik(fit, logLik(peer))
  expect_equal(
    attr(variance_components(fit), "correlations")$correlation,
    coef(peer$modelStruct$corStruct, unconstrained = FALSE)[[1]],
    tolerance = 1e-4
  )
  expect_equal(residuals(fit, "normalized"), residuals(peer, "normalized")[shuffled],
    tolerance = 1e-4, ignore_attr = TRUE
  )
  by_position <- nlme::gls(y ~ time, d, nlme::corAR1(form = ~ 1 | id))
  expect_loglik(mixspline(y ~ time, d, residual = ar1(~ 1 | id)), logLik(by_position))
})

test_that("boundaries are exact and quiet", {
  d <- data.frame(id = gl(10, 6), x = 1:6)
  pattern <- c(1, -1, 0, 0, -1, 1) * rep(c(1, -1), each = 6)
  d$y <- d$x + pattern
  expect_silent(flat <- mixspline(y ~ spl(x) + (x | id), d))
  expect_identical(variance_components(flat)$variance[1:3], c(0, 0, 0))
  expect_loglik(flat, logLik(lm(y ~ x, d), REML = TRUE))

  d$y <- d$y + 3 * sin(as.integer(d$id)) * (2 - d$x)
  expect_silent(fan <- mixspline(y ~ x + (x | id), d))
  expect_identical(attr(variance_components(fan), "correlations")$correlation, -1)
})

test_that("standard errors of variances are those of the average information", {
  d <- random_growth(8)
  d$y <- d$y + 4 * sin(d$x / 4) + 4 * cos(as.integer(d$id))
  fit <- mixspline(y ~ spl(x) + (1 | id), d)
  table <- variance_components(fit)
  parts <- list(tcrossprod(hand_spline(d$x)), outer(d$id, d$id, "=="), diag(nrow(d)))
  scaled <- Map(`*`, parts, table$variance)
  projection <- dense_mixed(d$y, cbind(1, d$x), scaled[[1]] + scaled[[2]], scaled[[3]])$projection
  working <- vapply(parts, function(part) drop(part %*% projection %*% d$y), d$y)
  information <- crossprod(working, projection %*% working) / 2
  expect_equal(table$std.error, sqrt(diag(solve(information))), tolerance = 1e-6)
})

test_that("`by`, varying coefficients, offsets and weights equal dense algebra", {
  withr::local_seed(2)
  d <- data.frame(x = sample(15, 90, TRUE), z = runif(90), g = gl(3, 1, 90), w = rexp(90) + 0.1)
  d$y <- as.integer(d$g) * sin(d$x / 3) + d$z * cos(d$x / 2) * 3 + d$w + rnorm(90) / sqrt(d$w) / 3
  fit <- mixspline(y ~ pspl(x, knots = 8, by = g) + spl(x, by = z) + offset(w), d, weights = w)
  variance <- variance_components(fit)$variance
  random <- tcrossprod(hand_pspline(d$x, 8)) * outer(d$g, d$g, "==") * variance[d$g] +
    variance[[4]] * tcrossprod(d$z * hand_spline(d$x))
  x <- model.matrix(~ g + z + g:x + z:x, d)
  dense <- dense_mixed(d$y - d$w, x, random, diag(variance[[5]] / d$w))
  expect_loglik(fit, dense$loglik, 1e-8)
  expect_equal(fitted(fit), dense$fitted + d$w, ignore_attr = TRUE)
  expect_equal(coef(fit), dense$coefficients, ignore_attr = TRUE)
})

test_that("a given lambda or df, and GCV, work beside other terms", {
  d <- random_growth(8)
  d$y <- d$y + 4 * sin(d$x / 4) + 4 * cos(as.integer(d$id))
  free <- mixspline(y ~ spl(x) + (1 | id), d)
  table <- variance_components(free)
  by_lambda <- mixspline(y ~ spl(x, lambda = table$lambda[[1]]) + (1 | id), d)
  expect_equal(fitted(by_lambda), fitted(free))
  by_df <- mixspline(y ~ spl(x, df = table$edf[[1]]) + (1 | id), d)
  expect_equal(fitted(by_df), fitted(free), tolerance = 1e-7)

  score <- function(fit) sum(residuals(fit)^2) / df.residual(fit)^2
  best <- mixspline(accel ~ pspl(times, knots = 20), MASS::mcycle, method = "GCV")
  for (lambda in variance_components(best)$lambda[[1]] * c(0.01, 0.99, 1.01, 100)) {
    other <- mixspline(accel ~ pspl(times, knots = 20, lambda = lambda), MASS::mcycle)
    expect_lt(score(best), score(other))
  }
})

test_that("predictions are at the level asked for", {
  d <- orange()
  fit <- mixspline(circumference ~ spl(x) + (spl(x) | Tree), d)
  ages <- data.frame(x = sort(unique(d$x)))
  population <- predict(fit, ages, re.form = NA, se.fit = TRUE)
  fresh <- predict(fit, cbind(ages, Tree = "new"), se.fit = TRUE)
  expect_equal(fresh$fit, population$fit)
  own <- slope_covariance(fit, "Tree", "x", ages$x, rep(1, 7)) +
    component(fit, "Tree:spl(x)") * tcrossprod(hand_spline(ages$x))
  expect_equal(fresh$se.fit^2, population$se.fit^2 + diag(own))
  expect_equal(predict(fit, d), fitted(fit))
  expect_equal(predict(fit, d, re.form = ~ (spl(x) | Tree)), fitted(fit))

  fixed <- mixspline(circumference ~ Tree * spl(x), d)
  unknown <- cbind(ages, Tree = "new")
  expect_error(predict(fixed, unknown), "`Tree`.*\"new\"", class = "mixspline_error")
})

test_that("simulated responses have the model's moments", {
  d <- orange()
  fit <- mixspline(circumference ~ spl(x) + (1 | Tree), d, residual = ar1(~ x | Tree))
  same <- outer(d$Tree, d$Tree, "==")
  residual <- sigma(fit)^2 * same * fit$phi$estimate^(abs(outer(d$x, d$x, "-")) / fit$phi$lag)
  random <- component(fit, "spl(x)") * tcrossprod(hand_spline(d$x)) + component(fit, "Tree") * same
  standardised <- function(draws, mean, covariance) {
    backsolve(chol(covariance), as.matrix(draws) - mean, transpose = TRUE)
  }
  kept <- standardised(simulate(fit, 4000, seed = 1), fitted(fit), residual)
  drawn <- simulate(fit, 4000, seed = 1, conditional = FALSE)
  drawn <- standardised(drawn, drop(cbind(1, d$x) %*% coef(fit)), random + residual)
  # Each moment has a standard error of about 0.016, or 0.022 on the diagonal.
  for (z in list(kept, drawn)) expect_lt(max(abs(tcrossprod(z) / 4000 - diag(35))), 0.09)
  expect_identical(simulate(fit, 2, seed = 3), simulate(fit, 2, seed = 3))
})

test_that("default knots follow detail that Ruppert's rule would miss", {
  withr::local_seed(3)
  d <- data.frame(x = runif(20000))
  truth <- sin(2 * pi * 150 * d$x)
  d$y <- truth + rnorm(20000, sd = 0.5)
  fit <- mixspline(y ~ pspl(x), d)
  expect_lt(sqrt(mean((fitted(fit) - truth)^2)), 0.12)
  lambda <- variance_components(fit)$lambda[[1]]
  expect_equal(fitted(mixspline(y ~ pspl(x, lambda = lambda), d)), fitted(fit))
})
