#' Refit with changes
#'
#' As [update()] does for any model. A fit keeps only the variables that its own formula uses, so
#' those that a new formula names are looked up where that formula is written.
#'
#' @param object A fit.
#' @param formula. Changes to the formula; see [update.formula()].
#' @param ... Arguments to add or change.
#' @param evaluate Whether to fit, or only to return the call.
#' @return A fit, or its call.
#' @examples
#' fit <- mixspline(accel ~ spl(times), MASS::mcycle)
#' update(fit, method = "GCV")
#' sapply(c(10, 20), function(k) sigma(update(fit, . ~ pspl(times, knots = k))))
#' @importFrom stats update
#' @export
update.mixspline <- function(object,
                             formula., # nolint: object_name_linter.
                             ..., evaluate = TRUE) {
  caller <- parent.frame()
  request <- match.call()
  request[[1L]] <- quote(stats::update.default)
  request[c("object", "evaluate")] <- list(object, FALSE)
  call <- eval(request, caller)
  if (!missing(formula.)) {
    written <- stats::as.formula(formula., caller)
    if (is.null(object$call$formula)) {
      abort("A fit from `smoothing_spline()` has no formula to change. Use `mixspline()`.")
    }
    kept <- as.list(environment(object$formula), all.names = TRUE)
    # A function such as `t()` or `df()` does not stand in for a variable of that name.
    renewed <- Filter(function(name) {
      found <- get0(name, environment(written))
      !is.null(found) && is.function(found) == is.function(kept[[name]])
    }, intersect(names(kept), all.names(written)))
    kept[renewed] <- NULL
    environment(call$formula) <- list2env(kept, parent = environment(written))
  }
  if (check_flag(evaluate, "evaluate")) eval(call, caller) else call
}
