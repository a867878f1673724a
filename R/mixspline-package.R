#' @aliases mixspline-package NULL
#' @keywords internal
#' @useDynLib mixspline, .registration = TRUE
"_PACKAGE"
