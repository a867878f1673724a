everyday <- withr::with_seed(1, {
  d <- data.frame(x = runif(80, 1, 9), z = rnorm(80, 50, 10), g = rep(letters[1:4], 20))
  d$y <- sin(d$x) + (d$z / 30)^2 + (d$g == "b") + rnorm(80, sd = 0.2)
  d
})

test_that("tibbles and data.tables fit and predict as data frames do", {
  skip_if_not_installed("tibble")
  skip_if_not_installed("data.table")
  for (formula in c(y ~ g + spl(x), y ~ pspl(log(x)) + z + (1 | g))) {
    plain <- mixspline(formula, everyday, subset = z > 35)
    for (convert in c(tibble::as_tibble, data.table::as.data.table)) {
      fit <- mixspline(formula, convert(everyday), subset = z > 35)
      expect_equal(fitted(fit), fitted(plain))
      expect_equal(predict(fit, convert(everyday[1:3, ])), predict(plain, everyday[1:3, ]))
    }
  }
})

test_that("names that need backticks work in every part of a model", {
  odd <- setNames(everyday, c("day (n)", "2nd", "my group", "% gain"))
  fit <- mixspline(`% gain` ~ `2nd` + spl(`day (n)`) + (1 | `my group`), odd,
    residual = ar1(~ `day (n)` | `my group`)
  )
  plain <- mixspline(y ~ z + spl(x) + (1 | g), everyday, residual = ar1(~ x | g))
  expect_equal(logLik(fit), logLik(plain))
  expect_named(coef(fit), names(coef(lm(`% gain` ~ `2nd` + `day (n)`, odd))))
  expect_equal(predict(fit, odd[1:3, ], deriv = 1), predict(plain, everyday[1:3, ], deriv = 1))
  views <- withr::with_pdf(NULL, list(plot(fit, by = ~`my group`), plot(plain, by = ~g)))
  expect_equal(views[[1L]][["day (n)"]]$curve, views[[2L]]$x$curve)
})

test_that("poly(), log() and scale() predict with the constants of the fit", {
  new <- data.frame(x = c(2, 7), z = c(30, 80), g = "a")
  formula <- y ~ poly(z, 2) + scale(x) + log(x)
  expect_equal(predict(mixspline(formula, everyday), new), predict(lm(formula, everyday), new))

  by_hand <- function(d) transform(d, u = (x - mean(everyday$x)) / sd(everyday$x), v = log(x))
  pairs <- list(
    c(y ~ poly(z, 2) + spl(log(x)), y ~ z + I(z^2) + spl(v)),
    c(y ~ scale(z) + pspl(scale(x), knots = 10), y ~ z + pspl(u, knots = 10)),
    c(y ~ spl(x) + (scale(x) | g), y ~ spl(x) + (u | g))
  )
  for (pair in pairs) {
    expect_equal(
      predict(mixspline(pair[[1L]], everyday), new, se.fit = TRUE),
      predict(mixspline(pair[[2L]], by_hand(everyday)), by_hand(new), se.fit = TRUE),
      tolerance = 1e-6
    )
  }
})

test_that("update() changes the formula, the data and the arguments", {
  fit <- mixspline(y ~ spl(x) + (1 | g), everyday)
  same <- function(a, b) expect_equal(fitted(a), fitted(b))
  same(update(fit, . ~ . + pspl(z)), mixspline(y ~ spl(x) + (1 | g) + pspl(z), everyday))
  same(update(fit, . ~ . - (1 | g)), mixspline(y ~ spl(x), everyday))
  same(update(fit, subset = z > 45), update(fit, data = everyday[everyday$z > 45, ]))
  plain <- smoothing_spline(cars$speed, cars$dist)
  same(update(plain, df = 5), mixspline(dist ~ spl(speed, df = 5), cars))
})

test_that("update() finds the new formula's variables where it is written, and keeps the old", {
  fit <- local({
    df <- 4
    mixspline(y ~ spl(z, df = df), everyday)
  })
  for (count in c(5, 9)) {
    fit <- update(fit, . ~ spl(z, df = df) + pspl(x, knots = count))
    direct <- mixspline(y ~ spl(z, df = 4) + pspl(x, knots = count), everyday)
    expect_equal(fitted(fit), fitted(direct))
  }
  expect_equal(update(fit, subset = z > 45, evaluate = FALSE)$subset, quote(z > 45))
  expect_error(update(smoothing_spline(1:5, 5:1), . ~ 1), "formula", class = "mixspline_error")
})

test_that("a call inside a function finds that function's variables", {
  expected <- fitted(mixspline(y ~ pspl(x, knots = 7), everyday, weights = z))
  inside <- function(d, count) {
    precision <- d$z
    fit <- mixspline(y ~ pspl(x, knots = count), d, weights = precision)
    update(fit, method = "REML")
  }
  passing <- function(formula, ...) mixspline(formula, ...)
  expect_equal(fitted(inside(everyday, 7)), expected)
  expect_equal(fitted(passing(y ~ pspl(x, knots = 7), everyday, weights = everyday$z)), expected)
  expect_equal(fitted(passing(y ~ pspl(x, knots = 7), everyday, weights = z)), expected)
  arguments <- list(y ~ pspl(x, knots = 7), everyday, weights = everyday$z)
  expect_equal(fitted(do.call(mixspline, arguments)), expected)
  fits <- lapply(split(everyday, everyday$g), mixspline, formula = y ~ spl(x))
  expect_equal(coef(fits$b), coef(mixspline(y ~ spl(x), everyday, subset = g == "b")))

  shifted <- function(shift) {
    bend <- function(x) log(x + shift)
    mixspline(y ~ spl(bend(x)), everyday)
  }
  expect_equal(predict(shifted(2), 3), predict(mixspline(y ~ spl(log(x + 2)), everyday), 3))
})

test_that("the package works without being attached, and loads nothing that it only suggests", {
  skip_if_not_installed("generics")
  script <- withr::local_tempfile(fileext = ".R")
  saved <- withr::local_tempfile(fileext = ".rds")
  job <- quote({
    fit <- mixspline::mixspline(circumference ~ pspl(age, knots = 5) + (1 | Tree), datasets::Orange,
      residual = ar1(~ age | Tree)
    )
    grDevices::pdf(NULL)
    curve <- plot(stats::update(fit, . ~ . + (0 + age | Tree)))$age$curve
    grDevices::dev.off()
    list(curve = curve, loaded = loadedNamespaces(), search = search(), generics::glance(fit))
  })
  writeLines(deparse(call("saveRDS", job, saved)), script)
  withr::local_envvar(R_LIBS = paste(.libPaths(), collapse = .Platform$path.sep), R_TESTS = "")
  system2(file.path(R.home("bin"), "Rscript"), c("--vanilla", shQuote(script)))
  apart <- readRDS(saved)
  expect_false("package:mixspline" %in% apart$search)
  expect_false(any(c("emmeans", "generics", "ggplot2", "tibble") %in% apart$loaded))
  expect_equal(apart[c(1L, 4L)], eval(job)[c(1L, 4L)])
})

test_that("a number made from a factor has the slope of that number", {
  d <- transform(cars, level = factor(speed))
  made <- mixspline(dist ~ spl(as.numeric(as.character(level)), df = 4), d)
  plain <- mixspline(dist ~ spl(speed, df = 4), d)
  expect_equal(predict(made, deriv = 1), predict(plain, deriv = 1))
  expect_equal(predict(made, d, deriv = 2, wrt = "level"), predict(plain, d, deriv = 2))
  twice <- update(made, . ~ . + I(as.numeric(level)^2))
  expect_error(predict(twice, deriv = 1), "not a number", class = "mixspline_error_input")
})

test_that("an effect that rests on no estimated variance has infinite degrees of freedom", {
  # Every subject has the fourth visit, so its Poisson effect is free of their variance.
  fit <- mixspline(y ~ trt + V4 + (1 | subject), MASS::epil, family = poisson())
  expect_identical(coef(summary(fit))["V4", "df"], Inf)
  expect_identical(anova(fit)["V4", "DenDF"], Inf)
})
