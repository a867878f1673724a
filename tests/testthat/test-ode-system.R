test_that("reactions give the matrices of the paper", {
  expect_equal(chain$states, c("A", "B", "C"))
  expect_equal(
    unname(3 * chain$slopes$k1 + 5 * chain$slopes$k2),
    rbind(c(-3, 0, 0), c(3, -5, 0), c(0, 5, 0))
  )
  expect_equal(reactions(k = " A->B+2.5 C ")$slopes$k[, "A"], c(A = -1, B = 1, C = 2.5))
  shared <- reactions(k = "A -> B", k = "B ->")
  expect_equal(unname(shared$slopes$k), rbind(c(-1, 0), c(1, -1)))
  expect_output(print(chain), "k2  B -> C")
})

test_that("a malformed reaction is named with its fault", {
  faults <- c(
    "A B" = "one arrow", "A -> B -> C" = "one arrow", "A <-> B" = "reversible",
    "-> A" = "no reactant", "A + B -> C" = "first order", "2 A -> B" = "first order",
    "A -> A" = "changes nothing", "A -> B +" = "name of a species", "A -> %s" = "%s"
  )
  for (text in names(faults)) {
    expect_error(reactions(k = text), faults[[text]], class = "mixspline_error")
  }
  expect_error(reactions("A -> B"), "name of its rate", class = "mixspline_error")
  expect_error(reactions(k = 1), "must be text", class = "mixspline_error")
  expect_error(reactions(A = "A -> B"), "both a rate and a species", class = "mixspline_error")
})

test_that("random text gives a valid scheme or a classed error", {
  withr::local_seed(1)
  pieces <- c(
    "A", "B", "c_1", " ", "->", "->", "-", ">", "<", "+", "2", ".", "0", "%n", "\\", "(", "\n",
    "\u00e9", "\xff", strrep("9", 400)
  )
  outcomes <- vapply(1:1500, function(i) {
    text <- paste(c(if (i %% 2L == 0L) "A ->", sample(pieces, sample(4L, 1L), TRUE)), collapse = "")
    tryCatch(
      if (all(is.finite(reactions(k = text)$slopes$k))) "scheme" else text,
      mixspline_error = function(e) "refused", warning = function(w) text
    )
  }, "")
  expect_setequal(outcomes, c("scheme", "refused"))
})

test_that("bad matrices and functions are refused", {
  refused <- function(call, why) expect_error(call, why, class = "mixspline_error")
  refused(linear_ode(matrix(1, 2, 3)), "2 by 3")
  refused(linear_ode(diag(c(1, NA))), "not finite in row 2")
  refused(linear_ode(function(k) stop("100% wrong"), c(k = 1)), "100% wrong")
  refused(linear_ode(function(k, j) diag(2), c(k = 1)), "no value for the parameter `j`")
  refused(linear_ode(function(k) diag(2), c(k = 1, z = 2)), "unknown parameter `z`")
  refused(check_system(linear_ode(function(t) if (t > 2) stop("late") else 1)), "late")
  refused(check_system(linear_ode(function(t) diag(1 + (t > 2)))), "1 by 1")
  refused(check_system(chain, "D"), "unknown species `D`")
  refused(check_system(chain, c(0, 1)), "length 2")
  refused(check_system(chain, "C", forcing = 1), "`forcing` has length 1")
  expect_error(linear_ode(diag(17)), "limit is 16", class = "mixspline_error_limit")
  expect_error(reactions(k = paste0("S", 1:25, " ->")), class = "mixspline_error_limit")
})

test_that("smoothness and identifiability are those of section 5.1, as corrected", {
  pair <- reactions(k = "A -> B")
  derivatives <- function(...) check_system(...)$continuous_derivatives
  expect_equal(c(derivatives(pair, "B", "A"), derivatives(pair, "B", "B")), c(2, 0))
  expect_equal(c(derivatives(chain, "C"), derivatives(chain, "C", "B")), c(4, 2))
  expect_equal(derivatives(chain, "B", "C"), Inf)
  expect_true(check_system(chain, "C")$identifiable)
  expect_equal(check_system(chain, "B")$hidden, "C")
  expect_false(check_system(chain, c(1, 1, 1))$identifiable)
  expect_output(print(check_system(chain, "A")), "hides B, C")
})

test_that("the checks hold in any units and for the largest systems", {
  for (unit in c(1e-9, 1e9)) {
    m <- rbind(c(-1e4, 0, 0), c(1e4 * unit, -1, 0), c(0, 1 / unit, 0)) * unit
    expect_equal(check_system(linear_ode(m), "x3")[c(1L, 3L)], check_system(chain, "C")[c(1L, 3L)])
  }
  long <- as.list(stats::setNames(paste0("S", 1:15, " -> S", 2:16), paste0("k", 1:15)))
  found <- check_system(do.call(reactions, long), "S16")
  expect_true(found$identifiable)
  expect_equal(found$continuous_derivatives, 30)
})

test_that("a fixed matrix gets the smoothest forcing even if that is no single state", {
  found <- check_system(linear_ode(diag(c(-1, -2, -5))), c(1, 1, 1))
  expect_equal(found$continuous_derivatives, 4)
  expect_equal(c(sum(found$forcing), sum(found$forcing * c(1, 2, 5))), c(0, 0))
})

test_that("the derivatives of a time-varying matrix enter Result 1", {
  # The two routes from x1 to x4 cancel in h'M^2 b at every time, but h'M'M b is -1 / (1 + t).
  routes <- function(t) rbind(0, c(1, 0, 0, 0), c(1 / (1 + t), 0, 0, 0), c(0, 1, -1 - t, 0))
  expect_equal(check_system(linear_ode(routes), "x4", "x1")$continuous_derivatives, 6)
  expect_equal(check_system(linear_ode(routes(1)), "x4", "x1")$continuous_derivatives, Inf)
})
