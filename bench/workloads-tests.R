# The hypothesis tests beside RLRsim and pbkrtest. Both fits are made with the data, so only the
# tests are timed. `truth` is zero, so that the column of errors shows the answers themselves.

# lme4's fit of `y ~ fixed + bars` beside a P-spline with 20 knots.
lmer_with_spline <- function(formula, d) {
  basis <- bspline_basis(seq(min(d$x), max(d$x), length.out = 20))
  z <- as_mixed(d$x, basis, difference_penalty(2))$Z
  d$curve <- factor(rep_len(seq_len(ncol(z)), nrow(d)))
  parsed <- lme4::lFormula(update(formula, ~ . + (1 | curve)), d)
  terms <- parsed$reTrms
  terms$Ztlist[[match("curve", names(terms$cnms))]] <- Matrix::Matrix(t(z), sparse = TRUE)
  terms$Zt <- do.call(rbind, unname(terms$Ztlist))
  deviance <- lme4::mkLmerDevfun(parsed$fr, parsed$X, terms)
  lme4::mkMerMod(environment(deviance), lme4::optimizeLmer(deviance), terms, parsed$fr)
}

# The result is the 95% point of the null distribution, which is about 1.8.
workloads$spline_test <- list(
  lead = 5, size = 2000,
  data = function(n) {
    d <- data.frame(x = runif(n))
    d$y <- 0.3 * sin(6 * d$x) + rnorm(n)
    list(
      fit = mixspline(y ~ pspl(x, knots = 20), d), truth = 0,
      peer = if (requireNamespace("RLRsim", quietly = TRUE)) lmer_with_spline(y ~ x, d)
    )
  },
  ours = function(d) quantile(spline_test(d$fit, nsim = 10000)$sample, 0.95),
  peers = list(RLRsim = function(d) quantile(RLRsim::exactRLRT(d$peer, nsim = 10000)$sample, 0.95))
)

# The result is the denominator degrees of freedom for `g:x`. We test every term, the peer one.
workloads$kenward_roger <- list(
  lead = 50, size = 2000,
  data = function(n) {
    d <- data.frame(x = runif(n), id = factor(sample(n %/% 10, n, replace = TRUE)))
    d$g <- factor(as.integer(d$id) %% 3)
    d$y <- sin(6 * d$x) + rnorm(nlevels(d$id))[d$id] + rnorm(n)
    list(
      fit = mixspline(y ~ g * x + pspl(x, knots = 20) + (1 | id), d), truth = 0,
      peer = if (requireNamespace("pbkrtest", quietly = TRUE)) {
        lmer_with_spline(y ~ g * x + (1 | id), d)
      }
    )
  },
  ours = function(d) anova(d$fit)["g:x", "DenDF"],
  peers = list(pbkrtest = function(d) pbkrtest::KRmodcomp(d$peer, diag(6)[5:6, ])$stats$ddf)
)
