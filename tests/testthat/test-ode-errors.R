test_that("a logarithm has log-normal errors", {
  d <- Indometh[Indometh$Subject == 1, ]
  for (formula in c(log(conc) ~ time, log10(conc) ~ time, log(conc, 3) ~ time)) {
    fit <- odespline(formula, d, decay, lambda = Inf)
    peer <- lm(formula, d)
    unit <- eval(formula[[2L]], list(conc = exp(1)))
    expect_equal(coef(fit)[["k"]] * unit, -coef(peer)[[2L]], tolerance = 1e-6)
    expect_equal(
      c(sigma(fit), logLik(fit), AIC(fit)), c(sigma(peer), logLik(peer), AIC(peer)),
      tolerance = 1e-5
    )
    limits <- confint(peer) / unit
    expect_equal(
      unname(confint(fit)), unname(rbind(-limits[2L, 2:1], exp(limits[1L, ]))), tolerance = 1e-4
    )
    at <- data.frame(time = c(0.1, 12))
    expect_equal(
      predict(fit, at, interval = "prediction"), predict(peer, at, interval = "prediction"),
      tolerance = 1e-5
    )
    slope <- predict(fit, 3, deriv = 1, se.fit = TRUE)
    expect_equal(
      unname(c(slope$fit, slope$se.fit)), unname(coef(summary(peer))[2L, 1:2]), tolerance = 1e-5
    )
  }
})

test_that("on the log scale two pools agree with nls(), and forcing mends one", {
  d <- Indometh[Indometh$Subject == 1, ]
  fit <- odespline(log(conc) ~ time, d, pools, "fast + slow", lambda = Inf)
  peer <- nls(log(conc) ~ log(fast * exp(-k1 * time) + slow * exp(-k2 * time)), d,
    list(k1 = 2, k2 = 0.2, fast = 2, slow = 0.2)
  )
  expect_equal(coef(fit), coef(peer), tolerance = 1e-4)
  expect_equal(vcov(fit), vcov(peer), tolerance = 1e-3)
  change <- predict(fit, 1 + 1e-4, deriv = 1) - predict(fit, 1 - 1e-4, deriv = 1)
  expect_equal(predict(fit, 1, deriv = 2), change / 2e-4, tolerance = 1e-6)

  forced <- odespline(log(conc) ~ time, d, decay, fixed = c(k = 1), lambda = 3)
  # The mode of the states at the rows, by direct minimisation.
  gaps <- diff(d$time)
  objective <- function(z) {
    jumps <- exp(z[-1L]) - exp(z[-11L] - gaps)
    sum((log(d$conc) - z)^2) + 3 * sum(jumps^2 / (-expm1(-2 * gaps) / 2))
  }
  mode <- optim(log(d$conc), objective, method = "BFGS", control = list(reltol = 1e-14))$par
  expect_equal(unname(fitted(forced)), mode, tolerance = 1e-5)
  expect_equal(predict(forced), fitted(forced), tolerance = 1e-8)
})

test_that("errors that follow the mean maximise their likelihood", {
  withr::local_seed(1)
  d <- data.frame(time = rep(c(0.25, 0.5, 1, 2, 4, 8, 12, 24, 36), 4L))
  truth <- 10 * bateman(d$time, 1.5, 0.2)
  d$y <- truth + rnorm(36L, sd = sqrt(0.05^2 + (0.15 * truth)^2))
  deviance <- function(p, sd) {
    mean <- 10 * bateman(d$time, exp(p[[1L]]), exp(p[[2L]]))
    -sum(dnorm(d$y, mean, sd(mean, p[-(1:2)]), log = TRUE))
  }
  cases <- list(
    list(mean_power(0.5), -1, function(m, p) exp(p) * sqrt(m)),
    list(mean_power(), c(-1, 0.5), function(m, p) exp(p[[1L]]) * m^p[[2L]]),
    list(mean_power(1, TRUE), c(-2, -3), function(m, p) {
      sqrt(exp(2 * p[[1L]]) * m^2 + exp(2 * p[[2L]]))
    })
  )
  for (case in cases) {
    fit <- odespline(y ~ time, d, oral, "B",
      initial = c(A = 10, B = 0), lambda = Inf, residual = independent(case[[1L]])
    )
    peer <- nlminb(c(0.4, -1.6, case[[2L]]), deviance, sd = case[[3L]])
    expect_equal(unname(coef(fit)), exp(peer$par[1:2]), tolerance = 1e-4)
    expect_equal(c(logLik(fit)), -peer$objective, tolerance = 1e-6)
    expect_equal(attr(logLik(fit), "df"), length(peer$par))
    sd <- case[[3L]](fitted(fit), peer$par[-(1:2)]) * sqrt(36 / 34)
    expect_equal(residuals(fit, "normalized"), residuals(fit) / sd, tolerance = 1e-3)
    found <- predict(fit, d[1:9, ], se.fit = TRUE, interval = "prediction")
    width <- qt(0.975, 34) * sqrt(found$se.fit^2 + sd[1:9]^2)
    expect_equal(found$fit[, "upr"] - found$fit[, "fit"], width, tolerance = 1e-3)
    scaled <- update(fit, data = transform(d, y = 1e6 * y), initial = c(A = 1e7, B = 0))
    expect_equal(coef(scaled), coef(fit), tolerance = 1e-4)
  }
  draws <- as.matrix(simulate(fit, 2000L, seed = 1))
  expect_equal(apply(draws, 1L, stats::sd), sd, tolerance = 0.03)
})

test_that("a variance for each species agrees with gnls()", {
  d <- subset(soil_data(), truth > 0)
  fit <- odespline(value ~ time, d, metabolism, ~name,
    initial = c(parent = 100, m1 = 0), lambda = Inf, residual = independent(~name)
  )
  peer <- nlme::gnls(
    value ~ 100 *
      ifelse(
        name == "m1", kf * (exp(-km * time) - exp(-(ks + kf) * time)) / (ks + kf - km),
        exp(-(ks + kf) * time)
      ),
    d, start = c(ks = 0.04, kf = 0.06, km = 0.01), weights = nlme::varIdent(form = ~ 1 | name),
    control = nlme::gnlsControl(tolerance = 1e-8, nlsTol = 1e-4)
  )
  expect_equal(coef(fit), coef(peer), tolerance = 1e-4)
  expect_equal(c(logLik(fit)), c(logLik(peer)), tolerance = 1e-6)
  variances <- variance_components(fit)
  expect_equal(variances$term, c("forcing", "Residual:parent", "Residual:m1", "Residual"))
  expect_equal(variances$variance[2:3], unique(attr(residuals(peer), "std"))^2, tolerance = 1e-3)
})

test_that("rows whose mean must be zero do not break proportional errors", {
  d <- transform(soil_data(), value = truth * (1 + 0.05 * sin(1:32)))
  fit <- odespline(value ~ time, d, metabolism, ~name,
    initial = c(m1 = 0), lambda = Inf, residual = independent(mean_power(1))
  )
  expect_equal(coef(fit), coef(update(fit, subset = truth > 0)), tolerance = 1e-3)
  expect_true(is.finite(logLik(fit)) && all(is.finite(residuals(fit, "normalized"))))
})

test_that("errors that have no meaning are refused", {
  refused <- function(call, why) expect_error(call, why, class = "mixspline_error")
  fit <- odespline(conc ~ Time, Theoph[1:11, ], gut_blood, "blood", initial = c(blood = 0))
  refused(update(fit, log(conc) ~ .), "At time 0 nothing has reached")
  refused(update(fit, log(conc) ~ ., residual = independent(mean_power(1))), "already proportional")
  refused(update(fit, residual = ar1(~Time)), "`independent\\(\\)`")
  refused(update(fit, residual = independent(~Time)), "at least three rows")
  refused(update(fit, residual = independent(mean_power()), method = "GCV"), "GCV")
  refused(update(fit, residual = independent(~ spl(time))), "not a curve")
  refused(mean_power(-1), "`power`")
  refused(mean_power(0, TRUE), "already constant")
})

test_that("the level of a variance is found whether it is an integer or a double", {
  d <- transform(Indometh, assay = ifelse(time < 2, 1e5, 2e5))
  fit <- odespline(conc ~ time, d, reactions(k = "A ->"),
    lambda = Inf, residual = independent(~assay)
  )
  expect_identical(
    predict(fit, transform(d, assay = as.integer(assay)), interval = "prediction"),
    predict(fit, d, interval = "prediction")
  )
})
