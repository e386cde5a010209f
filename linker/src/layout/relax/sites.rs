//! Finds the instructions that relaxation may change.
//!
//! An upper half can be deleted only if every lower half that might use its register is rewritten too. Relocations do
//! not say which those are, so all the halves that name one symbol in one object form a group, which has one form.
//! A lower half that counts from the program counter does name its upper half, so its group is that of this one alone.

use std::ops::Range;

use firmld_isa::Form;
use firmld_isa::relaxation::Addressing::{self, Absolute, Relative, ThreadLocal};
use firmld_isa::relaxation::Part;
use firmld_isa::riscv::relaxation::fits_lower_half;
use foldhash::{HashMap, HashMapExt};

use crate::base::ids::{ObjectId, SectionId};
use crate::layout::Layout;
use crate::model::reference::{Reference, Target};

/// The least number of references in a batch. The sites of about so many fit a core's cache.
const BATCH: usize = 1024;

/// The sites of a run. No group spans two objects, so batches can be revised in parallel.
#[derive(Default)]
pub(super) struct Batch {
    /// The sections that have any, each with its range of the sites.
    pub sections: Vec<(SectionId, Range<u32>)>,
    pub sites: Vec<Site>,
    pub groups: Vec<Group>,
}

/// An instruction that may change. It has a copy of what each round needs from its reference, because to read a large
/// link's references again would miss the cache.
pub(super) struct Site {
    pub reference: u32,
    pub offset: u32,
    pub target: Target,
    pub addend: i64,
    pub role: Role,
    /// The group of an upper or a lower half.
    pub group: u32,
    pub form: Form,
    /// The address that its reference means in this round.
    pub address: u64,
}

/// What may happen to a site. A `compressible` one has a 16-bit form.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Align,
    Call {
        compressible: bool,
    },
    /// An instruction that goes if its group needs no upper half.
    Upper {
        compressible: bool,
    },
    Lower,
    /// An instruction of a TLS descriptor's sequence that a static image can do without: always, or if the
    /// variable is so near the thread pointer that its offset needs no upper half.
    Descriptor {
        only_if_near: bool,
    },
}

/// Upper and lower halves that must all change, or all stay.
pub(super) struct Group {
    pub addressing: Addressing,
    /// Whether every member may be rewritten, so far.
    pub is_relaxable: bool,
    has_lower_half: bool,
    pub form: Form,
}

/// Whether code that finds data near address 0 from the program counter may use its absolute address instead.
pub(super) fn fixes_low_data(layout: &Layout) -> bool {
    let options = layout.program.options;
    options.dialect.relaxes_distances_to_zero() && !options.pie
}

/// Divides the sections into runs of whole objects, which each make a batch.
pub(super) fn runs(layout: &Layout) -> Vec<Range<usize>> {
    let (program, contents) = (layout.program, layout.contents);
    let (mut runs, mut start, mut counted, mut count) = (Vec::new(), 0, 0, 0);
    let last = program.sections.len();
    for end in program.objects.iter().map(|object| object.sections.end.index()).chain([last]) {
        let live = (counted..end).map(SectionId::new).filter(|&id| contents.is_live(id));
        count += live.map(|id| contents.indices_of(id).len()).sum::<usize>();
        counted = counted.max(end);
        if count >= BATCH || (count != 0 && counted == last) {
            runs.push(start..counted);
            (start, count) = (counted, 0);
        }
    }
    runs
}

impl Batch {
    /// `pointer` is `__global_pointer$`, and `uses_gp` says whether instructions may count from it.
    /// Unless the link `shortens` code, the only sites are the runs of alignment padding.
    pub(super) fn find(
        layout: &Layout,
        run: &Range<usize>,
        pointer: Option<Target>,
        uses_gp: bool,
        shortens: bool,
    ) -> Self {
        let (program, contents, arch) = (layout.program, layout.contents, layout.program.arch);
        let live = || run.clone().map(SectionId::new).filter(|&id| contents.is_live(id));
        // Relaxation leaves at least a quarter of the code below a target. So only one that lies within four times
        // a lower half's reach of address 0 can end up within that reach.
        let may_be_low = |reference: &Reference| {
            arch.part_of(reference.kind) == Some(Part::Upper(Relative))
                && fits_lower_half(arch.signed(layout.target_address(reference)) >> 2)
        };
        let has_low_target = || live().any(|id| contents.references_of(id).iter().any(may_be_low));
        let drops_auipc = shortens && (uses_gp || (fixes_low_data(layout) && has_low_target()));
        let mut batch = Self { sites: Vec::with_capacity(BATCH), ..Self::default() };
        // The number is the symbol's, or for a relative address the index of the upper half's reference.
        let mut known: HashMap<(ObjectId, Addressing, u32), u32> = HashMap::with_capacity(BATCH / 4);
        for section in live() {
            let (first, range, object) =
                (batch.sites.len(), contents.indices_of(section), program.sections[section].object);
            let may_shrink = contents.references[range.clone()].iter().any(|reference| reference.may_shrink(arch));
            for index in range {
                let reference = &contents.references[index];
                let Some(part) = arch.part_of(reference.kind) else { continue };
                let mut join = |addressing, key: u32| {
                    let group = *known.entry((object, addressing, key)).or_insert_with(|| {
                        let (is_relaxable, has_lower_half) = (true, false);
                        batch.groups.push(Group { addressing, is_relaxable, has_lower_half, form: Form::Full });
                        batch.groups.len() as u32 - 1
                    });
                    let own = &mut batch.groups[group as usize];
                    // The code that sets `gp` cannot rely on it.
                    own.is_relaxable &= reference.is_relaxable && Some(reference.target) != pointer;
                    own.has_lower_half |= part == Part::Lower(addressing);
                    group
                };
                let is_compressible = || {
                    let code = &contents.bodies[section].bytes[reference.offset as usize..];
                    arch.has_compressed_form(reference.kind, code, program.objects[object].flags)
                };
                let mut with_target = reference;
                let (role, group) = match part {
                    Part::Padding => (Role::Align, 0),
                    _ if !shortens => continue,
                    // These join even if they are not relaxable, because their group must then stay as it is.
                    Part::Lower(addressing @ (Absolute | ThreadLocal)) => {
                        (Role::Lower, join(addressing, reference.symbol))
                    }
                    _ if !may_shrink => continue,
                    Part::Upper(Relative) | Part::Lower(Relative) if !drops_auipc => continue,
                    Part::Lower(Relative) => {
                        let Some((_, upper)) = contents.upper_half_of(reference) else { continue };
                        (Role::Lower, join(Relative, upper as u32))
                    }
                    // Only the first instruction of the sequence is marked as relaxable, and has the target.
                    Part::DescriptorLoad | Part::DescriptorAdd => {
                        let start = contents.upper_half_of(reference).map(|(_, start)| &contents.references[start]);
                        let Some(start) = start.filter(|start| start.is_relaxable) else { continue };
                        with_target = start;
                        (Role::Descriptor { only_if_near: part == Part::DescriptorAdd }, 0)
                    }
                    _ if !reference.is_relaxable => continue,
                    Part::DescriptorStart => (Role::Descriptor { only_if_near: false }, 0),
                    Part::Call if reference.target.is_missing() => continue,
                    Part::Call => (Role::Call { compressible: is_compressible() }, 0),
                    Part::Upper(addressing) => {
                        let key = if addressing == Relative { index as u32 } else { reference.symbol };
                        (Role::Upper { compressible: is_compressible() }, join(addressing, key))
                    }
                };
                let (offset, Reference { target, addend, .. }) = (reference.offset, *with_target);
                let (reference, form) = (index as u32, Form::Full);
                batch.sites.push(Site { reference, offset, target, addend, role, group, form, address: 0 });
            }
            if batch.sites.len() > first {
                batch.sections.push((section, first as u32..batch.sites.len() as u32));
            }
        }
        batch.sites.shrink_to_fit();
        batch.fix_incomplete_groups();
        batch
    }

    /// Only a group that has both halves may change.
    fn fix_incomplete_groups(&mut self) {
        let mut has_upper_half = vec![false; self.groups.len()];
        for site in self.sites.iter().filter(|site| matches!(site.role, Role::Upper { .. })) {
            has_upper_half[site.group as usize] = true;
        }
        for (group, has_upper_half) in self.groups.iter_mut().zip(has_upper_half) {
            group.is_relaxable &= has_upper_half && group.has_lower_half;
        }
    }

    /// Whether any site can change.
    pub(super) fn matters(&self) -> bool {
        self.sites.iter().any(|site| site.role != Role::Lower)
    }
}
