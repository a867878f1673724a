test_that("least squares agrees with nls() on every Theoph subject, and the default is sensible", {
  for (d in split(Theoph, Theoph$Subject)) {
    peer <- nls(conc ~ SSfol(Dose, Time, lKe, lKa, lCl), d)
    fit <- odespline(conc ~ Time, d, oral, "B", initial = c(B = 0), lambda = Inf)
    rates <- unname(exp(coef(peer)[2:1]))
    expect_equal(unname(coef(fit)[1:2]), rates, tolerance = 1e-4)
    expect_equal(
      unname(sqrt(diag(vcov(fit)))[1:2]), rates * unname(sqrt(diag(vcov(peer)))[2:1]),
      tolerance = 1e-3
    )
    expect_equal(
      c(sigma(fit), AIC(fit), df.residual(fit)), c(sigma(peer), AIC(peer), df.residual(peer)),
      tolerance = 1e-8
    )
    default <- update(fit, lambda = NULL)
    expect_gt(sigma(default), 0.1)
    expect_gt(cor(fitted(default), d$conc), 0.9)
  }
})

test_that("profile intervals and the errors of predictions are those of nonlinear least squares", {
  d <- Indometh[Indometh$Subject == 1, ]
  peer <- nls(conc ~ A * exp(-k * time), d, list(k = 1, A = 2), nls.control(tol = 1e-8))
  fit <- odespline(conc ~ time, d, reactions(k = "A ->"), lambda = Inf)
  expect_equal(vcov(fit), vcov(peer), tolerance = 1e-5)
  rss <- function(k) deviance(lm(conc ~ 0 + exp(-k * time), d))
  tau <- sqrt(vapply(confint(fit, "k", 0.9), rss, 0) - deviance(peer)) / sigma(peer)
  expect_equal(tau, rep(qt(0.95, 9), 2L), tolerance = 1e-4)
  gradient <- exp(-2 * coef(peer)[["k"]]) * c(-2 * coef(peer)[["A"]], 1)
  expect_equal(
    unname(predict(fit, 2, se.fit = TRUE)$se.fit), sqrt(drop(gradient %*% vcov(peer) %*% gradient)),
    tolerance = 1e-5
  )
})

test_that("with forcing, the ends of an interval lie on the profile likelihood", {
  fit <- odespline(conc ~ time, Indometh, reactions(k = "A ->"),
    series = ~Subject, random = character()
  )
  expect_lt(variance_components(fit)$lambda[[1L]], Inf)
  for (k in confint(fit, "k")) {
    drop <- c(logLik(fit, "marginal") - logLik(update(fit, fixed = c(k = k)), "marginal"))
    expect_equal(sqrt(59 * expm1(2 * drop / 60)), qt(0.975, 59), tolerance = 1e-3)
  }
})

test_that("swapped and undetermined rates are reported, with intervals to match", {
  d <- oral_data()
  fit <- odespline(y ~ time, d, oral, "B", initial = c(B = 0))
  expect_output(print(fit), "can be swapped")
  truth <- c(1.5, 0.3, 5)
  expect_true(all(confint(fit)[, 1L] < truth & confint(fit)[, 2L] > truth))
  expect_true(all(confint(fit)[, 2L] < 1.5 * confint(fit)[, 1L]))
  dosed <- update(fit, initial = c(A = 5, B = 0))
  expect_length(summary(dosed)$notes, 0L)
  expect_lt(diff(confint(dosed)["ke", ]), 0.05)

  late <- odespline(y ~ time, d, oral, "B",
    initial = c(B = 0), subset = time > 5, lambda = Inf
  )
  expect_output(print(late), "do not determine `ka`")
  expect_equal(confint(late)["ka", 2L], Inf)

  # Only the sum of two parallel losses can be seen.
  sum_only <- odespline(conc ~ time, Indometh, reactions(a = "A ->", b = "A ->"), lambda = Inf)
  expect_output(print(sum_only), "do not determine `a`, `b`")
  expect_equal(confint(sum_only, 1:2)[, 1L], c(a = 0, b = 0))
  expect_equal(diag(vcov(sum_only))[1:2], c(a = Inf, b = Inf))
})

test_that("equal rates and noiseless data give the right values", {
  d <- data.frame(time = 0:20 / 2)
  d$y <- 3 * 0.7 * d$time * exp(-0.7 * d$time)
  fit <- expect_silent(odespline(y ~ time, d, oral, "B", initial = c(B = 0)))
  expect_equal(coef(fit), c(ka = 0.7, ke = 0.7, A = 3), tolerance = 1e-3)
  expect_lt(max(abs(residuals(fit))), 1e-7)
  d$y <- oral_curve(d$time)
  expect_equal(coef(update(fit, data = d)), c(ka = 1.5, ke = 0.3, A = 5), tolerance = 1e-7)
})

test_that("a fit does not depend on units, row order, idle rows or threads", {
  d <- oral_data(wobble = 0.3)
  fit <- odespline(y ~ time, d, oral, "B")
  same <- function(values) expect_equal(unname(values), unname(fitted(fit)), tolerance = 1e-6)
  for (unit in c(1e-8, 1e8)) {
    same(fitted(update(fit, data = transform(d, y = y * unit))) / unit)
    scaled <- update(fit, data = transform(d, time = time * unit))
    same(fitted(scaled))
    expect_equal(coef(scaled)[1:2] * unit, coef(fit)[1:2], tolerance = 1e-4)
  }
  same(fitted(update(fit, data = transform(d, time = as.Date("2020-01-01") + time))))
  same(rev(fitted(update(fit, data = d[40:1, ]))))
  same(fitted(update(fit, lambda = variance_components(fit)$lambda[[1L]])))
  padded <- rbind(d, data.frame(time = c(-1, 3, NA), y = 99))
  idle <- update(fit, data = padded, weights = rep(1:0, c(40L, 3L)))
  same(fitted(idle)[1:40])
  expect_equal(logLik(idle), logLik(fit))
  expect_equal(unname(fitted(idle)[41:42]), unname(predict(fit, c(-1, 3))))
  expect_identical(withr::with_options(list(mixspline.threads = 1), coef(update(fit))), coef(fit))
})

test_that("series share rates, and each can have its own known dose", {
  withr::local_seed(3)
  d <- data.frame(id = rep(c("u", "v", "w"), each = 15L), time = runif(45L, 0, 10))
  d$dose <- c(u = 1, v = 2, w = 4)[d$id]
  d$y <- d$dose * oral_curve(d$time) / 5 + rnorm(45L, sd = 0.03)
  fit <- odespline(y ~ time, d, oral, "B",
    initial = list(A = ~dose, B = 0), series = ~id, lambda = Inf, random = character()
  )
  peer <- nls(y ~ dose * oral_curve(time, ka, ke) / 5, d, list(ka = 1.5, ke = 0.3))
  expect_equal(coef(fit), coef(peer), tolerance = 1e-5)
  free <- update(fit, initial = c(B = 0), fixed = coef(fit), lambda = 3)
  alone <- update(free, series = NULL, subset = id == "v")
  expect_equal(coef(free)[["A[v]"]], coef(alone)[["A"]])
  expect_equal(predict(free, data.frame(id = "v", time = 2)), predict(alone, 2))
  typical <- mean(coef(free)[-(1:2)]) * oral_curve(2, coef(fit)[[1L]], coef(fit)[[2L]]) / 5
  expect_equal(unname(predict(free, data.frame(id = "z", time = 2))), typical)
})

test_that("many rows reach the maximum that all the rows have", {
  d <- oral_data(3000L, wobble = 0.05)
  fit <- odespline(y ~ time, d, oral, "B", initial = c(A = 5, B = 0))
  for (change in list(c(1.01, 1), c(0.99, 1), c(1, 1.01), c(1, 0.99))) {
    near <- update(fit, fixed = coef(fit) * change)
    expect_lt(logLik(near, "marginal"), logLik(fit, "marginal"))
  }
})

test_that("a function gives the fit of the same reactions, and may vary or change sign", {
  d <- oral_data(wobble = 0.3)
  same <- linear_ode(function(ka, ke) rbind(c(-ka, 0), c(ka, -ke)), c(ka = 30, ke = 0.01))
  expect_equal(
    pmax(fitted(odespline(y ~ time, d, same, "x2")), 0),
    fitted(odespline(y ~ time, d, oral, "B")),
    tolerance = 1e-6
  )
  d <- data.frame(time = 0:10, y = 2 * (1 + 0:10)^-0.8)
  slowing <- linear_ode(function(t, k) -k / (1 + t), c(k = 3))
  expect_equal(coef(odespline(y ~ time, d, slowing)), c(k = 0.8, x1 = 2), tolerance = 1e-6)
  d$y <- exp(-0.2 * d$time)
  expect_equal(coef(odespline(y ~ time, d, linear_ode(function(a) a, c(a = 1))))[["a"]], -0.2)
})

test_that("derivatives match differences, and stop where the curve does", {
  d <- oral_data(wobble = 0.3)
  varying <- linear_ode(function(t) rbind(c(-1, 0), c(1 + sin(t) / 2, -0.3)))
  for (system in list(oral, varying)) {
    fit <- odespline(y ~ time, d, system, c(0, 1), lambda = 0.1)
    at <- (d$time[c(5L, 30L)] + d$time[c(6L, 31L)]) / 2
    for (deriv in 1:3) {
      change <- predict(fit, at + 1e-4, deriv - 1L) - predict(fit, at - 1e-4, deriv - 1L)
      expect_equal(predict(fit, at, deriv), change / 2e-4, tolerance = 1e-5)
    }
    expect_error(predict(fit, at, 4), "above order 3", class = "mixspline_error")
  }
})

test_that("new forcing has the variance that the fit estimates", {
  d <- data.frame(time = 0:20, y = cumsum(sin(1:21)))
  fit <- odespline(y ~ time, d, linear_ode(0), lambda = 0.5)
  draws <- unlist(simulate(fit, 4000L, seed = 1, conditional = FALSE)[21L, ])
  expect_equal(var(draws), sum(variance_components(fit)$variance * c(20, 1)), tolerance = 0.06)
})

test_that("a saved fit keeps only what its function uses", {
  make <- function() {
    unused <- numeric(1e6)
    loss <- 0.3 + unused[[1L]]
    build <- function(k) rbind(c(-k, 0), c(k, -loss))
    odespline(y ~ time, oral_data(), linear_ode(function(k) build(k), c(k = 1)), "x2")
  }
  fit <- make()
  saved <- serialize(fit, NULL)
  expect_lt(length(saved), object.size(numeric(1e6)) / 10)
  expect_identical(ode_states(unserialize(saved), 1:3), ode_states(fit, 1:3))
})

test_that("what cannot be fitted is refused with its cause", {
  d <- oral_data()
  refused <- function(call, why) expect_error(call, why, class = "mixspline_error")
  refused(odespline(y ~ time, d, chain, "B"), "cannot reveal `C`")
  expect_s3_class(odespline(y ~ time, d, chain, "B", initial = c(C = 0)), "odespline")
  refused(odespline(y ~ time, d, chain, "B", "C", c(C = 0)), "never reaches")
  refused(odespline(y ~ time, d, oral), "`observe` is missing")
  refused(odespline(y ~ time, d, diag(2), "B"), "`system` must come from")
  refused(odespline(y ~ time + z, d, oral, "B"), "response ~ time")
  refused(odespline(y ~ time, cbind(d, s = "Q"), oral, ~s), "unknown species `Q`")
  refused(odespline(y ~ time, d, oral, "B", initial = c(Z = 1)), "unknown species `Z`")
  refused(odespline(y ~ time, d, oral, "B", fixed = c(k = 1)), "unknown rate `k`")
  refused(odespline(y ~ time, d, oral, "B", fixed = c(ka = -1)), "negative")
  refused(odespline(y ~ time, d, oral, "B", initial = c(B = 0), origin = 3), "before the `origin`")
  refused(odespline(y ~ time, d[1:4, ], oral, "B"), "too few")
  fragile <- linear_ode(function(k) if (k > 2) stop("k is 200%") else -k, c(k = 1))
  refused(odespline(y ~ time, d, fragile), "k is 200%")
  refused(odespline(y ~ time, d, linear_ode(function(t) if (t > 5) NaN else -1)), "not finite at")
  refused(odespline(y ~ time, d, linear_ode(500)), "overflow")
})

test_that("a matrix response gives each column its own rates and lambda", {
  d <- oral_data()
  d$both <- cbind(plain = d$y, wobbly = replace(oral_data(wobble = 0.3)$y, 7L, NA))
  fits <- odespline(both ~ time, d, oral, "B")
  alone <- odespline(both[, 2L] ~ time, d, oral, "B")
  expect_equal(coef(fits)[, "wobbly"], coef(alone))
  expect_equal(predict(fits, data.frame(time = 1:3))[, 2L], predict(alone, 1:3))
  expect_equal(confint(fits[[2L]]), confint(alone))
})

test_that("every picture shows the numbers of the fit", {
  withr::local_pdf(NULL)
  fit <- odespline(conc ~ time, Indometh, reactions(k = "A ->"), series = ~Subject)
  views <- plot(fit, c("fit", "states", "forcing", "profile", "residuals"), series = 2)
  at <- data.frame(time = views$fit$curve$x, Subject = 2)
  expect_equal(views$fit$curve$fit, unname(predict(fit, at)))
  expect_equal(views$A$curve$fit, views$fit$curve$fit)
  # The forcing is what the equation leaves of the slope.
  left <- predict(fit, at, deriv = 1) + coef(fit)[["k"]] * exp(ranef(fit)$Subject["2", "k"]) *
    predict(fit, at)
  expect_equal(views$forcing$curve$fit, unname(left))
  profile <- views$k$curve
  heights <- approx(profile$x, profile$fit, confint(fit, "k"))$y
  expect_equal(heights, rep(views$k$reference, 2L), tolerance = 0.01)
  overlay <- plot(compare_fits(fit, plain = update(fit, lambda = Inf)))$fit
  expect_equal(c(nlevels(overlay$curve$group), nlevels(overlay$curve$panel)), c(2L, 6L))
})

test_that("times that are nearly tied give the fit of tied times", {
  d <- oral_data()
  fit <- function(gap) {
    d$time[[21L]] <- d$time[[20L]] + gap
    fitted(odespline(y ~ time, d, chain, "C", fixed = c(k1 = 1.5, k2 = 0.3), lambda = 1))
  }
  for (gap in c(1e-15, 1e-12, 1e-9)) expect_equal(fit(gap), fit(0), tolerance = 1e-8)
})
