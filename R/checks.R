# Argument checks. Each returns the value in the type that the rest of the code expects.

is_number <- function(value) {
  is.numeric(value) && length(value) == 1L && !is.na(value)
}

check_count <- function(value, name, min = 1L, max = .Machine$integer.max) {
  if (!is_number(value) || value != round(value) || value < min) {
    abort(code(name), " must be one whole number, at least ", min, ".")
  }
  if (value > max) {
    abort(code(name), " is ", value, ", but the limit is ", max, ".", class = "limit")
  }
  as.integer(value)
}

check_number <- function(value, name, min = -Inf, finite = TRUE) {
  if (!is_number(value) || value < min || (finite && !is.finite(value))) {
    abort(
      code(name), " must be one ", if (finite) "finite ", "number",
      if (min > -Inf) paste0(", at least ", min), "."
    )
  }
  as.double(value)
}

check_level <- function(level) {
  if (!is_number(level) || level <= 0 || level >= 1) {
    abort("`level` must be one number between 0 and 1.")
  }
  level
}

check_deriv <- function(deriv) check_count(deriv, "deriv", min = 0L, max = 20L)

check_digits <- function(digits) {
  if (!is.null(digits)) check_count(digits, "digits", max = 22L)
}

check_flag <- function(value, name) {
  if (!isTRUE(value) && !isFALSE(value)) {
    abort(code(name), " must be TRUE or FALSE.")
  }
  value
}

# Like `match.arg()`: the whole vector of choices stands for the first, and prefixes match.
check_choice <- function(value, name, choices) {
  if (identical(value, choices[[1L]]) || identical(value, choices)) {
    return(choices[[1L]])
  }
  found <- if (is.character(value) && length(value) == 1L) pmatch(value, choices) else NA
  if (is.na(found)) {
    abort(code(name), " must be one of ", paste0("\"", choices, "\"", collapse = ", "), ".")
  }
  choices[[found]]
}

# Refuses whatever landed in `...`, without evaluating it.
check_dots_empty <- function(caller, ...) {
  if (...length() > 0L) {
    given <- setdiff(...names(), c("", NA))
    if (length(given) == 0L) {
      abort(code(caller), " was given too many unnamed arguments.")
    }
    abort(code(caller), " has no argument ", code(given), ".")
  }
}

# A variable as doubles: dates count in days, date-times in seconds. NA passes.
# Messages call its rows by the names in `rows`.
check_variable <- function(value, name, rows = seq_len(NROW(value))) {
  if (!is.double(value) || is.object(value)) {
    value <- as_doubles(value, name, rows)
  }
  infinite <- rust_first_infinite(value)
  if (infinite > 0) {
    abort(code(name), " is infinite in row ", rows[[(infinite - 1) %% NROW(value) + 1]], ".")
  }
  value
}

as_doubles <- function(value, name, rows) {
  if (is.character(value) || is.factor(value)) {
    abort(code(name), " must be numeric, but it is ", describe_text(value, rows), ".")
  }
  if (inherits(value, "POSIXlt")) {
    value <- as.POSIXct(value)
  }
  if (!is.numeric(value) && !is.logical(value) && !inherits(value, time_classes)) {
    abort(code(name), " must be numeric, but it has class ", code(class(value)[[1L]]), ".")
  }
  structure(as.double(value), dim = dim(value), dimnames = dimnames(value))
}

time_classes <- c("Date", "POSIXct", "difftime")

# What such a time counts as a double.
time_unit <- function(time) {
  if (inherits(time, "difftime")) units(time) else if (inherits(time, "Date")) "days" else "secs"
}

# Says why a column is text, by showing an entry that is not a number.
describe_text <- function(value, rows) {
  kind <- if (is.factor(value)) "a factor" else "text"
  text <- as.character(value)
  odd <- which(!is.na(text) & is.na(as_number(text)))
  row <- odd[1L]
  if (is.na(row)) {
    return(paste0(kind, "; convert it with `as.numeric(as.character())`"))
  }
  commas <- if (has_comma(text[[row]])) text[odd][has_comma(text[odd])]
  paste0(
    kind, ": row ", rows[[(row - 1L) %% NROW(value) + 1L]], " holds ",
    encodeString(text[[row]], quote = "\""),
    if (any(grepl(",[0-9]{3} *$", commas, useBytes = TRUE))) {
      ". If its commas mark thousands, remove them"
    },
    if (length(commas) > 0L) ". For decimal commas, read the file with `dec = \",\"`"
  )
}

has_comma <- function(text) grepl("^ *[-+]?[0-9]*,[0-9]+ *$", text, useBytes = TRUE)

`%||%` <- function(value, fallback) if (is.null(value)) fallback else value

# The places of the `names` that an `argument` names or numbers.
chosen_entries <- function(chosen, names, argument, kind) {
  places <- if (is.character(chosen)) {
    match(chosen, names)
  } else if (is.numeric(chosen) && !anyNA(chosen) && (all(chosen >= 0) || all(chosen <= 0))) {
    seq_along(names)[chosen]
  }
  if (is.null(places) || anyNA(places)) {
    abort(code(argument), " must name or number ", kind, " among ", code(names), ".")
  }
  places
}
