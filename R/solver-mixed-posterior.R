# The posterior of a query on the mixed solver, at the estimates and averaged over them.

#' @export
smoothing_mixture.mixed_solver <- function(fit, terms = NULL, observed = FALSE) {
  terms <- terms %||% included_terms(fit$design, NULL)
  if (fit$loglik == Inf || length(unlist(fit$solver$parameters)) == 0L) {
    return(NULL)
  }
  if (!any(terms) && !observed) {
    return(if (fit$rank > 0L) list(fixed_only = TRUE))
  }
  asked <- list(terms = effect_flags(terms))
  mixture <- call_mixed(rust_mixed_mixture, fitted_mixed_problem(with_room_above(fit)), asked)
  if (length(mixture) > 0L) mixture
}

#' @export
posterior.mixed_solver <- function(fit, rows, spread = "none", mixture = NULL) {
  if (spread != "none" && length(rough_curves(fit$design, rows)) > 0L) {
    return(resolved_posterior(fit, rows, spread, mixture))
  }
  result <- rows[["solved"]] %||% core_posterior(fit, rows, spread, mixture)
  result$mean <- add_offset(result$mean, rows)
  if (spread == "none") {
    return(result)
  }
  design <- adapted_design(fit)
  process <- process_spread(design, fit$components$variance, rows, spread)
  result[[spread]] <- result[[spread]] + process
  if (is.null(mixture$weights)) {
    return(result)
  }
  with_averaged_process(result, design, mixture, rows, spread)
}

core_posterior <- function(fit, rows, spread, mixture, ...) {
  problem <- with_query_levels(fitted_mixed_problem(fit), rows)
  call_mixed(rust_mixed_posterior, problem, c(mixture, mixed_query(rows, spread), ...))
}

# One pass over the mixture serves all the blocks.
#' @export
solved_blocks.mixed_solver <- function(fit, rows, size, mixture) {
  if (length(rough_curves(fit$design, rows)) > 0L) {
    return(NULL)
  }
  all <- core_posterior(fit, rows, "covariance", mixture, block = size)
  all$diagonals <- NULL
  spreads <- intersect(names(all), c("covariance", "averaged", "inflation"))
  lapply(seq_len(rows$nrows %/% size), function(block) {
    own <- (block - 1L) * size + seq_len(size)
    of_block <- function(spread) spread[, own, drop = FALSE]
    solved <- replace(all, spreads, lapply(all[spreads], of_block))
    solved[c("mean", "slopes")] <- list(all$mean[own], lapply(all$slopes, of_block))
    c(select_rows(fit, rows, own), list(solved = solved))
  })
}

# Adds the variation between knots to what the core has averaged over a mixture.
with_averaged_process <- function(result, design, mixture, rows, spread) {
  terms <- scale_terms(design)
  scales <- matrix(unlist(lapply(mixture$members, `[[`, "scales")), ncol = length(result$sigmas))
  scales <- scales[seq_along(terms), , drop = FALSE]
  variances <- (scales * rep(result$sigmas, each = nrow(scales)))^2
  for (index in intersect(which(rows$terms), terms)) {
    own <- variances[terms == index, , drop = FALSE]
    averaged <- pmax(as.vector(own %*% mixture$weights), 0)
    process <- between_knots(design, design$terms[[index]], averaged, rows, spread)
    result$averaged <- result$averaged + process
    if (is.matrix(process) && !is.null(result$diagonals)) {
      result$diagonals <- result$diagonals + outer(diag(process), colSums(own) / sum(averaged))
    }
  }
  result
}

# Makes room for the levels that only the query has.
with_query_levels <- function(problem, rows) {
  for (piece in c(rows$pieces, rows$shared$pieces)) {
    problem$levels <- pmax(problem$levels, vapply(piece$groups, max, 0L))
  }
  problem
}
