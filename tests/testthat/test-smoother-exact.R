for (path in list.files(test_path("exact"), full.names = TRUE)) {
  case <- jsonlite::fromJSON(path)
  if (is.null(case$order)) next

  test_that(paste("the smoother meets the exact case", basename(path)), {
    expected <- case$expected
    allowed <- sd(case$y) * if (basename(path) == "y_offset.json") 1e-6 else 1e-8
    raw_powers <- sum(lfactorial(seq_len(case$order) - 1))
    fit <- smoothing_spline(case$t, case$y, case$w, case$order, lambda = case$lambda)
    expect_lt(max(abs(fitted(fit) - expected$fitted)), allowed)
    expect_lt(abs(edf_of(fit) - expected$edf), 1e-5)
    expect_lt(abs(sum(hatvalues(fit)) - expected$edf), 1e-5)
    expect_lt(abs(loglik_of(fit) + raw_powers - expected$loglik), 1e-5)
    expect_lt(abs(sigma(fit)^2 / expected$sigma2 - 1), 1e-6)

    level <- predict(fit, case$new_t, se.fit = TRUE)
    expect_lt(max(abs(level$fit - expected$new_fit)), allowed)
    expect_lt(max(abs(level$se.fit / expected$new_se - 1)), 1e-6)
    if (case$order > 1) {
      slope <- predict(fit, case$new_t, deriv = 1, se.fit = TRUE)
      expect_lt(max(abs(slope$fit - expected$new_slope) / expected$new_slope_se), 1e-6)
      expect_lt(max(abs(slope$se.fit / expected$new_slope_se - 1)), 1e-6)
    }
    if (!is.null(case$reml)) {
      best <- smoothing_spline(case$t, case$y, case$w, case$order)
      expect_lt(abs(loglik_of(best) + raw_powers - case$reml$loglik), 1e-5)
      expect_lt(abs(edf_of(best) - case$reml$edf), 1e-5)
    }
  })
}

test_that("the motorcycle data give the known REML fit", {
  skip_if_not_installed("MASS")
  fit <- mixspline(accel ~ spl(times), MASS::mcycle)
  expect_lt(abs(loglik_of(fit) + 620.673835), 1e-6)
  expect_equal(signif(c(lambda_of(fit), sigma(fit), edf_of(fit)), 6), c(10.5808, 22.5770, 13.9271))
})
