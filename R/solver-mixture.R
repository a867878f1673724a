# The spread of a mixture about a centre c: the sum of w (V + (m - c)(m - c)') over its members.

# The mean squared error about `centre` of weighted `members`, each with a `mean` and a `spread`.
mixture_spread <- function(members, weights, centre, spread) {
  total <- 0
  for (i in seq_along(members)) {
    shift <- members[[i]]$mean - centre
    shift <- if (is.matrix(members[[i]][[spread]])) tcrossprod(shift) else shift^2
    total <- total + weights[[i]] * (members[[i]][[spread]] + shift)
  }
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
