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

# The initial amounts that are not known, series by series.
initial_request <- function(model) {
  unknown <- which(is.na(model$known), arr.ind = TRUE, useNames = FALSE)
  list(
    series = unknown[, 2L], times = model$initial_times[unknown[, 2L]], targets = unknown[, 1L],
    vectors = diag(nrow(model$known))
  )
}

initial_amounts <- function(model, system) {
  request <- initial_request(model)
  if (length(request$times) == 0L) {
    return(numeric())
  }
  amounts <- ode_posterior(model, system, request)$mean
  amounts[!is.finite(amounts)] <- NA
  names(amounts) <- system$states[request$targets]
  if (!is.null(model$levels)) {
    names(amounts) <- paste0(names(amounts), "[", model$levels[request$series], "]")
  }
  amounts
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
  given <- as.character(frame[[label]])
  unknown <- setdiff(given, as.character(unique(fit$model[[label]])))
  if (length(unknown) > 0L) {
    abort(code(label), " has the level ", code(unknown), ", which is not a series of the fit.")
  }
  match(given, fit$solver$levels)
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

# The derivative of each coefficient in the coordinates of the free rates, and the `spread` of the
# initial amounts given those.
coefficient_parts <- function(fit, spread) {
  model <- fit$solver
  request <- initial_request(model)
  found <- if (length(request$times) > 0L) ode_posterior(model, fit$system, request, spread)
  slopes <- diag(model$slopes, length(model$slopes))[, is.na(model$fixed), drop = FALSE]
  list(slopes = rbind(slopes, found$sensitivity), spread = found$spread)
}

#' @export
coefficient_covariance.ode_solver <- function(fit) {
  amounts <- which(seq_along(fit$coefficients) > length(fit$system$rates))
  if (length(amounts) > 10000L) {
    abort("`vcov()` is limited to 10,000 initial amounts; `summary()` is not.", class = "limit")
  }
  parts <- coefficient_parts(fit, "covariance")
  covariance <- parts$slopes %*% tcrossprod(fit$solver$covariance, parts$slopes)
  covariance[amounts, amounts] <- covariance[amounts, amounts] + parts$spread
  flat <- which(names(fit$coefficients) %in% flat_rates(fit$solver))
  covariance[flat, ] <- covariance[, flat] <- NA
  covariance[cbind(flat, flat)] <- Inf
  covariance
}

# The root of the diagonal of `vcov()`, in time proportional to the number of series.
coefficient_errors <- function(fit) {
  parts <- coefficient_parts(fit, "variance")
  variance <- rowSums((parts$slopes %*% fit$solver$covariance) * parts$slopes) +
    c(0 * fit$solver$rates, parts$spread)
  names(variance) <- names(fit$coefficients)
  variance[is.na(variance)] <- NA
  sqrt(replace(variance, flat_rates(fit$solver), Inf))
}

# The rates along which the likelihood has no curvature to speak of.
flat_rates <- function(model) model$free[diag(model$covariance) > 25]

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

#' Every state of a fitted differential equation
#'
#' Estimates all the species, measured or not. The standard errors allow for the estimated rates.
#'
#' @param fit A fit from [odespline()].
#' @param times The times, inside or beyond the data. By default, those of the data.
#' @return A data frame with a row for each state at each time, and columns `time`, `state`,
#'   `estimate` and `std.error`, after `series` if the fit has several. What the data cannot
#'   determine is `NA`.
#' @examples
#' oral <- reactions(ka = "gut -> blood", ke = "blood ->")
#' fit <- odespline(conc ~ Time, Theoph[Theoph$Subject == 1, ], oral, "blood")
#' ode_states(fit, times = c(1, 6))
#' @export
ode_states <- function(fit, times = NULL) {
  check_ode_fit(fit)
  model <- fit$solver
  states <- fit$system$states
  observed <- .subset2(fit$model, fit$design$time)
  if (is.null(times)) {
    times <- active_frame(fit$model)[[fit$design$time]][model$rows]
    run <- rep.int(seq_along(model$counts), model$counts)
    distinct <- c(TRUE, diff(run) != 0L | diff(model$times) != 0)
    times <- times[distinct]
    run <- run[distinct]
  } else {
    times <- like_fitted(times, observed, "times")
    if (length(times) == 0L || anyNA(check_variable(times, "times"))) {
      abort("`times` must be one or more times, none of them missing.")
    }
    run <- rep(seq_along(model$counts), each = length(times))
    times <- rep(unname(times), length(model$counts))
  }
  request <- list(
    series = rep(run, length(states)), times = rep(check_variable(times, "times"), length(states)),
    targets = rep(seq_along(states), each = length(run)), vectors = diag(length(states))
  )
  found <- ode_curve(fit, request, "variance")
  lost <- !is.finite(found$mean)
  table <- list(
    time = rep(times, length(states)), state = factor(states, states)[request$targets],
    estimate = replace(found$mean, lost, NA), std.error = replace(sqrt(found$variance), lost, NA)
  )
  if (!is.null(model$levels)) {
    table <- c(list(series = factor(model$levels, model$levels)[request$series]), table)
  }
  list2DF(table)
}

check_ode_fit <- function(fit) {
  if (!inherits(check_fit(fit), "odespline")) {
    abort("`fit` must be one fit from `odespline()`.")
  }
  fit
}
