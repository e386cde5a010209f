//! `cargo link run`: boots an image and shows what it prints.

mod boot;
mod decoder;
mod logs;
pub mod product;
mod qemu;
mod rzcobs;

use std::ffi::OsString;
use std::iter;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Result, anyhow, bail};
use cargo_metadata::Metadata;
use firmld_boards::Board;

pub use self::boot::{BOOT_RUNNER, boot};
use self::decoder::Decoder;
use crate::build::Executable;
use crate::flags::CargoFlags;
use crate::{setup, terminal};

/// Runners that decode defmt themselves or talk to the user, and so keep the terminal.
const INTERACTIVE: &[&str] = &["probe-rs", "probe-run", "espflash", "qemu-run", "elf2uf2", "picotool", "gdb", "lldb"];

/// The options of `cargo link run`.
pub struct RunOptions {
    /// The QEMU machine to use in place of the runner.
    pub machine: Option<String>,
    /// Further arguments for the runner or QEMU.
    pub arguments: Vec<OsString>,
}

/// Selects the manifest's `default-run` when the flags select no executable, as `cargo run` does.
pub fn select_default_binary(metadata: &Metadata, flags: &mut CargoFlags) {
    if flags.selects_executables() {
        return;
    }
    let packages = setup::selected(metadata, flags);
    let defaults: Vec<_> = packages.iter().filter_map(|package| package.default_run.as_deref()).collect();
    if let [name] = defaults[..] {
        flags.add("bin", name);
    }
}

/// The one image that there is to run.
pub fn only_image(images: &[Executable]) -> Result<&Executable> {
    // Cargo builds the package's binaries along with an integration test.
    let testing = images.iter().any(|image| image.record.test);
    let images: Vec<_> = images.iter().filter(|image| image.record.test == testing).collect();
    let [image] = images[..] else {
        let paths: Vec<_> = images.iter().map(|image| terminal::relative(&image.path)).collect();
        bail!(
            "there are several executables: {}\n\
             help: choose one with `--bin`, `--example` or the manifest's `default-run`",
            paths.join(", ")
        );
    };
    Ok(image)
}

/// Boots an image with the runner, or else on QEMU, and waits for it to end.
pub fn run(
    image: &Executable,
    runner: Option<Command>,
    board: Option<&Board>,
    options: &RunOptions,
    quiet: bool,
) -> Result<ExitStatus> {
    // The runner that `init` sets knows less than this process does.
    let is_own = |runner: &Command| iter::once(runner.get_program()).chain(runner.get_args()).eq(BOOT_RUNNER);
    let mut command = match runner {
        Some(runner) if !is_own(&runner) => runner,
        _ => {
            board.into_iter().for_each(warn_of_later_stage);
            let machine = board.and_then(|board| board.qemu.as_ref());
            qemu::for_elf(&image.record.triple, &image.record.regions, machine, options)?
        }
    };
    command.arg(terminal::relative(&image.path)).args(&options.arguments);
    command.envs(image.manifest.parent().map(|folder| ("CARGO_MANIFEST_DIR", folder)));
    start(command, &[&image.path], quiet)
}

/// QEMU would only lock up. This is no error, since QEMU's own arguments may load the first stage.
fn warn_of_later_stage(board: &Board) {
    if let Some(partition) = board.partition().filter(|own| !own.range().contains(&board.boot_address())) {
        terminal::warning(format_args!(
            "the chip does not start in the partition {}, so this image does not boot alone\n\
             help: boot it with its first stage, by `cargo link run --workspace` or `--merge FILE`",
            *partition.name
        ));
    }
}

/// Runs a command that boots these images, and decodes their logs.
fn start(mut command: Command, elves: &[&Path], quiet: bool) -> Result<ExitStatus> {
    let decoder = if is_interactive(&command) { None } else { Decoder::of(elves)? };
    if decoder.is_some() {
        command.stdout(Stdio::piped());
    }
    if !quiet {
        let words = iter::once(command.get_program()).chain(command.get_args());
        let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
        terminal::status("Running", format_args!("`{}`", words.join(" ")));
    }
    let mut child = command.spawn().map_err(|error| {
        anyhow!(
            "cannot start {}: {error}\n\
             help: install it; the `runner` in .cargo/config.toml boots the firmware, or QEMU if there is none",
            command.get_program().display()
        )
    })?;
    if let (Some(decoder), Some(output)) = (decoder, child.stdout.take())
        && let Err(error) = logs::show(&decoder, output)
    {
        // Firmware seldom ends by itself, and nobody is listening any more.
        child.kill()?;
        terminal::unless_closed(Err(error))?;
    }
    Ok(child.wait()?)
}

fn is_interactive(command: &Command) -> bool {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default();
    INTERACTIVE.iter().any(|tool| name.to_string_lossy().contains(tool))
}
