//! The dynamic section, and the tables that it points at. They are read from the file, which no relocation can change.

use core::ffi::CStr;
use core::ops::Range;

use super::file::{ARM, Kind, number};
use super::{Error, Module};

const DT_NEEDED: usize = 1;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_RELAENT: usize = 9;
const DT_STRSZ: usize = 10;
const DT_SYMENT: usize = 11;
const DT_INIT: usize = 12;
const DT_FINI: usize = 13;
const DT_REL: usize = 17;
const DT_RELSZ: usize = 18;
const DT_RELENT: usize = 19;
const DT_TEXTREL: usize = 22;
const DT_JMPREL: usize = 23;
const DT_INIT_ARRAY: usize = 25;
const DT_FINI_ARRAY: usize = 26;
const DT_INIT_ARRAYSZ: usize = 27;
const DT_FINI_ARRAYSZ: usize = 28;
const DT_PREINIT_ARRAY: usize = 32;
const DT_PREINIT_ARRAYSZ: usize = 33;
const DT_RELR: usize = 36;
const STB_WEAK: usize = 2;

pub(super) struct Dynamic<'f> {
    pub relocations: &'f [u8],
    pub relocation_size: usize,
    /// Where the early constructors, the constructors and the destructors lie in the module's memory.
    pub arrays: [Range<usize>; 3],
    symbols: &'f [u8],
    names: &'f [u8],
}

impl<'f> Dynamic<'f> {
    pub fn read(module: &Module<'f>) -> Result<Self, Error<'f>> {
        const DAMAGED: Error = Error::Damaged("the dynamic section");
        let (word, section) = (module.word, module.segments(Kind::DYNAMIC).next().ok_or(DAMAGED)?.bytes);
        let entries =
            section.chunks_exact(word.choose(8, 16)).filter_map(|entry| word.read(entry, 0).zip(word.read(entry, 1)));
        let count = entries.clone().position(|(tag, _)| tag == 0).ok_or(DAMAGED)?;
        let entries = entries.take(count);
        let (own_table, other_table) = match module.machine {
            ARM => ([DT_REL, DT_RELSZ, DT_RELENT], DT_RELA),
            _ => ([DT_RELA, DT_RELASZ, DT_RELAENT], DT_REL),
        };
        for (tag, _) in entries.clone() {
            return Err(Error::Unsupported(match tag {
                DT_NEEDED => "shared libraries",
                DT_INIT | DT_FINI => "DT_INIT and DT_FINI",
                DT_TEXTREL => "relocations in code",
                DT_JMPREL => "lazy binding",
                _ if tag == DT_RELR || tag == other_table => "this form of relocations",
                _ => continue,
            }));
        }
        let value = |wanted| entries.clone().find(|&(tag, _)| tag == wanted).map(|(_, value)| value);
        Self::from_values(module, own_table, &value).ok_or(DAMAGED)
    }

    fn from_values(
        module: &Module<'f>,
        [relocations, relocations_size, entry_size]: [usize; 3],
        value: &dyn Fn(usize) -> Option<usize>,
    ) -> Option<Self> {
        let word = module.word;
        // A table is absent, or has an address and a whole number of entries.
        let extent = |start, size, entry: usize| match (value(start), value(size)) {
            (None, None) | (Some(_), Some(0)) => Some(None),
            (Some(start), Some(size)) if size.is_multiple_of(entry) => Some(Some((start, size))),
            _ => None,
        };
        let table = |start, size, entry| {
            extent(start, size, entry)?.map_or(Some(&[][..]), |(start, size)| module.stored_from(start)?.get(..size))
        };
        let array = |start, size| {
            extent(start, size, word.size())?.map_or(Some(0..0), |(start, size)| module.offsets(start, size))
        };
        let relocation_size = if module.machine == ARM { 8 } else { word.choose(12, 24) };
        let sizes = [(entry_size, relocation_size), (DT_SYMENT, word.choose(16, 24))];
        if sizes.iter().any(|&(tag, size)| value(tag).is_some_and(|stated| stated != size)) {
            return None;
        }
        Some(Self {
            relocations: table(relocations, relocations_size, relocation_size)?,
            relocation_size,
            arrays: [
                array(DT_PREINIT_ARRAY, DT_PREINIT_ARRAYSZ)?,
                array(DT_INIT_ARRAY, DT_INIT_ARRAYSZ)?,
                array(DT_FINI_ARRAY, DT_FINI_ARRAYSZ)?,
            ],
            symbols: module.stored_from(value(DT_SYMTAB)?)?,
            names: table(DT_STRTAB, DT_STRSZ, 1)?,
        })
    }

    /// The name of the undefined symbol of this index, and whether it is weak.
    pub fn import(&self, module: &Module, index: usize) -> Option<(&'f CStr, bool)> {
        let [size, info, section] = module.word.choose([16, 12, 14], [24, 4, 6]);
        let symbol =
            self.symbols.chunks_exact(size).nth(index).filter(|symbol| number(symbol, section, 2) == Some(0))?;
        let name = CStr::from_bytes_until_nul(self.names.get(number(symbol, 0, 4)?..)?).ok()?;
        (!name.is_empty()).then_some((name, number(symbol, info, 1)? >> 4 == STB_WEAK))
    }
}
