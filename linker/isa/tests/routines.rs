//! The compact memory routines are what their text says, and do their job for every small size, alignment and overlap.

use std::process::Command;

use firmld_isa::arm::unpacking;
use firmld_isa::execute::{Bus, Cpu, Step, Value};
use firmld_isa::instruction::{Instruction, Register};
use firmld_isa::routines::{Listing, Routine, Routines};
use firmld_isa::{Arch, Machine};

const ARM: Arch = Arch { machine: Machine::Arm, is_64: false };
const RV32: Arch = Arch { machine: Machine::RiscV, is_64: false };
const RV64: Arch = Arch { machine: Machine::RiscV, is_64: true };
/// The blocks lie on both sides of the address at which a signed comparison would go wrong.
const RAM: u64 = 0x7fff_ffe8;
const RETURN: u64 = 0x1000;

/// Memory that refuses an unaligned access, and one outside the two blocks.
struct Memory {
    bytes: Vec<u8>,
    readable: std::ops::Range<u64>,
    writable: std::ops::Range<u64>,
    byte_stores: u64,
}

fn checked(address: Option<u64>, size: u8, allowed: &std::ops::Range<u64>) -> std::ops::Range<usize> {
    let (start, size) = (address.expect("the address is known") - RAM, u64::from(size));
    assert!(start % size == 0 && allowed.contains(&start) && start + size <= allowed.end, "{size} bytes at {start}");
    start as usize..(start + size) as usize
}

impl Bus for Memory {
    fn load(&mut self, address: Option<u64>, size: u8, _: Option<Register>) -> Value {
        let bytes = &self.bytes[checked(address, size, &self.readable)];
        Value::known(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn store(&mut self, address: Option<u64>, size: u8, _: Option<Register>, value: Value) {
        let bytes = value.get().expect("the value is known").to_le_bytes();
        self.bytes[checked(address, size, &self.writable)].copy_from_slice(&bytes[..size.into()]);
        self.byte_stores += u64::from(size == 1);
    }
}

/// Calls a routine, and checks what it does to memory and registers.
fn call(arch: Arch, code: &[Option<Instruction>], (routine, start): (Routine, u64), [to, from, count]: [u64; 3]) {
    let (registers, context) = (arch.registers(), (arch.machine, routine, to, from, count));
    let mut expected: Vec<u8> = (0..64).map(|index| 0x81 + index).collect();
    let mut memory = Memory { bytes: expected.clone(), readable: 0..0, writable: to..to + count, byte_stores: 0 };
    // Only the low byte of the value counts.
    let (fill, block) = (0xfedc_ba00 | (from * 0x55) & 0xff, to as usize..(to + count) as usize);
    let arguments = match routine {
        Routine::Move | Routine::Copy => {
            expected.copy_within(from as usize..(from + count) as usize, to as usize);
            memory.readable = from..from + count;
            vec![RAM + to, RAM + from, count]
        }
        Routine::Clear => {
            expected[block].fill(0);
            vec![RAM + to, count]
        }
        Routine::Set | Routine::SetCountFirst => {
            expected[block].fill(fill as u8);
            if routine == Routine::Set { vec![RAM + to, fill, count] } else { vec![RAM + to, count, fill] }
        }
    };
    let (mut cpu, first) = (Cpu::new(arch, start), if arch == ARM { 0 } else { 10 });
    arguments.into_iter().zip(first..).for_each(|(value, register)| cpu.set(register, Value::known(value)));
    cpu.set(registers.link, Value::known(RETURN | u64::from(arch == ARM)));
    for steps in 0.. {
        if cpu.pc == RETURN {
            break;
        }
        let instruction = code[cpu.pc as usize / 2].as_ref().unwrap();
        // RV32E has 16 registers.
        let scratch = registers.caller_saved & !(1 << registers.link) & 0xffff;
        let counter = firmld_isa::instruction::mask(registers.program_counter);
        assert_eq!(instruction.writes & !(scratch | counter), 0, "{context:?}");
        let step = cpu.step(instruction, None, &mut memory);
        assert!(matches!(step, Step::Next | Step::Jumped) && steps < 300, "{context:?}: {step:?}");
    }
    assert_eq!(memory.bytes, expected, "{context:?}");
    assert_eq!(cpu.get(first).get(), Some(RAM + to), "{context:?}");
    if to % 4 == 0 && (memory.readable.is_empty() || from % 4 == 0) {
        assert_eq!(memory.byte_stores, count % 4, "{context:?}");
    }
}

fn routines_of(arch: Arch) -> Vec<Routine> {
    Routine::ALL.into_iter().filter(|routine| !routine.listing(arch.machine).is_empty()).collect()
}

/// Tries each routine of a layout on every size, and every pair of offsets, below a limit.
fn sweep(arch: Arch, Routines { bytes, places }: Routines, limit: u64) {
    let code: Vec<_> = (0..bytes.len()).step_by(2).map(|at| arch.decoder().decode(&bytes[at..])).collect();
    for (routine, place) in places {
        let sources = if matches!(routine, Routine::Move | Routine::Copy) { limit } else { 4 };
        for [to, from, count] in (0..limit * limit * sources).map(|n| [n % limit, n / limit / limit, n / limit % limit])
        {
            // Compilers call `memcpy` with equal addresses, when they assign a structure to itself.
            if routine != Routine::Copy || to == from || to.abs_diff(from) >= count {
                call(arch, &code, (routine, place.start), [to, from, count]);
            }
        }
    }
}

#[test]
fn every_small_block_is_right() {
    for arch in [ARM, RV32, RV64] {
        sweep(arch, arch.compact_routines(&routines_of(arch)), 27);
    }
}

#[test]
fn every_choice_of_routines_works_by_itself() {
    for arch in [ARM, RV32] {
        let all = routines_of(arch);
        for set in 1..1 << all.len() {
            let wanted: Vec<_> = (0..all.len()).filter(|bit| set >> bit & 1 != 0).map(|bit| all[bit]).collect();
            let routines = arch.compact_routines(&wanted);
            assert!(wanted.iter().all(|routine| routines.places.iter().any(|place| place.0 == *routine)));
            sweep(arch, routines, 6);
        }
    }
}

#[test]
fn the_encodings_are_those_of_the_text() {
    let targets: [(_, _, &[_]); 3] = [
        (ARM, ".syntax unified; .thumb", &["-march=armv6-m"]),
        (RV32, ".option norelax", &["-march=rv32ec", "-mabi=ilp32e"]),
        (RV64, ".option norelax", &["-march=rv64ic", "-mabi=lp64"]),
    ];
    for (arch, heading, flags) in targets {
        let routines = routines_of(arch);
        let text =
            routines.iter().map(|routine| format!("{}:\n{}", routine.name(), text_of(routine.listing(arch.machine))));
        let assembled = assemble(arch, flags, &format!("{heading}\n{}", String::from_iter(text)));
        assert_eq!(assembled, arch.compact_routines(&routines).bytes, "{flags:?}");
    }
    let (arch, heading, flags) = targets[0];
    for listing in [unpacking::COPY_LOOP, unpacking::DECODER] {
        assert_eq!(assemble(arch, flags, &format!("{heading}\n{}", text_of(listing))), unpacking::encode(listing));
    }
}

fn text_of(listing: Listing) -> String {
    listing.iter().map(|(_, line)| format!("{line}\n")).collect()
}

fn assemble(arch: Arch, flags: &[&str], text: &str) -> Vec<u8> {
    let (folder, triple) =
        (tempfile::tempdir().unwrap(), if arch == ARM { "arm-none-eabi" } else { "riscv64-unknown-elf" });
    std::fs::write(folder.path().join("a.s"), text).unwrap();
    let run = |tool: &str, arguments: &[&str]| {
        let status = Command::new(format!("{triple}-{tool}")).args(arguments).current_dir(&folder).status();
        assert!(status.expect("binutils should be installed: run scripts/setup").success());
    };
    run("as", &[flags, &["a.s", "-o", "a.o"]].concat());
    run("objcopy", &["-Obinary", "-j.text", "a.o", "a.bin"]);
    std::fs::read(folder.path().join("a.bin")).unwrap()
}
