//! `cargo link run`

use std::fs;
use std::path::Path;

use crate::project::{Project, manifest, memory, program};

#[test]
fn boots_on_qemu_and_passes_the_status_on() {
    let project = Project::workspace();
    project.link("run").says("-machine lm3s6965evb").says("plain text").says("of 64 KiB");
    project.link_exits(3, "run --features three");
    project.link("run --machine mps2-an385").says("-machine mps2-an385").says("plain text");
}

#[test]
fn chooses_the_machine_from_the_regions() {
    let project = Project::new();
    project.write("memory.x", &memory("1M").replace("ORIGIN = 0,", "ORIGIN = 0x08000000,"));
    project.link("run").says("-machine netduino2").says("plain text");
    project.write("memory.x", &memory("1M").replace("ORIGIN = 0,", "ORIGIN = 0x70000000,"));
    project.link_exits(1, "run").says("no QEMU machine");

    project.write(
        "virt.x",
        "MEMORY { RAM : ORIGIN = 0x80000000, LENGTH = 4K }
         SECTIONS { .text : { KEEP(*(.start)) *(.text .text.* .rodata .rodata.*) } > RAM }",
    );
    project.write(
        ".cargo/config.toml",
        "[build]\ntarget = 'riscv32imac-unknown-none-elf'\nrustflags = ['-Clink-arg=-Tvirt.x']",
    );
    project.link("run").says("-machine virt").says("plain text");
}

#[test]
fn prefers_the_projects_runner_and_default_binary() {
    let project = Project::new();
    project.configure(
        "rustflags = ['-Clink-arg=-Tlink.x']\n\
         runner = 'qemu-system-arm -machine mps2-an500 -display none -kernel'",
    );
    project.write("src/bin/second.rs", &program("7"));
    project.link_exits(1, "run").says("several executables");
    project.write("Cargo.toml", &manifest("my-app", "default-run = 'second'\n[workspace]"));
    project.link_exits(7, "run -- -semihosting").says("mps2-an500");
    project.link("run --bin my-app -- -semihosting");
}

#[test]
fn runs_a_test_rather_than_the_binary_built_with_it() {
    let project = Project::new();
    let rest = "[workspace]\n[[test]]\nname = 'check'\nharness = false";
    project.write("Cargo.toml", &manifest("my-app", rest));
    project.write("tests/check.rs", &program("9"));
    project.link_exits(9, "run --test check");
}

const MIXED: &str = r#"
#![no_std]
#![no_main]
use {cortex_m as _, defmt_semihosting as _};

#[cortex_m_rt::entry]
fn main() -> ! {
    semihosting::println!("before");
    for n in 0..200_u32 {
        defmt::warn!("n={=u32} {=str}", n * 0x0101, &LONG[..n as usize]);
        semihosting::print!("text {n} é\n{}", n % 10);
    }
    defmt::println!("last");
    semihosting::print!("after");
    semihosting::process::exit(5)
}
static LONG: &str = match str::from_utf8(&[b'x'; 200]) { Ok(text) => text, Err(_) => "" };
"#;

#[test]
fn decodes_defmt_logs_amid_text() {
    let project = Project::empty();
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/rust-hello");
    for name in ["Cargo.toml", "Cargo.lock", ".cargo/config.toml", "memory.x", "src/main.rs"] {
        project.write(name, &fs::read_to_string(example.join(name)).unwrap());
    }
    assert_eq!(project.link("run --locked").out, "INFO  Hello from firmld\nINFO  answer=42\n");

    project.write("src/main.rs", MIXED);
    let round = |n: usize| format!("WARN  n={} {}\ntext {n} é\n{}", n * 0x0101, "x".repeat(n), n % 10);
    let expected = format!("before\n{}last\nafter", (0..200).map(round).collect::<String>());
    for flags in ["run", "run --features defmt/encoding-raw"] {
        assert_eq!(project.link_exits(5, flags).out, expected, "{flags}");
    }
}
