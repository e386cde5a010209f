//! Fits what the catalogue knows of boot code to the board that extends it.
//!
//! An entry reserves the words that the chip reads its settings from, and has a rule at each, so that the image holds
//! either the program's value or erased bytes. That suits only the image that the chip starts, and it must not break a
//! stored board that took care of these ranges itself.

use crate::{Board, Kind, Origin, Rule, Source};

/// Whether NXP's or Renesas's code gives such settings in a section of this name.
pub fn is_settings_section(name: &[u8]) -> bool {
    name == b".crp" || name.starts_with(b".option_setting")
}

/// Drops the catalogue's reserved ranges and rules at fixed addresses that the user's own take the place of.
pub(crate) fn yield_to_user(board: &mut Board, sources: &[Source]) {
    let is_users = |origin: Origin| sources[origin.file].path.is_some();
    let users = board.reserved.iter().filter(|area| is_users(area.name.origin));
    let users: Vec<_> = users.map(|area| area.range()).collect();
    board.reserved.retain(|area| {
        let is_covered = users.iter().any(|own| own.start <= *area.origin && area.range().end <= own.end);
        is_users(area.name.origin) || !is_covered
    });

    let address = |rule: &Rule| rule.address.as_ref().map(|address| (address.0, address.origin));
    let fixed: Vec<_> = board.rules.iter().filter_map(|(_, rule)| address(rule)).collect();
    let is_emitted = |word: u64| {
        let area = board.reserved.iter().find(|area| area.range().contains(&word) && !is_users(area.blame()))?;
        let is_taken = fixed.iter().any(|&(other, origin)| is_users(origin) && area.range().contains(&other));
        let region = board.regions.iter().find(|region| region.area.range().contains(&word))?;
        // Behind a bootloader, these words are the bootloader's, and writing them would erase its first page.
        let is_elsewhere = board.partition().is_some_and(|own| !own.range().contains(&word));
        let comes_first = board.free_ranges(region).first()?.start < word;
        Some(*region.kind == Kind::Flash && comes_first && !is_elsewhere && !is_taken)
    };
    let is_kept = |rule| address(rule).is_none_or(|(word, origin)| is_users(origin) || is_emitted(word) == Some(true));
    board.rules.0 = board.rules.iter().filter(|(_, rule)| is_kept(rule)).cloned().collect();
}
