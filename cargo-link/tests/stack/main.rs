//! Compares `cargo link stack` with a painted stack in QEMU.

mod declarations;
mod programs;

use std::path::Path;
use std::process::Command;

use firmld_tests::arch::Arch::{self, Rv32, Rv64, Thumbv6m, Thumbv7emHf, Thumbv7m};
use firmld_tests::folder::Folder;
use serde_json::Value;

/// The word that aligns an exception frame may not be needed.
const UNTOUCHED: u64 = 4;

/// `out.elf` and `out.json`, of the harness and one workload.
struct Firmware {
    folder: Folder,
    arch: Arch,
}

impl Firmware {
    /// `compiler` is a driver and its flags.
    fn build(arch: Arch, workload: &str, compiler: &str) -> Self {
        Self::link(arch, workload, compiler, &[])
    }

    fn link(arch: Arch, workload: &str, compiler: &str, options: &[&str]) -> Self {
        let (folder, sources) =
            (Folder::new().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("cargo-link/tests/stack"));
        let run = |command: &mut Command| folder.tool(command).unwrap();
        let mut flags = compiler.split(' ');
        let mut command = match flags.next().unwrap() {
            "rustc" => {
                let mut rustc = Command::new("rustc");
                rustc.args(["--edition=2024", "--crate-type=staticlib", "--target", arch.rust_target()]);
                rustc
            }
            driver => {
                let mut driver = arch.compiler(driver);
                driver.args(["-c", "-ffunction-sections"]);
                driver
            }
        };
        run(command.args(flags).arg(sources.join(workload)).args(["-o", "work"]));
        run(arch.compiler("gcc").args(["-c", "-Os", "-ffreestanding"]).arg(sources.join("harness.c")));
        let firmware = Self { folder, arch };
        firmware.folder.tool(firmware.linker().args(options).args(["-o", "out.elf", "--report=out.json"])).unwrap();
        firmware
    }

    /// The link, less its outputs.
    fn linker(&self) -> Command {
        let libgcc = self.folder.tool(self.arch.compiler("gcc").arg("-print-libgcc-file-name")).unwrap().text();
        let ((flash, ram), entry) = (self.arch.flash_and_ram(), if self.arch.is_arm() { "reset" } else { "_start" });
        let mut linker = Command::new(env!("CARGO_BIN_EXE_firmld"));
        linker.args([format!("--defsym=flash={flash}"), format!("--defsym=ram={ram}")]);
        linker.args(["harness.o", "work", libgcc.trim(), "--gc-sections", "-e", entry, "-T"]);
        linker.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("cargo-link/tests/stack/link.ld"));
        linker
    }

    fn painted(&self) -> u64 {
        u64::from_str_radix(&self.arch.board().boot(&self.folder.join("out.elf")).unwrap().text(), 16).unwrap()
    }

    fn command(arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-link"));
        command.args(["link", "stack"]).args(arguments.split(' '));
        command
    }

    fn stack(&self, arguments: &str) -> String {
        self.folder.tool(&mut Self::command(arguments)).unwrap().text()
    }

    fn analysis(&self, file: &str) -> Value {
        serde_json::from_str(&self.stack(&format!("{file} --format json"))).unwrap()
    }
}

/// Returns the analysis.
fn matches_paint(arch: Arch, workload: &str, compiler: &str) -> Value {
    let firmware = Firmware::build(arch, workload, compiler);
    let painted = firmware.painted();
    let analysis = firmware.analysis("out.json");
    let predicted = analysis["total"].as_u64().unwrap();
    println!("{arch:?} {workload} {compiler}: predicted {predicted}, painted {painted}");
    let is_right = (painted..=painted + UNTOUCHED).contains(&predicted) && analysis["lower_bound"] == false;
    assert!(is_right, "{}", firmware.stack("out.json"));
    assert_eq!(firmware.analysis("out.elf"), analysis, "the ELF alone tells the same");
    assert_eq!(analysis["room"]["limit"], "the end of .bss");
    assert!((16_000..16_384).contains(&analysis["room"]["size"].as_u64().unwrap()));
    analysis
}

fn source_of_the_large_frame(analysis: &Value) -> &Value {
    &analysis["roots"][0]["path"].as_array().unwrap().iter().find(|step| step["function"] == "large").unwrap()["source"]
}

#[test]
fn c_without_frame_information() {
    for arch in [Thumbv6m, Thumbv7m, Thumbv7emHf, Rv32, Rv64] {
        for compiler in ["gcc -O0", "gcc -Os", "gcc -O2", "clang -O2"] {
            assert_eq!(source_of_the_large_frame(&matches_paint(arch, "work.c", compiler)), "code");
        }
    }
}

#[test]
fn c_with_frame_information() {
    for (arch, compiler, source) in [
        (Thumbv7m, "gcc -Os -g", "cfi"),
        (Rv32, "gcc -Os -g -msave-restore", "cfi"),
        (Rv64, "gcc -Os -fasynchronous-unwind-tables", "cfi"),
        (Thumbv6m, "clang -Oz -fstack-size-section", "stack-sizes"),
        (Rv32, "clang -Oz -fstack-size-section", "stack-sizes"),
    ] {
        assert_eq!(source_of_the_large_frame(&matches_paint(arch, "work.c", compiler)), source, "{compiler}");
    }
}

#[test]
fn millicode_and_long_calls() {
    matches_paint(Rv32, "work.c", "gcc -Os -msave-restore");
    matches_paint(Rv64, "work.c", "clang -Oz -msave-restore");
    matches_paint(Thumbv7m, "work.c", "gcc -O1 -mlong-calls");
}

#[test]
fn rust() {
    for arch in [Thumbv7m, Rv32] {
        for compiler in ["rustc -g", "rustc -Copt-level=3", "rustc -Copt-level=z -g"] {
            matches_paint(arch, "work.rs", compiler);
        }
    }
}

#[test]
fn shared_epilogues_and_outlined_code() {
    matches_paint(Thumbv7m, "shared-arm.s", "gcc");
    matches_paint(Rv32, "shared-riscv.s", "gcc");
}

#[test]
fn says_where_it_is_a_lower_bound() {
    for (arch, rom) in [(Thumbv7m, "0x00020000"), (Rv32, "0x80020000")] {
        let firmware = Firmware::build(arch, "doubts.c", "gcc -O2 -g");
        let analysis = firmware.analysis("out.elf");
        let doubts = analysis["roots"][0]["doubts"].as_array().unwrap().iter();
        let mut doubts: Vec<_> =
            doubts.map(|doubt| ["kind", "function"].map(|key| doubt[key].as_str().unwrap())).collect();
        doubts.dedup();
        let expected = [
            ["recursion", "recursive"],
            ["dynamic-frame", "varying"],
            ["unknown-frame", rom],
            ["indirect-call", "indirect"],
            ["indirect-call", "indirect_tail"],
        ];
        assert_eq!(doubts, expected);
        assert_eq!(analysis["pointer_targets"][0]["path"][0]["function"], "pointed_to");
        let text = firmware.stack("out.elf");
        assert!(text.starts_with("reset: at least ") && text.contains("at most "), "{text}");
    }
}

#[test]
fn calls_through_pointers_reach_their_targets() {
    for route in ["LAYERS", "BYTES", "VARIABLE", "TABLE", "ARGUMENTS", "EMBEDDED"] {
        for (arch, compiler) in
            [(Thumbv6m, "gcc -Os"), (Thumbv7m, "gcc -O0"), (Thumbv7m, "clang -O2"), (Rv32, "gcc -O2")]
        {
            let firmware = Firmware::build(arch, "pointers.c", &format!("{compiler} -ffreestanding -D{route}"));
            let (painted, analysis) = (firmware.painted(), firmware.analysis("out.json"));
            let is_right = analysis["total"].as_u64().unwrap() >= painted && analysis["lower_bound"] == false;
            assert!(
                is_right && painted > 2000,
                "{route} {arch:?} {compiler}: {painted}\n{}",
                firmware.stack("out.json")
            );
        }
    }
}

#[test]
fn a_pointer_that_is_not_followed_is_a_doubt_or_an_assumption() {
    for arch in [Thumbv7m, Rv32] {
        for route in ["SCRAMBLED", "TEXT", "PERIPHERAL", "OUTSIDE"] {
            let firmware = Firmware::build(arch, "pointers.c", &format!("gcc -O2 -ffreestanding -D{route}"));
            let text = firmware.stack("out.json");
            assert!(firmware.painted() > 2000, "{route} {arch:?}");
            assert!(
                text.contains("pointer-flow: ") || text.starts_with("reset: at least "),
                "{route} {arch:?}\n{text}"
            );
        }
        // Nothing can come between a constant table and its call.
        let analysis = Firmware::build(arch, "pointers.c", "gcc -O2 -ffreestanding -DCONSTANT").analysis("out.json");
        assert!(analysis["total"].as_u64().unwrap() > 2000 && analysis["lower_bound"] == false, "{analysis}");
        assert_eq!(analysis["assumptions"], serde_json::json!([]));
    }
}

#[test]
fn says_when_there_is_no_room() {
    let firmware = Firmware::build(Thumbv7m, "work.c", "gcc -Os -DLARGE=20000");
    assert!(firmware.stack("out.elf").contains("more than there is room for"));
}

#[test]
fn refuses_what_it_cannot_read() {
    let firmware = Firmware::build(Rv32, "work.c", "gcc -Os");
    let refusal = |file| {
        let outcome = firmware.folder.run(&mut Firmware::command(file)).unwrap();
        assert_eq!(outcome.status.code(), Some(1), "{outcome}");
        outcome.to_string()
    };
    firmware.folder.tool(Rv32.tool("strip").arg("out.elf")).unwrap();
    assert!(refusal("out.elf").contains("no function symbols"));
    std::fs::remove_file(firmware.folder.join("out.elf")).unwrap();
    assert!(refusal("out.json").contains("out.elf is missing"));
}

#[test]
fn size_optimised_links() {
    for arch in [Thumbv7m, Rv32] {
        let firmware = Firmware::link(arch, "work.c", "gcc -O0", &["--optimize-size"]);
        let (predicted, painted) = (firmware.analysis("out.elf")["total"].as_u64().unwrap(), firmware.painted());
        assert!((painted..=painted + UNTOUCHED).contains(&predicted), "{painted}\n{}", firmware.stack("out.elf"));
    }
}
