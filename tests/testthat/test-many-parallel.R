set.seed(1)
data <- many_data(300L)
data$y[5, 7] <- NA

# A self-contained job, so that a worker needs nothing but the installed package.
fit_columns <- function(columns, data) {
  data$y <- data$y[, columns]
  list(
    smoother = mixspline::mixspline(y ~ spl(x), data),
    spectrum = mixspline::mixspline(y ~ pspl(x, knots = 12), data),
    grouped = mixspline::mixspline(y[, 1:4] ~ pspl(x) + (1 | id), data),
    single = mixspline::mixspline(y[, 1] ~ spl(x), data)
  )
}
environment(fit_columns) <- globalenv()

uses <- function(results) {
  lapply(unlist(results, recursive = FALSE), function(fits) {
    one <- if (inherits(fits, "mixspline_many")) fits[[2]] else fits
    predictions <- predict(fits, data[1:3, ], se.fit = TRUE)
    list(fitted(fits), predictions, variance_components(fits), vcov(one))
  })
}

halves <- list(1:150, 151:300)
expected <- uses(lapply(halves, fit_columns, data))

test_that("results do not depend on the number of threads", {
  withr::local_options(mixspline.threads = 1)
  expect_identical(uses(lapply(halves, fit_columns, data)), expected)
})

test_that("fits made in forked children come back whole", {
  skip_on_os("windows")
  expect_identical(uses(parallel::mclapply(halves, fit_columns, data, mc.cores = 2L)), expected)
})

test_that("fits made on socket workers come back whole", {
  skip_on_cran()
  cluster <- parallel::makePSOCKcluster(2L, master = "localhost")
  withr::defer(parallel::stopCluster(cluster))
  parallel::clusterCall(cluster, eval, call(".libPaths", .libPaths()))
  expect_identical(uses(parallel::parLapply(cluster, halves, fit_columns, data)), expected)
})

test_that("blocks of columns on a future cluster join into the results of one fit", {
  skip_on_cran()
  skip_if_not_installed("future")
  previous <- future::plan(future::cluster, workers = 2L)
  withr::defer(future::plan(previous))
  jobs <- lapply(parallel::splitIndices(ncol(data$y), 2L), function(columns) {
    block <- list(y = data$y[, columns], x = data$x)
    future::future(list(fits = mixspline(y ~ pspl(x), block), process = Sys.getpid()))
  })
  done <- lapply(jobs, future::value)
  expect_length(setdiff(vapply(done, `[[`, 0L, "process"), Sys.getpid()), 2L)

  parts <- lapply(done, `[[`, "fits")
  whole <- mixspline(y ~ pspl(x), data)
  new <- data.frame(x = c(1.5, 3))
  expect_equal(do.call(cbind, lapply(parts, predict, new)), predict(whole, new))
  expect_equal(do.call(rbind, lapply(parts, summary)), summary(whole))
})
