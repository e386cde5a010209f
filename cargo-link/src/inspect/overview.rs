//! The tables of `report`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use firmld_analysis::names::{demangle, grouped, size};
use firmld_analysis::report::{Cost, Index, Report, Symbol, logs};

use super::cell::{Cell, Link};
use super::document::Document;

/// A handler of more vectors than this is a default, and gets one row.
const SHARED_BY: usize = 3;

/// Writes the whole account.
pub fn write(report: &Report, out: &mut Document) {
    title(report, out);
    super::cuts::overflows(report, out);
    regions(report, out);
    sections(report, out);
    owners(report, out);
    symbols(report, out);
    super::cuts::write(report, out);
    details(report, out);
    caveats(report, out);
}

pub fn title(report: &Report, out: &mut Document) {
    let summary = format!("{}, {}", report.target, Cost::of_image(report).describe());
    out.title(Cell::name(&report.image.to_string_lossy()), &summary);
}

/// The tables that come after the sizes.
pub fn details(report: &Report, out: &mut Document) {
    let gaps = (report.gaps.iter())
        .map(|gap| [region(report, Some(gap.region)), Cell::address(gap.address), Cell::number(gap.size)]);
    out.table("Gaps", ["Region", "Address", "Size"], gaps);
    vectors(report, out);
    start_up(report, out);
    log_statements(report, out);
    let savings = report.savings.iter().map(|saving| [Cell::text(&saving.technique), Cell::number(saving.bytes)]);
    out.table("Saved by the linker", ["Technique", "Bytes"], savings);
}

pub fn caveats(report: &Report, out: &mut Document) {
    if let Some(chip) = &report.unconfirmed_chip {
        out.remarks("Unconfirmed chip", &[format!("Only one source gives the memory of {chip}.")]);
    }
    out.remarks(super::CAVEATS, &report.caveats);
}

fn region(report: &Report, index: Option<Index>) -> Cell {
    index.map_or_else(Cell::default, |index| Cell::name(&report.regions[index as usize].name))
}

pub fn regions(report: &Report, out: &mut Document) {
    let declared = report.regions.iter().filter(|region| region.length != 0 || region.used != 0);
    let rows = declared.map(|region| {
        let (name, origin, used) = (Cell::name(&region.name), Cell::address(region.origin), Cell::number(region.used));
        let known = |cell| if region.implied { Cell::default() } else { cell };
        let remark = match (region.excess(), region.filler) {
            (0, 0) => Cell::default(),
            (0, filler) => Cell::faint(format!("{} more as stack or heap", size(filler))),
            (excess, _) => Cell::alarming(format!("{} too small", size(excess))),
        };
        let [free, length, percent, bar] = [
            Cell::number(region.free()),
            Cell::number(region.length),
            Cell::percent(region.used, region.length),
            Cell::bar(region.used, region.length),
        ]
        .map(known);
        [name, origin, used, free, length, percent, bar, remark]
    });
    out.table("Regions", ["Region", "Origin", "Used", "Free", "Length", "Full", "", ""], rows);
}

pub fn sections(report: &Report, out: &mut Document) {
    let mut sections: Vec<_> = report.sections.iter().enumerate().collect();
    sections.sort_by_key(|(_, section)| (section.region, section.address));
    let rows = sections.into_iter().map(|(index, section)| {
        [
            Cell::name(&section.name).linked(Link::Section(index)),
            region(report, section.region),
            Cell::address(section.address),
            Cell::number(section.size),
            Cell::faint(section.holds()),
            region(report, section.load_region),
            section.load_address.map_or_else(Cell::default, Cell::address),
        ]
    });
    out.table("Sections", ["Section", "Region", "Address", "Size", "", "Stored in", "At"], rows);
}

pub fn owners(report: &Report, out: &mut Document) {
    let whole = Cost::of_image(report).total();
    let owners = report.owners.iter().enumerate();
    let mut owners: Vec<_> =
        owners.map(|(index, owner)| (owner.flash.saturating_add(owner.ram), index, owner)).collect();
    owners.retain(|owner| owner.0 != 0);
    owners.sort_by_key(|owner| Reverse(owner.0));
    let has_guesses = owners.iter().any(|(.., owner)| owner.approximate != 0);
    let rows = owners.iter().map(|&(total, index, owner)| {
        [
            Cell::name(&owner.name).linked(Link::Owner(index)),
            Cell::faint(owner.version.clone().unwrap_or_default()),
            Cell::number(owner.flash),
            Cell::number(owner.ram),
            if has_guesses { Cell::number(owner.approximate) } else { Cell::default() },
            Cell::percent(total, whole),
            Cell::bar(total, owners[0].0),
        ]
    });
    out.ranking("Owners", ["Owner", "Version", "Flash", "RAM", "Guessed", "Share", ""], rows);
}

fn symbols(report: &Report, out: &mut Document) {
    let mut symbols = report.distinct_symbols();
    symbols.sort_by_key(|symbol| Reverse(symbol.size));
    let rows = symbols.into_iter().map(|symbol| {
        let section = &report.sections[report.parts[symbol.part as usize].section as usize];
        let owner = Cell::owner(report, symbol.part);
        [Cell::number(symbol.size), Cell::name(&section.name), owner, Cell::symbol(report, symbol)]
    });
    out.ranking("Largest symbols", ["Size", "Section", "Owner", "Symbol"], rows);
}

fn vectors(report: &Report, out: &mut Document) {
    let mut sharers = BTreeMap::<_, Vec<_>>::new();
    report.vectors.iter().for_each(|vector| sharers.entry(vector.address).or_default().push(vector));
    let (mut rows, mut defaults) = (Vec::new(), Vec::new());
    for vector in &report.vectors {
        let named = demangle(vector.name.as_bytes());
        let symbol = vector.handler.map(|symbol| &report.symbols[symbol as usize]);
        let handler = symbol.map_or_else(|| Cell::name(&named), |symbol| Cell::symbol(report, symbol));
        let address = Cell::address(vector.address);
        let group = &sharers[&vector.address];
        if group.len() <= SHARED_BY {
            let role =
                firmld_analysis::vector_table::name(vector.index.into()).unwrap_or_else(|| "reserved".to_owned());
            let alias = Cell::name(if symbol.is_none_or(|symbol| symbol.name == vector.name) { "" } else { &named });
            rows.push([Cell::figure(vector.index.to_string()), Cell::text(role), address, handler, alias]);
        } else if group[0].index == vector.index {
            let role = Cell::faint(format!("{} others", group.len()));
            defaults.push([Cell::default(), role, address, handler, Cell::default()]);
        }
    }
    out.table("Vector table", ["No.", "Vector", "Value", "Handler", "Named as"], rows.into_iter().chain(defaults));
}

fn start_up(report: &Report, out: &mut Document) {
    let Some(rehearsal) = &report.rehearsal else { return };
    let holds_it = |symbol: &&Symbol| symbol.function && rehearsal.address.wrapping_sub(symbol.address) < symbol.size;
    let function = report.symbols.iter().rfind(holds_it).map(|symbol| format!(", in {}", symbol.shown()));
    let end = match rehearsal.reached_main {
        true => "to main".to_owned(),
        false => format!("to {:#x}{}, where {}", rehearsal.address, function.unwrap_or_default(), rehearsal.reason),
    };
    let (instructions, guesses) = (grouped(rehearsal.instructions), grouped(rehearsal.guesses));
    out.remarks("Start-up", &[format!("Rehearsed {end}. Instructions: {instructions}. Branches guessed: {guesses}.")]);
}

fn log_statements(report: &Report, out: &mut Document) {
    let mut counts = BTreeMap::<_, [u32; logs::LEVELS.len()]>::new();
    for statements in &report.log_statements {
        if let Some(level) = logs::LEVELS.iter().position(|level| *level == statements.level) {
            counts.entry(&statements.owner).or_default()[level] = statements.count;
        }
    }
    let rows = counts.into_iter().map(|(owner, counts)| {
        let [error, warn, info, debug, trace, println] = counts.map(|count| Cell::number(count.into()));
        [Cell::name(owner), error, warn, info, debug, trace, println]
    });
    let [error, warn, info, debug, trace, println] = logs::LEVELS;
    out.table("defmt statements", ["Crate", error, warn, info, debug, trace, println], rows);
}
