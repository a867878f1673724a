#' Lack of fit against pure error
#'
#' @export
lack_of_fit <- function(fit) {
  error <- pure_error(check_fit(fit))
  df <- c(df1 = error$cells - fit$edf, df2 = error$df)
  statistic <- (error$between / df[[1L]]) / (error$squares / df[[2L]])
  structure(class = "htest", list(
    statistic = c(F = statistic), parameter = df, p.value = stats::pf(statistic, df[[1L]], df[[2L]], lower.tail = FALSE),
    method = "Lack-of-fit test against pure error", data.name = deparse1(fit$formula)
  ))
}

pure_error <- function(fit) {
  frame <- active_frame(fit$model)
  cell <- rep(1, nrow(frame))
  for (column in unclass(frame)[setdiff(names(fit$design$expressions)[-1L], fit$design$offsets)]) {
    for (j in seq_len(NCOL(column))) {
      values <- if (is.matrix(column)) column[, j] else as.vector(unclass(column))
      cell <- cell + nrow(frame) * (match(values, values) - 1)
      cell <- match(cell, cell)
    }
  }
  weights <- frame[["(weights)"]] %||% rep(1, nrow(frame))
  residuals <- unname(fit_residuals(fit, "response")[active_rows(fit$model) %||% TRUE])
  cell <- match(cell, unique(cell))
  sums <- rowsum(cbind(weights, weights * residuals), cell)
  means <- sums[, 2L] / sums[, 1L]
  list(
    cells = nrow(sums), df = nrow(frame) - nrow(sums), between = sum(sums[, 1L] * means^2),
    squares = sum(weights * (residuals - means[cell])^2)
  )
}
