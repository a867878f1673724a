# Means that average over some variables, such as the blocks of a trial or the places of its plots.
#
# A fit's `averaged_over` is a list of data frames. The mean at new data is averaged over the rows
# of each, with its "weights". No term reads variables of two of them, so their changes add up.

max_averaged_pieces <- 500L

# The sets of names that are connected by the `products` in which they occur together.
linked_sets <- function(products) {
  sets <- list()
  for (names in unique(products[lengths(products) > 0L])) {
    joined <- vapply(sets, function(set) any(names %in% set), NA)
    sets <- c(sets[!joined], list(unique(c(unlist(sets[joined]), names))))
  }
  sets
}

term_inputs <- function(fit, re_form) {
  unique(lapply(unique(mean_products(fit, re_form)), label_inputs, design = fit$design))
}

# The same fit, whose means average over the combinations of these `inputs` that the data have.
# Those in one term are combined, and so are factors of which one is nested in another.
averaging_over <- function(fit, inputs) {
  if (length(inputs) == 0L) {
    return(fit)
  }
  frame <- active_frame(fit$model)[inputs]
  count <- function(names) max(combinations(frame[names]))
  pairs <- if (length(inputs) > 1L) utils::combn(inputs, 2L, simplify = FALSE)
  nested <- Filter(function(pair) count(pair) == max(vapply(pair, count, 0)), pairs)
  together <- lapply(term_inputs(fit, NULL), intersect, inputs)
  fit$averaged_over <- lapply(linked_sets(c(as.list(inputs), together, nested)), function(set) {
    cells <- frame_rows(frame[set], which(!duplicated(combinations(frame[set]))))
    factors <- Filter(function(name) is_grouping_input(fit, name), set)
    structure(cells, weights = nested_weights(cells, factors))
  })
  fit
}

# Equal for each level of the coarsest of the `factors`, then for each of the next within that, and
# so on to the `cells`, as emmeans has them.
nested_weights <- function(cells, factors) {
  codes <- function(names) combinations(cells[names])
  factors <- factors[order(vapply(factors, function(name) max(codes(name)), 0))]
  outer <- weights <- rep(1, nrow(cells))
  for (names in c(Reduce(c, factors, accumulate = TRUE), list(names(cells)))) {
    inner <- codes(names)
    weights <- weights / tabulate(outer[!duplicated(inner)])[outer]
    outer <- inner
  }
  weights
}

# The query for `newdata`, averaged. Variables that only shift the mean do so by one amount for all
# rows, whatever the number of their values. Any others need a copy of the rows for each value.
averaged_rows <- function(fit, newdata, deriv, wrt, re_form) {
  sets <- fit$averaged_over
  fit$averaged_over <- NULL
  query <- function(frame) query_rows(fit, frame, deriv, wrt, re_form)
  for (set in sets) newdata <- with_values(newdata, frame_rows(set, 1L))
  products <- term_inputs(fit, re_form)
  shifts <- vapply(sets, function(set) {
    read <- Filter(function(inputs) any(inputs %in% names(set)), products)
    all(unlist(read) %in% names(set)) && !isTRUE(fit[["scales_rows"]])
  }, NA)
  rows <- query(newdata)
  if (rows$nrows == 0L) {
    return(rows)
  }
  if (!all(shifts)) rows <- averaged_copies(sets[!shifts], newdata, rows, query)
  if (any(shifts) && deriv == 0L) {
    rows <- with_shifts(sets[shifts], frame_rows(newdata, rows$complete[[1L]]), rows, query)
  }
  rows
}

averaged_copies <- function(sets, newdata, rows, query) {
  counts <- vapply(sets, nrow, 0L)
  if (sum(counts) > max_averaged_pieces) {
    abort(
      code(names(sets[[which.max(counts)]])), " has too many levels to average over, since it ",
      "interacts with other variables. Choose one with `at`.",
      class = "limit"
    )
  }
  copies <- lapply(sets, function(set) {
    lapply(seq_len(nrow(set))[-1L], function(i) query(with_values(newdata, frame_rows(set, i))))
  })
  weights <- unlist(lapply(sets, function(set) attr(set, "weights")[-1L]))
  combined_rows(c(list(rows), do.call(c, copies)), c(1 - sum(weights), weights))
}

# `rows` are at the first values of each set, as is the one row `first`.
with_shifts <- function(sets, first, rows, query) {
  counts <- vapply(sets, nrow, 0L)
  frame <- frame_rows(first, rep(1L, sum(counts)))
  owner <- rep(seq_along(sets), counts)
  for (i in seq_along(sets)) {
    source <- replace(rep(1L, sum(counts)), owner == i, seq_len(counts[[i]]))
    frame[names(sets[[i]])] <- frame_rows(sets[[i]], source)
  }
  weights <- unlist(lapply(sets, attr, "weights")) - !duplicated(owner)
  shift <- combined_rows(list(query(frame)), list(weights))
  rows$shared <- shift[c("nrows", "pieces")]
  if (!is.null(rows[["offset"]])) rows$offset <- rows$offset + sum(shift$offset)
  rows
}
