# The R half of setup.sh: makes sure of a library to install into, and prints each missing
# package beside its Debian name. Usage: Rscript tools/setup.R use|develop [package ...]

arguments <- commandArgs(trailingOnly = TRUE)
developing <- arguments[[1L]] == "develop"

fields <- read.dcf("DESCRIPTION", c("Depends", "Imports", if (developing) "Suggests"))
declared <- trimws(sub("\\(.*", "", unlist(strsplit(fields[!is.na(fields)], ","))))
wanted <- setdiff(c(declared, if (developing) c("lintr", "roxygen2"), arguments[-1L]), "R")
absent <- Filter(function(package) !nzchar(system.file(package = package)), wanted)
writeLines(sprintf("%s r-cran-%s", absent, tolower(absent)))

if (file.access(.libPaths()[[1L]], 2L) != 0L) {
  dir.create(Sys.getenv("R_LIBS_USER"), recursive = TRUE, showWarnings = FALSE)
}
