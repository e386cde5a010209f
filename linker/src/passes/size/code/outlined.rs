//! The section that holds outlined code.

use std::ops::Range;

use firmld_isa::Arch;
use firmld_isa::arm::EXECUTE_ONLY;
use firmld_isa::instruction::Register;
use firmld_isa::rewriting::Transfer;
use object::elf;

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
    /// The id that its section will have.
    section: SectionId,
    shape: Shape,
    /// The register that its functions return through.
    link: Register,
    /// Whether the core has the jump that shared tails and outlined calls need.
    pub(super) has_long_jump: bool,
    has_short_instructions: bool,
    bytes: Vec<u8>,
    references: Vec<Reference>,
    functions: Vec<Range<u64>>,
}

impl Outlined {
    pub(super) fn new(program: &Program, synthesized: &Synthesized, listings: &[Listing], link: Register) -> Self {
        let shapes = || listings.iter().map(|listing| program.sections[listing.section].shape);
        let attributes = |listing: &Listing| synthesized.attributes.of(program.sections[listing.section].object);
        let is_execute_only = shapes().all(|shape| shape.has(EXECUTE_ONLY));
        Self {
            arch: program.arch,
            link,
            section: program.sections.next_idx(),
            shape: Shape::CODE.with(EXECUTE_ONLY, is_execute_only),
            has_long_jump: listings.iter().any(|listing| program.arch.has_long_jump(attributes(listing))),
            has_short_instructions: listings
                .iter()
                .flat_map(|listing| &listing.lines)
                .any(|line| line.instruction.length == 2),
            bytes: Vec::new(),
            references: Vec::new(),
            functions: Vec::new(),
        }
    }

    pub(super) fn return_size(&self) -> i64 {
        self.arch.outlined_return(self.link, self.has_short_instructions).len() as i64
    }

    /// Its size once its tail calls are relaxed.
    pub(super) fn size(&self) -> i64 {
        self.bytes.len() as i64 - 4 * self.references.iter().filter(|reference| reference.is_relaxable).count() as i64
    }

    /// Copies a sequence, and ends it with a return, or with a jump to the function that it called last.
    pub(super) fn add(&mut self, listing: &Listing, range: Range<u32>, call: Option<&Reference>) -> Target {
        let start = self.bytes.len() as u32;
        let first = listing.references.partition_point(|reference| reference.offset < range.start);
        let own = listing.references[first..].iter().take_while(|reference| reference.offset < range.end);
        self.references.extend(own.map(|reference| Reference {
            offset: reference.offset - range.start + start,
            symbol: 0,
            ..*reference
        }));
        self.bytes.extend_from_slice(&listing.bytes[range.start as usize..range.end as usize]);
        match call {
            None => self.bytes.extend(self.arch.outlined_return(self.link, self.has_short_instructions)),
            Some(call) => {
                let (bytes, jump) = Reference::of_transfer(
                    self.arch,
                    Transfer::TailCall,
                    call.target,
                    call.addend + self.arch.abi().pc_bias,
                );
                self.references.push(Reference { offset: self.bytes.len() as u32, ..jump });
                self.bytes.extend(bytes);
            }
        }
        self.functions.push(start.into()..self.bytes.len() as u64);
        Target::within(self.section, start.into())
    }

    /// Adds its section to the link, unless it is empty.
    pub(super) fn install<'a>(&mut self, sections: &mut Sections<'a>, store: &'a FileStore) -> Option<SectionId> {
        self.functions.first()?;
        let object = sections.program.synthetic.object;
        if self.has_short_instructions {
            // Relaxation compresses the tail calls only if their object allows it.
            sections.program.objects[object].flags |= self.arch.abi().compressed_flag;
        }
        let section =
            InputSection::synthetic(object, NAME, self.shape, if self.has_short_instructions { 2 } else { 4 });
        sections.add(section.with_bytes(store.keep(std::mem::take(&mut self.bytes))), self.references.drain(..), None);
        let symbols = &mut sections.contents.synthetic_symbols;
        symbols.push(SyntheticSymbol::start_of_code(self.arch, self.section));
        for bytes in self.functions.drain(..) {
            let name = format!("__outlined_{}", symbols.len());
            symbols.push(SyntheticSymbol::function(self.arch, name, self.section, bytes));
        }
        Some(self.section)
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
