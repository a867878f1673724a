# Terms whose estimates would be infinite.
#
# Rows whose responses are all but certain weigh next to nothing. If they have leverage all the
# same, some effect rests on them alone, and only the core's tether keeps it finite.

warns_of_separation <- function(fit) {
  frame <- active_frame(fit$model)
  y <- as.double(.subset2(frame, 1L))
  mean <- active_values(fit, fit$fitted.values)
  binary <- is_binomial(fit$design$family)
  size <- sum(abs(y)) / length(y)
  nearly <- 1e-5 * if (binary) min(size, 1 - size) else size
  perfect <- binary && is_classified(y, mean)
  if (!perfect && min(mean, if (binary) 1 - max(mean)) > nearly) {
    return(FALSE)
  }
  if (perfect) nearly <- 0.5
  outward <- (binary & y == 1 & mean > 1 - nearly) - (y <= 0 & mean < nearly)
  share <- if (perfect) rep(1, length(y)) else leverages(fit) * abs(outward)
  if (sum(share) > 0.5) warn_of_separation(fit, frame, outward, share)
  sum(share) > 0.5
}

is_classified <- function(y, mean) max(abs(y - mean)) < 0.5 && all(y == 0 | y == 1)

# The terms at fault are those that push the rows furthest `outward`.
warn_of_separation <- function(fit, frame, outward, share) {
  values <- term_values(fit, query_rows(fit, frame, evaluated = TRUE))
  centres <- colMeans(values[if (all(outward != 0)) TRUE else outward == 0, , drop = FALSE])
  push <- colSums(sweep(values, 2L, centres) * outward * share, na.rm = TRUE)
  terms <- names(push)[push >= 0.3 * max(push, 0)]
  levels <- if (length(terms) == 1L && any(outward == 0) && is_categorical(frame[[terms]])) {
    setdiff(as.character(frame[[terms]]), as.character(frame[[terms]][outward == 0]))
  }
  warn(
    if (length(terms) > 0L) code(terms) else "The offset", " separates ", sum(outward != 0),
    if (sum(outward != 0) == 1L) " row" else " rows",
    if (length(levels) > 0L) paste0(", at ", code(levels), ","), " in which ",
    code(fit$design$response),
    if (all(outward <= 0)) " is always zero" else " is predicted without error",
    ". Estimates and tests of that effect are unreliable, though other predictions hold. ",
    "Pool levels, make the factor random as in `(1 | g)`, or drop the term.",
    class = "separation"
  )
}
