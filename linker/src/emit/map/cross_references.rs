//! `--cref`

use super::text::Text;
use crate::base::ids::{IndexVec, SymbolId, index_vec};
use crate::model::input::SymbolSection;
use crate::model::program::Program;

const FILE_COLUMN: usize = 50;

/// Lists each global symbol with the files that define it, then those that use it, the latest first.
pub(super) fn write(program: &Program, text: &mut Text) {
    let mut mentions: IndexVec<SymbolId, _> = index_vec![Vec::new(); program.symbols.iter().len()];
    for (id, object) in program.objects.iter_enumerated().rev() {
        for (index, &symbol) in (object.first_global..).zip(&object.globals) {
            let rank = match object.symbol(index).map(|raw| raw.section) {
                Some(SymbolSection::Undefined) | None => 2,
                Some(SymbolSection::Common) => 1,
                Some(_) => 0,
            };
            mentions[symbol].push((rank, id));
        }
    }
    let mentioned = program.symbols.iter().filter(|&(id, _)| !mentions[id].is_empty());
    let mut names: Vec<_> = mentioned.map(|(id, symbol)| (text.spelling(symbol.name), id)).collect();
    names.sort_unstable();

    text.end_line().line("Cross Reference Table").end_line().put("Symbol").pad(FILE_COLUMN).line("File");
    for (name, id) in names {
        text.put(name);
        mentions[id].sort_by_key(|&(rank, _)| rank);
        for &(_, object) in &mentions[id] {
            text.pad(FILE_COLUMN).file(program.objects[object].name).end_line();
        }
    }
}
