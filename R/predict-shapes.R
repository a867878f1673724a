# Intervals of fits whose curves have shapes.
#
# The plain interval, which allows for the estimated variances, is cut to the share of it that draws
# from the posterior reach once they are given the shape. Then whatever is certain tightens the
# limits: the sign of a derivative, and that a rising curve which is above a limit stays above it.

any_shapes <- function(sources) {
  for (source in sources) if (has_shapes(source$fit$design[["curves"]])) return(TRUE)
  FALSE
}

limits_within <- function(mean, reach) {
  cbind(fit = mean, lwr = mean - reach[, 1L], upr = mean + reach[, 2L])
}

# How much wider a band with this `critical` value is than pointwise intervals.
band_stretch <- function(critical, sources, result, level) {
  max(critical / critical_value(sources, result, "confidence", level), 1, na.rm = TRUE)
}

shape_shares <- function(sources, level, stretch) {
  critical <- stretch * stats::qt((1 + level) / 2, most_df(sources))
  Reduce(`+`, lapply(sources, function(source) {
    is_shaped <- any_shapes(list(source))
    source$weight * if (is_shaped) mixed_shares(source$fit, source$rows, critical) else 1
  }))
}

# The limits of `predict()`. For new observations, `noisy` is the `result` with their noise.
shaped_limits <- function(result, noisy, sources, interval, level, deriv) {
  critical <- critical_value(sources, result, interval, level)
  width <- critical * sqrt(result$averaged)
  limits <- if (length(sources) > 1L) {
    with_limits(result, sources, interval, level)
  } else {
    stretch <- band_stretch(critical, sources, result, level)
    tightened_limits(result$mean, width, sources[[1L]], level, stretch, deriv)
  }
  if (is.null(noisy)) {
    return(limits)
  }
  kept <- (limits[, -1L, drop = FALSE] - result$mean) / critical
  sd <- sqrt(kept^2 + noisy$averaged - result$averaged)
  limits_within(result$mean, critical_value(sources, noisy, interval, level) * sd)
}

tightened_limits <- function(mean, width, source, level, stretch, deriv) {
  fit <- source$fit
  own <- seq_along(mean)
  # On the scale of the response, the offset of a derivative is a part of it.
  offset <- if (deriv == 0L) source$rows[["offset"]] %||% 0 else 0
  for (known in known_signs(fit, source$rows, deriv, 1L)) {
    source$rows$offset <- NULL
    source$rows <- with_anchors(fit, source$rows, known)
  }
  mean <- mean - offset
  if (source$rows$nrows > length(own)) {
    anchors <- source
    anchors$rows <- select_rows(fit, source$rows, seq_len(source$rows$nrows)[-own])
    found <- source_posterior(anchors, "variance")
    critical <- stretch * critical_value(list(anchors), found, "confidence", level)
    mean <- c(mean, found$mean)
    width <- c(width, critical * sqrt(found$averaged))
  }
  reach <- width * shape_shares(list(source), level, stretch)
  limits <- limits_within(mean, cbind(reach, reach, deparse.level = 0L))
  for (known in known_signs(fit, source$rows, deriv, 0L)) {
    limits <- signed_limits(limits, width, known$sign)
  }
  for (known in known_signs(fit, source$rows, deriv, 1L)) {
    limits <- monotone_limits(limits, source$rows, known)
  }
  limits[, 2L] <- pmin(limits[, 2L], limits[, 1L])
  limits[, 3L] <- pmax(limits[, 3L], limits[, 1L])
  limits[own, , drop = FALSE] + offset
}

# The shapes that settle the sign of the rows, which are derivatives of the order `deriv`, when they
# are differentiated `further` times. Each is its scope with the `sign` of each row, or zero.
known_signs <- function(fit, rows, deriv, further) {
  included <- which(vapply(effect_flags(rows$terms), any, NA))
  signs <- lapply(shape_scopes(fit$design), function(scope) {
    shape <- scope$shape[shape_orders[scope$shape] == deriv + further]
    is_whole <- setequal(intersect(included, c(scope$varying, scope$seasons)), scope$terms)
    if (length(shape) == 1L && is_whole && is_own_derivative(fit, rows, scope, deriv, further)) {
      c(scope, list(sign = shape_signs[[shape]] * row_signs(fit, rows, scope, deriv)))
    }
  })
  signs[lengths(signs) > 0L]
}

# Whether the rows move with the variable of the shape alone, and by a plain multiple.
is_own_derivative <- function(fit, rows, scope, deriv, further) {
  design <- fit$design
  if (!is.null(scope$by)) {
    whole <- with_dependence(replace(scope, "by", list(NULL)), design)
    if (!identical(whole$terms, scope$terms)) return(FALSE)
  }
  if (deriv == 0L) {
    return(TRUE)
  }
  inputs <- label_inputs(design, design$variables[[scope$variable]]$label)
  is_along <- vapply(rows$pieces, function(piece) {
    arguments <- vapply(design$curves[piece$moving_curves], `[[`, 0L, "variable")
    moving <- c(piece$moving_variables, arguments)
    all(moving == scope$variable) &&
      (length(moving) == deriv || further == 0L && deriv == 1L) &&
      (further == 0L || length(unique(piece$scale)) <= 1L)
  }, NA)
  all(is_along) && !any(label_inputs(design, design$offsets) %in% inputs)
}

row_signs <- function(fit, rows, scope, deriv) {
  values <- rows$pieces[[1L]]$variables
  multiple <- rep(as.double(deriv == 0L), rows$nrows)
  for (piece in rows$pieces) {
    if (deriv > 0L && sum(piece$moving_curves == scope$curves[[1L]]) == deriv) {
      multiple <- multiple + (piece$scale %||% 1)
    }
  }
  for (index in scope$moderators) {
    ends <- range(variable_values(fit$design$variables[[index]], active_frame(fit$model)))
    multiple[values[[index]] < ends[[1L]] | values[[index]] > ends[[2L]]] <- 0
  }
  sign(multiple) * if (is.null(scope$by)) 1 else sign(values[[scope$by]])
}

# Numbers the sets of rows that differ only in one `variable`.
row_lines <- function(rows, variable) {
  columns <- lapply(rows$pieces, function(piece) {
    c(lapply(piece$groups, as.vector), piece$variables[-variable])
  })
  columns <- unique(unname(unlist(columns, recursive = FALSE)))
  combinations(list2DF(columns, rows$nrows))
}

max_anchored_lines <- 100L

# Adds fixed points to each line, so that its limits hardly depend on which rows were asked for.
with_anchors <- function(fit, rows, known) {
  firsts <- which(!duplicated(row_lines(rows, known$variable)))
  if (length(firsts) > max_anchored_lines) {
    return(rows)
  }
  ends <- range(fit$design$curves[[known$curves[[1L]]]]$spec$knots)
  steps <- c(-2^(1:-5), 0:48 / 48, 1 + 2^(-5:1))
  own <- seq_len(rows$nrows)
  rows <- select_rows(fit, rows, c(own, rep(firsts, each = length(steps))))
  rows$pieces <- lapply(rows$pieces, function(piece) {
    piece$variables[[known$variable]][-own] <- ends[[1L]] + steps * diff(ends)
    piece
  })
  rows
}

monotone_limits <- function(limits, rows, known) {
  along <- known$sign * rows$pieces[[1L]]$variables[[known$variable]]
  line <- row_lines(rows, known$variable)
  usable <- which(known$sign != 0 & !is.na(rowSums(limits)) & tabulate(line)[line] > 1L)
  at <- usable[order(line[usable], along[usable])]
  if (length(at) > 0L) {
    limits[at, 2L] <- stats::ave(limits[at, 2L], line[at], FUN = cummax)
    limits[rev(at), 3L] <- stats::ave(limits[rev(at), 3L], line[rev(at)], FUN = cummin)
  }
  limits
}

# Towards zero the interval keeps its plain `width`, so that it holds zero wherever the curve could
# be flat.
signed_limits <- function(limits, width, sign) {
  at <- which(sign * limits[, 1L] > -1e-6 * width & sign != 0)
  size <- pmax(sign[at] * limits[at, 1L], 0)
  inner <- cbind(at, 2L + (sign[at] < 0))
  outer <- cbind(at, 3L - (sign[at] < 0))
  limits[at, 1L] <- sign[at] * size
  limits[inner] <- sign[at] * pmax(size - width[at], 0)
  limits[outer] <- sign[at] * pmax(sign[at] * limits[outer], size)
  limits
}
