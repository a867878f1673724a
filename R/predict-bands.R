# Intervals and simultaneous bands, for one fit or a weighted average of several. Every interval of
# a curve or a mean comes from here.
#
# A source is a fit with its query, its weight and its mixture of variance parameters.

new_source <- function(fit, rows, weight = 1, mixture = query_mixture(fit, rows)) {
  list(fit = fit, rows = rows, weight = weight, mixture = mixture)
}

# The same fit, for a caller that makes many queries and should find each mixture once.
keeping_mixtures <- function(fit) replace(fit, "mixtures", list(new.env(parent = emptyenv())))

query_mixture <- function(fit, rows, observed = FALSE) {
  kept <- fit[["mixtures"]] %||% new.env(parent = emptyenv())
  key <- toString(c(observed, rows[["terms"]]))
  if (is.null(kept[[key]])) kept[[key]] <- list(smoothing_mixture(fit, rows[["terms"]], observed))
  kept[[key]][[1L]]
}

# Where an estimated correlation has run to one, the variance of the errors is wherever the search
# stopped, and so is a standard error given the estimates.
has_limiting_correlation <- function(fit) {
  size <- abs(as.double(fit$phi$estimate))
  error <- fit$phi$std.error
  # Rounding decides whether an information of zero gives a huge standard error or none.
  any(size > 0.999, error > 1, is.na(error) & size > 0.9, na.rm = TRUE)
}

# The `mean` and spread of the sources together, the `averaged` spread that intervals use, and each
# source's residual variances `sigma2`. `inflation` and `slopes` are as `posterior()` gives them.
pooled_posterior <- function(sources, spread) {
  members <- lapply(sources, source_posterior, spread)
  if (length(members) == 1L) {
    return(members[[1L]])
  }
  weights <- lapply(sources, `[[`, "weight")
  total <- function(name) {
    Reduce(`+`, Map(function(member, weight) weight * (member[[name]] %||% 0), members, weights))
  }
  result <- lapply(stats::setNames(nm = c("mean", "dispersion", "inflation")), total)
  result$sigma2 <- do.call(c, lapply(members, `[[`, "sigma2"))
  result$slopes <- do.call(c, Map(members, weights, f = function(member, weight) {
    lapply(member$slopes, `*`, sqrt(weight))
  }))
  for (name in if (spread != "none") c(spread, "averaged")) {
    result[[name]] <- mixture_spread(members, weights, result$mean, name)
  }
  result
}

source_posterior <- function(source, spread) {
  result <- posterior(source$fit, source$rows, spread, source$mixture)
  averaged <- result$averaged %||% result[[spread]]
  # The weight of the centre is negative in a mixture over several parameters.
  if (spread == "variance") {
    failed <- which(averaged <= 0)
    averaged[failed] <- result$variance[failed]
  } else if (spread == "covariance" && any(diag(averaged) < 0, na.rm = TRUE)) {
    averaged <- result$covariance
  }
  result$averaged <- if (is.null(result$inflation)) averaged else averaged + result$inflation
  if (spread != "none" && has_limiting_correlation(source$fit)) result[[spread]] <- averaged
  result$dispersion <- variance_dispersion(result, source$mixture$weights)
  result$sigma2 <- list(if (!is.null(source$mixture$weights)) result$sigma2)
  result
}

# The squared coefficient of variation of a typical row's variance over the mixture.
variance_dispersion <- function(result, weights) {
  if (length(result$diagonals) == 0L) {
    return(0)
  }
  ratios <- matrix(result$diagonals, ncol = length(weights)) / diag(result$averaged)
  each <- ratios^2 %*% weights - (ratios %*% weights)^2
  max(mean(each[is.finite(each)]), 0, na.rm = TRUE)
}

# The most degrees of freedom of Student's t. Near interpolation no residual ones are left, but the
# variances still rest on all the error contrasts. Kenward and Roger's need no other limit.
most_df <- function(sources) {
  sum(vapply(sources, function(source) {
    fit <- source$fit
    df <- if (isTRUE(source$mixture$fixed_only)) fit$nobs - fit$rank else stats::df.residual(fit)
    if (!is.null(source$mixture$weights) || df < 1) df <- max(df, (fit$nobs - fit$rank) / 2, 1)
    if (has_dispersion(fit)) source$weight * min(df, typical_variance_df(fit)) else Inf
  }, 0))
}

# Satterthwaite's degrees of freedom of each row, if the `result` has error strata. `form` takes the
# variances that are meant from a spread.
interval_df <- function(result, most, form = identity) {
  if (length(result$slopes) == 0L) {
    return(most)
  }
  uncertainty <- 0
  for (slope in result$slopes) uncertainty <- uncertainty + form(slope)^2
  df <- 2 * (form(result$averaged) - form(result$inflation))^2 / uncertainty
  df[!(df < most) | is.na(df)] <- most
  df[df < 1] <- 1
  df
}

# The `form` for one combination of the rows `at`. A spread that is zero throughout may be a number.
combination_form <- function(weights, at) {
  products <- tcrossprod(weights)
  function(spread) if (is.matrix(spread)) sum(products * spread[at, at]) else 0
}

# The matrix of `fit`, `lwr` and `upr`.
with_limits <- function(result, sources, interval, level) {
  critical <- critical_value(sources, result, interval, level)
  width <- critical * sqrt(result$averaged)
  if (any_shapes(sources) && length(width) > 0L) {
    width <- width * shape_shares(sources, level, band_stretch(critical, sources, result, level))
  }
  cbind(fit = result$mean, lwr = result$mean - width, upr = result$mean + width)
}

# How many times the root of `result$averaged` the interval of each row reaches to each side.
critical_value <- function(sources, result, interval, level) {
  df <- interval_df(result, most_df(sources))
  if (!is.null(result[["noise_error"]])) df <- pmin(df, noise_df(result))
  pointwise <- for_each_df(df, function(df) stats::qt((1 + level) / 2, df))
  usable <- if (interval == "simultaneous") which(result$averaged > 0)
  if (length(usable) < 2L) {
    return(pointwise)
  }
  coordinates <- unlist(recursive = FALSE, lapply(sources, function(source) {
    row_coordinates(source$fit, source$rows)
  }))
  chain <- row_chain(coordinates, usable, max(vapply(sources, function(source) source$fit$edf, 0)))
  if (length(chain) < 2L) {
    return(pointwise)
  }
  links <- chain_links(sources, chain)
  # A variance that is itself uncertain makes heavier tails, which matter this far out. They are
  # those of the t with the same kurtosis.
  heaviness <- links$dispersion / (4 * links$dispersion + 2)
  critical <- for_each_df(df, function(df) {
    hunter_bound(links$angles, length(chain), 1 / (1 / df + heaviness), level)
  })
  pmax(critical * sqrt(1 - 2 * heaviness), pointwise)
}

# A `quantile` at each of `df`. Its logarithm is nearly straight in `1 / df`, so for many it is
# interpolated, to seven digits.
for_each_df <- function(df, quantile, most = 33L) {
  distinct <- unique(signif(df, 10L))
  if (length(distinct) <= most) {
    return(vapply(distinct, quantile, 0)[match(signif(df, 10L), distinct)])
  }
  ends <- 1 / range(df)
  at <- mean(ends) + diff(ends) / 2 * cospi(seq(0, 1, length.out = most))
  exp(stats::splinefun(at, log(vapply(1 / at, quantile, 0)))(1 / df))
}

# Hunter's (1976) bound for a chain of `count` t variables: the band fails at the first, or between
# two neighbours. That has the chance 4 T(c, tan(angle / 2)), with Owen's T by the midpoint rule.
hunter_bound <- function(angles, count, df, level) {
  df <- min(df, 1e8)
  secants <- 1 / cos(outer(angles / 2, (1:6 - 0.5) / 6))^2
  excess <- function(critical) {
    crossings <- mean(angles * (1 + critical^2 * secants / df)^(-df / 2)) / pi
    log((2 * stats::pt(-critical, df) + (count - 1) * crossings) / (1 - level))
  }
  ends <- stats::qt((1 - level) / c(2, 2 * count), df, lower.tail = FALSE) * c(0.99, 1.1)
  stats::uniroot(excess, ends, extendInt = "downX", tol = 1e-9)$root
}

# The most rows whose covariance a band asks for.
max_band_rows <- 300L

# The distinct `usable` rows, in an order that makes neighbours alike. `coordinates` are integers
# for groups and doubles for variables.
row_chain <- function(coordinates, usable, edf) {
  coordinates <- Filter(function(column) min(column) < max(column), coordinates)
  coordinates <- lapply(unique(coordinates), `[`, usable)
  grouping <- vapply(coordinates, is.integer, NA)
  sorted <- do.call(order, c(coordinates[order(!grouping)], list(usable, method = "radix")))
  changes <- function(columns, rows) {
    differs <- lapply(columns, function(column) {
      column <- column[rows]
      column[-1L] != column[-length(column)]
    })
    c(TRUE, Reduce(`|`, differs, logical(length(rows) - 1L)))
  }
  sorted <- sorted[changes(coordinates, sorted)]
  if (sum(!grouping) == 1L && length(sorted) > max_band_rows) {
    # A hundred rows for each degree of freedom resolve a smooth curve. For a rough one, such as
    # the slope of a cubic spline, the bound at this spacing matches Pickands' for the whole curve.
    starts <- changes(coordinates[grouping], sorted)
    bins <- 100 * max(edf / sum(starts), 3)
    x <- coordinates[!grouping][[1L]][sorted]
    even <- floor(bins * (x - min(x)) / (max(x) - min(x)))
    ranked <- floor(0.25 * bins * sum(starts) * seq_along(x) / length(x))
    sorted <- sorted[starts | c(starts[-1L], TRUE) | changes(list(even, ranked), seq_along(x))]
  }
  usable[sorted]
}

# The `angles`, whose cosines are the correlations of neighbours: all of them, or an even sample.
chain_links <- function(sources, chain) {
  links <- seq_len(length(chain) - 1L)
  if (length(chain) > max_band_rows) {
    golden <- (seq_len(max_band_rows / 2L) * (sqrt(5) - 1) / 2) %% 1
    links <- ceiling(length(links) * golden)
  }
  places <- unique(c(links, links + 1L))
  sources <- lapply(sources, function(source) {
    source$rows <- select_rows(source$fit, source$rows, chain[places])
    source
  })
  result <- pooled_posterior(sources, "covariance")
  covariance <- result$averaged
  sd <- sqrt(pmax(diag(covariance), 0))
  ends <- cbind(match(links, places), match(links + 1L, places))
  correlation <- covariance[ends] / (sd[ends[, 1L]] * sd[ends[, 2L]])
  list(angles = acos(pmin(abs(correlation), 1, na.rm = TRUE)), dispersion = result$dispersion)
}
