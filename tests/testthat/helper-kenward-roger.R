# Kenward and Roger's formulas in dense algebra, for the covariance `v` and its derivatives.
dense_kenward_roger <- function(x, v, derivatives) {
  inverse <- solve(v)
  phi <- solve(crossprod(x, inverse %*% x))
  a <- inverse %*% x %*% phi
  p <- inverse - a %*% t(x) %*% inverse
  pv <- lapply(derivatives, function(d) p %*% d)
  index <- seq_along(derivatives)
  w <- 2 * solve(outer(index, index, Vectorize(function(i, j) sum(pv[[i]] * t(pv[[j]])))))
  adjusted <- phi
  for (i in index) {
    for (j in index) {
      adjusted <- adjusted + 2 * w[i, j] * t(a) %*% derivatives[[i]] %*% pv[[j]] %*% a
    }
  }
  slopes <- vapply(derivatives, function(d) diag(t(a) %*% d %*% a), numeric(ncol(x)))
  cbind(`Std. Error` = sqrt(diag(adjusted)), df = 2 * diag(phi)^2 / rowSums(slopes %*% w * slopes))
}

# An lme4 fit with an independent effect for each column of each matrix in `z`, beside `bars`.
lmer_with_matrices <- function(fixed, data, z, bars = NULL) {
  for (name in names(z)) data[[name]] <- factor(rep_len(seq_len(ncol(z[[name]])), nrow(data)))
  formula <- stats::reformulate(c(fixed, bars, sprintf("(1 | %s)", names(z))), "y")
  control <- lme4::lmerControl(
    check.nobs.vs.nlev = "ignore", check.nobs.vs.nRE = "ignore", check.scaleX = "ignore"
  )
  parsed <- lme4::lFormula(formula, data, control = control)
  terms <- parsed$reTrms
  for (name in names(z)) {
    terms$Ztlist[[match(name, names(terms$cnms))]] <- Matrix::Matrix(t(z[[name]]), sparse = TRUE)
  }
  terms$Zt <- do.call(rbind, unname(terms$Ztlist))
  deviance <- lme4::mkLmerDevfun(parsed$fr, parsed$X, terms)
  optimum <- lme4::optimizeLmer(deviance, "bobyqa",
    calc.derivs = FALSE, control = list(rhoend = 1e-9)
  )
  lme4::mkMerMod(environment(deviance), optimum, terms, parsed$fr)
}

# The random part of a cubic smoothing spline, orthogonal to lines over the knots (Green and
# Silverman's Q and R).
spline_matrix <- function(x) {
  knots <- sort(unique(x))
  h <- diff(knots)
  q <- t(diff(diff(diag(length(knots))) / h))
  r <- diag((h[-1] + h[-length(h)]) / 3, ncol(q))
  r[abs(row(r) - col(r)) == 1] <- rep(h[-c(1, length(h))] / 6, each = 2)
  (q %*% solve(crossprod(q), t(chol(r))))[match(x, knots), , drop = FALSE]
}

by_level <- function(z, group) do.call(cbind, lapply(unique(group), function(g) z * (group == g)))

orange <- function() {
  trees <- datasets::Orange
  data.frame(y = trees$circumference, x = trees$age / 365.25, g = factor(as.integer(trees$Tree)))
}

expect_close <- function(actual, expected, tolerance) {
  expect_lt(max(abs(unlist(actual) / unlist(expected) - 1)), tolerance)
}

unbalanced <- function(subjects = 14, seed = 1) {
  withr::local_seed(seed)
  d <- expand.grid(x = 1:9, id = factor(seq_len(subjects)))
  d$g <- factor(as.integer(d$id) %% 3)
  d$y <- sin(d$x / 2) + rnorm(subjects)[d$id] + rnorm(subjects, sd = 0.1)[d$id] * d$x +
    as.vector(arima.sim(list(ar = 0.5), nrow(d), sd = 0.3))
  d[sample(nrow(d), 0.7 * nrow(d)), ]
}
