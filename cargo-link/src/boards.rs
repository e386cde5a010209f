//! The command `boards`, which lists the catalogue.

use anyhow::{Result, ensure};
use clap::{Arg, ArgMatches, Command};
use firmld_boards::catalogue::{self, Entry};
use firmld_boards::{Kind, format_size};

use crate::{table, terminal};

/// Adds its description and arguments to the command.
pub fn describe(command: Command) -> Command {
    command.about("List the chips and boards that `--board` knows").args([
        Arg::new("word").value_name("WORD").default_value("").hide_default_value(true).help("Search for this"),
        Arg::new("format").long("format").value_parser(["text", "json"]).default_value("text"),
    ])
}

/// Prints the chips and boards that match the word.
pub fn list(matches: &ArgMatches) -> Result<()> {
    let [word, format] = ["word", "format"].map(|name| matches.get_one::<String>(name).expect("it has a default"));
    let entries = catalogue::entries(word);
    if format == "json" {
        return terminal::print(serde_json::to_string_pretty(&entries)? + "\n");
    }
    ensure!(!entries.is_empty(), "no chip or board matches `{word}`\nhelp: try a shorter word, such as `stm32f4`");
    let heading = ["NAME", "TARGET", "FLASH", "RAM", "DESCRIPTION"].map(String::from).into();
    let rows: Vec<_> = [heading].into_iter().chain(entries.iter().map(row)).collect();
    terminal::print(table::aligned("", &rows, &[false, false, true, true, false]))
}

fn row(entry: &Entry) -> Vec<String> {
    let total = |kind| {
        let regions = entry.regions.iter().filter(|region| region.kind == kind);
        match regions.map(|region| region.length).sum() {
            0 => "-".to_owned(),
            bytes => format_size(bytes),
        }
    };
    let description = entry.description.clone().unwrap_or_else(|| match entry.unconfirmed {
        true => "unconfirmed: only one source gives its memory".into(),
        false => String::new(),
    });
    vec![entry.name.to_owned(), entry.target.clone(), total(Kind::Flash), total(Kind::Ram), description]
}
