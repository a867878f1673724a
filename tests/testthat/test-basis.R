uneven <- c(0, 0.4, 1.5, 2, 3.7, 4, 6)
inside <- seq(0.01, 5.99, length.out = 41)

test_that("B-splines and their derivatives agree with splineDesign()", {
  for (degree in c(0:5, 9)) {
    for (knots in list(uneven, 0:6)) {
      basis <- bspline_basis(knots, degree)
      for (deriv in 0:degree) {
        expect_equal(
          predict(basis, inside, deriv), reference_bsplines(inside, knots, degree, deriv),
          tolerance = 1e-11
        )
      }
      expect_equal(rowSums(predict(basis, knots)), rep(1, 7))
      expect_true(all(predict(basis, inside, degree + 1) == 0))
    }
  }
})

test_that("truncated powers are what their name says", {
  basis <- power_basis(uneven, 2)
  after <- pmax(outer(inside, uneven[2:6], "-"), 0)
  expect_equal(predict(basis, inside), unname(cbind(1, inside, inside^2, after^2)))
  expect_equal(predict(basis, inside, 1), cbind(0, 1, 2 * inside, 2 * after))
})

test_that("the natural basis spans the natural splines, beyond the knots too", {
  x <- c(-2, inside, 9)
  ours <- predict(natural_basis(uneven), x)
  theirs <- splines::ns(x, knots = uneven[2:6], Boundary.knots = c(0, 6), intercept = TRUE)
  expect_identical(qr(ours)$rank, 7L)
  expect_lt(max(abs(qr.resid(qr(theirs), ours))), 1e-12)
  expect_equal(rowSums(ours), rep(1, length(x)))
  for (deriv in 3:4) {
    expect_lt(max(abs(predict(natural_basis(uneven, 5), c(0, 6), deriv))), 1e-10)
  }
})

test_that("change_basis() carries one design matrix to the other", {
  x <- c(-1, inside, 7)
  for (degree in 0:5) {
    splines <- bspline_basis(uneven, degree)
    powers <- power_basis(uneven, degree)
    expect_equal(predict(splines, x), predict(powers, x) %*% change_basis(splines, powers))
    expect_equal(predict(powers, x), predict(splines, x) %*% change_basis(powers, splines))
  }
  expect_equal(change_basis(natural_basis(uneven, 1), bspline_basis(uneven, 1)), diag(7))
})

test_that("the derivative penalty is the integral, in every basis", {
  for (make in list(bspline_basis, power_basis, natural_basis)) {
    basis <- make(uneven)
    a <- sin(seq_len(ncol(predict(basis, 0))))
    for (order in 0:3) {
      square <- function(x) drop(predict(basis, x, order) %*% a)^2
      pieces <- mapply(function(from, to) integrate(square, from, to)$value, uneven[-7], uneven[-1])
      expect_equal(drop(a %*% penalty_matrix(basis, derivative_penalty(order)) %*% a), sum(pieces))
    }
  }
})

test_that("penalties on coefficients have their textbook matrices", {
  basis <- bspline_basis(uneven)
  expect_identical(
    penalty_matrix(basis, difference_penalty(3)), crossprod(diff(diag(9), differences = 3))
  )
  expect_identical(penalty_matrix(basis, ridge_penalty()), diag(9))
  expect_identical(penalty_matrix(power_basis(uneven), ridge_penalty()), diag(rep(c(0, 1), 4:5)))
})

# With spacing h, B-spline coefficients a, knot coefficients beta of the truncated cubics, and
# second derivatives gamma at the knots: f''' jumps by 6 beta and by (second difference of gamma)/h.
test_that("the identities of Welham's slides 24 and 25 hold", {
  h <- 0.7
  knots <- h * (0:9)
  splines <- bspline_basis(knots)
  powers <- power_basis(knots)
  differences <- function(order, size = 12) diff(diag(size), differences = order)
  beta <- change_basis(splines, powers)[-(1:4), ]
  gamma <- predict(splines, knots, deriv = 2)
  expect_equal(gamma, differences(2) / h^2)
  expect_equal(beta, differences(2, 10) %*% gamma / (6 * h))
  expect_equal(beta, differences(4) / (6 * h^3))

  # The integral is (2h/3) (sum of gamma^2 + half the sum of neighbours' products), with half
  # weight for the squares at the ends.
  weights <- diag(c(0.5, rep(1, 8), 0.5)) + 0.25 * (abs(outer(1:10, 1:10, "-")) == 1)
  expect_equal(
    penalty_matrix(splines, derivative_penalty(2)), 2 * h / 3 * t(gamma) %*% weights %*% gamma
  )
  expect_equal(penalty_matrix(splines, difference_penalty(2)), h^4 * crossprod(gamma))
  expect_equal(
    transform_penalty(ridge_penalty(), powers, splines), crossprod(differences(4)) / (36 * h^6)
  )
  expect_equal(
    transform_penalty(difference_penalty(2), bspline_basis(knots, 1), power_basis(knots, 1)),
    diag(rep(c(0, h^2), c(2, 8)))
  )
})

test_that("bases print, plot, and pass missing values through", {
  basis <- natural_basis(as.Date("2020-01-01") + c(0, 10, 30))
  expect_output(print(basis), "Natural spline basis of degree 3: 3 functions on 3 knots")
  expect_identical(is.na(predict(basis, c(NA, 18270))[, 1]), c(TRUE, FALSE))
  expect_output(print(c(natural(), through(1, 2, deriv = 1))), "derivative 1 is 2 at 1")
  expect_output(print(difference_penalty(3)), "differences of order 3")
  withr::local_pdf(NULL)
  expect_identical(plot(power_basis(uneven), deriv = 1, main = "Slopes"), power_basis(uneven))
})

test_that("unusable knots, bases and penalties are refused with the cause", {
  basis <- bspline_basis(uneven)
  expect_refused(bspline_basis(c(1, 2, 2, 3)), "2 is repeated")
  expect_refused(bspline_basis(c(1, NA, 3)), "missing")
  expect_refused(bspline_basis(c(1, Inf)), "infinite")
  expect_refused(bspline_basis(10), "at least two")
  expect_refused(bspline_basis(1:3, degree = 16), "limit is 15")
  expect_refused(natural_basis(uneven, 2), "odd degree")
  expect_refused(change_basis(basis, power_basis(0:6)), "same space: their knots differ")
  expect_refused(change_basis(basis, power_basis(uneven, 2)), "same space: their degrees differ")
  expect_refused(change_basis(basis, natural_basis(uneven)), "same space: only one")
  expect_refused(penalty_matrix(basis, derivative_penalty(4)), "no derivative of order 4")
  expect_refused(penalty_matrix(basis, difference_penalty(9)), "more knots")
  expect_refused(penalty_matrix(basis, diag(4)), "4 by 4")
  expect_refused(penalty_matrix(basis, diag(9) + upper.tri(diag(9))), "not symmetric")
  expect_refused(penalty_matrix(basis, diag(c(-1, rep(1, 8)))), "indefinite")
  expect_refused(penalty_matrix(basis, 1 - diag(9)), "indefinite")
  expect_refused(penalty_matrix(bspline_basis(1:5000), ridge_penalty()), "limit is 3000")
})
