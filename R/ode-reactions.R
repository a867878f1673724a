#' A scheme of first-order reactions
#'
#' Describes the linear differential equation of a reaction scheme or compartment model, for
#' [odespline()]. Each reaction proceeds at its rate times the amount of its one reactant.
#'
#' | Text | Meaning |
#' | --- | --- |
#' | `"A -> B"` | A turns into B |
#' | `"A ->"` | A is lost |
#' | `"A -> B + 2 C"` | each A gives one B and two C |
#'
#' A reversible reaction is two reactions. Reactions with the same name share one rate. The names
#' of species start with a letter and go on with letters, digits, dots and underscores. A scheme
#' may have up to 16 species and 24 rates.
#'
#' @param ... Reactions as text. The name of each argument is the name of its rate.
#' @return An object of class `ode_system`, whose `states` are the species in order of appearance.
#' @seealso [linear_ode()] for any other linear system, and [check_system()].
#' @examples
#' reactions(ka = "gut -> blood", ke = "blood ->")
#' reactions(k12 = "central -> tissue", k21 = "tissue -> central", ke = "central ->")
#' @export
reactions <- function(...) {
  given <- list(...)
  if (length(given) == 0L || is.null(names(given)) || !all(nzchar(names(given)))) {
    abort("Give each reaction the name of its rate, as in `reactions(k = \"A -> B\")`.")
  }
  is_text <- vapply(given, function(x) is.character(x) && length(x) > 0L && !anyNA(x), TRUE)
  if (!all(is_text)) {
    abort("The reaction ", code(names(given)[!is_text]), " must be text, such as \"A -> B\".")
  }
  text <- unlist(given, use.names = FALSE)
  rate <- rep(names(given), lengths(given))
  rates <- unique(rate)
  check_system_size(length(rates), "rates")
  changes <- Map(parse_reaction, text, rate, USE.NAMES = FALSE)
  states <- unique(unlist(lapply(changes, names)))
  check_system_size(length(states), "states")
  if (any(rates %in% states)) {
    abort(code(intersect(rates, states)), " names both a rate and a species.")
  }

  zero <- matrix(0, length(states), length(states), dimnames = list(states, states))
  slopes <- sapply(rates, function(name) zero, simplify = FALSE)
  for (i in seq_along(changes)) {
    change <- changes[[i]]
    slope <- slopes[[rate[[i]]]]
    reactant <- names(change)[[1L]]
    slope[names(change), reactant] <- slope[names(change), reactant] + change
    slopes[[rate[[i]]]] <- slope
  }
  new_ode_system(
    states, rates,
    constant = zero, slopes = slopes, reactions = stats::setNames(trimmed_text(text), rate)
  )
}

# The change in each species when one unit of the reactant, which comes first, is used up.
parse_reaction <- function(text, rate) {
  refuse <- function(...) {
    shown <- strtrim(encodeString(text, quote = "\""), 60L)
    abort("The reaction ", code(rate), ", ", shown, ", ", ...)
  }
  if (!is_short_text(text)) {
    refuse("is not a short line of valid text.")
  }
  if (grepl("<-|<=", text)) {
    refuse("must point to the right. Write a reversible reaction as two, each with its own rate.")
  }
  sides <- split_text(text, "->")
  if (length(sides) != 2L) {
    refuse("must have exactly one arrow, as in \"A -> B\".")
  }
  if (!nzchar(sides[[1L]])) {
    refuse("has no reactant. For a steady supply, use a source that is kept: \"S -> S + A\".")
  }
  reactant <- parse_species(sides[[1L]], refuse)
  if (length(reactant) != 1L || reactant != 1) {
    refuse("is not of first order: it must have one unit of one reactant.")
  }
  amounts <- c(-reactant, if (nzchar(sides[[2L]])) parse_species(sides[[2L]], refuse))
  change <- vapply(unique(names(amounts)), function(name) sum(amounts[names(amounts) == name]), 0)
  if (all(change == 0)) {
    refuse("changes nothing.")
  }
  change
}

is_short_text <- function(text) {
  validEnc(text) && Encoding(text) != "bytes" && nchar(text, "bytes") <= 2000L
}

# "B + 2 C" as c(B = 1, C = 2).
parse_species <- function(side, refuse) {
  terms <- split_text(side, "+")
  species <- sub("^([0-9]+[.]?[0-9]*|[.][0-9]+)[[:space:]]*", "", terms)
  count <- substr(terms, 1L, nchar(terms) - nchar(species))
  amounts <- ifelse(nzchar(count), as.numeric(count), 1)
  valid <- grepl("^[[:alpha:]][[:alnum:]._]*$", species) & is.finite(amounts) & amounts > 0
  if (!all(valid)) {
    refuse(
      "has ", strtrim(encodeString(terms[!valid][[1L]], quote = "\""), 30L),
      " where the name of a species should be."
    )
  }
  stats::setNames(amounts, species)
}

# Unlike `strsplit()` alone, keeps an empty last piece.
split_text <- function(text, separator) {
  trimmed_text(strsplit(paste0(text, " "), separator, fixed = TRUE)[[1L]])
}

# As `trimws()`, in a fifth of its time.
trimmed_text <- function(text) gsub("^[ \t\r\n]+|[ \t\r\n]+$", "", text, perl = TRUE)
