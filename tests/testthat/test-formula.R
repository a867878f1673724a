plots <- function() {
  withr::local_seed(1)
  d <- data.frame(
    x = runif(80, 1, 5), z = rnorm(80), a = gl(3, 1, 80), b = sample(c("u", "v"), 80, TRUE),
    flag = runif(80) > 0.5, o = ordered(sample(4, 80, TRUE))
  )
  transform(d, y = sin(2 * d$x) + d$z + as.integer(d$a) + rnorm(80, sd = 0.3), twice = 2 * d$z)
}

test_that("fixed effects are coded, named and dropped as lm() does it", {
  d <- plots()
  formulas <- list(
    y ~ a * b * z, y ~ 0 + a + b, y ~ a:z, y ~ a / b, y ~ a:b, y ~ flag * poly(x, 2) + o,
    y ~ z + twice + x, y ~ x:z, y ~ 0 + x, y ~ a:b:x + offset(z), y ~ (a + b + x)^2 - a:b, y ~ .,
    log(y + 9) ~ C(a, sum) + splines::ns(x, 3)
  )
  for (formula in formulas) {
    fit <- mixspline(formula, d)
    peer <- lm(formula, d)
    expect_equal(coef(fit), coef(peer), info = deparse(formula))
    expect_equal(vcov(fit), vcov(peer), info = deparse(formula))
    expect_equal(predict(fit, d[3:9, ]), suppressWarnings(predict(peer, d[3:9, ])))
    expect_equal(as.numeric(logLik(fit)), as.numeric(logLik(peer, REML = TRUE)))
  }
})

test_that("a curve brings its unpenalised part in once", {
  d <- plots()
  names_of <- function(formula) names(coef(mixspline(formula, d)))
  expect_equal(names_of(y ~ x + spl(x) + pspl(x)), c("(Intercept)", "x"))
  expect_equal(names_of(y ~ b * spl(x, order = 3)), names(coef(lm(y ~ b * (x + I(x^2)), d))))
  expect_equal(names_of(y ~ spl(x, by = b)), names(coef(lm(y ~ b + b:x, d))))
  expect_equal(names_of(y ~ 0 + b + spl(x)), c("bu", "bv", "x"))
  expect_equal(fitted(mixspline(y ~ z:spl(x), d)), fitted(mixspline(y ~ spl(x, by = z), d)))
})

test_that("formulas without a meaning say what to write", {
  d <- plots()
  refused <- function(formula, pattern) {
    expect_error(mixspline(formula, d), pattern, class = "mixspline_error", fixed = TRUE)
  }
  refused(y ~ spl(x):pspl(x), "different variables")
  refused(y ~ spl(x) - x, "removes `x`")
  refused(y ~ 0 + spl(x), "removes the intercept")
  refused(y ~ a * spl(x) - a, "removes `a`")
  refused(y ~ log(spl(x)), "spl(log(x))")
  refused(y ~ z:(1 | a), "(1 | a:b)")
  refused(y ~ (1 | spl(x)), "not a random term")
  refused(y ~ spl(), "needs a variable")
  refused(y ~ spl(x, ordre = 3), "`ordre`")
  refused(y ~ spl(nowhere), "`nowhere`")
  refused(~ spl(x), "with a response")
  expect_error(mixspline(y ~ spl(x), d, wieghts = z), "`wieghts`", class = "mixspline_error")
})

test_that("random formulas either fit or are refused with our class", {
  withr::local_seed(1)
  d <- plots()[1:40, ]
  atoms <- expression(
    x, z, a, b, flag, 1, 0, y, log(x), poly(z, 2), offset(z), spl(x), pspl(z, knots = 5), spl(a),
    tpspl(x, by = b), spl(x, order = 1, by = z), spl(x, df = 3), "text", NULL, 2, I(), missing
  )
  grow <- function(depth) {
    if (depth == 0 || runif(1) < 0.2) {
      return(atoms[[sample(length(atoms), 1)]])
    }
    operator <- sample(c("+", "+", "+", "*", ":", "-", "/", "|", "||", "^", "%in%"), 1)
    call("(", call(operator, grow(depth - 1), grow(depth - 1)))
  }
  fitted_count <- 0
  for (i in 1:300) {
    formula <- eval(call("~", quote(y), grow(2)))
    fit <- tryCatch(suppressWarnings(mixspline(formula, d)), error = identity)
    if (inherits(fit, "error")) {
      expect_true(inherits(fit, "mixspline_error"), info = deparse1(formula))
      expect_false(inherits(fit, "mixspline_error_internal"), info = deparse1(formula))
    } else {
      expect_equal(predict(fit, d), fitted(fit), tolerance = 1e-6, info = deparse1(formula))
      fitted_count <- fitted_count + 1
    }
  }
  expect_gt(fitted_count, 50)
})

test_that("missing values, subsets and row names follow lm()", {
  d <- plots()
  row.names(d) <- paste0("plot", seq_len(80))
  d$x[c(2, 50)] <- NA
  d$y[7] <- NaN
  for (formula in c(y ~ spl(x), y ~ pspl(x) + (1 | a))) {
    fit <- mixspline(formula, d, subset = z > -1, na.action = na.exclude)
    clean <- mixspline(formula, na.omit(d[d$z > -1, ]))
    expect_named(fitted(fit), row.names(d)[d$z > -1])
    expect_equal(na.omit(residuals(fit)), residuals(clean), ignore_attr = TRUE)
    expect_equal(nobs(fit), nobs(clean))
    expect_equal(predict(fit), fitted(fit))
    expect_equal(unname(is.na(predict(fit, d))), is.na(d$x))
    expect_error(mixspline(formula, d, na.action = na.fail), "`x`", class = "mixspline_error")
  }
})

test_that("bad columns are named, with the entry at fault", {
  d <- plots()
  refused <- function(data, pattern, formula = y ~ pspl(x) + z, ...) {
    expect_error(mixspline(formula, data, ...), pattern, class = "mixspline_error")
  }
  commas <- function(values) chartr(".", ",", format(values, digits = 3))
  refused(transform(d, x = commas(x)), "`x`.*row 1 holds \"2,06\".*dec")
  refused(transform(d, z = commas(z)), "`z`.*row 1 holds.*dec")
  refused(transform(d, y = replace(y, 4, "100% {lost}")), "`y`.*row 4 holds \"100% \\{lost\\}\"")
  refused(transform(d, x = factor(x)), "`x`.*a factor")
  refused(transform(d, z = replace(z, 9, Inf)), "`z` is infinite in row 9")
  refused(transform(d, x = 1), "`x` has 1 distinct value")
  refused(d[0, ], "no rows")
  expect_error(mixspline(y ~ spl(x), d, weights = z), "`weights` is negative",
    class = "mixspline_error"
  )
  refused(transform(d, x = round(x)), "`x` is [0-9] twice in series `1`", residual = ar1(~ x | a))
})

test_that("a fit keeps only the variables that it uses", {
  make <- function() {
    ballast <- runif(1e6)
    power <- 2
    shrink <- function(x) x^(1 / power)
    list(mixspline(y ~ spl(shrink(x)), plots()), length(ballast))[[1]]
  }
  fit <- unserialize(serialize(make(), NULL))
  expect_lt(length(serialize(fit$formula, NULL)), 1e5)
  expect_equal(predict(fit, plots()), fitted(fit))
})
