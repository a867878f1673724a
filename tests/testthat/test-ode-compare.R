pair <- reactions(k = "A -> C")

paper_fits <- function(curve) {
  d <- data.frame(time = seq(0, 5, 0.05))
  d$y <- curve(d$time) + stats::rnorm(101L, sd = 0.1)
  list(
    two = odespline(y ~ time, d, pair, "C", initial = c(A = 1, C = 0)),
    three = odespline(y ~ time, d, chain, "C", initial = c(A = 1, B = 0, C = 0))
  )
}
three_species <- function(t) 1 - 2 * exp(-t) + exp(-2 * t)
two_species <- function(t) 1 - exp(-0.7 * t)

test_that("the true system is usually chosen on the design of Prvan and Osborne", {
  withr::local_seed(1)
  chosen <- function(curve) replicate(40L, which.max(compare_fits(paper_fits(curve))$weight))
  expect_gte(mean(chosen(three_species) == 2L), 0.85)
  expect_gte(mean(chosen(two_species) == 1L), 0.85)
})

test_that("the table has a row for each fit, with weights from AIC", {
  withr::local_seed(2)
  fits <- paper_fits(three_species)
  table <- compare_fits(simple = fits$two, fits$three)
  expect_equal(table$model, c("simple", "fits$three"))
  expect_equal(table$k1, c(NA, coef(fits$three)[["k1"]]))
  expect_equal(table$RSS[[2L]], sum(residuals(fits$three)^2))
  expect_equal(table$AIC, AIC(fits$two, fits$three)$AIC)
  expect_equal(table$weight, proportions(exp((min(table$AIC) - table$AIC) / 2)))
  expect_output(print(table), "paper_lambda")
})

test_that("fits to different data are refused", {
  d <- oral_data()
  fit <- odespline(y ~ time, d, oral, "B")
  refused <- function(other, why) {
    expect_error(compare_fits(fit, other), why, class = "mixspline_error")
  }
  refused(update(fit, subset = -1), "40 and 39 observations")
  refused(update(fit, I(2 * y) ~ time), "responses differ")
  refused(update(fit, data = transform(d, time = 2 * time)), "`time` differs")
  refused(update(fit, weights = time), "weights differ")
  refused(lm(y ~ time, d), "must be a fit")
})

test_that("the test of zero forcing follows the seed, finds misfit and keeps its size", {
  wrong <- odespline(y ~ time, oral_data(wobble = 0.3), oral, "B")
  test <- withr::with_seed(1, spline_test(wrong, nsim = 99))
  expect_identical(test, withr::with_seed(1, spline_test(wrong, nsim = 99)))
  expect_equal(test$p.value, 0.01)
  gain <- c(logLik(wrong, "marginal") - logLik(update(wrong, lambda = Inf), "marginal"))
  expect_equal(unname(test$statistic), 2 * gain, tolerance = 1e-4)

  withr::local_seed(4)
  p <- replicate(100L, {
    d <- data.frame(time = 0:19 / 4, y = exp(0:19 / -4) + rnorm(20L, sd = 0.05))
    spline_test(odespline(y ~ time, d, reactions(k = "A ->")), nsim = 19)$p.value
  })
  expect_gt(binom.test(sum(p <= 0.05), 100L, 0.05)$p.value, 0.01)
})

test_that("many rows are tested in bins, without mistaking a sharp curve for misfit", {
  withr::local_seed(1)
  p <- function(wobble) {
    spline_test(odespline(y ~ time, oral_data(5000L, 1e-4, wobble), oral, "B"), nsim = 39)$p.value
  }
  expect_gt(p(0), 0.05)
  expect_equal(p(1e-4), 0.025)
})
