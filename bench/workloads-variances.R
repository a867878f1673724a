# Jobs with a variance function, in the form of workloads.R.

workloads <- c(workloads, list(
  changing_noise = list(
    lead = 20, size = 2e4, error = 1.2,
    data = function(n) {
      d <- data.frame(x = runif(n))
      d$truth <- wave(d$x)
      with_noise(d, exp(sin(5 * d$x) - 1))
    },
    ours = function(d) {
      fitted(mixspline(y ~ pspl(x, knots = 40), d, residual = independent(~ pspl(x, knots = 10))))
    },
    peers = list(mgcv = function(d) {
      formulas <- list(y ~ s(x, bs = "ps", k = 42), ~ s(x, bs = "ps", k = 12))
      gam(formulas, d, family = mgcv::gaulss())[, 1]
    })
  )
))
