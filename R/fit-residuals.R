# Residuals, and the whitening that makes them independent and of variance one.

# For the rows of the model frame.
fit_residuals <- function(fit, type) {
  residuals <- -(fit$fitted.values - as.double(fit$model[[1L]]))
  switch(type,
    response = residuals,
    pearson = residuals / residual_sd(fit) * fit$sigma,
    normalized = whitening(fit)(residuals)
  )
}

# A group whose variance is zero is left unscaled, as all rows are when sigma is.
residual_sd <- function(fit) {
  rows <- list(names = names(fit$fitted.values), complete = seq_len(nrow(fit$model)))
  variance <- if (fit$sigma > 0) noise_variance(fit, NULL, NULL, rows) else 1
  rep_len(sqrt(replace(variance, variance == 0, 1)), nrow(fit$model))
}

# A function that whitens a vector, or the columns of a matrix, for these `rows` of the model frame.
# With z = e / sd that is (z - rho z_previous) / sqrt(1 - rho^2), or NA if `rows` lack the previous.
whitening <- function(fit, rows = seq_len(nrow(fit$model))) {
  sd <- residual_sd(fit)[rows]
  if (is.null(fit$phi)) {
    return(function(values) values / sd)
  }
  links <- serial_links(fit)
  rho <- links$rho[rows]
  previous <- match(links$previous[rows], rows)
  function(values) {
    values <- values / sd
    before <- replace(take_rows(values, previous), rho == 0, 0)
    (values - rho * before) / sqrt(1 - rho^2)
  }
}

# For each row of the model frame, the `previous` one in its series and their correlation `rho`.
serial_links <- function(fit) {
  count <- nrow(fit$model)
  series <- autoregression(fit$design$residual, active_frame(fit$model))
  lag <- series$lag[series$order] * if (series$regular) 1 else series$unit
  sorted <- (active_rows(fit$model) %||% seq_len(count))[series$order]
  list(
    previous = replace(rep(NA_integer_, count), sorted[-1L], sorted[-length(sorted)]),
    rho = replace(numeric(count), sorted, ifelse(lag > 0, fit$phi$estimate^lag, 0))
  )
}
