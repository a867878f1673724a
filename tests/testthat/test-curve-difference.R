test_that("differences of lines are those of lm()", {
  fit <- mixspline(len ~ supp * dose + spl(dose, lambda = Inf), ToothGrowth)
  found <- curve_difference(fit, c("VC", "OJ"), interval = "confidence", at = list(dose = c(0, 1)))
  reference <- lm(len ~ supp * dose, ToothGrowth)
  expect_identical(as.character(found$contrast), rep("VC - OJ", 2L))
  expect_equal(c(found$lower[[1L]], found$upper[[1L]]), unname(confint(reference)["suppVC", ]))
  slope <- curve_difference(fit, c("VC", "OJ"), deriv = 1)
  expect_equal(range(slope$std.error), rep(sqrt(vcov(reference)[4L, 4L]), 2L))
  expect_equal(slope$lower[[1L]], confint(reference)[4L, 1L], tolerance = 1e-6)
})

test_that("a difference has the variance that the joint posterior implies", {
  fit <- mixspline(circumference ~ Tree * spl(age), Orange)
  ages <- c(300, 900)
  for (deriv in 0:2) {
    found <- curve_difference(fit, list(Tree = c(4, 1)), deriv, at = list(age = ages))
    rows <- query_rows(fit, expand.grid(age = ages, Tree = c("4", "1")), deriv)
    joint <- posterior(fit, rows, "covariance")
    contrast <- cbind(diag(2L), -diag(2L))
    expect_equal(found$estimate, drop(contrast %*% joint$mean))
    expect_equal(found$std.error^2, diag(contrast %*% joint$covariance %*% t(contrast)))
  }
  all <- curve_difference(fit)
  expect_identical(nlevels(all$contrast), 10L)
  expect_identical(all, curve_difference(fit, ~Tree))
  withr::local_pdf(NULL)
  expect_identical(nlevels(plot(all)[[1L]]$curve$panel), 10L)
})

test_that("subjects, other factors and dates are handled", {
  data <- transform(CO2, day = as.Date("2020-01-01") + conc)
  fit <- mixspline(uptake ~ Type * Treatment * spl(day) + (1 | Plant), data)
  found <- curve_difference(fit, "Treatment")
  expect_s3_class(found$day, "Date")
  expect_setequal(found$Type, levels(CO2$Type))
  plants <- curve_difference(fit, c("Qn1", "Mc1"), at = list(day = data$day[[1L]]))
  expect_equal(plants$estimate, -unname(diff(fitted(fit)[match(c("Qn1", "Mc1"), CO2$Plant)])))
  expect_error(curve_difference(fit, "Type", at = 3), "`at`", class = "mixspline_error")
  expect_error(curve_difference(fit), "must name one factor", class = "mixspline_error")
  expect_error(
    curve_difference(fit, list(Type = "Quebec")), "two or more", class = "mixspline_error"
  )
  expect_error(
    curve_difference(mixspline(dist ~ spl(speed), cars)), "no groups", class = "mixspline_error"
  )
})
