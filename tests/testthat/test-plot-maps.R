drawn <- function(...) {
  withr::local_pdf(NULL)
  plot(...)
}

test_that("a surface is mapped where there are data, and sliced with bands", {
  d <- subset(scattered_surface(600), x < 0.5 | z < 2.5)
  fit <- mixspline(y ~ pspl(x, knots = 6):pspl(z, knots = 6), d)
  views <- drawn(fit)
  expect_named(views, c("x:z", "x", "z"))
  map <- views[["x:z"]]$map
  expect_true(all(is.na(map$fit[map$x > 0.7 & map$y > 3.5])))
  expect_lt(mean(is.na(map$fit[map$x < 0.5])), 0.01)
  shown <- na.omit(map)
  expect_equal(shown$fit, unname(predict(fit, data.frame(x = shown$x, z = shown$y))))
  expect_identical(nlevels(views$x$curve$group), 3L)
  expect_true(all(views$z$curve$lwr < views$z$curve$upr))
  expect_named(drawn(fit, "surface", deriv = 1), c("x:z in x", "x:z in z"))
  expect_named(drawn(fit, terms = "z", at = list(x = 0.3)), "z")
  expect_s3_class(expect_silent(ggplot2::ggplot_build(ggplot2::autoplot(fit))), "ggplot_built")

  by_group <- update(fit, . ~ g:pspl(x, knots = 5):pspl(z, knots = 5))
  expect_identical(nlevels(drawn(by_group, "surface")[[1]]$map$panel), 2L)
  expect_error(drawn(mixspline(y ~ spl(x), d), "surface"), "no surface", class = "mixspline_error")
})

test_that("a field has maps of its trend and residuals, and their variogram", {
  d <- simulated_field(sites = 2)
  fit <- mixspline(y ~ gen + row, d, residual = ar1(~ row + col | site))
  views <- drawn(fit, c("field", "variogram"))
  expect_equal(views$residuals$map$fit, unname(residuals(fit)))
  expect_equal(views$trend$map$fit, coef(fit)[["row"]] * (d$row - ave(d$row, d$site)))

  apart <- function(x) abs(outer(x, x, "-"))
  halves <- apart(residuals(fit))^2 / 2
  table <- views$variogram$map
  expected <- mapply(function(x, y) {
    mean(halves[apart(d$row) == x & apart(d$col) == y & same_level(d$site)])
  }, table$x, table$y)
  expect_equal(table$fit, expected)
  model <- views[["variogram:col"]]$curve
  expect_equal(model$fit, sigma(fit)^2 * (1 - correlations_of(fit)[[2]]^model$x))
  for (which in c("field", "variogram")) {
    expect_s3_class(
      expect_silent(ggplot2::ggplot_build(ggplot2::autoplot(fit, which))), "ggplot_built"
    )
  }
  expect_error(drawn(mixspline(y ~ gen, d), "field"), "no field", class = "mixspline_error")
})
