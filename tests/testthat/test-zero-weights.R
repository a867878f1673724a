test_that("a level with only zero weights is as if absent, and its own rows have no mean", {
  d <- withr::with_seed(1L, {
    d <- expand.grid(t = 1:8, trt = c("a", "b", "c"), block = factor(1:3))
    transform(d, y = rpois(72L, exp(2 + sin(t / 2))), w = as.double(block != 1 & trt != "c"))
  })
  kept <- d$w > 0
  settings <- list(
    list(), list(family = poisson()), list(family = student_t()),
    list(residual = ar1(~ t | block:trt)), list(residual = independent(~block))
  )
  for (formula in c(y ~ block + trt + spl(t), y ~ block + trt * spl(t))) {
    for (setting in settings) {
      fit <- do.call(mixspline, c(list(formula, d, weights = d$w), setting))
      without <- do.call(mixspline, c(list(formula, d[kept, ]), setting))
      band <- function(fit) predict(fit, type = "response", interval = "prediction")
      for (by_row in c(fitted, band, rstudent, model.matrix)) {
        found <- as.matrix(by_row(fit))
        expect_equal(c(found[kept, ]), c(unname(by_row(without))),
          tolerance = 1e-5, ignore_attr = TRUE
        )
        expect_true(all(is.na(found[!kept, ])))
      }
      expect_equal(deviance(fit), deviance(without), tolerance = 1e-5)
      expect_output(print(fit), "32 observations")
    }
  }
  expect_refused(predict(fit, d), "has not seen")
})
