# Columns that share their rows share a design, and go to a solver together.
#
# A shared block has the `design`, the `rows` of the frame (NULL for all), and a `solver` whose
# `values` are matrices with a column for each response.

# The ordinary solution for response number `place` of a block. `frame` has that column's active
# rows, and `fitted` its fitted values there, without any offset.
block_solution <- function(block, place, frame, method, fitted) {
  UseMethod("block_solution", block$solver)
}

# The `mean` and, if `spread` is "variance", the `variance` of a query's complete rows, each with
# a column for each of `places`, which are the responses in `frame`. NULL if this needs each fit.
block_posterior <- function(block, places, frame, rows, spread) {
  UseMethod("block_posterior", block$solver)
}

shared_parts <- function(parsed, model, method) {
  y <- model$frame[[1L]]
  columns <- seq_len(ncol(y))
  if (rust_first_infinite(y) > 0) columns <- columns[colSums(is.infinite(y)) == 0L]
  gaps <- anyNA(y)
  attempt <- function(columns, rows) {
    frame <- block_frame(model$frame, rows, columns)
    tryCatch(solve_together(parsed, model, method, frame, rows, columns),
      mixspline_error = function(error) list(list(columns = columns, error = error))
    )
  }
  if (length(columns) < 2L) {
    return(list())
  }
  if (!gaps || skips_gaps(parsed, model$frame)) {
    return(attempt(columns, NULL))
  }
  patterns <- vapply(columns, function(j) paste(which(is.na(y[, j])), collapse = " "), "")
  groups <- unname(split(columns, match(patterns, patterns)))
  unlist(recursive = FALSE, lapply(groups[lengths(groups) > 1L], function(columns) {
    rows <- seq_len(nrow(y))[!is.na(y[, columns[[1L]]])]
    if (any((model$frame[["(weights)"]] %||% rep(1, nrow(y)))[rows] > 0)) attempt(columns, rows)
  }))
}

# Whether the model is `spl()` alone. Its design does not depend on which rows a column has, and
# the smoother passes over missing values itself.
skips_gaps <- function(parsed, frame) {
  design <- smoother_design(parsed, active_frame(frame))
  !is.null(design) && inherits(design$curves[[1L]]$term, "spl_term") &&
    length(design$fixed) == length(design$own_columns)
}

block_frame <- function(frame, rows, columns) {
  if (!identical(columns, seq_len(ncol(frame[[1L]])))) {
    frame <- with_response(frame, frame[[1L]][, columns, drop = FALSE])
  }
  if (is.null(rows)) frame else frame_rows(frame, rows)
}

# Enough of a fit for `query_rows()`.
block_fit <- function(block, frame, formula) {
  list(design = block$design, solver = block$solver, model = frame, formula = formula)
}

# Parts for the `columns` of `frame` that a solver could fit. The others are tried alone, which
# gives the reason in the usual words.
solve_together <- function(parsed, model, method, frame, rows, columns) {
  active <- active_frame(frame)
  parsed <- with_saturated_curves(parsed, active)
  design <- smoother_design(parsed, active)
  parts <- if (is.null(design)) {
    mixed_parts(parsed, active, method)
  } else {
    smoother_parts(design, active, method)
  }
  total <- nrow(model$frame)
  lapply(parts, function(part) {
    part$block$design[c("expressions", "inputs")] <- model[c("expressions", "inputs")]
    part$block$rows <- rows
    part$fitted <- fitted_everywhere(part, block_frame(frame, NULL, part$columns))
    if (!is.null(rows)) part$fitted <- take_rows(part$fitted, match(seq_len(total), rows))
    part$columns <- columns[part$columns]
    part
  })
}

shared_part <- function(solution, columns, nobs) {
  new_part(c(solution, list(nobs = nobs)), columns, solution[c("design", "solver")])
}

# On every row of the frame, and blank where the response is missing.
fitted_everywhere <- function(part, frame) {
  fitted <- fitted_on_frame(block_fit(part$block, frame, NULL), part$fitted, function(rows) {
    block_posterior(part$block, seq_along(part$columns), frame, rows, "none")$mean
  })
  if (anyNA(frame[[1L]])) fitted[is.na(frame[[1L]])] <- NA
  fitted
}

take_columns <- function(values, columns) {
  lapply(values, function(own) if (is.matrix(own)) own[, columns, drop = FALSE] else own[columns])
}
