# `anova(small, large)`: finds how two fits are nested, and applies the test for that.

pair_test <- function(fits, nsim) {
  check_same_data(fits)
  spaces <- lapply(fits, function(fit) fixed_space(unpenalised_fit(fit)))
  keys <- lapply(fits, variance_parameters)
  if (!identical(fits[[1L]]$design$family, fits[[2L]]$design$family)) {
    return(tail_test(fits, spaces, keys))
  }
  if (differ_in_shapes(fits)) {
    return(curve_shape_test(fits, spaces, nsim))
  }
  for (pair in list(1:2, 2:1)) {
    test <- nested_test(fits[pair], spaces[pair], keys[pair], nsim)
    if (!is.null(test)) {
      return(pair_table(fits[pair], test))
    }
  }
  abort(
    code(names(fits)[[1L]]), " and ", code(names(fits)[[2L]]), " have no valid test: ",
    if (is_same_space(spaces[[1L]], spaces[[2L]])) {
      "neither is a special case of the other. "
    } else {
      paste(
        "different fixed effects must be nested, and have the same curves and random terms, unless",
        "all that is added is by the groups of a curve. "
      )
    },
    "Use `compare_fits()` to weigh them.",
    if (length(c(keys[[1L]]$edge, keys[[2L]]$edge)) > 0L) {
      " To test whether groups share a curve, compare `y ~ spl(x)` with `y ~ g * spl(x)`."
    },
    if (any(vapply(c(fits[[1L]]$design$terms, fits[[2L]]$design$terms), is_surface_term, NA))) {
      " To test whether two curves are enough, compare `spl(x) + spl(z)` with `spl(x) * spl(z)`."
    },
    class = "comparison"
  )
}

# The `columns` and `method` of the test of the first fit within the second, or NULL if none.
nested_test <- function(fits, spaces, keys, nsim) {
  added <- added_parameters(keys[[1L]], keys[[2L]])
  if (is.null(added) || !is_within(spaces[[1L]], spaces[[2L]])) {
    return(saturated_test(fits, keys[[2L]], nsim))
  }
  more_fixed <- ncol(spaces[[2L]]$columns) > ncol(spaces[[1L]]$columns)
  more_random <- length(unlist(added)) > 0L
  if (more_fixed && !more_random) {
    fixed_test(fits[[2L]], spaces)
  } else if (more_random && !more_fixed) {
    shift <- spaces[[1L]]$log_determinant - spaces[[2L]]$log_determinant
    random_test(fits, added, keys[[2L]], nsim, shift)
  } else if (more_fixed) {
    shared_curve_test(fits, spaces, added, keys[[2L]], nsim)
  }
}

# The smaller model is the large one's coefficients confined to a subspace.
fixed_test <- function(large, spaces) {
  inside <- qr.coef(spaces[[2L]]$qr, spaces[[1L]]$columns)
  outside <- seq_len(nrow(inside)) > ncol(inside)
  rows <- t(qr.Q(qr(inside, tol = 0), complete = TRUE))[outside, , drop = FALSE]
  list(
    columns = stats::setNames(as.list(wald_test(kenward_roger(large), rows)), f_columns),
    method = "Wald test of the added fixed effects, with Kenward-Roger degrees of freedom"
  )
}

random_test <- function(fits, added, keys, nsim, shift) {
  if (changes_variance(fits, added)) {
    return(variance_function_test(fits, added, shift))
  }
  if (length(unlist(added)) == 1L && length(added$variances) == 1L) {
    test <- variance_test(fits[[2L]], keys$rows[[match(added$variances, keys$variances)]], nsim)
  } else {
    designs <- lapply(fits, function(fit) unpenalised_fit(fit)$design)
    # Tests hold the knots and any variance function fixed, at those of the larger fit.
    curves <- lapply(designs, function(design) vapply(design$curves, curve_key, ""))
    shared <- match(curves[[1L]], curves[[2L]], 0L)
    for (i in which(shared > 0L)) {
      designs[[1L]]$curves[[i]]$spec <- designs[[2L]]$curves[[shared[[i]]]]$spec
    }
    problems <- Map(designs, fits, f = function(design, fit) {
      frame <- active_frame(with_precision(fit$model, fits[[2L]]$model[["(precision)"]]))
      solved_problem(likelihood_problem(mixed_problem(design, frame), fits[[2L]]))
    })
    statistic <- ratio_statistic(problems[[1L]]$loglik, problems[[2L]]$loglik - shift / 2)
    df <- diff(vapply(unname(fits), nominal_count, 0))
    p <- stats::pchisq(statistic, df, lower.tail = FALSE)
    if (length(unlist(added)) == length(added$interior)) {
      return(list(
        columns = list(RLRT = statistic, Df = df, `Pr(>Chisq)` = p),
        method = "Restricted likelihood ratio test (chi-squared null distribution)"
      ))
    }
    test <- boundary_test(statistic, added) %||%
      bootstrap_test(statistic, problems[[1L]], problems[[2L]], nsim, if (df >= 1) p, shift)
  }
  list(columns = list(RLRT = test$statistic, `Pr(>Chisq)` = test$p.value), method = test$method)
}

# For adaptive curves, or a nugget that is beyond what a bootstrap would reach. Otherwise NULL.
boundary_test <- function(statistic, added) {
  keys <- unname(unlist(added))
  p <- if (statistic > 0) boundary_tail(statistic, length(keys)) else 1
  if (identical(keys, "nugget") && p < beyond_bootstrap || all(endsWith(keys, " adaptive"))) {
    method <- "Restricted likelihood ratio test (chi-squared, for variances on their boundary)"
    list(statistic = statistic, p.value = p, method = method)
  }
}

# The test of lack of fit, if the larger fit is just a mean for each set of replicates.
saturated_test <- function(fits, keys, nsim) {
  large <- fits[[2L]]
  if (length(c(unlist(keys), large$design$family)) > 0L || has_error_structure(fits[[1L]])) {
    return(NULL)
  }
  error <- pure_error(fits[[1L]])
  if (large$rank == error$count && error$df > 0 && fits[[1L]]$rank < large$rank &&
    abs(large$sigma^2 * error$df - error$squares) <= 1e-8 * error$squares) {
    test <- lack_of_fit(fits[[1L]], nsim)
    values <- unname(c(test$parameter, test$statistic, test$p.value))
    list(columns = stats::setNames(as.list(values), f_columns), method = test$method)
  }
}

pair_table <- function(fits, test) {
  each <- function(name) unname(vapply(fits, function(fit) as.double(fit[[name]]), 0))
  columns <- list(npar = each("parameter_count"), edf = each("edf"))
  if (!is.null(test$columns$RLRT) && !is_quasi(fits[[1L]])) columns$logLik <- each("loglik")
  columns <- c(columns, lapply(test$columns, function(value) c(NA, value)))
  models <- paste0(names(fits), ": ", vapply(fits, function(fit) {
    residual <- if (is.call(fit$call$residual)) deparse1(fit$call$residual)
    toString(c(deparse1(fit$formula), residual))
  }, ""))
  anova_table(columns, names(fits), c(test$method, models))
}
