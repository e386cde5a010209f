//! The program headers that tell a loader what a module needs.

use std::ops::Range;

use object::elf::{self, ProgramType};

use super::Layout;
use super::segments::Segment;
use crate::base::ids::{OutputId, SectionId};
use crate::base::names::is_in_family;

/// The names of input sections that are read-only once they are relocated (RELRO). The TLS template and the arrays of
/// constructors are RELRO too, but are known by their flags and types.
const RELRO_NAMES: [&[u8]; 5] = [b".data.rel.ro", b".got", b".dynamic", b".ctors", b".dtors"];

/// Adds the headers that the options and a module's contents call for, unless `PHDRS` has them.
pub(crate) fn add_segments(layout: &Layout, segments: &mut Vec<Segment>) {
    let options = layout.program.options;
    let mut add = |kind, flags, sections: Vec<OutputId>| {
        let is_wanted = kind == elf::PT_GNU_STACK || !sections.is_empty();
        match segments.iter_mut().find(|segment| segment.kind == kind) {
            Some(declared) if declared.sections.is_empty() => declared.sections = sections,
            None if is_wanted => segments.push(Segment { kind, flags, sections, size: 0 }),
            _ => {}
        }
    };
    if let Some(module) = layout.program.synthetic.module {
        add(elf::PT_DYNAMIC, elf::PF_R | elf::PF_W, layout.output_of[module.dynamic].into_iter().collect());
        let thread_local = layout.occupied_outputs().filter(|&id| layout.shape_of(id).is_thread_local());
        add(elf::PT_TLS, elf::PF_R, thread_local.collect());
        if options.relro {
            add(elf::PT_GNU_RELRO, elf::PF_R, relro(layout));
        }
    }
    if let Some(size) = options.stack_size {
        add(elf::PT_GNU_STACK, elf::PF_R | elf::PF_W, Vec::new());
        segments.iter_mut().filter(|segment| segment.kind == elf::PT_GNU_STACK).for_each(|stack| stack.size = size);
    }
    if options.pie {
        // The loader needs `PT_LOAD` segments in ascending order of address, whatever their order in `PHDRS`.
        let start = |segment: &Segment| layout.addresses.outputs[segment.sections[0]].address;
        segments.sort_by_key(|segment| if segment.kind == elf::PT_LOAD { start(segment) } else { u64::MAX });
    }
}

/// The output sections that occupy memory, sorted by address.
fn by_address(layout: &Layout) -> Vec<OutputId> {
    let mut outputs: Vec<_> = layout.occupied_outputs().filter(|&id| !layout.shape_of(id).is_thread_zeros()).collect();
    outputs.sort_by_key(|&id| layout.addresses.outputs[id].address);
    outputs
}

/// The largest run of output sections that hold nothing but what is constant once it is relocated.
fn relro(layout: &Layout) -> Vec<OutputId> {
    let is_constant = |id: SectionId| {
        let section = &layout.program.sections[id];
        section.shape.is_thread_local() || section.shape.is_function_array() || is_in_family(section.name, &RELRO_NAMES)
    };
    let is_variable = |&output: &OutputId| {
        let mut inputs = layout.inputs(output).filter(|&id| layout.extents[id].size != 0).peekable();
        inputs.peek().is_none() || !inputs.all(is_constant)
    };
    let size = |run: &&[OutputId]| run.iter().map(|&id| layout.addresses.outputs[id].size).sum::<u64>();
    by_address(layout).split(is_variable).max_by_key(size).unwrap_or_default().to_vec()
}

/// The address range of a module's segment, if it differs from `plain`, the range of the segment's output sections.
pub(crate) fn span_of(layout: &Layout, kind: ProgramType, plain: Range<u64>) -> Option<Range<u64>> {
    let dynamic = layout.program.synthetic.module?.dynamic;
    match kind {
        elf::PT_DYNAMIC => {
            let start = layout.addresses.sections[dynamic];
            Some(start..start + u64::from(layout.extents[dynamic].size))
        }
        // Memory is protected in whole pages, so the segment extends to the end of its page, or to the next section.
        elf::PT_GNU_RELRO if !plain.is_empty() => {
            let page_end = plain.end.checked_next_multiple_of(layout.program.options.max_page_size?)?;
            let starts = by_address(layout).into_iter().map(|id| layout.addresses.outputs[id].address);
            Some(plain.start..starts.filter(|&start| start >= plain.end).fold(page_end, u64::min))
        }
        _ => None,
    }
}

/// `sh_link` and `sh_info` for the section header of one of a module's tables.
pub(crate) fn header_links(layout: &Layout, output: OutputId) -> Option<(OutputId, u32)> {
    let module = layout.program.synthetic.module?;
    let (linked, info) = match layout.shape_of(output).kind {
        elf::SHT_DYNSYM => (module.names, 1),
        elf::SHT_DYNAMIC => (module.names, 0),
        elf::SHT_REL | elf::SHT_RELA => (module.symbols, 0),
        _ => return None,
    };
    Some((layout.output_of[linked]?, info))
}
