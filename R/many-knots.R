# Default knots for many responses. Each column grows its own, by the very rule that it would
# follow alone. Most ask for the same few sets of knots, so those are fitted ahead in batches.

# A batch, as from `fit_batch()`, for each set of knots that some column ended with.
grow_batches <- function(problem, knots) {
  y <- problem$y
  trials <- new.env()
  knots$build <- remembering(knots$build)
  outcomes <- lapply(seq_len(ncol(y)), function(j) {
    problem$y <- y[, j]
    knots$fit <- function(problem) trial_result(trials, problem, y, j)
    tryCatch(fit_with_knots(problem, knots)$result$trial, mixspline_error = function(error) NA)
  })
  groups <- split(seq_len(ncol(y)), unlist(outcomes))
  lapply(names(groups), function(key) merge_batches(trials[[key]]$batches, groups[[key]]))
}

remembering <- function(build) {
  force(build)
  built <- new.env()
  function(i, count) {
    key <- paste(i, count)
    built[[key]] %||% assign(key, build(i, count), built)
  }
}

# The fit of column `j` to `problem`. Its estimates are unlisted, but for the `parameters` of
# correlated errors, by which its residuals are whitened. Columns come in order.
trial_result <- function(trials, problem, y, j) {
  counts <- knot_counts(problem$curves)
  key <- paste(c(counts, problem$method, lengths(problem$terms)), collapse = " ")
  trial <- trials[[key]] %||% assign(key, list2env(list(asked = 0L, reached = 0L)), trials)
  trial$asked <- trial$asked + 1L
  if (j > trial$reached) {
    # Knots that a quarter of the columns have wanted are fitted for as many columns again.
    trial$reached <- if (4L * trial$asked >= j) min(2L * j, ncol(y)) else j
    problem$y <- y
    ahead <- j:trial$reached
    trial$latest <- tryCatch(fit_batch(problem, ahead), mixspline_error = function(error) NULL)
    trial$places <- match(ahead, trial$latest$columns)
    trial$first <- j
    trial$batches <- c(trial$batches, if (!is.null(trial$latest)) list(trial$latest))
  }
  place <- trial$places[[j - trial$first + 1L]]
  if (is.na(place)) abort("This column needs fitting alone.")
  result <- c(lapply(trial$latest$values, function(values) values[, place]), trial = key)
  if (!is.null(problem$lag)) {
    result$parameters <- refill(trial$latest$shape$parameters, result$parameters)
  }
  result
}

merge_batches <- function(batches, columns) {
  merged <- batches[[1L]]
  values <- do.call(Map, c(cbind, lapply(batches, `[[`, "values")))
  merged$values <- take_columns(values, match(columns, unlist(lapply(batches, `[[`, "columns"))))
  merged$columns <- columns
  merged
}
