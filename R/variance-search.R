# Fits the mean and its variance function in turn, until the restricted likelihood is stationary.
#
# The first rounds choose the knots of both, and the smoothness of the variance. Those are then
# held, which leaves a smooth problem for `refined()`.

max_choosing_rounds <- 12L
max_refining_rounds <- 100L
remembered_rounds <- 20L

# Squared distances between two rounds, in standard errors: for each parameter when the choices are
# made, and in all at the end. The mean's own search may leave more than that, which still counts.
chosen_distance <- 0.05
final_distance <- 1e-7
settled_distance <- 1e-3

# The solution, with the `precision` of each active row.
solve_with_variance <- function(parsed, frame, method) {
  search <- if (!inherits(parsed$variance_function, "variance_power")) {
    searched
  } else if (isTRUE(parsed$residual$correlated) && is.null(parsed[["family"]])) {
    searched_with_ceilings
  } else {
    searched_over_powers
  }
  state <- search(parsed, frame, method)
  solution <- unclass(state$mean)[setdiff(names(state$mean), c("model", "method"))]
  solution$converged <- is_settled(state)
  variance <- state$variance
  variance[c("logs", "side", "point")] <- NULL
  variance$settled <- state$distance < settled_distance
  solution$variance_function <- variance
  solution$design$variance_labels <- variance[["labels"]]
  solution$parameter_count <- solution$parameter_count + variance$count
  solution$precision <- state$mean$model[["(precision)"]]
  with_variance_components(variance, solution)
}

# The last round of a search, which may `start` from a fitted function.
searched <- function(parsed, frame, method, start = NULL) {
  variance <- start %||% parsed$variance_function
  parsed$variance_function <- NULL
  chosen <- if (is.null(start)) {
    first_mean(parsed, frame, method)
  } else {
    chosen_mean(parsed, frame, method, start$logs)
  }
  state <- new_round(chosen$mean, variance)
  for (round in seq_len(max_choosing_rounds)) {
    if (has_family(state$mean) && !is.null(state$mean$phi)) state <- followed(state)
    before <- state$scores
    variance <- fit_variance(state$variance, state$mean, before)
    near <- chosen_distance * (1 + variance$count)
    parsed <- chosen$parsed
    chosen <- chosen_mean(parsed, frame, method, variance$logs, chosen[["tried"]])
    variance <- with_rounding(variance, chosen$mean)
    state <- new_round(chosen$mean, variance)
    # Whitened squares can choose a smoothness, but only the exact score leads to the maximum.
    if (before$correlated && !is.null(variance[["model"]])) state <- refined(state, near / 10)
    if (step_length(state$scores$logs, before) < near && identical(chosen$parsed, parsed)) break
  }
  refined(state, final_distance)
}

# Under a family a process has many maxima to search, which is dear. So between two searches the
# mean only follows the variances from where it is.
followed <- function(state) {
  for (round in seq_len(max_choosing_rounds)) {
    before <- state$scores
    variance <- fit_variance(state$variance, state$mean, before)
    state <- new_round(moved_mean(state$mean, variance$logs, before$logs), variance)
    if (step_length(variance$logs, before) < chosen_distance * (1 + variance$count) / 2) break
  }
  state
}

is_settled <- function(state) state$mean$converged && state$distance < settled_distance

solved_mean <- function(parsed, frame, method) {
  mean_model(solve_model(parsed, frame, method), frame, method)
}

# Enough of a fit for the solvers' generics.
mean_model <- function(solution, frame, method) {
  structure(c(solution, list(model = frame, method = method)), class = "mixspline")
}

# The mean on the same knots, for other `logs` of the variances than it had `before`.
moved_mean <- function(mean, logs, before) {
  frame <- with_log_variances(mean$model, logs)
  mean_model(reweighted(mean, frame, exp(mean(logs - before) / 2)), frame, mean$method)
}

# The `mean`, the `variance` function that it was given, and its `scores`.
new_round <- function(mean, variance) {
  if (mean$sigma == 0) refuse_noiseless(mean)
  list(mean = mean, variance = variance, scores = scaled_scores(mean, variance[["rounding"]]))
}

# Accelerates the rounds of `next_variance()`. A step that leads far from the best is taken back.
#' @export
refined.default <- function(state, tolerance) {
  history <- list(points = list(), steps = list())
  best <- list(distance = Inf)
  caution <- 1
  for (round in seq_len(max_refining_rounds)) {
    state$variance <- next_variance(state$variance, state$mean, state$scores)
    state$distance <- step_length(state$variance$logs, state$scores)
    if (state$distance < best$distance) best <- state
    if (state$distance < tolerance || caution < 1e-3) break
    if (length(history$points) > 1L && state$distance > max(4 * best$distance, 1)) {
      state <- best
      history[] <- list(list())
      caution <- caution / 2
    }
    logs <- state$scores$logs
    step <- caution * (state$variance$logs - logs)
    history <- Map(history, list(logs, step), f = function(old, new) {
      c(utils::tail(old, remembered_rounds - 1L), list(new))
    })
    moved <- moved_mean(state$mean, from_rust(rust_accelerated(history)), logs)
    state <- new_round(moved, state$variance)
  }
  best$mean <- moved_mean(best$mean, best$variance$logs, best$scores$logs)
  best
}

# Any change of level is taken up by sigma.
step_length <- function(logs, scores) {
  step <- logs - scores$logs
  sum(scores$counts * (step - mean(step))^2) / 2
}

with_log_variances <- function(frame, logs) {
  if (!isTRUE(max(abs(logs)) < log(1e100))) {
    abort(
      "The variance function of ", code(names(frame)[[1L]]), " passes the range from 1e-100 to ",
      "1e100. Rescale it. If its mean reaches zero, write `mean_power(constant = TRUE)`.",
      class = "limit"
    )
  }
  with_precision(frame, exp(-logs))
}

# Twice each row's score, its `excess`, on a scale at which they sum to zero; whitened `squares` on
# `counts` degrees of freedom, which have nearly that score; and the `logs` of the variances at
# which they were found. Any variance of `rounding` is added to each square.
scaled_scores <- function(mean, rounding = NULL) {
  found <- variance_scores(mean)
  squares <- if (has_family(mean) && is.null(mean$phi)) family_squares(mean)
  if (!is.null(squares)) {
    found$products <- found$squares <- squares
  } else if (is_latent(mean$design$residual) && !has_family(mean)) {
    found$squares <- whitening(mean)(mean_residuals(mean))^2
  }
  # With correlated errors a leverage may pass one.
  counts <- pmin(pmax(1 - found$leverages, 1e-6), 1)
  if (!is.null(rounding)) {
    added <- counts * rounding * (row_weights(mean$model) %||% 1) / mean$sigma^2
    found[c("squares", "products")] <- lapply(found[c("squares", "products")], function(values) {
      values * (sum(counts) / sum(values)) + added
    })
  }
  unit <- sum(counts) / sum(found$squares)
  total <- sum(1 - found$leverages)
  if (total < 1 || !is.finite(unit)) refuse_noiseless(mean)
  list(
    counts = counts, squares = found$squares * unit, total = total,
    excess = found$products * (total / sum(found$products)) - (1 - found$leverages),
    logs = -log(mean$model[["(precision)"]] %||% rep(1, length(counts))),
    correlated = isTRUE(mean$design$residual$correlated) && !has_family(mean)
  )
}

# What the likelihood of a dispersion takes in place of Pearson's squares, or NULL. Each has a mean
# of one.
family_squares <- function(mean) {
  precision <- (row_weights(mean$model) %||% 1) / mean$sigma^2
  switch(mean$design$family$family,
    student_t = {
      squares <- mean_residuals(mean)^2 * precision
      squares * (1 + mean$tail) / (1 + mean$tail * squares)
    },
    Gamma = {
      ratios <- as.double(mean$model[[1L]]) / mean_values(mean)
      # Past this the divisor is a half, and would lose its digits.
      shape <- pmin(precision, 1e7)
      precision * (ratios - 1 - log(ratios)) / (shape * (log(shape) - digamma(shape)))
    }
  )
}

# Pearson's statistic for the squares, about the variances at which they were found. Heavy tails
# raise it above one.
squares_inflation <- function(scores) {
  max(sum((scores$squares - scores$counts)^2 / scores$counts) / (2 * sum(scores$counts)), 1)
}

mean_residuals <- function(mean) as.double(mean$model[[1L]]) - mean_values(mean)

# On the scale of the response.
mean_values <- function(mean) {
  values <- mean[["fitted"]] + (frame_offset(mean$design, mean$model) %||% 0)
  if (has_link(mean)) inverse_link(mean, values) else values
}

refuse_noiseless <- function(mean) {
  response <- code(mean$design$response)
  if (has_family(mean) && !is.null(mean$phi)) {
    abort(
      "The process of `ar1()` takes all the variation of ", response, ", and leaves none for a ",
      "variance function. Drop `variance`, or write `independent()` in place of `ar1()`."
    )
  }
  if (!is.null(mean$model[["(precision)"]])) {
    abort(
      "The variance function leaves some rows of ", response, " no variance, so the mean passes ",
      "through them. If the mean reaches zero, write `mean_power(constant = TRUE)` or ",
      "`variance = ~ spl(x)`. Otherwise give the mean or the variance fewer `df`.",
      class = "no_variance"
    )
  }
  abort(
    "The mean passes through ", response, " and leaves no residuals for a variance function. ",
    "Give its curve fewer `df` or `knots`, or drop `variance`."
  )
}
