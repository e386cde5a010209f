//! ELF notes.

use firmld_isa::Arch;
use object::LittleEndian as Le;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator};

use crate::base::diagnostic::Diagnostic;
use crate::model::input::Object;
use crate::model::options::BuildId;

/// The offset of the build id in its note.
pub(crate) const BUILD_ID_OFFSET: usize = 16;

/// `.note.gnu.build-id`. A digest is zero until the image is complete.
pub(crate) fn build_id(id: &BuildId) -> Vec<u8> {
    let kind = object::elf::NT_GNU_BUILD_ID.0;
    match id {
        BuildId::Digest(length) => note(b"GNU\0", kind, &vec![0; *length]),
        BuildId::Given(bytes) => note(b"GNU\0", kind, bytes),
    }
}

/// `.note.package`
pub(crate) fn package(metadata: &str) -> Vec<u8> {
    const PACKAGING_METADATA: u32 = 0xcafe_1a7e;
    note(b"FDO\0", PACKAGING_METADATA, format!("{metadata}\0").as_bytes())
}

/// `.note.gnu.property`, if there is a feature that every object has. The RISC-V psABI defines no other property,
/// and Arm's M profile none at all.
pub(crate) fn properties(objects: &[Object], arch: Arch) -> Result<Option<Vec<u8>>, Diagnostic> {
    let mut compiled = objects.iter().filter(|object| !object.bytes.is_empty()).peekable();
    let Some(property) = arch.abi().feature_property.filter(|_| compiled.peek().is_some()) else { return Ok(None) };
    let mut shared = u32::MAX;
    while let Some(object) = compiled.next().filter(|_| shared != 0) {
        let features = match arch.is_64 {
            true => features_in::<FileHeader64<Le>>(property, object.properties, 8),
            false => features_in::<FileHeader32<Le>>(property, object.properties, 4),
        };
        shared &=
            features.map_err(|error| object.name.damaged(format!(".note.gnu.property is unreadable: {error}")))?;
    }
    let mut property = [property, 4, shared].map(u32::to_le_bytes).concat();
    property.resize(property.len().next_multiple_of(arch.word_size() as usize), 0);
    Ok((shared != 0).then(|| note(b"GNU\0", elf::NT_GNU_PROPERTY_TYPE_0.0, &property)))
}

fn features_in<Elf: FileHeader<Endian = Le>>(wanted: u32, section: &[u8], align: Elf::Word) -> object::Result<u32> {
    let mut features = 0;
    for note in NoteIterator::<Elf>::new(Le, align, section)? {
        for property in note?.gnu_properties(Le).into_iter().flatten() {
            let property = property?;
            if property.pr_type().0 == wanted {
                features |= property.data_u32(Le)?;
            }
        }
    }
    Ok(features)
}

fn note(owner: &[u8; 4], kind: u32, description: &[u8]) -> Vec<u8> {
    let header = [4, description.len() as u32, kind].map(u32::to_le_bytes);
    let mut bytes = [header.as_flattened(), owner, description].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}
