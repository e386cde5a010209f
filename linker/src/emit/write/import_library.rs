//! `--out-implib`: an object that holds nothing but the addresses that another image may use.

use std::path::Path;

use object::elf;
use object::write::elf::Sym;

use super::{Origin, SectionTable, SymbolTable, for_each_symbol};
use crate::base::diagnostic::Diagnostic;
use crate::base::output_file::OutputFile;
use crate::layout::Layout;
use crate::load::resolve::gateways;
use crate::model::input::plain_symbol;

/// Writes the secure entry functions or, without `--cmse-implib`, all global symbols that objects define.
pub(crate) fn write(layout: &Layout, path: &Path) -> Result<OutputFile, Diagnostic> {
    let (program, arch) = (layout.program, layout.program.arch);
    let entries: foldhash::HashSet<_> = gateways::entry_functions(&program.symbols).filter_map(|f| f.entry).collect();
    let mut exported = Vec::new();
    for_each_symbol(layout, |symbol| {
        let Origin::Global(id) = symbol.origin else { return };
        let is_visible = program.symbols[id].slot.is_none() && !program.symbols[id].is_hidden();
        let is_exported = if program.options.cmse { entries.contains(&id) } else { is_visible };
        if is_exported {
            exported.push((symbol.address, id, symbol.size));
        }
    });
    exported.sort_unstable();
    let mut symbols = SymbolTable::new(arch);
    for (st_value, id, st_size) in exported {
        let symbol = &program.symbols[id];
        let binding = if symbol.is_weak { elf::STB_WEAK } else { elf::STB_GLOBAL };
        symbols.push(symbol.name, Sym { st_size, ..plain_symbol(binding, symbol.kind, None, st_value) });
    }
    let file = OutputFile::create(path, false)?;
    let mut table = SectionTable::new(arch, arch.encoder().file_header_size());
    table.add_symbols(&symbols);
    file.put(0, &table.finish_object(layout.synthesized.attributes.flags, &file)?)?;
    Ok(file)
}
