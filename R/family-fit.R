# How a family enters a solver's problem, and what it adds to the fit.
#
# A problem with a `family` is fitted by the Laplace likelihood. Its result has the `working` model
# at the estimates: Gaussian, with a response and weights of its own. The fit's posterior is that
# model's, so every other entry point of the core is given it in place of the family.

# The model with any `ar1()` as a latent process, whose nugget is the family's own noise.
family_model <- function(parsed, method) {
  if (method != "REML") {
    abort("GCV is for Gaussian responses. With a `family`, leave `method` as \"REML\".")
  }
  parsed <- with_level_dispersions(parsed)
  check_variance_family(parsed[["variance_function"]], parsed$family)
  if (!is.null(parsed$residual)) {
    parsed$residual[c("latent", "nugget")] <- list(TRUE, NULL)
  }
  parsed
}

# Gives a problem the response of the `frame`, under the family of the `design` if it has one.
with_family <- function(problem, design, frame) {
  family <- design[["family"]]
  if (is.null(family)) {
    return(problem)
  }
  problem[c("y", "weights", "dispersion", "family")] <- list(
    numeric_column(frame, design$response), row_weights(frame), NULL,
    c(family, list(
      offset = frame_offset(design, frame), copies = .subset2(frame, "(given weights)")
    ))
  )
  problem
}

# `fit` is a fit or a solver's result.
working_problem <- function(problem, fit) {
  working <- fit[["working"]]
  if (!is.null(working)) {
    problem[names(working)] <- working
    problem$family <- NULL
  }
  problem
}

# The parameters besides the fixed effects and the variances.
family_parameter_count <- function(family) {
  if (is.null(family)) {
    return(1L)
  }
  isTRUE(family_rules(family)$dispersed) + length(free_tail(family))
}

# The fit with its `fitted.values` moved to the scale of the response.
family_fit <- function(fit) {
  fit$linear.predictors <- fit$fitted.values
  fit$fitted.values <- inverse_link(fit, fit$fitted.values)
  fit$separated <- has_link(fit) && warns_of_separation(fit)
  if (!has_link(fit)) check_scale_of_ties(fit)
  fit
}

# Student's t takes rows that lie exactly on one curve for the data, and all others for outliers.
check_scale_of_ties <- function(fit) {
  errors <- active_values(fit, abs(family_residuals(fit, "pearson")))
  most <- stats::quantile(errors, 0.95, type = 1L)
  if (fit$sigma < 1e-9 * most && mean(errors < fit$sigma) > 0.5) {
    warn(
      "Most of ", code(fit$design$response), " lies exactly on one curve, so the scale of ",
      "`student_t()` is zero and every other row is an outlier. For counts write `poisson()`.",
      class = "ties"
    )
  }
}

# For `print()`. A curve takes such variation for detail, and its intervals are too narrow.
overdispersion_note <- function(fit) {
  if (!can_be_overdispersed(fit)) {
    return(NULL)
  }
  df <- stats::df.residual(fit)
  squares <- c(pearson_statistic(fit), stats::deviance(fit))
  curves <- which(component_terms(fit$design) %in% which(included_terms(fit$design, NA)))
  sign <- if (sum(fit$components$edf[curves]) > max(20, nobs(fit) / 4)) {
    "The curves are so rough that they may be following more noise than this family allows."
  } else if (df >= 5 && squares[[1L]] > 1.25 * df && min(squares) > stats::qchisq(0.999, df)) {
    ratio <- format(squares[[1L]] / df, digits = 2L)
    paste("The data vary", ratio, "times as much as this family allows.")
  }
  other <- if (is_binomial(fit$design$family)) "quasibinomial()" else "negative_binomial()"
  paste0(sign, " Consider `family = ", other, "`.\n", recycle0 = TRUE)
}

can_be_overdispersed <- function(fit) {
  !has_dispersion(fit) && is.null(c(fit$phi, family_rules(fit$design$family)$tail)) &&
    !(is_binomial(fit$design$family) && all(fit$model[[1L]] %in% 0:1))
}
