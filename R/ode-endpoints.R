#' Half-lives, areas and peaks
#'
#' The figures by which a kinetic study is reported, for each measured species, with
#' profile-likelihood intervals.
#'
#' * `"DT50"` and `"DT90"` are the times in which half, and nine tenths, of the species would go if
#'   no more were formed. For first-order loss they are the half-life `log(2) / k` and
#'   `log(10) / k`.
#' * `"AUC"` is the area under the curve from the start to infinity.
#' * `"peak"` is the highest value, and `"peak time"` how long after the start it comes.
#' * `"formation fraction"` is the share of its one precursor's loss that forms the species, if some
#'   goes elsewhere.
#'
#' A quantity that does not exist has no row: a species that is never lost has no DT50, area or
#' peak, and a time-varying system has no area. For a sum of species such as `"fast + slow"`, the
#' disappearance times are those of the initial mixture.
#'
#' The endpoints are those of the equation at the fit's parameters, and leave out any forcing. If
#' that is not zero there is a warning; a regulatory report wants the fit with `lambda = Inf`.
#'
#' With several series they are those of a typical one, which has the typical parameters and the
#' mean initial amounts, doses and covariates. If the series were dosed at different times, it gets
#' one dose, the mean of their first.
#'
#' @param fit A fit from [odespline()].
#' @param level The coverage of the intervals.
#' @param species The species or outputs; by default those that were measured.
#' @param newdata A row of covariates, or of columns that gave initial amounts.
#' @inheritParams predict.odespline
#' @return A data frame with columns `species`, `quantity`, `estimate`, `lower` and `upper`.
#' @seealso [confint.odespline()] for any other function of the parameters.
#' @examples
#' fit <- odespline(conc ~ Time, Theoph, reactions(ka = "gut -> blood", ke = "blood ->"),
#'   observe = "blood / V", initial = list(gut = ~Dose, blood = 0), subset = Subject == 1,
#'   lambda = Inf
#' )
#' ode_endpoints(fit)
#' @export
ode_endpoints <- function(fit, level = 0.95, species = NULL, newdata = NULL, doses = NULL,
                          initial = NULL) {
  check_ode_fit(fit)
  check_level(level)
  outputs <- endpoint_outputs(fit, species)
  course <- typical_course(fit, newdata, doses, initial)
  if (fit$solver$lambda < Inf) {
    warn(
      "The forcing is not zero: the equation alone does not fit as well, and these endpoints use ",
      "rates that allow for the forcing. For those of least squares, fit with `lambda = Inf`.",
      class = "forcing"
    )
  }
  cutoffs <- profile_cutoffs(fit$solver, level)
  table <- expand.grid(
    quantity = c("DT50", "DT90", "AUC", "peak", "peak time", "formation fraction"),
    output = seq_len(ncol(outputs$vectors)), stringsAsFactors = FALSE
  )
  values <- mapply(table$quantity, table$output, USE.NAMES = FALSE, FUN = function(endpoint, j) {
    own <- outputs_for_rust(
      outputs$vectors[, j, drop = FALSE], outputs$volumes[j], fit$solver$state_order
    )
    derived_interval(
      fit, c(course$spec, list(endpoint = endpoint, outputs = own)), cutoffs, course$initial
    )
  })
  exists <- is.finite(values[1L, ])
  data.frame(
    species = colnames(outputs$vectors)[table$output[exists]], quantity = table$quantity[exists],
    estimate = values[1L, exists], lower = values[2L, exists], upper = values[3L, exists]
  )
}

endpoint_outputs <- function(fit, species) {
  outputs <- fitted_outputs(fit)
  if (is.null(species)) {
    species <- if (is.character(fit$design$observe)) {
      colnames(fit$solver$observe)
    } else {
      colnames(outputs$vectors)
    }
  } else if (!is.character(species) || length(species) == 0L) {
    abort("`species` must name species of the system.")
  }
  vectors <- cbind(outputs$vectors, state_columns(fit$system$states, fit$system$states, "species"))
  check_members(species, unique(colnames(vectors)), "species", "species")
  at <- match(unique(species), colnames(vectors))
  list(
    vectors = vectors[, at, drop = FALSE], volumes = c(outputs$volumes, integer(nrow(vectors)))[at]
  )
}

# The `spec` of the typical series as Rust reads it, and the `initial` amounts that are given.
typical_course <- function(fit, newdata, doses, initial) {
  model <- fit$solver
  frame <- endpoint_row(fit, newdata)
  given <- initial_columns(fit$design, frame)
  origin <- min(model$initial_times)
  if (!is.null(doses)) {
    doses <- check_doses(doses, fit$system, fit$design, environment(fit$formula), FALSE)
    if (length(unique(doses$key)) > 1L) abort("`doses` must be the regimen of one series.")
    doses <- series_doses(replace(doses, "key", list(NULL)), fit$model, fit$design, NULL)
    if (is.null(model[["doses"]])) given[fit$system$states] <- 0
  } else if (!is.null(model[["doses"]])) {
    doses <- common_doses(model) %||% mean_first_dose(model$doses, origin)
  }
  given[names(initial)] <- check_initial(initial, fit$system)
  check_amounts(cbind(unlist(given) %||% 0), model)
  if (!is.null(doses)) {
    empty <- all(replace(typical_state(fit)$values, names(given), unlist(given) %||% 0) == 0)
    start <- list(
      doses = doses, origins = if (isTRUE(empty)) Inf else origin, added = cbind(!isTRUE(empty))
    )
    origin <- with_early_doses(start, fit)$origins
  }
  list(initial = given, spec = list(
    doses = doses_for_rust(doses, model$state_order), origin = origin,
    span = max(model$times[cumsum(model$counts)] - model$origins),
    covariates = as.vector(standard_covariates(fit, frame, NA_integer_))
  ))
}

endpoint_row <- function(fit, newdata) {
  if (is.null(newdata)) {
    return(data.frame(row.names = 1L))
  }
  labels <- intersect(
    query_labels(fit, check_data(newdata, "newdata"), FALSE), series_labels(fit$design)
  )
  frame <- if (length(labels) > 0L) new_frame(fit, newdata, labels)
  if (NROW(frame) != 1L || anyNA(frame)) {
    abort("`newdata` must be one complete row of the fit's covariates or initial amounts.")
  }
  frame
}

# Of the series whose first dose goes where most do.
mean_first_dose <- function(doses, time) {
  first <- which(!duplicated(doses$series))
  into <- which.max(tabulate(doses$into[first]))
  first <- first[doses$into[first] == into]
  list(
    series = 1L, time = time, amount = mean(doses$amount[first]), into = into,
    duration = mean(doses$duration[first])
  )
}
