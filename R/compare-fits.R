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
comparison.odespline <- function(fits) {
  each <- function(measure) vapply(fits, measure, 0)
  rates <- unique(unlist(lapply(fits, function(fit) fit$system$rates)))
  columns <- lapply(stats::setNames(nm = rates), function(rate) {
    each(function(fit) fit$solver$rates[rate])
  })
  columns <- c(columns, list(
    paper_lambda = each(function(fit) 1 / fit$solver$lambda),
    RSS = each(function(fit) {
      sum(fit_residuals(fit, "response")^2 * (fit$model[["(weights)"]] %||% 1), na.rm = TRUE)
    }),
    edf = each(function(fit) fit$edf), logLik = each(function(fit) fit$loglik)
  ))
  aic <- each(function(fit) 2 * (fit$parameter_count - fit$loglik))
  list(
    criterion = aic, columns = c(columns, list(AIC = aic)),
    heading = "Differential equations compared by AIC, from the profile likelihood"
  )
}

# The fits, named by their arguments or else by short `expressions`.
labelled_fits <- function(fits, expressions) {
  if (length(fits) == 1L && is.list(fits[[1L]]) && !is.object(fits[[1L]])) {
    fits <- fits[[1L]]
    expressions <- vector("list", length(fits))
  }
  if (length(fits) == 0L) {
    abort("There are no fits to compare.")
  }
  labels <- names(fits) %||% character(length(fits))
  for (i in which(!nzchar(labels))) {
    labels[[i]] <- short_label(expressions[[i]]) %||% paste("fit", i)
  }
  names(fits) <- make.unique(labels, " ")
  checked <- function(fit, label) if (is_many(fit)) check_format(fit) else check_fit(fit, label)
  Map(checked, fits, names(fits))
}

short_label <- function(expression) {
  text <- if (is.language(expression)) deparse(expression, nlines = 2L)
  if (length(text) == 1L && nchar(text) <= 30L) text
}

check_same_data <- function(fits) {
  frames <- lapply(fits, function(fit) active_frame(fit$model))
  for (label in names(fits)) {
    if (is_many(fits[[label]]) && has_equations(fits[[label]])) {
      abort(code(label), " has many responses. Compare one at a time, as in `fits[[1]]`.")
    }
    if (inherits(fits[[label]], "odespline") != inherits(fits[[1L]], "odespline")) {
      abort("Differential equations can only be compared with each other, not with splines.")
    }
    difference <- data_difference(frames[[1L]], frames[[label]])
    if (!is.null(difference)) {
      abort(
        code(names(fits)[[1L]]), " and ", code(label), " were fitted to different data: ",
        difference, "."
      )
    }
  }
}

has_equations <- function(fits) inherits(fits$blocks[[1L]]$fit, "odespline")

data_difference <- function(a, b) {
  differ <- function(x, y) !identical(x, y) && any(as.vector(x) != as.vector(y), na.rm = TRUE)
  if (nrow(a) != nrow(b)) {
    return(paste("they have", nrow(a), "and", nrow(b), "observations"))
  }
  same_gaps <- NCOL(a[[1L]]) == NCOL(b[[1L]]) && all(is.na(a[[1L]]) == is.na(b[[1L]]))
  if (!same_gaps || differ(a[[1L]], b[[1L]])) {
    return("the responses differ")
  }
  if (differ(a[["(weights)"]] %||% 1, b[["(weights)"]] %||% 1)) {
    return("the weights differ")
  }
  shared <- intersect(names(a), names(b))
  changed <- shared[vapply(shared, function(label) differ(a[[label]], b[[label]]), NA)]
  if (length(changed) > 0L) paste(code(changed), "differs")
}

#' @export
print.mixspline_comparison <- function(x, digits = 4L, ...) {
  check_digits(digits)
  writeLines(as.character(attr(x, "heading")))
  shown <- if ("response" %in% names(x)) min(nrow(x), 20L) else nrow(x)
  print_table(utils::head(x, shown), digits)
  if (shown < nrow(x)) cat("and", big_number(nrow(x) - shown), "more rows\n")
  invisible(x)
}

#' @export
plot.mixspline_comparison <- function(x, ...) {
  fits <- attr(x, "fits")[x$model]
  if (length(fits) == 0L) {
    abort("This table has lost its fits. Plot the result of `compare_fits()` itself.")
  }
  if (is_many(fits[[1L]])) {
    abort("These fits have many responses. Plot the comparison of one, as in `fits[[1]]`.")
  }
  labels <- paste0(x$model, " (", formatC(x$weight, digits = 2L, format = "f"), ")")
  views <- lapply(fits, function(fit) {
    drawn <- if (inherits(fit, "odespline")) ode_views else fit_views
    drawn(fit, interval = "none")
  })
  axes <- Reduce(intersect, lapply(views, names))
  if (length(axes) == 0L) {
    abort("These fits have no curve in a common variable, so they cannot be drawn together.")
  }
  overlaid <- lapply(stats::setNames(nm = axes), function(axis) {
    overlay_views(lapply(views, `[[`, axis), labels)
  })
  draw_views(overlaid, ...)
}

# A colour for each view, over the points of the one with most curves. Those curves become panels.
overlay_views <- function(views, labels) {
  curves_in <- function(table) {
    keys <- table[intersect(c("panel", "group"), names(table))]
    if (length(keys) > 0L) interaction(keys, drop = TRUE, sep = ", ")
  }
  view <- views[[which.max(vapply(views, function(view) nlevels(curves_in(view$curve)), 0L))]]
  panels <- levels(curves_in(view$curve))
  placed <- function(table, columns) {
    own <- curves_in(table)
    if (is.null(panels)) {
      return(table[columns])
    }
    # A curve that is common to the panels appears in each.
    within <- function(panel) cbind(table[columns], panel = factor(panel, panels))
    if (is.null(own)) do.call(rbind, lapply(panels, within)) else within(own)
  }
  curves <- Map(function(view, label) {
    cbind(placed(view$curve, c("x", "fit")), group = factor(label, labels))
  }, views, labels)
  list(
    curve = do.call(rbind, unname(curves)),
    points = if (!is.null(view$points)) placed(view$points, c("x", "y")),
    xlab = view$xlab, ylab = view$ylab, log = view[["log"]], legend = "Fit (weight)"
  )
}
