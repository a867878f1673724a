#' Using a fitted differential equation
#'
#' An `odespline` has the methods of any fit (see [mixspline-methods] and [predict.mixspline()]),
#' with these differences.
#'
#' * `coef()` gives the rates, any fixed ones included, and then the estimated initial amounts,
#'   named after their species and, in brackets, their series.
#' * `vcov()` and all standard errors, those of `predict()` too, allow for the estimated rates.
#'   With `lambda = Inf` they are those of [nls()]. A rate along which the likelihood is flat has
#'   infinite variance.
#' * `confint()` gives profile-likelihood intervals for the rates, with a t quantile as for `nls()`,
#'   and Wald intervals for the amounts. An end that the data do not determine is 0 or infinite. If
#'   separate ranges of a rate fit the data, as when rates can be swapped, the interval spans them
#'   all, and that of an amount that would move with them is unbounded; `fixed` or `initial` can
#'   say which is meant.
#' * `df.residual()` and `sigma()` allow for the estimated rates. `hatvalues()` take them as given.
#' * `predict()` gives derivatives up to one more than [check_system()] says are continuous, and
#'   standard errors for the first half of the continuous ones. With `lambda = Inf` it gives both
#'   for any order, or up to 4 for a time-varying system.
#'
#' @section Likelihoods:
#' All three are evaluated at the estimated rates and `lambda`, with `sigma` profiled out. \eqn{T}
#' is the matrix that carries the unknown initial amounts to the observations, and \eqn{W} holds
#' the weights, scaled to a mean of one.
#'
#' | `type` | Initial amounts | Use |
#' | --- | --- | --- |
#' | `"profile"` | parameters | comparing systems, as [AIC()] and [compare_fits()] do |
#' | `"restricted"` | integrated out | choosing `lambda` at fixed rates |
#' | `"marginal"` | the same, plus \eqn{\log|T'WT| / 2} | what the fit maximises |
#'
#' @param object,x A fit from [odespline()].
#' @param type Which likelihood.
#' @param parm The names or positions of coefficients; by default all.
#' @param level The coverage.
#' @param digits The number of significant digits to show.
#' @param ... Not used.
#' @return `summary()` returns a list whose `coefficients` are a matrix of estimates, standard
#'   errors and 95% intervals, and whose `notes` say what the data leave open.
#' @name odespline-methods
#' @examples
#' two <- reactions(ke = "blood ->", k12 = "blood -> tissue", k21 = "tissue -> blood")
#' fit <- odespline(conc ~ time, Indometh, two, "blood",
#'   initial = c(tissue = 0), subset = Subject == 3
#' )
#' summary(fit)
#' logLik(fit, type = "marginal")
NULL

#' @rdname odespline-methods
#' @export
logLik.odespline <- function(object, type = c("profile", "marginal", "restricted"), ...) {
  check_dots_empty("logLik()", ...)
  type <- check_choice(type, "type", c("profile", "marginal", "restricted"))
  structure(
    check_fit(object)$solver$loglik[[type]],
    df = object$parameter_count, nobs = object$nobs, class = "logLik"
  )
}

#' @export
df.residual.odespline <- function(object, ...) {
  check_dots_empty("df.residual()", ...)
  max(check_fit(object)$components$edf[[2L]], 0)
}

#' @rdname odespline-methods
#' @importFrom stats confint
#' @export
confint.odespline <- function(object, parm, level = 0.95, ...) {
  check_dots_empty("confint()", ...)
  estimates <- coef(object)
  chosen <- chosen_coefficients(if (missing(parm)) seq_along(estimates) else parm, names(estimates))
  tails <- (1 + c(-1, 1) * check_level(level)) / 2
  model <- object$solver
  limit <- stats::qt(tails[[2L]], model$freedom)
  errors <- if (any(chosen > length(model$rates))) coefficient_errors(object) else 0
  ends <- estimates + outer(rep_len(errors, length(estimates)), c(-limit, limit))
  if (length(model$swaps) > 0L && any(chosen > length(model$rates))) {
    moved <- amounts_moved_by_swaps(object, ends)
    ends[moved, ] <- rep(c(-Inf, Inf), each = length(moved))
  }
  profiled <- intersect(chosen, which(is.na(model$fixed)))
  ends[profiled, ] <- rate_intervals(object, profiled, limit)
  dimnames(ends) <- list(names(estimates), paste(format(100 * tails, trim = TRUE), "%"))
  ends[chosen, , drop = FALSE]
}

# The positions of the initial amounts that leave their intervals, `ends`, when rates are swapped.
amounts_moved_by_swaps <- function(fit, ends) {
  model <- unclass(fit$solver)
  at <- seq_len(nrow(ends))[-seq_along(model$rates)]
  moved <- lapply(asplit(model$swaps, 2L), function(pair) {
    model$fixed[] <- replace(model$rates, pair, model$rates[rev(pair)])
    found <- from_rust(call_ode(rust_ode_fit, fit$system, model, FALSE))
    amounts <- initial_amounts(replace(model, names(found), found), fit$system)
    at[which(amounts < ends[at, 1L] | amounts > ends[at, 2L])]
  })
  unique(unlist(moved))
}

# For the rates at the positions `rates`, each spanning those that it can be swapped with.
rate_intervals <- function(fit, rates, limit) {
  groups <- swap_groups(fit$solver)
  needed <- which(groups %in% groups[rates])
  ends <- from_rust(
    call_ode(rust_ode_intervals, fit$system, fit$solver, needed, limit, FALSE)
  )
  ends <- matrix(ends, 2L)
  t(vapply(rates, function(j) range(ends[, groups[needed] == groups[[j]]]), c(0, 0)))
}

# A number for each rate, shared by those that can change places.
swap_groups <- function(model) {
  groups <- stats::setNames(seq_along(model$rates), names(model$rates))
  for (pair in asplit(model$swaps, 2L)) {
    groups[groups == groups[[pair[[2L]]]]] <- groups[[pair[[1L]]]]
  }
  groups
}

#' @rdname odespline-methods
#' @export
print.odespline <- function(x, digits = 4L, ...) {
  check_dots_empty("print()", ...)
  check_digits(digits)
  table <- cbind(Estimate = coef(x), `Std. Error` = coefficient_errors(x))
  print_ode_fit(x, table, digits, most = 12L)
  invisible(x)
}

#' @rdname odespline-methods
#' @export
summary.odespline <- function(object, ...) {
  check_dots_empty("summary()", ...)
  table <- cbind(Estimate = coef(object), `Std. Error` = coefficient_errors(object))
  structure(
    list(fit = object, coefficients = cbind(table, confint(object)), notes = ode_notes(object)),
    class = "summary.odespline"
  )
}

#' @export
print.summary.odespline <- function(x, digits = 4L, ...) {
  check_dots_empty("print()", ...)
  check_digits(digits)
  print_ode_fit(x$fit, x$coefficients, digits, most = Inf)
  invisible(x)
}

print_ode_fit <- function(fit, table, digits, most) {
  model <- fit$solver
  number <- function(value) format(value, digits = digits)
  measured <- apply(model$observe, 2L, describe_states)
  omitted <- stats::naprint(fit$na.action)
  cat(
    "Generalised smoothing spline fit by ",
    if (fit$method == "GCV") "GCV" else "marginal likelihood", "\n",
    "Formula: ", deparse1(fit$formula), "\n",
    big_number(fit$nobs), " observations of ", toString(measured),
    if (!is.null(model$levels)) paste(" in", big_number(length(model$levels)), "series"),
    if (nzchar(omitted)) paste0(" (", omitted, ")"),
    "; forcing on ", describe_states(model$forcing), "\n",
    sep = ""
  )
  show <- function(title, rows, labels = rownames(table)[rows]) {
    if (length(rows) > 0L) {
      cat("\n", title, ":\n", sep = "")
      cells <- c(list(` ` = labels), asplit(table[rows, , drop = FALSE], 2L))
      print_table(utils::head(list2DF(lapply(cells, as.vector)), most), digits)
      if (length(rows) > most) cat("and", length(rows) - most, "more\n")
    }
  }
  rates <- seq_along(model$rates)
  table[which(!is.na(model$fixed)), -1L] <- NA
  labels <- paste0(names(model$rates), ifelse(is.na(model$fixed), "", " (fixed)"))
  schemes <- fit$system[["reactions"]]
  if (!is.null(schemes)) {
    schemes <- tapply(schemes, names(schemes), toString)[names(model$rates)]
    labels <- paste0(format(labels), "  ", schemes)
  }
  show("Rates", rates, labels)
  times <- unique(model$initial_times)
  when <- if (length(times) == 1L) paste("time", format(times)) else "the first times"
  show(paste("Initial amounts, at", when), setdiff(seq_len(nrow(table)), rates))
  cat(
    "\nlambda ", number(model$lambda), if (!model$lambda_estimated) " (fixed)",
    if (model$lambda == Inf) ": no forcing", ", effective degrees of freedom ", number(fit$edf),
    "\nsigma ", number(fit$sigma), " on ", number(df.residual(fit)), " degrees of freedom",
    ", profile log-likelihood ", format(round(fit$loglik, 3L), nsmall = 3L), "\n",
    sep = ""
  )
  writeLines(strwrap(ode_notes(fit), exdent = 2L))
}

# What the data leave open, in sentences.
ode_notes <- function(fit) {
  model <- fit$solver
  swapped <- Filter(function(set) length(set) > 1L, split(names(model$rates), swap_groups(model)))
  open <- union(model$undetermined, flat_rates(model))
  # Equal rates that can be swapped are at a turning point, not on a ridge.
  equal <- abs(model$rates[model$swaps[1L, ]] / model$rates[model$swaps[2L, ]] - 1) < 0.01
  open <- setdiff(open, setdiff(model$swaps[, equal], model$undetermined))
  missing <- names(which(is.na(fit$coefficients)))
  c(
    vapply(unname(swapped), function(set) {
      paste0(
        "The rates ", code(set), " can be swapped with no change in the fit, so the data cannot ",
        "say which is which, and their intervals span both."
      )
    }, ""),
    if (length(open) > 0L) paste0("The data do not determine ", code(open), "; see confint()."),
    if (length(missing) > 0L) paste0("The sampling times hide the initial ", code(missing), "."),
    if (fit$sigma == 0 && model$lambda == 0) "The fit interpolates the data: sigma is zero.",
    if (model$interpolation_gain > 3) {
      paste(
        "The likelihood is higher towards interpolation, where sigma is zero;",
        "this is the best maximum with positive sigma."
      )
    },
    if (!fit$converged) convergence_warning(fit)
  )
}
