//! `cargo link init`: sets a package up, so that plain `cargo build` and `cargo run` use firmld.
//!
//! A package keeps its scripts unless a board is asked for, and a change to a board is proved first. Every change is
//! worked out before the first is written, and no file is removed.

mod build_script;
mod cargo_config;
mod convert;
mod document;
mod proof;

use std::fs;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use cargo_metadata::{Metadata, Package};
use clap::{Arg, ArgAction, ArgMatches};
use firmld_boards::StackPosition;
use toml_edit::Array;

use self::build_script::BuildScript;
use self::cargo_config::ConfigFile;
use self::convert::Converted;
use self::document::{Change, Document};
use self::proof::Proof;
use crate::config::{self, Config};
use crate::flags::CargoFlags;
use crate::options::{HEADING, LinkOptions, Table};
use crate::setup::{self, Setup};
use crate::target::{self, Architecture};
use crate::terminal;
use crate::wrapper::Linker;

/// The file that a `memory.x` is converted into.
const BOARD_FILE: &str = "board.toml";

/// The flags of Cargo's that say what a proof builds, and how.
const BUILD_FLAGS: &str = "bin bins example examples features all-features no-default-features release profile jobs \
                           locked offline frozen quiet color";

/// How to set a package up.
pub struct InitOptions {
    link: LinkOptions,
    /// Whether `memory.x` becomes a board file.
    convert: bool,
    /// The differences between the scripts and the board that the user has chosen.
    accepted: Vec<String>,
}

impl InitOptions {
    /// The flags.
    pub fn arguments() -> impl Iterator<Item = Arg> {
        let convert = Arg::new("convert").long("convert").action(ArgAction::SetTrue).conflicts_with("board");
        let accept = Arg::new("accept").long("accept").value_name("NAME").action(ArgAction::Append);
        let own = [
            convert.help("Make board.toml from memory.x, and link with that"),
            accept.help("Let the board differ from the scripts in this; `all` skips the comparison"),
        ];
        let cargo =
            CargoFlags::arguments(|name| is_build_flag(name) || matches!(name, "package" | "manifest-path" | "target"));
        LinkOptions::arguments().chain(own.map(|flag| flag.help_heading(HEADING))).chain(cargo)
    }

    /// For a package that has no scripts to compare a board with.
    pub fn of_new_package(link: LinkOptions) -> Self {
        Self { link, convert: false, accepted: vec![proof::EVERYTHING.to_owned()] }
    }

    /// Collects the flags that [`Self::arguments`] matched.
    pub fn from_matches(matches: &ArgMatches) -> Self {
        Self {
            link: LinkOptions::from_matches(matches),
            convert: matches.get_flag("convert"),
            accepted: matches.get_many("accept").into_iter().flatten().cloned().collect(),
        }
    }
}

fn is_build_flag(name: &str) -> bool {
    BUILD_FLAGS.split(' ').any(|flag| flag == name)
}

/// The package that is being set up, as it is.
struct Project<'a> {
    metadata: &'a Metadata,
    package: &'a Package,
    /// Cargo's configuration in the package's folder.
    config: Config,
    build_script: BuildScript,
    /// The options in its manifests.
    stored: LinkOptions,
}

/// What is to be written, and what the user is to be told.
#[derive(Default)]
struct Work {
    changes: Vec<Change>,
    warnings: Vec<String>,
}

/// Sets the selected package up.
pub fn init(InitOptions { link: mut given, convert, accepted }: InitOptions, flags: &CargoFlags) -> Result<()> {
    let metadata = config::metadata(flags)?;
    let project = Project::open(&metadata, flags)?;
    let folder = &project.config.folder;
    let mut work = Work::default();

    // A list's items are stored once, however often they are given.
    given.allow.retain(|check| !project.stored.allow.contains(check));
    if project.stored.link_arg.ends_with(&given.link_arg) {
        given.link_arg.clear();
    }
    let options = given.clone().over(project.stored.clone());
    let asked = flags.values("target").last();
    let converted = convert.then(|| project.convert_memory(asked, &options)).transpose()?.flatten();
    let setup = match &converted {
        Some(converted) => load_converted(converted, folder, options)?,
        None => Setup::load(options)?,
    };
    let target = project.target(asked, &setup)?;

    if given.board.is_some() || converted.is_some() {
        given.board = setup.board_file().map(|file| relative(&file, folder)).transpose()?.or(given.board);
    }
    given.stamp_file = given.stamp_file.map(|file| relative(&file, folder)).transpose()?;
    work.changes
        .extend(converted.iter().map(|converted| Change::new(folder.join(BOARD_FILE), converted.board.clone())));
    work.changes.push(manifest(project.package, given)?);
    project.configure(&target, &setup, flags, &mut work)?;

    let may_have_scripts = project.may_have_scripts(&target, &setup.options)?;
    if setup.board.is_none() && !may_have_scripts {
        work.warnings.push("nothing gives this package a linker script\nhelp: name its chip with `--board`".into());
    }
    let is_new_board = setup.board.is_some() && !project.links_with_board(&target)?;
    if is_new_board && may_have_scripts && !accepted.iter().any(|name| name == proof::EVERYTHING) {
        project.prove(&target, &setup, converted.as_ref(), &accepted, flags)?;
    }
    work.warnings.extend(converted.into_iter().flat_map(|converted| converted.warnings));
    work.warnings.extend(target::missing(&target, &project.config));
    work.finish()
}

impl<'a> Project<'a> {
    fn open(metadata: &'a Metadata, flags: &CargoFlags) -> Result<Self> {
        let package = setup::only_selected(metadata, flags)?;
        Ok(Self {
            metadata,
            package,
            config: Config::load_in(&package.manifest_path.as_std_path().with_file_name(""), flags)?,
            build_script: BuildScript::open(package)?,
            stored: setup::options_of(package, metadata, &LinkOptions::default())?,
        })
    }

    /// The board's target counts, unless the package has another one that its scripts may be tied to.
    fn target(&self, asked: Option<&str>, setup: &Setup) -> Result<String> {
        let target = match (asked, self.config.target(), setup.target()) {
            (Some(asked), ..) => asked.to_owned(),
            (_, Some(own), None) => own,
            (_, Some(own), _) if Architecture::of(&own).is_some() && self.is_on_scripts(&own)? => own,
            (.., Some(boards)) => self.config.target_for_board(boards),
            _ if setup.board.is_some() => bail!("the board has no `target`\nhelp: name one with `--target`"),
            _ => bail!(
                "this package has no target and no board\n\
                 help: name one with `--board` or `--target`; `cargo link boards WORD` searches the catalogue"
            ),
        };
        ensure!(Architecture::of(&target).is_some(), "{target} is not a bare-metal Cortex-M or RISC-V target");
        Ok(target)
    }

    fn is_on_scripts(&self, target: &str) -> Result<bool> {
        Ok(self.may_have_scripts(target, &self.stored)? && !self.links_with_board(target)?)
    }

    /// Whether anything passes arguments to the linker. Only a link can tell whether there is a script among them.
    fn may_have_scripts(&self, target: &str, options: &LinkOptions) -> Result<bool> {
        let passes =
            |flag: &String| flag.contains("link-arg") || flag.contains("link_arg") || flag.contains("link-script");
        Ok(self.build_script.is_users()
            || !options.link_arg.is_empty()
            || self.config.rustflags(target)?.iter().any(passes))
    }

    /// Whether plain Cargo uses a board already.
    fn links_with_board(&self, target: &str) -> Result<bool> {
        Ok(self.build_script.names_board()
            || self.config.rustflags(target)?.iter().any(|flag| flag.contains("--board")))
    }

    fn wants_guard(&self, target: &str, options: &LinkOptions) -> Result<bool> {
        let has_flag = self.config.rustflags(target)?.iter().any(|flag| flag.ends_with("--stack-guard"));
        Ok(has_flag || options.stack_guard.unwrap_or(cargo_config::linker(&self.config, target)? == Linker::FlipLink))
    }

    /// Turns the package's `memory.x` into a board's text, unless an earlier run has.
    fn convert_memory(&self, asked: Option<&str>, options: &LinkOptions) -> Result<Option<Converted>> {
        let (script, file) = (self.config.folder.join("memory.x"), self.config.folder.join(BOARD_FILE));
        if let Some(board) = &options.board {
            ensure!(options.folder.join(board) == file, "this package has a board already: {}", board.display());
            return Ok(None);
        }
        ensure!(
            script.exists(),
            "this package has no memory.x to make a board from\n\
             help: name one with `--board`; `cargo link boards WORD` searches the catalogue"
        );
        ensure!(
            file.symlink_metadata().is_err(),
            "{} is in the way of the board that memory.x would become\n\
             help: move it, or use it with `--board {BOARD_FILE}`",
            terminal::relative(&file)
        );
        let target = asked.map(str::to_owned).or(self.config.target());
        let target = target.context("memory.x does not say which target it is for\nhelp: name one with `--target`")?;
        convert::convert(&script, &target, self.wants_guard(&target, options)?).map(Some)
    }

    /// Works out the changes to Cargo's configuration and to the build script.
    fn configure(&self, target: &str, setup: &Setup, flags: &CargoFlags, work: &mut Work) -> Result<()> {
        // Cargo runs the linker in the workspace's root.
        let root = self.metadata.workspace_root.as_std_path();
        let arguments = setup.arguments(|file| relative(file, root))?;
        let files = setup.board_files().map(|file| relative(&file, self.build_script.folder()));
        work.changes.extend(self.build_script.edit(&arguments, &files.collect::<Result<Vec<_>>>()?)?);

        let mut file = ConfigFile::open(&self.config, target)?;
        file.set_target()?;
        file.remove_arguments(&arguments);
        file.set_linker(setup)?;
        file.set_runner(setup)?;
        work.changes.push(file.change());
        work.warnings.extend(cargo_config::linker(&self.config, target)?.warning());

        // The arguments apply in every folder of the workspace, and no other linker takes them.
        if !arguments.is_empty() && self.config.folder != root {
            let config = Config::load_in(root, flags)?;
            let mut file = ConfigFile::open(&config, target)?;
            if !config.has_target() && self.is_all_firmware(target) {
                file.set_target()?;
            }
            file.set_linker(&Setup::default())?;
            work.changes.push(file.change());
        }
        Ok(())
    }

    /// Whether every other executable of the workspace has a board for this target, so that none is for the host.
    fn is_all_firmware(&self, target: &str) -> bool {
        let is_firmware = |package: &Package| {
            let setup = setup::options_of(package, self.metadata, &LinkOptions::default()).and_then(Setup::load);
            package.id == self.package.id || setup.is_ok_and(|setup| setup.target() == Some(target))
        };
        let has_executable = |package: &&Package| package.targets.iter().any(|target| target.is_bin());
        self.metadata.workspace_packages().into_iter().filter(has_executable).all(is_firmware)
    }

    fn prove(
        &self,
        target: &str,
        setup: &Setup,
        converted: Option<&Converted>,
        accepted: &[String],
        flags: &CargoFlags,
    ) -> Result<()> {
        let mut flags = flags.only(is_build_flag);
        flags.add("package", &self.package.id.repr);
        flags.add("target", target);
        // What the catalogue says is no choice of the user's.
        let position = setup.board.as_ref().and_then(|board| {
            board.stack.position.as_ref().filter(|position| board.sources[position.origin.file].path.is_some())
        });
        let proof = Proof {
            metadata: self.metadata,
            package: self.package,
            config: &self.config,
            flags,
            accepted,
            wants_guard: self.wants_guard(target, &setup.options)?
                || position.is_some_and(|position| **position == StackPosition::Bottom),
            is_board_in_use: self.stored.board.is_some(),
        };
        let Some(converted) = converted else { return proof.run(setup.options.clone()) };
        let scratch = tempfile::tempdir()?;
        fs::write(scratch.path().join(BOARD_FILE), &converted.board)?;
        proof.run(LinkOptions { folder: scratch.path().to_owned(), ..setup.options.clone() }).map_err(|error| {
            let help = format!("to go on from this board, save it and pass `--board {BOARD_FILE}`");
            anyhow!("{error:#}\nhelp: {help}:\n\n{}", converted.board.trim_end())
        })
    }
}

impl Work {
    fn finish(self) -> Result<()> {
        let mut changes = self.changes.iter().filter(|change| change.is_needed()).peekable();
        if changes.peek().is_none() {
            terminal::status("Unchanged", "the package is set up already");
        }
        changes.try_for_each(Change::write)?;
        self.warnings.iter().for_each(terminal::warning);
        Ok(())
    }
}

/// The set-up with a board file that has yet to be written.
fn load_converted(converted: &Converted, folder: &Path, options: LinkOptions) -> Result<Setup> {
    let mut board = firmld_boards::load(BOARD_FILE, |_| Ok(converted.board.clone().into()))
        .map_err(|mistake| anyhow!("memory.x does not make a valid board: {}", mistake.message))?;
    if let Some(partition) = &options.partition {
        board = board.with_partition(partition)?;
    }
    let options = LinkOptions { board: Some(BOARD_FILE.into()), folder: folder.to_owned(), ..options };
    Ok(Setup { options, board: Some(board), ..Setup::default() })
}

/// Adds the options to `[package.metadata.link]`.
fn manifest(package: &Package, given: LinkOptions) -> Result<Change> {
    const TABLE: &[&str] = &["package", "metadata", "link"];
    let path = package.manifest_path.as_std_path();
    let own = LinkOptions::from_manifest(path, Table::Package)?;
    let mut manifest = Document::open(path)?;
    let [board, stamp_file] = [given.board, given.stamp_file].map(|path| Some(path?.display().to_string()));
    for (key, value) in [("board", board), ("partition", given.partition), ("stamp-file", stamp_file)] {
        if let Some(value) = value {
            manifest.set(TABLE, key, value)?;
        }
    }
    for (key, switch) in [("stack-guard", given.stack_guard), ("optimize-size", given.optimize_size)] {
        if let Some(switch) = switch {
            manifest.set(TABLE, key, switch)?;
        }
    }
    for (key, old, new) in [
        ("size-without", own.size_without, given.size_without),
        ("allow", own.allow, given.allow),
        ("link-arg", own.link_arg, given.link_arg),
    ] {
        match manifest.array(TABLE, key) {
            Some(array) => array.extend(new),
            None if new.is_empty() => {}
            None => manifest.set(TABLE, key, Array::from_iter([old, new].concat()))?,
        }
    }
    Ok(manifest.change())
}

/// The way from a folder to a file, with the separator that every system accepts.
fn relative(file: &Path, from: &Path) -> Result<PathBuf> {
    let file = path::absolute(file)?;
    let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else { bail!("{} is no file", file.display()) };
    let file = folder.canonicalize()?.join(name);
    let path = pathdiff::diff_paths(&file, from.canonicalize()?).unwrap_or(file);
    let path = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    // A bare word would be looked up in the catalogue first.
    Ok(if path.ends_with(".toml") || path.contains('/') { path } else { format!("./{path}") }.into())
}
