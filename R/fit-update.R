#' Refit with changes
#'
#' As [update()] does for any model, except that what is not changed stays what it was in the fit,
#' whatever has since become of the objects in its call.
#'
#' The object named as `data` is used only if it still gives the rows of the fit. Otherwise the
#' fit's own copy of them is, and a model that needs other rows or columns is refused. Variables
#' that only the new formula has are looked up in the data, and then where that formula is written.
#'
#' An object that was edited cannot be told from another that has taken its name, as in a loop. So
#' if a name in the call now holds something else, there is a warning of class
#' `mixspline_warning_changed`. To use the new value, give the argument again, as in
#' `update(fit, data = d)` or `update(fit, weights = w)`.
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
    }, setdiff(intersect(names(kept), all.names(written)), names(object$model)))
    kept[renewed] <- NULL
    environment(call$formula) <- list2env(kept, parent = environment(written))
  }
  if (!check_flag(evaluate, "evaluate")) {
    return(call)
  }
  changed <- c(...names(), if (!missing(formula.)) "formula")
  fit <- eval(own_call(check_format(object), call, changed, caller), caller)
  fit$call <- stored_call(call, fit$formula, "mixspline")
  fit
}

# The call, with the fit's own value for each argument that is not `changed`.
own_call <- function(fit, call, changed, caller) {
  values <- fit$arguments$values
  kept <- setdiff(intersect(names(values), names(call)), changed)
  call[kept] <- values[kept]
  refuse_binomial_pair(fit, values[kept][["family"]])
  stale <- Filter(function(name) is_stale(fit$call[[name]], values[[name]], fit, caller), kept)
  if (is.null(fit$call$formula)) {
    call[[1L]] <- smoothing_spline
    return(with_own_vectors(fit, call, changed, caller, stale))
  }
  call[[1L]] <- if (is.null(fit$call$system)) mixspline else odespline
  if (!("formula" %in% changed)) call$formula <- fit$formula
  data <- if ("data" %in% changed) {
    check_data(eval(call$data, caller))
  } else {
    value_or_null(call$data, NULL, caller)
  }
  if (!("data" %in% changed) && !gives_own_rows(fit, data, caller)) {
    call <- on_own_rows(fit, call, changed)
    if (is.list(data) && any(fit$arguments$columns %||% names(fit$model) %in% names(data))) {
      stale <- c("data", stale)
    }
  } else {
    call["data"] <- list(data)
  }
  warn_of_stale(fit, stale, stale_variables(call$formula, caller))
  for (name in intersect(c("weights", "subset"), changed)) {
    call[name] <- list(bound_argument(call[[name]], names(call$data), caller))
  }
  call
}

refuse_binomial_pair <- function(fit, family) {
  if (is_many(fit) && length(fit) == 2L && is_binomial(family)) {
    abort("Two binomial columns would be read as successes and failures. Update each `fits[[j]]`.")
  }
}

# Whether the `expr` of an argument now gives another value than the fit's `own`. Other calls than
# these could be random, or slow.
is_stale <- function(expr, own, fit, caller) {
  if (!is.language(expr) || !is_elementwise(expr, c(all.vars(expr), "$", "[", "&", "|", "!"))) {
    return(FALSE)
  }
  now <- bound_argument(expr, if (is.language(own)) fit$arguments$columns, caller)
  if (inherits(own, "mixspline_family")) {
    now <- tryCatch(check_family(now, caller), mixspline_error = function(error) own)
  }
  shown <- function(value) if (is.atomic(value)) value else deparse(value)
  unbound <- function(value) if (is.language(value)) all.vars(value)
  mode(now) == mode(own) && identical(unbound(now), unbound(own)) &&
    !identical(shown(now), shown(own))
}

# The variables from outside the data that a formula has kept, and the `caller` has otherwise.
stale_variables <- function(formula, caller) {
  kept <- as.list(environment(formula))
  Filter(function(name) {
    now <- get0(name, caller)
    !is.null(now) && !is.function(now) && !identical(now, kept[[name]])
  }, intersect(variables_of(formula), names(kept)))
}

warn_of_stale <- function(fit, arguments, variables = NULL) {
  names <- c(vapply(as.list(fit$call)[arguments], label_of, ""), variables)
  if (length(names) > 0L) {
    warn(
      code(names), " is not as it was in the fit, whose own copy is used. To use the new value, ",
      if (length(variables) > 0L) "fit again" else paste("give `update()` the", code(arguments)),
      ".",
      class = "changed"
    )
  }
}

gives_own_rows <- function(fit, data, caller) {
  expressions <- frame_expressions(fit)
  expressions[[1L]] <- fit$formula[[2L]]
  env <- environment(fit$formula)
  frame <- tryCatch(suppressWarnings({
    given <- c(fit$arguments$values, as.list(fit$call))
    rows <- list(weights = given[["weights"]], subset = given[["subset"]])
    rows <- lapply(rows, bound_argument, names(check_data(data)), env, caller)
    frame <- frame_of_rows(expressions, check_data(data), env, rows, "na.omit")$frame
    if (has_columns(frame[[1L]]) && !is_many(fit)) stats::na.omit(frame) else frame
  }), mixspline_error = function(error) NULL)
  is_same_frame(frame, given_frame(fit$model))
}

is_same_frame <- function(new, old) {
  same <- function(a, b) isTRUE(all.equal(as.vector(a), as.vector(b), tolerance = 1e-12))
  labels <- setdiff(names(old)[-1L], "(occasion)")
  !is.null(new) && same(new[[1L]], old[[1L]]) &&
    all(vapply(labels, function(label) same(new[[label]], old[[label]]), NA))
}

# The fit's frame as data, with an empty row for each that `na.action` dropped.
own_rows <- function(fit) {
  frame <- given_frame(fit$model)
  omitted <- attr(frame, "na.action")
  names <- attr(frame, "row.names")
  if (length(omitted) > 0L) {
    every <- seq_len(nrow(frame) + length(omitted))
    places <- match(every, every[-omitted])
    names <- replace(names[places], omitted, as.vector(names(omitted), typeof(names)))
    frame <- lapply(frame, take_rows, places)
  }
  frame <- as_frame(unclass(frame), names)
  names(frame)[[1L]] <- label_of(fit$formula[[2L]])
  structure(frame, class = c("own_rows", "data.frame"))
}

on_own_rows <- function(fit, call, changed) {
  data <- own_rows(fit)
  same_response <- identical(call$formula[[2L]], fit$formula[[2L]])
  sides <- as.list(call$formula)[c(if (!same_response) 2L, 3L)]
  written <- c(as.list(call)[setdiff(changed, "formula")], sides)
  used <- unlist(lapply(Filter(is.language, written), variables_of))
  lacking <- setdiff(intersect(used, fit$arguments$columns), names(data))
  name <- code(short_label(fit$call$data) %||% "data")
  if (length(lacking) > 0L || "subset" %in% intersect(changed, names(fit$call))) {
    abort(
      name, " is not here as it was in the fit, which has not kept ",
      if (length(lacking) > 0L) code(lacking) else "the rows outside `subset`",
      ". Give `update()` the `data`."
    )
  }
  if ("residual" %in% changed) data[["(occasion)"]] <- NULL
  if (!("subset" %in% changed)) call["subset"] <- list(NULL)
  if (!("weights" %in% changed)) call["weights"] <- list(data[["(weights)"]])
  call$data <- data
  call
}

with_own_vectors <- function(fit, call, changed, caller, stale) {
  names <- intersect(c("x", "y", "weights"), names(fit$call))
  values <- lapply(as.list(fit$call)[names], value_or_null, NULL, caller)
  frame <- tryCatch(vector_frame(values$x, values$y, values$weights), error = function(error) NULL)
  kept <- setdiff(names, changed)
  if (!is_same_frame(frame, given_frame(fit$model))) {
    own <- own_rows(fit)
    found <- Filter(function(value) is.atomic(value) && length(value) > 0L, values[kept])
    values <- list(x = own$x, y = own[[1L]], weights = own[["(weights)"]])
    stale <- c(stale, Filter(function(name) {
      length(found[[name]]) != length(values[[name]]) ||
        any(as.vector(found[[name]]) != as.vector(values[[name]]), na.rm = TRUE)
    }, names(found)))
    if (.row_names_info(own) > 0L && !is.matrix(values$y)) names(values$y) <- row.names(own)
  }
  warn_of_stale(fit, stale)
  call[kept] <- values[kept]
  call
}
