# bench/simulate-combinations.R runs many more.

test_that("random models of every kind meet the invariances, or are refused", {
  results <- lapply(1:24, combination_faults)
  expect_equal(unlist(lapply(results, `[[`, "faults")), character())
  refused <- unlist(lapply(results, `[[`, "refused"))
  expect_lt(sum(names(refused) == "the fit"), 8)
})
