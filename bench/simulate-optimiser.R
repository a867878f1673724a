# Compares the maximised REML log-likelihood with lme4's or nlme's, and with a dense evaluation
# at our own estimates, over seeded random designs. A design on which the peer fails is counted
# apart, and is no comparison.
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
    lead = if (is.finite(result$peer)) ours - result$peer else NA,
    dense = abs(ours - result$dense$loglik),
    zeros = sum(variance_components(result$fit)$variance == 0), converged = result$fit$converged
  )
}))

print(do.call(rbind, lapply(split(results, results$model), function(part) {
  data.frame(
    designs = nrow(part), with_zero_variance = sum(part$zeros > 0),
    peer_failed = sum(is.na(part$lead)), least_lead = min(part$lead, Inf, na.rm = TRUE),
    higher_maximum = sum(part$lead > 1e-3, na.rm = TRUE), dense_difference = max(part$dense)
  )
})), digits = 3)
behind <- !is.na(results$lead) & results$lead < -1e-5
failed <- results[behind | results$dense > 1e-6 | !results$converged, ]
if (nrow(failed) > 0) print(failed)
quit(status = as.integer(nrow(failed) > 0))
