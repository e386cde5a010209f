//! The commands that explain an image. `docs/reports.md` is the manual.

pub mod budget;
mod diff;
mod document;
mod html;
pub mod need;
mod overview;
mod stack;
mod subject;
mod why;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{Arg, ArgMatches, Command, value_parser};
use firmld_linker::write_whole;

use self::document::Document;
pub use self::subject::Subject;
use crate::setup::Setup;
use crate::terminal;

/// The heading of a report's caveats.
const CAVEATS: &str = "What an ELF alone cannot tell";

/// One of the commands, with its arguments.
pub struct Inspection {
    command: String,
    matches: ArgMatches,
}

impl Inspection {
    /// The definitions, each of which takes the flags of a build unless it is given a file.
    pub fn commands(building: Vec<Arg>) -> Vec<Command> {
        let name = Arg::new("name").value_name("NAME").required(true).value_parser(NonEmptyStringValueParser::new());
        let old = Arg::new("old").value_name("OLD").required(true).value_parser(value_parser!(PathBuf));
        let stack_file =
            Arg::new("stack-file").long("stack-file").value_name("FILE").value_parser(value_parser!(PathBuf));
        let commands = [
            Command::new("report").about("Show where every byte went").args([
                file(),
                format(&["text", "json", "html", "markdown"]),
                rows("20"),
            ]),
            Command::new("why").about("Show what keeps a symbol or a crate in the image, and what it costs").args([
                name.help("A crate or library, a symbol, or a piece of a symbol's name"),
                file(),
                format(&["text", "markdown"]),
                rows("8"),
            ]),
            Command::new("diff").about("Show what grew and what shrank").args([
                old.help("The report or ELF to compare with"),
                file().value_name("NEW"),
                format(&["text", "markdown"]),
                rows("20"),
            ]),
            Command::new("stack").about("Show how deep the stack can get").args([
                file(),
                format(&["text", "json"]),
                stack_file.help("Read declarations from this file or board"),
            ]),
        ];
        let output = Arg::new("output").short('o').long("output").value_name("FILE").help("Write to this file");
        let output = output.value_parser(value_parser!(PathBuf));
        let exclusive = |flag: Arg| if flag.get_id() == "color" { flag } else { flag.conflicts_with("file") };
        commands.map(|command| command.arg(output.clone()).args(building.iter().cloned().map(exclusive))).into()
    }

    /// The inspection that a subcommand asks for, if it is one.
    pub fn from_matches(command: &str, matches: &ArgMatches) -> Option<Self> {
        let is_known = Self::commands(Vec::new()).iter().any(|known| known.get_name() == command);
        is_known.then(|| Self { command: command.to_owned(), matches: matches.clone() })
    }

    /// The report or ELF that was named in place of a build.
    pub fn file(&self) -> Option<&PathBuf> {
        self.matches.get_one("file")
    }

    /// Runs the command. Only a build has a set-up.
    pub fn run(&self, subject: &Subject, setup: Option<&Setup>) -> Result<()> {
        let (report, format) = (&subject.report, self.value::<String>("format").as_str());
        let output = match (self.command.as_str(), format) {
            ("report", "json") => serde_json::to_string(report)? + "\n",
            ("report", "html") => html::render(report),
            ("stack", _) => stack::show(subject, setup, self.matches.get_one("stack-file"), format == "json")?,
            (command, _) => {
                let limit = if self.value::<usize>("rows") == &0 { usize::MAX } else { *self.value("rows") };
                let mut document = Document::new(format == "markdown", limit);
                match command {
                    "why" => why::write(report, self.value::<String>("name"), &mut document)?,
                    "diff" => diff::write(&Subject::open(self.value::<PathBuf>("old"))?.report, report, &mut document),
                    _ => overview::write(report, &mut document),
                }
                document.finish()
            }
        };
        match (self.matches.get_one::<PathBuf>("output"), format) {
            (Some(path), "text") => write_whole(path, &anstream::adapter::strip_bytes(output.as_bytes()).into_vec()),
            (Some(path), _) => write_whole(path, output.as_bytes()),
            (None, "text") => return Ok(terminal::unless_closed(anstream::stdout().write_all(output.as_bytes()))?),
            (None, _) => return terminal::print(output),
        }
        .map_err(terminal::plain)
    }

    fn value<T: Clone + Send + Sync + 'static>(&self, name: &str) -> &T {
        self.matches.get_one(name).expect("the argument is required or has a default")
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

fn rows(default: &'static str) -> Arg {
    let rows = Arg::new("rows").long("rows").value_name("N").help("Show this many rows of a long list, or all for 0");
    rows.value_parser(value_parser!(usize)).default_value(default)
}
