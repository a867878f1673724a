#' A linear differential equation
#'
#' Describes the system \eqn{dx/dt = M x} for [odespline()]. The matrix may be fixed, depend on
#' parameters to be estimated, or change with time.
#'
#' The states take their names from the row names of the matrix, or else are `x1`, `x2` and so on.
#' A system may have up to 16 states and 24 parameters. It keeps a copy of the variables that the
#' function uses, so later changes to them do not alter it.
#'
#' A parameter is sought over eight orders of magnitude either side of its starting value, on the
#' log scale. One that starts at zero, or that the data push to zero, may take either sign unless
#' `positive` is `TRUE`.
#'
#' A time-varying system is integrated by an adaptive Magnus method, to a relative error of about
#' \eqn{10^{-9}}. The matrix may jump. A pulse shorter than a quarter of the gap between two times
#' and a thirtieth of their whole range can be missed.
#'
#' @param M A square matrix, or a function that returns one. The arguments of the function are the
#'   parameters and, for a time-varying system, the time `t`, which is always one number.
#' @param start A rough value for each parameter, by name.
#' @param positive Whether the parameters must stay positive.
#' @return An object of class `ode_system`.
#' @seealso [reactions()] for reaction schemes, which are quicker to write and to fit.
#' @examples
#' linear_ode(rbind(c(0, 1), c(-4, 0)))
#'
#' # A damped oscillator with unknown frequency and damping.
#' linear_ode(function(w, d) rbind(c(0, 1), c(-w^2, -d)), start = c(w = 2, d = 0.1))
#'
#' # Decay that slows down.
#' linear_ode(function(t, k) matrix(-k / (1 + t)), start = c(k = 1))
#' @export
linear_ode <- function(M, start = NULL, positive = FALSE) { # nolint: object_name_linter.
  if (missing(M)) {
    abort("`M` is missing: give a square matrix, or a function that returns one.")
  }
  start <- check_named_numbers(start, "start")
  if (!is.function(M) || is.primitive(M)) {
    if (length(start) > 0L) {
      abort("`start` needs `M` to be a function of the parameters.")
    }
    constant <- check_square(M, "`M`", finite = TRUE)
    return(new_ode_system(state_names(constant), character(), constant = constant, slopes = list()))
  }
  check_system_size(length(start), "rates")
  check_parameters(formals(M), names(start))
  if (check_flag(positive, "positive") && any(start <= 0)) {
    abort("`start` must be positive for ", code(names(start)[start <= 0]), ".")
  }
  varying <- "t" %in% names(formals(M))
  fun <- utils::removeSource(trimmed_value(M))
  first <- tryCatch(
    do.call(fun, c(as.list(start), if (varying) list(t = 1))),
    error = function(e) abort(function_failure(e))
  )
  first <- check_square(first, "The value of the function `M`", finite = !varying)
  states <- state_names(first)
  if (any(names(start) %in% states)) {
    abort(code(intersect(names(start), states)), " names both a parameter and a state.")
  }
  new_ode_system(
    states, as.character(names(start)),
    fun = fun, start = start, varying = varying, positive = positive
  )
}

new_ode_system <- function(states, rates, ..., varying = FALSE) {
  structure(list(states = states, rates = rates, varying = varying, ...), class = "ode_system")
}

check_system_size <- function(count, what) {
  limit <- c(states = 16L, rates = 24L)[[what]]
  if (count > limit) {
    abort("The system has ", count, " ", what, ", but the limit is ", limit, ".", class = "limit")
  }
}

check_ode_system <- function(system) {
  if (missing(system) || !inherits(system, "ode_system")) {
    abort("`system` must come from `reactions()` or `linear_ode()`.")
  }
  system
}

check_square <- function(value, what, finite) {
  if (is.numeric(value) && length(value) == 1L) {
    value <- if (is.matrix(value)) value else matrix(value)
  }
  if (!is.numeric(value) || !is.matrix(value) || length(value) == 0L) {
    abort(what, " must be a square numeric matrix.")
  }
  if (nrow(value) != ncol(value)) {
    abort(what, " must be square, but it is ", nrow(value), " by ", ncol(value), ".")
  }
  check_system_size(nrow(value), "states")
  if (finite && !all(is.finite(value))) {
    at <- which(!is.finite(value), arr.ind = TRUE)[1L, ]
    abort(what, " is not finite in row ", at[[1L]], ", column ", at[[2L]], ".")
  }
  storage.mode(value) <- "double"
  value
}

# Finite numbers with distinct names, which must be among `allowed` if that is given.
check_named_numbers <- function(value, name, allowed = NULL, kind = NULL) {
  if (length(value) == 0L) {
    return(numeric())
  }
  if (is.list(value) && all(lengths(value) == 1L)) {
    value <- unlist(lapply(value, unname))
  }
  if (!is.numeric(value) || !all(is.finite(value)) || !has_distinct_names(value)) {
    abort(code(name), " must be finite numbers, each with a name of its own.")
  }
  if (!is.null(allowed)) {
    check_members(names(value), allowed, name, kind)
  }
  stats::setNames(as.double(value), names(value))
}

has_distinct_names <- function(value) {
  labels <- names(value)
  !is.null(labels) && !anyNA(labels) && all(nzchar(labels)) && !anyDuplicated(labels)
}

check_members <- function(given, allowed, name, kind) {
  unknown <- setdiff(given, allowed)
  if (length(unknown) > 0L) {
    abort(
      code(name), " names the unknown ", kind, " ", code(unknown), ". The system has ",
      if (length(allowed) > 0L) code(allowed) else "none", "."
    )
  }
}

check_parameters <- function(arguments, started) {
  if ("t" %in% started) {
    abort("`start` cannot name `t`, which is the time.")
  }
  check_members(started, setdiff(names(arguments), c("t", "...")), "start", "parameter")
  required <- names(arguments)[!nzchar(vapply(arguments, deparse1, ""))]
  unstarted <- setdiff(required, c(started, "t", "..."))
  if (length(unstarted) > 0L) {
    abort("`start` has no value for the parameter ", code(unstarted), ".")
  }
}

state_names <- function(m) {
  states <- if (is.null(rownames(m))) colnames(m) else rownames(m)
  if (has_distinct_names(stats::setNames(states, states))) states else paste0("x", seq_len(nrow(m)))
}

function_failure <- function(error) {
  paste0("The function `M` of the system failed: ", conditionMessage(error))
}

# The system as Rust reads it. The callback returns the message of a failure rather than raise it.
system_for_rust <- function(system, order = seq_along(system$states)) {
  size <- length(system$states)
  if (is.null(system[["fun"]])) {
    slopes <- as.double(unlist(lapply(system$slopes, `[`, order, order)))
    constant <- system$constant[order, order, drop = FALSE]
    return(list(kind = "affine", size = size, constant = constant, slopes = slopes))
  }
  evaluate <- function(arguments) {
    m <- do.call(system$fun, arguments)
    if (!is.numeric(m) || length(m) != size^2 || NROW(m) != size) {
      stop("it must always return a numeric ", size, " by ", size, " matrix.")
    }
    as.double(matrix(m, size)[order, order])
  }
  callback <- function(rates, times) {
    arguments <- as.list(rates)
    names(arguments) <- system$rates
    at_time <- function(t) evaluate(if (system$varying) c(arguments, t = t) else arguments)
    tryCatch(suppressWarnings(unlist(lapply(times, at_time))), error = function_failure)
  }
  list(kind = "function", size = size, callback = callback, varying = system$varying)
}

#' @export
print.ode_system <- function(x, ...) {
  if (!is.null(x[["reactions"]])) {
    cat("First-order reactions among ", toString(x$states), "\n", sep = "")
    cat(paste0("  ", format(names(x$reactions)), "  ", x$reactions, "\n"), sep = "")
    return(invisible(x))
  }
  cat(
    if (x$varying) "Time-varying linear" else "Linear", " differential equation in ",
    toString(x$states), "\n",
    sep = ""
  )
  if (is.null(x[["fun"]])) {
    print(structure(x$constant, dimnames = list(x$states, x$states)), ...)
  } else {
    cat(paste0("  ", deparse(x$fun), "\n"), sep = "")
  }
  if (length(x[["start"]]) > 0L) {
    cat("Starting values: ", toString(paste(x$rates, "=", signif(x$start, 4L))), "\n", sep = "")
  }
  invisible(x)
}
