# A population of oral doses, against nlme with the closed form of the curve.

workloads$population <- list(
  lead = 3, size = 300,
  data = function(n) {
    d <- expand.grid(time = c(0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24), id = gl(n, 1))
    each <- function(mean, sd) (mean * exp(rnorm(n, sd = sd)))[d$id]
    ka <- each(1.5, 0.4)
    ke <- each(0.09, 0.25)
    d$truth <- 4 / each(0.45, 0.2) * ka / (ka - ke) * (exp(-ke * d$time) - exp(-ka * d$time))
    d$y <- d$truth + rnorm(nrow(d), sd = 0.4)
    d
  },
  ours = function(d) {
    fitted(odespline(y ~ time, d, reactions(ka = "gut -> blood", ke = "blood ->"),
      observe = "blood / V", initial = c(gut = 4, blood = 0), series = ~id, lambda = Inf
    ))
  },
  peers = list(nlme = function(d) {
    fitted(nlme::nlme(
      y ~ 4 * exp(a - v) / (exp(a) - exp(e)) * (exp(-exp(e) * time) - exp(-exp(a) * time)), d,
      fixed = a + e + v ~ 1, random = list(id = nlme::pdDiag(a + e + v ~ 1)), start = c(0, -2, -1)
    ))
  })
)
