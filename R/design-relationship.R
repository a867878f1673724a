# Known relationships between the levels of a random group, from `covariance` and `precision`.
#
# Rust takes a sparse `precision` among free levels. If a covariance is singular, the `loadings`
# give every level as a combination of those.

max_dense_levels <- 10000L

# What is left of a correlation matrix below this is taken as zero.
negligible_pivot <- 1e-7
# A negative eigenvalue of that matrix up to this size can come of rounding, however it was done.
rounded_eigenvalue <- 1e-3

# For each group that is named, the `levels` of its matrix, and its `relation` for Rust.
check_relationships <- function(covariance, precision, parsed) {
  groups <- unlist(lapply(parsed$bars, function(bar) bar$groups[lengths(bar$groups) == 1L]))
  given <- list(covariance = covariance, precision = precision)
  found <- list()
  for (argument in names(given)[lengths(given) > 0L]) {
    matrices <- given[[argument]]
    if (!is.list(matrices) || is.object(matrices) || !all(nzchar(names(matrices) %||% ""))) {
      abort(code(argument), " must be a named list of matrices, as in `list(gen = K)`.")
    }
    for (i in seq_along(matrices)) {
      label <- names(matrices)[[i]]
      if (label %in% names(found)) abort(code(label), " is given two relationships. Give it one.")
      if (!(label %in% groups)) {
        abort(
          code(argument), " names ", code(label), ", but the formula has no term such as `(1 | ",
          label, ")`."
        )
      }
      found[[label]] <- relationship(matrices[[i]], argument, label)
    }
  }
  found
}

relationship <- function(matrix, argument, label) {
  name <- paste("The", code(argument), "of", code(label))
  matrix <- check_relationship(matrix, name)
  relation <- if (argument == "precision") {
    list(precision = sparse_entries(matrix, upper = TRUE))
  } else if (nrow(matrix) > max_dense_levels) {
    abort(
      name, " has ", big_number(nrow(matrix)), " levels, but the limit is ",
      big_number(max_dense_levels), ". Give its sparse inverse as `precision`.",
      class = "limit"
    )
  } else {
    inverted_covariance(as.matrix(matrix), name)
  }
  list(
    name = name, levels = rownames(matrix), relation = c(kind = "known", label = label, relation)
  )
}

# A symmetric matrix with its levels as row names, and its columns in the same order.
check_relationship <- function(matrix, name) {
  if (is.data.frame(matrix) || inherits(matrix, "denseMatrix")) matrix <- as.matrix(matrix)
  numeric <- inherits(matrix, "dMatrix") || is.numeric(matrix)
  if (!numeric || !identical(dim(matrix), rep(max(NROW(matrix), 1L), 2L))) {
    abort(name, " must be a square numeric matrix, dense or sparse.")
  }
  matrix <- with_levels_as_names(matrix, name)
  size <- max(abs(range(matrix)))
  if (!is.finite(size)) abort(name, " has missing or infinite values.")
  flipped <- if (isS4(matrix)) Matrix::t(matrix) else t(matrix)
  uneven <- sparse_entries(abs(matrix - flipped) > 1e-6 * size, upper = TRUE)
  if (length(uneven$rows) > 0L) {
    abort(
      name, " is not symmetric: its two entries for ",
      code(rownames(matrix)[c(uneven$rows[[1L]], uneven$columns[[1L]])]), " differ."
    )
  }
  matrix
}

with_levels_as_names <- function(matrix, name) {
  levels <- rownames(matrix) %||% colnames(matrix)
  if (is.null(levels) || anyNA(levels) || anyDuplicated(levels)) {
    abort(name, " needs the levels as its row names, each once.")
  }
  # `read.csv()` makes the names of columns syntactic.
  columns <- colnames(matrix) %||% levels
  if (!identical(columns, levels) && !identical(columns, make.names(levels, unique = TRUE))) {
    if (!setequal(columns, levels)) abort(name, " has other names in its columns than in its rows.")
    matrix <- matrix[, levels, drop = FALSE]
  }
  dimnames(matrix) <- list(levels, levels)
  matrix
}

# The entries that are not zero, or only those of the `upper` triangle.
sparse_entries <- function(matrix, upper = FALSE) {
  find <- if (isS4(matrix)) Matrix::which else which
  places <- find(matrix != 0, arr.ind = TRUE, useNames = FALSE)
  if (upper) places <- places[places[, 1L] <= places[, 2L], , drop = FALSE]
  list(
    nrows = nrow(matrix), ncols = ncol(matrix), rows = places[, 1L], columns = places[, 2L],
    values = as.double(matrix[places])
  )
}

inverted_covariance <- function(covariance, name) {
  variances <- diag(covariance)
  if (min(variances) < 0 || max(variances) == 0) {
    abort(name, " is not a covariance: its diagonal must be positive.")
  }
  sd <- sqrt(replace(variances, variances == 0, max(variances)))
  correlation <- unname(covariance) / tcrossprod(sd)
  root <- pivoted_root(correlation)
  if (root$left > 10 * negligible_pivot) {
    root <- pivoted_root(without_rounding(correlation, rounding_noise(covariance), name))
  }
  free <- root$free
  precision <- chol2inv(root$own) / tcrossprod(sd[free])
  if (length(free) == length(sd)) {
    back <- order(free)
    return(list(precision = sparse_entries(precision[back, back, drop = FALSE], upper = TRUE)))
  }
  loadings <- matrix(0, length(sd), length(free))
  loadings[cbind(free, seq_along(free))] <- 1
  loadings[root$bound, ] <- t(backsolve(root$own, root$rest) / sd[free]) * sd[root$bound]
  list(precision = sparse_entries(precision, upper = TRUE), loadings = sparse_entries(loadings))
}

# The Cholesky root `[own rest]` on the `free` and the `bound` levels, and the most that is `left`.
pivoted_root <- function(correlation) {
  root <- suppressWarnings(chol(correlation, pivot = TRUE, tol = negligible_pivot))
  taken <- seq_len(attr(root, "rank"))
  bound <- attr(root, "pivot")[-taken]
  rest <- root[taken, -taken, drop = FALSE]
  list(
    own = root[taken, taken, drop = FALSE], rest = rest, free = attr(root, "pivot")[taken],
    bound = bound, left = max(abs(correlation[bound, bound] - crossprod(rest)), 0)
  )
}

# The most that rounding can have moved the eigenvalues of the correlations. Independent errors in
# an n by n matrix move them by about sqrt(n) times their own size.
rounding_noise <- function(covariance) {
  has_decimals <- function(count) max(abs(covariance - round(covariance, count))) < 1e-12
  decimals <- Find(has_decimals, 2:4)
  # Entries as short as those of a pedigree are exact, and long ones are as good as exact.
  if (is.null(decimals) || decimals == 2L) {
    return(rounded_eigenvalue)
  }
  noise <- sqrt(nrow(covariance)) * 0.1^decimals / stats::median(diag(covariance))
  max(rounded_eigenvalue, min(noise, 0.05))
}

# Rounding scatters the eigenvalues that were zero to both sides.
without_rounding <- function(correlation, noise, name) {
  parts <- eigen(correlation, symmetric = TRUE)
  if (min(parts$values) < -noise) {
    abort(
      name, " is indefinite, so it is not a covariance: as a correlation matrix it has the ",
      "eigenvalue ", format(min(parts$values), digits = 3L), ". Check it, or compute it with more ",
      "digits."
    )
  }
  crossprod(t(parts$vectors) * sqrt(parts$values * (parts$values > -1.5 * min(parts$values, 0))))
}

# The grouping of the random terms of `label`, which has every level of its relationship.
related_grouping <- function(builder, label) {
  related <- builder$relationships[[label]]
  seen <- levels(as_groups(builder$frame[[label]], label))
  lacking <- seen[is.na(match_level_names(seen, related$levels))]
  if (length(lacking) > 0L) {
    abort(
      related$name, " lacks ", length(lacking), if (length(lacking) > 1L) " levels" else " level",
      " of the data: ", code(lacking), ". Add them to the matrix, or drop their rows."
    )
  }
  register(builder, "groupings", paste0(label, "\r"), list(
    labels = label, values = list(related$levels), closed = TRUE, cells = seq_along(related$levels),
    relation = related$relation
  ))
}

design_relations <- function(design) {
  related <- which(lengths(lapply(design$groupings, `[[`, "relation")) > 0L)
  lapply(unname(related), function(group) c(design$groupings[[group]]$relation, group = group))
}
