#' Variances in the shape that lme4 gives them
#'
#' The values of [variance_components()], arranged as by `lme4::VarCorr()`.
#'
#' @param x A fit.
#' @param sigma,... Must not be given.
#' @return A list with a covariance matrix for each random term and for each variance of a curve.
#'   Each has the attributes `stddev` and `correlation`, and the list has `sc`, which is `sigma()`.
#'   `as.data.frame()` gives the columns `grp`, `var1`, `var2`, `vcov` and `sdcor`.
#' @examples
#' VarCorr(mixspline(circumference ~ spl(age) + (age | Tree), Orange))
#' @aliases VarCorr
#' @importFrom nlme VarCorr
#' @export VarCorr
#' @export
VarCorr.mixspline <- function(x, sigma = 1, ...) { # nolint: object_name_linter.
  check_dots_empty("VarCorr()", ...)
  if (!missing(sigma)) abort("`VarCorr()` takes `sigma` from the fit, so leave it out.")
  components <- check_fit(x, "x")$components
  labels <- components$term[-length(components$term)]
  blocks <- Map(function(label, variance) matrix(variance, dimnames = list(label, label)), labels,
    components$variance[seq_along(labels)]
  )
  kept <- rep(TRUE, length(blocks))
  effects <- which(vapply(x$design$terms, is_effects_term, NA))
  for (k in seq_along(effects)) {
    term <- x$effects[[k]]
    rows <- which(component_terms(x$design) == effects[[k]])
    blocks[[rows[[1L]]]] <- structure(term$covariance, dimnames = rep(list(term$columns), 2L))
    names(blocks)[[rows[[1L]]]] <- term$label
    kept[rows[-1L]] <- FALSE
  }
  blocks <- lapply(blocks[kept], function(covariance) {
    sd <- stats::setNames(sqrt(diag(covariance)), rownames(covariance))
    correlation <- covariance / outer(sd, sd)
    diag(correlation) <- 1
    structure(covariance, stddev = sd, correlation = correlation)
  })
  names(blocks) <- make.unique(as.character(names(blocks)))
  structure(blocks, sc = x$sigma, useSc = has_dispersion(x), class = "mixspline_varcorr")
}

#' @export
as.data.frame.mixspline_varcorr <- function(x, row.names = NULL, # nolint: object_name_linter.
                                            optional = FALSE, ...) {
  parts <- Map(names(x), unclass(x), f = function(group, block) {
    pairs <- which(lower.tri(block), arr.ind = TRUE)
    names <- rownames(block)
    list(
      grp = rep(group, length(names) + nrow(pairs)), var1 = c(names, names[pairs[, 2L]]),
      var2 = c(rep(NA, length(names)), names[pairs[, 1L]]), vcov = c(diag(block), block[pairs]),
      sdcor = c(attr(block, "stddev"), attr(block, "correlation")[pairs])
    )
  })
  sigma <- attr(x, "sc")
  last <- list(
    grp = "Residual", var1 = NA_character_, var2 = NA_character_, vcov = sigma^2, sdcor = sigma
  )
  if (!attr(x, "useSc")) last <- lapply(last, `[`, 0L)
  columns <- lapply(stats::setNames(nm = names(last)), function(name) {
    c(unlist(lapply(parts, `[[`, name), use.names = FALSE), last[[name]])
  })
  as.data.frame(columns, row.names, optional, ...)
}

#' @export
print.mixspline_varcorr <- function(x, digits = 4L, ...) {
  check_dots_empty("print()", ...)
  check_digits(digits)
  table <- as.data.frame(x)
  paired <- !is.na(table$var2)
  names <- ifelse(paired, paste(table$var1, "with", table$var2), table$var1)
  print_table(list2DF(list(
    Groups = table$grp, Name = replace(names, is.na(names) | names == table$grp, ""),
    Variance = replace(table$vcov, paired, NA), Std.Dev. = replace(table$sdcor, paired, NA),
    Corr = replace(table$sdcor, !paired, NA)
  )), digits)
  invisible(x)
}
