# The arguments of a fit: where they are looked up, and what is kept of them for `update()`.

# `weights` or `subset`, with all that does not read a column of the data replaced by its value.
# As in `lm()`, names are looked up where the formula was written; failing that, in the `caller`.
bound_argument <- function(expr, columns, env, caller = env) {
  if (!is.language(expr) || identical(expr, quote(expr = ))) { # nolint: spaces_inside_linter.
    return(expr)
  }
  if (!any(variables_of(expr) %in% columns)) {
    return(outside_value(expr, env, caller))
  }
  if (is.call(expr) && !is_quoting(expr)) {
    expr[-1L] <- lapply(as.list(expr)[-1L], bound_argument, columns, env, caller)
  }
  expr
}

# What cannot be evaluated stays as it is, to fail in its place.
outside_value <- function(expr, env, caller) {
  attempt <- function(expr, env) tryCatch(list(eval(expr, env)), error = function(error) NULL)
  found <- attempt(expr, env)
  if (!identical(env, caller)) {
    if (is.null(found) || is.function(found[[1L]])) {
      found <- attempt(expr, caller) %||% found
    } else {
      differ <- Filter(function(name) {
        !identical(attempt(as.name(name), caller), attempt(as.name(name), env))
      }, intersect(variables_of(expr), names(caller)))
      if (length(differ) > 0L) {
        warn(
          code(differ), " is taken from where the formula was written, as in `lm()`, but the ",
          "calling function has another of that name. To use that one, make it a column of `data`.",
          class = "ambiguous"
        )
      }
    }
  }
  if (is.null(found)) expr else trimmed_value(found[[1L]])
}

# The `weights` and `subset` of the entry point whose frame is `entry`.
row_arguments <- function(entry, data, env, caller) {
  given <- substitute(list(weights = weights, subset = subset), entry)
  given <- as.list(given)[-1L]
  lapply(given, bound_argument, names(data), env, caller)
}

frame_of_rows <- function(expressions, data, env, rows, na_action, series = NULL) {
  value <- function(name) {
    if (is.language(rows[[name]])) evaluate(rows[[name]], data, env, code(name)) else rows[[name]]
  }
  model_frame(expressions, data, env, value("weights"), value("subset"), na_action, series)
}

# The fit with the value of each argument that was given but the data, and the names of those.
with_arguments <- function(fit, entry, rows = NULL, data = NULL) {
  classes <- class(fit)
  class(fit) <- NULL
  given <- names(fit$call)
  given <- given[is.na(match(given, kept_apart))]
  values <- if (length(given) > 0L) trimmed_argument(mget(given, entry))
  if (!is.null(rows)) values <- c(values, rows[lengths(rows) > 0L])
  fit$arguments <- list(values = values, columns = names(data))
  class(fit) <- classes
  fit
}

kept_apart <- c("", "formula", "data", "x", "y", "weights", "subset")

# All the code whose variables and functions a fit must keep.
formula_and <- function(code, rows) {
  if (is.null(rows)) code else as.call(c(quote(list), code, Filter(is.call, rows)))
}
