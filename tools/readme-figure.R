# Draws the README's figure. Usage, from the project's root: Rscript tools/readme-figure.R

library(mixspline)

crash <- mixspline(accel ~ spl(times), MASS::mcycle)
orange <- transform(Orange, Tree = as.character(Tree))
trees <- mixspline(circumference ~ Tree * spl(age, shape = "increasing"), orange)

png("man/figures/README-fit.png", width = 1600, height = 620, res = 160)
par(mfrow = c(1, 2), mar = c(3.6, 4, 2, 1), mgp = c(2.5, 0.7, 0), las = 1)
par(family = "sans", font.main = 1, cex.main = 1.05)
plot(crash, main = "accel ~ spl(times)", xlab = "Time (ms)", ylab = "Acceleration (g)")
plot(trees,
  main = "Tree * spl(age, shape = \"increasing\")",
  xlab = "Age (days)", ylab = "Circumference (mm)"
)
invisible(dev.off())
