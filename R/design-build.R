# The design: how the columns of a model frame become the solvers' variables, groups and terms.
# It holds no data, and serves both the fit and predictions.
#
# variables  numeric columns: a `label`, and a matrix `column` or a `coding` of a factor's levels
# groupings  factors or their combinations: `labels`, the `values` of each, and the `cells` seen
# fixed      one product for each column of X; `coefficients`, `assign` and `term_labels` name them
# terms      the random terms, in the form that the mixed solver reads
# continued  whether curves vary beyond their end knots, which in earlier fits they did not

# A label as it appears in the names of terms and coefficients.
shown <- function(label, design) {
  expr <- design$expressions[[label]]
  if (is.symbol(expr) && make.names(label) != label) paste0("`", label, "`") else label
}

# The index of an entry in one of the builder's lists, which is added if it is new.
register <- function(builder, kind, key, entry) {
  index <- match(key, names(builder[[kind]]))
  if (is.na(index)) {
    index <- length(builder[[kind]]) + 1L
    builder[[kind]][[key]] <- entry
  }
  index
}

variable_index <- function(builder, label, column = NULL, coding = NULL) {
  key <- paste(c(label, column, coding), collapse = "\r")
  register(builder, "variables", key, list(label = label, column = column, coding = coding))
}

# Only random terms can take a level that the data lack; `closed` marks the other groupings.
grouping_index <- function(builder, labels, closed = TRUE) {
  index <- register(builder, "groupings", paste(labels, collapse = ":"), {
    factors <- lapply(labels, function(label) as_groups(builder$frame[[label]], label))
    grouping <- list(labels = labels, values = lapply(factors, levels), closed = FALSE)
    grouping$cells <- if (length(factors) == 1L) {
      seq_along(grouping$values[[1L]])
    } else {
      sort(unique(cell_keys(lapply(factors, as.integer), grouping)))
    }
    grouping
  })
  builder$groupings[[index]]$closed <- builder$groupings[[index]]$closed || closed
  index
}

# One number for each combination of levels; the first factor varies slowest.
cell_keys <- function(codes, grouping) {
  keys <- codes[[1L]]
  for (i in seq_along(codes)[-1L]) {
    keys <- (keys - 1) * length(grouping$values[[i]]) + codes[[i]]
  }
  keys
}

# The level of each factor in each cell: a column for each factor.
cell_codes <- function(grouping) {
  sizes <- rev(lengths(grouping$values))
  strides <- rev(cumprod(c(1, sizes))[seq_along(sizes)])
  vapply(seq_along(sizes), function(i) {
    (grouping$cells - 1) %/% strides[[i]] %% length(grouping$values[[i]]) + 1
  }, numeric(length(grouping$cells))) |> matrix(ncol = length(sizes))
}

cell_names <- function(grouping) {
  codes <- cell_codes(grouping)
  parts <- lapply(seq_along(grouping$values), function(i) grouping$values[[i]][codes[, i]])
  do.call(paste, c(parts, sep = ":"))
}

# The terms with each curve replaced by its unpenalised part, once each, in order of degree.
# `shapes` has the `null_labels` and `has_constant` of each curve of this side.
implied_terms <- function(side, shapes, intercept) {
  terms <- if (intercept) list(character())
  for (term in side$terms) {
    at <- which(term %in% names(side$curves))
    if (length(at) == 0L) {
      if (!(term[[1L]] %in% names(side$bars))) terms <- c(terms, list(term))
      next
    }
    shape <- shapes[[term[[at]]]]
    by <- side$curves[[term[[at]]]]$by
    if (shape$has_constant && length(term) + length(by) > 1L) {
      terms <- c(terms, list(unique(c(by, term[-at]))))
    }
    terms <- c(terms, lapply(shape$null_labels, function(label) {
      unique(c(by, replace(term, at, label)))
    }))
  }
  if (length(terms) > 2L) {
    keys <- vapply(terms, function(term) paste(sort(term, method = "radix"), collapse = "\r"), "")
    terms <- terms[!duplicated(keys)]
    terms <- terms[order(lengths(terms))]
  } else {
    terms <- unique(terms)
  }
  terms
}

# Which curve, and which of its unpenalised functions, each implied label stands for.
unpenalised_symbols <- function(shapes, indices) {
  symbols <- list()
  for (i in rev(seq_along(shapes))) {
    for (k in seq_along(shapes[[i]]$null_labels)) {
      symbols[[shapes[[i]]$null_labels[[k]]]] <-
        list(curve = indices[[i]], unpenalised = k + shapes[[i]]$has_constant)
    }
  }
  symbols
}

refuse_removed_effects <- function(parsed, shapes, terms, frame) {
  for (removed in parsed$removed) {
    among <- function(terms) any(vapply(terms, setequal, NA, removed))
    if (among(terms) && !among(parsed$terms)) {
      abort(
        "The formula removes ", code(paste(removed, collapse = ":")), ", which is part of a ",
        "curve. Keep it, or write a curve that lacks it, such as `spl(x, order = 1)`."
      )
    }
  }
  if (!parsed$intercept) {
    spans_constant <- function(term) all(vapply(term, function(x) is_categorical(frame[[x]]), NA))
    alone <- names(parsed$curves) %in% unlist(parsed$terms[lengths(parsed$terms) == 1L]) &
      lengths(lapply(parsed$curves, `[[`, "by")) == 0L
    needed <- any(alone & vapply(shapes, `[[`, NA, "has_constant"))
    if (needed && !any(vapply(terms, spans_constant, NA))) {
      abort(
        "The formula removes the intercept, which is part of a curve. Keep it, or use `genspl()` ",
        "with `through()` for a curve that passes through a point."
      )
    }
  }
}

# `shapes` describes the unpenalised part of each of `all_curves(parsed)`.
build_design <- function(parsed, frame, shapes) {
  shapes <- lapply(shapes, `[`, c("null_labels", "has_constant", "pinned_level", "max_deriv"))
  if (length(shapes) > 1L) shapes <- with_distinct_labels(shapes)
  plain <- vapply(unclass(frame)[-1L], function(column) is.numeric(column) && !is.array(column), NA)
  if (all(plain) && length(parsed$bars) == 0L && is.null(parsed$residual)) {
    # Without groups or matrices the data's values play no part.
    key <- list(parsed, shapes, attr(frame, "names"))
    return(remembered("design", key, assemble_design(parsed, frame, shapes)))
  }
  assemble_design(parsed, frame, shapes)
}

# Unpenalised functions that have no formula differ between curves, even of one variable.
with_distinct_labels <- function(shapes) {
  seen <- character()
  lapply(shapes, function(shape) {
    unnamed <- startsWith(as.character(shape$null_labels), "unpenalised(")
    seen <<- make.unique(c(seen, shape$null_labels[unnamed]))
    if (any(unnamed)) shape$null_labels[unnamed] <- utils::tail(seen, sum(unnamed))
    shape
  })
}

assemble_design <- function(parsed, frame, shapes) {
  builder <- new.env(hash = FALSE, parent = emptyenv())
  builder$frame <- unclass(frame)
  builder$expressions <- parsed$expressions
  builder$variables <- builder$groupings <- list()
  curves <- all_curves(parsed)
  names(shapes) <- names(curves)
  own <- seq_along(parsed$curves)
  pinned <- any(unlist(lapply(shapes[own], `[[`, "pinned_level"))) && !parsed$wrote_intercept
  terms <- implied_terms(parsed, shapes, parsed$intercept && !pinned)
  refuse_removed_effects(parsed, shapes[own], terms, frame)
  columns <- columns_by_term(builder, terms, unpenalised_symbols(shapes[own], own))

  random <- list()
  for (term in parsed$terms) {
    index <- match(term, names(parsed$curves), 0L)
    if (any(index > 0L)) {
      own_term <- curve_term(builder, curves[[max(index)]], max(index), term[index == 0L])
      random <- c(random, list(own_term))
    }
  }
  placed <- length(own)
  for (bar in parsed$bars) {
    indices <- placed + seq_along(bar$curves)
    random <- c(random, bar_terms(builder, bar, shapes[indices], indices))
    placed <- placed + length(indices)
  }
  curves <- lapply(unname(curves), function(curve) {
    list(term = curve$term, label = curve$label, variable = variable_index(builder, curve$variable))
  })
  for (i in seq_along(curves)) curves[[i]]$max_deriv <- shapes[[i]]$max_deriv
  variance <- parsed$residual$variance
  design <- list(
    response = parsed$response, offsets = parsed$offsets, residual = parsed$residual,
    variance_group = if (length(variance) > 0L) variance_grouping(builder, variance),
    curves = curves, terms = random, fixed = unlist(columns, recursive = FALSE) %||% list(),
    assign = rep(seq_along(terms), lengths(columns)), fixed_terms = terms,
    term_labels = vapply(terms, function(term) {
      names <- vapply(term, shown, "", builder)
      if (length(names) == 0L) "(Intercept)" else paste(names, collapse = ":")
    }, ""),
    variables = builder$variables, groupings = builder$groupings, continued = TRUE
  )
  design$family <- parsed[["family"]]
  design
}
