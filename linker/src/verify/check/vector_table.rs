//! Finds a Cortex-M image's vector table.

use crate::base::ids::{OutputId, SectionId};
use crate::layout::Layout;
use crate::model::input::Named;
use crate::model::reference::{Reference, Referent};

/// The table that the core reads at reset.
pub(crate) struct VectorTable {
    /// The output section that holds it.
    pub output: OutputId,
    /// Its address.
    pub address: u64,
    /// Its size in bytes.
    pub size: u64,
    /// Its input sections. A board's table has none, since the script writes all of it.
    pub sections: Vec<SectionId>,
}

impl VectorTable {
    /// The table that the inputs hold, or else the one that the script writes.
    pub(crate) fn find(layout: &Layout) -> Option<Self> {
        if !layout.program.arch.abi().has_vector_table {
            return None;
        }
        Self::in_inputs(layout).or_else(|| {
            let output = *layout.section_map.by_name.get(&b".vector_table"[..])?;
            let placed = layout.addresses.outputs[output];
            Some(Self { output, address: placed.address, size: placed.size, sections: Vec::new() })
        })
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
