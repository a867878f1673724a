#' General spline term
#'
#' Any [basis][bspline_basis] with any [penalty][difference_penalty] and any
#' [constraints][natural]: Welham's general mixed-model spline, of which [spl()], [pspl()] and
#' [tpspl()] are special cases. Use it in the formula of [mixspline()].
#'
#' What the penalty and constraints leave unpenalised joins the fixed effects: raw powers of `x`
#' as far as they go, then functions that are orthonormal over the distinct `x`. If the constraints
#' fix the level of the curve, as [through()] does, the model has no intercept.
#'
#' Beyond the end knots a periodic curve repeats, and a natural spline of degree `2m - 1` continues
#' as a polynomial of degree `m - 1`. Any other follows its Taylor polynomial with as many terms as
#' the penalty leaves functions unpenalised: a straight line for a second-order penalty.
#'
#' @inheritParams spl
#' @param basis A basis, such as [bspline_basis()]. Unless the curve is natural or periodic, its
#'   knots must cover the range of `x`.
#' @param penalty A penalty, such as [derivative_penalty()], or a symmetric positive semi-definite
#'   matrix with a row for each basis function, of which there may then be 3,000.
#' @param constraints A constraint, such as [natural()], a matrix `C` that imposes `t(C) %*% a = 0`
#'   on the coefficients `a`, or a list of these.
#' @inherit spl return
#' @family curve terms
#' @examples
#' # A car that is not moving needs no distance to stop.
#' basis <- bspline_basis(seq(0, 25, by = 2.5))
#' fit <- mixspline(dist ~ genspl(speed, basis, derivative_penalty(2), through(0)), cars)
#' predict(fit, data.frame(speed = c(0, 10, 20)))
#' @export
genspl <- function(x, basis, penalty, constraints = NULL, lambda = NULL, df = NULL, by = NULL,
                   ...) {
  check_dots_empty("genspl()", ...)
  basis <- check_basis(basis, "basis")
  new_term(
    "genspl", basis$knots, lambda, df,
    basis = basis, penalty = check_penalty(penalty), constraints = check_constraints(constraints)
  )
}

#' @export
curve_spec.genspl_term <- function(term, x, label, chosen = NULL) {
  values <- distinct_values(x)
  check_distinct(values, 1L, label)
  range <- values[c(1L, length(values))]
  kinds <- c(term$basis$kind, vapply(term$constraints, `[[`, "", "kind"))
  if (!"periodic" %in% kinds) {
    check_covered(term$knots, range, label, natural = "natural" %in% kinds)
  }
  spec <- polynomial_spec(
    term$basis, term$penalty, term$constraints, "distinct", values, label, range
  )
  check_distinct(values, ncol(spec$null), label)
  spec
}

#' @export
curve_continuation.genspl_term <- function(term, knots) {
  kinds <- c(term$basis$kind, vapply(term$constraints, `[[`, "", "kind"))
  if (term$basis$kind == "power" && term$penalty$kind == "ridge") {
    penalty_continuation("jumps", term$basis$degree + 1L, knots)
  } else if (!"periodic" %in% kinds) {
    penalty_continuation(term$penalty$kind, term$penalty[["order"]], knots)
  }
}

#' A spline as the design matrices of a mixed model
#'
#' Writes the curve of [genspl()] as `X %*% b + Z %*% u`, with fixed `b` and independent `u` of
#' equal variance, for use in other software. The penalty is `sum(u^2)`, so `lambda` is the
#' residual variance over the variance of `u`. The columns of `Z` are orthogonal to those of `X`
#' over the distinct `x`.
#'
#' @inheritParams genspl
#' @return A list of the matrices `X` and `Z`, with a row for each `x`; a missing `x` gives a row
#'   of `NA`. `X` includes the constant if that is unpenalised. If a constraint has a non-zero
#'   value, the list also holds the `offset` to add to the curve.
#' @examples
#' design <- as_mixed(cars$speed, bspline_basis(seq(4, 25, by = 3)), difference_penalty(2))
#' frame <- data.frame(dist = cars$dist, all = 1, X = I(design$X), Z = I(design$Z))
#' logLik(nlme::lme(dist ~ X - 1, frame, list(all = nlme::pdIdent(~ Z - 1))))
#' logLik(mixspline(dist ~ pspl(speed, knots = 8), cars))
#' @export
as_mixed <- function(x, basis, penalty, constraints = NULL) {
  x <- check_points(x)
  term <- genspl(basis = basis, penalty = penalty, constraints = constraints)
  check_design_size(x, basis)
  known <- x[!is.na(x)]
  spec <- curve_spec(term, known, "x")
  form <- from_rust(rust_mixed_form(tagged_spec(spec), known))
  colnames(form$X) <- c(if (spec$has_constant) "(Intercept)", spec$null_labels)
  design <- list(X = pad_missing(form$X, x), Z = pad_missing(form$Z, x))
  design$offset <- if (!is.null(form$offset)) drop(pad_missing(cbind(form$offset), x))
  design
}
