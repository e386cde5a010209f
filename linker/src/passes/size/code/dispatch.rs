//! Shows that an indirect jump leads to an entry of a table, and not to an address that is computed from one.
//!
//! A computed `goto` may add a difference of labels to a label's address. The assembler fills in such differences, so
//! they would be wrong once code is removed.

use firmld_isa::Arch;
use firmld_isa::instruction::Operand::{Imm, Reg};
use firmld_isa::instruction::{Address, Flow, Operand, Operation, Operator};

use super::listing::Listing;

/// Whether the jump on a line takes its address from an indexed load. If the section's tables hold relocated
/// distances, it may also add something to what it loads.
pub(super) fn is_through_table(arch: Arch, listing: &Listing, jump: usize) -> bool {
    let block = Block { arch, listing };
    let is_entry = |operand: Operand, user: usize| {
        block.source(operand, user).is_some_and(|(line, operation)| block.is_indexed_load(operation, line))
    };
    match listing.instruction(arch, jump).map(|instruction| instruction.operation) {
        Some(Operation::Jump { base: address, offset: 0, link: None, .. })
        | Some(Operation::Compute { operator: Operator::Move, right: address, .. }) => {
            match block.source(address, jump) {
                Some((line, Operation::Compute { operator: Operator::Add, left, right: right @ Reg(_), .. })) => {
                    listing.has_distance_tables && (is_entry(left, line) || is_entry(right, line))
                }
                _ => is_entry(address, jump),
            }
        }
        Some(load) => block.is_indexed_load(load, jump),
        None => false,
    }
}

/// Looks back through code that has no label.
struct Block<'l> {
    arch: Arch,
    listing: &'l Listing<'l>,
}

impl Block<'_> {
    /// The line that last wrote a register before another line, and what it does.
    fn source(&self, register: Operand, user: usize) -> Option<(usize, Operation)> {
        for index in (0..user).rev().take_while(|&index| !self.listing.lines[index + 1].is_label) {
            let instruction = self.listing.instruction(self.arch, index)?;
            let line = &self.listing.lines[index];
            matches!(line.instruction.flow, Flow::Next | Flow::Nop | Flow::Branch).then_some(())?;
            if instruction.writes & register.reads() != 0 {
                return (!line.is_conditional).then_some((index, instruction.operation));
            }
        }
        None
    }

    /// Whether it loads from the sum of two registers.
    fn is_indexed_load(&self, operation: Operation, line: usize) -> bool {
        match operation {
            Operation::Load(_, Address { base, offset: Imm(0), .. }) => match self.source(base, line) {
                Some((_, Operation::Compute { operator, left: Reg(_), right, .. })) => {
                    matches!(operator, Operator::Add | Operator::ShiftAdd(_)) && right.reads() != 0
                }
                _ => false,
            },
            Operation::Load(_, Address { offset, .. }) => offset.reads() != 0,
            _ => false,
        }
    }
}
