# A dispersion for each level of a grouping, under a family. Gaussian fits leave that to the solver.
#
# The `ratios` are to the first level, as there, and `errors` are those of each level's logarithm.

# The model with any `variance = ~ g` as a variance function.
with_level_dispersions <- function(parsed) {
  labels <- parsed$residual$variance
  if (length(labels) > 0L) {
    parsed$variance_function <- structure(list(labels = labels), class = "variance_levels")
    parsed$residual$variance <- NULL
    parsed$residual <- check_residual(parsed$residual)
  }
  parsed
}

#' @export
fit_variance.variance_levels <- function(variance, mean, scores) {
  builder <- list2env(list(frame = unclass(mean$model), groupings = list()))
  index <- variance_grouping(builder, variance$labels)
  variance$grouping <- builder$groupings[[index]]
  next_variance(variance, mean, scores)
}

#' @export
next_variance.variance_levels <- function(variance, mean, scores) {
  codes <- grouping_codes(variance$grouping, mean$model)
  sums <- unname(rowsum(cbind(scores$squares * exp(scores$logs), scores$counts), codes))
  means <- sums[, 1L] / sums[, 2L]
  empty <- which(sums[, 2L] < 0.01 | means < 1e-18 * max(means))
  if (length(empty) > 0L) {
    abort(
      "The mean passes through the level ", code(cell_names(variance$grouping)[[empty[[1L]]]]),
      " of ", code(variance$labels), ", which leaves it no dispersion. Merge it with another."
    )
  }
  variance$ratios <- means / means[[1L]]
  variance$errors <- sqrt(2 * squares_inflation(scores) / sums[, 2L])
  variance$logs <- log(variance$ratios)[codes]
  variance[c("count", "total")] <- list(length(means) - 1L, scores$total)
  variance
}

#' @export
log_variances.variance_levels <- function(fit, newdata, rows, uncertain = FALSE) {
  variance <- fit$variance_function
  frame <- newdata %||% fit$model
  if (!("(precision)" %in% names(frame))) frame <- new_frame(fit, newdata, variance$labels)
  frame <- frame_rows(frame, rows$complete)
  known <- stats::complete.cases(frame[variance$labels])
  at <- function(values) {
    found <- level_variances(fit, frame_rows(frame, which(known)), values, variance$grouping)
    replace(rep(NA_real_, length(known)), known, found)
  }
  list(mean = log(at(variance$ratios)), variance = at(variance$errors^2))
}

#' @export
with_variance_components.variance_levels <- function(variance, solution) {
  dispersions <- solution$sigma^2 * variance$ratios
  errors <- dispersions * variance$errors
  components <- with_component_rows(solution$components, list(
    term = paste0("Residual:", cell_names(variance$grouping)), variance = dispersions,
    std.error = errors, lambda = NA * errors, edf = NA * errors
  ))
  components$std.error[[length(components$term)]] <- errors[[1L]]
  replace(solution, "components", list(components))
}

#' @export
variance_coefficients.variance_levels <- function(fit) NULL

#' @export
variance_function_limits.variance_levels <- function(fit, level) {
  variance <- fit$variance_function
  limits <- lognormal_limits(fit$sigma^2 * variance$ratios, variance$errors, level)
  list(limits = limits, residual = limits[1L, ])
}

#' @export
describe_variance.variance_levels <- function(fit, number) {
  paste(spread_range(fit, number), "by", toString(fit$variance_function$labels))
}

#' @export
variance_keys.variance_levels <- function(fit) {
  list(interior = paste("variance by", fit$variance_function$labels))
}
