//! Relaxation: the shortest instructions that reach their targets.
//!
//! Each round picks a form for every site from the present addresses. Shrinking one site can
//! lengthen another's distance, through alignment or a fixed address, so after a few free rounds a
//! site may only grow. A round that changes nothing proves that every form is valid.

mod relaxations;
mod sites;

use std::sync::{Mutex, PoisonError};

use firmld_isa::field::fits;
use firmld_isa::riscv::{self, upper_part};
use firmld_isa::{Form, ThreadBlock};

use self::relaxations::Cut;
pub(crate) use self::relaxations::Relaxations;
use self::sites::{Addressing, Batch, Group, Role, Site};
use super::{Base, Layout};
use crate::base::ids::SectionId;
use crate::base::parallel;
use crate::model::reference::{Referent, Target};

/// The rounds in which a site may shrink.
const FREE_ROUNDS: u32 = 8;
/// In the units of `parallel::threads_for`. It is low, since every round moves the addresses from core to core.
const REFERENCE_WEIGHT: usize = 1;

/// The sites that may change.
#[derive(Default)]
pub(crate) struct Relaxer {
    /// A thread gets the same ones in each round.
    batches: Vec<Mutex<Batch>>,
    threads: usize,
    global_pointer: Option<Target>,
    round: u32,
}

/// What a round's decisions depend on.
struct Round<'l> {
    layout: &'l Layout<'l>,
    global_pointer: Option<u64>,
    only_grows: bool,
}

/// What a round makes of a batch.
struct Revision {
    cuts: Vec<Cut>,
    /// Each section, and where its cuts end.
    ends: Vec<(SectionId, u32)>,
    has_moved: bool,
}

impl Relaxer {
    /// Finds the sites. Alignment is honoured even if nothing is to be `shortened`.
    pub(crate) fn new(layout: &Layout, shortened: bool) -> Self {
        let (program, options) = (layout.program, layout.program.options);
        if !program.arch.abi().relaxes || options.relocatable {
            return Self::default();
        }
        let pointer = program.defined("__global_pointer$").map(|symbol| program.target_of(symbol));
        let wants_gp =
            options.relax_gp.unwrap_or(options.dialect.relaxes_to_gp() || layout.contents.trusts_global_pointer);
        let global_pointer =
            pointer.filter(|_| wants_gp && riscv::has_global_pointer(&layout.assembled.attributes.merged));
        let threads = parallel::threads_for(options.threads, REFERENCE_WEIGHT * layout.contents.references.len());
        let find = |run: &_| Batch::find(layout, run, (pointer, global_pointer.is_some()), shortened);
        let batches = parallel::map(threads, &sites::runs(layout), find);
        let batches = batches.into_iter().filter(Batch::matters).map(Mutex::new).collect();
        Self { batches, threads, global_pointer, round: 0 }
    }

    /// Picks the forms for the present addresses. Returns whether any byte moved.
    pub(crate) fn revise(&mut self, layout: &mut Layout) -> bool {
        if self.batches.is_empty() {
            return false;
        }
        self.round += 1;
        let global_pointer = self.global_pointer.map(|pointer| layout.address_of(pointer));
        let round = Round { layout, global_pointer, only_grows: self.round > FREE_ROUNDS };
        let revise = |batch: &Mutex<Batch>| round.revise(&mut batch.lock().unwrap_or_else(PoisonError::into_inner));
        let revisions = parallel::map(self.threads, &self.batches, revise);
        let has_moved = revisions.iter().any(|revision| revision.has_moved);
        if has_moved {
            apply(layout, &revisions);
        } else {
            layout.relaxations.global_pointer = global_pointer;
            layout.relaxations.forms = vec![Form::Full; layout.contents.references.len()];
            for batch in self.batches.iter_mut().flat_map(Mutex::get_mut) {
                batch.sites.iter().for_each(|site| layout.relaxations.forms[site.reference as usize] = site.form);
            }
        }
        has_moved
    }
}

fn apply(layout: &mut Layout, revisions: &[Revision]) {
    let relaxations = &mut layout.relaxations;
    relaxations.ranges.resize(layout.program.sections.len(), 0..0);
    relaxations.cuts.clear();
    relaxations.cuts.reserve(revisions.iter().map(|revision| revision.cuts.len()).sum());
    for Revision { cuts, ends, .. } in revisions {
        let (first, mut start) = (relaxations.cuts.len() as u32, 0);
        for &(section, end) in ends {
            let removed = cuts[start as usize..end as usize].last().map_or(0, |cut| cut.total);
            layout.extents[section].size = layout.contents.bodies[section].size - removed;
            relaxations.ranges[section.index()] = first + std::mem::replace(&mut start, end)..first + end;
        }
        relaxations.cuts.extend_from_slice(cuts);
    }
}

fn is_assigned_in_code(layout: &Layout, target: Target) -> bool {
    let Referent::Assigned(slot) = target.referent else { return false };
    let base = layout.addresses.slots[slot].map(|assigned| assigned.value.base);
    matches!(base, Some(Base::Section(output)) if layout.shape_of(output).is_executable())
}

impl Round<'_> {
    fn revise(&self, batch: &mut Batch) -> Revision {
        // In a loop without decisions, the look-ups of a large link wait for memory together.
        for site in &mut batch.sites {
            site.address = self.layout.address_of(site.target).wrapping_add_signed(site.addend);
        }
        let reaches = self.reaches(batch);
        for (group, reaches) in batch.groups.iter_mut().zip(reaches) {
            group.form = match reaches {
                _ if self.only_grows && group.form == Form::Full => Form::Full,
                [true, _] => Form::FromZero,
                [_, true] => Form::FromPointer,
                _ => Form::Full,
            };
        }
        let (mut cuts, mut has_moved) = (Vec::with_capacity(batch.sites.len() / 2), false);
        let ends = batch.sections.iter().map(|(section, sites)| {
            let first = cuts.len();
            self.cut(*section, &mut batch.sites[sites.start as usize..sites.end as usize], &batch.groups, &mut cuts);
            has_moved = has_moved || cuts[first..] != *self.layout.relaxations.cuts_of(*section);
            (*section, cuts.len() as u32)
        });
        Revision { ends: ends.collect(), cuts, has_moved }
    }

    /// Whether each group reaches its targets from zero, and from the pointer.
    fn reaches(&self, batch: &Batch) -> Vec<[bool; 2]> {
        let mut reaches: Vec<_> = batch.groups.iter().map(|group| [group.is_relaxable; 2]).collect();
        let layout = self.layout;
        let arch = layout.program.arch;
        for site in batch.sites.iter().filter(|site| matches!(site.role, Role::Upper { .. } | Role::Lower)) {
            let [zero, pointer] = &mut reaches[site.group as usize];
            let is_near = |base: u64, to: u64| fits(arch.signed(to.wrapping_sub(base)), 12);
            let near_gp = |to| self.global_pointer.is_some_and(|pointer| is_near(pointer, to));
            match (batch.groups[site.group as usize].addressing, site.role) {
                _ if !*zero && !*pointer => {}
                (Addressing::Absolute, _) => {
                    let to = site.address;
                    (*zero, *pointer) = (*zero && is_near(0, to), *pointer && near_gp(to));
                }
                (Addressing::ThreadLocal, _) => {
                    let near_tp = layout.thread_block().is_ok_and(|block| is_near(block.pointer, site.address));
                    (*zero, *pointer) = (false, *pointer && near_tp);
                }
                (Addressing::Relative, Role::Upper { .. }) => {
                    // Start-up code may take a function's address before it has set `gp`, or to learn where it runs.
                    let (to, shape) = (site.address, site.target.section().map(|id| layout.program.sections[id].shape));
                    let is_code = shape.is_some_and(|shape| shape.is_executable());
                    // A stub that is linked at 0 and runs elsewhere finds its strings with GNU ld.
                    let stays = shape.is_none_or(|shape| sites::fixes_low_data(layout) && !shape.is_mergeable());
                    *zero = *zero && !is_code && stays && is_near(0, to) && !is_assigned_in_code(layout, site.target);
                    *pointer = *pointer && !is_code && near_gp(to);
                }
                (Addressing::Relative, _) => {
                    (*zero, *pointer) = (*zero && site.addend == 0, *pointer && site.addend == 0)
                }
            }
        }
        reaches
    }

    /// Picks the forms of one section's sites, and appends its cuts.
    fn cut(&self, section: SectionId, sites: &mut [Site], groups: &[Group], cuts: &mut Vec<Cut>) {
        let layout = self.layout;
        let (base, size) = (layout.addresses.sections[section], layout.contents.bodies[section].size);
        let (mut total, mut free_from) = (0, 0);
        let mut old_cuts = layout.relaxations.cuts_of(section).iter().peekable();
        let mut old_total = 0;
        for site in sites {
            let (offset, form) = (site.offset, &mut site.form);
            while let Some(cut) = old_cuts.next_if(|cut| cut.end <= offset) {
                old_total = cut.total;
            }
            let allowed = |best: Form| if self.only_grows { best.min(*form) } else { best };
            let (kept, whole) = match site.role {
                // Sites overlap only in a damaged object.
                _ if offset < free_from => continue,
                Role::Lower => {
                    *form = groups[site.group as usize].form;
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
                    let distance = layout.program.arch.signed(site.address.wrapping_sub(place));
                    *form = allowed(match () {
                        _ if distance % 2 != 0 || !fits(distance, 21) => Form::Full,
                        _ if compressible && fits(distance, 12) => Form::Compressed,
                        _ => Form::Jump,
                    });
                    ([8, 4, 2][*form as usize], 8)
                }
                Role::Descriptor { only_if_near } => {
                    let offset =
                        |block: ThreadBlock| layout.program.arch.signed(site.address.wrapping_sub(block.pointer));
                    let is_needless = !only_if_near || layout.thread_block().is_ok_and(|block| fits(offset(block), 12));
                    *form = allowed(if is_needless { Form::FromPointer } else { Form::Full });
                    (if *form == Form::Full { 4 } else { 0 }, 4)
                }
                Role::Upper { compressible } => {
                    let upper = || upper_part(layout.program.arch.signed(site.address));
                    *form = match groups[site.group as usize].form {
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
