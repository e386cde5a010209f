//! `cargo link script`: prints a board as a GNU linker script.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgMatches, value_parser};
use firmld_boards::{Located, Origin, StackPosition};
use firmld_linker::board::{self, Runtime};

use crate::flags::CargoFlags;
use crate::options::LinkOptions;
use crate::setup::{self, Setup};
use crate::target::Architecture;
use crate::{config, terminal};

/// Which script to print.
pub struct ScriptOptions {
    link: LinkOptions,
    runtime: Option<Box<Runtime>>,
    output: Option<PathBuf>,
}

impl ScriptOptions {
    /// The flags.
    pub fn arguments() -> impl Iterator<Item = Arg> {
        let runtime = Arg::new("runtime").long("runtime").value_name("NAME").value_parser(value_parser!(Runtime));
        let output = Arg::new("output").short('o').long("output").value_name("FILE");
        let own = [
            runtime.help("Write it for cortex-m-rt or riscv-rt (default), newlib, picolibc, cmsis or cubemx"),
            output.value_parser(value_parser!(PathBuf)).help("Write the script here"),
        ];
        own.into_iter().chain(LinkOptions::board_arguments())
    }

    /// Collects the flags that [`Self::arguments`] matched.
    pub fn from_matches(matches: &ArgMatches) -> Self {
        Self {
            link: LinkOptions::from_board_matches(matches),
            runtime: matches.get_one("runtime").copied().map(Box::new),
            output: matches.get_one("output").cloned(),
        }
    }

    /// Prints the script. With `--board`, it needs no Cargo project.
    pub fn print(self, flags: &CargoFlags) -> Result<()> {
        let mut options = self.link;
        if options.board.is_none() {
            let metadata = config::metadata(flags).context("there is neither a `--board` nor a package to name one")?;
            options = setup::options_of(setup::only_selected(&metadata, flags)?, &metadata, &options)?;
        }
        let setup = Setup::load(options)?;
        let runtime = self.runtime.as_deref().copied().or(setup.target().and_then(Architecture::of).map(rust_runtime));
        let mut board = setup.board.context("this package has no board\nhelp: name one with `--board`")?;
        let runtime = runtime.context("the board has no `target`\nhelp: name the runtime with `--runtime`")?;
        if let Some(architecture) = board.target.as_ref().and_then(|target| Architecture::of(target)) {
            ensure!(
                !runtime.is_crate || runtime.target == rust_runtime(architecture).target,
                "{} does not run on this board",
                runtime.name
            );
        }
        if setup.options.stack_guard == Some(true) {
            board.stack.position = Some(Located { value: StackPosition::Bottom, origin: Origin::default() });
        }
        let text = board::script(&board, runtime);
        match self.output {
            Some(path) => firmld_linker::write_whole(&path, text.as_bytes()).map_err(terminal::plain),
            None => terminal::print(text),
        }
    }
}

fn rust_runtime(architecture: Architecture) -> Runtime {
    use Architecture::*;
    match architecture {
        Rv32 | Rv64 => Runtime::RISCV_RT,
        V6M | V7M | V7EM | V8M | V81M => Runtime::CORTEX_M_RT,
    }
}
