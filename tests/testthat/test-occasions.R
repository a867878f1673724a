series_data <- function(phi = -0.6) {
  set.seed(5)
  e <- expand.grid(t = 1:12, id = factor(1:30))
  e$y <- c(replicate(30, stats::arima.sim(list(ar = phi), 12)))
  e
}

correlation <- function(form, rows, ...) {
  attr(variance_components(mixspline(y ~ 1, rows, residual = ar1(form), ...)), "correlations")
}

test_that("days, months and occasions are regular steps", {
  e <- series_data()
  months <- seq(as.Date("2023-01-01"), by = "month", length.out = 40)
  london <- function(days, hour = 0) as.POSIXct(paste0(days, " ", hour, ":00"), "Europe/London")
  days <- as.Date("2024-03-25") + e$t
  times <- list(
    `1 day` = days, `1 day` = london(days), `1 day` = london(days, 6 + as.integer(e$id) %% 9),
    `12 hours` = london(as.Date("2024-03-28") + e$t %/% 2, 8 + 12 * e$t %% 2),
    `1 month` = months[e$t], `1 month` = months[e$t] - 1, `1 month` = london(months[e$t]),
    `1 month` = months[e$t] + as.integer(e$id) %% 25, `3 months` = months[3 * e$t],
    `1 occasion` = factor(e$t^2)
  )
  expected <- correlation(~ t | id, e)
  for (i in seq_along(times)) {
    found <- correlation(~ time | id, cbind(e, time = times[[i]]))
    expect_equal(found[-1], expected[-1])
    expect_identical(found$term, paste("ar1 at lag", names(times)[[i]]))
  }
  expect_refusal(correlation(~ factor(paste0("W", t)) | id, e), "alphabetical")
})

test_that("a fit keeps its days when the session's time zone changes", {
  e <- series_data()
  fit <- withr::with_timezone("Europe/London", {
    e$day <- as.POSIXct(format(as.Date("2024-03-25") + e$t))
    mixspline(y ~ 1, e, residual = ar1(~ day | id))
  })
  expected <- residuals(mixspline(y ~ 1, e, residual = ar1(~ t | id)), "normalized")
  expect_equal(withr::with_timezone("UTC", residuals(fit, "normalized")), expected)
})

test_that("rows that are dropped leave gaps", {
  e <- series_data()
  e$kept <- e$t %% 4 != 2
  expected <- correlation(~ t | id, e[e$kept, ])
  gaps <- transform(e, y = replace(y, !kept, NA))
  expect_equal(correlation(~ 1 | id, gaps), expected)
  expect_equal(correlation(~ 1 | id, e, subset = kept), expected)
  expect_equal(correlation(~ 1 | id, e, weights = as.double(kept)), expected)
  expect_equal(correlation(~ factor(t) | id, gaps)[-1], expected[-1])
  many <- mixspline(cbind(gaps$y, y) ~ 1, e, residual = ar1(~ 1 | id))
  expect_equal(attr(variance_components(many[[1]]), "correlations"), expected)
})

test_that("phi is nlme's, at the typical spacing", {
  check <- function(fixed, data, form, lag) {
    peer <- nlme::gls(fixed, data, nlme::corCAR1(form = form))
    phi <- coef(peer$modelStruct$corStruct, unconstrained = FALSE)
    found <- attr(variance_components(mixspline(fixed, data, residual = ar1(form))), "correlations")
    expect_same(found$correlation, phi^lag, 1e-4)
    expect_identical(found$term, paste("ar1 at lag", format(lag, digits = 4)))
  }
  gaps <- unlist(tapply(nlme::Ovary$Time, nlme::Ovary$Mare, diff))
  check(follicles ~ sin(2 * pi * Time), nlme::Ovary, ~ Time | Mare, median(gaps))
  check(weight ~ Diet * Time, nlme::BodyWeight, ~ Time | Rat, 7)
})

test_that("a variance for each occasion leaves other times open", {
  rats <- as.data.frame(nlme::BodyWeight)
  for (variance in c(~Time, ~ factor(Time))) {
    fit <- mixspline(weight ~ Diet * spl(Time) + (1 | Rat) + (1 | Time), rats,
      residual = independent(variance)
    )
    expect_true(all(is.finite(plot(fit, interval = "prediction")$Time$curve$lwr)))
    new <- data.frame(Diet = "1", Rat = "1", Time = c(29, 32.5, 36, 70))
    expect_true(all(is.finite(predict(fit, new, interval = "prediction"))))
    own <- fit$components$variance[startsWith(fit$components$term, "Residual:")]
    noise <- noise_variance(fit, new, NULL, list(names = 1:4, complete = 1:4))
    expect_equal(noise, c(own[[5]], sqrt(own[[5]] * own[[6]]), own[[6]], own[[11]]))
  }
  d <- visits()
  fit <- mixspline(y ~ spl(x) + (1 | id), d, residual = independent(~id))
  new <- data.frame(x = 3, id = 99)
  expect_equal(predict(fit, new), predict(fit, new, re.form = NA))
  expect_refusal(predict(fit, new, interval = "prediction"), "\"99\"")
  expect_refusal(mixspline(y ~ spl(z), d, residual = independent(~z)), "`z` has 144 levels")
})

test_that("occasions as fixed effects beside a curve are drawn at their means", {
  d <- transform(visits(), occasion = factor(x), twice = 2 * x)
  for (rows in list(d, subset(d, x < 6))) {
    for (model in c(y ~ occasion + spl(x), y ~ spl(x) + factor(x), y ~ pspl(x) + occasion)) {
      curve <- plot(mixspline(model, rows))$x$curve
      expect_same(curve$fit, tapply(rows$y, rows$x, mean))
    }
  }
  curve <- plot(mixspline(y ~ twice + spl(x), d))$x$curve
  expect_same(curve$fit, predict(smoothing_spline(d$x, d$y), 1:12))
  expect_refusal(plot(mixspline(y ~ occasion + spl(x), d), deriv = 1), "aliased")
})
