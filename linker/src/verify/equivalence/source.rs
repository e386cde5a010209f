//! An original section: which of its bytes are data, where its functions start, and where control can enter it.

use std::ops::Range;

use firmld_isa::Use;
use object::elf;

use super::originals::{Incoming, Originals, bias, claimed_address, offset_meant};
use crate::base::ids::SectionId;
use crate::base::names::is_in_family;
use crate::layout::Layout;
use crate::model::program::Program;
use crate::model::reference::Reference;

/// Where compilers put the tables of a `switch` or a computed `goto`. A label that is listed anywhere else may stand
/// for its instruction, as in a table of the loads that are allowed to fault.
const JUMP_TABLE_SECTIONS: &[&[u8]] = &[b".text", b".rodata", b".srodata", b".data", b".sdata"];

pub(super) struct Source<'a> {
    pub(super) id: SectionId,
    pub(super) bytes: &'a [u8],
    /// Sorted by offset.
    pub(super) references: &'a [Reference],
    /// The runs of data, in order.
    pub(super) data: Vec<Range<u32>>,
    /// The offsets at which functions start, in order.
    pub(super) functions: Vec<u32>,
    /// Sorted by offset.
    pub(super) entries: Vec<Entry>,
}

/// A place that can be reached from outside, with the address at which the image has it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) offset: u32,
    pub(super) address: u64,
    pub(super) kind: EntryKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum EntryKind {
    Symbol,
    /// A branch from another section leads here.
    Branch,
    /// An indirect jump may lead here.
    Address,
    /// The same, and the address may be compared with the program counter.
    Instruction,
    /// A word of a section that was not rewritten should hold the address.
    Word {
        holder: SectionId,
        offset: u32,
        value: u64,
    },
}

/// Describes each rewritten section, in the order of `Originals::sections`.
pub(super) fn gather<'a>(originals: &'a Originals<'a>, layout: &Layout) -> Vec<Source<'a>> {
    let program = layout.program;
    let sources = originals.sections.iter().map(|original| Source {
        id: original.id,
        bytes: original.bytes,
        references: &originals.references[original.references.clone()],
        data: Vec::new(),
        functions: Vec::new(),
        entries: Vec::new(),
    });
    let mut sources: Vec<_> = sources.collect();
    let mut objects: Vec<_> = sources.iter().map(|source| program.sections[source.id].object).collect();
    objects.dedup();
    // Each mapping symbol's source and offset, and whether code starts there.
    let mut mapping = Vec::new();
    for object in objects.into_iter().map(|id| &program.objects[id]) {
        for symbol in (1..object.symbols.count()).filter_map(|index| object.symbol(index)) {
            let Some(index) = object.section_of(&symbol).and_then(|id| originals.indices[id]) else { continue };
            let (source, offset) = (&mut sources[index as usize], symbol.value as u32);
            let starts = |prefix: &[u8]| object.name_starts_with(&symbol, prefix);
            match symbol.kind() {
                elf::STT_FUNC => source.functions.push(offset & !1),
                elf::STT_SECTION => continue,
                // An assembler's label matters only if something refers to it.
                _ if starts(b".L") || starts(b"\0") => continue,
                _ if starts(b"$") => {
                    mapping.push((index, offset, starts(program.arch.abi().code_mapping_symbol.as_bytes())));
                    continue;
                }
                _ => {}
            }
            let address = claimed_address(layout, source.id, symbol.value);
            source.entries.push(Entry { offset, address, kind: EntryKind::Symbol });
        }
    }
    mapping.sort_unstable();
    for (index, offset, is_code) in mapping {
        let Source { data, bytes, .. } = &mut sources[index as usize];
        let size = bytes.len() as u32;
        match data.last_mut().filter(|run| run.end == size) {
            Some(run) if is_code => run.end = offset.min(size),
            None if !is_code && offset < size => data.push(offset..size),
            _ => {}
        }
    }
    for incoming in &originals.incoming {
        let index = incoming.reference.target.section().and_then(|id| originals.indices[id]);
        add_entries(
            &mut sources[index.expect("it leads to a rewritten section") as usize],
            incoming,
            originals,
            layout,
        );
    }
    for source in &mut sources {
        source.data.retain(|run| !run.is_empty());
        source.functions.sort_unstable();
        source.entries.sort_unstable();
        source.entries.dedup();
    }
    sources
}

fn add_entries(source: &mut Source, incoming: &Incoming, originals: &Originals, layout: &Layout) {
    let (Incoming { holder, position, reference }, program) = (incoming, layout.program);
    let offset = u32::try_from(offset_meant(program.arch, reference)).unwrap_or(u32::MAX);
    let kind = match program.arch.use_of(reference.kind) {
        Use::Branch(_) | Use::Nothing => EntryKind::Branch,
        _ if is_in_family(program.sections[*holder].name, JUMP_TABLE_SECTIONS) => EntryKind::Address,
        _ => EntryKind::Instruction,
    };
    // The walk of a rewritten holder compares its operands with the claim. Any other holder has its references still.
    let present =
        layout.contents.references_of(*holder).get(*position).filter(|_| originals.indices[*holder].is_none());
    let Some(present) = present else {
        return source.entries.push(Entry { offset, address: originals.address_meant(layout, reference), kind });
    };
    let value = layout.target_address(present);
    let address = value.wrapping_add(bias(program.arch, present)) & program.arch.last_address();
    source.entries.push(Entry { offset, address, kind });
    // A loader fills in the words of a module.
    let is_stored = !program.options.pie && layout.output_of[*holder].is_some_and(|id| layout.shape_of(id).is_loaded());
    if present.kind == program.arch.address_relocation() && is_stored {
        let kind = EntryKind::Word { holder: *holder, offset: present.offset, value: address };
        source.entries.push(Entry { offset, address, kind });
    }
}

impl Source<'_> {
    pub(super) fn size(&self) -> u32 {
        self.bytes.len() as u32
    }

    /// The run of data that an offset lies in.
    pub(super) fn data_at(&self, offset: u32) -> Option<&Range<u32>> {
        self.data.get(self.data.partition_point(|run| run.end <= offset)).filter(|run| run.start <= offset)
    }

    /// Whether an offset lies among the instructions.
    pub(super) fn is_code(&self, offset: u32) -> bool {
        offset < self.size() && self.data_at(offset).is_none()
    }

    pub(super) fn starts_function(&self, offset: u32) -> bool {
        self.functions.binary_search(&offset).is_ok()
    }

    /// From the start of the function around an offset to the start of the next.
    pub(super) fn function_around(&self, offset: u32) -> Range<u32> {
        let (before, after) = self.functions.split_at(self.functions.partition_point(|&start| start <= offset));
        before.last().copied().unwrap_or(0)..after.first().copied().unwrap_or(self.size())
    }

    /// The first offset after one in code at which data or a function starts, or the section ends.
    pub(super) fn boundary_after(&self, offset: u32) -> u32 {
        let data = self.data.get(self.data.partition_point(|run| run.start <= offset));
        self.function_around(offset).end.min(data.map_or(self.size(), |run| run.start))
    }

    /// The references from an offset on.
    pub(super) fn references_from(&self, offset: u32) -> &[Reference] {
        &self.references[self.references.partition_point(|reference| reference.offset < offset)..]
    }

    /// The name of the function around an offset, or else of the section.
    pub(super) fn function_name<'p>(&self, program: &Program<'p>, offset: u32) -> &'p [u8] {
        let (object, start) = (program.object_of(self.id), self.function_around(offset).start);
        let mut symbols = (1..object.symbols.count()).filter_map(|index| object.symbol(index));
        let function = symbols.find(|symbol| {
            symbol.kind() == elf::STT_FUNC
                && object.section_of(symbol) == Some(self.id)
                && symbol.value & !1 == u64::from(start)
        });
        function.and_then(|symbol| object.symbol_name(&symbol)).unwrap_or(program.sections[self.id].name)
    }
}
