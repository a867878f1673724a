# Residuals, and the whitening that makes them independent and of variance one.

# For the rows of the model frame.
fit_residuals <- function(fit, type) {
  residuals <- -(fit$fitted.values - as.double(fit$model[[1L]]))
  if (type == "response") {
    return(residuals)
  }
  rows <- list(names = names(residuals), complete = seq_len(nrow(fit$model)))
  if (fit$sigma > 0) {
    # A group whose variance is zero is left unscaled, as all rows are when sigma is.
    variance <- noise_variance(fit, NULL, NULL, rows)
    residuals <- residuals / sqrt(replace(variance, variance == 0, 1))
  }
  if (type == "pearson") {
    return(residuals * fit$sigma)
  }
  if (!is.null(fit$phi)) {
    active <- active_rows(fit$model) %||% rows$complete
    series <- autoregression(fit$design$residual, active_frame(fit$model))
    lag <- series$lag[series$order] * if (series$regular) 1 else series$unit
    rho <- ifelse(lag > 0, fit$phi$estimate^lag, 0)
    sorted <- active[series$order]
    before <- c(0, residuals[sorted[-length(sorted)]])
    residuals[sorted] <- (residuals[sorted] - rho * before) / sqrt(1 - rho^2)
  }
  residuals
}
