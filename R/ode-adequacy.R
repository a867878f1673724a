# Whether the equation alone describes the data: see `lack_of_fit()`.

#' @export
replicate_test.ode_solver <- function(fit, nsim) {
  if (!is.null(nsim)) {
    abort("The test of a differential equation draws nothing, so leave out `nsim`.")
  }
  fit <- equation_alone(fit)
  weights <- (fit$sigma / active_values(fit, residual_sd(fit)))^2
  used <- fit$nobs - df.residual(fit)
  error <- pure_error(fit, unname(weights), used)
  if (error$df == 0 || error$squares == 0) {
    abort(
      "There is no pure error: no two rows differ at the same ", code(predictor_labels(fit$design)),
      ". `summary()` has the chi-squared error levels, and `spline_test()` needs no replicates."
    )
  }
  df <- c(df1 = error$count - used, df2 = error$df)
  if (df[[1L]] < 0.5) abort("The equation has a parameter for each mean, so it cannot lack fit.")
  structure(class = c("ode_lack_of_fit", "htest"), list(
    statistic = c(F = error$statistic), parameter = df,
    p.value = stats::pf(error$statistic, df[[1L]], df[[2L]], lower.tail = FALSE),
    method = "Lack-of-fit test of the equation alone against pure error",
    data.name = deparse1(fit$formula), error_levels = error_levels(fit)
  ))
}

#' @export
print.ode_lack_of_fit <- function(x, ...) {
  NextMethod()
  print_error_levels(x$error_levels, 4L)
  invisible(x)
}

print_error_levels <- function(levels, digits) {
  cat("Chi-squared error levels of the equation alone, in per cent:\n")
  print_table(levels, digits)
}

# For a fit without forcing: a row for each measured species, after one for several together.
error_levels <- function(fit) {
  model <- fit$solver
  active <- active_places(fit$model)
  plain <- function(values) {
    if (is.null(model[["log_scale"]])) values else exp(values * model$log_scale)
  }
  observed <- plain(as.double(fit$model[[1L]])[active][model$rows])
  fitted <- plain(unname(fit$fitted.values)[active][model$rows])
  run <- row_series(model)
  cell <- distinct_rows(list(run, model$times, model$observed), length(run))
  means <- rowsum(cbind(observed, fitted), cell) / tabulate(cell)
  first <- !duplicated(cell)
  output <- model$observed[first]
  kept <- !(model$times[first] == model$origins[run[first]] &
    starts_empty(model)[cbind(output, run[first])])
  counts <- species_parameters(fit)
  level <- function(rows, parameters) {
    df <- sum(rows) - parameters
    squares <- sum((means[rows, 1L] - means[rows, 2L])^2) / mean(means[rows, 1L])^2
    c(if (df >= 0.5) 100 * sqrt(squares / stats::qchisq(0.95, df)) else NA, parameters, df)
  }
  table <- vapply(
    seq_along(counts), function(j) level(kept & output == j, counts[[j]]), numeric(3L)
  )
  species <- colnames(model$observe) %||% describe_outputs(model)
  if (length(counts) > 1L) {
    table <- cbind(level(kept, sum(counts)), table)
    species <- c("all", species)
  }
  data.frame(species, error_level = table[1L, ], parameters = table[2L, ], df = table[3L, ])
}

# For each output and series, whether the output is known to be zero at the origin.
starts_empty <- function(model) {
  filled <- is.na(model$known) | model$known != 0
  doses <- model[["doses"]]
  at_once <- which(doses$time == model$origins[doses$series] & doses$duration == 0)
  filled[cbind(doses$into[at_once], doses$series[at_once])] <- TRUE
  crossprod(model$observe != 0, filled) == 0
}

# How many parameters each output needs beyond those that need fewer: the gain in the rank of the
# Jacobian of the means. In a population it is the leverage of its rows.
species_parameters <- function(fit) {
  model <- fit$solver
  total <- fit$nobs - df.residual(fit)
  if (ncol(model$observe) == 1L) {
    return(total)
  }
  if (!shares_rates(model) || length(model$counts) > 1L) {
    shares <- as.vector(rowsum(model$leverages, model$observed))
    return(shares + length(model$free) / length(shares))
  }
  starts <- initial_state(fit)
  request <- list(
    cases = utils::modifyList(
      fitted_cases(model), list(parents = 0L, added = replace(starts, is.na(starts), 0))
    ),
    series = rep.int(1L, length(model$times)), times = model$times, targets = model$observed,
    vectors = model$observe, volumes = model[["volumes"]]
  )
  jacobian <- ode_posterior(model, fit$system, request, "variance")$sensitivity
  request$cases$doses <- NULL
  for (state in which(is.na(model$known))) {
    request$cases$added[] <- (seq_along(starts) == state) * max(abs(starts), na.rm = TRUE)
    jacobian <- cbind(jacobian, ode_posterior(model, fit$system, request)$mean)
  }
  rank <- function(outputs) {
    values <- if (ncol(jacobian) > 0L) {
      svd(jacobian[model$observed %in% outputs, , drop = FALSE], 0L, 0L)$d
    }
    sum(values > 1e-6 * values[1L])
  }
  order <- order(vapply(seq_len(ncol(model$observe)), rank, 0L))
  ranks <- vapply(seq_along(order), function(k) rank(order[seq_len(k)]), 0L)
  replace(order, order, diff(c(0, utils::head(ranks, -1L), round(total))))
}
