# bench/simulate-combinations.R runs many more.

test_that("random models of every kind meet the invariances, or are refused", {
  results <- lapply(1:24, combination_faults)
  expect_equal(unlist(lapply(results, `[[`, "faults")), character())
  refused <- unlist(lapply(results, `[[`, "refused"))
  expect_lt(sum(names(refused) == "the fit"), 8)
})

test_that("a process that leaves a family no dispersion is named as the cause", {
  case <- random_combination(1091)
  expect_error(eval(case$call, case), "takes all the variation", class = "mixspline_error_input")
})
