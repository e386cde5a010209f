//! Regions, and the partitions and reserved ranges within them.

use crate::format::{AreaTable, MemoryTable};
use crate::origin::{ensure, nearest};
use crate::values::Anchor;
use crate::{Init, Kind, List, Located, Mistake, Named, Origin, Pages, SecureAlias, Source, format_size};
use std::ops::Range;

/// A named range of addresses, never empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Area {
    /// Its name, made of letters, digits, `_` and `-`.
    pub name: Located<String>,
    /// Its first address.
    pub origin: Located<u64>,
    /// Its size.
    pub length: Located<u64>,
}

impl Area {
    fn new(name: &Located<String>, origin: Located<u64>, length: Located<u64>) -> Result<Self, Mistake> {
        check_name(name)?;
        let area = Self { name: name.clone(), origin, length };
        ensure(*area.length > 0, area.length.origin, format!("{name} is empty"))?;
        let fits = area.origin.checked_add(*area.length).is_some();
        ensure(fits, area.blame(), format!("{name} ends beyond the address space"))?;
        Ok(area)
    }

    /// Its addresses.
    pub fn range(&self) -> Range<u64> {
        *self.origin..*self.origin + *self.length
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        *self.origin < other.range().end && *other.origin < self.range().end
    }

    /// The origin of the value that the user most likely wrote, rather than inherited.
    pub(crate) fn blame(&self) -> Origin {
        if self.length.origin.file < self.origin.origin.file { self.length.origin } else { self.origin.origin }
    }
}

impl std::fmt::Display for Area {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} ({:#010x}..{:#010x})", self.name, *self.origin, self.range().end)
    }
}

/// A bank of flash or RAM.
#[derive(Clone, Debug, PartialEq)]
pub struct BoardRegion {
    /// Its name and addresses.
    pub area: Area,
    /// Flash or RAM.
    pub kind: Located<Kind>,
    /// Its erase pages from its origin on, or nothing if they are unknown.
    pub erase_pages: List<Pages>,
    /// When its contents are copied and zeroed.
    pub init: Located<Init>,
    /// How its secure addresses differ from its non-secure ones, if that is known and the board has TrustZone.
    pub secure_alias: Option<Located<SecureAlias>>,
}

impl BoardRegion {
    /// The erase page that holds `address`, if the pages are known.
    pub fn page_at(&self, address: u64) -> Option<Range<u64>> {
        let mut start = *self.area.origin;
        for (index, run) in self.erase_pages.iter().enumerate() {
            let page = address.checked_sub(start)? / run.size;
            if page < run.count || index + 1 == self.erase_pages.len() {
                let first = start + page * run.size;
                return Some(first..first.saturating_add(run.size));
            }
            start += run.count * run.size;
        }
        None
    }

    /// The size of the largest erase page in a range, if the pages are known.
    pub(crate) fn largest_page(&self, range: Range<u64>) -> Option<u64> {
        let starts = self.erase_pages.iter().scan(*self.area.origin, |next, run| {
            Some(std::mem::replace(next, next.saturating_add(run.count.saturating_mul(run.size))))
        });
        let inside = starts.filter(|start| range.contains(start)).chain([range.start]);
        inside.filter_map(|address| self.page_at(address)).map(|page| page.end - page.start).max()
    }
}

/// Names become parts of symbols and section names.
pub(crate) fn check_name(name: &Located<String>) -> Result<(), Mistake> {
    let plain = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    ensure(plain, name.origin, format!("the name `{name}` may hold only letters, digits, `_` and `-`"))
}

pub(crate) fn find<'a>(regions: &'a [BoardRegion], name: &Located<String>) -> Result<&'a BoardRegion, Mistake> {
    regions.iter().find(|region| region.area.name == *name).ok_or_else(|| {
        let names = regions.iter().map(|region| region.area.name.as_str());
        Mistake::new(name.origin, format!("there is no region `{name}`")).suggest(name, names)
    })
}

pub(crate) fn partition<'a>(partitions: &'a [Area], name: &Located<String>) -> Result<&'a Area, Mistake> {
    partitions.iter().find(|area| area.name == *name).ok_or_else(|| {
        let names = partitions.iter().map(|area| area.name.as_str());
        Mistake::new(name.origin, format!("there is no partition `{name}`")).suggest(name, names)
    })
}

/// The regions in order of address.
pub(crate) fn regions(tables: &Named<MemoryTable>, sources: &[Source]) -> Result<Vec<BoardRegion>, Mistake> {
    let mut regions = Vec::new();
    for (name, table) in tables.iter() {
        let (Some(kind), Some(origin), Some(length)) = (&table.kind, &table.origin, &table.length) else {
            let keys = [
                ("kind", table.kind.is_none()),
                ("origin", table.origin.is_none()),
                ("length", table.length.is_none()),
            ];
            let missing: Vec<_> = keys.iter().filter(|key| key.1).map(|key| key.0).collect();
            let inherited = tables.iter().filter(|other| other.0.origin.file > name.origin.file);
            let help = match nearest(name, inherited.map(|other| other.0.as_str())) {
                Some(other) => format!("to change the inherited region, write [memory.{other}]"),
                None => "a new region needs `kind` (\"flash\" or \"ram\"), `origin` and `length`".into(),
            };
            return Err(
                Mistake::new(name.origin, format!("the region {name} has no `{}`", missing.join("`, `"))).help(help)
            );
        };
        for pages in table.erase_page.iter() {
            ensure(pages.size > 0 && pages.count > 0, pages.origin, "an erase page cannot be empty")?;
        }
        if let Some(init) = &table.init {
            ensure(**kind == Kind::Ram, init.origin, format!("`init` is for RAM, and {name} is flash"))?;
        }
        regions.push(BoardRegion {
            area: Area::new(name, origin.with(origin.0), length.with(length.0))?,
            kind: kind.clone(),
            erase_pages: table.erase_page.clone(),
            init: table.init.clone().unwrap_or(name.with(Init::Reset)),
            secure_alias: table.secure_alias.clone(),
        });
    }
    // A user's region displaces the catalogue's further banks, so that a better catalogue breaks no stored board.
    let is_users = |area: &Area| sources[area.blame().file].path.is_some();
    let users: Vec<_> = regions.iter().map(|region| region.area.clone()).filter(is_users).collect();
    regions.retain(|BoardRegion { area, .. }| {
        is_users(area) || matches!(area.name.as_str(), "FLASH" | "RAM") || !users.iter().any(|own| own.overlaps(area))
    });
    regions.sort_by_key(|region| *region.area.origin);
    check_overlap(regions.iter().map(|region| &region.area))?;
    Ok(regions)
}

pub(crate) fn check_overlap<'a>(areas: impl Iterator<Item = &'a Area>) -> Result<(), Mistake> {
    let mut areas: Vec<_> = areas.collect();
    areas.sort_by_key(|area| *area.origin);
    let Some(&[low, high]) = areas.windows(2).find(|pair| pair[0].overlaps(pair[1])) else { return Ok(()) };
    let recency = |area: &Area| (std::cmp::Reverse(area.blame().file), area.blame().start);
    let (culprit, other) = if recency(low) > recency(high) { (low, high) } else { (high, low) };
    let mut help = format!("move {} to {:#010x}", high.name, low.range().end);
    if *high.origin > *low.origin {
        help += &format!(", or give {} `length = \"{}\"`", low.name, format_size(*high.origin - *low.origin));
    }
    Err(Mistake::new(culprit.blame(), format!("{culprit} overlaps {other}")).help(help))
}

/// Gives partitions and reserved ranges their addresses, in the order of `tables`. Each lies within one region.
pub(crate) fn areas(tables: &[&(Located<String>, AreaTable)], regions: &[BoardRegion]) -> Result<Vec<Area>, Mistake> {
    let starts = (0..tables.len()).map(|index| start(tables, index, regions)).collect::<Result<Vec<_>, _>>()?;
    let mut areas = Vec::new();
    for ((name, table), origin) in tables.iter().zip(&starts) {
        let twice = areas.iter().any(|area: &Area| area.name == *name);
        ensure(!twice, name.origin, format!("{name} is both a partition and a reserved range"))?;
        let region = &holder(regions, origin)?.area;
        let next = starts.iter().map(|other| **other).filter(|other| other > origin).fold(region.range().end, u64::min);
        let length = table.length.as_ref().map_or(name.with(next - **origin), |length| length.with(length.0));
        let area = Area::new(name, origin.clone(), length)?;
        if area.range().end > region.range().end {
            let help = format!("there is room for `length = \"{}\"`", format_size(region.range().end - **origin));
            return Err(Mistake::new(area.length.origin, format!("{area} runs past the end of {region}")).help(help));
        }
        areas.push(area);
    }
    Ok(areas)
}

pub(crate) fn holder<'a>(regions: &'a [BoardRegion], address: &Located<u64>) -> Result<&'a BoardRegion, Mistake> {
    regions.iter().find(|region| region.area.range().contains(address)).ok_or_else(|| {
        let all: Vec<_> = regions.iter().map(|region| region.area.to_string()).collect();
        Mistake::new(address.origin, format!("{:#010x} is in no region", **address))
            .help(format!("the regions are {}", all.join(", ")))
    })
}

fn start(
    tables: &[&(Located<String>, AreaTable)],
    first: usize,
    regions: &[BoardRegion],
) -> Result<Located<u64>, Mistake> {
    let anchor = |index: usize| {
        let (name, table) = tables[index];
        table.origin.as_ref().ok_or_else(|| {
            Mistake::new(name.origin, format!("{name} has no `origin`"))
                .help("give an address, \"start of FLASH\", \"end of FLASH\" or \"after NAME\"")
        })
    };
    let length = |index: usize, why: &str| {
        let (name, table) = tables[index];
        let length = table.length.as_ref().map(|length| length.0);
        length.ok_or_else(|| Mistake::new(name.origin, format!("{name} needs a `length`, because {why}")))
    };
    let (mut index, mut offset) = (first, 0u64);
    for _ in tables {
        let here = anchor(index)?;
        let region = |name: &String| find(regions, &here.with(name.clone())).map(|region| region.area.range());
        let base = match &**here {
            Anchor::Address(address) => *address,
            Anchor::StartOf(name) => region(name)?.start,
            Anchor::EndOf(name) => {
                let (range, length) = (region(name)?, length(index, "it is counted from the end")?);
                ensure(
                    length > 0 && length <= range.end - range.start,
                    here.origin,
                    format!("{name} cannot hold a range of {length} bytes"),
                )?;
                range.end - length
            }
            Anchor::After(name) => {
                index = tables.iter().position(|other| *other.0 == *name).ok_or_else(|| {
                    Mistake::new(here.origin, format!("there is no partition or reserved range `{name}`"))
                        .suggest(name, tables.iter().map(|other| other.0.as_str()))
                })?;
                offset = offset.saturating_add(length(index, "another range comes after it")?);
                continue;
            }
        };
        return Ok(anchor(first)?.with(base.saturating_add(offset)));
    }
    Err(Mistake::new(anchor(first)?.origin, "`after` goes in a circle"))
}
