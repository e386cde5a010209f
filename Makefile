# Each target does its own set-up. docs/testing.md describes them.
.PHONY: demo test test-workloads bench lint

DEMO_TARGETS := thumbv7m-none-eabi
TEST_TARGETS := $(DEMO_TARGETS) thumbv7em-none-eabihf riscv32imac-unknown-none-elf
ALL_TARGETS := $(TEST_TARGETS) riscv32imc-unknown-none-elf
MAP := cargo-link/src/inspect/html
BIN := $(abspath $(or $(CARGO_TARGET_DIR),target))/debug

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

bench:
	scripts/setup $(ALL_TARGETS)
	cargo run --locked -p firmld-tests --bin bench -- --all $(JOBS)

lint:
	scripts/setup
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	shellcheck .ci/run scripts/*
	tsc -p $(MAP)
	NODE_PATH=/usr/share/nodejs eslint -f unix --no-eslintrc -c $(MAP)/.eslintrc.json $(MAP) cargo-link/tests/browser/*.js
