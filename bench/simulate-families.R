# Under a family: the coverage of 95% intervals, the size of tests at 5%, and the error of Student's
# t beside outliers. The figures are in docs/families.md. Exits 1 if one is outside its limits.
#
#   Rscript bench/simulate-families.R [case ...]      RUNS is the number of data sets (2000).

library(mixspline)

curves <- list(
  line = function(x) 2 * x - 1,
  wave = function(x) sin(2 * pi * x),
  peak = function(x) 2 * exp(-60 * (x - 0.4)^2),
  ripple = function(x) 0.5 * sin(4 * pi * x)
)

# Each draws responses about a centred linear predictor: counts of mean one, binary data, and so on.
laws <- list(
  counts = list(family = poisson(), draw = function(eta) rpois(length(eta), exp(eta))),
  binary = list(family = binomial(), draw = function(eta) rbinom(length(eta), 1, plogis(eta))),
  overdispersed = list(
    family = negative_binomial(), draw = function(eta) rnbinom(length(eta), 2, mu = exp(eta))
  ),
  quasi = list(
    family = quasipoisson(), draw = function(eta) rnbinom(length(eta), exp(eta), mu = exp(eta))
  ),
  skewed = list(family = Gamma("log"), draw = function(eta) rgamma(length(eta), 2, 2 / exp(eta))),
  heavy = list(family = student_t(), draw = function(eta) eta + rt(length(eta), 3) / 2)
)

# 200 rows of 20 subjects in two groups.
sample_rows <- function(law, curve, between = 0) {
  d <- data.frame(x = runif(200), z = rnorm(200), id = gl(20, 10), g = gl(2, 100))
  d$eta <- curves[[curve]](d$x) + between * rnorm(20)[d$id]
  d$eta <- d$eta - if (law == "binary") mean(d$eta) else log(mean(exp(d$eta)))
  cbind(d, y = laws[[law]]$draw(d$eta))
}

fit <- function(formula, law, d) mixspline(formula, d, family = laws[[law]]$family)

covered <- function(law, curve, formula = y ~ spl(x), between = 0, interval = "confidence") {
  function() {
    d <- sample_rows(law, curve, between)
    band <- predict(fit(formula, law, d), interval = interval)
    inside <- band[, "lwr"] <= d$eta & d$eta <= band[, "upr"]
    if (interval == "confidence") mean(inside) else all(inside)
  }
}

rejected <- function(law, curve, formula, test, between = 0) {
  function() test(fit(formula, law, sample_rows(law, curve, between))) <= 0.05
}
ratio_test <- function(term) function(fit) spline_test(fit, term, nsim = 999)$p.value
wald_test <- function(term) function(fit) anova(fit)[term, "Pr(>F)"]

coverage <- sizes <- list()
for (law in names(laws)) {
  local({
    law <- law
    add <- function(cases) setNames(cases, paste(law, names(cases), sep = "_"))
    coverage <<- c(coverage, add(list(
      line = covered(law, "line"), wave = covered(law, "wave"),
      peak = covered(law, "peak"), ripple = covered(law, "ripple"),
      pspl = covered(law, "wave", y ~ pspl(x)),
      subjects = covered(law, "wave", y ~ spl(x) + (1 | id), 0.6),
      band = covered(law, "wave", interval = "simultaneous")
    )))
    sizes <<- c(sizes, add(list(
      test_line = rejected(law, "line", y ~ spl(x), ratio_test("spl(x)")),
      test_covariate = rejected(law, "wave", y ~ z + spl(x), wald_test("z")),
      test_groups = rejected(law, "wave", y ~ g + pspl(x) + (1 | id), wald_test("g"), 0.6),
      test_subjects = rejected(law, "wave", y ~ pspl(x) + (1 | id), ratio_test("id")),
      test_curves = rejected(law, "wave", y ~ g * pspl(x), ratio_test("g:pspl(x)"))
    )))
  })
}

# The squared errors of Student's t with a twentieth of the rows gross outliers, and of the
# Gaussian fit to the clean rows.
outliers <- function(curve, size, n = 200) {
  function() {
    x <- runif(n)
    truth <- curves[[curve]](x)
    clean <- truth + rnorm(n, sd = 0.3)
    dirty <- clean + 0.3 * size(n) * (seq_len(n) <= n / 20)
    error <- function(y, family) mean((fitted(smoothing_spline(x, y, family = family)) - truth)^2)
    c(error(dirty, student_t()), error(clean, gaussian()))
  }
}
errors <- list(
  outliers_wave = outliers("wave", function(n) sample(c(-10, 10), n, replace = TRUE)),
  outliers_peak = outliers("peak", function(n) runif(n, 10, 30)),
  outliers_huge = outliers("wave", function(n) 1e4),
  outliers_few_rows = outliers("wave", function(n) 20, n = 60)
)

runs <- as.integer(Sys.getenv("RUNS", "2000"))
chosen <- paste(commandArgs(trailingOnly = TRUE), collapse = "|")
report <- function(cases, runs, summary, limits) {
  vapply(grep(chosen, names(cases), value = TRUE), function(name) {
    set.seed(1)
    figure <- summary(replicate(runs, cases[[name]]()))
    cat(sprintf("%-28s %6.2f\n", name, figure))
    figure >= limits[[1L]] && figure <= limits[[2L]]
  }, NA)
}
percent <- function(values) 100 * mean(values)
# Under the other families the ripple is mostly lost in the noise, and has no goal.
lost <- grepl("ripple", names(coverage)) & !grepl("^(counts|binary)", names(coverage))
met <- c(
  report(coverage[!lost], runs / 4, percent, c(92, 100)),
  report(coverage[lost], runs / 4, percent, c(0, 100)),
  report(sizes, runs, percent, c(3.5, 6.5)),
  report(errors, runs / 4, function(errors) sum(errors[1L, ]) / sum(errors[2L, ]), c(0, 1.6))
)
quit(status = as.integer(!all(met)))
