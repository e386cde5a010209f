//! What an image's DWARF says of each address: the source file, and the functions that are inlined there.
//!
//! It is read in one pass, since the callers ask about every byte. Linkers leave the entries of dropped functions in
//! place, at address 0, where they would cover the real code of a chip whose flash starts there. Those are left out.

mod reader;
mod runs;

use std::borrow::Cow;

use anyhow::{Context, Result};
use foldhash::HashMap;
use gimli::{DwarfSections, EndianSlice, LittleEndian};
use object::{CompressedData, CompressionFormat, Object, ObjectSection};

use self::runs::Runs;
use crate::compression::{ALLOWANCE, Codec, Decompressor};

/// A section of debug information.
pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// The debug sections of an executable, expanded if they are compressed.
pub struct Sections<'a>(DwarfSections<Cow<'a, [u8]>>);

impl<'a> Sections<'a> {
    /// Finds the sections. One that is missing is empty.
    pub fn of(file: &impl Object<'a>) -> Result<Self> {
        let section = |id: gimli::SectionId| {
            let Some(section) = file.section_by_name(id.name()) else { return Ok(Cow::default()) };
            let CompressedData { format, data, uncompressed_size: size } = section.compressed_data()?;
            let codec = match format {
                CompressionFormat::None => return Ok(data.into()),
                CompressionFormat::Zstandard => Codec::Zstd,
                _ => Codec::Zlib,
            };
            let bytes = (size <= ALLOWANCE).then(|| Decompressor::default().expand(codec, data, size as usize));
            bytes.flatten().map(Cow::Owned).with_context(|| format!("its {} does not decompress", id.name()))
        };
        DwarfSections::load(section).map(Self)
    }

    /// The sections, as gimli reads them.
    pub fn dwarf(&self) -> gimli::Dwarf<Bytes<'_>> {
        self.0.borrow(|section| Bytes::new(section, LittleEndian))
    }
}

/// An index into [`DebugInfo::files`].
pub type FileId = usize;
/// An entry's offset in `.debug_info`.
pub type EntryId = usize;

/// What one entry says of a function or variable. An inlined or out-of-line instance leaves most to its origin.
#[derive(Clone, Copy, Default)]
pub struct Declaration<'a> {
    /// Its name without a path. Rust adds the generic arguments.
    pub name: Option<&'a [u8]>,
    /// Its symbol.
    pub linkage_name: Option<&'a [u8]>,
    /// The crate, if it is written in Rust.
    pub krate: Option<&'a [u8]>,
    /// The file that declares it.
    pub file: Option<FileId>,
    /// The name of its compile unit.
    pub unit: &'a [u8],
    /// Whether that unit is Rust.
    pub is_rust: bool,
    origin: Option<EntryId>,
}

/// A function's code, or the code of a call that was inlined.
struct Frame {
    function: EntryId,
    /// The frame that it is inlined into, which always comes earlier, and the file of the call.
    caller: Option<(usize, Option<FileId>)>,
}

/// The debug information of an image.
#[derive(Default)]
pub struct DebugInfo<'a> {
    /// The paths of the source files.
    pub files: Vec<String>,
    /// How many compile units could not be read to their end.
    pub unreadable_units: usize,
    declarations: HashMap<EntryId, Declaration<'a>>,
    frames: Vec<Frame>,
    innermost_frames: Runs<usize>,
    line_files: Runs<FileId>,
    variables: HashMap<u64, EntryId>,
}

impl<'a> DebugInfo<'a> {
    /// Reads every compile unit.
    pub fn read(sections: &'a Sections) -> Self {
        reader::read(&sections.dwarf())
    }

    /// Whether it places no code at all.
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty() && self.line_files.is_empty()
    }

    /// The functions that are running at an address, the innermost first, each with the file that it has come to.
    pub fn frames_at(&self, address: u64) -> Vec<(Option<EntryId>, Option<FileId>)> {
        let mut next = self.innermost_frames.at(address);
        let function = |frame: usize| self.frames[frame].function;
        let mut frames = vec![(next.map(function), self.line_files.at(address))];
        while let Some((caller, file)) = next.and_then(|frame| self.frames[frame].caller) {
            frames.push((Some(function(caller)), file));
            next = Some(caller);
        }
        frames
    }

    /// The next address at which [`Self::frames_at`] may give another answer.
    pub fn next_change(&self, address: u64) -> u64 {
        self.innermost_frames.next_change(address).min(self.line_files.next_change(address))
    }

    /// The variable that starts at an address.
    pub fn variable_at(&self, address: u64) -> Option<EntryId> {
        self.variables.get(&address).copied()
    }

    /// Every entry of a function or variable.
    pub fn entries(&self) -> impl Iterator<Item = EntryId> {
        self.declarations.keys().copied()
    }

    /// What an entry and its origins say together. The crate and the unit are those of the first origin.
    pub fn declaration(&self, entry: EntryId) -> Declaration<'a> {
        // An instance refers to an abstract function, and that to a declaration. A longer chain may be a cycle.
        const LONGEST_CHAIN: usize = 8;
        let first = self.declarations.get(&entry);
        let chain = std::iter::successors(first, |known| self.declarations.get(&known.origin?));
        chain.take(LONGEST_CHAIN).fold(Declaration::default(), |nearer, further| Declaration {
            name: nearer.name.or(further.name),
            linkage_name: nearer.linkage_name.or(further.linkage_name),
            file: nearer.file.or(further.file),
            krate: further.krate.or(nearer.krate),
            ..*further
        })
    }
}
