test_that("separable errors with missing plots match dense algebra at their maximum", {
  for (seed in 1:4) {
    d <- simulated_field(seed, lost = c(0, 0.1, 0.3, 0.5)[[seed]])
    fit <- mixspline(y ~ row + (1 | gen), d, residual = ar1(~ row + col))
    dense <- function(gen, variance, phi) {
      dense_mixed(
        d$y, cbind(1, d$row), gen * same_level(d$gen), variance * grid_correlation(d, phi)
      )
    }
    at <- dense(component(fit, "gen"), sigma(fit)^2, correlations_of(fit))
    expect_dense(fit, at)
    expect_equal(unname(vcov(fit)), at$covariance, tolerance = 1e-6)
    best <- dense_maximum(function(p) dense(p[1]^2, exp(p[2]), tanh(p[3:4]))$loglik, c(1, 0, 1, 1))
    expect_gt(as.numeric(logLik(fit)), best - 1e-6)
    expect_identical(c(nobs(fit), attr(logLik(fit), "df")), c(nrow(d), 6))
  }
})

test_that("a grid takes factors, uneven positions, weights and missing responses", {
  d <- simulated_field(lost = 0)
  d$y[d$col == 3 | d$row + d$col < 5] <- NA
  fit <- mixspline(y ~ gen, d, residual = ar1(~ row + col))
  as_factors <- mixspline(y ~ gen, d, residual = ar1(~ factor(col) + factor(row)))
  expect_equal(logLik(as_factors), logLik(fit))
  expect_equal(correlations_of(as_factors), rev(correlations_of(fit)), tolerance = 1e-5)

  d <- transform(na.omit(d), col = sqrt(col), w = 1 + row %% 3)
  fit <- mixspline(y ~ 1, d, weights = w, residual = ar1(~ row + col))
  errors <- grid_correlation(d, correlations_of(fit)^(1 / fit$phi$lag)) / sqrt(outer(d$w, d$w))
  expect_dense(fit, dense_mixed(d$y, matrix(1, nrow(d)), 0, sigma(fit)^2 * errors))
})

test_that("sites with their own variances and correlations are fitted as if alone", {
  d <- simulated_field(3, rows = 12, cols = 10, sites = 2, nugget = 0.8)
  d <- d[d$site == "A" | d$col < 9, ]
  for (nugget in c(FALSE, TRUE)) {
    joint <- mixspline(y ~ site, d,
      residual = ar1(~ row + col | site, variance = ~site, phi = ~site, nugget = nugget)
    )
    alone <- lapply(split(d, d$site), function(own) {
      mixspline(y ~ 1, own, residual = ar1(~ row + col, nugget = nugget))
    })
    expect_equal(as.numeric(logLik(joint)), sum(sapply(alone, logLik)), tolerance = 1e-8)
    expect_equal(correlations_of(joint), c(sapply(alone, correlations_of)), tolerance = 1e-4)
    expect_equal(component(joint, "Residual:B"), sigma(alone$B)^2, tolerance = 1e-4)
    expect_equal(attr(logLik(joint), "df"), 2 * attr(logLik(alone$A), "df"))
  }
  expect_identical(
    attr(variance_components(joint), "correlations")$term[2:3],
    c("ar1 along col in A at lag 1", "ar1 along row in B at lag 1")
  )
})

test_that("a nugget on a grid matches dense algebra", {
  d <- simulated_field(2, rows = 12, cols = 10, nugget = 0.7)
  d$w <- 1 + d$row %% 2
  fit <- mixspline(y ~ row + (1 | gen), d, weights = w, residual = ar1(~ row + col, nugget = TRUE))
  errors <- function(v, phi) v[1] * grid_correlation(d, phi) + diag(v[2] / d$w)
  dense <- function(v, phi) {
    dense_mixed(d$y, cbind(1, d$row), v[1] * same_level(d$gen), errors(v[-1], phi))
  }
  variances <- sapply(c("gen", "ar1", "nugget"), component, fit = fit)
  expect_gt(min(variances), 0.1)
  expect_dense(fit, dense(variances, correlations_of(fit)))
  best <- dense_maximum(function(p) dense(p[1:3]^2, tanh(p[4:5]))$loglik, rep(1, 5))
  expect_gt(as.numeric(logLik(fit)), best - 1e-6)
  expect_equal(sigma(fit)^2, sum(variances[-1]))
  expect_equal(attr(logLik(fit), "df"), 7)

  covariance <- errors(variances[-1], correlations_of(fit))
  root <- with(eigen(cov2cor(covariance)), vectors %*% (t(vectors) / sqrt(values)))
  expected <- drop(root %*% (residuals(fit) / sqrt(diag(covariance))))
  expect_equal(unname(residuals(fit, "normalized")), expected, tolerance = 1e-5)
  noise <- variances[["nugget"]] / d$w * solve(covariance, residuals(fit))
  expect_equal(fit_views(fit, "field")$residuals$map$fit, unname(noise), tolerance = 1e-4)
  withr::local_seed(1)
  expect_lt(max(abs(cov(t(simulate(fit, 4000))) - covariance)), 0.12 * sigma(fit)^2)
})

test_that("a nugget at irregular times is nlme's, and rows may share a time", {
  withr::local_seed(4)
  d <- data.frame(id = gl(12, 15), time = runif(180, 0, 10))
  correlation <- function(d, phi) phi^abs(outer(d$time, d$time, "-")) * same_level(d$id)
  d$y <- d$time + drop(crossprod(chol(correlation(d, 0.7) + diag(0.3, 180)), rnorm(180)))
  fit <- mixspline(y ~ time, d, residual = ar1(~ time | id, nugget = TRUE))
  peer <- nlme::gls(y ~ time, d, nlme::corExp(form = ~ time | id, nugget = TRUE))
  expect_equal(as.numeric(logLik(fit)), as.numeric(logLik(peer)), tolerance = 1e-8)
  expect_equal(sigma(fit), sigma(peer), tolerance = 1e-4)
  expect_equal(vcov(fit), vcov(peer), tolerance = 1e-3)
  without <- update(fit, residual = ar1(~ time | id))
  ratio <- 2 * (fit$loglik - without$loglik)
  expect_equal(log(anova(without, fit)[2, "Pr(>Chisq)"]), pnorm(-sqrt(ratio), log.p = TRUE))

  d$time <- round(d$time)
  fit <- mixspline(y ~ time, d, residual = ar1(~ time | id, nugget = TRUE))
  errors <- component(fit, "ar1") * correlation(d, correlations_of(fit)) +
    diag(component(fit, "nugget"), 180)
  expect_dense(fit, dense_mixed(d$y, cbind(1, d$time), 0, errors))
})

test_that("a nugget that the data do not want is exactly zero", {
  withr::local_seed(1)
  d <- data.frame(t = 1:150, y = as.vector(arima.sim(list(ar = 0.6, ma = 0.6), 150)))
  fit <- expect_silent(mixspline(y ~ 1, d, residual = ar1(~t, nugget = TRUE)))
  without <- mixspline(y ~ 1, d, residual = ar1(~t))
  expect_identical(component(fit, "nugget"), 0)
  expect_equal(c(fit$loglik, component(fit, "ar1")), c(without$loglik, sigma(without)^2))
  expect_equal(attr(logLik(fit), "df"), attr(logLik(without), "df") + 1)
  expect_equal(anova(without, fit)[2, "Pr(>Chisq)"], 1)
})

test_that("errors on a grid with gaps are simulated and tested", {
  d <- simulated_field(5, lost = 0.2)
  fit <- mixspline(y ~ row + (1 | gen), d, residual = ar1(~ row + col))
  phi <- correlations_of(fit)
  errors <- sigma(fit)^2 * grid_correlation(d, phi)
  withr::local_seed(1)
  expect_lt(max(abs(cov(t(simulate(fit, 4000))) - errors)), 0.12 * sigma(fit)^2)

  slopes <- lapply(1:2, function(k) errors * abs(outer(d[[k]], d[[k]], "-")) / phi[[k]])
  expected <- dense_kenward_roger(cbind(1, d$row),
    errors + component(fit, "gen") * same_level(d$gen), c(list(errors, same_level(d$gen)), slopes)
  )
  expect_close(coef(summary(fit))[, c("Std. Error", "df")], expected, 1e-4)

  along_rows <- update(fit, residual = ar1(~ row | col))
  expect_equal(anova(along_rows, fit)[2, c("RLRT", "Df")],
    list(2 * (fit$loglik - along_rows$loglik), 1),
    ignore_attr = TRUE, tolerance = 1e-6
  )
})

test_that("what is not a grid is refused", {
  d <- simulated_field(sites = 2)
  refused <- function(residual, message, data = d) {
    expect_error(mixspline(y ~ 1, data, residual = residual), message, class = "mixspline_error")
  }
  refused(ar1(~ row + col), "two at row = ")
  refused(ar1(~ row * col, nugget = TRUE), "two different directions")
  refused(ar1(~ row + col + site), "two different directions")
  refused(ar1(~ row + col | site, phi = ~gen), "changes within a series")
  refused(ar1(~ row + col | site), "two values of `col`", d[d$col == 1, ])
  refused(ar1(~ row + col), "surface", data.frame(row = 1:200, col = sin(1:200), y = cos(1:200)))
  refused(ar1(~row, nugget = NA), "nugget")
})

test_that("tests of fixed effects allow for the parameters of a latent process", {
  d <- simulated_field(2, rows = 12, cols = 10, nugget = 0.7)
  fit <- mixspline(y ~ row + (1 | gen), d, residual = ar1(~ row + col, nugget = TRUE))
  phi <- correlations_of(fit)
  process <- component(fit, "ar1") * grid_correlation(d, phi)
  parts <- list(
    process, diag(component(fit, "nugget"), nrow(d)), component(fit, "gen") * same_level(d$gen)
  )
  slopes <- lapply(1:2, function(k) process * abs(outer(d[[k]], d[[k]], "-")) / phi[[k]])
  expected <- dense_kenward_roger(cbind(1, d$row), Reduce(`+`, parts), c(parts, slopes))
  expect_close(coef(summary(fit))[, c("Std. Error", "df")], expected, 1e-4)

  new <- data.frame(row = c(1, 6), gen = "g01")
  plain <- predict(fit, new, se.fit = TRUE)$se.fit
  width <- function(kind) drop(predict(fit, new, interval = kind) %*% c(0, -1, 1)) / 3.92
  expect_true(all(width("confidence") > 0.95 * plain & width("confidence") < 2 * plain))
  expect_equal(width("prediction"), sqrt(plain^2 + sigma(fit)^2), tolerance = 0.15)
})
