# `predict(type = "terms")`: what each term of the formula adds to the mean.

# As for `lm()`, terms outside bars average zero over the fit's rows if there is an intercept, and
# offsets are left out.
predicted_terms <- function(fit, newdata, re_form) {
  check_supported(fit, "fixed_terms")
  rows <- query_rows(fit, newdata, re_form = re_form)
  values <- term_values(fit, rows)
  intercept <- which(lengths(fit$design$fixed_terms) == 0L)
  constant <- sum(fit$coefficients[fit$design$assign %in% intercept])
  if (length(intercept) > 0L) {
    own <- if (is.null(newdata)) values else term_values(fit, query_rows(fit, re_form = re_form))
    centres <- colMeans(own) * (seq_len(ncol(own)) <= length(written_terms(fit)$labels))
    values <- values - rep(centres, each = nrow(values))
    constant <- constant + sum(centres)
  }
  values <- stats::napredict(if (is.null(newdata)) fit$na.action, in_rows(values, rows))
  structure(values, constant = constant)
}

term_values <- function(fit, rows) {
  design <- fit$design
  written <- written_terms(fit)
  random <- vapply(design$terms, `[[`, NA, "random")
  labels <- vapply(design$terms, `[[`, "", "label")
  labels[!random] <- written$labels[written$curved]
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
