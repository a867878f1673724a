test_that("penalised splines are P-splines with differences of order degree + 1", {
  settings <- list(list(d = wiggly(), count = 12), list(d = wiggly(600, 1900, 2020), count = 200))
  for (setting in settings) {
    d <- setting$d
    knots <- seq(min(d$x), max(d$x), length.out = setting$count)
    beyond <- data.frame(x = range(d$x) + c(-0.1, 0.1) * diff(range(d$x)))
    for (p in c(1, 3)) {
      powers <- mixspline(y ~ tpspl(x, p, knots = knots), d)
      expect_same_loglik(powers, mixspline(y ~ pspl(x, p, p + 1, knots = knots), d))
      lambda <- curve_lambda(powers) / (factorial(p) * (knots[2] - knots[1])^p)^2
      splines <- mixspline(y ~ pspl(x, p, p + 1, knots = knots, lambda = lambda), d)
      expect_fitted(splines, fitted(powers), d$y)
      expect_equal(predict(splines, beyond), predict(powers, beyond), tolerance = 1e-7)
    }
  }
})

test_that("B-splines with a derivative penalty get the exact smoothing splines", {
  skip_if_not_installed("jsonlite")
  cases <- lapply(list.files(test_path("exact"), full.names = TRUE), jsonlite::fromJSON)
  for (case in Filter(function(case) !is.null(case$order), cases)) {
    d <- data.frame(x = case$t, y = case$y, w = case$w)
    basis <- bspline_basis(unique(d$x), 2 * case$order - 1)
    penalty <- derivative_penalty(case$order)
    powers <- sum(lfactorial(seq_len(case$order) - 1))
    tolerance <- if (mean(d$y) > 1e8) 1e-6 else 1e-8
    for (ends in list(NULL, natural())) {
      fit <- mixspline(y ~ genspl(x, basis, penalty, ends, lambda = case$lambda), d, weights = w)
      errors <- c(
        fitted = max(abs(fitted(fit) - case$expected$fitted)) / sd(d$y) / tolerance,
        edf = abs(sum(hatvalues(fit)) - case$expected$edf) / 1e-5,
        loglik = abs(as.numeric(logLik(fit)) + powers - case$expected$loglik) / 1e-5
      )
      expect_lt(max(errors), 1, label = paste(case$description, names(which.max(errors))))
    }
  }
})

test_that("the two solvers reach the same maximum", {
  d <- wiggly()
  smoother <- mixspline(y ~ spl(x), d)
  mixed <- mixspline(y ~ genspl(x, bspline_basis(d$x), derivative_penalty(2)), d)
  expect_same_loglik(mixed, smoother)
  expect_equal(coef(mixed), coef(smoother), tolerance = 1e-6)
  lambda <- curve_lambda(smoother)
  fixed <- mixspline(y ~ genspl(x, natural_basis(d$x), derivative_penalty(2), lambda = lambda), d)
  expect_fitted(fixed, fitted(smoother), d$y)
})

test_that("a fit does not change when its basis and penalty are transformed together", {
  penalties <- list(
    difference_penalty(1), difference_penalty(2), difference_penalty(4), derivative_penalty(2),
    ridge_penalty()
  )
  expect_unchanged <- function(penalty, from, to, d) {
    moved <- transform_penalty(penalty, from, to)
    before <- mixspline(y ~ genspl(x, from, penalty), d)
    expect_same_loglik(mixspline(y ~ genspl(x, to, moved), d), before)
    after <- mixspline(y ~ genspl(x, to, moved, lambda = curve_lambda(before)), d)
    expect_fitted(after, fitted(before), d$y)
  }
  for (d in list(wiggly(), wiggly(from = 10, to = 50))) {
    for (spacing in list(0:9 / 9, (0:9 / 9)^1.3)) {
      knots <- min(d$x) + diff(range(d$x)) * spacing
      lapply(penalties, expect_unchanged, bspline_basis(knots), power_basis(knots), d)
      lapply(penalties[4:5], expect_unchanged, power_basis(knots), bspline_basis(knots), d)
    }
  }
})

test_that("a penalty that the user transforms keeps its unpenalised polynomials", {
  d <- wiggly()
  splines <- bspline_basis(0:14 / 14)
  powers <- power_basis(0:14 / 14)
  change <- change_basis(powers, splines)
  moved <- t(change) %*% penalty_matrix(splines, derivative_penalty(2)) %*% change
  fit <- mixspline(y ~ genspl(x, powers, moved), d)
  expect_named(coef(fit), c("(Intercept)", "x"))
  expect_same_loglik(fit, mixspline(y ~ genspl(x, splines, derivative_penalty(2)), d))
})

test_that("the periodic spline is mgcv's cyclic cubic spline", {
  skip_if_not_installed("mgcv")
  d <- wiggly()
  d$y <- d$y - d$x
  knots <- c(0, 0.1, 0.25, 0.3, 0.5, 0.65, 0.9, 1)
  smooth <- mgcv::s(x, bs = "cc", k = 8)
  cyclic <- mgcv::smoothCon(smooth, d, list(x = knots), scale.penalty = FALSE)[[1]]
  ours <- mixspline(y ~ spl(x, knots = knots, period = 1), d)
  lambda <- curve_lambda(ours)
  expected <- cyclic$X %*% penalised_coefficients(d$y, cyclic$X, cyclic$S[[1]], lambda)
  expect_fitted(ours, expected, d$y)
  formula <- y ~ s(x, bs = "cc", k = 8)
  theirs <- mgcv::gam(formula, data = d, knots = list(x = knots), method = "REML")
  expect_lt(abs(as.numeric(logLik(ours)) + theirs$gcv.ubre), 1e-6)

  powers <- power_basis(knots)
  jumps <- sapply(0:2, function(deriv) diff(predict(powers, 0:1, deriv)))
  for (ends in list(periodic(), jumps)) {
    slide29 <- mixspline(y ~ genspl(x, powers, derivative_penalty(2), ends, lambda = lambda), d)
    expect_fitted(slide29, expected, d$y)
    expect_named(coef(slide29), "(Intercept)")
  }
})

test_that("periodic curves wrap x when they fit and predict", {
  d <- wiggly()[-2, ]
  shifted <- transform(d, x = x + c(0, rep(0:2, 26)))
  for (formula in c(y ~ spl(x, period = 1), y ~ pspl(x, knots = 9, period = 1))) {
    fit <- mixspline(formula, d)
    expect_fitted(mixspline(formula, shifted), fitted(fit), d$y, 1e-6)
    for (deriv in 0:2) {
      values <- unname(predict(fit, data.frame(x = c(0.3, -4.7, 7.3, 0, 1 - 1e-12)), deriv = deriv))
      expect_equal(values[c(2, 3, 5)], values[c(1, 1, 4)], tolerance = 1e-7)
    }
  }
  design <- reference_bsplines(d$x, 0:8 / 8) %*% diag(8)[c(1:8, 1:3), ]
  penalty <- crossprod(diff(diag(8)[c(1:8, 1:2), ], differences = 2))
  fit <- mixspline(y ~ pspl(x, knots = 9, period = 1, lambda = 0.3), d)
  expect_fitted(fit, design %*% penalised_coefficients(d$y, design, penalty, 0.3), d$y)
})

test_that("phases that differ by rounding share a knot, and periods take the units of x", {
  monthly <- data.frame(x = c(time(nottem)), month = c(cycle(nottem)), y = c(nottem))
  expect_same_loglik(
    mixspline(y ~ spl(x, period = 1), monthly), mixspline(y ~ spl(month, period = 12), monthly)
  )
  monthly$when <- as.POSIXct("2020-01-01", tz = "UTC") + 7200 * monthly$month
  expect_same_loglik(
    mixspline(y ~ spl(when, period = as.difftime(1, units = "days")), monthly),
    mixspline(y ~ spl(month, period = 12), monthly)
  )
})

test_that("P-splines of any degree and order minimise their penalised sum of squares", {
  d <- wiggly()
  for (knots in list(0:11 / 11, (0:11 / 11)^1.5)) {
    for (orders in list(c(0, 1), c(0, 2), c(1, 4), c(2, 0), c(5, 3))) {
      design <- predict(bspline_basis(knots, orders[1]), d$x)
      root <- diag(ncol(design))
      root <- if (orders[2] > 0) diff(root, differences = orders[2]) else root
      # Without an unpenalised constant the model keeps its intercept.
      if (orders[2] == 0) {
        design <- cbind(1, design)
        root <- cbind(0, root)
      }
      fit <- mixspline(y ~ pspl(x, orders[1], orders[2], knots = knots, lambda = 2), d)
      expect_fitted(fit, design %*% penalised_coefficients(d$y, design, crossprod(root), 2), d$y)
    }
  }
})

test_that("constraints hold exactly, alone and together", {
  d <- wiggly()
  basis <- bspline_basis(c(0, 0.1, 0.3, 0.4, 0.55, 0.7, 0.9, 1))
  at <- function(x, deriv = 0) t(predict(basis, x, deriv))
  jumps <- sapply(0:2, at, x = 0) - sapply(0:2, at, x = 1)
  settings <- list(
    list(through(0.2, 1), at(0.2), 1),
    list(through(c(0, 0.5, 1), c(0, 2, 1)), at(c(0, 0.5, 1)), c(0, 2, 1)),
    list(through(0.5, -3, deriv = 1), at(0.5, 1), -3),
    list(list(natural(), through(0)), cbind(at(0:1, 2), at(0)), 0),
    list(c(periodic(), through(0.3, 1)), cbind(jumps, at(0.3)), c(0, 0, 0, 1)),
    list(list(at(0.6), through(0.6)), at(0.6), 0)
  )
  for (penalty in list(derivative_penalty(2), difference_penalty(3))) {
    for (setting in settings) {
      fit <- mixspline(y ~ genspl(x, basis, penalty, setting[[1]], lambda = 0.01), d)
      a <- penalised_coefficients(
        d$y, t(at(d$x)), penalty_matrix(basis, penalty), 0.01, setting[[2]], setting[[3]]
      )
      expect_fitted(fit, drop(a %*% at(d$x)), d$y)
      slope <- predict(fit, data.frame(x = 0.5), deriv = 1)
      expect_equal(unname(slope), drop(a %*% at(0.5, 1)), tolerance = 1e-7)
    }
  }
})

test_that("lambda = 0 gives the regression spline", {
  d <- wiggly()
  knots <- c(0, 0.2, 0.5, 0.7, 1)
  cubic <- lm(y ~ splines::bs(x, knots = knots[2:4]), d)
  expect_fitted(mixspline(y ~ tpspl(x, 3, knots = knots, lambda = 0), d), fitted(cubic), d$y)
  expect_fitted(mixspline(y ~ tpspl(x, 3, knots = knots[2:4], lambda = 0), d), fitted(cubic), d$y)
  natural <- lm(y ~ splines::ns(x, knots = knots[2:4]), d)
  fit <- mixspline(y ~ spl(x, knots = knots, lambda = 0), d)
  new <- data.frame(x = c(-1, 0.33, 2))
  expect_equal(predict(fit, new), predict(natural, new), tolerance = 1e-8)
})

test_that("as_mixed() gives nlme the same fit", {
  d <- wiggly()
  basis <- bspline_basis(0:9 / 9)
  settings <- list(
    list(difference_penalty(2), NULL), list(difference_penalty(5), NULL),
    list(derivative_penalty(2), periodic()), list(derivative_penalty(2), through(0.1, 1))
  )
  for (setting in settings) {
    design <- as_mixed(d$x, basis, setting[[1]], setting[[2]])
    expect_lt(max(abs(crossprod(design$X, design$Z))), 1e-9)
    frame <- data.frame(y = d$y - (design$offset %||% 0), all = 1, X = I(design$X), Z = I(design$Z))
    theirs <- nlme::lme(y ~ X - 1, frame, list(all = nlme::pdIdent(~ Z - 1)))
    ours <- mixspline(y ~ genspl(x, basis, setting[[1]], setting[[2]]), d)
    expect_same_loglik(ours, theirs)
    expect_equal(unname(coef(ours)), unname(nlme::fixef(theirs)), tolerance = 1e-4)
  }
})

test_that("curves extrapolate as their unpenalised polynomial", {
  d <- wiggly()
  fit <- mixspline(y ~ pspl(x, knots = 8), d)
  end <- data.frame(x = 1)
  expect_equal(predict(fit, end + 2), predict(fit, end) + 2 * predict(fit, end, deriv = 1))
  fit <- mixspline(y ~ pspl(x, diff = 3, knots = 8, lambda = Inf), d)
  expect_equal(predict(fit, end - 5), predict(lm(y ~ x + I(x^2), d), end - 5))
})

test_that("terms refuse what has no meaning, and say why", {
  d <- wiggly()
  basis <- bspline_basis(0:3 / 3)
  constrained <- function(constraints) {
    mixspline(y ~ genspl(x, basis, derivative_penalty(2), constraints), d)
  }
  expect_refused(constrained(list(through(0.5, 1), through(0.5, 2))), "contradict")
  expect_refused(constrained(list(periodic(), through(0:1, 0:1))), "contradict")
  expect_refused(constrained(diag(6)), "leave nothing")
  expect_refused(constrained(diag(5)), "row for each of the 6")
  expect_refused(constrained("natural"), "`constraints` must be")
  expect_refused(mixspline(y ~ pspl(x, knots = c(0.2, 0.5, 1)), d), "`x` runs from 0 to 1")
  expect_refused(mixspline(y ~ spl(x, knots = 5:9), d), "`x` runs from 0 to 1")
  expect_refused(mixspline(y ~ spl(x, knots = 0:3, period = 2), d), "more than `period`")
  expect_refused(mixspline(y ~ pspl(round(x), diff = 3), d), "`round\\(x\\)` has 2 distinct values")
  expect_refused(pspl(knots = 1e7), "limit")
  expect_refused(spl(order = 9), "limit is 8")
  expect_refused(tpspl(lambda = 1, df = 3), "not both")
  expect_refused(spl(k0 = 3), "no argument `k0`")
})

test_that("x that differ only by rounding give the same fit on both solvers", {
  withr::local_seed(2)
  entry <- rep(runif(12, 20, 80), each = 8)
  d <- data.frame(x = (entry + 1:8 / 3) - entry + rnorm(96, sd = 1e-15))
  d$y <- sin(2 * d$x) + rnorm(96, sd = 0.2)
  for (order in 2:3) {
    smoother <- mixspline(y ~ spl(x, order, lambda = 0.01), d)
    mixed <- mixspline(y ~ spl(x, order, knots = unique(d$x), lambda = 0.01), d)
    expect_fitted(mixed, fitted(smoother), d$y)
    expect_same_loglik(mixed, smoother)
  }
})

test_that("a penalty matrix keeps its digits and its null space", {
  d <- wiggly(600, 1900, 2020)
  knots <- seq(1900, 2020, length.out = 200)
  splines <- bspline_basis(knots)
  moved <- transform_penalty(ridge_penalty(), power_basis(knots), splines)
  expect_same_loglik(
    mixspline(y ~ genspl(x, splines, moved), d), mixspline(y ~ tpspl(x, 3, knots = knots), d)
  )
  few <- knots[c(0:9 * 20 + 1, 200)]
  for (basis in list(bspline_basis(few), natural_basis(few), bspline_basis(190:202 * 10, 1))) {
    for (penalty in list(difference_penalty(1), difference_penalty(3), derivative_penalty(1))) {
      expect_same_loglik(
        mixspline(y ~ genspl(x, basis, penalty_matrix(basis, penalty)), d),
        mixspline(y ~ genspl(x, basis, penalty), d)
      )
    }
  }
})
