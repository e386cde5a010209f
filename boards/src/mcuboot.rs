//! `[mcuboot]`: the table, and how it divides the image's partition.
//!
//! ```text
//! | header | vector table, code, initial values | hash, signature | free | trailer |
//! ```
//!
//! The sizes follow "Image format", "Image trailer" and the sections on swapping in MCUboot's `docs/design.md`.

use std::ops::Range;

use serde::Deserialize;

use crate::origin::ensure;
use crate::{Area, Board, Bytes, List, Located, Mistake, format_size};

/// The sizes that a header can have: it holds eight words, and states its own size in 16 bits.
pub const HEADER_SIZES: Range<u64> = 32..1 << 16;

/// The default of MCUboot's `BOOT_MAX_IMG_SECTORS`. The trailer has a record for each.
const USUAL_SECTORS: u64 = 128;
/// The largest write that MCUboot's default `BOOT_MAX_ALIGN` allows for.
const WRITE_SIZE: u64 = 8;
/// The rest of the trailer: five fields and the magic number.
const TRAILER_FIELDS: u64 = 5 * WRITE_SIZE + 16;

/// Makes the image one that MCUboot starts. Its partition is the slot.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct Mcuboot {
    /// The image's version, as "MAJOR.MINOR.REVISION+BUILD". Later parts may be left out.
    pub version: Located<ImageVersion>,
    /// The bytes before the vector table. By default 512, or more if the table's alignment needs it.
    pub header_size: Option<Located<Bytes>>,
    /// The bytes to keep free at the end of the slot. By default enough for any way of swapping.
    pub trailer_size: Option<Located<Bytes>>,
    /// The partitions that are slots. An image in another gets no header. By default every partition is one,
    /// and the one where the chip starts is refused.
    #[serde(default)]
    pub slots: List<String>,
}

/// The version in an image's header.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub struct ImageVersion {
    /// The first number.
    pub major: u8,
    /// The second number.
    pub minor: u8,
    /// The third number.
    pub revision: u16,
    /// The number after `+`.
    pub build: u32,
}

impl TryFrom<String> for ImageVersion {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        fn number<T: std::str::FromStr>(digits: Option<&str>) -> Option<T> {
            Some(digits.unwrap_or("0")).filter(|digits| !digits.starts_with('+'))?.parse().ok()
        }
        let parse = || {
            let (release, build) = text.split_once('+').map_or((&*text, None), |parts| (parts.0, Some(parts.1)));
            let mut parts = release.split('.');
            let (major, minor, revision) = (number(parts.next())?, number(parts.next())?, number(parts.next())?);
            parts.next().is_none().then_some(Self { major, minor, revision, build: number(build)? })
        };
        parse().ok_or_else(|| format!("`{text}` is no version such as \"1.2.3+4\", up to 255.255.65535+4294967295"))
    }
}

/// The partition of an image that MCUboot starts.
#[derive(Clone, Copy, Debug)]
pub struct Slot<'b> {
    /// The partition.
    pub area: &'b Area,
    /// The table.
    pub settings: &'b Mcuboot,
    /// The bytes at its end that the bootloader needs.
    pub trailer_size: u64,
}

impl Slot<'_> {
    /// The address at which the image, with its hash and signature, must have ended.
    pub fn limit(&self) -> u64 {
        self.area.range().end.saturating_sub(self.trailer_size)
    }
}

impl Board {
    /// The image's partition, if `[mcuboot]` applies to it.
    pub fn slot(&self) -> Option<Slot<'_>> {
        let (settings, area) = (self.mcuboot.as_ref()?, self.partition()?);
        let trailer_size = settings.trailer_size.as_ref().map_or_else(|| self.usual_trailer(area), |size| size.0);
        (settings.slots.is_empty() || settings.slots.contains(&area.name)).then_some(Slot {
            area,
            settings,
            trailer_size,
        })
    }

    /// Swapping by moving needs most: whole pages for the trailer, and one more to move the image into. It needs pages of
    /// one size, and nobody would use it where it takes over half of the slot.
    fn usual_trailer(&self, slot: &Area) -> u64 {
        let trailer =
            |pages: u64| pages.max(USUAL_SECTORS).saturating_mul(3 * WRITE_SIZE).saturating_add(TRAILER_FIELDS);
        let for_moving = || {
            let region = self.regions.iter().find(|region| region.area.overlaps(slot))?;
            let size_at = |address| region.page_at(address).map(|page| page.end - page.start);
            let page = size_at(*slot.origin).filter(|&page| Some(page) == size_at(slot.range().end - 1))?;
            let size = trailer(*slot.length / page).checked_next_multiple_of(page)?.checked_add(page)?;
            (size <= *slot.length / 2).then_some(size)
        };
        for_moving().unwrap_or(trailer(0))
    }
}

pub(crate) fn validate(board: &Board) -> Result<(), Mistake> {
    let Some(settings) = &board.mcuboot else { return Ok(()) };
    let names = || board.partitions.iter().map(|area| area.name.as_str());
    if let Some(name) = settings.slots.iter().find(|name| !names().any(|known| known == ***name)) {
        return Err(Mistake::new(name.origin, format!("there is no partition `{name}`")).suggest(name, names()));
    }
    if let Some(size) = &settings.header_size {
        let is_valid = HEADER_SIZES.contains(&size.0) && size.0.is_multiple_of(4);
        ensure(is_valid, size.origin, "a header's size is a multiple of 4, from 32 to 65,532")?;
    }
    let Some(slot) = board.slot() else { return Ok(()) };
    // A bootloader that shares the board must not get a header by default, for the chip would not start.
    if settings.slots.is_empty() && *slot.area.origin == board.boot_address() {
        let message = format!("the partition {} is where the chip starts, so it is hardly a slot", slot.area);
        let help = "list the slots, as in `slots = [\"app\"]` under [mcuboot]; an image elsewhere then gets no header";
        return Err(Mistake::new(slot.area.origin.origin, message).help(help));
    }
    let header_size = settings.header_size.as_ref().map_or(HEADER_SIZES.start, |size| size.0);
    let message = format!(
        "the slot {} holds no more than its header and a trailer of {}",
        slot.area,
        format_size(slot.trailer_size)
    );
    let origin = settings.trailer_size.as_ref().map_or(slot.area.length.origin, |size| size.origin);
    ensure(slot.limit().saturating_sub(*slot.area.origin) > header_size, origin, message)
}
