//! `--symbol-ordering-file`: the sections of the listed symbols come first in their rules, in the list's order.

use foldhash::HashMap;

use crate::base::diagnostic::{Diagnostic, Log, Result};
use crate::base::ids::SectionId;
use crate::base::names::text;
use crate::base::store::FileStore;
use crate::load::rules::Matches;
use crate::model::program::Program;

/// Reads the list, which has a name on each line, and gives each symbol's section its rank.
pub(crate) fn read_symbol_order(program: &Program, matches: &mut Matches, store: &FileStore, log: &Log) -> Result<()> {
    let Some(path) = &program.options.symbol_order else { return Ok(()) };

    let list = text(store.require(path)?.bytes());
    let lines = list.trim_start_matches('\u{feff}').lines().map(str::trim);
    let names: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    // From the last to the first, so that a name that is listed twice keeps its earlier rank.
    let ranks: HashMap<&[u8], usize> =
        names.iter().enumerate().rev().map(|(rank, name)| (name.as_bytes(), rank)).collect();

    let mut is_found = vec![false; names.len()];
    for (name, section) in definitions(program) {
        let Some(&rank) = ranks.get(name) else { continue };
        is_found[rank] = true;
        // The `.init` sections together form one function, and so do the `.fini` sections. They must stay in load
        // order.
        if !matches!(program.sections[section].name, b".init" | b".fini") {
            matches.ranks.entry(section).and_modify(|known| *known = rank.min(*known)).or_insert(rank);
            // This stops `--optimize-size` from reordering the section, since it never moves one that has `KEEP`.
            matches.sections[section].keep = true;
        }
    }
    let unmatched =
        names.iter().filter(|name| !is_found[ranks[name.as_bytes()]] && !program.options.quiet_symbol_order);
    for name in unmatched {
        let message = format!("{} lists `{name}`, which no object defines in a section", path.display());
        log.warn(Diagnostic::warning("symbol-order", message).help("--no-warn-symbol-ordering passes over such names"));
    }
    Ok(())
}

/// The name and section of every symbol that has one, the local ones too.
fn definitions<'p>(program: &'p Program) -> impl Iterator<Item = (&'p [u8], SectionId)> {
    let globals = program.symbols.iter().filter_map(|(_, symbol)| Some((symbol.name, symbol.section()?)));
    let locals = program.objects.iter().flat_map(|object| {
        object.locals().filter_map(|symbol| Some((object.symbol_name(&symbol)?, object.section_of(&symbol)?)))
    });
    globals.chain(locals)
}
