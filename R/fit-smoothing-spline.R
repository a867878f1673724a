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
                             method = "REML", family = gaussian(), ...) {
  check_dots_empty("smoothing_spline()", ...)
  if (missing(x) || missing(y)) {
    abort("`smoothing_spline()` needs both `x` and `y`.")
  }
  parsed <- plain_model$parsed
  if (!missing(order) || !is.null(lambda) || !is.null(df)) {
    parsed$curves[[1L]]$term <- spl(order = order, lambda = lambda, df = df)
  }
  if (!missing(family)) parsed$family <- family <- check_family(family, parent.frame())
  frame <- vector_frame(x, y, weights)
  model <- list(frame = frame, expressions = parsed$expressions, inputs = c("y", "x"))
  if (!missing(method)) method <- check_choice(method, "method", c("REML", "GCV"))
  if (has_compact_dates(.subset2(frame, "x"))) warn_of_dates(frame, "x")
  call <- match.call(smoothing_spline, sys.call(), envir = parent.frame())
  with_arguments(fit_model(parsed, model, method, plain_model$formula, call), environment())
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
