#' Residual structures
#'
#' Correlated errors and unequal variances, for the `residual` argument of [mixspline()].
#'
#' `ar1()` gives two rows of one series the correlation `phi^abs(lag)`. The rows may come in any
#' order, but two of one series cannot share a time. If the times lie on a regular grid, gaps
#' allowed, `phi` may be negative; otherwise it is between 0 and 1.
#'
#' | Time | Lags are |
#' | --- | --- |
#' | numbers | their differences |
#' | dates or date-times | days or months, whatever the clock changes or the lengths of months |
#' | a factor | counts of its levels, as in ASReml's `ar1()` |
#' | `~ 1` | counts of rows, including those dropped by `subset`, `na.action` or a weight of zero |
#'
#' `phi` is reported at the median lag, which the table of correlations names with its unit. A
#' negative one is reported at one step of the grid.
#'
#' @section Field trials:
#' `ar1(~ row + col)` is separable: the correlation of two plots is the product of one along the
#' rows and one along the columns. Plots may be missing and the outline may be ragged, up to ten
#' cells of the grid for each row of data. For scattered points use a surface: see [mixspline()].
#'
#' @section Nugget:
#' `nugget = TRUE` adds independent noise to the correlated process, and rows may then share a time
#' or a plot. [variance_components()] has the rows `ar1` and `nugget`, and `Residual` is their sum,
#' the square of `sigma()`. Fitted values leave the process out, as they do without a nugget.
#'
#' `weights` and every `lambda` refer to the nugget, unless that is estimated as zero. `variance =
#' ~ g` gives each level its own nugget and, if the levels are whole series, its own process
#' variance. A variance function multiplies both.
#'
#' @param form `~ time | id`, or `~ time` for one series. `~ 1 | id` takes the rows of each series
#'   as equally spaced, in the order of the data. `~ row + col` or `~ row + col | site` is a grid.
#' @param phi `~ g` for correlations of its own in each level of `g`, which must be constant within
#'   a series.
#' @param nugget Whether to add independent noise.
#' @param variance `~ g` for a residual variance in each level of `g`: at most 500, and no more than
#'   half the rows. `sigma()` and every `lambda` then refer to the first level. If the levels are
#'   values of a number in the model, such as time, prediction intervals at other values
#'   interpolate the log variance, and hold it constant beyond the ends. Under a [family][families]
#'   with a dispersion, each level has its own.
#'
#'   A formula with a curve, such as `~ spl(x)`, or [mean_power()], gives a
#'   [variance function][variance-functions].
#' @return A description of the structure.
#' @examples
#' fit <- mixspline(weight ~ Diet * spl(Time) + (1 | Rat), nlme::BodyWeight,
#'   residual = ar1(~ Time | Rat, variance = ~Diet)
#' )
#' variance_components(fit)
#' @export
ar1 <- function(form = ~1, variance = NULL, phi = NULL, nugget = FALSE) {
  side <- one_sided(form, "form", "`~ time | id`")
  series <- NULL
  if (head_of(side) == "|") {
    series <- expand_terms(side[[3L]])$expressions
    side <- side[[2L]]
  }
  directions <- ar1_directions(side)
  sets <- if (!is.null(phi)) expand_terms(one_sided(phi, "phi", "`~ site`"))$expressions
  structure <- independent(variance)
  structure$correlated <- TRUE
  structure$series <- names(series)
  structure$sets <- if (length(sets) > 0L) names(sets)
  structure[c("time", "across")[seq_along(directions)]] <- names(directions)
  if (check_flag(nugget, "nugget")) structure[c("nugget", "latent")] <- TRUE
  used <- c(series, sets, directions)
  structure$expressions[names(used)] <- used
  structure
}

# The expressions of the time, or of the two directions of a grid, named by their labels.
ar1_directions <- function(side) {
  if (identical(side, 1)) {
    return(list())
  }
  is_sum <- function(expr) head_of(expr) == "+" && length(expr) == 3L
  parts <- if (is_sum(side)) as.list(side)[-1L] else list(side)
  # `~ day + 1` is one time.
  if (any(vapply(parts, is.numeric, NA))) parts <- list(side)
  names(parts) <- vapply(parts, label_of, "")
  is_crossed <- head_of(side) %in% c(":", "*") && all(vapply(as.list(side)[-1L], is.language, NA))
  if (any(is_crossed, is_sum(parts[[1L]]) & length(parts) > 1L, duplicated(parts))) {
    abort(
      "`ar1()` takes one time or two different directions, as in `ar1(~ row + col)`, but it has ",
      code(label_of(side)), ". A time that is computed goes inside `I()`."
    )
  }
  parts
}

#' @rdname ar1
#' @export
independent <- function(variance = NULL) {
  groups <- list()
  power <- if (inherits(variance, "mixspline_mean_power")) variance
  side <- if (!is.null(variance) && is.null(power)) {
    one_sided(variance, "variance", "`~ g` or `~ spl(x)`, or else `mean_power()`")
  }
  if (!is.null(side) && !calls_curve(side)) {
    groups <- expand_terms(if (head_of(side) == "|") side[[3L]] else side)$expressions
  }
  residual <- list(correlated = FALSE, variance = names(groups), expressions = groups)
  residual$mean_power <- power
  if (calls_curve(side)) residual$curve <- with_own_constants(variance)
  structure(residual, class = "mixspline_residual")
}

# A formula whose environment has only what its curves' arguments read, such as `k` in `knots = k`.
with_own_constants <- function(formula) {
  curves <- all_curves(parse_side(formula[[2L]]))
  settings <- lapply(curves, function(curve) as.list(curve$call)[-1L])
  code <- as.call(c(quote(list), unlist(settings, recursive = FALSE)))
  environment(formula) <- trimmed_environment(code, environment(formula) %||% baseenv())
  formula
}

one_sided <- function(formula, name, example) {
  if (!inherits(formula, "formula") || length(formula) != 2L) {
    abort(code(name), " must be a one-sided formula, such as ", example, ".")
  }
  formula[[2L]]
}

# What the solvers are to model, without any variance function. NULL stands for independent errors
# of one variance.
check_residual <- function(residual) {
  if (!is.null(residual) && !inherits(residual, "mixspline_residual")) {
    abort(
      "`residual` must come from `ar1()` or `independent()`, as in `ar1(~ time)`, ",
      "`independent(~ spl(x))` or `independent(mean_power())`."
    )
  }
  residual[c("mean_power", "curve")] <- NULL
  if (isTRUE(residual$correlated) || length(residual$variance) > 0L) residual
}

# A variance needs rows to estimate it from.
variance_grouping <- function(builder, labels) {
  index <- grouping_index(builder, labels)
  count <- length(builder$groupings[[index]]$cells)
  nrows <- NROW(builder$frame[[1L]])
  if (2L * count > nrows) {
    abort(
      code(paste(labels, collapse = ":")), " has ", count, " levels in ", nrows, " rows, too many ",
      "for a residual variance each. For a number, write a curve such as `variance = ~ spl(x)`."
    )
  }
  index
}

# The residual variance of each row of `frame`, given those of the fit's levels.
level_variances <- function(fit, frame, variances,
                            grouping = fit$design$groupings[[fit$design$variance_group]]) {
  grouping$closed <- FALSE
  result <- variances[grouping_codes(grouping, frame)]
  unseen <- which(is.na(result))
  along <- if (length(unseen) > 0L) Find(function(label) is_scale(fit, label), grouping$labels)
  if (!is.null(along)) {
    result[unseen] <- interpolated_variances(grouping, along, variances, frame_rows(frame, unseen))
  }
  # A row of weight zero has an infinite variance whatever its level.
  result[is.na(result) & (frame[["(weights)"]] %||% 1) == 0] <- variances[[1L]]
  if (anyNA(result)) refuse_unknown_level(frame, grouping$labels, which(is.na(result))[[1L]])
  result
}

# Whether the levels of a label are values of a variable that the model also reads as a number.
is_scale <- function(fit, label) {
  design <- fit$design
  numbers <- c(
    design$residual[["time"]], design$residual[["across"]],
    vapply(design$variables, `[[`, "", "label")
  )
  any(label_inputs(design, label) %in% label_inputs(design, numbers)) &&
    !is.null(attr(levels(as_groups(fit$model[[label]], label)), "keys"))
}

# Log variances are linear between the fit's values of `along`, and constant beyond them.
interpolated_variances <- function(grouping, along, variances, frame) {
  at <- match(along, grouping$labels)
  cells <- cell_codes(grouping)
  known <- level_numbers(grouping$values[[at]])[cells[, at]]
  new <- as_groups(frame[[along]], along)
  wanted <- level_numbers(levels(new))[new]
  stratum <- function(codes) {
    cell_keys(replace(codes, at, list(numeric(length(codes[[1L]])))), grouping)
  }
  strata <- stratum(asplit(cells, 2L))
  asked <- stratum(Map(match_levels, unclass(frame)[grouping$labels], grouping$values))
  logs <- log(pmax(variances, .Machine$double.xmin))
  result <- rep(NA_real_, nrow(frame))
  for (rows in split(seq_along(asked), asked)) {
    own <- which(strata == asked[[rows[[1L]]]] & !is.na(known))
    if (length(own) < 2L) next
    result[rows] <- stats::approx(known[own], logs[own], wanted[rows], rule = 2L)$y
  }
  exp(result)
}
