//! Headings, sentences and tables, written for a terminal or as Markdown.
//!
//! Names come from input files, so every cell is escaped here and nowhere else.

use anstyle::{AnsiColor, Style};
use firmld_analysis::names::grouped;
use firmld_analysis::report::{Index, Report};

use crate::table;
use crate::terminal::{GOOD, WARNING};

const BOLD: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const BAR: Style = AnsiColor::Cyan.on_default();
const BAR_CELLS: f64 = 12.0;
/// A generic function's name can fill a screen.
const LONGEST_NAME: usize = 100;

/// A cell of a table, or a piece of a sentence.
#[derive(Clone, Default)]
pub struct Cell {
    text: String,
    style: Style,
    is_name: bool,
    is_number: bool,
}

impl Cell {
    /// Plain words.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Words of lesser weight.
    pub fn faint(text: impl Into<String>) -> Self {
        Self { style: FAINT, ..Self::text(text) }
    }

    /// A name, which Markdown shows as code.
    pub fn name(name: &str) -> Self {
        Self { is_name: true, ..Self::text(shortened(name, LONGEST_NAME)) }
    }

    /// A part's owner, marked if it is a guess.
    pub fn owner(report: &Report, part: Index) -> Self {
        let part = &report.parts[part as usize];
        let mark = if part.approximate { "~" } else { "" };
        Self::name(&format!("{mark}{}", report.owners[part.owner as usize].name))
    }

    /// A figure, which is aligned to the right.
    pub fn figure(text: impl Into<String>) -> Self {
        Self { is_number: true, ..Self::text(text) }
    }

    /// A count. Zero is a faint dot, so that the others stand out.
    pub fn number(number: u64) -> Self {
        if number == 0 { Self { style: FAINT, ..Self::figure("·") } } else { Self::figure(grouped(number)) }
    }

    /// The step from one count to another.
    pub fn change(old: u64, new: u64) -> Self {
        let (sign, style) = if new > old { ('+', WARNING) } else { ('-', GOOD) };
        let step = Self { style, ..Self::figure(format!("{sign}{}", grouped(old.abs_diff(new)))) };
        if old == new { Self::number(0) } else { step }
    }

    /// An address.
    pub fn address(address: u64) -> Self {
        Self::text(format!("{address:#010x}"))
    }

    /// A share as a percentage.
    pub fn percent(part: u64, whole: u64) -> Self {
        Self::figure(format!("{:.1}%", part as f64 * 100.0 / whole.max(1) as f64))
    }

    /// A share as a bar, to an eighth of a letter.
    pub fn bar(part: u64, whole: u64) -> Self {
        let eighths = ((part as f64 / whole.max(1) as f64).min(1.0) * BAR_CELLS * 8.0).ceil() as usize;
        let tip = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
        Self { style: BAR, ..Self::text("█".repeat(eighths / 8) + tip) }
    }

    /// The text, with whatever would steer a terminal or turn a line around spelt out.
    pub fn visible(&self) -> String {
        let mut shown = String::new();
        for letter in self.text.chars() {
            if letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
                shown.extend(letter.escape_default());
            } else {
                shown.push(letter);
            }
        }
        shown
    }

    fn markdown(&self, is_in_table: bool) -> String {
        let mut text = self.visible();
        if !self.is_name || text.is_empty() {
            let escape = |letter| "\\`*_[]<>|&~#@$".contains(letter).then_some('\\').into_iter().chain([letter]);
            return text.chars().flat_map(escape).collect();
        }
        // A table is split at its bars before code spans are found.
        if is_in_table && text.contains('|') {
            text = text.replace('\\', "\\\\").replace('|', "\\|");
        }
        match text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0) {
            0 => format!("`{text}`"),
            run => format!("{0} {text} {0}", "`".repeat(run + 1)),
        }
    }
}

/// Output in the making.
pub struct Document {
    is_markdown: bool,
    /// How many rows [`Self::ranking`] shows.
    limit: usize,
    text: String,
}

impl Document {
    /// An empty document.
    pub fn new(is_markdown: bool, limit: usize) -> Self {
        Self { is_markdown, limit, text: String::new() }
    }

    /// The first line: what it is about, and a summary.
    pub fn title(&mut self, subject: Cell, summary: &str) {
        let cells = [Cell { style: BOLD, ..subject }, Cell::text(format!(": {summary}"))];
        self.block(if self.is_markdown { "## " } else { "" }, &cells);
    }

    /// Starts a topic.
    pub fn heading(&mut self, heading: &str) {
        self.block(if self.is_markdown { "### " } else { "\n" }, &[Cell { style: BOLD, ..Cell::text(heading) }]);
    }

    /// A sentence.
    pub fn line(&mut self, cells: &[Cell]) {
        self.block(if self.is_markdown { "" } else { "  " }, cells);
    }

    /// Remarks under a heading of their own, if there are any.
    pub fn remarks(&mut self, heading: &str, remarks: &[String]) {
        if !remarks.is_empty() {
            self.heading(heading);
            remarks.iter().for_each(|remark| self.line(&[Cell::text(remark)]));
        }
    }

    fn block(&mut self, lead: &str, cells: &[Cell]) {
        self.text += lead;
        for cell in cells {
            self.text += &if self.is_markdown { cell.markdown(false) } else { styled(cell, &cell.visible()) };
        }
        self.text += if self.is_markdown { "\n\n" } else { "\n" };
    }

    /// A table with its heading, unless it has no rows. An empty column is left out.
    pub fn table<const N: usize>(&mut self, heading: &str, columns: [&str; N], rows: impl Iterator<Item = [Cell; N]>) {
        let rows: Vec<_> = rows.collect();
        if rows.is_empty() {
            return;
        }
        self.heading(heading);
        let shown: Vec<_> = (0..N).filter(|&at| rows.iter().any(|row| !row[at].text.is_empty())).collect();
        let is_right: [bool; N] = std::array::from_fn(|at| rows.iter().any(|row| row[at].is_number));
        let head = columns.map(Cell::faint);
        if self.is_markdown {
            let line = |cell: &dyn Fn(usize) -> String| {
                shown.iter().fold("|".to_owned(), |line, &at| format!("{line} {} |", cell(at))) + "\n"
            };
            self.text += &line(&|at| head[at].markdown(true));
            self.text += &line(&|at| if is_right[at] { "--:" } else { "---" }.to_owned());
            self.text.extend(rows.iter().map(|row| line(&|at| row[at].markdown(true))));
            return self.text.push('\n');
        }
        let texts = |row: &[Cell; N]| shown.iter().map(|&at| styled(&row[at], &row[at].visible())).collect();
        let lines: Vec<_> = [&head].into_iter().chain(&rows).map(texts).collect();
        self.text += &table::aligned("  ", &lines, &Vec::from_iter(shown.iter().map(|&at| is_right[at])));
    }

    /// A table of the first rows of many, and a count of the others.
    pub fn ranking<const N: usize>(
        &mut self,
        heading: &str,
        columns: [&str; N],
        rows: impl ExactSizeIterator<Item = [Cell; N]>,
    ) {
        let hidden = rows.len().saturating_sub(self.limit);
        self.table(heading, columns, rows.take(self.limit));
        if hidden != 0 {
            self.line(&[Cell::faint(format!("… and {} more", grouped(hidden as u64)))]);
        }
    }

    /// The finished text, with a terminal's colours unless it is Markdown.
    pub fn finish(self) -> String {
        self.text.trim_end().to_owned() + "\n"
    }
}

/// A name of about so many letters at most. Its middle goes, since both ends tell the most.
pub fn shortened(name: &str, longest: usize) -> String {
    let letters: Vec<_> = name.chars().collect();
    if letters.len() <= longest {
        return name.to_owned();
    }
    letters[..longest / 2].iter().chain(&['…']).chain(&letters[letters.len() - longest / 2..]).collect()
}

fn styled(cell: &Cell, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{0}{text}{0:#}", cell.style) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(is_markdown: bool, name: &str) -> String {
        let mut document = Document::new(is_markdown, 1);
        let row = [Cell::number(1234), Cell::name(name), Cell::text(name), Cell::default()];
        document.ranking("Title", ["Size", "Name", "Words", "Empty"], [row.clone(), row].into_iter());
        document.finish()
    }

    #[test]
    fn names_stay_text_in_markdown() {
        let expected = "### Title\n\n| Size | Name | Words |\n| --: | --- | --- |\n\
                        | 1,234 | `` <b>\\|`\\\\n `` | \\<b\\>\\|\\`\\\\n |\n\n… and 1 more\n";
        assert_eq!(render(true, "<b>|`\n"), expected);
    }

    #[test]
    fn names_stay_text_on_a_terminal() {
        let plain = anstream::adapter::strip_str(&render(false, "\x1b[2J")).to_string();
        assert_eq!(plain, "\nTitle\n   Size  Name       Words\n  1,234  \\u{1b}[2J  \\u{1b}[2J\n  … and 1 more\n");
    }
}
