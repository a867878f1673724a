# Derivatives of the whole mean with respect to one variable, by the chain rule.
#
# The solvers differentiate curves and products analytically. What is left for R is the
# derivative of each variable's own expression, such as `log(x)` or `poly(x, 2)`.

# The name of the input or curve argument that `wrt` stands for.
derivative_variable <- function(fit, labels, wrt) {
  design <- fit$design
  labels <- labels[!vapply(unclass(fit$model)[labels], is_categorical, NA)]
  arguments <- intersect(curve_arguments(design), labels)
  if (is.null(wrt)) {
    wrt <- label_inputs(design, if (length(arguments) > 0L) arguments else labels)
    if (length(wrt) == 0L) wrt <- arguments
    if (length(wrt) != 1L) {
      abort("The derivative is ambiguous. Name its variable with `wrt`: one of ", code(wrt), ".")
    }
  }
  known <- unique(c(label_inputs(design, labels), arguments))
  if (!is.character(wrt) || length(wrt) != 1L || !(wrt %in% known)) {
    abort("`wrt` must name one numeric variable of the model: ", code(known), ".")
  }
  varying_label(fit, labels, wrt)
}

# What can change alone when `wrt` does.
varying_label <- function(fit, labels, wrt) {
  if (is_categorical(unclass(fit$model)[[wrt]])) {
    # Levels have no steps between them, but the number that is made from them has.
    made <- Filter(function(label) wrt %in% label_inputs(fit$design, label), labels)
    if (length(made) > 1L || length(label_inputs(fit$design, made)) > 1L) {
      abort(code(wrt), " is not a number, so it has no derivative. Make it one in `data`.")
    }
    return(made)
  }
  shared <- intersect(label_inputs(fit$design, wrt), label_inputs(fit$design, setdiff(labels, wrt)))
  if (!(wrt %in% fit$design$inputs) && length(shared) > 0L) {
    abort("Other terms use ", code(shared), " too, so `wrt` must name it, not ", code(wrt), ".")
  }
  wrt
}

without_wrappers <- function(expr) {
  if (head_of(expr) %in% c("I", "offset", "as.numeric", "as.double", "(")) {
    return(without_wrappers(expr[[2L]]))
  }
  expr
}

# The derivative of a column of the frame: symbolic where R knows the functions, and otherwise by
# a nine-point difference, which is exact for `poly()` and `scale()`.
column_derivative <- function(fit, frame, label, wrt, order) {
  if (label == wrt) {
    return(as.double(order == 1L))
  }
  expr <- fit$design$expressions[[label]]
  data <- unclass(frame)
  if (is_categorical(data[[label]])) {
    return(0)
  }
  if (!all(label_inputs(fit$design, label) %in% names(data)) || !is_rowwise(fit, label)) {
    refuse_whole_column(label, paste("derivative in", code(wrt)), "")
  }
  symbolic <- tryCatch(
    Reduce(function(part, i) stats::D(part, wrt), seq_len(order), without_wrappers(expr)),
    error = function(e) NULL
  )
  value <- function(expr) {
    check_variable(evaluate(expr, data, environment(fit$formula), code(label)), label)
  }
  if (!is.null(symbolic)) {
    times <- vapply(data, inherits, NA, time_classes)
    data[times] <- lapply(data[times], as.double)
    return(value(symbolic))
  }
  span <- diff(range(as.double(fit$model[[wrt]]), na.rm = TRUE))
  step <- span * .Machine$double.eps^(1 / (order + 3))
  nodes <- -4:4
  weights <- solve(t(outer(nodes, 0:8, "^")))[, min(order, 8L) + 1L] * factorial(order) / step^order
  total <- 0
  for (i in seq_along(nodes)) {
    data[[wrt]] <- frame[[wrt]] + nodes[[i]] * step
    total <- total + weights[[i]] * suppressWarnings(value(expr))
  }
  total
}

# Faa di Bruno's formula. Each result has the `symbols` differentiated, and the `orders` of the
# inner derivatives that multiply it, one for each. `linear` symbols have no second derivative.
chain_rule <- function(linear, deriv) {
  terms <- list(list(symbols = integer(), orders = integer(), count = 1))
  for (step in seq_len(deriv)) {
    grown <- list()
    for (term in terms) {
      raised <- lapply(which(!linear[term$symbols]), function(i) {
        term$orders[[i]] <- term$orders[[i]] + 1L
        term
      })
      added <- lapply(seq_along(linear), function(symbol) {
        list(symbols = c(term$symbols, symbol), orders = c(term$orders, 1L), count = term$count)
      })
      for (new in c(raised, added)) {
        key <- paste(sort(new$symbols * 100L + new$orders), collapse = " ")
        new$count <- new$count + (grown[[key]]$count %||% 0)
        grown[[key]] <- new
      }
    }
    terms <- unname(grown)
  }
  terms
}

check_derivative <- function(curve, deriv) {
  if (deriv > curve$max_deriv) {
    abort(
      "`deriv` is ", deriv, ", but ", code(curve$label), " has derivatives up to ",
      curve$max_deriv, "."
    )
  }
}

# The multiplier of one term of the chain rule, whose symbols are columns among `sources`.
inner_derivatives <- function(term, sources, fit, frame, wrt) {
  scale <- term$count
  for (i in seq_along(term$symbols)) {
    source <- sources[[term$symbols[[i]]]]
    inner <- column_derivative(fit, frame, source$label, wrt, term$orders[[i]])
    scale <- scale * as.vector(if (is.null(source$column)) inner else inner[, source$column])
  }
  scale
}

# Whether some term or fixed column is a product of all these curves.
is_one_product <- function(curves, design) {
  holds <- function(product) all(curves %in% curves_of(product))
  length(curves) < 2L || any(vapply(c(design$terms, design$fixed), holds, NA))
}

derivative_pieces <- function(fit, frame, piece, labels, deriv, wrt) {
  design <- fit$design
  wrt <- derivative_variable(fit, labels, wrt)
  moves <- function(label) {
    label %in% labels && (label == wrt || wrt %in% all.vars(design$expressions[[label]]))
  }
  variables <- unname(which(vapply(design$variables, function(v) moves(v$label), NA)))
  curves <- which(vapply(design$curves, function(curve) curve$variable %in% variables, NA))
  lapply(design$curves[curves], check_derivative, deriv)
  # The symbols are the variables, as factors of products, and then the curves.
  sources <- design$variables[c(variables, vapply(design$curves[curves], `[[`, 0L, "variable"))]
  is_curve <- seq_along(sources) > length(variables)
  pieces <- list()
  for (term in chain_rule(vapply(sources, function(v) v$label == wrt, NA), deriv)) {
    factors <- term$symbols[!is_curve[term$symbols]]
    moving_curves <- curves[term$symbols[is_curve[term$symbols]] - length(variables)]
    if (anyDuplicated(factors) || !is_one_product(unique(moving_curves), design)) next
    scale <- inner_derivatives(term, sources, fit, frame, wrt)
    pieces <- c(pieces, list(c(piece, list(
      moving_variables = variables[factors], moving_curves = moving_curves,
      scale = if (!identical(scale, 1)) rep_len(scale, piece$nrows)
    ))))
  }
  offsets <- lapply(Filter(moves, design$offsets), function(label) {
    as.vector(column_derivative(fit, frame, label, wrt, deriv))
  })
  list(pieces = pieces, offset = Reduce(`+`, offsets))
}

derivative_label <- function(response, deriv) {
  switch(as.character(deriv),
    "0" = response,
    "1" = paste("Slope of", response),
    paste0("Derivative ", deriv, " of ", response)
  )
}
