test_that("a linear model has the terms, matrices and diagnostics of lm()", {
  d <- transform(visits(), o = ordered(x %% 3), w = 1 + id %% 2)
  d$y[7] <- NA
  for (model in c(y ~ g * log(z) + o + offset(x), y ~ 0 + g + poly(z, 2))) {
    fit <- mixspline(model, d, weights = w, subset = g != "z", na.action = na.exclude)
    peer <- lm(model, d, weights = w, na.action = na.exclude)
    expect_identical(labels(terms(fit)), labels(terms(peer)))
    expect_equal(model.matrix(fit)[, ], model.matrix(peer)[, ])
    expect_identical(attr(model.matrix(fit), "assign"), attr(model.matrix(peer), "assign"))
    expect_equal(c(model.frame(fit)), c(model.frame(peer)), ignore_attr = TRUE)
    expect_identical(model.offset(model.frame(fit)), model.offset(model.frame(peer)))
    expect_equal(rstandard(fit), rstandard(peer))
    expect_equal(rstudent(fit), rstudent(peer))
    expect_equal(unname(cooks.distance(fit)), unname(cooks.distance(peer)))
    expect_equal(predict(fit, d[1:5, ], type = "terms"), predict(peer, d[1:5, ], type = "terms"))
    tests <- drop1(peer, test = "F")[-1, ]
    expect_identical(rownames(drop1(fit)), rownames(tests))
    expect_equal(drop1(fit)$`F value`, tests$`F value`)
  }
})

test_that("a curve is its unpenalised part in the model matrix, and cannot be dropped", {
  d <- visits()
  for (model in c(y ~ z + spl(x), y ~ z + g * pspl(x, diff = 3), y ~ z + lspl(x, harmonics(5)))) {
    fit <- mixspline(model, d)
    expect_identical(colnames(model.matrix(fit)), names(coef(fit)))
    expect_same(model.matrix(fit), model.matrix(terms(fit), d))
    expect_identical(rownames(drop1(fit)), "z")
  }
  expect_equal(drop1(fit, ~z)$`Pr(>F)`, anova(fit)["z", "Pr(>F)"])
  expect_refusal(drop1(fit, ~ lspl(x, harmonics(5))), "dropped alone")
})

test_that("each term's prediction moves with its own variable only", {
  d <- visits()
  d$y <- d$y + sin(2 * d$z)
  for (model in c(y ~ z + spl(x), y ~ pspl(z) + spl(x) + g + (1 | id))) {
    fit <- mixspline(model, d)
    terms <- predict(fit, type = "terms")
    expect_equal(rowSums(terms) + attr(terms, "constant"), fitted(fit))
    along <- predict(fit, transform(d, z = 2, g = "a"), re.form = NA)
    expect_equal(terms[, "spl(x)"], along - mean(along))
  }
  expect_same(terms[, "id"], ranef(fit)$id[d$id, 1])
  expect_refusal(predict(fit, type = "terms", deriv = 1), "no `deriv`")
})

test_that("standardised residuals under ar1() have the variance of dense algebra", {
  d <- visits()
  fit <- mixspline(y ~ z, d, residual = ar1(~ x | id))
  v <- sigma(fit)^2 * outer(d$id, d$id, "==") * fit$phi$estimate^abs(outer(d$x, d$x, "-"))
  x <- cbind(1, d$z)
  left <- diag(v - x %*% solve(crossprod(x, solve(v, x)), t(x)))
  expect_equal(rstandard(fit), residuals(fit) / sqrt(left))
})

test_that("glht() agrees with lm(), and has the degrees of freedom of a split plot", {
  d <- visits()
  compared <- function(fit) multcomp::glht(fit, multcomp::mcp(g = "Tukey"))
  ours <- compared(mixspline(y ~ z + g, d))
  theirs <- compared(lm(y ~ z + g, d))
  expect_equal(list(coef(ours), vcov(ours), ours$df), list(coef(theirs), vcov(theirs), theirs$df))
  oats <- transform(as.data.frame(nlme::Oats), g = Variety)
  expect_equal(compared(mixspline(yield ~ g + spl(nitro) + (1 | Block / g), oats))$df, 10)
  expect_refused(multcomp::glht(mixspline(y ~ 0 + (1 | g), d)), "no fixed effects")
})

test_that("`||`, `re.form` and VarCorr() mean what they mean in lme4", {
  model <- score ~ Machine + (1 + Machine || Worker)
  peer <- suppressMessages(suppressWarnings(lme4::lmer(model, nlme::Machines)))
  expect_same(logLik(mixspline(model, nlme::Machines)), logLik(peer), 1e-5)
  sleep <- lme4::sleepstudy
  for (model in c(Reaction ~ Days + (Days | Subject), Reaction ~ Days + (Days || Subject))) {
    fit <- mixspline(model, sleep)
    peer <- lme4::lmer(model, sleep)
    for (chosen in c(~0, ~ (1 | Subject), ~ (0 + Days | Subject), ~ (Days | Subject))) {
      expect_same(predict(fit, sleep, re.form = chosen), predict(peer, re.form = chosen), 1e-4)
    }
    expect_equal(as.data.frame(VarCorr(fit)), as.data.frame(VarCorr(peer)), tolerance = 1e-3)
  }
  expect_output(print(VarCorr(fit)), "Subject.1")
  expect_refusal(predict(fit, re.form = ~ (log(Days) | Subject)), "`log(Days)`")
  expect_refusal(predict(fit, re.form = ~Subject), "takes random terms")
})

test_that("part of a correlated term has the variance of its own effects", {
  fit <- mixspline(Reaction ~ Days + (Days | Subject), lme4::sleepstudy)
  new <- data.frame(Days = 7, Subject = "new")
  variance <- function(chosen) predict(fit, new, re.form = chosen, se.fit = TRUE)$se.fit^2
  own <- diag(VarCorr(fit)$Subject)
  expect_same(variance(~ (1 | Subject)) - variance(NA), own[[1]])
  expect_same(variance(~ (0 + Days | Subject)) - variance(NA), 49 * own[[2]])
})

test_that("no method ignores an argument", {
  fit <- mixspline(dist ~ spl(speed), cars)
  many <- mixspline(cbind(dist, sqrt(dist)) ~ spl(speed), cars)
  ode <- odespline(conc ~ time, Indometh, reactions(k = "blood ->"), series = ~Subject)
  methods <- c(
    coef, fixef, ranef, vcov, fitted, residuals, sigma, nobs, df.residual, logLik, hatvalues,
    weights, formula, model.frame, model.matrix, terms, drop1, rstandard, cooks.distance, VarCorr,
    predict, simulate, summary, print, confint, anova, update, generics::tidy, generics::glance,
    generics::augment
  )
  for (object in list(fit, many, ode)) {
    for (method in methods) expect_refusal(method(object, bogus = 1), "`bogus`")
  }
  expect_refusal(logLik(fit, REML = FALSE), "REML")
  expect_identical(logLik(fit, REML = TRUE), logLik(fit))
  expect_identical(as.formula(fit), formula(fit))
  expect_refusal(mixspline(dist ~ dist + spl(speed), cars), "`dist` is the response")
})

test_that("two distinct x give a line, and three a parabola at order three", {
  d <- subset(visits(), x < 3)
  line <- lm(y ~ x, d)
  new <- data.frame(x = c(0, 1.5, 4))
  for (model in c(
    y ~ spl(x), y ~ pspl(x), y ~ tpspl(x, degree = 1), y ~ spl(x, knots = 5),
    y ~ lspl(x, linear_operator(c(0, 0))), y ~ genspl(x, bspline_basis(0:3), difference_penalty())
  )) {
    fit <- mixspline(model, d)
    expect_equal(summary(fit)$coefficients[, -3], coef(summary(line)), tolerance = 1e-6)
    expect_equal(predict(fit, new, interval = "confidence"), predict(line, new, interval = "conf"))
  }
  expect_equal(coef(smoothing_spline(d$x, cbind(d$y, d$z)))[, 1], coef(line))
  expect_equal(coef(mixspline(y ~ g * spl(x), d)), coef(lm(y ~ g * x, d)))
  d <- subset(visits(), x < 4)
  expect_equal(coef(mixspline(y ~ spl(x, order = 3), d)), coef(lm(y ~ x + I(x^2), d)))
})

test_that("the name of a power is code that computes it", {
  d <- visits()
  d$`my x` <- d$x
  for (model in c(y ~ spl(x / z, order = 3), y ~ pspl(-x, diff = 3), y ~ spl(`my x`, order = 3))) {
    fit <- mixspline(model, d)
    power <- eval(str2lang(names(coef(fit))[[3]]), d)
    expect_same(power, eval(model[[3]][[2]], d)^2)
    expect_same(model.matrix(terms(fit), d), model.matrix(fit))
  }
})
