#' Marginal means with emmeans
#'
#' The functions of the emmeans package work on a fit: `emmeans()`, `emtrends()`, `ref_grid()` and
#' the contrasts that follow from them.
#'
#' @details
#' Means are of the whole curves, penalised parts included. Choose where to compare curves with
#' `at`; by default emmeans takes the mean of each variable. Trends along dates are per day, and
#' along date-times per second.
#'
#' A curve or surface that no factor multiplies, such as the trend of a field, is averaged over the
#' values in the data, unless the call names one of its variables. So variety means are on the level
#' of the trial, wherever its ridges lie. Sites that each have a trend over a grid of plots are
#' averaged over their own.
#'
#' Intervals are those of [predict.mixspline()]: standard errors allow for the uncertainty in the
#' smoothing parameters, and degrees of freedom follow the strata of the design, as in a split plot.
#' For fixed effects in a model without curves, both are those of Kenward and Roger.
#' For curves that have a `shape`, see [shapes].
#'
#' The `( | )` terms are left out unless `re.form` names them. So
#' `emmeans(fit, ~ gen, re.form = ~ (1 | gen))` gives the predicted means of a random factor, and
#' `pairs()` their differences, with standard errors of prediction. These allow for the estimated
#' variance of that factor, so they are greater for levels that are far apart, even in a balanced
#' trial. `predict(se.fit = TRUE)` and `ranef(condVar = TRUE)` give the classical ones, which take
#' the variance as known.
#'
#' `nuisance`, `joint_tests()` and back-transformation work as usual. `rbind()` joins results from
#' one reference grid, so give all the values that are wanted in one `at`. `vcov.` is refused,
#' since a curve has more effects than `vcov()` describes.
#'
#' For [odespline()] the variables are the time, the covariates, the species measured and, unless
#' parameters are `random`, the series. Intervals are those of `predict(re.form = NA)`, so the
#' degrees of freedom of a population count its series.
#'
#' @name mixspline-emmeans
#' @examplesIf requireNamespace("emmeans", quietly = TRUE)
#' fit <- mixspline(weight ~ Diet * spl(Time) + (spl(Time) | Chick), ChickWeight)
#' means <- emmeans::emmeans(fit, ~ Diet | Time, at = list(Time = c(10, 20)))
#' emmeans::contrast(means, "trt.vs.ctrl")
#' emmeans::emtrends(fit, ~Diet, var = "Time", at = list(Time = 10))
#'
#' oats <- mixspline(yield ~ Variety * spl(nitro) + (1 | Block / Variety), nlme::Oats)
#' pairs(emmeans::emmeans(oats, ~Variety))
#' emmeans::emmeans(oats, ~Block, re.form = ~ (1 | Block))
NULL

#' @exportS3Method emmeans::recover_data
recover_data.mixspline <- function(object, data = NULL, # nolint: object_name_linter.
                                   re.form = NA, ...) { # nolint: object_name_linter.
  # emmeans takes a refusal as text.
  terms <- tryCatch(
    mean_terms(check_fit(object, "object"), re.form), mixspline_error = conditionMessage
  )
  if (is.character(terms)) {
    return(terms)
  }
  frame <- active_frame(object$model)
  inputs <- intersect(all.vars(terms), object$design$inputs)
  recovered <- emmeans::recover_data(call("mixspline", object$formula), terms,
    na.action = NULL, data = with_plain_steps(data %||% frame[inputs]),
    params = c("pi", setdiff(all.vars(terms), inputs))
  )
  if (is.null(data) && length(inputs) > 0L) recovered[["(weights)"]] <- frame[["(weights)"]]
  recovered
}

# `emtrends()` divides by a part of `diff(range(x))`, which R refuses if that is a time difference.
with_plain_steps <- function(data) {
  data[] <- lapply(data, function(column) {
    if (inherits(column, c("Date", "POSIXct"))) class(column) <- c("mixspline_time", class(column))
    if (inherits(column, "difftime")) as.double(column) else column
  })
  data
}

#' @export
range.mixspline_time <- function(x, ...) range(as.double(x), ...)

# The terms of the mean, from which emmeans learns only the variables, which of them
# are factors, how they are nested, and the offsets. So numbers stand for their transformations.
mean_terms <- function(fit, re_form) {
  design <- fit$design
  factors <- function(label) {
    expr <- design$expressions[[label]]
    if (is_categorical(fit$model[[label]])) {
      return(list(expr))
    }
    if (label %in% c(design$series, unlist(lapply(design$groupings, `[[`, "labels")))) {
      return(list(call("factor", expr)))
    }
    lapply(label_inputs(design, label), as.name)
  }
  products <- lapply(unique(mean_products(fit, re_form)), function(labels) {
    joined_call(unlist(lapply(labels, factors)), ":")
  })
  side <- joined_call(c(1, unlist(products), unname(design$expressions[design$offsets])), "+")
  stats::terms(stats::as.formula(call("~", side), environment(fit$formula)))
}

#' @export
mean_products.default <- function(fit, re_form = NA) {
  design <- fit$design
  term_labels_read(design, c(design$fixed, design$terms[included_terms(design, re_form)]))
}

# The mean is a sum of functions of separate sets of variables. The coefficients that emmeans
# combines are the mean at one row of the grid, and its change as each set takes each of its other
# values. emmeans adds any offset.
#' @exportS3Method emmeans::emm_basis
emm_basis.mixspline <- function(object, trms, xlev, grid, # nolint: object_name_linter.
                                re.form = NA, vcov. = NULL, ...) { # nolint: object_name_linter.
  if (!is.null(vcov.)) {
    abort("`vcov.` is not available: the means of a fit depend on more effects than `coef()` has.")
  }
  methods <- intersect(...names(), c("mode", "lmer.df"))
  if (length(methods) > 0L) {
    abort(code(methods), " is for other packages' fits. To set the degrees of freedom, give `df`.")
  }
  # emmeans averages dates as numbers.
  for (name in intersect(names(grid), names(object$model))) {
    if (is.numeric(grid[[name]])) grid[[name]] <- like_variable(grid[[name]], object$model[[name]])
  }
  trend <- grid_trend(object, grid, re.form)
  if (length(trend$inputs) > 0L) object <- averaging_over(as_mixed_fit(object), trend$inputs)
  basis <- grid_basis(object, grid, re.form)
  if (length(trend$sites) > 0L) basis <- with_site_trends(basis, object, grid, trend, re.form)
  known <- !is.na(basis$values)
  query <- basis$query %||% grid_rows(object, frame_rows(basis$rows, which(known)), re.form)
  errors <- grid_errors(object, query)
  averaged <- c(trend$inputs, trend$positions)
  for (name in c("averaged", "inflation")) errors[[name]] <- from_first(errors[[name]])
  errors$slopes <- lapply(errors$slopes, from_first)
  list(
    X = basis$x, bhat = c(basis$values[[1L]], basis$values[-1L] - basis$values[[1L]]),
    V = errors$averaged,
    nbasis = if (all(known)) matrix(NA) else diag(length(known))[, !known, drop = FALSE],
    dffun = function(k, dfargs) dfargs$df(k), dfargs = list(df = combination_df(errors)),
    misc = c(
      link_labels(object), if (length(averaged) > 0L) list(avgd.over = averaged),
      if (has_shapes(object$design[["curves"]])) list(estHook = shaped_estimates(object, query))
    )
  )
}

combination_df <- function(errors) {
  errors <- errors[intersect(c("averaged", "inflation", "slopes", "most"), names(errors))]
  function(k) {
    at <- which(k != 0)
    interval_df(errors, errors$most, combination_form(k[at], at))
  }
}

# The covariance of the first row, and of each other less the first.
from_first <- function(spread) {
  if (is.matrix(spread)) {
    spread[-1L, ] <- spread[-1L, ] - rep(spread[1L, ], each = nrow(spread) - 1L)
    spread[, -1L] <- spread[, -1L] - spread[, 1L]
  }
  spread
}

# The `rows` whose mean `values` make the coefficients, and the matrix `x` that gives the grid's.
grid_basis <- function(fit, grid, re_form) {
  known <- !is.na(grid_means(fit, grid, re_form))
  if (!any(known)) {
    abort("The data determine none of the means in this reference grid.")
  }
  products <- lapply(mean_products(fit, re_form), label_inputs, design = fit$design)
  sets <- linked_sets(lapply(products, intersect, names(grid)))
  repeat {
    basis <- additive_basis(grid, sets, which.max(known))
    basis$values <- grid_means(fit, basis$rows, re_form)
    lost <- is.na(basis$values)
    if (!any(basis$x[known, lost] != 0)) {
      return(basis)
    }
    # Factors that are aliased, as nested ones are, have an estimate only if they change together.
    tied <- seq_along(sets) %in% basis$set[lost] | length(unique(basis$set[lost])) == 1L
    sets <- c(sets[!tied], list(unlist(sets[tied])))
  }
}

additive_basis <- function(grid, sets, first) {
  codes <- lapply(sets, function(set) combinations(grid[set]))
  others <- lapply(codes, function(code) which(!duplicated(code) & code != code[[first]]))
  set <- c(0L, rep(seq_along(sets), lengths(others)))
  rows <- frame_rows(grid, rep(first, length(set)))
  x <- matrix(rep(as.double(set == 0L), each = nrow(grid)), nrow(grid))
  for (i in seq_along(sets)) {
    source <- replace(rep(first, length(set)), set == i, others[[i]])
    rows[sets[[i]]] <- frame_rows(grid[sets[[i]]], source)
    x[, set == i] <- outer(codes[[i]], codes[[i]][others[[i]]], "==")
  }
  list(rows = rows, x = x, set = set)
}

grid_rows <- function(fit, grid, re_form) {
  rows <- query_rows(fit, grid, re_form = re_form)
  rows$offset <- NULL
  rows
}

grid_means <- function(fit, grid, re_form) {
  seen <- which(has_seen_levels(fit, grid))
  rows <- grid_rows(fit, frame_rows(grid, seen), re_form)
  means <- if (rows$nrows > 0L) posterior(fit, rows)$mean else numeric()
  replace(rep(NA_real_, nrow(grid)), seen[rows$complete], means)
}

# A combination of fixed factors that the data lack has no estimate.
has_seen_levels <- function(fit, grid) {
  seen <- rep(TRUE, nrow(grid))
  design <- fit$design
  products <- c(design$fixed, design$terms[included_terms(design, NA)])
  for (grouping in design$groupings[unique(unlist(lapply(products, `[[`, "group")))]) {
    inputs <- label_inputs(fit$design, grouping$labels)
    if (length(grouping$labels) > 1L && all(inputs %in% names(grid))) {
      grouping$closed <- FALSE
      codes <- grouping_codes(grouping, new_frame(fit, grid, grouping$labels))
      seen <- seen & codes <= length(grouping$cells)
    }
  }
  seen
}

#' @export
grid_errors.default <- function(fit, rows) {
  sources <- list(new_source(fit, rows))
  result <- pooled_posterior(sources, "covariance")
  result$averaged <- matrix(result$averaged, length(result$mean))
  c(result, list(most = most_df(sources)))
}
