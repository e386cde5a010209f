//! Lays out and writes the object that a partial link makes.

use std::ops::Range;

use object::elf::{self, SectionFlags};
use object::write::elf::SectionHeader;

use super::arrange::{Group, Paddings};
use super::body::Bodies;
use super::symbols;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::ids::{IndexVec, OutputId, index_vec};
use crate::base::output_file::OutputFile;
use crate::base::parallel;
use crate::emit::write::{Image, SectionTable, compress};
use crate::layout::Layout;
use crate::model::plan::Item;
use crate::passes::place::Presence;

/// How much of the file one job writes at least.
const JOB_BYTES: u64 = 256 << 10;

/// An output section and its relocations, which lie together in the file.
struct Part {
    output: OutputId,
    offset: u64,
    /// The offset of the relocations, if there are any.
    relocations_at: Option<u64>,
    end: u64,
    /// Its compressed bytes, and its relocations.
    compressed: Option<[Vec<u8>; 2]>,
}

/// Writes the groups, then each section followed by its relocations, then the symbols.
pub(super) fn write(
    layout: &Layout,
    image: &Image,
    groups: &[Group],
    paddings: &Paddings,
    file: &OutputFile,
) -> Result<()> {
    let (plan, arch) = (layout.plan, layout.program.arch);
    let is_written = |&id: &OutputId| {
        let facts = &layout.section_map.outputs[id];
        facts.has_inputs || facts.presence != Presence::Absent
    };
    let outputs: Vec<_> = plan.outputs_in_order().filter(is_written).collect();
    let mut indices: IndexVec<OutputId, Option<u32>> = index_vec![None; plan.outputs.len()];
    outputs.iter().zip(groups.len() as u32 + 1..).for_each(|(&id, index)| indices[id] = Some(index));
    let symbols = symbols::number(layout, &indices, groups)?;
    let bodies = Bodies { layout, image, symbols: &symbols, paddings };

    // The relocations' headers follow those of all the sections.
    let mut relocations: IndexVec<OutputId, Option<(u32, u64)>> = index_vec![None; plan.outputs.len()];
    let mut next_index = (1 + groups.len() + outputs.len()) as u32;
    for (id, size) in outputs.iter().map(|&id| (id, bodies.relocations_size(id))).filter(|found| found.1 != 0) {
        relocations[id] = Some((next_index, size));
        next_index += 1;
    }
    let symbols_index = next_index;

    let groups_at = arch.encoder().file_header_size();
    let mut table = SectionTable::new(arch, groups_at);
    let (mut words, mut is_grouped) = (Vec::new(), index_vec![false; plan.outputs.len()]);
    for (group, &signature) in groups.iter().zip(&symbols.signatures) {
        let start = words.len();
        words.push(if group.is_comdat { elf::GRP_COMDAT.0 } else { 0 });
        for &id in &group.outputs {
            words.extend(indices[id].into_iter().chain(relocations[id].map(|own| own.0)));
            is_grouped[id] = true;
        }
        let header = arch.encoder().comdat_section_header();
        let header = SectionHeader { sh_link: symbols_index, sh_info: signature, ..header };
        table.append(b".group", header, 4 * (words.len() - start) as u64);
    }
    table.hold(groups_at, words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());

    let mut parts = Vec::with_capacity(outputs.len());
    for &id in &outputs {
        let mut header = section_header(layout, id, &indices, is_grouped[id]);
        let mut compressed = None;
        if compress::applies_to(layout, id) {
            let (mut bytes, mut entries) = (Vec::new(), Vec::new());
            bodies.write(id, &mut bytes, &mut entries)?;
            compressed = compress::compressed_bytes(layout, id, &bytes).map(|bytes| [bytes, entries]);
        }
        let size = compressed.as_ref().map_or(header.sh_size, |[bytes, _]| bytes.len() as u64);
        if compressed.is_some() {
            compress::mark(arch, &mut header);
        }
        let offset = table.append(plan.outputs[id].name, header, size);
        let relocations_at = relocations[id].map(|(_, size)| table.reserve(size, arch.word_size()));
        parts.push(Part { output: id, offset, relocations_at, end: table.end(), compressed });
    }
    for part in &parts {
        let id = part.output;
        if let (Some(at), Some(index)) = (part.relocations_at, indices[id]) {
            table.add_relocations((plan.outputs[id].name, index), at..part.end, symbols_index, is_grouped[id]);
        }
    }
    table.add_symbols(&symbols.table);
    file.put(0, &table.finish_object(layout.synthesized.attributes.flags, file)?)?;
    Ok(write_parts(&bodies, &parts, file)?)
}

fn section_header(
    layout: &Layout,
    id: OutputId,
    indices: &IndexVec<OutputId, Option<u32>>,
    is_grouped: bool,
) -> SectionHeader {
    let (output, placed) = (&layout.plan.outputs[id], layout.addresses.outputs[id]);
    let parent = layout.section_map.inputs_of(output).find_map(|member| layout.program.sections[member].parent);
    let link = parent.and_then(|parent| indices[layout.output_of[parent]?]);
    let mut shape = (layout.shape_of(id).with(elf::SHF_LINK_ORDER, link.is_some()))
        .with(elf::SHF_GROUP, is_grouped)
        .with(elf::SHF_INFO_LINK, false);
    // The script's labels and gaps would not survive merging.
    if output.items.iter().any(|item| !matches!(item, Item::Rule(_))) || output.placement.fill.is_some() {
        shape = shape.with(elf::SHF_MERGE, false).with(elf::SHF_STRINGS, false);
    }
    SectionHeader {
        sh_type: shape.kind,
        sh_flags: SectionFlags(shape.flags.into()),
        sh_size: placed.size,
        sh_link: link.unwrap_or(0),
        sh_addralign: placed.align.max(layout.section_map.outputs[id].input_align).min(1 << 31),
        sh_entsize: shape.entry_size.into(),
        ..SectionHeader::default()
    }
}

fn write_parts(bodies: &Bodies, parts: &[Part], file: &OutputFile) -> std::result::Result<(), Diagnostic> {
    let (mut jobs, mut first): (Vec<Range<usize>>, _) = (Vec::new(), 0);
    for (index, part) in parts.iter().enumerate() {
        if part.end - parts[first].offset >= JOB_BYTES || index + 1 == parts.len() {
            jobs.push(first..index + 1);
            first = index + 1;
        }
    }
    let size_of = |job: &Range<usize>| parts[job.end - 1].end - parts[job.start].offset;
    jobs.sort_by_key(|job| std::cmp::Reverse(size_of(job)));
    let threads =
        parallel::threads_for(bodies.layout.program.options.threads, jobs.iter().map(size_of).sum::<u64>() as usize);
    parallel::for_each(threads, &jobs, |(bytes, entries): &mut (Vec<u8>, Vec<u8>), job| {
        let start = parts[job.start].offset;
        bytes.clear();
        bytes.reserve(size_of(job) as usize);
        for part in &parts[job.clone()] {
            bytes.resize((part.offset - start) as usize, 0);
            entries.clear();
            match &part.compressed {
                Some([compressed, own]) => {
                    bytes.extend_from_slice(compressed);
                    entries.extend_from_slice(own);
                }
                None => bodies.write(part.output, bytes, entries)?,
            }
            match part.relocations_at {
                // Relocations this large end their job, and are not worth another copy.
                Some(at) if entries.len() as u64 >= JOB_BYTES => file.put(at, entries)?,
                Some(at) => {
                    bytes.resize((at - start) as usize, 0);
                    bytes.extend_from_slice(entries);
                }
                None => {}
            }
        }
        file.put(start, bytes)
    })
}
