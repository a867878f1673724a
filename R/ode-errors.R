# Errors other than those of one variance: log-normal, by group, or growing with the mean.

max_error_groups <- 16L

# What turns the response into a natural logarithm, or NULL if it is not a logarithm.
logarithm_scale <- function(response) {
  if (head_of(response) == "log" && length(response) > 2L) {
    base <- response[[3L]]
    if (!is_number(base) || base <= 1) {
      abort("The base of the response's logarithm must be written as a number above 1.")
    }
    return(log(base))
  }
  switch(head_of(response), log = 1, log2 = log(2), log10 = log(10))
}

# The `means` of the equation, or their logarithms if the response is one.
as_modelled_response <- function(design, means) {
  if (is.null(design$logarithm)) means else log(pmax(means, 0)) / design$logarithm
}

check_ode_residual <- function(residual, design) {
  if (is.null(residual)) {
    return(NULL)
  }
  if (!inherits(residual, "mixspline_residual") || residual$correlated) {
    abort(
      "`residual` must come from `independent()`, as in `independent(mean_power(1))`. ",
      "In a differential equation it is the forcing that makes neighbouring rows alike."
    )
  }
  if (!is.null(residual[["curve"]])) {
    abort("A differential equation takes `variance = ~ g` or `mean_power()`, but not a curve.")
  }
  if (!is.null(residual$mean_power) && !is.null(design$logarithm)) {
    abort("The errors of a logarithm are already proportional. Drop either it or `mean_power()`.")
  }
  unclass(residual)
}

# A number has the same key whether it is stored as an integer or a double.
error_keys <- function(frame, design) {
  text <- function(x) as.character(if (is.numeric(x)) as.double(x) else x)
  do.call(paste, c(unname(lapply(frame[design$errors$variance], text)), sep = ":"))
}

with_errors <- function(model, frame, design) {
  model$mean_power <- design$errors$mean_power
  if (!is.null(model$mean_power) && all(model$response == 0)) {
    abort(code(design$response), " is zero in every row, so its errors cannot follow its mean.")
  }
  labels <- design$errors$variance
  if (length(labels) == 0L) {
    return(model)
  }
  keys <- error_keys(frame, design)
  model$group_levels <- unique(keys[do.call(order, unname(as.list(frame[labels])))])
  if (length(model$group_levels) > max_error_groups) {
    abort(
      code(labels), " has ", length(model$group_levels),
      " levels, but the limit for the variances ",
      "of a differential equation is ", max_error_groups, ".",
      class = "limit"
    )
  }
  model$groups <- match(keys, model$group_levels)[model$rows]
  few <- tabulate(model$groups) < 3L
  if (any(few)) {
    abort("The variance of ", code(model$group_levels[few]), " needs at least three rows.")
  }
  model
}

error_parameter_count <- function(model) {
  power <- model[["mean_power"]]
  length(model[["ratios"]]) + if (is.null(power)) 0L else is.null(power$power) + power$constant
}

# The further residual variances over that of `sigma()`, by name.
residual_ratios <- function(model) {
  if (isTRUE(model[["mean_power"]]$constant)) {
    return(c(`Residual:constant` = model$constant_ratio))
  }
  levels <- model[["group_levels"]]
  if (length(levels) > 0L) stats::setNames(c(1, model$ratios^2), paste0("Residual:", levels))
}

# The variance of each row of `frame` over that of `sigma()`, given its `means`.
row_variances <- function(fit, frame, means) {
  model <- fit$solver
  if (!is.null(model[["mean_power"]])) {
    return(abs(means)^(2 * model$exponent) + model$constant_ratio)
  }
  if (is.null(model[["groups"]])) {
    return(1)
  }
  keys <- error_keys(frame, fit$design)
  unknown <- setdiff(keys, model$group_levels)
  if (length(unknown) > 0L) abort("The fit has no residual variance for ", code(unknown), ".")
  unname(residual_ratios(model)[match(keys, model$group_levels)])
}

#' @export
relative_variance.ode_solver <- function(fit, newdata, rows) {
  model <- fit$solver
  if (!is.null(model[["mean_power"]]) && is.null(rows$request)) {
    # The fit's own weights also cover the rows whose mean must be zero.
    sorted <- active_places(fit$model)[model$rows]
    variances <- row_variances(fit, NULL, unname(fit$fitted.values))
    return(replace(variances, sorted, model$weights / model$working$weights)[rows$complete])
  }
  labels <- fit$design$errors$variance
  frame <- if (is.null(newdata) || length(labels) == 0L) {
    fit$model
  } else {
    new_frame(fit, newdata, labels)
  }
  row_variances(fit, frame_rows(frame, rows$complete), posterior(fit, rows)$mean)
}

describe_errors <- function(fit, number) {
  model <- fit$solver
  if (!is.null(model[["mean_power"]])) {
    constant <- if (model$mean_power$constant) fit$sigma * sqrt(model$constant_ratio)
    power_text(fit$sigma, model$exponent, constant, number)
  } else if (!is.null(model[["groups"]])) {
    toString(paste(model$group_levels, vapply(fit$sigma * c(1, model$ratios), number, "")))
  }
}
