# Posteriors averaged over a mixture of smoothing parameters.

# The mean squared error about `centre` of weighted `members`, each with a `mean` and a `spread`.
mixture_spread <- function(members, weights, centre, spread) {
  total <- from_rust(rust_mixture_spread(list(
    weights = as.double(weights), centre = centre,
    means = lapply(members, `[[`, "mean"), spreads = lapply(members, `[[`, spread)
  )))
  dim(total) <- dim(members[[1L]][[spread]])
  total
}

# `members` are the posteriors at the estimate of lambda and then at those of the mixture.
with_average <- function(members, mixture, spread) {
  result <- members[[1L]]
  if (!is.null(mixture)) {
    result$averaged <- mixture_spread(members[-1L], mixture$weights, result$mean, spread)
    result$sigma2 <- sum(mixture$weights * vapply(members[-1L], `[[`, 0, "sigma2"))
    if (is.matrix(result$averaged)) {
      result$diagonals <- unlist(lapply(members[-1L], function(member) diag(member[[spread]])))
    }
  }
  result
}

unless_empty <- function(mixture) if (length(mixture$weights) > 0L) mixture
