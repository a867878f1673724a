# Tests of the levels and trends of groups beside a curve that they share.
#
# Where the groups' x differ, such an estimate errs partly by what the curve has smoothed away.
# Kenward and Roger's variance allows for as much of that as the prior expects. A smooth curve has
# far less, and so its test would almost never reject. Beside a rougher curve that part is small
# whatever the truth, and the test holds its level.

# How many times its greatest plausible variance that curve is given.
undersmoothing <- 4

# As `kenward_roger()`, for a solved Gaussian `problem`. The `estimates` and `covariance` are those
# of the rougher model, and `adjusted` is their mean squared error under the fitted one.
undersmoothed_parts <- function(fit, problem) {
  is_shared <- vapply(problem$terms, function(term) {
    is_curve_term(term) && !term$random && is.null(term$group) && !has_given_smoothness(term)
  }, NA)
  if (!any(is_shared) || problem$loglik == Inf) {
    return(kenward_roger(fit, problem))
  }
  fitted <- problem$parameters$scales^2
  own <- which(scale_terms(problem) %in% which(is_shared))
  rough <- undersmoothing * plausible_variances(problem, is_shared)
  excess <- replace(0 * fitted, own, (rough - fitted)[own])
  problem <- with_known_curves(problem)
  at <- function(share) {
    problem$parameters$scales <- sqrt(fitted + share * excess)
    kenward_roger(fit, problem)
  }
  sigma <- at(0)$sigma
  step <- 1e-4
  both <- lapply(lapply(c(1, 1 - step), at), function(parts) {
    ratio <- (sigma / parts$sigma)^2
    parts[c("covariance", "adjusted")] <- lapply(parts[c("covariance", "adjusted")], `*`, ratio)
    parts$slope_roots <- lapply(parts$slope_roots, `*`, sqrt(ratio))
    replace(parts, "slopes", list(lapply(parts$slopes, `*`, ratio)))
  })
  # With its weights held, an estimate's mean squared error is linear in the variances.
  parts <- both[[1L]]
  parts$adjusted <- parts$adjusted - (parts$covariance - both[[2L]]$covariance) / step
  parts
}

# For each scale, the greatest square among the nodes of the posterior of the `included` terms.
plausible_variances <- function(problem, included) {
  members <- call_mixed(rust_mixed_mixture, problem, list(terms = as.list(included)))$members
  do.call(pmax, lapply(c(list(problem$parameters), members), `[[`, "scales"))^2
}

# Separate curves, as `by = g` gives, contain `g` and hold their margin, the curve that the groups
# share. Where their x differ, only that curve can tell a level from a trend. So the `factors` are
# tested beside it, by these `parts`, unless the groups plainly depart from it. NULL if there are no
# such curves.
common_curve_parts <- function(fit) {
  design <- fit$design
  curves <- design$terms[included_terms(design, NA)]
  key <- function(term) shape_key(term, design)
  shared <- vapply(Filter(function(term) is.null(term$group), curves), key, "")
  separate <- vapply(design$terms, function(term) {
    !term$random && !is.null(term$group) && !has_given_smoothness(term) && !(key(term) %in% shared)
  }, NA)
  if (!any(separate) || fit$loglik == Inf) {
    return(NULL)
  }
  departures <- lapply(design$terms[separate], function(term) {
    margins <- seq_along(term[["margins"]])
    names <- term$names[seq_len(max(margins, 1L))]
    lambdas <- term[["lambdas"]][margins]
    utils::modifyList(term, list(variances = 1L, lambdas = lambdas, names = names))
  })
  common <- departing <- refit_problem(fit)
  common$terms[separate] <- lapply(departures, utils::modifyList, list(group = NULL))
  departing$terms <- c(common$terms, departures)
  common <- solved_problem(common)
  statistic <- 2 * (solved_problem(departing)$loglik - common$loglik)
  if (statistic < stats::qchisq(0.98, length(departures))) {
    groupings <- design$groupings[vapply(departures, `[[`, 0L, "group")]
    parts <- undersmoothed_parts(fit, solved_working_problem(common))
    list(parts = parts, factors = lapply(groupings, `[[`, "labels"))
  }
}
