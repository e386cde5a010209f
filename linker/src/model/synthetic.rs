//! The synthetic sections: those that the linker makes itself.

use super::input::Shape;
use crate::base::ids::{ObjectId, SectionId};
use firmld_isa::Arch;
use object::elf;

/// The sections whose contents depend on the rest of the link.
#[derive(Clone, Copy)]
pub struct SyntheticSections {
    /// The object that owns what the linker makes.
    pub object: ObjectId,
    /// `.got`
    pub got: SectionId,
    /// `.ARM.attributes` or `.riscv.attributes`
    pub attributes: SectionId,
    /// The linker's name in `.comment`.
    pub signature: SectionId,
    /// `.eh_frame_hdr`
    pub frame_index: Option<SectionId>,
    /// `.note.gnu.build-id`
    pub build_id: Option<SectionId>,
    /// `.gnu.sgstubs`
    pub gateways: Option<Gateways>,
    /// What only a module has.
    pub module: Option<ModuleSections>,
}

/// The secure gateway veneers of a TrustZone image.
#[derive(Clone, Copy)]
pub struct Gateways {
    /// Their section.
    pub section: SectionId,
    /// The section's address according to `--in-implib`, which must not change.
    pub promised_start: Option<u64>,
}

/// The sections that only a module has.
#[derive(Clone, Copy)]
pub struct ModuleSections {
    /// `.dynamic`
    pub dynamic: SectionId,
    /// Whether the module relocates itself without a loader. It then has no imports, and needs only its relocations.
    pub relocates_itself: bool,
    /// Whether a relocation changes a read-only section.
    pub changes_constants: bool,
    pub symbols: SectionId,
    pub names: SectionId,
    pub relocations: SectionId,
    pub stubs: SectionId,
}

impl ModuleSections {
    /// Creates the sections, still empty, through `add`, which takes a name, a shape and an alignment.
    pub fn make(arch: Arch, mut add: impl FnMut(&'static str, Shape, u64) -> SectionId) -> Self {
        let (word, encoder) = (arch.word_size(), arch.encoder());
        let table = |kind, entry_size| Shape { entry_size: entry_size as u32, ..Shape::new(kind, &[elf::SHF_ALLOC]) };
        let (name, kind) =
            if arch.has_explicit_addends() { (".rela.dyn", elf::SHT_RELA) } else { (".rel.dyn", elf::SHT_REL) };
        Self {
            relocates_itself: false,
            changes_constants: false,
            symbols: add(".dynsym", table(elf::SHT_DYNSYM, encoder.sym_size()), word),
            names: add(".dynstr", table(elf::SHT_STRTAB, 0), 1),
            relocations: add(name, table(kind, arch.relocation_size()), word),
            stubs: add(".plt", table(elf::SHT_PROGBITS, 0).with(elf::SHF_EXECINSTR, true), word),
            dynamic: add(".dynamic", table(elf::SHT_DYNAMIC, encoder.dyn_size()).with(elf::SHF_WRITE, true), word),
        }
    }
}
