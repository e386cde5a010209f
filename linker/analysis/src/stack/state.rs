//! What is known of the registers at one instruction.

use super::code::Code;
use crate::effect::{Computation, Input};

/// The contents of a register.
#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    Unknown,
    Constant(u64),
    /// So many bytes below the stack pointer at entry.
    Stack(i64),
    /// An unknown distance from it.
    Dynamic,
    /// A constant plus an unknown index.
    Indexed(u64),
    /// A word read from there.
    Entry(u64),
    ReturnAddress,
}

/// The registers.
#[derive(Clone, Copy, PartialEq)]
pub struct State {
    pub registers: [Value; 32],
    /// The bytes on the stack since entry.
    pub depth: i64,
    /// The address that start-up code has put in the stack pointer, which is then at depth 0.
    pub top: Option<u64>,
}

impl State {
    pub fn at_entry(code: &Code) -> Self {
        let mut registers = [Value::Unknown; 32];
        registers[code.registers.link as usize] = Value::ReturnAddress;
        Self { registers, depth: 0, top: None }
    }

    pub fn value(&self, code: &Code, input: Input) -> Value {
        match input {
            Input::Register(register) if register == code.registers.stack => Value::Stack(self.depth),
            // Relaxation reaches constants, such as a jump table, through it.
            Input::Register(register) if Some(register) == code.registers.global => {
                code.global_pointer.map_or(self.registers[register as usize], Value::Constant)
            }
            Input::Register(register) => self.registers[register as usize],
            Input::Constant(value) => Value::Constant(code.wrap(value as u64)),
            Input::Any => Value::Unknown,
        }
    }

    /// Changes the registers in a mask.
    pub fn update(&mut self, mask: u32, change: impl Fn(Value) -> Value) {
        for (_, value) in self.registers.iter_mut().enumerate().filter(|(index, _)| mask >> index & 1 != 0) {
            *value = change(*value);
        }
    }

    /// What holds on both of two paths. The deeper stack wins.
    pub fn join(mut self, other: &Self) -> Self {
        let is_shifted = self.depth != other.depth;
        for (ours, &theirs) in self.registers.iter_mut().zip(&other.registers) {
            *ours = match (*ours, theirs) {
                (one, other) if one == other => one,
                (Value::Stack(one), Value::Stack(other)) if is_shifted => Value::Stack(one.max(other)),
                (Value::Stack(_) | Value::Dynamic, Value::Stack(_) | Value::Dynamic) => Value::Dynamic,
                _ => Value::Unknown,
            };
        }
        Self { depth: self.depth.max(other.depth), ..self }
    }

    pub fn compute(&self, code: &Code, computation: Computation, left: Input, right: Input) -> Value {
        use Computation::{Add, And, Load, SetTop, ShiftLeft, Sub};
        use Value::{Constant, Dynamic, Entry, Indexed, Stack};
        let constant = |value| Constant(code.wrap(value));
        // No frame is as large as 2 GiB.
        let signed = |value: u64| i64::from(value as i32);
        let is_offset = matches!(right, Input::Constant(_));
        match (computation, self.value(code, left), self.value(code, right)) {
            (Load, ..) => match self.compute(code, Add, left, right) {
                Constant(address) => {
                    // A literal pool is constant even if its function runs from RAM.
                    let is_literal = matches!(left, Input::Constant(_)) && code.arch.abi().has_literal_pools;
                    let is_fixed = is_literal || code.is_constant(address);
                    code.read(address, code.word).filter(|_| is_fixed).map_or(Value::Unknown, Constant)
                }
                Indexed(table) => Entry(table),
                _ => Value::Unknown,
            },
            (Add, value, Constant(0)) => value,
            (Add, Constant(a), Constant(b)) => constant(a.wrapping_add(b)),
            (Sub, Constant(a), Constant(b)) => constant(a.wrapping_sub(b)),
            (And, Constant(a), Constant(b)) => Constant(a & b),
            (ShiftLeft, Constant(a), Constant(b)) => constant(a << (b & 63)),
            (SetTop, Constant(a), Constant(b)) => Constant(a & 0xffff | b << 16),
            (Add, Stack(depth), Constant(b)) | (Add, Constant(b), Stack(depth)) => Stack(depth - signed(b)),
            (Sub, Stack(depth), Constant(b)) => Stack(depth + signed(b)),
            (And, Stack(depth), Constant(mask)) if signed(mask) < 0 => {
                let aligned_already = i64::from(code.registers.stack_alignment);
                Stack(depth + (-signed(mask) - aligned_already).max(0))
            }
            (_, Stack(_) | Dynamic, _) | (_, _, Stack(_) | Dynamic) => Dynamic,
            (Add, Indexed(table), Constant(b)) if is_offset => Indexed(code.wrap(table.wrapping_add(b))),
            (Add, Entry(a), Constant(b)) | (Add, Constant(b), Entry(a)) if a == b => Entry(a),
            (Add, Constant(table), _) | (Add, _, Constant(table)) if !is_offset => Indexed(table),
            _ => Value::Unknown,
        }
    }
}
