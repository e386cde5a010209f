//! Corrects the offsets and lengths in range lists and location lists.

use gimli::Reader;

use super::{Cursor, Patcher, Source};
use crate::passes::size::code::frames::Place;

/// What a compilation unit says about its lists.
pub(super) struct Unit<'s> {
    pub(super) sources: &'s [Source<'s>],
    /// The unit's base address, from which offsets count until a list sets another.
    pub(super) base: Option<Place>,
    /// The unit's tables of addresses, range lists and location lists, which DWARF 5 refers to by index.
    pub(super) addresses: Option<Place>,
    pub(super) ranges: Option<Place>,
    pub(super) locations: Option<Place>,
}

/// The form of a list.
#[derive(Clone, Copy)]
pub(super) struct List {
    /// Whether its entries start with their kind, as from DWARF 5 on.
    is_tagged: bool,
    /// Whether they end in an expression.
    has_locations: bool,
}

impl List {
    pub(super) fn held_by(section: &[u8]) -> Option<Self> {
        let (is_tagged, has_locations) = match section {
            b".debug_ranges" => (false, false),
            b".debug_loc" => (false, true),
            b".debug_rnglists" => (true, false),
            b".debug_loclists" => (true, true),
            _ => return None,
        };
        Some(Self { is_tagged, has_locations })
    }
}

impl<'s> Unit<'s> {
    /// Whether its entries may name addresses and lists by index, and so without a relocation.
    pub(super) fn has_tables(&self) -> bool {
        self.addresses.or(self.ranges).or(self.locations).is_some()
    }

    fn source(&self, (section, _): Place) -> Option<&'s Source<'s>> {
        self.sources.iter().find(|source| source.section == section)
    }

    pub(super) fn indexed_address(&self, index: u64, word: usize) -> Option<Place> {
        let table = self.addresses?;
        self.source(table)?.relocation(index.checked_mul(word as u64)?.checked_add(table.1)? as usize)?
    }

    pub(super) fn indexed_list(&self, table: Option<Place>, index: u64) -> Option<Place> {
        let table = table?;
        let source = self.source(table)?;
        let offset = source.fixed(&mut source.cursor(index.checked_mul(4)?.checked_add(table.1)?)?, 4)?;
        source.relocation(offset.at).unwrap_or(Some((table.0, table.1.checked_add(offset.value)?)))
    }

    pub(super) fn correct_list(&self, patcher: &mut Patcher, list: List, start: Place) -> Option<()> {
        let source = self.source(start)?;
        let (mut cursor, mut base) = (source.cursor(start.1)?, self.base);
        loop {
            let has_range = match list.is_tagged {
                true => self.correct_tagged(patcher, source, &mut cursor, &mut base, list)?,
                false => correct_pair(patcher, source, &mut cursor, &mut base)?,
            };
            if has_range && list.has_locations {
                let length = if list.is_tagged { cursor.read_uleb128().ok()? } else { cursor.read_u16().ok()?.into() };
                cursor.skip(length as usize).ok()?;
            }
        }
    }

    /// Corrects one DWARF 5 entry, and returns whether it describes a range. Returns `None` at the list's end.
    fn correct_tagged(
        &self,
        patcher: &mut Patcher,
        source: &Source,
        cursor: &mut Cursor,
        base: &mut Option<Place>,
        list: List,
    ) -> Option<bool> {
        use gimli::constants as dw;
        let word = patcher.word_size();
        let indexed = |cursor: &mut Cursor| Some(self.indexed_address(cursor.read_uleb128().ok()?, word));
        // `DW_RLE_*` and `DW_LLE_*` have the same numbers, except that `DW_LLE_default_location` shifts the later ones.
        let kind = cursor.read_u8().ok()?;
        let is_shifted = !list.has_locations && kind >= dw::DW_LLE_default_location.0;
        let kind = dw::DwLle(kind.checked_add(is_shifted.into())?);
        match kind {
            dw::DW_LLE_base_addressx => *base = indexed(cursor)?,
            dw::DW_LLE_base_address => *base = source.address(cursor, word)?,
            dw::DW_LLE_GNU_view_pair | dw::DW_LLE_startx_endx => {
                cursor.skip_leb128().ok()?;
                cursor.skip_leb128().ok()?;
            }
            dw::DW_LLE_start_end => cursor.skip(2 * word).ok()?,
            dw::DW_LLE_offset_pair => {
                for offset in [source.leb(cursor)?, source.leb(cursor)?] {
                    patcher.correct(source, offset, *base);
                }
            }
            dw::DW_LLE_startx_length | dw::DW_LLE_start_length => {
                let start =
                    if kind == dw::DW_LLE_start_length { source.address(cursor, word)? } else { indexed(cursor)? };
                patcher.correct(source, source.leb(cursor)?, start);
            }
            dw::DW_LLE_default_location => {}
            _ => return None,
        }
        Some(!matches!(kind, dw::DW_LLE_base_addressx | dw::DW_LLE_base_address | dw::DW_LLE_GNU_view_pair))
    }
}

/// As `correct_tagged`, for an entry of DWARF 4 or earlier, which is a pair of words.
fn correct_pair(patcher: &mut Patcher, source: &Source, cursor: &mut Cursor, base: &mut Option<Place>) -> Option<bool> {
    let word = patcher.word_size();
    let pair = [source.fixed(cursor, word)?, source.fixed(cursor, word)?];
    let [start, end] = pair.map(|number| Some(number.value).filter(|_| source.relocation(number.at).is_none()));
    if start == Some(patcher.layout.program.arch.last_address()) {
        *base = source.relocation(pair[1].at).flatten();
        return Some(false);
    }
    pair.into_iter().for_each(|offset| patcher.correct(source, offset, *base));
    ([start, end] != [Some(0); 2]).then_some(true)
}

/// In `.debug_aranges`, a length follows each address of code.
pub(super) fn correct_address_ranges(patcher: &mut Patcher, source: &Source) -> Option<()> {
    let word = patcher.word_size();
    let addresses = source.relocations.iter().filter(|relocation| (relocation.0 as usize).is_multiple_of(2 * word));
    for &(at, place) in addresses {
        patcher.correct(source, source.fixed(&mut source.cursor(u64::from(at) + word as u64)?, word)?, place);
    }
    Some(())
}
