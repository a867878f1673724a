# Likelihood ratios under a family, and which families can be compared.

# The problem whose likelihood a test maximises. A quasi family has only its working model's.
likelihood_problem <- function(problem, fit) {
  if (is_quasi(fit)) {
    return(working_problem(problem, fit))
  }
  with_family(problem, fit$design, active_frame(fit$model))
}

# Twice the gain of the `large` problem over the solved `small` one, for responses drawn from that.
# Its curves are held, since new ones would give other means, and so other information, than the
# data have. A draw that has no fit, such as one of all zeros, is no evidence against it.
family_ratios <- function(small, large, nsim) {
  result <- attr(small, "result")
  truth <- list(design = small["family"], sigma = result$sigma, tail = result$tail)
  trials <- if (!is.null(small$family$copies)) small$weights / small$family$copies
  frame <- list(`(weights)` = small$weights, `(trials)` = trials)
  maximum <- function(problem, y) call_mixed(rust_mixed_fit, replace(problem, "y", list(y)))$loglik
  curves <- !vapply(small$terms, `[[`, NA, "random")
  batches <- split(seq_len(nsim), seq_len(nsim) %/% max(2e6 %/% small$nrows, 1))
  unlist(use.names = FALSE, lapply(batches, function(batch) {
    eta <- drawn_predictors(working_problem(small, result), length(batch), result$sigma, curves)
    responses <- responses_at(truth, eta + (small$family$offset %||% 0), frame)
    apply(responses, 2L, function(y) {
      if (all(y == y[[1L]])) 0 else 2 * (maximum(large, y) - maximum(small, y))
    })
  }))
}

# Restricted likelihoods integrate over the fixed effects, whose units are those of the link.
check_same_scale <- function(fits) {
  families <- lapply(fits, function(fit) first_block(fit)$design$family)
  kinds <- lapply(families, function(family) {
    rules <- family_rules(family)
    list(family$link %||% "identity", rules$counts, if (is.null(rules$law)) family$family)
  })
  other <- match(FALSE, vapply(kinds, identical, NA, kinds[[1L]]))
  if (!is.na(other)) {
    named <- function(i) {
      family <- families[[i]] %||% list(family = "gaussian", link = "identity")
      paste0(code(names(fits)[[i]]), " (", family_text(family), ")")
    }
    abort(
      named(1L), " and ", named(other), " have likelihoods that cannot be compared. Fit both with ",
      "one link, and both to counts or neither; or judge each by `plot(fit, \"residuals\")`.",
      class = "comparison"
    )
  }
}

is_special_case <- function(small, large) {
  name <- free_tail(large)
  !is.null(name) && small$family %in% c(large$family, c(theta = "poisson", df = "gaussian")[[name]])
}

# The test of an estimated `theta` or `df` against a given one, or against its limit.
tail_test <- function(fits, spaces, keys) {
  fits <- fits[order(vapply(fits, function(fit) fit$parameter_count, 0))]
  small <- fits[[1L]]$design$family %||% list(family = "gaussian")
  large <- fits[[2L]]$design$family
  name <- family_rules(large)$tail
  same_model <- is_same_space(spaces[[1L]], spaces[[2L]]) &&
    setequal(unlist(keys[[1L]]), unlist(keys[[2L]]))
  if (!same_model || !is_special_case(small, large)) {
    abort(
      code(names(fits)[[1L]]), " and ", code(names(fits)[[2L]]), " have different families, so ",
      "they have a test only if one adds `theta` or `df` to the same formula. ",
      "Use `compare_fits()`.",
      class = "comparison"
    )
  }
  shift <- -diff(vapply(unname(spaces[names(fits)]), `[[`, 0, "log_determinant"))
  statistic <- ratio_statistic(fits[[1L]]$loglik, fits[[2L]]$loglik - shift / 2)
  on_edge <- (small[[name]] %||% Inf) == Inf
  p <- stats::pchisq(statistic, 1, lower.tail = FALSE) / if (on_edge && statistic > 0) 2 else 1
  pair_table(fits, list(
    columns = list(RLRT = statistic, `Pr(>Chisq)` = p),
    method = paste0(
      "Restricted likelihood ratio test of ", name, " (", if (on_edge) "half of a ",
      "chi-squared null distribution)"
    )
  ))
}
