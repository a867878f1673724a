#' Smoothing spline term
#'
#' A natural spline of degree `2 * order - 1`, penalised by the integral of its squared `order`-th
#' derivative. Use it in the formula of [mixspline()].
#'
#' The unpenalised part is the polynomials of degree below `order`, and beyond the end knots the
#' curve continues as such a polynomial: a straight line for the default cubic spline. A periodic
#' curve repeats instead, and only its constant is unpenalised.
#'
#' @section A smoothness that varies:
#' With `adaptive = TRUE` the curve can follow a peak or a bend and stay smooth elsewhere. The
#' logarithm of `lambda` is then a random curve of `x`, whose variance is one more parameter of the
#' likelihood. Where that is estimated as zero, the fit is the plain one. The curve may take a gross
#' outlier for a peak, which [student_t()] makes less likely, and it follows data exactly if a long
#' stretch of them has no noise. Its likelihood is an approximation, good to about a unit.
#'
#' The `lambda` that is given or reported is the geometric mean, and `plot(fit, "smoothness")` draws
#' the rest. All levels of a term share that pattern, which REML finds even if `df` or GCV sets the
#' mean. Intervals allow for its uncertainty. [anova()] of the plain and the adaptive fit tests
#' whether the smoothness varies; tests that the curve is needed at all take it as constant.
#'
#' @param x The variable: numbers, dates (counted in days) or date-times (counted in seconds).
#' @param order The order of the penalised derivative, from 1 to 8.
#' @param knots By default, every distinct `x`. A count places that many at quantiles of the
#'   distinct `x`, both ends included; a vector gives their positions. At most a million.
#' @param lambda The multiplier of the penalty, in the units of `x`. `Inf` leaves only the
#'   unpenalised part, and `0` gives the regression or interpolating spline. Estimated by default.
#' @param df The effective degrees of freedom of the whole curve, constant included, as another way
#'   to fix `lambda`.
#' @param by A factor, for a curve with its own variance for each level, or a numeric variable, for
#'   a varying coefficient.
#' @param period The period of a periodic curve, in the units of `x` or as a [difftime]. A count
#'   of knots then spans `min(x)` to `min(x) + period`. Positions span at most one period.
#' @param adaptive Whether the smoothness varies along `x`.
#' @param shape `"increasing"`, `"decreasing"`, `"convex"` or `"concave"`, or one of each kind, as
#'   in `c("increasing", "concave")`. It holds at every `x`, beyond the data too; see [shapes].
#' @param ... Not used. An unknown argument is an error.
#' @return A description of the term, for [mixspline()].
#' @family curve terms
#' @examples
#' mixspline(dist ~ spl(speed), cars)
#'
#' plot(mixspline(accel ~ spl(times, adaptive = TRUE), MASS::mcycle), c("curves", "smoothness"))
#'
#' weather <- data.frame(month = c(cycle(nottem)), temperature = c(nottem))
#' plot(mixspline(temperature ~ spl(month, period = 12), weather))
#' @export
spl <- function(x, order = 2, knots = NULL, lambda = NULL, df = NULL, by = NULL, period = NULL,
                adaptive = FALSE, shape = NULL, ...) {
  check_dots_empty("spl()", ...)
  term <- new_term("spl", knots, lambda, df, period, order = check_count(order, "order", max = 8L))
  if (!missing(adaptive)) term$adaptive <- check_adaptive(adaptive, lambda)
  with_shape(term, shape, term$order - 1L)
}

#' @export
curve_spec.spl_term <- function(term, x, label, chosen = NULL) {
  period <- term$period
  # With given knots, the distinct values matter only if they could be those knots.
  values <- if (!has_positions(term)) {
    distinct_values(x, period)
  } else {
    rust_few_distinct(x, length(term$knots)) %||% x
  }
  check_distinct(values, if (is.null(period)) term$order else 1L, label)
  knots <- if (is.null(period)) {
    natural_knots(term, values, chosen, term$order, label)
  } else {
    periodic_knots(term, values, chosen, label)
  }
  complete <- is.null(period) && identical(knots, values)
  stands_in <- !is.null(chosen)
  whole <- is.null(period) && (complete || stands_in)
  if (whole && has_tight_cluster(knots, term$order)) {
    spec <- curve_spec(lspl(operator = linear_operator(double(term$order))), values, label, chosen)
    return(with_adaptation(spec, term, x))
  }
  spec <- polynomial_spec(
    list(kind = "bspline", knots = knots, degree = 2L * term$order - 1L),
    list(kind = if (is_adaptive(term)) "local derivative" else "derivative", order = term$order),
    list(list(kind = if (is.null(period)) "natural" else "periodic")),
    if (stands_in) "distinct" else "knots", values, label, rust_range(x)
  )
  spec$complete <- complete
  spec$process <- if (whole) list(order = term$order)
  with_adaptation(spec, term, x)
}

# B-splines carry a slope through a cluster of knots only in the differences of their coefficients,
# which rounding ruins if it is tight. So too at each end, for the `order - 1` derivatives that
# extrapolation needs. The states of the same curve as an L-spline do not suffer.
has_tight_cluster <- function(knots, order) {
  last <- length(knots)
  knots <- (knots - knots[[1L]]) / (knots[[last]] - knots[[1L]])
  near <- seq_len(order - 1L)
  ends <- c(prod(knots[1L + near]), prod(1 - knots[last - near]))
  order > 1L && (any(diff(knots, lag = 3L) < 1e-8) || min(ends) < 1e-7)
}

#' @export
knot_plan.spl_term <- function(term, x) {
  values <- whole_period(distinct_values(x, term$period), term$period)
  list(values = values, order = term$order)
}

#' @export
curve_process.spl_term <- function(term, x, label) {
  # `$` on an object looks for a method first, which small fits feel.
  term <- unclass(term)
  if (is.null(term$knots) && is.null(term$period) && !is_adaptive(term) && is.null(term$shape)) {
    check_distinct(x, term$order, label)
    list(
      process = list(order = term$order), null_labels = power_labels(label, term$order - 1L),
      has_constant = TRUE, max_deriv = 2L * term$order - 1L
    )
  }
}

#' @export
curve_continuation.spl_term <- function(term, knots) {
  penalty_continuation("derivative", term$order, knots)
}
