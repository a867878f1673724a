# Crosses random models with every method, and lists what goes wrong and what is refused. Exits 1 if
# anything goes wrong.
#
#   Rscript bench/simulate-combinations.R [seeds] [first seed]      from the project's root

library(mixspline)
source("tests/testthat/helper-combinations.R")

arguments <- as.integer(commandArgs(trailingOnly = TRUE))
settings <- replace(c(300, 1), seq_along(arguments), arguments)
results <- lapply(seq(settings[[2]], length.out = settings[[1]]), combination_faults)
refused <- unlist(lapply(results, `[[`, "refused"))
counts <- table(paste0(names(refused), ": ", refused))
writeLines(paste(format(c(counts)), names(counts)))
faults <- unlist(lapply(results, `[[`, "faults"))
writeLines(c(faults, paste(length(faults), "faults in", length(results), "combinations")))
quit(status = as.integer(length(faults) > 0))
