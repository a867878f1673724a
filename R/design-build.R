# The design: how the columns of a model frame become the solvers' variables, groups and terms.
# It holds no data, and serves both the fit and predictions.
#
# variables  numeric columns: a `label`, and a matrix `column` or a `coding` of a factor's levels
# groupings  factors or their combinations: `labels`, the `values` of each, and the `cells` seen
# fixed      one product for each column of X; `coefficients`, `assign` and `term_labels` name them
# terms      the random terms, in the form that the mixed solver reads
# continued  whether curves vary beyond their end knots; in fits of format 1 they do not
# shaped     TRUE if the plain fit lacked the shape of a curve, so that the solver must impose it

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
  if (!closed && length(labels) == 1L && labels %in% names(builder$relationships)) {
    return(related_grouping(builder, labels))
  }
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
# `outlines` have the `null_labels` and `has_constant` of each curve of this side.
implied_terms <- function(side, outlines, intercept) {
  terms <- if (intercept) list(character())
  for (term in side$terms) {
    at <- which(term %in% names(side$curves))
    if (length(at) == 0L) {
      if (!(term[[1L]] %in% names(side$bars))) terms <- c(terms, list(term))
      next
    }
    by <- unlist(lapply(side$curves[term[at]], `[[`, "by"), use.names = FALSE)
    products <- list(term)
    for (k in at) {
      own <- outlines[[term[[k]]]]
      products <- unlist(recursive = FALSE, lapply(c(if (own$has_constant) NA, own$null_labels),
        function(label) lapply(products, replace, k, label)
      ))
    }
    products <- lapply(products, function(product) unique(c(by, product[!is.na(product)])))
    terms <- c(terms, products[lengths(products) > 0L])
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
unpenalised_symbols <- function(outlines, indices) {
  symbols <- list()
  for (i in rev(seq_along(outlines))) {
    for (k in seq_along(outlines[[i]]$null_labels)) {
      symbols[[outlines[[i]]$null_labels[[k]]]] <-
        list(curve = indices[[i]], unpenalised = k + outlines[[i]]$has_constant)
    }
  }
  symbols
}

refuse_removed_effects <- function(parsed, outlines, terms, frame) {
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
    alone <- lengths(lapply(parsed$curves, `[[`, "by")) == 0L
    plain <- names(parsed$curves)[alone & vapply(outlines, `[[`, NA, "has_constant")]
    needed <- any(vapply(parsed$terms, function(term) all(term %in% plain), NA))
    if (needed && !any(vapply(terms, spans_constant, NA))) {
      abort(
        "The formula removes the intercept, which is part of a curve. Keep it, or use `genspl()` ",
        "with `through()` for a curve that passes through a point."
      )
    }
  }
}

# `outlines` describe the unpenalised part of each of `all_curves(parsed)`.
build_design <- function(parsed, frame, outlines) {
  outlines <- lapply(outlines, `[`, c("null_labels", "has_constant", "pinned_level", "max_deriv"))
  if (length(outlines) > 1L) outlines <- with_distinct_labels(outlines, all_curves(parsed))
  plain <- vapply(unclass(frame)[-1L], function(column) is.numeric(column) && !is.array(column), NA)
  if (all(plain) && length(parsed$bars) == 0L && is.null(parsed$residual)) {
    # Without groups or matrices the data's values play no part.
    key <- list(parsed, outlines, attr(frame, "names"))
    return(remembered("design", key, assemble_design(parsed, frame, outlines)))
  }
  assemble_design(parsed, frame, outlines)
}

# Unpenalised functions that have no formula differ between curves, even of one variable. A margin
# has those of the first curve that is written as it is.
with_distinct_labels <- function(outlines, curves) {
  seen <- character()
  texts <- vapply(curves, `[[`, "", "text")
  for (i in seq_along(outlines)) {
    labels <- outlines[[i]]$null_labels
    unnamed <- startsWith(as.character(labels), "unpenalised(")
    if (!any(unnamed)) next
    first <- match(texts[[i]], texts)
    alike <- first < i && length(outlines[[first]]$null_labels) == length(labels)
    if (alike && is_margin(curves[[i]])) {
      outlines[[i]]$null_labels <- outlines[[first]]$null_labels
      next
    }
    seen <- make.unique(c(seen, labels[unnamed]))
    outlines[[i]]$null_labels[unnamed] <- utils::tail(seen, sum(unnamed))
  }
  outlines
}

assemble_design <- function(parsed, frame, outlines) {
  builder <- new.env(hash = FALSE, parent = emptyenv())
  builder$frame <- unclass(frame)
  builder$expressions <- parsed$expressions
  builder$relationships <- parsed[["relationships"]]
  builder$variables <- builder$groupings <- list()
  curves <- all_curves(parsed)
  names(outlines) <- names(curves)
  own <- seq_along(parsed$curves)
  pinned <- any(unlist(lapply(outlines[own], `[[`, "pinned_level"))) && !parsed$wrote_intercept
  terms <- implied_terms(parsed, outlines, parsed$intercept && !pinned)
  refuse_removed_effects(parsed, outlines[own], terms, frame)
  columns <- columns_by_term(builder, terms, unpenalised_symbols(outlines[own], own))

  random <- list()
  for (term in parsed$terms) {
    index <- match(term, names(parsed$curves), 0L)
    others <- term[index == 0L]
    index <- index[index > 0L]
    if (length(index) == 1L) {
      random <- c(random, list(curve_term(builder, curves[[index]], index, others)))
    } else if (length(index) > 1L) {
      random <- c(random, list(surface_term(builder, curves[index], index, others)))
    }
  }
  placed <- length(own)
  for (bar in parsed$bars) {
    indices <- placed + seq_along(bar$curves)
    random <- c(random, bar_terms(builder, bar, outlines[indices], indices))
    placed <- placed + length(indices)
  }
  curves <- lapply(unname(curves), function(curve) {
    list(term = curve$term, label = curve$label, variable = variable_index(builder, curve$variable))
  })
  for (i in seq_along(curves)) curves[[i]]$max_deriv <- outlines[[i]]$max_deriv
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
