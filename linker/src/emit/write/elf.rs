//! Lays out and writes the ELF file.

use object::elf::{self, SectionFlags};
use object::write::elf::{ProgramHeader, SectionHeader};

use super::streams::Sink;
use super::symbols::section_indices;
use super::{Image, SectionTable, SymbolTable, compress, debug, relocations};
use crate::base::diagnostic::{Diagnostic, Log, Result};
use crate::base::ids::{IndexVec, OutputId, index_vec};
use crate::base::output_file::OutputFile;
use crate::layout::Layout;
use crate::layout::module;
use crate::layout::segments::{Segment, segments};
use crate::model::options::Options;
use crate::model::partition_table::{self, PartitionTable};
use crate::passes::synthetic::debug_strings::DebugStrings;

/// Section indices from here up have special meanings.
const MOST_SECTIONS: usize = elf::SHN_LORESERVE as usize - 4;

/// Where each output section lies in the file.
struct FileMap {
    offsets: IndexVec<OutputId, u64>,
    sizes: IndexVec<OutputId, u64>,
    /// The end of the loadable sections.
    loaded_end: u64,
    end: u64,
}

/// Writes the image with its symbols and debug information.
pub(crate) fn write_elf(
    layout: &Layout,
    image: &Image,
    symbols: &SymbolTable,
    strings: &DebugStrings,
    file: &OutputFile,
    log: &Log,
) -> Result<()> {
    write_file(layout, image, (symbols, !layout.program.options.strip_symbols), strings, file, log)
}

/// The bytes of the ELF file for an analysis to read, even if the output is stripped or flat.
pub(crate) fn elf_with_symbols(layout: &Layout, image: &Image, strings: &DebugStrings) -> Result<Vec<u8>> {
    let file = OutputFile::scratch()?;
    // Writing the output itself gives the warnings.
    write_file(layout, image, (&SymbolTable::unstripped(layout), true), strings, &file, &Log::default())?;
    Ok(file.into_bytes()?)
}

fn write_file(
    layout: &Layout,
    image: &Image,
    (symbols, keeps_symbols): (&SymbolTable, bool),
    strings: &DebugStrings,
    file: &OutputFile,
    log: &Log,
) -> Result<()> {
    let (program, encoder) = (layout.program, layout.program.arch.encoder());
    if layout.outputs().count() > MOST_SECTIONS {
        return Err(
            Diagnostic::error("limit", format!("the image has more than {MOST_SECTIONS} output sections")).into()
        );
    }
    let mut segments = segments(layout);
    module::add_segments(layout, &mut segments);
    let headers_size = encoder.file_header_size() + segments.len() as u64 * encoder.program_header_size();
    let mut sizes = debug::sizes(layout, strings);
    let compressed = (program.options.compress_debug.map(|_| compress::with_debug(layout, image, strings, &mut sizes)))
        .transpose()?;
    let (image, compressed_ids) =
        compressed.as_ref().map_or((image, &[][..]), |(image, compressed_ids)| (image, compressed_ids));
    let map = FileMap::new(layout, &segments, sizes, compressed_ids, headers_size);

    let mut table = section_table(layout, &map, compressed_ids);
    if program.options.emit_relocs {
        relocations::add(layout, (image, symbols, strings), &mut table)?;
    }
    if keeps_symbols {
        table.add_symbols(symbols);
    }
    add_partition_table(program.options, &mut table);
    let kind = if program.options.pie { elf::ET_DYN } else { elf::ET_EXEC };
    let facts = (kind, entry(layout, log) & program.arch.last_address(), layout.synthesized.attributes.flags);
    let mut head = table.finish(facts, segments.len(), file)?;
    segments.iter().for_each(|segment| encoder.program_header(&mut head, &map.program_header(layout, segment)));
    head.resize(map.loaded_end as usize, 0);
    for (id, bytes) in image.sections.iter_enumerated().filter(|(_, bytes)| !bytes.is_empty()) {
        match head.get_mut(map.offsets[id] as usize..).and_then(|rest| rest.get_mut(..bytes.len())) {
            Some(place) => place.copy_from_slice(bytes),
            None => file.put(map.offsets[id], bytes)?,
        }
    }
    file.put(0, &head)?;
    if compressed.is_none() {
        let put = |_, position, bytes: &[u8]| file.put(position, bytes);
        debug::write_debug(layout, strings, Sink { origins: &map.offsets, put: &put })?;
    }
    Ok(())
}

/// Records the board that the image is for, which `firmld merge` compares.
fn add_partition_table(options: &Options, table: &mut SectionTable) {
    let Some(loaded) = &options.loaded_board else { return };
    let partitions = PartitionTable::of(&loaded.board, (options.gap_fill, options.uf2_family), &options.allowed);
    let bytes = serde_json::to_vec(&partitions).expect("names and numbers are JSON");
    let header = SectionHeader { sh_type: elf::SHT_PROGBITS, sh_addralign: 1, ..SectionHeader::default() };
    let offset = table.append(partition_table::SECTION.as_bytes(), header, bytes.len() as u64);
    table.hold(offset, bytes);
}

fn entry(layout: &Layout, log: &Log) -> u64 {
    let (address, is_given) = layout.entry();
    if let (Some(name), false) = (layout.plan.entry, is_given) {
        let message = format!("the entry symbol `{name}` is not defined, so the entry is {address:#x}");
        log.warn(Diagnostic::warning("entry", message));
    }
    address
}

impl FileMap {
    fn new(
        layout: &Layout,
        segments: &[Segment],
        sizes: IndexVec<OutputId, u64>,
        compressed_ids: &[OutputId],
        headers_size: u64,
    ) -> Self {
        let mut offsets = index_vec![0; sizes.len()];
        let mut end = headers_size;
        for segment in segments.iter().filter(|segment| segment.kind == elf::PT_LOAD) {
            let first = layout.addresses.outputs[segment.sections[0]].address;
            let start = end + first.wrapping_sub(end) % segment_align(layout, segment);
            for &id in &segment.sections {
                offsets[id] = start.max(end);
                if layout.shape_of(id).has_bytes() {
                    offsets[id] = start + (layout.addresses.outputs[id].address - first);
                    end = offsets[id] + sizes[id];
                }
            }
        }
        let loaded_end = end;
        // Tools find a section's segment, and so its load address, by its file offset. So an empty section gets the
        // offset at which its neighbour ends.
        let mut neighbour_end = headers_size;
        for id in layout.outputs() {
            let (placed, has_bytes) = (layout.addresses.outputs[id], layout.shape_of(id).has_bytes() && sizes[id] != 0);
            if offsets[id] == 0 && has_bytes {
                let align = if compressed_ids.contains(&id) { layout.program.arch.word_size() } else { placed.align };
                offsets[id] = end.next_multiple_of(align.clamp(1, 16));
                end = offsets[id] + sizes[id];
            } else if offsets[id] == 0 {
                offsets[id] = neighbour_end;
            }
            neighbour_end = offsets[id] + if has_bytes { sizes[id] } else { 0 };
        }
        Self { offsets, sizes, loaded_end, end }
    }

    fn program_header(&self, layout: &Layout, segment: &Segment) -> ProgramHeader {
        let placed = |id: OutputId| layout.addresses.outputs[id];
        let first = segment.sections.first().copied();
        let start = first.map(placed).unwrap_or_default();
        let extent = |ids: &mut dyn Iterator<Item = &OutputId>| {
            ids.map(|&id| {
                (placed(id).address.saturating_add(placed(id).size - 1))
                    .checked_sub(start.address)
                    .map_or(0, |last| last + 1)
            })
            .max()
        };
        let p_filesz = extent(&mut segment.sections.iter().filter(|&&id| layout.shape_of(id).has_bytes())).unwrap_or(0);
        let mut header = ProgramHeader {
            p_type: segment.kind,
            p_flags: segment.flags,
            p_offset: first.map_or(0, |first| self.offsets[first]),
            p_vaddr: start.address,
            // A loader zeroes a segment without file contents at `p_paddr`, so that must not be an address in flash.
            p_paddr: if p_filesz == 0 { start.address } else { start.load_address },
            p_filesz,
            p_memsz: extent(&mut segment.sections.iter()).unwrap_or(segment.size),
            p_align: segment_align(layout, segment),
        };
        if let Some(span) =
            module::span_of(layout, segment.kind, start.address..start.address.saturating_add(header.p_memsz))
        {
            let skipped = span.start - start.address;
            (header.p_offset, header.p_paddr) = (header.p_offset + skipped, header.p_paddr.wrapping_add(skipped));
            (header.p_vaddr, header.p_memsz) = (span.start, span.end - span.start);
            header.p_filesz = header.p_filesz.min(header.p_memsz);
        }
        header
    }
}

fn segment_align(layout: &Layout, segment: &Segment) -> u64 {
    let options = layout.program.options;
    let own = segment.sections.iter().map(|&id| layout.addresses.outputs[id].align).max().unwrap_or(1);
    match segment.kind {
        // A loader learns a module's alignment from this.
        elf::PT_LOAD if options.pie => own.max(options.max_page_size.unwrap_or(1)),
        elf::PT_LOAD => own.min(0x1000).max(options.max_page_size.filter(|_| !options.no_paging).unwrap_or(1)),
        _ => own,
    }
}

/// The headers of the output sections, of which those in `compressed_ids` are compressed.
fn section_table<'t>(layout: &Layout, map: &FileMap, compressed_ids: &[OutputId]) -> SectionTable<'t> {
    let mut table = SectionTable::new(layout.program.arch, map.end);
    let indices = section_indices(layout);
    for id in layout.outputs() {
        let (output, placed) = (&layout.plan.outputs[id], layout.addresses.outputs[id]);
        let parent =
            layout.section_map.inputs_of(output).next().and_then(|first| layout.program.sections[first].parent);
        let link = parent.and_then(|parent| indices[layout.output_of[parent]?]);
        let shape = layout.shape_of(id).with(elf::SHF_LINK_ORDER, link.is_some());
        let for_linkers = elf::SHF_GROUP.0 | elf::SHF_GNU_RETAIN.0 | elf::SHF_INFO_LINK.0;
        let mut header = SectionHeader {
            sh_name: 0,
            sh_type: shape.kind,
            sh_flags: SectionFlags(u64::from(shape.flags) & !for_linkers),
            sh_addr: placed.address & layout.program.arch.last_address(),
            sh_offset: map.offsets[id],
            sh_size: map.sizes[id],
            sh_link: link.unwrap_or(0),
            sh_info: 0,
            // A script may give a section an address that is less aligned than its inputs, which are then padded.
            sh_addralign: placed.align.min(1 << placed.address.trailing_zeros().min(31)),
            sh_entsize: shape.entry_size.into(),
        };

        if let Some((linked, info)) = module::header_links(layout, id) {
            (header.sh_link, header.sh_info) = (indices[linked].unwrap_or(0), info);
        }
        if compressed_ids.contains(&id) {
            compress::mark(layout.program.arch, &mut header);
        }
        table.add(output.name, header);
    }
    table
}
