//! The operands that an interpreter needs, and that the comparison with LLVM's text cannot see.

use firmld_isa::instruction::Operand::{Imm, Reg, Rotated};
use firmld_isa::instruction::Operation::{self, Compute, Special};
use firmld_isa::instruction::Operator::{AndNot, Move, Or};
use firmld_isa::instruction::{Flow, Instruction, Mode, System};
use firmld_isa::{Arch, Machine};

fn thumb(halves: &[u16]) -> Instruction {
    let bytes: Vec<_> = halves.iter().flat_map(|half| half.to_le_bytes()).collect();
    Arch { machine: Machine::Arm, is_64: false }.decoder().decode(&bytes).unwrap()
}

fn rv32(code: u32) -> Instruction {
    Arch { machine: Machine::RiscV, is_64: false }.decoder().decode(&code.to_le_bytes()).unwrap()
}

#[test]
fn only_some_flags_are_set_in_an_it_block() {
    let mode = |halves: &[u16]| match thumb(halves).operation {
        Compute { mode, .. } => mode,
        other => panic!("{other:?}"),
    };
    assert_eq!(mode(&[0x3001]), Mode::FlagsOutsideIt, "adds r0, #1");
    assert_eq!(mode(&[0x2801]), Mode::Flags, "cmp r0, #1");
    assert_eq!(mode(&[0xf110, 0x0001]), Mode::Flags, "adds.w r0, r0, #1");
    assert_eq!(mode(&[0x4408]), Mode::Plain, "add r0, r1");
}

#[test]
fn only_a_rotated_constant_sets_the_carry_flag() {
    let movs = |right| Compute { operator: Move, to: Some(0), left: Imm(0), right, mode: Mode::Flags };
    assert_eq!(thumb(&[0xf05f, 0x4000]).operation, movs(Rotated(i32::MIN)));
    assert_eq!(thumb(&[0xf05f, 0x30ff]).operation, movs(Imm(-1)));
}

#[test]
fn special_registers_have_their_numbers() {
    let special = |number, to, change| Special { number, to, change };
    assert_eq!(thumb(&[0xf381, 0x8814]).operation, special(20, None, Some((Move, Reg(1)))), "msr control, r1");
    assert_eq!(thumb(&[0xf3ef, 0x8210]).operation, special(16, Some(2), None), "mrs r2, primask");
    assert_eq!(thumb(&[0xb672]).operation, Operation::System(System::Mask(Some(true), None)), "cpsid i");
    assert_eq!(thumb(&[0xb661]).operation, Operation::System(System::Mask(None, Some(false))), "cpsie f");
    assert_eq!(rv32(0x3052_9073).operation, special(0x305, None, Some((Move, Reg(5)))), "csrw mtvec, t0");
    assert_eq!(rv32(0xf140_2573).operation, special(0xf14, Some(10), None), "csrr a0, mhartid");
    assert_eq!(rv32(0x3004_6073).operation, special(0x300, None, Some((Or, Imm(8)))), "csrsi mstatus, 8");
    assert_eq!(rv32(0x3005_b573).operation, special(0x300, Some(10), Some((AndNot, Reg(11)))), "csrrc a0, mstatus, a1");
}

#[test]
fn an_unknown_instruction_may_do_anything() {
    for Instruction { operation, reads, writes, flow, .. } in [thumb(&[0xb600]), rv32(0x0000_050b)] {
        assert_eq!((operation, reads, writes, flow), (Operation::Unknown, !0, !0, Flow::Stop));
    }
}
