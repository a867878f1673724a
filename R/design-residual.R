#' Residual structures
#'
#' Correlated errors and unequal variances, for the `residual` argument of [mixspline()].
#'
#' `ar1()` gives two rows of one series the correlation `phi^abs(lag)`. The rows may come in any
#' order. If the times lie on a regular grid, gaps allowed, lags count steps of that grid and `phi`
#' may be negative. Otherwise lags are in the units of the times, and `phi` is between 0 and 1.
#' Two rows of one series cannot share a time.
#'
#' @param form `~ time | id`, or `~ time` for one series. `~ 1 | id` takes the rows of each series
#'   as equally spaced, in the order of the data.
#' @param variance `~ g` for a residual variance in each level of `g`, at most 500. `sigma()` and
#'   every `lambda` then refer to the first level.
#' @return A description of the structure.
#' @examples
#' fit <- mixspline(weight ~ Diet * spl(Time) + (1 | Rat), nlme::BodyWeight,
#'   residual = ar1(~ Time | Rat, variance = ~Diet)
#' )
#' variance_components(fit)
#' @export
ar1 <- function(form = ~1, variance = NULL) {
  time <- one_sided(form, "form", "`~ time | id`")
  series <- NULL
  if (head_of(time) == "|") {
    series <- expand_terms(time[[3L]])$expressions
    time <- time[[2L]]
  }
  structure <- independent(variance)
  structure$correlated <- TRUE
  structure$series <- names(series)
  structure$expressions[names(series)] <- series
  if (!identical(time, 1)) {
    structure$time <- label_of(time)
    structure$expressions[[structure$time]] <- time
  }
  structure
}

#' @rdname ar1
#' @export
independent <- function(variance = NULL) {
  groups <- list()
  if (!is.null(variance)) {
    side <- one_sided(variance, "variance", "`~ g`")
    groups <- expand_terms(if (head_of(side) == "|") side[[3L]] else side)$expressions
  }
  structure(
    list(correlated = FALSE, variance = names(groups), expressions = groups),
    class = "mixspline_residual"
  )
}

one_sided <- function(formula, name, example) {
  if (!inherits(formula, "formula") || length(formula) != 2L) {
    abort(code(name), " must be a one-sided formula, such as ", example, ".")
  }
  formula[[2L]]
}

# NULL stands for independent errors of one variance.
check_residual <- function(residual) {
  if (!is.null(residual) && !inherits(residual, "mixspline_residual")) {
    abort("`residual` must come from `ar1()` or `independent()`.")
  }
  if (isTRUE(residual$correlated) || length(residual$variance) > 0L) residual
}

# The `order` of the rows by series and time, and each row's `lag` behind the one before, in
# multiples of `unit`: a step of the grid if the times are `regular`, otherwise a typical lag.
autoregression <- function(residual, frame) {
  series <- rep(1, nrow(frame))
  for (label in residual$series) {
    codes <- as.integer(as_groups(frame[[label]], label))
    series <- (match(series, unique(series)) - 1) * max(codes) + codes
  }
  time <- if (!is.null(residual$time)) numeric_column(frame, residual$time)
  order <- if (is.null(time)) order(series) else order(series, time)
  follows <- order[-1L][diff(series[order]) == 0]
  if (length(follows) == 0L) {
    abort("`ar1()` needs a series with at least two rows.")
  }
  lag <- numeric(length(order))
  lag[order[-1L]] <- if (is.null(time)) 1 else diff(time[order])
  gaps <- lag[follows]
  rounding <- 8 * .Machine$double.eps * max(abs(range(time, 0)))
  if (min(gaps) <= rounding) {
    row <- follows[[which.min(gaps)]]
    where <- vapply(residual$series, function(label) as.character(frame[[label]][row]), "")
    abort(
      "`ar1()` needs distinct times within a series, but ", code(residual$time), " is ",
      format(frame[[residual$time]][row]), " twice",
      if (length(where) > 0L) paste0(" in series ", code(paste(where, collapse = ":"))),
      ". Name the series after a bar, as in `ar1(~ time | id)`, or average the repeated rows."
    )
  }
  steps <- round(gaps / min(gaps))
  unit <- sum(gaps) / sum(steps)
  regular <- max(steps) < 1e5 && all(abs(gaps - steps * unit) <= 1e-7 * unit + rounding)
  if (!regular) unit <- stats::median(gaps)
  lag[] <- 0
  lag[follows] <- if (regular) steps else gaps / unit
  list(order = order, lag = lag, regular = regular, unit = unit)
}
