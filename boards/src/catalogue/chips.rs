//! The chip tables, which are searched as text, without being parsed. docs/catalogue.md describes their rows.

use std::cmp::Ordering;
use std::fmt::Write;

use super::traits::Traits;

const CHIPS: &str = include_str!("../../catalogue/chips.txt");
const LAYOUTS: &str = include_str!("../../catalogue/layouts.txt");

/// What a family's boot ROM demands beyond a memory map, by the prefixes of its chips' names.
const FAMILIES: &[(&[&str], &str)] = &[
    (&["RP2040"], include_str!("../../catalogue/families/rp2040.toml")),
    (&["RP235"], include_str!("../../catalogue/families/rp2350.toml")),
    (&["RP235x "], include_str!("../../catalogue/families/rp2350-arm.toml")),
    (&["RP235x_riscv"], include_str!("../../catalogue/families/rp2350-riscv.toml")),
    (&["LPC8", "LPC54"], include_str!("../../catalogue/families/lpc-checksum.toml")),
    (&["LPC8", "LPC541"], include_str!("../../catalogue/families/lpc-protection.toml")),
    (
        &["R7FA0", "R7FA2", "R7FA4M1", "R7FA4W1", "R7FA6M1", "R7FA6M2", "R7FA6M3", "R7FA6T1"],
        include_str!("../../catalogue/families/ra-options.toml"),
    ),
    (&["STM32WB0"], include_str!("../../catalogue/families/stm32wb0.toml")),
];

/// A row of `chips.txt`.
#[derive(Clone, Copy)]
pub(super) struct Chip(&'static str);

/// A region in a row of `layouts.txt`, still as text.
pub(super) struct Bank {
    pub name: &'static str,
    pub origin: u64,
    pub length: &'static str,
    /// The erase pages of flash, or the `init` of RAM.
    detail: Option<&'static str>,
}

impl Bank {
    pub fn is_flash(&self) -> bool {
        self.name.starts_with("FLASH")
    }
}

fn key(row: &str) -> &str {
    row.split_once(' ').map_or(row, |(key, _)| key)
}

fn compare(a: &str, b: &str) -> Ordering {
    a.bytes().map(|byte| byte.to_ascii_uppercase()).cmp(b.bytes().map(|byte| byte.to_ascii_uppercase()))
}

/// The rows of a sorted ASCII table whose keys begin with `prefix`, by binary search.
fn rows(table: &'static str, prefix: &str) -> impl Iterator<Item = &'static str> {
    let (mut low, mut high) = (0, table.len());
    while low < high {
        let start = table[..low.midpoint(high)].rfind('\n').map_or(0, |newline| newline + 1);
        let end = table[start..].find('\n').map_or(table.len(), |newline| start + newline + 1);
        if compare(key(&table[start..end]), prefix).is_lt() { low = end } else { high = start }
    }
    table[low..]
        .lines()
        .take_while(|row| row.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix)))
}

/// The fields after the number of a table's row.
pub(super) fn row(table: &'static str, number: &str) -> std::str::Split<'static, char> {
    let row = rows(table, number).next().expect("every number has a row");
    row[number.len() + 1..].split(' ')
}

/// The chips whose names begin with `prefix`.
pub(super) fn starting_with(prefix: &str) -> impl Iterator<Item = Chip> {
    rows(CHIPS, prefix).map(Chip)
}

/// Whether `word` is the beginning of `pattern`, in which a small `x` stands for any character.
fn begins(pattern: &str, word: &str) -> bool {
    word.len() <= pattern.len()
        && pattern.bytes().zip(word.bytes()).all(|(p, w)| p == b'x' || p.eq_ignore_ascii_case(&w))
}

/// The chip that `word` names, with or without its package.
pub(super) fn find(word: &str) -> Option<Chip> {
    // The search starts from the first letters: no chip's name is shorter, and none has a wildcard among them.
    let family = word.get(..4).filter(|_| word.is_ascii() && word.len() < 64)?;
    let exact = |name| starting_with(name).next().filter(|chip| chip.name().len() == name.len());
    (4..=word.len())
        .rev()
        .find_map(|length| exact(&word[..length]).filter(|chip| chip.is_sold_as(word)))
        .or_else(|| {
            let first = packages_of(word).next()?;
            packages_of(word).all(|chip| chip.layout() == first.layout()).then_some(first)
        })
        .or_else(|| starting_with(family).find(|chip| chip.name().contains('x') && chip.is_sold_as(word)))
        .or_else(|| find(word.rsplit_once('-')?.0).filter(|chip| chip.name().starts_with("nRF")))
}

/// The chips whose names are `word` and a suffix. A suffix does not continue a number.
pub(super) fn packages_of(word: &str) -> impl Iterator<Item = Chip> {
    let digit = |c: char| c.is_ascii_digit();
    starting_with(word).filter(move |chip| !(word.ends_with(digit) && chip.name()[word.len()..].starts_with(digit)))
}

impl Chip {
    pub fn name(self) -> &'static str {
        key(self.0)
    }

    fn is_sold_as(self, word: &str) -> bool {
        let Some((name, suffix)) = word.split_at_checked(self.name().len()) else { return false };
        // ST appends TR for tape and reel.
        let suffix = suffix.to_ascii_uppercase();
        let suffix = suffix.strip_suffix("TR").unwrap_or(&suffix);
        let mut packages = self.0.split(' ').skip(3).peekable();
        begins(self.name(), name)
            && match (suffix.as_bytes(), packages.peek()) {
                ([], _) | ([b'-', b'A'..=b'Z', b'A'..=b'Z', ..] | [b'A'..=b'Z', b'0'..=b'9' | b'X'], None) => true,
                _ => packages.any(|package| begins(package, suffix)),
            }
    }

    fn layout(self) -> &'static str {
        self.0.split(' ').nth(1).expect("every chip has a layout")
    }

    pub fn traits(self) -> Traits {
        Traits::numbered(self.0.split(' ').nth(2).expect("every chip has traits"))
    }

    /// The target triple and the regions.
    pub fn memory(self) -> (&'static str, impl Iterator<Item = Bank>) {
        let mut fields = row(LAYOUTS, self.layout());
        let target = fields.next().expect("every layout has a target");
        let banks = fields.filter_map(|region| {
            let mut parts = region.split(':');
            let (name, origin) = (parts.next()?, u64::from_str_radix(parts.next()?, 16).ok()?);
            Some(Bank { name, origin, length: parts.next()?, detail: parts.next() })
        });
        (target, banks)
    }

    /// The chip as a board file, so that its values have lines to point at like any others.
    ///
    /// Its flash and its RAM lie higher by the `offsets`, if those of an alias are given.
    pub fn toml(self, offsets: [u64; 2]) -> String {
        let (target, banks) = self.memory();
        let mut text = format!("chip = \"{}\"\ntarget = \"{target}\"\n", self.name()) + &self.traits().core_toml();
        let aliases = self.traits().secure_offsets();
        for bank in banks {
            let (kind, offset) = if bank.is_flash() { ("flash", offsets[0]) } else { ("ram", offsets[1]) };
            let (name, origin, length) = (bank.name, bank.origin + offset, bank.length);
            _ = writeln!(text, "\n[memory.{name}]\nkind = \"{kind}\"\norigin = {origin:#010x}\nlength = \"{length}\"");
            _ = match bank.detail {
                Some(pages) if bank.is_flash() => writeln!(text, "erase-page = [\"{}\"]", pages.replace(',', "\", \"")),
                Some(init) => writeln!(text, "init = \"{init}\""),
                None => Ok(()),
            };
            let distance = aliases.map(|[flash, ram]| if bank.is_flash() { flash } else { ram });
            if let Some(bit) = distance.filter(|bit| bit.is_power_of_two() && bank.origin & bit == 0) {
                _ = writeln!(text, "secure-alias = \"bit {} set\"", bit.ilog2());
            }
        }
        for (prefixes, family) in FAMILIES {
            if prefixes.iter().any(|prefix| self.0.starts_with(prefix)) {
                _ = write!(text, "\n{family}");
            }
        }
        text
    }
}
