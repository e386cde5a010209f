# Each target does its own set-up. docs/testing.md describes them.
.PHONY: demo test test-workloads bench dist test-dist test-windows lint lint-fuzz lint-workflows

DEMO_TARGETS := thumbv7m-none-eabi
TEST_TARGETS := $(DEMO_TARGETS) thumbv6m-none-eabi thumbv7em-none-eabihf thumbv8m.main-none-eabihf \
	riscv32imac-unknown-none-elf
ALL_TARGETS := $(TEST_TARGETS) riscv32imc-unknown-none-elf
DIST_TARGETS := x86_64-unknown-linux-gnu x86_64-pc-windows-gnu
MAP := cargo-link/src/inspect/html
TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
BIN := $(TARGET_DIR)/debug

demo:
	scripts/setup $(DEMO_TARGETS)
	cargo build --locked -p firmld
	cd examples/rust-hello && PATH="$(BIN):$$PATH" cargo link run

test:
	scripts/setup $(TEST_TARGETS)
	cargo test --locked --workspace --no-fail-fast

test-workloads:
	scripts/setup $(ALL_TARGETS)
	cargo test --locked -p firmld-tests --test large-workloads
	cargo test --locked -p firmld --test sources --test stack -- --ignored

bench:
	scripts/setup $(ALL_TARGETS)
	cargo run --locked -p firmld-tests --bin bench -- --all --pause 3 --growth $(JOBS)

dist:
	scripts/dist $(DIST_TARGETS)

# Debian has no actionlint, so this takes conda-forge's.
lint-workflows:
	micromamba create -y -q -p "$(TARGET_DIR)/actionlint" -c conda-forge actionlint
	"$(TARGET_DIR)/actionlint/bin/actionlint"

test-dist:
	scripts/setup
	scripts/dist x86_64-unknown-linux-gnu
	cargo test --locked -p firmld --test dist linux

test-windows:
	EXTRA_PACKAGES="wine wine64 gcc-mingw-w64-x86-64" scripts/setup
	scripts/dist x86_64-pc-windows-gnu
	cargo test --locked -p firmld --test dist windows

lint:
	scripts/setup
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	$(MAKE) lint-fuzz
	shellcheck .ci/run scripts/* fuzz/run fuzz/seed
	tsc -p $(MAP)
	NODE_PATH=/usr/share/nodejs eslint -f unix --no-eslintrc -c $(MAP)/.eslintrc.json $(MAP) cargo-link/tests/browser/*.js

# fuzz/ is a workspace of its own. It starts from the main lock file, so that it has the same versions and no second
# lock file can go stale. Cargo adds libfuzzer-sys to the copy, which rules out --locked.
lint-fuzz:
	cp Cargo.lock fuzz/Cargo.lock
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir "$(TARGET_DIR)" --no-default-features -- -D warnings
