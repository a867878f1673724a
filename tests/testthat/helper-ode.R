oral <- reactions(ka = "A -> B", ke = "B ->")
chain <- reactions(k1 = "A -> B", k2 = "B -> C")

decay <- reactions(k = "parent ->")
pools <- reactions(k1 = "fast ->", k2 = "slow ->")
metabolism <- reactions(ks = "parent ->", kf = "parent -> m1", km = "m1 ->")
gut_blood <- reactions(ka = "gut -> blood", ke = "blood ->")

# The concentration after a unit dose by mouth at time zero.
bateman <- function(time, ka, ke, volume = 1) {
  time <- pmax(time, 0)
  ka / (ka - ke) * (exp(-ke * time) - exp(-ka * time)) / volume
}

theoph_fit <- function(...) {
  odespline(conc ~ Time, Theoph, gut_blood, "blood / V",
    initial = list(gut = ~Dose, blood = 0), series = ~Subject, lambda = Inf, ...
  )
}

# A parent and its metabolite, in duplicate.
soil_data <- function(sd = c(3, 1), seed = 1L) {
  withr::local_seed(seed)
  d <- expand.grid(copy = 1:2, time = c(0, 1, 3, 7, 14, 28, 60, 100), name = c("parent", "m1"))
  d$truth <- 100 * ifelse(d$name == "m1", 0.6 * bateman(d$time, 0.1, 0.01), exp(-0.1 * d$time))
  d$value <- d$truth + stats::rnorm(32L, sd = sd[d$name]) * (d$truth > 0)
  d
}

# The profile t statistic at each of `values`, given the least sum of squares with one held.
profile_t <- function(fit, values, squares) {
  sqrt(vapply(values, squares, 0) - sum(residuals(fit)^2)) / sigma(fit)
}

oral_curve <- function(time, ka = 1.5, ke = 0.3) {
  5 * ka / (ka - ke) * (exp(-ke * time) - exp(-ka * time))
}

oral_data <- function(n = 40L, sd = 0.1, wobble = 0, seed = 1L) {
  withr::local_seed(seed)
  time <- sort(stats::runif(n, 0, 12))
  data.frame(time, y = oral_curve(time) + wobble * sin(2 * time) + stats::rnorm(n, sd = sd))
}

# X(t, 0) and the variance of the forced part of x(t), by the classical Runge-Kutta method.
dense_flows <- function(m, b, times, step = 0.004) {
  size <- length(b)
  slope <- function(t, state) {
    moved <- m(t) %*% state
    noise <- moved[, -seq_len(size), drop = FALSE]
    cbind(moved[, seq_len(size)], noise + t(noise) + tcrossprod(b))
  }
  state <- cbind(diag(size), matrix(0, size, size))
  now <- 0
  flows <- vector("list", length(times))
  for (i in order(times)) {
    count <- ceiling((times[[i]] - now) / step)
    h <- (times[[i]] - now) / count
    for (t in now + h * (seq_len(count) - 1L)) {
      k1 <- slope(t, state)
      k2 <- slope(t + h / 2, state + h / 2 * k1)
      k3 <- slope(t + h / 2, state + h / 2 * k2)
      state <- state + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(t + h, state + h * k3))
    }
    now <- times[[i]]
    flows[[i]] <- list(x = state[, seq_len(size), drop = FALSE], s = state[, -seq_len(size)])
  }
  flows
}

# Kriging with dense matrices. Row i measures `h[i, ]'x`, and those with missing y are predicted.
dense_ode <- function(m, b, h, times, y, lambda, known = NA * b, weights = rep(1, length(y))) {
  flows <- dense_flows(m, b, times)
  rows <- seq_along(times)
  design <- do.call(rbind, lapply(rows, function(i) h[i, ] %*% flows[[i]]$x))
  back <- do.call(cbind, lapply(rows, function(i) solve(flows[[i]]$x, flows[[i]]$s %*% h[i, ])))
  kernel <- design %*% back / lambda
  kernel <- ifelse(outer(times, times, ">="), kernel, t(kernel))
  offset <- drop(design %*% replace(known, is.na(known), 0))
  design <- design[, is.na(known), drop = FALSE]
  seen <- !is.na(y)
  x <- design[seen, , drop = FALSE]
  v <- kernel[seen, seen] + diag(1 / weights[seen])
  information <- crossprod(x, solve(v, x))
  initial <- solve(information, crossprod(x, solve(v, (y - offset)[seen])))
  residual <- (y - offset)[seen] - x %*% initial
  rss <- sum(residual * solve(v, residual))
  gain <- t(solve(v, kernel[seen, ]))
  lever <- design - gain %*% x
  contrasts <- sum(seen) - ncol(x)
  log_det <- function(a) determinant(a)$modulus[[1L]]
  gaussian <- function(count) -(count * (log(2 * pi * rss / count) + 1) + log_det(v)) / 2
  variance <- diag(kernel - gain %*% kernel[seen, ] + lever %*% solve(information, t(lever)))
  restricted <- gaussian(contrasts) - log_det(information) / 2
  list(
    mean = drop(offset + design %*% initial + gain %*% residual), initial = drop(initial),
    se = sqrt(pmax(variance, 0) * rss / contrasts), profile = gaussian(sum(seen)),
    restricted = restricted,
    marginal = restricted + log_det(crossprod(x, x * weights[seen] / mean(weights[seen]))) / 2
  )
}
