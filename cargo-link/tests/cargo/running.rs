//! `cargo link run`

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
