//! Errors for live references to what is undefined or discarded.

use std::collections::BTreeMap;

use super::{Contents, Referent};
use crate::diagnostic::{Diagnostic, Failure, Log, Result};
use crate::ids::{SectionId, SymbolId};
use crate::input::Status;
use crate::options::Response;
use crate::resolve::Program;

/// How many referrers an error lists.
const MOST_REFERRERS: usize = 3;

/// `dangling` pairs a section with the index of one of its references.
pub(super) fn report(
    program: &Program,
    contents: &Contents,
    mut dangling: Vec<(SectionId, usize)>,
    log: &Log,
) -> Result<()> {
    dangling.sort_unstable();
    dangling.dedup();
    let mut errors = Vec::new();
    let mut referrers: BTreeMap<SymbolId, Vec<String>> = BTreeMap::new();
    for (holder, index) in dangling {
        let (section, reference) = (&program.sections[holder], &contents.references[index]);
        let place = || format!("{} at offset {:#x}", program.describe(holder), reference.offset);
        let is_table =
            [&b".eh_frame"[..], b".gcc_except_table", b".ARM.ex"].iter().any(|n| section.name.starts_with(n));
        match reference.spot.referent {
            // A reference that writes nothing only asks for its target to be kept.
            _ if program.target.width_of(reference.kind) == Some(0) => {}
            Referent::Undefined(_) if program.options.relocatable => {}
            Referent::Undefined(symbol) => referrers.entry(symbol).or_default().push(place()),
            Referent::Section(target) if section.shape.is_allocated() && !is_table => {
                let name = program.spell(program.name_of(section.object, reference.symbol));
                let why = match program.sections[target].status {
                    Status::Duplicate => "another object's copy of its group is used",
                    _ => "the script discards it",
                };
                let error =
                    Diagnostic::error("discarded-section", format!("`{name}` is used, but its section is discarded"));
                errors.push(
                    error
                        .note(format!("it lies in {}, and {why}", program.describe(target)))
                        .note(format!("used by {}", place())),
                );
            }
            _ => {}
        }
    }
    for (symbol, places) in referrers {
        let name = program.spell(program.symbols[symbol].name);
        let mut error = Diagnostic::error("undefined-symbol", format!("`{name}` is not defined"));
        error.missing = Some(crate::names::text(program.symbols[symbol].name).into_owned());
        error.notes.extend(places.iter().take(MOST_REFERRERS).map(|place| format!("used by {place}")));
        if places.len() > MOST_REFERRERS {
            error = error.note(format!("and in {} more places", places.len() - MOST_REFERRERS));
        }
        match program.options.unresolved {
            Response::Error => errors.push(error),
            Response::Warn => log.warn(error),
            Response::Ignore => {}
        }
    }
    Failure::unless_empty(errors)
}
