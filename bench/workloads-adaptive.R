# A curve whose smoothness varies.

workloads$adaptive <- list(
  lead = 30, size = 2000, error = 1.1,
  data = function(n) {
    d <- data.frame(x = runif(n))
    d$truth <- sin(4 / (d$x + 0.12)) * sqrt(d$x * (1 - d$x))
    with_noise(d, 0.1)
  },
  ours = function(d) fitted(mixspline(y ~ pspl(x, adaptive = TRUE), d)),
  peers = list(mgcv = function(d) bam(y ~ s(x, bs = "ad", k = 120, m = 8), d))
)
