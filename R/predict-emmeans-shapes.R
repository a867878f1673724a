# emmeans for fits whose curves have shapes.
#
# Its limits are always the estimate plus and minus a multiple of the standard error. So that error
# takes the share of the plain interval that the shapes leave, as the limits of `predict()` do.

# The `estHook` of a grid whose known coefficients are the first result of `query`, and each other
# less the first.
shaped_estimates <- function(fit, query) {
  force(fit)
  force(query)
  function(object, do.se = TRUE, tol = 0, ...) { # nolint: object_name_linter.
    shown <- if (length(object@misc$display) == nrow(object@grid)) object@misc$display else TRUE
    known <- !is.na(object@bhat)
    k <- object@linfct[shown, , drop = FALSE]
    at <- which(rowSums(k[, !known, drop = FALSE]^2) <= tol * rowSums(k^2))
    result <- matrix(NA_real_, nrow(k), 3L)
    k <- k[at, known, drop = FALSE]
    result[at, 1L] <- k %*% object@bhat[known] + (object@grid[[".offset."]][shown][at] %||% 0)
    if (do.se && length(at) > 0L) {
      weights <- cbind(2 * k[, 1L] - rowSums(k), k[, -1L, drop = FALSE])
      shares <- combination_shares(fit, query, weights, object@misc$level %||% 0.95)
      result[at, 2L] <- shares * sqrt(pmax(rowSums(k %*% object@V * k), 0))
      result[at, 3L] <- apply(k, 1L, object@dffun, object@dfargs)
    }
    result
  }
}

# For each row of `weights` on the results of `query`. One whose sign is certain keeps its plain
# interval, which holds zero wherever the curve could be flat.
combination_shares <- function(fit, query, weights, level) {
  sums <- query[["sums"]] %||% list(index = seq_len(query$nrows), weights = 1)
  weights <- t(weights * (abs(weights) > 1e-12 * rowSums(abs(weights))))
  weights <- weights[sums$index, , drop = FALSE] * sums$weights
  open <- which(colSums(weights != 0) > 0L & !have_known_signs(fit, query, weights))
  shares <- rep(1, ncol(weights))
  if (length(open) > 0L) {
    weights <- weights[, open, drop = FALSE]
    entries <- which(weights != 0, arr.ind = TRUE, useNames = FALSE)
    rows <- select_rows(fit, query, entries[, 1L])
    rows$sums <- list(index = entries[, 2L], weights = weights[entries])
    shares[open] <- shape_shares(list(new_source(fit, rows)), level, 1)
  }
  shares
}

# Whether a shape settles the sign of each column of `weights` on the `rows`. Along every line it
# must be blind to the polynomials that the shape leaves free, and give one sign to all the steps,
# or hinges, of which such a curve is a sum.
have_known_signs <- function(fit, rows, weights) {
  tolerance <- 1e-9 * colSums(abs(weights))
  exceeds <- function(values) colSums(sweep(values, 2L, tolerance, ">")) > 0L
  settled <- logical(ncol(weights))
  for (order in 1:2) {
    for (known in known_signs(fit, rows, 0L, order)) {
      x <- as.double(rows$pieces[[1L]]$variables[[known$variable]])
      x <- (x - min(x)) / max(diff(range(x)), .Machine$double.xmin)
      line <- row_lines(rows, known$variable)
      free <- rbind(rowsum(weights, line), if (order == 2L) rowsum(x * weights, line))
      parts <- do.call(rbind, lapply(split(seq_along(x), line), function(at) {
        hinges <- outer(x[at], x[at], function(from, to) (to >= from) * (to - from)^(order - 1L))
        hinges %*% (known$sign[at] * weights[at, , drop = FALSE])
      }))
      settled <- settled | !exceeds(abs(free)) & xor(exceeds(parts), exceeds(-parts))
    }
  }
  settled
}
