# Draws on a null device, and returns the views.
drawn <- function(...) withr::with_pdf(NULL, plot(...))

# The arguments of each call to one graphics routine, from the device's display list.
recorded <- function(code, routine) {
  calls <- withr::with_pdf(NULL, {
    dev.control("enable")
    code
    lapply(recordPlot()[[1L]], function(entry) as.list(entry[[2L]]))
  })
  lapply(Filter(function(call) identical(call[[1L]]$name, routine), calls), `[`, -1L)
}

crash <- mixspline(accel ~ spl(times), MASS::mcycle)

additive_data <- withr::with_seed(1, {
  d <- data.frame(x = runif(151), z = runif(151, 1, 9), site = gl(3, 1, 151), id = gl(10, 1, 151))
  d$y <- sin(6 * d$x) + log(d$z) + as.integer(d$site) + rnorm(10)[d$id] + rnorm(151, sd = 0.2)
  d
})

test_that("the picture holds the data, and the curve and band of predict()", {
  view <- drawn(crash)$times
  expect_equal(view$points$y, MASS::mcycle$accel)
  expect_equal(range(view$curve$x), range(MASS::mcycle$times))
  for (interval in c("confidence", "prediction", "simultaneous")) {
    curve <- drawn(crash, interval = interval, level = 0.8)$times$curve
    expect_equal(as.matrix(curve[c("fit", "lwr", "upr")]),
      predict(crash, curve$x, interval = interval, level = 0.8),
      ignore_attr = TRUE
    )
  }
  expect_named(drawn(crash, interval = "none")$times$curve, c("x", "fit", "extrapolated"))
  slope <- drawn(crash, deriv = 1)$times
  expect_null(slope$points)
  expect_equal(slope$curve$fit, unname(predict(crash, slope$curve$x, deriv = 1)))
})

test_that("extrapolation is marked and dashed", {
  curve <- drawn(crash, xlim = c(-10, 70))$times$curve
  expect_equal(range(curve$x), c(-10, 70))
  expect_equal(curve$extrapolated, curve$x < 2.4 | curve$x > 57.6)
  lines <- recorded(plot(crash, xlim = c(-10, 70), lty = 1), "C_plotXY")
  dashed <- Filter(function(call) identical(call[[4L]], "22"), lines)[[1L]][[1L]]
  expect_equal(!is.na(dashed$y), dashed$x <= 2.4 | dashed$x >= 57.6)
})

test_that("an additive model has a plot for each curve, with partial residuals", {
  fit <- mixspline(y ~ site + spl(x) + pspl(z) + (1 | id), additive_data)
  views <- drawn(fit)
  expect_named(views, c("x", "z"))
  averaged <- function(rows, ...) {
    rows$z <- median(additive_data$z)
    sites <- unique(additive_data$site)
    unname(rowMeans(sapply(sites, function(one) predict(fit, transform(rows, site = one), ...))))
  }
  expect_equal(views$x$points$y, unname(residuals(fit)) + averaged(additive_data))
  expect_equal(views$x$curve$fit, averaged(data.frame(x = views$x$curve$x), re.form = NA))
  expect_match(views$x$note, "^At z = .*; averaged over site$")

  expect_named(drawn(fit, terms = "pspl(z)"), "z")
  expect_named(drawn(fit, terms = 2), "z")
  curve <- drawn(fit, terms = "x", at = list(z = c(2, 8), site = "3"))$x$curve
  grid <- data.frame(x = curve$x, z = c(2, 8)[curve$group], site = "3")
  expect_equal(curve$fit, unname(predict(fit, grid, re.form = NA)))
})

test_that("groups get colours or panels, each over its own data", {
  d <- subset(CO2, Type == "Quebec" | conc < 700)
  fit <- mixspline(uptake ~ Type * spl(conc) + Treatment, d)
  expect_equal(nlevels(drawn(fit)$conc$curve$group), 4L)
  curve <- drawn(fit, panels = "Type")$conc$curve
  expect_equal(c(tapply(curve$x, curve$panel, max)), c(1000, 675), ignore_attr = TRUE)
  grid <- data.frame(conc = curve$x, Type = levels(d$Type)[curve$panel], Treatment = curve$group)
  expect_equal(curve$fit, unname(predict(fit, grid)))
  expect_length(recorded(plot(fit, panels = TRUE), "C_plot_new"), 4L)
})

test_that("subjects get thin lines about the population's curve, or panels of their own", {
  fit <- mixspline(circumference ~ spl(age) + (spl(age) | Tree), Orange)
  view <- drawn(fit)$age
  expect_equal(view$curve$fit, unname(predict(fit, list(age = view$curve$x), re.form = NA)))
  lines <- view$subjects
  expect_equal(lines$fit, unname(predict(fit, list(age = lines$x, Tree = lines$subject))))
  expect_null(drawn(fit, re.form = NA)$age$subjects)
  curve <- drawn(fit, panels = TRUE)$age$curve
  trees <- levels(Orange$Tree)[curve$panel]
  expect_equal(curve$fit, unname(predict(fit, list(age = curve$x, Tree = trees))))
})

test_that("a subject's line includes the effect of the site that it is in", {
  d <- transform(additive_data, site = factor(as.integer(id) %% 3))
  d$y <- d$y + 5 * as.integer(d$site)
  fit <- mixspline(y ~ spl(x) + (1 | site) + (1 | id), d)
  lines <- drawn(fit)$x$subjects
  rows <- d[match(lines$subject, d$id), ]
  expect_equal(lines$fit, unname(predict(fit, transform(rows, x = lines$x))))
})

test_that("variables of random terms that are left out are not held", {
  fit <- mixspline(y ~ spl(x) + (0 + z | id), additive_data)
  expect_match(drawn(fit)$x$note, "z = ")
  expect_equal(drawn(fit, re.form = NA)$x$points$y, additive_data$y)
})

test_that("a prediction band follows the residual variance of each group", {
  fit <- mixspline(y ~ spl(x), additive_data, residual = independent(variance = ~site))
  curve <- drawn(fit, interval = "prediction")$x$curve
  expected <- predict(fit, list(x = curve$x, site = curve$group), interval = "prediction")
  expect_equal(curve$upr, unname(expected[, "upr"]))
})

test_that("a varying coefficient is drawn as such", {
  fit <- mixspline(y ~ spl(x) + spl(x, by = log(z)), additive_data)
  curve <- drawn(fit)[["log(z):x"]]$curve
  at <- function(z) unname(predict(fit, data.frame(x = curve$x, z = z)))
  expect_equal(curve$fit, at(exp(1)) - at(1))
})

test_that("axes keep dates, and follow the variable inside a transformation", {
  d <- transform(additive_data, day = as.Date("2021-03-01") + seq_along(x))
  view <- drawn(mixspline(y ~ spl(day), d))$day
  expect_equal(range(view$curve$x), range(d$day))
  expect_equal(view$points$x, d$day)

  fit <- mixspline(y ~ spl(log(z)), d)
  expect_equal(drawn(fit)$z$log, "x")
  curve <- drawn(fit, xlim = c(-1, 10))$z$curve
  expect_true(all(curve$x > 0))
  expect_equal(curve$fit, unname(predict(fit, curve$x)))

  for (formula in c(y ~ spl(rank(x)), y ~ spl(I(x / z)), d$y ~ spl(d$x))) {
    fit <- mixspline(formula, d)
    curve <- drawn(fit)[[1L]]$curve
    expect_equal(curve$fit[[1L]], unname(fitted(fit)[which.min(model.frame(fit)[[2L]])]))
  }
})

test_that("models without curves are drawn", {
  view <- drawn(mixspline(dist ~ speed, cars))$speed
  expect_equal(as.matrix(view$curve[c("fit", "lwr", "upr")]),
    predict(lm(dist ~ speed, cars), data.frame(speed = view$curve$x), interval = "confidence"),
    ignore_attr = TRUE
  )
  expect_named(drawn(mixspline(y ~ site + (1 | id), additive_data)), c("fitted", "qq", "acf"))
  expect_equal(unique(drawn(mixspline(y ~ (spl(x) | id), additive_data), deriv = 1)$x$curve$fit), 0)
})

test_that("rows of weight zero and missing rows are left out", {
  d <- transform(cars, dist = replace(dist, 3L, NA), w = rep(c(0, 1), c(1, 49)))
  views <- drawn(mixspline(dist ~ spl(speed), d, w, na.action = na.exclude), c("curves", "x"))
  expect_equal(views$speed$points$y, cars$dist[-c(1L, 3L)])
  expect_equal(views[["x:speed"]]$points$x, cars$speed[-c(1L, 3L)])
})

test_that("graphical arguments reach the plot, and par() is restored", {
  title <- recorded(plot(crash, main = "Crash", xlab = "ms"), "C_title")[[1L]]
  expect_equal(title[c(1L, 3L, 4L)], list("Crash", "ms", "accel"), ignore_attr = TRUE)
  lines <- recorded(plot(crash, col = "red"), "C_plotXY")
  expect_equal(lines[[length(lines)]][[5L]], "red")

  withr::local_pdf(NULL)
  par(cex = 0.7, mar = c(3, 3, 1, 1))
  kept <- c("mfrow", "cex", "mar", "oma", "mgp", "tcl", "las")
  before <- par(kept)
  plot(crash, "residuals", main = "Checks", las = 1)
  expect_error(plot(crash, "residuals", col = "no such colour"))
  expect_equal(par(kept), before)
  plot(crash, ylim = c(-200, 200), yaxs = "i")
  expect_equal(par("usr")[3:4], c(-200, 200))
  expect_invisible(lines(crash))
  expect_silent(plot(mixspline(dist ~ spl(speed), cars), log = "y", interval = "prediction"))
  par(mfrow = c(1, 3))
  plot(crash, c("qq", "acf"))
  expect_equal(par("mfg"), c(1, 2, 1, 3))
})

test_that("very many points become one image", {
  withr::local_seed(2)
  x <- runif(20000)
  fit <- smoothing_spline(x, x + rnorm(20000))
  expect_length(recorded(plot(fit), "C_raster"), 1L)
  checks <- drawn(fit, "qq")$qq$points
  expect_lte(nrow(checks), 2000L)
  expect_equal(range(checks$y), range(residuals(fit, "normalized")))
})

test_that("the checks match qqnorm(), and autocorrelation is taken within series", {
  expected <- qqnorm(residuals(crash, "normalized"), plot.it = FALSE)
  points <- drawn(crash, "qq")$qq$points
  expect_equal(as.list(points), lapply(expected, function(values) unname(sort(values))))

  # The residuals of a linear model with known correlation are a projection of white noise.
  d <- withr::with_seed(3, as.data.frame(nlme::BodyWeight)[sample(176), ])
  d$step <- match(d$Time, sort(unique(d$Time)))
  fit <- mixspline(weight ~ Diet * Time, d, residual = ar1(~ step | Rat))
  view <- drawn(fit, "acf")$acf
  sorted <- order(d$Rat, d$step)
  d <- d[sorted, ]
  lag <- outer(d$step, d$step, "-") / outer(d$Rat, d$Rat, "==")
  e <- residuals(fit, "normalized")[sorted]
  phi <- attr(variance_components(fit), "correlations")$correlation
  correlation <- ifelse(is.finite(lag), phi^abs(lag), 0)
  basis <- qr.Q(qr(forwardsolve(t(chol(correlation)), model.matrix(~ Diet * Time, d))))
  projection <- diag(176) - tcrossprod(basis)
  for (k in 1:3) {
    pairs <- which(lag == k)
    expect_equal(view$points$y[[k]], mean(tcrossprod(e)[pairs]) / mean(e^2))
    expect_equal(view$curve$fit[[2L * k]], mean(projection[pairs]) / mean(diag(projection)))
  }
})

test_that("bad arguments are refused by name", {
  bad <- list(
    which = "all", terms = "age", terms = 2, by = "Diet", panels = 3, at = list(3), deriv = -1,
    interval = "wide", level = 95, xlim = 1, points = NA, at = list(times = NA)
  )
  for (i in seq_along(bad)) {
    expect_error(do.call(drawn, c(list(crash), bad[i])), names(bad)[[i]], class = "mixspline_error")
  }
})

test_that("a curve in numbers made of a factor or of text is drawn against those numbers", {
  withr::local_pdf(NULL)
  d <- transform(esoph, age = as.integer(agegp), day = as.Date("2020-01-01") + seq_along(agegp))
  d$text <- format(d$day)
  drawn <- function(formula, ...) plot(mixspline(formula, d, ...))[[1]]
  coded <- drawn(cbind(ncases, ncontrols) ~ spl(as.integer(agegp)) + alcgp, family = binomial)
  plain <- drawn(cbind(ncases, ncontrols) ~ spl(age) + alcgp, family = binomial)
  expect_equal(coded$curve, plain$curve)
  expect_equal(coded$ylab, "Proportion of ncases")
  expect_equal(drawn(ncases ~ spl(as.Date(text)))$curve, drawn(ncases ~ spl(day))$curve)
  expect_equal(
    curve_area(mixspline(ncases ~ spl(as.integer(agegp)), d))$estimate,
    curve_area(mixspline(ncases ~ spl(age), d))$estimate
  )
})

test_that("a factor of both the random effects and the residual variance is held", {
  withr::local_pdf(NULL)
  fit <- mixspline(distance ~ spl(age) + diag(0 + Sex | Subject), nlme::Orthodont,
    residual = independent(~Sex)
  )
  expect_equal(nlevels(plot(fit)[[1]]$subjects$subject), 27)
})
