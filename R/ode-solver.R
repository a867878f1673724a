# The generics of R/solver-generics.R for a differential equation.

#' @export
query_rows.ode_solver <- function(fit, newdata = NULL, deriv = 0L, wrt = NULL, re_form = NULL,
                                  evaluated = FALSE) {
  check_ode_derivative(fit, deriv, wrt)
  frame <- newdata %||% fit$model
  labels <- query_labels(fit, frame, evaluated || is.null(newdata))
  if (!is.null(newdata) && !evaluated) {
    frame <- new_frame(fit, newdata, labels)
  }
  complete <- which(stats::complete.cases(unclass(frame)[labels]))
  rows <- list(names = attr(frame, "row.names"), complete = complete, nrows = length(complete))
  if (length(complete) < nrow(frame)) {
    frame <- frame_rows(frame, complete)
  }
  outputs <- fitted_outputs(fit)
  rows$request <- c(
    if (rows$nrows > 0L) query_cases(fit, frame[labels], is_typical(fit, re_form)), outputs,
    list(
      times = numeric_column(frame, fit$design$time), deriv = deriv,
      targets = output_index(frame, fit$design, outputs), log_scale = fit$design$logarithm
    )
  )
  rows
}

# The columns of the model frame that a query reads. Those that describe a series may be absent.
query_labels <- function(fit, data, evaluated) {
  design <- fit$design
  optional <- unique(c(design$series, series_labels(design)))
  present <- vapply(optional, function(label) {
    inputs <- if (evaluated) label else label_inputs(design, label)
    columns <- colnames(data) %||% names(data)
    label %in% columns || (length(inputs) > 0L && all(inputs %in% columns))
  }, NA)
  unique(c(design$time, if (is.character(design$observe)) design$observe, optional[present]))
}

check_ode_derivative <- function(fit, deriv, wrt = NULL) {
  if (deriv == 0L) {
    return()
  }
  time <- fit$design$time
  if (!identical(wrt %||% time, time)) {
    abort("`wrt` must be \"", time, "\", the time of the differential equation.")
  }
  most <- if (fit$solver$lambda < Inf) 2 * fit$solver$delay + 1 else Inf
  # Higher derivatives of a time-varying matrix would be too inaccurate.
  most <- min(most, if (fit$system$varying) 4)
  if (deriv > most) {
    abort("`deriv` is ", deriv, ", but this curve has no derivative above order ", most, ".")
  }
}

#' @export
posterior.ode_solver <- function(fit, rows, spread = "none", mixture = NULL) {
  request <- rows$request
  lost <- is.na(request$series)
  request$series[lost] <- 1L
  curve <- if (is.null(request$log_scale)) ode_curve else log_curve
  # Any forcing leaves the higher derivatives without a variance.
  result <- curve(fit, request, spread, if (request$deriv <= fit$solver$delay) mixture)
  result$mean[lost] <- NA
  result
}

#' @export
smoothing_mixture.ode_solver <- function(fit, terms = NULL, observed = FALSE) {
  if (fit$solver$lambda_estimated && fit$loglik < Inf && shares_rates(fit$solver)) {
    unless_empty(call_ode(rust_ode_mixture, fit$system, working_model(fit$solver)))
  }
}

#' @export
select_rows.ode_solver <- function(fit, rows, keep) {
  by_row <- c("series", "times", "targets")
  rows$request[by_row] <- lapply(rows$request[by_row], `[`, keep)
  rows[c("complete", "nrows")] <- list(rows$complete[keep], length(keep))
  rows
}

#' @export
row_coordinates.ode_solver <- function(fit, rows) {
  series <- rows$request$series
  list(replace(series, is.na(series), 0L), as.integer(rows$request$targets), rows$request$times)
}

#' @export
leverages.ode_solver <- function(fit) {
  replace(fit$solver$leverages, fit$solver$rows, fit$solver$leverages)
}

#' @export
draw_responses.ode_solver <- function(fit, nsim, conditional) {
  model <- fit$solver
  active <- active_places(fit$model)
  means <- matrix(fit$fitted.values[active], length(active), nsim)
  if (!conditional) means[model$rows, ] <- new_means(fit, nsim)
  relative <- row_variances(fit, frame_rows(fit$model, active), means)
  weights <- fit$model[["(weights)"]][active] %||% 1
  means + stats::rnorm(length(means), sd = fit$sigma * sqrt(relative / weights))
}

# The means of the sorted rows with new random rates and new forcing, in a column for each draw.
new_means <- function(fit, nsim) {
  model <- fit$solver
  own <- fitted_cases(model)
  run <- row_series(model)
  starts <- ode_posterior(model, fit$system, state_request(model, own$parents, model$origins))$mean
  # A state that the rows do not show can start anywhere.
  added <- t(matrix(replace(starts, is.na(starts), 0), length(model$counts)))
  solution <- function() {
    cases <- utils::modifyList(own, list(parents = 0L * own$parents, added = added))
    change <- model$spreads * (stats::rnorm(length(model$departures)) - model$departures)
    cases$coordinates[model$random, ] <- cases$coordinates[model$random, ] + change
    ode_posterior(model, fit$system, list(
      cases = cases, series = run, times = model$times, targets = model$observed,
      vectors = model$observe, volumes = model[["volumes"]]
    ))$mean
  }
  means <- matrix(
    if (is.null(model$random)) solution() else replicate(nsim, solution()), length(run), nsim
  )
  if (model$lambda < Inf) {
    normals <- function(n) stats::rnorm(n, sd = sqrt(fit$components$variance[[1L]]))
    cases <- own["coordinates"]
    paths <- call_ode(rust_ode_paths, fit$system, working_model(model), cases, nsim, normals)
    # On the log scale the forcing is linearised about the solution, which keeps a draw positive.
    means <- if (is.null(fit$design$logarithm)) means + paths else means * exp(paths / means)
  }
  as_modelled_response(fit$design, at_least_zero(model, means, model$observe))
}

# A curve for each series and measured species.
#' @export
turning_scenes.ode_solver <- function(fit, wrt, by, at, deriv) {
  design <- fit$design
  if (!is.null(by) || !is.null(at)) {
    abort("A differential equation has a curve for each series, and takes no `by` or `at`.")
  }
  check_ode_derivative(fit, max(deriv, 1L), wrt)
  groups <- c(design$series, if (is.character(design$observe)) design$observe)
  labels <- c(design$time, groups)
  fit <- reading_labels(fit, labels)
  frame <- active_frame(fit$model)
  cell <- combinations(frame[groups])
  list(list(
    fit = fit, frame = frame, axis = design$time, groups = groups,
    cells = frame_rows(frame[groups], match(seq_len(max(cell)), cell)),
    ranges = unname(lapply(split(as.double(frame[[design$time]]), cell), range))
  ))
}

# The fit, for new data that hold these columns of the model frame rather than their variables.
reading_labels <- function(fit, labels) {
  labels <- unique(c(labels, series_labels(fit$design)))
  fit$design$expressions[labels] <- lapply(labels, as.name)
  fit$design$inputs <- labels
  fit
}

#' @export
convergence_warning.ode_solver <- function(fit) "The search for the rates did not converge."

#' @export
mean_products.ode_solver <- function(fit, re_form = NA) {
  design <- fit$design
  series <- if (is.null(fit$solver[["random"]])) design$series
  covariates <- unlist(lapply(design$covariates, `[[`, "labels"), use.names = FALSE)
  labels <- unique(c(design$time, series, covariates, Filter(is.character, list(design$observe))))
  # None of them merely adds to the curve.
  c(labels, if (length(labels) > 1L) utils::combn(unlist(labels), 2L, simplify = FALSE))
}

#' @export
grid_errors.ode_solver <- function(fit, rows) {
  result <- grid_errors.default(fit, rows)
  if (!is.null(fit$solver[["random"]])) {
    few <- few_series(fit$solver)
    result[c("averaged", "most")] <- list(result$averaged * few$inflation, few$df)
  }
  result
}

#' @export
likelihood_kind.ode_solver <- function(fit) "profile"

#' @export
check_supported.ode_solver <- function(fit, task) {
  switch(task,
    anova = abort(
      "`anova()` has no test for differential equations. Use `confint()` for rates, ",
      "`spline_test()` for the forcing, and `compare_fits()` for rival systems."
    ),
    curve_difference = abort(
      "`curve_difference()` compares groups in `mixspline()`, not differential equations."
    ),
    check_assumptions = abort(
      "`check_assumptions()` is for `mixspline()`. For a differential equation, `spline_test()` ",
      "and `lack_of_fit()` test the system, `plot(fit, \"residuals\")` shows the errors, and ",
      "`compare_fits()` weighs a fit with `residual = independent(mean_power())` against it."
    ),
    curve_area = abort("`ode_endpoints()` gives the areas under a differential equation's curves."),
    fixed_terms = abort("A differential equation has rates, and no fixed terms or model matrix."),
    fit
  )
}
