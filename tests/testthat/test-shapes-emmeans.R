test_that("means reach as far as dense draws do once they have the shape", {
  d <- plateau()
  p <- dense_pspline()
  fit <- mixspline(y ~ pspl(x, knots = 12, lambda = 0.05, shape = "increasing"), d)
  x <- c(0.15, 0.5, 0.85)
  # Three means, and the average of the outer two.
  k <- rbind(diag(3), c(0.5, 0, 0.5))
  draws <- k %*% p$basis(x) %*% dense_draws(d, p, 0.05, sigma(fit))
  means <- emmeans::emmeans(fit, ~x, at = list(x = x))
  found <- confint(emmeans::contrast(means, as.data.frame(t(k))))
  reach <- apply(abs(apply(draws - found$estimate, 1, quantile, c(0.025, 0.975))), 2, max)
  expect_lt(max(abs((found$upper.CL - found$estimate) / reach - 1)), 0.1)
  # The plain interval would not pass.
  expect_gt(max(1.96 * sqrt(diag(k %*% vcov(means) %*% t(k))) / reach - 1), 0.1)
})

test_that("emmeans has the intervals of predict() and curve_difference()", {
  d <- transform(plateau(), y = y + 0.3 * (g == 2) * x, z = cos(1:150))
  fit <- mixspline(y ~ g * spl(x, shape = "increasing") + (1 | id), d)
  means <- emmeans::emmeans(fit, ~ g | x, at = list(x = c(0.2, 0.8)))
  found <- confint(pairs(means, adjust = "none"))
  found <- found[order(found$contrast), ]
  expected <- curve_difference(fit, at = list(x = c(0.2, 0.8)), interval = "confidence")
  expect_equal(found$lower.CL, expected$lower, tolerance = 1e-6)
  expect_equal(found$upper.CL, expected$upper, tolerance = 1e-6)

  # A convex curve has no limits that its neighbours tighten.
  d$count <- round(exp(1 + 4 * pmax(d$x - 0.5, 0) + d$z / 2 + sin(7 * 1:150) / 3))
  fit <- mixspline(count ~ g + spl(x, shape = "convex") + offset(z / 2), d, family = poisson)
  at <- list(x = c(0.2, 0.8), z = 1)
  found <- summary(emmeans::emmeans(fit, ~ x + g + z, at = at), type = "response")
  grid <- expand.grid(x = at$x, g = levels(d$g), z = 1)
  expected <- predict(fit, grid, interval = "confidence", type = "response")
  expect_equal(as.matrix(found[c(4, 7, 8)]), expected, ignore_attr = TRUE, tolerance = 1e-6)
})

test_that("a change whose sign is certain is tested with its plain error", {
  d <- plateau()
  errors <- function(grid) summary(grid)$SE / sqrt(diag(vcov(grid)))
  fit <- mixspline(y ~ g * spl(x, shape = "increasing"), d)
  slopes <- emmeans::emtrends(fit, ~g, "x", at = list(x = 0.15))
  expect_equal(errors(slopes), rep(1, 3), ignore_attr = TRUE)
  expect_lt(max(errors(pairs(slopes))), 0.95)
  means <- emmeans::emmeans(fit, ~ x | g, at = list(x = c(0.1, 0.2, 0.3)))
  expect_equal(errors(pairs(means)), rep(1, 9), ignore_attr = TRUE)

  fit <- mixspline(y ~ spl(x, shape = "convex"), transform(d, y = y + 20 * pmax(x - 0.6, 0)^2))
  means <- emmeans::emmeans(fit, ~x, at = list(x = c(0.1, 0.2, 0.3)))
  found <- errors(emmeans::contrast(means, "poly"))
  expect_lt(found[[1]], 0.95)
  expect_equal(found[[2]], 1)
})

test_that("means that the data lack are NA, and a trend is averaged over", {
  d <- transform(plateau(), h = gl(2, 75))
  fit <- mixspline(y ~ g * h + spl(x, shape = "increasing"), subset(d, g != 3 | h != 2))
  found <- summary(emmeans::emmeans(fit, ~ g * h))
  expect_identical(is.na(found$SE), 1:6 == 6)
  rows <- transform(fit$model, g = "2", h = "1")
  expect_equal(found$emmean[[2]], mean(predict(fit, rows)))
  expect_lt(abs(found$SE[[2]] / (sigma(fit) / 5) - 1), 0.15)
})
