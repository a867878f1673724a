# Lists on their way to Rust, which reads each variant by its `kind` and refuses a field that it
# does not know. A stored fit has no tags; they are added here.

# Calls an entry point whose first argument is a problem of the mixed solver.
call_mixed <- function(entry, problem, ...) {
  result <- from_rust(entry(tagged_problem(problem), ...))
  if (!is.null(problem[["gaps"]]) && is.list(result) && !is.null(result[["fitted"]])) {
    result$fitted <- without_gaps(result$fitted, problem)
  }
  result
}

mixed_query <- function(rows, spread) {
  query <- list(
    nrows = rows$nrows, pieces = rows$pieces, terms = effect_flags(rows$terms), spread = spread
  )
  query$shared <- rows[["shared"]]
  query$sum_index <- rows$sums$index
  query$sum_weights <- rows$sums$weights
  query
}

tagged_problem <- function(problem) {
  if (!is.null(problem[["shaped"]])) {
    problem$inequalities <- problem_inequalities(problem)
    problem$shaped <- NULL
  }
  if (!is.null(problem[["process"]] %||% problem[["gaps"]])) problem <- with_error_term(problem)
  for (i in seq_along(problem$terms)) {
    term <- problem$terms[[i]]
    term$kind <- if (is_curve_term(term)) "curve" else "effects"
    if (is_surface_term(term)) {
      term$kind <- "surface"
      term$measures <- lapply(problem$curves[term$margins], margin_measure)
    } else if (is_adaptive(term)) {
      term$adaptive <- problem$curves[[term$curve]]$spec$adaptation
    }
    problem$terms[[i]] <- term
  }
  for (i in seq_along(problem$curves)) {
    problem$curves[[i]]$spec <- tagged_spec(problem$curves[[i]]$spec)
  }
  problem
}

tagged_spec <- function(spec) {
  spec$basis <- if (is.null(spec$basis[["operator"]])) {
    c(kind = "bsplines", spec$basis)
  } else {
    c(kind = "bridge", tagged_process(spec$basis))
  }
  spec
}

# A process has an `operator`, or the `order` of a derivative.
tagged_process <- function(process) {
  if (!is.null(process[["operator"]])) process$operator <- tagged_operator(process$operator)
  process
}

tagged_operator <- function(operator) {
  c(kind = if (is.null(operator[["period"]])) "coefficients" else "harmonics", operator)
}
