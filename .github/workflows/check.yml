name: check

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # Debian 12 has the oldest supported R, and the lintr and roxygen2 that the sources follow.
  debian:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends make
      - uses: actions/checkout@v4
      - run: bash .ci/run

  platforms:
    name: ${{ matrix.os }}, R ${{ matrix.r }}, Rust ${{ matrix.rust }}
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, r: release, rust: "1.84" }
          - { os: ubuntu-latest, r: devel, rust: stable }
          - { os: macos-latest, r: release, rust: stable }
          - { os: windows-latest, r: release, rust: stable, targets: x86_64-pc-windows-gnu }
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: ${{ matrix.rust }}
          targets: ${{ matrix.targets }}
      - uses: r-lib/actions/setup-pandoc@v2
      - uses: r-lib/actions/setup-r@v2
        with:
          r-version: ${{ matrix.r }}
          use-public-rspm: true
      - uses: r-lib/actions/setup-r-dependencies@v2
        with:
          extra-packages: any::rcmdcheck
      # Without the vendored crates, CRAN's checks would object to cargo's downloads.
      - run: cargo fetch --locked --manifest-path=src/rust/Cargo.toml
      - uses: r-lib/actions/check-r-package@v2
