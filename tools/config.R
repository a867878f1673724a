# Run by configure: checks the Rust toolchain and writes src/Makevars from its template.
#
# Cargo works in src/rust/scratch, which is removed after linking, unless MIXSPLINE_CARGO_CACHE
# names a directory to keep between builds. A release tarball carries its crates, and then cargo
# uses neither the network nor the user's home directory.

requirements <- read.dcf("DESCRIPTION", "SystemRequirements")[[1L]]
oldest_rust <- sub(".*rustc >= ([0-9.]+).*", "\\1", requirements)

windows <- .Platform$OS.type == "windows"

# R started from a desktop does not have rustup's directory on its path, and a system's own Rust is
# often too old.
cargo_home <- Sys.getenv("CARGO_HOME")
user_home <- Sys.getenv(if (windows) "USERPROFILE" else "HOME")
rustup_bins <- file.path(c(cargo_home[nzchar(cargo_home)], file.path(user_home, ".cargo")), "bin")

first_line <- function(path, ...) suppressWarnings(system2(path, c(...), stdout = TRUE))[1L]

find_tool <- function(name) {
  paths <- c(Sys.which(name), file.path(rustup_bins, paste0(name, if (windows) ".exe")))
  paths <- unique(paths[file.exists(paths)])
  versions <- vapply(paths, first_line, "", "--version")
  numbers <- numeric_version(sub("^\\w+ ([0-9.]+).*", "\\1", versions), strict = FALSE)
  recent <- which(numbers >= oldest_rust)
  if (length(recent) == 0L) {
    stop(
      "mixspline needs ", name, " ", oldest_rust, " or later, and found ",
      if (all(is.na(versions))) "none" else toString(versions[!is.na(versions)]), ".\n",
      "Install Rust from <https://www.rust-lang.org/tools/install> or your package manager.",
      call. = FALSE
    )
  }
  message("Using ", versions[[recent[[1L]]]])
  file.path(normalizePath(dirname(paths[[recent[[1L]]]]), winslash = "/"), name)
}

# Rust for Windows comes with the MSVC target, but R links with the GNU tools.
check_target <- function(rustc, target) {
  if (!dir.exists(first_line(rustc, "--print", "target-libdir", "--target", target))) {
    stop(
      "mixspline needs Rust's ", target, " target. Install it with\n  rustup target add ", target,
      call. = FALSE
    )
  }
}

unpack_crates <- function(archive) {
  dir.create("src/rust/scratch/home", recursive = TRUE, showWarnings = FALSE)
  utils::untar(archive, exdir = "src/rust/scratch", tar = "internal")
  writeLines(
    c("source.crates-io.replace-with = 'vendored'", "source.vendored.directory = 'vendor'"),
    "src/rust/scratch/home/config.toml"
  )
}

on_arm <- R.version$arch == "aarch64"
windows_target <- if (on_arm) "aarch64-pc-windows-gnullvm" else "x86_64-pc-windows-gnu"
rustc <- find_tool("rustc")
if (windows) check_target(rustc, windows_target)

target_dir <- Sys.getenv("MIXSPLINE_CARGO_CACHE")
if (!nzchar(target_dir)) target_dir <- "rust/scratch/target"
cargo_build <- sprintf(
  'RUSTC=%s %s build --lib --release --locked --manifest-path=rust/Cargo.toml --target-dir="%s"',
  shQuote(rustc, "sh"), shQuote(find_tool("cargo"), "sh"), target_dir
)
archive <- "src/rust/vendor.tar.xz"
if (file.exists(archive)) {
  unpack_crates(archive)
  cargo_build <- paste('CARGO_HOME="$$PWD/rust/scratch/home"', cargo_build, "--offline -j 2")
}

values <- c(
  "@TARGET_DIR@" = target_dir,
  "@CARGO_BUILD@" = cargo_build,
  "@WINDOWS_TARGET@" = windows_target
)
makevars <- if (windows) "src/Makevars.win" else "src/Makevars"
lines <- readLines(paste0(makevars, ".in"))
for (name in names(values)) lines <- gsub(name, values[[name]], lines, fixed = TRUE)
writeLines(lines, makevars)
