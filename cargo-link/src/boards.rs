//! `cargo link boards`: lists the catalogue.

use anyhow::{Result, ensure};
use firmld_boards::catalogue::{self, Entry};
use firmld_boards::{Kind, format_size};

use crate::terminal;

/// Prints the chips and boards that match `word`.
pub fn list(word: &str, json: bool) -> Result<()> {
    let entries = catalogue::entries(word);
    if json {
        return terminal::print(serde_json::to_string_pretty(&entries)? + "\n");
    }
    ensure!(!entries.is_empty(), "no chip or board matches `{word}`\nhelp: try a shorter word, such as `stm32f4`");
    terminal::print(table(&entries))
}

fn table(entries: &[Entry]) -> String {
    let heading = ["NAME", "TARGET", "FLASH", "RAM", "DESCRIPTION"].map(String::from);
    let rows: Vec<_> = [heading].into_iter().chain(entries.iter().map(row)).collect();
    let [names, targets, flashes, rams] =
        [0, 1, 2, 3].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |[name, target, flash, ram, description]: &[String; 5]| {
        let line = format!("{name:names$}  {target:targets$}  {flash:>flashes$}  {ram:>rams$}  {description}");
        format!("{}\n", line.trim_end())
    };
    rows.iter().map(line).collect()
}

fn row(entry: &Entry) -> [String; 5] {
    let total = |kind| {
        let regions = entry.regions.iter().filter(|region| region.kind == kind);
        match regions.map(|region| region.length).sum() {
            0 => "-".to_owned(),
            bytes => format_size(bytes),
        }
    };
    let description = entry.description.clone().unwrap_or_default();
    [entry.name.to_owned(), entry.target.clone(), total(Kind::Flash), total(Kind::Ram), description]
}
