//! Skips the rounds of a loop that only counts, fills or copies.
//!
//! Zeroing 512 KiB takes half a million instructions, which would cost more than the link. So three rounds of a loop
//! are recorded, and if the proof below holds, many more are carried out at once.
//!
//! A value is *data* if it was loaded from an address that changes from round to round. Data may only be stored. Every
//! other value that changes must come from adding, subtracting, moving or shifting left. One round is then an affine
//! map of the registers and of the memory at fixed addresses, and an affine map that has twice moved the state by the
//! same step will always do so. That holds for as long as the branches go the same way, and they do until one of the
//! compared values, or their sum or difference, reaches zero or changes its sign. That gives the number of rounds.
//!
//! The last of those rounds is left to the interpreter, so that the flags and the registers with data end up right.

use std::ops::Range;

use firmld_isa::Arch;
use firmld_isa::execute::{Cpu, Step, Value, members};
use firmld_isa::instruction::{Instruction, Mode, Operand, Operation, Operator, Shift};

use super::bus::{Access, System};
use super::memory::Filling;
use super::trace::Origin;

/// The signs of 32-bit numbers change at multiples of this. A 64-bit number's sign changes at some of the same places.
const HALF: u64 = 1 << 31;

/// An instruction in a recorded round.
pub(super) struct Executed {
    pub instruction: Instruction,
    pub step: Step,
    pub before: Cpu,
    /// Its part of the recorded accesses.
    pub accesses: Range<usize>,
}

/// An access in the last recorded round, with how much its address or its value changes in each round.
type Strided = (Access, i64);

/// What one round does.
struct Round {
    arch: Arch,
    /// How many more rounds are sure to take the same path.
    limit: u64,
    /// For each register that holds data, the load that it came from.
    data: [Option<Strided>; 32],
    /// The accesses at fixed addresses, with the stride of the value.
    cells: Vec<Strided>,
    /// The stores at moving addresses, with the stride of the address and the load of their data.
    stores: Vec<(Strided, Option<Strided>)>,
}

/// Carries out more rounds like the three in `steps`, if it can. Gives the range that they wrote.
pub(super) fn skip(
    cpu: &mut Cpu,
    system: &mut System,
    steps: &[Executed],
    accesses: &[Option<Access>],
) -> Option<Range<u64>> {
    let length = Some(steps.len() / 3).filter(|length| length * 3 == steps.len())?;
    let round = Round::prove(system.device.decoder.arch, steps, accesses)?;
    let mut strides = [0; 32];
    for register in (0..32).filter(|&register| round.data[register].is_none()) {
        let states = [&steps[length].before, &steps[2 * length].before, cpu];
        strides[register] = round.stride(states.map(|state| state.registers[register]))?;
    }
    let mut count = round.limit.checked_sub(1).filter(|&count| count != 0)?;
    let mut written = 0..0;
    if !round.stores.is_empty() {
        // Fewer rounds may do where the source is not all of one piece, or where the loop nears its own variables.
        let (range, filling, origin);
        (count, (range, filling, origin)) =
            std::iter::successors(Some(count), |count| (*count > 1).then_some(count / 2))
                .find_map(|count| Some((count, round.sweep(system, count)?)))?;
        if system.is_ram(range.start) || system.is_ram(range.end - 1) {
            system.memory.fill(range.clone(), filling);
        }
        system.context.pc = steps.iter().rfind(|step| round.is_sweeping(step, accesses))?.before.pc;
        written = system.note_write(range.start, range.end - range.start, origin, true).range.clone();
    }
    let advanced = |value: Value, stride: i64| {
        value.get().map_or(value, |now| Value::known(now.wrapping_add((stride as u64).wrapping_mul(count))))
    };
    for (register, stride) in (0..).zip(strides) {
        cpu.set(register, advanced(cpu.get(register), stride));
    }
    for &(cell, stride) in round.cells.iter().filter(|(cell, _)| cell.is_store) {
        if system.is_ram(cell.address) {
            system.memory.write(cell.address, cell.size, advanced(cell.value, stride));
        }
    }
    Some(written)
}

impl Round {
    fn prove(arch: Arch, steps: &[Executed], accesses: &[Option<Access>]) -> Option<Self> {
        let length = steps.len() / 3;
        let mut round = Self { arch, limit: HALF, data: [None; 32], cells: Vec::new(), stores: Vec::new() };
        // The registers that a round takes from the one before, those that it has written, and whether the flags
        // are sure to stay as they are.
        let (mut inherited, mut written, mut are_flags_steady) = (0, 0, true);
        for index in 0..length {
            let thrice = [0, 1, 2].map(|nth| &steps[nth * length + index]);
            let Executed { instruction, step, .. } = thrice[2];
            if thrice.iter().any(|other| (other.before.pc, other.step) != (thrice[2].before.pc, *step)) {
                return None;
            }
            let reads_flags =
                matches!(instruction.operation, Operation::Branch { compared: None, .. } | Operation::IfThen { .. });
            if reads_flags && !are_flags_steady {
                return None;
            }
            if *step == Step::Skipped {
                continue;
            }
            inherited |= instruction.reads & !written;
            written |= instruction.writes;
            are_flags_steady = round.follow(thrice, accesses)?.unwrap_or(are_flags_steady);
        }
        let inherits_data = members(inherited).any(|register| round.data[usize::from(register)].is_some());
        (are_flags_steady && !inherits_data).then_some(round)
    }

    /// Checks one instruction. If it sets the flags, the result says whether they stay the same in later rounds.
    fn follow(&mut self, thrice: [&Executed; 3], accesses: &[Option<Access>]) -> Option<Option<bool>> {
        let Executed { instruction, .. } = thrice[2];
        let stored = match instruction.operation {
            Operation::Store(data, address) => data.mask() & !(address.base.reads() | address.offset.reads()),
            _ => 0,
        };
        let mut changes = false;
        for register in members(instruction.reads) {
            match self.data[usize::from(register)] {
                Some(_) if stored >> register & 1 == 0 => return None,
                Some(_) => {}
                None => changes |= self.stride(thrice.map(|own| own.before.get(register)))? != 0,
            }
        }
        let data_before = self.data;
        members(instruction.writes).for_each(|register| self.data[usize::from(register)] = None);
        let operand = |operand| thrice.map(|own| own.before.operand(operand, own.before.pc));
        match instruction.operation {
            Operation::Load(..) | Operation::Store(..) => {
                for nth in 0..thrice[2].accesses.len() {
                    let [Some(first), Some(second), Some(last)] = thrice.map(|own| accesses[own.accesses.start + nth])
                    else {
                        return None;
                    };
                    self.access(
                        [first, second, last],
                        last.register.and_then(|register| data_before[usize::from(register)]),
                    )?;
                }
            }
            Operation::Compute { operator, left, right, mode, .. } => {
                let sets_flags = matches!(mode, Mode::Flags | Mode::FlagsOutsideIt);
                let is_sum = matches!(operator, Operator::Add | Operator::Subtract | Operator::ReverseSubtract);
                let is_scaling = match operator {
                    Operator::Move | Operator::ShiftAdd(_) => true,
                    Operator::Shift(Shift::Left) => mode != Mode::Word && matches!(right, Operand::Imm(_)),
                    _ => false,
                };
                let is_affine =
                    (is_sum || is_scaling) && !matches!(right, Operand::Shifted(_, kind, _) if kind != Shift::Left);
                let reads_flags =
                    matches!(operator, Operator::AddWithCarry | Operator::SubtractWithCarry | Operator::Select(..));
                if changes && !is_affine || reads_flags {
                    return None;
                }
                self.limit_by([operand(left), operand(right)])?;
                return Some(sets_flags.then_some(is_sum));
            }
            Operation::Branch { compared: Some(operands), .. } => self.limit_by(operands.map(operand))?,
            Operation::LoopEnd { counts: true, .. } => {
                self.limit_by([Operand::Reg(self.arch.registers().link), Operand::Imm(1)].map(operand))?;
            }
            Operation::Special { .. } | Operation::Atomic { .. } => return None,
            _ if changes => return None,
            _ => {}
        }
        Some(None)
    }

    fn access(&mut self, thrice: [Access; 3], data: Option<Strided>) -> Option<()> {
        let (access, stride) = (thrice[2], self.stride(thrice.map(|own| Value::known(own.address)))?);
        let change = self.stride(thrice.map(|own| own.value));
        match (stride, access.is_store) {
            (0, true) if data.is_some() => return None,
            // A narrow counter wraps round sooner than a register does.
            (0, _) => self.cells.push((access, change.filter(|&change| change == 0 || access.size >= 4)?)),
            (_, false) => self.data[usize::from(access.register?)] = Some((access, stride)),
            (_, true) if data.is_some() || change == Some(0) => self.stores.push(((access, stride), data)),
            (_, true) => return None,
        }
        Some(())
    }

    /// How much a value changes in each round, if it does so evenly.
    fn stride(&self, [first, second, third]: [Value; 3]) -> Option<i64> {
        if first == second && second == third {
            return Some(0);
        }
        let step = |from: Value, to: Value| Some(self.arch.signed(to.get()?.wrapping_sub(from.get()?)));
        step(first, second).filter(|&stride| Some(stride) == step(second, third))
    }

    /// Ends the skipped rounds before two operands, their sum or their difference reach zero or change their sign.
    fn limit_by(&mut self, [left, right]: [[Value; 3]; 2]) -> Option<()> {
        let (left_stride, right_stride) = (self.stride(left)?, self.stride(right)?);
        if left_stride == 0 && right_stride == 0 {
            return Some(());
        }
        for (of_left, of_right) in [(1, 0), (0, 1), (1, 1), (1, -1i64)] {
            let combine = |left: i64, right: i64| left.wrapping_mul(of_left).wrapping_add(right.wrapping_mul(of_right));
            let place = combine(left[2].get()? as i64, right[2].get()? as i64) as u64 % HALF;
            let stride = combine(left_stride, right_stride);
            let room = if place == 0 {
                0
            } else if stride > 0 {
                HALF - 1 - place
            } else {
                place - 1
            };
            self.limit = self.limit.min(room.checked_div(stride.unsigned_abs()).unwrap_or(HALF));
        }
        Some(())
    }

    fn is_sweeping(&self, step: &Executed, accesses: &[Option<Access>]) -> bool {
        let is_swept = |access: &Access| {
            access.is_store && self.stores.iter().any(|((store, _), _)| store.address == access.address)
        };
        accesses[step.accesses.clone()].iter().flatten().any(is_swept)
    }

    /// The range that so many rounds write and what they put there, if they leave no gap and have one source.
    fn sweep<'a>(&self, system: &System<'a>, count: u64) -> Option<(Range<u64>, Filling<'a>, Origin)> {
        let ((first, stride), source) = self.stores[0];
        let mut stores: Vec<_> = self.stores.iter().map(|((store, _), _)| store).collect();
        stores.sort_by_key(|store| store.address);
        let (low, step) = (stores[0].address, stride.unsigned_abs());
        let high = stores
            .iter()
            .try_fold(low, |end, store| (store.address == end).then(|| end.saturating_add(store.size.into())))?;
        if high - low != step || self.stores.iter().any(|((_, own), _)| *own != stride) {
            return None;
        }
        let size = step.checked_mul(count)?;
        let start = if stride > 0 { high } else { low.checked_sub(size)? };
        let range = start..start.checked_add(size).filter(|&end| end <= self.arch.last_address())?;
        let hits = |range: &Range<u64>, cell: &Access| {
            cell.address < range.end && range.start < cell.address.saturating_add(cell.size.into())
        };
        if self.cells.iter().any(|(cell, _)| hits(&range, cell)) {
            return None;
        }
        let Some((load, _)) = source else {
            return self.pattern(step).map(|(filling, origin)| (range, filling, origin));
        };
        let distance = load.address.wrapping_sub(first.address);
        let is_alike = |((store, _), load): &(Strided, Option<Strided>)| {
            load.is_some_and(|(load, own)| {
                (load.address.wrapping_sub(store.address), load.size, own) == (distance, store.size, stride)
            })
        };
        let from = range.start.wrapping_add(distance)..range.start.wrapping_add(distance).checked_add(size)?;
        let is_apart = distance == 0 || from.end <= range.start || range.end <= from.start;
        let is_steady = !self.cells.iter().any(|(cell, _)| cell.is_store && hits(&from, cell));
        let filling =
            system.memory.filling(&from).filter(|_| is_apart && is_steady && self.stores.iter().all(is_alike))?;
        Some((range, filling, Origin::Copied(distance)))
    }

    /// The word that the stores repeat, if they are of no data and agree on one.
    fn pattern<'a>(&self, step: u64) -> Option<(Filling<'a>, Origin)> {
        let period = if step.is_multiple_of(4) { 4 } else { 1 };
        let mut pattern = [None; 4];
        for ((store, _), source) in &self.stores {
            let bytes = store.value.get().filter(|_| source.is_none())?.to_le_bytes();
            for (index, &byte) in bytes[..store.size.into()].iter().enumerate() {
                if *pattern[(store.address as usize % 4 + index) % period].get_or_insert(byte) != byte {
                    return None;
                }
            }
        }
        let word = [0, 1, 2, 3].map(|index| pattern[index % period].unwrap_or(0));
        Some((Filling::Pattern(word), if word == [0; 4] { Origin::Zeros } else { Origin::Computed }))
    }
}
