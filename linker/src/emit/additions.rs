//! Sections that can be added only once the layout is known: MCUboot's header and signature, a script's stamps, and
//! the gaps that a checksum or a signature covers.
//!
//! A gap must be a section, or a tool that flashes the ELF file would put other bytes there than the ones that were
//! signed. How many gaps there are shows only after a layout, so there are two. The first is a trial. In the second, the
//! additions lie at the addresses that the trial gave them and move neither `.` nor any region's cursor, so everything
//! else stays where it was. Each follows its neighbour in the plan too, so that no segment spans it.

use std::ops::Range;

use super::extent::{Extent, reserver};
use super::{mcuboot, stamps};
use crate::base::ids::OutputId;
use crate::base::store::FileStore;
use crate::layout::{self, Layout};
use crate::model::input::Shape;
use crate::model::plan::{Item, Output, Plan, Statement, is_load};
use crate::passes::place::{OutputFacts, Presence, SectionMap};

/// A section to add, which is full of the gap fill until something is written into it.
pub(crate) struct Addition {
    name: String,
    range: Range<u64>,
    /// The program's section that it follows, or precedes if it is the header.
    neighbour: OutputId,
    is_before: bool,
}

/// What a trial layout lacks, by address. If it has a fault, there is nothing: the link goes on, and reports the fault
/// with its map, unless compressing `.data` cures it.
pub(crate) fn wanted(layout: &Layout) -> Vec<Addition> {
    let loaded = layout.program.options.stamping().filter(|_| layout::validate(layout).is_ok());
    let Some((loaded, extent)) = loaded.zip(Extent::of(layout).ok().flatten()) else { return Vec::new() };
    let slot = loaded.board.slot();
    let covered = slot.map_or_else(
        || stamps::covered(layout, loaded, &extent),
        |_| Vec::from_iter(std::iter::once(extent.start..extent.end)),
    );
    let (mut additions, (mut neighbour, first)) = (Vec::new(), extent.sections[0].clone());
    let mut add = |name: String, range: Range<u64>, neighbour, is_before| {
        additions.extend((!range.is_empty()).then_some(Addition { name, range, neighbour, is_before }));
    };
    if let Some(slot) = slot {
        add(mcuboot::HEADER_SECTION.into(), *slot.area.origin..first.start, neighbour, true);
    }
    let mut end = first.start;
    for (id, range) in &extent.sections {
        let parts =
            covered.iter().map(|own| own.start.max(end)..own.end.min(range.start)).filter(|part| !part.is_empty());
        let gap = parts.reduce(|all, part| all.start.min(part.start)..all.end.max(part.end));
        let gap = if range.start <= extent.start { Some(end..range.start) } else { gap };
        // What a script reserves in flash is left alone, and the stamp that covers it draws a warning.
        if let Some(gap) = gap.filter(|gap| range.start <= extent.start || reserver(layout, gap).is_none()) {
            add(format!(".gap.{:x}", gap.start), gap, neighbour, false);
        }
        (neighbour, end) = (*id, end.max(range.end));
    }
    add(".image_end".into(), extent.content_end..extent.end, neighbour, false);
    if slot.is_some() {
        add(mcuboot::TLV_SECTION.into(), extent.end..extent.end + mcuboot::TLV_ROOM, neighbour, false);
    }
    additions
}

/// Puts the additions in the plan.
pub(crate) fn add<'a>(
    additions: Vec<Addition>,
    fill: u8,
    plan: &mut Plan<'a>,
    section_map: &mut SectionMap<'a>,
    store: &'a FileStore,
) {
    // Backwards, so that several behind one neighbour end up in order.
    for Addition { name, range, neighbour, is_before } in additions.into_iter().rev() {
        let items = vec![Item::Bytes(store.keep(vec![fill; (range.end - range.start) as usize]))];
        let output = plan.outputs.push(Output { items, ..Output::plain(store.keep(name).as_bytes()) });
        let is_neighbour = |statement: &Statement| matches!(statement, Statement::Output(id) if *id == neighbour);
        let position = plan.statements.iter().position(is_neighbour).expect("a stored section is in the plan");
        plan.statements.insert(position + usize::from(!is_before), Statement::Output(output));
        let mut program_headers = section_map.outputs[neighbour].program_headers.clone();
        program_headers.retain(|&index| is_load(plan.program_headers[index]));
        section_map.outputs.push(OutputFacts {
            program_headers,
            shape: Shape::CONSTANTS,
            input_align: 1,
            has_inputs: false,
            presence: Presence::Present,
            is_spare: false,
            added_at: Some(range.start),
            region: None,
            load_region: None,
            ..section_map.outputs[neighbour].clone()
        });
    }
}
