p_value <- function(fit, assumption) {
  checks <- check_assumptions(fit)
  checks$p.value[checks$assumption == assumption]
}

mended <- function(fit, assumption) {
  checks <- check_assumptions(fit)
  eval(str2lang(checks$remedy[checks$assumption == assumption]), list(fit = fit), parent.frame())
}

autoregressive <- function(n, phi) c(stats::arima.sim(list(ar = phi), n)) * sqrt(1 - phi^2)

sine_data <- function(n, noise = rnorm(n)) {
  x <- seq_len(n) / n
  data.frame(x, y = sin(2 * pi * x) + 0.3 * noise)
}

subject_data <- function(count, each, slope = 0, bend = 0, phi = 0) {
  d <- expand.grid(x = seq_len(each) / each, id = factor(seq_len(count)))
  noise <- if (phi == 0) rnorm(nrow(d)) else c(replicate(count, autoregressive(each, phi)))
  own <- rnorm(count)[d$id] + slope * rnorm(count)[d$id] * d$x +
    bend * rnorm(count)[d$id] * (d$x - 0.55)^2
  cbind(d, y = sin(2 * pi * d$x) + own + 0.3 * noise)
}

# The restricted deviance of y with these fixed effects and a covariance proportional to V.
dense_deviance <- function(y, fixed, covariance) {
  root <- chol(covariance)
  white <- qr(backsolve(root, fixed, transpose = TRUE))
  squares <- sum(qr.resid(white, backsolve(root, y, transpose = TRUE))^2)
  2 * sum(log(diag(root)), log(abs(diag(qr.R(white))))) + (length(y) - ncol(fixed)) * log(squares)
}

# That of the (order - 1)-fold integral of Brownian motion from zero.
process_covariance <- function(x, order) {
  outer(x, x, Vectorize(function(s, t) {
    stats::integrate(function(u) ((s - u) * (t - u))^(order - 1), 0, min(s, t))$value
  })) / factorial(order - 1)^2
}

# Errors whose neighbours' products vary no more than those of normal errors need no correction.
examined_series <- function(y, x, ...) {
  none <- list()
  study <- list(
    residuals = rep(c(1, 1, -1, -1), length.out = length(y)), leverages = numeric(length(y)),
    variables = list(x), groups = none, law = "other", independence = none, variance = none,
    smoothness = none, roughness = none, subjects = none
  )
  study$curves <- list(y - study$residuals)
  mixspline:::rust_examine(replace(study, ...names(), list(...)))$p
}

test_that("the test of independence is the likelihood ratio of dense algebra", {
  set.seed(1)
  x <- sort(runif(50))
  y <- sin(3 * x) + 0.3 * autoregressive(50, 0.5)
  for (order in 1:3) {
    process <- process_covariance(x, order)
    deviance <- function(log_q, phi) {
      errors <- phi^abs(outer(1:50, 1:50, "-"))
      dense_deviance(y, outer(x, seq_len(order) - 1, "^"), exp(log_q) * process + errors)
    }
    grid <- seq(-10, 20, by = 0.1)
    least <- function(phi) min(vapply(grid, deviance, 0, phi))
    ratio <- least(0) - optimize(least, c(0, 0.95), tol = 0.005)$objective
    course <- list(variable = 1, curves = 1L, order = order, edf = 8)
    p <- examined_series(y, x, independence = list(course))[[1L]]
    expect_equal(qnorm(p)^2, ratio, tolerance = 0.02)
  }
})

test_that("the test of slopes is the likelihood ratio of nlme with a level for each subject", {
  set.seed(2)
  d <- subject_data(12, 6, slope = 0.8)
  d$y <- d$y - sin(2 * pi * d$x)
  wider <- nlme::lme(y ~ id, d, random = ~ 0 + x | id)
  ratio <- 2 * c(logLik(wider) - logLik(nlme::gls(y ~ id, d)))
  p <- examined_series(d$y, d$x,
    residuals = d$y, groups = list(as.integer(d$id)), law = "gaussian",
    subjects = list(list(variable = 1, group = 1, order = 1))
  )
  expect_gt(ratio, 3)
  expect_equal(qnorm(p[[5L]])^2, ratio, tolerance = 0.02)
})

test_that("the variance of levels is tested as Levene and Koenker do", {
  set.seed(3)
  d <- data.frame(g = gl(3, 20))
  d$y <- rnorm(60, sd = c(1, 1.3, 1.8)[d$g])
  explained <- summary(lm(abs(residuals(lm(y ~ g, d))) ~ g, d))$r.squared
  expect_equal(
    p_value(mixspline(y ~ g, d), "constant variance"), pchisq(57 * explained, 2, lower.tail = FALSE)
  )
})

test_that("the tails are those of a normal sample's kurtosis and skewness", {
  set.seed(4)
  p <- replicate(1500, p_value(mixspline(y ~ 1, data.frame(y = rnorm(40))), "distribution"))
  expect_gt(mean(p < 0.05), 0.025)
  expect_lt(mean(p < 0.05), 0.06)
})

test_that("a sine passes, and correlation that it has absorbed is found", {
  set.seed(5)
  p <- replicate(400, check_assumptions(mixspline(y ~ spl(x), sine_data(100)))$p.value)
  expect_true(all(rowMeans(p < 0.05) <= 0.07))
  found <- replicate(100, {
    check_assumptions(mixspline(y ~ spl(x), sine_data(100, autoregressive(100, 0.6))))$p.value
  })
  expect_gte(mean(found[1L, ] < 0.05), 0.9)
  expect_true(all(rowMeans(found[-1L, ] < 0.05) < 0.15))
})

test_that("quick waves are not taken for correlated errors", {
  set.seed(6)
  p <- replicate(100, {
    d <- transform(sine_data(100), y = sin(16 * pi * x) + rnorm(100, sd = 0.3))
    p_value(mixspline(y ~ spl(x), d), "independence")
  })
  expect_lte(mean(p < 0.05), 0.07)
})

test_that("a curve that interpolates correlated errors is caught", {
  set.seed(7)
  d <- sine_data(100, autoregressive(100, 0.7))
  checks <- check_assumptions(mixspline(y ~ spl(x, lambda = 0), d))
  expect_identical(checks$assumption, "independence")
  expect_lt(checks$p.value, 0.001)
})

test_that("each fault fails its own row, and the remedy removes that row", {
  set.seed(8)
  x <- 1:200 / 200
  lone <- function(y, ...) mixspline(y ~ spl(x), data.frame(x, y), ...)
  three <- data.frame(x = rep(1:60 / 60, 3), g = gl(3, 60))
  three$y <- with(three, sin(2 * pi * x) + (g == 1) * sin(8 * pi * x) + rnorm(180, sd = 0.3))
  grid <- expand.grid(row = 1:12, col = 1:12)
  root <- t(chol(0.6^abs(outer(1:12, 1:12, "-"))))
  grid$y <- grid$row / 6 + c(root %*% matrix(rnorm(144), 12) %*% t(root))
  faults <- list(
    "independence" = mixspline(y ~ spl(x), sine_data(150, autoregressive(150, 0.6))),
    "independence" = mixspline(y ~ spl(x) + (1 | id), subject_data(15, 20, phi = 0.5)),
    "independence" = mixspline(y ~ pspl(row):pspl(col), grid),
    "constant variance" = mixspline(y ~ g, transform(three, y = rnorm(180, sd = as.integer(g)))),
    "constant variance" = lone(sin(2 * pi * x) + rnorm(200, sd = 0.1 * 5^x)),
    "constant smoothness" = lone(2 * exp(-600 * (x - 0.5)^2) + rnorm(200, sd = 0.1)),
    "equal roughness" = mixspline(y ~ g * spl(x), three),
    "equal subject slopes" = mixspline(y ~ spl(x) + (1 | id), subject_data(30, 8, slope = 1)),
    "equal subject curves" = mixspline(y ~ spl(x) + (x | id), subject_data(30, 8, 1, bend = 5)),
    "distribution" = lone(sin(6 * x) + 0.2 * rt(200, 2)),
    "distribution" = lone(rnbinom(200, 3, mu = exp(2 + sin(6 * x))), family = poisson)
  )
  for (i in seq_along(faults)) {
    fit <- faults[[i]]
    fault <- names(faults)[[i]]
    expect_identical(summary(fit)$assumptions$assumption, fault)
    better <- suppressWarnings(mended(fit, fault), classes = "mixspline_warning_changed")
    expect_false(fault %in% check_assumptions(better)$assumption)
    expect_gt(c(logLik(better)), c(logLik(fit)))
  }
})

test_that("counts given as Gaussian get their family, and rounded measurements do not", {
  set.seed(9)
  d <- sine_data(150)
  wave <- sin(2 * pi * d$x)
  family_for <- function(y) {
    d$y <- y
    family(mended(mixspline(y ~ spl(x), d), "distribution"))$family
  }
  expect_match(family_for(rpois(150, exp(1 + wave))), "negative.binomial", ignore.case = TRUE)
  expect_identical(family_for(rbinom(150, 1, plogis(wave))), "binomial")
  expect_identical(family_for(rgamma(150, 2, 2 / exp(0.2 * wave))), "Gamma")
  expect_gt(p_value(mixspline(round(30 + 10 * y) ~ spl(x), d), "distribution"), 0.05)
})

test_that("order, units, missing rows and weights of zero change nothing", {
  set.seed(10)
  d <- transform(subject_data(12, 9, 0.3, phi = 0.3), g = factor(as.integer(id) %% 2), w = 1)
  for (formula in c(y ~ spl(x), y ~ g + pspl(x), y ~ g * spl(x) + (1 | id))) {
    untidy <- rbind(d, transform(d[1:3, ], y = NA), transform(d[4:6, ], y = 50, w = 0))
    untidy <- transform(untidy, x = 1e3 * x + 5e4, y = 1e-6 * y, w = 7 * w)
    untidy <- untidy[sample(nrow(untidy)), ]
    fit <- mixspline(formula, untidy, weights = w, na.action = na.exclude)
    expect_equal(
      check_assumptions(fit)$p.value, check_assumptions(mixspline(formula, d))$p.value,
      tolerance = 1e-3
    )
  }
})

test_that("every remedy runs, whatever the names and however the fit was made", {
  set.seed(11)
  d <- subject_data(8, 10)
  d$g <- factor(as.integer(d$id) %% 2)
  names(d) <- c("time (d)", "the id", "if", "a`b")
  d$`if` <- d$`if` + 10
  k <- 8
  fits <- list(
    mixspline(`if` ~ `a\`b` * spl(`time (d)`, knots = k) + (1 | `the id`), d),
    mixspline(log(`if`) ~ pspl(2 * `time (d)`, df = 5) + (1 | `a\`b` / `the id`), d),
    mixspline(`if` ~ spl(`time (d)`, adaptive = TRUE), d, residual = independent(mean_power())),
    mixspline(`if` ~ spl(`time (d)`, shape = "decreasing") + (1 | `the id`), d),
    mixspline(`if` ~ `time (d)` + (1 | `the id`), d, residual = ar1(~ `time (d)` | `the id`)),
    mixspline(`if` ~ spl(`time (d)`) + `a\`b`, d, residual = independent(~`a\`b`)),
    mixspline(`if` ~ spl(`time (d)`), d, family = Gamma("log")),
    mixspline(`if` ~ spl(`time (d)`), d, family = student_t()),
    mixspline(round(`if`) ~ spl(`time (d)`), d, family = quasipoisson),
    smoothing_spline(d$`time (d)`, d$`if`, weights = rep(1:2, 40), order = 3),
    mixspline(cbind(`if`, -`if`) ~ spl(`time (d)`), d)[[2]]
  )
  for (fit in fits) {
    checks <- check_assumptions(fit)
    expect_gt(nrow(checks), 1L)
    for (remedy in checks$remedy) {
      # Most of these relax what is true, which may leave a variance with no maximum.
      wider <- suppressWarnings(eval(str2lang(remedy)), classes = "mixspline_warning_convergence")
      expect_s3_class(wider, "mixspline")
    }
  }
  unnamed <- check_assumptions(mixspline(`if` ~ spl(`time (d)`), d))
  expect_match(unnamed$remedy, "^mixspline")
  for (remedy in unnamed$remedy) expect_s3_class(eval(str2lang(remedy)), "mixspline")
})

test_that("a remedy keeps the residual structure that the fit has", {
  set.seed(12)
  d <- transform(subject_data(8, 10), g = factor(as.integer(id) %% 2))
  fit <- mixspline(y ~ spl(x) + (1 | id), d, residual = independent(~g))
  expect_identical(
    check_assumptions(fit)$remedy[[1L]], "update(fit, residual = ar1(~x | id, variance = ~g))"
  )
})

test_that("a new family keeps the correlation, and the variances of levels", {
  set.seed(14)
  d <- transform(sine_data(200, autoregressive(200, 0.7) + rt(200, 2)), g = c("a", "b c"), w = 1:4)
  fit <- mixspline(y ~ spl(x), d, residual = ar1(~x, nugget = TRUE))
  direct <- mixspline(y ~ spl(x), d, residual = ar1(~x), family = student_t())
  expect_equal(logLik(mended(fit, "distribution")), logLik(direct))
  robust <- mixspline(y ~ spl(x), d, family = student_t())
  expect_equal(logLik(mended(robust, "independence")), logLik(direct))

  d$y <- rt(200, 3) * c(1, 5) / sqrt(d$w)
  fit <- mixspline(y ~ g, d, weights = w, residual = independent(~g))
  direct <- mixspline(y ~ g, d, weights = w, residual = independent(~g), family = student_t())
  expect_equal(logLik(mended(fit, "distribution")), logLik(direct))
  pooled <- mixspline(y ~ g, d, weights = w, family = student_t())
  expect_lt(p_value(pooled, "constant variance"), 1e-6)
  expect_equal(logLik(mended(pooled, "constant variance")), logLik(direct))
})

test_that("the curve that an adaptive fit has found is not taken for correlated errors", {
  set.seed(15)
  p <- replicate(30, {
    d <- transform(sine_data(200), y = exp(-2500 * (x - 0.5)^2) + rnorm(200, sd = 0.05))
    p_value(mixspline(y ~ spl(x, adaptive = TRUE), d), "independence")
  })
  expect_lte(mean(p < 0.05), 0.1)
  fit <- mixspline(y ~ spl(x, adaptive = TRUE), sine_data(200, autoregressive(200, 0.6)))
  expect_lt(p_value(fit, "independence"), 0.01)
})

test_that("rows in order of time are tested, and rows that were sorted are not", {
  lake <- data.frame(level = c(LakeHuron))
  fit <- mixspline(level ~ 1, lake)
  errors <- lake$level - mean(lake$level)
  products <- errors[-1L] * errors[-98L]
  expect_equal(qnorm(p_value(fit, "independence") / 10), -sum(products) / sqrt(sum(products^2)))
  expect_equal(logLik(mended(fit, "independence")), logLik(update(fit, residual = ar1())))
  fit <- mixspline(Temp ~ spl(Wind), airquality)
  expect_identical(summary(fit)$assumptions$remedy, "update(fit, residual = ar1())")

  set.seed(16)
  d <- data.frame(x = runif(200), g = gl(4, 50), y = rnorm(200))
  for (formula in c(y ~ g, y ~ spl(x))) {
    sorted <- check_assumptions(mixspline(formula, d[order(d$g, d$y), ]))
    expect_equal(sorted$p.value, check_assumptions(mixspline(formula, d))$p.value, tolerance = 1e-6)
  }
})

test_that("beside a stiff L-spline the test agrees with nlme's likelihood ratio", {
  set.seed(17)
  d <- data.frame(x = 1:600)
  d$y <- sin(pi * d$x / 6) + 0.3 * autoregressive(600, 0.1)
  plain <- nlme::gls(y ~ sin(pi * x / 6) + cos(pi * x / 6), d)
  ratio <- 2 * c(logLik(update(plain, correlation = nlme::corAR1())) - logLik(plain))
  p <- p_value(mixspline(y ~ lspl(x, harmonics(12)), d), "independence")
  expect_equal(-qnorm(0.9 * p), sqrt(ratio), tolerance = 0.05)
})

test_that("summary() is quiet for a true model, and names a clear fault", {
  set.seed(13)
  quiet <- capture.output(summary(mixspline(y ~ spl(x), sine_data(100))))
  expect_false(any(grepl("assumption", quiet)))
  crash <- mixspline(accel ~ spl(times), MASS::mcycle)
  expect_output(print(summary(crash)), "constant variance .* update\\(crash, residual")
})

test_that("data that are too few or have no noise give no rows", {
  for (d in list(sine_data(4), data.frame(x = 1:30, y = 2 * (1:30)))) {
    fit <- mixspline(y ~ spl(x), d)
    expect_named(check_assumptions(fit), c("assumption", "p.value", "remedy"))
    expect_identical(nrow(check_assumptions(fit)), 0L)
    expect_output(print(summary(fit)), "Fixed effects")
  }
})

test_that("other objects are refused with what to write", {
  expect_error(check_assumptions(lm(dist ~ speed, cars)), class = "mixspline_error_input")
  fits <- mixspline(cbind(dist, dist^2) ~ spl(speed), cars)
  expect_error(check_assumptions(fits), "fits[[1]]", fixed = TRUE, class = "mixspline_error")
  decay <- odespline(conc ~ time, Indometh, reactions(k = "a ->"), "a", subset = Subject == 1)
  expect_error(check_assumptions(decay), "lack_of_fit", class = "mixspline_error_input")
})

test_that("the series are the levels that have one row at each time", {
  # Accidents on 92 days of each of two years, some of them under a speed limit.
  for (formula in c(y ~ limit + factor(year) + spl(day), y ~ factor(year) + limit + spl(day))) {
    fit <- mixspline(formula, MASS::Traffic)
    expect_match(check_assumptions(fit)$remedy[[1L]], "ar1(~day | factor(year))", fixed = TRUE)
  }
})

test_that("the remedy for correlation keeps a family's dispersions by level", {
  fit <- mixspline(weight ~ spl(Time) + (1 | Rat), nlme::BodyWeight,
    family = Gamma("log"), residual = independent(~Diet)
  )
  checks <- check_assumptions(fit)
  expect_match(checks$remedy[checks$assumption == "independence"], "variance = ~Diet", fixed = TRUE)
})
