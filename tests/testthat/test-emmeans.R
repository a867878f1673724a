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

test_that("a scaled response is transformed back", {
  # Some versions of emmeans warn of their own code here, for lm() too.
  means <- suppressWarnings(
    emmeans::emmeans(mixspline(scale(mpg) ~ factor(cyl), mtcars), ~cyl, type = "response")
  )
  expected <- tapply(mtcars$mpg, mtcars$cyl, mean)
  expect_equal(suppressWarnings(figures(means))[, 1L], as.vector(expected))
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

limits <- function(grid) {
  unname(as.matrix(as.data.frame(confint(grid, adjust = "none"))[c("lower.CL", "upper.CL")]))
}

quiet_means <- function(...) suppressMessages(emmeans::emmeans(...))

test_that("beside a curve, strata give Satterthwaite's degrees of freedom for the prediction", {
  d <- as.data.frame(ChickWeight)[ChickWeight$Diet %in% c(1, 3), ]
  d$Diet <- factor(d$Diet)
  knots <- c(0, 7, 14, 21)
  fit <- mixspline(weight ~ Diet * tpspl(Time, knots = knots, lambda = 50) + (1 | Chick), d)
  grid <- expand.grid(Diet = levels(d$Diet), Time = 16)
  means <- quiet_means(fit, ~Diet, at = list(Time = 16))
  expect_equal(figures(means)[, 1L], unname(predict(fit, grid, re.form = NA)))

  # Dense algebra for the difference between the diets. V is linear in the two variances.
  times <- sort(unique(d$Time))
  hinges <- function(t) pmax(outer(t, c(7, 14), "-"), 0)
  z <- function(t) hinges(t) - cbind(1, t) %*% qr.solve(cbind(1, times), hinges(times))
  own <- function(rows) cbind(z(rows$Time) * (rows$Diet == "1"), z(rows$Time) * (rows$Diet == "3"))
  x <- model.matrix(~ Diet * Time, d)
  curves <- (tcrossprod(z(d$Time)) + tcrossprod(own(d))) / 50
  parts <- list(outer(d$Chick, d$Chick, "=="), diag(nrow(d)) + curves)
  fixed <- drop(c(1, -1) %*% model.matrix(~ Diet * Time, grid))
  random <- drop(c(1, -1) %*% own(grid))
  at <- function(theta) {
    v <- Reduce(`+`, Map(`*`, theta, parts))
    cross <- theta[[2L]] / 50 * drop(own(d) %*% random)
    inverse <- solve(rbind(cbind(v, x), cbind(t(x), matrix(0, 4L, 4L))))
    rows <- seq_len(nrow(d))
    weights <- drop(inverse %*% c(cross, fixed))[rows]
    error <- sum(weights * (v %*% weights - 2 * cross)) + theta[[2L]] / 50 * sum(random^2)
    list(p = inverse[rows, rows], mean = sum(weights * d$weight), error = error)
  }
  theta <- variance_components(fit)$variance[3:4]
  best <- at(theta)
  scaled <- Map(function(part, size) best$p %*% part * size, parts, theta)
  w <- solve(outer(1:2, 1:2, Vectorize(function(i, j) sum(scaled[[i]] * t(scaled[[j]])) / 2)))
  spread <- function(name) {
    sum(w * tcrossprod(sapply(1:2, function(i) {
      step <- theta * (1:2 == i) * 1e-4
      (at(theta + step)[[name]] - at(theta - step)[[name]]) / 2e-4
    })))
  }
  expected <- c(
    best$mean, sqrt(best$error + 2 * spread("mean")), 2 * best$error^2 / spread("error")
  )
  expect_equal(drop(figures(pairs(means))) / expected, rep(1, 3L), tolerance = 1e-3)
})

test_that("a mean has the interval of predict(), and a contrast that of curve_difference()", {
  d <- withr::with_seed(1L, data.frame(x = 0:39 / 39, y = 2 * 0:39 / 39 + rnorm(40L, 0, 0.4)))
  line <- mixspline(y ~ spl(x), d)
  expect_identical(line$components$variance[[1L]], 0)
  expected <- predict(line, 0.5, interval = "confidence")[, -1L]
  expect_equal(drop(limits(quiet_means(line, ~x))), unname(expected))

  d <- visits()
  new <- data.frame(g = sort(unique(d$g)), x = 3)
  fits <- list(
    mixspline(y ~ g * spl(x) + (x | id), d), mixspline(y ~ g * x + (1 | id), d),
    mixspline(y ~ g * spl(x), d, residual = ar1(~ x | id, variance = ~g))
  )
  for (fit in fits) {
    means <- quiet_means(fit, ~g, at = list(x = 3))
    expected <- predict(fit, new, interval = "confidence", re.form = NA)
    expect_equal(limits(means), unname(expected[, -1L]), tolerance = 1e-6)
    expected <- curve_difference(fit, "g", interval = "confidence", at = list(x = 3))
    expect_equal(limits(pairs(means)), cbind(expected$lower, expected$upper), tolerance = 1e-6)
  }
})

test_that("Yates's oats have the whole plots' standard error and degrees of freedom", {
  oats <- as.data.frame(nlme::Oats)
  strata <- summary(aov(yield ~ Variety * factor(nitro) + Error(Block / Variety), oats))
  plots <- strata[["Error: Block:Variety"]][[1L]]["Residuals", ]
  fit <- mixspline(yield ~ Variety * spl(nitro) + (1 | Block / Variety), oats)
  found <- figures(pairs(quiet_means(fit, ~Variety, cov.reduce = FALSE)))
  # Averaging over the curves' variances moves the residual variance a little.
  expect_equal(found[, 2L], rep(sqrt(2 * plots$`Mean Sq` / 24), 3L), tolerance = 0.01)
  expect_equal(found[, 3L], rep(plots$Df, 3L), tolerance = 0.01)
  slopes <- figures(pairs(emmeans::emtrends(fit, ~Variety, "nitro", at = list(nitro = 0.6))))
  expect_true(all(slopes[, 3L] > 40))
})

test_that("the basis is additive, so nuisance factors, joint tests and rbind() work", {
  d <- transform(as.data.frame(ChickWeight), batch = gl(3L, 1L, 578L))
  fit <- mixspline(log(weight) ~ Diet * spl(Time) + batch + (1 | Chick), d)
  at <- list(Time = c(5, 15))
  means <- quiet_means(fit, ~ Diet | Time, at = at)
  reduced <- quiet_means(fit, ~ Diet | Time, at = at, nuisance = "batch")
  expect_equal(figures(reduced), figures(means))
  expect_equal(summary(means, type = "response")$response, exp(figures(means)[, 1L]))
  batches <- quiet_means(fit, ~batch, at = at)
  expect_equal(figures(rbind(means, batches)), rbind(figures(means), figures(batches)))
  expect_error(rbind(means, quiet_means(fit, ~ Diet | Time, at = list(Time = 1:2))), "same fixed")
  tests <- as.data.frame(emmeans::joint_tests(fit, at = at))
  expect_identical(tests$`model term`, c("Diet", "Time", "batch", "Diet:Time"))
  expect_equal(tests$F.ratio[[3L]], anova(fit)["batch", "F value"], tolerance = 0.03)
  expect_error(quiet_means(fit, ~Diet, vcov. = vcov(fit)), "vcov.", class = "mixspline_error")

  d <- data.frame(a = gl(2L, 12L), b = gl(6L, 4L), c = gl(2L, 1L, 24L), y = sin(1:24))
  results <- lapply(list(mixspline(y ~ a + b + c, d), lm(y ~ a + b + c, d)), quiet_means, ~a)
  expect_equal(figures(results[[1L]]), figures(results[[2L]]), tolerance = 1e-6)
})

test_that("a random factor has predicted means and differences", {
  d <- withr::with_seed(1L, {
    transform(expand.grid(gen = factor(1:40), rep = 1:3), y = rnorm(40L)[gen] + rnorm(120L))
  })
  fit <- mixspline(y ~ factor(rep) + (1 | gen), d)
  means <- quiet_means(fit, ~gen, re.form = ~ (1 | gen))
  expect_equal(figures(means)[, 1L], mean(d$y) + ranef(fit)$gen[[1L]])
  variances <- variance_components(fit)$variance
  known <- sqrt(2 / (1 / variances[[1L]] + 3 / variances[[2L]]))
  expect_equal(mean(figures(pairs(means))[, 2L]), known, tolerance = 0.04)
  one <- quiet_means(fit, ~gen, re.form = ~ (1 | gen), at = list(rep = 1))
  expected <- predict(fit, d[1:40, ], interval = "confidence")
  expect_equal(limits(one), unname(expected[, -1L]), tolerance = 1e-6)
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
