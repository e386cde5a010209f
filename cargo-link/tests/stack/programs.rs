//! Realistic programs, from `tests/workloads/painted`, each of which takes its deepest path and prints its paint.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{fmt, fs};

use firmld_tests::arch::Arch::{self, Rv32, Thumbv7m};
use firmld_tests::arch::Board;
use firmld_tests::folder::Folder;
use firmld_tests::linker::{CARGO_JSON, cargo, cargo_executable};
use firmld_tests::process::words;
use serde_json::Value;

const FIRMLD: &str = env!("CARGO_BIN_EXE_firmld");
const BOTH: &[Arch] = &[Thumbv7m, Rv32];

/// A name with an extension is a file in `c/`, and any other a binary of the package.
/// Each has the most that its total may be over its paint.
const PROGRAMS: &[(&str, &[Arch], f64)] = &[
    ("embassy", BOTH, 1.35),
    ("rtic", &[Thumbv7m], 1.2),
    ("sensors", BOTH, 1.15),
    ("drivers.c", BOTH, 1.45),
    ("widgets.cpp", BOTH, 1.05),
    ("shell", BOTH, 1.3),
    ("radio", BOTH, 1.15),
    ("protocol.c", BOTH, 1.15),
    ("storage.cpp", BOTH, 1.05),
];
const MOST_IN_THE_MEAN: f64 = 1.15;

/// One way to build one program.
#[derive(Clone, Copy)]
struct Variant {
    program: &'static str,
    arch: Arch,
    has_lto: bool,
    optimizes_size: bool,
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let arch = if self.arch.is_arm() { "arm" } else { "riscv" };
        let (lto, size) = (if self.has_lto { "-lto" } else { "" }, if self.optimizes_size { "-size" } else { "" });
        f.pad(&format!("{}-{arch}{lto}{size}", self.program.split('.').next().unwrap()))
    }
}

fn sources() -> PathBuf {
    firmld_tests::root().join("workloads/painted")
}

impl Variant {
    fn is_rust(self) -> bool {
        !self.program.contains('.')
    }

    /// Compiles the program, and returns the command that links it, less its output.
    fn compile(self, folder: &Folder) -> Vec<String> {
        if self.is_rust() { self.compile_rust(folder) } else { self.compile_c(folder) }
    }

    fn compile_rust(self, folder: &Folder) -> Vec<String> {
        let mut rustc = cargo(&sources());
        rustc.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
        rustc.args(["rustc", "--quiet", "--locked", "--release", "--bin", self.program, CARGO_JSON]);
        rustc.args(["--target", self.arch.rust_target(), "--target-dir"]).arg(firmld_tests::cache("cargo").unwrap());
        // The folder is new, so Cargo sees new flags and links again. Without save-temps, rustc deletes its objects.
        rustc.args(["--", "-Csave-temps", &format!("--print=link-args={}", folder.join("command").display())]);
        if self.has_lto {
            rustc.args(["-Clto=fat", "-Ccodegen-units=1", "-Copt-level=s"]);
        }
        cargo_executable(&mut rustc).unwrap();
        let line = words(&fs::read_to_string(folder.join("command")).unwrap()).unwrap();
        [FIRMLD.to_owned()].into_iter().chain(line.into_iter().skip_while(|word| word != "-flavor")).collect()
    }

    fn compile_c(self, folder: &Folder) -> Vec<String> {
        let library = if self.arch.is_arm() { "--specs=nano.specs" } else { "--specs=picolibc.specs" };
        let level = if self.has_lto { &["-Os", "-flto"][..] } else { &["-O2"] };
        let mut link = self.arch.compiler("gcc");
        link.arg(library).args(level).args(["-g", "-Wl,--gc-sections", "-B"]).arg(folder.path());
        for source in [self.program, "board.c"] {
            let (mut compiler, object) = (self.arch.compiler("gcc"), folder.join(&format!("{source}.o")));
            compiler.arg(library).args(level).args(["-g", "-c", "-ffunction-sections", "-fdata-sections"]);
            if source.ends_with(".cpp") {
                compiler.args(["-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics"]);
            }
            folder.tool(compiler.arg(sources().join("c").join(source)).arg("-o").arg(&object)).unwrap();
            link.arg(object);
        }
        if self.arch.is_arm() {
            link.args(["--specs=nosys.specs", "-T../c/mps2.ld"]);
        } else {
            link.arg("-Wl,--defsym=__flash=0x80000000,--defsym=__flash_size=0x400000");
            link.arg("-Wl,--defsym=__ram=0x80400000,--defsym=__ram_size=0x400000,--defsym=__stack_size=0x8000");
        }
        std::os::unix::fs::symlink(FIRMLD, folder.join("ld")).unwrap();
        [link.get_program()].into_iter().chain(link.get_args()).map(|word| word.display().to_string()).collect()
    }

    fn link(self, command: &[String], elf: &Path) {
        let mut options = vec![format!("--report={}", elf.with_extension("json").display())];
        options.extend(self.optimizes_size.then(|| "--optimize-size".to_owned()));
        let prefix = if self.is_rust() { "" } else { "-Wl," };
        let mut link = Command::new(&command[0]);
        link.args(&command[1..]).args(options.iter().map(|option| format!("{prefix}{option}")));
        firmld_tests::process::tool(link.arg("-o").arg(elf).current_dir(sources())).unwrap();
    }

    fn measure(self, command: &[String]) -> Figure {
        let elf = firmld_tests::cache("painted").unwrap().join(format!("{self}.elf"));
        self.link(command, &elf);
        let is_lm3s = self.is_rust() && self.arch.is_arm();
        let board = if is_lm3s { Board("qemu-system-arm -M lm3s6965evb") } else { self.arch.board() };
        let painted = u64::from_str_radix(&board.boot(&elf).unwrap().text(), 16).unwrap();
        let mut stack = Command::new(env!("CARGO_BIN_EXE_cargo-link"));
        stack.args(["link", "stack", "--format=json"]).arg(elf.with_extension("json"));
        let analysis: Value = serde_json::from_slice(&firmld_tests::process::tool(&mut stack).unwrap().stdout).unwrap();
        let figure = Figure {
            variant: self,
            painted,
            total: analysis["total"].as_u64().unwrap(),
            is_complete: analysis["lower_bound"] == false,
            assumptions: analysis["assumptions"].as_array().map_or(0, Vec::len),
        };
        println!("{figure}");
        figure
    }
}

/// What the analysis says of a variant, and what it touched in QEMU.
struct Figure {
    variant: Variant,
    painted: u64,
    total: u64,
    is_complete: bool,
    assumptions: usize,
}

impl Figure {
    fn ratio(&self) -> f64 {
        self.total as f64 / self.painted as f64
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { variant, painted, total, assumptions, .. } = self;
        let state = if self.is_complete { "complete" } else { "incomplete" };
        write!(f, "{variant:24} painted {painted:5}  total {total:6}  {:5.2}  ", self.ratio())?;
        write!(f, "{state}, {assumptions} assumptions")
    }
}

/// Measures the variants that `is_chosen` accepts, with and without `--optimize-size`.
fn measure(is_chosen: impl Fn(Variant) -> bool) -> Vec<Figure> {
    // Two runs would write the same files.
    static RUN: Mutex<()> = Mutex::new(());
    let _only_run = RUN.lock();
    let mut figures = Vec::new();
    for &(program, arches, _) in PROGRAMS {
        for (&arch, has_lto) in arches.iter().flat_map(|arch| [(arch, false), (arch, true)]) {
            let variant = Variant { program, arch, has_lto, optimizes_size: false };
            if is_chosen(variant) {
                let folder = Folder::new().unwrap();
                let command = variant.compile(&folder);
                figures.extend(
                    [false, true].map(|optimizes_size| Variant { optimizes_size, ..variant }.measure(&command)),
                );
            }
        }
    }
    figures
}

fn judge(figures: &[Figure]) {
    let mean = (figures.iter().map(|figure| figure.ratio().ln()).sum::<f64>() / figures.len() as f64).exp();
    println!("geometric mean {mean:.2}");
    for figure in figures {
        let most = PROGRAMS.iter().find(|program| program.0 == figure.variant.program).unwrap().2;
        assert!(figure.is_complete, "{figure}");
        assert!(figure.total >= figure.painted, "too low: {figure}");
        assert!(figure.ratio() <= most, "too high: {figure}");
    }
    assert!(mean <= MOST_IN_THE_MEAN);
}

/// Rust is slow to compile, so each of its programs has LTO on one architecture only.
#[test]
fn quick_variants() {
    judge(&measure(|variant| !variant.is_rust() || variant.has_lto != variant.arch.is_arm()));
}

#[test]
#[ignore = "`make test-workloads` runs it"]
fn every_variant() {
    judge(&measure(|_| true));
}
