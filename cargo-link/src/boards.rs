//! `cargo link boards`: lists the catalogue.

use anyhow::{Result, ensure};
use firmld_boards::catalogue::{self, Entry};
use firmld_boards::{Kind, format_size};

use crate::{table, terminal};

/// Prints the chips and boards that match `word`.
pub fn list(word: &str, json: bool) -> Result<()> {
    let entries = catalogue::entries(word);
    if json {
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
