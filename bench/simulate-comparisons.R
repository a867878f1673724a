# Sizes and powers at 5% of the tests that compare groups, false turning points, and coverage beyond
# the data. docs/tests.md and docs/intervals.md have the results.
#
#   Rscript bench/simulate-comparisons.R [case ...]      RUNS is the number of data sets (1000).

library(mixspline)

# Groups of `n` rows, whose x are shifted by `shift` each. `change` is added to the last one's
# curve.
groups <- function(curve, n = 40, count = 2, shift = 0, change = function(x) 0) {
  d <- data.frame(g = gl(count, n), x = runif(count * n))
  d$x <- d$x + shift * (as.integer(d$g) - 1)
  cbind(d, y = curve(d$x) + (d$g == count) * change(d$x) + rnorm(count * n, sd = 0.3))
}

# Twelve subjects in three groups at eight times, with lines of their own and errors of AR(1).
subjects <- function(slopes = 0, phi = 0, change = function(x) 0) {
  d <- expand.grid(x = 0:7 / 7, id = factor(1:12))
  d$g <- factor(as.integer(d$id) %% 3)
  errors <- replicate(12, drop(rnorm(8) %*% chol(phi^abs(outer(1:8, 1:8, "-")))))
  own <- rnorm(12, sd = 0.3)[d$id] + rnorm(12, sd = slopes)[d$id] * d$x
  cbind(d, y = sin(4 * d$x) + (d$g == 0) * change(d$x) + own + 0.3 * c(errors))
}

square <- function(x) 2 * x^2
sine <- function(x) sin(2 * pi * x)

level_test <- function(...) {
  d <- groups(...)
  formulas <- c(by = y ~ g + spl(x, by = g), crossed = y ~ g * spl(x))
  vapply(formulas, function(formula) anova(mixspline(formula, d))["g", "Pr(>F)"] <= 0.05, NA)
}

shared_test <- function(d, small = y ~ spl(x), ...) {
  large <- mixspline(update(small, . ~ . + g * spl(x)), d, ...)
  separate <- anova(large)
  p <- c(separate[rownames(separate) != "x", "Pr(>F)"], attr(separate, "curves")[2, "Pr(>RLRT)"])
  joint <- anova(mixspline(small, d, ...), large)
  c(joint = joint[2, ncol(joint)] <= 0.05, Bonferroni = 3 * min(p) <= 0.05)
}

# Whether each of three ways finds that two straight lines are apart at one x.
contrast_test <- function(gap) {
  fit <- mixspline(y ~ g * spl(x), groups(identity, 20, change = function(x) gap))
  means <- suppressMessages(emmeans::emmeans(fit, ~g, at = list(x = 0.5)))
  found <- curve_difference(fit, "g", interval = "confidence", at = list(x = 0.5))
  c(emmeans = summary(pairs(means))$p.value <= 0.05, difference = found$lower * found$upper > 0)
}

sure_turn <- function(curve, n, sd) {
  x <- seq(0, 1, length.out = n)
  c(sure = any(!is.na(turning_points(smoothing_spline(x, curve(x) + rnorm(n, sd = sd)))$lower)))
}

# Integrated Brownian motion on [0, 1], and its value half as far again.
beyond <- function(n, size) {
  x <- seq(0, 1.5, length.out = 1.5 * n)
  truth <- size * cumsum(cumsum(rnorm(length(x)))) / n^1.5
  d <- data.frame(x = x, y = truth + rnorm(length(x), sd = 0.3))[x <= 1, ]
  formulas <- c(
    spl = y ~ spl(x), pspl = y ~ pspl(x), tpspl = y ~ tpspl(x), knots = y ~ spl(x, knots = 15)
  )
  vapply(formulas, function(formula) {
    band <- predict(mixspline(formula, d), 1.5, interval = "confidence")
    band[, "lwr"] <= truth[[length(x)]] && truth[[length(x)]] <= band[, "upr"]
  }, NA)
}

cases <- list(
  level = function() level_test(square),
  level_shifted = function() level_test(square, shift = 0.5),
  level_sine = function() level_test(sine, shift = 0.3),
  level_four = function() level_test(square, 15, 4, shift = 0.2),
  level_apart = function() level_test(square, shift = 1),
  level_apart_sine = function() level_test(sine, shift = 1),
  level_apart_decay = function() level_test(function(x) 4 * exp(-4 * x), shift = 1),
  level_gap = function() level_test(square, shift = 1.3),
  shared = function() shared_test(groups(square)),
  shared_shifted = function() shared_test(groups(sine, 20, 3, shift = 0.2)),
  shared_apart = function() shared_test(groups(square, shift = 1)),
  shared_subjects = function() shared_test(subjects(), y ~ spl(x) + (1 | id)),
  shared_slopes = function() shared_test(subjects(slopes = 0.5), y ~ spl(x) + (x | id)),
  shared_ar1 = function() {
    shared_test(subjects(phi = 0.6), y ~ spl(x) + (1 | id), residual = ar1(~ x | id))
  },
  power_level = function() shared_test(groups(square, change = function(x) 0.18)),
  power_bump = function() shared_test(groups(square, change = function(x) 0.3 * cos(2 * pi * x))),
  power_growth = function() shared_test(groups(square, change = function(x) 0.4 * x^3)),
  power_ramp = function() shared_test(groups(square, change = function(x) 0.32 * x)),
  power_peak = function() {
    shared_test(groups(square, change = function(x) 0.5 * exp(-60 * (x - 0.4)^2)))
  },
  power_subjects = function() {
    shared_test(subjects(change = function(x) 0.6 * x^2), y ~ spl(x) + (1 | id))
  },
  contrast_size = function() contrast_test(0),
  contrast_power = function() contrast_test(0.25),
  plateau_300 = function() sure_turn(function(x) plogis(20 * (x - 0.4)), 300, 0.05),
  plateau_30 = function() sure_turn(function(x) plogis(20 * (x - 0.4)), 30, 0.1),
  plateau_2000 = function() sure_turn(function(x) plogis(40 * (x - 0.3)), 2000, 0.05),
  plateau_corner = function() sure_turn(function(x) pmin(x / 0.3, 1), 300, 0.03),
  faint_peak = function() sure_turn(sine, 50, 0.4),
  beyond_100 = function() beyond(100, 20),
  beyond_1000 = function() beyond(1000, 50)
)

chosen <- commandArgs(trailingOnly = TRUE)
runs <- as.integer(Sys.getenv("RUNS", "1000"))
for (name in if (length(chosen) > 0) chosen else names(cases)) {
  set.seed(1)
  shares <- 100 * colMeans(do.call(rbind, replicate(runs, cases[[name]](), simplify = FALSE)))
  cat(sprintf("%-16s", name), sprintf("%s %.1f%% ", names(shares), shares), "\n")
}
