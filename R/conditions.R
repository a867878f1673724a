# Classed conditions. Messages are pasted together, so users' text is never a format string.

abort <- function(..., class = "input") {
  classes <- c(paste0("mixspline_error_", class), "mixspline_error")
  stop(errorCondition(paste0(...), class = classes, call = NULL))
}

warn <- function(..., class = NULL) {
  classes <- c(if (!is.null(class)) paste0("mixspline_warning_", class), "mixspline_warning")
  warning(warningCondition(paste0(...), class = classes, call = NULL))
}

# Names as they appear in messages: `a`, `b`, `c`.
code <- function(names) {
  shown <- paste0("`", utils::head(names, 8L), "`", collapse = ", ")
  if (length(names) > 8L) paste0(shown, " and ", length(names) - 8L, " more") else shown
}

# Wraps every call into Rust: `from_rust(rust_something(...))`. The call is a promise, so it
# runs after the options have been passed on.
from_rust <- function(call) {
  threads <- getOption("mixspline.threads")
  progress <- getOption("mixspline.progress")
  rust_configure(
    if (is.null(threads)) 2L else check_count(threads, "options(mixspline.threads)", max = 1024L),
    if (is.null(progress)) interactive() else isTRUE(progress)
  )
  result <- call
  if (is.list(result) && !is.null(result[["mixspline_failure"]])) {
    # Ctrl-C, a time limit or a failed allocation goes on to whatever was to catch it.
    rust_resume_jump()
    abort(result$message, class = result$mixspline_failure)
  }
  result
}
