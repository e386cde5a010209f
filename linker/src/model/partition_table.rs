//! What an ELF file remembers of its board, so that `firmld merge` can tell which images belong together.

use std::fmt;
use std::ops::Range;

use firmld_boards::{Board, BoardRegion, Security};
use serde::{Deserialize, Serialize};

/// The section that holds a [`PartitionTable`] as JSON. It is not loaded, and `strip` keeps it.
pub(crate) const SECTION: &str = ".firmld.partitions";

/// The name by which `--allow` accepts a product that has nothing where the chip starts.
pub(crate) const FIRST_STAGE: &str = "first-stage";

/// How a board divides its memory. Stored files must open in every later release: add fields, with defaults, but never
/// rename one or change what it means.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct PartitionTable {
    pub chip: Option<String>,
    /// Each of these lists is in order of address. With TrustZone, the regions are at their secure addresses, and the
    /// others at those of their own security state, so that all images of a product have the same table.
    pub regions: Vec<Area>,
    pub partitions: Vec<Area>,
    pub reserved: Vec<Area>,
    /// The regions that have other addresses for non-secure code.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<Alias>,
    /// Where the chip starts, unless the link allows a product to have nothing there.
    pub boot_address: Option<u64>,
    /// The byte in the gaps of the image's own flat files.
    pub gap_fill: Option<u8>,
    pub uf2_family: Option<u32>,
}

/// A named range of addresses.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Area {
    pub name: String,
    #[serde(flatten)]
    pub range: Range<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub security: Option<Security>,
}

/// The non-secure addresses of a region, and the first of its secure ones.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Alias {
    pub non_secure: Range<u64>,
    pub secure: u64,
}

impl fmt::Display for Area {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({:#010x}..{:#010x})", self.name, self.range.start, self.range.end)?;
        self.security.map_or(Ok(()), |security| write!(out, ", which is {security}"))
    }
}

impl PartitionTable {
    /// The table of a board, for a link with this gap fill and UF2 family that allows these findings.
    pub(crate) fn of(board: &Board, (gap_fill, uf2_family): (Option<u8>, Option<u32>), allowed: &[&str]) -> Self {
        let needs_first_stage =
            !allowed.contains(&FIRST_STAGE) && !board.allow.iter().any(|name| **name == FIRST_STAGE);
        let seen_from = |security, region: &BoardRegion| region.seen_from(security, &region.area);
        // A secure partition counts with its gateways, since its image's file has both.
        let own = |area| (board.in_own_alias(&board.with_gateways(area)), board.security_of(area).map(|own| **own));
        let aliases = board.regions.iter().map(|region| Alias {
            non_secure: seen_from(Security::NonSecure, region).range(),
            secure: *seen_from(Security::Secure, region).origin,
        });
        Self {
            chip: board.chip.as_ref().map(|chip| chip.to_string()),
            regions: sorted(board.regions.iter().map(|region| (seen_from(Security::Secure, region), None))),
            partitions: sorted(board.partitions.iter().map(own)),
            reserved: sorted(board.reserved.iter().map(own)),
            aliases: aliases.filter(|alias| alias.non_secure.start != alias.secure).collect(),
            boot_address: needs_first_stage.then(|| board.boot_address()),
            gap_fill,
            uf2_family,
        }
    }

    /// The partitions and the reserved ranges.
    pub(crate) fn areas(&self) -> impl Iterator<Item = &Area> + Clone {
        self.partitions.iter().chain(&self.reserved)
    }
}

fn sorted(areas: impl Iterator<Item = (firmld_boards::Area, Option<Security>)>) -> Vec<Area> {
    let mut areas: Vec<_> =
        areas.map(|(area, security)| Area { name: area.name.to_string(), range: area.range(), security }).collect();
    areas.sort_by_key(|area| area.range.start);
    areas
}
