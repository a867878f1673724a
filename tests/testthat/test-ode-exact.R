for (file in list.files(test_path("exact"), full.names = TRUE)) {
  skip_if_not_installed("jsonlite")
  case <- jsonlite::read_json(file, simplifyVector = TRUE)
  if (!is.null(case$order)) next
  test_that(paste("odespline() gives the exact answers of", basename(file)), {
    truth <- case$expected
    fit <- odespline(y ~ t, case[c("t", "y")], linear_ode(case$M), case$h, case$b,
      weights = case$w, lambda = case$lambda
    )
    expect_lt(max(abs(fitted(fit) - truth$fitted)), 1e-8 * sd(case$y))
    expect_lt(abs(sum(hatvalues(fit)) - truth$edf), 1e-5)
    expect_lt(abs(logLik(fit, "restricted") - truth$loglik), 1e-5)
    expect_equal(sigma(fit)^2, truth$sigma2, tolerance = 1e-8)
    agrees <- function(deriv, mean, se) {
      found <- suppressWarnings(
        predict(fit, case$new_t, deriv, se.fit = TRUE), "mixspline_warning_inestimable"
      )
      expect_equal(unname(is.na(found$fit)), is.na(mean))
      scale <- max(sd(case$y), if (deriv > 0L) abs(mean), na.rm = TRUE)
      expect_lt(max(abs(found$fit - mean), 0, na.rm = TRUE), 1e-8 * scale)
      expect_lt(max(abs(found$se.fit / se - 1), 0, na.rm = TRUE), 1e-6)
    }
    agrees(0L, truth$new_fit, truth$new_se)
    if (!is.null(truth$new_slope)) agrees(1L, truth$new_slope, truth$new_slope_se)
    if (!is.null(case$reml)) {
      best <- update(fit, lambda = NULL)
      expect_lt(abs(logLik(best, "restricted") - case$reml$loglik), 1e-5)
      expect_lt(abs(sum(hatvalues(best)) - case$reml$edf), 1e-5)
    }
  })
}

test_that("a time-varying system whose matrices do not commute agrees with dense algebra", {
  m <- function(t) rbind(c(-0.3, 1 + sin(2 * t) / 2), c(-1 - t / 3, -0.2 * cos(t)))
  expect_gt(max(abs(m(0) %*% m(1) - m(1) %*% m(0))), 0.1)
  d <- transform(oral_data(25L), time = time / 2)
  new <- c(0, 1.234, 7)
  fit <- odespline(y ~ time, d, linear_ode(m), "x1", initial = c(x1 = 0), lambda = 0.05)
  h <- cbind(rep(1, 28L), 0)
  dense <- dense_ode(m, c(0, 1), h, c(d$time, new), c(d$y, NA, NA, NA), 0.05, c(0, NA))
  found <- predict(fit, c(d$time, new), se.fit = TRUE)
  expect_lt(max(abs(found$fit - dense$mean)), 1e-8 * sd(d$y))
  expect_equal(unname(found$se.fit), dense$se, tolerance = 1e-8)
  expect_equal(c(logLik(fit, "marginal")), dense$marginal, tolerance = 1e-8)
})

test_that("a matrix that jumps, or cycles in step with the samples, is integrated accurately", {
  time <- seq(0, 160, 4)
  exact <- function(m, integral) {
    fit <- odespline(y ~ time, list(time = time, y = cos(time)), linear_ode(m),
      initial = c(x1 = 1), lambda = Inf
    )
    expect_lt(max(abs(fitted(fit) / exp(-integral) - 1)), 1e-8)
  }
  exact(function(t) if (t < 7.77) 0 else -0.02, 0.02 * pmax(time - 7.77, 0))
  exact(function(t) -0.01 * (1 + cos(2 * pi * t)), 0.01 * time)
})

test_that("several species, weights, ties and a known amount agree with dense algebra", {
  withr::local_seed(2)
  d <- data.frame(
    time = sample(rep(1:12 / 3, 2L)), species = sample(c("A", "B"), 24L, TRUE), y = runif(24L),
    w = rexp(24L)
  )
  fit <- odespline(y ~ time, d, oral, ~species,
    initial = c(B = 0.2), fixed = c(ka = 1, ke = 0.4), lambda = 2, weights = w
  )
  h <- rbind(outer(d$species, c("A", "B"), "==") + 0, diag(2))
  m <- function(t) rbind(c(-1, 0), c(1, -0.4))
  dense <- dense_ode(m, c(1, 0), h, c(d$time, 5, 5), c(d$y, NA, NA), 2, c(NA, 0.2), c(d$w, 1, 1))
  expect_equal(unname(fitted(fit)), dense$mean[1:24], tolerance = 1e-9)
  expect_equal(coef(fit), c(ka = 1, ke = 0.4, A = dense$initial), tolerance = 1e-9)
  expect_equal(ode_states(fit, 5)$estimate, dense$mean[25:26], tolerance = 1e-9)
  expect_equal(ode_states(fit, 5)$std.error, dense$se[25:26], tolerance = 1e-9)
  for (type in c("profile", "marginal", "restricted")) {
    expect_equal(c(logLik(fit, type)), dense[[type]], tolerance = 1e-9)
  }
})

test_that("the rates and lambda maximise the dense marginal likelihood", {
  d <- transform(oral_data(30L, wobble = 0.4), time = time / 4)
  fit <- odespline(y ~ time, d, reactions(k = "A -> B", k = "B ->"), "B", initial = c(B = 0))
  marginal <- function(k, lambda) {
    m <- function(t) k * rbind(c(-1, 0), c(1, -1))
    dense_ode(m, c(1, 0), cbind(0, rep(1, 30L)), d$time, d$y, lambda, c(NA, 0))$marginal
  }
  k <- coef(fit)[["k"]]
  lambda <- variance_components(fit)$lambda[[1L]]
  expect_equal(c(logLik(fit, "marginal")), marginal(k, lambda), tolerance = 1e-6)
  nearby <- mapply(marginal, k * c(0.98, 1.02, 1, 1), lambda * c(1, 1, 0.95, 1.05))
  expect_true(all(nearby < marginal(k, lambda)))
})

test_that("the likelihoods obey the identity in Table 1 of Prvan and Osborne", {
  # Their f + RSS + log det(T'T) = -log(1e9), with the prior variance of their diffuse start.
  k <- c(1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.2, 0.1)
  f <- -c(28.3233, 28.2479, 28.2031, 28.1933, 28.2201, 28.2792, 28.3548, 28.3279, 27.7779)
  rss <- c(1.1288, 1.0206, 0.9496, 0.9248, 0.9552, 1.0496, 1.2151, 1.7720, 2.1588)
  d <- data.frame(time = seq(0, 5, 0.05), y = sin(1:101))
  log_design <- vapply(k, function(k) {
    fit <- odespline(y ~ time, d, reactions(k = "A -> B"), "B", fixed = c(k = k), lambda = 1e6)
    2 * c(logLik(fit, "marginal") - logLik(fit, "restricted"))
  }, 0)
  expect_lt(max(abs(f + rss + log_design + log(1e9))), 1e-4)
})

test_that("the companion matrix of D^2 gives the cubic smoothing spline", {
  d <- oral_data()
  for (method in c("REML", "GCV")) {
    cubic <- mixspline(y ~ spl(time), d, method = method)
    fit <- odespline(y ~ time, d, linear_ode(rbind(0:1, 0)), "x1", method = method)
    expect_equal(fitted(fit), fitted(cubic), tolerance = 1e-6)
  }
  at <- c(-1, 3, 14)
  for (deriv in 0:3) {
    expect_equal(predict(fit, at, deriv), predict(cubic, at, deriv), tolerance = 1e-5)
  }
})
