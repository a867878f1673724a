#' @rdname mixspline-methods
#' @param digits The number of significant digits to show.
#' @export
print.mixspline <- function(x, digits = 4L, ...) {
  check_dots_empty("print()", ...)
  check_digits(digits)
  print_heading(check_fit(x))
  print_variances(x, digits)
  if (length(x$coefficients) > 0L) {
    cat("\nFixed effects:\n")
    print(utils::head(x$coefficients, 24L), digits = digits)
    if (length(x$coefficients) > 24L) cat("and", length(x$coefficients) - 24L, "more\n")
  }
  print_footing(x, digits)
  invisible(x)
}

big_number <- function(count) format(count, big.mark = ",", scientific = FALSE)

print_heading <- function(fit) {
  cat("Mixed-model spline fit by ", fit$method, "\n", sep = "")
  cat("Formula: ", deparse1(fit$formula), "\n", sep = "")
  if (has_family(fit)) cat("Family: ", family_text(fitted_family(fit)), "\n", sep = "")
  related <- vapply(design_relations(fit$design), `[[`, "", "label")
  if (length(related) > 0L) cat("Related levels: ", toString(related), "\n", sep = "")
  omitted <- stats::naprint(fit$na.action)
  cat(big_number(fit$nobs), "observations")
  if (nzchar(omitted)) cat(" (", omitted, ")", sep = "")
  curves <- fit$design$curves
  counts <- vapply(curves, function(curve) big_number(curve[["knots"]]), "")
  labels <- vapply(curves, `[[`, "", "label")
  surfaces <- lapply(Filter(is_surface_term, fit$design$terms), `[[`, "margins")
  knots <- vapply(c(setdiff(seq_along(curves), unlist(surfaces)), surfaces), function(own) {
    paste(paste(counts[own], collapse = " by "), "knots in", paste(labels[own], collapse = ":"))
  }, "")
  cat(paste0("; ", unique(knots), recycle0 = TRUE), "\n", sep = "")
}

print_variances <- function(fit, digits) {
  table <- variance_components(fit)
  if (!has_dispersion(fit)) {
    table <- structure(table[-nrow(table), ], correlations = attr(table, "correlations"))
  }
  if (nrow(table) > 0L) {
    cat("\nVariance components:\n")
    print(table, digits = digits)
  }
}

print_footing <- function(fit, digits) {
  cat(
    "\n", if (has_dispersion(fit)) c("sigma ", format(fit$sigma, digits = digits), ", "),
    "effective degrees of freedom ", format(fit$edf, digits = digits),
    if (!is_quasi(fit)) c(", REML log-likelihood ", format(round(fit$loglik, 3L), nsmall = 3L)),
    "\n",
    sep = ""
  )
  if (has_variance_function(fit)) {
    text <- describe_variance(fit, function(value) format(value, digits = digits))
    writeLines(strwrap(paste0(spread_name(fit), ": ", text)))
  }
  if (fit$sigma == 0) {
    cat("The fit interpolates the data: the residual variance is zero.\n")
  }
  cat(smoothness_notes(fit), overdispersion_note(fit), shape_note(fit), sep = "")
  if (isTRUE(fit$separated)) {
    cat("A term separates the responses, so its estimates and the likelihood are arbitrary.\n")
  } else if (!fit$converged) {
    cat("The search for the variance parameters did not converge.\n")
  }
}

# Each number has its own format, since variances in one table can differ by many powers of ten.
print_table <- function(table, digits) {
  cells <- lapply(table, function(column) {
    if (!is.numeric(column)) {
      return(format(column))
    }
    ifelse(is.na(column), "", vapply(column, format, "", digits = digits))
  })
  cells <- Filter(function(column) any(nzchar(column)), cells)
  print(as_frame(cells, .set_row_names(nrow(table))), row.names = FALSE)
}
