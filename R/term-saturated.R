# A curve whose unpenalised part can pass through every distinct x, as a line does through two. The
# data say nothing of the rest, so that is left out, and the basis is built on a finer `support`.

with_saturated_curves <- function(side, frame) {
  for (i in seq_along(side$curves)) {
    curve <- side$curves[[i]]
    count <- unpenalised_count(unclass(curve$term))
    if (count < 2L) next
    # Doubles are checked later, which spares most fits a pass over them.
    x <- .subset2(frame, curve$variable)
    if (!is.double(x)) x <- numeric_column(frame, curve$variable)
    values <- rust_few_distinct(x, count)
    if (length(values) == count) side$curves[[i]]$term <- saturated_term(curve$term, values)
  }
  for (i in seq_along(side$bars)) side$bars[[i]] <- with_saturated_curves(side$bars[[i]], frame)
  side
}

# The `term` for these distinct `values`, unless they or its `df` are to be refused.
saturated_term <- function(term, values) {
  count <- length(values)
  if (all(is.finite(values)) && !isTRUE(term[["df"]] > count)) {
    support <- stats::approx(seq_len(count), values, n = 4L * count - 3L)$y
    knots <- if (length(term$knots) > 1L) term$knots
    settled <- list(lambda = Inf, df = NULL, knots = knots, support = support)
    term[names(settled)] <- settled
  }
  term
}

# Zero where a period or constraints take some of those functions away.
unpenalised_count <- function(term) {
  if (!is.null(term[["period"]]) || length(term[["constraints"]]) > 0L) {
    return(0L)
  }
  c(
    term[["order"]], term[["diff"]], term[["operator"]]$order, term[["penalty"]]$order,
    term[["degree"]] + 1L, 0L
  )[[1L]]
}
