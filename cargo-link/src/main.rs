//! `cargo link`: builds a package with firmld and shows how full its memory is.

mod boards;
mod build;
mod cli;
mod config;
mod flags;
mod image;
mod init;
mod inspect;
mod options;
mod product;
mod record;
mod regions;
mod run;
mod script;
mod setup;
mod signing;
mod stable;
mod table;
mod target;
mod terminal;
mod wrapper;

use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Result, ensure};
use firmld_analysis::stack::Summary;

use crate::build::Build;
use crate::cli::{Action, BuildOptions};
use crate::config::Config;
use crate::flags::CargoFlags;
use crate::inspect::Subject;
use crate::product::Product;
use crate::record::Settings;
use crate::setup::Setups;

fn main() -> ExitCode {
    dispatch(env::args_os().skip(1).collect()).unwrap_or_else(|error| {
        terminal::error(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

/// Cargo starts this program in two roles: as its subcommand, and as the wrapper of rustc.
fn dispatch(arguments: Vec<OsString>) -> Result<ExitCode> {
    if arguments.first().is_some_and(|first| first == "link") {
        subcommand(&arguments[1..])
    } else if let Some(settings) = Settings::from_environment()? {
        wrapper::compile(&settings, &arguments).map(exit_code)
    } else {
        subcommand(&arguments)
    }
}

fn subcommand(arguments: &[OsString]) -> Result<ExitCode> {
    let (action, flags) = cli::parse(arguments)?;
    let config = Config::load(&flags)?;
    config.color(&flags).write_global();
    match action {
        Action::Build(options) => return build_firmware(&options, flags, &config),
        Action::Boot(elf, options) => return run::boot(&elf, &options, flags).map(exit_code),
        Action::Boards { word, json } => boards::list(&word, json)?,
        Action::Init(options) => init::init(*options, &flags)?,
        Action::Script(options) => options.print(&flags)?,
        Action::Schema => terminal::print(firmld_boards::SCHEMA)?,
        Action::Completions(shell) => terminal::print(cli::completions(shell))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn build_firmware(options: &BuildOptions, mut flags: CargoFlags, config: &Config) -> Result<ExitCode> {
    if let Some(inspection) = &options.inspect
        && let Some(file) = inspection.file()
    {
        return inspection.run(&Subject::open(file)?, None).map(|()| ExitCode::SUCCESS);
    }
    let metadata = config::metadata(&flags)?;
    let mut link = options.link.clone();
    link.link_arg.extend(options.stable_from.as_deref().map(|old| stable::link_argument(old, &metadata)).transpose()?);
    let mut setups = Setups::load(&metadata, &flags, &link)?;
    options.signing.iter().try_for_each(|signing| signing.apply(&mut setups))?;
    options.image.iter().try_for_each(|image| image.spare_boards(&setups))?;
    if !flags.has("target")
        && let Some(target) = setups.target(config)?
    {
        flags.add("target", &target);
    }
    if options.run.is_some() && !product::is_asked_for(&flags, &setups, &options.merge) || options.inspect.is_some() {
        run::select_default_binary(&metadata, &mut flags);
    }
    let (build, quiet) = (build::build(&flags, config, &metadata, &setups)?, flags.has("quiet"));
    let stacks = if options.inspect.is_some() { Vec::new() } else { inspect::need::of_build(&build, &setups)? };
    // Standard output belongs to the firmware's logs or to Cargo's JSON when there are any.
    match options.run {
        _ if options.inspect.is_some() => show(&build, &stacks, &mut std::io::sink())?,
        None if !flags.wants_json() => show(&build, &stacks, &mut anstream::stdout())?,
        Some(_) if quiet => show(&build, &stacks, &mut std::io::sink())?,
        _ => show(&build, &stacks, &mut anstream::stderr())?,
    }
    if let Some(inspection) = &options.inspect
        && (build.status.success() && !build.images.is_empty() || !build.failures.is_empty())
    {
        let setup = build.images.first().and_then(|image| setups.of(&image.manifest));
        return inspection.run(&Subject::of_build(&build)?, setup).map(|()| exit_code(build.status));
    }
    if !build.status.success() {
        // Only a failure tells: a project may build its own `core`.
        flags.values("target").filter_map(|triple| target::missing(triple, config)).for_each(terminal::error);
        if !flags.has("target") && !config.has_target() {
            terminal::warning(
                "this build was for the host, since nothing names a board or a target\n\
                 help: pass `--board` or `--target`, or set `board` under `[package.metadata.link]`",
            );
        }
        return Ok(exit_code(build.status));
    }
    ensure!(
        !build.images.is_empty(),
        "this build makes no Cortex-M or RISC-V executable\n\
         help: select a binary or an example, and name a board with `--board` or a bare-metal target with `--target`"
    );
    inspect::budget::enforce(&build, &setups, &stacks)?;
    deliver(options, &build, &flags, &setups, config)
}

/// Writes the flat images of a finished build, and boots it.
fn deliver(
    options: &BuildOptions,
    build: &Build,
    flags: &CargoFlags,
    setups: &Setups,
    config: &Config,
) -> Result<ExitCode> {
    let quiet = flags.has("quiet");
    let one_file = options.image.as_ref().and_then(|image| Some((image.output.as_deref()?, image.format)));
    let product = match one_file.is_some() || options.run.is_some() {
        true => Product::of(&build.images, flags, setups, &options.merge)?,
        false => None,
    };
    if let (Some(product), Some((path, format))) = (&product, one_file) {
        product.write(path, format, quiet)?;
    } else if let Some(image) = &options.image {
        image.write(&build.images, setups, quiet)?;
    }
    let Some(run) = &options.run else { return Ok(ExitCode::SUCCESS) };
    if let Some(product) = &product {
        return run::product::run(product, run, one_file.is_some(), quiet).map(exit_code);
    }
    let image = run::only_image(&build.images)?;
    let board = setups.of(&image.manifest).and_then(|setup| setup.board.as_ref());
    let emulator = board.and_then(|board| board.qemu.as_ref());
    // A machine that the command line chooses, by name or through a board, overrides the project's runner.
    let overridden = run.machine.is_some() || (emulator.is_some() && options.link.board.is_some());
    let runner = config.runner(&image.record.triple)?.filter(|_| !overridden);
    run::run(image, runner, board, run, quiet).map(exit_code)
}

/// Prints the linker's warnings, which rustc hides, and a table for each link.
fn show(build: &Build, stacks: &[Result<Summary, String>], out: &mut impl Write) -> Result<()> {
    let linked = build.images.iter().map(|image| (terminal::relative(&image.path), &image.record));
    let failed = build.failures.iter().map(|link| (format!("{} (not linked)", link.unit.name), &link.record));
    for (index, (title, record)) in linked.chain(failed).enumerate() {
        let stack = stacks.get(index).and_then(|stack| stack.as_ref().ok());
        for warning in &record.warnings {
            anstream::eprintln!("{}", warning.trim_end());
        }
        stack.into_iter().for_each(inspect::need::warn);
        let update = record.update.map(stable::describe).unwrap_or_default();
        terminal::unless_closed(out.write_all((regions::render(&title, &record.regions, stack) + &update).as_bytes()))?;
    }
    Ok(())
}

/// Passes a child's status on. Death by a signal, or a code that does not fit, is a plain failure.
fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().and_then(|code| u8::try_from(code).ok());
    code.map_or(ExitCode::FAILURE, ExitCode::from)
}
