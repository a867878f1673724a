# The covariance of the solution of (D^2 + w^2) D f = white noise that starts from rest at zero,
# from its Green's function (1 - cos(w t)) / w^2.
harmonic_covariance <- function(s, t, w) {
  outer(s, t, function(s, t) {
    low <- pmin(s, t)
    gap <- abs(s - t)
    cosines <- (sin(w * s) - sin(w * (s - low)) + sin(w * t) - sin(w * (t - low))) / w
    products <- low * cos(w * gap) / 2 + (sin(w * (s + t)) - sin(w * gap)) / (4 * w)
    (low - cosines + products) / w^4
  })
}

harmonic_columns <- function(x, w) cbind(1, cos(w * x), sin(w * x))

# Universal kriging: the restricted likelihood, and the mean and variance of a target.
krige <- function(y, fixed, covariance, target_fixed, target_cross, target_variance) {
  precision <- solve(covariance)
  information <- crossprod(fixed, precision %*% fixed)
  beta <- solve(information, crossprod(fixed, precision %*% y))
  residual <- y - fixed %*% beta
  left <- target_fixed - target_cross %*% precision %*% fixed
  determinants <- determinant(covariance)$modulus + determinant(information)$modulus
  squares <- sum(residual * precision %*% residual)
  list(
    loglik = -as.numeric((length(y) - ncol(fixed)) * log(2 * pi) + determinants + squares) / 2,
    mean = drop(target_fixed %*% beta + target_cross %*% precision %*% residual),
    variance = target_variance - rowSums(target_cross %*% precision * target_cross) +
      rowSums(left %*% solve(information) * left)
  )
}

seasonal <- wiggly(50, 0, 6)
seasonal$y <- seasonal$y + cos(pi * seasonal$x)
new_x <- data.frame(x = c(-0.7, 0.05, 2.5, 6, 6.8))

test_that("an L-spline is kriging with its process, on both solvers", {
  d <- seasonal
  fits <- list(
    mixspline(y ~ lspl(x, harmonics(2)), d), mixspline(y ~ lspl(x, harmonics(2), knots = d$x), d)
  )
  for (fit in fits) {
    q <- variance_components(fit)$variance[[1]]
    covariance <- function(s, t) q * harmonic_covariance(s + 1, t + 1, pi)
    truth <- krige(
      d$y, harmonic_columns(d$x, pi), covariance(d$x, d$x) + diag(sigma(fit)^2, 50),
      harmonic_columns(new_x$x, pi), covariance(new_x$x, d$x), diag(covariance(new_x$x, new_x$x))
    )
    ours <- predict(fit, new_x, se.fit = TRUE)
    expect_equal(as.numeric(logLik(fit)), truth$loglik, tolerance = 1e-8)
    expect_equal(unname(ours$fit), truth$mean, tolerance = 1e-8)
    expect_equal(unname(ours$se.fit), sqrt(truth$variance), tolerance = 1e-6)
    projection <- qr.coef(qr(harmonic_columns(d$x, pi)), fitted(fit))
    expect_equal(unname(coef(fit)), projection, tolerance = 1e-8)
  }
  expect_same_loglik(fits[[1]], fits[[2]])
  expect_named(coef(fits[[1]]), c("(Intercept)", "cos(2 * pi * x/2)", "sin(2 * pi * x/2)"))
})

test_that("the solvers agree for any operator, in derivatives and fixed effects too", {
  d <- transform(seasonal, z = cos(seq_along(x)), w = 1 + x)
  operators <- list(
    linear_operator(0.5), linear_operator(c(0, 1.5)), linear_operator(c(9, 0.4)),
    harmonics(3, n = 2, trend = 1)
  )
  for (operator in operators) {
    smoother <- mixspline(y ~ z + lspl(x, operator, lambda = 0.02), d, weights = w)
    mixed <- mixspline(y ~ z + lspl(x, operator, knots = d$x, lambda = 0.02), d, weights = w)
    expect_fitted(mixed, fitted(smoother), d$y)
    expect_same_loglik(mixed, smoother)
    expect_equal(coef(mixed), coef(smoother), tolerance = 1e-7)
    expect_equal(vcov(mixed), vcov(smoother), tolerance = 1e-6)
    new <- data.frame(x = c(-0.7, 0.05, 2.5, 6.8), z = 0)
    for (deriv in seq_len(min(3, 2 * operator$order - 1))) {
      slope <- function(at) predict(smoother, transform(new, x = x + at), deriv - 1, wrt = "x")
      analytic <- predict(smoother, new, deriv, wrt = "x")
      expect_equal(analytic, (slope(1e-5) - slope(-1e-5)) / 2e-5, tolerance = 1e-6)
      expect_equal(predict(mixed, new, deriv, wrt = "x"), analytic, tolerance = 1e-6)
    }
  }
})

test_that("a power of D gives the polynomial spline, with any knots", {
  d <- seasonal
  for (knots in list(NULL, 9)) {
    ours <- mixspline(y ~ lspl(x, linear_operator(c(0, 0, 0)), knots = knots), d)
    polynomial <- mixspline(y ~ spl(x, order = 3, knots = knots), d)
    expect_same_loglik(ours, polynomial)
    expect_equal(coef(ours), coef(polynomial), tolerance = 1e-5)
    expect_equal(predict(ours, new_x), predict(polynomial, new_x), tolerance = 1e-5)
  }
})

test_that("lambda = Inf is harmonic regression", {
  d <- seasonal
  fit <- mixspline(y ~ lspl(x, harmonics(2, trend = 1), lambda = Inf), d)
  regression <- lm(y ~ x + cos(pi * x) + sin(pi * x), d)
  expect_equal(unname(coef(fit)), unname(coef(regression)))
  expect_same_loglik(fit, logLik(regression, REML = TRUE))
})

test_that("L-splines get the exact answers, with aliased times and near ties", {
  skip_if_not_installed("jsonlite")
  operators <- list(
    periodic = harmonics(2), periodic_half_period = harmonics(2), periodic_aliased = harmonics(2),
    unstable = linear_operator(c(0, -2)), near_tied = linear_operator(c(0, 0)),
    near_tied_order3 = linear_operator(c(0, 0, 0)), two_clusters = linear_operator(c(0, 0))
  )
  for (name in names(operators)) {
    case <- jsonlite::fromJSON(test_path("exact", paste0(name, ".json")))
    d <- data.frame(x = case$t, y = case$y, w = case$w)
    for (knots in list(NULL, unique(d$x))) {
      fit <- mixspline(y ~ lspl(x, operators[[name]], knots, case$lambda), d, weights = w)
      expect_fitted(fit, case$expected$fitted, d$y)
      expect_lt(abs(sum(hatvalues(fit)) - case$expected$edf), 1e-5)
      expect_length(coef(fit), case$rank)
    }
  }
})

test_that("L-splines in groups have the likelihood of dense algebra", {
  withr::local_seed(4)
  times <- sort(runif(25, 0, 6))
  d <- expand.grid(x = times, g = factor(1:3))
  d$y <- cos(pi * d$x) + 2 * sin(d$x) + sin(d$x * as.integer(d$g) / 2) + rnorm(75, sd = 0.2)
  fit <- mixspline(y ~ g * lspl(x, harmonics(2)), d)
  variances <- variance_components(fit)$variance
  process <- harmonic_covariance(d$x, d$x, pi)
  signal <- process * (variances[1] + variances[2] * outer(d$g, d$g, "=="))
  fixed <- model.matrix(~ g * (cos(pi * x) + sin(pi * x)), d)
  truth <- krige(d$y, fixed, signal + diag(variances[3], 75), fixed, signal, diag(signal))
  expect_true(all(variances > 0))
  expect_equal(as.numeric(logLik(fit)), truth$loglik, tolerance = 1e-8)
  expect_fitted(fit, truth$mean, d$y)
})

test_that("operators print, and bad ones are refused", {
  expect_output(print(linear_operator(c(2, 0, -3))), "D^3 - 3 D^2 + 2", fixed = TRUE)
  expect_output(print(harmonics(12, trend = 1)), "D^2 (D^2 + (2 pi / 12)^2)", fixed = TRUE)
  expect_refused(harmonics(-1), "positive")
  expect_refused(harmonics(1, n = 7, trend = 5), "limit is 16")
  expect_refused(linear_operator(c(1, NA)), "finite")
  expect_refused(lspl(operator = 2), "`operator` must come from")
  expect_refused(mixspline(y ~ lspl(x, linear_operator(c(-1e4, 0))), seasonal), "grow")
})
