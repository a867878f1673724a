# The series of `ar1()`, and the time between their rows.
#
# Where the time is not just the numbers in its column, the frame has it as "(occasion)".

# The labels of the series, if their rows are to be counted for want of a time.
untimed <- function(residual) {
  if (isTRUE(residual$correlated) && is.null(residual[["time"]])) as.character(residual$series)
}

# The place of each row in its series.
occasions <- function(series) {
  codes <- combinations(series)
  replace(numeric(length(codes)), order(codes), sequence(tabulate(codes)))
}

# The `order` of the rows, and each that `follows` another in its series, with the one `before` it.
neighbours <- function(residual, frame, time) {
  series <- series_codes(residual, frame)
  order <- order(series, time)
  linked <- which(diff(series[order]) == 0)
  list(order = order, follows = order[linked + 1L], before = order[linked])
}

# The `time` in which rows are evenly spaced if they are in any, and its `unit`.
series_clock <- function(residual, frame) {
  label <- residual$time
  column <- frame[[label]]
  if (is.factor(column)) {
    return(list(time = factor_occasions(column, label), unit = "occasions"))
  }
  if (!inherits(column, c("Date", "POSIXct"))) {
    return(list(unit = if (inherits(column, "difftime")) units(column)))
  }
  elapsed <- numeric_column(frame, label)
  calendar_clock(column, elapsed, neighbours(residual, frame, elapsed))
}

calendar_clock <- function(column, elapsed, pairs) {
  calendar <- calendar_times(column, elapsed)
  gaps <- function(time) time[pairs$follows] - time[pairs$before]
  # The 31st is followed by the last day of a shorter month.
  lesser <- ifelse(gaps(calendar$day) < 0, pairs$follows, pairs$before)
  same_day <- gaps(calendar$day) == 0 | calendar$ends_month[lesser]
  if (all(same_day & gaps(calendar$second) == 0 & gaps(calendar$month) > 0)) {
    return(list(time = calendar$month, unit = "months"))
  }
  if (inherits(column, "Date")) {
    return(list(unit = "days"))
  }
  is_even <- function(time) all(gaps(time) > 0) && time_steps(gaps(time), time)$regular
  list(time = if (!is_even(elapsed) && is_even(calendar$clock)) calendar$clock, unit = "secs")
}

# What a calendar and a wall clock show at each time; `clock` counts their seconds.
calendar_times <- function(column, elapsed) {
  distinct <- !duplicated(elapsed)
  shown <- as.POSIXlt(column[distinct])
  date <- as.Date(shown)
  second <- 3600 * shown$hour + 60 * shown$min + shown$sec
  if (inherits(column, "Date")) second <- elapsed[distinct] %% 1
  times <- list(
    month = 12 * shown$year + shown$mon, day = shown$mday, second = second,
    ends_month = as.POSIXlt(date + 1)$mday == 1L, clock = 86400 * as.double(date) + second
  )
  lapply(times, `[`, match(elapsed, elapsed[distinct]))
}

# Text sorts "10" before "2", which would put the occasions in the wrong order.
factor_occasions <- function(column, label) {
  names <- levels(column)
  stems <- sub("[0-9]+$", "", names, useBytes = TRUE)
  numbers <- as_number(sub("^[^0-9]*", "", names, useBytes = TRUE))
  alphabetical <- !anyNA(numbers) && all(stems == stems[[1L]]) && !is.unsorted(names)
  if (alphabetical && is.unsorted(numbers) && !grepl("[-.]$", stems[[1L]], useBytes = TRUE)) {
    abort(
      "The levels of ", code(label), " are in alphabetical order (", code(names), "), not in ",
      "order of time or place. Give `factor()` its `levels`, or use numbers."
    )
  }
  as.double(unclass(column))
}

# The `lags` in multiples of `unit`: a step of the grid if the gaps are `regular`, otherwise their
# median.
time_steps <- function(gaps, time) {
  steps <- round(gaps / min(gaps))
  unit <- sum(gaps) / sum(steps)
  if (max(steps) < 1e5 && all(abs(gaps - steps * unit) <= 1e-7 * unit + time_rounding(time))) {
    return(list(lags = steps, regular = TRUE, unit = unit))
  }
  unit <- stats::median(gaps)
  list(lags = gaps / unit, regular = FALSE, unit = unit)
}

time_rounding <- function(time) 8 * .Machine$double.eps * max(abs(range(time)))

series_times <- function(residual, frame) {
  .subset2(frame, "(occasion)") %||%
    (if (!is.null(residual$time)) numeric_column(frame, residual$time)) %||%
    occasions(frame[residual$series])
}

# The `order` of the rows by series and time, and each row's `lag` behind the one before.
autoregression <- function(residual, frame) {
  time <- series_times(residual, frame)
  pairs <- neighbours(residual, frame, time)
  if (length(pairs$follows) == 0L) {
    abort("`ar1()` needs a series with at least two rows.")
  }
  gaps <- time[pairs$follows] - time[pairs$before]
  if (min(gaps) <= time_rounding(time)) {
    row <- pairs$follows[[which.min(gaps)]]
    where <- vapply(residual$series, function(label) as.character(frame[[label]][row]), "")
    abort(
      "`ar1()` needs distinct times within a series, but ", code(residual$time), " is ",
      format(frame[[residual$time]][row]), " twice",
      if (length(where) > 0L) paste0(" in series ", code(paste(where, collapse = ":"))),
      ". Name the series after a bar, as in `ar1(~ time | id)`, or allow for repeated rows ",
      "with `nugget = TRUE`."
    )
  }
  steps <- time_steps(gaps, time)
  lag <- replace(numeric(length(time)), pairs$follows, steps$lags)
  list(
    order = pairs$order, lag = lag, regular = steps$regular, unit = steps$unit,
    sets = correlation_sets(residual, frame)$codes
  )
}

# The correlation at the median lag. A negative one is given at one step, where its sign shows.
reported_phi <- function(phi, problem) {
  lags <- problem$lag[problem$lag > 0]
  typical <- problem$regular && isTRUE(phi[[1L]] > 0)
  steps <- if (typical) stats::quantile(lags, 0.5, type = 1L, names = FALSE) else 1
  list(
    estimate = phi[[1L]]^steps, std.error = phi[[2L]] * steps * phi[[1L]]^(steps - 1),
    lag = steps * problem$unit
  )
}

lag_text <- function(lag, unit) {
  if (identical(unit, "secs")) {
    gap <- difftime(.POSIXct(lag), .POSIXct(0))
    lag <- as.double(gap)
    unit <- units(gap)
  }
  shown <- format(lag, digits = 4L)
  paste(c(shown, if (shown == "1") sub("s$", "", unit) else unit), collapse = " ")
}
