//! ELF notes.

use crate::options::BuildId;

/// The offset of the build id in its note.
pub const BUILD_ID_OFFSET: usize = 16;

/// `.note.gnu.build-id`. A digest is zero until the image is complete.
pub fn build_id(id: &BuildId) -> Vec<u8> {
    let kind = object::elf::NT_GNU_BUILD_ID.0;
    match id {
        BuildId::Digest(length) => note(b"GNU\0", kind, &vec![0; *length]),
        BuildId::Given(bytes) => note(b"GNU\0", kind, bytes),
    }
}

/// `.note.package`
pub fn package(metadata: &str) -> Vec<u8> {
    const PACKAGING_METADATA: u32 = 0xcafe_1a7e;
    note(b"FDO\0", PACKAGING_METADATA, format!("{metadata}\0").as_bytes())
}

fn note(owner: &[u8; 4], kind: u32, description: &[u8]) -> Vec<u8> {
    let header = [4, description.len() as u32, kind].map(u32::to_le_bytes);
    let mut bytes = [header.as_flattened(), owner, description].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}
