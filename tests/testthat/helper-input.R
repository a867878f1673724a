# Twelve subjects in three groups, on twelve occasions.
visits <- function() {
  set.seed(2)
  d <- expand.grid(x = 1:12, id = 1:12, KEEP.OUT.ATTRS = FALSE)
  d$g <- factor(letters[d$id %% 3 + 1])
  d$z <- stats::runif(144, 1, 5)
  d$y <- sin(d$x / 2) + d$z / 5 + stats::rnorm(12)[d$id] + stats::rnorm(144, 0, 0.3)
  d
}

expect_same <- function(actual, expected, tolerance = 1e-6) {
  testthat::expect_equal(as.vector(actual), as.vector(expected), tolerance = tolerance)
}

expect_refusal <- function(call, text) {
  testthat::expect_error(call, text, fixed = TRUE, class = "mixspline_error")
}

# Ways to store the whole numbers `i` as levels.
level_types <- list(
  integer = function(i) i * 100000L,
  double = function(i) i * 1e5,
  long = function(i) i + 2024010100000000,
  fraction = function(i) i / 3,
  text = function(i) paste0("s", i),
  factor = function(i) factor(i, 20:0),
  ordered = function(i) ordered(i, 0:20),
  with_na = function(i) addNA(factor(i, 2:20)),
  date = function(i) as.Date("2024-01-01") + i,
  hours = function(i) as.POSIXct("2020-10-24 20:00", tz = "Europe/London") + 3600 * i,
  instants = function(i) as.POSIXct("2020-01-01", tz = "UTC") + (i - 1) / 4,
  difftime = function(i) as.difftime(as.double(i), units = "hours")
)
