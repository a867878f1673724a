# Runs the R tests on the installed package, and fails if any fails or is skipped.
# Usage: Rscript tools/test.R [filter]

Sys.setenv(NOT_CRAN = "true")
filter <- commandArgs(trailingOnly = TRUE)
reporter <- testthat::SummaryReporter$new()
results <- as.data.frame(testthat::test_dir(
  "tests/testthat",
  filter = if (length(filter) > 0L) filter, reporter = reporter,
  package = "mixspline", load_package = "installed", stop_on_failure = FALSE
))
failed <- results$failed > 0L | results$error
passed <- !failed & !results$skipped
# Only the reporter sees a skip outside `test_that()`, which drops the rest of its file.
skipped <- reporter$skips$size()
cat(sprintf("%d passed, %d failed, %d skipped\n", sum(passed), sum(failed), skipped))
quit(status = as.integer(any(failed) || skipped > 0L))
