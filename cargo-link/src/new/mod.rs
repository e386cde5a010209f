//! `cargo link new`: makes a package that builds, logs and runs at once.
//!
//! Cargo makes the folder, so that names, version control and workspaces follow its rules. `init` then sets it up.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgMatches, value_parser};
use firmld_boards::Board;

use crate::flags::CargoFlags;
use crate::init::{self, InitOptions};
use crate::options::LinkOptions;
use crate::run::{self, BOOT_RUNNER};
use crate::setup::Setup;
use crate::target::Architecture;
use crate::{config, terminal};

/// What differs between the two families of processors.
struct Runtime {
    dependencies: &'static str,
    /// The crate that gives critical sections, which is only linked in.
    core_crate: &'static str,
    /// The crate that starts the program.
    start_up_crate: &'static str,
}

const CORTEX_M: Runtime = Runtime {
    dependencies: "cortex-m = { version = \"0.7\", features = [\"critical-section-single-core\"] }\ncortex-m-rt = \"0.7\"",
    core_crate: "cortex_m",
    start_up_crate: "cortex_m_rt",
};

const RISC_V: Runtime = Runtime {
    dependencies: "riscv = { version = \"0.16\", features = [\"critical-section-single-hart\"] }\nriscv-rt = \"0.18\"",
    core_crate: "riscv",
    start_up_crate: "riscv_rt",
};

/// Only a workspace's root may have a profile.
const PROFILE: &str = "
# Debug information takes no flash. defmt and the reports read it.
[profile.release]
debug = true
lto = true
opt-level = \"s\"
";

/// What to make.
pub struct NewOptions {
    folder: PathBuf,
    link: LinkOptions,
}

impl NewOptions {
    /// The arguments.
    pub fn arguments() -> [Arg; 3] {
        let folder = Arg::new("folder").value_name("NAME").required(true).value_parser(value_parser!(PathBuf));
        let [board, partition] = LinkOptions::board_arguments();
        [folder.help("The package's folder, which gives its name"), board.required(true), partition]
    }

    /// Collects what [`Self::arguments`] matched.
    pub fn from_matches(matches: &ArgMatches) -> Self {
        let folder = matches.get_one("folder").cloned().expect("the argument is required");
        Self { folder, link: LinkOptions::from_board_matches(matches) }
    }

    /// Makes the package.
    pub fn create(self) -> Result<()> {
        let setup = Setup::load(self.link.clone())?;
        let (board, target) = setup.board.as_ref().zip(setup.target()).context("the board has no `target`")?;
        let runtime = match Architecture::of(target).with_context(|| format!("{target} is no bare-metal target"))? {
            Architecture::Rv32 | Architecture::Rv64 => RISC_V,
            _ => CORTEX_M,
        };
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        let status = cargo.args(["new", "--quiet", "--bin", "--"]).arg(&self.folder).status();
        ensure!(status.context("cannot start cargo")?.success(), "cannot make {}", self.folder.display());

        let mut flags = CargoFlags::default();
        flags.add("manifest-path", &self.folder.join("Cargo.toml").to_string_lossy());
        let is_root = config::metadata(&flags)?.workspace_root.canonicalize()? == self.folder.canonicalize()?;
        self.write_sources(&runtime, if is_root { PROFILE } else { "" })?;
        self.write(".cargo/config.toml", &cargo_config(board, target))?;
        init::init(InitOptions::of_new_package(self.link), &flags)?;
        terminal::status("Created", format_args!("{}; `cargo run` and `cargo test` work in it", self.folder.display()));
        Ok(())
    }

    fn write_sources(&self, runtime: &Runtime, profile: &str) -> Result<()> {
        let head = fs::read_to_string(self.folder.join("Cargo.toml"))?;
        let name = self.folder.file_name().unwrap_or_default().to_string_lossy();
        let fill = |template: &str| {
            (template.replace("{name}", &name).replace("{dependencies}", runtime.dependencies))
                .replace("{core}", runtime.core_crate)
                .replace("{start_up}", runtime.start_up_crate)
        };
        // Cargo's manifest ends with an empty table of dependencies, or in a workspace with its lints after that.
        let manifest = head.replacen("[dependencies]\n", &fill(include_str!("manifest.toml.in")), 1);
        self.write("Cargo.toml", &(manifest + profile))?;
        self.write("src/main.rs", &fill(include_str!("main.rs.in")))?;
        self.write("tests/on_target.rs", &fill(include_str!("on_target.rs.in")))
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// The program uses no peripheral, so it runs on any QEMU machine with the same memory. Where there is none, `init`
/// chooses the runner.
fn cargo_config(board: &Board, target: &str) -> String {
    let mut text = "[env]\nDEFMT_LOG = \"info\"\n".to_owned();
    if run::can_emulate(board, target) {
        text += &format!("\n[target.\"{target}\"]\n");
        if let Some(chip) = &board.chip {
            text += &format!("# This boots in QEMU. For the chip itself: runner = \"probe-rs run --chip {chip}\"\n");
        }
        text += &format!("runner = \"{}\"\n", BOOT_RUNNER.join(" "));
    }
    text
}
