# Coverage of 95% intervals and bands where the residuals have parameters of their own, and of
# differences between treatments in several strata. docs/intervals.md has the results.
#
#   Rscript bench/simulate-residuals.R [case ...]      RUNS is the number of data sets (500).

library(mixspline)

# Percentages of points and of whole curves covered, and the interval's median width.
coverage <- function(fit, truth, ...) {
  inside <- function(band) band[, "lwr"] <= truth & truth <= band[, "upr"]
  band <- predict(fit, interval = "confidence", ...)
  c(
    100 * mean(inside(band)), 100 * all(inside(predict(fit, interval = "simultaneous", ...))),
    median(band[, "upr"] - band[, "lwr"])
  )
}

# Errors of unit variance whose correlation is `phi` to the power of the distance in `t`.
correlated <- function(t, phi) drop(rnorm(length(t)) %*% chol(phi^abs(outer(t, t, "-"))))

series <- function(t, phi, truth = sin(2 * pi * t / max(t)), formula = y ~ spl(t)) {
  d <- data.frame(t = t, y = truth + 0.5 * correlated(t, phi))
  coverage(mixspline(formula, d, residual = ar1(~t)), truth)
}

variances <- function(sd, rows, formula = y ~ g + spl(x)) {
  d <- data.frame(g = gl(length(sd), rows), x = runif(length(sd) * rows))
  truth <- sin(2 * pi * d$x)
  d$y <- truth + rnorm(nrow(d), sd = sd[d$g])
  coverage(mixspline(formula, d, residual = independent(~g)), truth)
}

subjects <- function(count, phi, formula) {
  d <- expand.grid(t = 1:12, id = factor(seq_len(count)))
  truth <- sin(1:12 / 2)
  d$y <- truth + rnorm(count, sd = 0.5)[d$id] + 0.5 * c(replicate(count, correlated(1:12, phi)))
  fit <- mixspline(formula, d, residual = if (phi != 0) ar1(~ t | id))
  coverage(fit, truth, newdata = data.frame(t = 1:12), re.form = NA)
}

# Three treatments on whole plots that are each measured six times. No two differ.
split_plot <- function(blocks, between) {
  d <- expand.grid(x = 1:6, trt = factor(1:3), block = factor(seq_len(blocks)))
  plots <- rep(rnorm(3 * blocks, sd = between), each = 6)
  d$y <- log(d$x) + rnorm(blocks)[d$block] + plots + rnorm(nrow(d), sd = 0.5)
  fit <- mixspline(y ~ trt * spl(x) + (1 | block / trt), d)
  pointwise <- curve_difference(fit, "trt", interval = "confidence", at = list(x = 1:6))
  covers <- function(table) table$lower <= 0 & 0 <= table$upper
  c(
    100 * mean(covers(pointwise)), 100 * all(covers(curve_difference(fit, list(trt = 1:2)))),
    median(pointwise$upper - pointwise$lower)
  )
}

cases <- list(
  ar1_50 = function() series(1:50, 0.8),
  ar1_30 = function() series(1:30, 0.6),
  ar1_200 = function() series(1:200, 0.9),
  ar1_line = function() series(1:50, 0.8, truth = 1:50 / 25),
  ar1_absent = function() series(1:50, 0),
  ar1_uneven = function() series(sort(runif(60, 0, 60)), 0.7, formula = y ~ pspl(t)),
  ar1_subjects = function() subjects(4, 0.7, y ~ spl(t) + (1 | id)),
  four_variances = function() variances(rep(0.5, 4), 6),
  four_unequal = function() variances(c(0.2, 0.4, 0.6, 1), 6),
  two_variances = function() variances(c(0.1, 1), 10),
  eight_variances = function() variances(rep(c(0.3, 0.6), 4), 4, y ~ spl(x)),
  three_subjects = function() subjects(3, 0, y ~ spl(t) + (1 | id)),
  random_curves = function() subjects(6, 0, y ~ spl(t) + (spl(t) | id)),
  split_plot = function() split_plot(3, 1),
  split_plot_small = function() split_plot(3, 0.1)
)

chosen <- commandArgs(trailingOnly = TRUE)
runs <- as.integer(Sys.getenv("RUNS", "500"))
cat(sprintf("%-18s %9s %12s %8s %8s\n", "", "pointwise", "simultaneous", "width", "widest"))
for (name in if (length(chosen) > 0) chosen else names(cases)) {
  set.seed(1)
  found <- replicate(runs, suppressWarnings(cases[[name]]()))
  cat(sprintf(
    "%-18s %9.1f %12.1f %8.2f %8.3g\n", name, mean(found[1, ]), mean(found[2, ]),
    median(found[3, ]), max(found[3, ])
  ))
}
