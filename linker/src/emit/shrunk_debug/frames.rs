//! Corrects the address ranges and `DW_CFA_advance_loc` instructions in `.debug_frame` and `.eh_frame`.

use foldhash::HashMap;
use gimli::{Reader, constants as dw};

use super::{Cursor, Patcher, Source};
use crate::passes::size::code::frames::Place;

/// What a CIE says about its FDEs.
#[derive(Clone, Copy)]
struct Cie {
    code_alignment: u64,
    has_augmentation: bool,
}

pub(super) fn correct(patcher: &mut Patcher, source: &Source, is_eh: bool) -> Option<()> {
    let (mut rest, mut cies) = (source.cursor(0)?, HashMap::default());
    // Compilers write the addresses of `.eh_frame` as 32-bit distances.
    let address_size = if is_eh { 4 } else { patcher.word_size() };
    while !rest.is_empty() {
        let start = source.position(&rest) as u64;
        let length = rest.read_u32().ok().filter(|&length| length != 0)?;
        let mut record = rest.split(length as usize).ok()?;
        let pointer = source.fixed(&mut record, 4)?;
        if pointer.value == if is_eh { 0 } else { u32::MAX.into() } {
            let (version, augmentation) = (record.read_u8().ok()?, record.read_null_terminated_slice().ok()?);
            record.skip(if version >= 4 { 2 } else { 0 }).ok()?;
            let code_alignment = record.read_uleb128().ok()?.max(1);
            cies.insert(start, Cie { code_alignment, has_augmentation: augmentation.starts_with(b"z") });
            continue;
        }
        let relocated = source.relocation(pointer.at).flatten().map(|place| place.1);
        let cie_offset =
            if is_eh { (pointer.at as u64).checked_sub(pointer.value)? } else { relocated.unwrap_or(pointer.value) };
        let cie = *cies.get(&cie_offset)?;
        let Some(function) = patcher.in_shrunk_code(source.address(&mut record, address_size)?) else { continue };
        patcher.correct(source, source.fixed(&mut record, address_size)?, Some(function));
        if cie.has_augmentation {
            skip_block(&mut record)?;
        }
        correct_steps(patcher, source, record, function, cie.code_alignment);
    }
    Some(())
}

fn skip_block(cursor: &mut Cursor) -> Option<()> {
    let length = cursor.read_uleb128().ok()?;
    cursor.skip(length as usize).ok()
}

fn correct_steps(
    patcher: &mut Patcher,
    source: &Source,
    mut program: Cursor,
    mut place: Place,
    unit: u64,
) -> Option<()> {
    const OPERAND_BITS: u64 = 0x3f;
    while !program.is_empty() {
        let opcode = source.fixed(&mut program, 1)?;
        let (step, kept_bits) = match dw::DwCfa(opcode.value as u8) {
            dw::DwCfa(0x40..0x80) => (opcode, opcode.value & !OPERAND_BITS),
            dw::DW_CFA_advance_loc1 => (source.fixed(&mut program, 1)?, 0),
            dw::DW_CFA_advance_loc2 => (source.fixed(&mut program, 2)?, 0),
            dw::DW_CFA_advance_loc4 => (source.fixed(&mut program, 4)?, 0),
            other => {
                skip_operands(other, &mut program)?;
                continue;
            }
        };
        if let Some(to) = source.relocation(step.at) {
            place = to?;
            continue;
        }
        let bytes = (step.value - kept_bits).checked_mul(unit)?;
        patcher.set(source, step, kept_bits | (patcher.distance(place, bytes)? / unit));
        place.1 += bytes;
    }
    Some(())
}

fn skip_operands(opcode: dw::DwCfa, program: &mut Cursor) -> Option<()> {
    let (numbers, has_block) = match opcode {
        dw::DwCfa(0xc0..) | dw::DW_CFA_nop | dw::DW_CFA_remember_state | dw::DW_CFA_restore_state => (0, false),
        dw::DwCfa(0x80..) | dw::DW_CFA_restore_extended | dw::DW_CFA_undefined | dw::DW_CFA_same_value => (1, false),
        dw::DW_CFA_def_cfa_register
        | dw::DW_CFA_def_cfa_offset
        | dw::DW_CFA_def_cfa_offset_sf
        | dw::DW_CFA_GNU_args_size => (1, false),
        dw::DW_CFA_offset_extended | dw::DW_CFA_offset_extended_sf | dw::DW_CFA_register | dw::DW_CFA_def_cfa => {
            (2, false)
        }
        dw::DW_CFA_def_cfa_sf | dw::DW_CFA_val_offset | dw::DW_CFA_val_offset_sf => (2, false),
        dw::DW_CFA_def_cfa_expression => (0, true),
        dw::DW_CFA_expression | dw::DW_CFA_val_expression => (1, true),
        _ => return None,
    };
    (0..numbers).try_for_each(|_| program.skip_leb128()).ok()?;
    if has_block { skip_block(program) } else { Some(()) }
}
