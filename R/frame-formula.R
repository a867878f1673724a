# Reads a formula into its parts, without looking at the data.
#
# Variables and curves are known by their text, or label. A term is a vector of labels.

curve_constructors <- c("spl", "pspl", "tpspl", "lspl", "genspl")

label_of <- function(expr) {
  if (is.symbol(expr)) as.character(expr) else deparse1(expr, backtick = TRUE)
}

# The name of the function that `expr` calls, without a `mixspline::` prefix; otherwise "".
head_of <- function(expr) {
  if (!is.call(expr)) {
    return("")
  }
  head <- expr[[1L]]
  if (is.call(head) && length(head) == 3L && identical(head[[2L]], quote(mixspline))) {
    head <- head[[3L]]
  }
  if (is.symbol(head)) as.character(head) else ""
}

# Evaluates what users wrote, and gives a failure our class.
evaluate <- function(expr, data, env, what) reported(eval(expr, data, env), what)

reported <- function(value, what) {
  withCallingHandlers(value, error = function(e) {
    if (!inherits(e, "mixspline_error")) {
      abort("Cannot evaluate ", what, ": ", conditionMessage(e))
    }
  })
}

# Replaces calls to this package's exports by the functions, so that it need not be attached.
with_our_functions <- function(expr) {
  if (!is.call(expr) || head_of(expr) == "~") {
    return(expr)
  }
  head <- head_of(expr)
  if (nzchar(head) && !is.null(.__NAMESPACE__.$exports[[head]])) {
    expr[[1L]] <- get(head, topenv())
  }
  for (i in seq_along(expr)[-1L]) {
    if (is.call(expr[[i]])) expr[[i]] <- with_our_functions(expr[[i]])
  }
  expr
}

# The terms of one side of a formula, and the expression behind each label.
expand_terms <- function(side) {
  formula <- call("~", quote(.response), side)
  class(formula) <- "formula"
  expanded <- reported(stats::terms.formula(formula), "the formula")
  expressions <- as.list(attr(expanded, "variables"))[-1L]
  names(expressions) <- vapply(expressions, label_of, "")
  present <- attr(expanded, "factors") > 0L
  labels <- names(expressions)
  list(
    terms = lapply(seq_len(NCOL(present) * (length(present) > 0L)), function(j) {
      labels[present[, j]]
    }),
    expressions = expressions[-1L],
    offsets = labels[attr(expanded, "offset")],
    intercept = attr(expanded, "intercept") == 1L
  )
}

# The summands of `expr`, each with its sign.
summands <- function(expr, added = TRUE) {
  head <- head_of(expr)
  if (!(head %in% c("+", "-"))) {
    return(list(list(expr = expr, added = added)))
  }
  last <- summands(expr[[length(expr)]], added == (head == "+"))
  if (length(expr) == 3L) c(summands(expr[[2L]], added), last) else last
}

calls_curve <- function(expr) {
  is.call(expr) && (head_of(expr) %in% curve_constructors || any(vapply(expr, calls_curve, NA)))
}

refuse_hidden_terms <- function(expr) {
  if (is.call(expr) && any(all.names(expr) %in% curve_constructors) && calls_curve(expr)) {
    abort(
      code(label_of(expr)), " has a curve inside another call. Write the curve as a term of its ",
      "own, and transform its variable instead, as in `spl(log(x))`."
    )
  }
}

# A call such as `spl(x, order = 3, by = g)`. Its variables go to the model frame; the other
# arguments stay in its `call`.
parse_curve <- function(expr) {
  kind <- head_of(expr)
  label <- label_of(expr)
  call <- evaluate(quote(match.call(get(kind, topenv()), expr)), NULL, environment(), code(label))
  expressions <- list(call[["x"]], call[["by"]])
  if (is.null(expressions[[1L]])) {
    abort(code(label), " needs a variable, as in `", kind, "(x)`.")
  }
  expressions <- expressions[!vapply(expressions, is.null, NA)]
  names(expressions) <- vapply(expressions, label_of, "")
  call <- call[!(names(call) %in% c("x", "by"))]
  list(
    call = with_our_functions(call),
    text = label,
    label = paste0(kind, "(", deparse1(expressions[[1L]], backtick = TRUE), ")"),
    variable = names(expressions)[[1L]],
    by = names(expressions)[-1L],
    expressions = expressions
  )
}

# One side of a formula: `terms`, the `curves` and `bars` among their labels, and the
# `expressions` for the model frame.
parse_side <- function(side) {
  parts <- expand_terms(side)
  used <- parts$expressions[names(parts$expressions) %in% c(unlist(parts$terms), parts$offsets)]
  heads <- vapply(used, head_of, "")
  is_curve <- heads %in% curve_constructors
  is_bar <- heads %in% c("|", "||") | vapply(used, is_diagonal_bar, NA)
  parts$curves <- lapply(used[is_curve], parse_curve)
  parts$bars <- lapply(used[is_bar], parse_bar)
  for (term in parts$terms[lengths(parts$terms) > 1L]) {
    if (any(term %in% names(parts$bars))) {
      abort(
        code(paste(term, collapse = ":")), " multiplies a random term. Add it instead, and put ",
        "the product inside, as in `(1 | a:b)`."
      )
    }
  }
  if (sum(is_curve) > 1L) parts <- with_margins(parts)
  expressions <- used[!is_curve & !is_bar]
  for (part in c(parts$curves, parts$bars)) {
    expressions[names(part$expressions)] <- part$expressions
  }
  lapply(expressions, refuse_hidden_terms)
  parts$expressions <- expressions
  parts
}

is_diagonal_bar <- function(expr) {
  head_of(expr) == "diag" && length(expr) == 2L && head_of(expr[[2L]]) %in% c("|", "||")
}

# `(effects | groups)`; `a / b` stands for the groups `a` and `a:b`.
parse_bar <- function(expr) {
  if (is_diagonal_bar(expr)) {
    return(c(parse_bar(expr[[2L]]), diagonal = label_of(expr)))
  }
  effects <- parse_side(expr[[2L]])
  groups <- parse_side(expr[[3L]])
  inner <- c(effects$bars, groups$bars, groups$curves, effects$offsets, groups$offsets)
  if (length(inner) > 0L || length(groups$terms) == 0L) {
    abort(
      code(label_of(expr)), " is not a random term. Write effects or curves before the bar and ",
      "grouping variables after it, as in `(1 + x | id)` or `(spl(x) | id)`."
    )
  }
  if (!effects$intercept && length(effects$terms) == 0L) {
    abort(code(label_of(expr)), " has no effects. Write `1` before the bar for an intercept.")
  }
  effects$expressions[names(groups$expressions)] <- groups$expressions
  c(effects, list(groups = groups$terms, independent = head_of(expr) == "||"))
}

check_formula <- function(formula, env) {
  if (is.character(formula) && length(formula) == 1L) {
    abort("`formula` is text. Convert it with `as.formula()`.")
  }
  if (!inherits(formula, "formula") || length(unclass(formula)) != 3L) {
    abort("`formula` must be a formula with a response, such as `y ~ spl(x)`.")
  }
  if (is.null(environment(formula))) environment(formula) <- env
  formula
}

# A fit keeps the columns that a dot stands for, so that `update()` can name them.
without_dot <- function(formula, data) {
  if (!any(all.names(.subset2(formula, 3L)) == ".")) {
    return(formula)
  }
  others <- setdiff(names(data), all.vars(formula[[2L]]))
  columns <- if (length(others) > 0L) lapply(stats::setNames(nm = others), identity)
  formula[[3L]] <- reported(stats::terms.formula(formula, data = columns), "the formula")[[3L]]
  formula
}

parse_syntax <- function(response, side) {
  parsed <- parse_side(side)
  parsed$response <- label_of(response)
  refuse_hidden_terms(response)
  if (parsed$response %in% names(parsed$expressions)) {
    abort(code(parsed$response), " is the response, so it cannot also be a predictor.")
  }
  parsed$expressions <- c(stats::setNames(list(response), parsed$response), parsed$expressions)
  parts <- summands(side)
  parsed$wrote_intercept <- any(vapply(parts, identical, NA, list(expr = 1, added = TRUE)))
  for (part in parts[!vapply(parts, `[[`, NA, "added")]) {
    parsed$removed <- c(parsed$removed, expand_terms(part$expr)$terms)
  }
  parsed
}

# Every curve of a formula: the fixed ones, then those of each bar.
all_curves <- function(parsed) {
  curves <- parsed$curves
  for (bar in parsed$bars) curves <- c(curves, bar$curves)
  curves
}

# Gives each curve of a side its `term`.
evaluate_curves <- function(side, data, env) {
  for (i in seq_along(side$curves)) {
    curve <- side$curves[[i]]
    term <- evaluate(curve$call, data, env, code(curve$text))
    side$curves[[i]]$term <- if (is.null(curve[["surface"]])) term else margin_term(term, curve)
  }
  for (i in seq_along(side$bars)) side$bars[[i]] <- evaluate_curves(side$bars[[i]], data, env)
  side
}

parse_formula <- function(formula, data) {
  sides <- unclass(formula)
  parsed <- remembered("formula", list(sides[[2L]], sides[[3L]]), {
    parsed <- parse_syntax(sides[[2L]], sides[[3L]])
    arguments <- lapply(all_curves(parsed), function(curve) as.list(curve$call)[-1L])
    parsed$literal <- !any(vapply(unlist(arguments, recursive = FALSE), is.language, NA))
    if (parsed$literal) evaluate_curves(parsed, NULL, emptyenv()) else parsed
  })
  if (parsed$literal) parsed else evaluate_curves(parsed, data, environment(formula))
}

# `value`, which must depend on nothing but `key`, evaluated only if the last key in `slot` was
# another. Reading a formula takes longer than a small fit, which tells in a loop or a bootstrap.
remembered <- function(slot, key, value) {
  last <- memory[[slot]]
  if (identical(key, last$key)) {
    return(last$value)
  }
  memory[[slot]] <- list(key = key, value = value)
  value
}

memory <- new.env()

joined_call <- function(parts, operator) Reduce(function(a, b) call(operator, a, b), parts)
