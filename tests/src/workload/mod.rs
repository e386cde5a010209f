//! Real firmware, built from `workloads/` and linked through its compiler's driver.

mod build;
mod checks;
pub mod chips;

pub use checks::trials;

use crate::arch::{Arch, Board};

/// One firmware and what is expected of it.
#[derive(Clone, Copy)]
pub struct Workload {
    /// Its name in test names and in the benchmark.
    pub name: &'static str,
    arch: Arch,
    recipe: Recipe,
    /// What it prints in QEMU. One that has no emulated board is compared with rust-lld's image.
    prints: Option<(Board, &'static str)>,
    breakpoint: Option<Breakpoint>,
}

#[derive(Clone, Copy)]
enum Recipe {
    Cargo { package: &'static str, profile: &'static str },
    C { driver: &'static str, runtime: Runtime, main: &'static str },
}

#[derive(Clone, Copy)]
enum Runtime {
    None,
    Newlib,
    NewlibNano,
    Picolibc,
}

/// Where gdb stops, and what it finds there.
#[derive(Clone, Copy)]
struct Breakpoint {
    /// The source file, under `workloads/`.
    file: &'static str,
    /// Text that only the line has.
    line: &'static str,
    /// Expressions, and text in each one's value.
    values: &'static [(&'static str, &'static str)],
}

const ANSWER: &str = "answer=42\n";
const TLS: &str = "answer=42 erange=1 aligned=1\n";
const DIGESTS: &str = "closures 930281\nstrings 336662\ntables 191766\nmath 385903\ncoroutines 785216\n\
                       errors 499599\ncollection 283913\n";

fn c(
    name: &'static str,
    arch: Arch,
    driver: &'static str,
    runtime: Runtime,
    main: &'static str,
    prints: &'static str,
) -> Workload {
    let recipe = Recipe::C { driver, runtime, main };
    Workload { name, arch, recipe, prints: Some((arch.board(), prints)), breakpoint: None }
}

fn rust(name: &'static str, arch: Arch, package: &'static str, profile: &'static str) -> Workload {
    let recipe = Recipe::Cargo { package, profile };
    Workload { name, arch, recipe, prints: None, breakpoint: None }
}

/// The workloads that build in seconds and boot in QEMU.
pub fn small() -> Vec<Workload> {
    use {Arch::*, Runtime::*};
    vec![
        Workload {
            prints: Some((Board("qemu-system-arm -M lm3s6965evb"), "INFO answer=42\nWARN done\n")),
            breakpoint: Some(Breakpoint {
                file: "m3-hello/src/main.rs",
                line: "defmt::warn!",
                values: &[("m3_hello::INITIALISED", "42")],
            }),
            ..rust("m3-hello", Thumbv7m, "m3-hello", "release")
        },
        Workload {
            prints: Some((Rv32.board(), "answer=42 half=21.0\n")),
            breakpoint: Some(Breakpoint {
                file: "rv32-hello/src/main.rs",
                line: "semihosting::println!",
                values: &[("rv32_hello::INITIALISED", "42")],
            }),
            ..rust("rv32-hello", Rv32, "rv32-hello", "release")
        },
        c("c-hello", Thumbv7m, "gcc", NewlibNano, "hello.c", ANSWER),
        c("cxx-streams", Thumbv7m, "g++", Newlib, "streams.cpp", ANSWER),
        c("tls-m0", Thumbv6m, "gcc", Picolibc, "tls.c", TLS),
        c("tls-rv64", Rv64, "gcc", Picolibc, "tls.c", TLS),
        c("lua-m3", Thumbv7m, "gcc", Newlib, "lua.c", ANSWER),
        c("lua-rv32", Rv32, "gcc", Picolibc, "lua.c", ANSWER),
    ]
}

/// The workloads that take minutes to build and have no emulated board.
pub fn large() -> Vec<Workload> {
    vec![
        rust("stm32-net", Arch::Thumbv7emHf, "stm32-net", "release"),
        rust("stm32-net-dev", Arch::Thumbv7emHf, "stm32-net", "dev"),
        rust("esp32c3-wifi", Arch::Rv32, "esp32c3-wifi", "release"),
    ]
}

/// Lua with a long script that checks itself, and must print the same on every processor.
fn lua(name: &'static str, arch: Arch, runtime: Runtime) -> Workload {
    c(name, arch, "gcc", runtime, "exercise.c", DIGESTS)
}

/// The self-checking Lua workload that `make test` runs. They all cost about the same, and this one is relaxed.
pub fn exercise() -> Workload {
    lua("exercise-rv32", Arch::Rv32, Runtime::Picolibc)
}

/// The same script on the other processors.
pub fn other_exercises() -> Vec<Workload> {
    use {Arch::*, Runtime::*};
    vec![
        Workload { prints: Some((Thumbv7m.board(), DIGESTS)), ..lua("exercise-m0", Thumbv6m, Newlib) },
        lua("exercise-m3", Thumbv7m, Newlib),
        lua("exercise-rv64", Rv64, Picolibc),
    ]
}

/// One tiny program through each C compiler, for its driver and its debug information.
pub fn bare() -> Vec<Workload> {
    let breakpoint = Breakpoint {
        file: "c/bare.c",
        line: "/* breakpoint */",
        values: &[("total", "42"), ("calls", "3"), ("step", "10"), ("$_caller_is(\"reset\")", "1")],
    };
    let variants = [
        ("bare-gcc-m3", Arch::Thumbv7m, "gcc"),
        ("bare-gcc-rv32", Arch::Rv32, "gcc"),
        ("bare-clang-m3", Arch::Thumbv7m, "clang"),
        ("bare-clang-rv32", Arch::Rv32, "clang"),
    ];
    let workload = |(name, arch, driver)| Workload {
        breakpoint: Some(breakpoint),
        ..c(name, arch, driver, Runtime::None, "bare.c", ANSWER)
    };
    variants.map(workload).into()
}
