test_that("a grouping gives one fit however it is stored", {
  d <- visits()
  model <- y ~ spl(x) + (1 | id)
  expected <- mixspline(model, d, residual = ar1(~ x | id))
  for (type in level_types) {
    e <- transform(d, id = type(id))
    fit <- mixspline(model, e, residual = ar1(~ x | id))
    withr::with_options(list(scipen = 999), withr::with_timezone("Asia/Tokyo", {
      expect_same(hatvalues(fit), hatvalues(expected), 1e-5)
      expect_same(predict(fit, e[c(1, 30), ]), fitted(expected)[c(1, 30)], 1e-5)
      expect_identical(nrow(ranef(fit)$id), 12L)
    }))
    expect_identical(nlevels(plot(fit, at = list(id = e$id[c(1, 30)]))$x$curve$group), 2L)
  }
})

test_that("a level is found by its value, in any type", {
  d <- visits()
  expected <- fitted(mixspline(y ~ spl(x) + (1 | id), d))[1]
  spellings <- list(100000L, 1e5, "100000", "1e+05", factor(1e5), factor(100000L))
  for (stored in list(d$id * 100000L, d$id * 1e5, factor(d$id * 1e5), paste0(d$id, "00000"))) {
    for (model in c(y ~ spl(x) + (1 | id), y ~ spl(x) + (1 | factor(id)))) {
      fit <- mixspline(model, transform(d, id = stored))
      for (id in spellings) expect_same(predict(fit, data.frame(x = 1, id = id)), expected)
    }
  }
  fit <- mixspline(y ~ spl(x) + (1 | factor(id)), transform(d, id = level_types$long(id)))
  expect_same(fitted(fit)[1], expected)
  fit <- mixspline(y ~ spl(x) + (1 | id), transform(d, id = level_types$hours(id)))
  elsewhere <- as.POSIXct("2020-10-25 05:00", tz = "Asia/Tokyo")
  expect_same(predict(fit, data.frame(x = 1, id = elsewhere)), expected)
  fit <- mixspline(y ~ spl(x) + (1 | id), transform(d, id = id * 0.1 * 3))
  expect_same(predict(fit, data.frame(x = 1, id = 0.3)), expected)
})

test_that("text that only resembles a level is a new one", {
  fit <- mixspline(y ~ spl(x) + (1 | id), transform(visits(), id = as.character(id)))
  new <- data.frame(x = 1, id = "01")
  expect_equal(predict(fit, new), predict(fit, new, re.form = NA))
})

test_that("series of an equation and compared curves are levels too", {
  d <- transform(as.data.frame(Indometh), id = as.integer(as.character(Subject)))
  fit_by <- function(d) odespline(conc ~ time, d, reactions(k = "blood ->"), series = ~id)
  expected <- fitted(fit_by(d))[c(1, 30)]
  for (type in level_types) {
    e <- transform(d, id = type(id))
    expect_same(predict(fit_by(e), e[c(1, 30), ]), expected, 1e-4)
  }
  d <- transform(visits(), dose = as.integer(g) * 100000L)
  fit <- mixspline(y ~ factor(dose) * spl(x), d)
  expect_same(
    curve_difference(fit, list(dose = c(2e5, 1e5)))$estimate,
    curve_difference(mixspline(y ~ g * spl(x), d), c("b", "a"))$estimate
  )
})

test_that("terms that read a whole column keep what they read", {
  d <- transform(visits(), when = as.POSIXct("2024-01-01", tz = "UTC") + 86400 * x)
  plain <- mixspline(y ~ spl(x), d)
  for (model in c(y ~ spl(x - mean(x)), y ~ spl(scale(x)), y ~ spl(I(x / max(x) - sd(x))))) {
    fit <- mixspline(model, d)
    expect_same(predict(fit, data.frame(x = 2.5)), predict(plain, 2.5), 1e-5)
    expect_same(predict(fit, deriv = 1), predict(plain, deriv = 1), 1e-5)
  }
  fit <- mixspline(y ~ spl(as.numeric(when - min(when))), d)
  expect_same(predict(fit, d[5, ]), fitted(plain)[5], 1e-5)
  expect_same(86400 * predict(fit, d[5, ], deriv = 1), predict(plain, 5, deriv = 1), 1e-5)
  fit <- mixspline(y ~ spl(x / k), c(d, k = 2))
  expect_same(predict(fit, d[5, ]), fitted(plain)[5], 1e-5)
  fit <- mixspline(y ~ as.numeric(g) + spl(x), d)
  expect_same(predict(fit, data.frame(x = 1, g = "b")), fitted(fit)[1])
})

test_that("a term that cannot keep it is refused by name", {
  d <- visits()
  capped <- function(z) pmin(z, stats::quantile(z, 0.98))
  for (term in c("rank(z)", "cumsum(z)", "ave(z, id)", "capped(z)", "cut(z, 3)", "d$z")) {
    fit <- mixspline(reformulate(c(term, "spl(x)"), "y"), d)
    expect_refusal(predict(fit, d[3:5, ]), term)
    expect_equal(predict(fit, model.frame(fit)[3:5, ]), fitted(fit)[3:5])
  }
  fit <- mixspline(y ~ spl(rank(z)), d)
  expect_equal(predict(fit, d), fitted(fit))
  expect_refusal(predict(fit, deriv = 1), "rank(z)")
  fit <- mixspline(d$y ~ spl(d$x))
  expect_refusal(predict(fit, transform(d, x = x + 3)), "d$x")
  expect_same(predict(fit, 3), fitted(fit)[3])
})

test_that("predictions for any of a fit's rows are its fitted values", {
  base <- visits()
  numbers <- list(
    identity, as.double, function(x) 1e6 + x / 7, level_types$date, level_types$difftime,
    function(x) as.POSIXct("2024-03-25", tz = "Europe/London") + 86400 * x
  )
  curves <- c(
    "spl(x)", "pspl(x)", "tpspl(x)", "g * spl(x)", "spl(x, by = g)", "spl(x, by = z)",
    "spl(x - min(x))", "spl(scale(as.numeric(x)))", "lspl(x, linear_operator(c(0, 0)))",
    "genspl(z, bspline_basis(0:6), difference_penalty())", "spl(z, period = 3)"
  )
  fixed <- c(
    "z", "g", "flag", "poly(w, 2)", "splines::ns(w - mean(w), 3)", "I(scale(w)^2)",
    "base::scale(w)", "I(w / max(w))", "I(w > median(w))", "factor(k)", "as.integer(g):w", "m",
    "cut(w, quantile(w), include.lowest = TRUE)", "offset(w - mean(w))", "interaction(flag, k)",
    "relevel(factor(flag), 'TRUE')", "factor(paste(g), labels = 3:1)"
  )
  random <- c(
    "(1 | id)", "(z | id)", "(1 + flag || id)", "(1 | g / id)", "(1 | factor(id))",
    "(pspl(z, knots = 5) | id)", "(1 | id) + (1 | k)"
  )
  pick <- function(choices, i) choices[[(i - 1) %% length(choices) + 1]]
  for (seed in 1:90) {
    set.seed(seed)
    d <- transform(base, w = rnorm(144), flag = runif(144) < 0.5, k = sample(3, 144, TRUE))
    d$m <- matrix(rnorm(288), 144)
    d[c("x", "id", "k")] <- Map(function(type, values) type(values), c(
      sample(numbers, 1), pick(level_types, seed), sample(level_types[-(10:11)], 1)
    ), d[c("x", "id", "k")])
    d$y[sample(144, 5)] <- NA
    d$both <- cbind(d$y, d$y + rnorm(144))
    terms <- c(pick(curves, seed), pick(fixed, seed), if (seed %% 5 > 0) pick(random, seed))
    if (grepl("interaction", terms[[2]])) d$k <- sample(3, 144, TRUE)
    fit <- mixspline(reformulate(terms, if (seed %% 4 == 0) "both" else "y"), d,
      subset = z > 1.2, weights = as.double(z < 4.9)
    )
    fitted <- as.matrix(fitted(fit))
    for (size in c(1, 2, 30)) {
      rows <- sample(rownames(fitted), size)
      expected <- as.vector(fitted[rows, ])
      expect_equal(
        as.vector(predict(fit, droplevels(d[rows, ]))) + 0 * expected, expected,
        tolerance = 1e-6, label = paste(seed, toString(terms))
      )
    }
  }
})
