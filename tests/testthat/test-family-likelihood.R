test_that("cbpp has glmmTMB's restricted likelihood, in every form of the response", {
  cbpp <- lme4::cbpp
  fit <- mixspline(
    cbind(incidence, size - incidence) ~ period + (1 | herd), cbpp, family = binomial
  )
  expect_lt(abs(logLik(fit) + 93.199067), 1e-6)
  expect_equal(component(fit, "herd"), 0.464943, tolerance = 1e-5)
  expect_identical(attr(logLik(fit), "df"), 5)
  shares <- mixspline(incidence / size ~ period + (1 | herd), cbpp, size, family = "binomial")
  expect_same_loglik(shares, fit, 1e-9)

  animals <- cbpp[rep(seq_len(nrow(cbpp)), cbpp$size), ]
  animals$ill <- sequence(cbpp$size) <= animals$incidence
  animals$state <- factor(animals$ill, labels = c("well", "ill"))
  for (response in c("ill", "state", "as.integer(ill)")) {
    each <- mixspline(
      reformulate("period + (1 | herd)", str2lang(response)), animals, family = binomial()
    )
    expect_equal(coef(each), coef(fit), tolerance = 1e-6)
    expect_equal(c(logLik(each)), c(logLik(fit)) - sum(lchoose(cbpp$size, cbpp$incidence)))
  }
})

test_that("the coal disasters have the figures of mgcv and of dense algebra", {
  coal <- data.frame(year = 1851:1962, y = tabulate(floor(boot::coal$date) - 1850))
  fit <- mixspline(y ~ pspl(year, knots = 20), coal, family = poisson())
  expect_lt(abs(logLik(fit) + 177.939240), 1e-6)
  expect_lt(max(abs(fitted(fit)[c(1, 50, 100)] - c(3.08552, 1.13286, 0.71267))), 1e-5)
  fit <- smoothing_spline(coal$year, coal$y, family = poisson)
  expect_lt(abs(logLik(fit) + 177.90710), 1e-5)
  expect_lt(max(abs(fitted(fit)[c(1, 50, 100)] - c(3.1067, 1.1295, 0.7088))), 1e-4)
})

test_that("on 100 random designs the likelihood is dense algebra's, and never below glmmTMB's", {
  formulas <- list(
    y ~ x + (1 | id), y ~ g * x + (1 | id) + (1 | site), y ~ x + (x | id), y ~ x + (x || id)
  )
  agreed <- 0
  for (seed in 1:100) {
    case <- family_cases[[seed %% 7 + 1]]
    d <- random_responses(seed, case)
    kind <- seed %% 4 + 1
    fit <- mixspline(formulas[[kind]], d, family = case$ours)
    effects <- function(term, z, group) sqrt(component(fit, term)) * by_level(z, group)
    z <- switch(kind,
      effects("id", d$x^0, d$id),
      cbind(effects("id", d$x^0, d$id), effects("site", d$x^0, d$site)),
      with(
        eigen(VarCorr(fit)$id), by_level(cbind(1, d$x) %*% vectors %*% diag(abs(values)^0.5), d$id)
      ),
      cbind(effects("id", d$x^0, d$id), effects("id:x", d$x, d$id))
    )
    dense <- dense_laplace(
      function(eta) case$density(d$y, eta, fit), model.matrix(fit), z, predict(fit)
    )
    expect_lt(abs(logLik(fit) - dense$loglik), 1e-6)
    expect_lt(max(abs(predict(fit) - dense$eta)), 1e-6)
    peer <- if (is.character(case$peer)) glmmTMB::nbinom2() else case$peer
    peer <- suppressWarnings(
      glmmTMB::glmmTMB(formulas[[kind]], d, family = peer, REML = TRUE, se = FALSE)
    )
    gain <- c(logLik(fit)) + peer$fit$objective
    expect_gt(gain, -1e-4)
    agreed <- agreed + (gain < 1e-4)
  }
  expect_gt(agreed, 85)
})

test_that("curves are at the maximum of the dense likelihood, on both solvers", {
  for (name in names(family_cases)) {
    case <- family_cases[[name]]
    d <- family_data(name, 120)
    d$x <- round(d$x, 2)
    bases <- list(`spl(x)` = hand_spline(d$x), `pspl(x, knots = 12)` = hand_pspline(d$x, 12))
    for (term in names(bases)) {
      fit <- mixspline(reformulate(c("g", term), "y"), d, family = case$ours)
      dense <- function(change) {
        z <- sqrt(variance_components(fit)$variance[[1]] * exp(change)) * bases[[term]]
        dense_laplace(function(eta) case$density(d$y, eta, fit), model.matrix(fit), z, predict(fit))
      }
      here <- dense(0)
      expect_lt(abs(logLik(fit) - here$loglik), 1e-6)
      expect_lt(max(abs(predict(fit) - here$eta)), 1e-6)
      expect_lt(abs(dense(0.01)$loglik - dense(-0.01)$loglik) / 0.02, 1e-4)
      if (name %in% c("poisson", "logit")) {
        expect_equal(
          predict(fit, se.fit = TRUE)$se.fit, here$se, tolerance = 1e-6, ignore_attr = TRUE
        )
      }
    }
  }
})

test_that("Student's t maximises the likelihood with expected weights in its determinant", {
  d <- wiggly(100)
  d$y <- d$y + withr::with_seed(1, rt(100, 3) / 3)
  for (formula in c(y ~ spl(x), y ~ spl(x, knots = sort(d$x)))) {
    fit <- mixspline(formula, d, family = student_t())
    dense <- function(change) {
      values <- c(variance_components(fit)$variance, family(fit)$df) * exp(change)
      df <- values[[3]]
      density <- function(eta) {
        dt((d$y - eta) / sqrt(values[[2]]), df, log = TRUE) - log(values[[2]]) / 2
      }
      excess <- log(dt(0, df) * sqrt(2 * pi * (df + 3) / (df + 1))) * sum(hatvalues(fit)^2)
      dense_laplace(density, cbind(1, d$x), sqrt(values[[1]]) * hand_spline(d$x), fitted(fit),
        weights = (df + 1) / (df + 3) / values[[2]]
      )$loglik - excess
    }
    expect_lt(abs(logLik(fit) - dense(0)), 1e-5)
    for (k in 1:3) expect_lt(abs(dense(0.01 * (1:3 == k)) - dense(-0.01 * (1:3 == k))) / 0.02, 2e-3)
  }
})

test_that("many small groups do not pass for heavy tails", {
  p <- vapply(1:12, function(seed) {
    withr::local_seed(seed)
    d <- data.frame(x = runif(300), g = gl(150, 2))
    d$y <- sin(6 * d$x) + rnorm(150, 0, 2)[d$g] + rnorm(300)
    normal <- mixspline(y ~ spl(x) + (1 | g), d)
    anova(normal, update(normal, family = student_t))[["Pr(>Chisq)"]][[2]]
  }, 0)
  expect_lte(sum(p < 0.05), 2)
})

test_that("a curve never lowers the likelihood of a latent process beside a shape", {
  for (seed in c(1:3, 7)) {
    withr::local_seed(seed)
    d <- data.frame(t = 1:100)
    mean <- as.vector(exp(2 + arima.sim(list(ar = 0.6), 100, sd = 0.3)))
    responses <- list(rgamma(100, 20, 20 / mean), rnbinom(100, mu = mean, size = 10))
    for (k in 1:2) {
      d$y <- responses[[k]]
      family <- list(Gamma("log"), negative_binomial())[[k]]
      line <- mixspline(y ~ t, d, residual = ar1(~t), family = family)
      expect_gt(logLik(update(line, . ~ spl(t))) - logLik(line), -1e-4)
    }
  }
})

test_that("huge counts and precise data keep their digits", {
  withr::local_seed(1)
  d <- data.frame(x = runif(150))
  d$z <- rgamma(150, 3, 3 / exp(sin(6 * d$x)))
  thetas <- vapply(c(1e6, 1e9, 1e12), function(k) {
    expect_no_warning(fit <- mixspline(round(z * k) ~ spl(x), d, family = negative_binomial))
    family(fit)$theta
  }, 0)
  expect_equal(thetas[-1], thetas[-3], tolerance = 1e-3)
  expect_no_warning(fit <- mixspline(pressure ~ spl(temperature), pressure, family = quasipoisson))
  expect_equal(sigma(fit)^2, sum(residuals(fit, "pearson")^2) / df.residual(fit), tolerance = 1e-4)
})

test_that("the limits of a variance are those of the Laplace likelihood", {
  withr::local_seed(2)
  d <- data.frame(x = runif(120), id = gl(40, 3))
  d$y <- rbinom(120, 1, plogis(d$x + rnorm(40, 0, 2)[d$id]))
  fit <- mixspline(y ~ x + (1 | id), d, family = binomial())
  density <- function(eta) dbinom(d$y, 1, plogis(eta), log = TRUE)
  for (limit in confint(fit, "variances")[1, ]) {
    z <- sqrt(limit) * model.matrix(~ 0 + id, d)
    dense <- dense_laplace(density, cbind(1, d$x), z, predict(fit))$loglik
    expect_equal(2 * (as.vector(logLik(fit)) - dense), qchisq(0.95, 1), tolerance = 1e-3)
  }
})

test_that("gross outliers do not move Student's t, however large", {
  d <- wiggly(200)
  clean <- predict(mixspline(y ~ spl(x), d), se.fit = TRUE)
  for (size in c(5, 1e3, 1e30)) {
    dirty <- d
    dirty$y[1:10 * 20] <- dirty$y[1:10 * 20] + size
    for (formula in c(y ~ spl(x), y ~ pspl(x))) {
      expect_no_warning(fit <- mixspline(formula, dirty, family = student_t()))
      expect_lt(sqrt(mean(((fitted(fit) - clean$fit) / clean$se.fit)^2)), 1)
    }
  }
})

test_that("theta and df reach their limits, which are the Poisson and Gaussian fits", {
  d <- family_data("poisson")
  d$y <- withr::with_seed(1, rbinom(200, 12, plogis(d$eta - 1)))
  fit <- mixspline(y ~ spl(x), d, family = negative_binomial())
  expect_identical(family(fit)$theta, Inf)
  expect_same_loglik(fit, mixspline(y ~ spl(x), d, family = poisson()))
  expect_identical(family(update(fit, family = negative_binomial(3)))$theta, 3)
  d$y <- d$eta + withr::with_seed(1, runif(200))
  fit <- mixspline(y ~ g + pspl(x, knots = 10), d, family = student_t())
  expect_identical(family(fit)$df, Inf)
  expect_same_loglik(fit, update(fit, family = gaussian()))
})

test_that("without random terms every family is glm()", {
  cases <- list(
    poisson = poisson(), poisson = quasipoisson(), logit = binomial("probit"),
    logit = quasibinomial(), Gamma = Gamma("log"), gaussian = gaussian("log")
  )
  for (i in seq_along(cases)) {
    d <- family_data(names(cases)[[i]], 60)
    d$w <- rep(1:3, 20)
    fit <- mixspline(y ~ g + x + offset(eta / 2), d, w, family = cases[[i]])
    peer <- glm(y ~ g + x + offset(eta / 2), cases[[i]], d, w, control = list(epsilon = 1e-14))
    expect_equal(coef(fit), coef(peer), tolerance = 1e-6)
    expect_equal(vcov(fit), vcov(peer), tolerance = 1e-6)
    expect_equal(summary(fit)$coefficients[, 5], coef(summary(peer))[, 4], tolerance = 1e-5)
    expect_equal(hatvalues(fit), hatvalues(peer), tolerance = 1e-6)
    expect_equal(deviance(fit), deviance(peer))
    expect_equal(residuals(fit), residuals(peer), tolerance = 1e-6)
    for (type in c("pearson", "working", "response")) {
      expect_equal(residuals(fit, type), residuals(peer, type), tolerance = 1e-6)
    }
    expect_equal(rstandard(fit), rstandard(peer), tolerance = 1e-6)
    expect_equal(rstudent(fit), rstudent(peer), tolerance = 1e-6)
    expect_equal(cooks.distance(fit), cooks.distance(peer), tolerance = 1e-6)
    for (type in c("link", "response")) {
      expect_equal(
        predict(fit, d[1:5, ], se.fit = TRUE, type = type)[1:2],
        predict(peer, d[1:5, ], se.fit = TRUE, type = type)[1:2],
        tolerance = 1e-6
      )
    }
  }
})

test_that("a quasi family has Pearson's dispersion, and mgcv's curve for it", {
  d <- family_data("negative_binomial")
  fit <- mixspline(y ~ pspl(x, knots = 12), d, family = quasipoisson())
  expect_equal(sigma(fit)^2, sum(residuals(fit, "pearson")^2) / df.residual(fit), tolerance = 1e-6)
  expect_identical(c(logLik(fit)), NA_real_)
  d$z <- hand_pspline(d$x, 12)
  peer <- mgcv::gam(y ~ x + z, quasipoisson(), d,
    method = "REML", scale = sigma(fit)^2, paraPen = list(z = list(diag(ncol(d$z))))
  )
  expect_equal(fitted(fit), fitted(peer), tolerance = 1e-4, ignore_attr = TRUE)
  expect_equal(fitted(update(fit, I(y / 1e6) ~ .)) * 1e6, fitted(fit), tolerance = 1e-6)
})

test_that("default knots stand in for a knot at every x", {
  for (name in c("poisson", "logit", "negative_binomial")) {
    d <- family_data(name, 5000)
    d$x <- d$x^3
    fit <- mixspline(y ~ spl(x) + (1 | id), d, family = family_cases[[name]]$ours)
    full <- update(fit, y ~ spl(x, knots = sort(d$x)) + (1 | id))
    expect_lt(fit$design$curves[[1]]$knots, 500)
    expect_same_loglik(fit, full, 0.05)
    exact <- predict(full, se.fit = TRUE)
    expect_lt(max(abs(predict(fit) - exact$fit) / exact$se.fit), 0.1)
  }
})

test_that("a given df or lambda holds under a family", {
  d <- family_data("negative_binomial")
  for (formula in c(y ~ spl(x, df = 7), y ~ pspl(x, df = 7) + (1 | id))) {
    fit <- mixspline(formula, d, family = negative_binomial())
    expect_equal(variance_components(fit)$edf[[1]], 7, tolerance = 1e-5)
  }
  fit <- mixspline(y ~ spl(x), d, family = poisson())
  expect_same_loglik(update(fit, y ~ spl(x, lambda = curve_lambda(fit))), fit)
  free <- mixspline(y ~ pspl(x, knots = 5, lambda = 0), d, family = poisson())
  peer <- glm(y ~ x + hand_pspline(x, 5), poisson(), d)
  expect_equal(fitted(free), fitted(peer), tolerance = 1e-6)
})

test_that("ar1() is a latent process, with dense algebra's likelihood and glmmTMB's maximum", {
  for (name in c("poisson", "logit", "Gamma")) {
    case <- family_cases[[name]]
    d <- expand.grid(time = 1:30, id = gl(8, 1))
    withr::local_seed(1)
    d$y <- case$draw(d$time / 30 + c(replicate(8, arima.sim(list(ar = 0.7), 30, sd = 0.7))))
    d <- d[-c(5, 40, 41), ]
    fit <- mixspline(y ~ time, d, residual = ar1(~ time | id), family = case$ours)
    covariance <- component(fit, "ar1") * fit$phi$estimate^abs(outer(d$time, d$time, "-")) *
      outer(d$id, d$id, "==")
    density <- function(eta) case$density(d$y, eta, fit)
    dense <- dense_laplace(density, model.matrix(fit), t(chol(covariance)), predict(fit))
    expect_lt(abs(logLik(fit) - dense$loglik), 1e-6)
    peer <- glmmTMB::glmmTMB(y ~ time + ar1(0 + factor(time) | id), d, case$peer, REML = TRUE)
    expect_same_loglik(fit, peer, 1e-4)
    expect_equal(attr(logLik(fit), "df"), attr(logLik(peer), "df"))
    expect_same_loglik(update(fit, residual = ar1(~ time | id, nugget = TRUE)), fit)
  }
})

test_that("a few negative weights leave the log-link Gaussian likelihood as it is", {
  d <- family_data("gaussian", level = -1)
  d$y <- exp(d$eta + as.integer(d$id) / 10) + withr::with_seed(2, rnorm(200, sd = 0.22))
  expect_no_warning(fit <- mixspline(y ~ poly(x, 3) + (1 | id), d, family = gaussian("log")))
  expect_gt(sum(d$y > 2 * fitted(fit)), 3)
  z <- sqrt(component(fit, "id")) * by_level(d$x^0, d$id)
  density <- function(eta) dnorm(d$y, exp(eta), sigma(fit), log = TRUE)
  expect_lt(
    abs(logLik(fit) - dense_laplace(density, model.matrix(fit), z, predict(fit))$loglik), 1e-3
  )
})
