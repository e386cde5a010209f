//! Produces the output file.

mod debug;
mod elf;
mod file;
mod image;
mod symbols;

pub use self::elf::write_elf;
pub use self::file::{OutputFile, write_whole};
pub use self::image::Image;
pub use self::symbols::{Home, Origin, OutputSymbol, SymbolTable, for_each_symbol};
