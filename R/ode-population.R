# Parameters that differ between series: at random, or with covariates.

# For each parameter, the `terms` of its model, and the `expressions` and `labels` of their columns.
check_covariates <- function(covariates) {
  if (length(covariates) == 0L) {
    return(NULL)
  }
  if (!is.list(covariates) || !has_distinct_names(covariates)) {
    abort("`covariates` must be a named list of formulas, as in `list(ke = ~Formulation)`.")
  }
  Map(names(covariates), covariates, f = function(name, formula) {
    side <- one_sided(formula, paste0("covariates$", name), "`~ Formulation`")
    terms <- evaluate(quote(stats::terms(formula)), NULL, environment(), "`covariates`")
    if (attr(terms, "intercept") == 0L || !is.null(attr(terms, "offset")) ||
      "|" %in% all.names(side)) {
      abort("The model for ", code(name), " must keep its intercept, and have no offset or `|`.")
    }
    environment(terms) <- baseenv()
    expressions <- as.list(attr(terms, "variables"))[-1L]
    list(terms = terms, expressions = expressions, labels = vapply(expressions, label_of, ""))
  })
}

with_population <- function(model, frame, design, settings) {
  model$random <- check_random(settings$random, model)
  model$effects <- covariate_effects(model, frame, design)
  plain <- all(
    vapply(model[c("random", "effects", "groups", "mean_power", "log_scale")], is.null, NA)
  )
  if (!plain && (settings$method == "GCV" || identical(settings$lambda, 0))) {
    abort(
      if (settings$method == "GCV") "`method = \"GCV\"`" else "`lambda = 0`",
      " needs shared rates ",
      "and errors of one variance. Give `random = character()`, and no `covariates` or `residual`."
    )
  }
  model
}

# The positions of the random parameters, or NULL.
check_random <- function(random, model) {
  free <- names(model$fixed)[is.na(model$fixed)]
  if (is.null(random)) {
    # A parameter that starts at zero has no log scale.
    random <- if (length(model$counts) >= 3L) setdiff(free, names(which(model$start == 0)))
  } else if (!is.character(random) || anyNA(random)) {
    abort("`random` must name the parameters that vary between series, or be `character()`.")
  }
  check_varying(random, "random", model)
  if (length(random) > 0L) which(names(model$fixed) %in% random)
}

check_varying <- function(labels, name, model) {
  check_members(labels, names(model$fixed), name, "parameter")
  if (length(labels) > 0L && length(model$counts) < 2L) {
    abort(code(name), " needs at least two `series`.")
  }
  held <- intersect(labels, names(model$fixed)[!is.na(model$fixed)])
  if (length(held) > 0L) abort(code(held), " cannot be both in `fixed` and in ", code(name), ".")
  signed <- intersect(labels, names(which(model$start == 0)))
  if (length(signed) > 0L) {
    abort(code(name), " works on the log scale, so ", code(signed), " cannot `start` at zero.")
  }
}

# For each effect: its `names`, the position of its `rates`, the `means` and `sds` of its covariate
# over the series, and a row of standardised `values`.
covariate_effects <- function(model, frame, design) {
  if (is.null(design$covariates)) {
    return(NULL)
  }
  check_varying(names(design$covariates), "covariates", model)
  first <- model$rows[first_rows(model)]
  run <- replace(model$rows, model$rows, row_series(model))
  labels <- unique(unlist(lapply(design$covariates, `[[`, "labels")))
  levels <- lapply(stats::setNames(nm = labels), function(label) {
    column <- frame[[label]]
    repeated <- take_rows(column, first[run])
    if (!isTRUE(all.equal(c(unclass(column)), c(unclass(repeated)), check.attributes = FALSE))) {
      abort(code(label), " must be constant within a series to be a covariate.")
    }
    if (NROW(unique(column)) < 2L) abort("The covariate ", code(label), " has only one value.")
    if (is_categorical(column)) levels(factor(column))
  })
  columns <- covariate_columns(design, frame_rows(frame, first), levels)
  values <- scale(do.call(cbind, unname(columns)))
  if (ncol(values) == 0L) {
    return(NULL)
  }
  for (name in names(columns)) {
    if (qr(cbind(1, columns[[name]]))$rank <= ncol(columns[[name]]) ||
      nrow(values) <= ncol(columns[[name]]) + (match(name, names(model$fixed)) %in% model$random)) {
      abort("The covariates of ", code(name), " are collinear, or too many for the series.")
    }
  }
  rates <- rep(names(columns), vapply(columns, ncol, 0L))
  list(
    names = paste0(rates, ":", colnames(values)), rates = match(rates, names(model$fixed)),
    means = unname(attr(values, "scaled:center")), sds = unname(attr(values, "scaled:scale")),
    values = unname(t(values)[, , drop = FALSE]), levels = levels
  )
}

# For each parameter, its model matrix without the intercept. Factors have treatment contrasts.
covariate_columns <- function(design, frame, levels) {
  lapply(design$covariates, function(own) {
    columns <- lapply(own$labels, function(label) {
      if (is.null(levels[[label]])) {
        return(check_variable(frame[[label]], label))
      }
      unknown <- setdiff(as.character(frame[[label]]), levels[[label]])
      if (length(unknown) > 0L) abort(code(label), " has the new level ", code(unknown), ".")
      values <- factor(frame[[label]], levels[[label]], ordered = FALSE)
      stats::`contrasts<-`(values, value = "contr.treatment")
    })
    names(columns) <- vapply(own$expressions, deparse1, "")
    columns <- structure(as_frame(columns, .set_row_names(nrow(frame))), terms = own$terms)
    stats::model.matrix(own$terms, columns)[, -1L, drop = FALSE]
  })
}

# The standardised covariates of the rows of `frame`, by column. Those that it lacks are taken from
# the `series` of the fit; if that is NA, they are the mean over all series.
standard_covariates <- function(fit, frame, series) {
  effects <- fit$solver[["effects"]]
  if (is.null(effects)) {
    return(matrix(0, 0L, length(series)))
  }
  absent <- setdiff(names(effects$levels), names(frame))
  if (length(absent) == length(effects$levels)) {
    values <- effects$values[, series, drop = FALSE]
    return(replace(values, is.na(values), 0))
  }
  if (length(absent) > 0L && anyNA(series)) abort("`newdata` lacks ", code(absent), ".")
  first <- fit$solver$rows[first_rows(fit$solver)][series]
  frame <- as_frame(
    c(frame, frame_rows(active_frame(fit$model), first)[absent]), .set_row_names(nrow(frame))
  )
  values <- do.call(cbind, unname(covariate_columns(fit$design, frame, effects$levels)))
  unname((t(values) - effects$means) / effects$sds)
}

shares_rates <- function(model) is.null(model[["coordinates"]])

# The coordinates of the rates of typical series with these standardised `covariates`.
typical_coordinates <- function(model, covariates) {
  rates <- seq_along(model$fixed)
  effects <- model$points[length(rates) + seq_len(nrow(covariates)), 1L]
  model$points[rates, 1L] +
    outer(rates, as.integer(model[["effects"]]$rates), "==") %*% (effects * covariates)
}

random_components <- function(model, design) {
  if (is.null(model[["random"]])) {
    return(NULL)
  }
  free <- which(is.na(model$fixed))
  diagonal <- (match(model$random, free) - 1L) * (length(free) + 1L) + 1L
  list(
    term = paste0(design$series, ":", names(model$fixed)[model$random]), variance = model$spreads^2,
    std_error = ifelse(model$spreads > 0, 2 * model$spreads * model$spread_errors, NA),
    edf = rowSums(1 - model$carry[diagonal, , drop = FALSE])
  )
}
