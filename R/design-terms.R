# The random terms of a design: the penalised parts of curves, and what bars hold.

curve_term <- function(builder, curve, index, others, random = FALSE) {
  categorical <- function(labels) labels[vapply(builder$frame[labels], is_categorical, NA)]
  others <- unique(c(others, curve$by))
  factors <- if (random) others else categorical(others)
  multiplier <- setdiff(others, factors)
  if (length(multiplier) > 1L) {
    abort(
      code(curve$text), " is multiplied by ", code(multiplier), ". Write their product as one ",
      "variable, as in `by = I(a * b)`."
    )
  }
  term <- list(
    curve = index, lambda = curve$term[["lambda"]], df = curve$term[["df"]], random = random,
    label = paste(c(vapply(others, shown, "", builder), curve$label), collapse = ":"),
    text = paste(c(setdiff(others, curve$by), curve$text), collapse = ":")
  )
  term$names <- term$label
  term$adaptive <- curve$term[["adaptive"]]
  if (length(multiplier) > 0L) {
    term$by <- variable_index(builder, multiplier)
  }
  if (length(factors) > 0L) {
    term$group <- grouping_index(builder, factors, closed = !random)
    if (any(curve$by %in% factors)) {
      prefix <- paste(c(multiplier, curve$label, paste(factors, collapse = ":")), collapse = ":")
      term$names <- paste0(prefix, cell_names(builder$groupings[[term$group]]))
    }
  }
  term$variances <- length(term$names)
  term
}

# The terms of one `(effects | groups)`. `indices` are its curves' places among all curves.
bar_terms <- function(builder, bar, outlines, indices) {
  if (any(lengths(lapply(bar$curves, `[[`, "by")) > 0L) ||
    any(unlist(bar$terms[lengths(bar$terms) > 1L]) %in% names(bar$curves))) {
    abort(
      "A random curve cannot be multiplied by a variable or a curve. Put a factor after the bar ",
      "instead, as in `(spl(x) | id:g)`. For a surface in each level, write `g:pspl(x):pspl(z)`."
    )
  }
  effects <- implied_terms(bar, outlines, bar$intercept)
  symbols <- unpenalised_symbols(outlines, indices)
  # As in lme4, `||` makes each term one of its own, in which a factor has all its levels.
  sets <- lapply(if (bar$independent) lapply(effects, list) else list(effects), function(terms) {
    unlist(columns_by_term(builder, terms, symbols, random = TRUE), recursive = FALSE)
  })
  if (!is.null(bar[["diagonal"]])) sets <- lapply(unlist(sets, recursive = FALSE), list)
  terms <- list()
  for (labels in bar$groups) {
    group <- grouping_index(builder, labels, closed = FALSE)
    label <- paste(vapply(labels, shown, "", builder), collapse = ":")
    for (set in sets[lengths(sets) > 0L]) {
      names <- check_effect_count(vapply(set, `[[`, "", "name"), label)
      terms <- c(terms, list(list(
        group = group, columns = set, random = TRUE, label = label,
        text = bar[["diagonal"]] %||% label,
        names = ifelse(names == "(Intercept)", label, paste0(label, ":", names))
      )))
    }
    terms <- c(terms, unname(Map(function(curve, index) {
      curve_term(builder, curve, index, labels, random = TRUE)
    }, bar$curves, indices)))
  }
  terms
}

check_effect_count <- function(names, label, limit = 20L) {
  if (length(names) > limit) {
    abort(
      code(label), " has ", length(names), " correlated effects, but the limit is ", limit,
      ". Give each its own variance with `diag(0 + g | id)`, or one for all with `(1 | id:g)`.",
      class = "limit"
    )
  }
  names
}

# The term of each variance component, but for the residuals'.
component_terms <- function(design) {
  rep(seq_along(design$terms), lengths(lapply(design$terms, `[[`, "names")))
}

is_curve_term <- function(term) !is.null(term[["curve"]])

is_effects_term <- function(term) !is.null(term[["columns"]])

# The curves that a random term or a fixed column reads.
curves_of <- function(term) term[["curve"]] %||% term[["margins"]]

has_given_smoothness <- function(term) {
  !is.null(.subset2(term, "lambda")) || !is.null(.subset2(term, "df")) ||
    !all(is.na(.subset2(term, "lambdas")))
}

# For each variance component its scale, or NA if it is not one.
component_scales <- function(design) {
  owners <- component_terms(design)
  scales <- scale_terms(design)
  plain <- tabulate(scales, length(design$terms)) == tabulate(owners, length(design$terms))
  ifelse(plain[owners], match(owners, scales) + seq_along(owners) - match(owners, owners), NA)
}

# The term of each of the solver's scales. A surface has one for all its directions.
scale_terms <- function(design) {
  rep(seq_along(design$terms), vapply(design$terms, function(term) {
    if (length(term$columns) > 1L) 0 else length(term$names) / max(length(term[["margins"]]), 1L)
  }, 0))
}
