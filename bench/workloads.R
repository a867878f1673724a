# The jobs that set the speed goal. Each has a generator, our call, the peers' calls
# and the lead to reach over the fastest peer. Every call returns the fitted values,
# so a fast wrong answer shows up as a large error against `truth`.
#
# run.R reads this file and then each workloads-*.R, which adds its jobs to `workloads`.

wave <- function(x) sin(12 * x) + 2 * exp(-300 * (x - 0.6)^2)

scatter <- function(n, x = runif(n)) {
  d <- data.frame(x = x)
  d$truth <- wave(d$x)
  d$y <- d$truth + rnorm(n, sd = 0.5)
  d
}

# Random-effect columns of a cubic P-spline with second differences, for nlme.
pspline_z <- function(x, knots) {
  step <- diff(range(x)) / (knots - 1)
  b <- splines::splineDesign(min(x) + step * seq(-3, knots + 2), x, 4, outer.ok = TRUE)
  d <- diff(diag(ncol(b)), differences = 2)
  b %*% t(d) %*% solve(tcrossprod(d))
}

# fitted() gives NA where smooth.spline() merged near-ties, so evaluate the curve instead.
smooth_spline <- function(d) predict(smooth.spline(d$x, d$y), d$x)$y

lmmsolver <- function(fixed, spline, d, family = gaussian(), ...) {
  library(LMMsolver) # It finds its term functions on the search path.
  fit <- LMMsolver::LMMsolve(fixed, spline = spline, data = d, family = family, ...)
  family$linkinv(as.vector(fitted(fit)))
}

bam <- function(formula, d, ...) fitted(mgcv::bam(formula, data = d, discrete = TRUE, ...))

workloads <- list(
  # In the two large jobs our exact fit races the peer's default, an approximation on about
  # 200 knots. With all.knots = TRUE the peer is slower still and has ten times the error.
  smooth_large = list(
    lead = 60, size = 1e6, data = scatter,
    ours = function(d) fitted(mixspline(y ~ spl(x), d)),
    peers = list(stats = smooth_spline)
  ),
  smooth_series = list(
    lead = 30, size = 1e6,
    data = function(n) scatter(n, x = seq_len(n) / n),
    ours = function(d) fitted(smoothing_spline(d$x, d$y)),
    peers = list(stats = function(d) smooth.spline(d$x, d$y, tol = 1e-9)$y)
  ),
  smooth_small = list(
    lead = 3, size = 200, data = scatter,
    ours = function(d) fitted(smoothing_spline(d$x, d$y)),
    peers = list(stats = smooth_spline)
  ),
  pspline_large = list(
    lead = 40, size = 1e6, data = scatter,
    ours = function(d) fitted(mixspline(y ~ pspl(x, knots = 100), d)),
    peers = list(
      mgcv = function(d) bam(y ~ s(x, bs = "ps", k = 102), d),
      LMMsolver = function(d) lmmsolver(y ~ 1, ~ spl1D(x, nseg = 99), d)
    )
  ),
  pspline_small = list(
    lead = 20, size = 200, data = scatter,
    ours = function(d) fitted(mixspline(y ~ pspl(x, knots = 35), d)),
    peers = list(
      mgcv = function(d) fitted(mgcv::gam(y ~ s(x, bs = "ps", k = 37), data = d, method = "REML")),
      LMMsolver = function(d) lmmsolver(y ~ 1, ~ spl1D(x, nseg = 34), d)
    )
  ),
  additive = list(
    lead = 20, size = 2e5,
    data = function(n) {
      d <- data.frame(a = runif(n), b = runif(n), c = runif(n), site = gl(10, 1, n))
      d$truth <- wave(d$a) + exp(2 * d$b) + cos(7 * d$c) + as.integer(d$site) / 5
      d$y <- d$truth + rnorm(n)
      d
    },
    ours = function(d) {
      fitted(mixspline(
        y ~ site + pspl(a, knots = 40) + pspl(b, knots = 40) + pspl(c, knots = 40), d
      ))
    },
    peers = list(
      mgcv = function(d) {
        bam(y ~ site + s(a, bs = "ps", k = 42) + s(b, bs = "ps", k = 42) +
          s(c, bs = "ps", k = 42), d)
      },
      LMMsolver = function(d) {
        lmmsolver(y ~ site, ~ spl1D(a, nseg = 39) + spl1D(b, nseg = 39) + spl1D(c, nseg = 39), d)
      }
    )
  ),
  subjects = list(
    lead = 80, size = 2000,
    data = function(n) {
      d <- data.frame(id = gl(n, 20), x = runif(20 * n))
      each <- function(sd) rnorm(n, sd = sd)[d$id]
      d$truth <- wave(d$x) + each(1) + each(0.7) * d$x +
        each(0.4) * sin(2 * pi * d$x) + each(0.3) * cos(3 * pi * d$x)
      d$y <- d$truth + rnorm(20 * n, sd = 0.3)
      d
    },
    ours = function(d) fitted(mixspline(y ~ pspl(x, knots = 30) + (pspl(x, knots = 8) | id), d)),
    peers = list(nlme = function(d) {
      d$common <- pspline_z(d$x, 30)
      d$own <- pspline_z(d$x, 8)
      d$all <- gl(1, nrow(d))
      fitted(nlme::lme(y ~ x, d, list(
        all = nlme::pdIdent(~ common - 1),
        id = nlme::pdBlocked(list(nlme::pdSymm(~x), nlme::pdIdent(~ own - 1)))
      )))
    })
  ),
  ar1 = list(
    lead = 100, size = 1000,
    data = function(n) {
      d <- data.frame(id = gl(n, 30), time = rep(1:30, n))
      d$truth <- wave(d$time / 30)
      d$y <- d$truth + as.vector(replicate(n, arima.sim(list(ar = 0.6), 30, sd = 0.4)))
      d
    },
    ours = function(d) {
      fitted(mixspline(y ~ pspl(time, knots = 20), d, residual = ar1(~ time | id)))
    },
    peers = list(nlme = function(d) {
      d$z <- pspline_z(d$time, 20)
      d$all <- gl(1, nrow(d))
      fitted(nlme::lme(y ~ time, d, list(all = nlme::pdIdent(~ z - 1)),
        correlation = nlme::corAR1(form = ~ time | all / id)
      ))
    })
  ),
  many_curves = list(
    lead = 80, size = 5000,
    data = function(n) {
      x <- seq(0, 1, length.out = 32)
      truth <- outer(sin(6 * x), runif(n, 0.5, 2))
      list(x = x, truth = truth, y = truth + rnorm(32 * n, sd = 0.2))
    },
    ours = function(d) fitted(smoothing_spline(d$x, d$y)),
    peers = list(stats = function(d) apply(d$y, 2, function(y) smooth.spline(d$x, y)$y))
  ),
  # A -> B -> nothing, B observed, both rates and the smoothing parameter estimated.
  kinetics = list(
    lead = 40, size = 2000,
    data = function(n) {
      d <- data.frame(time = seq(0, 12, length.out = n))
      d$truth <- 4 * (exp(-0.3 * d$time) - exp(-1.5 * d$time))
      d$y <- d$truth + rnorm(n, sd = 0.1)
      d
    },
    ours = function(d) {
      fitted(odespline(y ~ time, d, reactions(ka = "A -> B", ke = "B ->"), observe = "B"))
    },
    peers = list(KFAS = function(d) {
      step <- d$time[2] - d$time[1]
      library(KFAS) # SSModel() finds SSMcustom() on the search path.
      model <- KFAS::SSModel(d$y ~ -1 + SSMcustom(
        Z = t(0:1), T = diag(2), R = diag(2), Q = diag(2), P1inf = diag(2)
      ), H = 1)
      update <- function(par, model) {
        k <- exp(par)
        m <- rbind(c(-k[1], 0), c(k[1], -k[2]))
        e <- expm::expm(rbind(cbind(-m, diag(c(k[3], 0))), cbind(0 * m, t(m))) * step)
        model$T[, , 1] <- t(e[3:4, 3:4])
        model$Q[, , 1] <- t(e[3:4, 3:4]) %*% e[1:2, 3:4]
        model$H[] <- k[4]
        model
      }
      fit <- KFAS::fitSSM(model, log(c(1, 0.5, 0.01, 0.01)), update,
        method = "BFGS", marginal = TRUE
      )
      as.vector(KFAS::KFS(fit$model, smoothing = "mean")$muhat)
    })
  )
)
