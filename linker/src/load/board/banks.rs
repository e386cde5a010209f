//! Sends a section that is named for a bank, such as `.ccmram` or `.dtcm_bss`, to that bank.

use firmld_boards::conventions::{BANK_SUFFIXES, BANKS, Bank};
use firmld_boards::{Board, BoardRegion, Kind, List, Located, Rule, Shape};

use crate::base::diagnostic::Diagnostic;
use crate::config::board::needs::Orphan;

/// A name as [`Bank::names`] has it.
fn plain(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}

/// The names of banks that a section's name may hold: its first component, whole and without a suffix.
fn stems(section: &str) -> Vec<String> {
    let first = section.strip_prefix('.').and_then(|rest| rest.split('.').next()).map(plain);
    let suffixes = [""].into_iter().chain(BANK_SUFFIXES.split(' '));
    suffixes.filter_map(|suffix| Some(first.as_ref()?.strip_suffix(suffix)?.to_owned())).collect()
}

fn known_bank(section: &str) -> Option<&'static Bank> {
    let stems = stems(section);
    BANKS.iter().find(|bank| bank.names.split(' ').any(|name| stems.iter().any(|stem| stem == name)))
}

/// The region that a section is named for. `.ram` and `.flash` name a kind of memory rather than a bank.
fn region_for<'b>(board: &'b Board, section: &str) -> Option<&'b BoardRegion> {
    let named = |name: &str| board.regions.iter().find(|region| plain(&region.area.name) == name);
    let own =
        stems(section).iter().filter(|stem| !["ram", "flash"].contains(&stem.as_str())).find_map(|stem| named(stem));
    own.or_else(|| {
        let bank = known_bank(section)?;
        let at_address = || board.regions.iter().find(|region| Some(*region.area.origin) == bank.address);
        bank.names.split(' ').find_map(named).or_else(at_address)
    })
}

/// The board with a last rule for each bank that any of the sections is named for, if there is one.
pub(super) fn with_rules(board: &Board, orphans: &[Orphan]) -> Option<Board> {
    let mut rules = Vec::new();
    for region in &board.regions {
        let here = |value: String| Located { value, origin: region.area.name.origin };
        let can_live_there =
            |own: &&Orphan| *region.kind == Kind::Ram || matches!(own.shape, Shape::Code | Shape::Rodata);
        let own = orphans.iter().filter(can_live_there).filter(|own| region_for(board, &own.name) == Some(region));
        let section = List(own.map(|orphan| here(orphan.name.clone())).collect());
        if !section.is_empty() {
            let name = board.unused_rule_name(&region.area.name.to_lowercase());
            rules.push((here(name), Rule { section, region: List(vec![region.area.name.clone()]), ..Rule::default() }));
        }
    }
    (!rules.is_empty()).then(|| {
        let mut board = board.clone();
        board.rules.0.extend(rules);
        board
    })
}

/// Warnings for the sections that are named for a usual bank which the board does not have.
pub(super) fn missing(board: &Board, orphans: &[Orphan]) -> Vec<Diagnostic> {
    let lost = orphans.iter().filter(|own| known_bank(&own.name).is_some() && region_for(board, &own.name).is_none());
    let warn = |Orphan { name, .. }: &Orphan| {
        let regions: Vec<_> = board.regions.iter().map(|region| region.area.to_string()).collect();
        Diagnostic::warning("board", format!("the section {name} is named for a bank that the board does not have"))
            .note(format!("the regions are {}", regions.join(", ")))
            .help(format!("say where it goes: rule.bank = {{ section = \"{name}\", region = \"RAM\" }}"))
    };
    lost.map(warn).collect()
}
