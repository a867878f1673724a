#' Variance components
#'
#' The variance of each curve and random effect, and of the residuals.
#'
#' @param fit A fit.
#' @return A data frame with a row for each variance; the last is `"Residual"`.
#'
#' | Column | Meaning |
#' | --- | --- |
#' | `term` | `spl(x)` or `g:spl(x)` for curves, `id` for a random intercept, `id:x` for a slope |
#' | `variance` | exactly zero on the boundary |
#' | `std.error` | from the average information; `NA` on a boundary or for a given smoothness |
#' | `lambda` | the residual variance over this one |
#' | `edf` | effective degrees of freedom; for `"Residual"`, those left over |
#'
#' The `edf` of a single curve includes its unpenalised part, as the argument `df` does. That of
#' curves that share a variance is the sum over their penalised parts. Residual variances by group
#' come just before the last row, which repeats the first of them.
#'
#' A surface has a row for each direction, such as `pspl(x):pspl(z) along x`, whose `edf` is that
#' direction's share of the penalised part. With a nugget, the rows `ar1` and `nugget` are the two
#' parts of the residual variance.
#'
#' The attribute `"correlations"` is a data frame of the correlations between random effects and
#' each `phi` of [ar1()], in the order of its formula, with columns `term`, `correlation` and
#' `std.error`.
#'
#' A [variance function][variance-functions] adds rows such as `log variance: spl(x)` or
#' `Residual:constant`. Its other parameters, such as the `power`, are in the attribute
#' `"variance_function"`, with columns `term`, `estimate` and `std.error`.
#' @examples
#' variance_components(mixspline(circumference ~ spl(age) + (spl(age) | Tree), Orange))
#' @export
variance_components <- function(fit) {
  if (!missing(fit) && is_many(fit)) {
    return(stacked_components(fit))
  }
  columns <- lapply(check_fit(fit)$components, function(values) replace(values, is.na(values), NA))
  table <- as_frame(columns, .set_row_names(length(columns$term)))
  class(table) <- c("mixspline_components", "data.frame")
  structure(table,
    correlations = correlations(fit),
    variance_function = if (has_variance_function(fit)) variance_coefficients(fit)
  )
}

correlations <- function(fit) {
  tables <- lapply(Filter(function(term) length(term$names) > 1L, fit$effects), function(term) {
    pairs <- which(lower.tri(term$covariance), arr.ind = TRUE)
    sd <- sqrt(diag(term$covariance))
    value <- term$covariance[pairs] / (sd[pairs[, 1L]] * sd[pairs[, 2L]])
    data.frame(
      term = paste(term$names[pairs[, 2L]], "with", term$names[pairs[, 1L]]),
      correlation = ifelse(abs(value) > 1 - 1e-13, sign(value), value), std.error = NA_real_
    )
  })
  if (!is.null(fit$phi)) {
    tables$phi <- data.frame(
      term = fit$phi[["term"]] %||%
        paste("ar1 at lag", lag_text(fit$phi$lag, fit$design$residual$unit)),
      correlation = replace(fit$phi$estimate, is.na(fit$phi$estimate), NA),
      std.error = replace(fit$phi$std.error, is.na(fit$phi$std.error), NA)
    )
  }
  do.call(rbind, unname(tables))
}

#' @export
print.mixspline_components <- function(x, digits = 4L, ...) {
  check_dots_empty("print()", ...)
  check_digits(digits)
  print_table(x, digits)
  for (name in intersect(c("correlations", "variance_function"), names(attributes(x)))) {
    cat("\n")
    print_table(attr(x, name), digits)
  }
  invisible(x)
}
