saved <- function(format = 1L) readRDS(test_path("fixtures", paste0("format-", format, ".rds")))

test_that("fits saved in every format open whole", {
  cases <- do.call(c, lapply(seq_len(fit_format), saved))
  for (case in cases) {
    expect_equal(predict(case$fit, case$newdata, se.fit = TRUE), case$expected, tolerance = 1e-8)
    expect_equal(predict(case$fit), fitted(case$fit), tolerance = 1e-8)
    expect_output(print(case$fit))
  }
  for (case in cases[names(cases) %in% c("smoother", "mixed", "l_spline", "ode", "stand_ins")]) {
    expect_output(print(summary(case$fit)))
    expect_equal(sum(hatvalues(case$fit)), case$fit$edf, tolerance = 1e-6)
  }
})

test_that("a differential equation of format 1 has the methods that came after it", {
  fit <- saved()$ode$fit
  alone <- odespline(conc ~ Time, fit$model, linear_ode(function(ka, ke) {
    rbind(gut = c(-ka, 0), blood = c(ka, -ke))
  }, c(ka = 1, ke = 0.1)), "blood")
  expect_equal(ode_endpoints(fit), ode_endpoints(alone), tolerance = 1e-3)
  expect_equal(
    unname(predict(fit, 2, doses = data.frame(time = 0, amount = 3, into = "gut"))),
    3 * bateman(2, coef(fit)[["ka"]], coef(fit)[["ke"]])
  )
})

test_that("a saved fit predicts identically in a new process", {
  skip_on_cran()
  scale <- 3
  fits <- list(
    smoothing_spline(cars$speed, cars$dist),
    mixspline(circumference ~ spl(I(age / scale)) + (age | Tree), Orange)
  )
  path <- withr::local_tempfile()
  saveRDS(fits, path)
  worker <- parallel::makePSOCKcluster(1)
  withr::defer(parallel::stopCluster(worker))
  predictions <- function(path, libraries) {
    loadNamespace("mixspline", lib.loc = libraries)
    lapply(readRDS(path), function(fit) stats::predict(fit, deriv = 1, interval = "confidence"))
  }
  environment(predictions) <- baseenv()
  elsewhere <- parallel::clusterCall(worker, predictions, path, .libPaths())[[1]]
  expect_identical(elsewhere, lapply(fits, predict, deriv = 1, interval = "confidence"))
})

test_that("a fit from a newer format is refused", {
  for (case in saved()) {
    newer <- structure(replace(unclass(case$fit), "format", list(99L)), class = class(case$fit))
    expect_error(predict(newer, case$newdata), "format 99.*Upd", class = "mixspline_error_format")
    expect_error(print(newer), class = "mixspline_error_format")
  }
})

test_that("fits saved in format 1 take the methods of later versions", {
  for (case in saved()[c("smoother", "mixed", "l_spline")]) {
    fit <- case$fit
    terms <- predict(fit, type = "terms")
    expect_equal(rowSums(terms) + attr(terms, "constant"), fitted(fit))
    expect_identical(colnames(model.matrix(fit)), names(coef(fit)))
    expect_equal(attr(VarCorr(fit), "sc"), sigma(fit))
    expect_equal(fitted(update(fit)), fitted(fit), tolerance = 1e-3)
  }
})
