//! Shortens firmld's start-up on Linux, where loading the program is a third of a small link.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=cargo-link/build.rs");
    println!("cargo::rerun-if-changed=cargo-link/hot-functions.ld");
    let var = |key: &str| env::var(key).unwrap_or_default();
    let is_static = var("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if var("CARGO_CFG_TARGET_OS") != "linux" || var("CARGO_CFG_TARGET_ENV") != "gnu" || is_static {
        return;
    }
    // The loader then has no addresses to correct, and no unwinder library to find.
    println!("cargo::rustc-link-arg-bin=firmld=-no-pie");
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    // The code of a plain link then takes few pages. Only GNU ld and lld read such a script,
    // so it is left out for whoever has set up the link in their own way.
    if var("RUSTC_LINKER").is_empty() && !var("CARGO_ENCODED_RUSTFLAGS").contains("link") {
        println!("cargo::rustc-link-arg-bin=firmld=-T{}/cargo-link/hot-functions.ld", var("CARGO_MANIFEST_DIR"));
    }
}
