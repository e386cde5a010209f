//! Veneers: short sequences that carry a Thumb branch to a target beyond its range.
//!
//! `bl` and `b.w` reach 16 MiB either way and a conditional branch 1 MiB, but flash and RAM are usually much further
//! apart. AAELF32, under "Call and Jump relocations", lets the linker send such a branch through a veneer, and AAPCS32,
//! under "Use of IP by the linker", lets the veneer change only `ip` and the flags. A veneer can jump to any address,
//! so only the distance from the branch to the veneer matters.
//!
//! Each round looks at every such branch with the current addresses. One that does not reach its target, or the veneer
//! that it had, uses an existing veneer for the same target if one is in range. Otherwise it gets a new one after the
//! last input section of its rule, or directly after its own section if that is too far. New veneers move later code
//! and may put other branches out of range, so the fixed point repeats this until a round adds none.
//!
//! These invariants hold:
//!
//! - A veneer lies within its caller's rule, and so before a symbol such as `_eramfunc = .` that follows the rule.
//!   Start-up code that copies the caller to RAM therefore copies the veneer too.
//! - Callers share a veneer only within one output section, since another one may be an overlay that is not loaded.
//! - A veneer is never removed, even if its branch comes into range again. Sizes only grow, so the rounds end.

use firmld_isa::arm::{self, Core, VeneerStyle};
use firmld_isa::field::fits;
use foldhash::HashMap;

use super::Layout;
use crate::base::ids::{OutputId, SectionId};
use crate::model::reference::Target;

/// The veneers of a link.
#[derive(Default)]
pub struct Veneers {
    /// Every veneer.
    pub all: Vec<Veneer>,
    /// The veneer that each reference goes through. It stays empty in a link without veneers.
    by_reference: Vec<Option<VeneerId>>,
    /// The indices of the veneers that can be shared, by output section, target, addend and style.
    by_destination: HashMap<(OutputId, Target, i64, VeneerStyle), Vec<usize>>,
}

oxc_index::define_nonmax_u32_index_type! { struct VeneerId; }

/// One veneer.
pub struct Veneer {
    /// The input section that it follows.
    pub anchor: SectionId,
    /// Its offset from the first veneer after that section.
    pub offset: u32,
    /// The section and the index of the reference that first needed it.
    pub caller: (SectionId, usize),
    /// Its instructions.
    pub style: VeneerStyle,
}

impl Veneer {
    /// Its address, which is even.
    pub fn address(&self, layout: &Layout) -> u64 {
        layout.veneers_address(self.anchor).wrapping_add(self.offset.into())
    }

    /// Writes it at the start of `out`.
    pub fn write(&self, layout: &Layout, out: &mut [u8]) {
        // A branch's addend includes -4, for the distance by which the PC is ahead. Bit 0 selects Thumb state.
        let destination = layout.target_address(&layout.contents.references[self.caller.1]).wrapping_add(4) | 1;
        self.style.write(out, self.address(layout), destination);
    }
}

impl Veneers {
    /// The address of the veneer that a reference goes through.
    #[inline]
    pub fn address_for(&self, layout: &Layout, reference: usize) -> Option<u64> {
        self.by_reference.get(reference)?.map(|veneer| self.all[veneer.index()].address(layout))
    }
}

/// Gives a veneer to each branch that does not reach. Returns whether any was added.
pub(crate) fn add_veneers(layout: &mut Layout) -> bool {
    if !layout.program.arch.abi().has_veneers {
        return false;
    }
    let (contents, count) = (layout.contents, layout.veneers.all.len());
    for (rule, inputs) in layout.plan.rules.iter().zip(&layout.section_map.inputs) {
        for &caller in inputs {
            for index in contents.indices_of(caller) {
                let reference = &contents.references[index];
                let Some(bits) = arm::long_branch_bits(reference.kind).filter(|_| !reference.target.is_missing())
                else {
                    continue;
                };
                let place = layout.addresses.sections[caller].wrapping_add(reference.offset.into());
                let reaches = |to: u64| fits((to.wrapping_sub(place).wrapping_sub(4) as i32).into(), bits);
                let direct = || layout.target_address(reference).wrapping_add(4);
                if reaches(layout.veneers.address_for(layout, index).unwrap_or_else(direct)) {
                    continue;
                }
                let section = &layout.program.sections[caller];
                let core = Core::of(layout.synthesized.attributes.of(section.object));
                let is_readable = !section.shape.has(arm::EXECUTE_ONLY);
                let style = VeneerStyle::suiting(core, is_readable, layout.program.options.pic_veneers);
                let key = (rule.output, reference.target, reference.addend, style);
                let mut existing = layout.veneers.by_destination.get(&key).into_iter().flatten().copied();
                // A veneer directly after the caller is accepted even if it is out of range, because a new one would be
                // no nearer. Relocation then reports the error.
                let serves = |veneer: &Veneer| veneer.anchor == caller || reaches(veneer.address(layout));
                let found = existing.find(|&veneer| serves(&layout.veneers.all[veneer]));
                let veneer = found.unwrap_or_else(|| {
                    let last = *inputs.last().expect("the caller is one");
                    let end = layout.veneers_address(last).wrapping_add(layout.extents[last].veneer_bytes.into());
                    let anchor = if reaches(end) { last } else { caller };
                    let offset = layout.extents[anchor].veneer_bytes.next_multiple_of(style.align());
                    let veneer = Veneer { anchor, offset, caller: (caller, index), style };
                    layout.extents[anchor].veneer_bytes = offset + style.size();
                    let veneers = &mut layout.veneers;
                    veneers.by_destination.entry(key).or_default().push(veneers.all.len());
                    veneers.all.push(veneer);
                    veneers.all.len() - 1
                });
                layout.veneers.by_reference.resize(contents.references.len(), None);
                layout.veneers.by_reference[index] = Some(VeneerId::new(veneer));
            }
        }
    }
    layout.veneers.all.len() != count
}
