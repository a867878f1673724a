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
#' | `diag(0 + site \| row)` | independent effects, with a variance for each column |
#' | `y ~ pspl(x):pspl(z)` | a surface, with a variance for each direction |
#' | `y ~ spl(x) * spl(z)` | both curves and that surface |
#'
#' Aliased fixed effects are dropped as [lm()] drops them. In every curve the penalised part is
#' orthogonal to the unpenalised part, and `coef()`, `vcov()` and tests are in this form.
#'
#' @section Surfaces:
#' A product of two or three curves of any kind is their tensor product. Its unpenalised part is
#' the products of theirs: `x + z + x:z` by default. Each direction has its own penalty, summed
#' over the coefficients of another margin that is a `pspl()`, and averaged over the range of any
#' other. So the fit does not depend on the units of x and z.
#'
#' `g * pspl(x):pspl(z)` adds a surface for each level, and `by = g` in a margin gives each level
#' its own variances. A margin may be given `knots` or `lambda`, but not `df`. Under GCV the ratio
#' of the directions is still chosen by REML. `anova()` of `y ~ spl(x) + spl(z)` and
#' `y ~ spl(x) * spl(z)` tests whether the two curves are enough.
#'
#' @section Relationships:
#' `covariance = list(gen = K)` makes the effects of every `( | gen)` term, curves included,
#' correlated between levels as `K` says. `precision` takes the inverse, which for a pedigree is
#' sparse. Either is a matrix or a `Matrix`, whose row names are matched with the levels. Levels
#' without data are predicted. A `covariance` may be singular, and have 10,000 levels.
#'
#' For independent effects beside related ones, name the group twice: `(1 | gen) + (1 | I(gen))`.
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
#' @section Data:
#' * Numbers, dates and times that name groups are matched by value, not by how they print.
#' * A column that looks misread gets one warning, of class `mixspline_warning_cell`, that names a
#'   cell: labels that are blank or differ only by case or spaces, numbers or dates held as text,
#'   or dates such as 20240326. Write `factor(g)` or `I(x)` to say that it is meant. Text with many
#'   numbers and a few other entries is refused.
#' * A curve with no more distinct x than unpenalised functions is those alone: two x give a line.
#' * A fit has its own copy of the columns that it uses; see [update.mixspline()].
#'
#' @section Default knots:
#' `spl()` and `lspl()` are the spline with a knot at every distinct x, whatever else is in the
#' formula. Beside other terms fewer knots may stand in for it, placed so that the restricted
#' log-likelihood is within 0.05 of that spline's and the curve within a tenth of a standard error.
#'
#' `pspl()` and `tpspl()` start from Ruppert's rule, and double their knots while that gains half a
#' unit of restricted log-likelihood or the residuals show finer detail. If the data ask for over
#' 100,000 knots, the fit is refused.
#'
#' The margins of a surface, of any kind, start from 10 to 20 knots, or 6 if there are three. Each
#' doubles its own in the same way, up to its distinct values, or 20,000 coefficients in all.
#'
#' REML makes these choices whatever `lambda`, `df` or `method` is given, so that a reported
#' `lambda` reproduces its fit. `print()` shows the number used.
#'
#' @section Options:
#' `options(mixspline.threads = )` sets the number of threads, two by default; results do not
#' depend on it. `options(mixspline.progress = )` says whether fits that take more than three
#' seconds report progress, which by default they do in interactive use.
#'
#' @param formula A model formula; see below. For a matrix response, see [mixspline_many].
#' @param data A data frame or a list.
#' @param weights Precisions, as in [lm()]. A row of weight zero does not count. It is predicted,
#'   unless no other row has its level of a fixed factor.
#' @param subset The rows to use. Like `weights`, it is looked up in `data`, then where the formula
#'   was written, and then in the caller.
#' @param na.action What to do with missing values; `getOption("na.action")` by default.
#' @param residual [ar1()] or [independent()], or `NULL` for independent errors of one variance.
#'   For noise that changes with x or with the mean, see [variance-functions].
#' @param method How smoothing parameters are chosen: `"REML"` or `"GCV"`. Other variances are
#'   always estimated by REML.
#' @param family The distribution of the response, as for [glm()]; see [families].
#' @param covariance,precision A named list with a relationship matrix, or its inverse, for some
#'   random groups, as in `list(gen = K)`; see below.
#' @param ... Must be empty.
#' @return A fit of class `mixspline`: see [mixspline-methods], [predict.mixspline()],
#'   [variance_components()] and [mixspline-terms].
#' @examples
#' fit <- mixspline(accel ~ spl(times), MASS::mcycle)
#' fit
#' mixspline(accel ~ pspl(times, knots = 20), MASS::mcycle)
#'
#' # A common curve, and a random curve for each tree
#' mixspline(circumference ~ spl(age) + (spl(age) | Tree), Orange)
#' @importFrom stats gaussian
#' @export
mixspline <- function(formula, data = NULL, weights = NULL, subset = NULL,
                      na.action = getOption("na.action", "na.omit"), # nolint: object_name_linter.
                      residual = NULL, method = "REML", family = gaussian(), covariance = NULL,
                      precision = NULL, ...) {
  check_no_other_arguments(...)
  caller <- parent.frame()
  formula <- check_formula(if (!missing(formula)) formula, caller)
  method <- check_choice(method, "method", c("REML", "GCV"))
  data <- check_data(data)
  formula <- without_dot(formula, data)
  parsed <- parse_formula(formula, data)
  used <- NULL
  if (!missing(residual)) {
    if (head_of(substitute(residual)) %in% c("ar1", "independent")) {
      residual <- evaluate(with_our_functions(substitute(residual)), NULL, caller, "`residual`")
    }
    parsed$residual <- check_residual(residual)
    parsed$variance_function <- asked_variance(residual, formula, data)
    used <- c(residual$expressions, parsed$variance_function$side$expressions[-1L])
    parsed$expressions[names(used)] <- used
  }
  if (!missing(family)) {
    if (head_of(substitute(family)) %in% c("negative_binomial", "student_t")) {
      family <- evaluate(with_our_functions(substitute(family)), NULL, caller, "`family`")
    }
    parsed$family <- family <- check_family(family, caller)
  }
  if (!is.null(covariance) || !is.null(precision)) {
    parsed$relationships <- check_relationships(covariance, precision, parsed)
  }
  env <- environment(formula)
  rows <- if (!missing(weights) || !missing(subset)) row_arguments(environment(), data, env, caller)
  model <- frame_of_rows(parsed$expressions, data, env, rows, na.action, untimed(parsed$residual))
  check_cells(model$frame, column_roles(parsed), model$inputs)
  if (!is.null(parsed$residual[["time"]]) && is.null(parsed$residual[["across"]])) {
    clock <- series_clock(parsed$residual, model$frame)
    model$frame[["(occasion)"]] <- clock$time
    parsed$residual$unit <- clock$unit
  }
  code <- formula_and(formula, c(rows, used))
  environment(formula) <- trimmed_environment(code, env, names(data))
  fit <- fit_model(periods_as_numbers(parsed, model$frame), model, method, formula, match.call())
  with_arguments(fit, environment(), rows, data)
}

check_no_other_arguments <- function(...) {
  if ("offset" %in% ...names()) {
    abort("An `offset` goes in the formula, as in `y ~ spl(x) + offset(log(exposure))`.")
  }
  check_dots_empty("mixspline()", ...)
}

fit_model <- function(parsed, model, method, formula, call) {
  call <- stored_call(call, formula, if (is.null(call$formula)) "smoothing_spline" else "mixspline")
  family <- parsed[["family"]]
  if (!is.null(family)) {
    parsed <- family_model(parsed, method)
    model$frame <- family_frame(model$frame, family, model$na_action)
  }
  active <- active_frame(model$frame)
  parsed <- with_saturated_curves(parsed, active)
  if (has_columns(.subset2(model$frame, 1L))) {
    return(fit_many(model, method, formula, call,
      fit_one = function(model) fit_model(parsed, model, method, formula, call),
      fit_shared = function(model) {
        is_plain <- is.null(c(family, parsed[["variance_function"]]))
        if (is_plain && !has_shapes(all_curves(parsed))) shared_parts(parsed, model, method)
      }
    ))
  }
  solve <- if (is.null(parsed[["variance_function"]])) solve_model else solve_with_variance
  solution <- solve(parsed, active, method)
  solution$design[c("expressions", "inputs")] <- model[c("expressions", "inputs")]
  new_fit(solution, model$frame, method, formula, call)
}

solve_model <- function(parsed, frame, method) {
  design <- smoother_design(parsed, frame)
  if (is.null(design)) solve_mixed(parsed, frame, method) else solve_smoother(design, frame, method)
}
