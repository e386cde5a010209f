//! Reads the original: its instructions with their relocations, its padding and its literals.

use firmld_isa::instruction::Operand::Aligned;
use firmld_isa::instruction::Operation::{Compute, Load};
use firmld_isa::instruction::{Address, Flow, Instruction};
use firmld_isa::relaxation::Part;

use super::super::machine_code::decode;
use super::super::operands::{Line, Sides, size_of};
use super::{Checked, Walk, require};
use crate::model::reference::Reference;

impl<'a> Walk<'a> {
    pub(super) fn line(&self, offset: u32) -> Checked<Line<'a>> {
        self.line_with(offset, &mut self.sides.source.references_from(offset))
    }

    /// Decodes the original at an offset, and takes its relocation from the start of `references`.
    #[inline]
    pub(super) fn line_with(&self, offset: u32, references: &mut &'a [Reference]) -> Checked<Line<'a>> {
        let Sides { source, code, .. } = self.sides;
        let instruction =
            decode(code.decoder, &source.bytes[offset as usize..]).ok_or("an instruction is cut short")?;
        let mut reference = None;
        while let Some((first, rest)) = references.split_first()
            && first.offset < offset + u32::from(instruction.length)
        {
            *references = rest;
            let part = code.decoder.arch.part_of(first.kind);
            let is_marker =
                part.map_or(code.decoder.arch.width_of(first.kind) == Some(0), |part| part == Part::Padding);
            if !is_marker {
                require(first.offset == offset && reference.is_none(), "a relocation fits no instruction")?;
                reference = Some(first);
            }
        }
        Ok(Line { offset, instruction, reference })
    }

    /// The offset of the first thing from `offset` on that is no no-op, or else `limit`.
    pub(super) fn skip_no_ops(&self, mut offset: u32, limit: u32) -> u32 {
        let Sides { source, code, .. } = self.sides;
        while offset < limit
            && let Some(Instruction { flow: Flow::Nop, length, .. }) =
                decode(code.decoder, &source.bytes[offset as usize..])
        {
            offset += u32::from(length);
        }
        offset
    }

    /// The end of the padding at an offset: the no-ops before a boundary, or those that `R_RISCV_ALIGN` marks.
    /// Any other no-op may be there for its time.
    pub(super) fn padding_end(&self, offset: u32, boundary: u32) -> Option<u32> {
        let (source, arch, end) = (self.sides.source, self.sides.code.decoder.arch, self.skip_no_ops(offset, boundary));
        let mut markers = source.references_from(offset).iter().take_while(|marker| marker.offset == offset);
        let marker = markers.find(|marker| arch.part_of(marker.kind) == Some(Part::Padding) && marker.addend > 0);
        let marked_end = marker.map(|marker| end.min(offset.saturating_add(marker.addend as u32)));
        if end >= boundary { Some(end) } else { marked_end }
    }

    /// The first instruction that has not been compared, apart from the no-ops and traps that fill gaps.
    pub(super) fn first_unreached(&mut self) -> Option<u32> {
        let Sides { source, code, .. } = self.sides;
        let known = &mut self.scratch.compared;
        known.extend(source.data.iter().cloned());
        known.push(source.size()..source.size());
        known.sort_unstable_by_key(|run| run.start);
        let mut offset = 0;
        for run in known {
            while offset < run.start {
                match decode(code.decoder, &source.bytes[offset as usize..]) {
                    Some(Instruction { flow: Flow::Nop | Flow::Stop, length, .. }) => offset += u32::from(length),
                    _ => return Some(offset),
                }
            }
            offset = offset.max(run.end);
        }
        None
    }

    pub(super) fn is_literal(&mut self, offset: u32) -> bool {
        self.literals().iter().any(|&(start, end)| (start..end).contains(&offset.next_multiple_of(4)))
    }

    /// The start and end of all that the section loads, or takes the address of, relative to the program counter.
    pub(super) fn literals(&mut self) -> &[(u32, u32)] {
        let Sides { source, code, .. } = self.sides;
        self.literals.get_or_insert_with(|| {
            let (mut literals, mut offset) = (Vec::new(), 0);
            while offset < source.size() {
                if let Some(run) = source.data_at(offset) {
                    offset = run.end;
                    continue;
                }
                let Some(instruction) = decode(code.decoder, &source.bytes[offset as usize..]) else { break };
                let size = match instruction.operation {
                    Load(data, Address { base: Aligned(_), .. }) => size_of(data),
                    Compute { right: Aligned(_), .. } => Some(1),
                    _ => None,
                };
                let start = instruction.target(offset.into()).and_then(|start| u32::try_from(start).ok());
                literals.extend(start.zip(size).map(|(start, size)| (start, start.saturating_add(size))));
                offset += u32::from(instruction.length);
            }
            literals.sort_unstable();
            literals
        })
    }
}
