//! Produces the output file.

pub mod compress;
mod debug;
mod debug_relocations;
mod debug_symbols;
mod elf;
mod image;
mod import_library;
mod relocations;
mod sections;
mod streams;
mod symbols;

pub use self::elf::write_elf;
pub use self::image::Image;
pub use self::sections::SectionTable;
pub use self::symbols::{Home, Origin, OutputSymbol, SymbolTable, for_each_symbol};
use crate::base::diagnostic::Result;
use crate::base::parallel;
use crate::layout::Layout;

/// Builds the sections' bytes and the symbol table, side by side if there is enough to do.
pub fn build(layout: &Layout) -> Result<(Image, SymbolTable)> {
    let symbols: usize = layout.program.objects.iter().map(|object| object.symbols.count() as usize).sum();
    let threads = parallel::threads_for(layout.program.options, 64 * layout.contents.references.len().min(symbols));
    let (image, symbols) = parallel::join(threads, || Image::build(layout), || SymbolTable::build(layout));
    Ok((image?, symbols))
}
