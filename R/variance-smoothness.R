# Lets the mean's smoothness vary where its noise spans powers of ten.
#
# One `lambda` allows the same curvature everywhere, in the units of the response. The quiet rows
# then choose it, the curve misses the others, and the variance function takes that misfit for
# noise, which gives those rows still less weight.

# The ratio of standard deviations, without the outer twentieths of the rows, that is worth a trial.
wide_noise <- 30

# The gain in restricted log-likelihood, at the same variances, that shows one `lambda` to be wrong.
clear_gain <- 10

# A trial costs many fits, so one that failed is repeated only once some standard deviation has
# changed by this factor against another.
new_noise <- 4

has_wide_noise <- function(logs) {
  diff(stats::quantile(logs, c(0.05, 0.95), names = FALSE)) > 2 * log(wide_noise)
}

# The model with every curve adaptive whose smoothness is left to REML, or NULL if it has none.
with_adaptive_curves <- function(parsed) {
  free <- vapply(parsed$curves, function(curve) {
    term <- curve$term
    inherits(term, c("spl_term", "pspl_term")) && is.null(curve[["surface"]]) &&
      !is_adaptive(term) && !has_given_smoothness(term)
  }, NA)
  for (i in which(free)) parsed$curves[[i]]$term$adaptive <- TRUE
  if (any(free)) parsed
}

# The `mean` for these `logs` of the variances, and the model, `parsed`, that it belongs to.
# Adaptive curves were last `tried` at those logarithms.
chosen_mean <- function(parsed, frame, method, logs, tried = NULL) {
  frame <- with_log_variances(frame, logs)
  mean <- solved_mean(parsed, frame, method)
  is_new <- is.null(tried) || diff(range(logs - tried)) > 2 * log(new_noise)
  freer <- if (is_new && !has_link(mean) && has_wide_noise(logs)) with_adaptive_curves(parsed)
  rival <- if (!is.null(freer)) solved_mean(freer, frame, method)
  if (isTRUE(rival$loglik > mean$loglik + clear_gain)) {
    return(list(mean = rival, parsed = freer))
  }
  list(mean = mean, parsed = parsed, tried = if (is.null(freer)) tried else logs)
}

# The same with equal variances. Where the response spans powers of ten those can make the mean pass
# through every row, and it then starts from errors in proportion to the response.
first_mean <- function(parsed, frame, method) {
  mean <- solved_mean(parsed, frame, method)
  logs <- if (mean$edf > nrow(frame) - 1) 2 * log(abs(as.double(frame[[1L]])))
  if (length(logs) > 0L && all(is.finite(logs)) && has_wide_noise(logs)) {
    return(chosen_mean(parsed, frame, method, logs - mean(logs)))
  }
  list(mean = mean, parsed = parsed)
}
