# The `shape` of a curve: the sign of a derivative of the mean, at every x.

shape_orders <- c(increasing = 1L, decreasing = 1L, convex = 2L, concave = 2L)
shape_signs <- c(increasing = 1, decreasing = -1, convex = 1, concave = -1)

# For a term that goes on `beyond` its knots as a polynomial of that degree.
with_shape <- function(term, shape, beyond) {
  if (is.null(shape)) {
    return(term)
  }
  found <- if (is.character(shape)) pmatch(shape, names(shape_orders), duplicates.ok = TRUE)
  if (length(found) == 0L || anyNA(found) || anyDuplicated(shape_orders[unique(found)])) {
    abort(
      "`shape` must be \"increasing\", \"decreasing\", \"convex\" or \"concave\", or one of each ",
      "kind, as in `c(\"increasing\", \"concave\")`."
    )
  }
  if (!is.null(term$period)) {
    abort("Only a constant has both a `period` and a `shape`. Leave one of them out.")
  }
  if (any(shape_orders[found] == 2L) && beyond < 1L) {
    abort(
      "A curve that is flat beyond its knots cannot be convex or concave. Give `spl()` ",
      "an `order` of 2 or more, or `pspl()` a `diff` of 2 or more and a `degree` of 1 or more."
    )
  }
  term$shape <- names(shape_orders)[sort(unique(found))]
  term
}

curve_shape <- function(curve) .subset2(curve$term, "shape")

has_shapes <- function(curves) {
  for (curve in curves) if (!is.null(curve_shape(curve))) return(TRUE)
  FALSE
}

# What the shapes of a `model`, which is a design or a problem, apply to. Each has the `shape`, the
# `variable`, whether `random` terms count, any variable `by` whose coefficient has the shape, and
# what makes the mean depend on that variable: `curves`, `terms`, `groups` and numeric `moderators`.
shape_scopes <- function(model) {
  scopes <- list()
  for (index in seq_along(model$curves)) {
    shape <- curve_shape(model$curves[[index]])
    own <- if (!is.null(shape)) model$terms[terms_of_curve(model, index)]
    by <- lapply(own, `[[`, "by")
    # Beside the curve itself, a product with a variable makes it a family of curves.
    for (one in if (all(lengths(by) > 0L)) unique(by) else list(NULL)) {
      scope <- list(
        shape = shape, variable = model$curves[[index]]$variable, random = own[[1L]]$random,
        by = one, label = model$curves[[index]]$label
      )
      scopes <- c(scopes, list(with_dependence(scope, model)))
    }
  }
  unique(scopes)
}

with_dependence <- function(scope, model) {
  arguments <- vapply(model$curves, `[[`, 0L, "variable")
  factors <- function(one) c(one[["variables"]], one[["by"]], arguments[curves_of(one)])
  # The shape of a trend leaves out its seasons.
  is_periodic <- function(one) {
    is_curve_term(one) && !is.null(model$curves[[one$curve[[1L]]]]$term[["period"]])
  }
  depends <- function(one) all(c(scope$variable, scope$by) %in% factors(one)) && !is_periodic(one)
  parts <- lapply(model$terms, function(term) Filter(depends, term[["columns"]] %||% list(term)))
  scope$varying <- which(lengths(parts) > 0L)
  scope$seasons <- which(vapply(model$terms, function(term) {
    is_periodic(term) && scope$variable %in% factors(term)
  }, NA))
  counted <- vapply(model$terms, function(term) scope$random || isFALSE(term$random), NA)
  scope$terms <- intersect(scope$varying, which(counted))
  for (term in Filter(Negate(is_effects_term), model$terms[scope$terms])) {
    check_beside_shape(term, scope, model$curves)
  }
  fixed <- Filter(depends, model$fixed)
  products <- c(fixed, unlist(parts[scope$terms], recursive = FALSE))
  curves <- unique(unlist(lapply(products, curves_of)))
  scope$curves <- curves[arguments[curves] == scope$variable]
  scope$groups <- unique(unlist(lapply(c(fixed, model$terms[scope$terms]), `[[`, "group")))
  scope$moderators <- setdiff(unlist(lapply(products, factors)), c(scope$variable, scope$by))
  if (length(scope$moderators) > max_moderators) {
    abort(
      code(scope$label), " has a `shape`, and interacts with ", length(scope$moderators),
      " numeric columns, but the limit is ", max_moderators, ".",
      class = "limit"
    )
  }
  scope
}

max_moderators <- 6L

# The mean must be a piecewise polynomial in the variable of the shape, and straight in any other
# that changes it.
check_beside_shape <- function(term, scope, curves) {
  curve <- if (is_curve_term(term)) curves[[term$curve]]
  if (!inherits(curve$term, c("spl_term", "pspl_term")) || curve$variable != scope$variable) {
    abort(
      code(scope$label), " cannot keep its `shape` beside ", code(term$text), ", which depends on ",
      "the same variable. Drop that term or write it with `spl()` or `pspl()` in that variable ",
      "alone. To shape only the one term, write the variable of the other inside `I()`.",
      class = "shape"
    )
  }
}

# What Rust reads of the shapes of a problem.
problem_inequalities <- function(problem) {
  unlist(recursive = FALSE, lapply(shape_scopes(problem), function(scope) {
    specs <- lapply(problem$curves[scope$curves], `[[`, "spec")
    degrees <- vapply(specs, function(spec) as.double(spec$max_deriv), 0)
    if (min(degrees) < min(max(shape_orders[scope$shape]), max(degrees))) {
      abort(
        code(scope$label), " has a `shape`, so every curve in its variable needs a `degree` of at ",
        "least ", max(shape_orders[scope$shape]), ", or all need the same.",
        class = "shape"
      )
    }
    common <- c(scope[c("variable", "by", "random", "curves")], shape_cells(scope, problem), list(
      breaks = sort(unique(unlist(lapply(specs, `[[`, "knots")))), degree = max(degrees)
    ))
    lapply(scope$shape, function(shape) {
      c(common, order = shape_orders[[shape]], sign = shape_signs[[shape]])
    })
  }))
}

# A row for each combination of the groups that the data have, at each extreme of the moderators.
shape_cells <- function(scope, problem) {
  rows <- 1L
  if (length(scope$groups) > 0L) {
    rows <- which(!duplicated(combinations(list2DF(problem$groups[scope$groups]))))
  }
  corners <- expand.grid(c(list(rows), lapply(problem$variables[scope$moderators], range)))
  variables <- lapply(problem$variables, `[`, corners[[1L]])
  variables[scope$moderators] <- corners[-1L]
  groups <- lapply(problem$groups, function(codes) as.integer(codes[corners[[1L]]]))
  list(nrows = nrow(corners), variables = variables, groups = groups)
}

shape_note <- function(fit) {
  if (isTRUE(fit$design[["shaped"]])) {
    "The shape is imposed: the plain fit lacks it.\n"
  } else if (has_shapes(fit$design[["curves"]])) {
    "The fit has its shape without being held to it.\n"
  }
}
