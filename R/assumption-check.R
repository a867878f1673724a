#' Test what a fit assumes
#'
#' Tests each assumption that applies to the fit, and gives the call that would relax it.
#' `summary()` names those that clearly fail, with a p-value under 0.01 over the number of tests.
#'
#' | `assumption` | Is tested against | The remedy has |
#' | --- | --- | --- |
#' | `"independence"` | correlation between neighbours in x, a subject or a field | [ar1()] |
#' | `"constant variance"` | change with a variable, a factor or the mean | a `variance` |
#' | `"constant smoothness"` | a curve that is rougher in some parts | `adaptive = TRUE` |
#' | `"equal roughness"` | groups whose curves differ in roughness | `spl(x, by = g)` |
#' | `"equal subject slopes"` | a slope for each level of a random term | `(x \| id)` |
#' | `"equal subject curves"` | a curve for each level | `(spl(x) \| id)` |
#' | `"distribution"` | heavy tails, skew, overdispersion, counts given as Gaussian | a `family` |
#'
#' There is no row for an assumption that the fit has relaxed, or that the data are too few to test.
#' Where several variables could be at fault the p-value allows for them all, and the remedy names
#' the likeliest.
#'
#' Rows that are not sorted by the response or by a number in the model may be in order of time. If
#' neighbouring rows are then clearly correlated, independence fails, and the remedy is `ar1()`
#' without a formula. Where they are alike because they share a subject or a batch, add a random
#' term instead. The order of the rows changes nothing else.
#'
#' A fault can hide others or mimic them. The tests allow for those that are clear, but it is best
#' to mend one and check again. With very many rows a fault can be certain and yet too small to
#' matter, so compare the two fits.
#'
#' A new family keeps the fit's `ar1()`. Under [student_t()] or `Gamma()` it keeps a variance curve,
#' or a variance for each level, too.
#'
#' @section What is not tested:
#' * The form of the mean. A curve that is missing, or is held too stiff by `df` or `knots`, shows
#'   as a lack of independence. See [lack_of_fit()] and [spline_test()].
#' * The smoothness of surfaces, of varying coefficients, and of curves that cannot be adaptive.
#' * The distribution of random effects, or of a family that has its own dispersion or tail.
#'
#' @param fit A fit from [mixspline()] or [smoothing_spline()]. Of several responses pick one, as in
#'   `fits[[1]]`.
#' @return A data frame with the `assumption`, its `p.value`, and the `remedy` as the text of a
#'   call. `vignette("algorithms")` describes the tests.
#' @examples
#' fit <- mixspline(weight ~ Diet * spl(Time) + (1 | Chick), ChickWeight)
#' checks <- check_assumptions(fit)
#' checks
#' mended <- eval(str2lang(checks$remedy[checks$assumption == "equal subject curves"]))
#' check_assumptions(mended)
#' @export
check_assumptions <- function(fit) {
  assumption_table(check_supported(check_fit(fit), "check_assumptions"), substitute(fit))
}

# In the order of `rust_examine()`.
assumption_names <- c(
  "independence", "constant variance", "constant smoothness", "equal roughness",
  "equal subject slopes", "equal subject curves", "distribution"
)

# `written` is the expression that gave the fit.
assumption_table <- function(fit, written) {
  table <- list(assumption = character(), p.value = numeric(), remedy = character())
  # Data without noise contradict nothing.
  if (fit$loglik < Inf) {
    study <- assumption_study(fit)
    found <- with_row_order(examined(fit, study), fit)
    made <- which(!is.na(found$p))
    table <- list(
      assumption = assumption_names[made], p.value = found$p[made],
      remedy = remedy_calls(fit, written, study, found, made)
    )
  }
  table <- as_frame(table, .set_row_names(length(table$p.value)))
  class(table) <- c("mixspline_assumptions", "data.frame")
  table
}

examined <- function(fit, study) {
  refit <- match(TRUE, vapply(study$independence, `[[`, NA, "refit"))
  if (is.na(refit)) {
    return(from_rust(rust_examine(study)))
  }
  found <- from_rust(rust_examine(replace(study, "independence", list(list()))))
  found$p[[1L]] <- refitted_independence(fit, study$independence[[refit]])
  found$alternative[[1L]] <- refit
  found
}

# The order of the rows may be that of time. It has a tenth of the level and counts only where it is
# clearly at fault, so that shuffling the rows of a true model seldom changes the result.
with_row_order <- function(found, fit) {
  p <- 10 * found$row_order
  is_news <- isTRUE(p < 0.01) && !isTRUE(found$p[[1L]] < 0.01)
  if (is_news && !isTRUE(fit$design$residual$correlated) && !is_sorted_data(fit)) {
    found$p[[1L]] <- p
    found$alternative[[1L]] <- 0L
    found$tied <- FALSE
  }
  found
}

# Whether the response or a variable mostly rises or mostly falls, if only within groups.
# Neighbouring rows are then alike for that reason, or have had their test along that variable.
is_sorted_data <- function(fit) {
  frame <- active_frame(fit$model)
  variables <- design_rows(fit$design, frame)$variables[numeric_variables(fit$design)]
  is_sorted <- function(values) {
    steps <- sign(diff(as.double(values)))
    abs(sum(steps)) > 0.3 * sum(abs(steps))
  }
  any(vapply(c(variables, frame[1L]), is_sorted, NA))
}

#' @export
print.mixspline_assumptions <- function(x, digits = 2L, ...) {
  check_digits(digits)
  if (!identical(names(x), c("assumption", "p.value", "remedy")) || nrow(x) == 0L) {
    return(NextMethod())
  }
  check_dots_empty("print()", ...)
  p <- vapply(x$p.value, format.pval, "", digits = digits)
  # `print()` would put long remedies in a table of their own.
  lines <- paste(
    format(c("assumption", x$assumption)), format(c("p.value", p), justify = "right"),
    c("remedy", x$remedy),
    sep = "  "
  )
  writeLines(paste0(" ", lines))
  invisible(x)
}

# For `summary()`, which is still of use if a test runs out of memory or of precision.
failed_assumptions <- function(fit, written) {
  table <- tryCatch(assumption_table(fit, written), mixspline_error = function(error) NULL)
  table[table$p.value < 0.01 / nrow(table), ]
}

print_failed_assumptions <- function(table) {
  if (NROW(table) > 0L) {
    cat("\nThese assumptions clearly fail. Try one remedy, and then `check_assumptions()`:\n")
    print(table)
  }
}
