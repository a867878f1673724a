# Wald tests with the small-sample adjustment of Kenward and Roger (1997).

# The `estimates` of the fixed effects in well-conditioned coordinates, their `covariance`, its
# `adjusted` form, and its `slopes` along uncorrelated variance parameters of variance one. The
# slopes of a crowd of levels are `tcrossprod()` of their `slope_roots`.
# `to_reported` has a row for each coefficient that is `kept`, that is, not aliased.
# A solved `problem` with the same fixed effects may stand in for the fit.
kenward_roger <- function(fit, problem = NULL) {
  kept <- !is.na(fit$coefficients)
  if (!any(kept)) {
    none <- matrix(0, 0L, 0L)
    return(list(kept = kept, estimates = numeric(), adjusted = none, to_reported = none))
  }
  problem <- problem %||% fitted_mixed_problem(with_same_coefficients(fit))
  found <- call_mixed(rust_adjust_coefficients, problem)
  if (nrow(found$to_reported) != sum(kept)) {
    abort(
      "The fixed effects are too nearly collinear for tests. Use a curve of lower order.",
      class = "numerical"
    )
  }
  found[c("kept", "noiseless")] <- list(kept, fit$loglik == Inf)
  parts <- c(found[names(found) != "adjustment"], found$adjustment)
  steady <- with_known_curves(problem)
  if (!identical(steady$terms, problem$terms)) {
    delayedAssign("known", kenward_roger(fit, steady))
    parts$with_known_curves <- function() known
  }
  parts
}

# The expansion fails for a curve whose variance is near zero beside its error, if the hypothesis
# reaches beyond some group's data. That shows as fewer degrees of freedom than this, and than half
# of those with the curves' variances taken as known. Then they are so taken.
fewest_sound_df <- 6

has_collapsed <- function(df, steady) !(df >= pmin(fewest_sound_df, steady / 2)) & !is.na(steady)

# Any `lambda` marks a variance as known; its value comes from the problem's parameters.
with_known_curves <- function(problem) {
  problem$terms <- lapply(problem$terms, function(term) {
    if (!is_curve_term(term) || term$random || has_given_smoothness(term)) {
      return(term)
    }
    utils::modifyList(term, list(lambda = 1, lambdas = NULL))
  })
  problem
}

# Where the dispersion is known, an effect may depend on no estimated variance but for rounding.
infinite_if_vast <- function(df) replace(df, df > 1e10, Inf)

# The `std.error` and `df` of each coefficient that is not aliased.
adjusted_errors <- function(parts) {
  rows <- parts$to_reported
  form <- function(matrix) rowSums((rows %*% matrix) * rows)
  variance <- if (length(rows) > 0L) form(parts$covariance)
  uncertainty <- Reduce(`+`, lapply(parts$slopes, function(slope) (form(slope) / variance)^2))
  uncertainty <- uncertainty %||% numeric(length(variance))
  for (root in parts$slope_roots) {
    uncertainty <- uncertainty + (rowSums((rows %*% root)^2) / variance)^2
  }
  errors <- list(std.error = sqrt(form(parts$adjusted)), df = infinite_if_vast(2 / uncertainty))
  if (is.null(parts$with_known_curves) || isTRUE(all(errors$df >= fewest_sound_df))) {
    return(errors)
  }
  steady <- adjusted_errors(parts$with_known_curves())
  Map(ifelse, list(has_collapsed(errors$df, steady$df)), steady, errors) |>
    stats::setNames(names(errors))
}

# Tests that the combinations in `rows`, of the well-conditioned coefficients, are zero, in the
# model in which those in `given` are.
wald_test <- function(parts, rows, given = NULL) {
  test <- adjusted_test(parts, rows, given)
  if (is.null(parts$with_known_curves) || !isTRUE(test[[2L]] < fewest_sound_df)) {
    return(test)
  }
  steady <- adjusted_test(parts$with_known_curves(), rows, given)
  if (has_collapsed(test[[2L]], steady[[2L]])) steady else test
}

adjusted_test <- function(parts, rows, given) {
  count <- nrow(rows)
  if (count == 0L || parts$noiseless) {
    return(c(count, NA, NA, NA))
  }
  # A curve that interpolates leaves some combinations with no variance at all.
  rounding <- diag(1e-13 * diag(parts$covariance), ncol(rows))
  root <- chol(parts$covariance + rounding)
  # Only the span of the rows matters, and their size follows the units of the variables.
  stacked <- rbind(given, rows)
  stacked <- stacked / apply(abs(stacked), 1L, max)
  if (anyNA(stacked)) {
    abort("The coefficients are beyond double precision. Rescale the variables.", class = "limit")
  }
  whitened <- qr.Q(qr(tcrossprod(root, stacked), tol = 0))
  contrasts <- backsolve(root, whitened[, NROW(given) + seq_len(count), drop = FALSE])
  project <- function(matrix) crossprod(contrasts, matrix %*% contrasts)
  # The smaller product of a root with itself has the same trace and the same norm.
  slopes <- c(
    lapply(parts$slopes, project),
    lapply(parts$slope_roots, function(root) crossprod(crossprod(contrasts, root)))
  )
  reference <- f_reference(count,
    a1 = sum(vapply(slopes, function(slope) sum(diag(slope))^2, 0)),
    a2 = sum(vapply(slopes, function(slope) sum(slope^2), 0))
  )
  estimates <- crossprod(contrasts, parts$estimates)
  adjusted <- project(parts$adjusted + rounding)
  if (!all(is.finite(adjusted)) || rcond(adjusted) < .Machine$double.eps) {
    abort("The coefficients' covariance is singular to working precision.", class = "numerical")
  }
  wald <- sum(estimates * solve(adjusted, estimates))
  f <- reference$scale * wald / count
  c(count, infinite_if_vast(reference$df), f, stats::pf(f, count, reference$df, lower.tail = FALSE))
}

# The F distribution with the first two moments of the statistic, in the notation of the paper.
f_reference <- function(q, a1, a2) {
  # If the parameters change the covariance only by a multiple, the general formula reduces to
  # this, but passes through 0 / 0 at two and four degrees of freedom.
  simple <- list(df = 2 * q / a2, scale = 1)
  if (a1 > (1 - 1e-7) * q * a2) {
    return(simple)
  }
  b <- (a1 + 6 * a2) / (2 * q)
  g <- ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
  cb <- b * c(g, q - g, q + 2 - g) / (3 * q + 2 * (1 - g))
  rho <- ((1 - a2 / q) / (1 - cb[[2L]]))^2 * (1 + cb[[1L]]) / (1 - cb[[3L]]) / q
  df <- 4 + (q + 2) / (q * rho - 1)
  scale <- df * (1 - a2 / q) / (df - 2)
  # With very little information the moments do not exist, and matching them gives nonsense.
  if (isTRUE(df > 0 && scale > 0 && is.finite(scale))) list(df = df, scale = scale) else simple
}
