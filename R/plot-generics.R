# What a kind of fit gives to be drawn. Like `plot()`, these dispatch on the class of the fit.

# The views of `plot()`, for those of its arguments that choose what to draw.
fit_views <- function(fit, ...) UseMethod("fit_views")

# The views of `lines()`.
line_views <- function(fit, terms, deriv, interval, level, by, at, xlim) UseMethod("line_views")

# The names of the arguments of `plot()`.
plot_arguments <- function(fit) UseMethod("plot_arguments")
