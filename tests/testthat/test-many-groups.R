# Past 16 levels of a `by`, their variances are handled together.
many_groups <- function(each = 14, count = 18) {
  withr::local_seed(5)
  d <- data.frame(g = gl(count, each), x = seq_len(each), b = gl(5, 1, count * each))
  d$y <- sin(6 * d$x / each) * (as.integer(d$g) %% 3) + rnorm(5)[d$b] + rnorm(nrow(d), sd = 0.4)
  d
}

# The derivative of the covariance of the response by the variance of each level's curve.
level_kernels <- function(d) {
  z <- spline_matrix(d$x)
  lapply(levels(d$g), function(level) tcrossprod(z * (d$g == level)))
}

test_that("standard errors and degrees of freedom agree with dense algebra", {
  d <- many_groups()
  agrees <- function(formula, others, tolerance) {
    fit <- mixspline(formula, d)
    derivatives <- c(level_kernels(d), others, list(diag(nrow(d))))
    v <- Reduce(`+`, Map(`*`, variance_components(fit)$variance, derivatives))
    expected <- dense_kenward_roger(model.matrix(~ g + g:x, d), v, derivatives)
    expect_close(coef(summary(fit))[, 2:3], expected, tolerance)
  }
  agrees(y ~ g + spl(x, by = g), NULL, 1e-3)
  # The blocks link the levels, and the information that two of them share is left out.
  agrees(y ~ g + spl(x, by = g) + (1 | b), list(outer(d$b, d$b, "==") + 0), 0.05 / 18)
})

test_that("the limits of a level's variance are those of the dense profile", {
  d <- transform(many_groups(), y = y - ave(y, b))
  fit <- mixspline(y ~ g + spl(x, by = g), d)
  variances <- variance_components(fit)$variance
  kernels <- level_kernels(d)
  contrasts <- MASS::Null(model.matrix(~ g + g:x, d))
  deviance <- function(level, value, noise) {
    own <- replace(variances[1:18] * noise / variances[[19]], level, value)
    v <- Reduce(`+`, Map(`*`, own, kernels)) + noise * diag(nrow(d))
    root <- chol(crossprod(contrasts, v %*% contrasts))
    2 * sum(log(diag(root))) + sum(backsolve(root, crossprod(contrasts, d$y), transpose = TRUE)^2)
  }
  limits <- confint(fit, "variances")
  least <- deviance(1, variances[[1]], variances[[19]])
  for (level in c(which.min(variances), which.max(variances[1:18]))) {
    for (value in setdiff(limits[level, ], 0)) {
      best <- optimize(function(noise) deviance(level, value, noise), variances[[19]] * c(0.7, 1.4))
      expect_equal(best$objective - least, qchisq(0.95, 1), tolerance = 1e-3)
    }
  }
})

test_that("a level's intervals and turning points are those that it has among a few", {
  d <- many_groups(80)
  d$y <- withr::with_seed(1, sin(d$x / 13) * (as.integer(d$g) %% 3) + rnorm(nrow(d), sd = 0.4))
  # Six copies of three groups have the same variances as those.
  few <- droplevels(d[as.integer(d$g) <= 3, ])
  d$y <- few$y
  fits <- lapply(list(d, few), function(d) mixspline(y ~ g + spl(x, by = g), d))
  widths <- lapply(fits, function(fit) predict(fit, few, interval = "confidence") %*% c(0, -1, 1))
  expect_close(widths[[1]], widths[[2]], 0.03)
  turns <- lapply(fits, function(fit) subset(turning_points(fit), g %in% 1:2 & probability > 0.99))
  expect_gte(nrow(turns[[1]]), 3L)
  expect_close(turns[[1]][2:6], turns[[2]][2:6], 0.01)
})

test_that("the names of the levels do not change the intervals of their differences", {
  d <- many_groups()
  widths <- lapply(list(d, transform(d, g = factor(g, c(1, 18:2)))), function(d) {
    fit <- mixspline(y ~ g + spl(x, by = g), d)
    table <- curve_difference(fit, "g", reference = "1", interval = "confidence")
    sort(table$upper - table$lower)
  })
  expect_equal(widths[[1]], widths[[2]], tolerance = 1e-4)
})

test_that("two curves of the same levels keep the information that they share", {
  d <- many_groups()
  d$z <- d$x + sin(d$x) / 3
  fit <- mixspline(y ~ g + spl(x, by = g) + spl(z, by = g), d)
  derivatives <- c(level_kernels(d), level_kernels(transform(d, x = z)), list(diag(nrow(d))))
  v <- Reduce(`+`, Map(`*`, variance_components(fit)$variance, derivatives))
  expected <- dense_kenward_roger(model.matrix(~ g + g:x + g:z, d), v, derivatives)
  sound <- expected[, "df"] > 6
  expect_gt(sum(sound), 10)
  expect_close(coef(summary(fit))[sound, 2:3], expected[sound, ], 0.01)
})

test_that("a level with two rows has the interval of the line through them", {
  for (chicks in list(16:20, 1:50)) {
    d <- subset(ChickWeight, Chick %in% chicks)
    for (term in c("spl(Time, by = Chick)", "pspl(Time, by = Chick, knots = 60)")) {
      fit <- mixspline(reformulate(c("Chick", term), "weight"), d)
      band <- predict(fit, data.frame(Chick = "18", Time = 1), interval = "confidence")
      expect_equal(band[[3]] - band[[1]], 2 * sigma(fit) / sqrt(2), tolerance = 0.2)
    }
  }
})
