//! Finds a Cortex-M image's vector table.

use firmld_analysis::vector_table;
use firmld_boards::conventions::BOARD_VECTOR_TABLE;

use crate::base::ids::{OutputId, SectionId};
use crate::emit::write::Image;
use crate::layout::Layout;
use crate::model::input::Named;
use crate::model::reference::{Reference, Referent};

/// The table that the core reads at reset.
#[derive(Clone)]
pub(crate) struct VectorTable {
    /// The output section that holds it.
    pub output: OutputId,
    /// Its address.
    pub address: u64,
    /// Its size in bytes.
    pub size: u64,
    /// Its input sections. There are none if the script writes it, as a board's does, or if no name shows it.
    pub sections: Vec<SectionId>,
}

impl VectorTable {
    /// The table that the inputs hold, or else the one that the script writes.
    /// Where no name shows it, the finished `image` may.
    pub(crate) fn find(layout: &Layout, image: Option<&Image>) -> Option<Self> {
        if !layout.program.arch.abi().has_vector_table {
            return None;
        }
        let written = || {
            let output = *layout.section_map.by_name.get(BOARD_VECTOR_TABLE.as_bytes())?;
            let placed = layout.addresses.outputs[output];
            (placed.size != 0).then_some(Self {
                output,
                address: placed.address,
                size: placed.size,
                sections: Vec::new(),
            })
        };
        Self::in_inputs(layout).or_else(written).or_else(|| Self::in_bytes(layout, image?))
    }

    /// Goes by the words, as for an ELF from any linker. It trusts them only at the lowest address of the image, or if
    /// they name the entry point.
    fn in_bytes(layout: &Layout, image: &Image) -> Option<Self> {
        let (placed, (entry, is_named)) = (&layout.addresses.outputs, layout.entry());
        let mut loaded: Vec<_> =
            layout.occupied_outputs().filter(|&id| layout.shape_of(id).has_bytes() && !layout.is_added(id)).collect();
        loaded.sort_by_key(|&id| placed[id].load_address);
        let holds = |id: OutputId, word| {
            layout.shape_of(id).is_executable() && (placed[id].address..placed[id].end()).contains(&word)
        };
        let is_code = |word: u64| word % 2 == 1 && loaded.iter().any(|&id| holds(id, word));
        loaded.iter().enumerate().filter(|found| !layout.shape_of(*found.1).is_unwind_index()).find_map(
            |(position, &output)| {
                let address = placed[output].address;
                let (_, slots) =
                    vector_table::guess([(address, &image.sections[output][..])].into_iter(), entry, is_code)?;
                let is_trusted = position == 0 || is_named && slots.contains(&(1, entry | 1));
                is_trusted.then_some(Self { output, address, size: 4 * (slots.last()?.0 + 1), sections: Vec::new() })
            },
        )
    }

    /// The first run of sections with a usual name whose second word refers to code.
    fn in_inputs(layout: &Layout) -> Option<Self> {
        let program = layout.program;
        layout.outputs().filter(|&id| layout.shape_of(id).is_loaded()).find_map(|output| {
            let is_part = |&id: &SectionId| program.sections[id].named == Named::Vectors;
            let members =
                layout.section_map.inputs_of(&layout.plan.outputs[output]).filter(|&id| layout.extents[id].size != 0);
            // It lies at or near the start of its output section.
            let sections: Vec<_> = members.take(64).skip_while(|id| !is_part(id)).take_while(is_part).collect();
            let (first, last) = (*sections.first()?, *sections.last()?);
            // cortex-m-rt's script writes the first word itself.
            let missing = if program.sections[first].name == b".vector_table.reset_vector" { 4 } else { 0 };
            let address = layout.addresses.sections[first].checked_sub(missing)?;
            let size = layout.addresses.sections[last] + u64::from(layout.extents[last].size) - address;
            let table = Self { output, address, size, sections };
            let is_code = |reference: &Reference| match reference.target.referent {
                Referent::Section(target) => program.sections[target].shape.is_executable(),
                other => matches!(other, Referent::Assigned(_)),
            };
            let has_reset = table.entries(layout).any(|(index, _, reference)| index == 1 && is_code(reference));
            has_reset.then_some(table)
        })
    }

    /// The entries that refer to a symbol: each one's index, its section and its reference.
    pub(crate) fn entries<'l>(&self, layout: &'l Layout) -> impl Iterator<Item = (u64, SectionId, &'l Reference)> {
        let word = layout.program.arch.address_relocation();
        self.sections.iter().flat_map(move |&section| {
            let references =
                layout.contents.references_of(section).iter().filter(move |reference| reference.kind == word);
            references.map(move |reference| {
                ((layout.address_in(section, reference.offset.into()) - self.address) / 4, section, reference)
            })
        })
    }
}
