//! A rehearsal that skips the rounds of loops must end as plain stepping does.
//!
//! The loops are RV32 and Thumb code with random bounds, strides and conditions. Their ranges often overlap each other
//! or the loop's own counter, which is where skipping must hold back.

use fastrand::Rng;
use firmld_analysis::rehearsal::{Device, Ending, Rehearsal, Stored};
use firmld_isa::execute::{Bus, Cpu, Step, Value};
use firmld_isa::instruction::Register;
use firmld_isa::{Arch, Machine};

const SEEDS: u64 = 600;
/// Flash starts at 0, and has random bytes from `CONSTANTS` up to RAM.
const CONSTANTS: u32 = 0x400;
const RAM: u32 = 0x1000;
const END: u32 = 0x1c00;
const STACK: u32 = 0x1300;
const BUDGET: u64 = 20_000;

/// The registers of a loop. They are Arm's low ones, and RISC-V's from `a0` on.
const TO: u32 = 0;
const FROM: u32 = 1;
const LIMIT: u32 = 2;
const DATA: u32 = 3;
const COUNT: u32 = 4;
const SPARE: u32 = 5;

/// Encodes the few instructions that the loops need.
struct Assembler {
    machine: Machine,
    code: Vec<u8>,
}

impl Assembler {
    fn put(&mut self, thumb: &[u32], riscv: &[u32]) {
        match self.machine {
            Machine::Arm => self.code.extend(thumb.iter().flat_map(|&half| (half as u16).to_le_bytes())),
            Machine::RiscV => self.code.extend(riscv.iter().flat_map(|word| word.to_le_bytes())),
        }
    }

    /// `movw` and `movt`, or `lui` and `addi`.
    fn set(&mut self, to: u32, value: u32) {
        let wide =
            |opcode: u32, n: u32| [opcode | n >> 12 | (n >> 11 & 1) << 10, (n >> 8 & 7) << 12 | to << 8 | n & 0xff];
        let thumb = [wide(0xf240, value & 0xffff), wide(0xf2c0, value >> 16)].concat();
        let upper = value.wrapping_add(0x800) & !0xfff | (to + 10) << 7 | 0x37;
        self.put(&thumb, &[upper, value << 20 | (to + 10) << 15 | (to + 10) << 7 | 0x13]);
    }

    fn add(&mut self, to: u32, amount: i32) {
        let thumb = if amount < 0 { 0x3800 } else { 0x3000 } | to << 8 | amount.unsigned_abs();
        self.put(&[thumb], &[(amount as u32) << 20 | (to + 10) << 15 | (to + 10) << 7 | 0x13]);
    }

    fn xor(&mut self, to: u32, from: u32) {
        self.put(&[0x4040 | from << 3 | to], &[(from + 10) << 20 | (to + 10) << 15 | (to + 10) << 7 | 0x4033]);
    }

    /// A load or store of `1 << scale` bytes, at so many of those from a register, or else from the stack pointer.
    fn access(&mut self, is_load: bool, data: u32, base: Option<u32>, scale: u32, index: u32) {
        let thumb = match base {
            Some(base) => [0x7000, 0x8000, 0x6000][scale as usize] | index << 6 | base << 3 | data,
            None => 0x9000 | data << 8 | index,
        };
        let (offset, common) = (index << scale, base.map_or(2, |base| base + 10) << 15 | scale << 12);
        let riscv = if is_load { offset << 20 | (data + 10) << 7 | 3 } else { (data + 10) << 20 | offset << 7 | 0x23 };
        self.put(&[thumb | u32::from(is_load) << 11], &[common | riscv]);
    }

    /// Branches back while two registers are unequal (0), or one is below (1), less (2), not below (3) or not less (4).
    fn repeat(&mut self, head: usize, condition: usize, left: u32, right: u32) {
        let distance = head.wrapping_sub(self.code.len()) as u32;
        let thumb = [
            0x4280 | right << 3 | left,
            0xd000 | [1, 3, 11, 2, 10][condition] << 8 | distance.wrapping_sub(6) >> 1 & 0xff,
        ];
        let offset = 1 << 31 | (distance >> 5 & 0x3f) << 25 | (distance & 0x1e) << 7 | 1 << 7;
        self.put(&thumb, &[offset | (right + 10) << 20 | (left + 10) << 15 | [1, 6, 4, 7, 5][condition] << 12 | 0x63]);
    }

    fn random_loop(&mut self, rng: &mut Rng) {
        let (scale, accesses, rounds) = (rng.u32(..3), rng.u32(1..4), rng.i32(1..70));
        let sign = if rng.bool() { 1 } else { -1 };
        let stride = sign * ((accesses + u32::from(rng.u8(..10) == 0)) << scale) as i32;
        let to = rng.u32(RAM + 0x200..END - 0x400) & if rng.u8(..5) == 0 { !0 } else { !3 };
        let sources = [rng.u32(CONSTANTS + 0x400..RAM - 0x400), rng.u32(RAM..END), to + rng.u32(..40) - 20];
        let fillings = [0, 0x5555_5555, rng.u32(..)];
        // A count may cross zero, or the place where its sign changes.
        let count = [0, 1 << 31, 1000u32][rng.usize(..3)].wrapping_add_signed(rng.i32(-80..80));
        let (counter, start, step) = if rng.bool() { (TO, to, stride) } else { (COUNT, count, rng.i32(-3..4)) };
        let condition = if rng.u8(..3) == 0 { 0 } else { rng.usize(1..3) + if step < 0 { 2 } else { 0 } };
        let limit = start.wrapping_add_signed(step * rounds + if condition == 0 { 0 } else { rng.i32(-2..3) });
        let values = [to, sources[rng.usize(..3)], limit, fillings[rng.usize(..3)], count, rng.u32(..)];
        (0..).zip(values).for_each(|(register, value)| self.set(register, value));
        // Without optimisation, a compiler keeps the counter on the stack.
        let is_spilled = rng.u8(..4) == 0;
        self.access(false, counter, None, 2, 1);

        let (head, copies, oddity) = (self.code.len(), rng.bool(), rng.u8(..20));
        if is_spilled {
            self.access(true, counter, None, 2, 1);
        }
        for index in 0..accesses {
            if copies && oddity != 0 {
                self.access(true, DATA, Some(FROM), if oddity == 1 { rng.u32(..3) } else { scale }, index);
            }
            self.access(false, if oddity == 2 { COUNT } else { DATA }, Some(TO), scale, index);
        }
        match oddity {
            0 => self.access(true, DATA, Some(FROM), scale, 0),
            3 => self.xor(SPARE, DATA),
            4 => self.add(DATA, 1),
            5 => self.access(false, DATA, None, 2, 2),
            6 => self.xor(SPARE, TO),
            7 => self.access(true, SPARE, None, 2, 2),
            _ => {}
        }
        self.add(TO, stride);
        self.add(FROM, if oddity == 8 { -stride } else { stride });
        self.add(COUNT, if counter == COUNT { step } else { 1 });
        if is_spilled {
            self.access(false, counter, None, 2, 1);
        }
        self.repeat(head, condition, counter, LIMIT);
    }
}

/// A value for each byte from address 0 on.
struct PlainMemory {
    bytes: Vec<Value>,
    /// Whether a store has gone astray, or a load has left the memory.
    has_strayed: bool,
}

impl Bus for PlainMemory {
    fn load(&mut self, address: Option<u64>, size: u8, _: Option<Register>) -> Value {
        let bytes = address.and_then(|address| self.bytes.get(address as usize..)?.get(..size.into()));
        self.has_strayed |= bytes.is_none();
        let [least, most] =
            [0, 1].map(|side| bytes.unwrap_or_default().iter().rfold(0, |sum, byte| sum << 8 | byte.extremes()[side]));
        Value::partly(least, least ^ most)
    }

    fn store(&mut self, address: Option<u64>, size: u8, _: Option<Register>, value: Value) {
        let Some(address) = address.filter(|address| (RAM.into()..u64::from(END) - 8).contains(address)) else {
            return self.has_strayed = true;
        };
        for index in 0..usize::from(size) {
            self.bytes[address as usize + index] = value.rearranged(|bits| bits >> (8 * index)).truncated(8);
        }
    }
}

/// The final state and the number of instructions, unless the program runs wild.
fn step_plainly(mut cpu: Cpu, arch: Arch, flash: &[u8], goal: u64) -> Option<(Cpu, Vec<Value>, u64)> {
    let mut bytes: Vec<_> = flash.iter().map(|&byte| Value::known(byte.into())).collect();
    bytes.resize(END as usize, Value::UNKNOWN.truncated(8));
    let mut memory = PlainMemory { bytes, has_strayed: false };
    for instructions in 0..BUDGET {
        if cpu.pc == goal {
            return Some((cpu, memory.bytes, instructions));
        }
        let step = cpu.step(&arch.decoder().decode(&flash[cpu.pc as usize..])?, None, &mut memory);
        if memory.has_strayed || step == Step::Undecided {
            return None;
        }
    }
    None
}

#[test]
fn skipping_changes_nothing() {
    let (mut compared, mut shortened) = (0, 0);
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let arch = Arch { machine: if seed % 2 == 0 { Machine::Arm } else { Machine::RiscV }, is_64: false };
        let mut assembler = Assembler { machine: arch.machine, code: Vec::new() };
        (0..rng.u8(1..4)).for_each(|_| assembler.random_loop(rng));
        let (goal, mut flash) = (assembler.code.len() as u64, assembler.code);
        flash.resize_with(RAM as usize, || rng.u8(..));
        let device = Device {
            decoder: arch.decoder(),
            contents: vec![Stored { address: 0, bytes: &flash, is_flash: true, is_code: true }],
            ram: std::iter::once(RAM.into()..END.into()).collect(),
            copied_code: Vec::new(),
            needs_alignment: false,
            entry: 0,
            stack_pointer: Some(STACK.into()),
        };
        let mut rehearsal = Rehearsal::new(&device);
        let Some((cpu, bytes, instructions)) = step_plainly(rehearsal.cpu().clone(), arch, &flash, goal) else {
            continue;
        };
        assert_eq!(rehearsal.run(Some(goal), BUDGET), Ending::Arrived, "seed {seed}");
        assert_eq!(*rehearsal.cpu(), cpu, "seed {seed}");
        for address in RAM..END {
            assert_eq!(
                rehearsal.memory().read(address.into(), 1),
                bytes[address as usize],
                "seed {seed}, at {address:#x}"
            );
        }
        compared += 1;
        shortened += u64::from(rehearsal.instructions() < instructions);
    }
    assert!(
        compared > SEEDS / 2 && shortened > compared / 3,
        "{compared} were compared, and {shortened} skipped rounds"
    );
}
