# How the fixed effects and the variance parameters of two fits to the same data are related.

# The fixed effects of a fit, which must be on the mixed solver: well-conditioned `columns` with
# their `qr`, and `log det(X'X)` for the reported ones.
fixed_space <- function(fit) {
  problem <- fitted_mixed_problem(fit)
  found <- call_mixed(rust_fixed_space, problem)
  columns <- matrix(without_gaps(found$columns, problem), problem$nrows)
  qr <- qr(columns, tol = 0)
  list(
    columns = columns, qr = qr, offset = frame_offset(fit$design, active_frame(fit$model)) %||% 0,
    log_determinant = found$log_determinant + 2 * sum(log(abs(diag(qr$qr)))),
    flat = if (fit$rank > ncol(columns)) grep(" 0$", variance_parameters(fit)$given, value = TRUE)
  )
}

# Whether the columns of one space lie in another. Curves with `lambda = 0` are fixed effects too.
is_within <- function(small, large) {
  left <- if (ncol(large$columns) > 0L) qr.resid(large$qr, small$columns) else small$columns
  all(colSums(left^2) <= 1e-12 * colSums(small$columns^2)) && all(small$offset == large$offset) &&
    identical(small$flat, large$flat)
}

is_same_space <- function(one, other) is_within(one, other) && is_within(other, one)

# What a curve is, whatever its smoothness and however many default knots it grew.
curve_key <- function(curve) {
  term <- unclass(curve$term)
  term <- Filter(Negate(is.null), term[setdiff(names(term), c("lambda", "df", "adaptive"))])
  paste(curve$label, deparse1(term, control = "digits17"))
}

# Tells relationships apart, whatever the order of their levels.
relation_key <- function(relation) {
  values <- relation$precision$values
  if (!is.null(values)) format(c(length(values), sum(abs(values))), digits = 10L)
}

# Text keys for the parameters of a fit's covariance. `variances`, which can be zero, have the
# `rows` of the components; `interior` ones have a null value inside their range; `edge` ones are
# neither; and a `given` smoothness is a fixed part of the model.
variance_parameters <- function(fit) {
  design <- fit$design
  keys <- list(variances = character(), rows = list())
  add <- function(kind, key) keys[[kind]] <<- c(keys[[kind]], key)
  sorted <- function(labels) paste(sort(as.character(labels)), collapse = ":")
  for (index in seq_along(design$terms)) {
    term <- design$terms[[index]]
    rows <- which(component_terms(design) == index)
    grouping <- design$groupings[term$group][1L][[1L]]
    group <- sorted(c(grouping$labels, relation_key(grouping[["relation"]])))
    if (is_effects_term(term)) {
      effects <- paste(group, sort(vapply(term$columns, `[[`, "", "name")))
      add("variances", paste(group, vapply(term$columns, `[[`, "", "name")))
      add("rows", as.list(rows))
      add("interior", outer(effects, effects, paste)[upper.tri(diag(length(effects)))])
      next
    }
    by <- design$variables[term$by][1L][[1L]]$label
    key <- paste(sorted(lapply(design$curves[curves_of(term)], curve_key)), group, by, term$random)
    if (is_surface_term(term)) {
      directions <- paste(key, sub(".* along ", "", term$names), length(rows))
      sets <- split(rows[is.na(term$lambdas)], directions[is.na(term$lambdas)])
      add("variances", names(sets))
      add("rows", unname(sets))
      add("given", paste(directions, term$lambdas)[is.finite(term$lambdas)])
    } else if (!has_given_smoothness(term)) {
      add("variances", key)
      add("rows", list(rows))
      if (length(rows) > 1L) add("edge", paste(key, "for each level"))
    } else if (!identical(term[["lambda"]], Inf)) {
      add("given", paste(key, term[["df"]], term[["lambda"]]))
    }
    add("edge", paste(key, "adaptive")[is_adaptive(term)])
  }
  errors <- residual_parameters(design$residual, active_frame(fit$model))
  if (has_variance_function(fit)) errors <- c(errors, variance_keys(fit))
  Map(add, names(errors), errors)
  keys
}

# The `interior` and `edge` keys of a residual structure.
residual_parameters <- function(residual, frame) {
  keys <- list(interior = paste("variance by", residual$variance, recycle0 = TRUE))
  if (!isTRUE(residual$correlated)) {
    return(keys)
  }
  grid <- error_grid(residual, frame)
  regular <- c(grid$regular, grid$across$regular)
  labels <- c(residual[["time"]] %||% "", residual[["across"]])
  own <- vapply(seq_along(labels), function(i) {
    paste(c("ar1", labels[[i]], sort(c(residual$series, labels[-i]))), collapse = " ")
  }, "")
  list(
    interior = c(keys$interior, own[regular], paste("phi by", residual[["sets"]], recycle0 = TRUE)),
    edge = c(own[!regular], if (isTRUE(residual[["nugget"]]) || is_latent(residual)) "nugget")
  )
}

# The keys of each kind that `large` has beyond `small`, or NULL if `small` has any of its own.
added_parameters <- function(small, large) {
  kinds <- c("variances", "interior", "edge")
  small <- freeing_power(small, large)
  if (all(unlist(small[kinds]) %in% unlist(large[kinds])) && setequal(small$given, large$given)) {
    Map(setdiff, stats::setNames(large[kinds], kinds), small[kinds])
  }
}
