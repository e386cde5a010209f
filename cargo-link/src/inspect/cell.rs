//! The pieces of a document. Names come from input files, so every cell is escaped here and nowhere else.

use anstyle::{AnsiColor, Style};
use firmld_analysis::names::grouped;
use firmld_analysis::report::{Index, Report, Symbol};
use serde::Serialize;

use crate::terminal::{ERROR, GOOD, WARNING};

const BOLD: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const BAR: Style = AnsiColor::Cyan.on_default();
const BAR_CELLS: f64 = 12.0;
/// A generic function's name can fill a screen.
const LONGEST_NAME: usize = 100;

/// A cell of a table, or a piece of a sentence.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cell {
    text: String,
    #[serde(skip)]
    style: Style,
    is_name: bool,
    /// Whether it is aligned to the right.
    pub is_number: bool,
    /// What it leads to on a page.
    link: Option<Link>,
}

/// Something that the HTML map can show, by its index in the report.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Link {
    Symbol(usize),
    Owner(usize),
    Section(usize),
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
        Self { is_name: true, ..Self::text(name) }
    }

    /// One of a report's symbols.
    pub fn symbol(report: &Report, symbol: &Symbol) -> Self {
        Self { link: report.symbols.element_offset(symbol).map(Link::Symbol), ..Self::name(&symbol.shown()) }
    }

    /// Words that tell of a failure.
    pub fn alarming(text: impl Into<String>) -> Self {
        Self { style: ERROR, ..Self::text(text) }
    }

    /// The same cell in bold.
    pub fn bold(self) -> Self {
        Self { style: BOLD, ..self }
    }

    /// The same cell as a link.
    pub fn linked(self, link: Link) -> Self {
        Self { link: Some(link), ..self }
    }

    /// Whether it shows nothing.
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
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
        for letter in shortened(&self.text, if self.is_name { LONGEST_NAME } else { usize::MAX }).chars() {
            if letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
                shown.extend(letter.escape_default());
            } else {
                shown.push(letter);
            }
        }
        shown
    }

    /// The text with its colours.
    pub fn styled(&self) -> String {
        if self.is_empty() { String::new() } else { format!("{0}{1}{0:#}", self.style, self.visible()) }
    }

    /// The text as Markdown.
    pub fn markdown(&self, is_in_table: bool) -> String {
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

/// A name of about so many letters at most. Its middle goes, since both ends tell the most.
pub fn shortened(name: &str, longest: usize) -> String {
    let letters: Vec<_> = name.chars().collect();
    if letters.len() <= longest {
        return name.to_owned();
    }
    letters[..longest / 2].iter().chain(&['…']).chain(&letters[letters.len() - longest / 2..]).collect()
}
