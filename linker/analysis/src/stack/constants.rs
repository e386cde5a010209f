//! Finds the constants that one function passes to others, by running it on unknown inputs.
//!
//! Both sides of an unknown condition are taken. A loop with known bounds is run round by round, so a loop over a
//! constant table shows every row. Once a jump's target has been reached in many states, they are merged, and what
//! differs between them becomes unknown; that ends every loop. A callee is run only if it returns soon and decides on
//! nothing unknown. Any other may change the registers that it need not save, and the caller's frame.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use firmld_isa::Machine;
use firmld_isa::execute::{Bus, Cpu, Step, Value};
use firmld_isa::instruction::{Decoder, Flow, Instruction, Operation, Register};
use object::{Object, ObjectSection};

use super::code::Code;

/// Where the frame is taken to lie. No image has anything here, in Arm's space for external devices.
const FRAME: Range<u64> = 0xdf00_0000..0xdfff_f000;
/// A Cortex-M's system control space, whose registers keep what is written to them.
const SYSTEM_CONTROL: Range<u64> = 0xe000_e000..0xe000_f000;
const STATES_BEFORE_MERGING: usize = 64;
const LONGEST_CALLEE: usize = 2_000;
const MOST_INSTRUCTIONS: usize = 400_000;

/// The registers, and the known bytes of the frame and the system control space.
#[derive(Clone, PartialEq)]
pub struct Known {
    pub cpu: Cpu,
    pub bytes: BTreeMap<u64, u8>,
}

struct Memory<'a> {
    code: &'a Code<'a>,
    bytes: &'a mut BTreeMap<u64, u8>,
}

impl Bus for Memory<'_> {
    fn load(&mut self, address: Option<u64>, size: u8, _: Option<Register>) -> Value {
        address.map_or(Value::UNKNOWN, |address| read(self.code, self.bytes, address, size.into()))
    }

    fn store(&mut self, address: Option<u64>, size: u8, _: Option<Register>, value: Value) {
        let Some(address) = address else { return forget_frame(self.bytes) };
        for offset in 0..u64::from(size) {
            let (place, byte) = (address.wrapping_add(offset), value.rearranged(|bits| bits >> (8 * offset)));
            match byte.truncated(8).get().filter(|_| FRAME.contains(&place) || SYSTEM_CONTROL.contains(&place)) {
                Some(byte) => self.bytes.insert(place, byte as u8),
                None => self.bytes.remove(&place),
            };
        }
    }
}

fn forget_frame(bytes: &mut BTreeMap<u64, u8>) {
    bytes.retain(|address, _| !FRAME.contains(address));
}

fn read(code: &Code, bytes: &BTreeMap<u64, u8>, address: u64, size: u64) -> Value {
    // A literal pool is constant even if its function runs from RAM.
    if code.is_constant(address) || code.function_at(address).is_some() {
        return code.read(address, size).into();
    }
    let (mut bits, mut unknown) = (0, 0);
    for offset in 0..size {
        match bytes.get(&address.wrapping_add(offset)) {
            Some(&byte) => bits |= u64::from(byte) << (8 * offset),
            None => unknown |= 0xff << (8 * offset),
        }
    }
    Value::partly(bits, unknown)
}

/// Runs functions of one image.
pub struct Runner<'a> {
    code: &'a Code<'a>,
    decoder: Decoder,
}

impl<'a> Runner<'a> {
    pub fn new(code: &'a Code<'a>) -> Self {
        let attributes = code.file.section_by_name(".riscv.attributes").and_then(|section| section.data().ok());
        Self { code, decoder: code.arch.decoder_for(attributes.unwrap_or_default()) }
    }

    /// The word at an address.
    pub fn word(&self, known: &Known, address: u64) -> Value {
        read(self.code, &known.bytes, address, self.code.word)
    }

    /// An argument of a function that is being entered, where no earlier one is larger than a word.
    pub fn argument(&self, known: &Known, index: u64) -> Value {
        let (first, in_registers) = match self.code.arch.machine {
            Machine::Arm => (0, 4),
            Machine::RiscV => (10, 8),
        };
        match (index.checked_sub(in_registers), known.cpu.stack_pointer().get()) {
            (None, _) => known.cpu.get(first + index as Register),
            (Some(slot), Some(stack)) => self.word(known, stack.wrapping_add(slot * self.code.word)),
            (Some(_), None) => Value::UNKNOWN,
        }
    }

    fn instruction(&self, address: u64) -> Option<Instruction> {
        let section = self.code.section_at(address)?;
        self.decoder.decode(section.bytes.get((address - section.range.start) as usize..)?)
    }

    fn step(&self, known: &mut Known, instruction: &Instruction, assumed: Option<bool>) -> Step {
        known.cpu.step(instruction, assumed, &mut Memory { code: self.code, bytes: &mut known.bytes })
    }

    fn start(&self, address: u64) -> Known {
        let mut cpu = Cpu::new(self.code.arch, address);
        cpu.set(self.code.registers.stack, Value::known(FRAME.end - 0x1000));
        Known { cpu, bytes: BTreeMap::new() }
    }

    /// Whether a function jumps to one of the targets. One pass in order of address shows long calls too.
    pub fn leads_to(&self, function: &Range<u64>, is_target: impl Fn(u64) -> bool) -> bool {
        let mut known = self.start(function.start);
        self.code.instructions(function.clone()).any(|(address, _)| {
            known.cpu.pc = address;
            let step = self.instruction(address).map(|instruction| self.step(&mut known, &instruction, Some(true)));
            step == Some(Step::Jumped) && is_target(known.cpu.pc)
        })
    }

    /// Shows `visit` each state in which control leaves the function, and says whether every path was followed.
    /// `visit` returns true for a callee that it knows to leave the frame alone.
    pub fn explore(&self, function: &Range<u64>, mut visit: impl FnMut(&Known) -> bool) -> bool {
        let mut reached: HashMap<u64, Vec<Known>> = HashMap::new();
        let (mut open, mut is_whole) = (vec![(self.start(function.start), None)], true);
        for _ in 0..MOST_INSTRUCTIONS {
            let Some((mut known, assumed)) = open.pop() else { return is_whole };
            let address = known.cpu.pc;
            // What follows a call that never returns may be data, or the next function.
            let is_code = function.contains(&address) && self.code.decode(address).is_some();
            let Some(instruction) = self.instruction(address).filter(|_| is_code) else { continue };
            let next = address + u64::from(instruction.length);
            let is_call = matches!(instruction.operation, Operation::Jump { link: Some(_), .. });
            match self.step(&mut known, &instruction, assumed) {
                Step::Next | Step::Skipped => open.push((known, None)),
                Step::Undecided => open.extend([(known.clone(), Some(false)), (known, Some(true))]),
                Step::Jumped if function.contains(&known.cpu.pc) && !(is_call && known.cpu.pc == function.start) => {
                    let earlier = reached.entry(known.cpu.pc).or_default();
                    open.extend(self.admit(earlier, known).map(|known| (known, None)));
                }
                Step::Jumped if is_call => {
                    let keeps_frame = visit(&known);
                    let returned = if keeps_frame { None } else { self.run_callee(known.clone(), next) };
                    open.push((returned.unwrap_or_else(|| self.skip_callee(known, next, keeps_frame)), None));
                }
                Step::Jumped => _ = visit(&known),
                Step::Lost if is_call => open.push((self.skip_callee(known, next, false), None)),
                Step::Trapped => open.push((self.skip_callee(known, next, false), None)),
                Step::Lost if instruction.flow == Flow::Return => {}
                Step::Lost | Step::LeftThumb(_) | Step::Unknown => is_whole = false,
            }
        }
        false
    }

    /// The state in which to go on from a jump's target, unless an earlier one covers it.
    fn admit(&self, earlier: &mut Vec<Known>, mut known: Known) -> Option<Known> {
        if let Some(last) = earlier.last().filter(|_| earlier.len() >= STATES_BEFORE_MERGING) {
            let mut cpu = Cpu::new(self.code.arch, known.cpu.pc);
            for register in (0..32).filter(|&register| known.cpu.get(register) == last.cpu.get(register)) {
                cpu.set(register, last.cpu.get(register));
            }
            known.cpu = cpu;
            known.bytes.retain(|address, byte| last.bytes.get(address) == Some(byte));
        }
        let is_new = !earlier.contains(&known);
        earlier.extend(is_new.then(|| known.clone()));
        is_new.then_some(known)
    }

    fn run_callee(&self, mut known: Known, return_address: u64) -> Option<Known> {
        for _ in 0..LONGEST_CALLEE {
            let instruction = self.instruction(known.cpu.pc)?;
            match self.step(&mut known, &instruction, None) {
                Step::Jumped if known.cpu.pc == return_address => return Some(known),
                Step::Next | Step::Skipped | Step::Jumped => {}
                _ => break,
            }
        }
        None
    }

    fn skip_callee(&self, mut known: Known, return_address: u64, keeps_frame: bool) -> Known {
        let registers = known.cpu.registers;
        known.cpu = Cpu::new(self.code.arch, return_address);
        known.cpu.registers = registers;
        known.cpu.forget(self.code.registers.caller_saved);
        if !keeps_frame {
            forget_frame(&mut known.bytes);
        }
        known
    }
}
