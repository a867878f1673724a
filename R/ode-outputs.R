# What is measured. Outputs are a matrix of `vectors` h, with a named column for each, and their
# `volumes`: in the design by name or NA, and in the model by position among the rates or 0.

check_outputs <- function(observe, outputs, system) {
  if (!inherits(observe, "formula")) {
    if (!is.null(outputs)) {
      abort("`outputs` needs `observe = ~ column`, whose values it explains.")
    }
    return(single_output(observe, system))
  }
  if (is.list(outputs) && all(lengths(outputs) == 1L)) outputs <- unlist(outputs)
  if (!is.null(outputs) && (!is.character(outputs) || !has_distinct_names(outputs))) {
    abort("`outputs` must be text with distinct names, as in `c(parent = \"fast + slow\")`.")
  }
  species <- stats::setNames(nm = setdiff(system$states, names(outputs)))
  parse_outputs(c(outputs, species), system, "outputs")
}

single_output <- function(observe, system) {
  if (is.character(observe) && length(observe) == 1L) {
    return(parse_outputs(unname(observe), system, "observe"))
  }
  vector <- state_vector(observe, system$states, "observe")
  vectors <- matrix(vector, dimnames = list(system$states, describe_states(vector)))
  list(vectors = vectors, volumes = NA_character_)
}

parse_outputs <- function(texts, system, name) {
  each <- lapply(texts, parse_output, system$states, name)
  vectors <- do.call(cbind, lapply(each, `[[`, "vector"))
  colnames(vectors) <- names(texts) %||% vapply(each, function(x) describe_states(x$vector), "")
  list(vectors = vectors, volumes = vapply(each, `[[`, "", "volume", USE.NAMES = FALSE))
}

# "fast + 2 slow" or "(fast + slow) / V".
parse_output <- function(text, states, name) {
  if (text %in% states) {
    return(list(vector = state_vector(text, states, name), volume = NA_character_))
  }
  refuse <- function(...) {
    abort(code(name), ", ", strtrim(encodeString(text, quote = "\""), 60L), ", ", ...)
  }
  if (is.na(text) || !is_short_text(text)) refuse("is not a short line of valid text.")
  parts <- split_text(text, "/")
  volume <- parts[2L]
  named <- grepl("^[[:alpha:]][[:alnum:]._]*$", volume) && !(volume %in% states)
  if (length(parts) > 2L || (length(parts) == 2L && !named)) {
    refuse("must be a sum of species over the name of one parameter, as in \"blood / V\".")
  }
  amounts <- parse_species(trimws(sub("^[(](.*)[)]$", "\\1", parts[[1L]])), refuse)
  vector <- state_columns(names(amounts), states, name) %*% amounts
  list(vector = vector[, 1L], volume = volume)
}

# The output that each row measures.
output_index <- function(frame, design, outputs) {
  if (!is.character(design$observe)) {
    return(rep.int(1L, nrow(frame)))
  }
  given <- as.character(frame[[design$observe]])
  check_members(given, colnames(outputs$vectors), design$observe, "species")
  match(given, colnames(outputs$vectors))
}

# Adds the outputs that the rows measure, and the `fixed` value or NA of each rate and volume.
with_outputs <- function(model, frame, design, settings) {
  index <- output_index(frame, design, design$outputs)
  seen <- which(tabulate(index) > 0L)
  volumes <- design$outputs$volumes[seen]
  extra <- setdiff(volumes, c(settings$system$rates, NA))
  labels <- c(settings$system$rates, extra)
  fixed <- check_fixed_rates(settings$fixed, settings$system, labels, volumes)
  model <- c(model, list(
    observed = match(index, seen)[model$rows],
    observe = design$outputs$vectors[, seen, drop = FALSE],
    volumes = match(volumes, labels, 0L), fixed = stats::setNames(fixed[labels], labels)
  ))
  if (length(extra) > 0L) {
    model$volume_sizes <- vapply(match(extra, labels), volume_size, 0, model)
  }
  model
}

check_fixed_rates <- function(fixed, system, labels, volumes) {
  fixed <- check_named_numbers(fixed, "fixed", labels, "rate")
  if (!isFALSE(system[["positive"]]) && any(fixed < 0)) {
    abort("`fixed` gives the rate ", code(names(fixed)[fixed < 0]), " a negative value.")
  }
  values <- c(fixed, system[["start"]])
  flawed <- intersect(names(values)[values <= 0], volumes)
  if (length(flawed) > 0L) abort("The volume ", code(flawed), " must be positive.")
  fixed
}

# A first guess: the largest amount that a series is given, over the most that it shows.
volume_size <- function(at, model) {
  count <- length(model$counts)
  largest <- function(values, series) as.vector(tapply(values, factor(series, seq_len(count)), max))
  given <- colSums(abs(model$known), na.rm = TRUE)
  given <- pmax(given, largest(as.double(model$doses$amount), model$doses$series), na.rm = TRUE)
  scaled <- is.na(c(1, model$fixed)[model$volumes + 1L])
  if (all(given == 0) && all(scaled)) {
    abort(
      "The volume ", code(names(model$fixed)[[at]]), " cannot be told from an unknown amount. ",
      "Give the dose in `initial` or `doses`, or leave out the volume.",
      class = "unobservable"
    )
  }
  response <- if (is.null(model$log_scale)) abs(model$response) else exp(model$response)
  own <- model$volumes[model$observed] == at
  if (all(given == 0)) given <- max(response[!own])
  sizes <- given / largest(response[own], row_series(model)[own])
  sizes <- sizes[is.finite(sizes) & sizes > 0]
  if (length(sizes) > 0L) stats::median(sizes) else 1
}

# All the outputs that a fit can predict, with the positions of their volumes.
fitted_outputs <- function(fit) {
  design <- fit$design
  named <- if (is.character(design$observe)) ~column else design$observe
  outputs <- design[["outputs"]] %||% check_outputs(named, NULL, fit$system)
  volumes <- match(outputs$volumes, names(fit$solver$rates), 0L)
  usable <- volumes > 0L | is.na(outputs$volumes)
  list(vectors = outputs$vectors[, usable, drop = FALSE], volumes = volumes[usable])
}

# As in "blood / V".
describe_outputs <- function(model) {
  volumes <- c("", paste(" /", names(model$rates)))[(model[["volumes"]] %||% 0L) + 1L]
  sums <- apply(model$observe, 2L, describe_states)
  wrapped <- nzchar(volumes) & colSums(model$observe != 0) > 1L
  paste0(ifelse(wrapped, paste0("(", sums, ")"), sums), volumes)
}

# Cuts at zero the `values` of sums of amounts that cannot be negative.
at_least_zero <- function(model, values, vectors) {
  if (isTRUE(model[["nonnegative"]]) && all(vectors >= 0)) pmax(values, 0) else values
}
