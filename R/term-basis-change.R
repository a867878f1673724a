#' Move between bases
#'
#' Two bases with the same knots and degree span the same curves, provided that both or neither is
#' natural. These functions carry coefficients and penalties from one to the other, which shows why
#' two splines agree or differ. They form dense matrices, for at most 3,000 functions.
#'
#' @param basis,from,to Bases, such as [bspline_basis()].
#' @param penalty A penalty, such as [difference_penalty()], or a matrix. For `transform_penalty()`
#'   it applies to the coefficients of `from`.
#' @return
#' * `change_basis()`: the matrix `A` with `predict(from, x) == predict(to, x) %*% A`. A curve with
#'   coefficients `a` in `from` has coefficients `A %*% a` in `to`.
#' * `penalty_matrix()`: the matrix `S` such that the penalty of coefficients `a` is
#'   `t(a) %*% S %*% a`.
#' * `transform_penalty()`: the matrix that gives each curve the same penalty in `to`.
#' @examples
#' splines <- bspline_basis(0:5, degree = 1)
#' powers <- power_basis(0:5, degree = 1)
#' change_basis(splines, powers)
#' penalty_matrix(splines, difference_penalty(2))
#'
#' # Second differences of linear B-splines are a ridge penalty on truncated lines.
#' transform_penalty(difference_penalty(2), splines, powers)
#' @export
change_basis <- function(from, to) {
  from_rust(rust_change_basis(check_basis(from, "from"), check_basis(to, "to")))
}

#' @rdname change_basis
#' @export
penalty_matrix <- function(basis, penalty) {
  basis <- check_basis(basis, "basis")
  transform_penalty(penalty, basis, basis)
}

#' @rdname change_basis
#' @export
transform_penalty <- function(penalty, from, to) {
  penalty <- check_penalty(penalty)
  from_rust(rust_penalty_matrix(penalty, check_basis(from, "from"), check_basis(to, "to")))
}
