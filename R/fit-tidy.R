#' Tidy summaries of a fit
#'
#' Methods for `tidy()`, `glance()` and `augment()` of the generics package, which broom also
#' exports. They give data frames with broom's names for the columns.
#'
#' @param x A fit.
#' @param effects `"fixed"` for the coefficients, with the standard errors and degrees of freedom
#'   of `summary()`; `"ran_pars"` for the variances and correlations of [variance_components()];
#'   `"ran_vals"` for the effects of `ranef()`, with their standard errors of prediction. With
#'   several, a column `effect` tells them apart.
#' @param conf.int Whether to add limits: those of `confint()`, and for random effects normal
#'   ones, which take the variances as known.
#' @param exponentiate Whether to show the fixed effects and their limits as odds or rate ratios.
#'   The standard errors stay on the scale of the link, as for `glm()`.
#' @param type.predict,type,type.residuals The `type` of `predict()`, by either name, and that of
#'   `residuals()`.
#' @param conf.level The coverage of intervals.
#' @param data The data of the fit, with or without the rows that it left out. By default, the
#'   model frame.
#' @param newdata Rows to predict instead.
#' @param se_fit Whether to add standard errors.
#' @param interval As for [predict.mixspline()].
#' @param ... For `augment()`, more arguments of [predict.mixspline()], such as `deriv` and
#'   `re.form`. Otherwise not used.
#' @return A data frame. For a matrix response, those of its columns are stacked, and named in a
#'   column `response` (`.response` from `augment()`).
#'
#' * `tidy()` has a row for each estimate.
#' * `glance()` has one row: `nobs`, `sigma`, `edf`, `df.residual`, `logLik`, `AIC`, `BIC` and
#'   `converged`. The three criteria compare only fits with the same fixed effects.
#' * `augment()` adds `.fitted`, and on request `.lower`, `.upper` and `.se.fit`. It adds `.resid`
#'   where the response is known and no derivative is asked for, and for the fit's own rows `.hat`
#'   and `.std.resid`: the Pearson residual over `sigma * sqrt(1 - .hat)`.
#' @examplesIf requireNamespace("generics", quietly = TRUE)
#' fit <- mixspline(circumference ~ spl(age) + (1 | Tree), Orange)
#' generics::tidy(fit, conf.int = TRUE)
#' generics::tidy(fit, "ran_pars")
#' generics::glance(fit)
#' generics::augment(fit, newdata = data.frame(age = 900), re.form = NA, interval = "confidence")
#' @exportS3Method generics::tidy
tidy.mixspline <- function(x, effects = "fixed", # nolint: object_name_linter.
                           conf.int = FALSE, conf.level = 0.95, # nolint: object_name_linter.
                           exponentiate = FALSE, ...) {
  check_dots_empty("tidy()", ...)
  shown <- if (check_flag(exponentiate, "exponentiate")) exponentiated else identity
  kinds <- c("fixed", "ran_pars", "ran_vals")
  effects <- vapply(if (length(effects) > 0L) effects else NA, check_choice, "", "effects", kinds)
  level <- if (check_flag(conf.int, "conf.int")) check_level(conf.level)
  for_each_response(x, "response", function(fit) {
    tables <- lapply(stats::setNames(nm = unique(effects)), function(kind) {
      switch(kind,
        fixed = shown(tidy_coefficients(fit, level)),
        ran_pars = tidy_variances(fit, level),
        ran_vals = tidy_effects(fit, level)
      )
    })
    if (length(tables) == 1L) tables[[1L]] else stack_tables(tables, "effect")
  })
}

tidy_coefficients <- function(fit, level) {
  columns <- c(
    estimate = "Estimate", std.error = "Std. Error", statistic = "t value", df = "df",
    p.value = "Pr(>|t|)"
  )
  restricted <- likelihood_kind(fit) == "restricted"
  values <- if (restricted) coefficient_table(fit) else summary(fit)$coefficients
  values <- cbind(
    values[, intersect(columns, colnames(values)), drop = FALSE],
    if (!is.null(level)) stats::confint(fit, level = level)
  )
  colnames(values) <- c(
    names(columns)[columns %in% colnames(values)], if (!is.null(level)) c("conf.low", "conf.high")
  )
  data.frame(term = as.character(rownames(values)), values, row.names = NULL)
}

exponentiated <- function(table) {
  columns <- intersect(c("estimate", "conf.low", "conf.high"), names(table))
  replace(table, columns, exp(table[columns]))
}

tidy_variances <- function(fit, level) {
  variances <- variance_components(fit)
  tables <- list(
    variance = variances, correlation = attr(variances, "correlations"),
    `variance function` = attr(variances, "variance_function")
  )
  tables <- lapply(tables[lengths(tables) > 0L], function(table) {
    names(table)[[2L]] <- "estimate"
    table
  })
  table <- stack_tables(tables, "type")
  if (!is.null(level) && likelihood_kind(fit) == "restricted") {
    table[c("conf.low", "conf.high")] <- unname(variance_limits(fit, level))
  }
  table
}

tidy_effects <- function(fit, level) {
  effects <- if (likelihood_kind(fit) == "restricted") ranef(fit, condVar = TRUE) else ranef(fit)
  table <- effect_table(effects)
  if (!is.null(level)) {
    half <- stats::qnorm((1 + level) / 2) * table$std.error
    table[c("conf.low", "conf.high")] <- list(table$estimate - half, table$estimate + half)
  }
  table
}

# The rows of all `tables`, after a column `key` of their names. A table that lacks a column has NA.
stack_tables <- function(tables, key) {
  counts <- vapply(tables, nrow, 0L, USE.NAMES = FALSE)
  columns <- unique(unlist(lapply(tables, names)))
  filled <- lapply(unname(tables), function(table) {
    table <- as_frame(c(table), .set_row_names(nrow(table)))
    for (name in setdiff(columns, names(table))) table[[name]] <- rep(NA, nrow(table))
    table
  })
  keys <- stats::setNames(list(rep(names(tables), counts)), key)
  as_frame(c(keys, do.call(rbind, filled)), .set_row_names(sum(counts)))
}

for_each_response <- function(fit, key, table) {
  if (!is_many(fit)) {
    return(table(check_fit(fit, "x")))
  }
  columns <- fitted_columns(fit)
  names(columns) <- column_labels(fit$model)[columns]
  stack_tables(lapply(columns, function(j) table(fit[[j]])), key)
}

#' @rdname tidy.mixspline
#' @exportS3Method generics::glance
glance.mixspline <- function(x, ...) { # nolint: object_name_linter.
  check_dots_empty("glance()", ...)
  loglik <- logLik(x)
  criterion <- function(charge) charge * attr(loglik, "df") - 2 * as.vector(loglik)
  table <- list(
    nobs = nobs(x), sigma = sigma(x), edf = x$edf, df.residual = df.residual(x),
    logLik = as.vector(loglik), AIC = criterion(2), BIC = criterion(log(attr(loglik, "nobs"))),
    converged = x$converged
  )
  list2DF(lapply(c(if (is_many(x)) list(response = column_labels(x$model)), table), unname))
}

#' @rdname tidy.mixspline
#' @exportS3Method generics::augment
augment.mixspline <- function(x, data = NULL, newdata = NULL, # nolint: object_name_linter.
                              se_fit = FALSE, interval = "none",
                              conf.level = 0.95, # nolint: object_name_linter.
                              type.predict = "link", # nolint: object_name_linter.
                              type.residuals = NULL, # nolint: object_name_linter.
                              ..., type = type.predict) {
  check_flag(se_fit, "se_fit")
  if (is.environment(data) || is.environment(newdata)) {
    abort("`data` and `newdata` must be data frames or lists.")
  }
  check_data(data)
  newdata <- check_data(newdata, "newdata")
  for_each_response(x, ".response", function(fit) {
    omitted <- fit$na.action
    fit$na.action <- NULL
    added <- predicted_columns(predict(
      fit, newdata, se.fit = se_fit, interval = interval, level = conf.level, type = type, ...
    ))
    options <- list(...)
    added$.resid <- augmented_residuals(fit, newdata, added$.fitted, options, type.residuals)
    if (!is.null(newdata)) {
      return(with_columns(newdata, added))
    }
    if (length(options) == 0L) {
      added$.hat <- unname(hatvalues(fit))
      added$.std.resid <- unname(standardised(fit, added$.hat, "deviance")$residuals)
    }
    if (is.null(data)) {
      columns <- c(given_frame(fit$model))
      columns[["(occasion)"]] <- NULL
      return(with_columns(as_frame(columns, .row_names_info(fit$model, 0L)), added))
    }
    with_columns(data, lapply(added, `[`, fitted_rows_of(data, fit$model, omitted)))
  })
}

# NULL where the predictions, with these `options`, have none.
augmented_residuals <- function(fit, newdata, fitted, options, type) {
  if (has_family(fit) || residual_type(type, fit) != "response") {
    wanted <- is.null(newdata) && length(options) == 0L
    return(if (wanted) unname(residuals(fit, type)))
  }
  y <- if (is.null(newdata)) fit$model[[1L]] else new_response(fit, newdata)
  if (!is.null(y) && all(options$deriv == 0)) as.double(y) - fitted
}

predicted_columns <- function(predicted) {
  values <- unname(cbind(if (is.list(predicted)) predicted$fit else predicted))
  columns <- lapply(seq_len(ncol(values)), function(j) values[, j])
  names(columns) <- c(".fitted", ".lower", ".upper")[seq_along(columns)]
  c(columns, if (is.list(predicted)) list(.se.fit = unname(predicted$se.fit)))
}

new_response <- function(fit, newdata) {
  label <- fit$design$response
  inputs <- label_inputs(fit$design, label)
  if (length(inputs) > 0L && all(inputs %in% names(newdata)) && is_rowwise(fit, label)) {
    new_frame(fit, newdata, label)[[label]]
  }
}

# The row of the model frame for each row of `data`, or NA.
fitted_rows_of <- function(data, frame, omitted) {
  count <- nrow(as.data.frame(data))
  if (count == nrow(frame)) {
    return(seq_len(count))
  }
  if (count == nrow(frame) + length(omitted)) {
    return(match(seq_len(count), seq_len(count)[-omitted]))
  }
  rows <- match(rownames(data), rownames(frame))
  if (sum(!is.na(rows)) != nrow(frame)) {
    abort("`data` lacks some rows of the fit. Give other rows as `newdata`.")
  }
  rows
}

# A tibble or a data.table stays one.
with_columns <- function(data, columns) {
  if (!is.data.frame(data)) data <- as.data.frame(data, optional = TRUE)
  data[, names(columns)] <- columns
  data
}
