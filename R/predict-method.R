#' Predictions, derivatives and intervals
#'
#' @details
#' `se.fit` is the posterior standard error given the smoothing parameters. For [spl()] and
#' [lspl()] with a knot at every x it includes the variance of the process between the knots. That
#' process has only `order - 1` derivatives. For a higher one, such as the second of a cubic spline,
#' standard errors and intervals are those of the same model with two knots for each effective
#' degree of freedom, and at least 12: they describe the derivative at the resolution of the fit.
#' Beyond its knots every curve varies as the process that its penalty describes. If the estimate of
#' `phi` has run to one, which leaves the level of the curve unknown, `se.fit` is averaged over the
#' parameters as intervals are.
#'
#' Intervals also allow for the uncertainty in estimated smoothing parameters, variances and
#' correlations, so they are mostly wider than `se.fit` implies, above all where a curve was
#' estimated as a straight line or as an interpolant. They use the mean squared error of the
#' prediction under the posterior of those parameters. A `lambda` or `df` that was given is taken as
#' known. Random terms that `re.form` leaves out give Satterthwaite's degrees of freedom, so a mean
#' over five subjects has about four. Fixed effects alone have the intervals of Kenward and Roger.
#' Plots, [curve_difference()], [curve_area()] and [emmeans][mixspline-emmeans] all use these.
#'
#' A `"simultaneous"` band covers the mean at all the rows of `newdata` at once, with at least the
#' probability `level`. It uses no random numbers. It is tight for rows along a curve, and errs on
#' the wide side for rows scattered over several variables.
#'
#' A level of a random grouping that the fit has not seen gets the population curve, with the
#' wider uncertainty of a new subject. An unseen level of a fixed factor is an error. So is one
#' that had only weights of zero, whose own rows have `NA` for their fitted values. A prediction
#' that depends on an aliased fixed effect is `NA`, with a warning.
#'
#' Levels are matched by value, so an id may be an integer, a double or text. A term that reads a
#' whole column, such as `spl(x - mean(x))`, `scale(z)` or `poly(z, 2)`, keeps what it read in the
#' fit. One that cannot, such as `rank(z)` or `d$x`, is refused for new data, unless they have a
#' column of that very name.
#'
#' @param object A fit.
#' @param newdata A data frame, or a vector if the model has one variable. By default, the rows
#'   of the fit. Rows with missing values give `NA`.
#' @param deriv The order of the derivative of the whole mean.
#' @param se.fit Whether to return standard errors.
#' @param interval The kind of interval.
#' @param level Its coverage.
#' @param re.form `NULL` includes all `( | )` terms and `NA` none. A formula such as `~ (1 | site)`
#'   includes the effects that it names and no others, as in lme4.
#' @param wrt The variable of the derivative, if the model has curves in several. For
#'   `spl(log(x))` the default is `"x"`, and `"log(x)"` may be given.
#' @param weights The precisions of new observations, for prediction intervals and `type = "sd"`.
#' @param type `"link"` and `"response"` give the mean on those scales, which differ only under a
#'   [family][families]. `"terms"` gives a matrix of what each term of the formula adds on the
#'   first, as for [predict.glm()]. A curve's column has its unpenalised part, unless that is also
#'   written as a term. Random terms follow. `"sd"` gives the standard deviation of each row's
#'   error: see [variance-functions].
#' @param terms With `type = "terms"`, the names or numbers of the columns to give.
#' @param ... Must be empty.
#' @return As for [predict.lm()]: a vector; a matrix with columns `fit`, `lwr` and `upr` if there
#'   is an interval; or a list that also has `se.fit`, `df` and `residual.scale`.
#' @examples
#' fit <- mixspline(accel ~ spl(times), MASS::mcycle)
#' predict(fit, data.frame(times = c(15, 30)), interval = "confidence")
#' predict(fit, data.frame(times = 25), deriv = 1, se.fit = TRUE)
#' predict(fit, data.frame(times = 10:15), deriv = 1, interval = "simultaneous")
#' @seealso [curve_difference()], [curve_area()], [turning_points()]
#' @export
predict.mixspline <- function(object, newdata = NULL, deriv = 0,
                              se.fit = FALSE, # nolint: object_name_linter.
                              interval = c("none", "confidence", "prediction", "simultaneous"),
                              level = 0.95,
                              re.form = NULL, # nolint: object_name_linter.
                              wrt = NULL, weights = NULL,
                              type = c("link", "response", "terms", "sd"), terms = NULL, ...) {
  check_fit(object, "object")
  type <- check_prediction_type(type)
  if (type == "terms") {
    check_dots_empty("predict()", ...)
    if (!isTRUE(deriv == 0) || check_interval(interval, 0L) != "none" ||
      !is.null(c(wrt, weights))) {
      abort(
        "`type = \"terms\"` gives values and `se.fit` only, with no `deriv` or `interval`. For an ",
        "interval in one variable, predict with the others held, as `plot()` does."
      )
    }
    return(predicted_terms(object, newdata, re.form, terms, check_flag(se.fit, "se.fit")))
  }
  if (!is.null(terms)) {
    abort("`terms` chooses among the columns of `type = \"terms\"`, so it needs that type.")
  }
  if (type == "sd") {
    check_dots_empty("predict()", ...)
    interval <- check_interval(interval, 0L)
    is_plain <- all(isTRUE(deriv == 0), isFALSE(se.fit), is.null(wrt))
    if (!is_plain || !(interval %in% c("none", "confidence"))) {
      abort("`type = \"sd\"` gives values and `interval = \"confidence\"` only.")
    }
    return(predicted_sd(object, newdata, interval, level, re.form, weights))
  }
  predict_pooled(
    list(object), 1, newdata, deriv, se.fit, interval, level, re.form, wrt, weights, type, ...
  )
}

# The prediction of `fits` that have the weights `shares`.
predict_pooled <- function(fits, shares, newdata, deriv, se_fit, interval, level, re_form, wrt,
                           weights, type = "link", ...) {
  check_dots_empty("predict()", ...)
  type <- check_choice(type, "type", c("link", "response"))
  deriv <- check_deriv(deriv)
  interval <- check_interval(interval, deriv)
  check_level(level)
  check_flag(se_fit, "se.fit")
  if (leaves_link(fits[[1L]], type, interval)) {
    return(family_prediction(fits, newdata, type, deriv, se_fit, interval, level, weights,
      link = function(fits, interval) {
        predict_pooled(fits, shares, newdata, deriv, se_fit, interval, level, re_form, wrt, NULL)
      }
    ))
  }
  queries <- common_rows(fits, lapply(fits, query_rows, newdata, deriv, wrt, re_form))
  mixtures <- Map(fits, queries, f = function(fit, rows) {
    averages <- interval != "none" || se_fit && has_limiting_correlation(fit)
    if (averages) query_mixture(fit, rows, interval == "prediction")
  })
  sources <- Map(new_source, fits, queries, shares, mixtures)
  result <- checked_posterior(sources, if (se_fit || interval != "none") "variance" else "none")
  omitted <- if (is.null(newdata)) fits[[1L]]$na.action
  in_place <- function(values) stats::napredict(omitted, in_rows(values, queries[[1L]]))
  noisy <- if (interval == "prediction") with_noise(result, sources, newdata, weights)
  fit <- predicted_values(result, noisy, sources, interval, level, deriv)
  if (!se_fit) {
    return(in_place(fit))
  }
  list(
    fit = in_place(fit), se.fit = in_place(sqrt(result$variance)),
    df = sum(shares * vapply(fits, stats::df.residual, 0)),
    residual.scale = sum(shares * vapply(fits, `[[`, 0, "sigma"))
  )
}

# The means, with any limits. For new observations, `noisy` is the `result` with their noise.
predicted_values <- function(result, noisy, sources, interval, level, deriv) {
  if (interval == "none") {
    result$mean
  } else if (any_shapes(sources) && length(result$mean) > 0L) {
    shaped_limits(result, noisy, sources, interval, level, deriv)
  } else {
    with_limits(noisy %||% result, sources, interval, level)
  }
}

check_prediction_type <- function(type) {
  check_choice(type, "type", c("link", "response", "terms", "sd"))
}

check_interval <- function(interval, deriv) {
  kinds <- c("none", "confidence", "prediction", "simultaneous")
  interval <- check_choice(interval, "interval", kinds)
  if (interval == "prediction" && deriv > 0L) {
    abort("A derivative is not observed, so it has no prediction interval. Use \"confidence\".")
  }
  interval
}

# The queries, cut down to the rows that are complete for every fit.
common_rows <- function(fits, queries) {
  complete <- lapply(queries, `[[`, "complete")
  if (all(vapply(complete, identical, NA, complete[[1L]]))) {
    return(queries)
  }
  shared <- Reduce(intersect, complete)
  Map(function(fit, rows) select_rows(fit, rows, match(shared, rows$complete)), fits, queries)
}

checked_posterior <- function(sources, spread) {
  if (sources[[1L]]$rows$nrows == 0L) {
    return(list(mean = numeric(), variance = numeric(), averaged = numeric()))
  }
  result <- pooled_posterior(sources, spread)
  warn_undetermined(result$mean, "predictions")
  for (name in c("mean", if (spread != "none") c("variance", "averaged"))) {
    if (anyNA(result[[name]]) || anyNA(result$mean)) {
      result[[name]][is.na(result[[name]]) | is.na(result$mean)] <- NA
    }
  }
  result
}

warn_undetermined <- function(values, kind) {
  if (anyNA(values)) {
    warn(
      "The data do not determine ", sum(is.na(values)), " of the ", kind, ", which are NA.",
      class = "inestimable"
    )
  }
}

# Spreads values for the complete rows over all rows, and names them.
in_rows <- function(values, rows) {
  if (length(rows$complete) < length(rows$names)) {
    values <- take_rows(values, match(seq_along(rows$names), rows$complete))
  }
  if (is.matrix(values)) rownames(values) <- rows$names else names(values) <- rows$names
  values
}
