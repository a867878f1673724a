formulas <- list(
  y ~ spl(x), y ~ z + g + spl(x, order = 3), y ~ spl(x, df = 5), y ~ offset(z) + spl(log(x)),
  y ~ pspl(x, knots = 12), y ~ pspl(x), y ~ tpspl(x, df = 6), y ~ g * x + z + tpspl(x, knots = 10),
  y ~ g * spl(x, knots = 8), y ~ spl(x) + (1 + z | id), y ~ x + (1 | id), y ~ x + z
)

for (formula in formulas) {
  test_that(paste("each column equals its own fit:", deparse(formula)), {
    set.seed(1)
    data <- many_data()
    data$y[c(2, 9), 2:3] <- NA
    data$y[c(which.min(data$x), 30), 4] <- NA
    data$x[[5]] <- NA
    data$w[[7]] <- 0
    expect_columns_alone(function(data) mixspline(formula, data, weights = w), data, columns = 2:5)
  })
}

test_that("correlated errors, group variances and GCV apply to each column", {
  set.seed(2)
  data <- many_data(3L)
  errors <- ar1(~ time | id, variance = ~g)
  fit <- function(data) mixspline(y ~ pspl(x, knots = 8), data, residual = errors)
  fits <- expect_columns_alone(fit, data)
  expect_identical(attr(variance_components(fits), "correlations")$response, colnames(data$y))
  expect_columns_alone(function(data) mixspline(y ~ pspl(x), data, method = "GCV"), data)
  expect_columns_alone(function(data) mixspline(y ~ spl(x), data, method = "GCV"), data)
})

test_that("subjects with fewer rows than knots have their own curves in each column", {
  set.seed(3)
  data <- many_data(3L)
  data$y <- data$y + outer(cos(2 * data$x) * rnorm(6L)[data$id], apply(data$y, 2L, sd))
  model <- y ~ spl(x, knots = 20) + (spl(x, knots = 20) | id)
  expect_columns_alone(function(data) mixspline(model, data), data, transform(data, x = rev(x)))
})

test_that("default knots grow beside correlated errors, and curves may be adaptive", {
  set.seed(1)
  data <- many_data(3L)
  data$y[, 1L] <- 5 * exp(-200 * (data$x - 2)^2) + rnorm(48L, sd = 0.1)
  for (errors in list(ar1(~ time | id), ar1(~ time | id, phi = ~g))) {
    expect_columns_alone(function(data) mixspline(y ~ pspl(x), data, residual = errors), data)
  }
  for (model in c(y ~ spl(x, adaptive = TRUE), y ~ pspl(x, adaptive = TRUE))) {
    expect_columns_alone(function(data) mixspline(model, data), data, data.frame(x = c(0, 2, 5)))
  }
})

test_that("each column chooses its own knots", {
  set.seed(3)
  data <- data.frame(x = seq(0, 1, length.out = 200))
  data$y <- sin(outer(data$x, rep(c(3, 3, 150, 3, 80), 4L))) + rnorm(4000L, sd = 0.1)
  colnames(data$y) <- letters[1:20]
  fit <- function(data) mixspline(y ~ pspl(x), data)
  fits <- expect_columns_alone(fit, data, columns = c(1, 3, 15, 18, 19))
  expect_gt(fits[[3]]$design$curves[[1]]$knots, fits[[1]]$design$curves[[1]]$knots)
})

test_that("the shared spectrum finds interior optima and both boundaries", {
  set.seed(4)
  data <- data.frame(x = seq(0, 1, length.out = 32))
  signal <- cbind(sin(6 * pi * data$x), data$x, abs(data$x - 0.3))[, rep(1:3, 20L)]
  data$y <- signal + rnorm(32 * 60, sd = rep(c(0.5, 0.1, 0.02, 0.002), each = 32L))
  data$y[, 59:60] <- cbind(1 + data$x, sin(data$x))
  colnames(data$y) <- seq_len(60L)
  lambdas <- NULL
  p_splines <- c(y ~ pspl(x, knots = 32, diff = 1), y ~ pspl(x, knots = 32, diff = 4))
  for (formula in c(p_splines, y ~ tpspl(x, knots = 32))) {
    fit <- function(data) mixspline(formula, data)
    fits <- expect_columns_alone(fit, data, data.frame(x = c(0.11, 1.05)), columns = 1:8)
    lambdas <- c(lambdas, summary(fits)$lambda[1:8])
    expect_equal(fitted(fits)[, 59:60], data$y[, 59:60], tolerance = 1e-7, ignore_attr = TRUE)
  }
  expect_true(all(c(0, Inf) %in% lambdas))
})

test_that("where REML interpolates, the curve is the interpolant of least penalty", {
  set.seed(8)
  x <- seq(0, 1, length.out = 32)
  y <- sin(6 * pi * x) + matrix(rnorm(32 * 20, sd = 0.02), 32L)
  fits <- mixspline(y ~ pspl(x, knots = 32, diff = 1))
  expect_identical(sigma(fits), numeric(20L))
  basis <- function(at) splines::splineDesign(seq(-3, 34) / 31, at)
  penalty <- crossprod(diff(diag(34L)))
  system <- rbind(cbind(penalty, t(basis(x))), cbind(basis(x), matrix(0, 32L, 32L)))
  coefficients <- solve(system, rbind(matrix(0, 34L, 20L), y))[1:34, ]
  between <- c(0.01, 0.4, 0.99)
  expected <- basis(between) %*% coefficients
  expect_equal(predict(fits, between), expected, tolerance = 1e-10, ignore_attr = TRUE)
  expect_equal(unname(predict(fits[[1]], between)), expected[, 1], tolerance = 1e-10)
  expect_equal(coef(fits)[1, ], colMeans(coefficients), tolerance = 1e-10)
})

test_that("a column that cannot be fitted is reported and spares the rest", {
  set.seed(5)
  data <- many_data()
  data$y[4, 1] <- Inf
  data$y[-(1:2), 3] <- NA
  data$y[, 5:6] <- NA
  for (formula in c(y ~ spl(x), y ~ pspl(x), y ~ spl(x) + (1 | id))) {
    expect_warning(fits <- mixspline(formula, data), "4 of 6 columns",
      class = "mixspline_warning_columns"
    )
    expect_match(fits$failure[["y1"]], "infinite in row 4")
    expect_match(fits$failure[["y3"]], "2 rows for 2 fixed effects")
    expect_identical(unname(colSums(is.na(predict(fits, data[1:2, ])))), c(2, 0, 2, 0, 2, 2))
    expect_identical(is.na(sigma(fits)), !is.na(fits$failure))
    expect_equal(fitted(fits)[, 2], fitted(update(fits, y[, 2] ~ .)))
    expect_error(fits[["y1"]], "infinite", class = "mixspline_error_columns")
    expect_null(as.list(fits)$y3)
    expect_output(print(fits), "Columns `y5`, `y6`: No row is complete")
  }
})

test_that("faults of the whole model are errors", {
  set.seed(6)
  data <- many_data(3L)
  refused <- function(code, message) expect_error(code, message, class = "mixspline_error")
  refused(mixspline(y ~ spl(g), data), "`g` must be numeric")
  refused(smoothing_spline(1:3, matrix("a", 3, 2)), "`y` must be numeric")
  refused(predict(mixspline(y ~ spl(x), data), data["z"]), "lacks `x`")
  data$y[[1]] <- NA
  refused(mixspline(y ~ spl(x), data, na.action = na.fail), "missing values")
})

test_that("a column may lack a whole level", {
  set.seed(7)
  data <- many_data(4L)
  data$y[data$id == 1, 1:2] <- NA
  fit <- function(data) mixspline(y ~ id + spl(x), data)
  fits <- expect_columns_alone(fit, data, data[c(20, 40), ])
  expect_warning(predicted <- predict(fits, data[1, ]), "has not seen",
    class = "mixspline_warning_columns"
  )
  expect_identical(as.vector(is.na(predicted)), c(TRUE, TRUE, FALSE, FALSE))
})
