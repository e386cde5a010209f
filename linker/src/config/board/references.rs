//! What input sections refer to. A board must know before garbage collection decodes the relocations.

use std::convert::Infallible;

use crate::base::ids::{SectionId, SymbolId};
use crate::model::input::Relocation;
use crate::model::program::Program;

/// A section's relocations. Damaged ones are reported if the section turns out to be live.
pub(crate) fn relocations(program: &Program, id: SectionId) -> Vec<Relocation> {
    let mut all = Vec::new();
    if let Ok(relocations) = program.object_of(id).relocations(&program.sections[id]) {
        let Ok(()) = relocations.try_for_each(|relocation| {
            all.push(relocation);
            Ok::<_, Infallible>(())
        });
    }
    all
}

/// The allocated sections that refer to a symbol, each with a relocation that does.
pub(crate) fn uses(program: &Program, name: &str) -> Vec<(SectionId, Relocation)> {
    let Some(symbol): Option<SymbolId> = program.symbols.find(name) else { return Vec::new() };
    let mut found = Vec::new();
    for object in program.objects.iter().filter(|object| object.globals.contains(&symbol)) {
        for id in object.section_ids().filter(|&id| program.sections[id].shape.is_allocated()) {
            let own = relocations(program, id).into_iter().filter(|own| object.global(own.symbol) == Some(symbol));
            found.extend(own.map(|relocation| (id, relocation)));
        }
    }
    found
}
