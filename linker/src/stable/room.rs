//! Settles the claims that sections and jumps make to the addresses of one zone.

use std::cmp::Reverse;

use super::jumps;
use super::ranges::Taken;
use crate::base::ids::{RuleId, SectionId};

#[derive(Clone, Copy)]
pub(super) struct Member {
    pub(super) section: SectionId,
    pub(super) rule: RuleId,
    pub(super) earlier: Option<u64>,
    /// With its veneers.
    pub(super) size: u64,
    pub(super) align: u64,
    /// Roughly the bytes of flash that its moving rewrites.
    pub(super) cost: u64,
    /// The jump that it has, or that is worth leaving if it moves.
    pub(super) jump: Option<Jump>,
    /// Whether this stands for the section's jump, and not for the section.
    pub(super) is_jump: bool,
    /// Whether it must stay first in its zone, as start-up code may have to.
    pub(super) leads: bool,
    /// Whether the member before it may run on into it.
    pub(super) continues: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Jump {
    pub(super) earlier: Option<u64>,
    /// With the veneers that trail it if it is last in its rule.
    pub(super) size: u64,
    /// What it spares the callers.
    pub(super) saving: u64,
}

impl Member {
    /// Its jump's claim to an address.
    pub(super) fn jump_at(&self, Jump { size, saving, .. }: Jump, address: u64) -> Option<(u64, Self)> {
        let (earlier, align) = (Some(address), jumps::ALIGN);
        let jump = Self { earlier, size, align, cost: saving, jump: None, is_jump: true, leads: false, ..*self };
        address.is_multiple_of(align).then_some((address, jump))
    }

    /// The jump that it had in the earlier image, with its address.
    pub(super) fn earlier_jump(&self) -> Option<(u64, Self)> {
        self.jump.filter(|_| self.earlier.is_some()).and_then(|jump| self.jump_at(jump, jump.earlier?))
    }

    /// The jump that would take its place.
    pub(super) fn new_jump(&self) -> Option<Jump> {
        self.jump.filter(|jump| jump.earlier.is_none())
    }
}

/// A zone or a spare section, while it is filled.
#[derive(Default)]
pub(super) struct Room {
    pub(super) start: u64,
    pub(super) limit: u64,
    pub(super) taken: Taken,
    pub(super) placed: Vec<(u64, Member)>,
}

impl Room {
    /// Returns the member's end.
    pub(super) fn put(&mut self, address: u64, member: &Member) -> u64 {
        self.taken.take(address, member.size);
        self.placed.push((address, *member));
        address + member.size
    }

    /// Grants the claims that fit. One that has grown over others either moves or moves them, whichever costs less.
    pub(super) fn grant(&mut self, mut claims: Vec<(u64, Member)>, may_grow: bool) {
        claims.sort_by_key(|&(address, member)| (address, Reverse(member.cost)));
        let mut cursor = self.start;
        for (index, (address, member)) in claims.iter().enumerate() {
            let end = address + member.size;
            let covered = || claims[index + 1..].iter().take_while(|other| other.0 < end).map(|other| other.1.cost);
            let fits = end <= self.limit || (may_grow && *address < self.limit);
            let next = claims.get(index + 1).map_or(self.limit, |next| next.0.min(self.limit));
            let jump = member.new_jump().and_then(|jump| member.jump_at(jump, *address)).map(|claim| claim.1);
            let jump = jump.filter(|jump| address + jump.size <= next);
            let cost = member.cost.saturating_sub(jump.map_or(0, |jump| jump.cost));
            if *address < cursor {
                continue;
            } else if member.leads || (fits && cost >= covered().fold(0, u64::saturating_add)) {
                cursor = self.put(*address, member);
            } else if let Some(jump) = jump {
                cursor = self.put(*address, &jump);
            }
        }
    }
}
