# Field trials, and their models in dense algebra.

# Sites of `rows` by `cols` plots, in no order and with some lost, whose errors are separable.
simulated_field <- function(seed = 1, rows = 9, cols = 7, sites = 1, lost = 0.12, nugget = 0) {
  withr::local_seed(seed)
  d <- expand.grid(row = seq_len(rows), col = seq_len(cols), site = factor(LETTERS[seq_len(sites)]))
  d$gen <- factor(sprintf("g%02d", sample(rep_len(1:14, nrow(d)))))
  errors <- crossprod(chol(grid_correlation(d, c(0.75, 0.5))), stats::rnorm(nrow(d)))
  d$y <- 5 + stats::rnorm(14)[d$gen] + drop(errors) * as.integer(d$site) +
    stats::rnorm(nrow(d), sd = nugget)
  d[sample(nrow(d), round((1 - lost) * nrow(d))), ]
}

# `phi` has those along the rows and the columns, for all sites or for each.
grid_correlation <- function(d, phi) {
  phi <- matrix(phi, 2L, nlevels(d$site))[, d$site]
  phi[1, ]^abs(outer(d$row, d$row, "-")) * phi[2, ]^abs(outer(d$col, d$col, "-")) *
    outer(d$site, d$site, "==")
}

correlations_of <- function(fit) attr(variance_components(fit), "correlations")$correlation

same_level <- function(group) 1 * outer(group, group, "==")

# The maximum of `loglik` that a general optimiser finds from `start`.
dense_maximum <- function(loglik, start) {
  -stats::nlminb(start, function(p) -loglik(p), lower = -5, upper = 5)$objective
}

expect_dense <- function(fit, dense, tolerance = 1e-6) {
  expect_true(fit$converged)
  expect_equal(as.numeric(logLik(fit)), dense$loglik, tolerance = tolerance / abs(dense$loglik))
  expect_equal(unname(fitted(fit)), unname(dense$fitted), tolerance = tolerance)
  expect_equal(unname(predict(fit)), unname(dense$fitted), tolerance = tolerance)
  expect_equal(unname(hatvalues(fit)), unname(dense$leverages), tolerance = tolerance)
  expect_equal(fit$edf, sum(dense$leverages), tolerance = tolerance)
  expect_equal(unname(predict(fit, se.fit = TRUE)$se.fit^2), unname(dense$variance),
    tolerance = 10 * tolerance
  )
}
