# How often `check_assumptions()` rejects at the 5% level, and what it costs in fits.
#
# Rscript bench/simulate-assumptions.R [true|faulty|cost] [replicates] [pattern of designs]

library(mixspline)
source("bench/assumption-designs.R")
arguments <- commandArgs(trailingOnly = TRUE)
parts <- if (length(arguments) > 0L) arguments[[1L]] else c("true", "faulty", "cost")
replicates <- if (length(arguments) > 1L) as.integer(arguments[[2L]]) else 1000L
pattern <- if (length(arguments) > 2L) arguments[[3L]] else ""
options(mixspline.threads = 1L, width = 120L)

columns <- c(
  independence = "independence", variance = "constant variance",
  smoothness = "constant smoothness", roughness = "equal roughness",
  slopes = "equal subject slopes", curves = "equal subject curves", distribution = "distribution"
)

# In per cent, with how often `summary()` names any assumption.
rejections <- function(design) {
  set.seed(1)
  p <- replicate(replicates, {
    fit <- suppressWarnings(eval(eval(design)))
    checks <- check_assumptions(fit)
    c(checks$p.value[match(columns, checks$assumption)], min(1, checks$p.value * nrow(checks)))
  })
  100 * rowMeans(p < c(rep(0.05, length(columns)), 0.01), na.rm = TRUE)
}

report <- function(designs) {
  designs <- designs[grepl(pattern, names(designs))]
  rates <- t(vapply(designs, rejections, numeric(length(columns) + 1L)))
  colnames(rates) <- c(names(columns), "summary")
  print(round(replace(rates, is.nan(rates), NA), 1L), na.print = "")
}

# The least processor time of a call, over batches that take about a tenth of a second.
seconds <- function(call, env) {
  time <- function(count) sum(system.time(for (i in seq_len(count)) eval(call, env))[1:2]) / count
  count <- ceiling(0.1 / max(time(2L), 3e-4))
  min(replicate(3L, time(count)))
}

cost <- function(design, n) {
  set.seed(1)
  call <- eval(design, list(n = n))
  env <- list2env(list(d = call$data))
  call$data <- quote(d)
  env$fit <- eval(call, env)
  c(fit = seconds(call, env), checks = seconds(quote(check_assumptions(fit)), env))
}

if ("true" %in% parts) report(true_designs)
if ("faulty" %in% parts) report(faulty_designs)
if ("cost" %in% parts) {
  sizes <- c(100, 1000, 1e4, 1e5)
  for (name in grep(pattern, names(timed_designs), value = TRUE)) {
    times <- vapply(sizes, FUN.VALUE = numeric(2L), function(n) {
      tryCatch(cost(timed_designs[[name]], n), mixspline_error_limit = function(e) c(NA_real_, NA))
    })
    ratios <- times[2L, ] / times[1L, ]
    cells <- sprintf("%6g rows: %4.1f fits of %-6.3g ms", sizes, ratios, 1e3 * times[1L, ])
    cat(format(name, width = 22L), cells, "\n")
  }
}
