# Run by configure: checks the Rust toolchain and writes src/Makevars from its template.
#
# Cargo works in src/rust/scratch, which is removed after linking, unless MIXSPLINE_CARGO_CACHE
# names a directory to keep between builds. A release tarball carries its crates, and then cargo
# uses neither the network nor the user's home directory.

requirements <- read.dcf("DESCRIPTION", "SystemRequirements")[[1L]]
oldest_rust <- sub(".*rustc >= ([0-9.]+).*", "\\1", requirements)

find_tool <- function(name) {
  path <- Sys.which(name)
  version <- if (nzchar(path)) system2(path, "--version", stdout = TRUE)[1L] else NA
  if (is.na(version) || numeric_version(sub("^\\w+ ([0-9.]+).*", "\\1", version)) < oldest_rust) {
    stop(
      "mixspline needs ", name, " ", oldest_rust, " or later, and found ",
      if (is.na(version)) "none" else version, ".\n",
      "Install Rust from <https://www.rust-lang.org/tools/install> or your package manager.",
      call. = FALSE
    )
  }
  message("Using ", version)
  shQuote(normalizePath(dirname(path), winslash = "/"), "sh") |> paste0("/", name)
}

unpack_crates <- function(archive) {
  dir.create("src/rust/scratch/home", recursive = TRUE, showWarnings = FALSE)
  utils::untar(archive, exdir = "src/rust/scratch", tar = "internal")
  writeLines(
    c("source.crates-io.replace-with = 'vendored'", "source.vendored.directory = 'vendor'"),
    "src/rust/scratch/home/config.toml"
  )
}

# R started from a desktop does not have rustup's directory on its path.
windows <- .Platform$OS.type == "windows"
rustup_bin <- file.path(Sys.getenv(if (windows) "USERPROFILE" else "HOME"), ".cargo", "bin")
Sys.setenv(PATH = paste(Sys.getenv("PATH"), rustup_bin, sep = .Platform$path.sep))

target_dir <- Sys.getenv("MIXSPLINE_CARGO_CACHE")
if (!nzchar(target_dir)) target_dir <- "rust/scratch/target"
cargo_build <- sprintf(
  'RUSTC=%s %s build --lib --release --locked --manifest-path=rust/Cargo.toml --target-dir="%s"',
  find_tool("rustc"), find_tool("cargo"), target_dir
)
archive <- "src/rust/vendor.tar.xz"
if (file.exists(archive)) {
  unpack_crates(archive)
  cargo_build <- paste('CARGO_HOME="$$PWD/rust/scratch/home"', cargo_build, "--offline -j 2")
}

on_arm <- R.version$arch == "aarch64"
values <- c(
  "@TARGET_DIR@" = target_dir,
  "@CARGO_BUILD@" = cargo_build,
  "@WINDOWS_TARGET@" = if (on_arm) "aarch64-pc-windows-gnullvm" else "x86_64-pc-windows-gnu"
)
makevars <- if (windows) "src/Makevars.win" else "src/Makevars"
lines <- readLines(paste0(makevars, ".in"))
for (name in names(values)) lines <- gsub(name, values[[name]], lines, fixed = TRUE)
writeLines(lines, makevars)
