# Counts and binary data. Every call returns the fitted means.

workloads <- c(workloads, list(
  counts_large = list(
    lead = 5, size = 2e5,
    data = function(n) {
      d <- data.frame(a = runif(n), b = runif(n), c = runif(n), site = gl(10, 1, n))
      d$truth <- exp((wave(d$a) + cos(7 * d$c)) / 2 + d$b^2 + as.integer(d$site) / 10 - 1)
      transform(d, y = rpois(n, truth))
    },
    ours = function(d) {
      model <- y ~ site + pspl(a, knots = 40) + pspl(b, knots = 40) + pspl(c, knots = 40)
      fitted(mixspline(model, d, family = poisson()))
    },
    peers = list(mgcv = function(d) {
      model <- y ~ site + s(a, bs = "ps", k = 42) + s(b, bs = "ps", k = 42) + s(
        c, bs = "ps", k = 42
      )
      bam(model, d, family = poisson())
    })
  ),
  counts_small = list(
    lead = 8, size = 200,
    data = function(n) {
      d <- data.frame(x = runif(n))
      d$truth <- exp(1 + wave(d$x) / 2)
      transform(d, y = rpois(n, truth))
    },
    ours = function(d) fitted(mixspline(y ~ pspl(x, knots = 35), d, family = poisson())),
    peers = list(
      mgcv = function(d) {
        fitted(mgcv::gam(y ~ s(x, bs = "ps", k = 37), poisson(), d, method = "REML"))
      },
      LMMsolver = function(d) lmmsolver(y ~ 1, ~ spl1D(x, nseg = 34), d, poisson())
    )
  ),
  # Ours is the exact smoothing spline; the peer has 200 knots.
  counts_series = list(
    lead = 5, size = 1e5,
    data = function(n) {
      d <- data.frame(x = seq_len(n) / n)
      d$truth <- exp(sin(120 * d$x) + wave(d$x) / 2)
      transform(d, y = rpois(n, truth))
    },
    ours = function(d) fitted(mixspline(y ~ spl(x), d, family = poisson())),
    peers = list(
      mgcv = function(d) bam(y ~ s(x, bs = "cr", k = 200), d, family = poisson()),
      LMMsolver = function(d) lmmsolver(y ~ 1, ~ spl1D(x, nseg = 199), d, poisson())
    )
  ),
  binary_subjects = list(
    lead = 10, size = 2000,
    data = function(n) {
      d <- data.frame(id = gl(n, 20), x = runif(20 * n))
      d$truth <- plogis(wave(d$x) + rnorm(n)[d$id])
      transform(d, y = rbinom(20 * n, 1, truth))
    },
    ours = function(d) {
      fitted(mixspline(y ~ pspl(x, knots = 30) + (1 | id), d, family = binomial()))
    },
    peers = list(
      LMMsolver = function(d) lmmsolver(y ~ 1, ~ spl1D(x, nseg = 29), d, binomial(), random = ~id),
      glmmTMB = function(d) {
        fitted(
          glmmTMB::glmmTMB(y ~ splines::ns(x, 20) + (1 | id), d, family = binomial(), REML = TRUE)
        )
      }
    )
  )
))
