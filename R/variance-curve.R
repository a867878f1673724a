# A log variance that is a mixed model of its own, fitted to the squared residuals.
#
# Its `model` is a solution without a frame, whose `working` model gives every posterior. The
# logarithms have mean zero over the active rows, so sigma is a typical standard deviation.

# Under the family of the same name in the core, `exp(eta)` is the mean of a square.
log_variance_family <- list(family = "log_variance", link = "log")

# A square is held above this share of its expectation, since rounded data can make it zero.
least_square <- 1e-6

# The one-sided formula `curve`, parsed as if it were for the response of `formula`.
variance_side <- function(curve, formula, data) {
  formula[[3L]] <- curve[[2L]]
  environment(formula) <- environment(curve)
  side <- parse_formula(formula, data)
  if (length(side$offsets) > 0L) {
    abort("A known factor of the variance is given as `weights`, not as an `offset()`.")
  }
  side
}

# The frame on which the log variance is a model for squares. Heavy tails give the squares more than
# their due variance, by this `inflation`, which a curve would take for detail.
squares_frame <- function(frame, scores, inflation) {
  squares <- pmax(scores$squares / scores$counts, least_square) * exp(scores$logs)
  frame <- with_precision(with_response(frame, squares), NULL)
  frame[["(weights)"]] <- scores$counts / (2 * inflation)
  frame
}

#' @export
fit_variance.variance_curve <- function(variance, mean, scores) {
  side <- with_saturated_curves(periods_as_numbers(variance$side, mean$model), mean$model)
  side$family <- log_variance_family
  is_first <- is.null(variance[["model"]])
  variance$inflation <- if (is_first) 1 else tail_inflation(variance, scores)
  frame <- squares_frame(mean$model, scores, variance$inflation)
  model <- solve_model(side, frame, "REML")
  variance[c("labels", "count")] <- list(names(side$expressions)[-1L], max(model$edf - 1, 0))
  model[c("fitted", "effects")] <- model$design$family <- NULL
  if (has_shapes(model$design$curves)) model$design$shaped <- TRUE
  variance$model <- model
  variance <- if (scores$correlated && !is_first) {
    following_logs(variance, mean$model, scores$logs)
  } else {
    with_working_response(variance, mean$model, model$working$y)
  }
  check_variance_range(variance, mean)
}

# A smoothness that was given refers to the likelihood itself.
tail_inflation <- function(variance, scores) {
  terms <- variance$model$design$terms
  if (length(terms) == 0L || any(vapply(terms, has_given_smoothness, NA))) {
    return(1)
  }
  squares_inflation(scores)
}

# A run of equal responses, as of zero counts, says only that their variance is below that of
# rounding them. Once a curve reaches so low, that variance keeps it from falling for ever.
with_rounding <- function(variance, mean) {
  is_open <- inherits(variance, "variance_curve") && is.null(variance[["rounding"]])
  if (is_open && !has_family(mean)) {
    rounding <- min(diff(sort(unique(as.double(mean$model[[1L]])))), Inf)^2 / 12
    if (mean$sigma^2 / max(row_weights(mean$model)) < rounding) variance$rounding <- rounding
  }
  variance
}

# Where the mean can pass through a run of rows, the likelihood grows without limit.
check_variance_range <- function(variance, mean) {
  if (diff(range(variance$logs)) > 2 * log(1e9)) {
    row <- attr(mean$model, "row.names")[[which.min(variance$logs)]]
    abort(
      code(mean$design$response), " has no noise around row ", row, ", so its log variance has no ",
      "estimate there. Leave out those rows, or give the variance's curve a small `df`."
    )
  }
  variance
}

# The model of the log variance as a fit to the same frame, which can be queried and drawn.
log_variance_fit <- function(fit) {
  variance <- fit$variance_function
  model <- mean_model(variance$model, fit$model, "REML")
  model$design$expressions <- fit$design$expressions[c(fit$design$response, variance$labels)]
  model$design[c("response", "inputs")] <- fit$design[c("response", "inputs")]
  # Its dispersion is known, so its intervals are normal ones.
  model[c("format", "formula", "nobs")] <- list(fit$format, fit$formula, Inf)
  model
}

#' @export
log_variances.variance_curve <- function(fit, newdata, rows, uncertain = FALSE) {
  model <- log_variance_fit(fit)
  if (!is.null(newdata) && !is.list(newdata)) {
    # A bare vector is the variable of the mean.
    newdata <- new_frame(fit, newdata, needed_labels(fit$design, rows$terms))
  }
  own <- query_rows(model, newdata, evaluated = "(precision)" %in% names(newdata))
  source <- new_source(model, own, mixture = if (uncertain) query_mixture(model, own))
  found <- checked_posterior(list(source), if (uncertain) "variance" else "none")
  places <- match(rows$complete, own$complete)
  list(mean = found$mean[places] - fit$variance_function$centre, variance = found$averaged[places])
}

#' @export
with_variance_components.variance_curve <- function(variance, solution) {
  rows <- lapply(variance$model$components, function(column) utils::head(c(column), -1L))
  rows$term <- paste("log variance:", rows$term, recycle0 = TRUE)
  # So that this `lambda`, if given, reproduces the fit.
  rows$lambda <- rows$lambda * variance$inflation
  solution$components <- with_component_rows(solution$components, rows)
  solution
}

# The effects of factors and covariates that are not a part of a curve.
#' @export
variance_coefficients.variance_curve <- function(fit) {
  model <- log_variance_fit(fit)
  plain <- vapply(model$design$fixed, function(column) {
    length(column$labels) > 0L && is.null(column[["curve"]])
  }, NA)
  if (!any(plain)) {
    return(NULL)
  }
  parts <- kenward_roger(model)
  places <- match(which(plain), which(parts$kept))
  data.frame(
    term = paste("log variance:", names(model$coefficients)[plain]),
    estimate = c(parts$to_reported %*% parts$estimates)[places],
    std.error = adjusted_errors(parts)$std.error[places]
  )
}

#' @export
variance_function_limits.variance_curve <- function(fit, level) {
  model <- log_variance_fit(fit)
  count <- length(model$components$term) - 1L
  limits <- if (count > 0L) variance_limits(model, level) else matrix(0, 0L, 2L)
  list(limits = limits[seq_len(count), , drop = FALSE])
}

#' @export
describe_variance.variance_curve <- function(fit, number) {
  paste0(
    spread_range(fit, number), ", a function of ",
    toString(fit$variance_function$labels), " with ", number(1 + fit$variance_function$count),
    " effective degrees of freedom"
  )
}

#' @export
variance_keys.variance_curve <- function(fit) {
  model <- log_variance_fit(fit)
  keys <- variance_parameters(model)
  design <- model$design
  fixed <- vapply(design$fixed_terms, function(labels) paste(sort(labels), collapse = ":"), "")
  # A factor is the same parameters as in `variance = ~ g`, and a number is not.
  levels <- vapply(design$fixed_terms, function(labels) {
    all(vapply(labels, function(label) is_categorical(fit$model[[label]]), NA))
  }, NA)
  own <- function(keys) paste("log variance", keys, recycle0 = TRUE)
  list(
    interior = c(
      paste("variance by", fixed, recycle0 = TRUE)[levels & nzchar(fixed)],
      own(c(fixed[!levels], keys$interior))
    ),
    edge = own(c(keys$variances, keys$edge)), given = own(keys$given)
  )
}
