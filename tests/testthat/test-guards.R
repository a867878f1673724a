guard_data <- function() {
  set.seed(1)
  data <- data.frame(x = rep(1:10 / 10, 4L), g = gl(2L, 20L), id = gl(4L, 10L), w = 1)
  data$y <- sin(5 * data$x) + rnorm(40L, sd = 0.2)
  data
}

# The message of an error that is a panic or not one of ours; otherwise nothing.
stray_error <- function(call, env) {
  error <- tryCatch(
    {
      utils::capture.output(suppressWarnings(eval(call, env)))
      NULL
    },
    error = identity
  )
  ours <- inherits(error, "mixspline_error") && !inherits(error, "mixspline_error_internal")
  if (!is.null(error) && !ours) paste0(deparse1(call), ": ", conditionMessage(error))
}

test_that("a wrong or missing argument gets a classed error", {
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  data <- guard_data()
  env <- list2env(list(
    fit = mixspline(y ~ g * spl(x), data), basis = bspline_basis(0:4 / 4),
    system = reactions(k = "A ->"), penalty = difference_penalty()
  ))
  wrong <- expression(NULL, NA, numeric(), "a", -1, Inf, 1e300, c(1, 2), list(1, "a"), sum, ~z)
  calls <- expression(
    mixspline(formula = y ~ spl(x), data = data, weights = w, subset = x > 0, method = "GCV"),
    smoothing_spline(x = data$x, y = data$y, order = 2, lambda = 1),
    odespline(y ~ x, data, system = system, observe = "A", fixed = c(k = 1), lambda = 1),
    pspl(x, degree = 2, diff = 1, knots = 5, df = 3, period = 1), harmonics(period = 1, n = 1),
    through(x = 0, value = 0, deriv = 0), as_mixed(x = data$x, basis = basis, penalty = penalty),
    predict(fit, newdata = data[1L, ], deriv = 1, interval = "confidence", level = 0.9),
    simulate(fit, nsim = 1, seed = 1), print(fit, digits = 3), AIC(fit, k = 2),
    variance_components(fit = fit), spline_test(fit = fit, term = 1, nsim = 2),
    curve_difference(fit = fit, at = list(x = 0.5)), plot(fit, terms = 1, log = "x")
  )
  for (call in calls) {
    varied <- lapply(which(nzchar(names(call))), function(i) {
      c(call[-i], lapply(wrong, function(value) replace(call, i, list(value))))
    })
    expect_null(unlist(lapply(unlist(varied), stray_error, env)))
  }
})

test_that("degenerate data fit, or get a classed error", {
  data <- guard_data()
  cases <- list(
    data[0L, ], data[1L, ], data[1:3, ], transform(data, y = NA), transform(data, x = 1),
    transform(data, y = 0), transform(data, y = y * 1e300), transform(data, y = y * 1e-300),
    transform(data, x = x * 1e300), transform(data, x = x * 1e-300), transform(data, w = 1e-300),
    transform(data, w = c(1, 1e-300))
  )
  models <- expression(
    y ~ spl(x), y ~ pspl(x, lambda = 0), y ~ g * spl(x) + (1 | id), y ~ lspl(x, harmonics(0.7))
  )
  uses <- expression(
    print(summary(fit)), anova(fit), spline_test(fit, nsim = 2), lack_of_fit(fit, nsim = 2),
    predict(fit, case[0L, ], se.fit = TRUE), predict(fit, case[1L, ], interval = "simultaneous")
  )
  for (case in cases) {
    found <- lapply(models, function(model) {
      env <- list2env(list(case = case))
      failure <- stray_error(bquote(fit <- mixspline(.(model), case, weights = w)), env)
      c(failure, if (!is.null(env$fit)) lapply(uses, stray_error, env))
    })
    expect_null(unlist(found))
  }
})

test_that("the smoother predicts beside an aliased effect, where that is estimable", {
  data <- transform(guard_data(), twin = as.double(g))
  fit <- mixspline(y ~ g + twin + spl(x), data)
  rows <- data.frame(x = 0.5, g = "1", twin = 1:2)
  expected <- predict(mixspline(y ~ g + spl(x), data), rows[1L, ])
  expect_warning(predicted <- predict(fit, rows), class = "mixspline_warning")
  expect_equal(predicted, c(expected, `2` = NA), tolerance = 1e-6)
})

test_that("sizes past a limit are refused", {
  data <- guard_data()
  limit <- "mixspline_error_limit"
  expect_error(mixspline(y * 1e200 ~ spl(x), data), "Rescale", class = limit)
  expect_error(mixspline(y ~ spl(x), data, weights = w * 1e200), "1e100", class = limit)
  many <- data.frame(x = 1:4, g = gl(2100L, 4L), y = rnorm(8400L))
  curves <- sprintf("pspl(x, by = g, knots = %d)", 3:7)
  expect_error(mixspline(reformulate(curves, "y"), many), "10500 variances", class = limit)
})

# What `code` prints in a new R process, started after the shell command `setup`.
in_new_process <- function(code, setup = "true") {
  script <- tempfile(fileext = ".R")
  on.exit(unlink(script))
  libraries <- deparse(bquote(.libPaths(.(.libPaths()))))
  writeLines(c(libraries, "library(mixspline)", deparse(code)), script)
  command <- paste(setup, "&&", shQuote(file.path(R.home("bin"), "Rscript")), shQuote(script))
  system(paste("OPENBLAS_NUM_THREADS=1; export OPENBLAS_NUM_THREADS;", command), intern = TRUE)
}

test_that("models that memory cannot hold are refused, and R goes on", {
  skip_on_cran()
  skip_on_os(c("windows", "mac"))
  printed <- in_new_process(setup = "ulimit -v 1500000", quote({
    data <- data.frame(x = runif(1e5), y = rnorm(1e5), g = gl(2e4, 5L), h = sample(5e3, 1e5, TRUE))
    long <- seq(0, 1, length.out = 2.5e7)
    calls <- expression(
      smoothing_spline(long, long), mixspline(y ~ pspl(x, knots = 1e6, degree = 15), data),
      mixspline(y ~ (pspl(x, knots = 200) | g), data), mixspline(y ~ (1 | g) + (1 | h), data),
      predict(bspline_basis(0:2000 / 2000), data$x)
    )
    for (call in calls) writeLines(class(tryCatch(eval(call), error = identity))[[1L]])
    writeLines(class(smoothing_spline(data$x, data$y)))
  }))
  expect_equal(printed, c(rep("mixspline_error_limit", 5L), "mixspline"))
})

test_that("Ctrl-C stops a long call with an interrupt, and R goes on", {
  skip_on_cran()
  skip_on_os("windows")
  printed <- in_new_process(quote({
    fit <- mixspline(circumference ~ spl(age) + (1 | Tree), Orange)
    system(paste("(sleep 1; kill -INT", Sys.getpid(), ")"), wait = FALSE)
    writeLines(tryCatch(
      class(spline_test(fit, "Tree", nsim = 1e6, bootstrap = TRUE)),
      interrupt = function(condition) "interrupted"
    ))
    writeLines(format(identical(fitted(update(fit)), fitted(fit))))
  }))
  expect_equal(printed, c("interrupted", "TRUE"))
})

test_that("a time limit is an error that can be caught, in Rust and in a system's function", {
  skip_on_cran()
  printed <- in_new_process(quote({
    fit <- mixspline(circumference ~ spl(age) + (1 | Tree), Orange)
    system <- linear_ode(function(k) rbind(blood = -k), start = c(k = 1))
    ode <- odespline(conc ~ time, Indometh, system, series = ~Subject, subset = Subject == 1)
    calls <- expression(
      spline_test(fit, "Tree", nsim = 1e6, bootstrap = TRUE), spline_test(ode, nsim = 1e6)
    )
    for (call in calls) {
      limited <- function() {
        on.exit(setTimeLimit())
        setTimeLimit(elapsed = 0.5)
        eval(call)
      }
      writeLines(format(grepl("time limit", tryCatch(limited(), error = conditionMessage))))
    }
    writeLines(format(identical(fitted(update(fit)), fitted(fit))))
  }))
  expect_equal(printed, rep("TRUE", 3L))
})

test_that("when R cannot allocate a result, Rust frees what it holds", {
  skip_on_cran()
  skip_on_os(c("windows", "mac"))
  # Each call holds 320 MB in Rust, so five leaks would pass the limit of the process.
  printed <- in_new_process(setup = "ulimit -v 1800000", quote({
    basis <- bspline_basis(0:397 / 397)
    x <- runif(1e5)
    invisible(mem.maxVSize(200))
    for (i in 1:8) writeLines(tryCatch(class(predict(basis, x)), error = conditionMessage))
    invisible(mem.maxVSize(Inf))
    writeLines(format(ncol(predict(basis, x[1:10]))))
  }))
  expect_match(printed[1:8], "vector memory")
  expect_equal(printed[[9L]], "400")
})
