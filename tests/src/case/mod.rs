//! A link and its expected result, in one TOML file. `docs/testing.md` gives the format.

mod files;

use crate::arch::Arch;
use crate::folder::Folder;
use crate::image::{Image, require_none};
use crate::linker::{Dialect, OPTIMIZE_SIZE};
use crate::process::{Outcome, words};
use anyhow::{Context, Result, ensure};
use files::File;
use indexmap::IndexMap;
use serde::Deserialize;
use std::process::Command;

const OUTPUT: &str = "out.elf";

/// A parsed case.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    about: String,
    arch: Arch,
    args: String,
    files: IndexMap<String, File>,
    oracle: Option<Dialects>,
    dialect: Option<Dialects>,
    #[serde(default)]
    ignore: Vec<String>,
    #[serde(default)]
    boots: bool,
    prints: Option<String>,
    error: Option<Vec<String>>,
    diagnosed: Option<Vec<String>>,
    #[serde(default)]
    silent: bool,
    #[serde(default)]
    stdout: Vec<String>,
    #[serde(default)]
    symbols: IndexMap<String, u64>,
    #[serde(default)]
    absent: Vec<String>,
    #[serde(default)]
    bytes: IndexMap<String, String>,
    #[serde(default)]
    writes: IndexMap<String, Vec<String>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Dialects {
    Gnu,
    Lld,
    Both,
}

impl Case {
    /// Parses the text of a case.
    pub fn parse(text: &str) -> Result<Self> {
        let case: Self = toml::from_str(text)?;
        let expects_something = case.expects_image()
            || case.error.is_some()
            || case.silent
            || case.diagnosed.is_some()
            || !case.stdout.is_empty()
            || !case.writes.is_empty();
        ensure!(expects_something, "the case expects nothing");
        ensure!(case.error.is_none() || !case.expects_image(), "a failed link has no image to check");
        ensure!(case.oracle.is_none() || case.dialect.is_none(), "`oracle` already names the dialect");
        Ok(case)
    }

    fn expects_image(&self) -> bool {
        self.oracle.is_some()
            || self.boots
            || self.prints.is_some()
            || !(self.symbols.is_empty() && self.absent.is_empty() && self.bytes.is_empty())
    }

    /// Links with firmld in each of the case's dialects and checks every expectation.
    pub fn check(&self) -> Result<()> {
        let inputs = self.make_inputs()?;
        let dialects: &[_] = match self.oracle.or(self.dialect).unwrap_or(Dialects::Both) {
            Dialects::Gnu => &[Dialect::Gnu],
            Dialects::Lld => &[Dialect::Lld],
            Dialects::Both => &[Dialect::Gnu, Dialect::Lld],
        };
        dialects.iter().try_for_each(|&dialect| {
            let result = self.check_dialect(dialect, &inputs);
            result.with_context(|| format!("{}\n[{dialect}]", self.about))
        })
    }

    /// The image that an incumbent makes of the case.
    pub fn oracle_image(&self, dialect: Dialect) -> Result<Image> {
        self.link_with_oracle(dialect, &self.make_inputs()?)
    }

    fn make_inputs(&self) -> Result<Folder> {
        let inputs = Folder::new()?;
        for (name, file) in &self.files {
            file.make(name, self.arch, &inputs).with_context(|| format!("making {name}"))?;
        }
        Ok(inputs)
    }

    /// Links in a copy of the inputs, so that no linker sees what another wrote.
    fn link(&self, linker: impl Fn() -> Command, options: &[&str], inputs: &Folder) -> Result<(Folder, Outcome)> {
        let folder = inputs.duplicate()?;
        for (name, file) in &self.files {
            if let Some(args) = file.link_arguments() {
                let outcome = folder.run(linker().args(words(args)?).args(["-o", name]))?;
                outcome.success().with_context(|| format!("linking {name}"))?;
            }
        }
        let outcome = folder.run(linker().args(words(&self.args)?).args(options).args(["-o", OUTPUT]))?;
        Ok((folder, outcome))
    }

    fn link_with_oracle(&self, dialect: Dialect, inputs: &Folder) -> Result<Image> {
        let (folder, outcome) = self.link(|| dialect.oracle(self.arch), &[], inputs)?;
        outcome.success().context("the oracle failed")?;
        Image::read(&folder.join(OUTPUT))
    }

    fn check_dialect(&self, dialect: Dialect, inputs: &Folder) -> Result<()> {
        let (folder, outcome) = self.link(|| dialect.firmld(self.arch), &[], inputs)?;
        self.check_outcome(&outcome, &folder)?;
        if !self.expects_image() {
            return Ok(());
        }
        let image = Image::read(&folder.join(OUTPUT))?;
        self.check_stated_facts(&image)?;
        if self.oracle.is_some() {
            let wanted = self.link_with_oracle(dialect, inputs)?;
            require_none(&image.differences(&wanted, &self.ignored_facts()?))?;
        }
        if self.boots || self.prints.is_some() {
            self.boot(&folder)?;
            self.boot_optimized(dialect, inputs).context(OPTIMIZE_SIZE)?;
        }
        Ok(())
    }

    fn boot_optimized(&self, dialect: Dialect, inputs: &Folder) -> Result<()> {
        let (folder, outcome) = self.link(|| dialect.firmld(self.arch), &[OPTIMIZE_SIZE], inputs)?;
        outcome.success()?;
        self.boot(&folder)
    }

    fn boot(&self, folder: &Folder) -> Result<()> {
        let printed = self.arch.board().boot(&folder.join(OUTPUT)).context("booting")?.text();
        if let Some(wanted) = &self.prints {
            ensure!(printed == *wanted, "the firmware prints {printed:?}, not {wanted:?}");
        }
        Ok(())
    }

    fn check_outcome(&self, outcome: &Outcome, folder: &Folder) -> Result<()> {
        let status_fits = match outcome.status.code() {
            Some(0) => self.error.is_none(),
            Some(1) => self.error.is_some() || self.diagnosed.is_some(),
            _ => false,
        };
        ensure!(status_fits, "the link gave {outcome}");
        match (outcome.status.success(), folder.join(OUTPUT).exists()) {
            (true, false) => anyhow::bail!("the link succeeded but wrote nothing"),
            (false, true) => anyhow::bail!("the link failed but left an output"),
            _ => {}
        }
        ensure!(!self.silent || outcome.stderr.is_empty(), "not silent: {outcome}");
        mentions("stderr", &outcome.stderr, self.error.iter().chain(&self.diagnosed).flatten())?;
        mentions("stdout", &outcome.text(), &self.stdout)?;
        self.writes
            .iter()
            .try_for_each(|(name, phrases)| mentions(name, &String::from_utf8_lossy(&folder.read(name)?), phrases))
    }

    fn check_stated_facts(&self, image: &Image) -> Result<()> {
        for (name, &wanted) in &self.symbols {
            let value = image.symbol(name)?;
            ensure!(value == wanted, "symbol {name} is {value:#x}, not {wanted:#x}");
        }
        for name in &self.absent {
            ensure!(image.symbol(name).is_err(), "there is a symbol {name}");
            ensure!(image.section(name).is_err(), "there is a section {name}");
        }
        for (name, wanted) in &self.bytes {
            let bytes = &image.section(name)?.bytes;
            ensure!(*bytes == files::unhex(wanted)?, "{name} holds {}, not {wanted}", hex::encode(bytes));
        }
        Ok(())
    }

    fn ignored_facts(&self) -> Result<Vec<glob::Pattern>> {
        // Without a named entry point, each linker guesses in its own way.
        let names_entry = self.args.split_whitespace().any(|word| word == "-e" || word.starts_with("--entry"))
            || self.files.values().any(|file| file.mentions("ENTRY("));
        let patterns = self.ignore.iter().map(String::as_str).chain((!names_entry).then_some("entry"));
        Ok(patterns.map(glob::Pattern::new).collect::<Result<_, _>>()?)
    }
}

fn mentions<'a>(place: &str, text: &str, phrases: impl IntoIterator<Item = &'a String>) -> Result<()> {
    for phrase in phrases {
        ensure!(text.contains(phrase), "{place} does not mention {phrase:?}:\n{text:.4000}");
    }
    Ok(())
}
