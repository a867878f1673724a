# What tests and comparisons ask of a solver with a restricted likelihood: the same model on the
# mixed solver, and its neighbours fitted to the same data.

# The same fit on the mixed solver, on knots enough for its lambda unless `most` limits them.
as_mixed_fit <- function(fit, most = NULL) UseMethod("as_mixed_fit", fit$solver)

# The same without aliased effects, and with the very coefficients of the fit.
with_same_coefficients <- function(fit) UseMethod("with_same_coefficients", fit$solver)

# The same without aliased effects, for a caller that sets the variances itself.
unpenalised_fit <- function(fit) UseMethod("unpenalised_fit", fit$solver)

# The fit's `smoothing_mixture()`, for `as_mixed_fit()`.
as_mixed_mixture <- function(fit, mixture) UseMethod("as_mixed_mixture", fit$solver)

# The greatest restricted log-likelihood, with the tested smoothness estimated. `problem` is that
# model for the mixed solver.
maximum_loglik <- function(fit, problem) UseMethod("maximum_loglik", fit$solver)

# For the active rows, the whitened `residuals`, their `leverages` and the whitened constant
# `roots`, which may be NULL for ones; the `curves` of some `terms`; and some whitened `variables`.
whitened_rows <- function(fit, terms, variables) UseMethod("whitened_rows", fit$solver)

# The rest read only the `design`, `solver` and `model`, which may have several responses.
# `effects` is a list of further fixed columns.

# The design, with enough of each curve for the mixed solver to form the fixed effects.
as_mixed_design <- function(fit) UseMethod("as_mixed_design", fit$solver)

# The `loglik` and `rank` of the fixed effects alone, for `arbitrary_response()`.
refit_fixed <- function(fit, effects) UseMethod("refit_fixed", fit$solver)

# The `loglik` of each response by REML. For one response there are also the `rank` and
# `coefficients`, and their `covariance` if that is asked for.
refit_widened <- function(fit, effects, covariance) UseMethod("refit_widened", fit$solver)
