#' Marginal means with emmeans
#'
#' The functions of the emmeans package work on a fit: `emmeans()`, `emtrends()`, `ref_grid()` and
#' the contrasts that follow from them.
#'
#' @details
#' Means are of the whole curves, penalised parts included, and leave out the `( | )` terms, as
#' `predict(re.form = NA)` does. Choose where to compare curves with `at`; by default emmeans takes
#' the mean of each variable. Standard errors and degrees of freedom are those of Kenward and Roger,
#' applied to the error of prediction. Trends along dates are per day, and along date-times per
#' second.
#'
#' For [odespline()] the variables are the time, the covariates, the species measured and, unless
#' parameters are `random`, the series. Intervals are those of `predict(re.form = NA)`, so the
#' degrees of freedom of a population count its series.
#'
#' @name mixspline-emmeans
#' @examplesIf requireNamespace("emmeans", quietly = TRUE)
#' fit <- mixspline(weight ~ Diet * spl(Time) + (spl(Time) | Chick), ChickWeight)
#' means <- emmeans::emmeans(fit, ~ Diet | Time, at = list(Time = c(10, 20)))
#' emmeans::contrast(means, "trt.vs.ctrl")
#' emmeans::emtrends(fit, ~Diet, var = "Time", at = list(Time = 10))
NULL

#' @exportS3Method emmeans::recover_data
recover_data.mixspline <- function(object, data = NULL, ...) { # nolint: object_name_linter.
  # emmeans takes a refusal as text.
  terms <- tryCatch(mean_terms(check_fit(object, "object")), mixspline_error = conditionMessage)
  if (is.character(terms)) {
    return(terms)
  }
  frame <- active_frame(object$model)
  inputs <- intersect(all.vars(terms), object$design$inputs)
  recovered <- emmeans::recover_data(call("mixspline", object$formula), terms,
    na.action = NULL, data = with_plain_steps(data %||% frame[inputs]),
    params = c("pi", setdiff(all.vars(terms), inputs))
  )
  if (is.null(data) && length(inputs) > 0L) recovered[["(weights)"]] <- frame[["(weights)"]]
  recovered
}

# `emtrends()` divides by a part of `diff(range(x))`, which R refuses if that is a time difference.
with_plain_steps <- function(data) {
  data[] <- lapply(data, function(column) {
    if (inherits(column, c("Date", "POSIXct"))) class(column) <- c("mixspline_time", class(column))
    if (inherits(column, "difftime")) as.double(column) else column
  })
  data
}

#' @export
diff.mixspline_time <- function(x, ...) diff(as.double(x), ...)

# The terms of the population's mean, from which emmeans learns only the variables, which of them
# are factors, how they are nested, and the offsets. So numbers stand for their transformations.
mean_terms <- function(fit) {
  design <- fit$design
  factors <- function(label) {
    expr <- design$expressions[[label]]
    if (is_categorical(fit$model[[label]])) {
      return(list(expr))
    }
    if (label %in% design$series) {
      return(list(call("factor", expr)))
    }
    lapply(label_inputs(design, label), as.name)
  }
  products <- lapply(unique(mean_products(fit)), function(labels) {
    joined_call(unlist(lapply(labels, factors)), ":")
  })
  side <- joined_call(c(1, unlist(products), unname(design$expressions[design$offsets])), "+")
  stats::terms(stats::as.formula(call("~", side), environment(fit$formula)))
}

#' @export
mean_products.default <- function(fit) {
  design <- fit$design
  term_labels_read(design, c(design$fixed, design$terms[included_terms(design, NA)]))
}

# The coefficients that emmeans combines are the curves' values on its grid. It adds any offset.
#' @exportS3Method emmeans::emm_basis
emm_basis.mixspline <- function(object, trms, xlev, grid, ...) { # nolint: object_name_linter.
  # emmeans averages dates as numbers.
  for (name in intersect(names(grid), names(object$model))) {
    if (is.numeric(grid[[name]])) grid[[name]] <- like_variable(grid[[name]], object$model[[name]])
  }
  seen <- which(has_seen_levels(object, grid))
  rows <- query_rows(object, grid[seen, , drop = FALSE], re_form = NA)
  rows$offset <- NULL
  values <- replace(rep(NA_real_, nrow(grid)), seen[rows$complete], posterior(object, rows)$mean)
  known <- !is.na(values)
  if (!any(known)) {
    abort("The data determine none of the means in this reference grid.")
  }
  errors <- grid_errors(object, query_rows(object, grid[known, , drop = FALSE], re_form = NA))
  identity <- diag(nrow(grid))
  list(
    X = identity, bhat = values, V = errors$covariance,
    nbasis = if (all(known)) matrix(NA) else identity[, !known, drop = FALSE],
    dffun = function(k, dfargs) dfargs$df(k), dfargs = list(df = errors$df),
    misc = list(initMesg = errors$note)
  )
}

# A combination of fixed factors that the data lack has no estimate.
has_seen_levels <- function(fit, grid) {
  seen <- rep(TRUE, nrow(grid))
  design <- fit$design
  products <- c(design$fixed, design$terms[included_terms(design, NA)])
  for (grouping in design$groupings[unique(unlist(lapply(products, `[[`, "group")))]) {
    inputs <- label_inputs(fit$design, grouping$labels)
    if (length(grouping$labels) > 1L && all(inputs %in% names(grid))) {
      grouping$closed <- FALSE
      codes <- grouping_codes(grouping, new_frame(fit, grid, grouping$labels))
      seen <- seen & codes <= length(grouping$cells)
    }
  }
  seen
}

#' @export
grid_errors.default <- function(fit, rows) {
  if (likelihood_kind(fit) != "restricted" || fit$loglik == Inf) {
    covariance <- matrix(posterior(fit, rows, "covariance")$covariance, rows$nrows)
    return(list(covariance = covariance, df = function(k) df.residual(fit)))
  }
  parts <- kenward_roger(fit, rows)
  list(
    covariance = unname(adjusted_covariance(parts)),
    df = function(k) combination_errors(parts, k)$df,
    note = "Degrees-of-freedom method: kenward-roger"
  )
}
