# The generics of R/solver-generics.R for a differential equation.

# The posterior of `vectors[, targets]'x` at `times` in `series`. Unless `spread` is "none", it has
# the `spread` given the rates, and the `sensitivity` of the mean to the coordinate of each rate.
# Given a `mixture`, it also has the `averaged` spread.
ode_posterior <- function(model, system, request, spread = "none", mixture = NULL) {
  request <- utils::modifyList(list(deriv = 0L, costate = FALSE), request)
  request$vectors <- request$vectors[model$state_order, , drop = FALSE]
  found <- from_rust(call_ode(
    rust_ode_curves, system, model,
    c(request, list(spread = spread, lambdas = c(model$lambda, mixture$lambdas)))
  ))
  members <- lapply(found$posteriors, function(posterior) {
    sigma2 <- posterior$sigma2 * model$contrasts / model$freedom
    values <- posterior$spread * sigma2
    if (spread == "covariance") dim(values) <- rep(length(posterior$mean), 2L)
    list(mean = posterior$mean, spread = values, sigma2 = sigma2)
  })
  c(with_average(members, mixture, "spread"), found["sensitivity"])
}

# The `mean`, and a `variance` or `covariance` that allows for the estimated rates.
ode_curve <- function(fit, request, spread = "none", mixture = NULL) {
  found <- ode_posterior(fit$solver, fit$system, request, spread, mixture)
  result <- found[intersect(c("mean", "sigma2", "diagonals"), names(found))]
  if (spread != "none") {
    weighted <- found$sensitivity %*% fit$solver$covariance
    rates <- if (spread == "variance") {
      rowSums(weighted * found$sensitivity)
    } else {
      tcrossprod(weighted, found$sensitivity)
    }
    result[[spread]] <- found$spread + rates
    result$averaged <- if (!is.null(mixture)) found$averaged + rates
  }
  result
}

#' @export
query_rows.ode_solver <- function(fit, newdata = NULL, deriv = 0L, wrt = NULL, re_form = NULL,
                                  evaluated = FALSE) {
  design <- fit$design
  check_ode_derivative(fit, deriv, wrt)
  labels <- unique(c(design$time, if (is.character(design$observe)) design$observe, design$series))
  frame <- newdata %||% fit$model
  if (!is.null(newdata) && !evaluated) {
    frame <- new_frame(fit, newdata, labels)
  }
  complete <- which(stats::complete.cases(unclass(frame)[labels]))
  rows <- list(names = attr(frame, "row.names"), complete = complete, nrows = length(complete))
  if (length(complete) < nrow(frame)) {
    frame <- frame_rows(frame, complete)
  }
  target <- observed_rows(frame, design, fit$system$states)
  rows$request <- list(
    series = series_index(fit, frame), times = numeric_column(frame, design$time),
    targets = target$index, vectors = target$vectors, deriv = deriv
  )
  rows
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

# NA for a series whose rows all have weight zero.
series_index <- function(fit, frame) {
  label <- fit$design$series
  if (is.null(label)) {
    return(rep.int(1L, nrow(frame)))
  }
  given <- frame[[label]]
  unknown <- unique(given[is.na(match_levels(given, levels(as_groups(fit$model[[label]], label))))])
  if (length(unknown) > 0L) {
    abort(code(label), " has the level ", code(unknown), ", which is not a series of the fit.")
  }
  as.vector(match_levels(given, fit$solver$levels))
}

#' @export
posterior.ode_solver <- function(fit, rows, spread = "none", mixture = NULL) {
  request <- rows$request
  lost <- is.na(request$series)
  request$series[lost] <- 1L
  # Any forcing leaves the higher derivatives without a variance.
  result <- ode_curve(fit, request, spread, if (request$deriv <= fit$solver$delay) mixture)
  result$mean[lost] <- NA
  result
}

#' @export
smoothing_mixture.ode_solver <- function(fit) {
  if (fit$solver$lambda_estimated && fit$loglik < Inf) {
    unless_empty(from_rust(call_ode(rust_ode_mixture, fit$system, fit$solver)))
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
  draws <- draw_independent(fit, nsim)
  model <- fit$solver
  if (conditional || model$lambda == Inf) {
    return(draws)
  }
  fitted <- fit$fitted.values[active_rows(fit$model) %||% TRUE]
  spread <- sqrt(fit$components$variance[[1L]])
  normals <- function(n) stats::rnorm(n, sd = spread)
  paths <- from_rust(call_ode(rust_ode_paths, fit$system, model, nsim, normals))
  draws[model$rows, ] <- draws[model$rows, ] - fitted[model$rows] + paths
  draws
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
  fit$design$expressions[labels] <- lapply(labels, as.name)
  fit$design$inputs <- labels
  frame <- active_frame(fit$model)
  cell <- combinations(frame[groups])
  list(list(
    fit = fit, frame = frame, axis = design$time, groups = groups,
    cells = frame_rows(frame[groups], match(seq_len(max(cell)), cell)),
    ranges = unname(lapply(split(as.double(frame[[design$time]]), cell), range))
  ))
}

#' @export
convergence_warning.ode_solver <- function(fit) "The search for the rates did not converge."

#' @export
mean_products.ode_solver <- function(fit) {
  design <- fit$design
  as.list(c(design$time, design$series, if (is.character(design$observe)) design$observe))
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
    fixed_terms = abort("A differential equation has rates, and no fixed terms or model matrix."),
    lack_of_fit = abort("For an `odespline`, `spline_test()` tests whether the equation fits."),
    fit
  )
}
