//! The commands that explain an image: `report`, `why`, `diff` and `stack`.

mod subject;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Arg, ArgMatches, Command, value_parser};

pub use self::subject::Subject;
use crate::terminal;

/// One of the commands, with its arguments.
pub struct Inspection {
    command: String,
    matches: ArgMatches,
}

impl Inspection {
    /// The definitions, without the flags of a build.
    pub fn commands() -> Vec<Command> {
        let report = Command::new("report").about("Show where every byte went").args([file(), format(&["json"])]);
        vec![report]
    }

    /// The inspection that a subcommand asks for, if it is one.
    pub fn from_matches(command: &str, matches: &ArgMatches) -> Option<Self> {
        let is_known = Self::commands().iter().any(|known| known.get_name() == command);
        is_known.then(|| Self { command: command.to_owned(), matches: matches.clone() })
    }

    /// The report or ELF that was named in place of a build.
    pub fn file(&self) -> Option<&PathBuf> {
        self.matches.get_one("file")
    }

    /// Runs the command.
    pub fn run(&self, subject: &Subject) -> Result<()> {
        let format = self.matches.get_one::<String>("format").map_or("text", String::as_str);
        let output = match (self.command.as_str(), format) {
            ("report", "json") => serde_json::to_string(&subject.report)? + "\n",
            _ => unreachable!("clap admits no other command or format"),
        };
        terminal::print(output)
    }
}

fn file() -> Arg {
    let file = Arg::new("file").value_name("FILE").value_parser(value_parser!(PathBuf));
    file.help("A report or an ELF, in place of the current build")
}

/// The first is the default.
fn format(formats: &'static [&'static str]) -> Arg {
    let format = Arg::new("format").long("format").value_name("FORMAT").help("Write this format");
    format.value_parser(formats.to_vec()).default_value(formats[0])
}
