# Doses are a list of columns: `time`, `amount`, `into` (a state's position) and `duration`, with
# the `key` that names the series in the user's table, and later the position of the `series`.

# The doses must belong to series in `data`, unless that is FALSE.
check_doses <- function(doses, system, design, env, data) {
  if (!is.list(doses)) {
    abort("`doses` must be a data frame with columns `time`, `amount` and `into`.")
  }
  doses <- evaluate(quote(as.data.frame(doses, optional = TRUE)), NULL, environment(), "`doses`")
  if (length(system$states) == 1L) {
    doses$into <- doses[["into"]] %||% rep(system$states, nrow(doses))
  }
  absent <- setdiff(c("time", "amount", "into"), names(doses))
  if (length(absent) > 0L) abort("`doses` lacks the column ", code(absent), ".")
  if (nrow(doses) == 0L) abort("`doses` has no rows.")
  into <- as.character(doses$into)
  check_members(into, system$states, "doses$into", "species")
  duration <- doses[["duration"]] %||% numeric(nrow(doses))
  list(
    time = doses$time, amount = check_dose_column(doses$amount, "amount"),
    into = match(into, system$states), duration = replace(duration, is.na(duration), 0),
    key = dose_keys(doses, design, env, data)
  )
}

check_dose_column <- function(values, name, least = 0) {
  name <- paste0("doses$", name)
  values <- as.vector(check_variable(values, name))
  if (anyNA(values)) abort(code(name), " is missing in row ", which(is.na(values))[[1L]], ".")
  if (any(values < least)) abort(code(name), " is negative in row ", which(values < 0)[[1L]], ".")
  values
}

# NULL if every series gets every dose.
dose_keys <- function(doses, design, env, data) {
  expression <- design$expressions[design$series]
  inputs <- unlist(lapply(expression, all.vars))
  others <- setdiff(names(doses), c("time", "amount", "into", "duration", inputs))
  schedules <- c("dur", "duration", "rate", "ii", "addl", "ss", "interval", "tau", "every")
  misread <- others[tolower(others) %in% schedules]
  if (length(misread) > 0L) {
    abort(
      "`doses` does not read ", code(misread), ". Give each dose a row of its own, and each ",
      "infusion its `duration`."
    )
  }
  if (!any(inputs %in% names(doses))) {
    varying <- Filter(function(name) length(unique(doses[[name]])) > 1L, others)
    if (length(varying) > 0L) {
      abort(
        "`doses` has the column ", code(varying), ", which is not the `series` of the fit. ",
        "Name it as `series` does, or drop it if every series gets every dose."
      )
    }
    return(NULL)
  }
  keys <- evaluate_columns(expression, doses, env)[[1L]]
  if (anyNA(keys)) {
    abort(code(design$series), " is missing in row ", which(is.na(keys))[[1L]], " of `doses`.")
  }
  if (!isFALSE(data) && !inherits(data, "own_rows")) {
    named <- evaluate_columns(expression, data, env)[[1L]]
    strangers <- is.na(match_series(keys, named, design$series))
    if (any(strangers)) {
      abort(
        "`doses` has the series ", code(unique(as.character(keys[strangers]))), ", which ",
        code(design$series), " does not name in the data."
      )
    }
  }
  keys
}

# The position of each of `keys` among the levels of `column`.
match_series <- function(keys, column, label) {
  as.vector(match_levels(keys, levels(as_groups(column, label))))
}

# The doses of the series with these `keys`, or of `count` unnamed ones, by series and time.
series_doses <- function(doses, frame, design, keys, count = max(length(keys), 1L)) {
  if (is.null(doses)) {
    return(NULL)
  }
  time <- .subset2(frame, design$time)
  doses$time <- check_dose_column(like_fitted(doses$time, time, "doses$time"), "time", -Inf)
  if (inherits(doses$duration, "difftime")) {
    if (!inherits(time, time_classes)) {
      abort("`doses$duration` must be a number, in the units of the time.")
    }
    units(doses$duration) <- time_unit(time)
  }
  doses$duration <- check_dose_column(doses$duration, "duration")
  all <- seq_along(doses$time)
  rows <- if (is.null(doses$key)) {
    rep(list(all), count)
  } else {
    split(all, as_groups(doses$key, design$series))[match_series(keys, doses$key, design$series)]
  }
  doses_in(doses, rows)
}

# `rows` has the positions of the doses of each series.
doses_in <- function(doses, rows) {
  series <- rep.int(seq_along(rows), lengths(rows))
  rows <- as.integer(unlist(rows, use.names = FALSE))
  sorted <- order(series, doses$time[rows], doses$into[rows], doses$duration[rows])
  columns <- lapply(doses[c("time", "amount", "into", "duration")], `[`, rows[sorted])
  c(list(series = series[sorted]), columns)
}

rows_by_series <- function(doses, count) {
  split(seq_along(doses$series), factor(doses$series, seq_len(count)))
}

# The mean regimen, if all series have one schedule, and otherwise NULL.
common_doses <- function(model) {
  rows <- rows_by_series(model$doses, length(model$counts))
  rows <- rows[lengths(rows) > 0L]
  schedule <- function(own) lapply(model$doses[c("time", "into", "duration")], `[`, own)
  if (length(unique(lapply(rows, schedule))) == 1L) {
    doses <- doses_in(model$doses, rows[1L])
    doses$amount <- rowMeans(matrix(model$doses$amount, ncol = length(rows)))
    doses
  }
}

check_dosed <- function(model) {
  idle <- setdiff(which(colSums(model$known != 0 | is.na(model$known)) == 0L), model$doses$series)
  if (length(idle) == length(model$counts) && identical(model$held_lambda, Inf)) {
    abort("Every amount starts at zero and no dose is given, so the equation has nothing to fit.")
  }
  if (!is.null(model$doses) && length(idle) > 0L) {
    warn("The series ", code(model$levels[idle]), " has no dose, so its solution is zero.")
  }
}

doses_for_rust <- function(doses, state_order) {
  if (!is.null(doses)) replace(doses, "into", list(match(doses$into, state_order)))
}
