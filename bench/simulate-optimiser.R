# Compares the maximised REML log-likelihood with lme4's or nlme's, and with a dense evaluation
# at our own estimates, over seeded random designs.
#
#   Rscript bench/simulate-optimiser.R [designs] [first seed]      from the project's root

library(mixspline)
source("tests/testthat/helper-mixed.R")

arguments <- as.integer(commandArgs(trailingOnly = TRUE))
settings <- replace(c(240, 1), seq_along(arguments), arguments)
seeds <- seq(settings[[2]], length.out = settings[[1]])

results <- do.call(rbind, lapply(seeds, function(seed) {
  model <- names(growth_models)[[seed %% length(growth_models) + 1]]
  result <- growth_models[[model]](random_growth(seed))
  ours <- as.numeric(logLik(result$fit))
  data.frame(
    seed, model,
    lead = ours - result$peer, dense = abs(ours - result$dense$loglik),
    zeros = sum(variance_components(result$fit)$variance == 0), converged = result$fit$converged
  )
}))

print(do.call(rbind, lapply(split(results, results$model), function(part) {
  data.frame(
    designs = nrow(part), with_zero_variance = sum(part$zeros > 0), least_lead = min(part$lead),
    higher_maximum = sum(part$lead > 1e-3), dense_difference = max(part$dense)
  )
})), digits = 3)
failed <- results[results$lead < -1e-5 | results$dense > 1e-6 | !results$converged, ]
if (nrow(failed) > 0) print(failed)
quit(status = as.integer(nrow(failed) > 0))
