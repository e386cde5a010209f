//! `report`, `why`, `diff` and budgets.

use std::fs;

use firmld_analysis::report::Report;

use crate::project::{APP, Printed, Project, TARGET, board_program, manifest, memory, program};

/// The format as it was first released. It never changes.
const VERSION_1: &str = include_str!("report-v1.json");

const HAL: &str = "#![no_std] #[inline(never)]
    pub fn look_up<T: Into<usize>>(at: T) -> usize { core::hint::black_box(&[7u8; 1000])[at.into() % 8].into() }";

const C_MAIN: &str = "int filter(int); volatile int input; void _start(void) { input = filter(input); }";
const C_FILTER: &str = "
    static const char taps[500] = {1, 2, 3};
    __attribute__((noinline)) static int tap(int at) { return taps[at]; }
    __attribute__((noinline)) int filter(int at) { return tap(at) + tap(at + 1); }";

fn stored() -> Project {
    let project = Project::empty();
    project.write("old.json", VERSION_1);
    project
}

/// A package that calls a generic function of `hal` 0.4.2, which holds 1,000 nameless bytes.
fn with_hal(rest: &str) -> Project {
    let project = Project::new();
    set_manifest(&project, rest);
    project.write("hal/Cargo.toml", &manifest("hal", "version = '0.4.2'"));
    project.write("hal/src/lib.rs", HAL);
    project.write("src/main.rs", &program("0").replace("0x20026, STATUS", "STATUS, hal::look_up(1u8)"));
    project
}

fn set_manifest(project: &Project, rest: &str) {
    project.write("Cargo.toml", &manifest("my-app", &format!("[workspace]\n[dependencies]\nhal.path = 'hal'\n{rest}")));
}

/// The output with single spaces, so that a row can be matched whatever the columns' widths.
fn squeezed(printed: Printed) -> Printed {
    let lines = printed.out.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n");
    Printed { out: lines.collect(), ..printed }
}

fn report(project: &Project, arguments: &str) -> Report {
    Report::from_json(project.link(&format!("report --format json {arguments}")).out.as_bytes()).unwrap()
}

fn flash_of(report: &Report, name: &str) -> u64 {
    report.owners.iter().find(|owner| owner.name == name).unwrap_or_else(|| panic!("{:?}", report.owners)).flash
}

fn compile_c(project: &Project, driver: &str, flags: &str) {
    project.write("main.c", C_MAIN);
    project.write("filter.c", C_FILTER);
    let mut gcc = project.command(driver);
    gcc.args("-O2 -g -nostdlib -ffunction-sections -fdata-sections main.c filter.c -o a.elf".split(' '));
    Printed::by(gcc.args(flags.split(' ')), 0);
}

#[test]
fn a_report_of_version_1_opens() {
    squeezed(stored().link("report old.json"))
        .shows("app: Arm, 208 bytes of flash and 16 of RAM\n")
        .shows("RAM 0x20000000 16 · 256 6.2% ▊ 240 B more as stack or heap\n")
        .shows(".data RAM 0x20000000 16 data FLASH 0x000000c0\n")
        .shows("app 1.2.3 56 16 ")
        .shows("100 .text core core::fmt::float\n")
        .shows("FLASH 0x000000d0 816\n")
        .shows("1 Reset 0x00000009 reset\n")
        .shows("app · 7 · · · ·\n");
}

#[test]
fn output_goes_to_a_file_without_colour() {
    let project = stored();
    assert_eq!(project.link("report old.json --color always -o out.txt").out, "");
    assert_eq!(project.read("out.txt"), project.link("report old.json").out);
    project
        .link("report old.json --format markdown --rows 1")
        .shows("| `FLASH` | 0x00000000 | 208 |")
        .shows("and 3 more");
}

#[test]
fn why_counts_only_what_nothing_else_keeps() {
    let project = stored();
    squeezed(project.link("why float old.json"))
        .shows("float: 100 bytes of flash\nWith what only it keeps, 148 bytes of flash and 16 of RAM would go.")
        .shows("root app ● .vectors at 0x0\nR_ARM_ABS32 app ↳ reset\nR_ARM_THM_CALL core ↳ core::fmt::float\n")
        .shows("Used by\nOwner Symbol\napp reset\n\n");
    project.link("why core::fmt::write old.json").shows("Nothing else would go");
    project.link("why core old.json").shows("core: 152 bytes of flash\n");
    project.link_exits(1, "why absent old.json").says("matches `absent`");
}

#[test]
fn diff_sees_through_hashes() {
    let project = stored();
    let new = VERSION_1.replace("0123456789abcdefE", "fedcba9876543210E.llvm.7").replace("Cs1_", "Cs9_");
    project.write("new.json", &new);
    let same = project.link("diff old.json new.json");
    assert!(same.out.contains("flash unchanged, RAM unchanged") && !same.out.contains("Symbols"), "{}", same.out);
    let new = new.replace(":100,", ":140,").replace(":152,", ":192,").replace("used\":208", "used\":248");
    project.write("new.json", &new.replace("1.2.3", "1.3.0").replace("DIGITS", "<a|b>"));
    project
        .link("diff old.json new.json --format markdown")
        .shows("## `app`: flash +40, RAM unchanged")
        .shows("| `FLASH` | 208 | 248 | +40 | 24.2% |")
        .shows("| `app` | · | · | 1.2.3 → 1.3.0 |")
        .shows("| +40 | 100 | 140 |  | `core::fmt::float` |")
        .shows("| -16 | 16 | · | gone | `DIGITS` |")
        .shows("| +16 | · | 16 | new | `<a\\|b>` |");
}

#[test]
fn a_bad_file_is_refused() {
    let project = stored();
    for (text, complaint) in [
        (VERSION_1.replace("\"version\":1", "\"version\":999"), "has version 999"),
        (VERSION_1.replace("[4,2,0]", "[4,9,0]"), "its `edges`"),
        (VERSION_1[..300].to_owned(), "line 4"),
        ("{}".to_owned(), "not a report"),
        ("text".to_owned(), "neither an ELF nor a report"),
        ("\x7fELF".to_owned(), "cannot open bad"),
    ] {
        project.write("bad", &text);
        project.link_exits(1, "report bad -o out").says(complaint);
        assert!(!project.path("out").exists());
    }
    project.link_exits(2, "report old.json --release").says("cannot be used with");
}

#[test]
fn owners_survive_fat_lto_and_have_versions() {
    let project = with_hal("[profile.release]\nlto = 'fat'\ndebug = true");
    let built = report(&project, "--release");
    assert!((1000..1100).contains(&flash_of(&built, "hal")) && flash_of(&built, "my_app") < 100, "{:?}", built.owners);
    squeezed(project.link("report --release")).shows("\nhal 0.4.2 ");

    // The ELF alone, and rust-lld's, tell the same.
    let elf = format!("target/{TARGET}/release/my-app");
    assert_eq!(flash_of(&report(&project, &elf), "hal"), flash_of(&built, "hal"));
    project.cargo("build --release --target-dir lld");
    squeezed(project.link(&format!("why look_up lld/{TARGET}/release/my-app")))
        .shows("call hal ↳ hal::look_up")
        .shows("\n1,000 hal unnamed at ")
        .shows("What an ELF alone cannot tell");
}

#[test]
fn owners_survive_gccs_lto() {
    let project = Project::empty();
    let mut firmld = project.command(env!("CARGO_BIN_EXE_firmld"));
    let folder = Printed::by(firmld.arg("--gcc-dir").env("XDG_CACHE_HOME", project.path("cache")), 0).out;
    project.write("main.c", C_MAIN);
    project.write("filter.c", C_FILTER);
    let flags = "-mthumb -mcpu=cortex-m3 -O2 -g -flto -nostdlib -ffunction-sections -fdata-sections";
    for rest in ["-c main.c filter.c", "main.o filter.o -Wl,--report=a.json"] {
        let mut gcc = project.command("arm-none-eabi-gcc");
        Printed::by(gcc.args(flags.split(' ')).args(rest.split(' ')).args(["-B", folder.trim_end()]), 0);
    }
    let report = report(&project, "a.json");
    assert!(flash_of(&report, "filter.o") > 500 && flash_of(&report, "main.o") < 40, "{:?}", report.owners);
    assert!(report.owners[0].approximate > 0);
}

#[test]
fn gnu_lds_images_have_owners_and_references() {
    for (driver, flags) in [
        ("arm-none-eabi-gcc", "-mthumb -mcpu=cortex-m0"),
        ("arm-none-eabi-gcc", "-mthumb -mcpu=cortex-m3 -mpure-code"),
        ("riscv64-unknown-elf-gcc", "-march=rv32imac -mabi=ilp32"),
        ("riscv64-unknown-elf-gcc", "-march=rv64imac -mabi=lp64 -mcmodel=medany -mno-relax"),
    ] {
        let project = Project::empty();
        compile_c(&project, driver, flags);
        squeezed(project.link("why taps a.elf"))
            .shows("root main.c ● _start\ncall filter.c ↳ filter\ncall filter.c ↳ tap\naddress filter.c ↳ taps\n");
        project.link("why input a.elf").shows("input: 4 bytes of RAM").shows("↳  input");
    }
}

#[test]
fn a_damaged_elf_causes_no_panic() {
    let project = Project::empty();
    compile_c(&project, "arm-none-eabi-gcc", "-mthumb -mcpu=cortex-m3 -Wl,-n");
    let whole = fs::read(project.path("a.elf")).unwrap();
    for round in 0..40 {
        let mut bytes = whole.clone();
        bytes.iter_mut().skip(24 + round * 7).step_by(311).for_each(|byte| *byte = !*byte);
        fs::write(project.path("bad.elf"), bytes).unwrap();
        let output = project.link_command("diff a.elf bad.elf").output().unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn diff_and_why_build_first_and_explain_an_overflow() {
    let project = with_hal("[profile.dev]\nopt-level = 1");
    project.link("report --format json -o old.json");
    project.write("hal/src/lib.rs", &HAL.replace("1000", "1400"));
    squeezed(project.link("diff old.json")).shows(&format!("{APP}: flash +400")).shows("hal +400");
    project.write("memory.x", &memory("1K"));
    project.link_exits(101, "why hal").shows("hal: 1,4").says("too small");
}

#[test]
fn budgets_fail_a_build_that_is_up_to_date() {
    let project = with_hal("[profile.dev]\nopt-level = 1");
    let hal = flash_of(&report(&project, ""), "hal");
    let limit = |keys: &str| {
        set_manifest(&project, &format!("[profile.dev]\nopt-level = 1\n[package.metadata.link.budget]\n{keys}"));
    };
    limit(&format!("region = {{ RAM = '25%' }}\nowner.hal.flash = {hal}\nowner.absent.ram = 0"));
    project.link("").says("`absent`, which owns nothing");
    limit(&format!("region = {{ RAM = 200 }}\nowner.hal.flash = {}", hal - 1));
    let printed = project.link_exits(1, "");
    printed.says("RAM is 56 bytes over its budget: 256 of 200").says("the flash of `hal` is 1 byte over");
    assert_eq!(printed.rebuilt(), [""; 0]);
    project.link("why hal");
    limit("stack = 4");
    project.link_exits(1, "").says("the stack is ").says(" of 4\n");
    limit("stack = '1K'");
    project.link("stack").shows("reset: ");
    project.link("");
    limit("region.ROM = 1");
    project.link_exits(1, "").says("the regions are FLASH, RAM");
    limit("region.RAM = 'plenty'");
    project.link_exits(1, "").says("Cargo.toml:");
}

#[test]
fn the_table_shows_the_stack_and_a_budget_needs_a_complete_figure() {
    let project = Project::on_board("board = 'qemu-lm3s6965evb'");
    let manifest = project.read("Cargo.toml");
    let declare = |keys: &str| project.write("Cargo.toml", &format!("{manifest}\n{keys}"));
    let handler = |body: &str| {
        let handler = format!("#[unsafe(no_mangle)] extern \"C\" fn SysTick_Handler() {{ {body} }}");
        project.write("src/main.rs", &(board_program("0") + &handler));
    };
    handler("core::hint::black_box(&mut core::mem::MaybeUninit::<[u8; 70_000]>::uninit());");
    squeezed(project.link("")).shows("stack at most █").says("the stack has ").says("a chain of calls needs ");

    // A build with nothing to link reads the figure that the last one kept.
    let pattern = project.path("target/*/debug/deps/*.stack.json");
    let kept = glob::glob(pattern.to_str().unwrap()).unwrap().next().unwrap().unwrap();
    let written = || std::fs::metadata(&kept).unwrap().modified().unwrap();
    let before = written();
    project.link("").says("a chain of calls needs ");
    assert_eq!(written(), before);

    handler("unsafe { core::arch::asm!(\"bl in_rom\", \".set in_rom, 0x100001\", clobber_abi(\"C\")) }");
    squeezed(project.link("")).shows("stack at least █");
    declare("budget.stack = '1K'");
    project.link_exits(1, "").says("the figure is incomplete").says("frame.\"0x00100000\" = BYTES");
    project.link("stack").shows("[package.metadata.link.stack-depth]\n  frame.\"0x00100000\" = BYTES");
    declare("stack-depth.recursion.absent = 2");
    project.link_exits(1, "").says("names `absent`");
}

#[test]
fn a_boards_stack_budget_applies_and_the_filler_is_shown_apart() {
    let project = Project::on_board("board = 'board.toml'\nbudget.stack = '1K'");
    project.write("board.toml", "extends = 'qemu-lm3s6965evb'\nbudget.stack = 4");
    project.write("src/main.rs", &(board_program("0") + "#[unsafe(no_mangle)] extern \"C\" fn SysTick_Handler() {}"));
    project.link_exits(1, "").says("the stack is ").says(" of 4\n");
    for file in ["", APP] {
        squeezed(project.link(&format!("report {file}")))
            .shows("0 stack pointer 0x20010000\n")
            .shows("\n15 SysTick 0x");
    }

    let project = Project::new();
    project.write(
        "link.x",
        &project.read("link.x").replace("/DISCARD/", ".stack (NOLOAD) : { . += 768; } > RAM /DISCARD/"),
    );
    project.link("").shows("256 B of 1 KiB, and 768 B as stack or heap");
}
