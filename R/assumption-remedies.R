# The call that relaxes each assumption, built from expressions so that any name survives.
#
# A remedy is a list of the arguments of `mixspline()` that change.

remedy_calls <- function(fit, written, study, found, made) {
  vapply(made, function(test) {
    chosen <- found$alternative[[test]]
    changes <- switch(assumption_names[[test]],
      "independence" = serial_remedy(
        fit, if (chosen > 0L) study$independence[[chosen]], found$tied
      ),
      "constant variance" = variance_remedy(fit, study$variance[[chosen]]),
      "constant smoothness" = adaptive_remedy(fit, study$smoothness[[chosen]]$term),
      "equal roughness" = roughness_remedy(fit, study$roughness[[chosen]]$term),
      "equal subject slopes" = subject_remedy(fit, study$subjects[[chosen]], curved = FALSE),
      "equal subject curves" = subject_remedy(fit, study$subjects[[chosen]], curved = TRUE),
      "distribution" = family_remedy(fit, chosen)
    )
    call <- mended_call(fit, written, changes)
    paste(deparse(call, 500L, backtick = TRUE, control = NULL), collapse = " ")
  }, "")
}

# Whether an expression will still find the fit, as `fit` and `fits$a` do but `X[[i]]` does not.
is_lasting <- function(written) {
  if (is.symbol(written)) {
    return(!startsWith(as.character(written), ".") && written != "object")
  }
  head <- head_of(written)
  (head == "$" || head == "[[" && is.atomic(written[[3L]])) && is_lasting(written[[2L]])
}

# Through `update()`, or for a fit without a name as its whole call.
mended_call <- function(fit, written, changes) {
  call <- fit$call
  if (!is_lasting(written)) {
    # `do.call()` puts the data themselves in a call.
    holds_data <- any(vapply(call, function(part) !is.language(part) && length(part) > 1L, NA))
    written <- if (holds_data) quote(fit) else call
    if (!holds_data && !is.null(call$formula)) {
      side <- changes[["formula"]][[3L]] %||% fit$formula[[3L]]
      changes$formula <- call("~", fit$formula[[2L]], side)
      return(tidy_call(replace(call, names(changes), changes)))
    }
  }
  if (is.null(call$formula)) {
    return(vector_call(fit, written, changes))
  }
  tidy_call(as.call(c(quote(update), written, changes)))
}

tidy_call <- function(call) {
  names(call)[names(call) == "formula"] <- ""
  call
}

# `smoothing_spline()` has no formula and no `residual`.
vector_call <- function(fit, written, changes) {
  term <- unclass(fit$design$curves[[1L]]$term)
  settings <- c(if (term$order != 2L) list(order = as.double(term$order)), term[c("lambda", "df")])
  curve <- as.call(c(quote(spl), quote(x), Filter(Negate(is.null), settings)))
  if (!is.null(changes[["formula"]])) curve <- adaptive_call(curve)
  arguments <- c(
    list(formula = call("~", quote(y), curve), data = call("model.frame", written)),
    if (!is.null(fit$model[["(weights)"]])) list(weights = as.name("(weights)")),
    if (fit$method != "REML") list(method = fit$method),
    if (has_family(fit)) list(family = call("family", written))
  )
  changes$formula <- NULL
  tidy_call(as.call(c(quote(mixspline), replace(arguments, names(changes), changes))))
}

# The expression behind a label, as it can stand in a formula.
label_term <- function(fit, label) {
  expr <- fit$design$expressions[[label]]
  is_syntax <- head_of(expr) %in% c("+", "-", "*", "/", "^", ":", "(", "|", "%in%")
  if (is_syntax) call("I", expr) else expr
}

label_terms <- function(fit, labels, operator = ":") {
  if (length(labels) == 1L) {
    return(label_term(fit, labels))
  }
  if (length(labels) > 1L) joined_call(lapply(labels, label_term, fit = fit), operator)
}

ar1_form <- function(fit, directions, series) {
  if (length(c(directions, series)) == 0L) {
    return(NULL)
  }
  side <- label_terms(fit, directions, "+") %||% 1
  call("~", if (length(series) > 0L) call("|", side, label_terms(fit, series)) else side)
}

# The fit's own `variance`, or NULL.
given_variance <- function(fit) {
  given <- fit$arguments$values[["residual"]]
  power <- given[["mean_power"]]
  if (!is.null(power)) {
    return(as.call(c(quote(mean_power), power$power, if (power$constant) list(constant = TRUE))))
  }
  labels <- fit$design$residual[["variance"]] %||% fit$design[["variance_labels"]]
  side <- given[["curve"]][[2L]] %||% label_terms(fit, labels)
  if (!is.null(side)) call("~", side)
}

residual_call <- function(name, ...) {
  arguments <- list(...)
  as.call(c(as.name(name), arguments[lengths(arguments) > 0L]))
}

# Without a `course` the rows are one series, in their own order.
serial_remedy <- function(fit, course, tied) {
  directions <- c(course$label, course$across)
  if (length(directions) > 1L) directions <- intersect(names(fit$model), directions)
  form <- ar1_form(fit, directions, course$series)
  family <- fit$design[["family"]]
  # A latent process is the extra variation of these families, or cannot be told from it.
  plain <- switch(family$family %||% "gaussian",
    quasipoisson = quote(poisson()),
    quasibinomial = call("binomial", family$link)
  )
  nugget <- if (tied && !has_family(fit)) TRUE
  variance <- if (is.null(plain)) given_variance(fit)
  residual <- residual_call("ar1", form, variance = variance, nugget = nugget)
  c(list(residual = residual), if (!is.null(plain)) list(family = plain))
}

variance_remedy <- function(fit, spread) {
  variance <- switch(spread$kind,
    along = call("~", call("spl", fit$design$expressions[[spread$label]])),
    between = call("~", label_terms(fit, spread$label)),
    growing = quote(mean_power())
  )
  list(residual = residual_with(fit, variance))
}

# The fit's own correlation, if it has any, with this `variance`.
residual_with <- function(fit, variance, nugget = isTRUE(own[["nugget"]])) {
  own <- fit$design$residual
  if (!isTRUE(own$correlated)) {
    return(if (!is.null(variance)) call("independent", variance = variance))
  }
  residual_call("ar1", ar1_form(fit, c(own[["time"]], own[["across"]]), own[["series"]]),
    variance = variance, phi = if (!is.null(own[["sets"]])) call("~", label_terms(fit, own$sets)),
    nugget = if (nugget) TRUE
  )
}

# In the order of `Departure` in the core.
departures <- c("tails", "skew", "counts", "binary", "overdispersion")

family_remedy <- function(fit, departure) {
  departure <- departures[[departure]]
  family <- fit$design[["family"]]
  # A log link changes what an offset means.
  has_logs <- length(fit$design$offsets) == 0L && departure == "skew" && min(fit$model[[1L]]) > 0
  new <- switch(departure,
    counts = quote(negative_binomial()),
    binary = quote(binomial()),
    overdispersion = if (is_binomial(family)) {
      call("quasibinomial", family$link)
    } else {
      quote(negative_binomial())
    },
    if (has_logs) quote(Gamma("log")) else quote(student_t())
  )
  c(
    list(family = new), if (fit$method != "REML") list(method = "REML"),
    if (has_error_structure(fit)) errors_under(fit, head_of(new))
  )
}

# What the family can have of the fit's errors. Its own noise is the nugget, and the variance of
# counts is set by their mean.
errors_under <- function(fit, family) {
  variance <- if (family %in% c("student_t", "Gamma")) given_variance(fit)
  if (family == "Gamma" && head_of(variance) == "mean_power") variance <- NULL
  list(residual = residual_with(fit, variance, nugget = FALSE))
}
