//! The flags that sign images for MCUboot. They have no keys in the manifest, since a key belongs to one machine.

use std::fs;
use std::path::{self, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgMatches, value_parser};

use crate::options::HEADING;
use crate::setup::Setups;

/// How to sign.
pub struct Signing {
    /// The flag that names the private or the public key, and that file.
    key: (&'static str, PathBuf),
    command: Option<String>,
}

impl Signing {
    /// The flags.
    pub fn arguments() -> [Arg; 3] {
        let flag = |name| Arg::new(name).long(name).help_heading(HEADING);
        // A key's text starts with hyphens. If it is pasted in by mistake, clap must not print it as an unknown flag.
        let file = |name| flag(name).value_name("FILE").allow_hyphen_values(true).value_parser(value_parser!(PathBuf));
        [
            file("signing-key")
                .conflicts_with_all(["signing-command", "public-key"])
                .help("Sign each image for MCUboot with this Ed25519 or ECDSA P-256 key"),
            flag("signing-command").value_name("COMMAND").requires("public-key").help("Have this command sign instead"),
            file("public-key").requires("signing-command").help("Name the key that checks the command's signatures"),
        ]
    }

    /// What [`Self::arguments`] matched, if signing was asked for.
    pub fn from_matches(matches: &ArgMatches) -> Option<Self> {
        let given = |name| Some((name, matches.get_one(name).cloned()?));
        let key = given("signing-key").or_else(|| given("public-key"))?;
        Some(Self { key, command: matches.get_one("signing-command").cloned() })
    }

    /// Has the packages that are linked into a slot signed. A bootloader among the others stays as it is.
    pub fn apply(&self, setups: &mut Setups) -> Result<()> {
        let (flag, file) = &self.key;
        // What names no file may be the key itself, so it is not repeated.
        let file = fs::metadata(file).and_then(|_| path::absolute(file));
        let file = file.with_context(|| format!("cannot read the file that --{flag} names"))?;
        let all = setups.0.iter_mut().map(|(_, setup)| setup);
        let mut slots = all.filter(|setup| setup.stamping().is_some_and(|board| board.slot().is_some())).peekable();
        ensure!(
            slots.peek().is_some(),
            "there is nothing to sign, since no package of this build is linked into a slot of MCUboot's\n\
             help: that takes a partition, and an [mcuboot] table in the board or in a file for `--stamp-file`"
        );
        for setup in slots {
            setup.options.link_arg.push(format!("--{flag}={}", file.display()));
            setup.options.link_arg.extend(self.command.iter().map(|command| format!("--signing-command={command}")));
            setup.key_file = Some(file.clone());
        }
        Ok(())
    }
}
