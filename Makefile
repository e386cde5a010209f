# Each target does its own set-up. docs/testing.md describes them.
.PHONY: demo test test-workloads bench lint lint-fuzz

DEMO_TARGETS := thumbv7m-none-eabi
TEST_TARGETS := $(DEMO_TARGETS) thumbv6m-none-eabi thumbv7em-none-eabihf thumbv8m.main-none-eabihf \
	riscv32imac-unknown-none-elf
ALL_TARGETS := $(TEST_TARGETS) riscv32imc-unknown-none-elf
MAP := cargo-link/src/inspect/html
TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
BIN := $(TARGET_DIR)/debug

demo:
	scripts/setup $(DEMO_TARGETS)
	cargo build --locked -p cargo-link
	cd examples/rust-hello && PATH="$(BIN):$$PATH" cargo link run

test:
	scripts/setup $(TEST_TARGETS)
	cargo test --locked --workspace --no-fail-fast

test-workloads:
	scripts/setup $(ALL_TARGETS)
	cargo test --locked -p firmld-tests --test large-workloads
	cargo test --locked -p cargo-link --test sources --test stack -- --ignored

bench:
	scripts/setup $(ALL_TARGETS)
	cargo run --locked -p firmld-tests --bin bench -- --all $(JOBS)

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
