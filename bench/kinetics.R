# Seconds for a population of growing size, and for three compartments under an infusion.
#
#   Rscript bench/kinetics.R

suppressMessages(library(mixspline))
here <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
workloads <- list()
source(file.path(here, "workloads-kinetics.R"))

report <- function(label, fit) {
  cat(sprintf("%-45s %7.3f s\n", label, min(replicate(3L, system.time(fit())[["elapsed"]]))))
}

set.seed(1)
for (count in c(300L, 3000L, 30000L)) {
  d <- workloads$population$data(count)
  report(paste(count, "subjects"), function() workloads$population$ours(d))
}

three <- reactions(
  ke = "blood ->", k12 = "blood -> a", k21 = "a -> blood", k13 = "blood -> b", k31 = "b -> blood"
)
subject <- subset(as.data.frame(nlme::Remifentanil), ID == 1)
infusion <- data.frame(time = 0, amount = 20 * subject$Rate[[1L]], duration = 20, into = "blood")
for (formula in c(conc ~ Time, log(conc) ~ Time)) {
  for (lambda in list(Inf, NULL)) {
    label <- paste0("Remifentanil, ", format(formula), if (is.null(lambda)) ", with forcing")
    report(label, function() {
      odespline(formula, subject, three, "blood / V", doses = infusion, lambda = lambda)
    })
  }
}
