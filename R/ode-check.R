#' Check a differential equation before fitting it
#'
#' Says whether the observations can identify the state of a system, and how smooth the fitted
#' curve will be.
#'
#' The curve has \eqn{2r} continuous derivatives, where \eqn{r} is the first \eqn{j} for which
#' \eqn{h' M^j b} is not zero (Result 1 of Prvan and Osborne). If \eqn{M} varies with time, its
#' derivatives enter too, and a state counts as hidden when it lies in a fixed subspace that is
#' never observed. Unknown rates are given arbitrary, unequal values, so the answer holds for almost
#' all rates. Whether data determine the rates themselves is reported by [odespline()].
#'
#' @inheritParams odespline
#' @param observe The measured species or sum of species, several of them, or a
#'   vector \eqn{h} such that \eqn{h'x} is measured.
#' @param times The range of times over which to examine a time-varying system.
#' @return A list of class `ode_check`:
#'   \item{identifiable}{whether every state can be recovered from the observations.}
#'   \item{hidden}{the names of the states that cannot.}
#'   \item{continuous_derivatives}{of the fitted curve, or of the roughest if there are several;
#'     `Inf` if the forcing never reaches it.}
#'   \item{forcing}{the vector \eqn{b}.}
#' @references Prvan, T. and Osborne, M. R. (2004). Model selection in a stochastic setting.
#'   *ANZIAM Journal*, 45, C787-C799.
#' @examples
#' chain <- reactions(k1 = "A -> B", k2 = "B -> C")
#' check_system(chain, observe = "C")
#' check_system(chain, observe = "B")
#' @export
check_system <- function(system, observe, forcing = NULL, times = c(0, 10)) {
  check_ode_system(system)
  if (missing(observe)) {
    observe <- sole_state(system)
  }
  times <- check_variable(times, "times")
  if (length(times) < 2L || anyNA(times) || min(times) == max(times)) {
    abort("`times` must hold at least two different times.")
  }
  observed <- if (is.character(observe) && length(observe) > 1L) {
    parse_outputs(observe, system, "observe")$vectors
  } else {
    single_output(observe, system)$vectors
  }
  found <- examine_system(system, observed, forcing, range(times))
  structure(
    list(
      identifiable = length(found$hidden) == 0L, hidden = found$hidden,
      continuous_derivatives = 2 * min(found$delays), forcing = found$forcing
    ),
    class = "ode_check"
  )
}

#' @export
print.ode_check <- function(x, ...) {
  check_dots_empty("print()", ...)
  cat(
    "Identifiable: ", if (x$identifiable) "yes" else paste("no, hides", toString(x$hidden)),
    "\nForcing: ", describe_states(x$forcing),
    "\nContinuous derivatives of the curve: ", x$continuous_derivatives, "\n",
    sep = ""
  )
  invisible(x)
}

# The hidden states, the forcing vector, and its delay for each column of `observed`.
examine_system <- function(system, observed, forcing, range, known = NULL, fixed = numeric()) {
  states <- system$states
  # Unequal multiples of the starting values avoid coincidences between rates.
  rates <- stats::setNames(0.8 + 0.4 * (log(seq_along(system$rates) + 1.3) %% 1), system$rates)
  if (!is.null(system[["start"]])) {
    rates <- rates * ifelse(system$start == 0, 0.1, system$start)
  }
  rates[names(fixed)] <- fixed
  found <- from_rust(rust_ode_structure(list(
    system = system_for_rust(system), rates = as.double(rates), range = range,
    observed = observed, known = as.integer(states %in% known),
    forcing = if (!is.null(forcing)) state_vector(forcing, states, "forcing"),
    settled = !system$varying && all(system$rates %in% names(fixed))
  )))
  list(
    hidden = states[found$hidden], forcing = stats::setNames(found$forcing, states),
    delays = found$delays
  )
}

sole_state <- function(system) {
  if (length(system$states) > 1L) {
    abort("`observe` is missing: say which of ", code(system$states), " is measured.")
  }
  system$states
}

# A unit vector for each of the species in `names`.
state_columns <- function(names, states, name) {
  check_members(names, states, name, "species")
  structure(outer(states, names, "==") + 0, dimnames = list(states, names))
}

# A species, a number for every state, or numbers for some states by name.
state_vector <- function(value, states, name) {
  if (is.character(value) && length(value) == 1L) {
    return(stats::setNames(state_columns(value, states, name)[, 1L], states))
  }
  if (!is.numeric(value) || !all(is.finite(value))) {
    abort(code(name), " must be the name of one species, or a vector of finite numbers.")
  }
  if (!is.null(names(value))) {
    value <- check_named_numbers(value, name, states, "species")
    value <- state_columns(names(value), states, name) %*% value
  }
  if (length(value) != length(states)) {
    abort(
      code(name), " has length ", length(value), ", but the system has ", length(states),
      " states: ", code(states), "."
    )
  }
  if (all(value == 0)) {
    abort(code(name), " must not be all zero.")
  }
  stats::setNames(as.double(value), states)
}

# c(A = 1, B = 0, C = 2) as "A + 2 C".
describe_states <- function(vector) {
  used <- vector[vector != 0]
  terms <- paste0(ifelse(used == 1, "", paste0(signif(used, 3L), " ")), names(used))
  gsub("+ -", "- ", paste(terms, collapse = " + "), fixed = TRUE)
}
