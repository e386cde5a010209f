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

/// Prefetches bytes into the cache by reading them. These reads are independent, so their cache misses overlap, whereas
/// a parser would wait for each in turn.
pub(crate) fn prefetch<'a>(bytes: impl Iterator<Item = &'a u8>) {
    std::hint::black_box(bytes.fold(0, |all, byte| all ^ byte));
}

/// The string that starts at `offset` in a string table.
#[inline]
pub(crate) fn string_at(table: &[u8], offset: usize) -> Option<&[u8]> {
    let tail = table.get(offset..)?;
    Some(&tail[..zeros::first(tail)?])
}
