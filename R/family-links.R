# Inverse links and all their derivatives.
#
# The derivative of order `j + 1` is the first times a polynomial `P_j` in some `base` t of eta.
# With `growth` the derivative of the log of the first, and `motion` that of t, both polynomials in
# t, `P_(j + 1) = growth P_j + motion P_j'`.

links <- list(
  identity = list(
    inverse = identity, slope = function(eta) 1 + 0 * eta, base = identity, growth = 0, motion = 1
  ),
  log = list(inverse = exp, slope = exp, base = identity, growth = 1, motion = 1),
  logit = list(
    inverse = function(eta) stats::plogis(eta), slope = function(eta) stats::dlogis(eta),
    base = function(eta) stats::plogis(eta), growth = c(1, -2), motion = c(0, 1, -1)
  ),
  probit = list(
    inverse = function(eta) stats::pnorm(eta), slope = function(eta) stats::dnorm(eta),
    base = identity, growth = c(0, -1), motion = 1
  ),
  cloglog = list(
    inverse = function(eta) -expm1(-exp(eta)), slope = function(eta) exp(eta - exp(eta)),
    base = function(eta) exp(pmin(eta, 7)), growth = c(1, -1), motion = c(0, 1)
  )
)

link_of <- function(fit) links[[fit$design$family$link %||% "identity"]]

has_link <- function(fit) has_family(fit) && fit$design$family$link != "identity"

# Keeps the shape and the names.
inverse_link <- function(fit, eta) {
  if (has_link(fit)) replace(eta, TRUE, link_of(fit)$inverse(eta)) else eta
}

# A list of the derivatives of order 0 to `most`.
inverse_derivatives <- function(link, eta, most) {
  size <- most + 3L
  times <- function(factor, polynomial) {
    parts <- lapply(seq_along(factor), function(k) factor[[k]] * c(numeric(k - 1L), polynomial))
    Reduce(`+`, lapply(parts, `[`, seq_len(size)))
  }
  polynomial <- c(1, numeric(size - 1L))
  base <- link$base(eta)
  slope <- link$slope(eta)
  derivatives <- list(link$inverse(eta))
  for (order in seq_len(most)) {
    value <- Reduce(function(term, sum) term + base * sum, polynomial[seq_len(order)], right = TRUE)
    derivatives[[order + 1L]] <- slope * value
    lowered <- c(polynomial[-1L] * seq_len(size - 1L), 0)
    polynomial <- times(link$growth, polynomial) + times(link$motion, lowered)
  }
  derivatives
}

# The derivatives in x of order 0 to k of `f(eta(x))`, from those of f and of eta: two lists of
# orders 0 to k. Each comes by Leibniz's rule from the lower ones of `f'(eta(x)) eta'(x)`.
composed_derivatives <- function(outer, inner) {
  found <- outer[length(inner)]
  for (value in rev(outer[seq_len(length(inner) - 1L)])) {
    found <- c(list(value), lapply(seq_along(found) - 1L, function(order) {
      Reduce(`+`, lapply(0:order, function(j) {
        choose(order, j) * found[[order - j + 1L]] * inner[[j + 2L]]
      }))
    }))
  }
  found
}
