//! The sections that hold outlined code.

use std::ops::Range;

use firmld_isa::Arch;
use firmld_isa::arm::EXECUTE_ONLY;
use firmld_isa::instruction::Register;
use firmld_isa::rewriting::Transfer;
use object::elf;

use super::islands::Island;
use super::listing::Listing;
use crate::base::ids::SectionId;
use crate::base::store::FileStore;
use crate::model::contents::SyntheticSymbol;
use crate::model::input::{InputSection, Shape};
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};
use crate::passes::Sections;
use crate::passes::synthetic::Synthesized;

/// The name of each such section.
pub(crate) const NAME: &[u8] = b".text.outlined";

/// Outlined functions. They never move the stack pointer.
pub(super) struct Outlined {
    arch: Arch,
    /// The id of the next shelf that is used.
    next_section: SectionId,
    shape: Shape,
    /// The register that its functions return through.
    link: Register,
    /// Whether the core has the jump that shared tails and outlined calls need.
    pub(super) has_long_jump: bool,
    has_short_instructions: bool,
    /// The shelf after the last caller, which calls of four bytes reach from the whole window.
    far: Shelf,
    pub(super) islands: Vec<Island>,
}

/// What one section of outlined code will hold.
#[derive(Default)]
pub(super) struct Shelf {
    /// The id that the section will have, unless it stays empty.
    pub(super) section: Option<SectionId>,
    bytes: Vec<u8>,
    references: Vec<Reference>,
    functions: Vec<Range<u64>>,
}

impl Shelf {
    /// Its size once its tail calls are relaxed.
    pub(super) fn size(&self) -> i64 {
        self.bytes.len() as i64 - 4 * self.references.iter().filter(|reference| reference.is_relaxable).count() as i64
    }
}

impl Outlined {
    pub(super) fn new(program: &Program, synthesized: &Synthesized, listings: &[Listing], link: Register) -> Self {
        let shapes = || listings.iter().map(|listing| program.sections[listing.section].shape);
        let attributes = |listing: &Listing| synthesized.attributes.of(program.sections[listing.section].object);
        let is_execute_only = shapes().all(|shape| shape.has(EXECUTE_ONLY));
        Self {
            arch: program.arch,
            link,
            next_section: program.sections.next_idx(),
            shape: Shape::CODE.with(EXECUTE_ONLY, is_execute_only),
            has_long_jump: listings.iter().any(|listing| program.arch.has_long_jump(attributes(listing))),
            has_short_instructions: listings
                .iter()
                .flat_map(|listing| &listing.lines)
                .any(|line| line.instruction.length == 2),
            far: Shelf::default(),
            islands: Vec::new(),
        }
    }

    /// Calls of two bytes lead to islands, so their code may have such instructions too.
    pub(super) fn use_islands(&mut self, islands: Vec<Island>) {
        self.has_short_instructions |= !islands.is_empty();
        self.islands = islands;
    }

    pub(super) fn return_size(&self) -> i64 {
        self.arch.outlined_return(self.link, self.has_short_instructions).len() as i64
    }

    /// The size of all shelves.
    pub(super) fn size(&self) -> i64 {
        self.far.size() + self.islands.iter().map(|island| island.shelf.size()).sum::<i64>()
    }

    /// Copies a sequence to an island or the far shelf, and ends it with a return, or with a jump to the function that
    /// it called last. An island's jump takes four bytes for certain, so that function must lie in the window.
    pub(super) fn add(
        &mut self,
        island: Option<usize>,
        listing: &Listing,
        range: Range<u32>,
        call: Option<&Reference>,
    ) -> Target {
        let shelf = island.map_or(&mut self.far, |island| &mut self.islands[island].shelf);
        let section = *shelf.section.get_or_insert(self.next_section);
        self.next_section = self.next_section.max(SectionId::new(section.index() + 1));
        let start = shelf.bytes.len() as u32;
        let first = listing.references.partition_point(|reference| reference.offset < range.start);
        let own = listing.references[first..].iter().take_while(|reference| reference.offset < range.end);
        shelf.references.extend(own.map(|reference| Reference {
            offset: reference.offset - range.start + start,
            symbol: 0,
            ..*reference
        }));
        shelf.bytes.extend_from_slice(&listing.bytes[range.start as usize..range.end as usize]);
        match call {
            None => shelf.bytes.extend(self.arch.outlined_return(self.link, self.has_short_instructions)),
            Some(call) => {
                let transfer = if island.is_some() { Transfer::Jump } else { Transfer::TailCall };
                let (bytes, jump) =
                    Reference::of_transfer(self.arch, transfer, call.target, call.addend + self.arch.abi().pc_bias);
                shelf.references.push(Reference { offset: shelf.bytes.len() as u32, ..jump });
                shelf.bytes.extend(bytes);
            }
        }
        shelf.functions.push(start.into()..shelf.bytes.len() as u64);
        Target::within(section, start.into())
    }

    /// Adds the shelves that are not empty to the link. Returns their sections, and for each island the member that it
    /// must follow.
    pub(super) fn install<'a>(
        self,
        sections: &mut Sections<'a>,
        store: &'a FileStore,
    ) -> Vec<(SectionId, Option<SectionId>)> {
        let islands = self.islands.into_iter().map(|island| (island.shelf, Some(island.anchor)));
        let mut shelves: Vec<_> = islands.chain([(self.far, None)]).filter(|shelf| shelf.0.section.is_some()).collect();
        shelves.sort_by_key(|shelf| shelf.0.section);
        let object = sections.program.synthetic.object;
        let install = |(shelf, anchor): (Shelf, _)| {
            if self.has_short_instructions {
                // Relaxation compresses the tail calls only if their object allows it.
                sections.program.objects[object].flags |= self.arch.abi().compressed_flag;
            }
            let section =
                InputSection::synthetic(object, NAME, self.shape, if self.has_short_instructions { 2 } else { 4 });
            let section = sections.add(section.with_bytes(store.keep(shelf.bytes)), shelf.references, None);
            assert_eq!(Some(section), shelf.section, "calls already name the section");
            let symbols = &mut sections.contents.synthetic_symbols;
            symbols.push(SyntheticSymbol::start_of_code(self.arch, section));
            for bytes in shelf.functions {
                let name = format!("__outlined_{}", symbols.len());
                symbols.push(SyntheticSymbol::function(self.arch, name, section, bytes));
            }
            (section, anchor)
        };
        shelves.into_iter().map(install).collect()
    }
}

/// Adds call frame information for the outlined sections: one CIE, and for each an FDE that says that it has no frame.
pub(crate) fn describe_frames<'a>(
    outlined: &[SectionId],
    sections: &mut Sections<'a>,
    store: &'a FileStore,
) -> Option<SectionId> {
    describe_frames_through(sections.program.arch.registers().link, outlined, sections, store)
}

/// The same, for functions that return through any register.
pub(super) fn describe_frames_through<'a>(
    link: Register,
    outlined: &[SectionId],
    sections: &mut Sections<'a>,
    store: &'a FileStore,
) -> Option<SectionId> {
    outlined.first()?;
    let (arch, own) = (sections.program.arch, sections.program.sections.next_idx());
    let (mut bytes, mut references) = ([12, u32::MAX].map(u32::to_le_bytes).concat(), Vec::new());
    // Version 1, no augmentation, code and data alignment of 1 and -4, and `DW_CFA_def_cfa sp, 0`.
    bytes.extend([1, 0, 1, 0x7c, link, 0x0c, arch.registers().stack, 0]);
    let word = arch.word_size() as usize;
    for &section in outlined {
        let (start, end) =
            (Target::within(section, 0), Target::within(section, sections.contents.bodies[section].size.into()));
        let at = bytes.len() as u32;
        bytes.extend((4 + 2 * word as u32).to_le_bytes());
        bytes.resize(bytes.len() + 4 + word, 0);
        references.push(Reference::synthetic(at + 4, arch.word_relocation(), Target::within(own, 0)));
        references.push(Reference::synthetic(at + 8, arch.address_relocation(), start));
        let difference = arch.difference_relocations().map(|[add, subtract]| [(add, end), (subtract, start)]);
        references.extend(
            difference.iter().flatten().map(|&(kind, target)| Reference::synthetic(at + 8 + word as u32, kind, target)),
        );
        bytes.extend(&if difference.is_some() { 0 } else { end.value }.to_le_bytes()[..word]);
    }
    let section = InputSection::synthetic(
        sections.program.synthetic.object,
        b".debug_frame",
        Shape::new(elf::SHT_PROGBITS, &[]),
        1,
    );
    Some(sections.add(section.with_bytes(store.keep(bytes)), references, None))
}
