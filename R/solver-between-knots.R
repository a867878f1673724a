# The variance of a curve that its coefficients do not carry.

# `between_knots()` summed over the included terms, whose `variances` are given in order.
process_spread <- function(design, variances, rows, spread) {
  total <- 0
  for (index in which(rows$terms)) {
    own <- variances[which(component_terms(design) == index)]
    total <- total + between_knots(design, design$terms[[index]], own, rows, spread)
  }
  total
}

# A spline with a knot at every x, or with stand-ins, is the mean of a process that also varies
# between the knots. Any other curve goes on beyond its knots as the process that its penalty
# describes. That variation is independent of the coefficients, and between the curves of levels.
between_knots <- function(design, term, variances, rows, spread) {
  curve <- if (!is.null(term[["curve"]])) design$curves[[term$curve]]
  process <- if (!is.null(curve)) varying_process(design, curve, rows)
  if (is.null(process) || !all(is.finite(variances)) || all(variances == 0)) {
    return(0)
  }
  if (!is.null(rows$sums)) {
    return(summed_between_knots(design, term, variances, rows))
  }
  spread_of_parts(lapply(rows$pieces, curve_part, term, curve, variances), curve, process, spread)
}

spread_of_parts <- function(parts, curve, process, spread) {
  parts <- lapply(merged_parts(parts[lengths(parts) > 0L]), function(part) {
    ends <- process[["ends"]]
    if (!is.null(ends)) part$sd <- part$sd * (part$x < ends[[1L]] | part$x > ends[[2L]])
    part
  })
  total <- 0
  for (one in Filter(function(part) !isTRUE(all(part$sd == 0)), parts)) {
    unit <- unit_spread(process, curve$spec$knots, one, spread)
    for (other in Filter(function(part) same_part(part, one), parts)) {
      total <- total + unit * shared_variance(one, other, spread)
    }
  }
  total
}

# The curve's `process` and the `rate` of its variance, with the two `ends` if it varies only beyond
# those. NULL if it does not touch the rows.
varying_process <- function(design, curve, rows) {
  if (!is.null(curve$spec$process)) {
    return(list(process = curve$spec$process, rate = 1))
  }
  knots <- curve$spec$knots
  ends <- curve$term[["trusted"]] %||% knots[c(1L, length(knots))]
  ends <- ends + c(-1, 1) * rounding_slack(ends)
  beyond <- vapply(rows$pieces, function(piece) {
    x <- piece$variables[[curve$variable]]
    length(x) > 0L && (min(x) < ends[[1L]] || max(x) > ends[[2L]])
  }, NA)
  process <- if (any(beyond) && isTRUE(design$continued)) curve_continuation(curve$term, knots)
  if (!is.null(process)) c(process, list(ends = ends))
}

# For a term of variance one. A derivative that the process lacks is taken at the resolution of the
# knots, as a difference of its white noise.
unit_spread <- function(process, knots, part, spread) {
  excess <- part$deriv - (process$process[["order"]] %||% process$process$operator$order)
  if (excess < 0L) {
    query <- list(knots = knots, x = part$x, deriv = part$deriv, spread = spread)
    query <- c(tagged_process(process$process), query)
    return(process$rate * from_rust(rust_interpolation_variance(query)))
  }
  gap <- mean_gap(knots)
  variance <- process$rate * choose(2L * excess, excess) / gap^(2L * excess + 1L)
  if (spread == "variance") variance else variance * exp(-abs(outer(part$x, part$x, "-")) / gap)
}

summed_between_knots <- function(design, term, variances, rows) {
  sums <- rows$sums
  rows$sums <- NULL
  total <- numeric(max(sums$index))
  for (run in sums$runs) {
    points <- select_rows.default(NULL, rows, run)
    own <- between_knots(design, term, variances, points, "covariance")
    index <- sums$index[[run[[1L]]]]
    total[[index]] <- total[[index]] + sum(own * tcrossprod(sums$weights[run]))
  }
  diag(total, length(total))
}

# One part for all that differ only in their size.
merged_parts <- function(parts) {
  merged <- list()
  for (part in parts) {
    same <- Position(function(old) same_part(old, part) && identical(old$level, part$level), merged)
    if (!is.na(same)) part$sd <- part$sd + merged[[same]]$sd
    merged[[if (is.na(same)) length(merged) + 1L else same]] <- part
  }
  merged
}

same_part <- function(one, other) one$deriv == other$deriv && identical(one$x, other$x)

shared_variance <- function(one, other, spread) {
  if (spread == "variance") {
    return(one$sd * other$sd * (one$level == other$level))
  }
  outer(one$sd, other$sd) * outer(one$level, other$level, "==")
}

# What one piece of a query takes from a curve term, or NULL if its derivative is zero.
curve_part <- function(piece, term, curve, variances) {
  moving <- piece$moving_variables
  if (any(piece$moving_curves != term$curve) || length(moving) > 1L || !all(moving %in% term$by)) {
    return(NULL)
  }
  level <- if (is.null(term$group)) rep(1L, piece$nrows) else as.vector(piece$groups[[term$group]])
  multiplier <- if (!is.null(term$by) && length(moving) == 0L) piece$variables[[term$by]] else 1
  x <- piece$variables[[curve$variable]]
  multiplier <- multiplier * local_scales(term, curve, x)
  list(
    x = x, deriv = length(piece$moving_curves), level = level,
    sd = (piece$scale %||% 1) * multiplier * sqrt(variances)[pmin(level, length(variances))]
  )
}
