# Checking and placing knots.

max_knots <- 1000000L
max_default_knots <- 100000L

# Sorted positions as doubles or, if allowed, a count as an integer.
check_knots <- function(knots, allow_count = FALSE) {
  if (allow_count && length(knots) == 1L && !is.object(knots)) {
    return(check_count(knots, "knots", min = 2L, max = max_knots))
  }
  if (length(knots) > max_knots) {
    abort("There are more `knots` than the limit of ", max_knots, ".", class = "limit")
  }
  knots <- as.vector(check_variable(knots, "knots"))
  if (anyNA(knots)) {
    abort("`knots` has missing values.")
  }
  if (length(knots) < 2L) {
    abort("`knots` needs at least two positions, one for each end of the range.")
  }
  if (is.unsorted(knots)) {
    knots <- sort(knots)
  }
  if (is.unsorted(knots, strictly = TRUE)) {
    abort("`knots` must be distinct, but ", format(knots[[anyDuplicated(knots)]]), " is repeated.")
  }
  knots
}

has_positions <- function(term) {
  length(term$knots) > 1L
}

distinct_values <- function(x, period = NULL) {
  from_rust(rust_distinct(x, period))
}

# Quantiles of sorted values, as `quantile()` defines them, with both ends.
quantile_knots <- function(values, count) {
  position <- 1 + (length(values) - 1) * (seq_len(count) - 1) / (count - 1)
  below <- values[floor(position)]
  unique(below + (position - floor(position)) * (values[ceiling(position)] - below))
}

# The knots of `spl()` and `lspl()`: every one of `values`, or fewer at their quantiles.
subset_knots <- function(values, count, label) {
  if (!is.null(count) && count < length(values)) {
    return(quantile_knots(values, count))
  }
  if (length(values) > max_knots) {
    abort(
      "A knot at each distinct ", code(label), " would pass the limit of ", max_knots,
      " for this model. Give `knots`.",
      class = "limit"
    )
  }
  values
}

# The given knots, or else those `chosen` among the sorted distinct `values`, or else all.
natural_knots <- function(term, values, chosen, order, label) {
  knots <- if (has_positions(term)) {
    check_covered(term$knots, rust_range(values), label, natural = TRUE)
  } else {
    chosen %||% subset_knots(values, term$knots, label)
  }
  if (length(knots) <= order) {
    abort("A curve of order ", order, " needs at least ", order + 1L, " `knots`.")
  }
  knots
}

periodic_knots <- function(term, phases, chosen, label) {
  if (has_positions(term)) {
    return(close_period(term$knots, term$period))
  }
  chosen %||% subset_knots(whole_period(phases, term$period), term$knots, label)
}

whole_period <- function(phases, period) c(phases, phases[1L] + period)

# Rounding moves the log-likelihood by about 1e-17 times `rounding_growth()`: here under 0.03.
check_precision <- function(knots, order, label) {
  if (order > 2L && rounding_growth(knots, order) > 3e15) {
    abort(
      "The knots of ", code(label), " are too close together, beside its range, for a penalty of ",
      "order ", order, " in double precision. Lower the order, give fewer `knots`, or transform a ",
      "variable with far values, as by `log()`.",
      class = "limit"
    )
  }
}

# The range over the lower quartile of the gaps between knots, to the power `order - 1`.
rounding_growth <- function(knots, order) {
  gaps <- knots[-1L] - knots[-length(knots)]
  # Values that differ only by rounding are tied together, and do no harm.
  gaps <- gaps[gaps >= pmin(1e-12 * abs(knots[-1L]), max(gaps))]
  rank <- floor(0.25 * length(gaps)) + 1L
  (sum(gaps) / sort.int(gaps, partial = rank)[[rank]])^(order - 1L)
}

# How far two positions of this size can differ through rounding alone.
rounding_slack <- function(positions) {
  8 * .Machine$double.eps * max(abs(positions)) + 1e-10 * (max(positions) - min(positions))
}

# Positions for a periodic curve, ending one period after the first.
close_period <- function(knots, period) {
  last <- length(knots)
  end <- knots[[1L]] + period
  slack <- rounding_slack(knots)
  if (knots[[last]] > end + slack) {
    abort("`knots` span ", format(knots[[last]] - knots[[1L]]), ", which is more than `period`.")
  }
  c(if (knots[[last]] < end - slack) knots else knots[-last], end)
}

# A curve with `natural` ends is defined beyond its knots, which need then only meet the data.
check_covered <- function(knots, range, label, natural = FALSE) {
  ends <- knots[c(1L, length(knots))]
  slack <- if (natural) range[[2L]] - range[[1L]] else rounding_slack(ends)
  if (range[[1L]] < ends[[1L]] - slack || range[[2L]] > ends[[2L]] + slack) {
    abort(
      "The knots run from ", format(ends[[1L]]), " to ", format(ends[[2L]]), ", but ", code(label),
      " runs from ", format(range[[1L]]), " to ", format(range[[2L]]),
      ". Knots must include both ends of the range."
    )
  }
  knots
}

# Ruppert's rule, a quarter of the distinct values and at most 35, with a floor for small data.
ruppert_count <- function(distinct, fewest) {
  as.integer(max(min(distinct %/% 4L, 35L), min(distinct, 10L), fewest))
}
