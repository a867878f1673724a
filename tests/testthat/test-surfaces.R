variances_of <- function(fit) variance_components(fit)$variance

test_that("the volcano is LMMsolver's", {
  d <- data.frame(row = c(row(volcano)), col = c(col(volcano)), y = c(volcano))
  fit <- mixspline(y ~ pspl(row, knots = 15):pspl(col, knots = 10), d)
  expect_equal(c(sigma(fit)^2, fit$edf), c(1.514452, 182.853), tolerance = 5e-6)
  expect_equal(
    unname(fitted(fit)[c(1, 1000, 3000)]), c(99.8051, 126.9540, 159.1382), tolerance = 1e-6
  )
  expect_output(print(fit), "15 by 10 knots in pspl(row):pspl(col)", fixed = TRUE)
})

test_that("a surface matches dense algebra at its maximum, with margins of any kind", {
  d <- scattered_surface()
  knots <- c(0, 1, 1.5, 3, 4, 5)
  cases <- list(
    list(y ~ pspl(x, knots = 6):pspl(z, knots = 5), ~ x * z, pspline_margin(d$z, 5)),
    list(y ~ pspl(x, knots = 6):spl(z, knots = knots), ~ x * z, natural_margin(d$z, knots)),
    list(y ~ pspl(x, knots = 6):pspl(z, knots = 8, period = 6), ~x, periodic_margin(d$z, 8, 6))
  )
  for (case in cases) {
    fit <- mixspline(case[[1]], d)
    fixed <- model.matrix(case[[2]], d)
    dense <- function(v) {
      random <- surface_covariance(list(pspline_margin(d$x, 6), case[[3]]), v, ncol(fixed))
      dense_mixed(d$y, fixed, random, diag(v[[3]], nrow(d)))
    }
    at <- dense(variances_of(fit))
    expect_dense(fit, at)
    expect_equal(coef(fit), at$coefficients, tolerance = 1e-6, ignore_attr = TRUE)
    expect_equal(vcov(fit), at$covariance, tolerance = 1e-6, ignore_attr = TRUE)
    best <- dense_maximum(function(p) dense(exp(p - 2))$loglik, c(0, 0, 0))
    expect_gt(as.numeric(logLik(fit)), best - 1e-6)
    expect_equal(sum(variance_components(fit)$edf[1:2]), fit$edf - ncol(fixed), tolerance = 1e-6)
  }
})

test_that("three margins, groups and multipliers match dense algebra", {
  d <- transform(scattered_surface(240), y = y + sin(6 * w) * x + (g == 1) * cos(7 * x) * sin(z))
  margins <- list(pspline_margin(d$x, 5), pspline_margin(d$z, 4), pspline_margin(d$w, 4))
  check <- function(formula, fixed, random) {
    fit <- mixspline(formula, d)
    v <- variances_of(fit)
    expect_dense(fit, dense_mixed(d$y, model.matrix(fixed, d), random(v), diag(sigma(fit)^2, 240)))
  }
  two <- function(v) surface_covariance(margins[1:2], v)
  check(y ~ pspl(x, knots = 5):pspl(z, knots = 4):pspl(w, knots = 4), ~ x * z * w, function(v) {
    surface_covariance(margins, v)
  })
  check(y ~ pspl(x, knots = 5, by = g):pspl(z, knots = 4), ~ g * x * z, function(v) {
    two(v[1:2]) * tcrossprod(d$g == 1) + two(v[3:4]) * tcrossprod(d$g == 2)
  })
  check(y ~ g:pspl(x, knots = 5):pspl(z, knots = 4), ~ g * x * z, function(v) {
    two(v) * same_level(d$g)
  })
  check(y ~ w:pspl(x, knots = 5):pspl(z, knots = 4), ~ w + w:(x * z), function(v) {
    two(v) * tcrossprod(d$w)
  })
})

test_that("a direction that is straight has a variance of exactly zero", {
  d <- expand.grid(x = 1:20, z = 1:12)
  withr::local_seed(2)
  noise <- matrix(rnorm(240, sd = 0.1), 20)
  # The noise has none of the smoothest curvature in z.
  noise <- t(qr.resid(qr(poly(1:12, 6)[, -1]), t(noise)))
  d$y <- sin(d$x / 3) * d$z + c(noise)
  fit <- expect_silent(mixspline(y ~ pspl(x, knots = 10):pspl(z, knots = 6), d))
  expect_identical(component(fit, "pspl(x):pspl(z) along z"), 0)
  rigid <- mixspline(y ~ pspl(x, knots = 10):pspl(z, knots = 6, lambda = Inf), d)
  expect_equal(fit$loglik, rigid$loglik, tolerance = 1e-7)

  d$y <- d$x * d$z + (-1)^(d$x + d$z)
  flat <- expect_silent(mixspline(y ~ pspl(x, knots = 5):pspl(z, knots = 4), d))
  expect_identical(variances_of(flat)[1:2], c(0, 0))
  expect_equal(fitted(flat), fitted(lm(y ~ x * z, d)))
  expect_true(all(is.finite(predict(flat, d[1:3, ], interval = "confidence"))))
})

test_that("a surface does not depend on units or order, and its lambdas reproduce it", {
  d <- scattered_surface(300)
  fit <- mixspline(y ~ spl(x):spl(z), d)
  moved <- mixspline(y ~ spl(z):spl(x), transform(d, x = 1e6 + 1e4 * x, z = z / 1e3))
  expect_equal(fitted(moved), fitted(fit), tolerance = 1e-5)
  l <- variance_components(fit)$lambda
  expect_equal(fitted(mixspline(y ~ spl(x, lambda = l[1]):spl(z, lambda = l[2]), d)), fitted(fit))
  half <- mixspline(y ~ spl(x):spl(z, lambda = l[2]), d)
  expect_equal(variance_components(half)$lambda, l, tolerance = 1e-4)
  expect_equal(attr(logLik(half), "df"), attr(logLik(fit), "df") - 1)
})

test_that("default knots follow the data in each direction", {
  withr::local_seed(1)
  d <- data.frame(x = runif(2500), z = runif(2500))
  for (truth in list(sin(60 * d$x) * d$z^2, sin(50 * d$x) * sin(50 * d$z))) {
    d$y <- truth + rnorm(2500, sd = 0.1)
    fit <- mixspline(y ~ pspl(x):pspl(z), d)
    expect_lt(sqrt(mean((fitted(fit) - truth)^2)), 0.07)
  }
  d$y <- sin(60 * d$x) * d$z + rnorm(2500, sd = 0.1)
  knots <- sapply(mixspline(y ~ pspl(x):pspl(z), d)$design$curves, `[[`, "knots")
  expect_gt(knots[[1]], 1.9 * knots[[2]])
})

test_that("partial derivatives and terms add up", {
  d <- scattered_surface()
  new <- data.frame(x = c(0.2, 0.7), z = c(1, 4), g = "1")
  formulas <- list(
    y ~ spl(x) * spl(z), y ~ g * pspl(x, knots = 5):spl(log(z + 1), order = 3, knots = 6),
    y ~ pspl(x + z, knots = 6):pspl(x - z / 9, knots = 5),
    y ~ spl(x, order = 3, knots = 6):lspl(z, harmonics(6), knots = 6)
  )
  for (formula in formulas) {
    fit <- mixspline(formula, d)
    for (wrt in c("x", "z")) {
      at <- function(step) predict(fit, replace(new, wrt, new[[wrt]] + step))
      slope <- predict(fit, new, deriv = 1, wrt = wrt, interval = "confidence")
      expect_equal(slope[, "fit"], (at(1e-5) - at(-1e-5)) / 2e-5, tolerance = 1e-6)
      expect_true(all(slope[, "lwr"] < slope[, "upr"]))
    }
    terms <- predict(fit, type = "terms")
    expect_equal(rowSums(terms) + attr(terms, "constant"), fitted(fit))
    expect_false(anyNA(coef(fit)))
  }
})

test_that("tests allow for both variances, and tell whether two curves are enough", {
  d <- scattered_surface()
  fit <- mixspline(y ~ g + pspl(x, knots = 6):pspl(z, knots = 5), d)
  v <- variances_of(fit)
  random <- function(v) surface_covariance(list(pspline_margin(d$x, 6), pspline_margin(d$z, 5)), v)
  slopes <- lapply(1:2, function(k) {
    (random(replace(v, k, v[k] * 1.001)) - random(replace(v, k, v[k] * 0.999))) / 0.002
  })
  noise <- diag(v[3], nrow(d))
  expected <- dense_kenward_roger(model.matrix(fit), random(v) + noise, c(slopes, list(noise)))
  expect_close(coef(summary(fit))[, c("Std. Error", "df")], expected, 1e-3)

  withr::local_seed(1)
  both <- y ~ pspl(x, knots = 6) * pspl(z, knots = 5)
  test <- function(d) spline_test(mixspline(both, d), "pspl(x):pspl(z)", nsim = 39)$p.value
  expect_lt(test(d), 0.05)
  pair <- function(d) {
    anova(mixspline(y ~ spl(x) + spl(z), d), mixspline(y ~ spl(x) * spl(z), d))[2, "Pr(>Statistic)"]
  }
  expect_lt(pair(d), 1e-6)
  expect_gt(pair(transform(d, y = x^2 + cos(z) + sin(seq_along(x)^2))), 0.05)
  expect_gt(test(transform(d, y = sin(5 * x) + cos(z) + rnorm(160, sd = 0.2))), 0.05)
})

test_that("what is not a surface is refused", {
  d <- scattered_surface()
  refused <- function(formula, message) {
    expect_error(mixspline(formula, d), message, class = "mixspline_error")
  }
  refused(y ~ spl(x):pspl(x), "different variables")
  refused(y ~ spl(x, df = 4):spl(z), "cannot take `df`")
  refused(y ~ (spl(x):spl(z) | g), "g:pspl")
  refused(y ~ pspl(x, knots = 900):pspl(z, knots = 900), "fewer `knots`")
  refused(y ~ 0 + spl(x):spl(z), "intercept")
})

test_that("variety means average over the trend of the field", {
  d <- transform(
    simulated_field(rows = 14, cols = 9), y = y + 9 * exp(-(row - 7.5)^2 / 6 - (col - 5)^2 / 9)
  )
  for (formula in c(y ~ gen + pspl(row):pspl(col), y ~ gen + spl(row))) {
    fit <- mixspline(formula, d)
    plots <- d[!duplicated(d[all.vars(formula)[-(1:2)]]), ]
    expected <- sapply(levels(d$gen), function(level) {
      mean(predict(fit, transform(plots, gen = level)))
    })
    means <- emmeans::emmeans(fit, ~gen)
    expect_equal(predict(means), unname(expected))
    expect_equal(mean(predict(means)), mean(d$y), tolerance = 0.05)
    ridge <- predict(fit, data.frame(gen = "g01", row = mean(d$row), col = mean(d$col)))
    expect_equal(predict(emmeans::emmeans(fit, ~ gen | row))[[1]], ridge[[1]])
    expect_equal(
      predict(emmeans::emmeans(fit, ~gen, at = list(row = mean(d$row))))[[1]], ridge[[1]]
    )
  }
})

test_that("each site's trend is averaged over its own plots", {
  d <- subset(simulated_field(rows = 12, cols = 8, sites = 2), site == "A" | row < 10)
  d$y <- d$y + 9 * exp(-(d$row - 6)^2 / 6 - (d$col - 4)^2 / 9)
  fit <- mixspline(y ~ gen + pspl(row, knots = 8, by = site):pspl(col, knots = 6), d)
  means <- summary(emmeans::emmeans(fit, ~ gen | site))
  for (site in c("A", "B")) {
    plots <- transform(d[d$site == site, ], gen = "g03")
    own <- means[means$site == site & means$gen == "g03", ]
    expect_equal(own$emmean, mean(predict(fit, plots)))
    covariance <- posterior(fit, query_rows(fit, plots), "covariance")$covariance
    expect_equal(own$SE, sqrt(mean(covariance)), tolerance = 0.05)
  }
})

test_that("the variance of a direction has a profile interval", {
  d <- scattered_surface()
  fit <- mixspline(y ~ pspl(x, knots = 6):pspl(z, knots = 5), d)
  limits <- confint(fit, "variances")
  margins <- list(pspline_margin(d$x, 6), pspline_margin(d$z, 5))
  loglik <- function(v) {
    dense_mixed(d$y, model.matrix(fit), surface_covariance(margins, v), diag(v[[3]], 160))$loglik
  }
  profile <- dense_maximum(function(p) loglik(c(limits[1, 2], exp(p - 2))), c(0, 0))
  expect_equal(2 * (fit$loglik - profile), qchisq(0.95, 1), tolerance = 0.01)
})

test_that("a very large lambda in one margin tends to the infinite one", {
  d <- expand.grid(x = 1:10, z = 1:9)
  set.seed(1)
  d$y <- sin(d$x / 2) * cos(d$z / 1.5) + rnorm(90, sd = 0.2)
  d$v <- d$x / 1e6
  given <- function(lambda) mixspline(y ~ pspl(x, knots = 6, lambda = lambda):pspl(z, knots = 6), d)
  for (lambda in c(1e16, 1e308)) expect_same_loglik(given(lambda), given(Inf))
  given <- function(lambda) mixspline(y ~ spl(v, knots = 6, lambda = lambda):spl(z, knots = 6), d)
  expect_same_loglik(given(1), given(Inf))

  nothing <- mixspline(y ~ pspl(x, knots = 6, diff = 0, lambda = Inf):pspl(z, knots = 6), d)
  expect_equal(unname(fitted(nothing)), rep(mean(d$y), 90))
})

test_that("a curve beside a surface has a remedy, and comparisons draw its middle slice", {
  withr::local_seed(1)
  d <- expand.grid(x = 1:12, z = 1:8)
  d$y <- sin(d$x / 2) + cos(d$z / 2) + rnorm(96L, sd = 0.2)
  fit <- mixspline(y ~ pspl(x, knots = 8) * pspl(z, knots = 5), d)
  checks <- check_assumptions(fit)
  mended <- eval(str2lang(checks$remedy[checks$assumption == "constant smoothness"]))
  expect_setequal(variance_components(mended)$term, variance_components(fit)$term)
  expect_equal(attr(logLik(mended), "df"), attr(logLik(fit), "df") + 1)

  withr::local_pdf(NULL)
  curve <- plot(compare_fits(fit, mended))$x$curve
  first <- curve[as.integer(curve$group) == 1L, ]
  expect_equal(first$fit, unname(predict(fit, data.frame(x = first$x, z = 4))))
})
