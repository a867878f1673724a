set.seed(1)
data <- many_data(4L)
data$y[3, 2] <- NA
data$x[[10]] <- NA
model <- y ~ pspl(x, knots = 10) + (1 | id)
fits <- mixspline(model, data, weights = w, na.action = na.exclude)
second <- mixspline(update(model, y[, 2] ~ .), data, weights = w, na.action = na.exclude)

test_that("fits behave as a list of ordinary fits", {
  expect_length(fits, 4L)
  expect_named(fits, colnames(data$y))
  expect_identical(class(fits[[2]]), "mixspline")
  expect_identical(fits[["y2"]], fits[[2]])
  expect_identical(sapply(fits, sigma), sigma(fits))
  expect_identical(unlist(Map(nobs, fits)), c(y1 = 47L, y2 = 46L, y3 = 47L, y4 = 47L))
  expect_identical(coef(rev(fits)), coef(fits)[, 4:1])
  expect_identical(coef(fits[-1][["y3"]]), coef(fits[[3]]))
  expect_equal(predict(fits["y2"], data[1:3, ])[, 1], predict(second, data[1:3, ]))
  expect_output(str(fits), "Fits to 4 responses")
  expect_output(str(list(fits)), "fitted.values")
  expect_identical(unserialize(serialize(fits, NULL))[[2]]$solver, fits[[2]]$solver)
  for (bad in list(0, 5, "y9", NA, 1:2, NULL)) expect_error(fits[[bad]], class = "mixspline_error")
})

test_that("a column may have the name of an element of the object", {
  y <- cbind(call = cars$dist, sigma = sqrt(cars$dist), model = log(cars$dist))
  fits <- smoothing_spline(cars$speed, y)
  expect_equal(sigma(fits[["sigma"]]), sigma(smoothing_spline(cars$speed, y[, 2])))
  expect_equal(summary(update(fits, df = 4))$edf, rep(4, 3L))
  expect_equal(fitted(update(fits[["model"]], df = 4)), fitted(update(fits, df = 4))[, 3])
})

test_that("accessors give each column's own values, padded by na.exclude", {
  expect_equal(fitted(fits)[, 2], fitted(second))
  expect_equal(predict(fits)[, 2], predict(second))
  for (type in c("response", "pearson", "normalized")) {
    expect_equal(residuals(fits, type)[, 2], residuals(second, type))
  }
  expect_equal(hatvalues(fits)[-c(3, 10), 2], hatvalues(second)[-c(3, 10)])
  expect_equal(colSums(hatvalues(fits), na.rm = TRUE), nobs(fits) - df.residual(fits))
  expect_equal(ranef(fits[[2]]), ranef(second))
  expect_equal(AIC(fits)[[2]], AIC(second))
  expect_equal(BIC(fits)[[2]], BIC(second))
  expect_equal(summary(fits)$logLik[[2]], c(logLik(second)))
})

test_that("intervals, new levels and re.form are each column's own", {
  new <- data.frame(x = c(1.5, NA, 3), id = c("2", "1", "new"))
  for (interval in c("confidence", "prediction")) {
    bands <- predict(fits, new, interval = interval, level = 0.9)
    alone <- predict(second, new, interval = interval, level = 0.9)
    expect_equal(sapply(bands, `[`, TRUE, 2L), alone)
  }
  bands <- predict(fits, interval = "confidence", se.fit = TRUE)
  expect_named(bands, c("fit", "lwr", "upr", "se.fit", "df", "residual.scale"))
  expect_equal(bands$upr[, 2], predict(second, interval = "confidence")[, "upr"])
  errors <- predict(fits, new, se.fit = TRUE)$se.fit
  expect_equal(errors[, 2], predict(second, new, se.fit = TRUE)$se.fit)
  third <- update(second, y[, 3] ~ .)
  expect_equal(errors[, 3], predict(third, new, se.fit = TRUE)$se.fit)
  expect_equal(predict(fits, new, re.form = NA)[, 3], predict(third, new, re.form = NA))
  expect_identical(dim(predict(fits, new[1, ])), c(1L, 4L))
  expect_error(predict(fits, new, sefit = TRUE), "sefit", class = "mixspline_error")
})

test_that("update() refits all columns, some, or one", {
  direct <- mixspline(y ~ spl(x), data, weights = w, na.action = na.exclude)
  expect_equal(fitted(update(fits, . ~ spl(x))), fitted(direct))
  expect_equal(fitted(update(fits[3:4], . ~ spl(x))), fitted(direct)[, 3:4])
  expect_equal(fitted(update(fits[[2]], . ~ spl(x))), fitted(direct)[, 2])
})

test_that("simulate() gives matrices with each column's mean and noise", {
  draws <- simulate(fits, nsim = 200, seed = 1)
  expect_identical(draws, simulate(fits, nsim = 200, seed = 1))
  expect_identical(is.na(draws$sim_1), is.na(fitted(fits)))
  noise <- do.call(rbind, lapply(draws, function(y) (y - fitted(fits)) * sqrt(data$w)))
  expect_lt(max(abs(sqrt(colMeans(noise^2, na.rm = TRUE)) / sigma(fits) - 1)), 0.03)
})

test_that("print() and plot() show the columns", {
  expect_output(print(fits), "4 responses.*y4")
  withr::local_pdf(NULL)
  expect_identical(plot(fits, columns = c("y1", "y3")), fits)
  expect_identical(par("mfrow"), c(1L, 1L))
})

test_that("other functions ask for a column", {
  for (other in c(vcov, confint, anova, ranef)) {
    expect_error(other(fits), "Pick a column", class = "mixspline_error_columns")
  }
})

test_that("responses come as any matrix, and one column is an ordinary fit", {
  expect_identical(class(mixspline(scale(dist) ~ spl(speed), cars)), "mixspline")
  both <- mixspline(cbind(mpg, hp) ~ spl(wt), mtcars)
  expect_equal(fitted(both)[, "hp"], fitted(mixspline(hp ~ spl(wt), mtcars)))
  expect_equal(fitted(smoothing_spline(mtcars$wt, as.matrix(mtcars[c("mpg", "hp")]))), fitted(both))
  expect_equal(sigma(smoothing_spline(mtcars$wt, mtcars[c("mpg", "hp")])), sigma(both))
  expect_identical(formula(both[["hp"]])[[2L]], quote(hp))
  counts <- matrix(rpois(60, 20), 20)
  expect_identical(coef(smoothing_spline(1:20, counts)), coef(smoothing_spline(1:20, counts + 0)))
})

test_that("AIC of several sets of fits asks for one response", {
  expect_error(AIC(fits, fits), class = "mixspline_error_columns")
})

test_that("accessors take the arguments that they take for one response", {
  aliased <- mixspline(y ~ z + I(2 * z), data)
  expect_identical(coef(aliased, complete = FALSE), coef(aliased)[1:2, ])
  expect_identical(nobs(fits, use.fallback = TRUE), nobs(fits))
  expect_error(predict(fits, type = "term"), class = "mixspline_error_columns")
})

test_that("each column has the residual degrees of freedom and the power of its own fit", {
  decays <- data.frame(time = 1:20)
  decays$y <- exp(-outer(decays$time, c(a = 0.1, b = 0.2)) + rnorm(40L, sd = 0.05))
  equations <- odespline(y ~ time, decays, reactions(k = "A ->"), lambda = Inf)
  # A rate and an initial amount.
  expect_equal(df.residual(equations), c(a = 18, b = 18))
  expect_equal(df.residual(equations["b"]), c(b = 18))

  curves <- mixspline(y ~ pspl(time, knots = 6), decays, residual = independent(mean_power()))
  power <- function(fit) attr(variance_components(fit), "variance_function")$estimate
  expect_identical(power(curves), c(power(curves[[1L]]), power(curves[[2L]])))
})

test_that("two binary responses are not refitted as successes and failures", {
  data$y[] <- rbinom(length(data$y), 1L, 0.5)
  binary <- mixspline(y ~ z, data, family = binomial)
  expect_equal(coef(update(binary[1:3])), coef(binary)[, 1:3])
  expect_error(update(binary[1:2]), "successes and failures", class = "mixspline_error")
})

test_that("a choice of columns that all failed still prints, and gives the reason", {
  data$y[, 3L] <- NA
  failed <- suppressWarnings(mixspline(y ~ spl(x), data))[3L]
  expect_output(print(failed), "could not be fitted")
  expect_identical(c(logLik(failed)), c(y3 = NA_real_))
  expect_identical(nrow(variance_components(failed)), 0L)
  expect_error(model.matrix(failed), "could not be fitted", class = "mixspline_error_columns")
})

test_that("an average of fits with a link has a column for each response", {
  data$y[] <- rpois(length(data$y), 5)
  rivals <- list(mixspline(y ~ z, data, family = poisson), mixspline(y ~ 1, data, family = poisson))
  average <- average_fits(rivals)
  alone <- average_fits(lapply(rivals, `[[`, 2L))
  expect_equal(fitted(average)[, 2L], fitted(alone))
  expect_equal(residuals(average)[, 2L], residuals(alone))
})
