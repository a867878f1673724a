#' Fit curves by REML
#'
#' Fits smoothing splines, P-splines, penalised splines and L-splines as one mixed model, beside
#' fixed effects, random effects and correlated errors. No starting values are needed.
#'
#' @section Formulas:
#' The curve terms are [spl()], [pspl()], [tpspl()], [lspl()] and [genspl()]. A curve brings its
#' unpenalised part into the fixed effects, once, however often it is implied.
#'
#' | Formula | Meaning |
#' | --- | --- |
#' | `y ~ site + spl(x) + pspl(z)` | additive curves with fixed effects and any `offset()` |
#' | `y ~ g * spl(x)` | fixed `g + x + g:x`; random `spl(x)` and `g:spl(x)`, one variance each |
#' | `y ~ g * x + spl(x)` | the same without the group splines |
#' | `y ~ spl(x, by = g)` | a curve and a variance per level, or a varying coefficient |
#' | `y ~ spl(x) + (spl(x) \| id)` | random curves, whose unpenalised part is random too |
#' | `(1 \| g)`, `(1 + x \| g)`, `(1 + x \|\| g)`, `(1 \| a/b)` | random effects, as in lme4 |
#'
#' Aliased fixed effects are dropped as [lm()] drops them. In every curve the penalised part is
#' orthogonal to the unpenalised part, and `coef()`, `vcov()` and tests are in this form.
#'
#' @section Conventions:
#' * `lambda` is the residual variance over the spline variance, in the units of x. Dates count in
#'   days and date-times in seconds.
#' * `logLik()` is lme4's restricted log-likelihood for the same model with raw powers of x as the
#'   unpenalised part.
#' * A variance estimated as zero is exactly zero. If REML prefers interpolation, `lambda` and
#'   `sigma()` are zero and the likelihood is its limit.
#' * Errors have class `mixspline_error`, and warnings `mixspline_warning`.
#' * A fit is plain data, which [saveRDS()] keeps whole.
#'
#' @section Default knots:
#' `pspl()` and `tpspl()` start from Ruppert's rule, and double their knots while that gains half a
#' unit of restricted log-likelihood or the residuals show finer detail. `spl()` and `lspl()` have
#' a knot at every distinct x, except beside other terms that would make the equations dense or,
#' at order 3 and above on many x, inexact; they then grow a subset in the same way.
#' REML makes this choice whatever `lambda`, `df` or `method`
#' is given, so that a reported `lambda` reproduces its fit. `print()` shows the number used.
#'
#' @section Options:
#' `options(mixspline.threads = )` sets the number of threads, two by default; results do not
#' depend on it. `options(mixspline.progress = )` says whether fits that take more than three
#' seconds report progress, which by default they do in interactive use.
#'
#' @param formula A model formula; see below. For a matrix response, see [mixspline_many].
#' @param data A data frame or a list.
#' @param weights Precisions, as in [lm()]. A row of weight zero is predicted, and does not count.
#' @param subset The rows to use.
#' @param na.action What to do with missing values; `getOption("na.action")` by default.
#' @param residual [ar1()] or [independent()], or `NULL` for independent errors of one variance.
#' @param method How smoothing parameters are chosen: `"REML"` or `"GCV"`. Other variances are
#'   always estimated by REML.
#' @param ... Must be empty.
#' @return A fit of class `mixspline`: see [mixspline-methods], [predict.mixspline()] and
#'   [variance_components()].
#' @examples
#' fit <- mixspline(accel ~ spl(times), MASS::mcycle)
#' fit
#' mixspline(accel ~ pspl(times, knots = 20), MASS::mcycle)
#'
#' # A common curve, and a random curve for each tree
#' mixspline(circumference ~ spl(age) + (spl(age) | Tree), Orange)
#' @export
mixspline <- function(formula, data = NULL, weights = NULL, subset = NULL,
                      na.action = getOption("na.action", "na.omit"), # nolint: object_name_linter.
                      residual = NULL, method = "REML", ...) {
  check_dots_empty("mixspline()", ...)
  caller <- parent.frame()
  formula <- check_formula(if (!missing(formula)) formula, caller)
  method <- check_choice(method, "method", c("REML", "GCV"))
  data <- check_data(data)
  parsed <- parse_formula(formula, data)
  if (!missing(residual)) {
    if (head_of(substitute(residual)) %in% c("ar1", "independent")) {
      residual <- evaluate(with_our_functions(substitute(residual)), NULL, caller, "`residual`")
    }
    parsed$residual <- check_residual(residual)
    parsed$expressions[names(residual$expressions)] <- residual$expressions
  }
  model <- model_frame(parsed$expressions, data, environment(formula),
    weights = if (!missing(weights)) evaluate(substitute(weights), data, caller, "`weights`"),
    subset = if (!missing(subset)) evaluate(substitute(subset), data, caller, "`subset`"),
    na_action = na.action
  )
  environment(formula) <- trimmed_environment(formula, environment(formula), names(data))
  fit_model(periods_as_numbers(parsed, model$frame), model, method, formula, match.call())
}

#' A smoothing spline for plain vectors
#'
#' `smoothing_spline(x, y)` is `mixspline(y ~ spl(x))`: the exact smoothing spline, with a knot at
#' every distinct x, in time and memory proportional to the number of points.
#'
#' @param x Numbers, dates or date-times, in any order, ties allowed.
#' @param y The response, or a matrix of several: see [mixspline_many].
#' @param order The derivative that is penalised: 2 gives the cubic spline.
#' @param lambda,df Either fixes the smoothness; see [spl()].
#' @inheritParams mixspline
#' @return A fit of class `mixspline`. `predict()` takes new values of `x` as a vector.
#' @examples
#' fit <- smoothing_spline(cars$speed, cars$dist, df = 4)
#' predict(fit, c(10, 20), deriv = 1)
#' @export
smoothing_spline <- function(x, y, weights = NULL, order = 2, lambda = NULL, df = NULL,
                             method = "REML", ...) {
  check_dots_empty("smoothing_spline()", ...)
  if (missing(x) || missing(y)) {
    abort("`smoothing_spline()` needs both `x` and `y`.")
  }
  parsed <- plain_model$parsed
  if (!identical(order, 2) || !is.null(lambda) || !is.null(df)) {
    parsed$curves[[1L]]$term <- spl(order = order, lambda = lambda, df = df)
  }
  frame <- vector_frame(x, y, weights)
  model <- list(frame = frame, expressions = parsed$expressions, inputs = c("y", "x"))
  method <- check_choice(method, "method", c("REML", "GCV"))
  fit_model(parsed, model, method, plain_model$formula, match.call())
}

vector_frame <- function(x, y, weights) {
  columns <- list(y = as_column(y, "y"), x = as_column(x, "x"))
  names <- if (is.matrix(y)) rownames(y) else if (is.null(dim(y))) names(y)
  if (is.null(names) || anyDuplicated(names)) names <- .set_row_names(NROW(y))
  assemble_frame(columns, names, weights, NULL, getOption("na.action", "na.omit"))
}

# `y ~ spl(x)`, parsed on first use.
plain_model <- new.env()
plain_model$formula <- stats::as.formula("y ~ spl(x)", baseenv())
delayedAssign("parsed", parse_formula(plain_model$formula, NULL), assign.env = plain_model)

# The version of the layout of a fit. A release that changes it must migrate older fits.
fit_format <- 1L

fit_model <- function(parsed, model, method, formula, call) {
  if (inherits(call$formula, "formula")) call$formula <- formula
  if (is.function(call[[1L]])) call[[1L]] <- quote(mixspline::mixspline)
  if (NCOL(.subset2(model$frame, 1L)) > 1L) {
    return(fit_many(model, method, formula, call,
      fit_one = function(model) fit_model(parsed, model, method, formula, call),
      fit_shared = function(model) shared_parts(parsed, model, method)
    ))
  }
  active <- active_frame(model$frame)
  design <- smoother_design(parsed, active)
  solution <- if (is.null(design)) {
    solve_mixed(parsed, active, method)
  } else {
    solve_smoother(design, active, method)
  }
  solution$design[c("expressions", "inputs")] <- model[c("expressions", "inputs")]
  new_fit(solution, model$frame, method, formula, call)
}

# `solution` has the `design`, the `solver` with its state, and the estimates; its `fitted` values
# are for the active rows, without any offset.
new_fit <- function(solution, frame, method, formula, call, class = "mixspline") {
  check_residual_scale(solution, names(frame)[[1L]])
  fitted <- solution$fitted
  solution$fitted <- NULL
  fit <- c(
    list(format = fit_format, call = call, formula = formula, method = method, model = frame),
    solution,
    list(na.action = attr(frame, "na.action"), nobs = length(fitted))
  )
  if (length(fit$design$offsets) > 0L) {
    fitted <- fitted + frame_offset(fit$design, active_frame(frame))
  }
  rows <- active_rows(frame)
  if (!is.null(rows)) {
    so_far <- structure(fit, class = class)
    fitted <- replace(numeric(nrow(frame)), rows, fitted)
    idle <- query_rows(so_far, frame_rows(frame, -rows), evaluated = TRUE)
    fitted[-rows] <- posterior(so_far, idle)$mean
  }
  names(fitted) <- attr(frame, "row.names")
  fit$fitted.values <- fitted
  if (!fit$converged) {
    warn(
      "The search for the variance parameters did not converge, so the fit may not be the best. ",
      "A model with fewer random terms may help.",
      class = "convergence"
    )
  }
  class(fit) <- class
  fit
}

# Past these limits the variances, which are squares, overflow or become zero.
check_residual_scale <- function(solution, label) {
  size <- if (identical(solution$sigma, 0)) max(abs(solution$fitted)) else solution$sigma
  if (is.na(size) || size > 1e150 || (size > 0 && size < 1e-150)) {
    abort(
      code(label), " is too large or too small for its variance to be held in double precision: ",
      "its residuals must be between 1e-150 and 1e150 in size. Rescale it.",
      class = "limit"
    )
  }
}
