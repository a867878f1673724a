# Profile intervals for the coefficients of an `odespline`, and for functions of them.

# A column for each rate and effect, and one for the amounts: the number of observations that bear
# on it, the degrees of freedom that they leave, and the quantile of t.
profile_cutoffs <- function(model, level) {
  count <- length(model$counts)
  owners <- c(seq_along(model$fixed), model[["effects"]]$rates)
  by_series <- c(owners %in% model[["random"]], count > 1L && anyNA(model$known))
  freedom <- ifelse(by_series,
    count - c(tabulate(owners)[owners], 1L), max(model$freedom - error_parameter_count(model), 1)
  )
  rbind(ifelse(by_series, count, model$contrasts), freedom, stats::qt((1 + level) / 2, freedom))
}

# For the coefficients at the positions `chosen`.
coefficient_intervals <- function(fit, chosen, cutoffs) {
  model <- fit$solver
  estimates <- fit$coefficients
  amounts <- seq_along(estimates) > length(model$rates)
  states <- which(is.na(model$known[, 1L]))
  ends <- cbind(estimates, estimates)
  wald <- amounts &
    (length(model$counts) > 1L | any(model$initial_times > model$origins) | fit$sigma == 0)
  if (any(wald[chosen])) {
    limits <- estimates +
      outer(coefficient_errors(fit), c(-1, 1)) * stats::qt(cutoffs_tail(cutoffs), model$freedom)
    ends[wald, ] <- at_least_zero(model, limits[wald, ], 1)
  }
  for (j in unique(chosen[!wald[chosen] & !is.na(estimates[chosen])])) {
    if (amounts[[j]]) {
      state <- states[[j - length(model$rates)]]
      ends[j, ] <- function_interval(fit, function(rates, amounts) amounts[[state]], cutoffs)
    } else if (j %in% model[["effects"]]$rates) {
      ends[j, ] <- exp(
        function_interval(fit, function(rates, amounts) log(abs(rates[[j]])), cutoffs)
      )
      ends[j, ] <- sort(sign(estimates[[j]]) * ends[j, ])
    } else if (names(estimates)[[j]] %in% model$free) {
      ends[j, ] <- call_ode(rust_ode_interval, fit$system, model, j, cutoffs, FALSE)
    }
  }
  ends[chosen, , drop = FALSE]
}

cutoffs_tail <- function(cutoffs) stats::pt(cutoffs[3L, 1L], cutoffs[2L, 1L])

formula_intervals <- function(fit, formulas, cutoffs) {
  sides <- lapply(formulas, one_sided, "parm", "`~ log(2) / ke`")
  labels <- vapply(sides, deparse1, "")
  if (!is.null(names(formulas))) labels <- ifelse(nzchar(names(formulas)), names(formulas), labels)
  ends <- vapply(seq_along(sides), function(i) {
    values <- function(rates, amounts) {
      stats::setNames(as.list(c(rates, amounts)), c(names(fit$solver$rates), fit$system$states))
    }
    env <- environment(formulas[[i]])
    known <- values(fit$solver$rates, typical_state(fit)$values)
    if (!any(all.vars(sides[[i]]) %in% names(known))) {
      abort(code(labels[[i]]), " uses no parameter. The fit has ", code(names(known)), ".")
    }
    estimate <- evaluate(sides[[i]], known, env, code(labels[[i]]))
    if (!is_number(estimate) || !is.finite(estimate)) {
      abort(code(labels[[i]]), " must give one finite number at the estimates.")
    }
    function_interval(
      fit, function(rates, amounts) eval(sides[[i]], values(rates, amounts), env), cutoffs
    )
  }, c(0, 0))
  matrix(t(ends), ncol = 2L, dimnames = list(labels, NULL))
}

# The limits of `value(rates, amounts)`.
function_interval <- function(fit, value, cutoffs) {
  back <- order(fit$solver$state_order)
  callback <- function(rates, amounts) {
    tryCatch(suppressWarnings(as.double(value(rates, amounts[back]))), error = function(e) NaN)
  }
  derived_interval(fit, list(callback = callback), cutoffs)[-1L]
}

# The estimate and the limits of a quantity of the typical series, whose initial amounts are those
# of the fit but for the ones `given`.
derived_interval <- function(fit, quantity, cutoffs, given = NULL) {
  model <- fit$solver
  typical <- typical_state(fit)
  values <- replace(typical$values, is.na(typical$values), 0)
  errors <- typical$errors
  lone <- length(model$counts) == 1L && model$initial_times <= model$origins &&
    !anyNA(typical$values)
  if (length(given) > 0L) {
    values[names(given)] <- unlist(given)
    errors[names(given)] <- 0
    lone <- lone && !anyNA(model$known[names(given), ])
  }
  order <- model$state_order
  call_ode(rust_ode_derived, fit$system, model, c(quantity, list(
    amounts = unname(values[order]), errors = if (!lone) unname(errors[order]),
    time = model$initial_times[[1L]], cutoffs = cutoffs
  )))
}
