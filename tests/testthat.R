library(testthat)
library(mixspline)

test_check("mixspline")
