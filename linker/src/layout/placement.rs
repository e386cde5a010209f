//! Computes each output section's address (VMA) and load address (LMA).
//!
//! The GNU ld manual gives the rules under "Output Section Address" and "Output Section LMA". A section lies at the
//! address that the script gives, or else at the next free address of its region, or else at `.`, rounded up to its
//! alignment. It is stored where `AT` or `AT>` says. Without either, it usually keeps the distance between load address
//! and address that an earlier section had.
//!
//! The manual leaves much open, such as what empty sections, `.tbss` and overlays do to `.`, and which earlier section
//! a load address follows. GNU ld and lld settle nearly all of it differently, and scripts depend on the results. So
//! `Walk::place` evaluates the clauses that both share, and then `place_as_gnu` or `place_as_lld` follows that linker.
//! `docs/dialects.md` lists the differences that a script can notice, and the generated tests compare both functions
//! with the real linkers.
//!
//! Placement checks nothing. Arithmetic wraps, and a region's cursor may pass its end, because the values may come from
//! a walk that has not settled. `validate.rs` finds overflows and overlaps afterwards. `Placer` starts afresh in each
//! walk.

use firmld_grammar::Expr;

use super::expression::{Scope, align_up, script_error};
use super::walk::Walk;
use super::{Base, PlacedOutput};
use crate::base::diagnostic::Diagnostic;
use crate::base::dialect::Dialect;
use crate::base::ids::{OutputId, RegionId, SectionId};
use crate::model::input::Status;
use crate::model::plan::{Item, Plan, is_load};
use crate::passes::place::{Presence, is_relro};

/// The state that passes from one output section to the next. An *LMA offset* is a load address minus an address.
#[derive(Default)]
pub(super) struct Placer {
    /// GNU ld: where a section with neither address nor region goes.
    pub(super) free_cursor: u64,
    /// GNU ld: the address that the script gave to an empty section which was dropped, until the next section is
    /// placed. Later sections are placed as if `.` had moved there. Symbols see the old `.`, because GNU ld gives them
    /// their values in a later pass, when the empty section is gone.
    pub(super) dot_after_empty_section: Option<u64>,
    /// GNU ld: for each region, the section whose LMA offset the next one inherits. The extra entry at the end is for
    /// sections without a region.
    last_in_region: Vec<Option<PlacedOutput>>,
    /// GNU ld: whether a thread-local section has been placed.
    has_thread_block: bool,
    /// lld: the previous section's region, its load region, and the LMA offset that its own clauses gave it.
    previous: (Option<RegionId>, Option<RegionId>, u64),
    /// lld: the most recent section of the current segment, and that segment's LMA offset.
    segment: Option<(OutputId, u64)>,
    /// lld: the LMA offset of each entry of `PHDRS`, once it has a section.
    header_lma_offsets: Vec<Option<u64>>,
    /// lld: the end of the zero-initialised thread-local data so far.
    tbss_end: Option<u64>,
    /// lld: the end of the most recent `OVERLAY`, as long as only orphans have followed it. lld inserts those before
    /// the statement that moves `.` past the overlay.
    pub(super) latest_overlay_end: Option<u64>,
    /// For the current `OVERLAY`: the end address of its largest section so far, and the load address after its last.
    overlay_ends: (u64, u64),
}

impl Placer {
    pub(super) fn new(plan: &Plan) -> Self {
        let last_in_region = vec![None; plan.regions.len() + 1];
        Self { last_in_region, header_lma_offsets: vec![None; plan.program_headers.len()], ..Self::default() }
    }
}

/// A section's clauses, evaluated.
struct Clauses {
    address: Option<u64>,
    /// `ALIGN`, or 1.
    explicit_align: u64,
    subalign: Option<u64>,
    /// The section's alignment, with that of its inputs.
    align: u64,
    /// Whether it is in an `OVERLAY`, and is not the first section there.
    follows_in_overlay: bool,
}

impl Walk<'_, '_> {
    /// Places an output section and its contents, and moves `.` and the regions' cursors past it.
    pub(super) fn place(&mut self, id: OutputId) {
        let (output, facts) = (&self.layout.plan.outputs[id], &self.layout.section_map.outputs[id]);
        // A section that is dropped still has an `ALIGNOF`, may end an overlay, and in GNU ld may move `.`.
        if facts.presence == Presence::Absent {
            let align = output.align.and_then(|align| self.evaluate(align, Default::default()).ok());
            let subalign = output.subalign.filter(|_| facts.takes_unused_synthetic);
            let subalign = self.alignment(subalign).unwrap_or(0);
            self.layout.addresses.outputs[id].align = align.map_or(0, |align| align.number).max(subalign);
            if output.overlay.is_some_and(|member| member.is_last) {
                self.close_overlay(id);
            } else if self.dialect == Dialect::Gnu && !output.discards() && output.constraint.is_none() {
                let given = self.given_address(id).and_then(Result::ok);
                self.placer.dot_after_empty_section = given.or(self.placer.dot_after_empty_section);
            }
            return;
        }
        if let Some(address) = facts.added_at {
            return self.place_addition(id, address);
        }
        if let Some(region) = facts.region.filter(|_| facts.is_spare) {
            return self.place_spare(id, region);
        }
        let overlay_start = output.overlay.map(|member| member.first).filter(|&first| first != id);
        if self.dialect == Dialect::Lld && facts.shape.is_allocated() && !facts.shape.is_thread_zeros() {
            self.dot = facts.region.map_or(self.dot, |region| self.cursor(region));
        }
        let overlay_end = self.placer.latest_overlay_end.take_if(|_| !output.is_orphan);
        if self.dialect == Dialect::Lld && facts.shape.is_thread_zeros() {
            self.dot = overlay_end.unwrap_or(self.dot);
        }
        let address =
            self.given_address(id).and_then(|given| given.map_err(|problem| self.record_problem(problem)).ok());
        let (explicit_align, subalign) = (self.alignment(output.align).unwrap_or(1), self.alignment(output.subalign));
        let input_align = match subalign.filter(|_| facts.has_inputs) {
            Some(subalign) if self.dialect.subalign_lowers_alignment() => {
                let (layout, rules) = (&*self.layout, output.rules());
                let inputs = rules.flat_map(|rule| layout.section_map.inputs[rule].iter().map(move |&id| (rule, id)));
                let own = |id: SectionId| layout.program.sections[id].align();
                let aligns = inputs.map(|(rule, id)| self.subalign_of(rule, Some(subalign)).unwrap_or(own(id)));
                aligns.chain(facts.takes_unused_synthetic.then_some(subalign)).max().unwrap_or(1)
            }
            subalign => facts.input_align.max(subalign.unwrap_or(1)),
        };
        let clauses = Clauses {
            address: overlay_start.map(|first| self.layout.addresses.outputs[first].address).or(address),
            explicit_align,
            subalign,
            align: explicit_align.max(input_align).max(self.thread_block_align(id)),
            follows_in_overlay: overlay_start.is_some(),
        };
        match self.dialect {
            Dialect::Gnu => self.place_as_gnu(id, &clauses),
            Dialect::Lld => self.place_as_lld(id, &clauses),
        }
        let placed = self.layout.addresses.outputs[id];
        if placed.is_allocated {
            self.latest_output = Some(id);
        }
        if let Some(member) = output.overlay {
            let end =
                if clauses.follows_in_overlay { self.placer.overlay_ends.0.max(placed.end()) } else { placed.end() };
            self.placer.overlay_ends = (end, placed.load_address.wrapping_add(placed.size));
            if member.is_last {
                self.close_overlay(id);
            }
        }
    }

    /// The value of a section's address clause, if it has one.
    fn given_address(&mut self, id: OutputId) -> Option<Result<u64, Diagnostic>> {
        let clause = self.layout.plan.outputs[id].placement.address.as_ref()?;
        let for_symbols = self.dot;
        self.dot = self.placer.dot_after_empty_section.unwrap_or(for_symbols);
        let value = self.evaluate(clause, Default::default());
        self.dot = for_symbols;
        Some(value.map(|value| value.number))
    }

    /// Places a section that `--stable-from` has added after everything else in a region.
    fn place_spare(&mut self, id: OutputId, region: RegionId) {
        let address = self.layout.spare_address(region);
        let clauses = Clauses { address: None, explicit_align: 1, subalign: None, align: 4, follows_in_overlay: false };
        self.walk_from(id, address, &clauses);
        let placed = &mut self.layout.addresses.outputs[id];
        (placed.load_address, placed.is_allocated) = (address, true);
        self.advance(Some(region), self.dot);
    }

    /// Places a section that was added after a trial layout, and moves nothing else.
    fn place_addition(&mut self, id: OutputId, address: u64) {
        let clauses = Clauses { address: None, explicit_align: 1, subalign: None, align: 1, follows_in_overlay: false };
        let dot = self.dot;
        self.walk_from(id, address, &clauses);
        self.dot = dot;
        let placed = &mut self.layout.addresses.outputs[id];
        (placed.load_address, placed.is_allocated) = (address, true);
    }

    /// GNU ld aligns the first thread-local section as strictly as any in the run that it starts, since the TLS segment
    /// has one alignment. Returns that alignment, or 1 for any other section.
    fn thread_block_align(&mut self, id: OutputId) -> u64 {
        let (plan, section_map) = (self.layout.plan, self.layout.section_map);
        let is_tls = |id: &OutputId| section_map.outputs[*id].shape.is_thread_local();
        let is_first = is_tls(&id) && !std::mem::replace(&mut self.placer.has_thread_block, true);
        if !is_first || !self.dialect.aligns_the_thread_block() {
            return 1;
        }
        let later = plan.outputs_in_order().skip_while(|&other| other != id);
        let later = later.filter(|&id| !self.layout.is_added(id));
        let block: Vec<_> =
            later.filter(|&id| section_map.outputs[id].presence != Presence::Absent).take_while(is_tls).collect();
        block.into_iter().fold(1, |align, id| {
            align.max(section_map.outputs[id].input_align).max(self.alignment(plan.outputs[id].align).unwrap_or(1))
        })
    }

    /// Moves `.` past the largest section of an overlay.
    fn close_overlay(&mut self, last: OutputId) {
        let region = self.layout.section_map.outputs[last].region;
        self.dot = self.placer.overlay_ends.0;
        self.placer.latest_overlay_end = Some(self.dot);
        // An orphan that was inserted between the overlay's sections may have moved the cursor further already.
        self.advance(region, self.dot.max(region.map_or(0, |region| self.cursor(region))));
    }

    /// Evaluates `ALIGN` or `SUBALIGN`, and rounds it up to a power of two.
    fn alignment(&mut self, clause: Option<&Expr>) -> Option<u64> {
        let align = self.number(clause?)?;
        let rounded = align.checked_next_power_of_two().filter(|&rounded| rounded <= 1 << 32);
        if rounded.is_none() {
            self.record_problem(script_error(clause?, format!("an alignment of {align:#x} is too large")));
        }
        rounded
    }

    fn cursor(&self, region: RegionId) -> u64 {
        self.layout.addresses.regions[region].cursor
    }

    /// Sets the next free address of a region, or of the sections that have none.
    fn advance(&mut self, region: Option<RegionId>, cursor: u64) {
        match region.map(|region| &mut self.layout.addresses.regions[region]) {
            Some(region) => (region.cursor, region.high_water) = (cursor, region.high_water.max(cursor)),
            None => self.placer.free_cursor = cursor,
        }
    }

    /// Walks the section's contents from `address`, and returns its size.
    fn walk_from(&mut self, id: OutputId, address: u64, clauses: &Clauses) -> u64 {
        // A partial link writes only the offsets within a section. They are aligned only if the start is.
        let strictest = clauses.align.max(self.layout.section_map.outputs[id].input_align);
        let address = if self.layout.program.options.relocatable { align_up(address, strictest) } else { address };
        let placed = &mut self.layout.addresses.outputs[id];
        (placed.address, placed.align) = (address, clauses.align);
        self.dot = address;
        self.walk_items(id, clauses.subalign);
        let size = self.dot.wrapping_sub(address);
        self.layout.addresses.outputs[id].size = size;
        size
    }

    fn place_as_gnu(&mut self, id: OutputId, clauses: &Clauses) {
        let (output, facts) = (&self.layout.plan.outputs[id], &self.layout.section_map.outputs[id]);
        let region = facts.region.filter(|_| !self.stays_out_of_regions(id));
        let (unaligned, align) = match (clauses.address, region) {
            (Some(address), _) => (address, clauses.explicit_align),
            (None, Some(region)) => (self.cursor(region), clauses.align),
            (None, None) if output.is_orphan && !facts.shape.is_allocated() => (0, 1),
            (None, None) => (self.placer.free_cursor, clauses.align),
        };
        let (outer_dot, address) = (self.dot, align_up(unaligned, align));
        // GNU ld puts a debug section without an address at `.` too, which corrupts the offsets that refer to it.
        // firmld puts the section at 0, but moves `.` as GNU ld does, so that later sections have the same addresses.
        let is_debug = clauses.address.is_none() && facts.region.is_none() && self.holds_only_debug(id);
        let size = self.walk_from(id, if is_debug { 0 } else { address }, clauses);
        let is_allocated = if facts.shape.is_allocated() {
            size != 0 || !facts.only_reserves
        } else {
            facts.may_reserve && self.has_advanced_dot
        };

        self.dot = address;
        let region_index = facts.region.map_or(self.layout.plan.regions.len(), RegionId::index);
        let last = self.placer.last_in_region[region_index];
        let load_address = match (&output.placement.load_address, facts.load_region, last) {
            (Some(given), ..) => self.number(given).unwrap_or(address),
            (None, Some(region), _) if output.align_with_input => {
                self.cursor(region).wrapping_add(address.wrapping_sub(unaligned))
            }
            (None, Some(region), _) => {
                align_up(self.cursor(region), if facts.region == Some(region) { align } else { clauses.explicit_align })
            }
            _ if clauses.follows_in_overlay => self.placer.overlay_ends.1,
            (None, None, Some(last)) if is_allocated && (size == 0 || address.wrapping_add(size) > last.address) => {
                align_up(address.wrapping_add(last.load_address).wrapping_sub(last.address), align)
            }
            _ => address,
        };
        let placed = &mut self.layout.addresses.outputs[id];
        (placed.load_address, placed.is_allocated) = (load_address, is_allocated);
        let replaces_last = size != 0 || last.map_or(address != load_address, |last| address >= last.address);
        let can_be_followed = is_allocated || output.overlay.is_some_and(|member| member.first == id);
        if can_be_followed && !facts.shape.is_thread_zeros() && replaces_last && facts.load_region.is_none() {
            self.placer.last_in_region[region_index] = Some(*placed);
        }
        // An empty section leaves `.` where it was, unless `SUBALIGN` has put padding before it.
        let is_padded =
            clauses.address.is_none() && address != align_up(unaligned, clauses.explicit_align.max(facts.input_align));
        if facts.presence == Presence::AddressOnly && !is_padded {
            self.placer.dot_after_empty_section = clauses.address.or(self.placer.dot_after_empty_section);
            self.dot = outer_dot;
            return;
        }
        self.placer.dot_after_empty_section = None;
        // `.tbss` takes no addresses in the image: only each thread's copy of it does.
        let taken = if facts.shape.is_thread_zeros() { 0 } else { size };
        self.dot = address.wrapping_add(taken);
        if is_allocated || (facts.takes_room && facts.has_inputs) {
            self.advance(facts.region, self.dot);
            let is_stored_apart = facts.load_region.is_some() && facts.load_region != facts.region;
            if is_stored_apart && (facts.shape.has_bytes() || output.align_with_input) {
                self.advance(facts.load_region, load_address.wrapping_add(taken));
            }
        }
    }

    /// Whether a section without `> REGION` is placed outside the region that its flags would select. GNU ld matches a
    /// region's attributes only once the section has an input or has advanced `.`.
    fn stays_out_of_regions(&mut self, id: OutputId) -> bool {
        let (plan, facts) = (self.layout.plan, &self.layout.section_map.outputs[id]);
        let output = &plan.outputs[id];
        if !facts.only_reserves || output.placement.region.is_some() || facts.load_region.is_some() {
            return false;
        }
        let (outer_dot, scope) = (self.dot, Scope { section: Some(id), ..Scope::default() });
        self.dot = self.placer.free_cursor;
        let stays = output.items.iter().all(|item| match *item {
            Item::Assign(own) if plan.assignments[own].target.text == "." => self
                .evaluate(&plan.assignments[own].value, scope)
                .is_ok_and(|to| to.number == self.dot && to.base != Base::Number),
            _ => true,
        });
        self.dot = outer_dot;
        stays
    }

    fn holds_only_debug(&self, id: OutputId) -> bool {
        let (output, facts) = (&self.layout.plan.outputs[id], &self.layout.section_map.outputs[id]);
        let is_debug = |input: SectionId| self.layout.program.sections[input].status == Status::Debug;
        !facts.shape.is_allocated() && *output.kind == Default::default() && self.layout.inputs(id).any(is_debug)
    }

    /// The LMA offset of the segment that a section joins. In lld, a segment's first section sets it for all the
    /// others.
    fn lma_offset_of_segment(&mut self, id: OutputId, own_lma_offset: u64, clauses: &Clauses) -> u64 {
        let (plan, outputs) = (self.layout.plan, &self.layout.section_map.outputs);
        if !plan.program_headers.is_empty() {
            let header =
                outputs[id].program_headers.iter().filter(|&&index| is_load(plan.program_headers[index])).max();
            return header.map_or(0, |&index| *self.placer.header_lma_offsets[index].get_or_insert(own_lma_offset));
        }
        if outputs[id].shape.is_thread_zeros() {
            return 0;
        }
        let kind = |id: OutputId| {
            let facts = &outputs[id];
            (facts.region, facts.load_region, facts.shape.is_writable(), facts.shape.is_executable())
        };
        let is_fixed = |id: OutputId| is_relro(plan.outputs[id].name, outputs[id].shape);
        let stands_alone = plan.outputs[id].placement.load_address.is_some() || clauses.follows_in_overlay;
        let joins = |&(last, _): &(OutputId, u64)| kind(last) == kind(id) && (is_fixed(id) || !is_fixed(last));
        let joined = self.placer.segment.filter(|segment| !stands_alone && joins(segment));
        let lma_offset = joined.map_or(own_lma_offset, |(_, offset)| offset);
        self.placer.segment = Some((id, lma_offset));
        lma_offset
    }

    fn place_as_lld(&mut self, id: OutputId, clauses: &Clauses) {
        let (output, facts) = (&self.layout.plan.outputs[id], &self.layout.section_map.outputs[id]);
        let (outer_dot, is_allocated) = (self.dot, facts.shape.is_allocated());
        let unaligned = match clauses.address {
            _ if !is_allocated => 0,
            Some(address) => address,
            None if facts.shape.is_thread_zeros() => self.placer.tbss_end.unwrap_or(self.dot),
            None => self.dot,
        };
        let address = if clauses.address.is_some() { unaligned } else { align_up(unaligned, clauses.align) };
        let load_region = facts.load_region.filter(|&region| Some(region) != facts.region && is_allocated);
        // Padding before the section takes room in both of its regions.
        let padding = address.wrapping_sub(unaligned);
        let run_start = facts.region.map(|region| self.cursor(region).wrapping_add(padding).max(address));
        let load_start = load_region.map(|region| self.cursor(region).wrapping_add(padding));
        let load_start =
            load_start.map(|start| if output.align_with_input { start } else { align_up(start, clauses.align) });

        self.dot = address;
        let (previous_region, previous_load_region, previous_lma_offset) = self.placer.previous;
        let load_start = load_start.or(facts.load_region.filter(|_| is_allocated).and(run_start));
        let own_lma_offset = match (&output.placement.load_address, load_start) {
            (Some(given), _) => self.number(given).unwrap_or(address).wrapping_sub(address),
            _ if clauses.follows_in_overlay => self.placer.overlay_ends.1.wrapping_sub(address),
            (None, Some(start)) => start.wrapping_sub(address),
            (None, None) if previous_region == facts.region && previous_load_region.is_none() => previous_lma_offset,
            (None, None) => 0,
        };
        self.placer.previous = (facts.region, facts.load_region, own_lma_offset);
        let lma_offset = if is_allocated { self.lma_offset_of_segment(id, own_lma_offset, clauses) } else { 0 };
        let placed = &mut self.layout.addresses.outputs[id];
        placed.load_address = if is_allocated { address.wrapping_add(lma_offset) } else { 0 };
        placed.is_allocated = is_allocated;
        let size = self.walk_from(id, address, clauses);
        if !is_allocated {
            self.dot = outer_dot;
            return;
        }
        if let Some(start) = run_start.filter(|_| output.overlay.is_none()) {
            self.advance(facts.region, start.wrapping_add(size));
        }
        if let Some(start) = load_start {
            self.advance(load_region, start.wrapping_add(size));
        }
        if facts.shape.is_thread_zeros() {
            self.placer.tbss_end = Some(self.dot);
            self.dot = outer_dot;
        }
    }
}
