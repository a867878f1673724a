# Packs the crates into src/rust/vendor.tar.xz, credits them in inst/AUTHORS, and copies their
# notices into inst/COPYRIGHTS, which is installed with the code that they cover.
# `make dist` runs it in a copy of the sources.

cargo <- function(...) {
  output <- system2("cargo", c(..., "--locked", "--manifest-path=src/rust/Cargo.toml"), TRUE)
  if (!is.null(attr(output, "status"))) stop("cargo failed", call. = FALSE)
  output
}

# Some crates are published without the MIT licence that they declare. These lines are from their
# repositories or sibling crates. Any other such crate is credited to its authors.
missing_holders <- c(
  "^extendr-" = "Copyright (c) 2021 The Extendr contributors",
  "^faer" = "Copyright (c) 2026 sarah qui\u00f1ones el kazdadi",
  "^equator" = "Copyright (c) 2023 sarah",
  "^pulp" = "Copyright (c) 2021 sarah"
)
mit_terms <- readLines("LICENSE.md")
mit_terms <- mit_terms[grep("^Permission is hereby granted", mit_terms):length(mit_terms)]

authors <- function(crate) {
  names <- sub(" *<.*", "", unlist(crate$authors))
  if (length(names) == 0L) paste("The", crate$name, "developers") else toString(names)
}

# The text of each licence, copyright or notice file of a crate.
notices <- function(crate) {
  files <- list.files(dirname(crate$manifest_path), "^(un)?licen[cs]e|^copy(ing|right)|^notice",
    ignore.case = TRUE, full.names = TRUE, recursive = TRUE
  )
  texts <- vapply(files, function(file) {
    paste(readLines(file, warn = FALSE, encoding = "UTF-8"), collapse = "\n")
  }, "", USE.NAMES = FALSE)
  if (any(grepl("^licen[cs]e", basename(files), ignore.case = TRUE))) {
    return(texts)
  }
  if (!identical(crate$license, "MIT")) stop(crate$name, " has no licence file.", call. = FALSE)
  known <- missing_holders[vapply(names(missing_holders), grepl, NA, crate$name)]
  holder <- c(known, paste("Copyright (c)", authors(crate)))[[1L]]
  c(paste(c(holder, "", mit_terms), collapse = "\n"), texts)
}

credit <- function(crate, texts) {
  lines <- trimws(unlist(strsplit(texts, "\n", fixed = TRUE)))
  starts <- grep("copyright.*([(]c[)]|\u00a9|[0-9]{4})", lines, ignore.case = TRUE)
  starts <- starts[!grepl("[[{<]y(yyy|ear)|^[(]c[)]|notice", lines[starts], ignore.case = TRUE)]
  holders <- lines[starts]
  holders <- ifelse(endsWith(holders, ","), paste(holders, lines[starts + 1L]), holders)
  c(
    "", paste(crate$name, crate$version),
    strwrap(c(paste("Authors:", authors(crate)), unique(holders)), 80L, indent = 2L, exdent = 4L),
    paste("  Licence:", crate$license),
    sprintf("  Source: %s", crate$repository)
  )
}

invisible(cargo("vendor", "vendor"))
stopifnot(system2("tar", c("-cJf", "src/rust/vendor.tar.xz", "--format=ustar", "vendor")) == 0L)
unlink("vendor", recursive = TRUE)

crates <- jsonlite::parse_json(cargo("metadata", "--format-version=1"))$packages
crates <- Filter(function(crate) !is.null(crate$source), crates)
texts <- lapply(crates, notices)
dir.create("inst", showWarnings = FALSE)
writeLines(c(
  "The source package includes these Rust crates in src/rust/vendor.tar.xz.",
  "The file COPYRIGHTS has their licences and notices in full.",
  unlist(Map(credit, crates, texts))
), "inst/AUTHORS", useBytes = TRUE)

owners <- rep(vapply(crates, function(crate) paste(crate$name, crate$version), ""), lengths(texts))
owners <- split(owners, factor(unlist(texts), unique(unlist(texts))))
writeLines(unlist(Map(function(text, names) {
  c(strrep("=", 80L), strwrap(toString(unique(names)), 80L), strrep("=", 80L), "", text, "")
}, names(owners), owners)), "inst/COPYRIGHTS", useBytes = TRUE)
cat("Copyright: See inst/AUTHORS and inst/COPYRIGHTS for the included Rust crates.\n",
  file = "DESCRIPTION", append = TRUE
)
