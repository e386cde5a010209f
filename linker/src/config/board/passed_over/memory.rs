//! The regions in which a script puts code, variables, the stack and the heap.

use std::ops::Range;

use firmld_boards::conventions::REGION_ALIASES;
use firmld_boards::{Area, Board, BoardRegion, Init, Kind, Located, Position};

use super::{Adoption, Bank};
use crate::base::diagnostic::Diagnostic;

/// Whether a runtime's script puts its own sections in the region of this name.
pub(super) fn is_role(name: &str) -> bool {
    ["FLASH", "RAM"].contains(&name) || REGION_ALIASES.iter().any(|row| row.0 == name)
}

/// The regions that a key of the board lists, given as in [`REGION_ALIASES`].
fn setting<'b>(board: &'b mut Board, table: &str, key: &str) -> &'b mut [Located<String>] {
    match (table, key) {
        ("stack", _) => board.stack.region.as_mut_slice(),
        ("heap", _) => board.heap.region.as_mut_slice(),
        (_, "code") => &mut board.place.code.0,
        (_, "rodata") => &mut board.place.rodata.0,
        (_, "data") => &mut board.place.data.0,
        _ => &mut board.place.bss.0,
    }
}

impl Adoption<'_> {
    /// The script's region for one of riscv-rt's aliases. cortex-m-rt has only FLASH and RAM.
    pub(super) fn bank_for(&self, alias: &str) -> Option<&Bank> {
        let is_image = matches!(alias, "REGION_TEXT" | "REGION_RODATA");
        self.banks.get(alias).or(self.banks.get(if is_image { "FLASH" } else { "RAM" }))
    }

    /// Whether the user's board file gives a region's bounds, or divides it.
    fn is_settled(&self, region: &BoardRegion) -> bool {
        let area = &region.area;
        self.is_stated(area.origin.origin)
            || self.is_stated(area.length.origin)
            || self.board.partitions.iter().any(|partition| area.range().contains(&partition.origin))
    }

    /// Puts each kind of content in the board's region that holds the script's, and within the script's bounds.
    pub(super) fn main_regions(&mut self) {
        let mut roles = Vec::new();
        for &(alias, table, key) in REGION_ALIASES {
            let Some(bank) = self.bank_for(alias).cloned() else { continue };
            let current = setting(self.board, table, key)[0].clone();
            let is_open = self.board.region(&current).is_some_and(|region| !self.is_settled(region));
            let is_usable = |region: &&BoardRegion| {
                *region.init == Init::Reset && (*region.kind == Kind::Ram || matches!(key, "code" | "rodata"))
            };
            match self.holder(bank.range.start).filter(is_usable).cloned() {
                Some(region) => roles.push((table, key, is_open && !self.is_stated(current.origin), bank, region)),
                None if self.is_same_chip => {
                    self.is_same_chip = false;
                    // An emulator is meant to differ from the chip that a script describes.
                    if is_open && !self.is_stated(current.origin) && self.board.qemu.is_none() {
                        self.warn_of_other_memory(&bank, &current);
                    }
                }
                None => {}
            }
        }
        if !self.is_same_chip {
            return;
        }
        for (table, key, is_open, bank, region) in &roles {
            let name = self.located(region.area.name.value.clone(), bank.name.span);
            let first = &mut setting(self.board, table, key)[0];
            if *is_open && *first != name {
                *first = name;
            }
        }
        for region in self.board.regions.clone() {
            let banks = roles.iter().filter(|role| role.4 == region).map(|role| &role.3);
            let ends = banks.clone().min_by_key(|bank| bank.range.start).zip(banks.max_by_key(|bank| bank.range.end));
            if let Some((lowest, highest)) = ends.filter(|_| !self.is_settled(&region)) {
                self.narrow(&region, lowest, highest);
            }
        }
    }

    fn warn_of_other_memory(&mut self, bank: &Bank, used: &str) {
        let (name, Range { start, end }) = (&bank.name.text, &bank.range);
        let message = format!("the board cannot start with {name} at {start:#x}, so its own {used} is used");
        let toml = format!("memory.{used} = {{ origin = {start:#x}, length = {:#x} }}", end - start);
        let help = format!("remove the script if it is for another chip, or say it in the board:\n{toml}");
        self.leftovers.warnings.push(Diagnostic::warning("board", message).at(bank.name.span).help(help));
    }

    /// Reserves what a region has below and above the script's.
    fn narrow(&mut self, region: &BoardRegion, lowest: &Bank, highest: &Bank) {
        let whole = region.area.range();
        // A script has a region of its own for what a board puts at the start of the image.
        let first = self.board.rules.iter().filter(|(_, rule)| rule.position.as_deref() == Some(&Position::Start));
        let header: u64 = first.filter_map(|(_, rule)| Some(rule.length.as_ref()?.0)).sum();
        if *region.kind == Kind::Ram || lowest.range.start - whole.start != header {
            self.reserve(format!("below-{}", lowest.name.text), whole.start..lowest.range.start, lowest.name.span);
        }
        self.reserve(format!("above-{}", highest.name.text), highest.range.end..whole.end, highest.length_span);
    }

    pub(super) fn reserve(&mut self, name: String, range: Range<u64>, span: firmld_grammar::Span) {
        if !range.is_empty() {
            let (origin, length) = (self.located(range.start, span), self.located(range.end - range.start, span));
            self.board.reserved.push(Area { name: self.located(super::sections::plain(&name), span), origin, length });
        }
    }
}
