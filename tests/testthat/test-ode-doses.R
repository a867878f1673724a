regimen <- data.frame(time = c(0, 8, 12, 30), amount = c(100, 50, 80, 20), into = "gut")
by_mouth <- function(time, doses = regimen, ka = 1.2, ke = 0.15, volume = 20) {
  drop(bateman(outer(time, doses$time, "-"), ka, ke, volume) %*% doses$amount)
}
dosed_data <- function(sd = 0.1) {
  withr::local_seed(1)
  time <- c(0.5, 1, 2, 4, 8, 9, 11, 13, 16, 24, 31, 36, 48)
  data.frame(time, conc = by_mouth(time) + rnorm(13L, sd = sd))
}

test_that("repeated doses agree with their closed form, and are fitted as nls() fits them", {
  d <- dosed_data()
  fit <- odespline(conc ~ time, d, gut_blood, "blood / V", doses = regimen[4:1, ], lambda = Inf)
  peer <- nls(conc ~ by_mouth(time, regimen, ka, ke, V), d, list(ka = 1, ke = 0.1, V = 20))
  expect_equal(coef(fit), coef(peer), tolerance = 1e-5)
  expect_equal(vcov(fit), vcov(peer), tolerance = 1e-4)
  exact <- update(fit, fixed = c(ka = 1.2, ke = 0.15, V = 20))
  time <- c(0.01, 7.999, 8, 8.001, 30, 200)
  expect_lt(max(abs(predict(exact, time) / by_mouth(time) - 1)), 1e-12)
  expect_equal(ode_states(exact, 8)$estimate[[1L]], 50 + 100 * exp(-9.6))
  expect_equal(coef(update(fit, data = dosed_data(0))), coef(exact), tolerance = 1e-8)
})

test_that("an infusion into three compartments agrees with the sum of exponentials", {
  three <- reactions(
    ke = "blood ->", k12 = "blood -> a", k21 = "a -> blood", k13 = "blood -> b", k31 = "b -> blood"
  )
  rates <- c(ke = 0.5, k12 = 0.4, k21 = 0.3, k13 = 0.1, k31 = 0.02, V = 5)
  parts <- eigen(rbind(c(-1, 0.3, 0.02), c(0.4, -0.3, 0), c(0.1, 0, -0.02)))
  weights <- parts$vectors[1L, ] * solve(parts$vectors)[, 1L]
  since <- function(time, deriv = 0) {
    terms <- outer(pmax(time, 0), parts$values, function(t, root) {
      if (deriv == 0) expm1(root * t) / root else exp(root * t) * (t > 0)
    })
    drop(terms %*% weights) / 5
  }
  truth <- function(t, ...) {
    70 * (since(t, ...) - since(t - 20, ...)) + 6 * (since(t - 15, ...) - since(t - 25, ...))
  }
  d <- data.frame(time = c(1:14, 16:19, seq(20.5, 30, 1), 35, 40, 60, 90, 120, 240))
  doses <- data.frame(time = c(0, 15), amount = c(1400, 60), into = "blood", duration = c(20, 10))
  fit <- odespline(truth(time) ~ time, d, three, "blood / V", doses = doses)
  expect_equal(coef(fit), rates, tolerance = 1e-6)
  exact <- update(fit, fixed = rates, lambda = Inf)
  expect_lt(max(abs(fitted(exact) / truth(d$time) - 1)), 1e-10)
  expect_equal(unname(predict(exact, deriv = 1)), truth(d$time, deriv = 1), tolerance = 1e-10)
})

test_that("doses work in a time-varying system, with forcing, and on a clock", {
  slowing <- linear_ode(function(t) -0.5 / (1 + t))
  doses <- data.frame(time = c(0, 2), amount = c(3, 4), duration = c(0, 1))
  time <- c(1, 2.5, 6)
  fit <- odespline(y ~ time, list(time = time, y = 1:3), slowing, doses = doses, lambda = Inf)
  truth <- (3 + 8 / 3 * ((1 + pmin(pmax(time, 2), 3))^1.5 - 3^1.5)) / sqrt(1 + time)
  expect_equal(unname(fitted(fit)), truth, tolerance = 1e-8)

  d <- dosed_data(0.3)
  fit <- odespline(conc ~ time, d, gut_blood, "blood / V",
    doses = regimen, fixed = c(ka = 1.2, ke = 0.15, V = 20), lambda = 0.01
  )
  plain <- odespline(conc - by_mouth(time) ~ time, d, linear_ode(rbind(c(-1.2, 0), c(1.2, -0.15))),
    c(0, 1 / 20),
    initial = c(x1 = 0, x2 = 0), lambda = 0.01
  )
  expect_equal(fitted(fit), fitted(plain) + by_mouth(d$time))
  expect_equal(logLik(fit), logLik(plain))

  clock <- function(table) {
    transform(table, time = as.POSIXct("2024-03-01", tz = "UTC") + 3600 * time)
  }
  infused <- transform(regimen, duration = 0.5)
  hours <- update(fit, doses = infused, fixed = NULL, lambda = Inf)
  infused$duration <- as.difftime(rep(30, 4L), units = "mins")
  expect_equal(
    fitted(update(hours, data = clock(d), doses = clock(infused))), fitted(hours), tolerance = 1e-6
  )
})

test_that("a prediction follows a new dose, regimen or initial amount", {
  fit <- theoph_fit()
  own <- coef(fit) * exp(unlist(ranef(fit)$Subject["1", ]))
  both <- predict(fit, data.frame(Time = 5, Subject = "1", Dose = c(4, 40)))
  expect_equal(unname(both), c(4, 40) * bateman(5, own[[1L]], own[[2L]], own[[3L]]))
  at <- data.frame(Time = c(5, 33), Subject = "1")
  expect_equal(predict(fit, at[1L, ], initial = c(gut = 40)), both[2L], ignore_attr = TRUE)
  expect_equal(
    unname(predict(fit, at, doses = regimen)),
    by_mouth(at$Time, regimen, own[[1L]], own[[2L]], own[[3L]])
  )
  typical <- by_mouth(at$Time, regimen, coef(fit)[[1L]], coef(fit)[[2L]], coef(fit)[[3L]])
  expect_equal(unname(predict(fit, at["Time"], doses = regimen)), typical)
  arms <- rbind(
    cbind(regimen, Subject = "low"), transform(regimen, Subject = "high", amount = 3 * amount)
  )
  expect_equal(
    unname(predict(fit, data.frame(Time = 5, Subject = c("high", "low")), doses = arms)),
    typical[[1L]] * c(3, 1)
  )

  one <- odespline(conc ~ time, Indometh[1:11, ], decay, lambda = Inf)
  found <- predict(one, 2, initial = c(parent = 7), se.fit = TRUE)
  expect_equal(unname(found$fit), 7 * exp(-2 * coef(one)[["k"]]))
  expect_equal(found$se.fit, 2 * found$fit * sqrt(vcov(one)[[1L]]), tolerance = 1e-6)
})

test_that("outputs are sums of species over volumes, and are never evaluated", {
  d <- data.frame(time = rep(c(0.5, 1:9), 2L), name = rep(c("plasma", "urine"), each = 10L))
  d$y <- ifelse(d$name == "plasma", exp(-0.3 * d$time) / 4, 0.6 * -expm1(-0.3 * d$time)) * 10
  renal <- reactions(kr = "blood -> urine", km = "blood ->")
  fit <- odespline(y ~ time, d, renal, ~name,
    outputs = c(plasma = "blood / V"), doses = data.frame(time = 0, amount = 10, into = "blood")
  )
  expect_equal(coef(fit), c(kr = 0.18, km = 0.12, V = 4), tolerance = 1e-7)
  sum <- function(observe) fitted(odespline(conc ~ time, Indometh[1:11, ], pools, observe))
  expect_equal(sum("(fast + 2 slow)"), sum(c(1, 2)))
  refused <- function(call, why) expect_error(call, why, class = "mixspline_error")
  refused(sum("stop('run')"), "name of a species")
  refused(sum("fast / V / W"), "over the name of one parameter")
  refused(sum("fast + slow / V"), "cannot be told from an unknown amount")
  refused(update(fit, observe = "blood"), "needs `observe = ~ column`")
  refused(update(fit, fixed = c(V = 0)), "must be positive")
})

test_that("doses that make no sense are refused", {
  d <- rbind(cbind(dosed_data(), id = "a"), cbind(dosed_data(0.2), id = "b"))
  fit <- function(doses, ...) {
    odespline(conc ~ time, d, gut_blood, "blood / V", series = ~id, doses = doses, ...)
  }
  refused <- function(doses, why, ...) expect_error(fit(doses, ...), why, class = "mixspline_error")
  refused(transform(regimen, into = "liver"), "unknown species `liver`")
  refused(transform(regimen, amount = -amount), "amount` is negative")
  refused(transform(regimen, amount = NA), "amount` is missing")
  refused(transform(regimen, duration = -1), "duration` is negative")
  refused(transform(regimen, id = c("a", "b", "c", "a")), "series `c`")
  refused(transform(regimen, id = c("a", NA)), "`id` is missing")
  refused(transform(regimen, ID = c("a", "b")), "`ID`, which is not the `series`")
  refused(transform(regimen, rate = 5), "does not read `rate`")
  refused(transform(regimen, interval = 6), "does not read `interval`")
  refused(regimen[1:2], "lacks the column `into`")
  refused(regimen, "before the `origin`", origin = 0.2)
  expect_warning(fit(cbind(regimen, id = "a")), "`b` has no dose", class = "mixspline_warning")
  both <- merge(regimen, data.frame(id = c("a", "b")))
  expect_equal(coef(fit(both)), coef(fit(regimen)))
  kept <- odespline(
    conc ~ time, d, gut_blood, "blood / V", series = ~id, doses = both, subset = id == "a"
  )
  expect_equal(
    coef(kept), coef(odespline(conc ~ time, dosed_data(), gut_blood, "blood / V", doses = regimen))
  )
})

test_that("dates are shown as dates, with the unit of the rates", {
  d <- transform(subset(soil_data(), name == "parent"), day = as.Date("2020-05-01") + time)
  fit <- odespline(value ~ day, d, decay)
  expect_output(print(fit), "time in days.*Initial amounts, at time 2020-05-01")
  expect_error(
    update(fit, initial = c(parent = 100), origin = as.Date("2020-05-03")),
    "starts at 2020-05-01.*which is 2020-05-03", class = "mixspline_error"
  )
  fit <- update(fit, initial = c(parent = 100), origin = d$day[[1L]])
  early <- data.frame(time = as.Date("2020-04-01"), amount = 1)
  expect_error(
    predict(fit, d, doses = early, initial = c(parent = 1)), "which is 2020-05-01",
    class = "mixspline_error"
  )
})
