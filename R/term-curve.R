# What all curve terms share. A term holds its checked arguments and never sees the data. A kind
# of term is one file with a constructor and methods for these generics.

# The spec of the term's curve for the finite values `x`: plain data from which Rust rebuilds the
# curve. If the term gives no knots, `chosen` is their number or, for stand-ins, their positions.
curve_spec <- function(term, x, label, chosen = NULL) {
  support <- .subset2(term, "support")
  if (!is.null(support)) {
    term$support <- NULL
    return(curve_spec(term, support, label))
  }
  UseMethod("curve_spec")
}

# NULL if the knots are given. A curve with a knot at every x has those `values`, for which fewer
# may stand in, and its `order`. Any other has a number of knots to `start` from, and a `limit`
# past which only visible detail takes it.
knot_plan <- function(term, x) {
  if (is.null(.subset2(term, "knots") %||% .subset2(term, "support"))) UseMethod("knot_plan")
}

# How many of the term's own knots are as close as those of a `detail` in `x`.
count_for_detail <- function(term, x, detail) {
  UseMethod("count_for_detail")
}

# The term as a process for the state-space smoother, or NULL if it is not one.
curve_process <- function(term, x, label) {
  if (is.null(.subset2(term, "support"))) UseMethod("curve_process")
}

#' @export
curve_process.curve_term <- function(term, x, label) {
  NULL
}

# How a curve on these `knots` varies beyond them: as a `process` whose variance is `rate` times the
# term's. NULL if it repeats, or its penalty describes none.
curve_continuation <- function(term, knots) {
  if (is.null(.subset2(term, "period"))) UseMethod("curve_continuation")
}

# For a penalty on a derivative, on differences of B-spline coefficients, or on the jumps of
# truncated powers. Each is about the integral of a squared derivative.
penalty_continuation <- function(kind, order, knots) {
  gap <- mean_gap(knots)
  rate <- switch(kind,
    derivative = 1,
    difference = gap^(1 - 2 * order),
    jumps = factorial(order - 1L)^2 / gap
  )
  if (!is.null(rate) && order > 0L && order <= length(knots)) {
    list(process = list(order = order), rate = rate)
  }
}

mean_gap <- function(knots) (knots[[length(knots)]] - knots[[1L]]) / (length(knots) - 1L)

new_term <- function(kind, knots, lambda, df, period = NULL, ...) {
  if (!is.null(lambda) && !is.null(df)) {
    abort("Give ", code(paste0(kind, "()")), " either `lambda` or `df`, not both.")
  }
  term <- list(
    knots = if (!is.null(knots)) check_knots(knots, allow_count = TRUE),
    lambda = if (!is.null(lambda)) check_number(lambda, "lambda", min = 0, finite = FALSE),
    df = if (!is.null(df)) check_number(df, "df", min = 0),
    period = if (!is.null(period)) check_period(period),
    ...
  )
  class(term) <- c(paste0(kind, "_term"), "curve_term")
  term
}

# A number, or a time difference whose units `periods_as_numbers()` settles later.
check_period <- function(period) {
  number <- if (inherits(period, "difftime")) as.double(period) else period
  if (!is_number(number) || !is.finite(number) || number <= 0) {
    abort("`period` must be one positive number.")
  }
  if (inherits(period, "difftime")) period else as.double(period)
}

# The curves of a parsed formula, with each period in the units of its variable in `frame`.
periods_as_numbers <- function(side, frame) {
  convert <- function(holder, label) {
    if (inherits(holder[["period"]], "difftime")) {
      x <- frame[[label]]
      if (!inherits(x, time_classes)) {
        abort("`period` is a time difference, but ", code(label), " is not a time. Give a number.")
      }
      holder$period <- as.double(holder$period, units = time_unit(x))
    }
    holder
  }
  for (i in seq_along(side$curves)) {
    curve <- side$curves[[i]]
    if (is.null(.subset2(curve$term, "period")) && is.null(.subset2(curve$term, "operator"))) next
    curve$term$operator <- convert(curve$term[["operator"]], curve$variable)
    side$curves[[i]]$term <- convert(curve$term, curve$variable)
  }
  for (i in seq_along(side$bars)) side$bars[[i]] <- periods_as_numbers(side$bars[[i]], frame)
  side
}

# The spec of Welham's general model. `orthogonal` says where the penalised part is orthogonal to
# the unpenalised part; for "distinct", `x` holds the distinct values.
polynomial_spec <- function(basis, penalty, constraints, orthogonal, x, label, range) {
  model <- list(
    basis = basis, penalty = penalty, constraints = constraints, orthogonal = orthogonal
  )
  check_precision(basis$knots, min(penalty[["order"]], basis$degree + 1L), label)
  built <- from_rust(rust_polynomial_curve(model, x))
  others <- ncol(built$curve$null) - built$polynomials
  c(built$curve, list(
    knots = basis$knots, range = range, complete = FALSE, pinned_level = built$pinned_level,
    null_labels = c(power_labels(label, built$polynomials - 1L), other_labels(label, others)),
    max_deriv = basis$degree
  ))
}

power_labels <- function(label, degree) {
  if (degree <= 1L) {
    return(label[degree == 1L])
  }
  # A label that is not code is the name of a column. Deparsing adds any brackets that are needed.
  base <- tryCatch(str2lang(label), error = function(error) as.name(label))
  c(label, vapply(2:degree, function(k) label_of(call("I", call("^", base, as.double(k)))), ""))
}

other_labels <- function(label, count) {
  if (count > 0L) paste0("unpenalised(", label, ")", if (count > 1L) seq_len(count))
}

# A curve with `unpenalised` functions needs one more distinct value than that, and at least two.
check_distinct <- function(x, unpenalised, label) {
  needed <- max(unpenalised + 1L, 2L)
  found <- rust_few_distinct(x, needed - 1L)
  if (!is.null(found)) {
    abort(
      code(label), " has ", length(found), " distinct value", if (length(found) != 1L) "s",
      ", but this curve needs at least ",
      max(unpenalised, length(found) + 1L, 2L), "."
    )
  }
}
