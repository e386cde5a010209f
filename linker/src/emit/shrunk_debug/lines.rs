//! Corrects the address advances in the line number programs of `.debug_line`.

use gimli::{Reader, constants as dw};

use super::{Cursor, Number, Patcher, Source};
use crate::passes::size::code::frames::Place;

/// What a program's header says about its opcodes.
struct Opcodes<'a> {
    /// `minimum_instruction_length`: the number of bytes in one step of the address.
    unit: u64,
    line_base: i8,
    line_range: u64,
    first_special: u64,
    operand_counts: &'a [u8],
}

pub(super) fn correct(patcher: &mut Patcher, source: &Source) -> Option<()> {
    let mut rest = source.cursor(0)?;
    while !rest.is_empty() {
        let (length, format) = rest.read_initial_length().ok()?;
        let mut program = rest.split(length).ok()?;
        let version = program.read_u16().ok()?;
        program.skip(if version >= 5 { 2 } else { 0 }).ok()?;
        let header_length = program.read_length(format).ok()?;
        let header = program.split(header_length).ok()?.slice();
        let (&[_, line_base, line_range, first_special], operand_counts) =
            header.get(if version >= 4 { 2 } else { 1 }..)?.split_first_chunk()?;
        let (unit, line_range) = (u64::from(header[0]).max(1), u64::from(line_range).max(1));
        let opcodes = Opcodes {
            unit,
            line_base: line_base as i8,
            line_range,
            first_special: first_special.into(),
            operand_counts,
        };
        correct_program(patcher, source, &opcodes, program)?;
    }
    Some(())
}

fn correct_program(patcher: &mut Patcher, source: &Source, opcodes: &Opcodes, mut program: Cursor) -> Option<()> {
    let Opcodes { unit, line_range, first_special, .. } = *opcodes;
    let constant_step = (255 - first_special) / line_range;
    let mut place: Option<Place> = None;
    // Advances `place` by so many bytes of input code, and returns how many bytes those are now.
    let step = |patcher: &Patcher, place: &mut Option<Place>, bytes: u64| {
        let from = (*place)?;
        *place = Some((from.0, from.1.checked_add(bytes)?));
        patcher.distance(from, bytes)
    };
    while !program.is_empty() {
        let opcode = source.fixed(&mut program, 1)?;
        // A special opcode advances the address and the line at once. `constant` is a `DW_LNS_const_add_pc` right
        // before it, and the two are corrected as one step.
        let correct_special =
            |patcher: &mut Patcher, place: &mut Option<Place>, special: Number, constant: Option<Number>| {
                let steps = (special.value - first_special) / line_range;
                let mut new_steps =
                    step(patcher, place, (steps + constant.map_or(0, |_| constant_step)) * unit)? / unit;
                match constant {
                    Some(_) if new_steps >= constant_step => new_steps -= constant_step,
                    // The shorter step needs no `const_add_pc`, so an opcode that debuggers ignore takes its byte.
                    Some(constant) => patcher.set(source, constant, dw::DW_LNS_set_basic_block.0.into()),
                    None => {}
                }
                // With a large line advance, the longest address advance does not fit in a byte. The row then starts
                // one step early.
                let value = special.value - steps * line_range + new_steps * line_range;
                patcher.set(source, special, if value > 255 { value - line_range } else { value });
                Some(())
            };
        match dw::DwLns(opcode.value as u8) {
            _ if opcode.value >= first_special => drop(correct_special(patcher, &mut place, opcode, None)),
            dw::DW_LNS_const_add_pc if program.first().is_some_and(|&next| u64::from(next) >= first_special) => {
                correct_special(patcher, &mut place, source.fixed(&mut program, 1)?, Some(opcode));
            }
            dw::DW_LNS_const_add_pc => {
                // A special opcode that leaves the line alone can take any shorter step.
                if let Some(bytes) = step(patcher, &mut place, constant_step * unit)
                    && bytes / unit < constant_step
                {
                    let same_line = first_special + u64::from(opcodes.line_base.unsigned_abs());
                    patcher.set(source, opcode, same_line + bytes / unit * line_range);
                }
            }
            kind @ (dw::DW_LNS_advance_pc | dw::DW_LNS_fixed_advance_pc) => {
                let (operand, unit) = if kind == dw::DW_LNS_advance_pc {
                    (source.leb(&mut program)?, unit)
                } else {
                    (source.fixed(&mut program, 2)?, 1)
                };
                match source.relocation(operand.at) {
                    Some(to) => place = patcher.in_shrunk_code(to),
                    None => {
                        if let Some(bytes) = step(patcher, &mut place, operand.value.saturating_mul(unit)) {
                            patcher.set(source, operand, bytes / unit);
                        }
                    }
                }
            }
            dw::DwLns(0) => {
                let length = program.read_uleb128().ok()?;
                let mut operands = program.split(length as usize).ok()?;
                match dw::DwLne(operands.read_u8().ok()?) {
                    dw::DW_LNE_set_address => {
                        place = patcher.in_shrunk_code(source.relocation(source.position(&operands)).flatten());
                        if place.is_none() {
                            skip_to_shrunk_code(patcher, source, &mut program)?;
                        }
                    }
                    dw::DW_LNE_end_sequence => place = None,
                    _ => {}
                }
            }
            dw::DW_LNS_advance_line => drop(program.read_sleb128().ok()?),
            _ => (0..*opcodes.operand_counts.get(opcode.value as usize - 1)?)
                .try_for_each(|_| program.skip_leb128())
                .ok()?,
        }
    }
    Some(())
}

/// Skips to the next `DW_LNE_set_address` in shrunk code. Only a relocation can take a line program to another section,
/// so nothing before that needs correcting.
fn skip_to_shrunk_code(patcher: &Patcher, source: &Source, program: &mut Cursor) -> Option<()> {
    let start = source.position(program);
    let own = source.relocations_from(start).iter().map(|&(at, place)| (at as usize - start, place));
    let next = own.take_while(|found| found.0 < program.len()).find(|found| patcher.in_shrunk_code(found.1).is_some());
    let set_address = [0, patcher.word_size() as u8 + 1, dw::DW_LNE_set_address.0];
    match next {
        Some((at, _)) => program.skip(program[..at].strip_suffix(&set_address).map_or(0, <[u8]>::len)).ok(),
        None => program.skip(program.len()).ok(),
    }
}
