counts <- family_data("poisson")

test_that("a group of zeros is named, and the other groups are fitted as without it", {
  counts$f <- gl(3, 1, 200, c("p", "q", "r"))
  cases <- list(poisson(), negative_binomial(), binomial("cloglog"))
  for (empty in c("p", "r")) {
    for (family in cases) {
      d <- transform(counts, y = (f != empty) * if (family$family == "binomial") y > 1 else y)
      for (formula in c(y ~ f + spl(x), y ~ f + pspl(x, knots = 10) + (1 | id))) {
        warnings <- capture_warnings(fit <- mixspline(formula, d, family = family))
        expect_match(warnings, paste0("^`f` separates .* at `", empty, "`"))
        rest <- mixspline(formula, d, subset = f != empty, family = family)
        kept <- d[d$f != empty, ]
        expect_equal(
          predict(fit, kept, interval = "confidence"), predict(rest, kept, interval = "confidence"),
          tolerance = 1e-2
        )
        expect_lt(max(fitted(fit)[d$f == empty]), 1e-8)
      }
    }
  }
})

test_that("separation names the variable at fault", {
  counts$above <- counts$x > 0.4
  counts$inside <- abs(counts$x - 0.5) < 0.2
  for (formula in c(above ~ g + x, above ~ spl(x), above ~ g + pspl(x) + (1 | id),
    inside ~ spl(x))) {
    warnings <- capture_warnings(fit <- mixspline(formula, counts, family = binomial()))
    expect_match(warnings, "^`(x|p?spl\\(x\\))` separates")
    expect_true(all(is.finite(predict(fit, interval = "confidence"))))
    expect_identical(unname(fitted(fit) > 0.5), model.frame(fit)[[1]])
  }
  expect_warning(
    mixspline(above ~ x, counts, family = binomial()), class = "mixspline_warning_separation"
  )
})

test_that("long runs of zeros and empty random groups are not separation", {
  d <- data.frame(x = 1:300, id = gl(30, 1, 300))
  d$y <- withr::with_seed(1, rpois(300, 1e4 * exp(-((d$x - 150) / 15)^2)))
  expect_no_warning(fit <- mixspline(y ~ spl(x), d, family = poisson()))
  expect_equal(sum(fitted(fit)), sum(d$y))
  expect_no_warning(mixspline(y * (id != 1) ~ spl(x) + (1 | id), counts, family = poisson()))
})

test_that("responses outside a family's range are refused by row", {
  fit <- function(value, family, formula = y ~ spl(x), y = counts$y) {
    counts$y <- replace(y, 7, value)
    mixspline(formula, counts, family = family)
  }
  expect_refused(fit(-1, poisson), "-1 in row 7, but counts cannot be negative")
  expect_refused(fit(-1, quasipoisson), "cannot be negative")
  expect_refused(fit(2.5, negative_binomial), "2.5 in row 7.*quasipoisson")
  expect_refused(fit(0, Gamma("log"), y = counts$x), "0 in row 7.*positive")
  expect_refused(fit(1.2, quasibinomial, y = counts$x), "1.2 in row 7.*between 0 and 1")
  expect_refused(fit(0.5, binomial, y = counts$y > 1), "0.5 in row 7.*quasibinomial")
  expect_refused(fit(101, binomial, cbind(y, 100 - y) ~ x), "101 and -1 in row 7")
  expect_refused(fit(0.5, binomial, cbind(y, 100 - y) ~ x), "whole numbers")
  expect_refused(fit(0, poisson, y = 0 * counts$y), "same in every row")
  expect_refused(fit(Inf, poisson), "infinite in row 7")
  expect_refused(fit(1, poisson, y ~ x + offset(1000 * x)), "scale of the link")
  expect_warning(mixspline(id ~ x, counts, family = binomial), "10 levels")
})

test_that("other families, links and methods are refused with what to write", {
  fit <- function(...) mixspline(y ~ spl(x), counts, ...)
  expect_refused(fit(family = poisson("sqrt")), "poisson\\(link = \"log\"\\)")
  expect_refused(fit(family = Gamma), "Gamma\\(link = \"log\"\\)")
  expect_refused(fit(family = binomial("cauchit")), "cloglog")
  expect_refused(fit(family = inverse.gaussian()), "not available")
  expect_refused(fit(family = "poison"), "not available")
  expect_refused(fit(family = mgcv::nb()), "negative_binomial")
  expect_refused(fit(family = 3), "must be a family")
  expect_refused(fit(family = poisson, method = "GCV"), "REML")
  expect_refused(negative_binomial(0), "theta")
  expect_refused(student_t("4"), "df")
  expect_identical(fitted(fit(family = gaussian)), fitted(fit()))
  expect_identical(family(fit())$link, "identity")
})

test_that("a few events give a smooth curve, not a spike at each", {
  for (events in list(c(20, 150), c(70, 120), c(5, 90, 133))) {
    d <- data.frame(x = 1:200, y = as.integer(1:200 %in% events), id = gl(10, 1, 200))
    for (formula in c(y ~ spl(x), y ~ spl(x) + (1 | id))) {
      for (family in c(binomial, poisson)) {
        expect_no_warning(fit <- mixspline(formula, d, family = family))
        expect_lt(max(fitted(fit)), 0.3)
      }
    }
  }
})

test_that("overdispersion is noted, and so is a scale of zero", {
  spread <- mixspline(y ~ spl(x), family_data("negative_binomial"), family = poisson())
  expect_output(print(spread), "negative_binomial")
  expect_no_match(capture_output(print(update(spread, . ~ . + g, data = counts))), "Consider")
  large <- data.frame(x = 1:150, y = withr::with_seed(1, rnbinom(150, 3, mu = 1000)))
  expect_output(print(mixspline(y ~ spl(x), large, family = poisson())), "so rough")
  ties <- data.frame(x = 1:40, y = replace(numeric(40), 1:5 * 7, 1:5))
  expect_warning(
    mixspline(y ~ spl(x), ties, family = student_t()), class = "mixspline_warning_ties"
  )
})
