//! firmld and the two linkers that it is compared with.

use crate::arch::Arch;
use crate::folder::Folder;
use crate::process::tool;
use anyhow::{Context, Result};
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};
use std::{env, fmt};

/// The option with which firmld makes its smallest image.
pub const OPTIMIZE_SIZE: &str = "--optimize-size";
/// The options with which rust-lld does.
pub const SMALLEST_LLD: &[&str] = &["-O2", "--icf=all", "--target2=rel"];

/// One of the incumbents, and so also the dialect in which firmld follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// GNU ld.
    Gnu,
    /// rust-lld.
    Lld,
}

impl Dialect {
    /// The incumbent itself.
    pub fn oracle(self, arch: Arch) -> Command {
        let command = match self {
            Self::Gnu => arch.tool("ld"),
            Self::Lld => Command::new(&*RUST_LLD),
        };
        self.with_leading_arguments(command, arch)
    }

    /// firmld, called as the incumbent is.
    pub fn firmld(self, arch: Arch) -> Command {
        self.with_leading_arguments(Command::new(firmld()), arch)
    }

    fn with_leading_arguments(self, mut command: Command, arch: Arch) -> Command {
        match (self, arch) {
            (Self::Lld, _) => command.args(["-flavor", "gnu"]),
            (Self::Gnu, Arch::Rv32) => command.args(["-m", "elf32lriscv"]),
            (Self::Gnu, _) => &mut command,
        };
        command
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Gnu => "gnu",
            Self::Lld => "lld",
        })
    }
}

static RUST_LLD: LazyLock<PathBuf> = LazyLock::new(|| {
    let libraries = tool(Command::new("rustc").args(["--print", "target-libdir"]));
    Path::new(libraries.expect("rustc runs").text().trim()).with_file_name("bin/rust-lld")
});

/// The linker under test: the file that `FIRMLD` names, or else the workspace's, freshly built.
pub fn firmld() -> &'static Path {
    // With the whole workspace selected, features unify as for `cargo test`, whose build is reused.
    firmld_built_with(&["--workspace"])
}

/// As [`firmld`], given flags for `cargo build`. The first call in a process decides.
pub fn firmld_built_with(flags: &[&str]) -> &'static Path {
    static PATH: OnceLock<Result<PathBuf>> = OnceLock::new();
    let path = PATH.get_or_init(|| match env::var_os("FIRMLD") {
        Some(path) => Ok(path::absolute(workspace().join(path))?),
        None => build(flags),
    });
    path.as_ref().unwrap_or_else(|error| panic!("cannot build firmld: {error:#}"))
}

/// What `--gcc-dir` prints, with `folder` in place of the user's cache.
pub fn gcc_dir(folder: &Folder) -> Result<String> {
    let outcome = folder.tool(Command::new(firmld()).arg("--gcc-dir").env("XDG_CACHE_HOME", folder.path()))?;
    Ok(outcome.text().trim().to_owned())
}

/// The root of the repository.
pub fn workspace() -> &'static Path {
    crate::root().parent().expect("the crate is in a workspace")
}

/// Cargo, run in `folder`.
pub fn cargo(folder: &Path) -> Command {
    // Through rustup, which keeps a dependency's rust-toolchain file from choosing the compiler.
    let mut cargo = Command::new("cargo");
    cargo.current_dir(folder);
    // Cargo sets these for a test. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Runs a Cargo command that builds one executable, and returns that file.
pub fn cargo_executable(cargo: &mut Command) -> Result<PathBuf> {
    let messages = tool(cargo)?.text();
    let executable = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    messages.lines().find_map(executable).context("Cargo built no executable")
}

/// The flag that [`cargo_executable`] needs.
pub const CARGO_JSON: &str = "--message-format=json-render-diagnostics";

fn build(flags: &[&str]) -> Result<PathBuf> {
    let arguments = ["build", "--quiet", CARGO_JSON, "--bin", "firmld"];
    cargo_executable(cargo(workspace()).args(arguments).args(flags))
}
