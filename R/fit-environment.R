# Keeps a saved fit from dragging a workspace along.

# A new environment with only those variables of `env` that `code` names, other than `except`.
# Functions are trimmed in turn. Packages and namespaces stay in reach through its parent.
trimmed_environment <- function(code, env, except = NULL, seen = character()) {
  top <- topenv(env, NULL)
  trimmed <- new.env(hash = FALSE, parent = top)
  names <- all.names(code, unique = TRUE)
  syntax <- c("...", "~", "+", "-", "*", ":", "(", "|", curve_constructors)
  wanted <- names[!(names %in% c(except, syntax))]
  while (length(wanted) > 0L && !identical(env, emptyenv()) && !identical(env, baseenv()) &&
    !isNamespace(env)) {
    found <- vapply(wanted, exists, NA, envir = env, inherits = FALSE)
    for (name in wanted[found]) {
      # An argument that was never supplied has a name but no value.
      value <- tryCatch(get(name, env), error = function(e) NULL)
      trimmed[[name]] <- trimmed_value(value, name, seen, trimmed)
    }
    wanted <- if (!identical(env, top)) wanted[!found]
    env <- parent.env(env)
  }
  trimmed
}

trimmed_value <- function(value, name = NULL, seen = character(), home = NULL) {
  if (!is.function(value) || is.primitive(value) || isNamespace(environment(value))) {
    return(value)
  }
  value <- utils::removeSource(value)
  # A function that calls itself finds itself where it is being stored.
  environment(value) <- if (any(name %in% seen)) {
    home
  } else {
    code <- as.call(c(quote(`{`), formals(value), body(value)))
    trimmed_environment(code, environment(value), names(formals(value)), c(seen, name))
  }
  value
}

# The formulas among arguments name columns, and need their environment only for functions.
trimmed_argument <- function(value) {
  if (inherits(value, "formula") && !is.null(environment(value))) {
    environment(value) <- trimmed_environment(value, environment(value), all.vars(value))
  } else if (is.list(value) && !is.object(value)) {
    value[] <- lapply(value, trimmed_argument)
  }
  trimmed_value(value)
}
