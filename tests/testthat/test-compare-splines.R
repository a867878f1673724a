crash <- transform(MASS::mcycle, z = sin(seq_along(times)), g = gl(7L, 1L, length(times)))
by_order <- lapply(1:3, function(d) mixspline(accel ~ pspl(times, diff = d, knots = 20), crash))

test_that("likelihoods are nlme's with the fixed effects of all", {
  basis <- predict(bspline_basis(seq(2.4, 57.6, length.out = 20L)), crash$times)
  expected <- vapply(1:3, function(d) {
    difference <- diff(diag(ncol(basis)), differences = d)
    data <- transform(crash, all = 1L)
    data$random <- basis %*% t(difference) %*% solve(tcrossprod(difference))
    fit <- nlme::lme(accel ~ times + I(times^2), data, list(all = nlme::pdIdent(~ random - 1)))
    c(logLik(fit))
  }, 0)
  table <- compare_fits(by_order)
  expect_equal(table$logLik, expected, tolerance = 1e-7)
  expect_equal(
    table$weight, exp(expected - max(expected)) / sum(exp(expected - max(expected))),
    tolerance = 1e-4
  )
})

test_that("the solver, the units and the order of the fits do not matter", {
  fits <- function(data) {
    list(
      mixspline(accel ~ spl(times), data),
      mixspline(accel ~ spl(times, knots = unique(data$times)), data),
      mixspline(accel ~ pspl(times, diff = 4), data), mixspline(accel ~ spl(times, order = 1), data)
    )
  }
  delta <- compare_fits(fits(crash))$delta
  expect_equal(delta[[1L]], delta[[2L]], tolerance = 1e-6)
  moved <- transform(crash, times = 1.7e9 + 86400 * times, accel = 1e-6 * accel)
  expect_equal(rev(compare_fits(rev(fits(moved)))$delta), delta, tolerance = 1e-5)
})

test_that("extra variances and omitted variables are charged as by AIC", {
  grouped <- update(by_order[[2L]], . ~ . + (1 | g))
  expect_equal(
    diff(compare_fits(by_order[[2L]], grouped)$delta), diff(AIC(by_order[[2L]], grouped)$AIC)
  )
  formulas <- c(accel ~ times, accel ~ times + z + g)
  expect_equal(
    diff(compare_fits(lapply(formulas, mixspline, crash))$delta),
    diff(vapply(formulas, function(formula) AIC(lm(formula, crash)), 0))
  )
  shifted <- transform(crash, accel = accel + 50 * z)
  table <- compare_fits(lapply(c(accel ~ spl(times), accel ~ z + spl(times)), mixspline, shifted))
  expect_gt(table$weight[[2L]], 0.999)
})

test_that("other data and regression splines are refused", {
  expect_error(
    average_fits(by_order[[1L]], mixspline(accel ~ spl(times), crash[-1L, ])), "different data"
  )
  rigid <- mixspline(accel ~ spl(times, knots = 8, lambda = 0), crash)
  expect_error(compare_fits(by_order[[1L]], rigid), "lambda = 0", class = "mixspline_error")
})

test_that("an average includes the disagreement between its fits", {
  average <- average_fits(by_order)
  weights <- compare_fits(by_order)$weight
  expect_equal(fitted(average), drop(sapply(by_order, fitted) %*% weights))
  expect_equal(unname(residuals(average) + fitted(average)), crash$accel)
  times <- c(0, 20, NA, 65)
  each <- lapply(by_order, predict, times, deriv = 1, se.fit = TRUE)
  means <- sapply(each, `[[`, "fit")
  mean <- drop(means %*% weights)
  found <- predict(average, times, deriv = 1, se.fit = TRUE, interval = "confidence")
  expect_equal(found$fit[, "fit"], mean)
  expect_equal(
    found$se.fit^2, drop((sapply(each, `[[`, "se.fit")^2 + (means - mean)^2) %*% weights)
  )
  band <- predict(average, times, deriv = 1, interval = "simultaneous")
  expect_true(
    all(
      band[, "upr"] > found$fit[, "upr"], found$fit[, "upr"] > mean + 1.96 * found$se.fit,
      na.rm = TRUE
    )
  )
  expect_equal(
    predict(average_fits(by_order[1L]), times, interval = "prediction"),
    predict(by_order[[1L]], times, interval = "prediction")
  )
  expect_output(print(average), "average of 3 fits")
  withr::local_pdf(NULL)
  curve <- plot(average)[[1L]]$curve
  expect_equal(curve$fit, unname(predict(average, curve$x)))
})

test_that("many responses are compared and averaged as each would be alone", {
  x <- seq(0, 1, length.out = 32L)
  y <- sin(9 * x) + withr::with_seed(1L, matrix(rnorm(32L * 5L, sd = 0.2), 32L))
  y[3L, 2L] <- NA
  fits <- list(
    mixspline(y ~ pspl(x, diff = 1)), mixspline(y ~ pspl(x, diff = 3, knots = 32)),
    smoothing_spline(x, y)
  )
  average <- average_fits(fits)
  bands <- predict(average, c(0.2, 0.7), interval = "confidence")
  for (j in 1:3) {
    alone <- average_fits(lapply(fits, `[[`, j))
    expect_equal(average$weights[, j], alone$weights, tolerance = 1e-5)
    expect_equal(
      c(na.omit(fitted(average)[, j])), fitted(alone), tolerance = 1e-5, ignore_attr = TRUE
    )
    expect_equal(
      bands$lwr[, j], predict(alone, c(0.2, 0.7), interval = "confidence")[, "lwr"],
      tolerance = 1e-5
    )
  }
  expect_equal(predict(average, c(0.2, 0.7)), bands$fit)
  expect_identical(dim(compare_fits(fits))[[1L]], 15L)
})
