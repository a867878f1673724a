# Curves with a shape.

workloads <- c(workloads, list(
  monotone = list(
    lead = 10, size = 2000, error = 1.2,
    data = function(n) {
      d <- data.frame(x = runif(n))
      d$truth <- plogis(30 * (d$x - 0.3)) + plogis(15 * (d$x - 0.75))
      with_noise(d)
    },
    ours = function(d) fitted(mixspline(y ~ pspl(x, shape = "increasing"), d)),
    peers = list(scam = function(d) fitted(scam::scam(y ~ s(x, bs = "mpi", k = 25), data = d)))
  )
))
