# Several fits side by side: their labels, and whether they are fits to the same data.

# The fits, named by their arguments or else by short `expressions`.
labelled_fits <- function(fits, expressions) {
  if (length(fits) == 1L && is.list(fits[[1L]]) && !is.object(fits[[1L]])) {
    fits <- fits[[1L]]
    expressions <- vector("list", length(fits))
  }
  if (length(fits) == 0L) {
    abort("There are no fits to compare.")
  }
  labels <- names(fits) %||% character(length(fits))
  for (i in which(!nzchar(labels))) {
    labels[[i]] <- short_label(expressions[[i]]) %||% paste("fit", i)
  }
  names(fits) <- make.unique(labels, " ")
  Map(check_fits, fits, names(fits))
}

short_label <- function(expression) {
  text <- if (is.language(expression)) deparse(expression, nlines = 2L)
  if (length(text) == 1L && nchar(text) <= 30L) text
}

check_same_data <- function(fits) {
  frames <- lapply(fits, function(fit) active_frame(fit$model))
  kinds <- lapply(lapply(fits, first_block), likelihood_kind)
  for (label in names(fits)) {
    if (is_many(fits[[label]]) && kinds[[label]] != "restricted") {
      abort(code(label), " has many responses. Compare one at a time, as in `fits[[1]]`.")
    }
    if (kinds[[label]] != kinds[[1L]]) {
      abort("Differential equations can only be compared with each other, not with splines.")
    }
    difference <- data_difference(frames[[1L]], frames[[label]])
    if (!is.null(difference)) {
      abort(
        code(names(fits)[[1L]]), " and ", code(label), " were fitted to different data: ",
        difference, "."
      )
    }
  }
  check_same_scale(fits)
}

data_difference <- function(a, b) {
  differ <- function(x, y) !identical(x, y) && any(as.vector(x) != as.vector(y), na.rm = TRUE)
  if (nrow(a) != nrow(b)) {
    return(paste("they have", nrow(a), "and", nrow(b), "observations"))
  }
  same_gaps <- NCOL(a[[1L]]) == NCOL(b[[1L]]) && all(is.na(a[[1L]]) == is.na(b[[1L]]))
  if (!same_gaps || differ(a[[1L]], b[[1L]])) {
    return("the responses differ")
  }
  if (differ(a[["(weights)"]] %||% 1, b[["(weights)"]] %||% 1)) {
    return("the weights differ")
  }
  shared <- setdiff(intersect(names(a), names(b)), c("(occasion)", "(precision)"))
  changed <- shared[vapply(shared, function(label) differ(a[[label]], b[[label]]), NA)]
  if (length(changed) > 0L) paste(code(changed), "differs")
}
