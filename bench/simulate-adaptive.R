# The error of adaptive curves over that of plain ones, the coverage of their 95% intervals and
# bands, and how often the test at 5% finds that the smoothness varies.
#
#   Rscript bench/simulate-adaptive.R [replicates]

library(mixspline)

replicates <- as.integer(c(commandArgs(trailingOnly = TRUE), 200)[[1]])
case <- function(n, sd, truth, draw = runif, most = Inf, band = 0) as.list(environment())
cases <- list(
  peak = case(300, 0.2, function(x) sin(2 * pi * x) / 2 + 2 * exp(-550 * (x - 0.5)^2), most = 0.6),
  broad_peak = case(200, 0.3, function(x) sin(8 * x - 4) + 2 * exp(-256 * (x - 0.5)^2)),
  chirp = case(400, 0.1, function(x) sin(4 / (x + 0.12)) * sqrt(x * (1 - x)), most = 0.6),
  step = case(200, 0.2, function(x) x > 0.4),
  sine = case(200, 0.3, function(x) sin(2 * pi * x), most = 1.15),
  short_sine = case(40, 0.3, function(x) sin(2 * pi * x), most = 1.15),
  saturating = case(200, 0.1, function(x) x / (x + 0.5), rlnorm, band = 0.88),
  skewed = case(300, 0.1, function(x) 1 - exp(-3 * x), function(n) rlnorm(n, 0, 1.5), band = 0.88),
  prior = case(200, 0.3, function(x) {
    approx(0:999 / 999, cumsum(cumsum(rnorm(1000))) / 1000, x)$y
  })
)

one <- function(case) {
  d <- data.frame(x = case$draw(case$n))
  truth <- case$truth(d$x)
  d$y <- truth + rnorm(case$n, sd = case$sd)
  fits <- list(plain = mixspline(y ~ spl(x), d), own = mixspline(y ~ spl(x, adaptive = TRUE), d))
  covers <- function(fit, interval) {
    limits <- predict(fit, interval = interval)
    limits[, "lwr"] < truth & truth < limits[, "upr"]
  }
  c(
    error = vapply(fits, function(fit) mean((fitted(fit) - truth)^2), 0),
    pointwise = mean(covers(fits$own, "confidence")),
    band = vapply(fits, function(fit) all(covers(fit, "simultaneous")), NA),
    rejected = anova(fits$plain, fits$own)[2, "Pr(>Chisq)"] < 0.05
  )
}

set.seed(1)
means <- t(vapply(cases, function(case) rowMeans(replicate(replicates, one(case))), numeric(6)))
table <- cbind(error = means[, "error.own"] / means[, "error.plain"], means[, -(1:2)])
print(round(table, 3))
bound <- function(name) vapply(cases, `[[`, 0, name)
quit(status = any(table[, "error"] > bound("most") | table[, "band.own"] < bound("band")))
