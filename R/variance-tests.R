# `anova()` of two fits whose variance functions differ.
#
# A fit's likelihood is at its fitted variances, so a curve in the log variance has had its wiggles
# free of charge. The test integrates them out, as the likelihood does those of the mean.

is_variance_key <- function(keys) grepl("^(log variance|power of the mean|constant beside)", keys)

# A power that is estimated can take the value that the `small` fit was given.
freeing_power <- function(small, large) {
  if ("power of the mean" %in% large$interior) {
    small$given <- grep("^power of the mean", small$given, value = TRUE, invert = TRUE)
  }
  small
}

changes_variance <- function(fits, added) {
  levels <- any(startsWith(as.character(added$interior), "variance by"))
  any(is_variance_key(unlist(added))) || levels && has_variance_function(fits[[2L]])
}

# Each variance that is added is zero half of the time, or more.
variance_function_test <- function(fits, added, shift) {
  logliks <- vapply(fits, function(fit) fit$loglik + quasi_level(fit) - wiggle_charge(fit), 0)
  statistic <- ratio_statistic(logliks[[1L]], logliks[[2L]] - shift / 2)
  counts <- vapply(fits, nominal_count, 0)
  edges <- length(c(added$variances, added$edge))
  free <- max(counts[[2L]] - counts[[1L]] - edges, 0)
  tails <- stats::pchisq(statistic, free + 0:edges, lower.tail = FALSE)
  p <- if (statistic > 0) sum(stats::dbinom(0:edges, edges, 0.5) * tails) else 1
  list(
    columns = list(RLRT = statistic, Df = free + edges, `Pr(>Chisq)` = p),
    method = paste0(
      "Restricted likelihood ratio test of the variance function (",
      if (edges > 0L) "mixture of ", "chi-squared)"
    )
  )
}

# A quasi-likelihood leaves out the term of the weights, which here are estimated.
quasi_level <- function(fit) {
  if (is_quasi(fit)) sum(log(active_frame(fit$model)[["(precision)"]] %||% 1)) / 2 else 0
}

# The parameters, with one for each variance of the log variance in place of its degrees of freedom.
nominal_count <- function(fit) {
  variance <- fit[["variance_function"]]
  model <- variance[["model"]]
  fit$parameter_count + if (is.null(model)) 0 else model$parameter_count - 1 - variance$count
}

# What the random terms of the log variance gain in the likelihood of the squares at their mode,
# less what they gain in its integral.
wiggle_charge <- function(fit) {
  if (!inherits(fit[["variance_function"]], "variance_curve")) {
    return(0)
  }
  fitted <- active_values(fit, fit[["linear.predictors"]] %||% fit$fitted.values)
  fit$model <- active_frame(fit$model)
  fit[["fitted"]] <- unname(fitted) - (frame_offset(fit$design, fit$model) %||% 0)
  design <- as_mixed_fit(log_variance_fit(fit))$design
  scores <- scaled_scores(fit, fit$variance_function[["rounding"]])
  frame <- squares_frame(fit$model, scores, fit$variance_function$inflation)
  design$family <- log_variance_family
  charge <- function(terms) {
    design$terms <- terms
    found <- call_mixed(rust_mixed_fit, mixed_problem(design, frame))
    -sum(frame[["(weights)"]] * (found$fitted + frame[[1L]] * exp(-found$fitted))) - found$loglik
  }
  max(charge(design$terms) - charge(list()), 0)
}
