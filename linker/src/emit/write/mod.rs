//! Produces the output file.

pub(crate) mod compress;
mod debug;
mod debug_relocations;
mod debug_symbols;
mod elf;
mod image;
pub(crate) mod import_library;
mod relocations;
mod sections;
mod streams;
mod symbols;

pub(crate) use self::elf::{elf_with_symbols, write_elf};
pub(crate) use self::image::Image;
pub(crate) use self::sections::SectionTable;
pub(crate) use self::symbols::{Origin, OutputSymbolSection, SymbolTable, for_each_symbol};
use crate::base::diagnostic::Result;
use crate::base::parallel;
use crate::layout::Layout;

/// Builds the sections' bytes and the symbol table, side by side if there is enough to do.
pub(crate) fn build(layout: &Layout) -> Result<(Image, SymbolTable)> {
    let symbols: usize = layout.program.objects.iter().map(|object| object.symbols.count() as usize).sum();
    let threads =
        parallel::threads_for(layout.program.options.threads, 64 * layout.contents.references.len().min(symbols));
    let (image, symbols) = parallel::join(threads, || Image::build(layout), || SymbolTable::build(layout));
    Ok((image?, symbols))
}
