# Simulations for differential equations: how often compare_fits() chooses the true system on the
# design of Prvan and Osborne, and how often the test of zero forcing rejects a true null at 5%.
#
#   Rscript bench/ode-study.R [replicates]

library(mixspline)

replicates <- as.integer(c(commandArgs(trailingOnly = TRUE), 500L)[[1L]])
pair <- reactions(k = "A -> C")
chain <- reactions(k1 = "A -> B", k2 = "B -> C")
oral <- reactions(ka = "A -> B", ke = "B ->")
curves <- list(
  two = function(t) 1 - exp(-0.7 * t),
  three = function(t) 1 - 2 * exp(-t) + exp(-2 * t)
)

noisy <- function(curve, time, sd) data.frame(time, y = curve(time) + rnorm(length(time), sd = sd))

report <- function(label, trial, count = replicates) {
  set.seed(1)
  share <- mean(replicate(count, trial()))
  error <- sqrt(share * (1 - share) / count)
  cat(sprintf("%-50s %5.1f%% (s.e. %.1f) of %d\n", label, 100 * share, 100 * error, count))
}

for (truth in names(curves)) {
  report(paste("The true system of", truth, "species is chosen"), function() {
    d <- noisy(curves[[truth]], seq(0, 5, 0.05), 0.1)
    table <- compare_fits(
      two = odespline(y ~ time, d, pair, "C", initial = c(A = 1, C = 0)),
      three = odespline(y ~ time, d, chain, "C", initial = c(A = 1, B = 0, C = 0))
    )
    table$model[[which.max(table$weight)]] == truth
  })
}

rejects <- function(fit) spline_test(fit, nsim = 199)$p.value <= 0.05
report("Zero forcing is rejected: one rate, 101 rows", count = 2L * replicates, function() {
  rejects(odespline(y ~ time, noisy(curves$two, seq(0, 5, 0.05), 0.1), pair, "C"))
})
report("Zero forcing is rejected: two rates, 11 rows", count = 2L * replicates, function() {
  time <- c(0, 0.25, 0.5, 1, 2, 4, 5, 7, 9, 12, 24)
  d <- noisy(function(t) exp(-0.1 * t) - exp(-1.5 * t), time, 0.05)
  rejects(odespline(y ~ time, d, oral, "B", initial = c(B = 0)))
})
