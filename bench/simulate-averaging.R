# Welham's design: is the average over difference orders better than any one order?
# docs/intervals.md has the results.
#
#   Rscript bench/simulate-averaging.R [data sets]

library(mixspline)

count <- as.integer(c(commandArgs(TRUE), 500L)[[1L]])
set.seed(6L)

# Stand-ins for her four functions, whose formulas were not published.
x <- seq(0, 1, length.out = 32L)
curves <- list(
  symmetric = sin(pi * x)^1.5, cycles = sin(6 * pi * x),
  spike = sin(8 * x - 4) + 2 * exp(-256 * (x - 0.5)^2),
  corner = ifelse(x < 1 / 3, 3 * x, exp(1 - 3 * x))
)
cells <- expand.grid(
  noise = c(0.5, 0.25, 0.1, 0.05), curve = names(curves), stringsAsFactors = FALSE
)

# Mean squared error as a percentage of the best fixed order's.
errors <- function(noise, curve) {
  truth <- curves[[curve]]
  y <- truth + matrix(rnorm(32L * count, sd = noise * diff(range(truth))), 32L)
  fits <- lapply(1:4, function(d) mixspline(y ~ pspl(x, diff = d, knots = 32), list(x = x, y = y)))
  average <- average_fits(fits)
  each <- vapply(fits, function(fit) colMeans((fitted(fit) - truth)^2), numeric(count))
  picked <- each[cbind(seq_len(count), max.col(t(average$weights), "first"))]
  all <- c(d = colMeans(each), pick = mean(picked), average = mean((fitted(average) - truth)^2))
  100 * all / min(colMeans(each))
}

time <- system.time(table <- t(mapply(errors, cells$noise, cells$curve)))
print(cbind(cells, round(table)), row.names = FALSE)
print(round(rbind(mean = colMeans(table), worst = apply(table, 2L, max)), 1L))
cat(nrow(cells) * count, "averages of four fits in", round(time[["elapsed"]], 1L), "seconds\n")
