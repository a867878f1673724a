# Surfaces: products of curves. The margins are curves of their own, with fewer knots than the same
# curves have alone, and the term holds their places among all curves.

is_surface_term <- function(term) !is.null(term[["margins"]])

is_margin <- function(curve) isTRUE(curve$term[["margin"]])

# The parts of one side of a formula, with the curves of each product replaced by its margins.
with_margins <- function(parts) {
  curves <- parts$curves
  for (i in seq_along(parts$terms)) {
    at <- which(parts$terms[[i]] %in% names(curves))
    if (length(at) < 2L) next
    own <- curves[parts$terms[[i]][at]]
    surface <- paste(names(own), collapse = ":")
    if (length(own) > 3L || anyDuplicated(vapply(own, `[[`, "", "variable"))) {
      abort(
        code(surface), " is not a surface, which multiplies curves in two or three different ",
        "variables. Add the others, as in `pspl(x):pspl(z) + spl(w)`."
      )
    }
    keys <- paste(names(own), "of", surface)
    parts$curves[keys] <- lapply(own, c, surface = surface)
    parts$terms[[i]][at] <- keys
  }
  parts$curves <- parts$curves[names(parts$curves) %in% unlist(parts$terms)]
  parts
}

margin_term <- function(term, curve) {
  if (!is.null(term[["df"]]) || identical(term[["lambda"]], 0)) {
    abort(
      code(curve$text), " is a margin of a surface, which cannot take `df` or `lambda = 0`. ",
      "Give a positive `lambda`, or leave it to be estimated."
    )
  }
  if (is_adaptive(term)) {
    abort(
      code(curve$text), " is a margin of a surface, whose smoothness cannot vary. Add the ",
      "curves to a plain surface, as in `spl(x, adaptive = TRUE) + spl(z) + spl(x):spl(z)`."
    )
  }
  if (!is.null(term[["shape"]])) {
    abort(
      code(curve$text), " is a margin of a surface, which cannot take a `shape`. Add the curves ",
      "instead, or write the other variable as a factor, as in `g * ", curve$text, "`.",
      class = "shape"
    )
  }
  term$margin <- TRUE
  term
}

# Its variances go level by level, if levels have their own, and then by direction.
surface_term <- function(builder, curves, indices, others) {
  field <- function(name) unname(unlist(lapply(curves, `[[`, name)))
  whole <- list(
    label = paste(field("label"), collapse = ":"), text = paste(field("text"), collapse = ":"),
    by = unique(field("by"))
  )
  term <- curve_term(builder, whole, NULL, others)
  lambdas <- vapply(unname(curves), function(curve) curve$term[["lambda"]] %||% NA_real_, 0)
  term$lambdas <- rep(lambdas, length(term$names))
  term$names <- paste(rep(term$names, each = length(curves)), "along", field("variable"))
  term[c("margins", "variances")] <- list(indices, length(term$names))
  term[!(names(term) %in% c("curve", "lambda", "df"))]
}

# If the term gives no knots, `count` is their number.
margin_spec <- function(term, x, label, count = NULL) {
  if (!is.null(count)) term$knots <- as.integer(count)
  spec <- curve_spec(term, x, label)
  if (!is.null(spec[["offset"]])) {
    abort(
      "The margin in ", code(label), " has a constraint with a value other than zero, which has ",
      "no meaning in a product. Subtract that value from the response, and constrain it to zero."
    )
  }
  spec$process <- NULL
  spec
}

# A P-spline sums the other penalties over its coefficients. Any other curve averages them over its
# range, so that they do not depend on its knots.
margin_measure <- function(curve) {
  spec <- curve$spec
  if (!inherits(curve$term, "pspl_term")) {
    return(list(knots = spec$knots))
  }
  list(coefficients = nrow(spec$null) - if (is.null(curve$term$period)) 0L else curve$term$degree)
}
