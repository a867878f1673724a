# Runs the R tests on the installed package. Usage: Rscript tools/test.R [filter]

Sys.setenv(NOT_CRAN = "true")
filter <- commandArgs(trailingOnly = TRUE)
results <- as.data.frame(testthat::test_dir(
  "tests/testthat",
  filter = if (length(filter) > 0L) filter, reporter = "summary",
  package = "mixspline", load_package = "installed", stop_on_failure = FALSE
))
failed <- results$failed > 0L | results$error
skipped <- results$skipped & !failed
passed <- !failed & !skipped
cat(sprintf("%d passed, %d failed, %d skipped\n", sum(passed), sum(failed), sum(skipped)))
quit(status = as.integer(any(failed)))
