# `anova(shaped, plain)`: the test that curves have their shapes.

without_shapes <- function(fit) {
  for (i in seq_along(fit$design$curves)) fit$design$curves[[i]]$term$shape <- NULL
  fit
}

# Whether some curve has one shape in the first fit, and another or none in the second.
differ_in_shapes <- function(fits) {
  keys <- function(fit) vapply(fit$design$curves, curve_key, "")
  bare <- lapply(lapply(fits, without_shapes), keys)
  whole <- lapply(fits, keys)
  any(bare[[1L]] %in% bare[[2L]] & !(whole[[1L]] %in% whole[[2L]]))
}

curve_shape_test <- function(fits, spaces, nsim) {
  shaped <- vapply(fits, function(fit) has_shapes(fit$design$curves), NA)
  keys <- lapply(lapply(fits, without_shapes), variance_parameters)
  if (all(shaped) || !identical(keys[[1L]], keys[[2L]]) ||
    !is_same_space(spaces[[1L]], spaces[[2L]])) {
    abort(
      code(names(fits)[[1L]]), " and ", code(names(fits)[[2L]]), " give a curve different shapes. ",
      "To test a `shape`, compare its fit with the same model without any. To test something ",
      "else, give both fits the same `shape`.",
      class = "comparison"
    )
  }
  fits <- fits[order(!shaped)]
  plain <- as_mixed_fit(fits[[2L]])
  keys <- vapply(plain$design$curves, curve_key, "")
  bare <- without_shapes(fits[[1L]])$design$curves
  for (i in seq_along(bare)) {
    own <- match(curve_key(bare[[i]]), keys)
    plain$design$curves[[own]]$term$shape <- curve_shape(fits[[1L]]$design$curves[[i]])
    keys[[own]] <- ""
  }
  statistic <- 0
  p <- 1
  if (isTRUE(fits[[1L]]$design[["shaped"]])) {
    seed <- sample.int(2^45, 1L)
    found <- call_mixed(rust_shape_statistics, drawing_problem(plain), nsim %||% 999, seed)
    statistic <- found$statistic
    # The dispersion was estimated, which the draws take as known.
    df <- if (has_dispersion(plain)) max(stats::df.residual(plain), 1) else Inf
    sample <- found$sample / if (df < Inf) stats::rchisq(length(found$sample), df) / df else 1
    p <- (1 + sum(sample >= statistic)) / (1 + length(sample))
  }
  pair_table(fits, list(
    columns = list(Chisq = statistic, `Pr(>Chisq)` = p),
    method = "Test that the shape holds (least favourable null distribution)"
  ))
}
