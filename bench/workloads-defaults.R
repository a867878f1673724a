# Everyday models as users type them, with no knots given. Each peer gets a large enough basis.

gam <- function(formula, d) fitted(mgcv::gam(formula, data = d, method = "REML"))

with_noise <- function(d, sd = 0.3) transform(d, y = truth + rnorm(nrow(d), sd = sd))

workloads <- c(workloads, list(
  crossed = list(
    lead = 5, size = 7e4,
    data = function(n) {
      d <- data.frame(x = runif(n), a = sample(n / 25, n, TRUE), b = sample(n / 60, n, TRUE))
      d$truth <- sin(6 * d$x) + rnorm(n / 25, sd = 0.3)[d$a] + rnorm(n / 60, sd = 0.5)[d$b]
      with_noise(transform(d, a = factor(a), b = factor(b)), 1)
    },
    ours = function(d) fitted(mixspline(y ~ spl(x) + (1 | a) + (1 | b), d)),
    peers = list(
      lme4 = function(d) {
        control <- lme4::lmerControl(calc.derivs = FALSE)
        fitted(lme4::lmer(y ~ splines::ns(x, 10) + (1 | a) + (1 | b), d, control = control))
      },
      LMMsolver = function(d) lmmsolver(y ~ 1, ~ spl1D(x, nseg = 20), d, random = ~ a + b)
    )
  ),
  ten_curves = list(
    lead = 2, size = 1e4,
    data = function(n) {
      d <- data.frame(x = matrix(runif(10 * n), n))
      d$truth <- rowSums(sapply(1:10, function(j) (j %% 3 > 0) * sin(j * d[[j]] + j)))
      with_noise(d)
    },
    ours = function(d) fitted(mixspline(reformulate(sprintf("spl(x.%d)", 1:10), "y"), d)),
    peers = list(mgcv = function(d) {
      bam(reformulate(sprintf("s(x.%d, bs = 'cr', k = 20)", 1:10), "y"), d)
    })
  ),
  treatments = list(
    lead = 4, size = 1e4,
    data = function(n) {
      d <- data.frame(x = runif(n), g = gl(4, 1, n), block = factor(sample(20, n, TRUE)))
      d$truth <- sin(6 * d$x + rnorm(4, sd = 0.3)[d$g]) + rnorm(20, sd = 0.5)[d$block]
      with_noise(d)
    },
    ours = function(d) fitted(mixspline(y ~ g * spl(x) + (1 | block), d)),
    peers = list(mgcv = function(d) {
      model <- y ~ g + s(x, bs = "cr", k = 20) + s(x, by = g, bs = "cr", k = 20, id = 1) +
        s(block, bs = "re")
      bam(model, d)
    })
  ),
  few_subjects = list(
    lead = 2, size = 10,
    data = function(n) {
      d <- data.frame(id = gl(n, 15), x = runif(15 * n))
      d$truth <- sin(5 * d$x) + rnorm(n, sd = 0.4)[d$id] + rnorm(n, sd = 0.3)[d$id] * sin(4 * d$x)
      with_noise(d)
    },
    ours = function(d) fitted(mixspline(y ~ spl(x) + (spl(x) | id), d)),
    peers = list(mgcv = function(d) {
      suppressWarnings(bam(y ~ s(x, bs = "cr") + s(x, id, bs = "fs", xt = "cr", k = 8), d))
    })
  ),
  many_groups = list(
    lead = 20, size = 200,
    data = function(n) {
      d <- data.frame(g = gl(n, 50), x = runif(50 * n))
      d$truth <- sin(6 * d$x + rnorm(n)[d$g])
      with_noise(d)
    },
    ours = function(d) fitted(mixspline(y ~ spl(x, by = g), d)),
    peers = list(mgcv = function(d) {
      unlist(lapply(split(d, d$g), gam, formula = y ~ s(x, bs = "cr")))
    })
  ),
  # The curve is of a covariate, and the errors follow time.
  ar1_covariate = list(
    lead = 30, size = 1000,
    data = function(n) {
      d <- data.frame(time = seq_len(n), x = runif(n))
      d$truth <- sin(6 * d$x)
      transform(d, y = truth + as.vector(arima.sim(list(ar = 0.6), n, sd = 0.3)))
    },
    ours = function(d) fitted(mixspline(y ~ spl(x), d, residual = ar1(~time))),
    peers = list(nlme = function(d) {
      d$z <- pspline_z(d$x, 20)
      d$all <- gl(1, nrow(d))
      random <- list(all = nlme::pdIdent(~ z - 1))
      fitted(nlme::lme(y ~ x, d, random, correlation = nlme::corAR1(form = ~time)))
    })
  ),
  # A hundred cycles beside many subjects.
  fine_detail = list(
    lead = 3, size = 3e4,
    data = function(n) {
      d <- data.frame(day = runif(n, 0, 700), id = factor(sample(n / 10, n, TRUE)))
      d$truth <- sin(2 * pi * d$day / 7) + rnorm(n / 10)[as.integer(d$id)]
      with_noise(d)
    },
    ours = function(d) fitted(mixspline(y ~ spl(day) + (1 | id), d)),
    peers = list(LMMsolver = function(d) {
      lmmsolver(y ~ 1, ~ spl1D(day, nseg = 1000), d, random = ~id)
    })
  )
))
