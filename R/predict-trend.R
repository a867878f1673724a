# Marginal means over a trend. emmeans holds a number at its mean, where a curve may have a ridge
# or a trough. So a curve or surface that is the same for every treatment is averaged over instead.

# The `inputs` of such curves, where the request leaves all those of one curve or surface at their
# means. The trends of several fields come apart, as the `positions` and the `sites` that they read.
grid_trend <- function(fit, grid, re_form) {
  design <- fit$design
  frame <- active_frame(fit$model)
  curved <- unlist(lapply(curve_arguments(design), label_inputs, design = design))
  free <- setdiff(intersect(curved, names(grid)), requested_variables())
  free <- Filter(function(input) {
    isTRUE(all.equal(unique(as.double(grid[[input]])), mean(as.double(frame[[input]]))))
  }, free)
  products <- term_inputs(fit, re_form)
  trend <- list()
  for (set in linked_sets(lapply(products, intersect, curved))) {
    sites <- setdiff(unlist(Filter(function(inputs) any(inputs %in% set), products)), set)
    if (!all(set %in% free)) next
    if (length(sites) == 0L) {
      trend$inputs <- c(trend$inputs, set)
    } else if (are_fields(fit, frame, set, sites)) {
      trend[c("positions", "sites")] <- list(c(trend$positions, set), union(trend$sites, sites))
    }
  }
  trend
}

# Whether the levels of `sites` are fields with their own plots, and not treatments.
are_fields <- function(fit, frame, positions, sites) {
  design <- fit$design
  if (!all(vapply(sites, is_grouping_input, NA, fit = fit))) {
    return(FALSE)
  }
  if (!is.null(design$residual[["across"]])) {
    along <- label_inputs(design, c(design$residual$time, design$residual$across))
    return(
      all(positions %in% along) && all(sites %in% label_inputs(design, design$residual$series))
    )
  }
  site <- combinations(frame[sites])
  count <- function(input) tabulate(site[!duplicated(combinations(frame[c(sites, input)]))])
  cells <- Reduce(`*`, lapply(positions, count))
  length(positions) == 2L && all(cells <= 2 * tabulate(site)) &&
    !anyDuplicated(combinations(frame[c(sites, positions)]))
}

# The `basis` of a `grid` with a further coefficient for each site: the mean of its trend over its
# own plots, less that at the grid's position. Like the others, it is given as a change from the
# first row, and its `query` has them all.
with_site_trends <- function(basis, fit, grid, trend, re_form) {
  frame <- active_frame(fit$model)
  read <- c(trend$sites, trend$positions)
  plots <- frame_rows(frame[read], which(!duplicated(combinations(frame[read]))))
  text <- function(rows) {
    do.call(paste, c(unname(lapply(rows[trend$sites], as.character)), sep = "\r"))
  }
  names <- intersect(text(grid), text(plots))
  plots <- frame_rows(plots, which(text(plots) %in% names))
  site <- match(text(plots), names)
  known <- which(!is.na(basis$values))
  count <- length(names)
  rows <- frame_rows(basis$rows, c(known, rep(1L, 2L * count + nrow(plots))))
  placed <- length(known) + count + seq_len(count + nrow(plots))
  sites <- frame_rows(grid, match(names, text(grid))[c(seq_len(count), site)])
  for (name in trend$sites) rows[[name]][placed] <- sites[[name]]
  for (name in trend$positions) rows[[name]][placed[-seq_len(count)]] <- plots[[name]]
  basis$query <- grid_rows(fit, rows, re_form)
  basis$query$sums <- list(
    index = c(seq_along(known), length(known) + c(seq_len(count), seq_len(count), site)),
    weights = c(rep(c(1, 1, -1), c(length(known), count, count)), 1 / tabulate(site)[site]),
    runs = list()
  )
  basis$values <- c(basis$values, posterior(fit, basis$query)$mean[-seq_along(known)])
  basis$x <- cbind(basis$x, outer(text(grid), names, "=="))
  basis
}

# Those that the call to emmeans names in `specs`, `by` or `at`, none of which it passes on.
requested_variables <- function() {
  asked <- list()
  for (i in seq_len(sys.nframe())) {
    home <- environment(sys.function(i))
    if (!identical(home, asNamespace("emmeans"))) next
    for (name in intersect(c("specs", "by", "at"), names(formals(sys.function(i))))) {
      if (eval(call("missing", as.name(name)), sys.frame(i))) next
      value <- sys.frame(i)[[name]]
      asked <- c(asked, if (name == "at") names(value) else value)
    }
  }
  unlist(lapply(asked, function(one) if (is.language(one)) all.vars(one) else one))
}
