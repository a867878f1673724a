#' @keywords internal
#' @useDynLib mixspline, .registration = TRUE
"_PACKAGE"
