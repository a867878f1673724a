# A case is a series to predict: one of the fit, perhaps under another regimen, or a new one.
#
#   parents      the series whose rows inform its state, or 0
#   kin          the series whose rates it has, or 0 for those of a typical one
#   coordinates  a column of its rates, and `covariates` one of its standardised covariates
#   origins      when it starts, with the amounts `added` to those of its parent, and `doses`
#   unknown      a column of the standard errors of added amounts that are estimates
#   averaged     whether it is the typical series itself, rather than one more of the population

fitted_cases <- function(model) {
  count <- length(model$counts)
  covariates <- model[["effects"]]$values %||% matrix(0, 0L, count)
  list(
    parents = seq_len(count), kin = seq_len(count), origins = model$origins,
    coordinates = model[["coordinates"]] %||% typical_coordinates(model, covariates),
    covariates = covariates, added = matrix(0, nrow(model$known), count), doses = model[["doses"]]
  )
}

# Whether `re.form` asks for the typical series.
is_typical <- function(fit, re_form) {
  if (is.null(re_form)) {
    return(FALSE)
  }
  if (!inherits(re_form, "formula") && !identical(is.na(re_form), TRUE)) {
    abort("`re.form` must be `NULL`, `NA` or a formula.")
  }
  if (!inherits(re_form, "formula") || length(all.vars(re_form)) == 0L) {
    return(TRUE)
  }
  if (is.null(fit$solver[["random"]])) {
    abort("`re.form` names random terms, but no parameter of this fit varies between series.")
  }
  whole <- call("(", call("|", 1, fit$design$expressions[[fit$design$series]]))
  if (!identical(one_sided(re_form, "re.form", "`~ (1 | id)`, or NA"), whole)) {
    abort(
      "A series keeps all its own parameters or none, so `re.form` must be ",
      code(paste("~", deparse1(whole))), " or `NA`."
    )
  }
  FALSE
}

# The `cases` that the rows of `frame` ask for, and the one that is the `series` of each row: NA
# for a series whose rows all have weight zero. `fit$regimen` has any new `doses` and `initial`.
query_cases <- function(fit, frame, typical) {
  model <- fit$solver
  label <- fit$design$series
  columns <- intersect(c(label, series_labels(fit$design)), names(frame))
  cell <- distinct_rows(frame[columns], nrow(frame))
  table <- frame_rows(frame, match(seq_len(max(cell)), cell))
  keys <- if (isTRUE(label %in% columns)) table[[label]]
  series <- if (is.null(label)) rep(1L, nrow(table)) else rep(NA_integer_, nrow(table))
  if (!is.null(keys)) {
    series <- as.vector(match_levels(keys, model$levels))
    idle <- is.na(series) & !is.na(match_series(keys, fit$model[[label]], label))
    series[idle] <- 1L
    cell[idle[cell]] <- NA
  }
  cases <- with_rates(list(), fit, table, series, typical)
  cases <- with_doses(cases, fit, keys, series)
  list(cases = with_amounts(cases, fit, table, series), series = cell)
}

with_rates <- function(cases, fit, table, series, typical) {
  model <- fit$solver
  own <- fitted_cases(model)
  kin <- replace(series, is.na(series) | (typical && !is.null(model[["random"]])), 0L)
  cases$covariates <- standard_covariates(fit, table, series)
  cases$coordinates <- typical_coordinates(model, cases$covariates)
  known <- kin > 0L
  before <- own$covariates[, kin, drop = FALSE]
  departures <- own$coordinates[, kin, drop = FALSE] - typical_coordinates(model, before)
  cases$coordinates[, known] <- cases$coordinates[, known] + departures
  moved <- colSums(abs(cases$covariates[, known, drop = FALSE] - before)) > 1e-8
  cases$parents <- replace(kin, which(known)[moved], 0L)
  c(cases, list(kin = kin, averaged = typical))
}

with_doses <- function(cases, fit, keys, series) {
  model <- fit$solver
  given <- fit$regimen$doses
  if (!is.null(given)) {
    if (!is.null(given$key) && is.null(keys)) {
      abort("`doses` names its series, so `newdata` needs ", code(fit$design$series), " too.")
    }
    cases$doses <- series_doses(given, fit$model, fit$design, keys, length(series))
    undosed <- setdiff(seq_along(series), cases$doses$series)
    if (length(undosed) > 0L) {
      abort("`doses` has none for the series ", code(as.character(keys[undosed])), ".")
    }
  } else if (!is.null(model[["doses"]])) {
    rows <- rows_by_series(model$doses, length(model$counts))[series]
    common <- if (anyNA(series)) common_doses(model)
    if (anyNA(series) && is.null(common)) {
      abort("The series were dosed at different times, so a new one needs `doses`.")
    }
    rows[is.na(series)] <- list(length(model$doses$time) + seq_along(common$time))
    cases$doses <- doses_in(Map(c, model$doses, common %||% list(NULL)), rows)
  }
  cases
}

with_amounts <- function(cases, fit, table, series) {
  model <- fit$solver
  given <- matrix(NA_real_, nrow(model$known), length(series), dimnames = dimnames(model$known))
  if (!is.null(fit$regimen$doses) && is.null(model[["doses"]])) {
    given[] <- 0
  } else {
    columns <- initial_columns(fit$design, table)
    for (state in names(columns)) given[state, ] <- columns[[state]]
  }
  for (state in names(fit$regimen$initial)) given[state, ] <- fit$regimen$initial[[state]]
  check_amounts(given, model)
  # The rows of a series say nothing of a run that starts from other amounts than they estimate.
  estimated <- is.na(model$known[, 1L])
  cases$parents[colSums(!is.na(given) & estimated) > 0L] <- 0L
  cases$added <- given - model$known[, series, drop = FALSE]
  cases$added[is.na(cases$added)] <- 0
  cases$origins <- model$origins[series]
  new <- cases$parents == 0L
  if (any(new)) {
    starts <- unobserved_starts(fit, series[new], cases$averaged)
    open <- is.na(given[, new, drop = FALSE])
    cases$added[, new] <- ifelse(open, starts$values, given[, new])
    cases$unknown <- 0 * cases$added
    cases$unknown[, new] <- ifelse(open, starts$errors, 0)
    cases$origins[new] <- replace(
      model$initial_times[series[new]], is.na(series[new]), min(model$initial_times)
    )
  }
  with_early_doses(cases, fit)
}

# The initial amounts of these `series`, where NA is a new one, and their standard errors.
unobserved_starts <- function(fit, series, averaged) {
  values <- initial_state(fit)[, series, drop = FALSE]
  errors <- if (!all(is.na(series))) {
    initial_state(fit, errors = TRUE)[, series, drop = FALSE]
  } else {
    values
  }
  if (anyNA(series)) {
    typical <- typical_state(fit)
    values[, is.na(series)] <- typical$values
    errors[, is.na(series)] <- typical$errors *
      if (averaged) 1 else sqrt(length(fit$solver$counts) + 1)
  }
  list(values = values, errors = errors)
}

# A case that starts empty may as well start at its first dose.
with_early_doses <- function(cases, fit) {
  early <- which(
    cases$doses$time < cases$origins[cases$doses$series] & !duplicated(cases$doses$series)
  )
  own <- cases$doses$series[early]
  if (any(cases$added[, own] != 0)) {
    origin <- like_variable(min(fit$solver$origins), fit$model[[fit$design$time]])
    abort(
      "`doses` start before the `origin` of the initial amounts, which is ", format(origin), "."
    )
  }
  cases$origins[own] <- cases$doses$time[early]
  cases
}
