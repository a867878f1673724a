# Keeps the correlation of errors that follow the mean from running to one.
#
# As `phi` nears one the errors gain a free multiple of their standard deviation, which has the
# shape of the last round's mean. The likelihood at those variances drops the curve, and the next
# round has lost that shape. So `phi` is held below a ceiling, and ceilings are compared only once
# the mean and the variances agree under each.

# Each ceiling is half as far from one as the last.
ceiling_rungs <- 1:14

# The `borrowed_gain()` beyond which a fit is tried under ceilings.
most_borrowed <- 0.5

# What the likelihood gains by shrinking the mean and leaving a part of its shape to the errors.
# Laplace's determinant would take it back, if it knew that the variances move with the mean.
borrowed_gain <- function(state) {
  at <- function(values) power_at(state$variance, abs(as.double(values)))$mean / 2
  state$mean$edf * stats::median(at(state$mean$model[[1L]]) - at(mean_values(state$mean)))
}

# A power of zero may be only a local maximum, which a high `phi` makes sharp.
has_run_away <- function(state) {
  any(
    !is_settled(state), state$mean$phi$estimate > 0.999, abs(borrowed_gain(state)) > most_borrowed,
    is.null(state$variance$asked$power) && state$variance$estimates$power == 0,
    na.rm = TRUE
  )
}

# As `searched()`. Intervals and tests hold the variances while they vary `phi`, so the design keeps
# a ceiling for them.
searched_with_ceilings <- function(parsed, frame, method) {
  search <- function(ceiling, from = NULL) {
    parsed$residual$ceiling <- ceiling
    tryCatch(searched(parsed, frame, method, from$variance), mixspline_error_no_variance = identity)
  }
  state <- search(NULL)
  if (inherits(state, "error") || has_run_away(state)) state <- below_best_ceiling(state, search)
  if (inherits(state, "error")) stop(state)
  state$mean$design$residual$ceiling <- state$mean$design$residual[["ceiling"]] %||%
    next_ceiling(max(state$mean$phi$estimate, 0, na.rm = TRUE))
  state
}

next_ceiling <- function(ceiling) (1 + ceiling) / 2

# An average over `phi` needs values on both sides of an estimate that is at its ceiling.
with_room_above <- function(fit) {
  ceiling <- fit$design$residual[["ceiling"]]
  if (!is.null(ceiling)) fit$design$residual$ceiling <- next_ceiling(ceiling)
  fit
}

settled_loglik <- function(state) {
  failed <- inherits(state, "error") || !is_settled(state)
  if (failed) -Inf else state$mean$loglik - abs(borrowed_gain(state))
}

# The best of the `free` state and those that `search(ceiling, from)` gives, each from the last.
below_best_ceiling <- function(free, search) {
  best <- NULL
  heights <- numeric()
  for (rung in ceiling_rungs) {
    state <- search(1 - 2^-rung, best)
    heights[[rung]] <- settled_loglik(state)
    if (heights[[rung]] > max(heights[-rung], -Inf) + 1e-3) {
      best <- state
    } else if (!is.null(best)) {
      break
    }
  }
  states <- c(list(free), if (!is.null(best)) list(best))
  last <- utils::tail(heights, 3L)
  if (length(last) == 3L && all(is.finite(last)) && last[[3L]] < last[[2L]] - 1e-3) {
    top <- rung - 1 - (last[[3L]] - last[[1L]]) / (2 * diff(last, differences = 2L))
    states <- c(states, list(search(1 - 2^-top, best)))
  }
  states[[which.max(vapply(states, settled_loglik, 0) + 1e-3 * (seq_along(states) == 1L))]]
}
