# Random combinations of a family, a curve, other terms and a residual structure, crossed with every
# method. Each must give a result that meets the invariances, or a classed refusal.

# Each family, with a response for the linear predictor `eta`.
combined_families <- list(
  gaussian = list(quote(gaussian()), function(eta) rnorm(eta, 3 + eta, 0.3)),
  binomial = list(quote(binomial()), function(eta) rbinom(eta, 1, plogis(eta))),
  poisson = list(quote(poisson()), function(eta) rpois(eta, exp(1 + eta))),
  negative_binomial = list(quote(negative_binomial()), function(eta) {
    rnbinom(eta, size = 4, mu = exp(1 + eta))
  }),
  gamma = list(quote(Gamma("log")), function(eta) rgamma(eta, 6, exp(-eta))),
  log_gaussian = list(quote(gaussian("log")), function(eta) rnorm(eta, exp(1 + eta), 0.4)),
  quasipoisson = list(quote(quasipoisson()), function(eta) 2 * rpois(eta, exp(1 + eta))),
  quasibinomial = list(quote(quasibinomial()), function(eta) rbinom(eta, 8, plogis(eta)) / 8),
  student = list(quote(student_t()), function(eta) 3 + eta + 0.3 * rt(eta, 4))
)

combined_curves <- alist(
  spl(x), pspl(x), tpspl(x), lspl(x, linear_operator(c(0, 0))), spl(x, order = 3),
  genspl(x, bspline_basis(seq(min(x), max(x), length.out = 8)), derivative_penalty(2)),
  spl(x, adaptive = TRUE), pspl(x, shape = "increasing"), spl(x, shape = "concave"), g * spl(x),
  g + pspl(x, by = g), pspl(x, knots = 6):pspl(z, knots = 5) + g
)

combined_terms <- alist(
  1, g, spl(z, period = 1), (1 | id), (x | id), (pspl(x, knots = 5) | id), diag(0 + g | t),
  offset(z)
)

combined_residuals <- alist(
  NULL, ar1(~ t | id), ar1(~ t + id), ar1(~ t | id, nugget = TRUE), independent(~g),
  independent(~ spl(z)), independent(mean_power()), ar1(~ t | id, variance = ~ pspl(z))
)

combined_methods <- alist(
  print = capture.output(print(fit), summary(fit)),
  anova = anova(fit),
  simultaneous = predict(fit, d[1:20, ], interval = "simultaneous", type = "response"),
  prediction = predict(fit, d[1:5, ], interval = "prediction", type = "response"),
  slope = predict(fit, d[1:5, ], deriv = 1, wrt = "x", se.fit = TRUE),
  terms = predict(fit, d[1:5, ], type = "terms"),
  area = curve_area(fit, wrt = "x"),
  difference = curve_difference(fit, "g", wrt = "x"),
  turns = turning_points(fit, wrt = "x"),
  accessors = list(confint(fit), vcov(fit), ranef(fit), AIC(fit), variance_components(fit)),
  residuals = list(residuals(fit, "pearson"), rstandard(fit), cooks.distance(fit)),
  simulate = simulate(fit, 2),
  broom = list(generics::tidy(fit), generics::glance(fit), generics::augment(fit)),
  emmeans = summary(suppressMessages(emmeans::emmeans(fit, ~x, data = d))),
  compare = compare_fits(fit, plain = mixspline(y ~ x, d, family = eval(fit$call$family))),
  assumptions = check_assumptions(fit),
  plot = plot(fit, c("curves", "residuals"))
)

# Half of them are Gaussian, since only that family takes every residual structure.
random_combination <- function(seed) {
  withr::local_seed(seed)
  one_of <- function(choices) choices[[sample(length(choices), 1L)]]
  family <- if (seed %% 2L == 0L) combined_families$gaussian else one_of(combined_families[-1L])
  d <- data.frame(id = gl(12L, 12L), t = 1:12, x = round(runif(144L, 1, 9), 1L), z = runif(144L))
  d$g <- c("control", "low", "high")[as.integer(d$id) %% 3L + 1L]
  rise <- plogis(2 * (d$x - 4)) * nchar(d$g) / 3
  d$y <- family[[2L]](rise - 1 + sin(2 * pi * d$z) / 3 + rnorm(12L, sd = 0.3)[d$id])
  formula <- call("~", quote(y), call("+", one_of(combined_curves), one_of(combined_terms)))
  residual <- if (seed %% 4L != 1L) one_of(combined_residuals)
  call <- call("mixspline", formula, quote(d), residual = residual, family = family[[1L]])
  list(d = d, call = call)
}

# A line for each thing that goes wrong with the combination of this seed, and what was `refused`.
combination_faults <- function(seed) {
  case <- random_combination(seed)
  faults <- refused <- character()
  note <- function(...) faults <<- c(faults, paste(seed, deparse1(case$call), ...))
  attempt <- function(what, expr, d = case$d, fit = NULL) {
    refuse <- function(e) {
      refused[[what]] <<- conditionMessage(e)
      NULL
    }
    withCallingHandlers(
      tryCatch(eval(expr), mixspline_error_input = refuse, error = function(e) {
        note(what, "fails:", conditionMessage(e))
        NULL
      }),
      warning = function(w) {
        note(what, "warns:", conditionMessage(w))
        invokeRestart("muffleWarning")
      }
    )
  }
  fit <- attempt("the fit", case$call)
  if (is.null(fit)) {
    return(list(faults = faults, refused = refused))
  }
  withr::local_pdf(NULL)
  fit <- unserialize(serialize(fit, NULL))
  for (name in names(combined_methods)) {
    result <- attempt(name, combined_methods[[name]], fit = fit)
    if (is.matrix(result) && anyNA(result)) note(name, "has missing values")
  }
  untidy <- case$d
  untidy$x <- 1e5 + 1e3 * untidy$x
  untidy$g <- factor(untidy$g, c("low", "high", "control", "none"))
  untidy <- rbind(untidy[144:1, ], lost = transform(untidy[1L, ], y = NA))
  other <- attempt("the fit to untidy data", case$call, untidy)
  same <- function(what, values, tolerance) {
    gap <- max(abs(values[names(fitted(fit))] - fitted(fit))) / sd(case$d$y)
    if (!isTRUE(gap < tolerance)) note(what, "differs by", signif(gap, 2L))
  }
  # Default knots may differ, within a tenth of a standard error.
  same("the fit to untidy data", fitted(other), 0.02)
  if (!isTRUE(case$call$residual[[1L]] == "ar1")) {
    same("predict()", predict(fit, case$d, type = "response"), 1e-6)
  }
  list(faults = faults, refused = refused)
}
