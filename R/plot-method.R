#' Plot a fit
#'
#' Draws the data, the fitted curve and its band, in a plot for each variable that has a curve. On
#' request it draws derivatives, or checks of the residuals. `lines()` adds curves to a plot.
#'
#' @details
#' Each curve is the whole mean, as [predict.mixspline()] gives it, in the units of the response.
#'
#' * **Other variables** are held at their medians, and other factors, such as blocks, are averaged
#'   over with equal weights, as a line above the plot says. The points are then partial residuals:
#'   the data, moved to those values.
#' * **Groups** get a curve each, over the range of their own data. From 9 to 24 groups get a panel
#'   each. More than 12 in one panel have no bands or legend.
#' * **Random effects** give a thin line for each subject, or for 500 of them, beside the
#'   population's curve. Name the grouping in `by` or `panels` to give subjects their own bands.
#' * **A surface** has a filled contour map with the data on it, blank far from those, and then
#'   slices along each variable, at the 10th, 50th and 90th percentiles of the other. A third
#'   variable gives the map panels.
#' * **A varying coefficient** has a further plot, of the coefficient itself.
#' * **A transformed variable**, as in `spl(log(x))`, is drawn against `x`, on a logarithmic axis
#'   in that case. Derivatives are with respect to the variable on the axis.
#' * **Extrapolation**, where `xlim` goes beyond the data, is dashed.
#' * **Over 10,000 points** are drawn as an image of their density.
#'
#' A model without curves is drawn against its numeric variables. If it has none, its residuals
#' are drawn.
#'
#' The checks use the `"normalized"` residuals of [mixspline-methods], which should look like
#' normal values of one variance. The line through them is a running mean. Their autocorrelation is
#' in the order of the `ar1()` times, or else of the first curve's variable, and within series,
#' subjects or groups. Its band lies about what the model expects, which is below zero where the
#' curves take up much of the noise.
#'
#' For a field trial, `"field"` maps the residuals and any trend, which is the part of the fit that
#' follows the position or whole rows and columns, about its mean. With a nugget it includes the
#' predicted process, and the residuals are what that leaves. `"variogram"` draws half the mean
#' squared difference of the residuals, against their distance in both directions and in each. The
#' field is the grid of `ar1(~ row + col)`, or else the variables of a surface or of two curves.
#'
#' @param x A fit.
#' @param which `"curves"`, or `"residuals"` for all the checks, or some of `"fitted"` and `"x"`
#'   (residuals against those), `"qq"` (normal quantiles) and `"acf"` (autocorrelation). Also
#'   `"surface"` for the maps alone, or those of the derivatives; `"field"`; `"variogram"`; and
#'   `"smoothness"` for the local `lambda` of adaptive curves. `"sd"` draws the standard deviation
#'   under a [variance function][variance-functions].
#' @param terms The variables to draw against: their names or positions, or curves such as
#'   `"spl(x)"`. By default, all that have a curve.
#' @param deriv The order of the derivative.
#' @param interval The band: `"confidence"`, `"simultaneous"`, `"prediction"` or `"none"`.
#' @param level Its coverage.
#' @param by The variables whose values get a curve each, as names or as `~ g`. A numeric one gets
#'   curves at its 10th, 50th and 90th percentiles. By default, the factors of the model that
#'   change the curve's shape, and in a model with one curve and few levels, those that shift it.
#' @param panels `TRUE` for a panel for each group or subject, `FALSE` for colours, or the names of
#'   the variables that make panels while the others make colours.
#' @param at A named list of values at which to hold variables. Several values get a curve each.
#' @param re.form `NA` leaves out the subjects' lines.
#' @param points Whether to draw the data.
#' @param xlim,log As for [plot.default()]. The curves are computed over `xlim`.
#' @param type Under a [family][families], `"link"` draws on that scale, without the data.
#' @param ... Graphical parameters. `col`, `lwd` and `lty` are for the curves and `pch` and `cex`
#'   for the points; all but `cex` may have a value for each group. `main`, `xlab` and `ylab` may
#'   have one for each plot. `legend` is `FALSE` or a position such as `"topleft"`. The rest go to
#'   [plot.default()].
#' @return Invisibly, a list with an element for each variable or check. Each has its labels and
#'   these data frames, with the factors `group` and `panel` where they apply:
#'
#' | Element | Columns |
#' | --- | --- |
#' | `curve` | `x`, `fit`, `lwr`, `upr`, `extrapolated` |
#' | `map` | `x`, `y`, `fit` |
#' | `points` | `x`, `y` |
#' | `subjects` | `x`, `fit`, `subject` |
#' @examples
#' fit <- mixspline(accel ~ spl(times), MASS::mcycle)
#' plot(fit, xlim = c(0, 65))
#' lines(update(fit, . ~ spl(times, df = 5)), col = "firebrick")
#' plot(fit, deriv = 1, interval = "simultaneous")
#' plot(fit, "residuals")
#'
#' chicks <- mixspline(weight ~ Diet * spl(Time) + (spl(Time) | Chick), ChickWeight)
#' plot(chicks, panels = TRUE)
#'
#' plot(mixspline(log(Ozone) ~ spl(Temp) + spl(Wind), airquality))
#'
#' hill <- data.frame(north = c(row(volcano)), east = c(col(volcano)), height = c(volcano))
#' plot(mixspline(height ~ pspl(north, knots = 15):pspl(east, knots = 10), hill), points = FALSE)
#' @export
plot.mixspline <- function(x, which = "curves", terms = NULL, deriv = 0, interval = "confidence",
                           level = 0.95, by = NULL, panels = NULL, at = NULL,
                           re.form = NULL, # nolint: object_name_linter.
                           points = TRUE, xlim = NULL, log = NULL, type = "response", ...) {
  views <- fit_views(
    x, which, terms, deriv, interval, level, by, panels, at, re.form, points, xlim, log, type
  )
  draw_views(views, xlim = xlim, ...)
}

#' @rdname plot.mixspline
#' @importFrom graphics lines
#' @export
lines.mixspline <- function(x, terms = 1, deriv = 0, interval = "none", level = 0.95, by = NULL,
                            at = NULL, xlim = NULL, ...) {
  views <- line_views(check_fit(x, "x"), terms, deriv, interval, level, by, at, xlim)
  if (!is.null(views[[1L]]$curve[["panel"]])) {
    abort("This fit needs several panels, so `lines()` cannot add it to one.")
  }
  draw_panel(views[[1L]], ..., legend = FALSE, add = TRUE)
  invisible(views[1L])
}

#' @export
fit_views.default <- function(fit, which = "curves", terms = NULL, ...) {
  check_fit(fit, "x")
  choices <- c("curves", "surface", "smoothness", "sd", "residuals", residual_checks, field_checks)
  if (length(which) == 0L) which <- NA
  which <- vapply(which, check_choice, "", "which", choices)
  kinds <- c(intersect(which, c("curves", "surface")), if ("curves" %in% which) "maps")
  views <- if (length(kinds) > 0L) curve_views(fit, terms, ..., kinds = kinds)
  if ("smoothness" %in% which) views <- c(views, smoothness_views(fit, terms))
  fields <- field_views(fit, intersect(which, field_checks))
  noise <- if ("sd" %in% which) sd_views(fit, terms, ...)
  if ("residuals" %in% which || "curves" %in% which && length(views) == 0L) which <- residual_checks
  c(views, noise, fields, residual_views(fit, intersect(which, residual_checks), terms))
}

#' @export
line_views.default <- function(fit, terms, deriv, interval, level, by, at, xlim) {
  curve_views(fit, terms, deriv, interval, level, by,
    panels = FALSE, at = at, re.form = NA, points = FALSE, xlim = xlim,
    log = if (graphics::par("xlog")) "x" else ""
  )
}

#' @export
plot_arguments.default <- function(fit) names(formals(plot.mixspline))
