//! What to cut from an image that does not fit, and that every command which a message recommends works.

use crate::project::{Printed, Project, board_program};

const FIRMLD: &str = env!("CARGO_BIN_EXE_firmld");

const PROGRAM: &str = r#"
#include <stdio.h>
const char font[9000] = {1}, icons[7000] = {2}, tiny[10] = {3};
volatile int at;
__attribute__((noinline)) int draw(void) { return font[at] + icons[at]; }
int main(void) { printf("%d %f\n", draw() + tiny[at], at * 0.5); }
"#;

fn link_c(project: &Project, flash: u64, flags: &str, status: i32) -> Printed {
    project.write("main.c", PROGRAM);
    project.write("board.toml", &format!("extends = 'qemu-mps2-an385'\nmemory.FLASH.length = {flash}"));
    let folder = Printed::by(project.command(FIRMLD).arg("--gcc-dir"), 0).out;
    let mut gcc = project.command("arm-none-eabi-gcc");
    gcc.args("-mcpu=cortex-m3 -mthumb -Os -ffunction-sections -fdata-sections --specs=nosys.specs main.c".split(' '));
    gcc.args(["-B", folder.trim_end(), "-Wl,--gc-sections,--board=board.toml"]).args(flags.split_terminator(','));
    Printed::by(&mut gcc, status)
}

/// The number that comes before these words.
fn number_before(text: &str, words: &str) -> u64 {
    let head = text.split_once(words).unwrap_or_else(|| panic!("no {words:?} in {text}")).0;
    head.rsplit(' ').next().unwrap().replace(',', "").parse().unwrap()
}

/// Runs the command of a `help:` line as a shell would.
fn follow(project: &Project, printed: &Printed, start: &str, status: i32) -> Printed {
    let mut help = printed.err.lines().filter(|line| line.contains("help:")).flat_map(|line| line.split('`'));
    let command = help.find(|piece| piece.starts_with(start)).unwrap_or_else(|| panic!("{}", printed.err));
    Printed::by(project.command("sh").args(["-c", command]), status)
}

#[test]
fn an_overflow_in_c_says_what_to_cut() {
    let project = Project::empty();
    let failed = link_c(&project, 20_000, "-Xlinker,--report=my report.json", 1);
    failed.says("without `draw`, 16,0").says("bytes are for printf").says("bytes are for floats in printf");
    failed.says("with --optimize-size, it would still be");
    assert!(!failed.err.contains("cargo") && !failed.err.contains("`main`"), "{}", failed.err);
    let why = follow(&project, &failed, "firmld why", 0);
    assert_eq!(number_before(&failed.err, " bytes would go"), {
        let sentence = why.out.split_once("only it keeps, ").unwrap().1;
        number_before(sentence, " bytes of flash")
    });
    let report = Printed::by(project.command(FIRMLD).args(["report", "my report.json"]), 0);
    report.shows("The image does not fit").shows("What to cut").shows("Costly library code").shows("would still be");

    // The forecast is exact: with that much more flash the option fits, and with a word less it does not.
    let needed = 20_000 + number_before(failed.err.split_once("still be").unwrap().1, " bytes too small");
    link_c(&project, needed, "", 1).says("--optimize-size would make it fit, with 0 bytes").says("--report=link.json");
    link_c(&project, needed, "-Xlinker,--optimize-size", 0);
    link_c(&project, needed - 4, "-Xlinker,--optimize-size", 1).says("FLASH is 4 bytes too small");
}

#[test]
fn the_reports_need_no_cargo() {
    let project = Project::empty();
    link_c(&project, 100_000, "-Xlinker,--report=a.json", 0);
    for (command, expected) in [
        ("report a.json", "Largest symbols"),
        ("report a.out --by source", "Flash by file"),
        ("why draw a.json", "Only it keeps"),
        ("diff a.json a.json --max-growth 0", "flash unchanged"),
        ("stack a.json", "room:"),
        ("boards f407", "STM32F407VG"),
    ] {
        let run = |line: &str| Printed::by(project.command(FIRMLD).args(line.split(' ')), 0);
        let printed = run(command).shows(expected).out.clone() + &run(&format!("{command} --help")).out;
        assert!(!printed.to_lowercase().contains("cargo"), "{printed}");
    }
    // The stack and the heap share the rest of RAM, and neither counts as used.
    let report = Printed::by(project.command(FIRMLD).args(["report", "a.json"]), 0);
    assert!(number_before(&report.out, " of RAM") < 4096, "{}", report.out);
    Printed::by(project.command(FIRMLD).arg("report"), 1).says("FILE");

    project.write("stack.toml", "budget.stack = 8");
    let failed = link_c(&project, 100_000, "-Xlinker,--stack-file=stack.toml", 1);
    link_c(&project, 100_000, "-Xlinker,--stack-file=stack.toml,-Xlinker,--no-stack-check", 0);
    follow(&project, &failed, "firmld stack", 0).shows("room:");
}

#[test]
fn under_cargo_help_names_the_same_build() {
    let project = Project::on_board("budget.region.FLASH = 16");
    project.write("src/bin/other.rs", &board_program("0"));
    let failed = project.link_exits(1, "--release --bins --board qemu-lm3s6965evb");
    follow(&project, &failed, "cargo link report", 0).shows("release/my-app");
    project.write("small.toml", "extends = 'qemu-lm3s6965evb'\nmemory.FLASH.length = 64");
    follow(&project, &project.link_exits(101, "--board small.toml"), "firmld ", 0);
}
