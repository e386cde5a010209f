//! TrustZone: the security of partitions, and the two addresses that many chips give each byte.
//!
//! A resolved board is one image's view of the memory. Every region, and every range within it, is at the alias of that
//! image's security state, so that layout never meets the other. [`Board::in_own_alias`] gives a partition's addresses
//! as its own code uses them.
//!
//! Memory that no partition marks is secure, as it is for the SAU. A non-secure callable partition is the last part of
//! the secure image before it.

use crate::format::{AreaTable, BoardFile};
use crate::memory::{self, Area, BoardRegion};
use crate::origin::ensure;
use crate::values::Anchor;
use crate::{Board, CoreArchitecture, Expression, Kind, Located, Mistake};
use serde::{Deserialize, Serialize};

/// The SAU's regions start and end at multiples of this.
const SAU_GRANULE: u64 = 32;

/// Which of TrustZone's security states a partition is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Security {
    /// Only secure code can use it.
    Secure,
    /// It holds the gateways of the secure partition that it follows.
    NonSecureCallable,
    /// Non-secure code can use it.
    NonSecure,
}

impl std::fmt::Display for Security {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::Secure => "secure",
            Self::NonSecureCallable => "non-secure callable",
            Self::NonSecure => "non-secure",
        })
    }
}

impl Security {
    /// Whether code there runs in the secure state.
    pub fn is_secure(self) -> bool {
        self != Self::NonSecure
    }
}

/// What tells a region's secure addresses from its non-secure ones: "bit 28 set", "bit 28 clear" or "none".
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub struct SecureAlias {
    /// The bit in which the two differ, or 0 if both states use the same addresses.
    mask: u64,
    /// That bit as secure addresses have it.
    secure: u64,
}

impl TryFrom<String> for SecureAlias {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mask = |number: &str| Some(u64::from(1u32.checked_shl(number.parse().ok()?)?));
        let alias = match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["none"] => Some(Self::default()),
            ["bit", number, "set"] => mask(number).map(|mask| Self { mask, secure: mask }),
            ["bit", number, "clear"] => mask(number).map(|mask| Self { mask, secure: 0 }),
            _ => None,
        };
        alias.ok_or_else(|| format!("`{text}` is not \"bit N set\", \"bit N clear\" or \"none\", with N below 32"))
    }
}

impl BoardRegion {
    /// An address of the region as code in a security state uses it.
    pub fn alias_for(&self, security: Security, address: u64) -> u64 {
        let SecureAlias { mask, secure } = self.secure_alias.as_deref().copied().unwrap_or_default();
        address & !mask | if security.is_secure() { secure } else { secure ^ mask }
    }

    /// The region, or a range within it, as code in a security state addresses it.
    pub fn seen_from(&self, security: Security, area: &Area) -> Area {
        Area { origin: area.origin.with(self.alias_for(security, *area.origin)), ..area.clone() }
    }

    /// An address of either alias, in the alias that the region is at.
    pub(crate) fn same_alias(&self, address: u64) -> u64 {
        let mask = self.secure_alias.as_ref().map_or(0, |alias| alias.mask);
        address & !mask | *self.area.origin & mask
    }
}

/// The address that a region has for a byte, which may be named by either alias.
fn in_view(regions: &[BoardRegion], address: u64) -> u64 {
    let mut moved = regions.iter().map(|region| (region, region.same_alias(address)));
    moved.find(|(region, address)| region.area.range().contains(address)).map_or(address, |found| found.1)
}

/// Moves the regions, and the addresses that the file gives in them, to the alias of the image's partition.
pub(crate) fn choose_alias(file: &mut BoardFile, regions: &mut [BoardRegion]) -> Result<(), Mistake> {
    if let Some(security) = file.reserved.iter().find_map(|(_, table)| table.security.as_ref()) {
        return Err(Mistake::new(security.origin, "`security` is for partitions, and this is a reserved range"));
    }
    if file.partition.iter().all(|(_, table)| table.security.is_none()) {
        regions.iter_mut().for_each(|region| region.secure_alias = None);
        return Ok(());
    }
    let chosen = file.partition.iter().find(|(name, _)| Some(name) == file.image.partition.as_ref());
    let security = chosen.and_then(|(_, table)| table.security.as_deref().copied()).unwrap_or(Security::Secure);
    for region in regions.iter_mut() {
        let Some(alias) = region.secure_alias.as_ref().filter(|alias| alias.mask != 0) else { continue };
        let is_whole = *region.area.origin / alias.mask == (region.area.range().end - 1) / alias.mask;
        ensure(is_whole, alias.origin, format!("that bit is not the same throughout {}", region.area))?;
        region.area.origin.value = region.alias_for(security, *region.area.origin);
    }
    regions.sort_by_key(|region| *region.area.origin);
    // Two regions may be one memory, even if they are apart in this view.
    for security in [Security::Secure, Security::NonSecure] {
        let areas: Vec<_> = regions.iter().map(|region| region.seen_from(security, &region.area)).collect();
        memory::check_overlap(areas.iter())?;
    }
    for (_, AreaTable { origin, .. }) in file.reserved.0.iter_mut().chain(&mut file.partition.0) {
        if let Some(Located { value: Anchor::Address(address), .. }) = origin {
            *address = in_view(regions, *address);
        }
    }
    for address in file.rule.0.iter_mut().filter_map(|(_, rule)| rule.address.as_mut()) {
        address.value.0 = in_view(regions, address.0);
    }
    Ok(())
}

/// Does the same for the stamps' addresses, once they are numbers.
pub(crate) fn move_stamps(board: &mut Board) {
    for (_, stamp) in &mut board.stamps.0 {
        for (point, is_end) in [(&mut stamp.from, false), (&mut stamp.to, true), (&mut stamp.at, false)] {
            if let Some(Located { value: Expression::Number(address), .. }) = point
                && let Some(byte) = address.checked_sub(is_end.into())
            {
                *address = in_view(&board.regions, byte) + u64::from(is_end);
            }
        }
    }
}

impl Board {
    /// Whether any partition states its security.
    pub fn has_trustzone(&self) -> bool {
        !self.security.is_empty()
    }

    /// The security that a partition states.
    pub fn security_of(&self, partition: &Area) -> Option<&Located<Security>> {
        self.security.iter().find(|(name, _)| *name == partition.name).map(|(_, security)| security)
    }

    /// Whether the image runs in the non-secure state.
    pub fn is_non_secure(&self) -> bool {
        self.partition().and_then(|own| self.security_of(own)).is_some_and(|security| !security.is_secure())
    }

    /// A partition or reserved range as its own security state addresses it.
    pub fn in_own_alias(&self, area: &Area) -> Area {
        let security = self.security_at(*area.origin).unwrap_or(Security::Secure);
        memory::holder(&self.regions, &area.origin).map_or(area.clone(), |region| region.seen_from(security, area))
    }

    /// The security of the memory at an address of either alias, if the board has TrustZone and a region there.
    pub fn security_at(&self, address: u64) -> Option<Security> {
        let address = in_view(&self.regions, address);
        self.regions.iter().find(|region| self.has_trustzone() && region.area.range().contains(&address))?;
        let holder = self.partitions.iter().find(|partition| partition.range().contains(&address));
        Some(holder.and_then(|holder| self.security_of(holder)).map_or(Security::Secure, |own| **own))
    }

    /// The non-secure callable partition that follows a secure one.
    pub fn gateways_of(&self, partition: &Area) -> Option<&Area> {
        let is = |area: &Area, security| self.security_of(area).is_some_and(|own| **own == security);
        let region = memory::holder(&self.regions, &partition.origin).ok()?;
        let next = self.partitions.iter().find(|next| *next.origin == partition.range().end)?;
        let is_pair = is(partition, Security::Secure) && is(next, Security::NonSecureCallable);
        (is_pair && next.overlaps(&region.area)).then_some(next)
    }

    /// The partition for the image's gateways.
    pub fn gateways(&self) -> Option<&Area> {
        self.gateways_of(self.partition()?)
    }

    /// All that the image of a partition can take: the partition, and that of its gateways.
    pub fn with_gateways(&self, partition: &Area) -> Area {
        let more = self.gateways_of(partition).map_or(0, |gateways| *gateways.length);
        Area { length: partition.length.with(*partition.length + more), ..partition.clone() }
    }

    /// Whether a partition is RAM for the variables of the image's security state. Until the image has a partition, that
    /// may be either state.
    pub(crate) fn is_own_ram(&self, partition: &Area, region: &BoardRegion) -> bool {
        let own = if self.is_non_secure() { Security::NonSecure } else { Security::Secure };
        let suits = |security: &Located<Security>| **security == own || self.partition().is_none();
        *region.kind == Kind::Ram && self.security_of(partition).is_some_and(suits)
    }

    /// Whether an address parts a secure partition from its gateways. They are written together, so they may share a page.
    pub(crate) fn starts_gateways(&self, address: u64) -> bool {
        self.partitions.iter().filter_map(|area| self.gateways_of(area)).any(|gateways| *gateways.origin == address)
    }
}

pub(crate) fn validate(board: &Board) -> Result<(), Mistake> {
    for area in &board.partitions {
        let Some(security) = board.security_of(area) else { continue };
        ensure(can_have_trustzone(board), security.origin, "TrustZone needs Armv8-M, and the board has another core")?;
        let region = memory::holder(&board.regions, &area.origin)?;
        if region.secure_alias.is_none() {
            let name = &region.area.name;
            let help = format!(
                "give [memory.{name}] a `secure-alias`: \"bit 28 set\" if its secure addresses lie 0x10000000 higher, \
                 or \"none\" if both states use the same"
            );
            return Err(Mistake::new(security.origin, format!("the secure addresses of {name} are unknown")).help(help));
        }
        for (edge, value) in [("start", &area.origin), ("end", &area.length)] {
            let message =
                format!("the SAU needs {} to {edge} at a multiple of {SAU_GRANULE}", board.in_own_alias(area));
            ensure(value.is_multiple_of(SAU_GRANULE), value.origin, message)?;
        }
        if **security == Security::NonSecureCallable {
            check_gateways(board, area)?;
        }
    }
    check_first_stage(board)?;
    check_image(board)
}

fn can_have_trustzone(board: &Board) -> bool {
    use CoreArchitecture::{V8Baseline, V8Mainline, V81Mainline};
    board.target.as_ref().is_none_or(|target| target.starts_with("thumbv8") || target.ends_with(".json"))
        && board.core.architecture.as_deref().is_none_or(|core| matches!(core, V8Baseline | V8Mainline | V81Mainline))
}

fn check_gateways(board: &Board, area: &Area) -> Result<(), Mistake> {
    let name = &area.name;
    if !board.starts_gateways(*area.origin) {
        let message = format!("the non-secure callable partition {name} follows no secure partition");
        let help = "give it `origin = \"after NAME\"`, with the partition of the image whose gateways it holds";
        return Err(Mistake::new(area.origin.origin, message).help(help));
    }
    board.reserved.iter().try_for_each(|range| {
        ensure(!range.overlaps(area), range.blame(), format!("{} lies in {name}, which is for gateways", range.name))
    })
}

/// A core with TrustZone leaves reset in the secure state.
fn check_first_stage(board: &Board) -> Result<(), Mistake> {
    let is_secure = |area: &Area| board.security_of(area).is_some_and(|security| security.is_secure());
    let flash = board.region("FLASH").map(|region| *region.area.origin);
    let first = board.partitions.iter().find(|area| Some(*area.origin) == flash && !is_secure(area));
    match first.and_then(|area| Some((area, board.security_of(area)?))) {
        Some((area, security)) if board.partitions.iter().any(is_secure) => {
            let message = format!("the chip starts from {} in the secure state, so it cannot be non-secure", area.name);
            Err(Mistake::new(security.origin, message))
        }
        _ => Ok(()),
    }
}

fn check_image(board: &Board) -> Result<(), Mistake> {
    let Some(own) = board.partition().filter(|_| board.has_trustzone()) else { return Ok(()) };
    let name = &own.name;
    let Some(security) = board.security_of(own) else {
        let help = "give it `security = \"secure\"` or `\"non-secure\"`";
        return Err(Mistake::new(name.origin, format!("the image in {name} has no security state")).help(help));
    };
    if **security == Security::NonSecureCallable {
        let help = "link into the secure partition before it, and the gateways go there by themselves";
        return Err(Mistake::new(security.origin, format!("{name} holds only gateways")).help(help));
    }
    if let Some((length, gateways)) = board.image.length.as_ref().zip(board.gateways()) {
        ensure(length.0 > *own.length, length.origin, format!("the image ends before its gateways in {gateways}"))?;
    }
    let lists = board.place.data.iter().chain(board.place.bss.iter());
    for ram in lists.chain(&board.stack.region).chain(&board.heap.region).filter_map(|name| board.region(name)) {
        if board.free_ranges(ram).is_empty() {
            let (state, ram) = (**security, &ram.area.name);
            let help = format!("add a partition in {ram} with `security = \"{state}\"`");
            return Err(Mistake::new(security.origin, format!("{name} is {state}, and no part of {ram} is")).help(help));
        }
    }
    Ok(())
}
