//! The commands that build: from the flags to the tables, and then to an image, a boot, the tests or a report.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use cargo_metadata::Metadata;
use firmld_analysis::stack::Summary;
use firmld_front::inspect::{Inspection, Subject};

use crate::build::{self, Build, Executable};
use crate::cli::BuildOptions;
use crate::config::{self, Config};
use crate::flags::CargoFlags;
use crate::measure::base::{Checkout, Side};
use crate::product::{self, Product};
use crate::run::{self, RunOptions, exit_code};
use crate::setup::Setups;
use crate::test::TestOptions;
use crate::{measure, regions, stable, target, terminal};

/// Builds, and does what the subcommand asks.
pub fn command(options: &BuildOptions, flags: &CargoFlags, config: &Config) -> Result<ExitCode> {
    if let Some(inspection) = &options.inspect
        && let Some(file) = inspection.file()
    {
        return inspection.run(Subject::open(file)?).map(|()| ExitCode::SUCCESS);
    }
    let metadata = config::metadata(flags)?;
    let checkout = options.base.as_deref().map(|revision| Checkout::new(revision, &metadata)).transpose()?;
    let firmware = Firmware::build(options, flags, config, &metadata)?;
    let Firmware { build, setups, .. } = &firmware;
    let stacks = if options.inspect.is_some() { Vec::new() } else { measure::need::of_build(build, setups)? };
    // Standard output belongs to the firmware's logs or to Cargo's JSON when there are any.
    match options.run {
        _ if options.inspect.is_some() || options.test.is_some() => firmware.show(&stacks, &mut std::io::sink())?,
        None if !flags.wants_json() => firmware.show(&stacks, &mut anstream::stdout())?,
        Some(_) if flags.has("quiet") => firmware.show(&stacks, &mut std::io::sink())?,
        _ => firmware.show(&stacks, &mut anstream::stderr())?,
    }
    if let Some(inspection) = &options.inspect
        && (build.status.success() && !build.images.is_empty() || !build.failures.is_empty())
    {
        match checkout {
            Some(checkout) => firmware.compare(inspection, &checkout, &checkout.flags(flags, &metadata)?)?,
            None => inspection.run(measure::only_subject(build, setups)?)?,
        }
        return Ok(exit_code(build.status));
    }
    if !build.status.success() {
        firmware.explain_failure();
        return Ok(exit_code(build.status));
    }
    if let Some(test) = &options.test {
        return test.run_all(&build.images, |suite| firmware.boot(suite, &test.run));
    }
    ensure!(
        !build.images.is_empty(),
        "this build makes no Cortex-M or RISC-V executable\n\
         help: select a binary or an example, and name a board with `--board` or a bare-metal target with `--target`"
    );
    measure::budget::enforce(build, setups, &stacks, &options.same_build)?;
    firmware.deliver()
}

/// A finished build, and how it was made.
struct Firmware<'a> {
    options: &'a BuildOptions,
    config: &'a Config,
    /// The user's flags, and those that follow from the boards and the subcommand.
    flags: CargoFlags,
    setups: Setups<'a>,
    build: Build,
}

impl<'a> Firmware<'a> {
    fn build(
        options: &'a BuildOptions,
        flags: &CargoFlags,
        config: &'a Config,
        metadata: &'a Metadata,
    ) -> Result<Self> {
        let (mut link, mut flags) = (options.link.clone(), flags.clone());
        link.link_arg
            .extend(options.stable_from.as_deref().map(|old| stable::link_argument(old, metadata)).transpose()?);
        let mut setups = Setups::load(metadata, &flags, &link)?;
        options.signing.iter().try_for_each(|signing| signing.apply(&mut setups))?;
        options.image.iter().try_for_each(|image| image.spare_boards(&setups))?;
        if !flags.has("target")
            && let Some(target) = setups.target(config)?
        {
            flags.add("target", &target);
        }
        let runs_one = options.run.is_some() && !product::is_asked_for(&flags, &setups, &options.merge);
        if runs_one || options.inspect.is_some() && options.base.is_none() {
            run::select_default_binary(metadata, &mut flags);
        }
        if options.test.is_some() {
            TestOptions::select(&mut flags)?;
        }
        let build = build::build(&flags, config, metadata, &setups)?;
        Ok(Self { options, config, flags, setups, build })
    }

    /// Builds an earlier revision with these flags, and shows what has changed since.
    fn compare(&self, inspection: &Inspection, checkout: &Checkout, flags: &CargoFlags) -> Result<()> {
        let old = checkout.within(|| {
            let (config, metadata) = (Config::load(flags)?, config::metadata(flags)?);
            let old = Firmware::build(self.options, flags, &config, &metadata)?;
            Side::of(&old.build, &old.setups)
        });
        let old = old.context("cannot build the base revision")?;
        inspection.compare(old.paired_with(Side::of(&self.build, &self.setups)?))
    }

    fn explain_failure(&self) {
        // Only a failure tells: a project may build its own `core`.
        self.flags.values("target").filter_map(|triple| target::missing(triple, self.config)).for_each(terminal::error);
        if !self.flags.has("target") && !self.config.has_target() {
            terminal::warning(
                "this build was for the host, since nothing names a board or a target\n\
                 help: pass `--board` or `--target`, or set `board` under `[package.metadata.link]`",
            );
        }
    }

    /// Writes the flat images, and boots the build.
    fn deliver(&self) -> Result<ExitCode> {
        let (Self { options, flags, setups, build, .. }, quiet) = (self, self.flags.has("quiet"));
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
        match (&options.run, &product) {
            (None, _) => Ok(ExitCode::SUCCESS),
            (Some(run), Some(product)) => run::product::run(product, run, one_file.is_some(), quiet).map(exit_code),
            (Some(run), None) => self.boot(run::only_image(&build.images)?, run),
        }
    }

    fn boot(&self, image: &Executable, run: &RunOptions) -> Result<ExitCode> {
        let board = self.setups.of(&image.manifest).and_then(|setup| setup.board.as_ref());
        let emulator = board.and_then(|board| board.qemu.as_ref());
        // A machine that the command line chooses, by name or through a board, overrides the project's runner.
        let overridden = run.machine.is_some() || (emulator.is_some() && self.options.link.board.is_some());
        let runner = self.config.runner(&image.record.triple)?.filter(|_| !overridden);
        run::run(image, runner, board, run, self.flags.has("quiet"))
    }

    /// Prints the linker's warnings, which rustc hides, and a table for each link.
    fn show(&self, stacks: &[Result<Summary, String>], out: &mut impl Write) -> Result<()> {
        let Build { images, failures, .. } = &self.build;
        let linked = images.iter().map(|image| (terminal::relative(&image.path), &image.record));
        let failed = failures.iter().map(|link| (format!("{} (not linked)", link.unit.name), &link.record));
        for (index, (title, record)) in linked.chain(failed).enumerate() {
            let stack = stacks.get(index).and_then(|stack| stack.as_ref().ok());
            for warning in &record.warnings {
                anstream::eprintln!("{}", warning.trim_end());
            }
            if let Some(stack) = stack {
                measure::need::warn(stack, &measure::commands(&self.options.same_build, &self.build, &images[index]));
            }
            let update = record.update.map(stable::describe).unwrap_or_default();
            let table = regions::render(&title, &record.regions, stack) + &update;
            terminal::unless_closed(out.write_all(table.as_bytes()))?;
        }
        Ok(())
    }
}
