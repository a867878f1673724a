# What must leave a fit unchanged, and what must agree, over models on both solvers.

trial <- function(seed) {
  withr::local_seed(seed)
  d <- data.frame(id = gl(9, 12), x = round(runif(108, 1, 9), 1) + 1e-3 * (1:12), z = rnorm(108))
  d$g <- c("control", "low", "high")[as.integer(d$id) %% 3 + 1]
  d$w <- rexp(108) + 0.2
  d$y <- sin(d$x) * nchar(d$g) / 4 + d$z^2 + rnorm(9)[d$id] * (1 + d$x / 5) + rnorm(108, sd = 0.4)
  d
}

models <- list(
  function(d) mixspline(y ~ g + spl(x), d, weights = w),
  function(d) mixspline(y ~ g * x + spl(x), d, weights = w),
  function(d) mixspline(y ~ pspl(x, diff = 3) + tpspl(z), d, weights = w),
  function(d) mixspline(y ~ g * spl(x, order = 3, knots = 12), d, weights = w),
  function(d) mixspline(y ~ spl(x, by = g) + (1 | id), d, weights = w),
  function(d) mixspline(y ~ spl(x) + (pspl(x, knots = 6) | id), d, weights = w),
  function(d) mixspline(y ~ pspl(x) + z, d, weights = w, residual = ar1(~ x | id, variance = ~g))
)

test_that("fitted values do not depend on units, order, names or idle rows", {
  for (index in seq_along(models)) {
    d <- trial(index)
    model <- models[[index]]
    expected <- fitted(model(d))
    same <- function(values, change, tolerance = 1e-7) {
      error <- max(abs(values[names(expected)] - expected)) / sd(d$y)
      expect_lt(error, tolerance, label = paste("model", index, "after", change))
    }
    for (factor in c(1e-8, 1e8)) {
      same(fitted(model(transform(d, x = x * factor))), "rescaling x")
      same(fitted(model(transform(d, y = y * factor))) / factor, "rescaling y")
      same(fitted(model(transform(d, w = w * factor))), "rescaling weights")
    }
    # Adding 1e8 rounds the inputs to 1e-8.
    same(fitted(model(transform(d, x = x + 1e8))), "shifting x", 1e-5)
    same(fitted(model(transform(d, y = y + 1e8))) - 1e8, "shifting y", 1e-6)
    same(fitted(model(d[rev(seq_len(nrow(d))), ])), "reordering rows")
    same(fitted(model(transform(d, id = paste0("s", 10 - as.integer(id))))), "renaming levels")
    if (index != 5) {
      levels <- c("unused", "low", "high", "control")
      same(fitted(model(transform(d, g = factor(g, levels)))), "reordering levels")
    }
    idle <- transform(d[1:5, ], x = x + 20, y = 1e3, w = 0)
    padded <- model(rbind(d, idle, make.row.names = FALSE))
    same(fitted(padded), "adding rows of weight zero")
    expect_equal(nobs(padded), nrow(d))
    expect_equal(tail(fitted(padded), 5), predict(model(d), idle),
      ignore_attr = TRUE, tolerance = 1e-6
    )
  }
})

test_that("days and seconds give one fit", {
  d <- transform(trial(1), day = as.Date("2020-01-01") + round(x * 30))
  d$second <- as.POSIXct(d$day)
  by_day <- mixspline(y ~ g * spl(day) + (day | id), d)
  by_second <- mixspline(y ~ g * spl(second) + (second | id), d)
  expect_equal(fitted(by_second), fitted(by_day), tolerance = 1e-7)
  expect_equal(
    variance_components(by_second)$lambda[[1]], variance_components(by_day)$lambda[[1]] * 86400^3,
    tolerance = 1e-5
  )
  expect_error(predict(by_day, transform(d, day = second)), "`day`", class = "mixspline_error")
})

test_that("results do not depend on the number of threads", {
  withr::local_seed(1)
  d <- data.frame(x = runif(60000), z = runif(60000), id = gl(300, 200))
  d$y <- sin(9 * d$x) + d$z^2 + rnorm(300)[d$id] + rnorm(60000)
  for (formula in c(y ~ spl(x), y ~ pspl(x, knots = 20) + pspl(z, knots = 9) + (1 | id))) {
    results <- lapply(1:2, function(threads) {
      withr::local_options(mixspline.threads = threads)
      predict(mixspline(formula, d), se.fit = TRUE)
    })
    expect_identical(results[[1]], results[[2]])
  }
})

test_that("the two solvers agree", {
  d <- trial(2)
  new <- data.frame(x = c(0, 2.345, d$x[[1]], 12), g = "low", z = 0.5)
  for (order in 1:4) {
    # Without an intercept the same model goes to the mixed solver.
    smoother <- mixspline(y ~ g + z + spl(x, order = order), d, weights = w)
    mixed <- mixspline(y ~ 0 + g + z + spl(x, order = order), d, weights = w)
    expect_s3_class(smoother$solver, "smoother_solver")
    expect_s3_class(mixed$solver, "mixed_solver")
    expect_equal(logLik(mixed), logLik(smoother))
    expect_equal(variance_components(mixed), variance_components(smoother), tolerance = 1e-4)
    expect_equal(hatvalues(mixed), hatvalues(smoother), tolerance = 1e-6)
    expect_equal(coef(mixed)[-(1:3)], coef(smoother)[-(1:3)], tolerance = 1e-6)
    expect_equal(diag(vcov(mixed))[-(2:3)], diag(vcov(smoother))[-(2:3)],
      tolerance = 1e-6, ignore_attr = TRUE
    )
    for (deriv in seq_len(order) - 1) {
      expect_equal(
        predict(mixed, new, deriv = deriv, se.fit = TRUE),
        predict(smoother, new, deriv = deriv, se.fit = TRUE),
        tolerance = 1e-6
      )
    }
  }
})

test_that("analytic derivatives match numerical ones", {
  d <- trial(3)
  new <- data.frame(x = c(1.57, 4.44, 7.77), z = c(-1, 0.3, 1), g = "high", id = "4")
  formulas <- c(
    y ~ g * x + spl(x) + offset(x^2), y ~ z * spl(log(x)), y ~ spl(sqrt(x)) + z,
    y ~ g * pspl(x) + (spl(x) | id), y ~ pspl(x, by = I(x * z)) + poly(x, 3), y ~ spl(x) + z:log(x)
  )
  for (formula in formulas) {
    fit <- mixspline(formula, d)
    for (deriv in 1:2) {
      at <- function(step) predict(fit, transform(new, x = x + step), deriv = deriv - 1, wrt = "x")
      expect_equal(predict(fit, new, deriv = deriv, wrt = "x"), (at(1e-4) - at(-1e-4)) / 2e-4,
        tolerance = 1e-5, info = deparse(formula)
      )
    }
  }
  line <- mixspline(y ~ x + (x | id), d)
  expect_equal(predict(line, new, deriv = 1, re.form = NA)[[1]], coef(line)[["x"]])
  expect_equal(predict(line, new, deriv = 1)[[1]], coef(line)[["x"]] + ranef(line)$id["4", "x"])
  additive <- mixspline(y ~ spl(x) + pspl(z), d)
  expect_error(predict(additive, new, deriv = 1), "`wrt`", class = "mixspline_error")
})
