#' Predictions, derivatives and intervals
#'
#' @details
#' `se.fit` is the posterior standard error given the smoothing parameters. For [spl()] and
#' [lspl()] with a knot at every x it includes the variance of the process between and beyond the
#' knots. That process has `order - 1` derivatives, so the standard error of a higher one is `NA`.
#'
#' A level of a random grouping that the fit has not seen gets the population curve, with the
#' wider uncertainty of a new subject. An unseen level of a fixed factor is an error. A prediction
#' that depends on an aliased fixed effect is `NA`, with a warning.
#'
#' @param object A fit.
#' @param newdata A data frame, or a vector if the model has one variable. By default, the rows
#'   of the fit. Rows with missing values give `NA`.
#' @param deriv The order of the derivative of the whole mean.
#' @param se.fit Whether to return standard errors.
#' @param interval The kind of interval.
#' @param level Its coverage.
#' @param re.form `NULL` includes all `( | )` terms and `NA` none. A formula such as `~ (1 | site)`
#'   includes those of the groups that it names.
#' @param wrt The variable of the derivative, if the model has curves in several. For
#'   `spl(log(x))` the default is `"x"`, and `"log(x)"` may be given.
#' @param weights The precisions of new observations, for prediction intervals.
#' @param ... Must be empty, but for `type = "response"`.
#' @return As for [predict.lm()]: a vector; a matrix with columns `fit`, `lwr` and `upr` if there
#'   is an interval; or a list that also has `se.fit`, `df` and `residual.scale`.
#' @examples
#' fit <- mixspline(accel ~ spl(times), MASS::mcycle)
#' predict(fit, data.frame(times = c(15, 30)), interval = "confidence")
#' predict(fit, data.frame(times = 25), deriv = 1, se.fit = TRUE)
#' @export
predict.mixspline <- function(object, newdata = NULL, deriv = 0,
                              se.fit = FALSE, # nolint: object_name_linter.
                              interval = c("none", "confidence", "prediction", "simultaneous"),
                              level = 0.95,
                              re.form = NULL, # nolint: object_name_linter.
                              wrt = NULL, weights = NULL, ...) {
  check_fit(object, "object")
  if (!identical(list(...), list(type = "response"))) check_dots_empty("predict()", ...)
  deriv <- check_count(deriv, "deriv", min = 0L, max = 20L)
  interval <- check_choice(interval, "interval", c("none", "confidence", "prediction", "simultaneous"))
  check_level(level)
  if (interval == "prediction" && deriv > 0L) {
    abort("A derivative is not observed, so it has no prediction interval. Use \"confidence\".")
  }
  wants_spread <- check_flag(se.fit, "se.fit") || interval != "none"
  rows <- query_rows(object, newdata, deriv, wrt, re.form)
  result <- checked_posterior(object, rows, if (wants_spread) "variance" else "none")
  in_place <- function(values) {
    values <- in_rows(values, rows)
    if (is.null(newdata)) stats::napredict(object$na.action, values) else values
  }
  fit <- result$mean
  if (interval != "none") {
    noise <- if (interval == "prediction") noise_variance(object, newdata, weights, rows)
    width <- interval_width(object, rows, result, interval, level, noise)
    fit <- cbind(fit = fit, lwr = fit - width, upr = fit + width)
  }
  if (!se.fit) {
    return(in_place(fit))
  }
  list(
    fit = in_place(fit), se.fit = in_place(sqrt(result$variance)),
    df = stats::df.residual(object), residual.scale = object$sigma
  )
}

# Half the width of an interval about `result$mean`. `noise` is the variance of new observations.
interval_width <- function(fit, rows, result, interval, level, noise = NULL) {
  stats::qt((1 + level) / 2, max(stats::df.residual(fit), 1)) * sqrt(result$variance + (noise %||% 0))
}

checked_posterior <- function(fit, rows, spread) {
  if (length(rows$complete) == 0L) {
    return(list(mean = numeric(), variance = numeric()))
  }
  result <- posterior(fit, rows, spread)
  if (anyNA(result$mean)) {
    unknown <- is.na(result$mean)
    warn(
      "The data do not determine ", sum(unknown), " of the predictions, which are NA.",
      class = "inestimable"
    )
    result$mean[unknown] <- NA
    if (spread == "variance") result$variance[unknown] <- NA
  }
  if (anyNA(result$variance)) result$variance[is.na(result$variance)] <- NA
  result
}

# Spreads values for the complete rows over all rows, and names them.
in_rows <- function(values, rows) {
  if (length(rows$complete) < length(rows$names)) {
    values <- take_rows(values, match(seq_along(rows$names), rows$complete))
  }
  if (is.matrix(values)) rownames(values) <- rows$names else names(values) <- rows$names
  values
}

# The residual variance of each complete row.
noise_variance <- function(fit, newdata, weights, rows) {
  variance <- fit$sigma^2
  if (!is.null(fit$design$variance_group)) {
    grouping <- fit$design$groupings[[fit$design$variance_group]]
    frame <- if (is.null(newdata)) fit$model else new_frame(fit, newdata, grouping$labels)
    levels <- startsWith(fit$components$term, "Residual:")
    variance <- fit$components$variance[levels][grouping_codes(grouping, frame_rows(frame, rows$complete))]
  }
  weights <- check_weights(weights %||% (if (is.null(newdata)) fit$model[["(weights)"]]) %||% 1)
  if (!(length(weights) %in% c(1L, length(rows$names)))) {
    abort("`weights` must be one number, or one for each row.")
  }
  variance / if (length(weights) > 1L) weights[rows$complete] else weights
}
