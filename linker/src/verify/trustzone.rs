//! Holds a finished image against the security that its board gives each address.
//!
//! Non-secure code can enter the secure state at any `sg` in non-secure callable memory, and nowhere else. So each entry
//! function must start there, and nothing else there may look like `sg`, not even a checksum.

use firmld_boards::Security;
use firmld_isa::arm::gateway::{SECTION, SG};
use object::elf;

use crate::base::diagnostic::{Diagnostic, Failure, Result};
use crate::base::names::text;
use crate::emit::formats::Flat;
use crate::emit::write::Image;
use crate::layout::Layout;
use crate::load::resolve::gateways::entry_functions;
use crate::model::board::LoadedBoard;
use crate::model::symbols::{Definition, Demand};

pub(crate) fn check(layout: &Layout, image: &Image) -> Result<()> {
    let loaded = layout.program.options.loaded_board.as_deref().filter(|loaded| loaded.board.has_trustzone());
    let Some((loaded, own)) = loaded.and_then(|loaded| Some((loaded, loaded.board.partition()?))) else {
        return Ok(());
    };
    let entries: Vec<_> = entry_functions(&layout.program.symbols)
        .filter_map(|function| function.entry)
        .filter_map(|id| Some((layout.symbol(id)? & !1, layout.program.symbols[id].name)))
        .collect();
    let findings = [
        misplaced_entry(loaded, &entries),
        stray_gateway(loaded, &Flat::of(layout, image), &entries),
        section_in_other_state(loaded, layout),
        uncallable_import(loaded, layout),
    ];
    let locate = |finding: Diagnostic| finding.at(loaded.span(own.name.origin));
    Failure::unless_empty(findings.into_iter().flatten().map(locate).collect())
}

/// The address and the name of an entry function.
type Entry<'a> = (u64, &'a [u8]);

fn error(message: String) -> Diagnostic {
    Diagnostic::error("gateway", message)
}

fn misplaced_entry(LoadedBoard { board, .. }: &LoadedBoard, entries: &[Entry]) -> Option<Diagnostic> {
    let is_callable = |address| board.gateways().is_some_and(|gateways| gateways.range().contains(address));
    let name = text(entries.iter().find(|entry| !is_callable(&entry.0))?.1);
    let own = &board.partition()?.name;
    Some(match board.gateways() {
        _ if board.is_non_secure() => error(format!("`{name}` is a secure entry function, and {own} is non-secure"))
            .help("move it to the secure image, and link this one with that image's import library"),
        None => error(format!("the entry function `{name}` needs a gateway, and {own} has no partition for one"))
            .help(format!("add one with `origin = \"after {own}\"` and `security = \"non-secure-callable\"`")),
        Some(gateways) => error(format!("the entry function `{name}` has its own gateway, outside {gateways}"))
            .help(format!("put it in a section called {SECTION}.{name}")),
    })
}

fn stray_gateway(LoadedBoard { board, .. }: &LoadedBoard, flat: &Flat, entries: &[Entry]) -> Option<Diagnostic> {
    let gateways = board.gateways()?;
    let bytes = flat.bytes_in(gateways.range());
    let is_stray = |&(address, code): &(u64, &[u8])| code == SG && entries.iter().all(|entry| entry.0 != address);
    let (address, _) = gateways.range().zip(bytes.windows(SG.len())).step_by(2).find(is_stray)?;
    let message = format!("the bytes at {address:#x} in {} read as `sg`, and start no entry function", gateways.name);
    Some(error(message).note("non-secure code could enter the secure state there"))
}

/// Only a rule with an address can put a section there.
fn section_in_other_state(LoadedBoard { board, .. }: &LoadedBoard, layout: &Layout) -> Option<Diagnostic> {
    layout.occupied_outputs().find_map(|id| {
        let placed = layout.addresses.outputs[id];
        let mut ends = [placed.address, placed.end().saturating_sub(1)].into_iter();
        let is_foreign = |security: Security| security.is_secure() == board.is_non_secure();
        let address = ends.find(|&address| board.security_at(address).is_some_and(is_foreign))?;
        let [image, memory] = if board.is_non_secure() { ["non-secure", "secure"] } else { ["secure", "non-secure"] };
        let name = text(layout.plan.outputs[id].name);
        Some(Diagnostic::error(
            "board",
            format!("the image is {image}, and {name} lies in {memory} memory at {address:#x}"),
        ))
    })
}

/// A function from an import library that was made for another layout, or that lists more than gateways.
fn uncallable_import(LoadedBoard { board, .. }: &LoadedBoard, layout: &Layout) -> Option<Diagnostic> {
    let is_callable = |address: u64| {
        let mut partitions = board.partitions.iter().filter_map(|partition| board.gateways_of(partition));
        partitions.any(|gateways| board.in_own_alias(gateways).range().contains(&address))
    };
    let (_, symbol) = layout.program.symbols.iter().filter(|_| board.is_non_secure()).find(|(_, symbol)| {
        let is_imported = symbol.definition == Definition::Absolute && symbol.kind == elf::STT_FUNC;
        let is_secure = || board.security_at(symbol.value).is_some_and(Security::is_secure);
        is_imported && symbol.demand != Demand::None && is_secure() && !is_callable(symbol.value)
    })?;
    let (name, library) = (text(symbol.name), layout.program.objects[symbol.object?].name);
    let message = format!("{library} has `{name}` at {:#x}, where non-secure code cannot call it", symbol.value & !1);
    Some(error(message).help("link the secure image with the same board, and use the import library of that link"))
}
