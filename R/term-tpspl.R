#' Penalised spline term
#'
#' A polynomial plus a truncated power at each interior knot, penalised by the sum of the squared
#' coefficients of the truncated powers (Ruppert, Wand and Carroll 2003). Use it in the formula of
#' [mixspline()].
#'
#' The polynomial is unpenalised, and beyond the end knots the end pieces continue. The fit is
#' computed with B-splines, so it stays accurate with many knots and with large `x`.
#'
#' @inheritParams spl
#' @param degree The degree of the spline, from 0 to 15.
#' @param knots A count of knots at quantiles of the distinct `x`, both ends included, or
#'   positions. The two end knots have no truncated power; where positions stop short of an end
#'   of the data, that end is added. At most a million. By default the count starts at a quarter
#'   of the distinct `x`, between 10 and 35, and grows while the REML likelihood gains.
#' @inherit spl return
#' @references Ruppert, D., Wand, M. P. and Carroll, R. J. (2003). *Semiparametric Regression*.
#'   Cambridge University Press.
#' @family curve terms
#' @examples
#' mixspline(dist ~ tpspl(speed), cars)
#'
#' # A broken stick with one bend, at 15.
#' mixspline(dist ~ tpspl(speed, knots = c(4, 15, 25), lambda = 0), cars)
#' @export
tpspl <- function(x, degree = 1, knots = NULL, lambda = NULL, df = NULL, by = NULL, ...) {
  check_dots_empty("tpspl()", ...)
  new_term("tpspl", knots, lambda, df, degree = check_degree(degree))
}

#' @export
curve_spec.tpspl_term <- function(term, x, label, chosen = NULL) {
  values <- distinct_values(x)
  check_distinct(values, term$degree + 1L, label)
  range <- values[c(1L, length(values))]
  knots <- term$knots
  if (has_positions(term)) {
    slack <- rounding_slack(range)
    beyond <- c(range[[1L]] < knots[[1L]] - slack, range[[2L]] > knots[[length(knots)]] + slack)
    knots <- sort(c(knots, range[beyond]))
  } else {
    knots <- quantile_knots(values, knots %||% chosen %||% ruppert_count(length(values), 3L))
  }
  if (length(knots) < 3L) {
    abort("`tpspl()` needs at least 3 `knots`, because the two ends have no truncated power.")
  }
  polynomial_spec(
    list(kind = "power", knots = knots, degree = term$degree), list(kind = "ridge"), list(),
    "distinct", values, label, range
  )
}

#' @export
knot_plan.tpspl_term <- function(term, x) {
  distinct <- length(distinct_values(x))
  list(start = ruppert_count(distinct, 3L), limit = min(max(distinct, 3L), max_knots))
}

#' @export
count_for_detail.tpspl_term <- function(term, x, detail) {
  values <- distinct_values(x)
  length(values) / stats::quantile(diff(match(detail, values)), 0.25, names = FALSE)
}

#' @export
curve_continuation.tpspl_term <- function(term, knots) {
  penalty_continuation("jumps", term$degree + 1L, knots)
}
