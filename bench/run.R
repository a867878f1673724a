# Times the installed package beside its peers on the jobs in workloads.R and workloads-*.R,
# and exits 1 if a lead, a time or an error falls short. Peers that are not installed are skipped.
#
#   Rscript bench/run.R [job ...]      SEED and SCALE (a multiple of each size) vary the inputs.

library(mixspline)

here <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
source(file.path(here, "workloads.R"))
for (file in list.files(here, "^workloads-.*\\.R$", full.names = TRUE)) source(file)

measure <- function(call, d) {
  timed <- function() {
    start <- Sys.time()
    fit <- call(d)
    list(fit = fit, seconds = as.numeric(Sys.time() - start, units = "secs"))
  }
  first <- timed()
  repeats <- min(200, floor(4 / first$seconds))
  seconds <- if (repeats > 0) median(replicate(repeats, timed()$seconds)) else first$seconds
  c(seconds = seconds, rmse = sqrt(mean((as.vector(first$fit) - as.vector(d$truth))^2)))
}

race <- function(name, job) {
  set.seed(as.integer(Sys.getenv("SEED", "1")))
  d <- job$data(round(job$size * as.numeric(Sys.getenv("SCALE", "1"))))
  peers <- Filter(function(peer) requireNamespace(peer, quietly = TRUE), names(job$peers))
  calls <- c(job$peers[peers], list(mixspline = job$ours))
  result <- vapply(calls, measure, c(seconds = 0, rmse = 0), d = d)
  cat(sprintf(
    "%-23s %-10s %10.2f ms  rmse %.4g\n", name, names(calls), 1e3 * result[1, ], result[2, ]
  ), sep = "")
  cat(sprintf("%s: skipped %s, not installed\n", name, setdiff(names(job$peers), peers)), sep = "")
  if (length(peers) == 0) {
    return(is.null(job$seconds) || result["seconds", "mixspline"] <= job$seconds)
  }
  lead <- min(result["seconds", peers]) / result["seconds", "mixspline"]
  error <- result["rmse", "mixspline"] / min(result["rmse", peers])
  cat(sprintf(
    "%s: lead %.1fx (goal %gx), error %.2f of the best peer's\n", name, lead, job$lead, error
  ))
  # The error bound catches a broken fit only: REML and GCV differ, and tests settle accuracy.
  isTRUE(lead >= job$lead && error <= c(job[["error"]], 2)[[1]])
}

jobs <- commandArgs(trailingOnly = TRUE)
if (length(jobs) == 0) jobs <- names(workloads)
unknown <- setdiff(jobs, names(workloads))
if (length(unknown) > 0) {
  stop("No job ", toString(unknown), ". Choose from ", toString(names(workloads)), ".")
}
met <- mapply(race, jobs, workloads[jobs])
if (!all(met)) cat("Short of the goal:", toString(jobs[!met]), "\n")
quit(status = as.integer(!all(met)))
