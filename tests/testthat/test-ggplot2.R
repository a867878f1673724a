skip_if_not_installed("ggplot2")

# The data of the layers of one geom, stacked.
geom_data <- function(plot, geom) {
  chosen <- vapply(plot$layers, function(layer) inherits(layer$geom, geom), NA)
  ggplot2::ggplot_build(plot)$data[chosen]
}

test_that("geom_smooth() draws the fit of each group, with its weights", {
  d <- as.data.frame(ChickWeight)
  plot <- ggplot2::ggplot(d, ggplot2::aes(Time, weight, colour = Diet, weight = 1 / (Time + 1))) +
    ggplot2::geom_smooth(method = mixspline, formula = y ~ spl(x), level = 0.9)
  layer <- subset(ggplot2::layer_data(plot), group == 2L)
  fit <- mixspline(weight ~ spl(Time), d, weights = 1 / (Time + 1), subset = Diet == "2")
  expect_equal(as.matrix(layer[c("y", "ymin", "ymax")]),
    predict(fit, layer$x, interval = "confidence", level = 0.9),
    ignore_attr = TRUE
  )
})

test_that("geom_smooth() passes on arguments, and works without a band", {
  plot <- ggplot2::ggplot(MASS::mcycle, ggplot2::aes(times, accel)) +
    ggplot2::geom_smooth(
      method = mixspline, formula = y ~ pspl(x), se = FALSE, method.args = list(method = "GCV")
    )
  layer <- ggplot2::layer_data(plot)
  fit <- mixspline(accel ~ pspl(times), MASS::mcycle, method = "GCV")
  expect_equal(layer$y, unname(predict(fit, layer$x)))
})

test_that("autoplot() draws the data, the band and dashed extrapolation", {
  fit <- mixspline(accel ~ spl(times), MASS::mcycle)
  plot <- ggplot2::autoplot(fit, xlim = c(2.4, 70), level = 0.5)
  expect_equal(geom_data(plot, "GeomPoint")[[1L]]$y, MASS::mcycle$accel)
  band <- geom_data(plot, "GeomRibbon")[[1L]]
  expected <- predict(fit, band$x, interval = "confidence", level = 0.5)
  expect_equal(band$ymin, unname(expected[, "lwr"]))
  dashed <- geom_data(plot, "GeomLine")[[2L]]
  expect_equal(range(dashed$x), c(57.6, 70))
  expect_equal(unique(dashed$linetype), "22")
  expect_error(ggplot2::autoplot(fit, colour = 2), "colour", class = "mixspline_error")
})

facets <- function(plot) nrow(ggplot2::ggplot_build(plot)$layout$layout)

test_that("autoplot() draws differential equations and matrix responses", {
  d <- subset(Theoph, Subject == 1)
  fit <- odespline(conc ~ Time, d, reactions(ka = "gut -> blood", ke = "blood ->"), "blood")
  line <- geom_data(ggplot2::autoplot(fit), "GeomLine")[[1L]]
  expect_equal(line$y, unname(predict(fit, line$x)))
  expect_equal(facets(ggplot2::autoplot(fit, "states")), 2L)

  fits <- mixspline(cbind(mpg, qsec, hp) ~ spl(wt), mtcars)
  plot <- ggplot2::autoplot(fits, columns = c("hp", "mpg"))
  expect_equal(geom_data(plot, "GeomPoint")[[1L]]$y, c(mtcars$hp, mtcars$mpg))
  expect_equal(facets(plot), 2L)
})

test_that("autoplot() makes colours and facets", {
  fit <- mixspline(weight ~ Diet * spl(Time) + (1 | Chick), ChickWeight)
  lines <- geom_data(ggplot2::autoplot(fit), "GeomLine")
  expect_length(unique(lines[[1L]]$group), 50L)
  expect_length(unique(lines[[2L]]$colour), 4L)
  expect_equal(facets(ggplot2::autoplot(fit, panels = TRUE)), 4L)
  expect_equal(facets(ggplot2::autoplot(fit, c("qq", "acf"))), 2L)

  d <- transform(airquality, date = as.Date(paste(1973, Month, Day, sep = "-")))
  plot <- ggplot2::autoplot(mixspline(Temp ~ spl(date) + spl(Wind), d))
  expect_equal(facets(plot), 2L)
  points <- geom_data(plot, "GeomPoint")[[1L]]
  expect_equal(unique(floor(points$x[points$PANEL == 1L])), 1973)
})
