# The test of zero forcing behind `spline_test()` for an `odespline`: a parametric bootstrap of the
# marginal likelihood ratio, in which every draw estimates the rates again.
#' @export
zero_variance_test.ode_solver <- function(fit, term, nsim, bootstrap) {
  if (!is.null(term) && !identical(term, fit$components$term[[1L]])) {
    abort("An `odespline` has only its forcing to test, so leave out `term`.")
  }
  nsim <- check_count(nsim %||% 999L, "nsim", max = 1e6)
  if (fit$solver$delay == Inf) {
    abort("The forcing never reaches what is observed, so it cannot be tested.")
  }
  found <- call_ode(rust_ode_test, fit$system, fit$solver, nsim, sample.int(2^45, 1L))
  structure(class = "htest", list(
    statistic = c(LRT = found$statistic), parameter = c(nsim = nsim),
    p.value = (1 + sum(found$null >= found$statistic)) / (nsim + 1),
    null.value = c(`forcing variance` = 0), alternative = "greater",
    method = paste0(
      "Likelihood ratio test of zero forcing, by parametric bootstrap",
      if (length(fit$solver$free) > 0L) " with the rates estimated in each draw",
      if (found$binned) ", on means of neighbouring rows"
    ),
    data.name = deparse1(fit$formula), sample = found$null
  ))
}
