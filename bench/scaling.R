# How time and memory grow with the job; exits 1 if a limit is passed. Linux only, because
# memory that Rust allocates is seen in the peak resident size and not by gc().
#
#   Rscript bench/scaling.R      SEED and SCALE vary the inputs, as in run.R.

here <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
for (file in c("workloads.R", "workloads-families.R")) source(file.path(here, file))
set.seed(as.integer(Sys.getenv("SEED", "1")))

# Runs in a process that holds nothing but the data, so that no freed memory is there to reuse.
measure <- function(fit, d, warm_up) {
  resident_bytes <- function(field) {
    line <- grep(field, readLines("/proc/self/status"), value = TRUE)
    1024 * as.numeric(gsub("\\D", "", line))
  }
  seconds <- function() {
    gc()
    start <- Sys.time()
    fit(d)
    as.numeric(Sys.time() - start, units = "secs")
  }
  library(mixspline)
  fit(warm_up)
  gc()
  cat("5", file = "/proc/self/clear_refs") # Resets the peak.
  before <- resident_bytes("VmRSS")
  first <- seconds()
  bytes <- resident_bytes("VmHWM") - before
  c(seconds = min(first, replicate(2, seconds())), bytes = bytes)
}

cost <- function(name, job, multiple) {
  size <- round(multiple * job$size * as.numeric(Sys.getenv("SCALE", "1")))
  d <- job$data(size)
  process <- parallel::makePSOCKcluster(1L)
  on.exit(parallel::stopCluster(process))
  result <- parallel::clusterCall(process, measure, job$ours, d, job$data(100))[[1L]]
  cat(sprintf(
    "%-13s %9d rows %9.3f s %8.1f MB\n", name, nrow(d), result[["seconds"]], result[["bytes"]] / 1e6
  ))
  c(result, rows = nrow(d))
}

within_limit <- function(label, value, limit) {
  cat(sprintf("%s: %.1f (limit %g)\n", label, value, limit))
  isTRUE(value <= limit)
}

# The fits of Welham's simulation, with stand-ins for her four functions.
simulation_seconds <- function() {
  x <- seq(0, 1, length.out = 32)
  curves <- cbind(
    sin(pi * x)^1.5, sin(6 * pi * x), sin(8 * x - 4) + 2 * exp(-256 * (x - 0.5)^2),
    ifelse(x < 1 / 3, 3 * x, exp(1 - 3 * x))
  )
  noise <- outer(c(0.5, 0.25, 0.1, 0.05), diff(apply(curves, 2, range))[1, ])
  y <- curves[, rep(1:4, each = 2000)] + rnorm(32 * 8000, sd = rep(noise, each = 32 * 500))
  fit_all <- function(d) {
    p_spline <- function(order) y ~ pspl(x, knots = 32, diff = order)
    for (model in c(y ~ spl(x), lapply(1:4, p_spline), y ~ tpspl(x, knots = 32))) {
      fits <- mixspline::mixspline(model, d)
      fitted(fits)
      predict(fits, d["x"])
    }
  }
  measure(fit_all, list(x = x, y = y), list(x = x, y = y[, 1:2]))[["seconds"]]
}

million <- cost("smooth_large", workloads$smooth_large, 1)
points <- cost("smooth_large", workloads$smooth_large, 10) / million
few <- cost("subjects", workloads$subjects, 1)
subjects <- cost("subjects", workloads$subjects, 10) / few
families <- lapply(c("counts_large", "counts_series", "binary_subjects"), function(name) {
  small <- cost(name, workloads[[name]], 1)
  ratio <- cost(name, workloads[[name]], 10) / small
  c(
    within_limit(paste(name, "at ten times the rows, time"), ratio[["seconds"]], 13),
    within_limit(paste(name, "at ten times the rows, memory"), ratio[["bytes"]], 13)
  )
})
met <- c(
  unlist(families),
  within_limit("spl(), bytes a row beyond the data", million[["bytes"]] / million[["rows"]], 300),
  within_limit("ten times the points, time", points[["seconds"]], 13),
  within_limit("ten times the subjects, time", subjects[["seconds"]], 13),
  within_limit("ten times the subjects, memory", subjects[["bytes"]], 13),
  within_limit("48,000 fits and their predictions, seconds", simulation_seconds(), 5)
)
quit(status = as.integer(!all(met)))
