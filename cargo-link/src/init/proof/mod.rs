//! Proves a change from scripts to a board: links the package both ways, and compares the images.
//!
//! Both links are firmld's and take the same objects, so whatever differs comes from the scripts and the board.

mod differences;
mod image;
mod start_up;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::{Metadata, Package};

use self::differences::Difference;
use self::image::Image;
use crate::build::{self, Build};
use crate::config::Config;
use crate::flags::CargoFlags;
use crate::options::LinkOptions;
use crate::setup::{Setup, Setups};
use crate::terminal;

/// The name under which `--accept` takes every difference.
pub const EVERYTHING: &str = "all";

/// What a proof needs to know.
pub struct Proof<'a> {
    /// The workspace.
    pub metadata: &'a Metadata,
    /// The package.
    pub package: &'a Package,
    /// The configuration in its folder.
    pub config: &'a Config,
    /// The flags that build it there.
    pub flags: CargoFlags,
    /// The names of the differences that the user has chosen.
    pub accepted: &'a [String],
    /// Whether the user has chosen a stack below the statics.
    pub wants_guard: bool,
    /// Whether `cargo link` already uses the board, so that the scripts may have stopped working long ago.
    pub is_board_in_use: bool,
}

impl Proof<'_> {
    /// Fails unless the board that the options name gives the images that the scripts give.
    pub fn run(&self, options: LinkOptions) -> Result<()> {
        // Cargo makes or updates the lock file, and a refusal is to leave nothing behind.
        let lock_file = self.metadata.workspace_root.join("Cargo.lock");
        let before = fs::read(&lock_file);
        let outcome = self.compare(options);
        match before {
            Ok(bytes) if outcome.is_err() && fs::read(&lock_file)? != bytes => fs::write(&lock_file, bytes)?,
            Err(error) if outcome.is_err() && error.kind() == io::ErrorKind::NotFound && lock_file.exists() => {
                fs::remove_file(&lock_file)?;
            }
            _ => {}
        }
        outcome
    }

    fn compare(&self, options: LinkOptions) -> Result<()> {
        // Not every script can be given a guard, and the comparison allows for one.
        let stack_guard = options.stack_guard.filter(|&wanted| !wanted);
        let own =
            self.link("its scripts", LinkOptions { board: None, partition: None, stack_guard, ..options.clone() })?;
        ensure!(
            own.is_some() || self.is_board_in_use,
            "the package does not build as it is, so the board cannot be compared with its scripts\n\
             help: pass the flags that it needs, such as `--release`; or skip the comparison with `--accept {EVERYTHING}`"
        );
        if let Some(own) = &own {
            ensure!(
                !own.is_empty(),
                "this build makes no executable to compare\nhelp: select some, as with `--examples` or `--features`"
            );
            if own.iter().all(|(_, image)| image.report.scripts.is_empty()) {
                return Ok(());
            }
        }
        let with_board = self.link("the board", options)?.context(
            "the package does not link with the board\nhelp: without a board, `cargo link init` keeps the scripts",
        )?;
        let Some(own) = own else {
            terminal::warning("the package links only with its board, so nothing was compared");
            return Ok(());
        };
        ensure!(own.iter().map(|own| &own.0).eq(with_board.iter().map(|other| &other.0)), "the two builds differ");

        let (mut refused, mut names) = (String::new(), BTreeSet::new());
        for ((path, own), (_, with_board)) in own.iter().zip(&with_board) {
            let file = path.file_name().unwrap_or_default().display();
            for Difference { name, text } in differences::between(own, with_board, self.wants_guard) {
                if self.accepted.contains(&name) {
                    terminal::status("Accepted", format_args!("{file}: `{name}` {text}"));
                } else {
                    refused += &format!("  {file}: `{name}` {text}\n");
                    names.insert(format!("--accept {name}"));
                }
            }
        }
        if !refused.is_empty() {
            bail!(
                "the board does not give the image that the scripts give\n{refused}\
                 help: say the same in a board file, or choose the board's way with `{}`",
                Vec::from_iter(names).join(" ")
            );
        }
        terminal::status("Proved", "that the board changes nothing but what you chose");
        Ok(())
    }

    /// Builds the package and takes its executables away, so that nobody flashes one that was refused.
    fn link(&self, way: &str, options: LinkOptions) -> Result<Option<Vec<(PathBuf, Image)>>> {
        terminal::status("Linking", format_args!("{} with {way}", self.package.name));
        let setups = Setups(vec![(self.package, Setup::load(options)?)]);
        let Build { status, images, .. } = build::build(&self.flags, self.config, self.metadata, &setups)?;
        let mut read = Vec::new();
        for executable in images {
            executable.record.warnings.iter().for_each(|warning| anstream::eprintln!("{}", warning.trim_end()));
            let image = Image::read(&executable);
            fs::remove_file(&executable.path)?;
            let image = image.with_context(|| format!("cannot compare {}", terminal::relative(&executable.path)))?;
            read.push((executable.path, image));
        }
        Ok(status.success().then_some(read))
    }
}
