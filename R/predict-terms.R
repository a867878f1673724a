# `predict(type = "terms")`: what each term of the formula adds to the mean.

# As for `lm()`, terms outside bars average zero over the fit's rows if there is an intercept, and
# offsets are left out.
predicted_terms <- function(fit, newdata, re_form, terms, se_fit) {
  check_supported(fit, "fixed_terms")
  rows <- query_rows(fit, newdata, re_form = re_form)
  own <- if (is.null(newdata)) rows else query_rows(fit, re_form = re_form)
  values <- term_values(fit, rows)
  intercept <- which(lengths(fit$design$fixed_terms) == 0L)
  constant <- sum(fit$coefficients[fit$design$assign %in% intercept])
  centred <- length(intercept) > 0L & seq_len(ncol(values)) <= length(written_terms(fit)$labels)
  if (any(centred)) {
    centres <- colMeans(if (is.null(newdata)) values else term_values(fit, own)) * centred
    values <- values - rep(centres, each = nrow(values))
    constant <- constant + sum(centres)
  }
  chosen <- chosen_entries(terms %||% seq_len(ncol(values)), colnames(values), "terms", "terms")
  values <- values[, chosen, drop = FALSE]
  in_place <- function(x) stats::napredict(if (is.null(newdata)) fit$na.action, in_rows(x, rows))
  result <- structure(in_place(values), constant = constant)
  if (!se_fit) {
    return(result)
  }
  errors <- values
  errors[] <- term_errors(fit, rows, colnames(values), own, centred[chosen])
  list(
    fit = result, se.fit = in_place(replace(errors, is.na(errors) | is.na(values), NA)),
    df = stats::df.residual(fit), residual.scale = fit$sigma
  )
}

# The standard errors of the terms with these `names`, less their means over the fit's `own` rows
# where they are `centred`.
term_errors <- function(fit, rows, names, own, centred) {
  if (rows$nrows == 0L) {
    return(numeric())
  }
  written <- written_terms(fit)
  owners <- written$labels[written$owner[fit$design$assign]][!is.na(fit$coefficients)]
  labels <- penalised_labels(fit, written)
  mixed <- with_same_coefficients(fit)
  problem <- with_query_levels(fitted_mixed_problem(mixed), rows)
  average <- combined_rows(list(own), 1 / own$nrows)[c("nrows", "pieces")]
  unlist(Map(names, centred, f = function(name, centred) {
    rows$terms <- with_effects(Map(`&`, effect_flags(rows$terms), labels == name))
    whole <- posterior(mixed, rows, "variance")$variance
    rows$shared <- if (centred) average
    query <- mixed_query(rows, "none")
    sqrt(pmax(whole + call_mixed(rust_term_correction, problem, query, +(owners %in% name)), 0))
  }), use.names = FALSE)
}

# The column that each of the design's random terms adds to.
penalised_labels <- function(fit, written) {
  random <- vapply(fit$design$terms, `[[`, NA, "random")
  replace(vapply(fit$design$terms, `[[`, "", "label"), !random, written$labels[written$curved])
}

term_values <- function(fit, rows) {
  design <- fit$design
  written <- written_terms(fit)
  labels <- penalised_labels(fit, written)
  names <- unique(c(written$labels, labels[rows$terms]))
  values <- matrix(0, rows$nrows, length(names), dimnames = list(NULL, names))
  if (rows$nrows == 0L) {
    return(values)
  }
  product <- fixed_product(fit, rows$pieces[[1L]])
  weights <- replace(fit$coefficients, is.na(fit$coefficients), 0)
  for (term in seq_along(written$labels)) {
    own <- which(written$owner[design$assign] == term)
    values[, term] <- product(design$fixed[own], weights[own])
  }
  mean <- checked_posterior(list(new_source(fit, rows, mixture = NULL)), "none")$mean
  left <- mean - (rows[["offset"]] %||% 0) - product(design$fixed, weights)
  parts <- array(left, c(rows$nrows, length(labels)))
  if (length(labels) > 1L) {
    problem <- with_query_levels(fitted_mixed_problem(fit), rows)
    parts[] <- call_mixed(rust_mixed_parts, problem, mixed_query(rows, "none"))
    # What is left is the offset of a curve through a given point.
    pinned <- which.max(vapply(design$terms, function(term) {
      is_curve_term(term) && !is.null(design$curves[[term$curve]]$spec$offset)
    }, NA))
    parts[, pinned] <- parts[, pinned] + left - rowSums(parts)
  }
  for (k in which(rows$terms)) values[, labels[[k]]] <- values[, labels[[k]]] + parts[, k]
  values[is.na(mean), ] <- NA
  values
}
