#' Compare rival fits to the same data
#'
#' Ranks fits by an information criterion, and turns the differences into weights that sum to one.
#'
#' The restricted likelihoods of splines with penalties of different order are for different error
#' contrasts. So each spline is fitted again with the fixed effects of all the fits, which makes the
#' contrasts common. The `criterion` is minus twice that log-likelihood, plus two for each estimated
#' variance parameter. Fits may differ in basis, penalty, knots, random terms and residuals. A fit
#' that lacks a fixed effect which none of its curves or random terms could stand in for, such as
#' another variable, is also charged what AIC charges for leaving it out: the column `omitted`.
#'
#' Fits to many responses are compared column by column. The result then has a row for each fit to
#' each `response`, and weights that sum to one within a response.
#'
#' Differential equations are compared by AIC, from the profile likelihood of
#' [logLik.odespline()], which charges for each estimated rate, initial amount and variance.
#'
#' @param ... Fits to the same rows, or one list of them. Their names become labels.
#' @return A data frame of class `mixspline_comparison` with a row for each fit, in the order given.
#'   `model` is the label, `delta` the excess of the criterion over the best, and `weight` is
#'   proportional to `exp(-delta / 2)`. For splines there are also the fit's own `edf` and `sigma`,
#'   the number of variance `parameters` besides the residual variance, and the common `logLik`.
#'   For differential equations there are the rates,
#'   `paper_lambda` (Prvan and Osborne's, which is zero without forcing), the weighted `RSS`, `edf`,
#'   `logLik` and `AIC`. `plot()` draws the fits over the data.
#' @seealso [average_fits()]
#' @examples
#' compare_fits(
#'   linear = mixspline(accel ~ spl(times, order = 1), MASS::mcycle),
#'   cubic = mixspline(accel ~ spl(times), MASS::mcycle),
#'   pspline = mixspline(accel ~ pspl(times, diff = 3), MASS::mcycle)
#' )
#'
#' subject <- Indometh[Indometh$Subject == 3, ]
#' one <- odespline(conc ~ time, subject, reactions(ke = "blood ->"))
#' two <- update(one,
#'   system = reactions(ke = "blood ->", k12 = "blood -> tissue", k21 = "tissue -> blood"),
#'   observe = "blood", initial = c(tissue = 0)
#' )
#' comparison <- compare_fits(one, two)
#' comparison
#' plot(comparison)
#' @export
compare_fits <- function(...) {
  fits <- labelled_fits(list(...), as.list(substitute(list(...)))[-1L])
  check_same_data(fits)
  found <- comparison(fits)
  # A column for each response.
  criterion <- matrix(found$criterion, length(fits))
  best <- rep(do.call(pmin, asplit(criterion, 1L)), each = length(fits))
  delta <- ifelse(criterion == best, 0, criterion - best)
  weight <- exp(-delta / 2) / rep(colSums(exp(-delta / 2)), each = length(fits))
  table <- lapply(FUN = as.vector, c(
    if (is_many(fits[[1L]])) {
      list(response = rep(column_labels(fits[[1L]]$model), each = length(fits)))
    },
    list(model = rep(names(fits), ncol(criterion))), found$columns,
    list(delta = delta, weight = weight)
  ))
  names(table) <- rev(make.unique(rev(names(table))))
  structure(
    list2DF(table),
    fits = fits, heading = found$heading, class = c("mixspline_comparison", "data.frame")
  )
}

# For a named list of fits: the `criterion` of each, on the scale of AIC, a list of `columns` for
# the table, and a `heading` that names the criterion.
comparison <- function(fits) UseMethod("comparison", fits[[1L]])

#' @export
print.mixspline_comparison <- function(x, digits = 4L, ...) {
  check_dots_empty("print()", ...)
  check_digits(digits)
  writeLines(as.character(attr(x, "heading")))
  shown <- if ("response" %in% names(x)) min(nrow(x), 20L) else nrow(x)
  print_table(utils::head(x, shown), digits)
  if (shown < nrow(x)) cat("and", big_number(nrow(x) - shown), "more rows\n")
  invisible(x)
}
