# Responses that differ in shape, noise and units, with covariates for any kind of model.
many_data <- function(columns = 6L, n = 48L) {
  data <- data.frame(
    x = round(runif(n, 1, 4), 2), z = rnorm(n), w = runif(n, 0.5, 2),
    g = gl(2L, n / 2L, labels = c("a", "b")), id = gl(6L, n / 6L), time = rep(seq_len(n / 6L), 6L)
  )
  data$y <- vapply(seq_len(columns), function(j) {
    signal <- sin((j %% 7L) * data$x) + 0.3 * data$z * (j %% 2L) + rnorm(6L, sd = 0.1)[data$id]
    10^(j %% 3L) * (j + signal + rnorm(n, sd = 0.2))
  }, numeric(n))
  colnames(data$y) <- paste0("y", seq_len(columns))
  data
}

# Compares all that `fit(data)` reports for each column of `data$y` with the fit of it alone.
expect_columns_alone <- function(fit, data, newdata = data[c(3L, 20L, 40L), ],
                                 columns = seq_len(ncol(data$y))) {
  fits <- fit(data)
  expect_s3_class(fits, "mixspline_many")
  means <- predict(fits, newdata)
  slopes <- predict(fits, newdata, deriv = 1, wrt = "x", se.fit = TRUE)
  stacked <- variance_components(fits)
  for (j in columns) {
    single <- data
    single$y <- data$y[, j]
    alone <- fit(single)
    gap <- function(a, b) max(abs(a - b)) / sd(single$y, na.rm = TRUE)
    rows <- names(fitted(alone))
    expect_lt(gap(fitted(fits)[rows, j], fitted(alone)), 1e-8)
    expect_lt(gap(fitted(fits[[j]]), fitted(alone)), 1e-8)
    expect_lt(gap(means[, j], predict(alone, newdata)), 1e-8)
    slope <- predict(alone, newdata, deriv = 1, wrt = "x", se.fit = TRUE)
    expect_equal(slopes$fit[, j], slope$fit, tolerance = 1e-6)
    # An interpolant's variances can be zero, so they are judged against that of the response.
    expect_lt(gap(slopes$se.fit[, j]^2, slope$se.fit^2) / sd(single$y, na.rm = TRUE), 1e-6)
    expect_lt(gap(coef(fits)[names(coef(alone)), j], coef(alone)), 1e-7)
    expect_equal(
      list(sigma(fits)[[j]], logLik(fits)[[j]], attr(logLik(fits), "df")[[j]], nobs(fits)[[j]]),
      list(sigma(alone), c(logLik(alone)), attr(logLik(alone), "df"), nobs(alone)),
      tolerance = 1e-7
    )
    own <- stacked[stacked$response == colnames(data$y)[[j]], -1L]
    expect_equal(own, variance_components(alone), tolerance = 1e-5, ignore_attr = TRUE)
    expect_equal(variance_components(fits[[j]]), variance_components(alone), tolerance = 1e-5)
    expect_equal(vcov(fits[[j]]), vcov(alone), tolerance = 1e-5)
    expect_identical(fits[[j]]$na.action, alone$na.action)
  }
  invisible(fits)
}
