without_changed <- function(call) suppressWarnings(call, classes = "mixspline_warning_changed")

test_that("changing a data.table in place does not reach a fit", {
  d <- transform(visits(), day = as.Date("2024-01-01") + x, id = factor(id))
  fits <- function(d) {
    list(
      mixspline(y ~ log(z) + spl(day) + (1 | id), d, weights = z),
      smoothing_spline(d$x, d$y, d$z), mixspline(cbind(y, z) ~ spl(x), d),
      odespline(y ~ x, d, reactions(k = "A ->"), series = ~g)
    )
  }
  results <- function(fit) list(residuals(fit), predict(fit, deriv = 1), fitted(update(fit)))
  expected <- lapply(fits(d), results)
  table <- data.table::as.data.table(d)
  fitted <- fits(table)
  data.table::setkey(table, z)
  data.table::set(table, 1L, "y", 99)
  expect_equal(without_changed(lapply(fitted, results)), expected)
})

test_that("update() takes no other object of the same name", {
  d <- visits()
  d$y[c(5, 50)] <- NA
  fit_to <- function(rows, model, keep, w, errors, how) {
    mixspline(y ~ z + spl(x), rows, w, keep, na.exclude, residual = errors, method = how)
  }
  fit <- fit_to(d, NULL, d$x > 3, d$z, ar1(~ 1 | id), "REML")
  rows <- d[1:36, ]
  keep <- rep(TRUE, 144)
  w <- rep(1, 144)
  errors <- NULL
  how <- "GCV"
  expect_warning(again <- update(fit), "`rows`, .*`w`", class = "mixspline_warning_changed")
  expect_equal(residuals(again), residuals(fit))
  expect_identical(getCall(again), getCall(fit))
  smaller <- without_changed(update(again, . ~ . - z))
  direct <- mixspline(y ~ spl(x), d, z, x > 3, na.exclude, ar1(~ 1 | id))
  expect_equal(fitted(smaller), fitted(direct))
  expect_equal(fitted(without_changed(update(fit, . ~ . - z, data = d))), fitted(direct))
  g <- gl(2, 72)
  expect_refusal(update(fit, . ~ . + g), "has not kept `g`")
  expect_refusal(update(fit, subset = NULL), "outside `subset`")

  smooth <- function(x, y, order) smoothing_spline(x, y, order = order)
  fit <- smooth(d$x, d$y, 3)
  x <- y <- order <- 1:10
  again <- without_changed(update(fit, df = 5))
  expect_equal(fitted(again), fitted(smoothing_spline(d$x, d$y, order = 3, df = 5)))

  y <- d$y
  x <- d$x
  fit <- mixspline(y ~ spl(x))
  x <- rev(x)
  again <- without_changed(update(fit, . ~ pspl(x)))
  expect_equal(fitted(again), fitted(mixspline(y ~ pspl(x), d)))
})

test_that("update() has the whole data while they are unchanged", {
  d <- visits()
  d$z[1:4] <- NA
  fit <- mixspline(y ~ z + spl(x), d, subset = x > 1)
  expect_identical(nobs(expect_silent(update(fit, . ~ . - z + g, subset = NULL))), 144L)
  fits <- lapply(split(d, d$g), mixspline, formula = y ~ spl(x))
  again <- expect_silent(lapply(fits, update, method = "REML"))
  expect_equal(lapply(again, fitted), lapply(fits, fitted))
  dotted <- mixspline(y ~ . + spl(x), d[c("y", "x", "z")])
  expect_named(coef(update(dotted, . ~ . - z)), c("(Intercept)", "x"))
  many <- (function(rows) mixspline(cbind(y, z, id) ~ spl(x), rows))(d)
  expect_equal(fitted(update(many[1:2])), fitted(many)[, 1:2])
  expect_equal(fitted(update(many[["z"]])), fitted(many[["z"]]))
})

test_that("weights and subset are looked up where lm() looks", {
  d <- visits()
  model <- local({
    w <- d$z
    keep <- d$x > 2
    y ~ x
  })
  expected <- coef(lm(model, d, weights = w, subset = keep))
  expect_equal(coef(mixspline(model, d, weights = w, subset = keep)), expected)
  shadowed <- function(w) mixspline(model, d, weights = w, subset = keep)
  expect_warning(fit <- shadowed(rep(1, 144)), "`w`", class = "mixspline_warning_ambiguous")
  expect_equal(coef(fit), expected)
  wrapper <- function(weights) mixspline(model, d, weights = weights, subset = keep)
  expect_equal(coef(wrapper(d$z)), expected)
})

test_that("a fit saves no workspace through its arguments", {
  inner <- function() {
    ballast <- data.frame(w = runif(66), matrix(rnorm(66e4), 66))
    arguments <- list(conc ~ time, Indometh, reactions(ke = "blood ->"), series = ~Subject)
    list(do.call(odespline, arguments), mixspline(conc ~ spl(time), Indometh, weights = ballast$w))
  }
  expect_lt(length(serialize(inner(), NULL)), 2e5)
})

test_that("update() warns of every edit that it does not use, and of nothing else", {
  d <- visits()
  d$y[[3]] <- NA
  w <- d$z
  x <- d$x
  y <- d$y
  least <- 2
  k <- 6
  errors <- ar1(~ x | id)
  fits <- list(
    errors = mixspline(y ~ x, visits(), na.action = na.exclude, residual = errors),
    d = mixspline(y ~ spl(x), d), w = mixspline(y ~ spl(x), visits(), w),
    `x > least` = mixspline(y ~ spl(x), visits(), subset = x > least),
    k = mixspline(y ~ pspl(x, knots = k), visits()), y = mixspline(y ~ spl(x)),
    y = smoothing_spline(x, y), k = smoothing_spline(cars$speed, cars$dist, df = k)
  )
  for (fit in fits) expect_silent(update(fit))
  d$y[[1]] <- y[[1]] <- w[[1]] <- least <- k <- 5
  errors <- ar1(~ 1 | id)
  for (i in seq_along(fits)) {
    named <- paste0("^`", names(fits)[[i]], "` is not")
    expect_warning(again <- update(fits[[i]]), named, class = "mixspline_warning_changed")
    expect_equal(fitted(again), fitted(fits[[i]]))
  }
  expect_equal(fitted(expect_silent(update(fits$d, data = d))), fitted(mixspline(y ~ spl(x), d)))
  expect_identical(expect_silent(update(fits$w, weights = w))$model$`(weights)`, w)
  expect_silent(update(fits$k, . ~ pspl(x, knots = k)))
  expect_silent(update(mixspline(y ~ spl(x), d, weights = runif(144))))
})

test_that("the call that do.call() leaves gives the fit again", {
  fit <- do.call(smoothing_spline, list(cars$speed, cars$dist, df = 4))
  expect_equal(fitted(eval(getCall(fit))), fitted(fit))
})
