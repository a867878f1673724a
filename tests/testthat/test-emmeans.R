skip_if_not_installed("emmeans")

figures <- function(grid) {
  table <- as.data.frame(summary(grid))
  unname(as.matrix(table[match("SE", names(table)) + -1:1]))
}

test_that("means and contrasts of a linear model are those of lm()", {
  d <- transform(mtcars, gear = as.character(gear), manual = am == 1)
  formulas <- c(
    mpg ~ factor(cyl) * wt + manual, log(mpg) ~ factor(cyl) + poly(wt, 2) + log(hp),
    mpg ~ factor(cyl) * gear, mpg ~ factor(cyl) + offset(wt)
  )
  for (formula in formulas) {
    results <- lapply(c("mixspline", "lm"), function(fitter) {
      fit <- do.call(fitter, list(formula, d, weights = d$carb))
      means <- suppressMessages(
        emmeans::emmeans(fit, ~cyl, weights = "proportional", type = "response")
      )
      list(figures(means), figures(pairs(means)))
    })
    expect_equal(results[[1L]], results[[2L]], tolerance = 1e-6)
  }
})

test_that("Kenward-Roger standard errors and degrees of freedom are those of lme4 and pbkrtest", {
  skip_if_not_installed("lme4")
  skip_if_not_installed("pbkrtest")
  d <- as.data.frame(nlme::Oats)[-c(1, 2, 9, 30, 31, 55), ]
  formula <- yield ~ Variety * nitro + (1 | Block / Variety)
  control <- lme4::lmerControl(optimizer = "bobyqa")
  results <- lapply(list(mixspline(formula, d), lme4::lmer(formula, d, control = control)), \(fit) {
    means <- emmeans::emmeans(fit, ~ Variety | nitro, at = list(nitro = c(0, 0.5)))
    rbind(figures(means), figures(pairs(means)))
  })
  expect_equal(results[[1L]] / results[[2L]], matrix(1, 12L, 3L), tolerance = 1e-4)
})

test_that("means are of whole curves, with the adjustment applied to their error of prediction", {
  d <- as.data.frame(ChickWeight)[ChickWeight$Diet %in% c(1, 3), ]
  d$Diet <- factor(d$Diet)
  fit <- mixspline(weight ~ Diet * tpspl(Time, knots = c(0, 7, 14, 21)) + (1 | Chick), d)
  grid <- expand.grid(Diet = levels(d$Diet), Time = 16)
  means <- suppressMessages(emmeans::emmeans(fit, ~Diet, at = list(Time = 16)))
  expect_equal(figures(means)[, 1L], unname(predict(fit, grid, re.form = NA)))

  # Dense algebra for the difference between the diets. V is linear in the variances.
  times <- sort(unique(d$Time))
  hinges <- function(t) pmax(outer(t, c(7, 14), "-"), 0)
  z <- function(t) hinges(t) - cbind(1, t) %*% qr.solve(cbind(1, times), hinges(times))
  own <- function(rows) cbind(z(rows$Time) * (rows$Diet == "1"), z(rows$Time) * (rows$Diet == "3"))
  x <- model.matrix(~ Diet * Time, d)
  parts <- list(
    tcrossprod(z(d$Time)), tcrossprod(own(d)), outer(d$Chick, d$Chick, "=="), diag(nrow(d))
  )
  fixed <- drop(c(1, -1) %*% model.matrix(~ Diet * Time, grid))
  random <- drop(c(1, -1) %*% own(grid))
  at <- function(theta) {
    v <- Reduce(`+`, Map(`*`, theta, parts))
    cross <- theta[[2L]] * drop(own(d) %*% random)
    inverse <- solve(rbind(cbind(v, x), cbind(t(x), matrix(0, 4L, 4L))))
    rows <- seq_len(nrow(d))
    weights <- drop(inverse %*% c(cross, fixed))[rows]
    error <- sum(weights * v %*% weights) - 2 * sum(weights * cross) + theta[[2L]] * sum(random^2)
    list(v = v, p = inverse[rows, rows], weights = weights, error = error)
  }
  theta <- variance_components(fit)$variance
  expect_true(all(theta > 0))
  best <- at(theta)
  scaled <- Map(function(part, size) best$p %*% part * size, parts, theta)
  w <- solve(outer(1:4, 1:4, Vectorize(function(i, j) sum(scaled[[i]] * t(scaled[[j]])) / 2)))
  slope <- function(name) {
    sapply(1:4, function(i) {
      step <- theta * (1:4 == i) * 1e-4
      (at(theta + step)[[name]] - at(theta - step)[[name]]) / 2e-4
    })
  }
  moves <- slope("weights")
  adjusted <- best$error + 2 * sum(w * crossprod(moves, best$v %*% moves))
  df <- 2 * best$error^2 / sum(w * tcrossprod(slope("error")))
  expect_equal(drop(figures(pairs(means))) / c(sum(best$weights * d$weight), sqrt(adjusted), df),
    rep(1, 3L),
    tolerance = 1e-4
  )
})

test_that("trends are derivatives, dates can be given, and the data need not be found again", {
  fit <- local({
    d <- transform(airquality, day = as.Date(paste(1973, Month, Day, sep = "-")))
    mixspline(Temp ~ spl(day), d)
  })
  day <- as.Date("1973-07-04")
  means <- emmeans::emmeans(fit, ~day, at = list(day = day))
  expect_equal(figures(means)[[1L]], unname(predict(fit, day)))

  fit <- mixspline(accel ~ spl(times), MASS::mcycle)
  trend <- figures(emmeans::emtrends(fit, ~1, "times", delta.var = 1e-3, at = list(times = 25.1)))
  slope <- predict(fit, 25.1, deriv = 1, se.fit = TRUE)
  expect_equal(trend[[1L]], unname(slope$fit), tolerance = 1e-3)
  expect_equal(trend[[2L]], unname(slope$se.fit), tolerance = 0.1)
})

test_that("the series of a differential equation are compared", {
  d <- transform(as.data.frame(Indometh)[1:22, ], run = rep(1:2, each = 11L))
  fit <- odespline(conc ~ time, d, reactions(k = "A ->"), series = ~run, lambda = Inf)
  expected <- predict(fit, data.frame(run = 1:2, time = 1), se.fit = TRUE)
  means <- emmeans::emmeans(fit, ~run, at = list(time = 1))
  expect_equal(figures(means), unname(cbind(expected$fit, expected$se.fit, 19)))
})

test_that("a curve in dates has the means of one in days", {
  d <- transform(visits(), day = as.Date("2024-01-01") + x)
  dated <- mixspline(y ~ g * spl(day), d)
  plain <- mixspline(y ~ g * spl(x), d)
  means <- function(fit) predict(suppressMessages(emmeans::emmeans(fit, ~g)))
  expect_same(means(dated), means(plain))
})

test_that("trends along dates and times are per day, second or unit", {
  d <- visits()
  slopes <- function(d, ...) {
    fit <- mixspline(y ~ g * spl(x) + (1 | id), d)
    summary(emmeans::emtrends(fit, ~g, var = "x", ...))$x.trend
  }
  times <- list(
    function(x) as.Date("2024-01-01") + x, function(x) as.POSIXct("2024-01-01", tz = "UTC") + x,
    function(x) as.difftime(as.double(x), units = "hours")
  )
  for (time in times) {
    timed <- transform(d, x = time(x))
    expect_same(slopes(timed), slopes(d), 1e-4)
    expect_same(slopes(timed, at = list(x = time(4))), slopes(d, at = list(x = 4)), 1e-4)
  }
  fit <- mixspline(y ~ spl(x), timed)
  means <- emmeans::emmeans(fit, ~x, at = list(x = as.difftime(240, units = "mins")))
  expect_same(summary(means)$emmean, predict(fit, time(4)))
  dated <- mixspline(y ~ spl(x), transform(d, x = times[[1]](x)))
  expect_s3_class(emmeans::ref_grid(dated, cov.reduce = FALSE)@grid$x, "Date")
})
