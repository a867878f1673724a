grouped_problem <- function() {
  fitted_mixed_problem(mixspline(circumference ~ spl(age) + (1 | Tree), Orange))
}

test_that("Rust refuses a field that it does not know, at any depth", {
  problem <- tagged_problem(grouped_problem())
  expect_type(from_rust(rust_mixed_fit(problem))$loglik, "double")
  refused <- function(problem, message) {
    expect_error(from_rust(rust_mixed_fit(problem)), message, class = "mixspline_error")
  }
  refused(c(problem, list(wieghts = rep(2, 35))), "unknown element `wieghts`")
  refused(c(problem, list(method = "GCV")), "repeated element `method`")
  refused(within(problem, terms[[1]]$lamda <- 1), "unknown element `lamda`")
  refused(within(problem, terms[[2]]$lambda <- 1), "unknown element `lambda`")
  refused(within(problem, fixed[[1]]$gruop <- 1L), "unknown element `gruop`")
  refused(within(problem, curves[[1]]$spec$basis$tailor <- 1L), "unknown element `tailor`")
  plain <- fitted_smoother_problem(mixspline(dist ~ spl(speed), cars))
  expect_error(from_rust(rust_smoother_fit(c(plain, dof = 3))), "unknown element `dof`")
})

test_that("Rust tells variants apart by their tag alone", {
  problem <- tagged_problem(grouped_problem())
  fit <- function(problem) from_rust(rust_mixed_fit(problem))
  expect_error(fit(within(problem, terms[[1]]$kind <- NULL)), "`kind`")
  expect_error(fit(within(problem, terms[[1]]$kind <- "volume")), "unknown kind `volume`")
  expect_error(fit(within(problem, terms[[1]]$kind <- "effects")), "unknown element `curve`")
  expect_error(fit(within(problem, curves[[1]]$spec$basis$kind <- "bridge")), "`degree`")
  expect_error(fit(within(problem, method <- "ML")), "unknown kind `ML`")
  test <- list(kind = "permutation", nsim = 1, seed = 1)
  expect_error(from_rust(rust_bootstrap(problem, test)), "unknown kind `permutation`")
})

test_that("whitening some rows agrees with the Cholesky factor of their correlation", {
  set.seed(1)
  d <- data.frame(t = cumsum(runif(30)), y = c(arima.sim(list(ar = 0.7), 30)))
  fit <- mixspline(y ~ 1, d, residual = ar1(~t))
  root <- t(chol(sigma(fit)^2 * fit$phi$estimate^(abs(outer(d$t, d$t, "-")) / fit$phi$lag)))
  values <- matrix(rnorm(60), 30)
  expected <- forwardsolve(root, values)
  expect_equal(whitening(fit)(values), expected)
  expected[c(5, 20), ] <- NaN
  rows <- c(20:22, 5:9)
  expect_equal(whitening(fit, rows)(values[rows, ]), expected[rows, ])
})
