counts <- family_data("poisson")
by_group <- mixspline(y ~ g * spl(x), counts, family = poisson())
grid <- data.frame(x = seq(0.1, 0.9, 0.2), g = "a")

test_that("derivatives of the response are those of its predictions, for every link", {
  for (name in c("poisson", "logit", "probit", "cloglog")) {
    fit <- mixspline(y ~ pspl(x, knots = 8, degree = 5) + offset(x^2), family_data(name),
      family = family_cases[[name]]$ours
    )
    at <- function(shift, deriv) {
      predict(fit, data.frame(x = grid$x + shift), deriv = deriv, type = "response")
    }
    for (deriv in 1:3) {
      difference <- (at(1e-5, deriv - 1) - at(-1e-5, deriv - 1)) / 2e-5
      expect_equal(at(0, deriv), difference, tolerance = 1e-6)
    }
  }
})

test_that("a slope of the response has the delta method's standard error", {
  peer <- glm(y ~ x, poisson(), counts, control = list(epsilon = 1e-14))
  mean <- predict(peer, grid, type = "response")
  gradient <- mean * cbind(coef(peer)[[2]], 1 + coef(peer)[[2]] * grid$x)
  for (formula in c(y ~ x, y ~ spl(x, lambda = Inf))) {
    fit <- mixspline(formula, counts, family = poisson())
    slope <- predict(fit, grid, deriv = 1, se.fit = TRUE, type = "response")
    expect_equal(
      unname(slope$se.fit), sqrt(rowSums(gradient %*% vcov(peer) * gradient)), tolerance = 1e-6
    )
  }
})

test_that("intervals and bands are those of the link, transformed", {
  fit <- mixspline(y ~ spl(x), family_data("logit"), family = binomial())
  far <- data.frame(x = seq(-2, 3, 0.5))
  for (interval in c("confidence", "simultaneous")) {
    link <- predict(fit, far, interval = interval)
    expect_equal(predict(fit, far, interval = interval, type = "response"), plogis(link))
  }
  expect_equal(fitted(fit), plogis(predict(fit)))
})

test_that("prediction intervals are quantiles of the family, mixed over the mean", {
  cases <- c("poisson", "negative_binomial", "Gamma", "logit")
  for (name in cases) {
    fit <- mixspline(y ~ spl(x), family_data(name, 40, 2), family = family_cases[[name]]$ours)
    link <- predict(fit, grid[2, ], interval = "confidence")
    mean <- family(fit)$linkinv(qnorm(ppoints(5000), link[[1]], diff(link[2:3]) / qnorm(0.975) / 2))
    limits <- predict(
      fit, grid[2, ], interval = "prediction", type = "response", weights = 30^(name == "logit")
    )
    below <- Vectorize(function(y) {
      mean(switch(name,
        poisson = ppois(y, mean),
        negative_binomial = pnbinom(y, family(fit)$theta, mu = mean),
        Gamma = pgamma(y, sigma(fit)^-2, scale = mean * sigma(fit)^2),
        logit = pbinom(round(30 * y), 30, mean)
      ))
    })
    before <- limits[2:3] - switch(name, Gamma = limits[2:3] / 500, logit = 1 / 30, 1)
    expect_true(all(below(limits[2:3]) > c(0.025, 0.975) - 1e-4), name)
    expect_true(all(below(before) < c(0.025, 0.975)), name)
  }
  expect_refused(predict(fit, grid, interval = "prediction"), "type = \"response\"")
})

test_that("differences and turning points are on either scale", {
  sides <- lapply(c("a", "b"), function(g) predict(by_group, data.frame(x = grid$x, g)))
  at <- list(x = grid$x)
  expect_equal(curve_difference(by_group, at = at)$estimate, unname(sides[[1]] - sides[[2]]))
  response <- curve_difference(by_group, at = at, type = "response")
  expect_equal(response$estimate, unname(exp(sides[[1]]) - exp(sides[[2]])))

  fit <- mixspline(y ~ spl(x), counts, family = poisson())
  link <- turning_points(fit)
  response <- turning_points(fit, type = "response")
  expect_equal(link$location, c(0.25, 0.75), tolerance = 0.1)
  expect_equal(response$location, link$location, tolerance = 1e-5)
  expect_equal(response$value, exp(link$value), tolerance = 1e-6)
  steepest <- turning_points(fit, deriv = 1, type = "response")
  steepest <- data.frame(x = steepest$location[[which.min(steepest$value)]])
  expect_lt(abs(predict(fit, steepest, deriv = 2, type = "response")), 0.1)
})

test_that("quantile residuals are standard normal, and plots leave the seed alone", {
  withr::local_seed(2)
  for (name in names(family_cases)) {
    fit <- mixspline(y ~ g + spl(x), family_data(name, 2000), family = family_cases[[name]]$ours)
    expect_gt(ks.test(residuals(fit, "quantile"), "pnorm")$p.value, 0.01)
  }
  seed <- .Random.seed
  expect_identical(residuals(by_group, "normalized"), residuals(by_group, "normalized"))
  expect_identical(.Random.seed, seed)
  counts$y[[1]] <- 500
  outlier <- residuals(mixspline(y ~ x, counts, family = poisson()), "quantile")[[1]]
  expect_true(is.finite(outlier) && outlier > 40)
})

test_that("simulated responses have the family's moments, and the form that was given", {
  for (name in c("poisson", "negative_binomial", "Gamma")) {
    fit <- mixspline(
      y ~ spl(x) + offset(eta / 2), family_data(name), family = family_cases[[name]]$ours
    )
    mean <- fitted(fit)
    variance <- switch(
      name, poisson = mean, Gamma = (sigma(fit) * mean)^2, mean + mean^2 / family(fit)$theta
    )
    scores <- (as.matrix(simulate(fit, 200, seed = 1)) - mean) / sqrt(variance)
    expect_lt(max(abs(c(mean(scores), sd(scores) - 1))), 0.02)
  }
  fit <- mixspline(cbind(incidence, size - incidence) ~ (1 | herd), lme4::cbpp, family = binomial)
  limits <- predict(fit, interval = "prediction", type = "response")
  expect_equal(predict(fit, lme4::cbpp, interval = "prediction", type = "response"), limits)
  expect_equal(rowSums(simulate(fit, seed = 1)$sim_1), lme4::cbpp$size)
  successes <- sapply(simulate(fit, 2000, seed = 1, conditional = FALSE), function(y) sum(y[, 1]))
  marginal <- mean(plogis(qnorm(ppoints(1000), coef(fit), sqrt(component(fit, "herd")))))
  expect_equal(mean(successes) / sum(lme4::cbpp$size), marginal, tolerance = 0.02)
  expect_identical(levels(simulate(mixspline(g ~ x, counts, family = binomial))$sim_1), c("a", "b"))
})

test_that("likelihood ratios are those of the Laplace likelihood", {
  withr::local_seed(1)
  for (curve in c(y ~ spl(x), y ~ pspl(x) + (1 | id))) {
    fit <- mixspline(curve, counts, family = poisson())
    line <- update(fit, . ~ . - spl(x) - pspl(x) + x)
    test <- spline_test(fit)
    expect_equal(unname(test$statistic), 2 * c(logLik(fit) - logLik(line)), tolerance = 1e-6)
    expect_lt(anova(line, fit)[2, "Pr(>Chisq)"], 1e-3)
  }
  fit <- mixspline(y ~ pspl(x, knots = 8), counts, family = poisson())
  quick <- spline_test(fit)$sample
  drawn <- spline_test(fit, bootstrap = TRUE, nsim = 600)$sample
  expect_lt(abs(mean(drawn > quantile(quick, 0.9)) - 0.1), 0.035)
  quasi <- update(fit, family = quasipoisson())
  expect_lt(spline_test(quasi)$p.value, 1e-3)
  expect_equal(
    spline_test(update(quasi, I(y / 50) ~ .))$statistic, spline_test(quasi)$statistic,
    tolerance = 1e-5
  )
})

test_that("families are compared where their likelihoods can be", {
  d <- family_data("negative_binomial")
  plain <- mixspline(y ~ g + spl(x), d, family = poisson())
  spread <- update(plain, family = negative_binomial())
  ratio <- 2 * c(logLik(spread) - logLik(plain))
  expect_equal(anova(spread, plain)[2, "Pr(>Chisq)"], pchisq(ratio, 1, lower.tail = FALSE) / 2)
  table <- compare_fits(plain, spread, update(spread, . ~ spl(x)), update(spread, . ~ g + x))
  expect_equal(table$delta[[1]], ratio - 2)
  expect_identical(which.max(table$weight), 2L)
  average <- average_fits(table)
  expect_equal(fitted(average), exp(predict(average)))
  expect_equal(residuals(average), d$y - fitted(average))
  expect_refused(compare_fits(plain, update(plain, family = gaussian())), "cannot be compared")
  expect_refused(AIC(plain, update(plain, family = gaussian())), "cannot be compared")
  expect_refused(anova(update(plain, . ~ spl(x)), spread), "different families")
  quasi <- update(plain, family = quasipoisson())
  expect_refused(compare_fits(quasi, update(quasi, . ~ spl(x))), "negative_binomial")
  expect_refused(simulate(quasi), "negative_binomial")
  expect_refused(lack_of_fit(plain), "spline_test")
})

test_that("plots and geom_smooth() are on the scale of the response", {
  withr::local_pdf(NULL)
  view <- plot(by_group)[[1]]
  own <- view$curve[view$curve$group == "a", ]
  expect_equal(own$fit, unname(exp(predict(by_group, data.frame(x = own$x, g = "a")))))
  expect_true(all(view$curve$lwr > 0))
  held <- plot(mixspline(y ~ spl(x) + eta, family_data("logit"), family = binomial()))[[1]]
  expect_setequal(held$points$y, 0:1)
  expect_true(all(is.finite(plot(by_group, "residuals")$acf$curve$fit)))

  layer <- ggplot2::layer_data(ggplot2::ggplot(counts, ggplot2::aes(x, y)) +
    ggplot2::geom_smooth(
      method = mixspline, formula = y ~ spl(x), method.args = list(family = poisson)
    ))
  fit <- mixspline(y ~ spl(x), counts, family = poisson())
  band <- exp(predict(fit, layer["x"], interval = "confidence"))
  expect_equal(as.matrix(layer[c("y", "ymin", "ymax")]), band, ignore_attr = TRUE)
})

test_that("a matrix of responses is a fit for each column", {
  counts$many <- cbind(a = counts$y, b = rev(counts$y), c = replace(counts$y, 3, NA))
  fits <- mixspline(many ~ spl(x), counts, family = negative_binomial())
  one <- mixspline(many[, "b"] ~ spl(x), counts, family = negative_binomial())
  expect_equal(fitted(fits)[, "b"], fitted(one))
  expect_equal(residuals(fits)[, "b"], residuals(one))
  expect_equal(predict(fits, grid, type = "response")[, "b"], predict(one, grid, type = "response"))
  expect_equal(family(fits)$theta[["b"]], family(one)$theta)
  expect_output(print(fits), "negative_binomial")
})

test_that("a fit to successes and failures can be saved, updated and augmented", {
  cbpp <- transform(lme4::cbpp, well = size - incidence, w = rep(1:2, 28))
  cbpp$well[[3]] <- NA
  cbpp[5, c("incidence", "well")] <- 0
  fit <- mixspline(cbind(incidence, well) ~ period + (1 | herd), cbpp, w,
    na.action = na.exclude, family = binomial()
  )
  repeated <- update(fit, data = cbpp[rep(1:56, cbpp$w), ], weights = NULL)
  expect_same_loglik(fit, repeated)
  expect_identical(unname(which(is.na(fitted(fit)))), 3L)
  expect_identical(unserialize(serialize(fit, NULL))$design$family, fit$design$family)
  expect_no_warning(expect_same_loglik(update(fit), fit))
  rm(cbpp)
  expect_same_loglik(update(fit), fit)
  expect_named(model.frame(fit), c("cbind(incidence, well)", "period", "herd", "(weights)"))
  table <- generics::augment(fit, type = "response")
  expect_equal(table$.fitted, unname(fitted(fit)[-3]))
  expect_equal(table$.resid, unname(residuals(fit)[-3]))
  expect_identical(nrow(simulate(fit)), 56L)
})

test_that("emmeans has the intervals of predict(), and glm()'s ratios", {
  means <- summary(emmeans::emmeans(by_group, ~ g | x, at = list(x = 0.3)), type = "response")
  own <- predict(by_group, means[c("g", "x")], interval = "confidence", type = "response")
  expect_equal(as.matrix(means[c(3, 6, 7)]), own, ignore_attr = TRUE, tolerance = 1e-6)
  d <- family_data("logit")
  ratios <- lapply(list(mixspline, glm), function(fitter) {
    fit <- fitter(y ~ g + x + offset(eta), data = d, family = binomial())
    summary(pairs(emmeans::emmeans(fit, ~g, data = d)), type = "response")
  })
  expect_equal(c(ratios[[1]]), c(ratios[[2]]), tolerance = 1e-4)
})

test_that("a latent process is in simulations, prediction intervals and quantile residuals", {
  withr::local_seed(1)
  d <- data.frame(time = 1:1500)
  d$y <- rpois(1500, exp(2 + sin(d$time / 300) + arima.sim(list(ar = 0.7), 1500, sd = 0.4)))
  fit <- mixspline(y ~ spl(time), d, residual = ar1(~time), family = poisson())
  expect_equal(fit$phi$estimate, 0.7, tolerance = 0.1)
  expect_equal(fitted(fit), predict(fit, type = "response"))
  residuals <- residuals(fit, "quantile")
  expect_lt(max(abs(c(sd(residuals) - 1, cor(residuals[-1], residuals[-1500])))), 0.07)
  expect_equal(sd(rstandard(fit)), 1, tolerance = 0.4)
  limits <- predict(fit, d[c(1, 500), , drop = FALSE], interval = "prediction", type = "response")
  drawn <- apply(simulate(fit, 2000)[c(1, 500), ], 1, quantile, 0.975)
  expect_equal(limits[, "upr"], drawn, tolerance = 0.12)
  expect_lt(anova(update(fit, residual = NULL), fit, nsim = 19)[2, "Pr(>Chisq)"], 0.06)
  withr::local_pdf(NULL)
  expect_named(plot(fit, "residuals"), c("fitted", "x:time", "qq", "acf"))
  expect_refused(update(by_group, residual = independent(~g)), "quasipoisson")
})

test_that("differences and areas stay in range, and plots and broom take either scale", {
  withr::local_seed(1)
  d <- data.frame(x = runif(200), g = gl(2, 100))
  d$y <- runif(200) < plogis(3 * sin(6 * d$x) * c(1, -1)[d$g])
  fit <- mixspline(y ~ g * spl(x), d, family = binomial)
  expect_lte(max(abs(curve_difference(fit, type = "response")[c("lower", "upper")])), 1)
  area <- curve_area(fit, 0.7, 0.8, type = "response")
  expect_true(all(area$lower > 0 & area$upper < 0.1 + 1e-12))
  withr::local_pdf(NULL)
  view <- plot(fit, type = "link")[[1]]
  expect_equal(plogis(view$curve$fit), plot(fit)[[1]]$curve$fit)
  expect_identical(view$ylab, "logit(y)")
  expect_type(simulate(fit)[[1]], "logical")
  expect_no_match(capture_output(print(fit)), "Residual")
  expect_refused(mixspline(y ~ spl(x), d, binomial), "family = ")
  expect_refused(mixspline(y ~ spl(x), d, offset = x), "in the formula")
  skip_if_not_installed("generics")
  expect_equal(generics::tidy(fit, exponentiate = TRUE)$estimate, unname(exp(coef(fit))))
  added <- generics::augment(fit, type.predict = "response", type.residuals = "response")
  expect_equal(added$.fitted + added$.resid, as.double(d$y))
})

test_that("surfaces and related or independent effects work under a family", {
  withr::local_seed(1)
  d <- expand.grid(row = 1:15, col = 1:12)
  d$id <- gl(12, 1, 180)
  d$y <- rpois(180, exp(1 + sin(d$row / 3) * cos(d$col / 4) + rnorm(12, 0, 0.3)[d$id]))
  fit <- mixspline(y ~ pspl(row, knots = 6) * pspl(col, knots = 6) + (1 | id), d, family = poisson)
  related <- diag(12)
  dimnames(related) <- rep(list(levels(d$id)), 2)
  expect_same_loglik(update(fit, covariance = list(id = related)), fit)
  expect_equal(predict(fit, d, type = "response"), fitted(fit))
  expect_equal(sum(fitted(fit)), sum(d$y), tolerance = 1e-6)
})
