#' Lack of fit against pure error
#'
#' Where rows share the values of all predictors, their scatter estimates the error variance
#' whatever the true curve is. This test asks whether the means of those replicates lie further
#' from the fit than that pure error explains, as they do when a curve smooths real detail away.
#'
#' The statistic is the mean square of the replicates' mean residuals, on their number less the
#' effective degrees of freedom, over the mean square of pure error. With no penalty or random
#' effect it has the classical F distribution. Otherwise the p-value comes from a parametric
#' bootstrap that draws new curves and chooses their smoothness again, unless there are over 200
#' degrees of freedom for lack of fit, where F is close.
#'
#' A curve with a knot at every x can follow any means, so REML takes up much of what a stiffer
#' curve would miss. The test has most power against few knots or a given smoothness.
#'
#' Rows are weighted by any fitted `variance`, which is taken as known. Under a [family][families]
#' with a dispersion, the test is that of the working residuals. Both are approximate.
#'
#' @section Differential equations:
#' For an [odespline()] the test is of the equation alone, since forcing would take up any misfit.
#' Replicates share their series, time and species. They are weighted by the fit's model for the
#' errors, and the p-value is from the F distribution.
#'
#' The result, like that of `summary()`, also has the `error_levels` of the FOCUS guidance on
#' degradation kinetics, which need no replicates. An error level is the least standard deviation,
#' in per cent of the mean observation, at which the means of the replicates pass a chi-squared test
#' at 5%. Rows that only restate an initial zero are left out. Each species is charged for the
#' parameters that it needs beyond those of its precursors.
#'
#' @param fit A fit with independent errors, or any [odespline()]. Weights are allowed.
#' @param nsim The number of bootstrap draws, 999 by default. `set.seed()` makes them reproducible.
#' @return An `htest`.
#' @seealso [spline_test()], [anova.mixspline()].
#' @examples
#' set.seed(1)
#' lack_of_fit(mixspline(accel ~ spl(times, df = 5), MASS::mcycle), nsim = 199)
#' lack_of_fit(mixspline(accel ~ spl(times), MASS::mcycle), nsim = 199)
#' @export
lack_of_fit <- function(fit, nsim = NULL) {
  replicate_test(check_supported(check_fit(fit), "lack_of_fit"), nsim)
}

#' @export
replicate_test.default <- function(fit, nsim) {
  nsim <- check_nsim(nsim)
  error <- checked_pure_error(fit)
  df <- c(df1 = max(error$count - fit$edf, 0), df2 = error$df)
  name <- "Lack-of-fit test against pure error"
  keys <- variance_parameters(fit)
  linear <- length(keys$variances) == 0L && fit$edf - fit$rank < 1e-6
  exact <- linear && !has_error_structure(fit) && !has_family(fit)
  test <- if (linear || df[[1L]] > 200) {
    list(
      p.value = stats::pf(error$statistic, df[[1L]], df[[2L]], lower.tail = FALSE),
      method = paste0(name, if (exact) " (exact F)" else " (approximate F)")
    )
  } else {
    simulated_test(error$statistic, "parametric bootstrap", name = name, function(seed) {
      problem <- fitted_mixed_problem(as_mixed_fit(fit))
      bootstrap_sample(problem, list(kind = "lack_of_fit", replicates = error, seed = seed), nsim)
    })
  }
  structure(class = "htest", list(
    statistic = c(F = error$statistic), parameter = df, p.value = test$p.value,
    method = test$method, data.name = deparse1(fit$formula)
  ))
}

checked_pure_error <- function(fit) {
  if (isTRUE(fit$design$residual$correlated) || !has_dispersion(fit)) {
    abort(
      "Pure error needs independent errors whose variance is estimated. Add a term such as ",
      "`(1 | x)` and test it with `spline_test()`."
    )
  }
  error <- pure_error(fit)
  predictors <- code(predictor_labels(fit$design))
  if (error$df == 0) {
    abort("There is no pure error: no two rows have the same ", predictors, ".")
  }
  if (error$count <= fit$rank) {
    abort("The fit has a fixed effect for each value of ", predictors, ", so it cannot lack fit.")
  }
  if (fit$loglik == Inf || error$squares == 0) {
    abort("The pure error is zero: rows with the same ", predictors, " have the same response.")
  }
  error
}

# Rows that differ only in their variance are still replicates.
predictor_labels <- function(design) {
  noise <- c(design$residual$variance, design[["variance_labels"]])
  if (length(noise) > 0L) noise <- setdiff(noise, needed_labels(design, TRUE))
  setdiff(names(design$expressions)[-1L], c(design$offsets, noise))
}

# For the active rows. Under a family both are those of its working model.
replicate_weights <- function(fit) {
  if (!has_error_structure(fit) && !has_family(fit)) {
    return(active_frame(fit$model)[["(weights)"]])
  }
  (fit$sigma / active_values(fit, residual_sd(fit)))^2
}

replicate_residuals <- function(fit) {
  rows <- active_places(fit$model)
  if (!has_family(fit)) {
    return(fit_residuals(fit, "response")[rows])
  }
  fit$working$y - (fit$linear.predictors - (frame_offset(fit$design, fit$model) %||% 0))[rows]
}

# The `cells` of rows with the same predictors and their `count`, the `squares` and `df` of pure
# error, and the F `statistic`.
pure_error <- function(fit, weights = replicate_weights(fit), edf = fit$edf) {
  frame <- active_frame(fit$model)
  columns <- lapply(predictor_labels(fit$design), replicated_values, fit = fit, frame = frame)
  cells <- distinct_rows(columns, nrow(frame))
  replicates <- list(cells = cells, count = max(cells), weights = weights)
  residuals <- replicate_residuals(fit)
  found <- from_rust(rust_pure_error(c(replicates, list(residuals = residuals, edf = edf))))
  c(replicates, found, list(df = nrow(frame) - replicates$count))
}

# `poly()` gives equal x values that differ by rounding, so a matrix is known by its one input.
replicated_values <- function(fit, frame, label) {
  inputs <- intersect(all.vars(fit$design$expressions[[label]]), names(frame))
  frame[[if (is.matrix(frame[[label]]) && length(inputs) == 1L) inputs else label]]
}
