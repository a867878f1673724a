# Coverage of the 95% intervals of odespline(), with default arguments but for those shown.
#
#   Rscript bench/simulate-kinetics.R [replicates]

suppressMessages(library(mixspline))
replicates <- as.integer(c(commandArgs(trailingOnly = TRUE), 400L)[[1L]])

decay <- reactions(k = "parent ->")
oral <- reactions(ka = "gut -> blood", ke = "blood ->")
metabolism <- reactions(ks = "parent ->", kf = "parent -> m1", km = "m1 ->")
days <- c(0, 1, 3, 7, 14, 28, 60, 90)
hours <- c(0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24)

bateman <- function(time, ka, ke) ka / (ka - ke) * (exp(-ke * time) - exp(-ka * time))
covers <- function(limits, truth) {
  setNames(limits[, 1L] <= truth & truth <= limits[, 2L], rownames(limits))
}
two_component <- function(mean) rnorm(length(mean), mean, sqrt(0.5^2 + (0.08 * mean)^2))

soils <- function(count, spread) {
  function() {
    d <- expand.grid(t = days, soil = seq_len(count))
    d$y <- rnorm(nrow(d), 100 * exp(-0.05 * exp(rnorm(count, 0, spread))[d$soil] * d$t), 3)
    covers(confint(odespline(y ~ t, d, decay, series = ~soil), "k"), 0.05)
  }
}

subjects <- function(count) {
  function() {
    each <- function(typical, sd) typical * exp(rnorm(count + 1L, sd = sd))
    d <- expand.grid(t = hours, id = seq_len(count + 1L))
    d$truth <- 4 * bateman(d$t, each(1.5, 0.4)[d$id], each(0.09, 0.25)[d$id]) /
      each(0.45, 0.2)[d$id]
    d$y <- rnorm(nrow(d), d$truth, 0.4)
    fit <- odespline(y ~ t, d[d$id <= count, ], oral, "blood / V",
      initial = c(gut = 4, blood = 0), series = ~id
    )
    band <- covers(predict(fit, d, interval = "confidence")[, -1L], d$truth)
    c(
      covers(confint(fit), c(1.5, 0.09, 0.45)),
      covers(confint(fit, list(AUC = ~ 4 / ke / V)), 4 / 0.0405),
      `own curve` = mean(band[d$id <= count]), `new subject` = mean(band[d$id > count])
    )
  }
}

studies <- list(
  "3 soils, spread 0.4" = soils(3L, 0.4),
  "6 soils, spread 0.4" = soils(6L, 0.4),
  "6 soils, no spread" = soils(6L, 0),
  "6 subjects" = subjects(6L),
  "20 subjects" = subjects(20L),
  "two-component errors, 16 rows" = function() {
    d <- data.frame(t = rep(days, 2L))
    d$y <- two_component(100 * exp(-0.05 * d$t))
    fit <- odespline(y ~ t, d, decay, residual = independent(mean_power(1, constant = TRUE)))
    covers(confint(fit), c(0.05, 100))
  },
  "two-component errors, with a metabolite" = function() {
    d <- expand.grid(t = rep(days, 2L), name = c("parent", "m1"))
    d$y <- two_component(
      100 * ifelse(d$name == "m1", 0.6 * bateman(d$t, 0.1, 0.01), exp(-0.1 * d$t))
    )
    fit <- odespline(y ~ t, d, metabolism, ~name,
      initial = c(m1 = 0), residual = independent(mean_power(1, constant = TRUE))
    )
    wanted <- list(
      DT50 = ~ log(2) / (ks + kf), `DT50 of m1` = ~ log(2) / km, fraction = ~ kf / (ks + kf)
    )
    covers(confint(fit, wanted), c(log(2) / c(0.1, 0.01), 0.6))
  },
  "log-normal errors, 10 rows" = function() {
    y <- 4 * bateman(hours, 1.5, 0.09) * exp(rnorm(10L, sd = 0.15))
    fit <- odespline(log(y) ~ hours, system = oral, observe = "blood", initial = c(blood = 0))
    covers(confint(fit), c(1.5, 0.09, 4))
  }
)

for (name in names(studies)) {
  set.seed(1)
  shares <- colMeans(do.call(rbind, replicate(replicates, studies[[name]](), simplify = FALSE)))
  cat(format(name, width = 40L), toString(sprintf("%s %.1f", names(shares), 100 * shares)), "\n")
}
