# Residuals, and the whitening that makes them independent and of variance one.

# For the rows of the model frame.
fit_residuals <- function(fit, type) {
  if (has_family(fit)) {
    return(family_residuals(fit, type))
  }
  residuals <- -(fit$fitted.values - as.double(fit$model[[1L]]))
  switch(type,
    response = ,
    working = residuals,
    deviance = ,
    pearson = residuals / residual_sd(fit) * fit$sigma,
    quantile = ,
    normalized = whitening(fit)(residuals)
  )
}

# As for `glm()`, a family has deviance residuals by default.
residual_type <- function(type, fit) {
  types <- c("response", "pearson", "normalized", "deviance", "working", "quantile")
  check_choice(type %||% if (has_family(fit)) "deviance" else types, "type", types)
}

# A group whose variance is zero is left unscaled, as all rows are when sigma is.
residual_sd <- function(fit) {
  if (has_family(fit)) {
    sd <- rep(Inf, nrow(fit$model))
    return(replace(sd, active_places(fit$model), fit$sigma / sqrt(fit$working$weights)))
  }
  rows <- list(names = attr(fit$model, "row.names"), complete = seq_len(nrow(fit$model)))
  variance <- if (fit$sigma > 0) noise_variance(fit, NULL, NULL, rows) else 1
  rep_len(sqrt(replace(variance, variance == 0, 1)), nrow(fit$model))
}

# A function that whitens a vector, or the columns of a matrix, for these `rows` of the model frame.
# It gives NaN for a row whose predecessor in its series is not among them. On a grid, or with a
# nugget, it takes the symmetric root, which needs no other rows.
whitening <- function(fit, rows = seq_len(nrow(fit$model))) {
  sd <- residual_sd(fit)[rows]
  if (is.null(fit$phi) || has_family(fit)) {
    return(function(values) values / sd)
  }
  places <- match(rows, active_places(fit$model))
  active <- !is.na(places)
  residual <- fit$design$residual
  whiten <- if (is_on_grid(residual)) {
    shares <- if (is_latent(residual)) process_variance(fit, frame_rows(fit$model, rows)) / sd^2
    grid_whitening(fit, places[active], pmin(rep_len(shares %||% 1, length(rows)), 1)[active])
  } else {
    series <- autoregression(residual, active_frame(fit$model))
    series$parameters <- fit$solver$parameters$residual
    function(values) from_rust(rust_whiten(series, places[active], values))
  }
  function(values) {
    values <- values / sd
    values[active] <- whiten(values[active])
    values
  }
}
