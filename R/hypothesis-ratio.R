# Restricted likelihood ratio tests. Each gives a `statistic`, a `p.value`, the `sample` behind it
# and the name of its `method`.

# The terms with the variances in `rows` estimated or, if `zero`, removed. Any other smoothness
# that was given is held at its lambda.
hypothesis_terms <- function(fit, rows, zero) {
  owners <- component_terms(fit$design)
  terms <- Map(fit$design$terms, split(seq_along(owners), owners), f = function(term, own) {
    tested <- own %in% rows
    if (is_surface_term(term)) {
      term$lambdas[tested] <- if (zero) Inf else NA
    } else if (is_curve_term(term)) {
      lambdas <- replace(fit$components$lambda[own], !has_given_smoothness(term), NA)
      term$lambdas <- replace(lambdas, tested, if (zero) Inf else NA)
      # The null distributions are those of a constant smoothness.
      if (any(tested)) term$adaptive <- NULL
    } else if (zero) {
      term$columns <- term$columns[!tested]
    }
    term
  })
  Filter(function(term) !is_effects_term(term) || length(term$columns) > 0L, terms)
}

refit_problem <- function(fit) {
  problem <- likelihood_problem(fitted_mixed_problem(unpenalised_fit(fit)), fit)
  replace(problem, "method", "REML")
}

solved_working_problem <- function(solved) working_problem(solved, attr(solved, "result"))

# The `statistic` for the variances in `rows` of the fit's components, the problems that are `large`
# and `small` with and without them, of which the second is solved, and the `scales` of those rows.
# The curve terms `without` are in neither.
variance_ratio <- function(fit, rows, without = integer()) {
  large <- small <- refit_problem(fit)
  absent <- which(component_terms(fit$design) %in% without)
  large$terms <- hypothesis_terms(fit, rows, zero = FALSE)
  large$terms[without] <- hypothesis_terms(fit, absent, zero = TRUE)[without]
  small$terms <- hypothesis_terms(fit, c(rows, absent), zero = TRUE)
  small <- solved_problem(small)
  terms <- fit$design$terms[component_terms(fit$design)]
  whole <- length(absent) == 0L
  loglik <- if (whole) own_maximum(fit, large, terms[rows]) else solved_problem(large)$loglik
  list(
    statistic = ratio_statistic(small$loglik, loglik), large = large, small = small,
    scales = component_scales(fit$design)[rows], rows = rows, design = fit$design
  )
}

# The greatest likelihood of the fit's own `problem`, in which the `tested` terms are estimated.
own_maximum <- function(fit, problem, tested) {
  differs <- function(term) has_given_smoothness(term) || is_adaptive(term)
  maximised <- fit$method == "REML" && !any(vapply(tested, differs, NA))
  if (maximised && !is_quasi(fit)) fit$loglik else maximum_loglik(fit, problem)
}

# Draws of the statistic for the `i`th of its variances. One direction of a surface acts alone if
# the others are rigid.
ratio_sample <- function(ratio, i, nsim, seed) {
  scale <- ratio$scales[[i]]
  owners <- component_terms(ratio$design)
  index <- owners[[ratio$rows[[i]]]]
  count <- length(ratio$design$terms[[index]][["margins"]])
  if (count > 0L) {
    place <- ratio$rows[[i]] - match(index, owners)
    ratio$large$terms[[index]]$lambdas[] <- replace(rep(Inf, count), place %% count + 1L, NA)
    scale <- match(index, scale_terms(ratio$design)) + place %/% count
  }
  problem <- unshaped(working_problem(ratio$large, attr(ratio$small, "result")))
  call_mixed(rust_simulate_ratio, problem, list(
    scale = scale, errors = ratio$small$parameters, nsim = nsim, seed = seed
  ))
}

# Tests that the variances in `rows` of the fit's components are zero.
variance_test <- function(fit, rows, nsim, bootstrap = FALSE) {
  ratio <- variance_ratio(fit, rows)
  if (bootstrap || length(rows) > 1L || is.na(ratio$scales)) {
    if (bootstrap) nsim <- nsim %||% 999L
    return(bootstrap_test(ratio$statistic, ratio$small, ratio$large, nsim, ratio_bound(ratio)))
  }
  terms <- fit$design$terms[component_terms(fit$design)]
  others <- !all(vapply(terms[-rows], has_given_smoothness, NA)) || has_error_structure(fit)
  method <- if (others) "approximation of Greven et al." else "exact null distribution"
  if (has_family(fit)) method <- "null distribution of the working model"
  simulated_test(ratio$statistic, method, function(seed) {
    ratio_sample(ratio, 1L, nsim %||% 10000L, seed)
  })
}

# A large-sample p-value of a `variance_ratio()` that errs on the high side. The directions of a
# surface are not independent, and the effects of a correlated term take their covariances along.
ratio_bound <- function(ratio) {
  if (!anyNA(ratio$scales)) {
    return(boundary_tail(ratio$statistic, length(ratio$rows)))
  }
  owners <- component_terms(ratio$design)
  correlated <- is.na(ratio$scales) &
    vapply(ratio$design$terms[owners[ratio$rows]], is_effects_term, NA)
  sizes <- tabulate(owners)
  left <- sizes - tabulate(owners[ratio$rows[correlated]], length(sizes))
  df <- length(ratio$rows) + sum(choose(sizes, 2) - choose(left, 2))
  stats::pchisq(ratio$statistic, df, lower.tail = FALSE)
}

# Zero if the smaller model fits exactly, or the gain is within the error of the two searches.
ratio_statistic <- function(small, large) {
  gain <- if (small == Inf) 0 else 2 * (large - small)
  if (gain > 1e-7 + 1e-11 * abs(small)) gain else 0
}

# `draw` takes a seed for the core's generator.
simulated_test <- function(statistic, method, draw, name = "Restricted likelihood ratio test") {
  sample <- if (statistic > 0) draw(sample.int(2^45, 1L)) else numeric()
  list(
    statistic = statistic, p.value = (1 + sum(sample >= statistic)) / (1 + length(sample)),
    sample = sample, method = paste0(name, " (", method, ")")
  )
}

# Below this a large-sample p-value says more than 999 draws could.
beyond_bootstrap <- 1e-4
# With so many draws beyond the statistic, its p-value is known to a seventh of itself.
enough_exceedances <- 50L

# `small` is solved. `bound` is a large-sample p-value that errs on the high side, if there is one.
# `shift` is the part of the ratio that is due to the coding of fixed effects.
bootstrap_test <- function(statistic, small, large, nsim, bound = NULL, shift = 0) {
  if (is.null(nsim) && isTRUE(bound < beyond_bootstrap)) {
    method <- "Restricted likelihood ratio test (chi-squared, beyond the reach of a bootstrap)"
    return(list(statistic = statistic, p.value = bound, sample = numeric(), method = method))
  }
  draw <- function(count, seed) {
    if (!is.null(small[["family"]])) {
      return(family_ratios(small, large, count))
    }
    test <- list(kind = "ratio", large = tagged_problem(unshaped(large)), seed = seed)
    bootstrap_sample(small, test, count)
  }
  simulated_test(statistic, "parametric bootstrap", function(seed) {
    sample <- numeric()
    for (count in nsim %||% c(119L, 120L, 240L, 520L)) {
      sample <- c(sample, pmax(draw(count, seed) - shift, 0))
      if (sum(sample >= statistic) >= enough_exceedances) break
      seed <- sample.int(2^45, 1L)
    }
    sample
  })
}

bootstrap_sample <- function(problem, test, nsim) {
  call_mixed(rust_bootstrap, unshaped(problem), c(test, list(nsim = nsim %||% 999L)))
}
