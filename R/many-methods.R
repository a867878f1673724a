#' Many responses at once
#'
#' A matrix response, such as genes, spectra or simulated data sets, fits each column as if it
#' were alone: with its own smoothing parameters, default knots and missing values. Columns share
#' the set-up and are spread over threads. `fits[[j]]` is the ordinary fit of one column.
#'
#' @details
#' | Call | Result |
#' | --- | --- |
#' | `fits[[j]]`, `fits[j]` | one ordinary fit, or fewer columns; by number or name |
#' | `length()`, `names()`, `lapply()` | as for a list of fits |
#' | `fitted()`, `residuals()`, `hatvalues()` | a matrix like the response, `NA` where that is |
#' | `predict()` | a matrix, or a list of them: `fit`, with `lwr` and `upr` or `se.fit` |
#' | `coef()` | a matrix with a row for each fixed effect |
#' | `sigma()`, `logLik()`, `nobs()`, `df.residual()` | a value for each column |
#' | `variance_components()` | its usual table, stacked, with a first column `response` |
#' | `summary()` | a data frame with a row for each column |
#' | `simulate()` | a list of `nsim` new response matrices |
#' | `plot()` | a panel for each of the first few columns |
#' | `update()` | refits all columns |
#' | `tidy()`, `glance()`, `augment()`, `compare_fits()` | their usual tables, stacked |
#'
#' Tests and other summaries, such as `anova()` or `vcov()`, take one column.
#'
#' A column that cannot be fitted, because it has too few values or an infinite one, does not stop
#' the others. It gives a warning of class `mixspline_warning_columns`, and `NA` in every result;
#' `fits$failure` has the reason, and `as.list()` has `NULL` in its place. It is an error if no
#' column can be fitted. A matrix of one column, as from [scale()], gives an ordinary fit.
#'
#' @section Speed:
#' Columns are quickest when they miss the same rows, except that a lone `spl()` is as quick with
#' any. One curve with a small basis is diagonalised once for all columns, after which a REML fit
#' takes microseconds. Intervals are computed a column at a time.
#'
#' @section Clusters:
#' No column's fit depends on the others, and fits are plain data. So blocks of columns can go to
#' the workers of a \pkg{future} or \pkg{parallel} cluster, as in the last example, and their
#' results be joined by `cbind()`, or by `rbind()` for tables. Give each worker only its own block,
#' and set `options(mixspline.threads = 1)` on workers that have a core each. Under `binomial()` a
#' block needs three columns, since two are successes and failures.
#'
#' @param x,object A fit to a matrix response.
#' @param i Columns, by number or name.
#' @inheritParams predict.mixspline
#' @inheritParams mixspline-methods
#' @param columns The columns to draw; by default the first six.
#' @param ... For `predict()`, `plot()` and `simulate()`, passed on to the method for one column.
#' @return See the table.
#' @name mixspline_many
#' @examples
#' age <- unique(Orange$age)
#' girth <- matrix(Orange$circumference, ncol = 5, dimnames = list(age, paste0("tree", 1:5)))
#' girth[2, "tree3"] <- NA
#' fits <- mixspline(girth ~ spl(age))
#' fits
#' predict(fits, data.frame(age = c(500, 1000)), deriv = 1)
#' fits[["tree3"]]
#' sapply(fits, AIC)
#'
#' @examplesIf requireNamespace("future", quietly = TRUE)
#' # Two local workers. For other machines, give their names as `workers`.
#' previous <- future::plan(future::cluster, workers = 2)
#' jobs <- lapply(parallel::splitIndices(ncol(girth), 2), function(columns) {
#'   block <- list(girth = girth[, columns], age = age)
#'   future::future(mixspline(girth ~ spl(age), block))
#' })
#' parts <- lapply(jobs, future::value)
#' future::plan(previous)
#' do.call(cbind, lapply(parts, predict, data.frame(age = c(500, 1000))))
#' do.call(rbind, lapply(parts, summary))
NULL

#' @export
df.residual.mixspline_many <- function(object, ...) {
  check_dots_empty("df.residual()", ...)
  left <- check_format(object)$components$edf["Residual", ]
  stats::setNames(pmax(left, 0), names(object))
}

#' @export
logLik.mixspline_many <- function(object, REML = TRUE, ...) { # nolint: object_name_linter.
  check_dots_empty("logLik()", ...)
  check_restricted(REML)
  values <- check_format(object)$loglik
  if (is_quasi(first_block(object))) values[] <- NA
  structure(values, df = object$parameter_count, nobs = object$nobs)
}

# A matrix like the fitted values, from `values(fit)` for the rows of each column's own frame.
by_column <- function(fits, values) {
  columns <- fitted_columns(check_format(fits))
  pieces <- lapply(columns, function(j) values(unpadded_column(fits, j)))
  stats::naresid(fits$na.action, on_frame_rows(fits, pieces, columns))
}

#' @export
residuals.mixspline_many <- function(object, type = NULL, ...) {
  check_dots_empty("residuals()", ...)
  type <- residual_type(type, first_block(check_format(object)))
  if (type != "response") {
    return(by_column(object, function(fit) residuals(fit, type)))
  }
  stats::naresid(object$na.action, as.vector(object$model[[1L]]) - object$fitted.values)
}

#' @export
hatvalues.mixspline_many <- function(model, ...) {
  check_dots_empty("hatvalues()", ...)
  by_column(model, hatvalues)
}

#' @rdname mixspline_many
#' @export
simulate.mixspline_many <- function(object, nsim = 1, seed = NULL, ...) {
  nsim <- check_count(nsim, "nsim", max = floor(5e8 / length(check_format(object)$fitted.values)))
  with_seed(seed, {
    columns <- fitted_columns(object)
    draws <- lapply(columns, function(j) simulate(unpadded_column(object, j), nsim, ...))
    lapply(stats::setNames(seq_len(nsim), paste0("sim_", seq_len(nsim))), function(k) {
      stats::napredict(object$na.action, on_frame_rows(object, lapply(draws, .subset2, k), columns))
    })
  })
}

stacked_components <- function(fits) {
  values <- check_format(fits)$components
  present <- which(!is.na(values$variance), arr.ind = TRUE, useNames = FALSE)
  labels <- column_labels(fits$model)
  table <- c(
    list(response = labels[present[, 2L]], term = rownames(values$variance)[present[, 1L]]),
    lapply(values, `[`, present)
  )
  structure(as_frame(table, .set_row_names(nrow(present))),
    correlations = stacked_by_column(fits, correlations),
    variance_function = if (has_variance_function(first_block(fits))) {
      stacked_by_column(fits, variance_coefficients)
    },
    class = c("mixspline_components", "data.frame")
  )
}

# The `table(fit)` of each column after its `response`, or NULL if they have none.
stacked_by_column <- function(fits, table) {
  columns <- fitted_columns(fits)
  labels <- column_labels(fits$model)
  if (length(columns) > 0L && !is.null(table(bare_column(fits, columns[[1L]])))) {
    do.call(rbind, lapply(columns, function(j) {
      cbind(response = labels[[j]], table(bare_column(fits, j)))
    }))
  }
}

#' @export
summary.mixspline_many <- function(object, ...) {
  check_dots_empty("summary()", ...)
  lambda <- check_format(object)$components$lambda
  lambda <- lambda[rowSums(!is.na(lambda)) > 0L, , drop = FALSE]
  lambdas <- lapply(seq_len(nrow(lambda)), function(k) lambda[k, ])
  names(lambdas) <- paste0("lambda.", rownames(lambda), recycle0 = TRUE)
  if (length(lambdas) == 1L) names(lambdas) <- "lambda"
  table <- c(
    list(response = column_labels(object$model)), unclass(object)[c("nobs", "sigma", "edf")],
    lambdas, list(
      logLik = c(logLik(object)), converged = object$converged, failure = object$failure
    )
  )
  as_frame(lapply(table, unname), .set_row_names(length(object)))
}

#' @export
print.mixspline_many <- function(x, digits = 4L, ...) {
  check_dots_empty("print()", ...)
  check_digits(digits)
  table <- summary(x)
  cat("Fits by", x$method, "to", big_number(length(x)), "responses\n")
  cat("Formula: ", deparse1(x$formula), "\n", sep = "")
  family <- first_block(x)$design$family
  if (!is.null(family)) cat("Family: ", family_text(family), "\n", sep = "")
  cat("\n")
  shown <- if (length(x) <= 10L) length(x) else 6L
  print_table(utils::head(table[!(names(table) %in% c("converged", "failure"))], shown), digits)
  if (shown < length(x)) {
    cat("and", big_number(length(x) - shown), "more, which `summary()` lists\n")
  }
  if (!all(is.na(x$failure))) cat("\n", failure_text(x), "\n", sep = "")
  if (!all(x$converged, na.rm = TRUE)) cat("\n", convergence_text(x), "\n", sep = "")
  invisible(x)
}
