# The response of a family as the solvers read it: one column of numbers in its range.
#
# Successes and failures become proportions, with their "(trials)" multiplied into the weights, and
# labels become 0 and 1. The frame keeps what was given as "(response)" and "(given weights)".

is_binomial <- function(family) isTRUE(family$family %in% c("binomial", "quasibinomial"))

family_frame <- function(frame, family, na_action) {
  given <- .subset2(frame, 1L)
  label <- attr(frame, "names")[[1L]]
  if (is_binomial(family) && NCOL(given) == 2L) {
    frame <- with_proportions(frame, family, na_action)
  } else if (has_columns(given)) {
    return(frame)
  } else if (is_binomial(family) && (is.factor(given) || is.character(given))) {
    frame[["(response)"]] <- given
    frame <- with_response(frame, successes(given, label))
  }
  active <- active_frame(frame)
  check_response(numeric_column(active, label), active, family)
  frame
}

# The frame as it was before that.
given_frame <- function(frame) {
  if (!is.null(.subset2(frame, "(precision)"))) frame <- with_precision(frame, NULL)
  if (is.null(.subset2(frame, "(response)"))) {
    return(frame)
  }
  frame <- with_response(frame, frame[["(response)"]])
  if (!is.null(frame[["(trials)"]])) frame[["(weights)"]] <- frame[["(given weights)"]]
  frame[intersect(names(frame), c("(response)", "(trials)", "(given weights)"))] <- NULL
  frame
}

with_proportions <- function(frame, family, na_action) {
  label <- names(frame)[[1L]]
  frame[["(response)"]] <- frame[[1L]]
  counts <- check_variable(frame[[1L]], label, row.names(frame))
  frame <- with_response(frame, cbind(rowSums(counts)))
  frame <- column_frame(frame, 1L, na_action %||% getOption("na.action", "na.omit"))
  counts <- check_variable(frame[["(response)"]], label)
  refuse <- function(wrong, ...) {
    refuse_rows(frame, rowSums(wrong) > 0, paste(counts[, 1L], "and", counts[, 2L]), ...)
  }
  refuse(counts < 0, "successes and failures cannot be negative.")
  if (family$family == "binomial") {
    refuse(
      is_fractional(counts), "counts must be whole numbers. For others write `quasibinomial()`."
    )
  }
  trials <- frame[[1L]]
  frame[["(trials)"]] <- trials
  frame[["(given weights)"]] <- frame[["(weights)"]]
  frame[["(weights)"]] <- trials * (frame[["(weights)"]] %||% 1)
  if (!any(frame[["(weights)"]] > 0)) abort(code(label), " has no trials in any row that counts.")
  with_response(frame, unname(counts[, 1L] / pmax(trials, .Machine$double.xmin)))
}

# As in `glm()`, the first level is failure and every other is success.
successes <- function(labels, name) {
  seen <- levels(as_groups(labels, name))
  if (length(seen) > 2L) {
    warn(
      code(name), " has ", length(seen), " levels: ", code(seen), ". The first is failure and all ",
      "others are success. To say which is meant, write a condition such as `", name, " == ",
      encodeString(seen[[length(seen)]], quote = "\""), "`.",
      class = "cell"
    )
  }
  as.double(as.integer(as_groups(labels, name)) > 1L)
}

is_fractional <- function(values, tolerance = 1e-8) {
  abs(values - round(values)) > tolerance + 1e-14 * abs(values)
}

refuse_rows <- function(frame, wrong, values, ...) {
  if (any(wrong)) {
    row <- which.max(wrong)
    abort(
      code(names(frame)[[1L]]), " is ", format(values[[row]], digits = 15L), " in row ",
      row.names(frame)[[row]], ", but ", ...
    )
  }
}

check_response <- function(y, frame, family) {
  name <- family$family
  ends <- c(min(y), max(y))
  if (is_binomial(family)) {
    check_proportions(y, frame, name, ends)
  } else if (name == "Gamma") {
    refuse_rows(frame, y <= 0, y, "`Gamma()` needs positive values. `quasipoisson()` allows zeros.")
  } else if (name %in% c("poisson", "quasipoisson", "negative_binomial")) {
    if (ends[[1L]] < 0) refuse_rows(frame, y < 0, y, "counts cannot be negative.")
    if (name != "quasipoisson" && !is.integer(.subset2(frame, 1L))) {
      refuse_rows(
        frame, is_fractional(y), y, "counts must be whole numbers. For a rate give the count, and ",
        "its exposure as `offset(log(exposure))`; for other numbers write `quasipoisson()`."
      )
    }
  }
  check_variation(ends, frame, family)
}

check_variation <- function(ends, frame, family) {
  name <- family$family
  at_edge <- name != "student_t" && ends[[2L]] <= 0 || is_binomial(family) && ends[[1L]] == 1
  if (at_edge || ends[[1L]] == ends[[2L]] && family_rules(family)$dispersed) {
    abort(
      code(names(frame)[[1L]]),
      if (ends[[1L]] < ends[[2L]]) " is never positive" else " is the same in every row",
      ", so the ", name, " family has no finite estimates."
    )
  }
}

check_proportions <- function(y, frame, name, ends) {
  if (ends[[1L]] < 0 || ends[[2L]] > 1) {
    refuse_rows(
      frame, y < 0 | y > 1, y, "a proportion must be between 0 and 1. Give counts as ",
      "`cbind(successes, failures)`."
    )
  }
  inner <- y > 0 & y < 1
  if (name == "binomial" && any(inner) && is.null(frame[["(trials)"]])) {
    trials <- frame[["(weights)"]] %||% 1
    whole <- !is_fractional(trials, 1e-3) & !is_fractional(trials * y, 1.001e-3)
    refuse_rows(
      frame, inner & (!whole | trials < 1.5), y, "a proportion must be a whole number of ",
      "successes out of the trials in `weights`. Give `cbind(successes, failures)`, or write ",
      "`quasibinomial()`."
    )
  }
}
