# The levels of a column that tells groups apart.
#
# Levels that come from numbers, dates or times carry those as their `keys`, and are matched by
# them. Their text is only a name.

is_categorical <- function(column) is.factor(column) || is.character(column) || is.logical(column)

has_keys <- function(column) {
  inherits(column, time_classes) || is.numeric(column) && all(oldClass(column) == "AsIs")
}

# Whole numbers are exact. Others are equal to 15 digits, so that 0.1 + 0.2 is 0.3.
level_keys <- function(column) {
  keys <- as.double(column)
  fractional <- which(keys != trunc(keys))
  replace(keys, fractional, signif(keys[fractional], 15L))
}

# A factor with the levels that occur.
as_groups <- function(column, label) {
  if (NCOL(column) != 1L) {
    abort(code(label), " must be one column to define groups.")
  }
  if (is.factor(column)) {
    return(without_unused(column))
  }
  if (!has_keys(column)) {
    return(factor(column))
  }
  keys <- level_keys(column)
  distinct <- sort(unique(keys))
  names <- as.character(column[match(distinct, keys)])
  long <- which(abs(distinct) >= 1e15 & abs(distinct) < 1e22)
  names[long] <- sprintf("%.0f", distinct[long])
  levels <- structure(make.unique(names), keys = distinct)
  structure(match(keys, distinct), levels = levels, class = "factor")
}

# `droplevels()` would lose the keys.
without_unused <- function(column) {
  used <- tabulate(column, nlevels(column)) > 0L
  if (all(used)) {
    return(column)
  }
  levels <- structure(levels(column)[used], keys = attr(levels(column), "keys")[used])
  structure(cumsum(used)[column], levels = levels, class = oldClass(column))
}

# The position of each value among `levels`, however the column is stored.
match_levels <- function(column, levels) {
  if (!is.null(attr(levels, "keys")) && has_keys(column)) {
    return(match(level_keys(column), attr(levels, "keys")))
  }
  if (!is.factor(column)) column <- as_groups(column, "A level")
  own <- levels(column)
  if (identical(own, levels)) unclass(column) else match_level_names(own, levels)[column]
}

# Text matches a number that it spells. Of two texts, one must show that it was a number, as
# "1e+05" does, since "01" and "1" may be two subjects.
match_level_names <- function(own, levels) {
  keyed <- !c(is.null(attr(own, "keys")), is.null(attr(levels, "keys")))
  places <- if (all(keyed)) match(attr(own, "keys"), attr(levels, "keys")) else match(own, levels)
  lost <- which(is.na(places))
  if (all(keyed) || length(lost) == 0L) {
    return(places)
  }
  found <- match(level_numbers(own)[lost], level_numbers(levels), incomparables = NA)
  printed <- function(names) grepl("^-?[0-9.]+e[-+][0-9]+$", names, useBytes = TRUE)
  found[!(any(keyed) | printed(own[lost]) | printed(levels[found]))] <- NA
  replace(places, lost, found)
}

level_numbers <- function(levels) attr(levels, "keys") %||% level_keys(as_number(levels))

# NA where the text is not a number.
as_number <- function(text) suppressWarnings(as.numeric(iconv(text, "latin1", "ASCII")))

# A number for each distinct row of `columns`, in their sorted order.
combinations <- function(columns) {
  ranks <- function(values) match(values, sort(unique(values), na.last = TRUE))
  codes <- NULL
  for (column in columns) {
    own <- if (is.factor(column) && !anyNA(column)) {
      as.integer(without_unused(column))
    } else {
      ranks(if (has_keys(column)) level_keys(column) else unclass(column))
    }
    codes <- if (is.null(codes)) own else ranks((codes - 1) * max(own) + own)
  }
  codes %||% rep(1L, nrow(columns))
}
