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
#' @param object A fit.
#' @param ... Not used.
#' @return A data frame of class `anova`, with columns `NumDF`, `DenDF`, `F value` and `Pr(>F)`.
#' @references Kenward, M. G. and Roger, J. H. (1997). Small sample inference for fixed effects
#'   from restricted maximum likelihood. *Biometrics* 53, 983--997.
#' @seealso [summary.mixspline()] for single coefficients.
#' @examples
#' anova(mixspline(circumference ~ Tree * spl(age), Orange))
#' @importFrom stats anova
#' @export
anova.mixspline <- function(object, ...) {
  check_fit(object, "object")
  term_tests(object, kenward_roger(object))
}

term_tests <- function(fit, parts) {
  terms <- fit$design$fixed_terms
  assign <- fit$design$assign[parts$kept]
  tested <- which(lengths(terms) > 0L)
  rows <- function(indices) parts$to_reported[assign %in% indices, , drop = FALSE]
  tests <- vapply(tested, function(index) {
    if (!(index %in% assign) || fit$loglik == Inf) {
      return(c(sum(assign == index), NA, NA, NA))
    }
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
