wavy <- function(n = 40, size = 0.5, seed = 1) {
  withr::local_seed(seed)
  x <- runif(n)
  data.frame(x = x, y = size * sin(6 * x) + rnorm(n, sd = 0.5))
}

# The tail probabilities of `sample` at the upper quantiles of `reference`, in standard errors.
expect_same_tails <- function(sample, reference) {
  p <- c(0.2, 0.1, 0.05, 0.01)
  found <- vapply(quantile(reference, 1 - p), function(q) mean(sample > q), 0)
  error <- sqrt(p * (1 - p) * (1 / length(sample) + 1 / length(reference)))
  expect_lt(max(abs(found - p) / error), 4)
}

test_that("the statistic and its null distribution are those of RLRsim", {
  skip_if_not_installed("RLRsim")
  withr::local_seed(1)
  d <- wavy()
  test <- spline_test(mixspline(y ~ spl(x), d), nsim = 20000)
  peer <- RLRsim::exactRLRT(lmer_with_matrices("x", d, list(curve = spline_matrix(d$x))))
  expect_s3_class(test, "htest")
  expect_match(test$method, "exact")
  expect_close(test$statistic, peer$statistic, 1e-5)
  expect_same_tails(test$sample, peer$sample)

  d <- unbalanced()
  z <- list(curve = spline_matrix(d$x))
  test <- spline_test(mixspline(y ~ spl(x) + (1 | id), d), "id", nsim = 20000)
  peer <- RLRsim::exactRLRT(
    lme4::lmer(y ~ x + (1 | id), d), lmer_with_matrices("x", d, z, "(1 | id)"),
    lmer_with_matrices("x", d, z)
  )
  expect_match(test$method, "Greven")
  expect_close(test$statistic, peer$statistic, 1e-5)
  expect_same_tails(test$sample, peer$sample)
})

test_that("balanced groups give the F test, however many there are", {
  withr::local_seed(1)
  for (groups in c(5, 600)) {
    d <- data.frame(id = gl(groups, 3))
    d$y <- rnorm(groups)[d$id] + rnorm(3 * groups)
    df <- c(groups - 1, 2 * groups)
    ratio <- function(f) {
      (f > 1) * (sum(df) * log((df[[1]] * f + df[[2]]) / sum(df)) - df[[1]] * log(f))
    }
    test <- spline_test(mixspline(y ~ (1 | id), d), nsim = 20000)
    expect_close(test$statistic, ratio(anova(lm(y ~ id, d))$`F value`[[1]]), 1e-6)
    expect_same_tails(test$sample, ratio(rf(1e5, df[[1]], df[[2]])))
  }
})

test_that("the bootstrap, both solvers and a long basis share one null distribution", {
  withr::local_seed(1)
  d <- transform(wavy(300), w = 1 + 9 * x)
  fit <- mixspline(y ~ spl(x), d, weights = w)
  exact <- spline_test(fit, nsim = 20000)
  long <- spline_test(mixspline(y ~ spl(x, knots = sort(x)), d, weights = w), nsim = 20000)
  expect_close(long$statistic, exact$statistic, 1e-6)
  expect_same_tails(long$sample, exact$sample)
  small <- mixspline(y ~ pspl(x, knots = 6), wavy(size = 2), weights = 1 + 9 * x)
  expect_same_tails(spline_test(small, bootstrap = TRUE)$sample, spline_test(small)$sample)
})

test_that("the result follows set.seed(), and not the threads, units or a given smoothness", {
  d <- wavy(size = 0.3)
  p <- function(fit, seed = 1) withr::with_seed(seed, spline_test(fit)$p.value)
  fit <- mixspline(y ~ spl(x), d)
  expect_identical(withr::with_options(list(mixspline.threads = 1), p(fit)), p(fit))
  expect_false(p(fit, 2) == p(fit))
  expect_equal(p(mixspline(y ~ spl(x), transform(d, x = 1e9 + 1e6 * x, y = y / 1e8))), p(fit))
  expect_equal(p(mixspline(y ~ spl(x, df = 9), d)), p(fit))
  expect_equal(p(mixspline(y ~ spl(x), d, method = "GCV")), p(fit))
  expect_equal(p(mixspline(y ~ pspl(x, lambda = Inf), d)), p(mixspline(y ~ pspl(x), d)))
  expect_identical(p(mixspline(x ~ spl(z), transform(d, z = 2 * x))), 1)
})

test_that("terms are found by name or as written", {
  d <- unbalanced()
  fit <- mixspline(y ~ g * pspl(x, knots = 6) + (x | id), d)
  rows <- function(term) variance_components(fit)$term[tested_rows(fit, term)]
  expect_identical(rows("pspl(x,knots=6)"), "pspl(x)")
  expect_identical(rows("pspl(x):g"), "g:pspl(x)")
  expect_identical(rows(~ g:pspl(x, knots = 6)), "g:pspl(x)")
  expect_identical(rows("(1 | id)"), "id")
  expect_identical(rows("0 + x | id"), "id:x")
  expect_identical(rows("(x | id)"), c("id", "id:x"))
  expect_error(spline_test(fit), "`term`.*g:pspl", class = "mixspline_error")
  for (term in list("g", "Residual", "(z | id)", "a b", "", NA, 1)) {
    expect_error(spline_test(fit, term), "id:x", class = "mixspline_error")
  }
  expect_error(spline_test(fit, "id", nsim = 0), "`nsim`", class = "mixspline_error")
  expect_error(spline_test(mixspline(y ~ g, d)), "no curve", class = "mixspline_error")
})

test_that("a correlated slope and one level's curve are removed as the smaller model has it", {
  withr::local_seed(1)
  d <- unbalanced()
  gain <- function(small, large) 2 * c(logLik(mixspline(large, d)) - logLik(mixspline(small, d)))
  test <- spline_test(mixspline(y ~ spl(x) + (x | id), d), "id:x", nsim = 19)
  expect_match(test$method, "bootstrap")
  expect_close(test$statistic, gain(y ~ spl(x) + (1 | id), y ~ spl(x) + (x | id)), 1e-6)
  d$g <- factor(d$g == 0)
  d$first <- as.numeric(d$g == "FALSE")
  test <- spline_test(mixspline(y ~ spl(x, by = g), d), "spl(x):gTRUE")
  expect_close(test$statistic, gain(y ~ x + spl(x, by = first), y ~ spl(x, by = g)), 1e-5)
})
