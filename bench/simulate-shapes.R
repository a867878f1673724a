# The error, coverage and width of curves with a shape, beside plain ones, and the size of its test.
#
#   Rscript bench/simulate-shapes.R [replicates] [case ...]

library(mixspline)

asked <- commandArgs(trailingOnly = TRUE)
replicates <- as.integer(c(asked, 1000)[[1]])
cases <- list(
  step = list(shape = "increasing", truth = function(x) plogis(30 * (x - 0.5))),
  hinge = list(shape = "increasing", truth = function(x) 6 * pmax(x - 0.5, 0)^2),
  flat = list(shape = "increasing", truth = function(x) 0 * x),
  convex = list(shape = "convex", truth = function(x) 6 * pmax(x - 0.5, 0)^2),
  concave = list(shape = "concave", truth = function(x) sinpi(x)),
  saturating = list(shape = c("increasing", "concave"), truth = function(x) 1 - exp(-8 * x))
)
grid <- data.frame(x = seq(0.01, 0.99, by = 0.02))

one <- function(case) {
  d <- data.frame(x = runif(200))
  d$y <- case$truth(d$x) + rnorm(200, sd = 0.2)
  fits <- list(mixspline(y ~ spl(x, shape = case$shape), d), mixspline(y ~ spl(x), d))
  limits <- lapply(fits, predict, grid, interval = "confidence")
  truth <- case$truth(grid$x)
  slope <- (case$truth(grid$x + 1e-6) - case$truth(grid$x - 1e-6)) / 2e-6
  covers <- function(limits, truth) limits[, "lwr"] <= truth & truth <= limits[, "upr"]
  cbind(
    curve = covers(limits[[1]], truth), plain = covers(limits[[2]], truth),
    slope = covers(predict(fits[[1]], grid, deriv = 1, interval = "confidence"), slope),
    band = all(covers(predict(fits[[1]], grid, interval = "simultaneous"), truth)),
    width = drop(limits[[1]] %*% c(0, -1, 1) / limits[[2]] %*% c(0, -1, 1)),
    error = (limits[[1]][, "fit"] - truth)^2, plain_error = (limits[[2]][, "fit"] - truth)^2,
    size = anova(fits[[1]], fits[[2]], nsim = 99)[2, "Pr(>Chisq)"] <= 0.05
  )
}

for (name in if (length(asked) > 1) asked[-1] else names(cases)) {
  set.seed(1)
  at <- rowMeans(replicate(replicates, one(cases[[name]])), dims = 2)
  means <- colMeans(at)
  figures <- c(
    means["curve"], worst = min(at[, "curve"]), plain_worst = min(at[, "plain"]),
    means[c("slope", "band", "width", "size")], error = means[["error"]] / means[["plain_error"]]
  )
  print(round(matrix(figures, 1, dimnames = list(name, names(figures))), 3))
}
