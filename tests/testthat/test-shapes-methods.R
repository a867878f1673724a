test_that("limits have the shape, beyond the data too, and leave the random stream alone", {
  d <- plateau()
  fit <- mixspline(y ~ spl(x, shape = "increasing"), d)
  grid <- data.frame(x = seq(-1, 2, by = 0.005))
  withr::local_seed(1)
  before <- .Random.seed
  for (interval in c("confidence", "simultaneous")) {
    limits <- predict(fit, grid, interval = interval)
    expect_gt(min(diff(limits)), -1e-12)
    expect_true(all(limits[, "lwr"] < limits[, "fit"] & limits[, "fit"] < limits[, "upr"]))
    expect_gte(min(predict(fit, grid, deriv = 1, interval = interval)), 0)
  }
  expect_identical(.Random.seed, before)
  limits <- predict(fit, grid, interval = "confidence")
  some <- c(100, 205, 300, 390, 500)
  alone <- t(vapply(some, function(i) predict(fit, grid$x[[i]], interval = "confidence"), 1:3 / 1))
  expect_lt(max(abs(alone - limits[some, ])), 0.01 * sd(d$y))

  fit <- mixspline(y ~ pspl(x, shape = c("increasing", "concave")), transform(d, y = y + sqrt(x)))
  expect_gte(min(predict(fit, grid, deriv = 1, interval = "confidence")), 0)
  expect_lt(max(diff(predict(fit, grid, deriv = 1, interval = "confidence"))), 1e-9)
  expect_lte(max(predict(fit, grid, deriv = 2, interval = "confidence")), 0)
})

test_that("intervals reach as far as dense draws do once they have the shape", {
  d <- plateau()
  p <- dense_pspline()
  fit <- mixspline(y ~ pspl(x, knots = 12, lambda = 0.05, shape = "increasing"), d)
  x <- c(0.15, 0.5, 0.85)
  draws <- p$basis(x) %*% dense_draws(d, p, 0.05, sigma(fit))
  limits <- predict(fit, x, interval = "confidence")
  reach <- apply(abs(apply(draws - limits[, "fit"], 1, quantile, c(0.025, 0.975))), 2, max)
  # A neighbour's limit may have tightened one side.
  found <- apply(abs(limits - limits[, "fit"]), 1, max)
  expect_lt(max(abs(found / reach - 1)), 0.1)
  # The plain interval would not pass.
  expect_gt(max(1.96 * predict(fit, x, se.fit = TRUE)$se.fit / reach - 1), 0.1)
})

test_that("every method sees the shaped curves", {
  trees <- transform(Orange, Tree = factor(Tree, ordered = FALSE))
  fit <- mixspline(circumference ~ Tree * spl(age, shape = "increasing"), trees)
  expect_gt(nrow(turning_points(mixspline(circumference ~ Tree * spl(age), trees))), 0)
  expect_identical(nrow(turning_points(fit)), 0L)
  expect_equal(predict(fit), fitted(fit))
  terms <- predict(fit, type = "terms")
  expect_equal(rowSums(terms) + attr(terms, "constant"), fitted(fit))
  at <- data.frame(Tree = levels(trees$Tree), age = 1500)
  means <- summary(suppressMessages(emmeans::emmeans(fit, ~Tree, at = list(age = 1500))))
  expect_equal(means$emmean, unname(predict(fit, at)))
  difference <- curve_difference(fit, at$Tree[1:2], at = list(age = 1500))
  expect_equal(difference$estimate, -diff(means$emmean[1:2]))
  curve <- function(age) predict(fit, data.frame(Tree = at$Tree[[1]], age = age))
  expect_equal(curve_area(fit)$estimate[[1]], integrate(curve, 118, 1582)$value, tolerance = 1e-5)
  expect_equal(summary(fit)$coefficients[, "Estimate"], coef(fit))
  for (conditional in c(TRUE, FALSE)) {
    draws <- simulate(fit, 4000, seed = 1, conditional = conditional)
    expect_lt(max(abs(rowMeans(draws) - fitted(fit))), 4 * sigma(fit) / sqrt(4000))
  }
  common <- update(fit, . ~ spl(age, shape = "increasing"))
  expect_lt(rev(anova(common, fit))[2, 1], 0.01)
  path <- withr::local_tempfile()
  saveRDS(fit, path)
  limits <- lapply(list(fit, readRDS(path)), predict, at, interval = "prediction")
  expect_identical(limits[[1]], limits[[2]])
})

test_that("each column of a matrix has the shape", {
  d <- plateau()
  d$both <- cbind(d$y, d$y + 20 * d$x)
  fits <- mixspline(both ~ spl(x, shape = "increasing"), d)
  for (j in 1:2) {
    alone <- mixspline(both[, j] ~ spl(x, shape = "increasing"), d)
    expect_equal(fitted(fits)[, j], fitted(alone))
    expect_equal(predict(fits, data.frame(x = 0:4 / 4))[, j], predict(alone, 0:4 / 4))
  }
})

test_that("the test of a shape is one-sided for a line, and finds a dip", {
  d <- transform(plateau(30), y = cos(1:30 * 7) - 0.8 * x)
  withr::local_seed(1)
  table <- anova(
    mixspline(y ~ spl(x, lambda = Inf), d),
    mixspline(y ~ spl(x, lambda = Inf, shape = "increasing"), d),
    nsim = 20000
  )
  t <- summary(lm(y ~ x, d))$coefficients["x", "t value"]
  expect_equal(table[2, "Chisq"], t^2)
  expect_lt(abs(table[2, "Pr(>Chisq)"] - pt(t, 28)), 0.01)

  d <- transform(plateau(), y = y - 0.8 * exp(-100 * (x - 0.8)^2))
  shaped <- mixspline(y ~ spl(x, shape = "increasing"), d)
  plain <- mixspline(y ~ spl(x), d)
  expect_lt(anova(shaped, plain)[2, "Pr(>Chisq)"], 0.01)
  expect_gt(diff(AIC(plain, shaped)$AIC), 10)
  expect_refused(anova(shaped, update(plain, . ~ . + g)), "the same `shape`")
})
