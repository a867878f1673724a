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
# between the knots.
# That variation is independent of the coefficients, and between the curves of different levels.
between_knots <- function(design, term, variances, rows, spread) {
  curve <- if (!is.null(term[["curve"]])) design$curves[[term$curve]]
  if (is.null(curve$spec$process) || !all(is.finite(variances)) || all(variances == 0)) {
    return(0)
  }
  parts <- lapply(rows$pieces, curve_part, term, curve, variances)
  parts <- parts[lengths(parts) > 0L]
  total <- 0
  for (one in parts) {
    unit <- from_rust(rust_interpolation_variance(c(tagged_process(curve$spec$process), list(
      knots = curve$spec$knots, x = one$x, deriv = one$deriv, spread = spread
    ))))
    for (other in Filter(function(part) same_part(part, one), parts)) {
      total <- total + unit * shared_variance(one, other, spread)
    }
  }
  total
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
  list(
    x = piece$variables[[curve$variable]], deriv = length(piece$moving_curves), level = level,
    sd = (piece$scale %||% 1) * multiplier * sqrt(variances)[pmin(level, length(variances))]
  )
}
