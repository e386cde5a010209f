//! Veneers: stubs that carry a branch to a function beyond its reach.
//!
//! A veneer trails the last section of its caller's rule, ahead of the script's end symbol, so that
//! it is copied to RAM with its caller. Callers share one only within an output section, since
//! another output section may be an overlay that is not loaded. Veneers are only ever added, so the
//! layout settles.

use foldhash::HashMap;

use super::Core;
use super::encoding::Field;
use super::relocate::long_branch_bits;
use crate::arch::field::{fits, store};
use crate::graph::Spot;
use crate::ids::{OutputId, SectionId};
use crate::layout::Layout;

/// The veneers of a link.
#[derive(Default)]
pub struct Veneers {
    /// Every veneer.
    pub all: Vec<Veneer>,
    /// The veneer that each reference uses. It is empty until one does.
    by_reference: Vec<Option<VeneerId>>,
    by_destination: HashMap<(OutputId, Spot, i64, Style), Vec<usize>>,
}

oxc_index::define_nonmax_u32_index_type! { struct VeneerId; }

/// One veneer.
pub struct Veneer {
    /// The section that it trails.
    pub anchor: SectionId,
    /// Its offset in that section's trailer.
    pub offset: u32,
    /// The section and the index of the reference that first needed it.
    pub caller: (SectionId, usize),
    style: Style,
}

/// A way to jump anywhere. Only `ip` and the flags may change.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Style {
    /// `ldr.w pc, [pc]`
    Load,
    /// `movw ip`; `movt ip`; `bx ip`
    Move,
    /// `movw ip`; `movt ip`; `add ip, pc`; `bx ip`
    MoveRelative,
    /// `push {r0, r1}`; `ldr r0`; `str r0, [sp, #4]`; `pop {r0, pc}`
    Pop,
    /// The same, with the address built a byte at a time, for code that cannot be read.
    PopBuilt,
    /// `push {r0}`; `ldr r0`; `mov ip, r0`; `pop {r0}`; `add pc, ip`
    PopRelative,
    /// The same, with the distance built a byte at a time.
    PopBuiltRelative,
}

impl Style {
    fn suiting(layout: &Layout, caller: SectionId) -> Self {
        let section = &layout.program.sections[caller];
        let core = Core::of(layout.assembled.attributes.of(section.object));
        let is_readable = !section.shape.has(super::EXECUTE_ONLY);
        match (core.has_wide_moves(), layout.program.options.pic_veneers) {
            (true, true) => Self::MoveRelative,
            (true, false) if is_readable && core.has_thumb2() => Self::Load,
            (true, false) => Self::Move,
            (false, true) if is_readable => Self::PopRelative,
            (false, true) => Self::PopBuiltRelative,
            (false, false) if is_readable => Self::Pop,
            (false, false) => Self::PopBuilt,
        }
    }

    fn code(self) -> &'static [u16] {
        match self {
            Self::Load => &[0xf8df, 0xf000],
            Self::Move => &[0xf240, 0x0c00, 0xf2c0, 0x0c00, 0x4760],
            Self::MoveRelative => &[0xf240, 0x0c00, 0xf2c0, 0x0c00, 0x44fc, 0x4760],
            Self::Pop => &[0xb403, 0x4801, 0x9001, 0xbd01],
            Self::PopBuilt => &[0xb403, 0x2000, 0x0200, 0x3000, 0x0200, 0x3000, 0x0200, 0x3000, 0x9001, 0xbd01],
            Self::PopRelative => &[0xb401, 0x4802, 0x4684, 0xbc01, 0x44e7, 0x46c0],
            Self::PopBuiltRelative => {
                &[0xb401, 0x2000, 0x0200, 0x3000, 0x0200, 0x3000, 0x0200, 0x3000, 0x4684, 0xbc01, 0x44e7]
            }
        }
    }

    /// The offset of the instruction that adds the program counter.
    fn addition_offset(self) -> Option<u64> {
        match self {
            Self::MoveRelative | Self::PopRelative => Some(8),
            Self::PopBuiltRelative => Some(20),
            _ => None,
        }
    }

    fn has_literal(self) -> bool {
        matches!(self, Self::Load | Self::Pop | Self::PopRelative)
    }
}

impl Veneer {
    /// Its address, which is even.
    pub fn address(&self, layout: &Layout) -> u64 {
        layout.trailer_address(self.anchor).wrapping_add(self.offset.into())
    }

    /// The size of its instructions.
    pub fn code_size(&self) -> u32 {
        2 * self.style.code().len() as u32
    }

    /// Its size, with the address that follows the instructions of some.
    pub fn size(&self) -> u32 {
        self.code_size() + 4 * u32::from(self.style.has_literal())
    }

    /// Writes it at the start of `out`.
    pub fn write(&self, layout: &Layout, out: &mut [u8]) {
        for (field, &half) in out.chunks_exact_mut(2).zip(self.style.code()) {
            store::<2>(field, half.into());
        }
        let mut destination = layout.target_of(&layout.contents.references[self.caller.1]).wrapping_add(4) | 1;
        if let Some(offset) = self.style.addition_offset() {
            destination = destination.wrapping_sub(self.address(layout) + offset + 4);
        }
        let fields: &[(usize, Field)] = match self.style {
            Style::Move | Style::MoveRelative => &[(0, Field::Move(0)), (4, Field::Move(16))],
            Style::PopBuilt | Style::PopBuiltRelative => {
                &[24, 16, 8, 0].map(|shift| (14 - shift as usize / 2, Field::Immediate8(shift)))
            }
            _ => &[(self.code_size() as usize, Field::Word)],
        };
        for (offset, field) in fields {
            field.write(&mut out[*offset..], destination as i64).expect("these fields take any value");
        }
    }
}

impl Veneers {
    /// The address of the veneer that a reference goes through.
    #[inline]
    pub(super) fn address_for(&self, layout: &Layout, reference: usize) -> Option<u64> {
        self.by_reference.get(reference)?.map(|veneer| self.all[veneer.index()].address(layout))
    }
}

/// Gives a veneer to each branch that does not reach. Returns whether any was added.
pub fn add_veneers(layout: &mut Layout) -> bool {
    let (contents, count) = (layout.contents, layout.veneers.all.len());
    for (rule, members) in layout.plan.rules.iter().zip(&layout.outline.members) {
        for &caller in members {
            for index in contents.indices_of(caller) {
                let reference = &contents.references[index];
                let Some(bits) = long_branch_bits(reference.kind).filter(|_| !reference.spot.is_missing()) else {
                    continue;
                };
                let place = layout.addresses.sections[caller].wrapping_add(reference.offset.into());
                let reaches = |to: u64| fits((to.wrapping_sub(place).wrapping_sub(4) as i32).into(), bits);
                let direct = || layout.target_of(reference).wrapping_add(4);
                if reaches(layout.veneers.address_for(layout, index).unwrap_or_else(direct)) {
                    continue;
                }
                let style = Style::suiting(layout, caller);
                let key = (rule.output, reference.spot, reference.addend, style);
                let mut existing = layout.veneers.by_destination.get(&key).into_iter().flatten().copied();
                // One that trails the caller is as near as any can be.
                let serves = |veneer: &Veneer| veneer.anchor == caller || reaches(veneer.address(layout));
                let found = existing.find(|&veneer| serves(&layout.veneers.all[veneer]));
                let veneer = found.unwrap_or_else(|| {
                    let last = *members.last().expect("the caller is one");
                    let end = layout.trailer_address(last).wrapping_add(layout.extents[last].trailer.into());
                    let anchor = if reaches(end) { last } else { caller };
                    let offset =
                        layout.extents[anchor].trailer.next_multiple_of(if style.has_literal() { 4 } else { 2 });
                    let veneer = Veneer { anchor, offset, caller: (caller, index), style };
                    layout.extents[anchor].trailer = offset + veneer.size();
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
