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

# Adds offsets and the rows of weight zero, and blanks the rows whose response is missing.
fitted_everywhere <- function(part, frame) {
  fitted <- part$fitted
  offset <- frame_offset(part$block$design, active_frame(frame))
  if (!is.null(offset)) fitted <- fitted + offset
  active <- active_rows(frame)
  if (!is.null(active)) {
    fitted <- fitted[match(seq_len(nrow(frame)), active), , drop = FALSE]
    fit <- block_fit(part$block, frame, NULL)
    idle <- query_rows(fit, frame_rows(frame, -active), evaluated = TRUE)
    places <- seq_len(ncol(fitted))
    fitted[-active, ] <- block_posterior(part$block, places, frame, idle, "none")$mean
  }
  if (anyNA(frame[[1L]])) fitted[is.na(frame[[1L]])] <- NA
  fitted
}

take_columns <- function(values, columns) {
  lapply(values, function(own) if (is.matrix(own)) own[, columns, drop = FALSE] else own[columns])
}

with_row_names <- function(values, names) {
  dimnames(values) <- list(names, NULL)
  values
}

smoother_parts <- function(design, frame, method) {
  problem <- smoother_problem(design, frame, method)
  result <- from_rust(rust_smoother_fit(problem))
  columns <- which(!nzchar(result$failure))
  if (length(columns) == 0L) {
    return(list())
  }
  if (length(columns) < ncol(problem$y)) result <- take_columns(result, columns)
  coefficients <- result$coefficients[smoother_order(design), , drop = FALSE]
  components <- list(
    variance = rbind(result$variance, result$sigma^2), std.error = result$variance_se,
    lambda = rbind(result$lambda, NA), edf = rbind(result$curve_edf, result$nobs - result$edf)
  )
  list(c(result[c("fitted", "sigma", "loglik", "edf")], list(
    columns = columns, nobs = as.integer(result$nobs), converged = rep(TRUE, length(columns)),
    parameter_count = result$rank + 1L + (is.null(problem$lambda) && is.null(problem$df)),
    coefficients = with_row_names(coefficients, vapply(design$fixed, `[[`, "", "name")),
    components = lapply(components, with_row_names, c(design$terms[[1L]]$label, "Residual")),
    block = list(design = design, solver = structure(result["lambda"], class = "smoother_solver"))
  )))
}

# Fitting again costs little more than the covariance, which the block lacks.
#' @export
block_solution.smoother_solver <- function(block, place, frame, method, fitted) {
  solve_smoother(block$design, frame, method)
}

#' @export
block_posterior.smoother_solver <- function(block, places, frame, rows, spread) {
  query <- smoother_query(block$design, rows)
  scale <- query$parts[1L][[1L]]$scale
  if (length(query$parts) != 1L || !(is.null(query$covariates) || identical(scale, 1))) {
    return(NULL)
  }
  problem <- smoother_problem(block$design, active_frame(frame))
  problem$y <- as.matrix(problem$y)
  result <- from_rust(rust_smoother_posterior(problem, block$solver$lambda[places], c(
    query$parts[[1L]][c("x", "deriv")], list(covariates = query$covariates, spread = spread)
  )))
  list(mean = add_offset(scale * result$mean, rows), variance = scale^2 * result$variance)
}

mixed_parts <- function(parsed, frame, method) {
  start <- mixed_start(parsed, frame, method)
  problem <- start$problem
  batches <- if (any(start$knots$count < start$knots$limit, na.rm = TRUE)) {
    grow_batches(problem, start$knots)
  } else {
    list(fit_batch(problem, seq_len(ncol(problem$y))))
  }
  lapply(batches, mixed_part, start$design, problem)
}

# The `values` for those of the `columns` that could be fitted.
fit_batch <- function(problem, columns) {
  problem$y <- problem$y[, columns, drop = FALSE]
  result <- from_rust(rust_many_fit(problem))
  values <- c(result$values, list(fitted = matrix(result$fitted, problem$nrows)))
  fitted <- !is.na(values$rank)
  list(
    columns = columns[fitted], curves = problem$curves, shape = result$shape,
    values = if (all(fitted)) values else take_columns(values, which(fitted))
  )
}

mixed_part <- function(batch, design, problem) {
  design <- with_curves(design, batch$curves)
  values <- batch$values
  example <- mixed_solution(batch$shape, design, problem)
  count <- nrow(values$lambda)
  residuals <- seq_along(example$components$term)[-seq_len(count + 1L)]
  rows <- c(seq_len(count + length(residuals)), count + 1L)
  blank <- function(count) matrix(NA_real_, count, length(batch$columns))
  unpenalised <- round(example$components$edf[seq_len(count)] - batch$shape$term_edf)
  components <- list(
    variance = take_rows(values$variance, rows), std.error = take_rows(values$variance_se, rows),
    lambda = rbind(values$lambda, blank(length(residuals) + 1L)),
    edf = rbind(values$term_edf + unpenalised, blank(length(residuals)), problem$nrows - values$edf)
  )
  solver <- list(shape = batch$shape, values = values[names(values) != "fitted"])
  c(lapply(values[c("sigma", "loglik", "edf")], as.vector), list(
    columns = batch$columns, fitted = values$fitted, converged = as.logical(values$converged),
    nobs = rep(problem$nrows, length(batch$columns)),
    parameter_count = as.vector(values$rank) + example$parameter_count - example$rank,
    coefficients = with_row_names(values$coefficients, names(example$coefficients)),
    components = lapply(components, with_row_names, example$components$term),
    block = list(design = design, solver = structure(solver, class = "mixed_solver"))
  ))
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
  mixed_solution(result, block$design, mixed_problem(block$design, frame, method))
}

#' @export
block_posterior.mixed_solver <- function(block, places, frame, rows, spread) {
  design <- block$design
  values <- take_columns(block$solver$values[c("parameters", "orthogonal", "variance")], places)
  problem <- c(with_query_levels(mixed_problem(design, active_frame(frame)), rows), list(
    parameters = block$solver$shape$parameters, estimates = values$parameters,
    orthogonal = any(values$orthogonal == 1)
  ))
  query <- c(rows[c("nrows", "pieces")], list(terms = as.integer(rows$terms), spread = spread))
  both <- matrix(from_rust(rust_many_posterior(problem, query)), ncol = length(places))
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
