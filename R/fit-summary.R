#' Summary and confidence intervals
#'
#' Tests and intervals for the fixed effects. Standard errors and degrees of freedom are those of
#' Kenward and Roger, as in [anova.mixspline()]; `vcov()` is not adjusted.
#'
#' @param object,x A fit, or its summary.
#' @param parm The names or numbers of coefficients; all by default.
#' @param level The confidence level.
#' @param digits The number of significant digits to show.
#' @param ... Not used.
#' @return `summary()` gives a list with `coefficients`, a matrix with columns `Estimate`,
#'   `Std. Error`, `df`, `t value` and `Pr(>|t|)`; the `variance_components`; `sigma`; `edf`;
#'   `logLik`; and the `fit`. `confint()` gives a matrix with a row for each coefficient. Aliased
#'   coefficients have `NA`.
#' @examples
#' fit <- mixspline(circumference ~ spl(age) + (age | Tree), Orange)
#' summary(fit)
#' confint(fit, "age")
#' @export
summary.mixspline <- function(object, ...) {
  check_dots_empty("summary()", ...)
  structure(class = "summary.mixspline", list(
    call = check_fit(object, "object")$call, coefficients = coefficient_table(object),
    variance_components = variance_components(object), sigma = object$sigma, edf = object$edf,
    logLik = logLik(object), fit = object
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
  if (nrow(x$coefficients) > 0L) {
    cat("\nFixed effects, with Kenward-Roger standard errors and degrees of freedom:\n")
    stats::printCoefmat(x$coefficients, digits = digits, cs.ind = 1:2, tst.ind = 4L, ...)
  }
  print_footing(x$fit, digits)
  invisible(x)
}

#' @rdname summary.mixspline
#' @importFrom stats confint
#' @export
confint.mixspline <- function(object, parm, level = 0.95, ...) {
  check_dots_empty("confint()", ...)
  names <- names(coef(check_fit(object)))
  tails <- (1 + c(-1, 1) * check_level(level)) / 2
  rows <- if (missing(parm)) seq_along(names) else chosen_coefficients(parm, names)
  table <- coefficient_table(object)[rows, , drop = FALSE]
  half <- table[, "Std. Error"] * stats::qt(tails[[2L]], table[, "df"])
  percent <- paste(format(100 * tails, trim = TRUE, scientific = FALSE, digits = 3L), "%")
  matrix(table[, "Estimate"] + c(-half, half), ncol = 2L, dimnames = list(names[rows], percent))
}

chosen_coefficients <- function(parm, names) {
  rows <- if (is.character(parm)) {
    match(parm, names)
  } else if (is.numeric(parm) && !anyNA(parm) && (all(parm >= 0) || all(parm <= 0))) {
    seq_along(names)[parm]
  }
  if (is.null(rows) || anyNA(rows)) {
    abort("`parm` must name or number coefficients among ", code(names), ".")
  }
  rows
}
