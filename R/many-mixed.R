# Responses that share a design, on the mixed solver.

# Grids, surfaces and adaptive curves are left to be fitted a column at a time.
mixed_parts <- function(parsed, frame, method) {
  is_apart <- function(curve) is_margin(curve) || is_adaptive(curve$term)
  if (is_on_grid(parsed$residual) || any(vapply(all_curves(parsed), is_apart, NA))) {
    return(list())
  }
  start <- mixed_start(parsed, frame, method)
  problem <- start$problem
  # Each response needs stand-ins of its own, so only a knot at every x can be shared.
  if (length(start$knots$open) > length(start$knots$finished)) {
    return(list())
  }
  problem$curves <- with_every_knot(problem$curves, start$knots)
  start$knots[c("open", "finished")] <- NULL
  batches <- if (!all(is.na(start$knots$limit))) {
    grow_batches(problem, start$knots)
  } else {
    list(fit_batch(problem, seq_len(ncol(problem$y))))
  }
  lapply(batches, mixed_part, start$design, problem$nrows)
}

# The `values` for those of the `columns` that could be fitted.
fit_batch <- function(problem, columns) {
  problem$y <- problem$y[, columns, drop = FALSE]
  result <- call_mixed(rust_many_fit, problem)
  values <- c(result$values, list(fitted = matrix(result$fitted, problem$nrows)))
  fitted <- !is.na(values$rank)
  list(
    columns = columns[fitted], curves = problem$curves, shape = result$shape,
    values = if (all(fitted)) values else take_columns(values, which(fitted))
  )
}

mixed_part <- function(batch, design, nobs) {
  result <- batch$values
  solver <- list(shape = batch$shape, values = result[names(result) != "fitted"])
  class(solver) <- "mixed_solver"
  figures <- c("sigma", "loglik", "edf", "rank")
  result[figures] <- lapply(result[figures], as.vector)
  result$converged <- as.logical(result$converged)
  design <- with_curves(design, batch$curves)
  solution <- mixed_estimates(result, design, solver, batch$shape$parameters, nobs)
  shared_part(solution, batch$columns, rep(nobs, length(batch$columns)))
}

# The inverse of `unlist()`.
refill <- function(shape, values) {
  if (!is.list(shape)) {
    shape[] <- as.vector(values, typeof(shape))
    return(shape)
  }
  sizes <- vapply(shape, function(part) length(unlist(part)), 0L)
  before <- cumsum(sizes) - sizes
  for (i in which(sizes > 0L)) {
    shape[[i]] <- refill(shape[[i]], values[before[[i]] + seq_len(sizes[[i]])])
  }
  shape
}

#' @export
block_solution.mixed_solver <- function(block, place, frame, method, fitted) {
  result <- block$solver$shape
  for (name in names(block$solver$values)) {
    result[[name]] <- refill(result[[name]], block$solver$values[[name]][, place])
  }
  result$fitted <- fitted
  mixed_solution(result, block$design, mixed_problem(block$design, frame, method), frame)
}

#' @export
block_posterior.mixed_solver <- function(block, places, frame, rows, spread) {
  design <- block$design
  values <- take_columns(block$solver$values[c("parameters", "orthogonal", "variance")], places)
  problem <- c(with_query_levels(mixed_problem(design, active_frame(frame)), rows), list(
    parameters = block$solver$shape$parameters, estimates = values$parameters,
    orthogonal = any(values$orthogonal == 1)
  ))
  query <- mixed_query(rows, spread)
  both <- matrix(call_mixed(rust_many_posterior, problem, query), ncol = length(places))
  if (spread == "none") {
    return(list(mean = add_offset(both, rows)))
  }
  first <- seq_len(rows$nrows)
  process <- vapply(seq_along(places), function(k) {
    numeric(rows$nrows) + process_spread(design, values$variance[, k], rows, spread)
  }, numeric(rows$nrows))
  variance <- take_rows(both, -first) + process
  list(mean = add_offset(take_rows(both, first), rows), variance = variance)
}
