# Fits two splines to the motorcycle data. Usage: Rscript tools/demo.R plot.png

library(mixspline)

fit <- mixspline(accel ~ spl(times), MASS::mcycle)
print(fit)
print(logLik(fit))
print(mixspline(accel ~ pspl(times, knots = 20), MASS::mcycle))

figure <- commandArgs(trailingOnly = TRUE)[[1L]]
png(figure, width = 1200, height = 800, res = 150)
plot(fit)
invisible(dev.off())
cat("\nThe plot is in ", figure, "\n", sep = "")
