#!/bin/sh
# Installs what is missing on Debian and Ubuntu, and names it elsewhere.
# Usage: tools/setup.sh use|develop [further R package ...]
set -eu

level=$1
shift
oldest_rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' src/rust/Cargo.toml)

has() { command -v "$1" >/dev/null; }
at_least() { [ "$(printf '%s\n' "$1" "$2" | sort -V | head -n 1)" = "$2" ]; }
candidate() { LC_ALL=C apt-cache policy "$1" | sed -n 's/ *Candidate: \([0-9]\)/\1/p'; }

apt_get() {
  sudo=
  [ "$(id -u)" = 0 ] || sudo=sudo
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

# Stops with the names of what is missing unless apt can supply it.
updated=false
prepare_apt() {
  if ! has apt-get; then
    echo "Please install: $*" >&2
    exit 1
  fi
  echo "Installing: $*"
  $updated || apt_get update
  updated=true
}

# Takes lines of "name debian-package".
install_missing() {
  [ -n "$1" ] || return 0
  prepare_apt "$(echo "$1" | cut -d ' ' -f 1 | xargs)"
  # shellcheck disable=SC2046
  apt_get install -y --no-install-recommends $(echo "$1" | cut -d ' ' -f 2)
}

missing_programs() {
  has Rscript || echo "R r-base-dev"
  has cc || echo "cc r-base-dev"
  [ "$level" = develop ] || return 0
  has pandoc || echo "pandoc pandoc"
  has qpdf || echo "qpdf qpdf"
  has xz || echo "xz xz-utils"
  # R CMD check --as-cran asks for it on Linux.
  [ "$(uname)" != Linux ] || has checkbashisms || echo "checkbashisms devscripts"
}

rust_is_ready() {
  has cargo && has rustc && at_least "$(rustc --version | cut -d ' ' -f 2)" "$oldest_rust" &&
    { [ "$level" = use ] || { cargo clippy --version && cargo fmt --version; } >/dev/null 2>&1; }
}

# Debian 12 keeps a recent Rust as rustc-web, and Ubuntu as rustc-1.NN. The Makefile puts
# .build/bin first on the path, ahead of any older toolchain.
install_rust() {
  prepare_apt "Rust $oldest_rust or later with cargo, clippy and rustfmt"
  bin=/usr/bin
  if at_least "$(candidate rustc)" "$oldest_rust"; then
    packages="rustc cargo rust-clippy rustfmt"
  elif at_least "$(candidate rustc-web)" "$oldest_rust"; then
    packages="rustc-web cargo-web rust-web-clippy rustfmt-web"
  else
    version=$(apt-cache pkgnames rustc-1. | sed -n 's/^rustc-\([0-9.]*\)$/\1/p' | sort -V | tail -n 1)
    if ! at_least "$version" "$oldest_rust"; then
      echo "apt has none that recent: see https://www.rust-lang.org/tools/install" >&2
      exit 1
    fi
    packages="rustc-$version cargo-$version rust-$version-clippy rustfmt-$version"
    bin=/usr/lib/rust-$version/bin
  fi
  # shellcheck disable=SC2086
  apt_get install -y --no-install-recommends ca-certificates $packages
  mkdir -p .build/bin
  for tool in cargo rustc rustdoc cargo-clippy clippy-driver cargo-fmt rustfmt; do
    ln -sf "$bin/$tool" .build/bin
  done
}

install_missing "$(missing_programs)"
rust_is_ready || install_rust
r_packages=$(Rscript tools/setup.R "$level" "$@")
install_missing "$r_packages"
