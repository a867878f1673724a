# Calls every entry point of the Rust library on small data. `make memcheck` runs this under
# valgrind, and again with the argument `torture`, which collects garbage at every allocation
# within those calls and compares each result with that of an ordinary call.

library(mixspline)
torture <- "torture" %in% commandArgs(trailingOnly = TRUE)
namespace <- asNamespace("mixspline")
entry_points <- ls(namespace, pattern = "^rust_")
called <- new.env()

watched <- function(name, original) {
  force(name)
  force(original)
  function(...) {
    arguments <- list(...)
    seed <- get(".Random.seed", globalenv())
    result <- do.call(original, arguments)
    called[[name]] <- sum(called[[name]], 1L)
    if (torture && called[[name]] == 1L) {
      list2env(list(.Random.seed = seed), globalenv())
      gctorture(TRUE)
      tortured <- do.call(original, arguments)
      gctorture(FALSE)
      if (!identical(tortured, result)) stop(name, "() changes under gctorture().")
    }
    result
  }
}

for (name in entry_points) {
  utils::assignInNamespace(name, watched(name, namespace[[name]]), namespace)
}

set.seed(1)
grDevices::pdf(NULL)
data <- data.frame(x = rep(1:8 / 8, 4L), g = gl(2L, 16L), id = gl(4L, 8L))
data$y <- exp(-data$x) - exp(-6 * data$x) + as.integer(data$id) / 50 + rnorm(32L, sd = 0.02)
data$both <- cbind(data$y, data$y + rnorm(32L, sd = 0.02))
grid <- data.frame(x = c(0.3, 0.6, 1.2), g = "1", id = "1")

smoother <- mixspline(y ~ spl(x), data)
mixed <- mixspline(y ~ g * spl(x) + (1 + x | id), data, residual = ar1(~ x | id))
pspline <- mixspline(y ~ pspl(x, diff = 3), transform(data, x = x + runif(32L) / 1000))
system <- reactions(k1 = "A -> B", k2 = "B ->")
ode <- odespline(y ~ x, data, system, observe = "B", initial = c(A = 1, B = 0))
forced <- update(ode, lambda = 1)
basis <- bspline_basis(0:4 / 4)
data$count <- rpois(32L, exp(1 + 2 * data$x))
counts <- mixspline(count ~ pspl(x, knots = 4), data, family = negative_binomial())
plain <- mixspline(y ~ pspl(x, knots = 5), data)
shaped <- update(plain, . ~ pspl(x, knots = 5, shape = "decreasing"))
adaptive <- mixspline(y ~ spl(x, adaptive = TRUE), data)
data$size <- exp(3 * data$x + rnorm(32L, sd = 0.4))
power <- mixspline(size ~ pspl(x, knots = 5), data, residual = independent(mean_power()))
noisy <- update(plain, residual = independent(~ spl(x, lambda = Inf)))
data$row <- as.integer(data$id)
field <- mixspline(y ~ x, data[-3L, ], residual = ar1(~ x + row))
surface <- mixspline(y ~ pspl(x, knots = 4):pspl(row, knots = 3), data)
kinship <- matrix(0.25 + 0.75 * diag(4L), 4L, dimnames = list(1:4, 1:4))
related <- mixspline(y ~ pspl(x, knots = 5) + (1 | id), data, covariance = list(id = kinship))

results <- list(
  ode_endpoints(ode), confint(ode, ~ k1 / k2),
  lapply(list(smoother, mixed, ode), function(fit) {
    list(
      predict(fit, grid, interval = "simultaneous"), hatvalues(fit), vcov(fit), confint(fit),
      simulate(fit, conditional = FALSE),
      spline_test(fit, if (identical(fit, mixed)) "spl(x)", nsim = 1L)
    )
  }),
  anova(mixed), lack_of_fit(smoother, nsim = 2L), turning_points(smoother),
  suppressMessages(emmeans::emmeans(mixed, ~g)), plot(ode, "profile"),
  simulate(forced, conditional = FALSE),
  residuals(mixed, "normalized"), predict(mixed, type = "terms"),
  check_system(system, "B"), spline_test(pspline, nsim = 2L),
  anova(update(smoother, . ~ x), smoother, nsim = 2L),
  compare_fits(smoother, update(smoother, . ~ pspl(x, diff = 3))),
  predict(mixspline(both ~ pspl(x), data), grid, se.fit = TRUE),
  mixspline(y ~ lspl(x, harmonics(2)) + (1 | id), data),
  mixspline(y ~ lspl(x, harmonics(2)), data),
  summary(smoothing_spline(runif(2100L), rnorm(2100L))),
  predict(basis, 0.5), change_basis(basis, power_basis(0:4 / 4)),
  penalty_matrix(basis, derivative_penalty()), as_mixed(data$x, basis, difference_penalty()),
  lapply(list(counts, shaped, adaptive, power, noisy), predict, grid,
    interval = "prediction", type = "response"
  ),
  anova(shaped, plain, nsim = 2L), residuals(field, "normalized"), hatvalues(surface),
  ranef(related, condVar = TRUE), confint(related, "variances"), check_assumptions(related),
  predict(related, grid, type = "terms", se.fit = TRUE), namespace$rust_copy(data$y)
)

# A refusal, and a jump of R that passes through Rust.
refused <- try(natural_basis(0:3, degree = 2), silent = TRUE)
stopped <- try(silent = TRUE, {
  setTimeLimit(elapsed = 5)
  spline_test(mixed, "spl(x)", nsim = 1e7, bootstrap = TRUE)
})
setTimeLimit()
stopifnot(inherits(refused, "try-error"), grepl("time limit", stopped))

missed <- setdiff(entry_points, names(called))
if (length(missed) > 0L) stop("Never called: ", toString(missed))
cat("Called all", length(entry_points), "entry points.\n")
