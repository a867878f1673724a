# Coverage under variance functions when the noise grows tenfold, and the size of their tests.
#
#   Rscript bench/simulate-variances.R [replicates] [part of a case's name]

library(mixspline)
arguments <- commandArgs(trailingOnly = TRUE)
replicates <- as.integer(c(arguments, 400L)[[1L]])

wave <- function(x) sin(2 * pi * x)
growth <- function(x) 1 + 9 * stats::plogis(8 * (x - 0.5))
case <- function(n, mean, sd, residual, phi = 0) {
  list(n = n, mean = mean, sd = sd, residual = residual, phi = phi)
}
geometric <- function(x) 0.05 * 10^x
linear <- function(x) 0.05 + 0.45 * x
step <- function(x) 0.05 * growth(x)
cases <- list()
for (n in c(30L, 60L, 200L, 1000L)) {
  cases[paste(c("curve, geometric,", "curve, linear,", "curve, S-shaped,", "power,"), n)] <- list(
    case(n, wave, geometric, independent(~ spl(x))), case(n, wave, linear, independent(~ spl(x))),
    case(n, wave, step, independent(~ spl(x))), case(n, growth, step, independent(mean_power()))
  )
}
cases[c("curve with ar1, 200", "power with ar1, 200", "one variance, 200")] <- list(
  case(200L, wave, linear, ar1(~x, ~ spl(x)), 0.5),
  case(200L, growth, step, ar1(~x, mean_power()), 0.5), case(200L, wave, linear, NULL)
)

draw <- function(case) {
  x <- if (case$phi == 0) stats::runif(case$n) else seq_len(case$n) / case$n
  noise <- c(stats::filter(stats::rnorm(case$n + 50L), case$phi, "recursive"))[-(1:50)]
  data.frame(x = x, y = case$mean(x) + case$sd(x) * noise * sqrt(1 - case$phi^2))
}

# The chance that a new row is within its limits is known exactly.
coverage <- function(case) {
  new <- data.frame(x = (1:60 - 0.5) / 60)
  mean <- case$mean(new$x)
  runs <- replicate(replicates, tryCatch(
    {
      fit <- mixspline(y ~ spl(x), draw(case), residual = case$residual)
      limits <- predict(fit, new, interval = "prediction")[, -1L]
      band <- predict(fit, new, interval = "confidence")
      chances <- stats::pnorm(limits, mean, case$sd(new$x))
      covered <- c(chances[, 2L] - chances[, 1L], band[, "lwr"] < mean & mean < band[, "upr"])
      colMeans(matrix(covered, 20L))
    },
    mixspline_error = function(error) rep(NA, 6L),
    mixspline_warning = function(warning) rep(NA, 6L)
  ))
  c(round(100 * rowMeans(runs, na.rm = TRUE), 1L), sum(is.na(runs[1L, ])))
}

set.seed(1)
cases <- cases[grepl(c(arguments[-1L], "")[[1L]], names(cases))]
table <- t(vapply(cases, coverage, numeric(7L)))
colnames(table) <- c(paste("prediction", 1:3), paste("confidence", 1:3), "failed")
cat("Coverage of 95% intervals in each third of x\n")
print(table)

if (length(arguments) < 2L) {
  cat("\nPercent of fits to errors of one variance in which a function is preferred\n")
  for (n in c(50L, 300L)) {
    for (residual in expression(independent(~ spl(x)), independent(mean_power()))) {
      runs <- replicate(replicates, {
        d <- draw(case(n, growth, function(x) 0.2, NULL))
        small <- mixspline(y ~ spl(x), d)
        large <- mixspline(y ~ spl(x), d, residual = eval(residual))
        c(anova(small, large)[["Pr(>Chisq)"]][[2L]] < 0.05, AIC(large) < AIC(small))
      })
      rates <- 100 * rowMeans(runs)
      cat(deparse(residual), "on", n, "rows:", sprintf("%s %.1f", c("anova", "AIC"), rates), "\n")
    }
  }
}
