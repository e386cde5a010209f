//! Produces the output file.

pub mod compress;
mod debug;
mod elf;
mod file;
mod image;
mod import_library;
mod relocations;
mod sections;
mod symbols;

pub use self::elf::write_elf;
pub use self::file::{OutputFile, write_whole};
pub use self::image::Image;
pub use self::sections::SectionTable;
pub use self::symbols::{Home, Origin, OutputSymbol, SymbolTable, for_each_symbol, plain_symbol};
