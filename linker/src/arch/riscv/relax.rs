//! Relaxation: the shortest instructions that reach their targets.
//!
//! Each round picks a form for every site from the present addresses. Shrinking one site can
//! lengthen another's distance, through alignment or a fixed address, so after a few free rounds a
//! site may only grow. A round that changes nothing proves that every form is valid.
//!
//! An upper half can go only if every lower half that might use its register is rewritten too, so
//! those of one symbol in one object are decided together.

use std::ops::Range;

use foldhash::HashMap;
use object::elf;

use super::attributes::COMPRESSED;
use super::relocate::{destination_register, upper_half_of, upper_part};
use super::shrinkage::{Cut, Form};
use crate::arch::Machine;
use crate::arch::field::fits;
use crate::graph::{Reference, Spot};
use crate::ids::{ObjectId, SectionId};
use crate::layout::Layout;

/// The rounds in which a site may shrink.
const FREE_ROUNDS: u32 = 8;
/// So many sites stay in the cache.
const BATCH: usize = 512;

/// The sites that may change.
#[derive(Default)]
pub struct Relaxer {
    /// The sections that have any, each with its range of the sites.
    sections: Vec<(SectionId, Range<usize>)>,
    sites: Vec<Site>,
    groups: Vec<Group>,
    global_pointer: Option<Spot>,
    round: u32,
}

/// It copies from its reference what each round reads, since a large link's references lie in no useful order.
struct Site {
    reference: u32,
    offset: u32,
    spot: Spot,
    addend: i64,
    role: Role,
    /// The address that its reference means in this round.
    target: u64,
}

#[derive(Clone, Copy)]
enum Role {
    Align,
    Call {
        compressible: bool,
    },
    /// An instruction that goes if its group needs no upper half.
    Upper {
        group: u32,
        compressible: bool,
    },
    Lower {
        group: u32,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Addressing {
    Absolute,
    Relative,
    ThreadLocal,
}

struct Group {
    addressing: Addressing,
    /// Whether every member may be rewritten, so far.
    is_relaxable: bool,
    has_lower_half: bool,
    form: Form,
}

impl Relaxer {
    /// Finds the sites. Alignment is honoured even if nothing is to be `shortened`.
    pub fn new(layout: &Layout, shortened: bool) -> Self {
        let (program, contents) = (layout.program, layout.contents);
        let mut relaxer = Self::default();
        if program.target.machine != Machine::RiscV || program.options.relocatable {
            return relaxer;
        }
        let uses_gp = program
            .options
            .relax_gp
            .unwrap_or(program.options.dialect.relaxes_to_gp() || contents.trusts_global_pointer);
        let pointer = program.defined("__global_pointer$").map(|symbol| program.spot_of(symbol));
        relaxer.global_pointer = pointer.filter(|_| uses_gp);
        relaxer.sites.reserve(contents.references.len());
        let mut known: HashMap<(ObjectId, Addressing, u32), u32> = HashMap::default();
        for section in contents.live() {
            let (first, range) = (relaxer.sites.len(), contents.indices_of(section));
            let has_marks = contents.references[range.clone()].iter().any(super::may_shrink);
            for index in range {
                let reference = &contents.references[index];
                let object = program.sections[section].object;
                let mut join = |addressing, key: u32, is_lower: bool| {
                    let group = *known.entry((object, addressing, key)).or_insert(relaxer.groups.len() as u32);
                    if group as usize == relaxer.groups.len() {
                        relaxer.groups.push(Group {
                            addressing,
                            is_relaxable: true,
                            has_lower_half: false,
                            form: Form::Full,
                        });
                    }
                    let own = &mut relaxer.groups[group as usize];
                    // The code that sets `gp` cannot rely on it.
                    own.is_relaxable &= reference.is_relaxable && Some(reference.spot) != pointer;
                    own.has_lower_half |= is_lower;
                    group
                };
                let compressed = program.objects[object].flags & COMPRESSED != 0;
                let register =
                    |at: u32| destination_register(&contents.bodies[section].bytes[(reference.offset + at) as usize..]);
                let upper = |group| Role::Upper { group, compressible: false };
                let role = match reference.kind {
                    elf::R_RISCV_ALIGN => Role::Align,
                    _ if !shortened => continue,
                    elf::R_RISCV_LO12_I | elf::R_RISCV_LO12_S => {
                        Role::Lower { group: join(Addressing::Absolute, reference.symbol, true) }
                    }
                    elf::R_RISCV_TPREL_LO12_I | elf::R_RISCV_TPREL_LO12_S => {
                        Role::Lower { group: join(Addressing::ThreadLocal, reference.symbol, true) }
                    }
                    _ if !has_marks => continue,
                    elf::R_RISCV_PCREL_LO12_I | elf::R_RISCV_PCREL_LO12_S if relaxer.global_pointer.is_some() => {
                        let Some((_, upper)) = upper_half_of(layout, reference) else { continue };
                        Role::Lower { group: join(Addressing::Relative, upper as u32, true) }
                    }
                    _ if !reference.is_relaxable => continue,
                    elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT if !reference.spot.is_missing() => Role::Call {
                        compressible: program.target.has_compressed_form(
                            reference,
                            contents.bodies[section].bytes,
                            program.objects[object].flags,
                        ),
                    },
                    elf::R_RISCV_HI20 => Role::Upper {
                        group: join(Addressing::Absolute, reference.symbol, false),
                        compressible: compressed && !matches!(register(0), 0 | 2),
                    },
                    elf::R_RISCV_TPREL_HI20 | elf::R_RISCV_TPREL_ADD => {
                        upper(join(Addressing::ThreadLocal, reference.symbol, false))
                    }
                    elf::R_RISCV_PCREL_HI20 if relaxer.global_pointer.is_some() => {
                        upper(join(Addressing::Relative, index as u32, false))
                    }
                    _ => continue,
                };
                let Reference { offset, spot, addend, .. } = *reference;
                relaxer.sites.push(Site { reference: index as u32, offset, spot, addend, role, target: 0 });
            }
            if relaxer.sites.len() > first {
                relaxer.sections.push((section, first..relaxer.sites.len()));
            }
        }
        relaxer.sites.shrink_to_fit();
        relaxer.drop_fixed_sites();
        relaxer
    }

    /// Leaves only the groups that have both halves, and forgets everything if no site can change.
    fn drop_fixed_sites(&mut self) {
        let mut has_upper_half = vec![false; self.groups.len()];
        for site in &self.sites {
            if let Role::Upper { group, .. } = site.role {
                has_upper_half[group as usize] = true;
            }
        }
        for (group, has_upper_half) in self.groups.iter_mut().zip(has_upper_half) {
            group.is_relaxable &= has_upper_half && group.has_lower_half;
        }
        if self.sites.iter().all(|site| matches!(site.role, Role::Lower { .. })) {
            self.sections.clear();
        }
    }

    /// Picks the forms for the present addresses. Returns whether any byte moved.
    pub fn revise(&mut self, layout: &mut Layout) -> bool {
        if self.sections.is_empty() {
            return false;
        }
        self.round += 1;
        let mut forms = std::mem::take(&mut layout.shrinkage.forms);
        forms.resize(layout.contents.references.len(), Form::Full);
        let mut ranges = vec![0..0; layout.program.sections.len()];
        let mut cuts = Vec::with_capacity(layout.shrinkage.cuts.len());
        layout.shrinkage.global_pointer = self.global_pointer.map_or(0, |pointer| layout.address_of(pointer));
        let mut reaches: Vec<[bool; 2]> = self.groups.iter().map(|group| [group.is_relaxable; 2]).collect();
        for start in (0..self.sites.len()).step_by(BATCH) {
            let batch = start..self.sites.len().min(start + BATCH);
            // In a loop without decisions, the look-ups of a large link wait for memory together.
            for site in &mut self.sites[batch.clone()] {
                site.target = layout.address_of(site.spot).wrapping_add_signed(site.addend);
            }
            self.narrow(layout, &self.sites[batch], &mut reaches);
        }
        self.decide_groups(reaches);
        for (section, sites) in &self.sections {
            let first = cuts.len();
            self.cut(layout, *section, &self.sites[sites.clone()], &mut forms, &mut cuts);
            ranges[section.index()] = first as u32..cuts.len() as u32;
            let removed = cuts[first..].last().map_or(0, |cut| cut.total);
            layout.extents[*section].size = layout.contents.bodies[*section].size - removed;
        }
        let shrinkage = &mut layout.shrinkage;
        let moved = cuts != shrinkage.cuts || (!cuts.is_empty() && ranges != shrinkage.ranges);
        (shrinkage.forms, shrinkage.cuts, shrinkage.ranges) = (forms, cuts, ranges);
        moved
    }

    /// Takes back what these sites deny: that their groups reach their targets from zero, and from the pointer.
    fn narrow(&self, layout: &Layout, sites: &[Site], reaches: &mut [[bool; 2]]) {
        let target = layout.program.target;
        for site in sites {
            let (Role::Upper { group, .. } | Role::Lower { group }) = site.role else { continue };
            let [zero, pointer] = &mut reaches[group as usize];
            let is_near = |base: u64, to: u64| fits(target.signed(to.wrapping_sub(base)), 12);
            let near_gp = |to| self.global_pointer.is_some() && is_near(layout.shrinkage.global_pointer, to);
            match (self.groups[group as usize].addressing, site.role) {
                _ if !*zero && !*pointer => {}
                (Addressing::Absolute, _) => {
                    let to = site.target;
                    (*zero, *pointer) = (*zero && is_near(0, to), *pointer && near_gp(to));
                }
                (Addressing::ThreadLocal, _) => {
                    let near_tp = layout.thread_block().is_ok_and(|block| is_near(block.pointer, site.target));
                    (*zero, *pointer) = (false, *pointer && near_tp);
                }
                (Addressing::Relative, Role::Upper { .. }) => {
                    // Start-up code may take a function's address before it has set `gp`.
                    let is_code =
                        site.spot.section().is_some_and(|id| layout.program.sections[id].shape.is_executable());
                    let (to, is_fixed) = (site.target, site.spot.section().is_none());
                    (*zero, *pointer) = (*zero && is_fixed && is_near(0, to), *pointer && !is_code && near_gp(to));
                }
                (Addressing::Relative, _) => {
                    (*zero, *pointer) = (*zero && site.addend == 0, *pointer && site.addend == 0)
                }
            }
        }
    }

    fn decide_groups(&mut self, reaches: Vec<[bool; 2]>) {
        for (group, reaches) in self.groups.iter_mut().zip(reaches) {
            group.form = match reaches {
                _ if self.round > FREE_ROUNDS && group.form == Form::Full => Form::Full,
                [true, _] => Form::FromZero,
                [_, true] => Form::FromPointer,
                _ => Form::Full,
            };
        }
    }

    /// Picks the forms of one section's sites, and appends its cuts.
    fn cut(&self, layout: &Layout, section: SectionId, sites: &[Site], forms: &mut [Form], cuts: &mut Vec<Cut>) {
        let (base, size) = (layout.addresses.sections[section], layout.contents.bodies[section].size);
        let (mut total, mut free_from) = (0, 0);
        let mut old_cuts = layout.shrinkage.cuts_of(section).iter().peekable();
        let mut old_total = 0;
        for site in sites {
            let (offset, form) = (site.offset, &mut forms[site.reference as usize]);
            while let Some(cut) = old_cuts.next_if(|cut| cut.end <= offset) {
                old_total = cut.total;
            }
            let allowed = |best: Form| if self.round > FREE_ROUNDS { best.min(*form) } else { best };
            let (kept, whole) = match site.role {
                // Sites overlap only in a damaged object.
                _ if offset < free_from => continue,
                Role::Lower { group } => {
                    *form = self.groups[group as usize].form;
                    continue;
                }
                Role::Align => {
                    let whole = site.addend.clamp(0, (size - offset).into()) as u32;
                    let align = (u64::from(whole) + 2).next_power_of_two();
                    let place = base.wrapping_add((offset - total).into());
                    (((place.wrapping_neg() % align) as u32).min(whole), whole)
                }
                Role::Call { compressible } => {
                    let place = base.wrapping_add((offset - old_total).into());
                    let distance = layout.program.target.signed(site.target.wrapping_sub(place));
                    *form = allowed(match () {
                        _ if distance % 2 != 0 || !fits(distance, 21) => Form::Full,
                        _ if compressible && fits(distance, 12) => Form::Compressed,
                        _ => Form::Jump,
                    });
                    ([8, 4, 2][*form as usize], 8)
                }
                Role::Upper { group, compressible } => {
                    let upper = || upper_part(layout.program.target.signed(site.target));
                    *form = match self.groups[group as usize].form {
                        Form::Full if compressible && upper() != 0 && fits(upper(), 6) => allowed(Form::Compressed),
                        other => other,
                    };
                    ([4, 4, 2, 0, 0][*form as usize], 4)
                }
            };
            free_from = offset + whole;
            if kept < whole {
                total += whole - kept;
                cuts.push(Cut { start: offset + kept, end: offset + whole, total });
            }
        }
    }
}
