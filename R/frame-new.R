# New data as a model frame.

# The columns `labels` of the model frame for new data, followed by their inputs.
new_frame <- function(fit, newdata, labels) {
  inputs <- label_inputs(fit$design, labels)
  own <- lapply(stats::setNames(nm = labels), label_inputs, design = fit$design)
  if (is.atomic(newdata) && is.null(dim(newdata)) || inherits(newdata, "POSIXlt")) {
    needed <- c(inputs, labels[lengths(own) == 0L])
    if (length(needed) != 1L) {
      abort("`newdata` must be a data frame with ", code(needed), ".")
    }
    newdata <- stats::setNames(list(newdata), needed)
  }
  newdata <- check_data(newdata, "newdata")
  lacking <- setdiff(unlist(own[!(labels %in% names(newdata))]), names(newdata))
  if (length(lacking) > 0L) {
    abort("`newdata` lacks ", code(lacking), ".")
  }
  data <- as.list(newdata)
  inputs <- intersect(inputs, names(data))
  for (name in inputs) data[[name]] <- new_input(data[[name]], fit$model[[name]], name)
  columns <- Map(new_column, labels, own, MoreArgs = list(fit = fit, data = data))
  nrows <- if (is.data.frame(newdata)) nrow(newdata) else NROW(c(columns, data)[[1L]])
  check_lengths(columns, nrows, "`newdata`")
  as_frame(c(columns, data[setdiff(inputs, labels)]), row_names_of(newdata, nrows))
}

# A call that cannot be computed may be given as a column of its own, as `model.frame()` has it.
new_column <- function(label, inputs, fit, data) {
  expr <- fit$design$expressions[[label]]
  old <- fit$model[[label]]
  if (is.call(expr) && all(inputs %in% names(data)) && is_rowwise(fit, label)) {
    data[inputs] <- Map(stored_like, data[inputs], unclass(fit$model)[inputs], is_categorical(old))
    value <- reported(computed_column(fit, label, data), code(label))
  } else if (label %in% names(data)) {
    value <- data[[label]]
  } else if (length(inputs) > 0L && identical(data[inputs], unclass(fit$model)[inputs])) {
    value <- old
  } else {
    refuse_whole_column(label, "value for new data", ", or give `newdata` a column of that name")
  }
  like_fitted(as_column(value, label), old, label)
}

new_input <- function(new, old, name) {
  new <- as_column(new, name)
  if (inherits(old, c("Date", "POSIXct")) && is.numeric(new)) refuse_class(new, old, name)
  if (inherits(old, "POSIXct") && inherits(new, "POSIXct")) attr(new, "tzone") <- attr(old, "tzone")
  like_fitted(new, old, name)
}

# A call sees a factor's codes, and one that makes `text` sees whether a number is an integer.
stored_like <- function(new, old, text) {
  if (is.factor(old)) {
    return(with_levels_of(as_groups(new, "A factor"), old))
  }
  if (is.character(old) && is.factor(new)) {
    return(as.character(new))
  }
  if (all(text, is.numeric(old), is.vector(new, "numeric"))) {
    whole <- all(new == round(new) & abs(new) < 2^31, na.rm = TRUE)
    storage.mode(new) <- if (is.integer(old) && whole) "integer" else "double"
  }
  new
}

# Levels that `old` lacks come after its own.
with_levels_of <- function(new, old) {
  places <- match_level_names(levels(new), levels(old))
  levels <- c(levels(old), levels(new)[is.na(places)])
  places[is.na(places)] <- seq_along(levels)[-seq_len(nlevels(old))]
  structure(places[new], levels = levels, class = class(old))
}

# Dates count in days and date-times in seconds, so one cannot stand for the other.
like_fitted <- function(new, old, label) {
  kind <- function(column) inherits(column, time_classes, which = TRUE) > 0L
  if (inherits(old, "difftime") && inherits(new, "difftime")) {
    units(new) <- units(old)
  } else if (inherits(new, time_classes) && !is_categorical(old) && any(kind(new) != kind(old))) {
    refuse_class(new, old, label)
  }
  new
}

refuse_class <- function(new, old, label) {
  abort(
    code(label), " has class ", code(class(new)[[1L]]), " in `newdata`, but had class ",
    code(class(old)[[1L]]), " in the fit."
  )
}
