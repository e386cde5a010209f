//! The symbols from which embassy-boot learns its partitions, and the rules that it sets for them.
//!
//! The rules are those that `assert_partitions` in embassy-boot's `boot_loader.rs`, and `BlockingPartition::new` in
//! embassy-embedded-hal, assert on the device. A bootloader that breaks one panics at every start.
//!
//! The symbols are offsets for a flash driver, and not addresses. A wrong one makes an update erase something else, so
//! where a driver could count from more than one place, the board has to say which.

use crate::origin::ensure;
use crate::{Area, Board, BoardRegion, Bytes, Expression, Kind, Located, Mistake, Named, Origin, Source};
use crate::{chain, format_size, memory, symbols};
use serde::Deserialize;

/// embassy-boot's partitions. The table is needed only where a default does not fit.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(crate) struct EmbassyBoot {
    /// The partition that the application runs from. By default the one called `active`.
    active: Option<Located<String>>,
    /// The partition that receives updates. By default the one called `dfu`.
    dfu: Option<Located<String>>,
    /// The partition that records a swap's progress. By default the one called `state` or `bootloader-state`.
    state: Option<Located<String>>,
    /// The `WRITE_SIZE` of the state partition's flash driver. 1 by default.
    write_size: Option<Located<Bytes>>,
    offset_from: OffsetFrom,
}

/// The address that each partition's flash driver counts from. In FLASH it is the start of the chip's flash by default.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct OffsetFrom {
    active: Option<Located<Expression>>,
    dfu: Option<Located<Expression>>,
    state: Option<Located<Expression>>,
}

/// The symbols that embassy-boot reads: the start and the end of the active, the DFU and the state partition.
pub const EMBASSY_BOOT_SYMBOLS: [&str; 6] = [
    "__bootloader_active_start",
    "__bootloader_active_end",
    "__bootloader_dfu_start",
    "__bootloader_dfu_end",
    "__bootloader_state_start",
    "__bootloader_state_end",
];

/// Defines the symbols if the board has the table. Without it, partitions of the usual names only offer them, since a
/// board may have such partitions for another bootloader, or take the symbols from a script.
pub(crate) fn resolve(
    board: &mut Board,
    table: Option<Located<EmbassyBoot>>,
    sources: &[Source],
) -> Result<(), Mistake> {
    let Some(table) = table else {
        let usual = Located { value: EmbassyBoot::default(), origin: Origin::default() };
        board.embassy_boot = slots(board, &usual).ok().map(|slots| offsets(board, &slots, 1, sources));
        return Ok(());
    };
    if let Some(size) = &table.write_size {
        ensure(size.0.is_power_of_two(), size.origin, "a write size is a power of two")?;
    }
    let write_size = table.write_size.as_ref().map_or(1, |size| size.0);
    for (name, offset) in offsets(board, &slots(board, &table)?, write_size, sources)?.0 {
        if let Some((own, _)) = board.symbols.iter().find(|own| own.0 == name) {
            return Err(Mistake::new(own.origin, format!("[embassy-boot] defines `{name}` too")));
        }
        board.symbols.0.insert(0, (name, offset.with(Expression::Number(*offset))));
    }
    Ok(())
}

/// A partition in one of embassy-boot's three roles.
struct Slot<'b> {
    role: &'static str,
    area: Area,
    region: &'b BoardRegion,
    offset_from: Option<&'b Located<Expression>>,
}

fn slots<'b>(board: &'b Board, table: &'b Located<EmbassyBoot>) -> Result<[Slot<'b>; 3], Mistake> {
    let slot = |role, usual: &[&str], given: &Option<Located<String>>, offset_from: &'b Option<_>| {
        let is_usual = |area: &&Area| usual.contains(&area.name.to_lowercase().replace('_', "-").as_str());
        let area = match given {
            Some(name) => memory::partition(&board.partitions, name)?,
            None => board.partitions.iter().find(is_usual).ok_or_else(|| {
                Mistake::new(table.origin, format!("embassy-boot needs a partition `{role}`"))
                    .help(format!("add one, or name another with `{role} = \"NAME\"`"))
            })?,
        };
        let region = memory::holder(&board.regions, &area.origin)?;
        Ok(Slot { role, area: board.with_gateways(area), region, offset_from: offset_from.as_ref() })
    };
    let EmbassyBoot { active, dfu, state, offset_from, .. } = &table.value;
    Ok([
        slot("active", &["active"], active, &offset_from.active)?,
        slot("dfu", &["dfu"], dfu, &offset_from.dfu)?,
        slot("state", &["state", "bootloader-state"], state, &offset_from.state)?,
    ])
}

/// Checks the rules, and gives each symbol its value.
fn offsets(
    board: &Board,
    slots: &[Slot; 3],
    write_size: u64,
    sources: &[Source],
) -> Result<Named<Located<u64>>, Mistake> {
    check_roles(board, slots)?;
    check_sizes(slots, write_size)?;
    let mut offsets = Vec::new();
    for (slot, names) in slots.iter().zip(EMBASSY_BOOT_SYMBOLS.chunks(2)) {
        let (area, start) = (&slot.area, slot.offset(board, sources)?);
        for (name, offset) in names.iter().zip([start, start + *area.length]) {
            offsets.push((area.name.with((*name).to_owned()), area.name.with(offset)));
        }
    }
    Ok(Named(offsets))
}

fn check_roles(board: &Board, slots: &[Slot; 3]) -> Result<(), Mistake> {
    for (index, Slot { role, area, .. }) in slots.iter().enumerate() {
        if let Some(other) = slots[..index].iter().find(|other| other.area == *area) {
            let message = format!("{} cannot be both embassy-boot's `{}` and its `{role}`", area.name, other.role);
            return Err(Mistake::new(area.name.origin, message));
        }
        if index != 0 && board.partition().is_some_and(|own| own.name == area.name) {
            let message = format!("embassy-boot runs no image from {}, its `{role}` partition", area.name);
            let help = format!("link the application, and each update of it, into {}", slots[0].area.name);
            return Err(Mistake::new(area.name.origin, message).help(help));
        }
    }
    Ok(())
}

fn check_sizes([active, dfu, state]: &[Slot; 3], write_size: u64) -> Result<(), Mistake> {
    let page = active.erase_size()?.max(dfu.erase_size()?);
    for (slot, page) in [(active, page), (dfu, page), (state, state.erase_size()?)] {
        let Area { name, length, .. } = &slot.area;
        let message = format!("embassy-boot needs {name} to be whole pages of {}", format_size(page));
        ensure(length.is_multiple_of(page), length.origin, message)?;
    }
    // A swap moves each page up by one, and records four words for each after a header of two.
    let progress = (*active.area.length / page).saturating_mul(4).saturating_add(2).saturating_mul(write_size);
    for (slot, least, why) in [
        (dfu, active.area.length.saturating_add(page), format!("a page more than {}", active.area.name)),
        (state, progress, "room to record the progress of a swap".into()),
    ] {
        let Area { name, length, .. } = &slot.area;
        if **length < least {
            let enough = least.checked_next_multiple_of(slot.erase_size()?).unwrap_or(least);
            let message = format!("{name} is {}, and embassy-boot needs {why}", format_size(**length));
            let help = format!("give it `length = \"{}\"`, or make {} smaller", format_size(enough), active.area.name);
            return Err(Mistake::new(length.origin, message).help(help));
        }
    }
    Ok(())
}

impl Slot<'_> {
    /// The partition's largest erase page, which is the least `ERASE_SIZE` that a driver for it can have.
    fn erase_size(&self) -> Result<u64, Mistake> {
        self.region.largest_page(self.area.range()).ok_or_else(|| {
            let region = &self.region.area.name;
            Mistake::new(self.area.name.origin, format!("embassy-boot swaps pages, and those of {region} are unknown"))
                .help(format!("give [memory.{region}] an `erase-page`"))
        })
    }

    /// Where the partition starts, for its flash driver.
    fn offset(&self, board: &Board, sources: &[Source]) -> Result<u64, Mistake> {
        let Self { role, area, region, .. } = self;
        let base = match self.offset_from {
            Some(given) => given.with(region.same_alias(symbols::constant(board, given)?)),
            None => area.origin.with(start_of_flash(board, region, sources).ok_or_else(|| {
                let message = format!("embassy-boot needs to know where the driver of {} counts from", area.name);
                let toml = format!("[embassy-boot]\noffset-from.{role} = \"start of {}\"", region.area.name);
                Mistake::new(area.origin.origin, message).help(format!("if that is its region's start, write:\n{toml}"))
            })?),
        };
        let offset = area.origin.checked_sub(*base).filter(|offset| offset + *area.length <= u32::MAX.into());
        let offset = offset
            .ok_or_else(|| Mistake::new(base.origin, format!("{area} has no 32-bit offset from {:#010x}", *base)))?;
        let page = self.erase_size()?;
        let message = format!("embassy-boot needs the offset of {area} to be a multiple of {}", format_size(page));
        ensure(offset.is_multiple_of(page), base.origin, message).map(|()| offset)
    }
}

/// The start of the chip's flash, if `region` is that. A board may have moved the region's own start up.
fn start_of_flash(board: &Board, region: &BoardRegion, sources: &[Source]) -> Option<u64> {
    let is_only_flash = board.regions.iter().all(|other| (*other.kind == Kind::Flash) == (other == region));
    if *region.area.name != "FLASH" && !is_only_flash {
        return None;
    }
    let Some(chip) = sources.last().filter(|source| source.path.is_none()) else { return Some(*region.area.origin) };
    let file = chain::merge(std::slice::from_ref(chip)).ok()?;
    let (_, flash) = file.memory.iter().find(|(name, _)| **name == "FLASH")?;
    let (start, length) = (region.same_alias(flash.origin.as_ref()?.0), flash.length.as_ref()?.0);
    (start..start + length).contains(&region.area.origin).then_some(start)
}
