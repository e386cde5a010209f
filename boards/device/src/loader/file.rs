//! A module's file: its header and its segments.

use core::ops::Range;

use super::Error;

pub(super) const ARM: usize = 40;
const RISCV: usize = 243;
const ET_DYN: usize = 3;

/// The size of an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Word {
    Four,
    Eight,
}

impl Word {
    pub fn size(self) -> usize {
        self.choose(4, 8)
    }

    pub fn choose<T>(self, narrow: T, wide: T) -> T {
        if self == Self::Four { narrow } else { wide }
    }

    pub fn holds(self, value: usize) -> bool {
        self == Self::Eight || u32::try_from(value).is_ok()
    }

    /// The word of this index.
    pub fn read(self, bytes: &[u8], index: usize) -> Option<usize> {
        number(bytes, index.checked_mul(self.size())?, self.size())
    }
}

fn part(bytes: &[u8], offset: usize, size: usize) -> Option<&[u8]> {
    bytes.get(offset..)?.get(..size)
}

/// A little-endian number that is no wider than a `usize`.
pub(super) fn number(bytes: &[u8], offset: usize, size: usize) -> Option<usize> {
    Some(part(bytes, offset, size)?.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

/// A segment's type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Kind(usize);

impl Kind {
    pub const LOAD: Self = Self(1);
    pub const DYNAMIC: Self = Self(2);
    pub const TLS: Self = Self(7);
    pub const STACK: Self = Self(0x6474_e551);
    pub const RELRO: Self = Self(0x6474_e552);
}

pub(super) struct Segment<'f> {
    kind: Kind,
    flags: usize,
    pub address: usize,
    pub size: usize,
    pub align: usize,
    /// What its memory starts with. The rest is zeros.
    pub bytes: &'f [u8],
}

impl Segment<'_> {
    pub fn is_writable(&self) -> bool {
        self.flags & 2 != 0
    }

    pub fn is_executable(&self) -> bool {
        self.flags & 1 != 0
    }

    pub fn contains(&self, address: usize, size: usize) -> bool {
        address
            .checked_sub(self.address)
            .and_then(|offset| offset.checked_add(size))
            .is_some_and(|end| end <= self.size)
    }
}

/// A file whose headers are sound. It may lie at any alignment, and is not needed once it is loaded.
pub struct Module<'f> {
    file: &'f [u8],
    headers: &'f [u8],
    pub(super) word: Word,
    pub(super) machine: usize,
    pub(super) flags: usize,
    pub(super) entry: usize,
    /// The address at which the linker saw the first byte of the memory.
    pub(super) base: usize,
    size: usize,
    align: usize,
}

impl<'f> Module<'f> {
    /// Checks a file's headers.
    pub fn parse(file: &'f [u8]) -> Result<Self, Error<'f>> {
        let word = match file {
            [0x7f, b'E', b'L', b'F', 1, 1, 1, ..] => Word::Four,
            [0x7f, b'E', b'L', b'F', 2, 1, 1, ..] => Word::Eight,
            _ => return Err(Error::NotAModule),
        };
        if number(file, 16, 2) != Some(ET_DYN) {
            return Err(Error::NotAModule);
        }
        let machine = match number(file, 18, 2) {
            Some(ARM) if word == Word::Four => ARM,
            Some(RISCV) if word.size() <= size_of::<usize>() => RISCV,
            _ => return Err(Error::OtherProcessor),
        };
        let mut module = Self::read_header(file, word, machine).ok_or(Error::Damaged("the header"))?;
        module.measure().ok_or(Error::Damaged("a segment"))?;
        Ok(module)
    }

    /// The bytes of memory that a copy takes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The alignment of that memory.
    pub fn align(&self) -> usize {
        self.align
    }

    /// The bytes of stack that `-z stack-size` asks for.
    pub fn stack_size(&self) -> Option<usize> {
        self.segments(Kind::STACK).next().map(|stack| stack.size).filter(|&size| size != 0)
    }

    fn read_header(file: &'f [u8], word: Word, machine: usize) -> Option<Self> {
        let [entry, table, flags, header_size, count] = word.choose([24, 28, 36, 42, 44], [24, 32, 48, 54, 56]);
        let header_size = number(file, header_size, 2).filter(|&size| size == word.choose(32, 56))?;
        let headers = part(file, number(file, table, word.size())?, number(file, count, 2)?.checked_mul(header_size)?)?;
        let (entry, flags) = (number(file, entry, word.size())?, number(file, flags, 4)?);
        Some(Self { file, headers, word, machine, flags, entry, base: 0, size: 0, align: word.size() })
    }

    /// Checks every segment, and finds the memory that the loadable ones span. They ascend, and do not overlap.
    fn measure(&mut self) -> Option<()> {
        let (mut start, mut end, mut align) = (None, 0, self.align);
        for segment in self.all_segments() {
            let segment = segment?;
            if matches!(segment.kind, Kind::LOAD | Kind::TLS) {
                segment.size.checked_sub(segment.bytes.len())?;
            }
            if segment.kind == Kind::LOAD {
                segment.address.checked_sub(end)?;
                start.get_or_insert(segment.address);
                end = segment.address.checked_add(segment.size).filter(|&end| self.word.holds(end))?;
                align = align.max(segment.align);
            }
        }
        self.base = start? & align.wrapping_neg();
        (self.size, self.align) = (end.checked_sub(self.base)?.checked_next_multiple_of(align)?, align);
        Some(())
    }

    fn all_segments(&self) -> impl Iterator<Item = Option<Segment<'f>>> + use<'f> {
        let (file, word) = (self.file, self.word);
        self.headers.chunks_exact(word.choose(32, 56)).map(move |header| {
            let [offset, address, stored, size, align] =
                word.choose([1, 2, 4, 5, 7], [1, 2, 4, 5, 6]).map(|index| word.read(header, index));
            Some(Segment {
                kind: Kind(number(header, 0, 4)?),
                flags: number(header, word.choose(24, 4), 4)?,
                address: address?,
                size: size?,
                align: Some(align?.max(1)).filter(|align| align.is_power_of_two())?,
                bytes: if stored? == 0 { &[] } else { part(file, offset?, stored?)? },
            })
        })
    }

    pub(super) fn segments(&self, kind: Kind) -> impl Iterator<Item = Segment<'f>> + use<'f> {
        self.all_segments().flatten().filter(move |segment| segment.kind == kind)
    }

    /// The loadable segment in which so many bytes lie.
    pub(super) fn segment_at(&self, address: usize, size: usize) -> Option<Segment<'f>> {
        self.segments(Kind::LOAD).find(|segment| segment.contains(address, size))
    }

    /// The file's bytes from an address to the end of its segment.
    pub(super) fn stored_from(&self, address: usize) -> Option<&'f [u8]> {
        let segment = self.segment_at(address, 1)?;
        segment.bytes.get(address.checked_sub(segment.address)?..)
    }

    /// Where so many bytes lie in the module's memory.
    pub(super) fn offsets(&self, address: usize, size: usize) -> Option<Range<usize>> {
        let start = address.checked_sub(self.base)?;
        Some(start..start.checked_add(size).filter(|&end| end <= self.size)?)
    }
}
