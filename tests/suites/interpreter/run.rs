//! Runs one sequence in the interpreter.

use crate::cores::{Core, STACK};
use anyhow::{Result, bail, ensure};
use firmld_isa::execute::{Bus, Cpu, Step, Value};
use firmld_isa::instruction::{Decoder, Flow, Register};
use firmld_isa::{Arch, Machine};
use firmld_tests::image::Section;
use std::ops::Range;

/// What became of each instruction, and the core after it.
pub type Trace = Vec<(Step, Cpu)>;

pub struct Memory<'a> {
    pub core: Core,
    pub code: &'a Section,
    /// A value for each byte.
    pub state: Vec<Value>,
}

impl Bus for Memory<'_> {
    fn load(&mut self, address: Option<u64>, size: u8, _: Option<Register>) -> Value {
        let Some(address) = address else { return Value::UNKNOWN };
        let [least, most] = (address..address + u64::from(size)).rfold([0, 0], |[least, most], address| {
            let byte = match self.code.bytes.get(address.wrapping_sub(self.code.address) as usize) {
                Some(&byte) => Value::known(byte.into()),
                None => self.state[(address - self.core.state) as usize],
            };
            [least << 8 | byte.extremes()[0], most << 8 | byte.extremes()[1]]
        });
        Value::partly(least, least ^ most)
    }

    fn store(&mut self, address: Option<u64>, size: u8, _: Option<Register>, value: Value) {
        let Some(address) = address else { return self.state.fill(Value::UNKNOWN.truncated(8)) };
        let bytes = &mut self.state[(address - self.core.state) as usize..][..size.into()];
        for (index, byte) in bytes.iter_mut().enumerate() {
            *byte = value.rearranged(|bits| bits >> (8 * index)).truncated(8);
        }
    }
}

/// Whether two values could be the same number.
pub fn agree(one: Value, other: Value) -> bool {
    let ([least, most], [other_least, other_most]) = (one.extremes(), other.extremes());
    least & !other_most == 0 && other_least & !most == 0
}

/// Runs the code in a range, or gives nothing if it cannot tell where to go.
///
/// A `guide` is a run that knew more. It decides the unknown conditions, and each step must agree with it.
pub fn run(memory: &mut Memory, code: Range<u64>, guide: Option<&Trace>) -> Result<Option<Trace>> {
    let machine = if memory.core.arch.is_arm() { Machine::Arm } else { Machine::RiscV };
    let arch = Arch { machine, is_64: memory.core.word_size() == 8 };
    let (mut cpu, mut trace) = (Cpu::new(arch, code.start), Trace::new());
    cpu.set(arch.registers().stack, Value::known(memory.core.state + STACK));
    while cpu.pc != code.end {
        ensure!(code.contains(&cpu.pc) && trace.len() < 1000, "it runs away to {:#x}", cpu.pc);
        let bytes = &memory.code.bytes[(cpu.pc - memory.code.address) as usize..];
        let Some(instruction) = (Decoder { arch, has_push: true }).decode(bytes) else { bail!("the code ends") };
        let guide = guide.map(|guide| &guide[trace.len()]);
        let holds = |step| step == Step::Jumped || step == Step::Next && instruction.flow != Flow::Branch;
        let step = cpu.step(&instruction, guide.map(|(step, _)| holds(*step)), memory);
        match step {
            Step::Next | Step::Skipped | Step::Jumped => {}
            Step::Undecided | Step::Lost => return Ok(None),
            Step::LeftThumb(_) | Step::Trapped | Step::Unknown => bail!("{step:x?} at {instruction:x?}"),
        }
        if let Some((expected, other)) = guide {
            let is_alike = cpu.registers.iter().zip(other.registers).all(|(&own, other)| agree(own, other));
            ensure!(is_alike && (step, cpu.pc) == (*expected, other.pc), "the runs part at {instruction:x?}");
        }
        trace.push((step, cpu.clone()));
    }
    Ok(Some(trace))
}
