#' Information criteria
#'
#' `AIC()` and `BIC()` use the restricted log-likelihood, which can be compared only between fits
#' with the same data and the same fixed effects. Penalties of different order imply different
#' fixed effects. Such sets are refused; [compare_fits()] handles them. Fits from [odespline()] use
#' their profile likelihood, and need only the same data.
#'
#' @param object,... Fits.
#' @param k The penalty for each parameter.
#' @return A number for one fit; for several, a data frame with a row for each.
#' @examples
#' AIC(mixspline(dist ~ spl(speed), cars), mixspline(dist ~ pspl(speed), cars))
#' @importFrom stats AIC BIC
#' @export
AIC.mixspline <- function(object, ..., k = 2) {
  check_number(k, "k")
  check_comparable(list(object, ...), as.list(substitute(list(object, ...)))[-1L])
  NextMethod()
}

#' @rdname AIC.mixspline
#' @export
BIC.mixspline <- function(object, ...) {
  check_comparable(list(object, ...), as.list(substitute(list(object, ...)))[-1L])
  NextMethod()
}

check_comparable <- function(fits, expressions) {
  if (length(fits) == 1L) {
    return()
  }
  fits <- labelled_fits(fits, expressions)
  check_same_data(fits)
  if (likelihood_kind(fits[[1L]]) != "restricted") {
    return()
  }
  lapply(fits, check_fit)
  first <- fixed_space(unpenalised_fit(fits[[1L]]))
  for (label in names(fits)[-1L]) {
    other <- fixed_space(unpenalised_fit(fits[[label]]))
    if (!is_same_space(first, other) || abs(first$log_determinant - other$log_determinant) > 1e-4) {
      abort(
        code(names(fits)[[1L]]), " and ", code(label), " have different fixed effects, or code ",
        "them differently, so their restricted likelihoods cannot be compared. ",
        "Use `compare_fits()`.",
        class = "comparison"
      )
    }
  }
}
