//! Relaxation: the shortest instructions that reach their targets.
//!
//! **The problem.** A RISC-V compiler does not know how far away a target will be, so it emits the sequence that
//! reaches anywhere, such as `auipc` and `jalr` for a call, and marks it as relaxable. The linker may put a shorter
//! sequence in its place and delete the bytes left over. But that moves all that follows, and so changes the distances
//! that decided which sequences could shrink. Distances mostly fall. They can also rise, where alignment takes up the
//! deleted bytes or the target has a fixed address.
//!
//! **The method.** `sites` finds the instructions that may change, once. Each round of the layout's fixed point then
//! picks a [`Form`] for every site from the present addresses, and works out the cuts: the ranges of input bytes that
//! these forms leave out. The layout assigns addresses again from the new sizes. In the first [`FREE_ROUNDS`] a site
//! takes the best form that reaches. After them it may only grow, so sites cannot keep undoing each other.
//!
//! **Invariants.**
//! - Input bytes are never edited. `relaxations` translates offsets through the cuts, and a shortened instruction is
//!   written when its relocation is applied. So any round can undo what an earlier one decided.
//! - The forms are published only by a round that moves no byte. That round checked each of them against the final
//!   addresses, so each reaches.
//! - An upper half is deleted only together with the rewriting of all the lower halves that may use its register.
//! - Alignment padding is trimmed even with `--no-relax`, since the assembler emits the most that could be needed.
//!
//! This follows "Linker Relaxation" and "Relocation for Alignment" in the RISC-V ELF psABI. Its relaxations of GOT
//! loads and to table jumps are not made. What each relocation marks and how far each form reaches is in `firmld_isa`.

mod relaxations;
mod sites;

use std::sync::{Mutex, PoisonError};

use firmld_isa::relaxation::Addressing;
use firmld_isa::riscv::relaxation::{call_form, fits_compressed_upper_half, fits_lower_half, padding_at, size_in};
use firmld_isa::{Form, riscv};

use self::relaxations::Cut;
pub(crate) use self::relaxations::Relaxations;
use self::sites::{Batch, Group, Role, Site};
use super::Layout;
use crate::base::ids::SectionId;
use crate::base::parallel;
use crate::model::reference::{Referent, Target};

/// The rounds in which a site may shrink.
const FREE_ROUNDS: u32 = 8;
/// The work for one reference, in the units of `parallel::threads_for`. It is set low because threads gain little
/// here: each round has to bring the new addresses into every core's cache.
const REFERENCE_WEIGHT: usize = 1;

/// The sites that may change, with the forms that they have so far.
#[derive(Default)]
pub(crate) struct Relaxer {
    /// Each thread revises the same batches in every round, so the locks are never contended.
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

/// Whether all the members of a group could do without an upper half.
#[derive(Clone, Copy)]
struct Reach {
    from_zero: bool,
    /// From the global pointer, or from the thread pointer for thread-local data.
    from_pointer: bool,
}

/// The cuts that one round chooses for a batch.
struct Revision {
    cuts: Vec<Cut>,
    /// Each section, and the index in `cuts` after its last cut.
    ends: Vec<(SectionId, u32)>,
    has_moved: bool,
}

impl Relaxer {
    /// Finds the sites. Unless it `shortens` code, those are only the runs of alignment padding.
    pub(crate) fn new(layout: &Layout, shortens: bool) -> Self {
        let (program, options) = (layout.program, layout.program.options);
        if !program.arch.abi().relaxes || options.relocatable {
            return Self::default();
        }
        let pointer = program.defined("__global_pointer$").map(|symbol| program.target_of(symbol));
        let wants_gp =
            options.relax_gp.unwrap_or(options.dialect.relaxes_to_gp() || layout.contents.trusts_global_pointer);
        let global_pointer =
            pointer.filter(|_| wants_gp && riscv::has_global_pointer(&layout.synthesized.attributes.merged));
        let threads = parallel::threads_for(options.threads, REFERENCE_WEIGHT * layout.contents.references.len());
        let find = |run: &_| Batch::find(layout, run, pointer, global_pointer.is_some(), shortens);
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

/// Replaces the layout's cuts, and gives each section its new size.
fn apply(layout: &mut Layout, revisions: &[Revision]) {
    let relaxations = &mut layout.relaxations;
    relaxations.ranges.resize(layout.program.sections.len(), 0..0);
    relaxations.cuts.clear();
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

/// Whether a target is a symbol that a script places in an executable section.
fn is_assigned_in_code(layout: &Layout, target: Target) -> bool {
    let Referent::Assigned(slot) = target.referent else { return false };
    let output = layout.addresses.slots[slot].and_then(|assigned| assigned.value.section());
    output.is_some_and(|output| layout.shape_of(output).is_executable())
}

impl Round<'_> {
    fn revise(&self, batch: &mut Batch) -> Revision {
        // These look-ups miss the cache in a large link. In a loop of their own, the processor overlaps the misses.
        for site in &mut batch.sites {
            site.address = self.layout.address_of(site.target).wrapping_add_signed(site.addend);
        }
        let reaches = self.reaches(batch);
        for (group, reach) in batch.groups.iter_mut().zip(reaches) {
            group.form = match reach {
                _ if self.only_grows && group.form == Form::Full => Form::Full,
                Reach { from_zero: true, .. } => Form::FromZero,
                Reach { from_pointer: true, .. } => Form::FromPointer,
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

    /// The reach of each group.
    fn reaches(&self, batch: &Batch) -> Vec<Reach> {
        let at_best = |group: &Group| Reach { from_zero: group.is_relaxable, from_pointer: group.is_relaxable };
        let mut reaches: Vec<_> = batch.groups.iter().map(at_best).collect();
        let layout = self.layout;
        let arch = layout.program.arch;
        for site in batch.sites.iter().filter(|site| matches!(site.role, Role::Upper { .. } | Role::Lower)) {
            let Reach { from_zero: zero, from_pointer: pointer } = &mut reaches[site.group as usize];
            let is_near = |base: u64, to: u64| fits_lower_half(arch.signed(to.wrapping_sub(base)));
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
                    // GNU ld keeps the distance to a merged string, and code that is linked at 0 but runs elsewhere
                    // relies on that.
                    let stays = shape.is_none_or(|shape| sites::fixes_low_data(layout) && !shape.is_mergeable());
                    *zero = *zero && !is_code && stays && is_near(0, to) && !is_assigned_in_code(layout, site.target);
                    *pointer = *pointer && !is_code && near_gp(to);
                }
                // The target is the upper half's, and was checked there. An addend here would not have been.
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
        let distance_to = |site: &Site, from: u64| layout.program.arch.signed(site.address.wrapping_sub(from));
        let (base, size) = (layout.addresses.sections[section], layout.contents.bodies[section].size);
        let (mut total, mut free_from) = (0, 0);
        let mut old_cuts = layout.relaxations.cuts_of(section).iter().peekable();
        let mut old_total = 0;
        for site in sites {
            let (offset, old_form) = (site.offset, site.form);
            while let Some(cut) = old_cuts.next_if(|cut| cut.end <= offset) {
                old_total = cut.total;
            }
            // A form that compares less is no shorter.
            let allowed = |best: Form| if self.only_grows { best.min(old_form) } else { best };
            let (kept, whole) = match site.role {
                // Sites overlap only in a damaged object.
                _ if offset < free_from => continue,
                Role::Lower => {
                    site.form = groups[site.group as usize].form;
                    continue;
                }
                Role::Align => {
                    let whole = site.addend.clamp(0, (size - offset).into()) as u32;
                    let place = base.wrapping_add((offset - total).into());
                    ((padding_at(place, whole.into()) as u32).min(whole), whole)
                }
                Role::Call { compressible } => {
                    // The target's address comes from the last round's cuts, so the call's own must too.
                    let place = base.wrapping_add((offset - old_total).into());
                    site.form = allowed(call_form(distance_to(site, place), compressible));
                    (size_in(site.form, 8), 8)
                }
                Role::Descriptor { only_if_near } => {
                    let is_near = |pointer| fits_lower_half(distance_to(site, pointer));
                    let is_needless = !only_if_near || layout.thread_block().is_ok_and(|block| is_near(block.pointer));
                    site.form = allowed(if is_needless { Form::FromPointer } else { Form::Full });
                    (size_in(site.form, 4), 4)
                }
                Role::Upper { compressible } => {
                    let is_small = compressible && fits_compressed_upper_half(distance_to(site, 0));
                    site.form = match groups[site.group as usize].form {
                        Form::Full if is_small => allowed(Form::Compressed),
                        other => other,
                    };
                    (size_in(site.form, 4), 4)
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
