//! The steps that one side takes alone: no-ops, direct jumps and calls, their returns, and the loading of constants.

use firmld_isa::Machine;
use firmld_isa::instruction::Operand::{Imm, Reg};
use firmld_isa::instruction::Operation::{Compute, Jump};
use firmld_isa::instruction::{Flow, Instruction, Mode, Operation, Operator, Register};

use super::super::operands::Line;
use super::{Checked, Walk};

/// The most silent steps in a row. More would be a loop that the original does not have.
pub(super) const MOST_SILENT_STEPS: usize = 256;

/// The indices of the two sides in `Scratch::constants`.
const ORIGINAL: usize = 0;
const IMAGE: usize = 1;

impl Walk<'_> {
    /// Takes silent steps up to the instruction that does what a line did, and passes that. Returns false if there is
    /// none, and the line is accounted for in another way.
    pub(super) fn find(&mut self, line: &Line, is_conditional: bool) -> Checked<bool> {
        for _ in 0..MOST_SILENT_STEPS {
            let new = self.fetch()?;
            if self.sides.agree(line, &new, self.at.address, &mut self.scratch.halves) {
                self.at.address += u64::from(new.length);
                return Ok(true);
            }
            if is_conditional {
                break;
            }
            if self.sides.may_drop(line, &mut self.scratch.halves) {
                return Ok(true);
            }
            let loaded = self.sides.original_computation(line).and_then(|old| self.constant_of(ORIGINAL, old));
            let catches_up = loaded.is_some_and(|loaded| self.scratch.constants[IMAGE].contains(&loaded));
            if !catches_up && self.pass_control(&new) {
                continue;
            }
            if let Some(loaded) = loaded {
                self.load_constant(ORIGINAL, loaded);
                self.at.derived |= if self.sides.yields_inner_address(line) { 1 << loaded.0 } else { 0 };
                return Ok(false);
            }
            if !self.pass_constant(&new) {
                break;
            }
        }
        Err("the instructions differ")
    }

    /// Takes silent steps up to an instruction that passes a test.
    pub(super) fn seek(&mut self, is_wanted: impl Fn(&Instruction) -> bool) -> Checked<Instruction> {
        for _ in 0..MOST_SILENT_STEPS {
            let new = self.fetch()?;
            if is_wanted(&new) {
                return Ok(new);
            }
            if !self.pass_control(&new) && !self.pass_constant(&new) {
                break;
            }
        }
        Err("the instructions differ")
    }

    /// Takes silent steps, and goes through veneers, up to an address.
    pub(super) fn reach(&mut self, destination: u64) -> Checked {
        for _ in 0..MOST_SILENT_STEPS {
            if self.at.address == destination {
                return Ok(());
            }
            if let Some(beyond) = self.sides.code.veneer_at(self.at.address) {
                self.at.address = beyond;
            } else if !self.fetch().is_ok_and(|new| self.pass_control(&new) || self.pass_constant(&new)) {
                break;
            }
        }
        Err("a jump or call leads elsewhere")
    }

    /// Passes an instruction of the image if it is a no-op, a direct jump or call, or the return from the pending call.
    pub(super) fn pass_control(&mut self, new: &Instruction) -> bool {
        if new.flow == Flow::Nop {
            self.at.address += u64::from(new.length);
        } else if let Some((holder, address)) = self.at.pending
            && new.operation == (Jump { base: Reg(holder), offset: 0, link: None, is_non_secure: false })
        {
            (self.at.address, self.at.pending) = (address, None);
        } else if let Some(hop) = self.sides.code.hop(self.sides.home, new, self.at.address) {
            self.overwrite(hop.writes);
            self.at.stale |= hop.writes;
            self.at.pending = hop.link.map(|link| (link, hop.next)).or(self.at.pending);
            self.at.address = hop.to;
        } else {
            return false;
        }
        true
    }

    /// Passes an instruction of the image if it only loads a constant.
    pub(super) fn pass_constant(&mut self, new: &Instruction) -> bool {
        let computation = self.sides.final_computation(new, self.at.address);
        let Some(loaded) = computation.and_then(|computation| self.constant_of(IMAGE, computation)) else {
            return false;
        };
        self.load_constant(IMAGE, loaded);
        self.at.address += u64::from(new.length);
        true
    }

    /// Remembers a constant that both sides have just loaded. If it is all of an address below 64 KiB, the original's
    /// `movt` then changes nothing, and the image needs none.
    pub(super) fn note_common_constant(&mut self, line: &Line) {
        let is_arm = self.sides.code.decoder.arch.machine == Machine::Arm;
        let computation = self.sides.original_computation(line).filter(|_| is_arm);
        if let Some(loaded) = computation.and_then(|old| self.constant_of(ORIGINAL, old)) {
            self.scratch.constants.iter_mut().for_each(|side| side.push(loaded));
        }
    }

    /// The register and the constant that a computation on one side puts in it.
    fn constant_of(&self, side: usize, computation: Operation) -> Option<(Register, i32)> {
        let Compute { operator, to: Some(to), right: Imm(value), mode: Mode::Plain, .. } = computation else {
            return None;
        };
        let registers = self.sides.code.decoder.arch.registers();
        let known = self.scratch.constants[side].iter().find(|known| known.0 == to);
        match operator {
            // An interrupt relies on these at any time.
            _ if [Some(registers.stack), registers.global, registers.thread].contains(&Some(to)) => None,
            Operator::Move => Some((to, value)),
            Operator::Insert(16, 16) => Some((to, known?.1 & 0xffff | value << 16)),
            _ => None,
        }
    }

    /// Notes that one side has loaded a constant. The register is stale until the other loads the same.
    fn load_constant(&mut self, side: usize, loaded @ (register, _): (Register, i32)) {
        self.at.pending = self.at.pending.filter(|pending| pending.0 != register);
        self.scratch.constants[side].retain(|known| known.0 != register);
        self.scratch.constants[side].push(loaded);
        let differs = !self.scratch.constants.iter().all(|side| side.contains(&loaded));
        self.at.stale = self.at.stale & !(1 << register) | u32::from(differs) << register;
    }
}
