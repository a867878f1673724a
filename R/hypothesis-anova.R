#' Tests of fixed terms, and of one fit against another
#'
#' `anova(fit)` gives a Wald F test of each fixed term, with the small-sample adjustment and
#' denominator degrees of freedom of Kenward and Roger (1997).
#'
#' Each term is tested after all those that do not contain it, so the order of the formula does not
#' matter. A curve's unpenalised part counts among the fixed terms: in `y ~ g * spl(x)` the row
#' `g:x` compares the groups' linear trends, and [spline_test()] tests the curvature.
#'
#' The adjustment uses the expected information of every estimated variance parameter, those
#' estimated as zero included. A `lambda` or `df` that was given counts as known. For [ar1()] it
#' takes the first-order form, which does not depend on how the correlation is parametrised.
#'
#' @section Two fits:
#' `anova(small, large)`, in either order, gives the test that is valid for the pair.
#'
#' | The larger fit adds | Test |
#' | --- | --- |
#' | fixed effects | Kenward-Roger F test in the larger fit |
#' | one variance | [spline_test()] |
#' | correlations or residual variances | restricted likelihood ratio, against chi-squared |
#' | several variances, or `ar1()` at irregular times | the same, by parametric bootstrap |
#' | a mean for each replicated x, in place of the curve | [lack_of_fit()] |
#'
#' Other pairs have no valid test and are refused: fits to different data, fits that are not
#' nested, and fits that differ in both fixed and random terms, as penalties of different order do.
#' [compare_fits()] weighs those.
#'
#' @param object A fit.
#' @param ... At most one more fit.
#' @param nsim The number of simulated statistics, for the tests that need them; see
#'   [spline_test()].
#' @return A data frame of class `anova`. For one fit it has a row for each term, with columns
#'   `NumDF`, `DenDF`, `F value` and `Pr(>F)`. For two it has a row for each fit, the smaller
#'   first, and the p-value in the last column of the second row.
#' @references Kenward, M. G. and Roger, J. H. (1997). Small sample inference for fixed effects
#'   from restricted maximum likelihood. *Biometrics* 53, 983--997.
#' @seealso [summary.mixspline()] for single coefficients.
#' @examples
#' large <- mixspline(circumference ~ Tree * spl(age), Orange)
#' anova(large)
#' small <- mixspline(circumference ~ Tree * age + spl(age), Orange)
#' anova(small, large)
#' @importFrom stats anova
#' @export
anova.mixspline <- function(object, ..., nsim = NULL) {
  unknown <- setdiff(...names()[!vapply(list(...), is.list, NA)], "")
  if (length(unknown) > 0L) {
    abort("`anova()` has no argument ", code(unknown), ". It chooses the valid test itself.")
  }
  fits <- labelled_fits(list(object, ...), as.list(substitute(list(object, ...)))[-1L])
  lapply(fits, check_fit)
  lapply(fits, check_supported, "anova")
  if (length(fits) > 2L) {
    abort("`anova()` tests one fit or a pair. Test them two at a time, or use `compare_fits()`.")
  }
  if (length(fits) == 1L) term_tests(object, kenward_roger(object)) else pair_test(fits, nsim)
}

term_tests <- function(fit, parts) {
  terms <- fit$design$fixed_terms
  assign <- fit$design$assign[parts$kept]
  tested <- which(lengths(terms) > 0L)
  rows <- function(indices) parts$to_reported[assign %in% indices, , drop = FALSE]
  tests <- vapply(tested, function(index) {
    contains <- vapply(terms, function(other) all(terms[[index]] %in% other), NA)
    wald_test(parts, rows(index), rows(setdiff(which(contains), index)))
  }, numeric(4L))
  anova_table(
    stats::setNames(as.data.frame(t(tests)), f_columns), fit$design$term_labels[tested],
    "Wald tests of fixed terms, with Kenward-Roger degrees of freedom"
  )
}

f_columns <- c("NumDF", "DenDF", "F value", "Pr(>F)")

anova_table <- function(columns, row_names, heading) {
  structure(as_frame(columns, row_names), heading = heading, class = c("anova", "data.frame"))
}
