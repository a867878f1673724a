#' Summary and confidence intervals
#'
#' Tests and intervals for the fixed effects, tests of the curves, and intervals for the variances.
#' Standard errors and degrees of freedom are those of Kenward and Roger, and the curves' tests are
#' those of [anova.mixspline()]; `vcov()` is not adjusted.
#'
#' `confint(fit, "variances")` has a row for each variance and correlation of
#' [variance_components()]. Its limits are where the restricted likelihood, maximised over all else,
#' has fallen by half the quantile of chi-squared. They may be zero, or a correlation of one, and
#' they are `NA` for a smoothness that was given. A family without a dispersion fixes `Residual` at
#' one. `confint(fit, "theta")` and `confint(fit, "df")` do the same for that parameter of a
#' [family][families], and `summary()` gives its standard error from the curvature of the profile,
#' unless it is at a limit.
#'
#' @param object,x A fit, or its summary.
#' @param parm The names or numbers of coefficients, all by default; or `"variances"`, `"theta"` or
#'   `"df"`.
#' @param level The confidence level.
#' @param digits The number of significant digits to show.
#' @param ... Not used.
#' @return `summary()` gives a list with `coefficients`, a matrix with columns `Estimate`,
#'   `Std. Error`, `df`, `t value` and `Pr(>|t|)`; the tests of the `curves`; the
#'   `variance_components`; `sigma`; `edf`; `logLik`; any `family_parameter`; the `fit`; and the
#'   rows of [check_assumptions()] that clearly fail, as `assumptions`. `confint()` gives a matrix
#'   with a row for each coefficient or variance. Aliased coefficients have `NA`.
#' @examples
#' fit <- mixspline(circumference ~ spl(age) + (age | Tree), Orange)
#' summary(fit)
#' confint(fit, "age")
#' confint(fit, "variances")
#' @export
summary.mixspline <- function(object, ...) {
  check_dots_empty("summary()", ...)
  structure(class = "summary.mixspline", list(
    call = check_fit(object, "object")$call, coefficients = coefficient_table(object),
    variance_components = variance_components(object), sigma = object$sigma, edf = object$edf,
    logLik = logLik(object), curves = curve_tests(object), family_parameter = tail_table(object),
    fit = object, assumptions = failed_assumptions(object, substitute(object))
  ))
}

coefficient_table <- function(fit) {
  table <- matrix(NA_real_, length(fit$coefficients), 5L, dimnames = list(
    names(fit$coefficients), c("Estimate", "Std. Error", "df", "t value", "Pr(>|t|)")
  ))
  table[, "Estimate"] <- fit$coefficients
  if (fit$loglik == Inf) {
    kept <- !is.na(fit$coefficients)
    table[kept, c("Std. Error", "df")] <- rep(c(0, fit$nobs - fit$rank), each = sum(kept))
    return(table)
  }
  parts <- kenward_roger(fit)
  errors <- adjusted_errors(parts)
  t <- fit$coefficients[parts$kept] / errors$std.error
  table[parts$kept, -1L] <- c(errors$std.error, errors$df, t, 2 * stats::pt(-abs(t), errors$df))
  table
}

#' @rdname summary.mixspline
#' @export
print.summary.mixspline <- function(x, digits = 4L, ...) {
  check_digits(digits)
  print_heading(x$fit)
  print_variances(x$fit, digits)
  print_tail(x$family_parameter, digits)
  if (nrow(x$coefficients) > 0L) {
    cat("\nFixed effects, with Kenward-Roger standard errors and degrees of freedom:\n")
    stats::printCoefmat(x$coefficients, digits = digits, cs.ind = 1:2, tst.ind = 4L, ...)
  }
  print_curve_tests(x$curves, digits, ...)
  print_footing(x$fit, digits)
  print_failed_assumptions(x[["assumptions"]])
  invisible(x)
}

#' @rdname summary.mixspline
#' @importFrom stats confint
#' @export
confint.mixspline <- function(object, parm, level = 0.95, ...) {
  check_dots_empty("confint()", ...)
  names <- names(coef(check_fit(object)))
  tails <- (1 + c(-1, 1) * check_level(level)) / 2
  other <- if (!missing(parm) && is.character(parm) && !any(parm %in% names)) parm
  limits <- if (identical(other, "variances")) {
    variance_limits(object, level)
  } else if (!is.null(other) && identical(other, free_tail(object$design[["family"]]))) {
    tail_limits(object, level)
  } else {
    rows <- if (missing(parm)) seq_along(names) else chosen_coefficients(parm, names)
    table <- coefficient_table(object)[rows, , drop = FALSE]
    half <- table[, "Std. Error"] * stats::qt(tails[[2L]], table[, "df"])
    matrix(table[, "Estimate"] + c(-half, half), ncol = 2L, dimnames = list(names[rows], NULL))
  }
  colnames(limits) <- paste(format(100 * tails, trim = TRUE, scientific = FALSE, digits = 3L), "%")
  limits
}

chosen_coefficients <- function(parm, names) chosen_entries(parm, names, "parm", "coefficients")
