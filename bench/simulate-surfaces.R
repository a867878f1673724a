# The size of the test that two curves are enough, and the coverage of intervals on a surface.
#
#   Rscript bench/simulate-surfaces.R [replicates]

library(mixspline)

replicates <- as.integer(c(commandArgs(trailingOnly = TRUE), 1000)[[1]])
set.seed(1)
one <- function() {
  d <- data.frame(x = runif(150), z = runif(150))
  noise <- rnorm(150, sd = 0.3)
  d$y <- sin(5 * d$x) + d$z^2 + noise
  additive <- mixspline(y ~ pspl(x, knots = 7) + pspl(z, knots = 7), d)
  p <- anova(additive, mixspline(y ~ pspl(x, knots = 7) * pspl(z, knots = 7), d))[2, ]
  truth <- sin(5 * d$x + 3 * d$z)
  d$y <- truth + noise
  limits <- predict(mixspline(y ~ pspl(x):pspl(z), d), interval = "confidence")
  c(size = p[[ncol(p)]] < 0.05, coverage = mean(limits[, "lwr"] < truth & truth < limits[, "upr"]))
}
print(rowMeans(replicate(replicates, one())))
