//! `--compress-debug-sections`.

use std::io::Write;
use std::sync::Mutex;

use firmld_isa::Arch;
use object::elf;
use object::write::elf::SectionHeader;

use super::streams::Sink;
use super::{Image, debug};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{IndexVec, OutputId, index_vec};
use crate::base::parallel;
use crate::layout::Layout;
use crate::model::options::Compression;
use crate::passes::synthetic::debug_strings::DebugStrings;

/// Whether an output section is to be compressed, if that makes it smaller.
pub(crate) fn applies_to(layout: &Layout, id: OutputId) -> bool {
    let shape = || layout.shape_of(id);
    layout.program.options.compress_debug.is_some()
        && layout.plan.outputs[id].name.starts_with(b".debug")
        && !shape().is_allocated()
        && shape().has_bytes()
}

/// An output section's bytes in compressed form, if that is smaller.
pub(crate) fn compressed_bytes(layout: &Layout, id: OutputId, bytes: &[u8]) -> Option<Vec<u8>> {
    let (format, word) = (layout.program.options.compress_debug?, layout.program.arch.word_size() as usize);
    let kind = if format == Compression::Zlib { elf::ELFCOMPRESS_ZLIB } else { elf::ELFCOMPRESS_ZSTD };
    let header = [kind.0.into(), bytes.len() as u64, layout.addresses.outputs[id].align];
    let mut compressed: Vec<u8> = header.iter().flat_map(|field| field.to_le_bytes().into_iter().take(word)).collect();
    match format {
        Compression::Zlib => {
            // Level 2 is the lowest that builds its own Huffman codes, from which DWARF gains much.
            let mut encoder = flate2::write::ZlibEncoder::new(&mut compressed, flate2::Compression::new(2));
            encoder.write_all(bytes).and_then(|()| encoder.try_finish()).expect("memory takes any bytes");
        }
        Compression::Zstd => {
            ruzstd::encoding::compress(bytes, &mut compressed, ruzstd::encoding::CompressionLevel::Fastest)
        }
    }
    (compressed.len() < bytes.len()).then_some(compressed)
}

/// Changes a section's header to describe its compressed form.
pub(crate) fn mark(arch: Arch, header: &mut SectionHeader) {
    header.sh_flags.0 |= elf::SHF_COMPRESSED.0;
    header.sh_addralign = arch.word_size();
}

/// Returns a copy of the image that also holds the debug sections, and which of them are compressed. Updates `sizes`.
pub(super) fn with_debug(
    layout: &Layout,
    image: &Image,
    strings: &DebugStrings,
    sizes: &mut IndexVec<OutputId, u64>,
) -> Result<(Image, Vec<OutputId>), Diagnostic> {
    const UNPOISONED: &str = "no writer panics";
    let sections: IndexVec<OutputId, _> = image.sections.iter().cloned().map(Mutex::new).collect();
    let put = |output: OutputId, offset, bytes: &[u8]| {
        let mut section = sections[output].lock().expect(UNPOISONED);
        section.resize(sizes[output] as usize, 0);
        section[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    };
    debug::write_debug(layout, strings, Sink { origins: &index_vec![0; sizes.len()], put: &put })?;
    let mut sections: IndexVec<_, _> =
        sections.into_iter().map(|bytes| bytes.into_inner().expect(UNPOISONED)).collect();
    let mut chosen: Vec<_> = layout.outputs().filter(|&id| applies_to(layout, id)).collect();
    chosen.sort_by_key(|&id| std::cmp::Reverse(sizes[id]));
    let threads =
        parallel::threads_for(layout.program.options.threads, chosen.iter().map(|&id| sizes[id] as usize).sum());
    let compress = |(): &mut (), &id: &OutputId| Ok::<_, Diagnostic>(compressed_bytes(layout, id, &sections[id]));
    let mut compressed = Vec::new();
    for (&id, bytes) in chosen.iter().zip(parallel::map_unequal(threads, &chosen, compress)?) {
        let Some(bytes) = bytes else { continue };
        (sizes[id], sections[id]) = (bytes.len() as u64, bytes);
        compressed.push(id);
    }
    Ok((Image { sections, unpacked: Vec::new() }, compressed))
}
