# The local `lambda` of adaptive curves, as views: see R/plot-views.R.

smoothness_views <- function(fit, terms) {
  design <- adapted_design(fit)
  free <- with_free_columns(fit)
  axes <- chosen_axes(free, terms, axis_variables(free), model_inputs(free$design))
  adaptive <- which(vapply(design$terms, function(term) {
    is_adaptive(term) &&
      any(label_inputs(free$design, curve_arguments(design)[[term$curve]]) %in% axes)
  }, NA))
  if (length(adaptive) == 0L) {
    abort("The smoothness of those curves is constant. Write `spl(x, adaptive = TRUE)` to vary it.")
  }
  views <- lapply(adaptive, function(index) {
    term <- design$terms[[index]]
    label <- curve_arguments(design)[[term$curve]]
    values <- active_frame(fit$model)[[label]]
    x <- numeric_column(active_frame(fit$model), label)
    x <- sort(c(seq(min(x), max(x), length.out = 200L), stats::quantile(x, 1:99 / 100)))
    lambdas <- fit$components$lambda[which(component_terms(design) == index)]
    relative <- local_scales(term, design$curves[[term$curve]], x)^-2
    mean <- if (length(lambdas) == 1L) paste(", mean", format(lambdas, digits = 3L))
    list(
      curve = data.frame(x = like_variable(unname(x), values), fit = relative),
      xlab = label, ylab = "Local lambda over its mean", reference = 1, log = "y",
      note = paste0(term$label, mean)
    )
  })
  stats::setNames(views, paste0("smoothness:", vapply(design$terms[adaptive], `[[`, "", "label")))
}
