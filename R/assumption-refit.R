# Independence beside a term that a polynomial spline in each series cannot stand for: a surface, or
# a curve with an operator or a penalty of its own. The same model is fitted again with `ar1()`.

# The p-value against positive correlation along the `course`, and across it on a grid.
refitted_independence <- function(fit, course) {
  mixed <- as_mixed_fit(fit)
  design <- mixed$design
  design$terms <- fit$design$terms
  refit <- function(design, residual) {
    problem <- working_problem(mixed_problem(design, active_frame(fit$model)), fit)
    start <- mixed$solver$parameters
    start$residual <- c(residual, start$residual)
    round <- if (is.null(problem[["gaps"]])) list(start = start, stage = "settled")
    fit_rounds(problem, list(), round %||% list(stage = "open"))$result
  }
  is_own <- !has_family(fit) && fit$method == "REML" && identical(mixed$solver, fit$solver)
  null <- if (is_own) fit else refit(design, NULL)
  directions <- c(course$label, course$across)
  design$residual[c("correlated", "series", "time", "across")] <- list(
    TRUE, course$series, course$label, course$across
  )
  wider <- refit(design, rep(0.3, length(directions)))
  phi <- matrix(wider$phi, 2L)
  squares <- (phi[1L, ] / phi[2L, ])^2
  squares[!is.finite(squares)] <- 1
  # Correlations that are negative take their share of the ratio with them.
  share <- sum(squares[phi[1L, ] > 0]) / max(sum(squares), .Machine$double.xmin)
  ratio <- 2 * (wider$loglik - null$loglik) * share
  if (ratio <= 0) {
    return(1)
  }
  boundary_tail(ratio, length(directions))
}
