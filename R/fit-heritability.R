#' Heritability
#'
#' The generalised heritability of Oakey et al. (2006): the effective degrees of freedom of a random
#' term over the most that it could have. In a balanced trial that is the usual heritability of
#' variety means. It keeps its meaning with missing plots, a spatial trend, correlated errors and
#' related varieties.
#'
#' The most is the number of levels with data, less what the fixed effects take: one for the mean.
#' A singular `covariance` lowers it by the differences between levels that it rules out. Give it
#' as it is: a small number added to its diagonal restores them, and lowers the heritability.
#'
#' @param fit A fit.
#' @param term A random term, named as in [variance_components()] or as the formula has it. Several
#'   variances, as of `"diag(0 + site | gen)"`, are pooled. It may be left out if there is one.
#' @return A number between 0 and 1.
#' @references Oakey, H., Verbyla, A., Pitchford, W., Cullis, B. and Kuchel, H. (2006). Joint
#'   modeling of additive and non-additive genetic line effects in single field trials.
#'   *Theoretical and Applied Genetics* 113, 809--819.
#' @examples
#' fit <- mixspline(Y ~ N + (1 | V) + (1 | B / V), MASS::oats)
#' heritability(fit, "V")
#' @export
heritability <- function(fit, term = NULL) {
  design <- check_fit(fit)$design
  owners <- component_terms(design)
  effects <- which(vapply(design$terms, is_effects_term, NA)[owners])
  if (length(effects) == 0L) {
    abort("The fit has no random effect. Make the varieties random, as in `(1 | gen)`.")
  }
  rows <- if (is.null(term)) effects else tested_rows(fit, term)
  texts <- unique(vapply(design$terms[owners[effects]], `[[`, "", "text"))
  is_one <- length(effects) == 1L || length(texts) == 1L && startsWith(texts[[1L]], "diag(")
  if (!all(rows %in% effects) || is.null(term) && !is_one) {
    abort(
      "`term` must name a random effect: ", code(union(texts, fit$components$term[effects])), "."
    )
  }
  problem <- fitted_mixed_problem(fit)
  fixed <- qr.Q(fixed_space(fit)$qr)
  most <- sum(vapply(rows, function(row) {
    own <- design$terms[[owners[[row]]]]
    column <- own$columns[[row - match(owners[[row]], owners) + 1L]]
    values <- rep_len(fixed_product(fit, problem)(list(column), 1), problem$nrows)
    loadings <- design$groupings[[own$group]]$relation$loadings
    rank_beside(fixed, values, problem$groups[[own$group]], loadings)
  }, 0))
  if (most == 0) {
    abort(
      code(fit$components$term[rows]), " is also among the fixed effects, which leave it nothing."
    )
  }
  min(sum(fit$components$edf[rows]) / most, 1)
}

# How many dimensions a column of `values` for each of the `levels` adds to orthonormal columns.
# With `loadings`, only those combinations of the levels count.
rank_beside <- function(orthonormal, values, levels, loadings) {
  sizes <- rowsum(values^2, levels)[, 1L]
  seen <- sizes > 0
  cosines <- rowsum(orthonormal * values, levels)[seen, , drop = FALSE] / sqrt(sizes[seen])
  if (!is.null(loadings)) {
    dense <- matrix(0, loadings$nrows, loadings$ncols)
    dense[cbind(loadings$rows, loadings$columns)] <- loadings$values
    span <- qr(dense[sort(unique(levels))[seen], , drop = FALSE] * sqrt(sizes[seen]))
    cosines <- qr.qty(span, cosines)[seq_len(span$rank), , drop = FALSE]
  }
  nrow(cosines) - if (length(cosines) > 0L) sum(svd(cosines, 0L, 0L)$d > 1 - 1e-8) else 0
}
