//! The final bytes of the output sections, apart from debug information.

use sha2::{Digest, Sha256};

use crate::base::diagnostic::{Diagnostic, Failure, Result};
use crate::base::ids::{IndexVec, OutputId, SectionId, index_vec};
use crate::base::names::{grouped, text};
use crate::emit::{frame_index, relocate, shrunk_debug};
use crate::layout::{Layout, Literal};
use crate::load::resolve::notes;
use crate::model::input::Status;
use crate::model::options::BuildId;

/// No device has this much flash, so a larger image comes from a mistake in a script.
const LARGEST_IMAGE: u64 = 1 << 30;

/// The relocated contents of the output sections.
pub struct Image {
    /// The bytes of each output section. They are empty for one that only reserves space, and for one that only holds
    /// debug information, which is relocated while the file is written.
    pub sections: IndexVec<OutputId, Vec<u8>>,
    /// The bytes of the section that was compressed into another, as start-up must restore them.
    pub unpacked: Vec<u8>,
}

impl Image {
    /// Copies and relocates every live section.
    pub fn build(layout: &Layout) -> Result<Self> {
        let (plan, program) = (layout.plan, layout.program);
        let mut sections: IndexVec<OutputId, Vec<u8>> = plan.outputs.iter().map(|_| Vec::new()).collect();
        let (mut total, mut errors) = (0u64, Vec::new());
        let has_literals: foldhash::HashSet<_> = layout.addresses.literals.iter().map(|literal| literal.0).collect();
        let mut positions = index_vec![None; plan.outputs.len()];
        let is_ordinary = |member: SectionId| program.sections[member].status != Status::Debug;
        for (position, id) in layout.outputs().filter(|&id| layout.shape_of(id).has_bytes()).enumerate() {
            let (output, placed) = (&plan.outputs[id], layout.addresses.outputs[id]);
            let is_streamed = !placed.is_allocated
                && !has_literals.contains(&id)
                && !layout.section_map.inputs_of(output).any(is_ordinary);
            total = total.saturating_add(if is_streamed { placed.size / 4 } else { placed.size });
            if total > LARGEST_IMAGE {
                let message = format!(
                    "with the {} bytes of {}, the image exceeds 1 GiB",
                    grouped(placed.size),
                    text(output.name)
                );
                return Err(Diagnostic::error("limit", message).at(output.span).into());
            }
            if !is_streamed {
                (sections[id], positions[id]) = (vec![0; placed.size as usize], Some(position));
            }
        }
        // Sections are visited in load order, not in address order, so that the inputs are read sequentially. Errors
        // are sorted into address order afterwards.
        for (member, output) in layout.output_of.iter_enumerated() {
            let Some((id, position)) = output.and_then(|id| Some((id, positions[id]?))) else { continue };
            if is_ordinary(member) && program.sections[member].shape.has_bytes() {
                let start =
                    layout.addresses.sections[member].wrapping_sub(layout.addresses.outputs[id].address) as usize;
                let out = &mut sections[id][start..][..layout.extents[member].size as usize];
                if let Err(error) = write_member(layout, member, out) {
                    errors.push(((position, start), error));
                }
            }
        }
        errors.sort_by_key(|error| error.0);
        Failure::unless_empty(errors.into_iter().map(|error| error.1).collect())?;
        let mut image = Self { sections, unpacked: Vec::new() };
        image.write_literals(layout);
        for veneer in &layout.veneers.all {
            if let Some(out) = image.bytes_from(layout, veneer.anchor, veneer.address(layout)) {
                veneer.write(layout, out);
            }
        }
        image.write_build_id(layout);
        Ok(image)
    }

    /// The bytes from an address to the end of the output section that holds `section`.
    pub fn bytes_from(&mut self, layout: &Layout, section: SectionId, address: u64) -> Option<&mut [u8]> {
        let output = layout.output_of[section]?;
        let offset = address.wrapping_sub(layout.addresses.outputs[output].address);
        self.sections[output].get_mut(offset as usize..).filter(|bytes| !bytes.is_empty())
    }

    /// The bytes that are stored at a load address, if one section holds them all.
    pub(crate) fn stored_at(&mut self, layout: &Layout, address: u64, length: usize) -> Option<&mut [u8]> {
        let (output, offset) = layout.outputs().filter(|&id| layout.shape_of(id).is_loaded()).find_map(|id| {
            let offset = usize::try_from(address.checked_sub(layout.addresses.outputs[id].load_address)?).ok()?;
            self.sections[id].get(offset..)?.get(..length).map(|_| (id, offset))
        })?;
        Some(&mut self.sections[output][offset..][..length])
    }

    /// Writes what the script itself puts in sections: `LONG` and the like, strings, and fill patterns.
    fn write_literals(&mut self, layout: &Layout) {
        for (output, literal) in
            layout.addresses.literals.iter().filter(|literal| layout.shape_of(literal.0).has_bytes())
        {
            let mut repeat = |offset: u64, size: u64, pattern: &[u8]| {
                let out = self.sections[*output].iter_mut().skip(offset as usize).take(size as usize);
                out.zip(pattern.iter().cycle()).for_each(|(byte, value)| *byte = *value);
            };
            match *literal {
                Literal::Data(offset, width, value) => repeat(offset, width.into(), &value.to_le_bytes()),
                Literal::Bytes(offset, bytes) => repeat(offset, bytes.len() as u64, bytes),
                Literal::Gap(offset, size, ref pattern) => repeat(offset, size, pattern),
            }
        }
    }

    /// The id is a digest of what is loaded and where, so it names the firmware, not the build folder.
    fn write_build_id(&mut self, layout: &Layout) {
        let (Some(note), Some(BuildId::Digest(length))) =
            (layout.program.synthetic.build_id, &layout.program.options.build_id)
        else {
            return;
        };
        let mut digest = Sha256::new();
        for id in layout
            .outputs()
            .filter(|&id| layout.addresses.outputs[id].is_allocated || layout.plan.outputs[id].name == b".defmt")
        {
            let placed = layout.addresses.outputs[id];
            digest.update([placed.address, placed.load_address, placed.size].map(u64::to_le_bytes).as_flattened());
            digest.update(&self.sections[id]);
        }
        if let Some(out) = self.bytes_from(layout, note, layout.addresses.sections[note]) {
            out[notes::BUILD_ID_OFFSET..][..*length].copy_from_slice(&digest.finalize()[..*length]);
        }
    }
}

/// Writes one input section. A few synthetic sections are generated here, since they depend on final addresses.
fn write_member(layout: &Layout, id: SectionId, out: &mut [u8]) -> std::result::Result<(), Diagnostic> {
    if layout.program.options.relocatable {
        let bytes = layout.contents.bodies[id].bytes;
        out[..bytes.len()].copy_from_slice(bytes);
        Ok(())
    } else if crate::layout::exidx::is_index(layout, id) {
        layout.unwind_index.write(layout, id, out)
    } else if layout.program.synthetic.frame_index == Some(id) {
        frame_index::write_index(layout, id, out);
        Ok(())
    } else if let Some(module) = layout.program.synthetic.module.filter(|module| module.dynamic == id) {
        crate::emit::dynamic::write_dynamic(layout, module, out)
    } else {
        relocate::write_section(layout, id, out)?;
        shrunk_debug::correct_eh_frame(layout, id, out);
        Ok(())
    }
}
