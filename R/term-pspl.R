#' P-spline term
#'
#' B-splines on equally spaced knots, penalised by the sum of squared differences of their
#' coefficients (Eilers and Marx 1996). Use it in the formula of [mixspline()].
#'
#' The unpenalised part is the polynomials of degree below `diff`, and beyond the end knots the
#' curve continues as such a polynomial: a straight line by default. If `diff` exceeds
#' `degree + 1`, or the knots are uneven, it is the splines whose coefficients are such polynomials
#' in their index. A periodic curve repeats, its differences wrap, and only its constant is
#' unpenalised.
#'
#' @inheritParams spl
#' @inheritSection spl A smoothness that varies
#' @param degree The degree of the B-splines, from 0 to 15.
#' @param diff The order of the differences, from 0 to 16.
#' @param knots A count of equally spaced knots, both ends included, or positions that cover the
#'   range of `x`. At most a million. By default the count starts at a quarter of the distinct `x`,
#'   between 10 and 35, and grows as the data ask: see [mixspline()].
#' @inherit spl return
#' @references Eilers, P. H. C. and Marx, B. D. (1996). Flexible smoothing with B-splines and
#'   penalties. *Statistical Science* 11, 89-121.
#' @family curve terms
#' @examples
#' mixspline(dist ~ pspl(speed), cars)
#' mixspline(dist ~ pspl(speed, degree = 2, diff = 1, knots = 8), cars)
#' @export
pspl <- function(x, degree = 3, diff = 2, knots = NULL, lambda = NULL, df = NULL, by = NULL,
                 period = NULL, adaptive = FALSE, shape = NULL, ...) {
  check_dots_empty("pspl()", ...)
  term <- new_term(
    "pspl", knots, lambda, df, period,
    degree = check_degree(degree), diff = check_difference_order(diff, "diff")
  )
  if (!missing(adaptive)) term$adaptive <- check_adaptive(adaptive, lambda)
  with_shape(term, shape, min(term$degree, term$diff - 1L))
}

#' @export
curve_spec.pspl_term <- function(term, x, label, chosen = NULL) {
  # `$` on a classed list first searches for a method, which tells in a small fit.
  given <- unclass(term)
  period <- given$period
  check_distinct(x, if (is.null(period)) given$diff else 1L, label)
  range <- rust_range(x)
  knots <- given$knots
  if (!has_positions(given)) {
    count <- knots %||% chosen %||% knot_plan(term, x)$start
    end <- if (is.null(period)) range[[2L]] else range[[1L]] + period
    knots <- as.double(seq.int(range[[1L]], end, length.out = count))
  } else if (is.null(period)) {
    check_covered(knots, range, label)
  } else {
    knots <- close_period(knots, period)
  }
  spec <- polynomial_spec(
    list(kind = "bspline", knots = knots, degree = given$degree),
    list(kind = if (is.null(period)) "difference" else "cyclic", order = given$diff),
    if (is.null(period)) list() else list(list(kind = "periodic")),
    "coefficients", x, label, range
  )
  with_adaptation(spec, term, x)
}

#' @export
curve_continuation.pspl_term <- function(term, knots) {
  penalty_continuation("difference", term$diff, knots)
}

# Equally spaced knots resolve clustered x only once their spacing is down to its usual gap.
#' @export
knot_plan.pspl_term <- function(term, x) {
  fewest <- max(term$diff - term$degree + 2L, 3L)
  values <- rust_few_distinct(x, 2000L)
  if (is.null(values)) {
    return(list(start = 35L, limit = max_default_knots))
  }
  if (!is.null(term$period)) {
    values <- c(distinct_values(values, term$period), values[[1L]] + term$period)
  }
  start <- ruppert_count(length(values), fewest)
  resolving <- count_at_median_gap(values)
  list(start = start, limit = min(max(start, length(values), resolving), max_default_knots))
}

#' @export
count_for_detail.pspl_term <- function(term, x, detail) {
  (term$period %||% diff(range(x))) / stats::quantile(diff(detail), 0.25, names = FALSE)
}

# The number of knots whose spacing is the median gap between sorted values.
count_at_median_gap <- function(values) {
  last <- length(values)
  if (last < 2L) {
    return(0)
  }
  middle <- last %/% 2L
  gap <- sort.int(values[-1L] - values[-last], partial = middle)[[middle]]
  round((values[[last]] - values[[1L]]) / gap) + 1
}
