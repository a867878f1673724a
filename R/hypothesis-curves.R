# The tests of curves that `anova()` and `summary()` show, and the test that groups share a curve.

# A row for each estimated curve outside `( | )` terms, or NULL if there is none. Each is tested
# without the curves by group that contain it, which would take its place.
curve_tests <- function(fit, nsim = NULL) {
  terms <- fit$design$terms
  tested <- which(included_terms(fit$design, NA) & !vapply(terms, has_given_smoothness, NA))
  if (length(tested) == 0L) {
    return(NULL)
  }
  values <- vapply(tested, function(index) {
    rows <- which(component_terms(fit$design) == index)
    containing <- vapply(terms[tested], contains_curve, NA, terms[[index]], fit$design)
    ratio <- variance_ratio(fit, rows, tested[containing])
    c(sum(fit$components$edf[rows]), ratio$statistic, ratio_p_value(ratio, nsim))
  }, numeric(3L))
  anova_table(
    stats::setNames(as.data.frame(t(values)), c("edf", "RLRT", "Pr(>RLRT)")),
    make.unique(vapply(terms[tested], `[[`, "", "label")),
    "Restricted likelihood ratio tests that a curve's variance is zero"
  )
}

# What a term's curve is, apart from the groups that have a copy of it.
shape_key <- function(term, design) {
  paste(c(vapply(design$curves[curves_of(term)], curve_key, ""), term[["by"]]), collapse = " ")
}

group_labels <- function(term, design) {
  if (!is.null(term$group)) design$groupings[[term$group]]$labels
}

contains_curve <- function(outer, inner, design) {
  labels <- lapply(list(outer, inner), group_labels, design)
  all(labels[[2L]] %in% labels[[1L]]) &&
    diff(lengths(labels)) < 0L && shape_key(outer, design) == shape_key(inner, design)
}

print_curve_tests <- function(table, digits, ...) {
  if (!is.null(table)) {
    cat("\n")
    print(table, digits = digits, ...)
  }
}

# The large-sample tail of a likelihood ratio for `count` independent variances of zero.
boundary_tail <- function(x, count) {
  sum(stats::dbinom(seq_len(count), count, 0.5) * stats::pchisq(x, 1:count, lower.tail = FALSE))
}

# The variances whose null distributions are found; any others are like those.
max_null_spectra <- 6L

# The p-value of a `variance_ratio()`, the same in every call. Several variances add up independent
# statistics. Where few draws reach, the tail follows the large-sample law, which is a little
# heavier.
ratio_p_value <- function(ratio, nsim) {
  count <- length(ratio$scales)
  tail <- function(x) boundary_tail(x, count)
  if (ratio$statistic == 0 || tail(ratio$statistic) < 1e-5) {
    return(if (ratio$statistic == 0) 1 else tail(ratio$statistic))
  }
  nsim <- nsim %||% 5000L
  scales <- spread_rows(count, max_null_spectra)
  samples <- Map(ratio_sample, list(ratio), scales, nsim, seq_along(scales))
  sample <- 0
  for (i in seq_len(count) - 1L) {
    shifted <- (seq_len(nsim) + i %/% length(scales)) %% nsim + 1L
    sample <- sample + samples[[i %% length(scales) + 1L]][shifted]
  }
  reached <- min(ratio$statistic, sort(sample, decreasing = TRUE)[[min(20L, nsim)]])
  mean(sample >= reached) * tail(ratio$statistic) / tail(reached)
}

# For a larger fit that gives groups their own departures from curves of the smaller one, or that
# adds a surface. Otherwise NULL.
#
# Without those departures, each added fixed term is tested after the ones before it. Under the null
# hypothesis these tests are independent, and the likelihood ratio of the departures is independent
# of them, since it depends only on what the fixed effects leave.
shared_curve_test <- function(fits, spaces, added, keys, nsim) {
  large <- fits[[2L]]
  design <- large$design
  rows <- unlist(keys$rows[match(added$variances, keys$variances)])
  terms <- design$terms[unique(component_terms(design)[rows])]
  shared <- vapply(fits[[1L]]$design$curves, curve_key, "")
  departs <- function(term) {
    is_surface_term(term) || !term$random && curve_key(design$curves[[term$curve]]) %in% shared
  }
  own <- grepl(" (for each level|adaptive)$", added$edge)
  if (length(added$interior) > 0L || !all(own) || !all(vapply(terms, departs, NA))) {
    return(NULL)
  }
  ratio <- variance_ratio(large, rows)
  null <- solved_working_problem(ratio$small)
  p <- c(added_term_tests(large, spaces, null), ratio_p_value(ratio, nsim))
  by <- unlist(lapply(terms, function(term) {
    c(group_labels(term, design), if (!is.null(term$by)) design$variables[[term$by]]$label)
  }))
  fixed <- design$fixed_terms[match(utils::head(names(p), -1L), design$term_labels)]
  surface <- any(vapply(terms, is_surface_term, NA))
  if (!surface && !all(vapply(fixed, function(labels) any(labels %in% by), NA))) {
    return(NULL)
  }
  names(p)[[length(p)]] <- toString(vapply(terms, `[[`, "", "label"))
  parts <- paste(names(p), vapply(p, format.pval, "", digits = 3L), collapse = "; ")
  list(
    columns = combined_tests(p),
    method = c(shared_curve_title(surface, fixed, by), paste("P-values of its parts:", parts))
  )
}

# `fixed` has the labels of each added fixed term, and `by` those that the departures vary with.
shared_curve_title <- function(surface, fixed, by) {
  if (surface) {
    return("Test of the added surface")
  }
  levels_differ <- any(vapply(fixed, function(labels) all(labels %in% by), NA))
  claim <- if (levels_differ) "groups share a curve" else "groups' curves are parallel"
  paste("Test that the", claim)
}

# The p-value of each fixed term of `large` that adds to the first of the `spaces`, after those
# before it, with the variances of the solved `problem`.
added_term_tests <- function(large, spaces, problem) {
  inside <- qr.Q(qr(qr.coef(spaces[[2L]]$qr, spaces[[1L]]$columns), tol = 0))
  qr <- qr(cbind(inside, diag(nrow(inside))), tol = 1e-6)
  beyond <- setdiff(seq_len(nrow(inside)), seq_len(ncol(inside)))
  rows <- t(qr.Q(qr))[beyond, , drop = FALSE]
  owners <- large$design$assign[!is.na(large$coefficients)][qr$pivot[beyond] - ncol(inside)]
  parts <- undersmoothed_parts(large, problem)
  terms <- stats::setNames(unique(owners), large$design$term_labels[unique(owners)])
  vapply(terms, function(term) {
    later <- if (any(owners > term)) rows[owners > term, , drop = FALSE]
    wald_test(parts, rows[owners == term, , drop = FALSE], later)[[4L]]
  }, 0)
}

# One test from independent p-values: the sum of `log(threshold / p)` over those below the
# threshold. Their number is binomial, and each adds an exponential variable. Fisher's sum over all
# would let the parts that do not differ drown one that does. If none is below, the least decides.
combined_tests <- function(p, threshold = 0.15) {
  count <- length(p)
  statistic <- sum(pmax(log(threshold / p), 0))
  tails <- stats::pgamma(statistic, seq_len(count), lower.tail = FALSE)
  combined <- sum(stats::dbinom(seq_len(count), count, threshold) * tails)
  if (isTRUE(statistic == 0)) combined <- 1 - (1 - min(p))^count
  list(Statistic = statistic, `Pr(>Statistic)` = combined)
}
