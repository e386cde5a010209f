//! Compares two instructions that pass control to the next one, or to an address in a register.
//!
//! The values of relocations are worked out here from their definitions in AAELF32 and the RISC-V psABI, and compared
//! with what the decoder finds in the image.

use std::ops::Range;

use firmld_isa::Machine;
use firmld_isa::arm::EXECUTE_ONLY;
use firmld_isa::instruction::Operand::{Aligned, Imm, Reg, Relative, Rotated};
use firmld_isa::instruction::Operation::{Compute, Jump, Load, Store};
use firmld_isa::instruction::{Address, Data, Flow, Instruction, Mode, Operand, Operation, Operator, Register, Unit};
use firmld_isa::relaxation::{Addressing, Part};
use object::elf;

use super::machine_code::{MachineCode, Span, decode};
use super::originals::{Originals, claimed_address, offset_meant};
use super::source::Source;
use crate::model::reference::Reference;

/// RISC-V's `a0`, in which the sequence of a TLS descriptor leaves its result.
const A0: Register = 10;

/// An instruction of the original.
pub(super) struct Line<'a> {
    pub(super) offset: u32,
    pub(super) instruction: Instruction,
    pub(super) reference: Option<&'a Reference>,
}

/// A rewritten section beside the image.
#[derive(Clone, Copy)]
pub(super) struct Sides<'a> {
    pub(super) source: &'a Source<'a>,
    pub(super) originals: &'a Originals<'a>,
    pub(super) code: &'a MachineCode<'a>,
    pub(super) home: Span<'a>,
}

/// RISC-V's halves of addresses. They can be checked against each other only once the walk has seen them all.
#[derive(Default)]
pub(super) struct Halves {
    /// The value that the image gives each `auipc`, by its offset in the original.
    uppers: Vec<(u32, u64)>,
    /// What each `%pcrel_lo` needs that value to be.
    needed: Vec<(u32, u64)>,
    /// The offsets of the upper halves that the image lacks.
    dropped: Vec<u32>,
    /// The symbol, the addressing and the offset of each other lower half that still uses its upper half.
    dependent: Vec<(u32, Addressing, u32)>,
}

fn constant(to: Register, value: i32) -> Operation {
    Compute { operator: Operator::Move, to: Some(to), left: Imm(0), right: Imm(value), mode: Mode::Plain }
}

/// The part of a value that `lui` holds, given that the lower half is signed.
fn upper_part(value: u64) -> i32 {
    (value as i32).wrapping_add(0x800) & !0xfff
}

fn lower_part(value: u64) -> i32 {
    (value as i32) << 20 >> 20
}

/// The register that an instruction loads a whole word of a literal pool into.
fn literal_register(instruction: &Instruction) -> Option<Register> {
    match instruction.operation {
        Load(Data::One(to, 4, _), Address { base: Aligned(_), .. }) if instruction.flow == Flow::Next => to,
        _ => None,
    }
}

/// The number of bytes that a load reads.
pub(super) fn size_of(data: Data) -> Option<u32> {
    match data {
        Data::One(_, size, _) => Some(size.into()),
        Data::Pair(..) => Some(8),
        Data::Foreign(size) => size.map(u32::from),
        Data::List(_) => None,
    }
}

/// One spelling for the ways to put a constant in a register.
fn normalised(operation: Operation) -> Operation {
    match operation {
        Compute { operator: Operator::Move, to: Some(to), right: Rotated(value), mode: Mode::Plain, .. } => {
            constant(to, value)
        }
        _ => operation,
    }
}

impl Line<'_> {
    /// Whether it means the same at every address.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        let is_relative = |operand: Operand| matches!(operand, Relative(_) | Aligned(_));
        self.reference.is_none()
            && match self.instruction.operation {
                Compute { left, right, .. } => !is_relative(left) && !is_relative(right),
                Load(_, address) | Store(_, address) | Operation::Preload(address) => !is_relative(address.base),
                Operation::Unknown => false,
                _ => true,
            }
    }
}

impl Sides<'_> {
    pub(super) fn claim(&self, offset: u32) -> u64 {
        claimed_address(self.code.layout, self.source.id, offset.into())
    }

    pub(super) fn address_meant(&self, reference: &Reference) -> u64 {
        self.originals.address_meant(self.code.layout, reference) & self.code.decoder.arch.last_address()
    }

    fn thread_offset(&self, reference: &Reference) -> Option<u64> {
        if reference.target.is_missing() {
            return Some(0);
        }
        Some(self.address_meant(reference).wrapping_sub(self.code.layout.thread_block().ok()?.pointer))
    }

    /// The `auipc` relocation that a lower half names.
    fn upper_half(&self, lower: &Reference) -> Option<&Reference> {
        let offset =
            u32::try_from(lower.target.value).ok().filter(|_| lower.target.section() == Some(self.source.id))?;
        let there = self.source.references_from(offset).iter().take_while(|upper| upper.offset == offset);
        there.into_iter().find(|upper| firmld_isa::riscv::is_upper_half_for(upper.kind, lower.kind))
    }

    /// The offset in its own section that an instruction without a relocation loads from, or takes the address of.
    pub(super) fn own_target(&self, line: &Line) -> Option<u32> {
        u32::try_from(line.instruction.target(line.offset.into())?).ok().filter(|_| line.reference.is_none())
    }

    /// What a relocated word of data should hold, if that does not depend on its place.
    fn word_value(&self, reference: &Reference) -> Option<u32> {
        let value = match (self.code.decoder.arch.machine, reference.kind) {
            (Machine::Arm, elf::R_ARM_ABS32) | (Machine::RiscV, elf::R_RISCV_32) => self.address_meant(reference),
            (Machine::Arm, elf::R_ARM_TLS_LE32) => self.thread_offset(reference)?,
            (Machine::Arm, elf::R_ARM_GOT32 | elf::R_ARM_GOTOFF) => {
                self.address_meant(reference).wrapping_sub(self.code.layout.got_origin())
            }
            _ => return None,
        };
        Some(value as u32)
    }

    /// The word at an offset of the original, once it is relocated.
    fn original_word(&self, offset: u32) -> Option<u32> {
        let references = self.source.references_from(offset.saturating_sub(3));
        let overlapping = references.iter().take_while(|reference| reference.offset < offset + 4);
        let mut fields = overlapping.filter(|reference| self.code.decoder.arch.width_of(reference.kind) != Some(0));
        match (fields.next(), fields.next()) {
            (None, _) => Some(u32::from_le_bytes(*self.source.bytes.get(offset as usize..)?.first_chunk()?)),
            (Some(only), None) if only.offset == offset => self.word_value(only),
            _ => None,
        }
    }

    /// Whether the image has these bytes of the original's data at an address, as aligned as they were.
    pub(super) fn has_data(&self, range: Range<u32>, address: u64) -> bool {
        let in_data = self.source.data_at(range.start).is_some_and(|run| range.end <= run.end);
        let Some(found) = self.code.bytes(self.home, address).get(..range.len()).filter(|_| in_data) else {
            return false;
        };
        let mut expected = self.source.bytes[range.start as usize..range.end as usize].to_vec();
        let references = self.source.references_from(range.start.saturating_sub(3));
        for reference in references.iter().take_while(|reference| reference.offset < range.end) {
            let width = self.code.decoder.arch.width_of(reference.kind).unwrap_or(4) as u32;
            if width == 0 || reference.offset + width <= range.start {
                continue;
            }
            let field =
                reference.offset.checked_sub(range.start).and_then(|at| expected[at as usize..].first_chunk_mut());
            let (Some(field), Some(value)) = (field, self.word_value(reference)) else { return false };
            *field = value.to_le_bytes();
        }
        let align = self.code.layout.program.sections[self.source.id].align().min(4);
        found == expected && address % align == u64::from(range.start) % align
    }

    /// Whether the image has the data from an offset to the end of its run. Nothing says how much of it is read.
    pub(super) fn has_run(&self, offset: u32, address: u64) -> bool {
        self.source.data_at(offset).is_some_and(|run| self.has_data(offset..run.end, address))
    }

    /// Whether an instruction yields an address inside the section that is not a function's. A distance that is added
    /// to such an address may have changed.
    pub(super) fn yields_inner_address(&self, line: &Line) -> bool {
        let is_inner = |offset: u64| !self.source.starts_function(offset as u32 & !1);
        let leads_inside = |reference: &Reference| {
            let arch = self.code.decoder.arch;
            reference.target.section() == Some(self.source.id)
                && !arch.names_upper_half(reference.kind)
                && is_inner(offset_meant(arch, reference))
        };
        match (line.reference, self.own_target(line), line.instruction.operation) {
            (Some(reference), _, Compute { .. }) => leads_inside(reference),
            (None, Some(offset), Compute { .. }) => is_inner(offset.into()),
            (None, Some(offset), Load(..)) => self
                .source
                .references_from(offset)
                .first()
                .is_some_and(|word| word.offset == offset && leads_inside(word)),
            _ => false,
        }
    }

    /// What an instruction of the original computes, with its relocation applied and its literal read. Gives nothing
    /// for one that is no computation, or whose value depends on its place.
    pub(super) fn original_computation(&self, line: &Line) -> Option<Operation> {
        if let (Some(to), Some(offset)) = (literal_register(&line.instruction), self.own_target(line)) {
            self.source.data_at(offset).filter(|run| offset + 4 <= run.end)?;
            return Some(constant(to, self.original_word(offset)? as i32));
        }
        let Compute { operator, to, left, mode, .. } = line.instruction.operation else { return None };
        let Some(reference) = line.reference else {
            return line.is_plain().then(|| normalised(line.instruction.operation));
        };
        let address = self.address_meant(reference);
        let value = match (self.code.decoder.arch.machine, reference.kind) {
            (Machine::Arm, elf::R_ARM_THM_MOVW_ABS_NC) => address as i32 & 0xffff,
            (Machine::Arm, elf::R_ARM_THM_MOVT_ABS) => (address >> 16) as i32,
            // `R_ARM_THM_ALU_ABS_G0_NC` to `G3`
            (Machine::Arm, elf::RelocationType(number @ 132..=135)) => (address >> (8 * (number - 132))) as i32 & 0xff,
            (Machine::RiscV, elf::R_RISCV_HI20) => upper_part(address),
            (Machine::RiscV, elf::R_RISCV_TPREL_HI20) => upper_part(self.thread_offset(reference)?),
            (Machine::RiscV, elf::R_RISCV_TPREL_ADD) => return Some(line.instruction.operation),
            (Machine::RiscV, elf::R_RISCV_TLSDESC_ADD_LO12) => {
                return Some(constant(A0, upper_part(self.thread_offset(self.upper_half(reference)?)?)));
            }
            _ => return None,
        };
        Some(Compute { operator, to, left, right: Imm(value), mode })
    }

    /// The same for an instruction of the image.
    pub(super) fn final_computation(&self, instruction: &Instruction, address: u64) -> Option<Operation> {
        match (literal_register(instruction), instruction.operation) {
            (Some(to), _) => {
                let is_readable = !self.code.layout.program.sections[self.source.id].shape.has(EXECUTE_ONLY);
                let literal =
                    self.code.target(instruction, address).filter(|literal| literal % 4 == 0 && is_readable)?;
                Some(constant(to, i32::from_le_bytes(*self.code.bytes(self.home, literal).first_chunk()?)))
            }
            (None, Compute { .. }) => Some(normalised(instruction.operation)),
            _ => None,
        }
    }

    /// Whether an instruction at an address of the image does what a line of the original did.
    pub(super) fn agree(&self, line: &Line, new: &Instruction, address: u64, halves: &mut Halves) -> bool {
        let old = &line.instruction;
        if let Some(computation) = self.original_computation(line) {
            return self.final_computation(new, address) == Some(computation);
        }
        match (line.reference, self.code.decoder.arch.machine) {
            // An operation leaves out what other units do, and variants such as unprivileged loads.
            (None, _) if line.is_plain() => (old.bits, old.length) == (new.bits, new.length),
            (None, _) => self.agree_on_own_address(line, new, address).unwrap_or(false),
            (Some(reference), Machine::RiscV) => {
                self.agree_on_half(line, reference, new, address, halves).unwrap_or(false)
            }
            (Some(_), Machine::Arm) => false,
        }
    }

    /// Compares `adr`, and the loads of literals other than words.
    fn agree_on_own_address(&self, line: &Line, new: &Instruction, address: u64) -> Option<bool> {
        let (old, offset, target) = (&line.instruction, self.own_target(line)?, self.code.target(new, address)?);
        Some(match (old.operation, new.operation) {
            (Load(data, _), Load(new_data, _)) => {
                // All but the distance and its sign, since `Data` does not name a floating-point register.
                let same_register = old.unit == Unit::Core || (old.bits ^ new.bits) & 0xff00_ff7f == 0;
                data == new_data && same_register && self.has_data(offset..offset + size_of(data)?, target)
            }
            (
                Compute { operator: Operator::Move, to, right: Aligned(_), .. },
                Compute { operator: Operator::Move, to: new_to, right: Aligned(_), .. },
            ) => {
                let is_function = self.source.starts_function(offset & !1);
                let is_same = if is_function { target == self.claim(offset) } else { self.has_run(offset, target) };
                to == new_to
                    && (is_same || self.names_next_table(line, offset, target, address + u64::from(new.length)))
            }
            _ => false,
        })
    }

    /// LLVM may leave the `adr` of a table before the `TBB` that replaced its use. The walk compares the entries.
    fn names_next_table(&self, line: &Line, offset: u32, target: u64, next_address: u64) -> bool {
        let next = line.offset + u32::from(line.instruction.length);
        let is_table = |found: Option<Instruction>| found.is_some_and(|found| matches!(found.flow, Flow::Table(_)));
        (offset, target) == (next + 4, next_address + 4)
            && is_table(decode(self.code.decoder, &self.source.bytes[next as usize..]))
            && is_table(self.code.instruction(self.home, next_address))
    }

    /// Compares RISC-V's `auipc`, and the lower halves of addresses in each form that relaxation can give them.
    fn agree_on_half(
        &self,
        line: &Line,
        reference: &Reference,
        new: &Instruction,
        address: u64,
        halves: &mut Halves,
    ) -> Option<bool> {
        let (old, layout, arch) = (&line.instruction, self.code.layout, self.code.decoder.arch);
        if let Compute { to, right: Relative(_), .. } = old.operation {
            let Compute { operator: Operator::Move, to: new_to, right, .. } = new.operation else { return None };
            let value = right.constant(address).filter(|_| to == new_to && new.length == 4)?;
            let reaches = (-0x800..0x800).contains(&arch.signed(self.address_meant(reference).wrapping_sub(value)));
            halves.uppers.extend(reaches.then_some((line.offset, value & arch.last_address())));
            return Some(reaches);
        }
        if reference.kind == elf::R_RISCV_TLSDESC_CALL {
            let offset = self.thread_offset(self.upper_half(reference)?)?;
            let (left, right) = (if upper_part(offset) == 0 { Imm(0) } else { Reg(A0) }, Imm(lower_part(offset)));
            let expected = Compute { operator: Operator::Add, to: Some(A0), left, right, mode: Mode::Plain };
            return Some(new.operation == expected);
        }
        let Part::Lower(addressing) = arch.part_of(reference.kind)? else { return None };
        let split = |instruction: &Instruction| match instruction.operation {
            Compute { left, right: Imm(offset), .. } => Some((left, offset)),
            Load(_, Address { base, offset: Imm(offset), .. })
            | Store(_, Address { base, offset: Imm(offset), .. }) => Some((base, offset)),
            Jump { base, offset, .. } => Some((base, offset.into())),
            _ => None,
        };
        let ((old_base, _), (base, offset)) = (split(old)?, split(new)?);
        // The bits that are neither the base register nor the offset.
        let others = if matches!(old.operation, Store(..)) { 0x01f0_707f } else { 0x7fff };
        ((old.bits ^ new.bits) & others == 0).then_some(())?;
        let (value, pointer) = match addressing {
            Addressing::Absolute => (self.address_meant(reference), arch.registers().global),
            Addressing::Relative => {
                let upper = self.address_meant(self.upper_half(reference)?);
                (upper.wrapping_add_signed(reference.addend), arch.registers().global)
            }
            Addressing::ThreadLocal => (self.thread_offset(reference)?, arch.registers().thread),
        };
        let needed = value.wrapping_sub(offset as u64) & arch.last_address();
        Some(match (base, addressing) {
            (_, Addressing::Relative) if base == old_base => {
                halves.needed.push((reference.target.value as u32, needed));
                true
            }
            _ if base == old_base => {
                halves.dependent.push((reference.symbol, addressing, line.offset));
                offset == lower_part(value)
            }
            (_, Addressing::ThreadLocal) => Some(base) == pointer.map(Reg) && needed == 0,
            (Imm(0), _) => needed == 0,
            _ => Some(base) == pointer.map(Reg) && Some(needed) == layout.relaxations.global_pointer,
        })
    }

    /// Whether relaxation may have deleted a line. If so, `unmatched_half` checks that nothing misses it.
    pub(super) fn may_drop(&self, line: &Line, halves: &mut Halves) -> bool {
        let Some(reference) = line.reference else { return false };
        let (arch, layout) = (self.code.decoder.arch, self.code.layout);
        let is_near = |value: u64| (-0x800..0x800).contains(&arch.signed(value));
        let is_needless = match arch.part_of(reference.kind) {
            Some(Part::DescriptorStart | Part::DescriptorLoad) => return true,
            Some(Part::DescriptorAdd) => {
                return self.upper_half(reference).and_then(|start| self.thread_offset(start)).is_some_and(is_near);
            }
            Some(Part::Upper(Addressing::ThreadLocal)) => self.thread_offset(reference).is_some_and(is_near),
            Some(Part::Upper(_)) => {
                let address = self.address_meant(reference);
                is_near(address)
                    || layout.relaxations.global_pointer.is_some_and(|gp| is_near(address.wrapping_sub(gp)))
            }
            _ => false,
        };
        let may_drop = is_needless && reference.is_relaxable;
        halves.dropped.extend(may_drop.then_some(line.offset));
        may_drop
    }

    /// The offset of a half whose other half is missing or wrong. Leaves `halves` empty.
    pub(super) fn unmatched_half(&self, halves: &mut Halves) -> Option<u32> {
        let Halves { mut uppers, needed, dropped, dependent } = std::mem::take(halves);
        uppers.sort_unstable();
        uppers.dedup();
        let is_met = |&(offset, value): &(u32, u64)| {
            let there = &uppers[uppers.partition_point(|upper| upper.0 < offset)..];
            there.first() == Some(&(offset, value)) && there.get(1).is_none_or(|other| other.0 != offset)
        };
        let lost: foldhash::HashSet<_> = dropped
            .iter()
            .flat_map(|&offset| self.source.references_from(offset).iter().take_while(move |at| at.offset == offset))
            .map(|upper| (upper.symbol, self.code.decoder.arch.part_of(upper.kind).and_then(addressing_of)))
            .collect();
        let orphan = dependent.iter().find(|&&(symbol, addressing, _)| lost.contains(&(symbol, Some(addressing))));
        orphan.map(|lower| lower.2).or(needed.iter().find(|need| !is_met(need)).map(|need| need.0))
    }
}

fn addressing_of(part: Part) -> Option<Addressing> {
    if let Part::Upper(addressing) = part { Some(addressing) } else { None }
}
