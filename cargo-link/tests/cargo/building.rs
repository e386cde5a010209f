//! What is built, with which flags and linker, and what is printed.

use std::env::consts::EXE_SUFFIX;
use std::process::Command;

use crate::project::{APP, Printed, Project, TARGET, manifest, memory, program};

#[test]
fn selects_what_cargo_build_selects() {
    let project = Project::new();
    let rest = "[workspace]\nmembers = ['boot']\n[profile.tiny]\ninherits = 'release'";
    project.write("Cargo.toml", &manifest("my-app", rest));
    project.write("boot/Cargo.toml", &manifest("boot", ""));
    for source in ["src/bin/second.rs", "examples/demo.rs", "boot/src/main.rs"] {
        project.write(source, &program("0"));
    }
    project.cargo("build --bin second --examples");
    for (flags, tables) in [
        ("", &["my-app", "second"][..]),
        ("--bin second", &["second"]),
        ("--example demo", &["demo"]),
        ("--bins --examples", &["demo", "my-app", "second"]),
        ("-p boot", &["boot"]),
        ("--manifest-path boot/Cargo.toml", &["boot"]),
        ("--workspace -j2", &["boot", "my-app", "second"]),
        ("--profile tiny -p boot", &["boot"]),
    ] {
        assert_eq!(project.link(flags).tables(), tables, "{flags}");
    }
    for path in ["debug/second", "debug/examples/demo", "tiny/boot"] {
        assert!(project.is_firmlds(&format!("target/{TARGET}/{path}")));
    }
    let both = format!("--target {TARGET} --target thumbv7em-none-eabihf -p boot");
    let mut command = project.link_command(&both);
    let printed = Printed::by(command.env("RUSTFLAGS", "-Clink-arg=-Tlink.x"), 0);
    assert_eq!(printed.tables(), ["boot", "boot"]);
}

#[test]
fn keeps_rustflags_from_every_source() {
    let project = Project::new();
    project.configure("");
    for variable in
        ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CARGO_BUILD_RUSTFLAGS", "CARGO_TARGET_THUMBV7M_NONE_EABI_RUSTFLAGS"]
    {
        let mut command = project.link_command("");
        Printed::by(command.env(variable, "-Clink-arg=-Tlink.x"), 0).shows("of 64 KiB");
    }
    project.link("--config build.rustflags=['-Clink-arg=-Tlink.x']").shows("of 64 KiB");
    project.configure("[target.'cfg(target_os = \"none\")']\nrustflags = ['-C', 'link-arg=-Tlink.x']");
    project.link("").shows("of 64 KiB");
}

#[test]
fn takes_the_place_of_any_configured_linker() {
    let project = Project::new();
    for settings in [
        "linker = 'arm-none-eabi-ld'\nrustflags = ['-Clink-arg=-Tlink.x']",
        "linker = 'arm-none-eabi-gcc'\nrustflags = ['-Clink-arg=-Wl,-Tlink.x', '-Clink-arg=-nostartfiles']",
        "rustflags = ['-Clinker=my-linker', '-Clink-arg=-Tlink.x']",
    ] {
        project.configure(settings);
        project.link("").shows("256 B of 1 KiB");
        assert!(project.is_firmlds(APP), "{settings}");
    }
    project.link("").says("takes the place of `my-linker`");
}

#[test]
fn keeps_the_projects_wrapper_of_rustc() {
    let project = Project::new();
    project.write(
        "wrap.rs",
        r#"fn main() {
            let words: Vec<_> = std::env::args().collect();
            let status = std::process::Command::new(&words[1]).args(&words[2..]).env("WRAPPED", "").status();
            std::process::exit(status.unwrap().code().unwrap())
        }"#,
    );
    Printed::by(Command::new("rustc").arg("wrap.rs").current_dir(project.path("")), 0);
    project.write("src/main.rs", &program(r#"env!("WRAPPED").len()"#));
    let wrapper = project.path(format!("wrap{EXE_SUFFIX}"));
    for variable in ["RUSTC_WRAPPER", "CARGO_BUILD_RUSTC_WRAPPER"] {
        project.cargo("clean");
        Printed::by(project.link_command("").env(variable, &wrapper), 0);
        assert!(project.is_firmlds(APP));
    }
}

#[test]
fn an_overflow_fails_and_still_has_a_table() {
    let project = Project::new();
    project.write("memory.x", &memory("8"));
    project.link_exits(101, "").says("FLASH").shows("my-app (not linked)").shows("too small");

    // The same in the pass that replaces another linker's work, which Cargo does not see as stale.
    project.write("memory.x", &memory("64K"));
    project.cargo("build");
    project.write("memory.x", &memory("8"));
    project.link_exits(101, "").says("Relinking").says("FLASH").shows("too small");
}

#[test]
fn diagnostics_and_the_table_have_colour_on_request() {
    let project = Project::new();
    project.link("--color always").shows("\x1b[32m█").says("\x1b[");
    assert!(!project.link("").out.contains('\x1b'));
    project.write("src/main.rs", &program("missing"));
    let failed = project.link_exits(101, "--color always");
    assert_eq!(failed.says("\x1b[").says("cannot find value `missing`").out, "");
}

#[test]
fn a_build_for_the_host_keeps_its_linker_and_is_refused() {
    let project = Project::empty();
    project.write("Cargo.toml", &manifest("tool", "[workspace]"));
    project.write("src/main.rs", r#"fn main() { print!("ran") }"#);
    project.link_exits(1, "").says("no Cortex-M or RISC-V executable");
    assert_eq!(project.cargo("run").shows("ran").rebuilt(), [""; 0]);
}
