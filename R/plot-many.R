#' @rdname mixspline_many
#' @export
plot.mixspline_many <- function(x, columns = NULL, ...) {
  shown <- column_indices(check_format(x), columns %||% utils::head(fitted_columns(x), 6L))
  labels <- paste0(if (is.null(names(x))) "column ", column_labels(x$model))
  with_panels(length(shown), for (j in shown) plot(rename_response(x[[j]], labels[[j]]), ...))
  invisible(x)
}
