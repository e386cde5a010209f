//! `cargo link run`: boots an image and shows what it prints.

mod boot;
mod decoder;
mod embedded_test;
mod logs;
pub mod product;
mod qemu;
mod rzcobs;

use std::ffi::OsString;
use std::path::Path;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::{io, iter};

use anyhow::{Result, anyhow, bail};
use cargo_metadata::Metadata;
use firmld_boards::Board;

pub use self::boot::{BOOT_RUNNER, boot, can_emulate};
use self::decoder::Decoder;
use crate::build::Executable;
use crate::flags::CargoFlags;
use crate::{setup, terminal};

/// Runners that decode defmt themselves or talk to the user, and so keep the terminal.
const INTERACTIVE: &[&str] = &["probe-rs", "probe-run", "espflash", "qemu-run", "elf2uf2", "picotool", "gdb", "lldb"];

/// The status with which Rust's test harness fails.
pub const TEST_FAILURE: u8 = 101;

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
) -> Result<ExitCode> {
    // The runner that `init` sets knows less than this process does.
    let is_own = |runner: &Command| iter::once(runner.get_program()).chain(runner.get_args()).eq(BOOT_RUNNER);
    let elf = terminal::shortened(&image.path);
    let Some(mut runner) = runner.filter(|runner| !is_own(runner)) else {
        board.into_iter().for_each(warn_of_later_stage);
        let machine = board.and_then(|board| board.qemu.as_ref());
        let qemu = qemu::for_elf(&image.record.triple, &image.record.regions, machine, options)?;
        return emulate(qemu, elf, options, quiet);
    };
    runner.arg(elf).args(&options.arguments);
    runner.envs(image.manifest.parent().map(|folder| ("CARGO_MANIFEST_DIR", folder)));
    start(runner, &[elf], quiet).map(exit_code)
}

/// Boots an ELF on QEMU: once, or once for each test of an embedded-test suite.
fn emulate(mut qemu: Command, elf: &Path, options: &RunOptions, quiet: bool) -> Result<ExitCode> {
    qemu.arg(elf);
    if let Some(tests) = embedded_test::tests_of(elf)? {
        if !quiet {
            terminal::status("Running", elf.display());
        }
        return embedded_test::run(tests, elf, qemu, &options.arguments);
    }
    // QEMU would take a bare word for a disk image, which is never what the filter of `cargo test` means.
    let has_filter = options.arguments.first().is_some_and(|first| !first.as_encoded_bytes().starts_with(b"-"));
    if has_filter {
        terminal::warning(format_args!("{} runs whole, since only embedded-test can filter", elf.display()));
    } else {
        qemu.args(&options.arguments);
    }
    start(qemu, &[elf], quiet).map(exit_code)
}

/// Passes a child's status on. Death by a signal, or a code that does not fit, is a plain failure.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().and_then(|code| u8::try_from(code).ok());
    code.map_or(ExitCode::FAILURE, ExitCode::from)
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
    let mut child = spawn(&mut command)?;
    if let (Some(decoder), Some(output)) = (decoder, child.stdout.take())
        && let Err(error) = logs::show(&decoder, output, io::stdout().lock())
    {
        // Firmware seldom ends by itself, and nobody is listening any more.
        child.kill()?;
        terminal::unless_closed(Err(error))?;
    }
    Ok(child.wait()?)
}

fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().map_err(|error| {
        anyhow!(
            "cannot start {}: {error}\n\
             help: install it; the `runner` in .cargo/config.toml boots the firmware, or QEMU if there is none",
            command.get_program().display()
        )
    })
}

fn is_interactive(command: &Command) -> bool {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default();
    INTERACTIVE.iter().any(|tool| name.to_string_lossy().contains(tool))
}
