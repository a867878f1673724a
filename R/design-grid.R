# The grid of an `ar1()` that has two directions, or that is a latent process.
#
# Each series has a cell for every combination of its own distinct positions, with the first
# direction fastest. Errors that are the process itself need a row in each cell, so other rows stand
# in for the gaps, each with a fixed effect. A latent process has an effect for each cell.

# A grid may have this many cells for each row, beyond the first few.
max_cells_per_row <- 10L
spare_cells <- 2000L

is_latent <- function(residual) isTRUE(residual[["latent"]])

is_on_grid <- function(residual) is_latent(residual) || !is.null(residual[["across"]])

grid_positions <- function(residual, frame) {
  if (is.null(residual[["across"]])) {
    return(list(series_times(residual, frame), numeric(nrow(frame))))
  }
  lapply(c(residual$time, residual$across), function(label) {
    column <- frame[[label]]
    if (is.factor(column)) factor_occasions(column, label) else numeric_column(frame, label)
  })
}

# The `place` of each row among the distinct positions of its series, from zero; the `count` of
# those in each series; and their lags, series after series.
grid_direction <- function(position, series) {
  order <- order(series, position)
  starts <- c(TRUE, diff(series[order]) != 0)
  gaps <- c(0, diff(position[order]))
  new <- starts | gaps > time_rounding(position)
  count <- tabulate(series[order][new])
  before <- cumsum(count) - count
  linked <- !starts[new]
  steps <- if (any(linked)) time_steps(gaps[new][linked], position)
  list(
    place = replace(order, order, cumsum(new)) - before[series] - 1L, count = count,
    before = before, lags = replace(numeric(sum(new)), linked, steps$lags),
    regular = steps$regular, unit = steps$unit
  )
}

# A number for each row's series. With `strata`, the series of one come together.
series_codes <- function(residual, frame, strata = NULL) {
  for (label in residual$series) as_groups(take_rows(frame[[label]], 1L), label)
  series <- combinations(frame[residual$series])
  if (is.null(strata)) series else match(series, unique(series[order(strata)]))
}

is_constant_within <- function(values, series) all(values == values[match(series, series)])

# The `cell` of each row, and for the cells what Rust reads as an autoregression.
error_grid <- function(residual, frame, strata = NULL) {
  series <- series_codes(residual, frame, strata)
  directions <- lapply(grid_positions(residual, frame), grid_direction, series)
  one <- directions[[1L]]
  two <- directions[[2L]]
  sizes <- as.double(one$count) * two$count
  check_grid(residual, directions, sum(sizes), nrow(frame))
  owner <- rep(seq_along(sizes), sizes)
  within <- sequence(sizes) - 1L
  width <- one$count[owner]
  first <- match(owner, series)
  grid <- list(
    cell = as.integer(
      (cumsum(sizes) - sizes)[series] + two$place * one$count[series] + one$place + 1
    ),
    order = seq_along(owner), lag = one$lags[one$before[owner] + within %% width + 1L],
    regular = one$regular, unit = one$unit, sets = correlation_sets(residual, frame)$codes[first],
    sizes = if (is.null(strata)) length(owner) else tabulate(strata[first])
  )
  if (!is.null(residual[["across"]])) {
    grid$across <- list(
      previous = seq_along(owner) - width * (within >= width),
      lag = two$lags[two$before[owner] + within %/% width + 1L], regular = two$regular,
      unit = two$unit
    )
  }
  grid
}

check_grid <- function(residual, directions, cells, rows) {
  labels <- c(residual[["time"]], residual[["across"]])
  for (i in seq_len(max(length(labels), 1L))) {
    if (!is.null(directions[[i]]$unit)) next
    if (length(labels) < 2L) abort("`ar1()` needs a series with at least two times.")
    abort(
      "`ar1()` needs two values of ", code(labels[[i]]), " within a series, but it has one. ",
      "Leave it out, as in `ar1(~ ", labels[[3L - i]], ")`."
    )
  }
  if (cells > max_cells_per_row * rows + spare_cells) {
    abort(
      code(labels), " span a grid of ", big_number(cells), " cells for ", big_number(rows),
      " rows, but the limit is ", max_cells_per_row, " for each. Name separate fields after a ",
      "bar, or fit scattered points with a surface, as in `pspl(x):pspl(z)`.",
      class = "limit"
    )
  }
}

# The strata of the residual variance, if each is a set of whole series.
whole_strata <- function(design, frame) {
  if (!is.null(design$variance_group)) {
    strata <- grouping_codes(design$groupings[[design$variance_group]], frame)
    if (is_constant_within(strata, series_codes(design$residual, frame))) strata
  }
}

# What the mixed solver needs to know of correlated errors.
error_structure <- function(design, frame) {
  residual <- design$residual
  if (is_latent(residual)) {
    process <- error_grid(residual, frame, whole_strata(design, frame))
    precision <- if (is.null(design[["family"]])) frame[["(precision)"]]
    if (!is.null(precision)) process$scale <- 1 / sqrt(precision)
    process$ceiling <- residual[["ceiling"]]
    return(list(process = process))
  }
  if (!is_on_grid(residual)) {
    return(c(autoregression(residual, frame), ceiling = residual[["ceiling"]]))
  }
  grid <- error_grid(residual, frame)
  if (anyDuplicated(grid$cell)) refuse_shared_plot(residual, frame, anyDuplicated(grid$cell))
  row <- match(grid$order, grid$cell)
  empty <- which(is.na(row))
  cell <- c(grid$cell, empty)
  # A neighbour's row adds no links to those that the gap makes anyway.
  filled <- which(!is.na(row))
  gaps <- row[filled[pmax(findInterval(empty, filled), 1L)]]
  row[empty] <- nrow(frame) + seq_along(empty)
  grid$across[c("previous", "lag")] <- list(row[grid$across$previous[cell]], grid$across$lag[cell])
  c(
    grid[c("regular", "unit", "across")], if (length(gaps) > 0L) list(gaps = gaps),
    list(order = row, lag = grid$lag[cell], sets = grid$sets[cell]), ceiling = residual[["ceiling"]]
  )
}

refuse_shared_plot <- function(residual, frame, row) {
  labels <- c(residual$time, residual$across, residual$series)
  values <- vapply(labels, function(label) format(frame[[label]][row]), "")
  abort(
    "`ar1()` needs one row for each plot, but there are two at ",
    paste(labels, "=", values, collapse = ", "), ". Name separate fields after a bar, as in ",
    "`ar1(~ row + col | site)`, or allow for repeated rows with `nugget = TRUE`."
  )
}

# For `phi = ~ g`, the `codes` of the rows' levels and their `names`.
correlation_sets <- function(residual, frame) {
  labels <- residual[["sets"]]
  if (length(labels) == 0L) {
    return(NULL)
  }
  groups <- lapply(labels, function(label) as_groups(frame[[label]], label))
  codes <- combinations(frame[labels])
  if (!is_constant_within(codes, series_codes(residual, frame))) {
    abort(
      code(paste(labels, collapse = ":")), " changes within a series, so it cannot choose `phi`. ",
      "Put it after the bar too, as in `ar1(~ row + col | site, phi = ~site)`."
    )
  }
  if (max(codes) > max_variance_groups) {
    abort(
      code(paste(labels, collapse = ":")), " has ", max(codes), " levels, but the limit for ",
      "correlations is ", max_variance_groups, ".",
      class = "limit"
    )
  }
  first <- match(seq_len(max(codes)), codes)
  names <- lapply(groups, function(group) as.character(group[first]))
  list(codes = codes, names = do.call(paste, c(names, sep = ":")))
}
