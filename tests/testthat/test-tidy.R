skip_if_not_installed("generics")

gappy <- transform(cars, dist = replace(dist, 3L, NA), w = rep(1:2, 25))

test_that("a linear model is tidied, glanced at and augmented with the figures of lm()", {
  fit <- mixspline(dist ~ speed, gappy, weights = w)
  peer <- lm(dist ~ speed, gappy, weights = w)
  table <- generics::tidy(fit, conf.int = TRUE, conf.level = 0.9)
  expect_equal(table$term, names(coef(peer)))
  expect_equal(
    as.matrix(table[c("estimate", "std.error", "statistic", "p.value", "conf.low", "conf.high")]),
    cbind(coef(summary(peer)), confint(peer, level = 0.9)),
    ignore_attr = TRUE
  )
  expect_equal(table$df, c(47, 47))
  expect_equal(
    unlist(generics::glance(fit)[c("nobs", "sigma", "edf", "df.residual", "logLik")]),
    c(49, sigma(peer), 2, 47, logLik(peer, REML = TRUE)),
    ignore_attr = TRUE
  )
  rows <- generics::augment(fit, se_fit = TRUE, interval = "confidence")
  expected <- predict(peer, se.fit = TRUE, interval = "confidence")
  expect_equal(
    as.matrix(rows[c(".fitted", ".lower", ".upper", ".se.fit", ".resid", ".hat", ".std.resid")]),
    cbind(expected$fit, expected$se.fit, residuals(peer), hatvalues(peer), rstandard(peer)),
    ignore_attr = TRUE
  )
  expect_equal(rownames(rows), names(fitted(peer)))
})

test_that("variances and random effects are those of lme4", {
  skip_if_not_installed("lme4")
  formula <- Reaction ~ Days + (Days | Subject)
  fit <- mixspline(formula, lme4::sleepstudy)
  peer <- lme4::lmer(formula, lme4::sleepstudy)
  components <- as.data.frame(lme4::VarCorr(peer))
  table <- generics::tidy(fit, "ran_pars")
  expect_equal(table$type, rep(c("variance", "correlation"), c(3L, 1L)))
  expect_equal(table$estimate, c(components$vcov[-3L], components$sdcor[[3L]]), tolerance = 1e-3)
  effects <- generics::tidy(fit, "ran_vals")
  expected <- as.matrix(ranef(peer)$Subject)[cbind(effects$level, effects$term)]
  expect_equal(effects$estimate, expected, tolerance = 1e-3)
  both <- generics::tidy(fit, c("fixed", "ran_pars"))
  expect_equal(both$effect, rep(c("fixed", "ran_pars"), c(2L, 4L)))
  expect_equal(unlist(generics::glance(fit)[c("AIC", "BIC")]), c(AIC = AIC(peer), BIC = BIC(peer)))
  expect_equal(nrow(generics::tidy(mixspline(dist ~ spl(speed), cars), "ran_vals")), 0L)
})

test_that("augment() lines its columns up with the data, whatever rows were left out", {
  for (action in c(na.omit, na.exclude)) {
    fit <- mixspline(dist ~ spl(speed), gappy, na.action = action)
    rows <- generics::augment(fit, gappy)
    expect_equal(which(is.na(rows$.fitted)), 3L)
    expect_equal(rows$.fitted + rows$.resid, gappy$dist)
  }
  part <- mixspline(dist ~ spl(speed), gappy, subset = speed > 10)
  expect_equal(is.na(generics::augment(part, gappy)$.fitted), gappy$speed <= 10)
  expect_error(generics::augment(part, gappy[1:5, ]), "newdata", class = "mixspline_error")
})

test_that("augment() predicts new data, and keeps its class", {
  fit <- mixspline(log(dist) ~ spl(speed), cars)
  rows <- generics::augment(fit, newdata = gappy[1:4, ])
  expect_equal(rows$.resid, log(gappy$dist[1:4]) - unname(fitted(fit)[1:4]))
  slopes <- generics::augment(fit, newdata = cars[1:2, ], deriv = 1)
  expect_equal(slopes, cbind(cars[1:2, ], .fitted = unname(predict(fit, c(4, 4), deriv = 1))))
  skip_if_not_installed("tibble")
  skip_if_not_installed("data.table")
  for (new in list(tibble::tibble(speed = 5:6), data.table::data.table(speed = 5:6))) {
    rows <- generics::augment(fit, newdata = new)
    expect_equal(class(rows), class(new))
    expect_equal(rows$.fitted, unname(predict(fit, 5:6)))
    expect_named(new, "speed")
  }
})

test_that("differential equations are tidied", {
  d <- subset(Indometh, Subject == 1)
  fit <- odespline(conc ~ time, d, reactions(k = "A ->"), lambda = Inf)
  peer <- nls(conc ~ A * exp(-k * time), d, c(k = 1, A = 2))
  table <- generics::tidy(fit, conf.int = TRUE)
  expect_equal(table$term, c("k", "A"))
  expect_equal(table$estimate, unname(coef(peer)), tolerance = 1e-4)
  expect_equal(table$conf.low, unname(confint(fit)[, 1L]))
  expect_equal(generics::glance(fit)$AIC, AIC(peer), tolerance = 1e-6)
  expect_equal(generics::augment(fit)$.fitted, as.vector(fitted(peer)), tolerance = 1e-4)
})

test_that("the columns of a matrix response are stacked", {
  fits <- mixspline(cbind(mpg, qsec) ~ spl(wt), mtcars)
  alone <- mixspline(qsec ~ spl(wt), mtcars)
  part <- function(table) as.list(table[table[[1L]] == "qsec", -1L])
  expect_equal(part(generics::tidy(fits)), as.list(generics::tidy(alone)), tolerance = 1e-6)
  expect_equal(part(generics::glance(fits)), as.list(generics::glance(alone)), tolerance = 1e-6)
  expect_equal(part(generics::augment(fits))$.resid, unname(residuals(alone)), tolerance = 1e-6)
})

test_that("augment() gives the type of residual that is asked for", {
  fit <- mixspline(dist ~ speed, cars, weights = speed)
  expect_equal(
    generics::augment(fit, type.residuals = "pearson")$.resid,
    unname(residuals(lm(dist ~ speed, cars, weights = speed), "pearson"))
  )
  expect_error(generics::augment(fit, type.residuals = "other"), class = "mixspline_error")
})
