test_that("added fixed effects get the Kenward-Roger test, however they are coded", {
  d <- unbalanced()
  large <- mixspline(y ~ g * x + spl(x) + (1 | id), d)
  small <- mixspline(y ~ 0 + g + spl(x) + (1 | id), d)
  expect_close(anova(large, small)["large", f_columns], anova(large)["g:x", ], 1e-8)
  expect_identical(rownames(anova(large, small)), c("small", "large"))
  table <- anova(mixspline(y ~ I(g == 1), d), mixspline(y ~ g + x, d))
  expected <- anova(lm(y ~ I(g == 1), d), lm(y ~ g + x, d))
  expect_close(table[2, c("F value", "Pr(>F)")], expected[2, 5:6], 1e-8)
})

test_that("one added variance gets spline_test()", {
  d <- orange()
  large <- mixspline(y ~ g * spl(x), d)
  table <- withr::with_seed(1, anova(mixspline(y ~ g * x + spl(x), d), large))
  expect_close(table$RLRT[[2]], 2 * (96.260320 - 93.342717), 1e-5)
  test <- withr::with_seed(1, spline_test(large, "g:spl(x)"))
  expect_identical(table$`Pr(>Chisq)`[[2]], test$p.value)
  for (small in c(dist ~ speed, dist ~ spl(speed, lambda = Inf))) {
    curved <- mixspline(dist ~ spl(speed), cars)
    table <- anova(mixspline(small, cars), curved)
    expect_equal(table$RLRT[[2]], unname(spline_test(curved)$statistic))
  }
})

test_that("interior parameters get chi-squared, as in nlme, and several variances a bootstrap", {
  d <- unbalanced()
  plain <- nlme::gls(y ~ g + x, d)
  rich <- nlme::gls(y ~ g + x, d, nlme::corAR1(form = ~ x | id), nlme::varIdent(form = ~ 1 | g))
  peer <- anova(plain, rich)[2, ]
  table <- anova(
    mixspline(y ~ g + I(10 * x), d),
    mixspline(y ~ g + x, d, residual = ar1(~ x | id, variance = ~g))
  )
  expect_close(table[2, c("RLRT", "Df", "Pr(>Chisq)")], c(peer$L.Ratio, 3, peer$`p-value`), 1e-4)
  table <- anova(mixspline(y ~ x + (x || id), d), mixspline(y ~ x + (x | id), d))
  expect_identical(table$Df[[2]], 1)
  withr::local_seed(1)
  table <- anova(mixspline(y ~ x, d), mixspline(y ~ spl(x) + (1 | id), d), nsim = 19)
  expect_match(attr(table, "heading")[[1]], "bootstrap")
  expect_identical(table$`Pr(>Chisq)`[[2]], 1 / 20)
})

test_that("pairs without a valid test are refused", {
  d <- unbalanced()
  fit <- mixspline(y ~ spl(x), d)
  for (formula in c(
    y ~ spl(x, order = 3), y ~ pspl(x), y ~ 1, y ~ spl(x, df = 4), y ~ spl(x)
  )) {
    expect_error(anova(fit, mixspline(formula, d)), "compare_fits", class = "mixspline_error")
  }
  fewer <- mixspline(y ~ g + spl(x), d[-1, ])
  expect_error(anova(fit, fewer), "different data", class = "mixspline_error")
  expect_error(anova(fit, fit, fit), "pair", class = "mixspline_error")
  expect_error(anova(fit, lm(y ~ x, d)), "must be a fit", class = "mixspline_error")
})

test_that("AIC() and BIC() compare only fits with the same fixed effects and data", {
  d <- unbalanced()
  a <- mixspline(y ~ spl(x), d)
  b <- mixspline(y ~ pspl(x) + (1 | id), d)
  criteria <- c(a = 8 - 2 * a$loglik, b = 10 - 2 * b$loglik)
  expect_equal(AIC(a, b), data.frame(df = c(4, 5), AIC = criteria))
  expect_equal(BIC(a, b)$BIC, AIC(a, b, k = log(nrow(d)))$AIC)
  for (formula in c(
    y ~ spl(x, order = 3), y ~ g + spl(x), y ~ spl(I(2 * x)), y ~ pspl(x, knots = 4, lambda = 0)
  )) {
    expect_error(AIC(a, mixspline(formula, d)), "compare_fits", class = "mixspline_error")
  }
  expect_error(BIC(a, b, mixspline(y ~ 1, d)), "compare_fits", class = "mixspline_error")
  expect_error(AIC(a, mixspline(exp(y) ~ spl(x), d)), "different data", class = "mixspline_error")
})

test_that("lack of fit is the classical test without a penalty, and finds a stiff curve", {
  withr::local_seed(1)
  d <- transform(unbalanced(), w = as.integer(id) %% 4)
  expected <- anova(lm(y ~ x + I(x^2), d, weights = w), lm(y ~ factor(x), d, weights = w))
  for (formula in c(y ~ spl(x, order = 3, lambda = Inf), y ~ poly(x, 2))) {
    test <- lack_of_fit(mixspline(formula, d, weights = w))
    expect_close(test[c("statistic", "p.value")], expected[2, 5:6], 1e-8)
  }
  stiff <- mixspline(accel ~ spl(times, df = 4), MASS::mcycle)
  expect_lt(lack_of_fit(stiff, nsim = 99)$p.value, 0.05)
  table <- anova(stiff, mixspline(accel ~ factor(times), MASS::mcycle), nsim = 19)
  expect_equal(table$`F value`[[2]], unname(lack_of_fit(stiff, nsim = 1)$statistic))
  test <- function(formula) lack_of_fit(mixspline(formula, d))
  expect_error(test(y ~ spl(x) + (1 | id)), "no pure error", class = "mixspline_error")
  expect_error(test(y ~ factor(x)), "cannot lack fit", class = "mixspline_error")
})

test_that("a bootstrap is cut short where its answer is plain, unless its size is given", {
  slopes <- mixspline(circumference ~ age + (age | Tree), Orange)
  level <- mixspline(circumference ~ age + (1 | Tree), Orange)
  peers <- lapply(c(~ 1 | Tree, ~ age | Tree), function(random) {
    nlme::lme(circumference ~ age, Orange, random, control = list(returnObject = TRUE)) |>
      suppressWarnings()
  })
  ratio <- 2 * c(logLik(peers[[2]]) - logLik(peers[[1]]))
  expect_equal(log(anova(level, slopes)[2, 5]), -ratio / 2, tolerance = 0.01)
  expect_equal(log(spline_test(slopes, "Tree:age")$p.value), -ratio / 2, tolerance = 0.01)
  expect_identical(anova(level, slopes, nsim = 19)[2, 5], 0.05)

  set.seed(4)
  d <- data.frame(g = gl(4, 20), x = 1:20, y = rnorm(80))
  fit <- mixspline(y ~ g + spl(x, by = g), d)
  short <- spline_test(fit)
  expect_lt(length(short$sample), 999)
  expect_equal(short$p.value, spline_test(fit, nsim = 999)$p.value, tolerance = 0.4)
})
