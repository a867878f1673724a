# Errors on a grid, and nuggets, on the mixed solver.
#
# To Rust a latent process, or the gaps in a grid, are one more random term in one more group.

with_error_term <- function(problem) {
  process <- problem[["process"]]
  gaps <- problem[["gaps"]]
  problem[c("process", "gaps")] <- NULL
  if (!is.null(process)) {
    relation <- c(kind = "process", process[setdiff(names(process), c("cell", "scale"))])
    problem <- with_related_term(problem, process$cell, length(process$order), relation)
    if (!is.null(process[["scale"]])) {
      index <- length(problem$variables) + 1L
      problem$variables[[index]] <- process$scale
      problem$terms[[length(problem$terms)]]$columns[[1L]]$variables <- index
    }
    return(problem)
  }
  count <- problem$nrows
  rows <- c(seq_len(count), gaps)
  problem$variables <- lapply(problem$variables, `[`, rows)
  problem$groups <- lapply(problem$groups, `[`, rows)
  problem[c("nrows", "y", "weights")] <- list(length(rows), problem$y[rows], problem$weights[rows])
  codes <- c(rep(length(gaps) + 1L, count), seq_along(gaps))
  with_related_term(problem, codes, length(gaps) + 1L, list(kind = "gaps"))
}

with_related_term <- function(problem, codes, levels, relation) {
  group <- length(problem$groups) + 1L
  problem$groups[[group]] <- codes
  problem$levels[[group]] <- levels
  problem$terms <- c(problem$terms, list(list(group = group, columns = list(list()))))
  problem$relations <- c(problem$relations, list(c(relation, group = group)))
  problem
}

# The columns of `values` without the rows that stand in for gaps.
without_gaps <- function(values, problem) {
  if (is.null(problem[["gaps"]])) {
    return(values)
  }
  matrix(values, problem$nrows + length(problem$gaps))[seq_len(problem$nrows), ]
}

# The number of random effects that are a part of the errors.
error_effect_count <- function(problem) length(problem[["process"]]$order)

# A latent process only approaches a nugget of zero, which is the model without one. It is the same
# model unless something else refers to the nugget: weights, a `lambda`, or a variance within
# series.
best_with_nugget <- function(solution, parsed, frame, method) {
  design <- solution$design
  is_nested <- method == "REML" && is.null(frame[["(weights)"]]) &&
    !any(vapply(design$terms, has_given_smoothness, NA)) &&
    is.null(design$variance_group) == is.null(whole_strata(design, frame)) &&
    !anyDuplicated(error_grid(design$residual, frame)$cell)
  if (!is_nested) {
    return(solution)
  }
  parsed$residual$latent <- FALSE
  without <- solve_mixed(parsed, frame, method)
  slack <- if (solution$converged) 1e-6 else 1e-2
  if (without$loglik > solution$loglik - slack) without else solution
}

# `result` with the variance of the process, and of any nugget, before those of the whole errors.
# `names` are the rows that come after the random terms.
with_error_parts <- function(result, design) {
  residual <- design$residual
  if (!is_latent(residual) && !isTRUE(residual[["nugget"]])) {
    return(result)
  }
  group <- design$variance_group
  levels <- if (is.null(group)) "" else paste0(":", cell_names(design$groupings[[group]]))
  terms <- seq_along(component_terms(design))
  last <- length(result$variance) - length(levels) + seq_along(levels)
  own <- if (is_latent(residual)) setdiff(seq_along(result$lambda), terms) else last
  result$error_names <- paste0("ar1", if (length(own) > 1L) levels)
  if (isTRUE(residual[["nugget"]])) {
    result$error_names <- c(result$error_names, paste0("nugget", levels))
    nugget <- result$variance[last] * is_latent(residual)
    errors <- result$variance_se
    errors <- c(
      errors[own],
      if (is_latent(residual)) c(errors[last], NA * last) else c(NA * last, errors[last])
    )
    result$variance_se <- c(result$variance_se[terms], errors)
    total <- result$variance[own] + nugget
    result$variance <- c(result$variance[c(terms, own)], nugget, total)
    result$sigma <- sqrt(total[[1L]])
  }
  unknown <- rep(NA, length(result$error_names))
  result$lambda <- c(result$lambda[terms], unknown)
  result$term_edf <- c(result$term_edf[terms], unknown)
  result
}

# For the rows of `frame`, the variance of a latent process among the errors.
process_variance <- function(fit, frame) {
  if (!is_latent(fit$design$residual)) {
    return(0)
  }
  after <- seq_along(fit$components$term) > length(component_terms(fit$design))
  own <- fit$components$variance[after & startsWith(fit$components$term, "ar1")]
  if (length(own) > 1L) own <- level_variances(fit, frame, own)
  if (has_family(fit)) own else own / (frame[["(precision)"]] %||% 1)
}

# A function that whitens errors of variance one, for some active `rows`. `shares` are the parts of
# that variance that are the process.
grid_whitening <- function(fit, rows, shares) {
  residual <- fit$design$residual
  grid <- error_grid(residual, active_frame(fit$model))
  parameters <- fit$solver$parameters
  count <- length(fit$phi$estimate)
  grid$parameters <- if (is_latent(residual)) {
    utils::tail(parameters$shapes, count)
  } else {
    parameters$residual[seq_len(count)]
  }
  grid$cell <- grid$cell[rows]
  function(values) from_rust(rust_whiten_grid(grid, shares, values))
}

# The `term`, `estimate`, `std.error` and `lag` of each correlation, set by set and then by
# direction.
reported_correlations <- function(phi, problem, residual, frame) {
  grid <- problem[["process"]] %||% problem
  directions <- c(list(grid), if (!is.null(grid[["across"]])) list(grid$across))
  sets <- correlation_sets(residual, frame)$names
  phi <- matrix(phi, 2L)
  parts <- lapply(seq_len(ncol(phi)), function(i) {
    k <- (i - 1L) %% length(directions) + 1L
    set <- (i - 1L) %/% length(directions) + 1L
    part <- reported_phi(phi[, i], directions[[k]])
    if (!is.null(sets) && !any(directions[[k]]$lag[grid$sets == set] > 0)) part[1:2] <- NA_real_
    along <- if (length(directions) > 1L) c("along", c(residual$time, residual$across)[[k]])
    where <- if (!is.null(sets)) c("in", sets[[set]])
    words <- c("ar1", along, where, "at lag", lag_text(part$lag, residual[["unit"]]))
    c(part, term = paste(words, collapse = " "))
  })
  do.call(Map, c(list(c), parts))
}
