# A curve whose unpenalised part can pass through every distinct x, as a line does through two. The
# data say nothing of the rest, so that is left out, and the basis is built on a finer `support`.

with_saturated_curves <- function(side, frame) {
  for (i in seq_along(side$curves)) {
    term <- unclass(side$curves[[i]]$term)
    count <- unpenalised_count(term)
    x <- .subset2(frame, side$curves[[i]]$variable)
    # A few rows show that most variables have more values than that.
    if (count < 2L || length(unique.default(.subset(x, seq_len(min(length(x), 40L))))) > count) next
    values <- rust_few_distinct(numeric_column(frame, side$curves[[i]]$variable), count)
    if (length(values) == count && !isTRUE(term[["df"]] > count)) {
      support <- stats::approx(seq_len(count), values, n = 4L * count - 3L)$y
      knots <- if (length(term$knots) > 1L) term$knots
      settled <- list(lambda = Inf, df = NULL, knots = knots, support = support)
      side$curves[[i]]$term[names(settled)] <- settled
    }
  }
  for (i in seq_along(side$bars)) side$bars[[i]] <- with_saturated_curves(side$bars[[i]], frame)
  side
}

# Zero where a period or constraints take some of those functions away.
unpenalised_count <- function(term) {
  if (!is.null(term[["period"]]) || length(term[["constraints"]]) > 0L) {
    return(0L)
  }
  order <- term[["order"]] %||% term[["diff"]] %||% term[["operator"]]$order
  powers <- if (is.null(term[["degree"]])) 0L else term[["degree"]] + 1L
  order %||% term[["penalty"]]$order %||% powers
}
