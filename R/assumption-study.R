# A fit as `rust_examine()` reads it: its whitened rows, and the alternatives of each test.

assumption_study <- function(fit) {
  design <- fit$design
  frame <- active_frame(fit$model)
  study <- design_rows(design, frame)[c("variables", "groups")]
  terms <- term_outlines(fit, study$variables)
  axes <- study_axes(design, terms)
  study <- with_serial_courses(study, design, terms, axes)
  # An interpolant leaves no residuals, which may be the work of correlated errors.
  is_noisy <- fit$sigma > 0
  study$variance <- if (is_noisy) variance_spreads(fit) else list()
  study$smoothness <- if (is_noisy) smoothness_courses(design, terms) else list()
  study$roughness <- if (is_noisy) roughness_courses(design, terms) else list()
  # A genotype has no slope across a field.
  on_grid <- those(study$independence, function(course) !is.null(course$across))
  axes <- axes[!(axes %in% lapply(on_grid, `[[`, "variable"))]
  study$subjects <- if (is_noisy) subject_courses(design, terms, axes) else list()

  courses <- c(study$independence, study$smoothness, study$roughness)
  wanted <- as.integer(unique(unlist(lapply(courses, `[[`, "curves"))))
  shifted <- if (is_whitened(design) && length(study$subjects) > 0L) axes else integer()
  rows <- whitened_rows(fit, wanted, shifted)
  study$curves <- replace(rep(list(numeric()), length(terms)), wanted, rows$curves)
  if (length(shifted) > 0L) study <- with_whitened_axes(study, shifted, rows)
  if (has_link(fit) && is.null(fit$phi)) rows[c("residuals", "roots")] <- pearson_rows(fit)
  c(with_mean_spread(study, fit), rows[c("residuals", "roots", "leverages")], study_law(fit, frame))
}

is_whitened <- function(design) isTRUE(design$residual$correlated) && !is_latent(design$residual)

# Whitening takes the line `a + b x` to `W1 (a + b Wx / W1)`, so subjects' lines are in `Wx / W1`.
with_whitened_axes <- function(study, axes, rows) {
  first <- length(study$variables)
  study$variables <- c(study$variables, Map(function(whitened, x) {
    ifelse(abs(rows$roots) > 1e-8 * max(rows$roots), whitened / rows$roots, x)
  }, rows$variables, study$variables[axes]))
  for (i in seq_along(study$subjects)) {
    study$subjects[[i]]$variable <- first + match(study$subjects[[i]]$variable, axes)
  }
  study
}

# The working model's weights may be observed ones, which depend on the residuals.
pearson_rows <- function(fit) {
  at <- family_rows(fit, fit$fitted.values, frame = fit$model)
  precision <- sqrt(at$weights / pmax(family_rules(fit$design$family)$variance(at), 1e-300))
  errors <- as.double(fit$model[[1L]]) - at$mean
  lapply(list(errors, link_of(fit)$slope(fit$linear.predictors)), function(values) {
    active_values(fit, values * precision)
  })
}

study_law <- function(fit, frame) {
  if (!has_family(fit)) {
    y <- if (is.null(fit$phi) && fit$sigma > 0) numeric_column(frame, fit$design$response)
    return(list(law = "gaussian", response = y))
  }
  if (!can_be_overdispersed(fit)) {
    return(list(law = "other"))
  }
  weights <- rep_len(frame[["(weights)"]] %||% 1, nrow(frame))
  trials <- if (is_binomial(fit$design$family)) as.double(frame[["(trials)"]] %||% weights)
  list(
    law = "counts", means = active_values(fit, fit$fitted.values), trials = trials,
    copies = weights / (trials %||% 1)
  )
}

# The residuals of counts change their shape with the mean, which would pass for a change of size.
has_free_variance <- function(fit) {
  family <- fit$design[["family"]]$family %||% "gaussian"
  is.null(fit$design$variance_group) && !has_variance_function(fit) &&
    family %in% c("gaussian", "student_t", "Gamma")
}

variance_spreads <- function(fit) {
  if (!has_free_variance(fit)) {
    return(list())
  }
  design <- fit$design
  spreads <- lapply(numeric_variables(design), function(index) {
    list(kind = "along", index = index, label = design$variables[[index]]$label)
  })
  for (index in seq_along(design$groupings)) {
    grouping <- design$groupings[[index]]
    if (grouping$closed && length(grouping$cells) <= min(max_variance_groups, fit$nobs / 4)) {
      spreads <- c(spreads, list(list(kind = "between", index = index, label = grouping$labels)))
    }
  }
  spreads
}

# A power of the mean can follow the variance only if that mean is positive and changes enough.
with_mean_spread <- function(study, fit) {
  if (fit$sigma == 0 || has_link(fit) || !has_free_variance(fit)) {
    return(study)
  }
  mean <- active_values(fit, fit$fitted.values)
  range <- rust_range(mean)
  if (range[[1L]] > 0 && range[[2L]] > 1.5 * range[[1L]]) {
    index <- length(study$variables) + 1L
    study$variables[[index]] <- mean
    study$variance <- c(study$variance, list(list(kind = "growing", index = index)))
  }
  study
}
