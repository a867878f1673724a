# Lints all R code. The package must be installed, for lintr to know which names exist.

# Tests and benchmarks also see testthat and the helpers that their runners load.
library(testthat)
helpers <- attach(new.env(), name = "helpers")
sys.source("bench/workloads.R", helpers)
test_helpers <- new.env(parent = asNamespace("mixspline"))
invisible(source_test_helpers("tests/testthat", test_helpers))
invisible(list2env(as.list(test_helpers), helpers))

lints <- list(lintr::lint_package(), lintr::lint_dir("tools"), lintr::lint_dir("bench"))

# lintr takes a method for a badly named function unless its generic is in the same file.
functions <- Filter(is.function, as.list(asNamespace("mixspline")))
generics <- names(Filter(function(f) "UseMethod" %in% all.names(body(f)), functions))
names_method <- function(lint) {
  lint$linter %in% c("object_name_linter", "object_length_linter") &&
    any(startsWith(lint$line, paste0(generics, ".")))
}
lints <- lapply(lints, function(found) found[!vapply(found, names_method, NA)])

for (found in Filter(length, lints)) print(found)
cat(sum(lengths(lints)), "lints\n")
quit(status = as.integer(sum(lengths(lints)) > 0L))
