//! What an instruction does, in terms that both instruction sets share.
//!
//! A decoder only finds the [`Operation`]. The registers that it reads and writes, and where control goes next, are
//! worked out from that here, once for all machines, so they cannot disagree with it.
//!
//! Two special registers never appear as inputs. RISC-V's `x0` is the constant 0, and a result that is written to it
//! goes to `None`. The program counter is an [`Operand::Relative`] or [`Operand::Aligned`], in which Arm's habit of
//! reading four bytes ahead is already allowed for. So an instruction decodes the same at every address.
//!
//! An operation has every operand that executing it needs, with two exceptions that say so: [`Operation::Opaque`] and
//! [`Operation::Unknown`]. Nothing needs to look at [`Instruction::bits`]. An interpreter must add what depends on the
//! core's state: whether an `IT` block governs the instruction, what a special register does, and the exceptions.

use crate::{Arch, Machine, arm, riscv};

/// The number of an integer register.
pub type Register = u8;

/// A decoded instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// Its bytes, as a little-endian number.
    pub bits: u32,
    /// Its size in bytes.
    pub length: u8,
    /// The part of the processor that executes it.
    pub unit: Unit,
    /// What it does.
    pub operation: Operation,
    /// A mask of the integer registers that it reads. An unknown instruction may read and write any.
    pub reads: u32,
    /// A mask of those that it writes.
    pub writes: u32,
    /// Where control goes next.
    pub flow: Flow,
}

/// A part of the processor. Of all but the core, only the effects on integer registers and memory are decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Unit {
    Core,
    Float,
    Vector,
    Coprocessor,
}

/// What an instruction does. A `distance` counts from the start of the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Operation {
    /// `to = left operator right`. An operator with one input takes `right`, and `left` is then 0.
    /// On Arm, a result that goes to the program counter is a jump.
    Compute { operator: Operator, to: Option<Register>, left: Operand, right: Operand, mode: Mode },
    /// `to = addend + factors[0] * factors[1]`, or `-`.
    MultiplyAdd { to: Register, factors: [Register; 2], addend: Register, subtracts: bool },
    /// A 64-bit product in two registers, the low half first. It may add the number that they held.
    MultiplyLong { to: [Register; 2], factors: [Register; 2], is_signed: bool, accumulates: bool },
    /// Two moves at once.
    MovePair { to: [Register; 2], from: [Register; 2] },
    /// Reads memory. On Arm, to load the program counter is to jump.
    Load(Data, Address),
    /// Writes memory.
    Store(Data, Address),
    /// A hint to fill a cache.
    Preload(Address),
    /// An exclusive, ordered or read-modify-write access of `size` bytes, which stores `value` if it stores at all.
    Atomic { kind: Atomic, to: Option<Register>, value: Operand, size: u8, address: Address },
    /// Jumps to `base + offset`, and leaves the return address in `link`.
    Jump { base: Operand, offset: i16, link: Option<Register>, is_non_secure: bool },
    /// Jumps if a condition holds of two operands, or else of the flags.
    Branch { condition: Condition, compared: Option<[Operand; 2]>, distance: i32 },
    /// Arm's `TBB` and `TBH`, whose tables have entries of `size` bytes.
    TableBranch { table: Operand, index: Register, size: u8 },
    /// Zcmt's jump through an entry of the table that the `jvt` register points to.
    TableJump { index: u8, link: Option<Register> },
    /// Zcmp's load of a [`Data::List`] that goes on to return, perhaps with 0 in `a0`.
    PopAndReturn { list: u32, address: Address, returns_zero: bool },
    /// Arm's `IT`. Bit `n` of `inverted` is set if instruction `n` of the `count` runs when the condition fails.
    IfThen { condition: Condition, count: u8, inverted: u8 },
    /// Arm's `DLS` and `WLS`: copies `count` to `lr`. With a distance, it skips the loop if the count is 0.
    LoopStart { count: Register, distance: Option<i32> },
    /// Arm's `LE`: jumps back, unless it `counts` down `lr` and that was the last round.
    LoopEnd { counts: bool, distance: i32 },
    /// Reads a CSR or an Arm special register into `to`, and then changes it by an operator and its right operand.
    Special { number: u16, to: Option<Register>, change: Option<(Operator, Operand)> },
    /// Something that has no operands in registers.
    System(System),
    /// A computation whose inputs and outputs are known, as masks, but whose result is not described.
    Opaque { reads: u32, writes: u32, sets_flags: bool },
    /// A reserved or unpredictable encoding, or one of an extension that is not decoded.
    Unknown,
}

/// An input of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// A register.
    Reg(Register),
    /// A constant, which is sign-extended to the width of a register.
    Imm(i32),
    /// The same, but a logical operation that sets Arm's flags copies its top bit to the carry flag.
    Rotated(i32),
    /// A register that is shifted by a constant.
    Shifted(Register, Shift, u8),
    /// The instruction's address plus a distance.
    Relative(i32),
    /// The instruction's address, rounded down to a multiple of four, plus a distance.
    Aligned(i32),
}

/// A computation. Shifts by a large amount and division by zero give what the machine's manual says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Operator {
    Move,
    Add,
    AddWithCarry,
    /// `(left << n) + right`
    ShiftAdd(u8),
    Subtract,
    SubtractWithCarry,
    /// `right - left`
    ReverseSubtract,
    And,
    AndNot,
    Or,
    OrNot,
    Xor,
    XorNot,
    Shift(Shift),
    Multiply,
    /// The upper half of the product, given whether each factor is signed.
    MultiplyHigh(bool, bool),
    Divide(Sign),
    Remainder(Sign),
    /// 1 if `left < right`, and otherwise 0.
    Less(Sign),
    Minimum(Sign),
    Maximum(Sign),
    /// `left` plus a field of `right`, given by its lowest bit and its width.
    Extract(Sign, u8, u8),
    /// `left`, with such a field replaced by the low bits of `right`.
    Insert(u8, u8),
    /// Clamps to so many bits.
    Saturate(Sign, u8),
    LeadingZeros,
    TrailingZeros,
    CountOnes,
    ReverseBits,
    ReverseBytes,
    /// Swaps the bytes of each halfword. The signed form then extends the lower halfword.
    ReverseHalves(Sign),
    /// `left` if the flags meet a condition, and otherwise `right`, first inverted and then incremented if asked.
    Select(Condition, bool, bool),
}

/// How an operator is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// To whole registers.
    Plain,
    /// The same, and it sets Arm's flags.
    Flags,
    /// The same, unless the instruction is in an `IT` block.
    FlagsOutsideIt,
    /// To the low 32 bits of RV64's registers. The result is sign-extended.
    Word,
    /// To whole registers, after `left` is zero-extended from 32 bits.
    UnsignedWord,
}

/// How a number is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Sign {
    Signed,
    Unsigned,
}

/// A shift or rotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Shift {
    Left,
    Right(Sign),
    RotateLeft,
    RotateRight,
    /// Arm's `RRX`.
    RotateThroughCarry,
}

/// A condition in Arm's numbering, where the lowest bit inverts it. RISC-V's comparisons are among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub u8);

/// The registers that a load or store transfers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    /// One, with the size in memory and how a load extends that. A store of `None` writes zeros.
    One(Option<Register>, u8, Sign),
    /// Two whole registers.
    Pair(Register, Register),
    /// A mask of whole registers. The lowest-numbered has the lowest address.
    List(u32),
    /// Registers of another unit, with the size in memory if the instruction alone decides it.
    Foreign(Option<u16>),
}

/// An access starts at `base + offset`. Afterwards `step` is added to the base register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Address {
    pub base: Operand,
    pub offset: Operand,
    pub step: i16,
}

/// A kind of [`Operation::Atomic`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    /// A load that reserves its address. Arm extends it with zeros, and RISC-V with its sign.
    LoadExclusive,
    /// A store that needs such a reservation. Its result is 0 if it succeeds.
    StoreExclusive,
    /// A load that later accesses wait for.
    LoadAcquire,
    /// A store that waits for earlier accesses.
    StoreRelease,
    /// Loads a number, and stores `number operator value`.
    Modify(Operator),
}

/// A kind of [`Operation::System`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    /// One of the no-ops that assemblers pad code with.
    Nop,
    /// `WFI`.
    WaitForInterrupt,
    /// Arm's `WFE`.
    WaitForEvent,
    /// Arm's `SEV`.
    SendEvent,
    /// Any other hint. A core may ignore it.
    Hint,
    /// A barrier or fence.
    Barrier,
    /// Arm's `CLREX`, which drops the reservation of an exclusive load.
    ClearExclusive,
    /// Arm's `CPS`: the new value of `PRIMASK` and of `FAULTMASK`, for each that it changes.
    Mask(Option<bool>, Option<bool>),
    /// Arm's `SG`.
    SecureGateway,
    /// `BKPT` with its number, or `ebreak` with 0. This is also how semihosting is called.
    Breakpoint(u8),
    /// `SVC` with its number, or `ecall` with 0.
    Call(u8),
    /// An instruction that is defined to be undefined.
    Trap,
    /// `mret` or `sret`, with the privilege level that it returns from: 3 or 1.
    ReturnFromTrap(u8),
}

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// To the next instruction.
    Next,
    /// The same, and it is a no-op, which may be padding that nothing reaches.
    Nop,
    /// The same, and so many instructions that follow are conditional.
    Predicate(u8),
    /// To a function at a fixed distance, and back.
    Call,
    /// To a function whose address is computed, and back.
    IndirectCall,
    /// To its target.
    Jump,
    /// To its target, or to the next instruction.
    Branch,
    /// Through the table of distances that follows it, whose entries have this size.
    Table(u8),
    /// To a computed address.
    IndirectJump,
    /// To the address in the link register, or to one that it pops.
    Return,
    /// To a trap handler, or out of one.
    Stop,
}

/// What decides between the meanings of an encoding.
#[derive(Clone, Copy, Debug)]
pub struct Decoder {
    /// The instruction set.
    pub arch: Arch,
    /// Whether RISC-V's Zcmp or Zcmt has taken over the encodings of `c.fsdsp`.
    pub has_push: bool,
}

impl Decoder {
    /// Decodes the instruction that `bytes` start with. Gives nothing only if they end before it does.
    #[inline(always)]
    pub fn decode(self, bytes: &[u8]) -> Option<Instruction> {
        match self.arch.machine {
            Machine::Arm => arm::decode::decode(bytes),
            Machine::RiscV => riscv::decode::decode(bytes, self.arch.is_64, self.has_push),
        }
    }
}

/// The parts that a machine's calling convention gives to its registers.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// The stack pointer.
    pub stack: Register,
    /// What the stack pointer is a multiple of, even within a function.
    pub stack_alignment: u8,
    /// The register in which a call leaves its return address.
    pub link: Register,
    /// The program counter, if instructions can name it.
    pub program_counter: Option<Register>,
    /// The global pointer.
    pub global: Option<Register>,
    /// The thread pointer.
    pub thread: Option<Register>,
    /// A mask of the registers that a call may change.
    pub caller_saved: u32,
    /// A mask of those in which a supervisor call or semihosting may leave results.
    pub results: u32,
    /// The special register that start-up code can set the stack pointer through.
    pub main_stack: Option<u16>,
    /// The special registers that hold the address of a trap handler.
    pub trap_vectors: &'static [u16],
}

impl Arch {
    /// Its decoder, for code that is not known to use Zcmp or Zcmt.
    pub fn decoder(self) -> Decoder {
        Decoder { arch: self, has_push: false }
    }

    /// Its decoder for code whose section of build attributes holds these bytes.
    pub fn decoder_for(self, attributes: &[u8]) -> Decoder {
        Decoder { arch: self, has_push: attributes.windows(5).any(|name| name == b"_zcmp" || name == b"_zcmt") }
    }

    /// The parts that its registers play.
    #[inline]
    pub fn registers(self) -> Registers {
        match self.machine {
            Machine::Arm => arm::decode::REGISTERS,
            Machine::RiscV => riscv::decode::REGISTERS,
        }
    }
}

impl Instruction {
    /// Works out the effects and the flow of an operation.
    #[inline(always)]
    pub(crate) fn new(bits: u32, length: u8, unit: Unit, operation: Operation, registers: Registers) -> Self {
        let (reads, writes) = operation.effects(registers.link);
        let link = Operand::Reg(registers.link);
        let flow = match operation {
            Operation::Jump { base: Operand::Relative(_), link: None, .. } => Flow::Jump,
            Operation::Jump { base: Operand::Relative(_), .. } => Flow::Call,
            Operation::Jump { link: Some(_), .. } | Operation::TableJump { link: Some(_), .. } => Flow::IndirectCall,
            Operation::Jump { base, .. } if base == link => Flow::Return,
            Operation::TableBranch { table: Operand::Relative(_), size, .. } => Flow::Table(size),
            Operation::Jump { .. } | Operation::TableJump { .. } | Operation::TableBranch { .. } => Flow::IndirectJump,
            Operation::Branch { .. } | Operation::LoopEnd { .. } => Flow::Branch,
            Operation::LoopStart { distance: Some(_), .. } => Flow::Branch,
            Operation::PopAndReturn { .. } => Flow::Return,
            Operation::IfThen { count, .. } => Flow::Predicate(count),
            Operation::System(System::Nop) => Flow::Nop,
            Operation::System(System::Trap | System::ReturnFromTrap(_)) | Operation::Unknown => Flow::Stop,
            _ if writes & mask(registers.program_counter) == 0 => Flow::Next,
            Operation::Compute { operator: Operator::Move, right, .. } if right == link => Flow::Return,
            Operation::Load(_, address) if address.moves(registers.stack) => Flow::Return,
            _ => Flow::IndirectJump,
        };
        Self { bits, length, unit, operation, reads, writes, flow }
    }

    /// The address that it jumps to, accesses or computes relative to its own, given that.
    #[inline]
    pub fn target(&self, address: u64) -> Option<u64> {
        let operand = match self.operation {
            Operation::Branch { distance, .. } | Operation::LoopEnd { distance, .. } => Operand::Relative(distance),
            Operation::LoopStart { distance, .. } => Operand::Relative(distance?),
            Operation::Jump { base, .. } | Operation::TableBranch { table: base, .. } => base,
            Operation::Load(_, address) | Operation::Preload(address) => address.base,
            Operation::Compute { right, .. } => right,
            _ => return None,
        };
        operand.constant(address).filter(|_| matches!(operand, Operand::Relative(_) | Operand::Aligned(_)))
    }

    /// Whether what it does depends on where it lies, apart from the return address of a call.
    pub fn uses_its_address(&self) -> bool {
        self.target(0).is_some() || matches!(self.operation, Operation::Compute { left: Operand::Relative(_), .. })
    }
}

impl Operation {
    /// Masks of the registers that it reads and writes.
    #[inline(always)]
    fn effects(self, link: Register) -> (u32, u32) {
        let both = |[one, other]: [Register; 2]| 1 << one | 1 << other;
        match self {
            Self::Compute { to, left, right, .. } => (left.reads() | right.reads(), mask(to)),
            Self::MultiplyAdd { to, factors, addend, .. } => (both(factors) | 1 << addend, 1 << to),
            Self::MultiplyLong { to, factors, accumulates: true, .. } => (both(factors) | both(to), both(to)),
            Self::MultiplyLong { to, factors: from, .. } | Self::MovePair { to, from } => (both(from), both(to)),
            Self::Load(data, address) => (address.reads(), address.writes() | data.mask()),
            Self::Store(data, address) => (address.reads() | data.mask(), address.writes()),
            Self::Preload(address) => (address.reads(), 0),
            Self::Atomic { to, value, address, .. } => (address.reads() | value.reads(), mask(to)),
            Self::Jump { base, link, .. } => (base.reads(), mask(link)),
            Self::Branch { compared: Some([left, right]), .. } => (left.reads() | right.reads(), 0),
            Self::TableBranch { table, index, .. } => (table.reads() | 1 << index, 0),
            Self::TableJump { link, .. } => (0, mask(link)),
            Self::PopAndReturn { list, address, returns_zero } => {
                (address.reads(), address.writes() | list | u32::from(returns_zero) << riscv::decode::A0)
            }
            Self::LoopStart { count, .. } => (1 << count, 1 << link),
            Self::LoopEnd { counts, .. } => (u32::from(counts) << link, u32::from(counts) << link),
            Self::Special { to, change, .. } => (change.map_or(0, |(_, value)| value.reads()), mask(to)),
            Self::Branch { .. } | Self::IfThen { .. } | Self::System(_) => (0, 0),
            Self::Opaque { reads, writes, .. } => (reads, writes),
            Self::Unknown => (!0, !0),
        }
    }

    /// An [`Operation::Opaque`] that keeps the flags.
    pub(crate) fn opaque(reads: u32, writes: u32) -> Self {
        Self::Opaque { reads, writes, sets_flags: false }
    }

    pub(crate) fn access(is_load: bool, data: Data, address: Address) -> Self {
        if is_load { Self::Load(data, address) } else { Self::Store(data, address) }
    }
}

impl Operand {
    /// Its value in an instruction at an address, unless that depends on a register. It may need wrapping to 32 bits.
    #[inline]
    pub fn constant(self, address: u64) -> Option<u64> {
        match self {
            Self::Imm(value) | Self::Rotated(value) => Some(value as u64),
            Self::Relative(distance) => Some(address.wrapping_add(distance as u64)),
            Self::Aligned(distance) => Some((address & !3).wrapping_add(distance as u64)),
            Self::Reg(_) | Self::Shifted(..) => None,
        }
    }

    /// A mask of the register that it reads.
    #[inline]
    pub fn reads(self) -> u32 {
        if let Self::Reg(register) | Self::Shifted(register, ..) = self { 1 << register } else { 0 }
    }
}

impl Data {
    /// A mask of its integer registers.
    #[inline]
    pub fn mask(self) -> u32 {
        match self {
            Self::One(register, ..) => mask(register),
            Self::Pair(first, second) => 1 << first | 1 << second,
            Self::List(list) => list,
            Self::Foreign(_) => 0,
        }
    }
}

impl Address {
    pub(crate) fn at(base: Operand, offset: i32) -> Self {
        Self::stepping(base, offset, 0)
    }

    pub(crate) fn stepping(base: Operand, offset: i32, step: i32) -> Self {
        Self { base, offset: Operand::Imm(offset), step: step as i16 }
    }

    /// Whether it has this base register, and changes it.
    #[inline]
    pub fn moves(self, register: Register) -> bool {
        self.writes() == 1 << register
    }

    #[inline]
    fn reads(self) -> u32 {
        self.base.reads() | self.offset.reads()
    }

    #[inline]
    fn writes(self) -> u32 {
        if self.step == 0 { 0 } else { self.base.reads() }
    }
}

/// The mask of a register, or of none.
#[inline]
pub fn mask(register: Option<Register>) -> u32 {
    register.map_or(0, |register| 1 << register)
}

/// The `count` bits of an instruction from bit `low` up, where those are no more than eight.
#[inline]
pub(crate) fn field(code: u32, low: u32, count: u32) -> u8 {
    (code >> low & ((1 << count) - 1)) as u8
}
