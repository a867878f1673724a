#' The terms and matrices of a fit
#'
#' As for [lm()] and in lme4, `terms()` and `model.matrix()` describe the fixed effects, and
#' `model.frame()` has every variable. A curve appears as its unpenalised part, so `y ~ g * spl(x)`
#' has the terms `g`, `x` and `g:x`, and the columns of the matrix are those of `coef()`.
#'
#' `drop1()` gives the tests of [anova.mixspline()] for the fixed terms that can be removed: those
#' that are part of no interaction or curve. [spline_test()] tests curves and random terms.
#'
#' `multcomp::glht()` compares fixed effects, with the covariance of `vcov()`. Unless it is given
#' `df`, it takes the fewest Kenward-Roger degrees of freedom of a term that is not part of a curve.
#' Where a factor interacts with a curve, use [emmeans][mixspline-emmeans] or [curve_difference()].
#'
#' @param x,object,formula A fit.
#' @param scope The terms to test, as a formula or as labels.
#' @param test Only `"F"`.
#' @param ... Must be empty.
#' @return A terms object, a matrix, a data frame or a table of tests.
#' @name mixspline-terms
#' @examples
#' fit <- mixspline(weight ~ Diet + spl(Time) + (1 | Chick), ChickWeight)
#' head(model.matrix(fit))
#' drop1(fit)
#' @importFrom stats drop1 model.matrix terms
NULL

#' @rdname mixspline-terms
#' @export
terms.mixspline <- function(x, ...) {
  check_dots_empty("terms()", ...)
  design <- one_fit(x)$design
  products <- design$fixed_terms %||% list(character(), design$time)
  products <- c(products, as.list(design$offsets))
  intercept <- as.double(any(lengths(products) == 0L))
  terms_of(x, products[lengths(products) > 0L], intercept)
}

# Any fit, or the first of many, which share their formula.
one_fit <- function(fit) {
  if (!is_many(fit)) {
    return(check_fit(fit))
  }
  columns <- fitted_columns(check_format(fit))
  if (length(columns) == 0L) abort(failure_text(fit), class = "columns")
  bare_column(fit, columns[[1L]])
}

# The terms object for `products` of labels, which knows how to compute them for new data.
terms_of <- function(fit, products, intercept) {
  expressions <- frame_expressions(fit)
  labels <- unique(unlist(products))
  variables <- lapply(stats::setNames(nm = labels), function(label) {
    plain <- is.symbol(expressions[[label]]) || startsWith(label, "unpenalised(")
    expr <- if (!plain) tryCatch(str2lang(label), error = function(e) NULL)
    operator <- head_of(expr) %in% c("+", "-", "*", "/", "^", ":", "(")
    if (operator) call("I", expr) else expr %||% as.name(label)
  })
  parts <- lapply(products, function(labels) joined_call(unname(variables[labels]), ":"))
  side <- joined_call(c(if (intercept == 0 || length(parts) == 0L) intercept, parts), "+")
  formula <- stats::as.formula(call("~", fit$formula[[2L]], side), environment(fit$formula))
  terms <- stats::terms(formula, keep.order = TRUE)
  computed <- Map(function(label, written) expressions[[label]] %||% written, labels, variables)
  structure(terms, predvars = as.call(c(quote(list), expressions[[1L]], unname(computed))))
}

#' @rdname mixspline-terms
#' @export
model.frame.mixspline <- function(formula, ...) {
  check_dots_empty("model.frame()", ...)
  fit <- check_format(formula)
  labels <- names(frame_expressions(fit))[-1L]
  columns <- unclass(given_frame(fit$model))
  columns <- c(columns[1L], columns[c(labels, intersect("(weights)", names(columns)))])
  columns[] <- lapply(columns, function(x) if (is.factor(x)) without_unused(x) else x)
  structure(as_frame(columns, .row_names_info(fit$model, 0L)),
    terms = terms_of(fit, as.list(labels), 1), na.action = fit$na.action
  )
}

#' @rdname mixspline-terms
#' @export
model.matrix.mixspline <- function(object, ...) {
  check_dots_empty("model.matrix()", ...)
  fit <- check_supported(one_fit(object), "fixed_terms")
  design <- fit$design
  frame <- object$model
  rows <- query_rows(fit, frame, re_form = NA, evaluated = TRUE)
  product <- fixed_product(fit, rows$pieces[[1L]])
  values <- vapply(design$fixed, function(column) product(list(column), 1), numeric(rows$nrows))
  values <- matrix(values, rows$nrows)[match(seq_len(nrow(frame)), rows$complete), ]
  structure(
    matrix(values, nrow(frame), dimnames = list(row.names(frame), names(fit$coefficients))),
    assign = cumsum(lengths(design$fixed_terms) > 0L)[design$assign],
    contrasts = main_contrasts(design)
  )
}

# A function that gives the sum of some fixed `columns` times `weights`, for the rows of `piece`.
# Columns that differ only in their contrast share one pass over the rows.
fixed_product <- function(fit, piece) {
  design <- as_mixed_design(fit)
  unpenalised <- lapply(seq_along(design$curves), function(i) {
    curve <- design$curves[[i]]
    from_rust(rust_unpenalised(tagged_spec(curve$spec), piece$variables[[curve$variable]]))
  })
  function(columns, weights) {
    shapes <- lapply(columns, `[`, c("group", "variables", "curve", "unpenalised"))
    total <- numeric(piece$nrows)
    for (alike in split(seq_along(columns), vapply(shapes, toString, ""))) {
      first <- columns[[alike[[1L]]]]
      value <- sum(weights[alike])
      if (!is.null(first$group)) {
        value <- summed_contrast(design, columns[alike], weights[alike])
        value <- value[piece$groups[[first$group]]]
      }
      for (k in seq_along(first[["curve"]])) {
        value <- value * unpenalised[[first$curve[[k]]]][, first$unpenalised[[k]]]
      }
      total <- total + Reduce(`*`, piece$variables[first$variables], value)
    }
    total
  }
}

# A value for each level of the columns' group.
summed_contrast <- function(design, columns, weights) {
  contrast <- numeric(length(design$groupings[[columns[[1L]]$group]]$cells))
  for (i in seq_along(columns)) {
    levels <- columns[[i]]$levels
    contrast[levels] <- contrast[levels] + weights[[i]] * columns[[i]]$values
  }
  contrast
}

# The coding of each factor that is a term by itself.
main_contrasts <- function(design) {
  contrasts <- NULL
  for (term in which(lengths(design$fixed_terms) == 1L)) {
    columns <- design$fixed[design$assign == term]
    if (length(columns) == 0L || is.null(columns[[1L]]$group)) next
    levels <- cell_names(design$groupings[[columns[[1L]]$group]])
    own <- lapply(columns, function(column) summed_contrast(design, list(column), 1))
    coding <- matrix(unlist(own), length(levels), dimnames = list(levels, NULL))
    contrasts <- c(contrasts, stats::setNames(list(coding), design$fixed_terms[[term]]))
  }
  contrasts
}

# The formula's terms outside bars: their `labels`, which are `curved`, and the one that each of the
# design's fixed terms comes from, as its `owner`.
written_terms <- function(fit) {
  design <- fit$design
  side <- parse_side(fit$formula[[3L]])
  terms <- Filter(function(term) !(term[[1L]] %in% names(side$bars)), side$terms)
  curves <- lapply(terms, function(term) side$curves[intersect(term, names(side$curves))])
  curved <- lengths(curves) > 0L
  owner <- vapply(seq_along(design$fixed_terms), function(index) {
    labels <- design$fixed_terms[[index]]
    column <- design$fixed[match(index, design$assign)][[1L]]
    variables <- curve_arguments(design)[column[["curve"]]]
    implies <- function(term, own) {
      field <- function(name) unlist(lapply(own, `[[`, name))
      others <- c(setdiff(term, names(own)), field("by"))
      rest <- setdiff(labels, others)
      plain <- intersect(rest, field("variable"))
      length(labels) > 0L && all(others %in% labels) &&
        length(rest) == length(union(plain, intersect(variables, field("variable"))))
    }
    implying <- which(curved)[unlist(Map(implies, terms[curved], curves[curved]))]
    c(which(vapply(terms, setequal, NA, labels)), implying, NA)[[1L]]
  }, 0L)
  texts <- vapply(side$curves, `[[`, "", "text")
  labels <- lapply(terms, function(term) ifelse(term %in% names(texts), texts[term], term))
  list(labels = vapply(labels, paste, "", collapse = ":"), curved = curved, owner = owner)
}

# Whether each fixed term is one that a curve brings with it, whether or not it is also written.
is_in_curve <- function(fit) {
  design <- fit$design
  unpenalised <- vapply(design$fixed, is_curve_term, NA)
  written <- written_terms(fit)
  written$curved[written$owner] %in% TRUE |
    seq_along(design$fixed_terms) %in% design$assign[unpenalised]
}

#' @rdname mixspline-terms
#' @export
drop1.mixspline <- function(object, scope = NULL, test = "F", ...) {
  check_dots_empty("drop1()", ...)
  check_choice(test, "test", "F")
  table <- term_tests(check_supported(check_fit(object, "object"), "anova"))
  terms <- object$design$fixed_terms
  contained <- vapply(terms, function(term) {
    sum(vapply(terms, function(other) all(term %in% other), NA)) > 1L
  }, NA)
  free <- (!contained & !is_in_curve(object))[lengths(terms) > 0L]
  if (!is.null(scope)) {
    if (is.character(scope)) scope <- reported(stats::reformulate(scope), "`scope`")
    scope <- reported(stats::update.formula(object$formula, scope), "`scope`")
    wanted <- expand_terms(scope[[3L]])$terms
    places <- vapply(wanted, function(labels) {
      match(TRUE, vapply(terms[lengths(terms) > 0L], setequal, NA, labels) & free)
    }, 0L)
    if (anyNA(places)) {
      abort(
        code(paste(wanted[[which(is.na(places))[[1L]]]], collapse = ":")), " is not a fixed term ",
        "that can be dropped alone. Use `anova()` or `spline_test()`."
      )
    }
    free <- seq_along(free) %in% places
  }
  heading <- "Single term deletions, with Kenward-Roger degrees of freedom"
  anova_table(lapply(table, `[`, free), row.names(table)[free], heading)
}

#' @exportS3Method multcomp::modelparm
modelparm.mixspline <- function(model, coef., vcov., df = NULL, ...) { # nolint: object_name_linter.
  design <- check_fit(model, "model")$design
  if (length(design$fixed) == 0L) {
    abort("This fit has no fixed effects for `glht()` to compare. Use `spline_test()`.")
  }
  if (is.null(df)) {
    plain <- (!is_in_curve(model) & lengths(design$fixed_terms) > 0L)[design$assign]
    df <- min(stats::df.residual(model), coefficient_table(model)[plain, "df"], na.rm = TRUE)
    df <- max(round(df), 1)
  }
  NextMethod(df = df)
}
