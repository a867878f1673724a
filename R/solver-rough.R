# The spread of a derivative that the process behind a spline does not have.

# The curves that stand for a process, of which the query takes a derivative that it lacks.
rough_curves <- function(design, rows) {
  unique(unlist(lapply(rows$pieces, function(piece) {
    index <- piece$moving_curves[1L]
    curve <- if (length(piece$moving_curves) > 0L) design$curves[[index]]
    process <- inherits(curve$term, c("spl_term", "lspl_term")) && !is_margin(curve) &&
      (is.null(curve$term$knots) || curve$spec$complete)
    if (process && 2L * length(piece$moving_curves) > curve$max_deriv) index
  })))
}

# Such a derivative is white noise or worse, whose variance grows without limit with the number of
# knots. So its spread is that of the same model on the knots that the fit can resolve.
resolved_posterior <- function(fit, rows, spread, mixture) {
  coarse <- fit
  rough <- rough_curves(fit$design, rows)
  for (index in rough) {
    curve <- fit$design$curves[[index]]
    label <- curve_arguments(fit$design)[[index]]
    x <- numeric_column(active_frame(fit$model), label)
    own_count <- length((curve$spec %||% curve_process(curve$term, x, label))$null_labels)
    curve$term$knots <- resolved_knots(fit, index, x)
    curve$spec <- curve_spec(curve$term, x, label)
    # In the outermost intervals the variance falls to the zero of a natural spline: a cubic's
    # halfway on average, and any other's almost at once.
    knots <- curve$spec$knots
    inner <- knots[-c(1L, length(knots))]
    if (curve$max_deriv <= 3L) inner <- knots[-1L] - diff(knots) / 2
    curve$term$trusted <- range(x, inner)
    if (length(curve$spec$null_labels) != own_count) {
      abort(
        "The operator of ", code(curve$label), " changes too fast over the range of the data for ",
        "this derivative to have a standard error.",
        class = "numerical"
      )
    }
    coarse$design$curves[[index]] <- curve
  }
  coarse <- as_mixed_fit(coarse)
  coarse$design$continued <- TRUE
  # These are plain splines, even where few x leave them a knot at each.
  for (index in rough) {
    coarse$design$curves[[index]]$spec$process <- NULL
    coarse$design$curves[[index]]$spec$complete <- FALSE
  }
  mixture <- as_mixed_mixture(fit, mixture)
  # The variance rises and falls from knot to knot, so it is averaged over one interval.
  shifted <- lapply(c(-3, -1, 1, 3) / 8, shifted_rows, rows, coarse$design$curves[rough])
  result <- mean_of_results(lapply(shifted, posterior, fit = coarse, spread, mixture))
  result$mean <- posterior(fit, rows)$mean
  result
}

# The rows, moved along each of the `curves` by this `share` of the nearby gap between its knots.
shifted_rows <- function(share, rows, curves) {
  for (curve in curves[!duplicated(vapply(curves, `[[`, 0, "variable"))]) {
    knots <- curve$spec$knots
    gaps <- diff(knots)
    gap <- stats::approxfun(knots, (c(gaps[[1L]], gaps) + c(gaps, rev(gaps)[[1L]])) / 2, rule = 2L)
    rows$pieces <- lapply(rows$pieces, function(piece) {
      x <- piece$variables[[curve$variable]]
      piece$variables[[curve$variable]] <- x + share * gap(x)
      piece
    })
  }
  rows
}

mean_of_results <- function(results) {
  first <- results[[1L]]
  if (!is.list(first)) {
    return(if (length(first) > 0L) Reduce(`+`, results) / length(results) else first)
  }
  first[] <- lapply(seq_along(first), function(i) mean_of_results(lapply(results, `[[`, i)))
  first
}

# Two for each degree of freedom of one copy of the curve. They go on beyond the data, since at
# the end knots a natural spline's higher derivatives are zero for certain. A random curve keeps
# its range, over which its unpenalised part is defined.
resolved_knots <- function(fit, index, x) {
  design <- fit$design
  curve <- design$curves[[index]]
  own <- terms_of_curve(design, index)
  count <- as.integer(max(12, curve$max_deriv + 1, round(2 * round(curve_edf(fit, index), 3L))))
  if (!is.null(curve$term$period) || design$terms[[own[[1L]]]]$random) {
    return(count)
  }
  values <- distinct_values(x)
  knots <- subset_knots(values, count, curve$label)
  if (is_adaptive(curve$term)) {
    # A curve resolves detail in proportion to this root of its local scale.
    term <- adapted_design(fit)$terms[[own[[1L]]]]
    reach <- cumsum(local_scales(term, curve, values)^(1 / curve$term$order))
    steps <- seq(reach[[1L]], reach[[length(reach)]], length.out = length(knots))
    knots <- stats::approx(reach, values, steps, ties = "ordered")$y
  }
  beyond <- mean_gap(knots) * seq_len(min(length(knots) %/% 2L, 100L))
  c(knots[[1L]] - rev(beyond), knots, knots[[length(knots)]] + beyond)
}

terms_of_curve <- function(design, index) {
  which(vapply(design$terms, function(term) isTRUE(term[["curve"]] == index), NA))
}

# The degrees of freedom of one copy of a curve, in the term that has most.
curve_edf <- function(fit, index) {
  design <- fit$design
  max(0, vapply(terms_of_curve(design, index), function(i) {
    group <- design$terms[[i]]$group
    edf <- fit$components$edf[which(component_terms(design) == i)]
    max(edf) * length(edf) / if (is.null(group)) 1L else length(design$groupings[[group]]$cells)
  }, 0))
}
