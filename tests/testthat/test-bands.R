half_width <- function(band) unname(band[, "upr"] - band[, "fit"])

wavy_data <- function(n = 40L, size = 1, seed = 1L) {
  withr::with_seed(seed, {
    x <- sort(runif(n))
    data.frame(x = x, y = size * sin(6 * x) + rnorm(n, sd = 0.3))
  })
}

# By dense algebra, the root mean squared error of a P-spline's fitted values about `centre`, with a
# flat prior on its degrees of freedom.
dense_average <- function(data, centre) {
  basis <- predict(bspline_basis(seq(min(data$x), max(data$x), length.out = 12L)), data$x)
  penalty <- crossprod(diff(diag(ncol(basis)), differences = 2L))
  members <- lapply(exp(seq(-12, 14, by = 0.05)), function(lambda) {
    precision <- crossprod(basis) + lambda * penalty
    hat <- basis %*% solve(precision, t(basis))
    mean <- drop(hat %*% data$y)
    sigma2 <- sum(data$y * (data$y - mean)) / (nrow(data) - 2)
    deviance <- (nrow(data) - 2) * log(sigma2) + determinant(precision)$modulus -
      (ncol(basis) - 2) * log(lambda)
    list(
      weight = exp(-c(deviance) / 2) * (sum(diag(hat)) - sum(hat^2)),
      error = sigma2 * diag(hat) + (mean - centre)^2
    )
  })
  weights <- vapply(members, `[[`, 0, "weight")
  sqrt(drop(sapply(members, `[[`, "error") %*% weights) / sum(weights))
}

test_that("intervals average over the degrees of freedom, also from the boundary", {
  for (size in c(1, 0)) {
    data <- wavy_data(size = size)
    fit <- mixspline(y ~ pspl(x, knots = 12), data)
    expect_identical(fit$components$lambda[[1L]] == Inf, size == 0)
    found <- predict(fit, interval = "confidence", se.fit = TRUE)
    expected <- pmax(dense_average(data, unname(fitted(fit))), found$se.fit)
    expect_lt(max(abs(half_width(found$fit) / qt(0.975, found$df) / expected - 1)), 0.03)
    expect_gt(mean(expected / found$se.fit), if (size == 0) 1.2 else 1.005)
  }
})

test_that("a given lambda is taken as known, and se.fit always takes it so", {
  data <- wavy_data()
  line <- mixspline(y ~ spl(x, lambda = Inf), data)
  for (interval in c("confidence", "prediction")) {
    expected <- predict(lm(y ~ x, data), data, interval = interval, level = 0.8)
    expect_equal(predict(line, data, interval = interval, level = 0.8), expected)
  }
  fit <- smoothing_spline(data$x, data$y)
  given <- smoothing_spline(data$x, data$y, lambda = fit$components$lambda[[1L]])
  known <- predict(given, interval = "confidence", se.fit = TRUE)
  expect_equal(predict(fit, interval = "confidence", se.fit = TRUE)$se.fit, known$se.fit)
  expect_equal(half_width(known$fit), unname(qt(0.975, known$df) * known$se.fit))
})

test_that("an interpolant has intervals of positive width", {
  x <- 1:12
  fit <- smoothing_spline(x, sin(x / 2))
  expect_identical(sigma(fit), 0)
  confidence <- half_width(predict(fit, interval = "confidence"))
  expect_true(all(confidence > 1e-3 & confidence < 0.2))
  expect_true(all(half_width(predict(fit, interval = "prediction")) > confidence))
})

test_that("the solvers agree for every derivative and kind of band", {
  data <- wavy_data()
  smoother <- mixspline(y ~ spl(x), data)
  mixed <- mixspline(y ~ spl(x, knots = data$x), data)
  expect_s3_class(mixed$solver, "mixed_solver")
  x <- seq(-0.1, 1.1, length.out = 30L)
  for (deriv in 0:3) {
    for (interval in c("confidence", "simultaneous")) {
      found <- lapply(list(smoother, mixed), predict, x, deriv, TRUE, interval, 0.9)
      expect_true(all(found[[1L]]$se.fit > 0))
      expect_equal(found[[1L]], found[[2L]], tolerance = 2e-3)
    }
  }
})

test_that("few random levels give the width of Student's t", {
  data <- withr::with_seed(
    2L, data.frame(g = gl(6L, 10L), y = rep(rnorm(6L, sd = 5), each = 10L) + rnorm(60L))
  )
  band <- predict(mixspline(y ~ (1 | g), data), data[1L, ], interval = "confidence", re.form = NA)
  exact <- diff(t.test(tapply(data$y, data$g, mean))$conf.int) / 2
  expect_equal(half_width(band), exact, tolerance = 0.05)
})

test_that("a band for a line over all x fails as Working and Hotelling's, or at its first row", {
  data <- wavy_data()
  line <- mixspline(y ~ spl(x, lambda = Inf), data)
  band <- predict(
    line, tan(seq(-1.57, 1.57, length.out = 300L)), se.fit = TRUE, interval = "simultaneous"
  )
  critical <- half_width(band$fit)[[1L]] / band$se.fit[[1L]]
  expect_equal(
    pf(critical^2 / 2, 2, 38, lower.tail = FALSE) + 2 * pt(-critical, 38), 0.05, tolerance = 0.01
  )
})

test_that("a band has its level under the posterior", {
  fit <- mixspline(y ~ spl(x, df = 7), wavy_data(200L))
  x <- seq(0, 1, length.out = 80L)
  for (deriv in 0:1) {
    covariance <- posterior(fit, query_rows(fit, x, deriv), "covariance")$covariance
    errors <- withr::with_seed(1L, {
      MASS::mvrnorm(1e4, 0 * x, covariance) / sqrt(rchisq(1e4, 193) / 193)
    })
    width <- half_width(predict(fit, x, deriv, interval = "simultaneous"))
    expect_equal(mean(colSums(abs(t(errors)) > width) == 0), 0.953, tolerance = 0.01)
  }
})

test_that("a band depends on the set of rows only, and not on the seed", {
  fit <- mixspline(y ~ pspl(x), wavy_data())
  x <- seq(0, 1, length.out = 50L)
  withr::local_seed(1L)
  seed <- .Random.seed
  band <- half_width(predict(fit, x, interval = "simultaneous"))
  expect_identical(.Random.seed, seed)
  picks <- c(NA, sample(rep(1:50, 20L)))
  expect_equal(half_width(predict(fit, x[picks], interval = "simultaneous")), band[picks])
  dense <- half_width(predict(fit, seq(0, 1, length.out = 2e4), interval = "simultaneous"))
  expect_equal(dense[[1L]], band[[1L]], tolerance = 0.02)
  expect_equal(
    predict(fit, 0.5, interval = "simultaneous"), predict(fit, 0.5, interval = "confidence")
  )
  expect_identical(dim(predict(fit, numeric(), interval = "simultaneous")), c(0L, 3L))
})

test_that("intervals follow the units of x and y", {
  data <- wavy_data()
  moved <- data.frame(x = 1e8 * data$x + 1e9, y = 1e-8 * data$y)
  for (formula in c(y ~ spl(x), y ~ pspl(x))) {
    expect_equal(
      1e8 * predict(mixspline(formula, moved), interval = "simultaneous"),
      predict(mixspline(formula, data), interval = "simultaneous"),
      tolerance = 1e-5
    )
  }
})

test_that("a differential equation estimated to need no forcing still allows for some", {
  subject <- Theoph[Theoph$Subject == 1, ]
  oral <- reactions(ka = "gut -> blood", ke = "blood ->")
  fit <- odespline(conc ~ Time, subject, oral, "blood", initial = c(blood = 0))
  expect_identical(fit$solver$lambda, Inf)
  times <- data.frame(Time = c(1, 5, 20))
  widths <- function(fit, interval) half_width(predict(fit, times, interval = interval))
  expect_true(
    all(widths(fit, "confidence") > 1.05 * widths(update(fit, lambda = Inf), "confidence"))
  )
  expect_true(all(widths(fit, "simultaneous") > widths(fit, "confidence")))
})
