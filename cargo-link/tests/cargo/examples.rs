//! The projects under `examples/`, and what needs their real runtime.

use crate::project::{Printed, Project, TARGET};

const GREETING: &str = "Hello from firmld\nanswer=42\n";
const HELLO: &str = "target/thumbv7m-none-eabi/debug/rust-hello";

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

/// One test, so that the dependencies, which `examples/product` shares, are compiled once.
#[test]
fn the_rust_example() {
    let project = Project::example("rust-hello", &["Cargo.toml", "Cargo.lock", "src/main.rs"]);
    boots_on_its_board_and_another(&project);
    crate::products::the_example_checks_its_application(&project);
    optimizes_size_by_flag_or_key(&project);
    let source = project.read("src/main.rs");
    project.write("src/main.rs", MIXED);
    decodes_defmt_logs_amid_text(&project);

    project.write("src/main.rs", &source);
    project.write("Cargo.toml", &project.read("Cargo.toml").replace("board = ", "# "));
    project.write("memory.x", "MEMORY { FLASH : ORIGIN = 0, LENGTH = 256K\n RAM : ORIGIN = 0x20000000, LENGTH = 64K }");
    guards_the_stack_in_place_of_flip_link(&project);
    runs_with_plain_cargo_after_init(&project);
}

fn boots_on_its_board_and_another(project: &Project) {
    assert_eq!(project.link("run --locked").says("-machine lm3s6965evb").out, GREETING);
    let other = project.link("run --board qemu-mps2-an385");
    assert_eq!(other.says("-machine mps2-an385").shows(GREETING).rebuilt(), ["rust-hello"]);
}

fn decodes_defmt_logs_amid_text(project: &Project) {
    let round = |n: usize| format!("WARN  n={} {}\ntext {n} é\n{}", n * 0x0101, "x".repeat(n), n % 10);
    let expected = format!("before\n{}last\nafter", (0..200).map(round).collect::<String>());
    for flags in ["run", "run --features defmt/encoding-raw"] {
        assert_eq!(Printed::by(project.link_command(flags).env("DEFMT_LOG", "warn"), 5).out, expected, "{flags}");
    }
}

fn guards_the_stack_in_place_of_flip_link(project: &Project) {
    let is_guarded = || project.symbol(HELLO, "_stack_start") <= project.symbol(HELLO, "__sdata");
    let scripts = format!("--target {TARGET} --link-arg -Tlink.x --link-arg -Tdefmt.x");
    for (flag, expected) in [("", false), ("--stack-guard", true)] {
        project.link(&format!("run {scripts} {flag}")).shows(GREETING);
        assert_eq!(is_guarded(), expected);
    }
    project.configure("linker = 'flip-link'\nrustflags = ['-Clink-arg=-Tlink.x', '-Clink-arg=-Tdefmt.x']");
    assert!(!project.link("run").shows(GREETING).err.contains("flip-link"));
    assert!(is_guarded());
}

fn optimizes_size_by_flag_or_key(project: &Project) {
    let end = |flags: &str| {
        project.link(&format!("run {flags}")).shows(GREETING);
        project.symbol(HELLO, "__sidata")
    };
    let (plain, optimized) = (end(""), end("--optimize-size"));
    assert!(optimized < plain, "{optimized} is not below {plain}");
    let manifest = project.read("Cargo.toml");
    project.write("Cargo.toml", &manifest.replace("metadata.link]", "metadata.link]\noptimize-size = true"));
    assert_eq!(end(""), optimized);
    assert!(end("--size-without outlining,shared-tails,pooled-literals,order") > optimized);
    project.write("Cargo.toml", &manifest);
}

fn runs_with_plain_cargo_after_init(project: &Project) {
    project.link("init --convert").says("Proved");
    assert_eq!(project.cargo("run").out, GREETING);
    assert!(project.is_firmlds(HELLO));
    project.write("board.toml", &project.read("board.toml").replace("0x20000000", "0x20008000").replace("64K", "32K"));
    assert_eq!(project.cargo("run").shows(GREETING).rebuilt(), ["rust-hello"]);
    assert!(project.symbol(HELLO, "__sdata") > 0x2000_8000);
}

#[test]
fn the_c_example() {
    let project = Project::example("c-hello", &["main.c", "board.toml", "Makefile", "CMakeLists.txt"]);
    let run = |program, arguments: &str| Printed::by(project.command(program).args(arguments.split(' ')), 0);
    run("make", "run").says(GREETING);
    run("cmake", "-B build");
    run("cmake", "--build build --target run").says(GREETING);
    assert!(project.is_firmlds("hello.elf") && project.is_firmlds("build/hello.elf"));
}
