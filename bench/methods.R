# The time of each method beside that of its fit, on clustered, tied and weighted data, and of
# each kind of curve beside that of pspl(). Times are the best of three: of fits in
# milliseconds, and of methods in fits.
#
#   Rscript bench/methods.R [rows]

library(mixspline)

rows <- as.numeric(c(commandArgs(trailingOnly = TRUE), 1e5)[[1]])
set.seed(1)
d <- data.frame(
  a = sample(c(rnorm(rows / 2, 0.3, 0.05), runif(rows / 2))), b = round(runif(rows), 3),
  g = gl(5, 1, rows), h = gl(100, 1, rows), id = gl(rows / 25, 25), t = 1:25, w = rexp(rows)
)
d$y <- sin(12 * d$a) + exp(d$b) + rnorm(rows / 25, sd = 0.3)[d$id] + rnorm(rows)

milliseconds <- function(call, ...) {
  min(vapply(1:3, function(repetition) {
    start <- Sys.time()
    call(d, ...)
    1e3 * as.numeric(Sys.time() - start, units = "secs")
  }, 0))
}

models <- list(
  spl = function(d) mixspline(y ~ spl(a), d, weights = d$w),
  order_3 = function(d) mixspline(y ~ g + spl(a, order = 3), d),
  pspl = function(d) mixspline(y ~ pspl(a), d),
  additive = function(d) mixspline(y ~ g * pspl(a) + spl(b), d),
  groups = function(d) mixspline(y ~ h + pspl(a, by = h), d),
  subjects = function(d) mixspline(y ~ pspl(a) + (a | id), d),
  ar1 = function(d) mixspline(y ~ pspl(a), d, residual = ar1(~ t | id))
)
methods <- list(
  predict = function(d, fit) predict(fit, d),
  se.fit = function(d, fit) predict(fit, d, se.fit = TRUE),
  interval = function(d, fit) predict(fit, d, interval = "confidence"),
  band = function(d, fit) predict(fit, d[1:200, ], interval = "simultaneous"),
  hatvalues = function(d, fit) hatvalues(fit),
  turning_points = function(d, fit) turning_points(fit, wrt = "a"),
  curve_area = function(d, fit) curve_area(fit, wrt = "a"),
  anova = function(d, fit) anova(fit),
  summary = function(d, fit) summary(fit),
  plot = function(d, fit) plot(fit),
  simulate = function(d, fit) simulate(fit),
  saveRDS = function(d, fit) saveRDS(fit, file.path(tempdir(), "fit.rds"), compress = FALSE)
)
pdf(NULL)
print(round(vapply(models, function(model) {
  own <- milliseconds(model)
  c(fit = own, vapply(methods, milliseconds, 0, fit = model(d)) / own)
}, numeric(length(methods) + 1)), 1))

knots <- seq(min(d$a), max(d$a), length.out = 100)
terms <- c(
  y ~ pspl(a, knots = 100), y ~ pspl(a, knots = 100, period = 1), y ~ tpspl(a, knots = 100),
  y ~ tpspl(a, 3, knots = 100), y ~ spl(a, knots = 100), y ~ spl(a, knots = 100, period = 1),
  y ~ genspl(a, bspline_basis(knots), derivative_penalty(2), natural())
)
times <- vapply(terms, function(term) milliseconds(function(d) mixspline(term, d)), 0)
writeLines(sprintf("%6.1f ms %5.2f  %s", times, times / times[[1]], vapply(terms, deparse1, "")))
