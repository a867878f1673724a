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
  draws <- draw_responses(object, nsim, conditional)
  offset <- frame_offset(object$design, active_frame(object$model))
  if (!is.null(offset)) draws <- draws + offset
  active <- active_rows(object$model)
  rows <- if (!is.null(active)) match(seq_len(nrow(object$model)), active) else TRUE
  names <- attr(object$model, "row.names")
  if (inherits(object$na.action, "exclude")) {
    padded <- stats::napredict(object$na.action, stats::setNames(seq_len(nrow(draws))[rows], names))
    rows <- unname(padded)
    names <- names(padded)
  }
  columns <- lapply(seq_len(nsim), function(j) draws[rows, j])
  as_frame(stats::setNames(columns, paste0("sim_", seq_len(nsim))), names)
}
