# Packs the crates into src/rust/vendor.tar.xz and credits them in inst/AUTHORS.
# `make dist` runs it in a copy of the sources.

cargo <- function(...) {
  output <- system2("cargo", c(..., "--locked", "--manifest-path=src/rust/Cargo.toml"), TRUE)
  if (!is.null(attr(output, "status"))) stop("cargo failed", call. = FALSE)
  output
}

credit <- function(crate) {
  authors <- sub(" *<.*", "", unlist(crate$authors))
  if (length(authors) == 0L) authors <- paste("The", crate$name, "developers")
  c(
    "", paste(crate$name, crate$version),
    strwrap(paste("Authors:", toString(authors)), 80L, indent = 2L, exdent = 4L),
    paste("  Licence:", crate$license),
    sprintf("  Source: %s", crate$repository)
  )
}

invisible(cargo("vendor", "vendor"))
stopifnot(system2("tar", c("-cJf", "src/rust/vendor.tar.xz", "--format=ustar", "vendor")) == 0L)
unlink("vendor", recursive = TRUE)

crates <- jsonlite::parse_json(cargo("metadata", "--format-version=1"))$packages
crates <- Filter(function(crate) !is.null(crate$source), crates)
dir.create("inst", showWarnings = FALSE)
writeLines(c(
  "The source package includes these Rust crates in src/rust/vendor.tar.xz,",
  "each with the licence and copyright notices that its authors distribute.",
  unlist(lapply(crates, credit))
), "inst/AUTHORS")
cat("Copyright: The included Rust crates are credited in inst/AUTHORS.\n",
  file = "DESCRIPTION", append = TRUE
)
