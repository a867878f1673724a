# Coverage of 95% intervals, bands and turning points. docs/intervals.md has the results.
#
#   Rscript bench/simulate-bands.R [replicates]

library(mixspline)

replicates <- as.integer(c(commandArgs(TRUE), 500L)[[1L]])
set.seed(6L)

# The percentages of points and of whole curves that are covered, and of points with lambda
# taken as known. Then the median widths of the interval and the band, in hundredths.
coverage <- function(fit, truth, deriv = 0L, wrt = NULL) {
  inside <- function(band) band[, "lwr"] <= truth & truth <= band[, "upr"]
  pointwise <- predict(fit, deriv = deriv, wrt = wrt, interval = "confidence", se.fit = TRUE)
  plugged <- qt(0.975, max(pointwise$df, 1)) * pointwise$se.fit
  band <- predict(fit, deriv = deriv, wrt = wrt, interval = "simultaneous")
  100 * c(
    pointwise = mean(inside(pointwise$fit)), simultaneous = all(inside(band)),
    plug_in = mean(abs(pointwise$fit[, "fit"] - truth) <= plugged),
    width = width(pointwise$fit), band_width = width(band)
  )
}

width <- function(band) median(band[, "upr"] - band[, "lwr"])

report <- function(title, cells, one) {
  rows <- lapply(seq_len(nrow(cells)), function(i) {
    rowMeans(replicate(replicates, do.call(one, cells[i, , drop = FALSE])), na.rm = TRUE)
  })
  cat("\n", title, "\n", sep = "")
  print(cbind(cells, round(do.call(rbind, rows), 1L)), row.names = FALSE)
}

# Integrated Brownian motion and its slope at even x, scaled to have `df` when sigma is one.
prior_curve <- function(x, df) {
  lambda <- variance_components(smoothing_spline(x, sin(1e3 * x), df = df))$lambda[[1L]]
  gap <- x[[2L]] - x[[1L]]
  steps <- rnorm(length(x), sd = sqrt(gap))
  slope <- cumsum(steps)
  value <- cumsum(gap * (slope - steps / 2) + rnorm(length(x), sd = sqrt(gap^3 / 12)))
  list(value / sqrt(lambda), slope / sqrt(lambda))
}

formulas <- list(spl = y ~ spl(x), pspl = y ~ pspl(x))
cells <- function(...) expand.grid(..., stringsAsFactors = FALSE)

report(
  "Curves from the prior",
  rbind(
    cells(df = c(4, 7), n = c(30, 300), term = c("spl", "pspl"), deriv = 0L),
    cells(df = c(4, 7), n = c(30, 300), term = "spl", deriv = 1L)
  ),
  function(df, n, term, deriv) {
    x <- seq(0, 1, length.out = n)
    truth <- prior_curve(x, df)
    fit <- mixspline(formulas[[term]], list(x = x, y = truth[[1L]] + rnorm(n)))
    coverage(fit, truth[[deriv + 1L]], deriv)
  }
)

report("Two additive curves from the prior", cells(df = c(4, 7), n = 100), function(df, n) {
  x <- seq(0, 1, length.out = n)
  shuffle <- sample(n)
  truth <- prior_curve(x, df)[[1L]] + prior_curve(x, df)[[1L]][shuffle]
  data <- list(x = x, z = x[shuffle], y = truth + rnorm(n))
  coverage(mixspline(y ~ pspl(x, knots = 20) + pspl(z, knots = 20), data), truth)
})

report("A population, with random levels", cells(subjects = c(5, 15)), function(subjects) {
  x <- seq(0, 1, length.out = 10L)
  truth <- prior_curve(x, 4)[[1L]]
  data <- data.frame(x = x, id = gl(subjects, 10L))
  data$y <- truth + rnorm(subjects, sd = 2)[data$id] + rnorm(nrow(data))
  fit <- mixspline(y ~ spl(x) + (1 | id), data)
  band <- predict(fit, list(x = x), interval = "confidence", se.fit = TRUE, re.form = NA)
  100 * c(
    pointwise = mean(band$fit[, "lwr"] <= truth & truth <= band$fit[, "upr"]),
    plug_in = mean(abs(band$fit[, "fit"] - truth) <= qt(0.975, band$df) * band$se.fit),
    width = width(band$fit)
  )
})

fixed <- expression(
  line = x, sine = sin(2 * pi * x), cycles = sin(6 * pi * x),
  spike = sin(8 * x - 4) + 2 * exp(-256 * (x - 0.5)^2)
)
report(
  "Fixed curves, with sigma a tenth of their range",
  rbind(
    cells(curve = names(fixed), n = c(30, 300), deriv = 0L),
    cells(curve = c("sine", "spike"), n = 300, deriv = 1:2)
  ),
  function(curve, n, deriv) {
    x <- seq(0, 1, length.out = n)
    value <- eval(fixed[[curve]])
    truth <- eval(Reduce(function(f, i) D(f, "x"), seq_len(deriv), fixed[[curve]]))
    coverage(smoothing_spline(x, value + rnorm(n, sd = diff(range(value)) / 10)), truth, deriv)
  }
)

# The peak has a maximum at 0.4, and so has the slope of the growth curve. The others have none.
peaks <- expression(
  peak = exp(-12 * (x - 0.4)^2), growth = plogis(12 * (x - 0.4)), flat = 0 * x, line = x
)
report(
  "Turning points: how often one is sure, and how often its interval then covers",
  cbind(cells(curve = names(peaks), n = c(30, 300)), deriv = 0:1),
  function(curve, n, deriv) {
    x <- seq(0, 1, length.out = n)
    found <- turning_points(smoothing_spline(x, eval(peaks[[curve]]) + rnorm(n, sd = 0.1)), deriv)
    sure <- found[!is.na(found$lower), ]
    maxima <- sure[sure$type == "maximum", ]
    exists <- nrow(maxima) > 0L && curve %in% c("peak", "growth")
    100 * c(
      sure = nrow(sure) > 0L,
      covers = if (exists) any(maxima$lower <= 0.4 & 0.4 <= maxima$upper) else NA
    )
  }
)
