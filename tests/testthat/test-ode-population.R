soils <- function(count = 6L, spread = 0.4) {
  d <- expand.grid(t = c(0, 1, 3, 7, 14, 28, 60, 90), soil = factor(seq_len(count)))
  d$y <- 100 * exp(-0.05 * exp(rnorm(count, 0, spread))[d$soil] * d$t) + rnorm(nrow(d), 0, 3)
  d
}
relative_error <- function(found, truth) max(abs(unlist(found) / unlist(truth) - 1))

test_that("Theoph agrees with nlme", {
  fit <- theoph_fit()
  peer <- nlme::nlme(conc ~ Dose * exp(a - v) * (exp(-exp(e) * Time) - exp(-exp(a) * Time)) /
    (exp(a) - exp(e)),
    Theoph, fixed = a + e + v ~ 1, random = nlme::pdDiag(a + e + v ~ 1), start = c(0.5, -2.5, -0.8)
  )
  expect_lt(relative_error(coef(fit), exp(nlme::fixef(peer))), 0.03)
  spreads <- sqrt(variance_components(fit)$variance[-1L])
  expect_lt(relative_error(spreads, as.numeric(nlme::VarCorr(peer)[, "StdDev"])), 0.06)
  expect_lt(relative_error(sqrt(diag(vcov(fit))) / coef(fit), sqrt(diag(vcov(peer)))), 0.06)
  expect_lt(relative_error(confint(fit, "ka"), c(1.07, 2.32)), 0.1)
  expect_lt(max(abs(ranef(fit)$Subject - nlme::ranef(peer))), 0.06)
  expect_equal(predict(fit), fitted(fit))
})

test_that("Phenobarb, with its repeated doses, agrees with nlme", {
  d <- as.data.frame(nlme::Phenobarb)
  doses <- with(d[!is.na(d$dose), ], data.frame(Subject, time, amount = dose))
  clearance <- linear_ode(function(cl, v) -cl / v, c(cl = 0.01, v = 1), positive = TRUE)
  fit <- odespline(
    conc ~ time, d, clearance, "x1 / v", series = ~Subject, doses = doses, lambda = Inf
  )
  expect_lt(
    relative_error(c(coef(fit)[[1L]] / coef(fit)[[2L]], coef(fit)[[2L]]), c(0.00436, 1.41)), 0.1
  )

  fit <- update(fit, system = decay, observe = "parent / V", covariates = list(V = ~ log(Wt)))
  withr::local_package("nlme")
  peer <- nlme::nlme(conc ~ phenoModel(Subject, time, dose, k + v, v), nlme::Phenobarb,
    fixed = list(k ~ 1, v ~ log(Wt)), random = nlme::pdDiag(k + v ~ 1), start = c(-5, 0, 1),
    na.action = NULL, naPattern = ~ !is.na(conc)
  )
  expect_lt(relative_error(coef(fit), c(exp(nlme::fixef(peer)[1:2]), nlme::fixef(peer)[3L])), 0.03)
  expect_error(predict(fit, data.frame(time = 5)), "needs `doses`", class = "mixspline_error")
})

test_that("the likelihood is close to the integral over a random rate, and at its maximum", {
  withr::local_seed(1)
  d <- soils()
  fit <- odespline(y ~ t, d, decay, initial = c(parent = 100), series = ~soil, lambda = Inf)
  u <- seq(-6, 6, 0.005)
  loglik <- function(p) {
    sum(vapply(split(d, d$soil), function(own) {
      means <- 100 * exp(-outer(own$t, exp(p[[1L]] + p[[2L]] * u)))
      log(sum(exp(colSums(dnorm(own$y, means, p[[3L]], log = TRUE))) * dnorm(u)) * 0.005)
    }, 0))
  }
  found <- c(log(coef(fit)), sqrt(variance_components(fit)$variance[-1L]))
  best <- optim(found, loglik, control = list(fnscale = -1, reltol = 1e-10))
  expect_equal(found, best$par, tolerance = 2e-3)
  expect_lt(abs(logLik(fit) - best$value), 0.1)
})

test_that("with precise series the interval of a typical rate is Student's", {
  withr::local_seed(2)
  d <- expand.grid(t = 0:5, soil = 1:6)
  logs <- rnorm(6L, -1, 0.4)
  d$y <- 100 * exp(-exp(logs)[d$soil] * d$t) + rnorm(36L, sd = 0.001)
  fit <- odespline(y ~ t, d, decay, series = ~soil, lambda = Inf)
  expect_equal(log(c(confint(fit, "k"))), c(t.test(logs)$conf.int), tolerance = 1e-3)
  group <- gl(2L, 3L, labels = c("loam", "sand"))
  fit <- update(fit, data = cbind(d, type = group[d$soil]), covariates = list(k = ~type))
  limits <- confint(fit, c("k", "k:typesand"))
  expect_equal(
    unname(rbind(log(limits[1L, ]), limits[2L, ])), unname(confint(lm(logs ~ group))),
    tolerance = 2e-3
  )
  expect_equal(
    ode_endpoints(fit, newdata = data.frame(type = "sand"))$estimate[[1L]],
    log(2) / exp(mean(logs[4:6])),
    tolerance = 1e-4
  )
})

test_that("soils that differ widen the interval, and soils that do not have no variance", {
  withr::local_seed(1)
  covered <- replicate(100L, {
    limits <- confint(odespline(y ~ t, soils(), decay, series = ~soil), "k")
    limits[[1L]] < 0.05 && limits[[2L]] > 0.05
  })
  expect_gte(mean(covered), 0.9)
  d <- soils(spread = 0)
  d$y <- d$y[1:8]
  fit <- odespline(y ~ t, d, decay, series = ~soil, lambda = Inf)
  expect_identical(variance_components(fit)$variance[[2L]], 0)
  shared <- update(fit, random = character())
  expect_equal(coef(fit), coef(shared), tolerance = 1e-4)
  expect_length(ranef(shared), 0L)
})

test_that("covariates of shared rates agree with nls()", {
  withr::local_seed(3)
  d <- soils(spread = 0.1)
  d$heat <- c(2010, 2012, 2015, 2020, 2021, 2024)[d$soil] / 10
  fit <- odespline(y ~ t, d, decay,
    initial = c(parent = 100), series = ~soil, lambda = Inf, random = character(),
    covariates = list(k = ~ I(heat - 200))
  )
  peer <- nls(y ~ 100 * exp(-k * exp(b * (heat - 200)) * t), d, list(k = 0.05, b = 0))
  expect_equal(unname(coef(fit)), unname(coef(peer)), tolerance = 1e-4)
  expect_equal(unname(vcov(fit)), unname(vcov(peer)), tolerance = 1e-3)
  expect_equal(unname(confint(fit)), unname(suppressMessages(confint(peer))), tolerance = 1e-3)
  at <- data.frame(t = 10, soil = c("1", "new"), heat = 203)
  expect_equal(unname(predict(fit, at)), c(predict(peer, at)), tolerance = 1e-4)
  expect_equal(fitted(update(fit, covariates = list(k = ~heat))), fitted(fit), tolerance = 1e-5)
})

test_that("a new series is a typical one, with the spread of the population", {
  fit <- theoph_fit()
  at <- data.frame(Time = 5, Subject = "new", Dose = 4)
  curve <- function(p) 4 * bateman(5, exp(p[[1L]]), exp(p[[2L]]), exp(p[[3L]]))
  slopes <- apply(diag(3L) * 1e-5, 1L, function(h) {
    curve(log(coef(fit)) + h) - curve(log(coef(fit)) - h)
  }) / 2e-5
  typical <- drop(slopes %*% (vcov(fit) / tcrossprod(coef(fit))) %*% slopes)
  between <- sum(slopes^2 * variance_components(fit)$variance[2:4])
  found <- predict(fit, at, se.fit = TRUE)
  expect_equal(
    unname(c(found$fit, found$se.fit^2)), c(curve(log(coef(fit))), typical + between),
    tolerance = 1e-6
  )
  expect_equal(
    unname(predict(fit, at, re.form = NA, se.fit = TRUE)$se.fit^2), typical, tolerance = 1e-6
  )
  expect_lt(predict(fit, transform(at, Subject = "3"), se.fit = TRUE)$se.fit, found$se.fit / 2)
  rows <- Theoph$Time[[7L]] == Theoph$Time & Theoph$Subject == 1
  draws <- unlist(simulate(fit, 1000L, seed = 1, conditional = FALSE)[rows, ])
  expect_equal(var(draws), between + sigma(fit)^2, tolerance = 0.2)
})

test_that("`re.form` keeps all of a series' own parameters or none", {
  fit <- theoph_fit()
  expect_equal(predict(fit, re.form = ~ (1 | Subject)), fitted(fit))
  typical <- Theoph$Dose * do.call(bateman, c(list(Theoph$Time), unname(coef(fit))))
  expect_equal(unname(predict(fit, re.form = ~0)), typical)
  for (wrong in c(~ (1 | Dose), ~ (ka | Subject), ~Time)) {
    expect_error(predict(fit, re.form = wrong), "all its own", class = "mixspline_error")
  }
  expect_error(
    predict(theoph_fit(random = character()), re.form = ~ (1 | Subject)), "no parameter",
    class = "mixspline_error"
  )
})

test_that("emmeans has the intervals of predict(), for a population and with forcing", {
  limits <- function(fit) {
    means <- as.data.frame(emmeans::emmeans(fit, ~Time, at = list(Time = c(2, 8))))
    unname(as.matrix(means[c("emmean", "lower.CL", "upper.CL")]))
  }
  expected <- function(fit) {
    unname(predict(fit, data.frame(Time = c(2, 8)), re.form = NA, interval = "confidence"))
  }
  fit <- theoph_fit()
  expect_equal(limits(fit), expected(fit))
  expect_equal(summary(emmeans::emmeans(fit, ~Time))$df, 11)
  d <- transform(oral_data(wobble = 0.3), Time = time)
  forced <- odespline(y ~ Time, d, oral, "B", initial = c(B = 0))
  expect_equal(limits(forced), expected(forced), tolerance = 1e-3)
})

test_that("residuals by series stand at the number that names the series", {
  fit <- theoph_fit()
  withr::local_pdf(NULL)
  view <- plot(fit, "residuals")$series
  means <- tapply(residuals(fit, "normalized"), as.integer(as.character(Theoph$Subject)), mean)
  expect_equal(view$curve, data.frame(x = 1:12, fit = as.vector(means)))
  expect_equal(tapply(view$points$y, view$points$x, mean), means)
})

test_that("one poorly known random rate leaves the others their standard errors", {
  d <- as.data.frame(nlme::Quinidine)
  given <- d[!is.na(d$dose), ]
  # Eight earlier doses stand for a steady state.
  counts <- ifelse(is.na(given$interval), 1L, 9L)
  doses <- with(given[rep(seq_along(counts), counts), ], data.frame(
    Subject, amount = dose, into = "gut",
    time = time - replace(interval, is.na(interval), 0) * (sequence(counts) - 1L)
  ))
  fit <- odespline(conc ~ time, d, gut_blood, "blood / V", series = ~Subject, doses = doses)
  errors <- function(fit) sqrt(diag(vcov(fit)))[c("ke", "V")]
  expect_lt(relative_error(errors(fit), errors(update(fit, random = c("ke", "V")))), 0.2)
})

test_that("random rates and forcing are estimated together", {
  withr::local_seed(4)
  d <- expand.grid(t = seq(0.5, 15, 0.5), id = 1:30)
  rates <- 0.3 * exp(rnorm(30L, sd = 0.3))
  d$y <- rnorm(900L, sd = 0.3) + unlist(lapply(rates, function(k) {
    shocks <- rnorm(30L, sd = 0.5 * sqrt(-expm1(-k) / (2 * k)))
    c(stats::filter(shocks, exp(-k / 2), "recursive", init = 20))
  }))
  system <- linear_ode(function(k) -k, c(k = 1))
  fit <- odespline(y ~ t, d, system, initial = c(x1 = 20), series = ~id)
  expect_lt(
    relative_error(sqrt(variance_components(fit)$variance), c(0.5, sd(log(rates)), 0.3)), 0.15
  )
  expect_equal(predict(fit), fitted(fit), tolerance = 1e-8)
  small <- update(fit, system = decay, initial = c(parent = 20), subset = id < 5)
  expect_equal(withr::with_seed(1, spline_test(small, nsim = 19))$p.value, 0.05)
})

test_that("series without noise give their rates, alike or not", {
  d <- expand.grid(t = c(0.25, 0.5, 1, 2, 4, 8, 16), id = 1:4)
  for (factors in list(rep(1, 4L), c(0.5, 1, 1, 2))) {
    d$y <- 4 * bateman(d$t, 1.5, 0.1 * factors[d$id], 0.5)
    fit <- expect_silent(
      odespline(y ~ t, d, oral, "B / V", initial = c(A = 4, B = 0), series = ~id)
    )
    expect_equal(coef(fit), c(ka = 1.5, ke = 0.1, V = 0.5), tolerance = 1e-4)
    expect_equal(ranef(fit)$id$ke, log(factors), tolerance = 1e-4)
    expect_lt(max(abs(residuals(fit))), 1e-6)
  }
})

test_that("widely spread subjects keep absorption and elimination apart", {
  withr::local_seed(1)
  d <- expand.grid(t = c(0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24), id = 1:40)
  for (replicate in 1:10) {
    logs <- log(c(1.5, 0.09, 0.45)) + matrix(rnorm(120L, sd = c(1, 0.8, 0.7)), 3L)
    own <- exp(logs[, d$id])
    d$y <- rnorm(400L, 4 * bateman(d$t, own[1L, ], own[2L, ], own[3L, ]), 0.4)
    fit <- odespline(y ~ t, d, oral, "B / V", initial = c(A = 4, B = 0), series = ~id)
    expect_lt(max(abs(log(coef(fit)) - rowMeans(logs))), 0.25)
  }
})

test_that("a population does not depend on threads, row order or units", {
  withr::local_seed(5)
  d <- soils(70L)
  fit <- odespline(y ~ t, d, decay, series = ~soil, lambda = Inf)
  expect_identical(withr::with_options(list(mixspline.threads = 1), coef(update(fit))), coef(fit))
  expect_equal(coef(update(fit, data = d[sample(560L), ])), coef(fit))
  scaled <- update(fit, data = transform(d, y = y * 1e-6, t = t * 1e4))
  expect_equal(ranef(scaled), ranef(fit), tolerance = 1e-4)
})

test_that("populations that make no sense are refused", {
  refused <- function(why, ...) expect_error(theoph_fit(...), why, class = "mixspline_error")
  refused("unknown parameter `CL`", random = "CL")
  refused("must name the parameters", random = ~ka)
  refused("both in `fixed`", random = "ka", fixed = c(ka = 1))
  refused("unknown parameter `CL`", covariates = list(CL = ~Wt))
  refused("constant within a series", covariates = list(V = ~Time))
  refused("collinear", covariates = list(V = ~ Wt + I(2 * Wt)))
  refused("too many", covariates = list(V = ~Subject))
  refused("intercept", covariates = list(V = ~ 0 + Wt))
  refused("named list", covariates = ~Wt)
  refused("`random = character\\(\\)`", method = "GCV")
})

test_that("a request for the intervals of variances says what to write", {
  fit <- odespline(conc ~ time, Indometh, reactions(ke = "blood ->"), series = ~Subject)
  expect_error(confint(fit, "variances"), "variance_components", class = "mixspline_error_input")
  expect_equal(nrow(compare_fits(smaller = update(fit, random = character()), fit)), 2L)
})
