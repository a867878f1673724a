#' Counts, proportions, skewed and heavy-tailed responses
#'
#' The `family` of [mixspline()] is an object, a function or a name, as for [glm()].
#'
#' | Family | Response | Variance |
#' | --- | --- | --- |
#' | `binomial()` | see below; the logit, probit or cloglog link | `mu (1 - mu) / trials` |
#' | `poisson()` | counts; an exposure goes in `offset(log(time))` | `mu` |
#' | `negative_binomial()` | counts that vary more than that | `mu + mu^2 / theta` |
#' | `Gamma(link = "log")` | positive numbers | `sigma^2 mu^2` |
#' | `gaussian(link = "log")` | numbers about a positive mean | `sigma^2` |
#' | `quasibinomial()`, `quasipoisson()` | those, or fractions | `sigma^2` times theirs |
#' | `student_t()` | numbers with outliers, which do not move the fit | the scale is `sigma` |
#'
#' A binomial response is 0 and 1, logical, a factor whose first level is failure,
#' `cbind(successes, failures)`, or proportions with their trials as `weights`.
#'
#' @section Estimates:
#' Variances, `theta`, `df` and `sigma` maximise the Laplace approximation to the likelihood with
#' the fixed effects integrated out, which `logLik()` gives. Its determinant has the observed
#' weights, as in glmmTMB with `REML = TRUE`. Where those can be negative it differs: `student_t()`
#' takes the expected ones, and `gaussian(link = "log")` a small positive one for a response of
#' about twice its mean or more. The quasi families have no likelihood, and their `sigma` is
#' Pearson's. As with Gaussian errors, very precise data can make that zero, and the curve then
#' passes through them. `summary()` and `confint()` give the uncertainty of `theta` and `df`.
#'
#' Expected weights overstate the likelihood of `student_t()` by a known amount, which depends on
#' `df`, for each squared leverage. That is taken off, with the leverages held as `df` is estimated,
#' so that many small groups do not pass for heavy tails.
#'
#' Standard errors, leverages and degrees of freedom have the expected weights and, where there is a
#' dispersion, Pearson's estimate of it, as in `glm()`. `weights` are precisions where there is a
#' dispersion, and otherwise repeat a row.
#'
#' @section Scales:
#' `fitted()`, plots and `geom_smooth()` are on the scale of the response. [predict.mixspline()],
#' [curve_difference()] and [turning_points()] are on that of the link unless `type = "response"`.
#' Intervals for the mean are made on the scale of the link, and so stay in range. A prediction
#' interval has the quantiles of the family, mixed over the uncertainty of the mean. For a
#' proportion its trials are the `weights` of `predict()`, or those in `newdata`, or else the fit's
#' median.
#'
#' @section Correlation:
#' `residual = ar1()` is a latent process on the scale of the link, and the family's own noise is
#' its nugget. As with Gaussian errors, fitted values and predictions leave it out. Prediction
#' intervals and `simulate()` include it, and quantile residuals take one draw of it. The process
#' could take all the noise of a quasi family and follow each zero. So if there are zeros, `sigma^2`
#' is at least the smallest other response, which for most counts is the one of `poisson()`. Beside
#' a process `student_t()` sets gross outliers aside, but its `df` says little about mild tails.
#'
#' @section Separation:
#' A group of all zeros, or a term that tells successes from failures without error, has no finite
#' estimate. The fit stops where the chance of those rows is within about 1e-10 of certainty, and
#' gives a warning of class `mixspline_warning_separation` that names the term. Predictions for the
#' other rows are as they would be without those, but the log-likelihood is arbitrary. A curve could
#' always follow two or three events with a spike at each; there a smooth maximum is preferred.
#'
#' @param theta The size of the negative binomial, or `NULL` to estimate it. `Inf` is Poisson.
#' @param df The degrees of freedom, at least 1, or `NULL` to estimate them between 2 and `Inf`.
#' @param object A fit.
#' @param ... Must be empty.
#' @return A family. That of a fit holds its `theta` or `df`.
#' @name families
#' @examples
#' inventions <- data.frame(year = 1860:1959, count = as.vector(discoveries))
#' fit <- mixspline(count ~ spl(year), inventions, family = negative_binomial())
#' family(fit)$theta
#' predict(fit, data.frame(year = 1900), type = "response", interval = "confidence")
#'
#' mixspline(cbind(Menarche, Total - Menarche) ~ spl(Age), MASS::menarche, family = binomial)
#' mixspline(dist ~ spl(speed), cars, family = student_t())
NULL

#' @rdname families
#' @export
negative_binomial <- function(theta = NULL) {
  if (!is.null(theta)) theta <- check_number(theta, "theta", min = 1e-6, finite = FALSE)
  family_object(list(family = "negative_binomial", link = "log", theta = theta))
}

#' @rdname families
#' @export
student_t <- function(df = NULL) {
  if (!is.null(df)) df <- check_number(df, "df", min = 1, finite = FALSE)
  family_object(list(family = "student_t", link = "identity", df = df))
}

#' @rdname families
#' @importFrom stats family
#' @export
family.mixspline <- function(object, ...) {
  check_dots_empty("family()", ...)
  if (!is_many(object)) {
    return(family_object(fitted_family(check_fit(object, "object"))))
  }
  family <- first_block(check_format(object))$design$family
  name <- family_rules(family)$tail
  if (!is.null(name)) {
    each <- function(fit) if (is.null(fit)) NA else fitted_family(fit)[[name]]
    family[[name]] <- vapply(as.list(object), each, 0)
  }
  family_object(family)
}

# A fit holds its family as plain data in `design$family`: the `family`, the `link`, and `theta` or
# `df` if that is given. The Gaussian family with the identity link is NULL.
has_family <- function(fit) !is.null(.subset2(fit, "design")[["family"]])

is_quasi <- function(fit) has_family(fit) && startsWith(fit$design$family$family, "quasi")

has_dispersion <- function(fit) !has_family(fit) || family_rules(fit$design$family)$dispersed

# With the estimate of its `theta` or `df`.
fitted_family <- function(fit) {
  family <- fit$design$family
  name <- family_rules(family)$tail
  if (!is.null(name)) family[[name]] <- family[[name]] %||% (1 / fit$tail)
  family
}

family_object <- function(family) {
  family <- family %||% list(family = "gaussian", link = "identity")
  if (is.null(family_rules(family)$tail)) {
    return(do.call(getExportedValue("stats", family$family), list(link = family$link)))
  }
  link <- stats::make.link(family$link)[c("linkfun", "linkinv", "mu.eta", "valideta")]
  structure(c(unclass(family), link), class = "family")
}

# The object that a name or a function stands for.
given_family <- function(family, env) {
  if (is.character(family) && length(family) == 1L && !is.na(family)) {
    known <- family %in% names(families)
    family <- get0(family, if (known) family_makers() else env, "function") %||%
      refuse_family(family)
  }
  if (is.function(family)) family <- reported(family(), "`family`")
  if (!inherits(family, "family") || !all(vapply(family[c("family", "link")], is.character, NA))) {
    abort("`family` must be a family such as `poisson()`, its function, or its name.")
  }
  family
}

check_family <- function(family, env) {
  if (is.null(family) || inherits(family, "mixspline_family")) {
    return(family)
  }
  family <- given_family(family, env)
  if (!isTRUE(family$family %in% names(families))) refuse_family(family$family)
  if (family$family == "gaussian" && identical(family$link, "identity")) {
    return(NULL)
  }
  rules <- family_rules(family)
  if (!isTRUE(family$link %in% rules$links)) {
    calls <- paste0(family$family, "(link = \"", rules$links, "\")")
    abort(
      "The ", family$family, " family cannot have the link ", code(family$link), ". Write ",
      paste0("`", calls, "`", collapse = " or "), "."
    )
  }
  plain <- Filter(length, unclass(family)[c("family", "link", rules$tail)])
  if (any(lengths(plain) != 1L)) abort("`family` must have one ", code(rules$tail), ".")
  structure(plain, class = "mixspline_family")
}

# Where names are looked up, so that neither package need be attached.
family_makers <- function() {
  list2env(mget(c("negative_binomial", "student_t"), topenv()), parent = asNamespace("stats"))
}

refuse_family <- function(name) {
  known <- if (grepl("^(neg|nb)", name[[1L]], ignore.case = TRUE)) {
    "`negative_binomial()`"
  } else if (grepl("^(t$|t_|scaled t|scat|student)", name[[1L]], ignore.case = TRUE)) {
    "`student_t()`"
  } else {
    paste0("one of ", code(names(families)))
  }
  abort("The family ", code(name), " is not available. Write ", known, ".")
}

# As it is printed.
family_text <- function(family, digits = 4L) {
  name <- family_rules(family)$tail
  value <- if (!is.null(name)) family[[name]]
  paste0(
    family$family, ", ", family$link, " link",
    if (!is.null(value)) paste0(", ", name, " = ", format(value, digits = digits))
  )
}
