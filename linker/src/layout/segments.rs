//! Groups the output sections into segments, for the program headers.
//!
//! Flash tools write whatever the loadable segments contain. So a segment contains only sections and the padding
//! between them: never the ELF header, and no zeros for memory that is merely reserved.

use firmld_grammar::ExprKind;
use object::elf::{self, ProgramFlags, ProgramType};

use super::Layout;
use crate::base::ids::OutputId;
use crate::model::input::Shape;

/// A program header.
pub(crate) struct Segment {
    /// Its type.
    pub kind: ProgramType,
    /// Its permissions.
    pub flags: ProgramFlags,
    /// Its sections, in address order.
    pub sections: Vec<OutputId>,
    /// Its size in memory if it has no sections, as for `PT_GNU_STACK`.
    pub size: u64,
}

/// Groups the sections into segments.
pub(crate) fn segments(layout: &Layout) -> Vec<Segment> {
    let (plan, options) = (layout.plan, layout.program.options);
    let sized: Vec<_> = layout.occupied_outputs().collect();
    let having = |test: &dyn Fn(OutputId) -> bool| sized.iter().copied().filter(|&id| test(id)).collect::<Vec<_>>();
    let shaped = |test: fn(Shape) -> bool| having(&|id| test(layout.shape_of(id)));
    let mut segments = Vec::new();
    if plan.program_headers.is_empty() {
        segments.extend(loads(layout, sized.clone(), None));
        let mut add = |kind, sections: Vec<OutputId>| {
            segments.extend((!sections.is_empty()).then_some(Segment { kind, flags: elf::PF_R, sections, size: 0 }))
        };
        add(elf::PT_TLS, shaped(Shape::is_thread_local));
        let frame_index = layout.program.synthetic.frame_index.and_then(|index| layout.output_of[index]);
        add(elf::PT_GNU_EH_FRAME, having(&|id| frame_index == Some(id)));
        shaped(|shape| shape.kind == elf::SHT_NOTE).into_iter().for_each(|note| add(elf::PT_NOTE, vec![note]));
        if layout.program.arch.abi().has_unwind_index {
            add(elf::PT_ARM_EXIDX, shaped(Shape::is_unwind_index).into_iter().take(1).collect());
        }
        segments.extend(options.executable_stack.map(|is_executable| {
            let flags = elf::PF_R | elf::PF_W | if is_executable { elf::PF_X } else { ProgramFlags(0) };
            Segment { kind: elf::PT_GNU_STACK, flags, sections: Vec::new(), size: 0 }
        }));
    }
    for (index, header) in plan.program_headers.iter().enumerate() {
        let sections = having(&|id| layout.section_map.outputs[id].program_headers.contains(&index));
        let flags = layout.addresses.program_headers[index][1].map(|flags| ProgramFlags(flags as u32));
        match header.kind.kind {
            // `PT_PHDR` is left out, because it would claim that the program headers are loaded.
            ExprKind::Number(kind) if kind == u64::from(elf::PT_PHDR.0) => {}
            ExprKind::Number(kind) if kind != u64::from(elf::PT_LOAD.0) => {
                let flags = flags.unwrap_or_else(|| flags_of(layout, &sections));
                segments.push(Segment { kind: ProgramType(kind as u32), flags, sections, size: 0 })
            }
            _ => segments.extend(loads(layout, sections, flags)),
        }
    }
    segments
}

/// Applies `AT` in `PHDRS`: moves the load addresses of a segment's sections so that they start there. This comes after
/// the last walk because, as in lld, `LOADADDR` does not see it.
pub(super) fn apply_load_addresses(layout: &mut Layout) {
    for index in 0..layout.plan.program_headers.len() {
        let [Some(start), _] = layout.addresses.program_headers[index] else { continue };
        let is_held = |&id: &OutputId| {
            layout.addresses.outputs[id].is_allocated && layout.section_map.outputs[id].program_headers.contains(&index)
        };
        let held: Vec<_> = layout.outputs().filter(|&id| !layout.is_added(id)).filter(is_held).collect();
        let base = held.first().map_or(0, |&first| layout.addresses.outputs[first].address);
        for id in held {
            let placed = &mut layout.addresses.outputs[id];
            placed.load_address = start.wrapping_add(placed.address.wrapping_sub(base));
        }
    }
}

/// Makes a `PT_LOAD` segment of each run of sections that is contiguous in both its addresses and its load addresses.
fn loads(layout: &Layout, mut sections: Vec<OutputId>, flags: Option<ProgramFlags>) -> Vec<Segment> {
    sections.retain(|&id| !layout.shape_of(id).is_thread_zeros());
    let options = layout.program.options;
    let (may_run_in_its_file, page_size) = (options.may_run_in_its_file(), options.max_page_size.unwrap_or(1));
    let continues = |&one: &OutputId, &next: &OutputId| {
        let (before, after) = (layout.addresses.outputs[one], layout.addresses.outputs[next]);
        let kind = |id| (layout.shape_of(id).has_bytes(), layout.shape_of(id).is_writable());
        let is_stored_alike =
            after.load_address.wrapping_sub(after.address) == before.load_address.wrapping_sub(before.address);
        let Some(gap) = after.address.checked_sub(before.end()) else { return false };
        if may_run_in_its_file && !kind(next).0 {
            // `.bss` joins the segment before it. In a segment of its own, `strip` could give it an arbitrary file
            // offset.
            return (flags.is_some() || kind(one).1) && before.load_address == before.address && gap < page_size;
        }
        kind(one) == kind(next) && gap < after.align.clamp(8, 1024) && (is_stored_alike || !kind(one).0)
    };
    let mut runs: Vec<_> = sections.chunk_by(continues).collect();
    runs.sort_by_cached_key(|run| layout.addresses.outputs[run[0]].address);
    let segment = |run: &[OutputId]| Segment {
        kind: elf::PT_LOAD,
        flags: flags.unwrap_or_else(|| flags_of(layout, run)),
        sections: run.to_vec(),
        size: 0,
    };
    runs.into_iter().map(segment).collect()
}

fn flags_of(layout: &Layout, sections: &[OutputId]) -> ProgramFlags {
    let facts = [(elf::SHF_WRITE, elf::PF_W), (elf::SHF_EXECINSTR, elf::PF_X)];
    let present = facts.into_iter().filter(|(fact, _)| sections.iter().any(|&id| layout.shape_of(id).has(*fact)));
    present.fold(elf::PF_R, |flags, (_, flag)| flags | flag)
}
