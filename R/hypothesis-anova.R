#' Tests of the terms of a fit, and of one fit against another
#'
#' `anova(fit)` gives a Wald F test of each fixed term, with the small-sample adjustment and
#' denominator degrees of freedom of Kenward and Roger (1997), and below those a likelihood ratio
#' test of each curve.
#'
#' Each fixed term is tested after all those that do not contain it, so the order of the formula
#' does not matter. A curve's unpenalised part counts among them: in `y ~ g * spl(x)` the row `g:x`
#' compares the groups' linear trends, and the test of `g:spl(x)` their curvature. For one test that
#' the groups differ in any way, compare that fit with `y ~ spl(x)`.
#'
#' In `y ~ g + spl(x, by = g)` the row `g` asks whether the curves differ by a constant. It is
#' tested beside one curve for all groups, unless their shapes plainly differ. That curve is made
#' rougher than its estimate, so that the test holds its level even if the groups' x do not overlap.
#'
#' The test of a curve is that of [spline_test()], but its draws are the same in every call, and a
#' p-value too small to simulate is extrapolated. It too leaves out the terms that contain it, so
#' `spl(x)` is tested without `g:spl(x)`. The variances of `by = g` are tested together.
#' [spline_test()] also tests `( | )` terms.
#'
#' The adjustment uses the expected information of every estimated variance parameter, those
#' estimated as zero included. A `lambda` or `df` that was given counts as known. So do the
#' variances of curves in a test that they would leave with almost no degrees of freedom, as can
#' happen where groups have different x. For [ar1()] it
#' takes the first-order form, which does not depend on how the correlation is parametrised.
#'
#' @section Two fits:
#' `anova(small, large)`, in either order, gives the test that is valid for the pair.
#'
#' | The larger fit adds | Test |
#' | --- | --- |
#' | fixed effects | Kenward-Roger F test in the larger fit |
#' | a surface, as `spl(x) * spl(z)` does | one test of its fixed terms and its variances |
#' | one variance | [spline_test()] |
#' | `adaptive = TRUE` | restricted likelihood ratio, against a mixture of chi-squared |
#' | correlations or residual variances | restricted likelihood ratio, against chi-squared |
#' | a [variance function][variance-functions] | the same, or a mixture of chi-squared for a curve |
#' | several variances, or `ar1()` at irregular times | the same, by parametric bootstrap |
#' | a curve for each group, as `g * spl(x)` does to `spl(x)` | one test of all that differs |
#' | a mean for each replicated x, in place of the curve | [lack_of_fit()] |
#'
#' The test that groups share a curve combines independent tests of their levels, their trends and
#' their curvature, whose p-values it also prints. It has more power than Bonferroni's rule
#' when several of them differ, and the same when only one does.
#'
#' Other pairs have no valid test and are refused: fits to different data, fits that are not nested,
#' and other fits that differ in both fixed and random terms, as penalties of different order do.
#' [compare_fits()] weighs those.
#'
#' @param object A fit.
#' @param ... At most one more fit.
#' @param nsim The number of simulated statistics, for the tests that need them; see
#'   [spline_test()].
#' @return A data frame of class `anova`. For one fit it has a row for each term, with columns
#'   `NumDF`, `DenDF`, `F value` and `Pr(>F)`, and its attribute `"curves"` has the `edf`, `RLRT`
#'   and p-value of each curve. For two it has a row for each fit, the smaller first, and the
#'   p-value in the last column of the second row.
#' @references Kenward, M. G. and Roger, J. H. (1997). Small sample inference for fixed effects
#'   from restricted maximum likelihood. *Biometrics* 53, 983--997.
#' @seealso [summary.mixspline()] for single coefficients.
#' @examples
#' large <- mixspline(circumference ~ Tree * spl(age), Orange)
#' anova(large)
#' small <- mixspline(circumference ~ Tree * age + spl(age), Orange)
#' anova(small, large)
#' anova(mixspline(circumference ~ spl(age), Orange), large)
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
  nsim <- check_nsim(nsim)
  if (length(fits) == 2L) {
    return(pair_test(fits, nsim))
  }
  table <- term_tests(object)
  curves <- curve_tests(object, nsim)
  if (is.null(curves)) {
    return(table)
  }
  structure(table, curves = curves, class = c("mixspline_anova", class(table)))
}

#' @export
print.mixspline_anova <- function(x, digits = max(getOption("digits") - 2L, 3L), ...) {
  NextMethod()
  print_curve_tests(attr(x, "curves"), digits, ...)
  invisible(x)
}

term_tests <- function(fit) {
  parts <- kenward_roger(fit)
  terms <- fit$design$fixed_terms
  assign <- fit$design$assign[parts$kept]
  tested <- which(lengths(terms) > 0L)
  common <- common_curve_parts(fit)
  rows <- function(indices) parts$to_reported[assign %in% indices, , drop = FALSE]
  tests <- vapply(tested, function(index) {
    contains <- vapply(terms, function(other) all(terms[[index]] %in% other), NA)
    given <- lapply(setdiff(which(contains), index), function(other) {
      own <- fit$design$fixed[fit$design$assign == other & parts$kept]
      without_margins(rows(other), own, fit$design, other, index)
    })
    is_level <- any(vapply(common$factors, function(labels) all(terms[[index]] %in% labels), NA))
    wald_test(if (is_level) common$parts else parts, rows(index), do.call(rbind, given))
  }, numeric(4L))
  anova_table(
    stats::setNames(as.data.frame(t(tests)), f_columns), fit$design$term_labels[tested],
    "Wald tests of fixed terms, with Kenward-Roger degrees of freedom"
  )
}

# A term whose margin is not in the model holds that margin too, as `g:x` holds the common slope in
# `g + g:x`. The test of `g` must leave that free. This gives the combinations of the `rows` of the
# term `outer`, which are for its `columns`, that are zero if it varies with the `inner` term in no
# way.
without_margins <- function(rows, columns, design, outer, inner) {
  terms <- design$fixed_terms
  group <- if (length(columns) > 0L) columns[[1L]]$group
  grouping <- if (!is.null(group)) design$groupings[[group]]
  lacking <- Filter(function(label) {
    !any(vapply(terms, setequal, NA, setdiff(terms[[outer]], label)))
  }, intersect(terms[[inner]], grouping$labels))
  if (length(lacking) == 0L) {
    return(rows)
  }
  codes <- as.data.frame(cell_codes(grouping))
  shapes <- vapply(columns, function(column) toString(column[c("variables", "unpenalised")]), "")
  do.call(rbind, lapply(split(seq_along(columns), shapes), function(own) {
    values <- vapply(columns[own], function(column) {
      summed_contrast(design, list(column), 1)
    }, numeric(nrow(codes)))
    margins <- lapply(lacking, function(label) {
      others <- combinations(codes[grouping$labels != label])
      null_space(values - (rowsum(values, others) / tabulate(others))[others, , drop = FALSE])
    })
    crossprod(null_space(t(do.call(cbind, margins))), rows[own, , drop = FALSE])
  }))
}

# An orthonormal basis of the vectors that a matrix takes to zero.
null_space <- function(matrix) {
  qr <- qr(t(matrix))
  qr.Q(qr, complete = TRUE)[, seq_len(ncol(matrix)) > qr$rank, drop = FALSE]
}

f_columns <- c("NumDF", "DenDF", "F value", "Pr(>F)")

anova_table <- function(columns, row_names, heading) {
  structure(as_frame(columns, row_names), heading = heading, class = c("anova", "data.frame"))
}
