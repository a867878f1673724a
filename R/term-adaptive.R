# Curves whose smoothness varies along x. The solver's shapes hold the waves of each such term.

# The number of waves in the logarithm of lambda, and of the parts that its quantiles cut x into.
wave_count <- 24L
quantile_parts <- 8L

# The most default knots of an adaptive P-spline: 35, doubled seven times.
max_adaptive_knots <- 4353

# For a curve term as the formula has it, or for a term of the design.
is_adaptive <- function(term) !is.null(.subset2(term, "adaptive"))

# NULL unless it is asked for, so that `adaptive = FALSE` gives the very term of the default.
check_adaptive <- function(adaptive, lambda) {
  if (!check_flag(adaptive, "adaptive")) {
    return(NULL)
  }
  if (is.numeric(lambda) && any(lambda %in% c(0, Inf))) {
    abort("With `lambda = ", lambda, "` there is no smoothness to vary. Leave out `adaptive`.")
  }
  TRUE
}

# The spec of a curve in `x`, with the `adaptation` that says what its waves are.
with_adaptation <- function(spec, term, x) {
  if (!is_adaptive(term)) {
    return(spec)
  }
  period <- term[["period"]]
  quantiles <- if (is.null(period)) {
    stats::quantile(distinct_values(x), 0:quantile_parts / quantile_parts, names = FALSE)
  } else {
    min(x) + c(0, period)
  }
  spec$adaptation <- list(
    quantiles = quantiles, periodic = !is.null(period), waves = wave_count,
    places = penalty_places(term, spec$knots, length(spec$root$lengths))
  )
  spec
}

# The x at which each of the `count` rows of a penalty acts: the middle of its interval, or of its
# differences.
penalty_places <- function(term, knots, count) {
  if (!inherits(term, "pspl_term")) {
    return(rep(knots[-1L] - diff(knots) / 2, each = count / (length(knots) - 1L)))
  }
  index <- seq_len(count) + (term$diff - term$degree + 1L) / 2
  if (!is.null(term$period)) index <- (index - 1) %% count + 1
  stats::approx(seq_along(knots), knots, index, rule = 2L)$y
}

# The design of a fit, in which each adaptive term has its `shapes`.
adapted_design <- function(fit) {
  design <- fit$design
  before <- 0L
  for (i in seq_along(design$terms)) {
    term <- design$terms[[i]]
    if (is_adaptive(term)) {
      own <- seq_len(design$curves[[term$curve]]$spec$adaptation$waves + 2L)
      design$terms[[i]]$shapes <- fit$solver$parameters$shapes[before + own]
      before <- before + length(own)
    }
    before <- before + is_surface_term(term) * length(term[["lambdas"]])
  }
  design
}

# What multiplies the standard deviation of a term of an `adapted_design()` at each `x`.
local_scales <- function(term, curve, x) {
  if (!is_adaptive(term)) {
    return(1)
  }
  from_rust(rust_local_scales(replace(curve$spec$adaptation, "places", list(NULL)), term$shapes, x))
}

# A sentence on each adaptive term.
smoothness_notes <- function(fit) {
  design <- adapted_design(fit)
  vapply(Filter(is_adaptive, design$terms), function(term) {
    curve <- design$curves[[term$curve]]
    ratio <- exp(2 * diff(range(log(local_scales(term, curve, curve$spec$knots)))))
    varies <- paste("varies by a factor of", format(ratio, digits = 2L))
    paste0("The local lambda of ", term$label, " ", if (ratio > 1) varies else "is constant", ".\n")
  }, "")
}
