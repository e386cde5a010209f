//! Boards and link options, from the command line and the manifests.

use serde_json::Value;

use crate::project::{APP, Printed, Project, board_program, manifest};

#[test]
fn a_board_is_all_that_a_project_needs() {
    let project = Project::on_board("");
    project.link("run --board qemu-mps2-an385").says("-machine mps2-an385").says("plain text");
    project.link("run --board qemu-virt-rv32").says("riscv32imac-unknown-none-elf").says("plain text");

    // Of a board's machine and the project's runner, the command line's choice wins.
    project.configure("runner = 'no-such-runner'");
    project.link("run --board qemu-mps2-an385").says("plain text");
    project.write("Cargo.toml", &manifest("my-app", "[workspace.metadata.link]\nboard = 'qemu-mps2-an385'"));
    project.link_exits(1, "run").says("cannot start no-such-runner").says(".cargo/config.toml");
}

#[test]
fn a_failed_build_for_the_host_asks_for_a_board() {
    let project = Project::on_board("");
    project.write("src/main.rs", "#![no_std]");
    project.link_exits(101, "").says("was for the host");
    assert!(!project.link_exits(101, "--board LM3S6965").err.contains("was for the host"));
    project.configure("");
    assert!(!project.link_exits(101, "").err.contains("was for the host"));
}

#[test]
fn a_change_of_board_relinks_and_compiles_no_dependency() {
    let project = Project::on_board("board = 'boards/own.toml'\n[dependencies]\nhal.path = 'hal'");
    project.write("hal/Cargo.toml", &manifest("hal", ""));
    project.write("hal/src/lib.rs", "#![no_std]");
    project.write("boards/own.toml", "extends = 'base.toml'");
    project.write("boards/base.toml", "extends = 'LM3S6965'");
    assert_eq!(project.link("").shows("of 256 KiB").rebuilt(), ["hal", "my-app"]);
    assert_eq!(project.link("").rebuilt(), [""; 0]);
    project.write("boards/base.toml", "extends = 'LM3S6965'\nmemory.FLASH.length = '128K'");
    assert_eq!(project.link("").shows("of 128 KiB").rebuilt(), ["my-app"]);
    assert_eq!(project.link("--board stm32f103c8").shows("0x08000000").rebuilt(), ["my-app"]);
}

#[test]
fn each_package_lays_its_options_over_the_workspaces() {
    let project = Project::on_board(
        "partition = 'app'\nlink-arg = '--defsym=own=1'\n\
         [workspace.metadata.link]\nboard = 'layout.toml'\npartition = 'boot'\nlink-arg = ['--defsym=shared=2']",
    );
    project.write("Cargo.toml", &project.read("Cargo.toml").replace("[workspace]", "[workspace]\nmembers = ['boot']"));
    project.write("boot/Cargo.toml", &manifest("boot", ""));
    project.write("boot/src/main.rs", &board_program("0"));
    project.write(
        "layout.toml",
        "extends = 'LM3S6965'\n[partition]\nboot = { origin = 0, length = '32K' }\napp.origin = 'after boot'",
    );
    let in_app = |executable: &str| project.symbol(executable, "_start") >= 0x8000;
    project.link("--workspace");
    assert!(in_app(APP) && !in_app(&APP.replace("my-app", "boot")));
    assert_eq!([project.symbol(APP, "own"), project.symbol(APP, "shared")], [1, 2]);
    assert_eq!(project.link("-p b*t --manifest-path boot/Cargo.toml").rebuilt(), [""; 0]);
    project.link("--partition boot --link-arg --defsym=given=3");
    assert!(!in_app(APP) && project.symbol(APP, "given") == 3);

    project.write("boot/Cargo.toml", &manifest("boot", "metadata.link.board = 'qemu-virt-rv32'"));
    project.link_exits(1, "-p boot").says("`boot`");
    project.write("Cargo.toml", &project.read("Cargo.toml").replace("partition = 'boot'", ""));
    project.link_exits(1, "--workspace").says("build one at a time");
}

#[test]
fn a_check_can_be_allowed() {
    let project = Project::new();
    project.write(
        "build.rs",
        r#"fn main() {
            let out = std::env::var("OUT_DIR").unwrap();
            std::fs::write(format!("{out}/memory.x"), "/* Another. */").unwrap();
            println!("cargo::rustc-link-search={out}");
        }"#,
    );
    project.link("").says("shadowed-script");
    assert!(!project.link("--allow shadowed-script").err.contains("warning"));
    project.write("Cargo.toml", &manifest("my-app", "metadata.link.allow = 'shadowed-script'\n[workspace]"));
    assert!(!project.link("").err.contains("warning"));
}

#[test]
fn mistakes_come_with_their_fix() {
    Project::on_board("stack_guard = true").link_exits(1, "").says("Cargo.toml:6").says("mean `stack-guard`?");
    Project::on_board("board = 7").link_exits(1, "").says("Cargo.toml:6");
    let project = Project::on_board("");
    project.link_exits(1, "--board qemu-lm3s6956evb").says("did you mean `qemu-lm3s6965evb`?");
    project.link_exits(1, "--partition app").says("a partition needs a board");
    project.link_exits(2, "--allow thumb-bat").says("thumb-bit");
    project.write("rare.toml", "extends = 'qemu-virt-rv32'\ntarget = 'riscv32em-unknown-none-elf'");
    project.link_exits(101, "--board rare.toml").says("help: run `rustup target add riscv32em-unknown-none-elf`");
}

#[test]
fn lists_the_catalogue_outside_a_project() {
    let nowhere = Project::empty();
    nowhere.link("boards pico").shows("thumbv6m-none-eabi").shows("Raspberry Pi Pico");
    let json = |word| serde_json::from_str::<Vec<Value>>(&nowhere.link(&format!("boards {word} --format json")).out);
    assert!(json("").unwrap().len() > 2000);
    assert_eq!(json("qemu-virt-rv32").unwrap()[0]["regions"][0]["origin"], 0x8000_0000_u32);
    assert!(json("no-such-chip").unwrap().is_empty());
    nowhere.link_exits(1, "boards no-such-chip").says("no chip or board matches");
}

#[test]
fn prints_a_script_that_another_linker_takes() {
    let project = Project::on_board("board = 'qemu-lm3s6965evb'");
    assert_eq!(project.link("script").out, project.link("script --runtime cortex-m-rt").out);
    project.link("script --runtime newlib -o exported.x");
    project
        .configure("linker = 'arm-none-eabi-ld'\nrustflags = ['-Clink-arg=-Texported.x']\nrunner = 'cargo-link boot'");
    project.cargo("run").says("plain text");
    assert!(!project.is_firmlds(APP));

    let nowhere = Project::empty();
    nowhere.link("script --board qemu-virt-rv32").shows("_max_hart_id").shows("0x80400000");
    nowhere.link_exits(1, "script --board qemu-virt-rv32 --runtime cortex-m-rt").says("does not run on this board");
    nowhere.link_exits(1, "script").says("neither a `--board`");
}

#[test]
fn prints_the_schema() {
    let schema: Value = serde_json::from_str(&Project::empty().link("schema").out).unwrap();
    assert!(schema["properties"]["memory"].is_object());
}

#[test]
fn prints_completions() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        Project::empty().link(&format!("completions {shell}")).shows("stack-guard").shows("boards");
    }
    let script = "_cargo() { COMPREPLY=(cargos); }; eval \"$(cargo-link completions bash)\"
                  COMP_WORDS=(cargo link init --bo) COMP_CWORD=3; _cargo_or_link cargo --bo init; echo $COMPREPLY
                  COMP_WORDS=(cargo build --bo) COMP_CWORD=2; _cargo_or_link cargo --bo build; echo $COMPREPLY";
    assert_eq!(Printed::by(Project::empty().command("bash").args(["-c", script]), 0).out, "--board\ncargos\n");
}
