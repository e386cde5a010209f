//! What an ELF's program headers say of its sections.

use object::LittleEndian as Le;
use object::elf::PT_LOAD;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

/// Where a section is stored, if a segment loads it.
pub fn load_address<Elf: FileHeader<Endian = Le>>(
    segments: &[Elf::ProgramHeader],
    section: &Elf::SectionHeader,
) -> Option<u64> {
    let offset: u64 = section.sh_offset(Le).into();
    segments.iter().filter(|segment| segment.p_type(Le) == PT_LOAD).find_map(|segment| {
        let (start, length) = segment.file_range(Le);
        offset.checked_sub(start).filter(|&within| within < length)?.checked_add(segment.p_paddr(Le).into())
    })
}
