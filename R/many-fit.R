# A matrix response: a fit for each column, held in compact form.
#
# Beside `format`, `call`, `formula`, `method` and `na.action`, the object has
#
# model             the frame, whose first column is the matrix, missing values and all
# fitted.values     and `coefficients` and each of `components`: a column for each response
# sigma, loglik     and the other `column_figures`: vectors, NA for a column that was not fitted
# failure           NA, or why the column was not fitted
# blocks            what the solvers need to rebuild the fits. Column j is number `place[j]` of
#                   block `block[j]`, which holds an ordinary `fit` or a shared design.

column_figures <- c("sigma", "loglik", "edf", "nobs", "parameter_count", "converged")
component_figures <- c("variance", "std.error", "lambda", "edf")

is_many <- function(fit) inherits(fit, "mixspline_many")

# `fit_one(model)` gives the ordinary fit for a model frame with one response. `fit_shared(model)`
# may give parts (see `new_part()`) for any of the columns, and `fit_one` does the rest.
fit_many <- function(model, method, formula, call, fit_one, fit_shared = function(model) list()) {
  model <- with_plain_responses(model)
  count <- ncol(model$frame[[1L]])
  parts <- fit_shared(model)
  left <- seq_len(count)
  left <- left[!(left %in% unlist(lapply(parts, `[[`, "columns")))]
  singles <- each_column(left, column_labels(model$frame), function(j) {
    suppressWarnings(fit_one(column_model(model, j)), classes = "mixspline_warning_convergence")
  })
  parts <- c(parts, Map(single_part, singles, left, MoreArgs = list(frame = model$frame)))
  failed <- vapply(parts, function(part) !is.null(part$error), NA)
  if (all(failed)) stop(parts[[1L]]$error)
  fits <- c(
    list(
      format = fit_format, call = call, formula = formula, method = method, model = model$frame,
      expressions = model$expressions, inputs = model$inputs, na_action = model$na_action,
      na.action = attr(model$frame, "na.action"), failure = rep(NA_character_, count)
    ),
    join_parts(parts[!failed], model$frame)
  )
  for (part in parts[failed]) fits$failure[part$columns] <- conditionMessage(part$error)
  names(fits$failure) <- colnames(model$frame[[1L]])
  report_columns(fits)
  structure(fits, class = c("mixspline_many", "mixspline"))
}

# Makes the responses a bare matrix of doubles, and drops the variables that only they came from.
with_plain_responses <- function(model) {
  y <- model$frame[[1L]]
  if (!is.double(y) || is.object(y)) {
    if (!is.double(y)) check_variable(y, names(model$frame)[[1L]])
    model$frame[[1L]] <- y <- matrix(as.double(y), nrow(y), dimnames = dimnames(y))
  }
  if (is.call(model$expressions[[1L]])) {
    used <- c(names(model$expressions), unlist(lapply(model$expressions[-1L], all.vars)))
    for (name in setdiff(model$inputs, used)) model$frame[[name]] <- NULL
    model$inputs <- intersect(model$inputs, used)
  }
  model$na_action <- trimmed_value(model$na_action %||% getOption("na.action", "na.omit"))
  if (anyNA(y)) {
    # An `na.action` that refuses missing values refuses them for the whole matrix.
    partial <- match(TRUE, colSums(is.na(y)) %% nrow(y) > 0L)
    if (!is.na(partial)) column_frame(model$frame, partial, model$na_action)
  }
  model
}

column_model <- function(model, j) {
  model$frame <- column_frame(model$frame, j, model$na_action)
  model
}

# The frame that column `j` would have had alone.
column_frame <- function(frame, j, na_action) {
  frame <- with_response(frame, unname(frame[[1L]][, j]))
  if (!anyNA(frame[[1L]])) {
    return(frame)
  }
  before <- attr(frame, "na.action")
  positions <- setdiff(seq_len(nrow(frame) + length(before)), before)
  frame <- without_missing(frame, names(frame)[[1L]], na_action)
  own <- attr(frame, "na.action")
  omitted <- c(unclass(before), stats::setNames(positions[own], names(own)))
  omitted <- if (length(omitted) > 0L) structure(sort(omitted), class = oldClass(own))
  structure(frame, na.action = omitted)
}

# Column names, with numbers for those that lack one.
column_labels <- function(frame) {
  labels <- colnames(frame[[1L]]) %||% character(ncol(frame[[1L]]))
  blank <- is.na(labels) | !nzchar(labels)
  replace(labels, blank, which(blank))
}

# `work(j)` for each of `columns`, or its error. Each distinct warning is given once.
each_column <- function(columns, labels, work) {
  warnings <- warned <- list()
  results <- lapply(columns, function(j) {
    withCallingHandlers(
      tryCatch(work(j), mixspline_error = identity),
      mixspline_warning = function(condition) {
        warnings[[condition$message]] <<- condition
        warned[[condition$message]] <<- c(warned[[condition$message]], j)
        invokeRestart("muffleWarning")
      }
    )
  })
  for (condition in warnings) {
    condition$message <- about_columns(labels[warned[[condition$message]]], condition$message)
    warning(condition)
  }
  results
}

about_columns <- function(labels, message) {
  paste0(if (length(labels) == 1L) "Column " else "Columns ", code(labels), ": ", message)
}

# A line for each of the first few distinct `reasons`, which are NA for sound columns.
reason_lines <- function(reasons, labels, most = 5L) {
  distinct <- unique(reasons[!is.na(reasons)])
  lines <- vapply(utils::head(distinct, most), function(reason) {
    about_columns(labels[reasons %in% reason], reason)
  }, "")
  paste(c(lines, if (length(distinct) > most) "..."), collapse = "\n")
}

failure_text <- function(fits) {
  paste0(
    big_number(sum(!is.na(fits$failure))), " of ", big_number(length(fits$failure)),
    " columns could not be fitted.\n", reason_lines(fits$failure, column_labels(fits$model))
  )
}

convergence_text <- function(fits) {
  about_columns(
    column_labels(fits$model)[which(!fits$converged)],
    "The search for the parameters did not converge, so the fit may not be the best."
  )
}

report_columns <- function(fits) {
  if (!all(is.na(fits$failure))) warn(failure_text(fits), class = "columns")
  if (!all(fits$converged, na.rm = TRUE)) warn(convergence_text(fits), class = "convergence")
}

# A part is the outcome for some `columns`: an `error`, or a `block` with its estimates. Those are
# the `column_figures` and matrices with a column for each response: `fitted` for all rows of the
# frame, and `coefficients` and `components` with named rows.
new_part <- function(solution, columns, block, fitted = solution$fitted) {
  components <- lapply(solution$components[component_figures], function(values) {
    with_row_names(as.matrix(values), solution$components$term)
  })
  c(solution[column_figures], list(
    columns = columns, block = block, fitted = fitted,
    coefficients = as.matrix(solution$coefficients), components = components
  ))
}

single_part <- function(fit, column, frame) {
  if (inherits(fit, "error")) {
    return(list(columns = column, error = fit))
  }
  fitted <- matrix(NA_real_, nrow(frame))
  rows <- if (nrow(fit$model) < nrow(frame)) !is.na(frame[[1L]][, column]) else TRUE
  fitted[rows] <- fit$fitted.values
  fit$call <- NULL
  new_part(unclass(fit), column, list(fit = fit), fitted)
}

join_parts <- function(parts, frame) {
  responses <- colnames(frame[[1L]])
  columns <- lapply(parts, `[[`, "columns")
  position <- match(seq_len(ncol(frame[[1L]])), unlist(columns))
  in_order <- identical(position, seq_along(position))
  join <- function(matrices, names) {
    joined <- if (length(matrices) == 1L) matrices[[1L]] else do.call(cbind, matrices)
    if (!in_order) joined <- joined[, position, drop = FALSE]
    dimnames(joined) <- list(names, responses)
    joined
  }
  # A column whose missing values take out a whole level lacks that level's rows.
  join_named <- function(matrices) {
    names <- lapply(matrices, rownames)
    names <- unique(unlist(names[order(-lengths(names))]))
    join(lapply(matrices, function(own) {
      own[is.na(own)] <- NA
      if (identical(rownames(own), names)) own else own[match(names, rownames(own)), , drop = FALSE]
    }), names)
  }
  figures <- lapply(stats::setNames(nm = column_figures), function(name) {
    stats::setNames(unlist(lapply(parts, `[[`, name), use.names = FALSE)[position], responses)
  })
  c(figures, list(
    fitted.values = join(lapply(parts, `[[`, "fitted"), attr(frame, "row.names")),
    coefficients = join_named(lapply(parts, `[[`, "coefficients")),
    components = lapply(stats::setNames(nm = component_figures), function(name) {
      join_named(lapply(parts, function(part) part$components[[name]]))
    }),
    blocks = lapply(parts, `[[`, "block"),
    block = rep(seq_along(parts), lengths(columns))[position],
    place = sequence(lengths(columns))[position]
  ))
}
