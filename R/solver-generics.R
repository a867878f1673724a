# What a solver does for a fit. Methods dispatch on `fit$solver`, so that everything users call
# is written once. A fit stores estimates only; each of these factorises again from `fit$model`.
#
# A default method serves every solver that fits a formula's design by REML.

# The rows to predict, in the solver's own form, with `names` for all rows of `newdata` and the
# indices of the `complete` ones. `newdata` NULL means the fit's own rows, and `evaluated` that it
# is already a model frame.
query_rows <- function(fit, newdata = NULL, deriv = 0L, wrt = NULL, re_form = NULL,
                       evaluated = FALSE) {
  UseMethod("query_rows", fit$solver)
}

# The `mean` of the complete rows, and their `variance` or `covariance` as `spread` asks.
# With a `mixture` from `smoothing_mixture()` there is also the `averaged` spread.
posterior <- function(fit, rows, spread = "none", mixture = NULL) {
  UseMethod("posterior", fit$solver)
}

# What stands for the posterior of the variance parameters, for queries that include the random
# `terms` and, if `observed`, the errors of new observations. NULL if the estimates alone will do.
#
# Given its `weights`, `posterior()` also returns the `averaged` spread, which is about the mean at
# the estimates, and the averaged residual variance `sigma2` of each level. With a covariance come
# the `diagonals` of the members' own, one after another. Variances that are error to the query give
# the `slopes` of the spread along uncorrelated parameters of variance one, and an `inflation`.
smoothing_mixture <- function(fit, terms = NULL, observed = FALSE) {
  UseMethod("smoothing_mixture", fit$solver)
}

# The same query, for some of its complete rows.
select_rows <- function(fit, rows, keep) UseMethod("select_rows", fit$solver)

# A query for each run of `size` rows, whose covariance over the `mixture` `posterior()` then has at
# once. NULL if the solver gains nothing by finding them together.
solved_blocks <- function(fit, rows, size, mixture) UseMethod("solved_blocks", fit$solver)

#' @export
solved_blocks.default <- function(fit, rows, size, mixture) NULL

# What tells the rows of a query apart.
row_coordinates <- function(fit, rows) UseMethod("row_coordinates", fit$solver)

# For the active rows.
leverages <- function(fit) UseMethod("leverages", fit$solver)

coefficient_covariance <- function(fit) UseMethod("coefficient_covariance", fit$solver)

# What multiplies the residual variance in each complete row, if the solver models that itself. A
# variance function gives it here for the fit's own rows, and by `log_variances()` for any.
relative_variance <- function(fit, newdata, rows) UseMethod("relative_variance", fit$solver)

#' @export
relative_variance.default <- function(fit, newdata, rows) {
  1 / (fit$model[["(precision)"]][rows$complete] %||% 1)
}

# For a `mean_model()`, what each row says of its own variance: the `products` of its residual with
# the same row of the inverse covariance times the residuals, the `squares` of the whitened
# residuals, and the `leverages`.
variance_scores <- function(fit) UseMethod("variance_scores", fit$solver)

# The solution for a `frame` with slightly other precisions, on the same knots. Those are smaller by
# a factor of about `level` squared.
reweighted <- function(fit, frame, level) UseMethod("reweighted", fit$solver)

# A matrix of new responses for the active rows, without any offset.
draw_responses <- function(fit, nsim, conditional) UseMethod("draw_responses", fit$solver)

# The scenes in which `turning_points()` searches.
turning_scenes <- function(fit, wrt, by, at, deriv) UseMethod("turning_scenes", fit$solver)

# For each term of the mean, the labels of the columns that it reads.
mean_products <- function(fit, re_form = NA) UseMethod("mean_products", fit$solver)

# For emmeans: the `pooled_posterior()` of the rows, with the `most` degrees of freedom.
grid_errors <- function(fit, rows) UseMethod("grid_errors", fit$solver)

# The `htest` of `spline_test()`.
zero_variance_test <- function(fit, term, nsim, bootstrap) {
  UseMethod("zero_variance_test", fit$solver)
}

# The `htest` of `lack_of_fit()`.
replicate_test <- function(fit, nsim) UseMethod("replicate_test", fit$solver)

# What `fit$loglik` is: "restricted" or "profile".
likelihood_kind <- function(fit) UseMethod("likelihood_kind", fit$solver)

#' @export
likelihood_kind.default <- function(fit) "restricted"

# Raises an error, which says what to use instead, if the function named `task` cannot take the fit.
check_supported <- function(fit, task) UseMethod("check_supported", fit$solver)

#' @export
check_supported.default <- function(fit, task) fit

convergence_warning <- function(fit) UseMethod("convergence_warning", fit$solver)

#' @export
convergence_warning.default <- function(fit) {
  if (isFALSE(fit[["variance_function"]]$settled)) {
    return(paste(
      "The mean and its variance function did not settle together, so the fit may not be the best.",
      "Give the variance fewer parameters, or the mean a `df`."
    ))
  }
  limiting <- fit$phi$term[which(abs(c(fit$phi$estimate, 0)) > 0.999)]
  if (length(limiting) > 0L) {
    return(paste0(
      "The search did not converge: ", code(limiting), " tends to 1, where the variance of the ",
      "errors has no finite estimate. Drop any nugget, share `phi`, or fit the trend as a curve."
    ))
  }
  paste(
    "The search for the variance parameters did not converge, so the fit may not be the best.",
    "A model with fewer random terms may help."
  )
}
