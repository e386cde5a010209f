//! The commands that explain an image. `docs/reports.md` is the manual.

mod cell;
mod cuts;
mod diff;
mod document;
mod html;
mod overview;
mod sources;
mod stack;
mod subject;
mod why;

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use firmld_analysis::diff::{Comparison, Comparisons};
use firmld_boards::StackFile;
use firmld_linker::write_whole;

use self::document::Document;
pub use self::stack::MANIFEST_TABLE;
pub use self::subject::Subject;
use crate::terminal;

/// The names of the commands.
pub const COMMANDS: [&str; 4] = ["report", "why", "diff", "stack"];

/// The heading of a report's caveats.
const CAVEATS: &str = "What an ELF alone cannot tell";

/// Adds its description and arguments to one of the [`COMMANDS`]. Each requires its files.
pub fn describe(command: Command) -> Command {
    let path = |name, value| Arg::new(name).value_name(value).value_parser(value_parser!(PathBuf));
    let file = path("file", "FILE").required(true).help("A report or an ELF");
    let stack_file = path("stack-file", "FILE").long("stack-file").action(ArgAction::Append);
    let stack_file = stack_file.help("Read declarations about the stack from this file or board");
    let command = match command.get_name() {
        "report" => command.about("Show where every byte went").args([
            file,
            choice("by", "VIEW", &["owner", "source"]).help("Bill flash to symbols' owners, or by debug information"),
            format(&["text", "json", "html", "markdown"]),
            rows("20"),
            stack_file,
        ]),
        "why" => command.about("Show what keeps a symbol or a library in the image, and what it costs").args([
            (Arg::new("name").value_name("NAME").required(true).value_parser(NonEmptyStringValueParser::new()))
                .help("A crate or library, a symbol, or a piece of a symbol's name"),
            file,
            format(&["text", "markdown"]),
            rows("8"),
        ]),
        "diff" => command.about("Show what grew and what shrank").args([
            path("old", "OLD").required(true).help("The report or ELF to compare with"),
            file.value_name("NEW"),
            (Arg::new("max-growth").long("max-growth").value_name("SIZE").value_parser(growth))
                .help("Fail if flash or RAM grew by more than this"),
            format(&["text", "json", "html", "markdown"]),
            rows("20"),
        ]),
        _ => command.about("Show how deep the stack can get").args([file, format(&["text", "json"]), stack_file]),
    };
    command.arg(path("output", "FILE").short('o').long("output").help("Write to this file"))
}

/// The first is the default.
fn choice(name: &'static str, value: &'static str, choices: &'static [&'static str]) -> Arg {
    Arg::new(name).long(name).value_name(value).value_parser(choices.to_vec()).default_value(choices[0])
}

fn format(formats: &'static [&'static str]) -> Arg {
    choice("format", "FORMAT", formats).help("Write this format")
}

fn rows(default: &'static str) -> Arg {
    let rows = Arg::new("rows").long("rows").value_name("N").help("Show this many rows of a long list, or all for 0");
    rows.value_parser(value_parser!(usize)).default_value(default)
}

fn growth(text: &str) -> Result<u64, &'static str> {
    firmld_boards::parse_size(text).map_err(|_| "it is not a size, such as 512 or 2K")
}

/// One of the commands, with its arguments.
pub struct Inspection {
    command: String,
    matches: ArgMatches,
}

impl Inspection {
    /// The inspection that a subcommand asks for, if it is one.
    pub fn from_matches(command: &str, matches: &ArgMatches) -> Option<Self> {
        COMMANDS.contains(&command).then(|| Self { command: command.to_owned(), matches: matches.clone() })
    }

    /// The report or ELF that was named.
    pub fn file(&self) -> Option<&PathBuf> {
        self.matches.get_one("file")
    }

    /// Runs the command.
    pub fn run(&self, mut subject: Subject) -> Result<()> {
        if self.command == "diff" {
            return self.compare(vec![(Some(Subject::open(self.value::<PathBuf>("old"))?), Some(subject))]);
        }
        for path in self.matches.try_get_many::<PathBuf>("stack-file").ok().flatten().into_iter().flatten() {
            subject.declarations.add(&StackFile::load(path, |path| fs::read(path))?.stack_depth);
        }
        let by_source = self.command == "report" && self.value::<String>("by") == "source";
        subject.read_debug_information(by_source || self.format() == "html")?;
        let report = &subject.report;
        self.print(match (self.command.as_str(), self.format()) {
            ("report", "json") => serde_json::to_string(report)? + "\n",
            ("report", "html") => html::render(&subject, None),
            ("stack", "json") => serde_json::to_string(&subject.stack()?)? + "\n",
            ("stack", _) => stack::show(&subject)?,
            (command, _) => {
                let mut document = self.document();
                match command {
                    "why" => why::write(report, self.value::<String>("name"), &mut document)?,
                    _ if by_source => sources::write(&subject, &mut document),
                    _ => overview::write(report, &mut document),
                }
                document.finish(self.format() == "markdown")
            }
        })
    }

    /// Runs `diff` on the old and the new version of each executable. One of the two may be missing.
    pub fn compare(&self, mut pairs: Vec<(Option<Subject>, Option<Subject>)>) -> Result<()> {
        let mut images = Vec::new();
        for (old, new) in &mut pairs {
            old.iter_mut().try_for_each(|old| old.read_debug_information(false))?;
            new.iter_mut().try_for_each(|new| new.read_debug_information(self.format() == "html"))?;
            images.push(Comparison::of([old, new].map(|side| side.as_ref().map(|subject| &subject.report))));
        }
        self.print(match (self.format(), &pairs[..]) {
            ("json", _) => serde_json::to_string(&Comparisons::new(&images))? + "\n",
            ("html", [(_, Some(new))]) => html::render(new, images.first()),
            ("html", _) => bail!("a page shows one executable\nhelp: choose it with `--bin` or `--example`"),
            (format, _) => {
                let mut document = self.document();
                images.iter().for_each(|image| diff::write(image, &mut document));
                document.finish(format == "markdown")
            }
        })?;
        let Some(&limit) = self.matches.get_one::<u64>("max-growth") else { return Ok(()) };
        let excesses: Vec<_> = images.iter().flat_map(|image| image.growth_beyond(limit)).collect();
        ensure!(excesses.is_empty(), "{}", excesses.join("\n       "));
        Ok(())
    }

    fn document(&self) -> Document {
        Document::new(Some(*self.value("rows")).filter(|&rows| rows != 0).unwrap_or(usize::MAX))
    }

    fn print(&self, output: String) -> Result<()> {
        match (self.matches.get_one::<PathBuf>("output"), self.format()) {
            (Some(path), "text") => write_whole(path, &anstream::adapter::strip_bytes(output.as_bytes()).into_vec()),
            (Some(path), _) => write_whole(path, output.as_bytes()),
            (None, "text") => return Ok(terminal::unless_closed(anstream::stdout().write_all(output.as_bytes()))?),
            (None, _) => return terminal::print(output),
        }
        .map_err(terminal::plain)
    }

    fn format(&self) -> &str {
        self.value::<String>("format")
    }

    fn value<T: Clone + Send + Sync + 'static>(&self, name: &str) -> &T {
        self.matches.get_one(name).expect("the argument is required or has a default")
    }
}
