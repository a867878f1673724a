#' Is a variance zero?
#'
#' The restricted likelihood ratio test that the variance of a curve or random effect is zero. For
#' `spl(x)` that asks whether a straight line would do, and for `g:spl(x)` whether the curves
#' of the groups differ by more than straight lines.
#'
#' The null distribution is far from chi-squared, and is simulated; `set.seed()` makes it
#' reproducible. The result names the method.
#'
#' * With no other variance parameter it is the exact one of Crainiceanu and Ruppert (2004).
#' * Beside other variances it is the approximation of Greven et al. (2008), which takes the other
#'   random effects, and the residual structure, as known.
#' * Where the hypothesis removes several parameters, as a correlated random slope or all the
#'   curves of `by = g` do, it is a parametric bootstrap, which fits both models `nsim` times.
#'
#' The knots are those of the fit. The tested variance is estimated by REML even if the fit was
#' given its `lambda` or `df`, or used GCV; a smoothness given to another term counts as known.
#'
#' For an [odespline()] the test is of zero forcing, by a parametric bootstrap that estimates the
#' rates in each draw.
#'
#' @param fit A fit.
#' @param term A `term` of [variance_components()], or a term as the formula has it, such as
#'   `"pspl(x, knots = 20)"` or `"(1 | id)"`. It may be left out if there is one curve.
#' @param nsim The number of simulated statistics: by default 10,000, or up to 999 for a bootstrap.
#'   Unless it is given or `bootstrap` is set, a bootstrap stops once 50 draws exceed the statistic,
#'   and is left out where the large-sample p-value is below 0.0001.
#' @param bootstrap Whether to use the parametric bootstrap even where it is not needed.
#' @return An `htest`, which also holds the simulated statistics as `sample`. If the variance is
#'   estimated as zero, the p-value is one and nothing is simulated.
#' @references Crainiceanu, C. M. and Ruppert, D. (2004). Likelihood ratio tests in linear mixed
#'   models with one variance component. *Journal of the Royal Statistical Society B* 66, 165--185.
#'
#'   Greven, S., Crainiceanu, C. M., Kuechenhoff, H. and Peters, A. (2008). Restricted likelihood
#'   ratio testing for zero variance components in linear mixed models. *Journal of Computational
#'   and Graphical Statistics* 17, 870--891.
#' @seealso [anova.mixspline()] for fixed terms, and [lack_of_fit()].
#' @examples
#' set.seed(1)
#' spline_test(mixspline(dist ~ spl(speed), cars))
#' spline_test(mixspline(circumference ~ Tree * spl(age), Orange), "Tree:spl(age)")
#' @export
spline_test <- function(fit, term = NULL, nsim = NULL, bootstrap = FALSE) {
  check_fit(fit)
  check_flag(bootstrap, "bootstrap")
  nsim <- check_nsim(nsim)
  zero_variance_test(fit, term, nsim, bootstrap)
}

#' @export
zero_variance_test.default <- function(fit, term, nsim, bootstrap) {
  rows <- tested_rows(fit, term)
  test <- variance_test(fit, rows, nsim, bootstrap)
  structure(class = "htest", list(
    statistic = c(RLRT = test$statistic), parameter = c(nsim = length(test$sample)),
    p.value = test$p.value, null.value = c(variance = 0), alternative = "greater",
    method = test$method, sample = test$sample,
    data.name = paste(toString(fit$components$term[rows], width = 60L), "in", deparse1(fit$formula))
  ))
}

check_nsim <- function(nsim) if (!is.null(nsim)) check_count(nsim, "nsim", max = 1e7)

# The rows of the variance components that `term` names.
tested_rows <- function(fit, term) {
  terms <- fit$design$terms[component_terms(fit$design)]
  names <- fit$components$term[seq_along(terms)]
  if (length(terms) == 0L) {
    abort("The fit has no curve or random effect to test. `anova()` tests fixed terms.")
  }
  if (is.null(term)) {
    curves <- !vapply(terms, is_effects_term, NA)
    rows <- which(curves | !any(curves))
    if (length(unique(component_terms(fit$design)[rows])) > 1L) {
      abort("The fit has several variances. Say which to test with `term`: ", code(names), ".")
    }
    return(rows)
  }
  text <- if (inherits(term, "formula")) label_of(term[[length(term)]]) else term
  if (!is.character(text) || length(text) != 1L || is.na(text)) {
    abort("`term` must be the name of one term: ", code(names), ".")
  }
  rows <- if (text %in% names) match(text, names) else written_rows(text, terms, names)
  if (length(rows) == 0L) {
    abort(code(text), " is not a curve or random effect of the fit. Choose from ", code(names), ".")
  }
  with_tied_rows(rows, terms[[rows[[1L]]]], names)
}

# The directions of a surface with variances for each level can only go together.
with_tied_rows <- function(rows, term, names) {
  tied <- is_surface_term(term) && term$variances > length(term$margins)
  if (tied) which(names %in% term$names) else rows
}

# Text is parsed, never evaluated.
written_rows <- function(text, terms, names) {
  expr <- tryCatch(str2lang(text), error = function(e) NULL)
  while (head_of(expr) == "(") expr <- expr[[2L]]
  factors <- function(expr) {
    if (head_of(expr) == ":") unlist(lapply(as.list(expr)[-1L], factors)) else label_of(expr)
  }
  among <- function(labels, wanted) {
    which(vapply(labels, function(label) {
      setequal(factors(tryCatch(str2lang(label), error = function(e) label)), wanted)
    }, NA, USE.NAMES = FALSE))
  }
  field <- function(name) vapply(terms, `[[`, "", name)
  if (!(head_of(expr) %in% c("|", "||"))) {
    wanted <- factors(expr)
    return(union(among(field("text"), wanted), among(field("label"), wanted)))
  }
  group <- factors(expr[[3L]])
  parts <- summands(expr[[2L]])
  effects <- vapply(parts, function(part) if (part$added) label_of(part$expr) else "0", "")
  rows <- lapply(setdiff(effects, c("0", "1")), function(effect) {
    wanted <- c(group, effect)
    curve <- among(field("text"), wanted)
    if (length(curve) > 0L) c(curve, among(field("label"), group)) else among(names, wanted)
  })
  if (!("0" %in% effects)) rows <- c(rows, list(among(names, group)))
  if (all(lengths(rows) > 0L)) sort(unique(unlist(rows)))
}
