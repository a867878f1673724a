endpoint <- function(table, species, quantity) {
  unlist(table[table$species == species & table$quantity == quantity, 3:5], use.names = FALSE)
}

test_that("a parent and its metabolite have the endpoints of their closed forms", {
  d <- soil_data()
  fit <- odespline(value ~ time, d, metabolism, ~name, initial = c(m1 = 0), lambda = Inf)
  table <- ode_endpoints(fit)
  expect_named(table, c("species", "quantity", "estimate", "lower", "upper"))
  with(as.list(coef(fit)), {
    k <- ks + kf
    top <- log(k / km) / (k - km)
    expect_equal(table$estimate, tolerance = 1e-9, c(
      log(c(2, 10)) / k, parent / k, parent, 0, log(c(2, 10)) / km, parent * kf / k / km,
      parent * kf / k * bateman(top, k, km), top, kf / k
    ))
  })
  # In these parameters the endpoints are coefficients, which nls() can profile.
  peer <- nls(
    value ~ area * log(2) / half *
      ifelse(name == "m1", share * bateman(time, log(2) / half, log(10) / late), 2^(-time / half)),
    d, list(area = 1000, half = 7, share = 0.6, late = 200)
  )
  found <- rbind(
    endpoint(table, "parent", "AUC"), endpoint(table, "parent", "DT50"),
    endpoint(table, "m1", "formation fraction"), endpoint(table, "m1", "DT90")
  )
  expect_equal(
    found[, -1L] / unname(suppressMessages(confint(peer))), matrix(1, 4L, 2L), tolerance = 2e-4
  )
  expect_equal(c(confint(fit, ~ kf / (ks + kf))), found[3L, -1L], tolerance = 1e-5)
  expect_equal(c(confint(fit, ~ log(2) / km)), log(2) / rev(c(confint(fit, "km"))))
})

test_that("the limits for a mixture of two pools lie on its profile", {
  d <- Indometh[Indometh$Subject == 3, ]
  fit <- odespline(conc ~ time, d, pools, "fast + slow", lambda = Inf)
  found <- endpoint(ode_endpoints(fit, 0.9), "fast + slow", "DT90")
  left <- function(time, p) p[[3L]] * exp(-p[[1L]] * time) + p[[4L]] * exp(-p[[2L]] * time)
  expect_equal(left(found[[1L]], coef(fit)) / left(0, coef(fit)), 0.1)
  squares <- function(time) {
    optim(c(if (time < found[[1L]]) 3 else 1.5, -0.3), control = list(reltol = 1e-13), function(z) {
      ends <- exp(-exp(z) * time)
      share <- (0.1 - ends[[2L]]) / (ends[[1L]] - ends[[2L]])
      sum(lm.fit(cbind(left(d$time, c(exp(z), share, 1 - share))), d$conc)$residuals^2)
    })$value
  }
  expect_equal(profile_t(fit, found[-1L], squares), rep(qt(0.95, 7), 2L), tolerance = 1e-3)
})

test_that("a pool that the data do not need leaves the peak well determined", {
  d <- data.frame(time = c(0, 3, 7, 14, 30, 62, 90, 118))
  d$y <- 230 * exp(-0.05 * d$time) - 130 * exp(-0.07 * d$time) + 4 * sin(1:8)
  peak <- function(...) ode_endpoints(odespline(y ~ time, d, ..., lambda = Inf))[4L, 3:5]
  expect_equal(peak(pools, "fast + slow"), peak(decay), tolerance = 0.05)
})

test_that("areas and peaks follow the regimen, and what does not exist has no row", {
  fit <- theoph_fit()
  p <- coef(fit)
  doses <- data.frame(time = c(0, 12), amount = 5, into = "blood", duration = 2)
  table <- ode_endpoints(fit, doses = doses)
  end <- 2.5 / p[["ke"]] / p[["V"]] * -expm1(-2 * p[["ke"]]) * (1 + exp(-12 * p[["ke"]]))
  expect_equal(table$estimate[3:5], c(10 / p[["ke"]] / p[["V"]], end, 14), tolerance = 1e-7)
  expect_equal(endpoint(table, "blood", "DT50")[-1L], log(2) / rev(c(confint(fit, "ke"))))
  expect_equal(
    ode_endpoints(fit, newdata = data.frame(Dose = 3))$estimate[[3L]], 3 / p[["ke"]] / p[["V"]]
  )

  d <- data.frame(time = 0:10)
  d$y <- 1 - exp(-0.4 * d$time) + sin(0:10) / 50
  sink <- odespline(y ~ time, d, reactions(k = "A -> C"), "C", initial = c(C = 0), lambda = Inf)
  expect_equal(unique(ode_endpoints(sink, species = c("A", "C"))$species), "A")
  slowing <- odespline(
    10 / (1 + time) + y / 10 ~ time, d, linear_ode(function(t, k) -k / (1 + t), c(k = 2)),
    lambda = Inf
  )
  expect_equal(
    ode_endpoints(slowing)$estimate[1:2], c(2, 10)^(1 / coef(slowing)[["k"]]) - 1, tolerance = 1e-6
  )
})

test_that("an end that the data do not determine is open", {
  d <- subset(soil_data(c(3, 4)), time < 20)
  fit <- odespline(value ~ time, d, metabolism, ~name, initial = c(m1 = 0), lambda = Inf)
  expect_equal(confint(fit)["km", 1L], 0)
  table <- ode_endpoints(fit)
  expect_equal(
    c(endpoint(table, "m1", "DT50")[[3L]], endpoint(table, "m1", "AUC")[[3L]]), c(Inf, Inf)
  )
  refused <- function(parm, why) expect_error(confint(fit, parm), why, class = "mixspline_error")
  refused(~ log(2) / kx, "uses no parameter")
  refused(~ c(ks, kf), "one finite number")
  refused(km ~ ks, "one-sided")
})

test_that("lack of fit is the F test against the means of replicates", {
  d <- soil_data()
  d$value <- d$value + 8 * (d$time == 60)
  fit <- odespline(value ~ time, d, metabolism, ~name, initial = c(m1 = 0))
  alone <- update(fit, lambda = Inf)
  pure <- deviance(lm(value ~ factor(time):name, d))
  statistic <- (sum(residuals(alone)^2) - pure) / 12 / (pure / 16)
  test <- lack_of_fit(fit)
  expect_equal(unname(c(test$statistic, test$parameter)), c(statistic, 12, 16), tolerance = 1e-6)
  expect_equal(test$p.value, pf(statistic, 12, 16, lower.tail = FALSE), tolerance = 1e-5)
  expect_error(
    lack_of_fit(update(fit, subset = copy == 1)), "no pure error", class = "mixspline_error"
  )

  means <- aggregate(cbind(value, fitted = fitted(alone)) ~ time + name, d, mean)[-9L, ]
  level <- function(rows, df) {
    with(means[rows, ], 100 * sqrt(sum((value - fitted)^2) / qchisq(0.95, df)) / mean(value))
  }
  expect_equal(
    test$error_levels$error_level, c(level(1:15, 11), level(1:8, 6), level(9:15, 5)),
    tolerance = 1e-6
  )
  expect_equal(summary(fit)$error_levels, test$error_levels)
  expect_output(print(test), "error levels")
})
