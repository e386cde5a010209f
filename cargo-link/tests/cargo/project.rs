//! A throw-away firmware project, and what a command printed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use object::{Object, ObjectSection, ObjectSymbol};
use tempfile::TempDir;

pub const TARGET: &str = "thumbv7m-none-eabi";
pub const APP: &str = "target/thumbv7m-none-eabi/debug/my-app";

/// Prints a line and exits with `STATUS`, through semihosting.
const PROGRAM: &str = r#"
#![no_std]
#![no_main]

#[unsafe(no_mangle)]
extern "C" fn reset() -> ! {
    semihost(0x04, c"plain text\n".as_ptr() as usize);
    semihost(0x20, [0x20026, STATUS].as_ptr() as usize);
    loop {}
}

fn semihost(operation: usize, argument: usize) {
    #[cfg(target_arch = "arm")]
    unsafe { core::arch::asm!("bkpt 0xab", inout("r0") operation => _, in("r1") argument) }
    #[cfg(target_arch = "riscv32")]
    unsafe {
        core::arch::asm!(
            ".balign 16", ".option push", ".option norvc",
            "slli x0, x0, 0x1f", "ebreak", "srai x0, x0, 7", ".option pop",
            inout("a0") operation => _, in("a1") argument,
        )
    }
}

#[cfg(target_arch = "riscv32")]
core::arch::global_asm!(".section .start, \"ax\"", "li sp, 0x80002000", "j reset");

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
"#;

/// Stands in for libc's `_start`, which on RISC-V sets the stack up.
const START: &str = r#"
#[cfg(target_arch = "arm")]
#[unsafe(no_mangle)]
extern "C" fn _start() -> ! { reset() }
#[cfg(target_arch = "riscv32")]
core::arch::global_asm!(".section .init, \"ax\"", ".globl _start", "_start: la sp, __stack", "j reset");
"#;

const SCRIPT: &str = "
INCLUDE memory.x
ENTRY(reset)
SECTIONS {
  .text : { LONG(ORIGIN(RAM) + LENGTH(RAM)) LONG(reset | 1) *(.text .text.* .rodata .rodata.*) } > FLASH
  .bss (NOLOAD) : { . += 256; } > RAM
  /DISCARD/ : { *(.ARM.exidx*) }
}";

/// A program that exits with the value of this expression.
pub fn program(status: &str) -> String {
    format!("{PROGRAM}\nconst STATUS: usize = {status};\n")
}

/// The same, for the start-up code that a board supplies.
pub fn board_program(status: &str) -> String {
    program(status) + START
}

/// A `memory.x` with this much flash.
pub fn memory(flash: &str) -> String {
    format!("MEMORY {{\n FLASH : ORIGIN = 0, LENGTH = {flash}\n RAM : ORIGIN = 0x20000000, LENGTH = 1K\n}}\n")
}

/// The manifest of a package, followed by `rest`.
pub fn manifest(name: &str, rest: &str) -> String {
    format!("[package]\nname = '{name}'\nedition = '2024'\n{rest}\n")
}

pub struct Project {
    folder: TempDir,
    /// Where in it commands run, and paths start.
    inner: PathBuf,
    /// The `cargo-link` that [`Self::link`] runs.
    pub tool: PathBuf,
}

impl Project {
    pub fn empty() -> Self {
        let folder = TempDir::with_prefix("a project, ").unwrap();
        Self { folder, inner: PathBuf::new(), tool: env!("CARGO_BIN_EXE_cargo-link").into() }
    }

    /// Goes on in a folder of the project.
    pub fn enter(&mut self, folder: &str) {
        self.inner.push(folder);
    }

    /// The package `my-app`, which builds with rust-lld and has no dependencies.
    pub fn new() -> Self {
        let project = Self::empty();
        project.write("Cargo.toml", &manifest("my-app", "[workspace]"));
        project.write("src/main.rs", &program("0"));
        project.write("link.x", SCRIPT);
        project.write("memory.x", &memory("64K"));
        project.configure("rustflags = ['-Clink-arg=-Tlink.x']");
        project
    }

    /// A workspace whose `my-app` has a build script, a library and a procedural macro to wait for.
    pub fn workspace() -> Self {
        let project = Self::new();
        let rest = "[workspace]\n[features]\nthree = []\n\
                    [dependencies]\nhal.path = 'hal'\nmacros.path = 'macros'";
        project.write("Cargo.toml", &manifest("my-app", rest));
        project.write("build.rs", r#"fn main() { println!("cargo::rerun-if-changed=build.rs") }"#);
        project.write("src/main.rs", &program(r#"hal::ZERO + macros::same!(cfg!(feature = "three")) as usize * 3"#));
        project.write("hal/Cargo.toml", &manifest("hal", ""));
        project.write("hal/src/lib.rs", "#![no_std] pub const ZERO: usize = 0;");
        project.write("macros/Cargo.toml", &manifest("macros", "[lib]\nproc-macro = true"));
        project
            .write("macros/src/lib.rs", "use proc_macro::TokenStream as T; #[proc_macro] pub fn same(t: T) -> T { t }");
        project
    }

    /// `my-app` with no script and no configuration, and these lines under `[package.metadata.link]`.
    pub fn on_board(keys: &str) -> Self {
        let project = Self::empty();
        project.write("Cargo.toml", &manifest("my-app", &format!("[workspace]\n[package.metadata.link]\n{keys}")));
        project.write("src/main.rs", &board_program("0"));
        project
    }

    /// A copy of these files of a folder under `examples/`.
    pub fn example(folder: &str, files: &[&str]) -> Self {
        let (project, examples) = (Self::empty(), Path::new(env!("CARGO_MANIFEST_DIR")).join("examples"));
        for name in files {
            project.write(name, &fs::read_to_string(examples.join(folder).join(name)).unwrap());
        }
        project
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The value of a symbol of an executable.
    pub fn symbol(&self, executable: &str, name: &str) -> u64 {
        let bytes = fs::read(self.path(executable)).unwrap();
        object::File::parse(&*bytes).unwrap().symbol_by_name(name).expect(name).address()
    }

    /// Sets the default target, with these settings for it.
    pub fn configure(&self, settings: &str) {
        self.write(".cargo/config.toml", &format!("build.target = '{TARGET}'\n[target.{TARGET}]\n{settings}\n"));
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(&self.inner).join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// A command in the project's folder, free of the Cargo settings that the tests run under.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            let prefixes = ["CARGO_BUILD_", "CARGO_TARGET_", "CARGO_TERM_", "CLICOLOR", "DEFMT_"];
            if text.ends_with("RUSTFLAGS") || prefixes.iter().any(|prefix| text.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        let (tools, path) = (self.tool.with_file_name(""), env::var_os("PATH").unwrap());
        command.env("PATH", env::join_paths([tools].into_iter().chain(env::split_paths(&path))).unwrap());
        command.current_dir(self.path(""));
        command
    }

    pub fn link_command(&self, arguments: &str) -> Command {
        let mut command = self.command(&self.tool);
        command.arg("link").args(arguments.split_whitespace());
        command
    }

    /// Runs `cargo link` and expects this exit status.
    #[track_caller]
    pub fn link_exits(&self, status: i32, arguments: &str) -> Printed {
        Printed::by(&mut self.link_command(arguments), status)
    }

    #[track_caller]
    pub fn link(&self, arguments: &str) -> Printed {
        self.link_exits(0, arguments)
    }

    #[track_caller]
    pub fn cargo(&self, arguments: &str) -> Printed {
        Printed::by(self.command(env!("CARGO")).args(arguments.split_whitespace()), 0)
    }

    /// Whether firmld has signed this executable.
    pub fn is_firmlds(&self, name: &str) -> bool {
        let bytes = fs::read(self.path(name)).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let comment = file.section_by_name(".comment").unwrap().data().unwrap();
        String::from_utf8_lossy(comment).contains("firmld")
    }
}

pub struct Printed {
    pub out: String,
    pub err: String,
}

impl Printed {
    #[track_caller]
    pub fn by(command: &mut Command, status: i32) -> Self {
        let output = command.output().unwrap();
        let out = String::from_utf8_lossy(&output.stdout).into_owned();
        let err = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(status), "{command:?}\n{out}{err}");
        Self { out, err }
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        assert!(self.out.contains(text), "no {text:?} on stdout:\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.err.contains(text), "no {text:?} on stderr:\n{}{}", self.out, self.err);
        self
    }

    /// The packages that Cargo compiled, or that were linked again.
    pub fn rebuilt(&self) -> Vec<&str> {
        let lines = self.err.lines().map(str::trim_start);
        let subjects = lines.filter_map(|line| line.strip_prefix("Compiling ").or(line.strip_prefix("Relinking ")));
        subjects.filter_map(|subject| subject.split(' ').next()).collect()
    }

    /// The file names of the executables that have a table.
    pub fn tables(&self) -> Vec<&str> {
        let titles = self.out.lines().filter(|line| !line.starts_with(' '));
        titles.filter_map(|title| title.rsplit(['/', '\\']).next()).collect()
    }
}
