noisy <- function(mean, sd = 0.1) mean + withr::with_seed(1L, rnorm(length(mean), sd = sd))

sure_points <- function(...) {
  found <- turning_points(...)
  found[!is.na(found$lower), ]
}

test_that("the vertex of a parabola has Fieller's interval", {
  data <- data.frame(x = seq(0, 1, length.out = 100L))
  data$y <- noisy(-3 * (data$x - 0.6)^2)
  found <- turning_points(mixspline(y ~ spl(x, order = 3, lambda = Inf), data))
  reference <- lm(y ~ x + I(x^2), data)
  excess <- function(x) {
    slope <- c(0, 1, 2 * x)
    sum(slope * coef(reference))^2 - qt(0.975, 97)^2 * drop(slope %*% vcov(reference) %*% slope)
  }
  vertex <- -coef(reference)[[2L]] / (2 * coef(reference)[[3L]])
  fieller <- c(
    uniroot(excess, c(0, vertex), tol = 1e-9)$root, uniroot(excess, c(vertex, 1), tol = 1e-9)$root
  )
  expect_identical(found$type, "maximum")
  expect_equal(found$location, vertex, tolerance = 1e-7)
  expect_equal(found$value, unname(predict(reference, list(x = vertex))))
  expect_equal(c(found$lower, found$upper) - vertex, fieller - vertex, tolerance = 0.05)
})

test_that("both solvers find the same point of fastest growth, whatever the seed", {
  data <- data.frame(x = seq(0, 1, length.out = 80L))
  data$y <- noisy(plogis(12 * (data$x - 0.4)), 0.03)
  fit <- mixspline(y ~ spl(x), data)
  withr::local_seed(1L)
  seed <- .Random.seed
  found <- sure_points(fit, deriv = 1)
  expect_identical(.Random.seed, seed)
  expect_identical(found$type, "maximum")
  expect_true(found$lower < 0.4 && found$upper > 0.4 && found$upper - found$lower < 0.2)
  expect_lt(abs(predict(fit, found$location, deriv = 2)), 1e-2)
  expect_equal(sure_points(mixspline(y ~ spl(x, knots = data$x), data), 1), found, tolerance = 1e-3)
})

test_that("what may not exist has no interval, and a line has no rows", {
  found <- turning_points(mixspline(accel ~ spl(times), MASS::mcycle))
  expect_identical(found$type[!is.na(found$upper)], c("minimum", "maximum"))
  expect_identical(is.na(found$lower), found$probability < 0.95)
  line <- mixspline(dist ~ pspl(speed, lambda = Inf), cars)
  for (deriv in 0:2) expect_identical(nrow(turning_points(line, deriv)), 0L)
  expect_named(turning_points(line), names(found))
})

test_that("levels, dates, several curves and periods are kept", {
  data <- expand.grid(t = 0:59, g = c("a", "b"))
  data$day <- as.Date("2024-01-01") + data$t
  data$y <- noisy(exp(-((data$t - c(20, 35)[data$g]) / 12)^2), 0.03)
  found <- subset(sure_points(mixspline(y ~ spl(day, by = g), data)), type == "maximum")
  expect_identical(as.character(found$g), c("a", "b"))
  expect_s3_class(found$upper, "Date")
  expect_lt(max(abs(found$location - (data$day[[1L]] + c(20, 35)))), 1)

  data$z <- (seq_len(120L) * 0.618) %% 1
  data$y <- noisy(cos(2 * pi * data$t / 20) + 4 * (data$z - 0.5)^2, 0.03)
  found <- sure_points(mixspline(y ~ spl(t, period = 20) + pspl(z), data))
  expect_identical(found$variable, c("t", "t", "z"))
  peak <- found$location[found$type == "maximum"]
  expect_lt(min(peak, 20 - peak), 0.3)
  expect_equal(found$location[found$type == "minimum"], c(10, 0.5), tolerance = 0.03)
})

test_that("a differential equation peaks where its rates say", {
  oral <- reactions(ka = "gut -> blood", ke = "blood ->")
  fit <- odespline(
    conc ~ Time, Theoph[Theoph$Subject == 1, ], oral, "blood", initial = c(blood = 0), lambda = Inf
  )
  rates <- unname(coef(fit)[c("ka", "ke")])
  expect_equal(turning_points(fit)$location, diff(log(rates)) / diff(rates), tolerance = 1e-6)
})
