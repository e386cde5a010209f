//! Boards: a chip's name or a few lines of TOML in place of a linker script. docs/boards.md describes the format.
//!
//! ```
//! let board = firmld_boards::load("stm32f407vgt6", |path| std::fs::read(path))?;
//! assert_eq!(*board.region("RAM").unwrap().area.length, 128 * 1024);
//! # Ok::<(), firmld_boards::Mistake>(())
//! ```

mod board;
pub mod catalogue;
mod chain;
pub mod conventions;
mod embassy_boot;
mod expression;
mod format;
mod mcuboot;
mod memory;
mod origin;
pub mod routines;
#[cfg(test)]
mod schema;
mod size;
mod stack_depth;
mod stamp_file;
mod symbols;
mod trustzone;
mod validate;
mod values;

pub use board::Board;
pub use embassy_boot::EMBASSY_BOOT_SYMBOLS;
pub use expression::{Bound, Expression, Operator};
pub use format::{
    Budget, Core, CoreArchitecture, Fpu, Heap, ImageSettings, Init, Kind, OwnerBudget, Place, Position, Qemu, Rule,
    Shape, Stack, StackPosition, Stamp, StampKind, Vectors,
};
pub use mcuboot::{HEADER_SIZES, ImageVersion, Mcuboot, Slot};
pub use memory::{Area, BoardRegion};
pub use origin::{Located, Mistake, Origin, Source};
pub use size::{format_size, parse_size};
pub use stack_depth::{StackDepth, StackFile, TaskTable};
pub use stamp_file::load_stamp_file;
pub use trustzone::{SecureAlias, Security};
pub use values::{Bytes, Limit, List, Named, Pages, Room, Uf2Family};

use std::{io, path::Path};

/// The JSON Schema of board files, for editors.
pub const SCHEMA: &str = include_str!("../board.schema.json");

/// Loads a chip, a built-in board or a board file, with everything it extends, and validates it.
///
/// A name that holds a slash or ends in `.toml` is a path. Any other is looked up in the catalogue first.
pub fn load(
    name_or_path: impl AsRef<Path>,
    mut read_file: impl FnMut(&Path) -> io::Result<Vec<u8>>,
) -> Result<Board, Mistake> {
    let mut sources = Vec::new();
    let file = chain::read(name_or_path.as_ref(), &mut read_file, &mut sources).and_then(|()| chain::merge(&sources));
    finish(file, sources)
}

/// Resolves and validates the merged file, and hands the sources to the outcome.
fn finish(file: Result<format::BoardFile, Mistake>, sources: Vec<Source>) -> Result<Board, Mistake> {
    let board = file.and_then(|file| Board::resolve(file, &sources));
    match board.and_then(|board| validate::board(&board).map(|()| board)) {
        Ok(board) => Ok(Board { sources, ..board }),
        Err(mistake) => Err(Mistake { sources, ..mistake }),
    }
}
