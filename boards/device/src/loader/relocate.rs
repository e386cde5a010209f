//! Applies the dynamic relocations.

use super::dynamic::Dynamic;
use super::file::{ARM, Word};
use super::{Error, Export, Module};

const DAMAGED: Error = Error::Damaged("a relocation");

/// Relocates the module's memory, which the code sees at `start`.
pub(super) fn apply<'f>(
    module: &Module<'f>,
    dynamic: &Dynamic<'f>,
    image: &mut [u8],
    (start, id): (usize, usize),
    exports: &[&[Export]],
) -> Result<(), Error<'f>> {
    let word = module.word;
    // R_ARM_RELATIVE, ABS32 and TLS_DTPMOD32, and their RISC-V counterparts.
    let [relative, imported, module_id] = match (module.machine, word) {
        (ARM, _) => [23, 2, 17],
        (_, Word::Four) => [3, 1, 6],
        (_, Word::Eight) => [3, 2, 7],
    };
    for entry in dynamic.relocations.chunks_exact(dynamic.relocation_size) {
        let (address, info) = word.read(entry, 0).zip(word.read(entry, 1)).ok_or(DAMAGED)?;
        let (kind, symbol) =
            word.choose((info & 0xff, info >> 8), (info as u32 as usize, (info as u64 >> 32) as usize));
        module.segment_at(address, word.size()).filter(|segment| segment.is_writable()).ok_or(DAMAGED)?;
        let place = module.offsets(address, word.size()).and_then(|range| image.get_mut(range)).ok_or(DAMAGED)?;
        let addend = word.read(entry, 2).or(word.read(place, 0)).ok_or(DAMAGED)?;
        let value = match symbol {
            0 if kind == relative => addend.wrapping_add(start.wrapping_sub(module.base)),
            0 if kind == module_id => id,
            _ if kind == imported => {
                let (name, is_weak) = dynamic.import(module, symbol).ok_or(Error::Damaged("a symbol"))?;
                let found = Export::find(exports, name).or(is_weak.then_some(0));
                found.ok_or(Error::MissingImport(name))?.wrapping_add(addend)
            }
            _ => return Err(Error::Unsupported("a relocation of this type")),
        };
        place.iter_mut().zip(value.to_le_bytes()).for_each(|(byte, value)| *byte = value);
    }
    Ok(())
}
