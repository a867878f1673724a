expect_like_pbkrtest <- function(fit, peer, term) {
  columns <- fit$design$assign == match(term, fit$design$term_labels)
  test <- pbkrtest::KRmodcomp(peer, diag(length(columns))[columns, , drop = FALSE])$stats
  expect_close(anova(fit)[term, 1:3], test[c("ndf", "ddf", "Fstat")], 1e-3)
  adjusted <- pbkrtest::vcovAdj(peer)
  df <- apply(diag(length(columns)), 1, pbkrtest::Lb_ddf, as.matrix(vcov(peer)), adjusted)
  expect_close(coef(summary(fit))[, 2:3], cbind(sqrt(Matrix::diag(adjusted)), df), 1e-3)
}

test_that("the orange trees give the F and df found with pbkrtest", {
  table <- anova(mixspline(y ~ g * spl(x), orange()))
  expect_named(table, c("NumDF", "DenDF", "F value", "Pr(>F)"))
  expect_identical(rownames(table), c("g", "x", "g:x"))
  expect_close(table["g:x", 1:3], c(4, 7.608, 163.32), 1e-3)
})

test_that("tests and standard errors agree with pbkrtest", {
  skip_if_not_installed("pbkrtest")
  d <- unbalanced()
  z <- list(curve = spline_matrix(d$x))
  peer <- function(...) lmer_with_matrices("g * x", d, ...)
  expect_like_pbkrtest(mixspline(y ~ g * x + spl(x), d), peer(z), "g:x")
  expect_like_pbkrtest(mixspline(y ~ g * x + spl(x) + (x | id), d), peer(z, "(x | id)"), "g:x")
  z$groups <- by_level(z$curve, d$g)
  expect_like_pbkrtest(mixspline(y ~ g * spl(x) + (1 | id), d), peer(z, "(1 | id)"), "g:x")
})

test_that("zero variances and singular covariances count as estimated, as in pbkrtest", {
  skip_if_not_installed("pbkrtest")
  d <- unbalanced()
  d$y <- withr::with_seed(4, rnorm(nrow(d)))
  fit <- mixspline(y ~ g + spl(x) + (x | id), d)
  expect_identical(variance_components(fit)$variance[[1]], 0)
  expect_lt(det(fit$effects[[1]]$covariance), 1e-14)
  peer <- lmer_with_matrices("g + x", d, list(curve = spline_matrix(d$x)), "(x | id)")
  expect_like_pbkrtest(fit, peer, "g")
})

test_that("correlated errors, variances by group and weights agree with dense algebra", {
  d <- unbalanced()
  d$w <- 1 + d$x %% 3
  d$late <- factor(d$x > 4)
  d$time <- d$x + sin(as.integer(d$id) * d$x) / 3
  same <- outer(d$id, d$id, "==")
  curve <- tcrossprod(spline_matrix(d$x))
  for (residual in list(
    ar1(~ x | id), ar1(~ time | id), independent(~late), ar1(~ x | id, variance = ~late)
  )) {
    fit <- mixspline(y ~ g + spl(x) + (1 | id), d, weights = w, residual = residual)
    variances <- variance_components(fit)$variance
    sd <- sqrt(variances[if (length(variances) > 3) 2 + as.integer(d$late) else 3] / d$w)
    time <- d[[residual$time %||% "x"]]
    lag <- abs(outer(time, time, "-")) / (fit$phi$lag %||% 1)
    r <- outer(sd, sd) * same * (fit$phi$estimate %||% 0)^lag
    late <- if (length(variances) > 3) r * outer(d$x > 4, d$x > 4, "+")
    derivatives <- Filter(length, list(curve, same + 0, r, if (residual$correlated) r * lag, late))
    v <- variances[[1]] * curve + variances[[2]] * same + r
    expected <- dense_kenward_roger(model.matrix(~ g + x, d), v, derivatives)
    expect_close(coef(summary(fit))[, 2:3], expected, 1e-5)
  }
})

test_that("a given smoothness is known, and a linear model gets its exact tests", {
  d <- unbalanced()
  expect_close(anova(mixspline(y ~ g + spl(x, df = 4), d))$DenDF, nrow(d) - 4, 1e-9)
  fit <- mixspline(y ~ g * x + spl(x, lambda = Inf), d)
  model <- lm(y ~ g * x, d)
  expect_equal(confint(fit, level = 0.9), confint(model, level = 0.9))
  sequential <- function(formula) anova(lm(formula, d))$`F value`
  expect_equal(anova(fit)$`F value`, c(sequential(y ~ x * g)[[2]], sequential(y ~ g * x)[2:3]))
  saturated <- anova(lm(y ~ factor(x) + g, d))["g", c("F value", "Pr(>F)")]
  expect_close(anova(mixspline(y ~ g + spl(x, lambda = 0), d))["g", 3:4], saturated, 1e-6)
})

test_that("tests do not depend on the origin or units of x and y, or the order of terms", {
  d <- unbalanced()
  moved <- transform(d, x = 1.7e9 + 3600 * x, y = 1e-8 * y)
  for (formula in c(y ~ g * spl(x), y ~ g * x + spl(x), y ~ g * pspl(x) + (x | id))) {
    expect_close(anova(mixspline(formula, moved))[1:3], anova(mixspline(formula, d))[1:3], 1e-4)
  }
  one <- anova(mixspline(y ~ spl(x) * g + (1 | id), d))
  other <- anova(mixspline(y ~ g * spl(x) + (1 | id), d))
  expect_close(one[c("g", "x"), 1:3], other[1:2, 1:3], 1e-4)
})

test_that("a large smoother fit keeps its own estimates and standard errors", {
  withr::local_seed(1)
  d <- data.frame(x = rexp(5000), z = rnorm(5000))
  fit <- mixspline(y ~ z + spl(x), transform(d, y = sin(x) + z + rnorm(5000)))
  table <- coef(summary(fit))
  expect_close(anova(fit)$`F value`, table[-1, "t value"]^2, 1e-4)
  expect_close(table[, "Std. Error"], sqrt(diag(vcov(fit))), 1e-3)
  expect_close(table[, "df"], df.residual(fit), 1e-3)
})

test_that("aliased, absent and exactly known coefficients are handled", {
  d <- transform(unbalanced(), twice = 2 * x)
  fit <- mixspline(y ~ spl(x) + twice + (1 | id), d)
  expect_identical(anova(fit)$NumDF, c(1, 0))
  expect_identical(unname(is.na(confint(fit)[, 1])), c(FALSE, FALSE, TRUE))
  expect_output(print(summary(fit)), "Kenward-Roger")
  expect_identical(nrow(anova(mixspline(y ~ 0 + (1 | id), d))), 0L)
  expect_identical(nrow(coef(summary(mixspline(y ~ 0 + (1 | id), d)))), 0L)
  expect_equal(unname(confint(mixspline(twice ~ spl(x), d), "x")), matrix(2, 1, 2))
  saturated <- mixspline(y ~ factor(x) + spl(x), d)
  expect_equal(coef(summary(saturated))[, "Std. Error"], sqrt(diag(vcov(saturated))))
  expect_error(anova(fit, test = "F"), "no argument `test`", class = "mixspline_error")
  expect_error(confint(fit, "z"), "`parm`", class = "mixspline_error")
})

test_that("one long series and crossed effects agree with dense algebra", {
  withr::local_seed(2)
  d <- data.frame(t = 1:90, x = runif(90), a = factor(sample(12, 90, TRUE)), id = gl(3, 30))
  d$y <- sin(6 * d$x) + rnorm(12)[d$a] + as.vector(arima.sim(list(ar = 0.7), 90, sd = 0.3))
  fit <- mixspline(y ~ spl(x) + (1 | a), d, residual = ar1(~ t | id))
  lag <- abs(outer(d$t, d$t, "-"))
  parts <- list(
    tcrossprod(spline_matrix(d$x)), outer(d$a, d$a, "==") + 0,
    outer(d$id, d$id, "==") * fit$phi$estimate^lag
  )
  v <- Reduce(`+`, Map(`*`, parts, variance_components(fit)$variance))
  expected <- dense_kenward_roger(cbind(1, d$x), v, c(parts, list(parts[[3]] * lag)))
  expect_close(coef(summary(fit))[, 2:3], expected, 1e-5)
})

test_that("a covariate beside an interpolating curve is tested against the curve's variance", {
  d <- transform(data.frame(x = 1:12, z = cos((1:12)^2)), y = sin(x / 3) + z)
  fit <- mixspline(y ~ z + spl(x), d)
  expect_identical(sigma(fit), 0)
  whiten <- MASS::ginv(spline_matrix(d$x))
  expected <- anova(lm(whiten %*% d$y ~ 0 + I(whiten %*% d$z)))
  given <- anova(mixspline(y ~ z + spl(x, lambda = 0), d))
  expect_close(given["z", 2:3], c(expected$Df[[2]], expected$`F value`[[1]]), 1e-6)
  expect_true(all(is.finite(as.matrix(anova(fit)))))
})
