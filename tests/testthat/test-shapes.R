test_that("an increasing P-spline solves the dense quadratic programme", {
  d <- plateau()
  p <- dense_pspline()
  fit <- mixspline(y ~ pspl(x, knots = 12, lambda = 0.05, shape = "increasing"), d)
  a <- dense_shaped(d$y, p$basis(d$x), 0.05 * p$penalty, p$basis(fine_grid, 1))
  expect_fitted(fit, p$basis(d$x) %*% a, d$y, 5e-4)
  expect_gt(least_derivative(fit), -1e-9)
  # Rising coefficients would be sufficient, and fit worse.
  crude <- as.vector(mgcv::pcls(list(
    y = d$y, w = rep(1, 150), X = p$basis(d$x), C = matrix(0, 0, 0), S = list(p$penalty), off = 0,
    sp = 0.05, p = p$x, Ain = diff(diag(14)), bin = numeric(13)
  )))
  expect_equal(crude, dense_shaped(d$y, p$basis(d$x), 0.05 * p$penalty, diff(diag(14))))
  expect_gt(max(abs(p$basis(d$x) %*% (a - crude))) / sd(d$y), 5e-3)
})

test_that("the likelihood has the shaped sum of squares, and lambda maximises it", {
  d <- transform(plateau(), y = y + 3 * pmax(x - 0.6, 0)^2)
  d$y <- d$y - 0.8 * plogis(25 * (d$x - 0.5)) + 2 * d$x^4
  p <- dense_pspline()
  basis <- p$basis(d$x)
  conditions <- p$basis(0:11 / 11, 2)
  dense <- function(lambda) {
    squares <- function(a) sum((d$y - basis %*% a)^2) + lambda * sum(a * p$penalty %*% a)
    a <- dense_shaped(d$y, basis, lambda * p$penalty, conditions)
    free <- squares(penalised_coefficients(d$y, basis, p$penalty, lambda))
    plain <- mixspline(y ~ pspl(x, knots = 12, lambda = lambda), d)
    list(a = a, squares = squares(a), loglik = plain$loglik - 74 * log(squares(a) / free))
  }
  fit <- mixspline(y ~ pspl(x, knots = 12, shape = "convex"), d)
  best <- optimize(function(t) dense(exp(t))$loglik, c(-6, 6), maximum = TRUE, tol = 1e-7)
  expect_equal(log(curve_lambda(fit)), best$maximum, tolerance = 1e-3)
  found <- dense(curve_lambda(fit))
  expect_equal(as.numeric(logLik(fit)), found$loglik, tolerance = 1e-8)
  expect_equal(sigma(fit)^2, found$squares / 148, tolerance = 1e-8)
  expect_fitted(fit, basis %*% found$a, d$y, 1e-7)

  binding <- conditions[abs(conditions %*% found$a) < 1e-7, , drop = FALSE]
  expect_gt(nrow(binding), 0)
  along <- MASS::Null(t(binding))
  inner <- crossprod(basis) + curve_lambda(fit) * p$penalty
  hat <- basis %*% along %*% solve(t(along) %*% inner %*% along, t(basis %*% along))
  expect_equal(unname(hatvalues(fit)), diag(hat), tolerance = 1e-7)
  expect_equal(c(fit$edf, variance_components(fit)$edf[[1]]), rep(sum(diag(hat)), 2))
})

test_that("default knots give the shaped spline with a knot at every x", {
  d <- plateau(400)
  fit <- mixspline(y ~ spl(x, shape = "increasing"), d)
  whole <- mixspline(y ~ spl(x, knots = sort(d$x), shape = "increasing"), d)
  expect_same_loglik(fit, whole, 0.05)
  errors <- predict(whole, se.fit = TRUE)$se.fit
  expect_lt(max(abs(fitted(fit) - fitted(whole)) / errors), 0.1)
})

test_that("a shape that the plain fit has changes nothing", {
  d <- transform(plateau(), y = y + 20 * x)
  for (curve in c("spl", "pspl")) {
    plain <- mixspline(reformulate(paste0(curve, "(x)"), "y"), d)
    fit <- mixspline(reformulate(paste0(curve, "(x, shape = 'increasing')"), "y"), d)
    expect_fitted(fit, fitted(plain), d$y, 1e-6)
    expect_same_loglik(fit, plain)
    limits <- lapply(list(fit, plain), predict, interval = "confidence")
    expect_equal(limits[[1]], limits[[2]], tolerance = 1e-4)
    expect_output(print(fit), "without being held")
    expect_identical(anova(fit, plain)[2, "Pr(>Chisq)"], 1)
  }
})

test_that("every shape holds at every x, for curves of any order and degree", {
  d <- plateau()
  for (order in 1:4) {
    fit <- mixspline(y ~ spl(x, order = order, shape = "increasing"), d)
    expect_gt(least_derivative(fit), -1e-8)
    fit <- mixspline(-y ~ pspl(x, degree = order + 1, diff = order, shape = "decreasing"), d)
    expect_gt(least_derivative(fit, sign = -1), -1e-8)
  }
  bent <- transform(d, y = y + 2 * sqrt(x))
  for (order in 2:3) {
    fit <- mixspline(y ~ spl(x, order = order, shape = c("concave", "increasing")), bent)
    expect_gt(min(least_derivative(fit), least_derivative(fit, 2, -1)), -1e-7)
  }
  grid <- data.frame(x = seq(-1, 2, by = 0.002))
  steps <- mixspline(y ~ pspl(x, degree = 0, diff = 1, shape = "increasing"), d)
  expect_gt(min(diff(predict(steps, grid))), -1e-10)
  broken <- mixspline(y ~ pspl(x, degree = 1, shape = "concave"), bent)
  expect_lt(max(diff(predict(broken, grid), differences = 2)), 1e-10)
})

test_that("without a penalty, straight pieces through the data are isotonic regression", {
  d <- data.frame(x = 1:30, y = plateau(30)$y + 1:30 / 20)
  fit <- mixspline(y ~ spl(x, order = 1, lambda = 0, shape = "increasing"), d)
  expect_fitted(fit, isoreg(d$y)$yf, d$y, 1e-7)
  sparse <- plateau(40)
  loose <- mixspline(y ~ pspl(x, knots = 60, lambda = 0, shape = "increasing"), sparse)
  expect_gt(least_derivative(loose), -1e-7)
  flat <- mixspline(y ~ spl(x, shape = "decreasing"), d)
  expect_fitted(flat, mean(d$y), d$y)
  expect_equal(flat$edf, 1)
})

test_that("the fit does not depend on units", {
  d <- plateau()
  fit <- mixspline(y ~ spl(x, shape = "increasing"), d)
  moved <- transform(d, x = as.POSIXct("2020-01-01", "UTC") + 3e7 * x, y = 5 - 1e-6 * y)
  other <- mixspline(y ~ spl(x, shape = "decreasing"), moved)
  expect_fitted(fit, 1e6 * (5 - fitted(other)), d$y, 1e-5)
})

test_that("each group's whole curve has the shape, beside random effects and weights", {
  d <- transform(plateau(), y = y * as.integer(g) + sin(as.integer(id)), w = 1 + 1:150 %% 4)
  fit <- mixspline(y ~ g * pspl(x, knots = 12, shape = "increasing") + (1 | id), d, weights = w)
  p <- dense_pspline()
  lambda <- variance_components(fit)$lambda
  # With the common curve minimised out, the groups' curves have this penalty between them.
  between <- solve(1 / lambda[[1]] + diag(3) / lambda[[2]])
  penalty <- as.matrix(Matrix::bdiag(between %x% p$penalty, diag(lambda[[3]], 10)))
  design <- cbind(by_level(p$basis(d$x), d$g), by_level(rep(1, 150), d$id))
  conditions <- diag(3) %x% p$basis(fine_grid, 1)
  conditions <- cbind(conditions, matrix(0, nrow(conditions), 10))
  a <- dense_shaped(d$y, design, penalty, conditions, d$w)
  expect_fitted(fit, design %*% a, d$y, 5e-4)
  expect_equal(unname(ranef(fit)$id[[1]]), tail(a, 10), tolerance = 1e-3)
  expect_gt(least_derivative(fit, others = data.frame(g = gl(3, 1)), re.form = NA), -1e-9)
  expect_equal(sum(hatvalues(fit)), fit$edf)
})

test_that("subjects, moderators and coefficients have the shapes that the formula gives them", {
  d <- transform(plateau(), z = cos(1:150), y = y * (1 + as.integer(id) / 5))
  fit <- mixspline(y ~ pspl(x, shape = "inc") + (pspl(x, knots = 8, shape = "inc") | id), d)
  expect_gt(least_derivative(fit, others = data.frame(id = gl(10, 1))), -1e-9)
  expect_gt(least_derivative(fit, re.form = NA), -1e-9)
  expect_error(simulate(fit, conditional = FALSE), class = "mixspline_error_shape")
  fit <- mixspline(y ~ z * spl(x, shape = "increasing"), d)
  expect_gt(least_derivative(fit, others = data.frame(z = range(d$z))), -1e-9)
  fit <- mixspline(I(y * z) ~ spl(x, by = z, shape = "increasing"), d)
  expect_gt(least_derivative(fit, others = data.frame(z = 1)), -1e-9)
  fit <- mixspline(y ~ spl(x, adaptive = TRUE, shape = "increasing"), plateau(400))
  expect_gt(least_derivative(fit), -1e-9)
})

test_that("all variances are at the maximum of the shaped likelihood", {
  d <- transform(plateau(), y = y + 0.3 * sin(20 * x) + sin(as.integer(id)) / 3)
  d$count <- round(exp(1 + d$y))
  fits <- list(
    function(lambda) {
      mixspline(y ~ pspl(x, knots = 15, lambda = lambda, shape = "inc") + (1 | id), d,
        residual = ar1(~ x | id)
      )
    },
    function(lambda) {
      mixspline(count ~ pspl(x, knots = 15, lambda = lambda, shape = "inc") + (1 | id), d,
        family = poisson()
      )
    }
  )
  for (refit in fits) {
    fit <- refit(NULL)
    expect_true(fit$converged && fit$design$shaped)
    near <- vapply(curve_lambda(fit) * c(0.95, 1, 1.05), function(lambda) refit(lambda)$loglik, 0)
    expect_equal(near[[2]], fit$loglik, tolerance = 1e-7)
    expect_identical(which.max(near), 2L)
  }
})

test_that("under a family the curve is the constrained mode", {
  d <- transform(plateau(), y = round(exp(1 + 1.5 * y)))
  fit <- mixspline(y ~ pspl(x, knots = 12, lambda = 0.3, shape = "inc"), d, family = poisson())
  p <- dense_pspline()
  eta <- log(d$y + 0.5)
  for (step in 1:10) {
    z <- eta + d$y / exp(eta) - 1
    a <- dense_shaped(z, p$basis(d$x), 0.3 * p$penalty, p$basis(fine_grid, 1), exp(eta))
    eta <- drop(p$basis(d$x) %*% a)
  }
  expect_lt(max(abs(predict(fit) - eta)), 5e-4)
  slope <- predict(fit, deriv = 1, type = "response", interval = "confidence")
  expect_gte(min(slope), 0)
})

test_that("shapes without a meaning are refused", {
  d <- transform(plateau(), z = cos(1:150))
  for (shape in list("up", NA, 1, character(), c("increasing", "decreasing"), "con")) {
    expect_refused(mixspline(y ~ spl(x, shape = shape), d), "`shape` must be")
  }
  expect_refused(mixspline(y ~ spl(x, period = 1, shape = "increasing"), d), "Only a constant")
  expect_refused(mixspline(y ~ spl(x, order = 1, shape = "convex"), d), "`order` of 2")
  expect_refused(mixspline(y ~ spl(x, shape = "convex") * spl(z), d), "margin of a surface")
  expect_refused(mixspline(y ~ spl(x, shape = "convex") + spl(z, by = x), d), "cannot keep")
})

test_that("a shape on too many curves or knots is refused before it is imposed", {
  d <- transform(plateau(6000), g = gl(300, 20))
  expect_error(
    mixspline(y ~ g * spl(x, shape = "increasing"), d), "300 curves",
    class = "mixspline_error_limit"
  )
  expect_error(
    mixspline(y ~ g * spl(x, knots = 60, shape = "increasing"), d[1:2000, ]), "at most 50\\.",
    class = "mixspline_error_limit"
  )
  expect_error(
    mixspline(y ~ pspl(x, knots = 5001, shape = "increasing"), d), "at most 5000",
    class = "mixspline_error_limit"
  )
  fit <- mixspline(y ~ spl(x, shape = "increasing") + (spl(x) | g), d)
  expect_gt(least_derivative(fit, re.form = NA), -1e-8)
})
