# What spreadsheets leave in columns. Only columns that a formula names bare are looked at, so
# `factor(g)` says that the labels are meant. Each costs time linear in its distinct values.

# The labels that get an effect for each level, that only tell groups apart, or that are numbers.
column_roles <- function(side) {
  variables <- unlist(lapply(all_curves(side), `[[`, "variable"), use.names = FALSE)
  groups <- c(side$residual$series, side$residual$variance, side$residual[["sets"]])
  effects <- c(unlist(side$terms), unlist(lapply(side$curves, `[[`, "by")))
  for (bar in side$bars) {
    groups <- c(groups, unlist(bar$groups))
    effects <- c(effects, unlist(bar$terms))
  }
  times <- c(side$residual[["time"]], side$residual[["across"]])
  roles <- list(effects = effects, groups = groups, numbers = c(variables, effects, times))
  variance <- side[["variance_function"]]$side
  if (is.null(variance)) roles else Map(c, roles, column_roles(variance))
}

check_cells <- function(frame, roles, inputs) {
  for (label in inputs) {
    column <- .subset2(frame, label)
    if (is_categorical(column)) {
      if (label %in% unlist(roles[c("effects", "groups")])) check_labels(frame, label, roles)
    } else if (has_compact_dates(column)) {
      if (label %in% roles$numbers) warn_of_dates(frame, label)
    }
  }
}

check_labels <- function(frame, label, roles) {
  column <- frame[[label]]
  fault_among <- function(cells) {
    text <- cells
    if (any(grepl("[^!-~]", cells, perl = TRUE, useBytes = TRUE))) {
      text <- iconv(enc2utf8(cells), "UTF-8", "UTF-8", "byte")
      text <- trimws(gsub("[[:space:]\u00a0\u202f\u200b\ufeff]+", " ", text))
    }
    fault <- if (label %in% roles$effects) {
      if (is.factor(column)) factor_fault(text) else text_fault(text, frame, label)
    }
    fault %||% untidy_labels(text)
  }
  # The order in which levels first appear matters only to the message.
  if (is.factor(column) && is.null(fault_among(levels(without_unused(column))))) {
    return(invisible())
  }
  cells <- as.character(unique(column))
  fault <- fault_among(cells)
  if (!is.null(fault)) {
    quoted <- encodeString(cells[fault$cells], quote = "\"")
    rows <- attr(frame, "row.names")[match(cells[fault$cells], column)]
    warn_of_cell(label, paste(quoted, "in row", rows, collapse = " and "), fault$reason,
      paste0("If the labels are meant, write `factor(", as_written(label), ")`.")
    )
  }
}

warn_of_cell <- function(label, cell, reason, remedy) {
  warn(code(label), " has ", cell, ": ", reason, ". ", remedy, class = "cell")
}

# A fault has the places of the `cells` that show it, and a `reason`.
untidy_labels <- function(text) {
  folded <- tolower(text)
  twin <- anyDuplicated(folded)
  if (any(text == "", na.rm = TRUE)) {
    list(cells = match("", text), reason = "a blank label is a level, not a missing value")
  } else if (twin > 0L) {
    reason <- "labels that differ only by case or spaces are different levels"
    list(cells = c(match(folded[[twin]], folded), twin), reason = reason)
  }
}

numbers_in <- function(text) {
  comma <- has_comma(text)
  markers <- "^([<>].*|n\\.?/?[ad]\\.?|#.*|[-?.*]*|b?l?[oq][ldq]|missing|null)$"
  number <- comma | !is.na(as_number(text)) & !grepl("^0[0-9]", text)
  list(
    share = mean(number), odd = which(!number | comma), decimal = any(grepl("[.,]", text[number])),
    marked = sum(number) >= 2L && all(grepl(markers, text[!number], ignore.case = TRUE))
  )
}

numbers_fault <- function(found) {
  list(cells = c(found$odd, 1L)[[1L]], reason = "its numbers are text, so each is a level")
}

# A factor was probably made on purpose, so it takes more evidence than text does.
factor_fault <- function(text) {
  found <- numbers_in(text)
  if (found$share >= 0.8 && length(found$odd) > 0L && (found$marked || found$decimal)) {
    numbers_fault(found)
  }
}

text_fault <- function(text, frame, label) {
  found <- numbers_in(text)
  if (length(text) >= 8L && length(found$odd) > 0L && found$share >= 0.8) {
    abort(
      code(label), " looks numeric, but it is ", describe_text(frame[[label]], row.names(frame)),
      ". If it names groups, wrap it in `factor()`."
    )
  }
  if (length(text) < 8L && isTRUE(all(diff(sort(as_number(text), na.last = TRUE)) == 1))) {
    # A few consecutive numbers are codes.
    return(NULL)
  }
  if (found$share >= 0.8 || found$marked) numbers_fault(found) else format_fault(text, found)
}

# Dates and numbers as a spreadsheet displays them.
format_fault <- function(text, found) {
  dates <- is_date_text(text)
  formatted <- is_formatted_number(text)
  if (mean(dates) >= 0.8) {
    list(cells = which.max(dates), reason = "its dates are text, until `as.Date()` converts them")
  } else if (length(text) >= 8L && found$share + mean(formatted) >= 0.8) {
    # Fewer may be treatments, such as "5%" and "10%".
    numbers_fault(list(odd = which(formatted)))
  }
}

is_date_text <- function(text) {
  month <- paste0("(", paste(union(month.abb, month.name), collapse = "|"), ")\\.?")
  forms <- c(
    "[0-9]{4}([-/.][0-9]{1,2}){2}", "([0-9]{1,2}[-/.]){2}[0-9]{2,4}",
    paste0("[0-9]{1,2}[-/ ]?", month, "[-/ ]?[0-9]{2,4}"), paste0(month, " [0-9]{1,2},? [0-9]{4}")
  )
  grepl(paste0("^(", paste(forms, collapse = "|"), ")([ T].*)?$"), text, ignore.case = TRUE)
}

# With a currency, a percent sign, marks between thousands or a typeset minus.
is_formatted_number <- function(text) {
  marks <- "[$%\u00a3\u00a5\u20ac\u2212]|[, ](?=[0-9]{3}\\b)|\\.(?=[0-9]{3},)"
  bare <- trimws(gsub(marks, "", text, perl = TRUE))
  (bare != text & !has_comma(text) & (!is.na(as_number(bare)) | has_comma(bare))) %in% TRUE
}

as_written <- function(label) deparse1(as.name(label), backtick = TRUE)

has_compact_dates <- function(column) {
  is.numeric(column) && !is.na(column[[1L]]) && column[[1L]] >= 19000101 &&
    isTRUE(all(column >= 19000101 & column <= 21001231 & column == round(column))) &&
    !anyNA(as.Date(sprintf("%.0f", unique(as.double(column))), "%Y%m%d"))
}

warn_of_dates <- function(frame, label) {
  cell <- sprintf("%.0f in row %s", as.double(frame[[label]][[1L]]), row.names(frame)[[1L]])
  name <- as_written(label)
  warn_of_cell(label, cell, "as numbers, such dates jump at the end of each month",
    paste0("Write `as.Date(paste(", name, "), \"%Y%m%d\")`, or `I(", name, ")` for numbers.")
  )
}
