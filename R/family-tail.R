# The uncertainty of an estimated `theta` or `df`, from its profile likelihood. The core works with
# its reciprocal, the tail.

# The name of the parameter, if the family has one that is not given.
free_tail <- function(family) {
  name <- family_rules(family)$tail
  if (!is.null(name) && is.null(family[[name]])) name
}

# Minus twice the greatest likelihood, as a function of the tail.
tail_profile <- function(fit) {
  problem <- likelihood_problem(fitted_mixed_problem(with_same_coefficients(fit)), fit)
  function(tail) {
    family <- replace(problem$family, free_tail(fit$design[["family"]]), 1 / tail)
    -2 * solved_problem(replace(problem, "family", list(family)))$loglik
  }
}

# The greatest tail that an estimate can have.
most_tail <- c(theta = 1e6, df = 0.5)

# The `Estimate` and its `Std. Error`, which is NA at a limit. NULL if there is no such parameter.
tail_table <- function(fit) {
  name <- free_tail(fit$design[["family"]])
  if (is.null(name)) {
    return(NULL)
  }
  error <- NA
  if (fit$tail > 0 && fit$tail < most_tail[[name]]) {
    step <- 0.05
    bend <- diff(vapply(fit$tail * (1 + step * -1:1), tail_profile(fit), 0), differences = 2L)
    if (bend > 0) error <- step * sqrt(2 / bend) / fit$tail
  }
  matrix(c(1 / fit$tail, error), 1L, dimnames = list(name, c("Estimate", "Std. Error")))
}

print_tail <- function(table, digits) {
  if (!is.null(table) && !is.na(table[[2L]])) {
    shown <- vapply(table, format, "", digits = digits)
    cat("\n", rownames(table), " ", shown[[1L]], ", standard error ", shown[[2L]], "\n", sep = "")
  }
}

tail_limits <- function(fit, level) {
  name <- free_tail(fit$design[["family"]])
  profile <- tail_profile(fit)
  least <- profile(fit$tail)
  # The root of the rise is nearly straight.
  excess <- function(tail) sqrt(max(profile(tail) - least, 0)) - stats::qnorm((1 + level) / 2)
  limit <- function(ladder) {
    inner <- fit$tail
    for (outer in ladder) {
      if (excess(outer) > 0) {
        return(stats::uniroot(excess, c(inner, outer), tol = 1e-5 * abs(outer - inner))$root)
      }
      inner <- outer
    }
    inner
  }
  start <- if (fit$tail > 0) fit$tail else 0.01 / max(greatest_mean(fit) * has_link(fit), 1)
  tails <- c(limit(unique(pmin(start * 2^(1:60), most_tail[[name]]))), limit(fit$tail * c(0.5, 0)))
  matrix(1 / tails, 1L, dimnames = list(name, NULL))
}
