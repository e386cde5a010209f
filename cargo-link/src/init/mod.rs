//! `cargo link init`: sets a package up, so that plain `cargo build` and `cargo run` use firmld.
//!
//! Every change is worked out before the first is written, and no file is removed.

mod cargo_config;
mod convert;
mod document;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::{Metadata, Package};
use toml_edit::Array;

use self::document::{Change, Document};
use crate::config::{self, Config};
use crate::flags::CargoFlags;
use crate::options::{LinkOptions, Table};
use crate::setup::{self, Setup};
use crate::target::{self, Architecture};
use crate::terminal;

/// The file that a `memory.x` is converted into.
const BOARD_FILE: &str = "board.toml";

/// What is to be written, and what the user is to be told.
#[derive(Default)]
struct Work {
    changes: Vec<Change>,
    warnings: Vec<String>,
}

/// Sets the selected package up.
pub fn init(mut given: LinkOptions, flags: &CargoFlags) -> Result<()> {
    let metadata = config::metadata(flags)?;
    let package = setup::only_selected(&metadata, flags)?;
    let folder = package.manifest_path.as_std_path().with_file_name("");
    let config = Config::load_in(&folder, flags)?;
    let mut work = Work::default();

    // A list's items are stored once, however often they are given.
    let stored = setup::options_of(package, &metadata, &LinkOptions::default())?;
    given.allow.retain(|check| !stored.allow.contains(check));
    if stored.link_arg.ends_with(&given.link_arg) {
        given.link_arg.clear();
    }
    let options = given.clone().over(stored);
    let asked = flags.values("target").last().map(str::to_owned);
    let setup = match options.board {
        Some(_) => Setup::load(options)?,
        None => convert_memory(&folder, asked.clone().or(config.target()?), options, &mut work)?,
    };
    let target = match (asked, setup.target()) {
        (Some(target), _) => target,
        (None, Some(target)) => config.target_for_board(target)?,
        (None, None) => config.target()?.context("the board has no `target`\nhelp: name one with `--target`")?,
    };
    ensure!(Architecture::of(&target).is_some(), "{target} is not a bare-metal Cortex-M or RISC-V target");

    if given.board.is_some() || !work.changes.is_empty() {
        given.board = setup.board_file().map(|file| relative(&file, &folder)).transpose()?.or(given.board);
    }
    work.changes.push(manifest(package, given)?);
    work.changes.push(cargo_config::edit(&folder, &config, &target, &setup, &arguments(&setup, &metadata)?)?);
    watch_board(package, &folder, &setup, &mut work)?;
    work.warnings.extend(target::missing(&target, &config));
    work.finish()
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

/// Turns the package's `memory.x` into a board file that has yet to be written.
fn convert_memory(folder: &Path, target: Option<String>, options: LinkOptions, work: &mut Work) -> Result<Setup> {
    let (script, file) = (folder.join("memory.x"), folder.join(BOARD_FILE));
    ensure!(
        script.exists(),
        "this package has no board, and no memory.x to make one from\n\
         help: name one with `--board`; `cargo link boards WORD` searches the catalogue"
    );
    ensure!(
        file.symlink_metadata().is_err(),
        "{} is in the way of the board that memory.x would become\n\
         help: move it, or use it with `--board {BOARD_FILE}`",
        terminal::relative(&file)
    );
    let target = target.context("memory.x does not say which target it is for\nhelp: name one with `--target`")?;
    let converted = convert::convert(&script, &target)?;
    let mut board = firmld_boards::load(BOARD_FILE, |_| Ok(converted.board.clone().into()))
        .map_err(|mistake| anyhow::anyhow!("memory.x does not make a valid board: {}", mistake.message))?;
    if let Some(partition) = &options.partition {
        board = board.with_partition(partition)?;
    }
    work.warnings.extend(converted.warnings);
    work.changes.push(Change::new(file, converted.board));
    let options = LinkOptions { board: Some(BOARD_FILE.into()), folder: folder.to_owned(), ..options };
    Ok(Setup { options, board: Some(board) })
}

/// Adds the options to `[package.metadata.link]`.
fn manifest(package: &Package, given: LinkOptions) -> Result<Change> {
    const TABLE: &[&str] = &["package", "metadata", "link"];
    let path = package.manifest_path.as_std_path();
    let own = LinkOptions::from_manifest(path, Table::Package)?;
    let mut manifest = Document::open(path)?;
    for (key, value) in [("board", given.board.map(|path| path.display().to_string())), ("partition", given.partition)]
    {
        if let Some(value) = value {
            manifest.set(TABLE, key, value)?;
        }
    }
    for (key, switch) in [("stack-guard", given.stack_guard), ("optimize-size", given.optimize_size)] {
        if let Some(switch) = switch {
            manifest.set(TABLE, key, switch)?;
        }
    }
    for (key, old, new) in [("allow", own.allow, given.allow), ("link-arg", own.link_arg, given.link_arg)] {
        match manifest.array(TABLE, key) {
            Some(array) => array.extend(new),
            None if new.is_empty() => {}
            None => manifest.set(TABLE, key, Array::from_iter([old, new].concat()))?,
        }
    }
    Ok(manifest.change())
}

/// firmld's arguments in a form that can be committed. Cargo runs the linker in the workspace's root.
fn arguments(setup: &Setup, metadata: &Metadata) -> Result<Vec<String>> {
    setup.arguments(|file| relative(file, metadata.workspace_root.as_std_path()))
}

/// The way from a folder to a file, with the separator that every system accepts.
fn relative(file: &Path, from: &Path) -> Result<PathBuf> {
    let file = std::path::absolute(file)?;
    let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else { bail!("{} is no file", file.display()) };
    let file = folder.canonicalize()?.join(name);
    let path = pathdiff::diff_paths(&file, from.canonicalize()?).unwrap_or(file);
    let path = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    // A bare word would be looked up in the catalogue first.
    Ok(if path.ends_with(".toml") || path.contains('/') { path } else { format!("./{path}") }.into())
}

/// Cargo does not know what the linker reads, so only a build script makes it notice an edit to the board.
fn watch_board(package: &Package, folder: &Path, setup: &Setup, work: &mut Work) -> Result<()> {
    let files = setup.board_files().map(|file| relative(&file, folder)).collect::<Result<Vec<_>>>()?;
    let lines = |files: &[PathBuf]| -> String {
        let line = |file: &PathBuf| format!("    println!(\"cargo:rerun-if-changed={{}}\", {file:?});\n");
        files.iter().map(line).collect()
    };
    let script = package.targets.iter().find(|target| target.is_custom_build());
    let path = script.map_or_else(|| folder.join("build.rs"), |target| target.src_path.clone().into());
    if path.symlink_metadata().is_ok() {
        let text = String::from_utf8_lossy(&fs::read(&path)?).into_owned();
        let unwatched: Vec<_> = files.into_iter().filter(|file| !text.contains(&*file.to_string_lossy())).collect();
        if !unwatched.is_empty() {
            work.warnings.push(format!(
                "`cargo link` notices an edit to the board, and plain `cargo build` may not\n\
                 help: add this to `main` in {}:\n{}",
                terminal::relative(&path),
                lines(&unwatched).trim_end()
            ));
        }
    } else if !files.is_empty() {
        let purpose = "//! Makes plain `cargo build` link again after an edit to the board.";
        work.changes.push(Change::new(path, format!("{purpose}\n\nfn main() {{\n{}}}\n", lines(&files))));
    }
    Ok(())
}
