#' @export
comparison.odespline <- function(fits) {
  each <- function(measure) vapply(fits, measure, 0)
  rates <- unique(unlist(lapply(fits, function(fit) names(fit$solver$rates))))
  columns <- lapply(stats::setNames(nm = rates), function(rate) {
    each(function(fit) fit$solver$rates[rate])
  })
  columns <- c(columns, list(
    paper_lambda = each(function(fit) 1 / fit$solver$lambda),
    RSS = each(function(fit) {
      sum(fit_residuals(fit, "response")^2 * (fit$model[["(weights)"]] %||% 1), na.rm = TRUE)
    }),
    edf = each(function(fit) fit$edf), logLik = each(function(fit) fit$loglik)
  ))
  aic <- each(function(fit) 2 * (fit$parameter_count - fit$loglik))
  list(
    criterion = aic, columns = c(columns, list(AIC = aic)),
    heading = "Differential equations compared by AIC, from the profile likelihood"
  )
}
