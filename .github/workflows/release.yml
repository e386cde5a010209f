# Builds the archives and wheels of a version, as artifacts of the run. It publishes nothing.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  dist:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, targets: x86_64-unknown-linux-gnu x86_64-pc-windows-gnu }
          - { runner: macos-15, targets: aarch64-apple-darwin x86_64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: make dist DIST_TARGETS="${{ matrix.targets }}"
      - name: Install the wheel, and run it
        run: |
          python3 -m venv clean
          clean/bin/pip install --no-index --find-links target/dist firmld
          "$(clean/bin/firmld --gcc-dir)ld" --firmld --version
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.runner }}
          path: target/dist
          if-no-files-found: error
