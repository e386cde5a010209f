//! `cargo link init`

use crate::project::{APP, Project, manifest, memory};

const CONFIG: &str = ".cargo/config.toml";

#[test]
fn plain_cargo_then_uses_firmld() {
    let project = Project::on_board("");
    project.link_exits(1, "init").says("name one with `--board`");
    project.link("init --board qemu-lm3s6965evb");
    project.cargo("run").says("plain text");
    assert!(project.is_firmlds(APP));
    project.link("run --board stm32f205rg").says("-machine netduino2").says("plain text");

    project.link("init --board qemu-mps2-an385");
    assert!(!(project.read(CONFIG) + &project.read("Cargo.toml")).contains("lm3s"));

    let project = Project::on_board("");
    project.link("init --board stm32f103c8");
    assert!(project.read(CONFIG).contains("probe-rs run --chip STM32F103C8"));
}

#[test]
fn keeps_what_the_user_wrote_and_is_safe_to_repeat() {
    let project = Project::new();
    let old_manifest = manifest("my-app", "# Mine.\n[workspace] # Alone.").replace('\n', "\r\n");
    project.write("Cargo.toml", &old_manifest);
    project.write("build.rs", "fn main() {}");
    project.configure("runner = 'mine'\nrustflags = [\n    '-Clinker=flip-link', # Guard.\n    # '-g',\n]");
    project.link("init --allow thumb-bit").says("add this to `main` in build.rs");
    let flags = "rustflags = [\n    '-Clinker=flip-link', # Guard.\n    # '-g',\n    \"-Clink-arg=--board=board.toml\",\n    \
                 \"-Clink-arg=--allow=thumb-bit\",\n    \"-Clinker=firmld\",\n]";
    assert!(project.read(CONFIG).contains(&format!("runner = 'mine'\n{flags}")), "{}", project.read(CONFIG));
    let table = "\r\n[package.metadata.link]\r\nboard = \"board.toml\"\r\nallow = [\"thumb-bit\"]\r\n";
    assert_eq!(project.read("Cargo.toml").replace(table, ""), old_manifest);
    assert_eq!([project.read("memory.x"), project.read("build.rs")], [memory("64K"), "fn main() {}".into()]);

    let files = || ["Cargo.toml", CONFIG, "board.toml"].map(|name| project.read(name));
    let before = files();
    project.link("init --allow thumb-bit").says("set up already");
    assert_eq!(files(), before);
}

#[test]
fn does_not_hide_the_flags_under_build() {
    let project = Project::on_board("board = 'qemu-lm3s6965evb'");
    project.write(CONFIG, "[build]\nrustflags = '-C link-arg=--defsym=mine=5'");
    project.link("init");
    project.cargo("build");
    assert_eq!(project.symbol(APP, "mine"), 5);
}

#[test]
fn converts_memory_and_says_what_it_leaves_out() {
    let project = Project::new();
    project.write(
        "memory.x",
        "boot = 0x100;
         MEMORY {
           ROM (rx) : ORIGIN = 0x08000000 + boot, LENGTH = 64K - boot
           MAIN (rw) : ORIGIN = 0x20000000, LENGTH = 8K
           ODD : ORIGIN = ORIGIN(MAIN) + LENGTH(MAIN), LENGTH = 4K
         }
         REGION_ALIAS(\"REGION_BSS\", ODD);
         _stack_start = ORIGIN(REGION_BSS) + LENGTH(ODD);
         _heap_size = 1K;
         SECTIONS { .fast : { *(.fast) } > ODD } INSERT AFTER .bss;",
    );
    let printed = project.link("init");
    printed.says("memory.x:5: `ODD` is taken for ram").says("memory.x:10: the section `.fast` is not converted");
    let board = firmld_boards::load(project.path("board.toml"), |path| std::fs::read(path)).unwrap();
    let ranges: Vec<_> = board.regions.iter().map(|region| region.area.range()).collect();
    assert_eq!(ranges, [0x0800_0100..0x0801_0000, 0x2000_0000..0x2000_2000, 0x2000_2000..0x2000_3000]);
    let homes = [&board.place.code[0], &board.place.data[0], &board.place.bss[0], board.stack.region.as_ref().unwrap()];
    assert_eq!(homes.map(|name| name.as_str()), ["ROM", "MAIN", "ODD", "ODD"]);
    assert!(project.read("board.toml").ends_with("[heap]\nsize = \"1K\"\n"));
}

#[test]
fn a_refusal_changes_nothing() {
    for (file, text, message) in [
        ("memory.x", "\nMEMORY {", "memory.x:2"),
        ("memory.x", &memory("1024M"), "overlaps"),
        ("board.toml", "# Mine.", "in the way"),
        (CONFIG, "build.target = 'thumbv7m-none-eabi'\ntarget.thumbv7m-none-eabi.linker = 'gcc'", "C compiler"),
    ] {
        let project = Project::new();
        project.write(file, text);
        let files = || ["Cargo.toml", CONFIG, "board.toml"].map(|name| std::fs::read(project.path(name)).ok());
        let before = files();
        project.link_exits(1, "init").says(message);
        assert_eq!(files(), before);
    }
}
