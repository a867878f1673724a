# The size of each test at 5%: the share of simulated true nulls that it rejects. The figures are
# in docs/tests.md. Exits 1 if a size is outside 3.5% to 6.5%.
#
#   Rscript bench/simulate-tests.R [case ...]      RUNS is the number of data sets (2000).

library(mixspline)

# A cubic spline drawn from its prior, orthogonal to lines, with about `df` degrees of freedom
# beside errors of variance one.
prior_curve <- function(x, df) {
  z <- as_mixed(x, natural_basis(sort(unique(x))), derivative_penalty(2))$Z
  mu <- svd(z, 0, 0)$d^2
  variance <- exp(uniroot(function(v) 2 + sum(1 / (1 + exp(-v) / mu)) - df, c(-40, 40))$root)
  function() drop(z %*% rnorm(ncol(z), sd = sqrt(variance)))
}

# Twelve subjects in three groups at eight times, with a fifth of the rows lost.
subjects <- local({
  set.seed(1)
  d <- expand.grid(x = 1:8, id = factor(1:12))
  d$g <- factor(as.integer(d$id) %% 3)
  d[sort(sample(96, 77)), ]
})
common <- prior_curve(subjects$x, 5)

# A response for `subjects`: a `curve`, their effects, and errors with correlation `phi`.
growth <- function(curve = common(), between = 1, phi = 0, sd = 1) {
  errors <- replicate(12, stats::filter(rnorm(8) * sqrt(1 - phi^2 * (1:8 > 1)), phi, "recursive"))
  own <- errors[cbind(subjects$x, as.integer(subjects$id))]
  cbind(subjects, y = curve + between * rnorm(12)[subjects$id] + sd * own)
}

line_test <- function(n, formula) {
  d <- data.frame(x = runif(n), y = rnorm(n))
  spline_test(mixspline(formula, d), nsim = 999)$p.value
}

last_p <- function(table) table[nrow(table), ncol(table)]
doses <- rep(1:10, 3)
response <- prior_curve(doses, 4)
fit_series <- function(formula, d) mixspline(formula, d, residual = ar1(~ x | id))

cases <- list(
  line_30 = function() line_test(30, y ~ spl(x)),
  line_300 = function() line_test(300, y ~ pspl(x, knots = 20)),
  line_beside_subjects = function() {
    spline_test(mixspline(y ~ spl(x) + (1 | id), growth(0)), nsim = 999)$p.value
  },
  line_with_ar1 = function() {
    spline_test(fit_series(y ~ spl(x), growth(0, 0, phi = 0.6)), nsim = 999)$p.value
  },
  group_curves = function() {
    spline_test(mixspline(y ~ g * spl(x) + (1 | id), growth()), "g:spl(x)", nsim = 999)$p.value
  },
  subject_effect = function() {
    spline_test(mixspline(y ~ spl(x) + (1 | id), growth(between = 0)), "id", nsim = 999)$p.value
  },
  correlated_slope = function() {
    spline_test(mixspline(y ~ x + (x | id), growth(0)), "id:x", nsim = 19)$p.value
  },
  covariate = function() {
    d <- data.frame(x = doses, z = rnorm(30) + sin(doses), y = response() + rnorm(30))
    anova(mixspline(y ~ z + spl(x), d))["z", "Pr(>F)"]
  },
  groups = function() anova(mixspline(y ~ g + spl(x) + (1 | id), growth()))["g", "Pr(>F)"],
  slopes = function() last_p(anova(mixspline(y ~ g * spl(x) + (1 | id), growth()))),
  slopes_with_ar1 = function() {
    last_p(anova(fit_series(y ~ g * x + spl(x), growth(between = 0, phi = 0.6))))
  },
  groups_with_variances = function() {
    d <- growth(between = 0, sd = as.integer(subjects$g))
    anova(mixspline(y ~ g + spl(x), d, residual = independent(~g)))["g", "Pr(>F)"]
  },
  autocorrelation = function() {
    d <- growth(between = 0)
    last_p(anova(mixspline(y ~ spl(x), d), fit_series(y ~ spl(x), d)))
  },
  lack_of_fit = function() {
    lack_of_fit(smoothing_spline(doses, response() + rnorm(30)), nsim = 19)$p.value
  }
)

chosen <- commandArgs(trailingOnly = TRUE)
runs <- as.integer(Sys.getenv("RUNS", "2000"))
sizes <- vapply(if (length(chosen) > 0) chosen else names(cases), function(name) {
  set.seed(1)
  size <- 100 * mean(replicate(runs, cases[[name]]()) <= 0.05)
  cat(sprintf("%-22s %4.1f%%\n", name, size))
  size
}, 0)
cat(sprintf("Standard error %.2f%%\n", 100 * sqrt(0.05 * 0.95 / runs)))
quit(status = as.integer(any(sizes < 3.5 | sizes > 6.5)))
