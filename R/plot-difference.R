#' @rdname curve_difference
#' @export
plot.mixspline_difference <- function(x, ...) {
  draw_views(difference_views(x), ...)
}

difference_views <- function(table) {
  if (!all(c("contrast", "estimate", "lower", "upper") %in% names(table)) || ncol(table) < 6L) {
    abort("This table has lost columns. Plot the result of `curve_difference()` itself.")
  }
  panel <- do.call(paste, c(unname(table[-(2:6)]), sep = ", "))
  list(difference = list(
    curve = data.frame(
      x = table[[2L]], fit = table$estimate, lwr = table$lower, upr = table$upper,
      panel = factor(panel, unique(panel))
    ),
    xlab = names(table)[[2L]], ylab = paste(c("Difference", attr(table, "label")), collapse = ": "),
    reference = 0
  ))
}
