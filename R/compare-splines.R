# Splines compared by the likelihood of their common error contrasts.
#
# Each candidate is fitted again with the fixed effects of all. Restricted likelihoods then differ
# only by the determinant of the way that each writes those, which a fit without variances shows.

#' @export
comparison.mixspline <- function(fits) {
  check_has_law(first_block(fits[[1L]]), "a comparison")
  found <- if (is_many(fits[[1L]])) {
    compare_columns(fits)
  } else {
    common_contrasts(lapply(fits, as_candidate))
  }
  each <- function(name) do.call(rbind, lapply(fits, function(fit) unname(.subset2(fit, name))))
  criterion <- 2 * (found$parameters - found$loglik) + found$omitted
  list(
    criterion = criterion,
    heading = "Fits compared by the likelihood of their common error contrasts",
    columns = c(
      list(
        edf = each("edf"), sigma = each("sigma"), parameters = found$parameters,
        logLik = found$loglik
      ),
      if (any(found$omitted != 0, na.rm = TRUE)) found["omitted"], list(criterion = criterion)
    )
  )
}

# What a comparison needs of a fit, or of those `columns` of a fit that share a block.
as_candidate <- function(fit, columns = NULL) {
  block <- if (is.null(columns)) fit else fit$blocks[[fit$block[[columns[[1L]]]]]]
  chosen <- columns %||% 1L
  rank <- colSums(!is.na(as.matrix(fit$coefficients)))
  list(
    design = block$design, solver = block$solver, method = fit$method,
    model = active_frame(
      if (is.null(columns)) fit$model else block_frame(fit$model, NULL, columns)
    ),
    loglik = unname(fit$loglik[chosen]),
    parameters = unname(fit$parameter_count - rank - has_dispersion(block))[chosen]
  )
}

# Matrices with a row for each candidate and a column for each response. NULL if there are several
# responses and they need fitting one at a time.
common_contrasts <- function(candidates) {
  for (label in names(candidates)) refuse_regression_splines(candidates[[label]]$design, label)
  lacking <- lacking_columns(candidates)
  if (length(candidates[[1L]]$loglik) > 1L && any(unlist(lapply(lacking, `[[`, "foreign")))) {
    return(NULL)
  }
  refits <- Map(widened_fit, candidates, lacking)
  shifts <- numeric(length(candidates))
  if (any(lengths(lapply(lacking, `[[`, "values")) > 0L)) {
    # These must differ only in how they write the fixed effects.
    alike <- lapply(candidates, function(one) {
      replace(one, "model", list(with_precision(one$model, NULL)))
    })
    plain <- Map(refit_fixed, alike, lapply(lacking, `[[`, "values"))
    if (length(unique(vapply(plain, `[[`, 0, "rank"))) > 1L) {
      abort("These fits' fixed effects are too nearly aliased to have common contrasts.")
    }
    shifts <- vapply(plain, `[[`, 0, "loglik")
    widest <- which.max(lengths(lapply(candidates, function(one) one$design$fixed)))
    shifts <- shifts[[widest]] - shifts
  }
  rows <- function(items, name) do.call(rbind, lapply(items, `[[`, name))
  list(
    loglik = rows(refits, "loglik") + shifts, omitted = rows(refits, "omitted"),
    parameters = rows(candidates, "parameters")
  )
}

refuse_regression_splines <- function(design, label) {
  if (any(unlist(lapply(design$terms, `[[`, "lambda")) == 0)) {
    abort(
      code(label), " has `lambda = 0`, which makes its whole curve a fixed effect, so common ",
      "contrasts would ignore the curve. Let `lambda` be estimated."
    )
  }
}

# For each candidate, the `values` of the others' fixed effects that it lacks. Those that none of
# its curves could stand in for are `foreign`, and come last.
lacking_columns <- function(candidates) {
  keys <- Map(function(candidate, index) {
    names <- vapply(candidate$design$fixed, `[[`, "", "name")
    # These names do not say which functions they stand for.
    paste0(names, ifelse(grepl("unpenalised(", names, fixed = TRUE), index, ""), recycle0 = TRUE)
  }, candidates, seq_along(candidates))
  settled <- Reduce(intersect, keys)
  pool <- list()
  for (i in seq_along(candidates)) {
    design <- candidates[[i]]$design
    wanted <- which(!(keys[[i]] %in% c(settled, names(pool))))
    values <- if (length(wanted) > 0L) {
      call_mixed(rust_chosen_columns, fixed_problem(candidates[[i]]), wanted)
    }
    for (k in which(lengths(values) > 0L)) {
      column <- design$fixed[[wanted[[k]]]]
      curve <- if (length(column[["curve"]]) == 1L) design$curves[[column$curve]]
      pool[[keys[[i]][[wanted[[k]]]]]] <- list(
        values = values[[k]], inputs = product_inputs(design, column),
        period = curve$term$operator$period
      )
    }
  }
  Map(function(candidate, own) {
    lacked <- unname(pool[!(names(pool) %in% own)])
    foreign <- !vapply(lacked, can_absorb, NA, candidate$design)
    list(values = lapply(lacked, `[[`, "values")[order(foreign)], foreign = sort(foreign))
  }, candidates, keys)
}

product_inputs <- function(design, product) {
  label_inputs(design, term_labels_read(design, list(product))[[1L]])
}

# Whether a penalised curve or random term of the design varies with what `column` varies with.
can_absorb <- function(column, design) {
  any(vapply(design$terms, function(term) {
    period <- if (!is.null(term[["curve"]])) design$curves[[term$curve]]$term$period
    essential <- term[intersect(c("curve", "margins", "by", if (term$random) "group"), names(term))]
    !identical(term[["lambda"]], Inf) && all(column$inputs %in% product_inputs(design, term)) &&
      all(product_inputs(design, essential) %in% column$inputs) &&
      (is.null(period) || identical(period, column$period))
  }, NA))
}

# The `loglik` with the lacking columns added, and the charge for having `omitted` foreign ones.
widened_fit <- function(candidate, lacking) {
  found <- list(loglik = candidate$loglik, omitted = numeric(length(candidate$loglik)))
  if (length(lacking$values) == 0L && candidate$method == "REML") {
    return(found)
  }
  result <- refit_widened(candidate, lacking$values, covariance = any(lacking$foreign))
  found$loglik <- result$loglik
  if (any(lacking$foreign)) {
    found$omitted <- omission_charge(result, sum(lacking$foreign), nrow(candidate$model))
  }
  found
}

# What AIC gains by leaving out the last `count` effects, with the likelihood ratio from Wald's
# statistic at the estimated variances.
omission_charge <- function(result, count, nobs) {
  last <- utils::tail(seq_along(result$coefficients), count)
  last <- last[!is.na(result$coefficients[last])]
  if (length(last) == 0L || result$loglik == Inf) {
    return(0)
  }
  covariance <- result$covariance[last, last, drop = FALSE]
  scores <- result$coefficients[last] / sqrt(diag(covariance))
  wald <- Inf
  if (all(is.finite(scores))) wald <- sum(scores * solve(stats::cov2cor(covariance), scores))
  is_known <- !is.null(result$working$dispersion)
  (if (is_known) wald else nobs * log1p(wald / (nobs - result$rank))) - 2 * length(last)
}

# `common_contrasts()` for fits to many responses. Columns that share their designs go together.
compare_columns <- function(fits) {
  y <- fits[[1L]]$model[[1L]]
  fitted <- Reduce(intersect, lapply(fits, fitted_columns))
  whole <- fitted[colSums(is.na(y))[fitted] == 0L]
  sharing <- split(whole, do.call(paste, unname(lapply(fits, function(fit) fit$block[whole]))))
  parts <- lapply(sharing[lengths(sharing) > 1L], function(columns) {
    found <- common_contrasts(lapply(fits, as_candidate, columns))
    if (!is.null(found)) c(found, list(columns = columns))
  })
  left <- setdiff(fitted, unlist(lapply(parts, `[[`, "columns")))
  parts <- c(Filter(length, parts), each_column(left, column_labels(fits[[1L]]$model), function(j) {
    c(common_contrasts(lapply(fits, function(fit) as_candidate(bare_column(fit, j)))), columns = j)
  }))
  failed <- vapply(parts, inherits, NA, "error")
  if (length(parts) > 0L && all(failed)) stop(parts[[1L]])
  lapply(stats::setNames(nm = c("loglik", "omitted", "parameters")), function(name) {
    values <- matrix(NA_real_, length(fits), ncol(y))
    for (part in parts[!failed]) values[, part$columns] <- part[[name]]
    values
  })
}
