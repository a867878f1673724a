#' Monotone, convex and concave curves
#'
#' `spl(x, shape = )` and `pspl(x, shape = )` make a curve `"increasing"`, `"decreasing"`,
#' `"convex"` or `"concave"`, or one of each kind. The shape holds at every `x`: between the data,
#' and beyond them. A curve may be flat or straight in places.
#'
#' @section What has the shape:
#' It is the mean as a function of `x`, with every other term in `x` but periodic ones. Under a
#' family it is on the scale of the link, and `spl(log(x), shape = "convex")` is convex in `log(x)`.
#'
#' | Formula, with `s` a shape | What has it |
#' | --- | --- |
#' | `g * spl(x, shape = s)`, `spl(x, by = g, shape = s)` | the whole curve of each level |
#' | `z * spl(x, shape = s)`, for a numeric `z` | the curve at every `z` within its range |
#' | `spl(x, by = z, shape = s)` | the coefficient of `z` |
#' | `spl(x, shape = s) + (spl(x) \| id)` | the population's curve |
#' | `spl(x, shape = s) + (spl(x, shape = s) \| id)` | that, and the whole curve of each subject |
#'
#' A periodic curve cannot have a shape, nor can the margin of a surface. Other terms that depend
#' on `x` must be linear in it, or curves from `spl()` and `pspl()`.
#'
#' @section The fit:
#' If the plain fit has the shape, it is the fit; `print()` says so. Otherwise the curve is the
#' best one that has it, and every variance is estimated again. `logLik()` then has that curve's
#' penalised sum of squares, so it is lower than the plain fit's, with as many parameters.
#'
#' Degrees of freedom and [hatvalues()] lose what the shape takes away: a flat curve has one. A
#' given `df`, and GCV, count them before that loss.
#'
#' With default knots, `spl()` doubles them until that changes the log-likelihood by under 0.02.
#' The time grows as the cube of the number of places at which the shape binds, which tells with
#' `order = 1` and with many groups. So a shape is limited to 200 curves, and to 5,000 knots over
#' all of them. Any number of subjects may vary about a common curve that has one.
#'
#' @section Intervals and tests:
#' Intervals and bands from [predict()][predict.mixspline()], plots, [curve_difference()] and
#' [curve_area()] are narrower where the shape tells something, as on a plateau. They come from a
#' fixed set of draws, and do not use R's random numbers. The confidence limits of a monotone curve
#' are monotone, and those of its slope have its sign; so too for the slope and the second
#' derivative of a convex curve.
#'
#' The standard errors of `se.fit`, [vcov()] and [summary()] give the shape no credit, and so err on
#' the large side. Those of emmeans are scaled to give the intervals above, at the 95% level, until
#' `regrid()` is called. But its limits are always symmetric. So it lacks the last step that makes
#' limits monotone, and a slope from `emtrends()` keeps its plain interval, which can cross zero.
#' `predict(deriv = 1)` cuts that interval at zero.
#'
#' `anova(shaped, plain)` tests the shape against the same model without it. The test is
#' conservative. For any other test, give both fits the same shape. [simulate()] keeps the fitted
#' curves outside bars even with `conditional = FALSE`.
#'
#' @examples
#' trees <- mixspline(circumference ~ Tree * spl(age, shape = "increasing"), Orange)
#' plot(trees)
#' plot(trees, deriv = 1)
#'
#' plain <- mixspline(medv ~ spl(lstat), MASS::Boston)
#' shaped <- mixspline(medv ~ spl(lstat, shape = c("decreasing", "convex")), MASS::Boston)
#' anova(shaped, plain)
#' @name shapes
NULL
