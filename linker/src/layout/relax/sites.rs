//! Finds the instructions that relaxation may change.
//!
//! An upper half can go only if every lower half that might use its register is rewritten too, so
//! those of one symbol in one object are decided together.

use std::ops::Range;

use firmld_isa::Form;
use firmld_isa::field::fits;
use firmld_isa::riscv::{COMPRESSED, destination_register};
use foldhash::{HashMap, HashMapExt};
use object::elf;

use crate::base::ids::{ObjectId, SectionId};
use crate::layout::Layout;
use crate::model::reference::{Reference, Target};

/// The sites of so many references stay in the cache.
const BATCH: usize = 1024;
const FIXED_UPPER: Role = Role::Upper { compressible: false };

/// The sites of some whole objects, which depend on no others.
#[derive(Default)]
pub(super) struct Batch {
    /// The sections that have any, each with its range of the sites.
    pub sections: Vec<(SectionId, Range<u32>)>,
    pub sites: Vec<Site>,
    pub groups: Vec<Group>,
}

/// It copies from its reference what each round reads, since a large link's references lie in no useful order.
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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Addressing {
    Absolute,
    Relative,
    ThreadLocal,
}

pub(super) struct Group {
    pub addressing: Addressing,
    /// Whether every member may be rewritten, so far.
    pub is_relaxable: bool,
    has_lower_half: bool,
    pub form: Form,
}

/// Whether a distance to data near address 0 may become that address.
pub(super) fn fixes_low_data(layout: &Layout) -> bool {
    let options = layout.program.options;
    options.dialect.relaxes_distances_to_zero() && !options.pie
}

/// Cuts the sections into runs of whole objects, and counts the references of each.
pub(super) fn runs(layout: &Layout) -> Vec<(Range<usize>, usize)> {
    let (program, contents) = (layout.program, layout.contents);
    let (mut runs, mut start, mut counted, mut count) = (Vec::new(), 0, 0, 0);
    let last = program.sections.len();
    for end in program.objects.iter().map(|object| object.sections.end.index()).chain([last]) {
        let live = (counted..end).map(SectionId::new).filter(|&id| contents.is_live(id));
        count += live.map(|id| contents.indices_of(id).len()).sum::<usize>();
        counted = counted.max(end);
        if count >= BATCH || (count != 0 && counted == last) {
            runs.push((std::mem::replace(&mut start, counted)..counted, std::mem::take(&mut count)));
        }
    }
    runs
}

impl Batch {
    /// `pointer` is `__global_pointer$`. Alignment is honoured even if nothing is to be `shortened`.
    pub(super) fn find(
        layout: &Layout,
        &(ref run, count): &(Range<usize>, usize),
        (pointer, uses_gp): (Option<Target>, bool),
        shortened: bool,
    ) -> Self {
        let (program, contents) = (layout.program, layout.contents);
        let live = || run.clone().map(SectionId::new).filter(|&id| contents.is_live(id));
        // Relaxation leaves at least a quarter of the code that lies below a target.
        let may_be_low = |reference: &Reference| {
            reference.kind == elf::R_RISCV_PCREL_HI20 && fits(program.arch.signed(layout.target_address(reference)), 14)
        };
        let has_low_target = || live().any(|id| contents.references_of(id).iter().any(may_be_low));
        let drops_auipc = shortened && (uses_gp || (fixes_low_data(layout) && has_low_target()));
        let mut batch = Self { sites: Vec::with_capacity(count), ..Self::default() };
        let mut known: HashMap<(ObjectId, Addressing, u32), u32> = HashMap::with_capacity(count.min(BATCH) / 4);
        for section in live() {
            let (first, range) = (batch.sites.len(), contents.indices_of(section));
            let has_marks = contents.references[range.clone()].iter().any(Reference::may_shrink);
            for index in range {
                let reference = &contents.references[index];
                let object = program.sections[section].object;
                let mut join = |addressing, key: u32, is_lower: bool| {
                    let group = *known.entry((object, addressing, key)).or_insert(batch.groups.len() as u32);
                    if group as usize == batch.groups.len() {
                        batch.groups.push(Group {
                            addressing,
                            is_relaxable: true,
                            has_lower_half: false,
                            form: Form::Full,
                        });
                    }
                    let own = &mut batch.groups[group as usize];
                    // The code that sets `gp` cannot rely on it.
                    own.is_relaxable &= reference.is_relaxable && Some(reference.target) != pointer;
                    own.has_lower_half |= is_lower;
                    group
                };
                let (bytes, flags) = (contents.bodies[section].bytes, program.objects[object].flags);
                let mut aim = reference;
                let (role, group) = match reference.kind {
                    elf::R_RISCV_ALIGN => (Role::Align, 0),
                    _ if !shortened => continue,
                    elf::R_RISCV_LO12_I | elf::R_RISCV_LO12_S => {
                        (Role::Lower, join(Addressing::Absolute, reference.symbol, true))
                    }
                    elf::R_RISCV_TPREL_LO12_I | elf::R_RISCV_TPREL_LO12_S => {
                        (Role::Lower, join(Addressing::ThreadLocal, reference.symbol, true))
                    }
                    _ if !has_marks => continue,
                    elf::R_RISCV_PCREL_LO12_I | elf::R_RISCV_PCREL_LO12_S if drops_auipc => {
                        let Some((_, upper)) = contents.upper_half_of(reference) else { continue };
                        (Role::Lower, join(Addressing::Relative, upper as u32, true))
                    }
                    // Only the first instruction of the sequence carries the mark.
                    kind @ (elf::R_RISCV_TLSDESC_LOAD_LO12 | elf::R_RISCV_TLSDESC_ADD_LO12) => {
                        let upper = contents.upper_half_of(reference).map(|(_, upper)| &contents.references[upper]);
                        let Some(upper) = upper.filter(|upper| upper.is_relaxable) else { continue };
                        aim = upper;
                        (Role::Descriptor { only_if_near: kind == elf::R_RISCV_TLSDESC_ADD_LO12 }, 0)
                    }
                    _ if !reference.is_relaxable => continue,
                    elf::R_RISCV_TLSDESC_HI20 => (Role::Descriptor { only_if_near: false }, 0),
                    elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT if !reference.target.is_missing() => (
                        Role::Call {
                            compressible: program.arch.has_compressed_form(&bytes[reference.offset as usize..], flags),
                        },
                        0,
                    ),
                    elf::R_RISCV_HI20 => {
                        let register = destination_register(&bytes[reference.offset as usize..]);
                        let compressible = flags & COMPRESSED != 0 && !matches!(register, 0 | 2);
                        (Role::Upper { compressible }, join(Addressing::Absolute, reference.symbol, false))
                    }
                    elf::R_RISCV_TPREL_HI20 | elf::R_RISCV_TPREL_ADD => {
                        (FIXED_UPPER, join(Addressing::ThreadLocal, reference.symbol, false))
                    }
                    elf::R_RISCV_PCREL_HI20 if drops_auipc => {
                        (FIXED_UPPER, join(Addressing::Relative, index as u32, false))
                    }
                    _ => continue,
                };
                let (offset, Reference { target, addend, .. }) = (reference.offset, *aim);
                batch.sites.push(Site {
                    reference: index as u32,
                    offset,
                    target,
                    addend,
                    role,
                    group,
                    form: Form::Full,
                    address: 0,
                });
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
