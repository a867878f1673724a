# Fits random models with default arguments, on uniform, skewed, clustered, gapped and tied x. Each
# is compared with a knot at every x, with given lambdas, and with the models nested in it. Exits 1
# if one is out of bounds.
#
#   Rscript bench/simulate-defaults.R [seeds] [first seed]      from the project's root

library(mixspline)
source("tests/testthat/helper-defaults.R")

arguments <- as.integer(commandArgs(trailingOnly = TRUE))
settings <- replace(c(25, 1), seq_along(arguments), arguments)
seeds <- seq(settings[[2]], length.out = settings[[1]])

# Each model has as many rows as a knot at every x allows. 25 seeds cross every x with every signal.
rows <- c(
  alone = 1e5, blocks = 1e5, blocks = 3000, subjects = 1000, additive = 250, groups = 900,
  separate = 900, correlated = 600, random = 60
)

failed <- FALSE
for (i in seq_along(rows)) {
  errors <- vapply(seeds, function(seed) {
    default_errors(names(rows)[[i]], random_trial(seed, rows[[i]]))
  }, default_bounds)
  errors["loglik", ] <- abs(errors["loglik", ])
  beyond <- seeds[colSums(errors > default_bounds) > 0]
  worst <- paste(names(default_bounds), sprintf("%7.3f", pmax(apply(errors, 1, max), 0)))
  cat(sprintf("%-10s %6d rows:", names(rows)[[i]], rows[[i]]), worst, "\n")
  if (length(beyond) > 0) cat("  out of bounds at seeds", beyond, "\n")
  failed <- failed || length(beyond) > 0
}
quit(status = as.integer(failed))
