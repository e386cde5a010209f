//! Finds what start-up code can reach before the further banks are initialised.
//!
//! The search starts at the reset code and follows every relocation, since a function's address may be called later
//! and constants may be read. It stops at the call before which the banks are initialised, and at `main`. It does not
//! enter vector tables or trap entries: start-up code takes their addresses, but interrupts come later. The order of
//! calls within a function is unknown, so all that reset code calls counts as early.

use std::collections::BTreeSet;

use firmld_boards::conventions::{HOOKS, Hook, KnownTo, RISCV_VECTOR_SECTIONS, vector_sections};

use crate::base::ids::{SectionId, SymbolId};
use crate::config::board::needs::{self, Needs};
use crate::config::board::references::relocations;
use crate::model::input::{Named, Relocation};
use crate::model::program::Program;

/// The functions at which the banks are ready.
fn stops(needs: &Needs) -> Vec<&'static str> {
    let before = |hook| if let Hook::Before(name) = hook { Some(name) } else { None };
    let own = match needs.hook {
        // The tables are read before any C library starts.
        Some(Hook::Tables | Hook::SectionTables) => HOOKS.iter().filter_map(|row| before(row.1)).collect(),
        hook => Vec::from_iter(hook.and_then(before)),
    };
    own.into_iter().chain(["main"]).collect()
}

/// The sections that a symbol leads to, through the script's aliases if it is one.
fn sections_of(program: &Program, symbol: SymbolId, stops: &[SymbolId]) -> Vec<SectionId> {
    let mut symbols = vec![symbol];
    let mut next = 0;
    while let Some(&own) = symbols.get(next) {
        next += 1;
        if program.symbols[own].slot.is_some() && !stops.contains(&own) {
            let read = program.reads.iter().filter(|pair| pair.0 == own && !symbols.contains(&pair.1));
            symbols.extend(read.map(|pair| pair.1).collect::<Vec<_>>());
        }
    }
    symbols.into_iter().filter(|own| !stops.contains(own)).filter_map(|own| program.section_read_as(own)).collect()
}

fn targets(program: &Program, from: SectionId, relocation: &Relocation, stops: &[SymbolId]) -> Vec<SectionId> {
    let object = program.object_of(from);
    let targets = match object.global(relocation.symbol) {
        Some(symbol) => sections_of(program, symbol, stops),
        None => Vec::from_iter(object.symbol(relocation.symbol).and_then(|own| object.section_of(&own))),
    };
    targets.into_iter().map(|target| program.kept_copy(target)).collect()
}

pub(super) fn sections(program: &Program, needs: &Needs) -> BTreeSet<SectionId> {
    // Supplied reset code calls nothing else before it initialises the banks.
    let root = if needs.supplies_reset() { Some("SystemInit") } else { needs.entry };
    let stops: Vec<_> = stops(needs).into_iter().filter_map(|name| program.symbols.find(name)).collect();
    let unnamed_table = needs::unnamed_vector_table(program);
    let is_for_interrupts = |id: SectionId| {
        let section = &program.sections[id];
        let mut tables = vector_sections(KnownTo::Boards).chain([".vector", ".vtable"]);
        section.named == Named::Vectors
            || Some(id) == unnamed_table
            || section.name.starts_with(b".trap")
            || tables.any(|name| name.as_bytes() == section.name)
    };
    let mut waiting = Vec::from_iter(root.and_then(|name| program.section_defining(name)));
    // A start-up file may call its reset code anything, but the second word of its table leads there.
    if let Some(table) = needs::named_vector_table(program).filter(|_| needs.has_start_up_file()) {
        let reset = relocations(program, table).into_iter().filter(|relocation| relocation.offset == 4);
        waiting.extend(reset.flat_map(|relocation| targets(program, table, &relocation, &stops)));
    }
    let mut early = BTreeSet::from_iter(waiting.clone());
    while let Some(id) = waiting.pop() {
        let name = program.sections[id].name;
        // WCH's start-up files list their handlers in the section of the reset code.
        let holds_table = RISCV_VECTOR_SECTIONS.split(' ').any(|own| own.as_bytes() == name);
        for relocation in relocations(program, id) {
            if holds_table
                && !program.arch.abi().has_vector_table
                && relocation.kind == program.arch.address_relocation()
            {
                continue;
            }
            let targets = targets(program, id, &relocation, &stops).into_iter();
            waiting.extend(targets.filter(|&target| !is_for_interrupts(target) && early.insert(target)));
        }
    }
    early
}
