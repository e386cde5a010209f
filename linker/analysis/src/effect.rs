//! Reduces a decoded instruction to what stack depth and an ELF's references need.
//!
//! Both follow constants and pointers into the frame through the registers, but only through the few computations with
//! which compilers size a frame or build an address. Any other result is taken to be unknown.

use firmld_isa::Machine;
use firmld_isa::instruction::Operand::{Aligned, Imm, Reg};
use firmld_isa::instruction::Operation::*;
use firmld_isa::instruction::{
    Address, Data, Decoder, Flow, Instruction, Mode, Operand, Operator, Register, Shift, Sign, System, Unit,
};

use self::Input::{Any, Constant};

/// An input of a computation, with any distance from the program counter resolved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Register(Register),
    Constant(i64),
    /// Something that is not followed, such as a shifted register.
    Any,
}

/// The computations that are followed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Computation {
    Add,
    Sub,
    And,
    ShiftLeft,
    /// Replaces bits 16 to 31.
    SetTop,
    /// Reads a word at the sum of the inputs.
    Load,
}

/// Where control goes. A register is read after the instruction's assignment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Control {
    #[default]
    Next,
    /// A no-op, which may be alignment that nothing reaches.
    Pad,
    /// To the next instruction, after one that is not understood and may have changed any register.
    Unknown,
    /// A trap.
    Stop,
    Return,
    /// RISC-V's return from a trap handler.
    ReturnFromTrap,
    /// A conditional branch.
    Branch(u64),
    /// To an input plus an offset.
    Jump(Input, i64),
    /// The same, with the return address in a register.
    Call(Input, i64, Register),
    /// Through a jump table, to somewhere in the same function.
    Table,
    /// Thumb's `IT`. From the lowest, a bit for each instruction that runs if the condition holds; then a 1.
    If(u8),
    /// A write to RISC-V's trap vector.
    SetTrap(Register),
}

/// What an instruction, or an idiom of two, does to the registers and to control.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Effect {
    pub size: u64,
    pub assignment: Option<(Register, Computation, Input, Input)>,
    /// A mask of the registers that it changes in some other way.
    pub clobbered: u32,
    /// A mask of those that it pops, any of which may be the return address.
    pub popped: u32,
    /// A base, and a mask of the registers that it loads from consecutive words there.
    pub loads_list: Option<(Register, u32)>,
    /// The base and offset of a RISC-V load, store or `addi`, which may complete an address.
    pub lower_half: Option<(Register, i64)>,
    pub control: Control,
    /// Whether it uses Arm's floating-point unit or vector extension, which enlarge exception frames.
    pub floats: bool,
}

impl Effect {
    /// The effect of the instruction that `bytes` start with, unless they end before it does.
    pub fn of(decoder: Decoder, address: u64, bytes: &[u8]) -> Option<Self> {
        Some(Self::of_decoded(decoder, address, decoder.decode(bytes)?, bytes))
    }

    /// The same, given that instruction.
    pub fn of_decoded(decoder: Decoder, address: u64, instruction: Instruction, bytes: &[u8]) -> Self {
        let (placed, size) = (Placed { decoder, address, instruction }, instruction.length.into());
        let effect = Self { size, ..placed.effect() };
        match decoder.arch.machine {
            Machine::Arm if size == 2 => placed.narrow_thumb(effect, &bytes[2..]),
            Machine::Arm => Self { floats: matches!(instruction.unit, Unit::Float | Unit::Vector), ..effect },
            Machine::RiscV if size == 4 => Self { lower_half: placed.lower_half(), ..effect },
            Machine::RiscV => effect,
        }
    }

    fn assign(register: Register, computation: Computation, left: Input, right: Input) -> Self {
        Self { assignment: Some((register, computation, left, right)), ..Self::default() }
    }

    fn adjust(register: Register, amount: i64) -> Self {
        Self::assign(register, Computation::Add, Input::Register(register), Constant(amount))
    }

    fn clobber(mask: u32) -> Self {
        Self { clobbered: mask, ..Self::default() }
    }

    fn go(control: Control) -> Self {
        Self { control, ..Self::default() }
    }
}

/// An instruction in its place.
struct Placed {
    decoder: Decoder,
    address: u64,
    instruction: Instruction,
}

impl Placed {
    fn input(&self, operand: Operand) -> Input {
        match operand {
            Reg(register) => Input::Register(register),
            _ => operand.constant(self.address).map_or(Any, |value| Constant(value as i64)),
        }
    }

    fn effect(&self) -> Effect {
        let (Instruction { operation, writes, flow, .. }, registers) =
            (self.instruction, self.decoder.arch.registers());
        Effect::go(match (operation, flow) {
            (Unknown, _) => Control::Unknown,
            (_, Flow::Nop) => Control::Pad,
            (System(System::Trap), _) => Control::Stop,
            (System(System::ReturnFromTrap(_)), _) => Control::ReturnFromTrap,
            (Jump { base, offset, link: Some(link), .. }, _) => Control::Call(self.input(base), offset.into(), link),
            (Jump { base, offset, .. }, _) if flow != Flow::Return || offset != 0 => {
                Control::Jump(self.input(base), offset.into())
            }
            (_, Flow::Return) => Control::Return,
            (Load(Data::List(_), from), Flow::IndirectJump) if from.base == Reg(registers.stack) => Control::Return,
            (TableJump { link, .. }, _) => link.map_or(Control::Jump(Any, 0), |link| Control::Call(Any, 0, link)),
            (Compute { operator: Operator::Move, right: Reg(from), .. }, Flow::IndirectJump) => {
                Control::Jump(Input::Register(from), 0)
            }
            (TableBranch { .. }, _) | (Compute { .. }, Flow::IndirectJump) => Control::Table,
            (Branch { distance, .. }, _) => Control::Branch(self.address.wrapping_add_signed(distance.into())),
            (IfThen { count, inverted, .. }, _) => Control::If(inverted ^ ((2 << count) - 1)),
            (Special { number, change: Some((Operator::Move, Reg(from))), .. }, _)
                if registers.trap_vectors.contains(&number) =>
            {
                Control::SetTrap(from)
            }
            (Special { number, change: Some((_, from)), .. }, _) if registers.main_stack == Some(number) => {
                return Effect::assign(registers.stack, Computation::Add, self.input(from), Constant(0));
            }
            (System(System::Call(_) | System::Breakpoint(_)), _) => return Effect::clobber(registers.results),
            (Load(data, address) | Store(data, address), _) => return self.access(data, address),
            (Compute { operator, to: Some(to), left, right, mode }, _) => {
                let followed = self.computation(operator, [left, right].map(|operand| self.input(operand)), mode);
                return followed.map_or(Effect::clobber(writes), |(kind, a, b)| Effect::assign(to, kind, a, b));
            }
            // Armv8.1-M's loops are among these, since they lead nowhere that falling through does not.
            _ => return Effect::clobber(writes),
        })
    }

    /// The computation and its inputs, if it has a form in which compilers size a frame or build an address.
    fn computation(&self, operator: Operator, inputs: [Input; 2], mode: Mode) -> Option<(Computation, Input, Input)> {
        use Computation::{Add, And, SetTop, ShiftLeft, Sub};
        let ([left, right], Instruction { length, operation, .. }) = (inputs, self.instruction);
        Some(match (self.decoder.arch.machine, length, operator, right) {
            (.., Operator::Add, Constant(_)) => (Add, left, right),
            _ if matches!(mode, Mode::Word | Mode::UnsignedWord) => return None,
            // `adr` adds an offset to a whole address, unlike the moves that load half of one.
            _ if matches!(operation, Compute { right: Aligned(_), .. }) => (Add, Constant(0), right),
            (.., Operator::Move, _) => (Add, right, Constant(0)),
            (.., Operator::Add, _) => (Add, left, right),
            (.., Operator::Subtract, _) => (Sub, left, right),
            (.., Operator::ShiftAdd(_), _) => (Add, right, Any),
            (.., Operator::And, Constant(_)) | (Machine::Arm, 4, Operator::And, _) => (And, left, right),
            (Machine::Arm, _, Operator::AndNot, Constant(mask)) => (And, left, Constant(!mask)),
            (Machine::Arm, _, Operator::OrNot, Constant(value)) if left == Constant(0) => (Add, Constant(!value), left),
            (Machine::Arm, 2, Operator::ReverseSubtract, _) => (Sub, right, left),
            (.., Operator::Insert(16, 16), Constant(_)) => (SetTop, left, right),
            (.., Operator::Insert(0, width), Constant(0)) => (And, left, Constant(-1 << width)),
            (Machine::Arm, 2, Operator::Shift(Shift::Left), Constant(_))
            | (Machine::RiscV, _, Operator::Shift(Shift::Left), Constant(_)) => (ShiftLeft, left, right),
            // This sets the mode of a trap vector, in bits that are clear.
            (Machine::RiscV, _, Operator::Or, Constant(1..4)) => (Add, left, right),
            (Machine::Arm | Machine::RiscV, ..) => return None,
        })
    }

    /// A load or store.
    fn access(&self, data: Data, Address { base, offset, step }: Address) -> Effect {
        let Instruction { operation, length, flow, .. } = self.instruction;
        let loaded = if matches!(operation, Load(..)) { data.mask() } else { 0 };
        let effect = match (data, base) {
            (Data::One(Some(to), 4.., _), _) if loaded != 0 && step == 0 => {
                // A wide load may scale its index register.
                let index = if length == 4 && matches!(offset, Reg(_)) { Any } else { self.input(offset) };
                let jump = Control::Jump(Input::Register(to), 0);
                let control = if flow == Flow::IndirectJump { jump } else { Control::Next };
                return Effect { control, ..Effect::assign(to, Computation::Load, self.input(base), index) };
            }
            _ if flow == Flow::IndirectJump => return Effect::go(Control::Jump(Any, 0)),
            (_, Reg(base)) if step != 0 => Effect::adjust(base, step.into()),
            _ => Effect::default(),
        };
        let loads_list = match (operation, base, offset) {
            (Load(Data::List(list), _), Reg(base), Imm(0)) => Some((base, list)),
            _ => None,
        };
        Effect { clobbered: loaded, loads_list, ..effect }
    }

    fn lower_half(&self) -> Option<(Register, i64)> {
        match self.instruction.operation {
            Load(_, Address { base: Reg(base), offset: Imm(offset), .. })
            | Store(_, Address { base: Reg(base), offset: Imm(offset), .. })
            | Compute { operator: Operator::Add, left: Reg(base), right: Imm(offset), mode: Mode::Plain, .. } => {
                Some((base, offset.into()))
            }
            _ => None,
        }
    }

    /// Adds the idioms of Armv6-M, which lacks the wide instructions that would say the same directly.
    fn narrow_thumb(&self, effect: Effect, rest: &[u8]) -> Effect {
        let (stack, operation) = (self.decoder.arch.registers().stack, self.instruction.operation);
        let next = || self.decoder.decode(rest).filter(|next| next.length == 2).map(|next| next.operation);
        match operation {
            // A veneer jumps with `str r0, [sp, #4]` and `pop {r0, pc}`.
            Store(Data::One(Some(0), 4, _), Address { base, offset: Imm(4), .. })
                if base == Reg(stack) && matches!(next(), Some(Load(Data::List(0x8001), _))) =>
            {
                Effect { size: 4, control: Control::Jump(Input::Register(0), 0), ..Effect::adjust(stack, 8) }
            }
            // A register is aligned by shifting it right and back.
            Compute { operator: Operator::Shift(Shift::Right(Sign::Unsigned)), to, left, right, mode } => {
                let back = Compute { operator: Operator::Shift(Shift::Left), to, left, right, mode };
                match (left, right) {
                    (Reg(own), Imm(amount)) if to == Some(own) && next() == Some(back) => Effect {
                        size: 4,
                        ..Effect::assign(own, Computation::And, self.input(left), Constant(-1 << amount))
                    },
                    _ => effect,
                }
            }
            // Zeros between functions read as `movs r0, r0`.
            Compute { to: Some(0), right: Reg(0), mode: Mode::Flags, .. } => {
                Effect { size: 2, ..Effect::go(Control::Pad) }
            }
            // `pop` cannot load `lr`, so the return address may come back in any register.
            Load(Data::List(list), address) if address.moves(stack) => Effect { popped: list, ..effect },
            // `ldm` and `stm` step through arrays, where the base's next value is of no use.
            Load(Data::List(_), address) | Store(Data::List(_), address) if !address.moves(stack) => {
                Effect { assignment: None, clobbered: self.instruction.writes, ..effect }
            }
            _ => effect,
        }
    }
}

/// The number that up to eight bytes hold.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use firmld_isa::Arch;

    use super::*;

    const THUMB: Arch = Arch { machine: Machine::Arm, is_64: false };
    const RV32: Arch = Arch { machine: Machine::RiscV, is_64: false };

    fn effect(arch: Arch, halves: [u16; 2]) -> Effect {
        Effect::of(Decoder { arch, has_push: true }, 0x1002, halves.map(u16::to_le_bytes).as_flattened()).unwrap()
    }

    #[test]
    fn pushes_move_the_stack_pointer() {
        // `push {r4, lr}`, `vpush {d8-d9}` and `cm.push {ra, s0}, -32`
        assert_eq!(effect(THUMB, [0xb510, 0]).assignment, Effect::adjust(13, -8).assignment);
        assert_eq!(effect(THUMB, [0xed2d, 0x8b04]), Effect { size: 4, floats: true, ..Effect::adjust(13, -16) });
        assert_eq!(effect(RV32, [0xb856, 0]).assignment, Effect::adjust(2, -32).assignment);
    }

    #[test]
    fn half_precision_and_vectors_enlarge_exception_frames() {
        // `vadd.f16 s0, s0, s0` and `vadd.i32 q0, q0, q0`
        assert!(effect(THUMB, [0xee30, 0x0900]).floats && effect(THUMB, [0xef20, 0x0840]).floats);
    }

    #[test]
    fn an_idiom_of_armv6_m_is_one_effect() {
        let aligned = Effect::assign(4, Computation::And, Input::Register(4), Constant(-32));
        assert_eq!(effect(THUMB, [0x0964, 0x0164]), Effect { size: 4, ..aligned });
        assert_eq!(effect(THUMB, [0x0964, 0x0124]), Effect { size: 2, ..Effect::clobber(1 << 4) });
        assert_eq!(effect(THUMB, [0x9001, 0xbd01]).control, Control::Jump(Input::Register(0), 0));
    }

    #[test]
    fn a_vendors_instruction_is_unknown() {
        assert_eq!(effect(RV32, [0x050b, 0]), Effect { size: 4, ..Effect::go(Control::Unknown) });
    }
}
