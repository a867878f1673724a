# Runs tools/config.R beside mock toolchains. `make test` runs this from the project's root.

library(testthat)

mock_rust <- function(directory, version) {
  dir.create(directory, recursive = TRUE)
  for (name in c("rustc", "cargo", "rustc.exe", "cargo.exe")) {
    path <- file.path(directory, name)
    writeLines(c(
      "#!/bin/sh",
      sprintf('[ "$1" = --version ] && echo "tool %s (mock)" || echo "$HOME/$4"', version)
    ), path)
    Sys.chmod(path)
  }
}

# The Makevars that configure writes, given the versions on the path and in ~/.cargo/bin.
configured <- function(path, home = NULL, system = "unix", targets = character()) {
  root <- withr::local_tempdir()
  dir.create(file.path(root, "src"))
  file.copy("DESCRIPTION", root)
  file.copy(Sys.glob("src/Makevars*.in"), file.path(root, "src"))
  mock_rust(file.path(root, "system"), path)
  if (!is.null(home)) mock_rust(file.path(root, ".cargo", "bin"), home)
  for (target in targets) dir.create(file.path(root, target))
  script <- normalizePath("tools/config.R")
  withr::local_dir(root)
  withr::local_path(file.path(root, "system"))
  withr::local_envvar(HOME = root, USERPROFILE = root, CARGO_HOME = NA)
  suppressMessages(sys.source(script, list2env(list(.Platform = list(OS.type = system)))))
  toString(readLines(if (system == "unix") "src/Makevars" else "src/Makevars.win"))
}

test_that("the first recent Rust is used", {
  expect_match(configured("1.90.0", "1.91.0"), "system/rustc.*system/cargo")
  expect_match(configured("1.63.0", "1.84.0"), "cargo/bin/rustc.*cargo/bin/cargo")
  expect_error(configured("1.63.0", "1.70.0"), "1.63.0.*1.70.0")
  expect_error(configured("1.63.0"), "rustc 1.84 or later")
})

test_that("Windows names a missing target", {
  expect_error(configured("1.90.0", system = "windows"), "rustup target add .*-pc-windows-gnu")
  targets <- c("x86_64-pc-windows-gnu", "aarch64-pc-windows-gnullvm")
  expect_match(configured("1.90.0", system = "windows", targets = targets), "--target=")
})
