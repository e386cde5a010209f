//! What an instruction does to registers and control, in terms that both architectures share.

/// A register's number.
pub type Register = u32;

/// An input of an instruction.
#[derive(Clone, Copy)]
pub enum Operand {
    Reg(Register),
    Imm(i64),
    /// Something that is not followed, such as a shifted register.
    Any,
}

/// The operations that compute frame sizes and call targets.
#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Add,
    Sub,
    And,
    ShiftLeft,
    /// Replaces bits 16 to 31.
    SetTop,
    /// Reads a word at the sum of the operands.
    Load,
}

/// Where control goes. A register is read after the instruction's assignment.
#[derive(Clone, Copy, Default)]
pub enum Flow {
    #[default]
    Next,
    /// A no-op, which may be alignment that nothing reaches.
    Pad,
    /// A trap.
    Stop,
    Return,
    /// RISC-V's return from a trap handler.
    ReturnFromTrap,
    /// A conditional branch.
    Branch(u64),
    /// To an operand plus an offset.
    Jump(Operand, i64),
    /// The same, with the return address in a register.
    Call(Operand, i64, Register),
    /// Through a jump table, to somewhere in the same function.
    Table,
    /// Thumb's `IT`. From the lowest, a bit for each instruction that runs if the condition holds; then a 1.
    If(u8),
    /// A write to RISC-V's trap vector.
    SetTrap(Register),
}

/// A decoded instruction.
#[derive(Clone, Copy, Default)]
pub struct Instruction {
    pub size: u64,
    pub assignment: Option<(Register, Operation, Operand, Operand)>,
    /// A mask of the registers that it changes in some other way.
    pub clobbered: u32,
    /// A mask of those that it pops, any of which may be the return address.
    pub popped: u32,
    /// A base, and a mask of the registers that it loads from consecutive words there.
    pub loads_list: Option<(Register, u32)>,
    /// The base and offset of a RISC-V load, store or `addi`, which may complete an address.
    pub lower_half: Option<(Register, i64)>,
    pub flow: Flow,
    /// Whether it uses Arm's floating-point unit, which enlarges exception frames.
    pub floats: bool,
}

impl Instruction {
    pub fn assign(register: Register, operation: Operation, left: Operand, right: Operand) -> Self {
        Self { assignment: Some((register, operation, left, right)), ..Self::default() }
    }

    pub fn set(register: Register, value: Operand) -> Self {
        Self::assign(register, Operation::Add, value, Operand::Imm(0))
    }

    pub fn adjust(register: Register, amount: i64) -> Self {
        Self::assign(register, Operation::Add, Operand::Reg(register), Operand::Imm(amount))
    }

    pub fn clobber(mask: u32) -> Self {
        Self { clobbered: mask, ..Self::default() }
    }

    pub fn go(flow: Flow) -> Self {
        Self { flow, ..Self::default() }
    }

    pub fn then(self, flow: Flow) -> Self {
        Self { flow, ..self }
    }

    pub fn sized(self, size: u64) -> Self {
        Self { size, ..self }
    }
}

/// The `count` bits of `word` from `low` up.
pub fn bits(word: u32, low: u32, count: u32) -> u32 {
    word >> low & ((1 << count) - 1)
}

/// Gathers a signed immediate from fields `(low, count)`, the most significant first, and shifts it left.
pub fn signed(word: u32, fields: &[(u32, u32)], shift: u32) -> i64 {
    let (value, width) = fields
        .iter()
        .fold((0, 0), |(value, width), &(low, count)| (value << count | bits(word, low, count), width + count));
    i64::from(value) << (64 - width) >> (64 - width) << shift
}
