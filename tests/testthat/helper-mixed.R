# Mixed models by hand: design matrices from the textbooks, dense algebra, and other packages.

# Random-effect columns of the cubic smoothing spline (Green and Silverman's Q and R), orthogonal
# to a straight line over the knots.
hand_spline <- function(x) {
  knots <- sort(unique(x))
  gap <- diff(knots)
  inner <- seq_len(length(knots) - 2)
  q <- diff(diff(diag(length(knots))) / gap)
  r <- diag((gap[inner] + gap[inner + 1]) / 3, length(inner))
  r[abs(row(r) - col(r)) == 1] <- rep(gap[inner[-1]] / 6, each = 2)
  (t(solve(tcrossprod(q), q)) %*% t(chol(r)))[match(x, knots), , drop = FALSE]
}

hand_pspline <- function(x, knots) {
  step <- diff(range(x)) / (knots - 1)
  basis <- splines::splineDesign(min(x) + step * seq(-3, knots + 2), x, 4, outer.ok = TRUE)
  second <- diff(diag(ncol(basis)), differences = 2)
  basis %*% t(solve(tcrossprod(second), second))
}

# A copy of the columns `z` for each level of `group`.
by_level <- function(z, group) {
  z <- as.matrix(z)
  do.call(cbind, lapply(levels(factor(group)), function(level) z * (group == level)))
}

# Generalised least squares for y ~ N(x beta, random + residual).
dense_mixed <- function(y, x, random, residual) {
  precision <- chol2inv(chol(random + residual))
  information <- crossprod(x, precision %*% x)
  projection <- precision - precision %*% x %*% solve(information, crossprod(x, precision))
  log_det <- function(matrix) as.numeric(determinant(matrix)$modulus)
  list(
    loglik = -0.5 * ((length(y) - ncol(x)) * log(2 * pi) - log_det(precision) +
      log_det(information) + sum(y * projection %*% y)),
    coefficients = drop(solve(information, crossprod(x, precision %*% y))),
    covariance = solve(information),
    fitted = drop(y - residual %*% projection %*% y),
    leverages = 1 - diag(residual %*% projection),
    variance = diag(residual - residual %*% projection %*% residual),
    projection = projection
  )
}

component <- function(fit, term) {
  table <- variance_components(fit)
  table$variance[[match(term, table$term)]]
}

# The covariance of the rows that a random intercept and slope in `x` give.
slope_covariance <- function(fit, label, slope, x, group) {
  sd <- sqrt(c(component(fit, label), component(fit, paste0(label, ":", slope))))
  rho <- attr(variance_components(fit), "correlations")$correlation[[1]]
  rho <- if (is.na(rho)) 0 else rho
  z <- cbind(1, x) %*% diag(sd)
  z %*% matrix(c(1, rho, rho, 1), 2) %*% t(z) * outer(group, group, "==")
}

# lme4's maximum for `formula` with further independent effects, the columns of each of `splines`.
lme4_loglik <- function(formula, data, splines = list()) {
  lenient <- lme4::lmerControl(check.nobs.vs.nRE = "ignore", check.nobs.vs.nlev = "ignore")
  parts <- suppressMessages(lme4::lFormula(formula, data, control = lenient))
  random <- parts$reTrms
  for (z in splines) {
    random$Zt <- rbind(random$Zt, t(z) / sqrt(mean(z^2) * ncol(z)))
    random$Lambdat <- methods::as(Matrix::bdiag(random$Lambdat, diag(ncol(z))), "generalMatrix")
    random$theta <- c(random$theta, 1)
    random$lower <- c(random$lower, 0)
    random$Lind <- c(random$Lind, rep(length(random$theta), ncol(z)))
  }
  deviance <- lme4::mkLmerDevfun(parts$fr, parts$X, random)
  best <- suppressWarnings(lme4::optimizeLmer(deviance, optimizer = "bobyqa", calc.derivs = FALSE))
  -best$fval / 2
}

# Unbalanced growth data in which each source of variation is absent a third of the time.
random_growth <- function(seed) {
  withr::local_seed(seed)
  subjects <- sample(6:20, 1)
  times <- sort(sample(30, sample(5:10, 1)))
  d <- expand.grid(x = times, id = factor(seq_len(subjects)))
  d$g <- factor(as.integer(d$id) %% sample(2:3, 1))
  d$site <- factor(sample(5, nrow(d), replace = TRUE))
  size <- function() sample(c(0, exp(stats::runif(2, -2.5, 1.5))), 1)
  each <- function(group) size() * stats::rnorm(nlevels(group))[group]
  phi <- sample(c(0, 0.5, 0.9), 1)
  noise <- replicate(subjects, stats::filter(stats::rnorm(80), phi, "recursive")[50 + times])
  d$y <- size() * sin(d$x / 4) + each(d$id) + each(d$id) * d$x / 10 + each(d$id) * cos(d$x / 5) +
    each(d$g) * sin(d$x / 7) + each(d$site) + as.vector(noise) * exp(each(d$g) / 4)
  d[sample(nrow(d), round(nrow(d) * stats::runif(1, 0.7, 1))), ]
}

# nlme's maximum for a common spline, random intercepts and the given residual structure, or -Inf
# if it fails. Any fit beats that, so a test must also count the maxima that agree.
nlme_loglik <- function(d, z, ...) {
  d$z <- z / sqrt(mean(z^2) * ncol(z))
  d$all <- gl(1, nrow(d))
  random <- list(all = nlme::pdIdent(~ z - 1), id = nlme::pdIdent(~1))
  control <- nlme::lmeControl(returnObject = TRUE, apVar = FALSE)
  fit <- try(suppressWarnings(nlme::lme(y ~ x, d, random, control = control, ...)), silent = TRUE)
  if (inherits(fit, "try-error")) -Inf else as.numeric(stats::logLik(fit))
}

# Each takes growth data and gives our `fit`, a `peer`'s maximum, and the `dense` fit at our
# estimates.
growth_models <- list(
  crossed = function(d) {
    fit <- mixspline(y ~ spl(x) + (1 | id) + (1 | site), d)
    z <- hand_spline(d$x)
    random <- component(fit, "spl(x)") * tcrossprod(z) +
      component(fit, "id") * outer(d$id, d$id, "==") +
      component(fit, "site") * outer(d$site, d$site, "==")
    list(
      fit = fit, peer = lme4_loglik(y ~ x + (1 | id) + (1 | site), d, list(z)),
      dense = dense_mixed(d$y, cbind(1, d$x), random, diag(sigma(fit)^2, nrow(d)))
    )
  },
  groups = function(d) {
    fit <- mixspline(y ~ g * pspl(x, knots = 6) + (x | id), d)
    z <- hand_pspline(d$x, 6)
    random <- slope_covariance(fit, "id", "x", d$x, d$id) + tcrossprod(z) *
      (component(fit, "pspl(x)") + component(fit, "g:pspl(x)") * outer(d$g, d$g, "=="))
    list(
      fit = fit, peer = lme4_loglik(y ~ g * x + (x | id), d, list(z, by_level(z, d$g))),
      dense = dense_mixed(d$y, stats::model.matrix(~ g * x, d), random, diag(sigma(fit)^2, nrow(d)))
    )
  },
  random_curves = function(d) {
    fit <- mixspline(y ~ spl(x) + (spl(x) | id), d)
    z <- hand_spline(d$x)
    random <- slope_covariance(fit, "id", "x", d$x, d$id) + tcrossprod(z) *
      (component(fit, "spl(x)") + component(fit, "id:spl(x)") * outer(d$id, d$id, "=="))
    list(
      fit = fit, peer = lme4_loglik(y ~ x + (x | id), d, list(z, by_level(z, d$id))),
      dense = dense_mixed(d$y, cbind(1, d$x), random, diag(sigma(fit)^2, nrow(d)))
    )
  },
  correlated = function(d) {
    fit <- mixspline(y ~ spl(x) + (1 | id), d, residual = ar1(~ x | id, variance = ~g))
    z <- hand_spline(d$x)
    same <- outer(d$id, d$id, "==")
    sd <- sqrt(vapply(paste0("Residual:", d$g), component, 0, fit = fit))
    lag <- abs(outer(d$x, d$x, "-")) / fit$phi$lag
    random <- component(fit, "spl(x)") * tcrossprod(z) + component(fit, "id") * same
    list(
      fit = fit,
      peer = nlme_loglik(d, z,
        correlation = nlme::corCAR1(form = ~ x | all / id), weights = nlme::varIdent(form = ~ 1 | g)
      ),
      dense = dense_mixed(d$y, cbind(1, d$x), random, outer(sd, sd) * same * fit$phi$estimate^lag)
    )
  }
)

power_of <- function(fit) attr(variance_components(fit), "variance_function")$estimate
