#' @rdname mixspline-methods
#' @export
simulate.mixspline <- function(object, nsim = 1, seed = NULL, conditional = TRUE, ...) {
  check_dots_empty("simulate()", ...)
  nsim <- check_count(nsim, "nsim", max = floor(5e8 / nrow(check_fit(object)$model)))
  check_flag(conditional, "conditional")
  with_seed(seed, simulated_frame(object, nsim, conditional))
}

# Evaluates `value` from `seed`, if there is one, and records the state as `simulate()` does.
with_seed <- function(seed, value) {
  if (!exists(".Random.seed", globalenv(), inherits = FALSE)) stats::runif(1L)
  state <- get(".Random.seed", globalenv())
  if (!is.null(seed)) {
    restored <- state
    on.exit(assign(".Random.seed", restored, globalenv())) # nolint: object_name_linter.
    set.seed(check_count(trunc(check_number(seed, "seed")), "seed", min = -.Machine$integer.max))
    state <- structure(seed, kind = as.list(RNGkind()))
  }
  structure(value, seed = state)
}

simulated_frame <- function(object, nsim, conditional) {
  draws <- if (has_family(object)) {
    family_draws(object, nsim, conditional)
  } else {
    offset <- frame_offset(object$design, active_frame(object$model))
    draw_responses(object, nsim, conditional) + (offset %||% 0)
  }
  rows <- seq_len(nrow(object$model))
  names <- attr(object$model, "row.names")
  if (inherits(object$na.action, "exclude")) {
    padded <- stats::napredict(object$na.action, stats::setNames(rows, names))
    rows <- unname(padded)
    names <- names(padded)
  }
  places <- match(rows, active_places(object$model))
  columns <- lapply(seq_len(nsim), function(j) as_given_response(draws[places, j], object, rows))
  as_frame(stats::setNames(columns, paste0("sim_", seq_len(nsim))), names)
}
