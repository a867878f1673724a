# Three treatments in five blocks, which one treatment responds to, with some plots lost.
trial <- function(seed = 1L) {
  withr::with_seed(seed, {
    d <- expand.grid(x = 0:7, trt = c("control", "a", "b"), block = factor(1:5))
    d$y <- sin(d$x / 2) * (1 + (d$trt == "b")) + as.integer(d$block) * (1 + (d$trt == "a")) +
      rnorm(nrow(d), sd = 0.3)
    d[-sample(nrow(d), 15L), ]
  })
}

emmeans_limits <- function(grid) {
  table <- as.data.frame(confint(grid, adjust = "none"))
  unname(as.matrix(table[c(match("SE", names(table)) - 1L, ncol(table) - 1:0)]))
}

test_that("the area of a polynomial is the linear model's", {
  d <- trial()
  fit <- mixspline(y ~ trt * spl(x, order = 3, lambda = Inf) + block, d)
  peer <- lm(y ~ trt * (x + I(x^2)) + block, d)
  # Simpson's rule is exact.
  grid <- expand.grid(x = c(1, 5, 9), block = levels(d$block), trt = levels(d$trt))
  rows <- rowsum(model.matrix(~ trt * (x + I(x^2)) + block, grid) * c(1, 4, 1) * 4 / 15, grid$trt)
  expected <- function(rows) {
    error <- sqrt(rowSums((rows %*% vcov(peer)) * rows))
    estimate <- drop(rows %*% coef(peer))
    unname(cbind(estimate, error, estimate + outer(error, qt(c(0.05, 0.95), peer$df.residual))))
  }
  areas <- curve_area(fit, 1, 9, level = 0.9)
  expect_named(areas, c("trt", "estimate", "std.error", "lower", "upper"))
  expect_equal(unname(as.matrix(areas[-1L])), expected(rows))
  gains <- curve_area(fit, 1, 9, level = 0.9, reference = "control")
  expect_identical(as.character(gains$contrast), c("a - control", "b - control"))
  expect_equal(unname(as.matrix(gains[-1L])), expected(rows[-1L, ] - rows[c(1L, 1L), ]))
  expect_equal(curve_area(fit, 9, 1)$estimate, -areas$estimate)
  expect_equal(curve_area(fit, 1, 9, by = character())$estimate, mean(areas$estimate))
  expect_identical(curve_area(fit, 2, 2)$estimate, c(0, 0, 0))
})

test_that("an area has the error of the whole process, also beyond the data", {
  d <- trial()[1:25, ]
  for (formula in c(y ~ spl(x), y ~ pspl(x), y ~ spl(x) + (1 | trt))) {
    fit <- mixspline(formula, d)
    for (to in c(6.5, 10)) {
      x <- (1:400 - 0.5) / 400 * to
      found <- posterior(fit, query_rows(fit, data.frame(x), re_form = NA), "covariance")
      expected <- to * c(mean(found$mean), sqrt(mean(found$covariance)))
      area <- curve_area(fit, 0, to)
      expect_equal(c(area$estimate, area$std.error), expected, tolerance = 1e-4)
    }
    narrow <- unlist(curve_area(fit, 3, 3.0001)[c("estimate", "lower", "upper")]) * 1e4
    point <- predict(fit, data.frame(x = 3), interval = "confidence", re.form = NA)
    expect_equal(unname(narrow), c(point), tolerance = 1e-3)
  }
})

test_that("areas take dates, transformed variables and subjects, and check their input", {
  d <- transform(trial(), day = as.Date("2024-01-01") + x)
  fit <- mixspline(y ~ trt * spl(x) + (1 | block), d)
  dated <- mixspline(y ~ trt * spl(day) + (1 | block), d)
  expect_equal(curve_area(dated, min(d$day), max(d$day)), curve_area(fit), tolerance = 1e-5)
  blocks <- curve_area(fit, by = "block", at = list(trt = "a"))
  expect_equal(diff(blocks$estimate), 7 * diff(ranef(fit)$block[[1L]]))
  logged <- mixspline(y ~ spl(log(x + 1)), d)
  expected <- integrate(function(x) predict(logged, data.frame(x)), 0, 7)$value
  expect_equal(curve_area(logged)$estimate, expected, tolerance = 1e-6)
  additive <- mixspline(y ~ block + trt + spl(x), d)
  expect_identical(nrow(curve_area(additive)), 15L)
  expect_identical(nrow(curve_area(additive, reference = "control")), 2L)
  expect_output(print(curve_area(additive, by = "trt")), "Averaged over block")
  refused <- function(call, text) expect_error(call, text, class = "mixspline_error")
  refused(curve_area(dated, 0, 7), "Date")
  refused(curve_area(fit, 1:2), "one value")
  refused(curve_area(fit, "a"), "`from`")
  refused(curve_area(fit, 0, Inf), "`to`")
  refused(curve_area(fit, reference = "c"), "control")
  refused(curve_area(logged, reference = "a"), "groups")
  refused(curve_area(mixspline(mpg ~ spl(wt) + spl(hp), mtcars)), "wrt")
})

test_that("each level is compared with a reference, in a band for those differences only", {
  fit <- mixspline(y ~ trt * spl(x) + (1 | block), trial())
  found <- curve_difference(fit, reference = "control")
  expect_identical(levels(found$contrast), c("a - control", "b - control"))
  all <- curve_difference(fit, "trt")
  same <- all[all$contrast == "control - a", ]
  expect_equal(found$estimate[found$contrast == "a - control"], -same$estimate)
  expect_lt(found$upper[[1L]] - found$lower[[1L]], same$upper[[1L]] - same$lower[[1L]])
  one <- curve_difference(fit, list(trt = "b"), reference = "a")
  expect_identical(levels(one$contrast), "b - a")
  expect_error(curve_difference(fit, reference = "c"), "control", class = "mixspline_error")
})

test_that("a hundred varieties are compared in all pairs at a given x", {
  d <- withr::with_seed(1L, data.frame(gen = gl(100L, 3L), x = runif(300L), y = rnorm(300L)))
  fit <- mixspline(y ~ gen + spl(x), d)
  found <- curve_difference(fit, "gen", interval = "confidence", at = list(x = 0.5))
  expect_equal(found$estimate[1:99], -unname(coef(fit)[2:100]))
  expect_identical(nrow(found), 4950L)
  expect_error(curve_difference(fit, "gen"), "reference", class = "mixspline_error_limit")
})

test_that("plots and differences average over blocks, as emmeans does", {
  withr::local_pdf(NULL)
  d <- trial()
  for (formula in c(
    y ~ trt * spl(x) + block, y ~ trt * spl(x) + trt * block, y ~ trt + block + spl(x)
  )) {
    fit <- mixspline(formula, d)
    means <- suppressMessages(emmeans::emmeans(fit, ~trt, at = list(x = 7)))
    view <- plot(fit, by = "trt")$x
    expect_identical(view$note, "Averaged over block")
    ends <- view$curve[view$curve$x == 7, c("fit", "lwr", "upr")]
    expect_equal(unname(as.matrix(ends)), emmeans_limits(means), tolerance = 1e-6)
    curve <- view$curve[view$curve$group == "a", ]
    points <- view$points[view$points$group == "a", ]
    left <- points$y - curve$fit[match(points$x, curve$x)]
    expect_equal(left, unname(residuals(fit)[d$trt == "a"]))
    found <- curve_difference(fit, "trt", interval = "confidence", at = list(x = 7))
    found <- unname(as.matrix(found[c("estimate", "lower", "upper")]))
    expect_equal(found, emmeans_limits(pairs(means)), tolerance = 1e-6)
  }
  held <- plot(fit, by = "trt", at = list(block = 2))$x$curve
  expect_equal(held$fit[[1L]], unname(predict(fit, data.frame(x = 0, trt = "control", block = 2))))
})

test_that("the test of a factor leaves free the slope that its curves share", {
  d <- withr::with_seed(5L, data.frame(g = gl(3L, 20L), x = runif(60L), e = rnorm(60L)))
  d <- transform(d, x = x + as.integer(g) / 2, h = gl(2L, 1L, 60L))
  d$y <- 2 * d$x + d$e / 3
  test <- function(formula, term) unlist(anova(mixspline(formula, d))[term, ])
  expect_equal(test(y ~ g + spl(x, by = g, lambda = Inf), "g"), test(y ~ g * x, "g"))
  expect_equal(test(y ~ g + g:h, "g"), test(y ~ g * h, "g"))
  found <- test(y ~ g + spl(x, by = g), "g")
  expect_true(found[["DenDF"]] > 20 && found[[4L]] > 0.05)
})

test_that("the test of a level is calibrated where the groups' x do not overlap", {
  for (curve in c(function(x) 2 * x^2, function(x) 4 * exp(-4 * x))) {
    p <- withr::with_seed(1L, replicate(60L, {
      d <- data.frame(g = gl(2L, 30L), x = c(runif(30L), 1 + runif(30L)))
      d$y <- curve(d$x) + rnorm(60L, sd = 0.3)
      term_tests(mixspline(y ~ g + spl(x, by = g), d))["g", "Pr(>F)"]
    }))
    expect_gt(ks.test(p, "punif")$p.value, 0.05)
  }
})

test_that("a factor that only shifts each group's curve is averaged over", {
  fit <- mixspline(y ~ block * trt + trt * spl(x), trial())
  means <- suppressMessages(emmeans::emmeans(fit, ~trt, at = list(x = 3)))
  found <- curve_difference(fit, interval = "confidence", at = list(x = 3))
  expected <- emmeans_limits(pairs(means))
  expect_equal(unname(as.matrix(found[c("estimate", "lower", "upper")])), expected)
  expect_identical(nrow(curve_area(fit)), 3L)
})

test_that("a curve without variance leaves the tests their degrees of freedom", {
  d <- withr::with_seed(2L, {
    x <- c(runif(40L, 0, 0.7), runif(40L, 0.3, 1))
    data.frame(g = gl(2L, 40L), x = x, y = sin(6 * x) + rnorm(80L, sd = 0.3))
  })
  fit <- mixspline(y ~ g * spl(x), d)
  expect_identical(fit$components$variance[[2L]], 0)
  without <- mixspline(y ~ g * x + spl(x), d)
  expect_equal(anova(fit)$`F value`, anova(without)$`F value`, tolerance = 0.1)
  expect_true(all(anova(fit)$DenDF > 60, summary(fit)$coefficients[, "df"] > 6))
  expect_lt(summary(fit)$curves["spl(x)", 3L], 1e-6)
  expect_null(summary(mixspline(y ~ spl(x, df = 5), d))$curves)
})

test_that("nested blocks are averaged within their sites, as emmeans does", {
  d <- transform(trial(), site = ifelse(block == 1, "north", "south"))
  fit <- mixspline(y ~ site / block + trt * spl(x), d)
  means <- suppressMessages(emmeans::emmeans(fit, ~trt, at = list(x = 3)))
  areas <- curve_area(fit, 3, 3.0001)[c("estimate", "lower", "upper")]
  expect_equal(1e4 * unname(as.matrix(areas)), emmeans_limits(means), tolerance = 1e-4)
})

test_that("the area under a mean of counts has limits that are transformed, as a mean's are", {
  d <- withr::with_seed(1L, data.frame(x = 1:40, n = rpois(40L, 0.5)))
  fit <- mixspline(n ~ spl(x), d, family = poisson)
  area <- curve_area(fit, 5, 5.001, type = "response")[c("estimate", "lower", "upper")]
  point <- predict(fit, 5, interval = "confidence", type = "response")
  expect_equal(1e3 * unname(unlist(area)), c(point), tolerance = 1e-3)
})

test_that("anova() and summary() test each curve as spline_test() does, without random numbers", {
  fit <- mixspline(circumference ~ Tree * spl(age), Orange)
  withr::local_seed(1L)
  seed <- .Random.seed
  curves <- attr(anova(fit), "curves")
  expect_identical(.Random.seed, seed)
  expect_identical(summary(fit)$curves, curves)
  fits <- list(`spl(age)` = update(fit, . ~ Tree * age + spl(age)), `Tree:spl(age)` = fit)
  for (term in names(fits)) {
    expected <- spline_test(fits[[term]], term, nsim = 1e5)
    expect_equal(curves[term, "RLRT"], unname(expected$statistic), tolerance = 1e-6)
    expect_lt(abs(curves[term, 3L] - expected$p.value), 0.002)
  }
  expect_output(print(anova(fit)), "Tree:spl(age)", fixed = TRUE)
  expect_output(print(summary(fit)), "RLRT")
  levels <- mixspline(y ~ g + spl(x, by = g), withr::with_seed(4L, {
    transform(data.frame(g = gl(3L, 20L), x = runif(60L)), y = x^2 + rnorm(60L, sd = 0.15))
  }))
  expected <- spline_test(levels, nsim = 999)$p.value
  expect_lt(abs(attr(anova(levels), "curves")[[3L]] - expected), 3 * sqrt(expected / 999) + 0.002)
})

test_that("the test that groups share a curve combines independent parts", {
  d <- expand.grid(x = 0:7, trt = c("control", "a", "b"), block = factor(1:5))
  d$y <- withr::with_seed(2L, sin(d$x / 2) * (1 + 0.4 * (d$trt == "a")) + rnorm(nrow(d), sd = 0.3))
  small <- mixspline(y ~ spl(x), d)
  large <- mixspline(y ~ trt * spl(x), d)
  # The groups have the same x, so no curve changes their contrasts.
  beside <- mixspline(y ~ trt * x + spl(x), d)
  squares <- anova(lm(y ~ factor(x) + trt + trt:x, d))[c("trt", "trt:x"), "Mean Sq"]
  parts <- c(
    pf(squares / sigma(beside)^2, 2, nrow(d) - beside$rank, lower.tail = FALSE),
    attr(anova(large), "curves")["trt:spl(x)", 3L]
  )
  statistic <- function(p) rowSums(pmax(log(0.15 / p), 0))
  table <- anova(large, small)
  expect_identical(rownames(table), c("small", "large"))
  expect_equal(table$Statistic[[2L]], statistic(rbind(parts))[[1L]], tolerance = 1e-4)
  draws <- statistic(withr::with_seed(1L, matrix(runif(3e6), ncol = 3L)))
  expect_equal(table[2L, ncol(table)], mean(draws >= table$Statistic[[2L]]), tolerance = 0.05)
  parallel <- anova(mixspline(y ~ trt + spl(x), d), large)
  expect_equal(parallel$Statistic[[2L]], statistic(rbind(parts[-1L]))[[1L]], tolerance = 1e-4)
  expect_match(attr(parallel, "heading")[[1L]], "parallel")
  expect_error(anova(small, update(large, . ~ . + block)), "groups", class = "mixspline_error")
  apart <- mixspline(y ~ trt + spl(x, by = trt), d)
  expect_error(anova(small, apart), "g * spl(x)", fixed = TRUE, class = "mixspline_error")
})

test_that("each panel of a comparison has every rival's curve for its own group", {
  d <- transform(as.data.frame(CO2), z = seq_along(conc) %% 5)
  fits <- list(
    full = mixspline(uptake ~ Type * spl(conc) + Treatment * spl(conc) + spl(z), d),
    levels = mixspline(uptake ~ Type + Treatment + spl(conc) + spl(z), d),
    type = mixspline(uptake ~ Type + spl(conc) + spl(z), d),
    plain = mixspline(uptake ~ spl(conc) + spl(z), d)
  )
  withr::local_pdf(NULL)
  view <- plot(do.call(compare_fits, fits))$conc
  expect_equal(nrow(view$points), nrow(d))
  for (name in names(fits)) {
    curve <- view$curve[startsWith(as.character(view$curve$group), name), ]
    expect_equal(nlevels(droplevels(curve$panel)), 4L)
    at <- data.frame(
      conc = curve$x, z = 2, Type = sub(",.*", "", curve$panel),
      Treatment = sub(".*, ", "", curve$panel)
    )
    expect_equal(curve$fit, unname(predict(fits[[name]], at)))
  }
})
