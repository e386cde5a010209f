//! `cargo link init`

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use crate::project::{APP, Printed, Project, TARGET, board_program, manifest, memory, program};

const CONFIG: &str = ".cargo/config.toml";

/// A runtime with its own vector table, which zeroes `.bss` and calls `main`.
const RUNTIME: &str = r##"
#![no_std]
#![no_main]

core::arch::global_asm!(r#"
.section .vector_table, "a"
.word __stack, Reset_Handler
.section .text.Reset_Handler, "ax"
.globl Reset_Handler
.thumb_func
Reset_Handler: ldr r0, =_sbss; ldr r1, =_ebss; movs r2, #0
0: cmp r0, r1; bhs 1f; stm r0!, {{r2}}; b 0b
1: bl main
"#);

static mut COUNT: u32 = 0;

#[unsafe(no_mangle)]
extern "C" fn main() -> ! {
    core::hint::black_box((&raw const COUNT, EXTRA));
    loop {}
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
"##;

const RUNTIME_SCRIPT: &str = "
INCLUDE memory.x
ENTRY(Reset_Handler)
PROVIDE(_stack_start = ORIGIN(RAM) + LENGTH(RAM));
__stack = _stack_start;
SECTIONS {
  .vector_table : { KEEP(*(.vector_table)) } > FLASH
  .text : { *(.text .text.*) } > FLASH
  .rodata : { *(.rodata .rodata.*) } > FLASH
  .bss (NOLOAD) : { _sbss = .; *(.bss .bss.*) _ebss = .; } > RAM
  /DISCARD/ : { *(.ARM.exidx*) }
}";

/// The regions of the board `qemu-lm3s6965evb`.
const REGIONS: &str = "FLASH : ORIGIN = 0, LENGTH = 256K\nRAM : ORIGIN = 0x20000000, LENGTH = 64K";

/// A project that links with scripts and with a board. `main` uses a variable in the section `extra`, if there is one.
fn convertible(regions: &str, rest_of_memory: &str, extra: Option<&str>) -> Project {
    let project = Project::new();
    let extra = extra.map_or("const EXTRA: u8 = 0;".to_owned(), |section| {
        let kind = if section == ".header" { "static X: u32 = 7" } else { "static mut X: u32 = 0" };
        format!("#[unsafe(link_section = {section:?})] {kind}; const EXTRA: *const u32 = &raw const X;")
    });
    project.write("src/main.rs", &format!("{RUNTIME}{extra}"));
    project.write("link.x", RUNTIME_SCRIPT);
    project.write("memory.x", &format!("MEMORY {{\n{regions}\n}}\n{rest_of_memory}"));
    project
}

/// Every file of a project but those in Cargo's target folder.
fn files(project: &Project) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![project.path("")]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_file() {
                files.insert(path.clone(), fs::read(path).unwrap());
            } else if !path.ends_with("target") {
                folders.push(path);
            }
        }
    }
    files
}

#[track_caller]
fn refusal(project: &Project, arguments: &str) -> Printed {
    let before = files(project);
    let printed = project.link_exits(1, arguments);
    assert_eq!(files(project), before);
    assert!(!project.path(APP).exists());
    printed
}

#[test]
fn plain_cargo_then_uses_firmld() {
    let project = Project::on_board("");
    project.link_exits(1, "init").says("name one with `--board`");
    project.link("init --board qemu-lm3s6965evb");
    project.cargo("run").says("plain text");
    assert!(project.is_firmlds(APP));
    Printed::by(project.command("rustfmt").args(["--check", "build.rs"]), 0);
    project.link("run --board stm32f205rg").says("-machine netduino2").says("plain text");

    project.link("init --board qemu-mps2-an385");
    assert!(!(project.read("build.rs") + &project.read("Cargo.toml")).contains("lm3s"));

    let project = Project::on_board("");
    project.link("init --board stm32f103c8");
    assert!(project.read(CONFIG).contains("probe-rs run --chip STM32F103C8"));
}

#[test]
fn keeps_the_scripts_whatever_they_are_called() {
    for name in ["memory.x", "vendor.x"] {
        let project = Project::new();
        fs::rename(project.path("memory.x"), project.path(name)).unwrap();
        project.write("link.x", &project.read("link.x").replace("memory.x", name));
        let before = files(&project);
        project.link("init");
        let changed: Vec<_> = files(&project).into_iter().filter(|file| before.get(&file.0) != Some(&file.1)).collect();
        assert_eq!(Vec::from_iter(changed.into_iter().map(|file| file.0)), [project.path(CONFIG)]);
        project.cargo("run").says("plain text");
        assert!(project.is_firmlds(APP));
    }
}

#[test]
fn keeps_what_the_old_linker_did() {
    for (linker, flag) in [("flip-link", "-Clink-arg=--stack-guard"), ("arm-none-eabi-ld", "-Clinker-flavor=ld")] {
        let project = Project::new();
        project.write(CONFIG, &format!("[build]\ntarget = '{TARGET}'\nrustflags = '-C link-arg=-Tlink.x'\n[target.{TARGET}]\nlinker = '{linker}'"));
        project.link("init");
        // Flags for the target would hide those under `[build]`.
        let flags = format!("rustflags = [\"-C\", \"link-arg=-Tlink.x\", \"{flag}\"]\n[target.");
        assert!(project.read(CONFIG).contains(&flags), "{}", project.read(CONFIG));
        project.link("init").says("set up already");
    }
}

#[test]
fn keeps_what_the_user_wrote_and_is_safe_to_repeat() {
    let project = Project::new();
    let old_manifest = manifest("my-app", "# Mine.\n[workspace] # Alone.").replace('\n', "\r\n");
    project.write("Cargo.toml", &old_manifest);
    project.write("build.rs", r#"fn main() { println!("cargo:rustc-link-arg=--defsym=mine=5") }"#);
    let flags = "rustflags = [\n    '-Clinker=rust-lld', # Old.\n    '-Clink-arg=-Tlink.x',\n    # '-g',\n";
    project.configure(&format!("runner = 'mine'\n{flags}]"));
    project.link("init --link-arg --defsym=given=6");
    let expected = format!("runner = 'mine'\n{flags}    \"-Clinker=firmld\",\n]");
    assert!(project.read(CONFIG).contains(&expected), "{}", project.read(CONFIG));
    let table = "\r\n[package.metadata.link]\r\nlink-arg = [\"--defsym=given=6\"]\r\n";
    assert_eq!(project.read("Cargo.toml").replace(table, ""), old_manifest);

    let before = files(&project);
    project.link("init --link-arg --defsym=given=6").says("set up already");
    assert_eq!(files(&project), before);
    project.cargo("build");
    assert_eq!(["mine", "given"].map(|name| project.symbol(APP, name)), [5, 6]);

    // `cargo link` goes by the manifest, and not by what the build script still says.
    project.write("Cargo.toml", &old_manifest);
    project.link("");
    assert!(!fs::read(project.path(APP)).unwrap().windows(6).any(|name| name == b"given\0"));
    project.link("init");
    assert!(!project.read("build.rs").contains("cargo link"));
}

#[test]
fn each_package_links_into_its_partition_from_any_folder() {
    let project = Project::empty();
    let members = "[workspace]\nmembers = ['boot', 'app']\nresolver = '3'\nmetadata.link.board = 'layout.toml'";
    project.write("Cargo.toml", members);
    let layout = "extends = 'qemu-lm3s6965evb'\n[partition]\n\
                  boot = { origin = 'start of FLASH', length = '32K' }\napp = { origin = 'after boot' }";
    project.write("layout.toml", layout);
    for name in ["boot", "app"] {
        project.write(&format!("{name}/Cargo.toml"), &manifest(name, &format!("metadata.link.partition = '{name}'")));
        project.write(&format!("{name}/src/main.rs"), &board_program("0"));
    }
    // This is what earlier releases wrote.
    let old =
        "rustflags = [\n  # Mine.\n  '-Clink-arg=--board=layout.toml',\n  '-Clink-arg=--partition=boot',\n  '-g',\n]";
    project.write("boot/.cargo/config.toml", &format!("[target.{TARGET}]\n{old}"));
    project.link("init -p boot");
    project.link("init -p app");
    assert!(project.read("boot/.cargo/config.toml").contains("rustflags = [\n  # Mine.\n  '-g',\n]"));

    let starts = |folder: &str| {
        Printed::by(project.command(env!("CARGO")).args(["build", "--workspace"]).current_dir(project.path(folder)), 0);
        ["boot", "app"].map(|name| project.symbol(&format!("target/{TARGET}/debug/{name}"), "reset") & !0x7fff)
    };
    for folder in ["boot", "app/src", ""] {
        assert_eq!(starts(folder), [0, 0x8000], "from {folder:?}");
    }
    project.write("layout.toml", &layout.replace("32K", "64K"));
    assert_eq!(starts(""), [0, 0x1_0000]);
}

#[test]
fn converts_memory_when_asked_and_leaves_the_stack_where_it_was() {
    let regions = "FLASH (rx) : ORIGIN = 0x08000000 + 0x100, LENGTH = 64K - 0x100
                   RAM (rw) : ORIGIN = 0x20000000, LENGTH = 8K
                   ODD : ORIGIN = ORIGIN(RAM) + LENGTH(RAM), LENGTH = 4K";
    let project = convertible(regions, "_stack_start = ORIGIN(ODD) + LENGTH(ODD);", None);
    project.link("init --convert").says("memory.x:4: `ODD` is taken for ram").says("Proved");
    let board = firmld_boards::load(project.path("board.toml"), |path| fs::read(path)).unwrap();
    let ranges: Vec<_> = board.regions.iter().map(|region| region.area.range()).collect();
    assert_eq!(ranges, [0x0800_0100..0x0801_0000, 0x2000_0000..0x2000_2000, 0x2000_2000..0x2000_3000]);
    project.link("init --convert").says("set up already");
    project.cargo("build");
    assert_eq!(project.symbol(APP, "__stack"), 0x2000_3000);
}

#[test]
fn converts_aliases_and_says_what_it_leaves_out() {
    let rest = "REGION_ALIAS(\"REGION_BSS\", MORE_RAM);\n_heap_size = 1K;\n\
                SECTIONS { .fast : { *(.fast) } > MORE_RAM } INSERT AFTER .bss;";
    let project = convertible(&format!("{REGIONS}\nMORE_RAM : ORIGIN = 0x30000000, LENGTH = 4K"), rest, None);
    project.link("init --convert --accept all").says("memory.x:8: the section `.fast` is not converted");
    let board = project.read("board.toml");
    assert!(board.contains("[place]\nbss = \"MORE_RAM\"\n") && board.ends_with("[heap]\nsize = \"1K\"\n"), "{board}");
}

#[test]
fn a_stack_that_moves_must_be_chosen() {
    let project = convertible(REGIONS, "", None);
    refusal(&project, "init --board qemu-lm3s6965evb").says("`stack` starts at 0x20010000").says("`--accept stack`");
    project.link("init --board qemu-lm3s6965evb --stack-guard").says("Proved");
    convertible(REGIONS, "", None).link("init --board qemu-lm3s6965evb --accept stack").says("Accepted");
}

#[test]
fn memory_that_the_scripts_leave_alone_is_a_difference() {
    let behind_bootloader = REGIONS.replace("0, LENGTH = 256K", "32K, LENGTH = 224K");
    for (regions, message) in [
        (behind_bootloader, "lies in FLASH at 0x00008000; with the board, outside it at 0x00000000"),
        (REGIONS.replace("256K", "240K"), "`FLASH` spans 0x00000000..0x0003c000; the board may fill"),
    ] {
        refusal(&convertible(&regions, "", None), "init --board qemu-lm3s6965evb --stack-guard").says(message);
    }
}

#[test]
fn a_placement_that_is_lost_is_refused() {
    let regions = format!("{REGIONS}\nOTHER (rw) : ORIGIN = 0x30000000, LENGTH = 4K");
    for (section, description, message) in [
        (Some(".dma"), ".dma (NOLOAD) : { *(.dma) } > OTHER", "lies in OTHER at 0x30000000"),
        (Some(".header"), ".header 0x8000 : { *(.header) } > FLASH", "lies at 0x00008000"),
        (Some(".kept"), ".kept (NOLOAD) : { *(.kept) } > RAM", "start-up leaves alone"),
        (None, ".key : { LONG(0x12345678) } > FLASH", "4 bytes of the script's own"),
        (None, ".mailbox 0x20008000 (NOLOAD) : { . += 64; } > RAM", "keeps 0x20008000..0x20008040 free"),
    ] {
        // The runtime's script has the section, since a board may notice one in memory.x by itself.
        let project = convertible(&regions, "", section);
        project.write("link.x", &RUNTIME_SCRIPT.replace("/DISCARD/", &format!("{description}\n/DISCARD/")));
        refusal(&project, "init --convert").says(message).says("[memory.OTHER]");
    }
}

#[test]
fn a_refusal_changes_nothing() {
    for (file, text, message) in [
        ("memory.x", "\nMEMORY {", "memory.x:2"),
        ("memory.x", &memory("1024M"), "overlaps"),
        ("board.toml", "# Mine.", "in the way"),
        (CONFIG, "build.target = 'thumbv7m-none-eabi'\ntarget.thumbv7m-none-eabi.linker = 'gcc'", "C compiler"),
        ("build.rs", "#[cfg(unix)]\nfn main() {}\n#[cfg(windows)]\nfn main() {}", "cannot tell where `main` starts"),
        ("Cargo.toml", &manifest("my-app", "build = false\n[workspace]"), "need a build script"),
        ("Cargo.toml", &manifest("my-app", "[workspace]\n[profile.dev]\nstrip = true"), "has no symbols"),
        ("src/main.rs", &program("mistake"), "does not build as it is"),
        ("src/main.rs", &program("0"), "does not link with the board"),
    ] {
        let project = Project::new();
        project.write(file, text);
        refusal(&project, "init --convert").says(message);
    }
}
