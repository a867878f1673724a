# The text of `print()` and `summary()` for an `odespline`.

print_ode_fit <- function(fit, table, digits, notes, most) {
  model <- fit$solver
  number <- function(value) format(value, digits = digits)
  omitted <- stats::naprint(fit$na.action)
  time <- fit$model[[fit$design$time]]
  cat(
    "Generalised smoothing spline fit by ",
    if (fit$method == "GCV") "GCV" else "marginal likelihood", "\n",
    "Formula: ", deparse1(fit$formula),
    if (inherits(time, time_classes)) paste0(" (time in ", time_unit(time), ")"), "\n",
    big_number(fit$nobs), " observations of ", toString(describe_outputs(model)),
    if (!is.null(model$levels)) paste(" in", big_number(length(model$levels)), "series"),
    if (nzchar(omitted)) paste0(" (", omitted, ")"),
    if (!is.null(model[["doses"]])) describe_doses(length(model$doses$time)),
    "; forcing on ", describe_states(model$forcing), "\n",
    sep = ""
  )
  print_ode_coefficients(fit, table, digits, most)
  errors <- describe_errors(fit, number)
  cat(
    "\nlambda ", number(model$lambda), if (!model$lambda_estimated) " (fixed)",
    if (model$lambda == Inf) ": no forcing", ", effective degrees of freedom ", number(fit$edf),
    "\nsigma ", number(fit$sigma), " on ", number(df.residual(fit)), " degrees of freedom",
    ", profile log-likelihood ", format(round(fit$loglik, 3L), nsmall = 3L), "\n",
    if (!is.null(errors)) paste0("Standard deviation of the errors: ", errors, "\n"),
    sep = ""
  )
  writeLines(strwrap(notes, exdent = 2L))
}

describe_doses <- function(count) {
  paste0(", after ", big_number(count), if (count == 1L) " dose" else " doses")
}

print_ode_coefficients <- function(fit, table, digits, most) {
  model <- fit$solver
  show <- function(title, rows, labels = rownames(table)[rows], ..., shown = Inf) {
    if (length(rows) > 0L) {
      cat("\n", title, ":\n", sep = "")
      cells <- c(list(` ` = labels), asplit(table[rows, , drop = FALSE], 2L), ...)
      print_table(utils::head(list2DF(lapply(cells, as.vector)), shown), digits)
      if (length(rows) > shown) cat("and", length(rows) - shown, "more\n")
    }
  }
  rates <- seq_along(model$fixed)
  table[which(!is.na(model$fixed)), -1L] <- NA
  labels <- paste0(names(model$rates)[rates], ifelse(is.na(model$fixed), "", " (fixed)"))
  schemes <- fit$system[["reactions"]]
  if (!is.null(schemes)) {
    schemes <- tapply(schemes, names(schemes), toString)[names(model$rates)[rates]]
    labels <- paste0(format(labels), "  ", replace(schemes, is.na(schemes), "volume"))
  }
  random <- model[["random"]]
  between <- if (!is.null(random)) list(`SD of log` = replace(NA * rates, random, model$spreads))
  show(
    if (is.null(random)) "Rates" else "Typical rates, and their spread between series", rates,
    labels, between
  )
  show("Effects on the logarithm", setdiff(seq_along(model$rates), rates))
  times <- like_variable(unique(model$initial_times), fit$model[[fit$design$time]])
  when <- if (length(times) == 1L) paste("time", format(times)) else "the first times"
  amounts <- setdiff(seq_len(nrow(table)), seq_along(model$rates))
  show(paste("Initial amounts, at", when), amounts, shown = most)
}

describe_values <- function(values) {
  toString(paste(names(values), "=", vapply(values, format, "", digits = 4L)))
}

# What the data leave open, in sentences.
ode_notes <- function(fit, alone = equation_alone(fit)) {
  model <- fit$solver
  open <- undetermined_rates(model, fit$system)
  missing <- names(which(is.na(fit$coefficients)))
  c(
    equivalence_notes(fit),
    if (model$lambda < Inf && length(model$free) > 0L) forcing_note(fit, alone),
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

equivalence_notes <- function(fit) {
  model <- fit$solver
  others <- model[["equivalents"]]
  if (is.null(others)) {
    # The two solutions may coincide.
    pairs <- vapply(seq_len(ncol(model$swaps)), function(j) code(model$swaps[, j]), "")
    return(
      if (length(pairs) > 0L) paste("The rates", pairs, "can be swapped with no change in the fit.")
    )
  }
  convention <- "with the faster rate first."
  if (!is.null(model[["start"]])) convention <- "nearest to `start`."
  shown <- seq_len(min(ncol(others), 3L))
  values <- vapply(shown, function(j) describe_values(equivalent_coefficients(fit, j)), "")
  paste0(
    if (ncol(model$swaps) > 0L) {
      paste("The rates", code(unique(as.vector(model$swaps))), "can be swapped. ")
    },
    "The same ", if (!shares_rates(model)) "typical ", "curve comes from ",
    paste(values, collapse = "; or from "),
    if (ncol(others) > 3L) paste0("; and from ", ncol(others) - 3L, " more"),
    ". The estimates and intervals are of the solution ",
    if (is_conventional(model)) convention else "at which the likelihood of the population peaks."
  )
}

# Random rates may leave no maximum on the side of the convention.
is_conventional <- function(model) {
  order <- model[["start"]] %||% -seq_along(model$fixed)
  pairs <- matrix(faster_first(model), 2L)
  shares_rates(model) || all(order[pairs[1L, ]] >= order[pairs[2L, ]])
}

# The free rates of another solution, with its initial amounts if there is one series.
equivalent_coefficients <- function(fit, j) {
  model <- fit$solver
  rates <- stats::setNames(model$equivalent_rates[, j], names(model$fixed))[is.na(model$fixed)]
  if (length(model$counts) > 1L || model$lambda < Inf) {
    return(rates)
  }
  model$points[seq_along(model$fixed), 1L] <- model$equivalents[, j]
  c(rates, initial_amounts(model, fit$system))
}

forcing_note <- function(fit, alone) {
  rates <- describe_values(alone$coefficients[fit$solver$free])
  if (!fit$solver$lambda_estimated) {
    return(paste0("The equation alone (lambda = Inf) gives ", rates, "."))
  }
  paste0(
    "The forcing is not zero: the equation alone does not fit as well, and spline_test() says ",
    "whether that is chance. The rates above allow for the forcing. ",
    if (shares_rates(fit$solver)) "By least squares, with" else "With", " lambda = Inf, they are ",
    rates, "."
  )
}
