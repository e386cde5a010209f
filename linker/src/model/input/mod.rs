//! Decodes objects and archives. Symbols and relocations stay in their files until they are needed.

mod compressed;
mod foreign;
mod known;
mod object;
mod records;
mod section;
pub(crate) mod zeros;

pub(crate) use self::compressed::{Codec, EXPANSION_COST, Expander};
pub(crate) use self::foreign::{ARM_STATE_HELP, arm_state_error, unsupported_relocation};
pub(crate) use self::object::{Object, ObjectName};
pub(crate) use self::records::{
    RawSymbol, Relocation, Relocations, SymbolSection, Symbols, plain_symbol, unsupported_type,
};
pub(crate) use self::section::{InputSection, Named, Shape, Status, UNWIND_INDEX};

/// The string that starts at `offset` in a string table.
#[inline]
pub(crate) fn string_at(table: &[u8], offset: usize) -> Option<&[u8]> {
    let tail = table.get(offset..)?;
    Some(&tail[..zeros::first(tail)?])
}
