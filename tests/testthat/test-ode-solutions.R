test_that("with a volume, absorption and elimination are not exchanged", {
  volume <- linear_ode(function(ka, ke, v) rbind(gut = c(-ka, 0), blood = c(ka / v, -ke)),
    start = c(ka = 1, ke = 0.1, v = 0.5), positive = TRUE
  )
  for (d in split(as.data.frame(Theoph), Theoph$Subject)) {
    peer <- exp(coef(nls(conc ~ SSfol(Dose, Time, lKe, lKa, lCl), d)))
    truth <- unname(c(peer[2:1], peer[[3L]] / peer[[1L]]))
    fit <- odespline(conc ~ Time, d, volume, "blood", initial = list(blood = 0, gut = ~Dose))
    expect_true(coef(fit)[["ke"]] > 0.03 && coef(fit)[["ke"]] < 0.2)
    expect_equal(unname(coef(update(fit, lambda = Inf))), truth, tolerance = 1e-3)
    written <- update(fit, system = gut_blood, observe = "blood / V", lambda = Inf)
    expect_equal(unname(coef(written)), truth, tolerance = 1e-3)
  }
})

test_that("the order of the reactions, or `start`, picks the solution, and the other is shown", {
  d <- Theoph[Theoph$Subject == 1, ]
  fit <- odespline(conc ~ Time, d, gut_blood, "blood", initial = c(blood = 0), lambda = Inf)
  other <- update(fit, system = reactions(ke = "blood ->", ka = "gut -> blood"))
  expect_equal(unname(coef(other)[1:2]), unname(coef(fit)[1:2]), tolerance = 1e-5)
  expect_equal(fitted(other), fitted(fit), tolerance = 1e-6)
  expect_match(summary(fit)$notes, paste("gut =", signif(coef(other)[["gut"]], 4L)), fixed = TRUE)
  slow <- linear_ode(
    function(ka, ke) rbind(gut = c(-ka, 0), blood = c(ka, -ke)), c(ka = 0.1, ke = 1)
  )
  expect_equal(coef(update(fit, system = slow)), coef(other)[c(2L, 1L, 3L)], tolerance = 1e-5)

  peer <- nls(conc ~ gut * bateman(Time, ka, ke), d, as.list(coef(fit)))
  expect_equal(unname(confint(fit)), unname(suppressMessages(confint(peer))), tolerance = 1e-3)
})

test_that("equal rates leave the dose determined, and each interval keeps to its side", {
  withr::local_seed(5)
  t <- c(0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 24)
  conc <- 3 * t * exp(-0.3 * t) + rnorm(10L, 0, 0.03)
  fit <- odespline(conc ~ t, system = gut_blood, observe = "blood", initial = c(blood = 0))
  limits <- confint(fit)
  expect_true(limits["gut", 1L] > 7 && limits["gut", 1L] < 10 && limits["gut", 2L] < 12)
  expect_true(limits["ka", 1L] > limits["ke", 1L] && limits["ka", 2L] > limits["ke", 2L])
  expect_true(all(is.finite(vcov(fit))))
})

test_that("amounts are not negative, and are the best that are not", {
  d <- data.frame(time = c(0, 3, 7, 14, 30, 62, 90, 118))
  d$y <- 230 * exp(-0.05 * d$time) - 130 * exp(-0.07 * d$time) + sin(1:8)
  fit <- odespline(y ~ time, d, pools, "fast + slow", lambda = Inf)
  single <- nls(y ~ a * exp(-k * time), d, list(a = 100, k = 0.03))
  expect_equal(sum(residuals(fit)^2), deviance(single), tolerance = 1e-6)
  expect_equal(sort(unname(coef(fit)[3:4])), c(0, coef(single)[["a"]]), tolerance = 1e-4)
  forced <- update(fit, lambda = NULL)
  expect_true(all(coef(forced) >= 0))
  expect_equal(predict(forced), fitted(forced), tolerance = 1e-6)
  expect_gte(min(ode_states(forced, 0:200)$lower), 0)
  expect_error(update(fit, initial = c(fast = -1)), "negative", class = "mixspline_error")
})

test_that("with forcing, an amount held at zero gives the curve of a known zero", {
  d <- transform(oral_data(wobble = 0.3), time = time - min(time))
  d$y[[1L]] <- -1
  fit <- odespline(y ~ time, d, oral, "B", fixed = c(ka = 3, ke = 0.3), lambda = 0.5)
  known <- update(fit, initial = c(B = 0))
  expect_equal(coef(fit), c(coef(known), B = 0))
  expect_equal(fitted(fit), fitted(known))
  expect_equal(sigma(fit)^2 * 38, sigma(known)^2 * 39)
})

test_that("a few noisy points are not interpolated", {
  d <- data.frame(t = c(0, 1, 3, 7, 14, 28, 60, 90))
  d$y <- c(101.9, 95, 85.6, 66.1, 48.2, 25.9, 9.1, 0.8)
  expect_gte(df.residual(odespline(y ~ t, d, decay)), 1.9)
  withr::local_seed(1)
  left <- replicate(
    100L, df.residual(odespline(100 * exp(-0.05 * t) + rnorm(8L, 0, 3) ~ t, d, decay))
  )
  expect_gte(min(left), 1.9)
})

test_that("where the forcing is not zero, the rate of least squares is printed too", {
  d <- Indometh[Indometh$Subject == 4, ]
  fit <- odespline(conc ~ time, d, decay)
  rate <- coef(nls(conc ~ a * exp(-k * time), d, list(a = 2, k = 1), nls.control(tol = 1e-7)))
  expect_lt(variance_components(fit)$lambda[[1L]], Inf)
  expect_match(
    summary(fit)$notes, paste0("equation alone does not fit.*k = ", signif(rate[["k"]], 4L))
  )
  expect_warning(found <- ode_endpoints(fit), class = "mixspline_warning_forcing")
  expect_equal(found$estimate[[1L]], log(2) / coef(fit)[["k"]])
})

test_that("a curve has one band, wherever it is asked for", {
  withr::local_pdf(NULL)
  d <- transform(soil_data(), value = value + 6 * sin(time / 15) * (name == "parent") + 12)
  for (response in c(value ~ time, log(value) ~ time)) {
    fit <- odespline(response, d[d$time > 0, ], metabolism, ~name, initial = c(m1 = 0))
    views <- plot(fit, c("fit", "states"))
    at <- data.frame(time = views$parent$curve$x, name = "parent")
    band <- unname(predict(fit, at, interval = "confidence"))
    columns <- function(table, names) unname(as.matrix(table[names]))
    expect_equal(columns(views$`fit:parent`$curve, c("fit", "lwr", "upr")), band)
    if (is.call(response[[2L]])) band <- exp(band)
    expect_equal(columns(views$parent$curve, c("fit", "lwr", "upr")), band)
    states <- subset(ode_states(fit, at$time), state == "parent")
    expect_equal(columns(states, c("estimate", "lower", "upper")), band)
  }
})

test_that("the band of the forcing is the scatter that errors give it", {
  withr::local_pdf(NULL)
  d <- oral_data(12L, wobble = 0.3)
  fit <- odespline(y ~ time, d, linear_ode(-0.3), lambda = 0.5)
  forcing <- function(y) {
    plot(update(fit, data = list(time = d$time, y = y)), "forcing")$forcing$curve
  }
  sd <- sigma(fit) * sqrt(rowSums(apply(diag(12L), 2L, function(y) forcing(y)$fit)^2))
  expect_equal(forcing(d$y)$upr - forcing(d$y)$fit, qt(0.975, df.residual(fit)) * sd)
})

test_that("residuals are drawn by species and by series", {
  withr::local_pdf(NULL)
  d <- rbind(cbind(soil_data(), soil = "a"), cbind(soil_data(seed = 2L), soil = "b"))
  fit <- odespline(value ~ time, d, metabolism, ~name, initial = c(m1 = 0), series = ~soil)
  views <- plot(fit, "residuals")
  expect_named(views, c("time:parent", "time:m1", "series", "fitted", "qq"))
  expect_equal(views$`time:m1`$points$y, unname(residuals(fit, "normalized")[d$name == "m1"]))
  expect_equal(as.character(views$`time:m1`$points$group), d$soil[d$name == "m1"])
  expect_s3_class(
    ggplot2::ggplot_build(ggplot2::autoplot(fit, c("fit", "residuals")))$plot, "ggplot"
  )
})

test_that("the interval of a volume does not reach into the other solution", {
  withr::local_seed(1)
  d <- data.frame(t = c(0.5, 1, 2, 4, 6, 8, 12, 24))
  d$y <- 10 * bateman(d$t, 0.5, 0.2) + rnorm(8L, sd = 0.2)
  fit <- odespline(y ~ t, d, oral, "B / V", initial = c(A = 10, B = 0), lambda = Inf)
  # The least sum of squares with absorption the faster. At the lower end the two rates meet.
  squares <- function(volume) {
    stats::optim(c(0.3, 0.1), function(p) {
      sum((d$y - 10 * bateman(d$t, p[[1L]] + p[[2L]]^2 + 1e-7, p[[1L]], volume))^2)
    }, control = list(reltol = 1e-12))$value
  }
  miss <- function(volume) profile_t(fit, volume, squares) - qt(0.975, 5)
  limits <- confint(fit, "V")
  expect_lt(abs(miss(limits[[2L]])), 1e-4)
  # A penalty keeps the order, so this end lies a little outside the exact one.
  ratio <- limits[[1L]] / uniroot(miss, c(0.5, 0.9), tol = 1e-8)$root
  expect_true(ratio > 0.99 && ratio <= 1)
})
