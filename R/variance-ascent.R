# Climbs the penalised restricted likelihood of a log variance whose smoothness is held.
#
# The log variance is `S z` for a working response `z`, and the gradient of its penalty is then
# `w (z - S z)`. A `point` is those two in one vector, so a sum of points needs no smoothing.

# No log variance changes by more than this in one step.
longest_step <- 1

# With the working response `z`, and the `logs` and `point` that it gives.
with_working_response <- function(variance, frame, z) {
  variance$model$working$y <- z
  model <- mean_model(variance$model, frame, "REML")
  smooth <- posterior(model, query_rows(model, frame, evaluated = TRUE))$mean
  variance$centre <- mean(smooth)
  variance$logs <- smooth - variance$centre
  variance$point <- c(variance$logs, model$working$weights * (z - smooth))
  variance
}

at_point <- function(variance, point) {
  rows <- seq_along(variance$logs)
  variance[c("point", "logs", "centre")] <- list(point, point[rows], 0)
  variance$model$working$y <- point[rows] + point[-rows] / variance$model$working$weights
  variance
}

# The curve as near to these `logs` as its knots allow, by smoothing what each smooth leaves.
following_logs <- function(variance, frame, logs) {
  z <- logs
  for (pass in 1:5) {
    variance <- with_working_response(variance, frame, z)
    z <- z + logs - variance$logs
  }
  variance
}

# The state's `point`, with its `gradient` and the `step` of Fisher's scoring.
curve_visit <- function(state) {
  variance <- state$variance
  scores <- state$scores$excess / (2 * variance$inflation)
  z <- variance$logs + scores / variance$model$working$weights
  list(
    point = variance$point, gradient = scores - variance$point[-seq_along(scores)],
    step = with_working_response(variance, state$mean$model, z)$point - variance$point
  )
}

# Correlated errors make the likelihood of a curve's wiggles up to `1 + 2 stiffness` times as sharp
# as scoring assumes. For AR(1) this is about `phi^2 / (1 - phi^2)`.
stiffness <- function(scores) {
  sum((scores$excess + scores$counts - scores$squares)^2) / (2 * scores$total) * scores$correlated
}

# Whether the mean's own search has reached a higher maximum in the `trial`, which then gains far
# more than the slopes at the two ends of the step explain. The old curvature does not hold there.
is_other_maximum <- function(trial, state, ...) {
  height <- function(round) {
    rows <- seq_along(round$variance$logs)
    point <- round$variance$point
    round$mean$loglik / round$variance$inflation - sum(point[rows] * point[-rows]) / 2
  }
  is_likelihood <- state$mean$method == "REML" && !has_family(state$mean) &&
    !any(vapply(state$mean$design$terms, has_given_smoothness, NA))
  is_likelihood && is.null(state$variance[["rounding"]]) &&
    height(trial) - height(state) > max(abs(c(...))) + 0.1
}

# Under GCV, a given `df` or a family the likelihood is not at its maximum in the mean's parameters,
# so a step is judged by the slopes at its two ends.
#' @export
refined.variance_curve <- function(state, tolerance) {
  visits <- list(curve_visit(state))
  slope <- function(visit, direction) sum(visit$gradient * direction[seq_along(visit$gradient)])
  direction <- NULL
  for (round in seq_len(max_refining_rounds)) {
    here <- visits[[length(visits)]]
    state$distance <- slope(here, here$step)
    if (state$distance < tolerance) break
    direction <- direction %||% from_rust(rust_uphill(visits, 1 / (1 + stiffness(state$scores))))
    direction <- direction / max(abs(direction[seq_along(here$gradient)]) / longest_step, 1)
    variance <- check_variance_range(at_point(state$variance, here$point + direction), state$mean)
    trial <- new_round(moved_mean(state$mean, variance$logs, state$scores$logs), variance)
    there <- curve_visit(trial)
    ratio <- slope(there, direction) / slope(here, direction)
    if (is_other_maximum(trial, state, slope(here, direction), slope(there, direction))) {
      visits <- list()
      ratio <- 0
    }
    if (ratio < -0.9) {
      direction <- direction * max(1 / (1 - ratio), 0.1)
      next
    }
    state[names(trial)] <- trial
    visits <- c(utils::tail(visits, remembered_rounds - 1L), list(there))
    # Where the slope has not fallen, the likelihood is not concave, and no curvature can be learnt.
    direction <- if (ratio >= 1) 2 * direction
  }
  state$variance$total <- state$scores$total / state$variance$inflation
  state
}
