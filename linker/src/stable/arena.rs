//! Decides which sections and jumps keep their earlier addresses in one zone or spare section.

use std::cmp::Reverse;

use super::jumps;
use super::ranges::Taken;
use crate::base::ids::{RuleId, SectionId};

/// An input section that needs an address, or the jump that leads to it.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub(super) section: SectionId,
    pub(super) rule: RuleId,
    pub(super) earlier: Option<u64>,
    /// Its size, including the veneers that follow it.
    pub(super) size: u64,
    pub(super) align: u64,
    /// Roughly how many bytes of flash are rewritten if it moves.
    pub(super) cost: u64,
    /// The jump that it has, or that is worth leaving if it moves.
    pub(super) jump: Option<Jump>,
    /// Whether this stands for the section's jump, and not for the section.
    pub(super) is_jump: bool,
    /// Whether it must stay first in its zone, as start-up code may have to.
    pub(super) must_be_first: bool,
    /// Whether it must stay right behind the member before it, whose code may fall through into it.
    pub(super) must_follow: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Jump {
    pub(super) earlier: Option<u64>,
    /// Its size, including the veneers that follow it if it is last in its rule.
    pub(super) size: u64,
    /// The cost of changing the function's callers, which the jump avoids.
    pub(super) saving: u64,
}

impl Member {
    /// The member's jump as a member in its own right at an address, if the address is aligned for one.
    pub(super) fn jump_at(&self, Jump { size, saving, .. }: Jump, address: u64) -> Option<(u64, Self)> {
        let (earlier, align) = (Some(address), jumps::ALIGN);
        let jump =
            Self { earlier, size, align, cost: saving, jump: None, is_jump: true, must_be_first: false, ..*self };
        address.is_multiple_of(align).then_some((address, jump))
    }

    /// The jump that it had in the earlier image, with its address.
    pub(super) fn earlier_jump(&self) -> Option<(u64, Self)> {
        self.jump.filter(|_| self.earlier.is_some()).and_then(|jump| self.jump_at(jump, jump.earlier?))
    }

    /// The jump that it would leave at its earlier address if it moved. There is none if it has a jump already.
    pub(super) fn new_jump(&self) -> Option<Jump> {
        self.jump.filter(|jump| jump.earlier.is_none())
    }
}

/// The addresses of a zone or a spare section, and the members that have been put there so far.
#[derive(Default)]
pub(super) struct Arena {
    pub(super) start: u64,
    pub(super) limit: u64,
    pub(super) taken: Taken,
    pub(super) placed: Vec<(u64, Member)>,
}

impl Arena {
    /// Puts a member at an address, and returns its end.
    pub(super) fn put(&mut self, address: u64, member: &Member) -> u64 {
        self.taken.take(address, member.size);
        self.placed.push((address, *member));
        address + member.size
    }

    /// Gives members the addresses that they claim, where those are free. If one has grown over its neighbours, either
    /// it or they must move, whichever costs less. A function that moves leaves a jump if there is room for one.
    ///
    /// With `may_grow`, a member that starts below the limit may run beyond it.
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
            } else if member.must_be_first || (fits && cost >= covered().fold(0, u64::saturating_add)) {
                cursor = self.put(*address, member);
            } else if let Some(jump) = jump {
                cursor = self.put(*address, &jump);
            }
        }
    }
}
