//! The chips and boards that can be used by name.

mod boards;
pub(crate) mod boot_code;
mod chips;
mod traits;

pub use boot_code::is_settings_section;
pub use traits::Handler;

use crate::origin::nearest;
use crate::{Board, Kind, Located, Mistake, Source, load, parse_size};
use serde::Serialize;

/// A chip or built-in board, for listings.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    /// The name to give to `--board` or `extends`.
    pub name: &'static str,
    /// Chip or board.
    pub kind: EntryKind,
    /// What a board is.
    pub description: Option<String>,
    /// The chip's name for flashing tools. Some emulated machines have none.
    pub chip: Option<String>,
    /// The Rust target triple.
    pub target: String,
    /// The regions in order of address.
    pub regions: Vec<EntryRegion>,
    /// Whether only one source describes the chip's memory.
    pub unconfirmed: bool,
    /// The second source that confirms it.
    pub confirmed_by: Option<&'static str>,
}

/// The two kinds of [`Entry`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryKind {
    /// A board or an emulated machine.
    Board,
    /// A bare chip.
    Chip,
}

/// A region of an [`Entry`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct EntryRegion {
    /// Its name.
    pub name: String,
    /// Flash or RAM.
    pub kind: Kind,
    /// Its first address.
    pub origin: u64,
    /// Its size in bytes.
    pub length: u64,
}

/// The boards and then the chips whose name, description or chip holds `word` in any letter case, or that `word`
/// names with a package suffix. The empty word lists everything.
pub fn entries(word: &str) -> Vec<Entry> {
    let word = word.trim().to_lowercase();
    let holds = |text: &str| text.to_lowercase().contains(&word);
    let named = chips::find(&word).map(chips::Chip::name);
    let boards = boards::BOARDS.iter().map(|(name, _)| board_entry(name));
    let boards =
        boards.filter(|entry| holds(entry.name) || entry.description.iter().chain(&entry.chip).any(|text| holds(text)));
    let chips = chips::starting_with("").filter(|chip| holds(chip.name()) || named == Some(chip.name()));
    boards.chain(chips.map(chip_entry)).collect()
}

fn board_entry(name: &'static str) -> Entry {
    let board = load(name, |_| Err(std::io::ErrorKind::NotFound.into())).expect("built-in boards are valid");
    let (unconfirmed, confirmed_by) =
        (unconfirmed(&board).is_some(), base(&board).and_then(|chip| chip.traits().confirmed_by));
    let regions = board.regions.into_iter().map(|region| EntryRegion {
        name: region.area.name.value,
        kind: *region.kind,
        origin: *region.area.origin,
        length: *region.area.length,
    });
    Entry {
        name,
        kind: EntryKind::Board,
        description: board.description.map(|text| text.value),
        chip: board.chip.map(|chip| chip.value),
        target: board.target.expect("built-in boards have a target").value,
        regions: regions.collect(),
        unconfirmed,
        confirmed_by,
    }
}

fn chip_entry(chip: chips::Chip) -> Entry {
    let (target, banks) = chip.memory();
    let region = |bank: chips::Bank| EntryRegion {
        name: bank.name.into(),
        kind: if bank.is_flash() { Kind::Flash } else { Kind::Ram },
        origin: bank.origin,
        length: parse_size(bank.length).expect("the table's lengths are sizes"),
    };
    let mut regions: Vec<_> = banks.map(region).collect();
    regions.sort_by_key(|region| region.origin);
    let (name, confirmed_by) = (chip.name(), chip.traits().confirmed_by);
    Entry {
        name,
        kind: EntryKind::Chip,
        description: None,
        chip: Some(name.into()),
        target: target.into(),
        regions,
        unconfirmed: confirmed_by.is_none(),
        confirmed_by,
    }
}

/// After a chip's name, this asks for its memory at the secure aliases.
const SECURE: &str = "-secure";

pub(crate) fn source(word: &str) -> Option<Source> {
    let (name, text) = match (boards::find(word), word.to_lowercase().strip_suffix(SECURE)) {
        (Some((name, text)), _) => (name, text.to_owned()),
        (None, Some(word)) => {
            chips::find(word).and_then(|chip| Some((chip.name(), chip.toml(chip.traits().secure_offsets()?))))?
        }
        (None, None) => chips::find(word).map(|chip| (chip.name(), chip.toml([0, 0])))?,
    };
    Some(Source { name: format!("<{name}>"), path: None, text })
}

/// The chip that a board extends, directly or not. The key `chip` cannot tell, since a board may set it freely.
fn base(board: &Board) -> Option<chips::Chip> {
    let source = board.sources.last().filter(|source| source.path.is_none())?;
    let name = source.name.trim_matches(['<', '>']);
    chips::starting_with(name).next().filter(|chip| chip.name() == name)
}

/// The chip that a board takes FLASH or RAM from, if only one source describes it. It points at the entry's length.
pub fn unconfirmed(board: &Board) -> Option<Located<&'static str>> {
    let chip = base(board).filter(|chip| chip.traits().confirmed_by.is_none())?;
    let mut lengths = ["FLASH", "RAM"].into_iter().filter_map(|name| Some(&board.region(name)?.area.length));
    Some(lengths.find(|length| length.origin.file + 1 == board.sources.len())?.with(chip.name()))
}

/// The vendor's names for the interrupt handlers of the chip that a board extends, if the catalogue has them.
pub fn handlers(board: &Board) -> Vec<Handler> {
    base(board).map(|chip| chip.traits().handlers()).unwrap_or_default()
}

/// The CSRs that WCH's start-up file writes for a table of addresses, each with its value. Other chips have none.
pub fn interrupt_set_up(board: &Board) -> Vec<(u32, u32)> {
    base(board).map(|chip| chip.traits().interrupt_set_up()).unwrap_or_default()
}

/// Explains why `word` names nothing.
pub(crate) fn unknown(word: &str) -> Mistake {
    const SHOWN: usize = 8;
    let boards = || boards::BOARDS.iter().map(|&(name, _)| name);
    let lower = word.to_lowercase();
    if let Some(chip) = lower.strip_suffix(SECURE).and_then(chips::find) {
        return Mistake::new(None, format!("the catalogue has no secure aliases for {}", chip.name()))
            .help("extend the chip, and give FLASH and RAM their secure `origin`");
    }
    let longer = boards().filter(|name| name.starts_with(&lower));
    let longer: Vec<_> = longer.chain(chips::packages_of(word).map(chips::Chip::name)).collect();
    if longer.len() > 1 && !word.is_empty() {
        let more = if longer.len() > SHOWN { format!(", or see `firmld boards {word}`") } else { String::new() };
        return Mistake::new(None, format!("`{word}` could be any of {} chips or boards", longer.len()))
            .help(format!("choose one of `{}`{more}", longer[..longer.len().min(SHOWN)].join("`, `")));
    }
    // People leave out Nordic's `_xxAA`.
    let chips = chips::starting_with("").map(chips::Chip::name).flat_map(|name| [name, name.trim_end_matches("_xxAA")]);
    Mistake::new(None, format!("there is no chip or board called `{word}`")).help(
        match nearest(word, boards().chain(chips)) {
            Some(name) => format!("did you mean `{name}`?"),
            None => "`firmld boards WORD` searches the catalogue; the name of a board file ends in `.toml`".into(),
        },
    )
}
