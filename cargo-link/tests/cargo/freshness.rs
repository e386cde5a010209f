//! What is made again, and when.

use std::env::consts::EXE_SUFFIX;
use std::fs::{self, File};
use std::time::SystemTime;

use tempfile::TempDir;

use crate::project::{APP, Project, manifest, memory, program};

#[test]
fn switching_relinks_the_executable_and_nothing_else() {
    let project = Project::workspace();
    project.cargo("build");
    for _ in 0..2 {
        assert!(!project.is_firmlds(APP));
        // Verbose, Cargo names everything that it compiles in either pass.
        let switched = project.link("-v");
        assert_eq!(switched.err.matches("Running").count(), 1, "{}", switched.err);
        switched.says("--crate-name my_app").shows("256 B of 1 KiB");
        assert!(project.is_firmlds(APP));

        let again = project.link("");
        assert_eq!(again.rebuilt(), [""; 0]);
        assert_eq!(again.out, switched.out);

        let back = project.cargo("build");
        assert_eq!((back.rebuilt(), back.out.as_str()), (vec!["my-app"], ""));
    }
}

#[test]
fn switching_works_with_separate_build_and_target_folders() {
    let project = Project::new();
    for (flags, folder) in [("--target-dir out", "out"), ("--config build.build-dir='work'", "target")] {
        project.cargo(&format!("build {flags}"));
        project.link(flags);
        assert!(project.is_firmlds(&APP.replacen("target", folder, 1)));
    }
}

#[test]
fn editing_any_script_relinks() {
    let project = Project::new();
    project.write("memory.x", "INCLUDE chip.x\n");
    project.write("chip.x", &memory("64K"));
    project.write("older.x", &memory("16K"));
    project.link("").shows("of 64 KiB");

    project.write("chip.x", &memory("32K"));
    project.link("").shows("of 32 KiB").says("Compiling my-app");

    fs::rename(project.path("older.x"), project.path("chip.x")).unwrap();
    project.link("").shows("of 16 KiB");

    let script = fs::read_to_string(project.path("link.x")).unwrap();
    project.write("link.x", &script.replace("256", "512"));
    project.link("").shows("512 B of 1 KiB");
    assert_eq!(project.link("").rebuilt(), [""; 0]);
}

#[test]
fn a_new_firmld_relinks() {
    let mut project = Project::new();
    let installed = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let firmld = installed.path().join(format!("firmld{EXE_SUFFIX}"));
    fs::copy(env!("CARGO_BIN_EXE_firmld"), &firmld).unwrap();
    // A file that was only just written can be too busy to run while other tests fork.
    project.tool = installed.path().join(format!("cargo-link{EXE_SUFFIX}"));
    fs::hard_link(env!("CARGO_BIN_EXE_cargo-link"), &project.tool).unwrap();
    project.link("");
    assert_eq!(project.link("").rebuilt(), [""; 0]);
    File::options().append(true).open(firmld).unwrap().set_modified(SystemTime::now()).unwrap();
    assert_eq!(project.link("").rebuilt(), ["my-app"]);
}

#[test]
fn the_table_follows_the_features_when_nothing_is_rebuilt() {
    let project = Project::new();
    project.write("Cargo.toml", &manifest("my-app", "[workspace]\n[features]\nmore = []"));
    project.write("more.x", "SECTIONS { .more (NOLOAD) : { . += 256; } > RAM }");
    project.configure("");
    project.write(
        "build.rs",
        r#"fn main() {
            println!("cargo::rustc-link-arg=-Tlink.x");
            if cfg!(feature = "more") { println!("cargo::rustc-link-arg=-Tmore.x") }
        }"#,
    );
    for round in 0..2 {
        for (flags, used) in [("", "256 B of 1 KiB"), ("-F more", "512 B of 1 KiB")] {
            assert_eq!(project.link(flags).shows(used).rebuilt().len(), 1 - round);
        }
    }
}

#[test]
fn warnings_and_json_messages_come_once_across_a_switch() {
    let project = Project::new();
    project.write("src/main.rs", &(program("0") + "fn idle() {}"));
    project.cargo("build");
    assert_eq!(project.link("").err.matches("is never used").count(), 1);

    project.cargo("build");
    let printed = project.link("--message-format json");
    let reason = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["reason"].clone();
    let reasons: Vec<_> = printed.out.lines().map(reason).collect();
    assert_eq!(reasons, ["compiler-message", "compiler-artifact", "build-finished"]);
    printed.says("256 B of 1 KiB");
}

#[test]
fn a_stable_link_starts_from_the_file_that_it_replaces() {
    let project = Project::new();
    project.link("");
    project.write("src/main.rs", &program("3"));
    let stable = format!("--stable-from {APP}");
    project.link(&stable).shows("1 of 1 erase pages");
    project.link(&stable).shows("0 of 1 erase pages");
    project.link_exits(1, "--stable-from missing.elf").says("cannot read missing.elf");
}
