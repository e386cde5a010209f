//! RISC-V relaxation, against a naive model that lays the chosen forms out one instruction at a time.

use std::collections::BTreeSet;

use fastrand::Rng;
use firmld_isa::Form;
use object::Architecture;
use object::elf::{self, RelocationType};

use super::converged;
use crate::base::ids::SectionId;
use crate::layout::Layout;
use crate::passes::tests::inputs::{DIALECTS, TestLink, TestSection, id_of};

const SEEDS: u64 = 150;

/// `auipc ra, 0`; `jalr ra`
const CALL: [u8; 8] = [0x97, 0, 0, 0, 0xe7, 0x80, 0, 0];
/// `lui a0, 0`
const LUI: [u8; 4] = [0x37, 0x05, 0, 0];
/// `addi a0, a0, 0`
const ADDI: [u8; 4] = [0x13, 0x05, 0x05, 0];
/// `c.nop`
const NOP: [u8; 2] = [1, 0];

/// Appends an instruction, with its relocation and the `R_RISCV_RELAX` that lets the linker shorten it.
fn push_relaxable(section: &mut TestSection, bytes: &[u8], kind: RelocationType, symbol: &str) {
    section.push_relocated(&[], kind, symbol, 0);
    section.push_relocated(bytes, elf::R_RISCV_RELAX, symbol, 0);
}

/// Functions that call each other, take the addresses of variables and align their code. Calls and addresses lie on
/// both sides of each form's limit.
fn random_link(seed: u64) -> TestLink {
    let mut rng = Rng::with_seed(seed);
    let (count, mut sections) = (rng.usize(2..12), Vec::new());
    for index in 0..count {
        let mut code = TestSection::new(&format!(".text.f{index}"), 0, 2);
        for _ in 0..rng.usize(1..16) {
            match rng.usize(..8) {
                0..3 => push_relaxable(&mut code, &CALL, elf::R_RISCV_CALL_PLT, &format!("f{}", rng.usize(..count))),
                3..5 => {
                    let variable = format!("v{}", rng.usize(..count));
                    push_relaxable(&mut code, &LUI, elf::R_RISCV_HI20, &variable);
                    push_relaxable(&mut code, &ADDI, elf::R_RISCV_LO12_I, &variable);
                }
                5 => {
                    // An assembler leaves the most padding that could be needed.
                    let align = 4 << rng.u32(..3);
                    code.align = code.align.max(align as u64);
                    code.push_relocated(&NOP.repeat(align / 2 - 1), elf::R_RISCV_ALIGN, "f0", align as i64 - 2);
                }
                _ => code.bytes.extend(NOP.repeat(rng.usize(1..300))),
            }
        }
        sections.extend([code, TestSection::new(&format!(".data.v{index}"), rng.usize(1..1500), 4)]);
    }
    let far = 0x4000_0000 + (1 << 20) + rng.u64(..2000) * 2 - 2000;
    let data = rng.choice([0, 0x1_e000, 0x2000_0000]).unwrap();
    let script = format!(
        "SECTIONS {{
            .data {data} : {{ __global_pointer$ = . + 0xc00; *(.data.*) }}
            .far {far} : {{ *(.text.f1) }}
            .text 0x40000000 : {{ *(.text.*) }}
        }}"
    );
    let mut link = TestLink::new(Architecture::Riscv32, DIALECTS[seed as usize % 2], sections, &script);
    link.options.push(if seed.is_multiple_of(7) { "--no-relax" } else { "--relax-gp" }.to_owned());
    link
}

/// Runs `check` on each input section of each random link, with words for a failure.
fn for_random_sections(mut check: impl FnMut(&Layout, &TestSection, SectionId, &str)) {
    for seed in 0..SEEDS {
        let link = random_link(seed);
        let result = converged(&link, |layout| {
            for section in &link.objects[0] {
                check(&layout, section, id_of(layout.program, section), &format!("seed {seed}, {}", section.name));
            }
        });
        assert_eq!(result, Ok(()), "seed {seed}");
    }
}

/// The model: the address of each byte of a section's input, and of its end. A byte that was removed has the address
/// of the next one that stays.
fn model_addresses(layout: &Layout, section: &TestSection, id: SectionId) -> Vec<u64> {
    let (mut addresses, mut next) = (Vec::new(), layout.addresses.sections[id]);
    let mut removed = 0..0;
    for offset in 0..=section.bytes.len() {
        let is_here = |&index: &usize| layout.contents.references[index].offset as usize == offset;
        if let Some(index) = layout.contents.indices_of(id).find(is_here) {
            let reference = layout.contents.references[index];
            removed = match (reference.kind, layout.relaxations.form(index)) {
                (elf::R_RISCV_ALIGN, _) => {
                    let padding = next.next_multiple_of(reference.addend as u64 + 2) - next;
                    offset + padding as usize..offset + reference.addend as usize
                }
                (elf::R_RISCV_CALL_PLT, Form::Jump) => offset + 4..offset + 8,
                (elf::R_RISCV_CALL_PLT, Form::Compressed) => offset + 2..offset + 8,
                (elf::R_RISCV_HI20, Form::Compressed) => offset + 2..offset + 4,
                (elf::R_RISCV_HI20, Form::FromPointer | Form::FromZero) => offset..offset + 4,
                _ => 0..0,
            };
        }
        addresses.push(next);
        next += u64::from(!removed.contains(&offset));
    }
    addresses
}

#[test]
fn offsets_translate_in_order_and_as_in_the_model() {
    for_random_sections(|layout, section, id, context| {
        let addresses: Vec<_> = (0..=section.bytes.len() as u64).map(|offset| layout.address_in(id, offset)).collect();
        assert!(addresses.is_sorted(), "{context}: two bytes changed places");
        let expected = model_addresses(layout, section, id);
        let first_wrong = (0..addresses.len()).find(|&offset| addresses[offset] != expected[offset]);
        assert_eq!(first_wrong, None, "{context}");
        assert_eq!(u64::from(layout.extents[id].size), expected[section.bytes.len()] - expected[0], "{context}");
    });
}

#[test]
fn every_shortened_instruction_reaches_its_target() {
    let mut seen = BTreeSet::new();
    for_random_sections(|layout, section, id, context| {
        let relocations = section.relocations.iter().filter(|relocation| relocation.1 != elf::R_RISCV_RELAX);
        for ((offset, kind, symbol, addend), index) in relocations.zip(layout.contents.indices_of(id)) {
            let (place, form) = (layout.address_in(id, *offset as u64) as i64, layout.relaxations.form(index));
            let [target, gp] = [symbol, "__global_pointer$"].map(|name| layout.symbol_named(name).unwrap() as i64);
            let is_valid = match (*kind, form) {
                (elf::R_RISCV_ALIGN, _) => {
                    let after = layout.address_in(id, *offset as u64 + *addend as u64);
                    after.is_multiple_of(*addend as u64 + 2)
                }
                (_, Form::Full) => true,
                _ if layout.program.options.no_relax => false,
                (elf::R_RISCV_CALL_PLT, Form::Jump) => (-(1 << 20)..1 << 20).contains(&(target - place)),
                (elf::R_RISCV_CALL_PLT, Form::Compressed) => (-2048..2048).contains(&(target - place)),
                (elf::R_RISCV_HI20, Form::Compressed) => (1..32).contains(&((target + 0x800) >> 12)),
                (elf::R_RISCV_HI20 | elf::R_RISCV_LO12_I, Form::FromZero) => target < 2048,
                (elf::R_RISCV_HI20 | elf::R_RISCV_LO12_I, Form::FromPointer) => (-2048..2048).contains(&(target - gp)),
                _ => false,
            };
            assert!(is_valid, "{context}: {kind:?} at {place:#x} is {form:?}, and its target is at {target:#x}");
            if *kind == elf::R_RISCV_HI20 {
                // Once `lui` is gone, the instruction after it must not use its register.
                let lower = if form == Form::Compressed { Form::Full } else { form };
                assert_eq!(layout.relaxations.form(index + 1), lower, "{context}: the halves at {place:#x} disagree");
            }
            if *kind == elf::R_RISCV_HI20 || *kind == elf::R_RISCV_CALL_PLT {
                seen.insert((kind.0, form));
            }
        }
    });
    assert_eq!(seen.len(), 3 + 4, "the links must have every form of a call and of `lui`: {seen:?}");
}

/// The size of one call at 0x200000, to a function at the address that this expression gives.
fn size_of_call_to(address: &str) -> Result<u32, String> {
    let mut caller = TestSection::new(".text.caller", 0, 2);
    push_relaxable(&mut caller, &CALL, elf::R_RISCV_CALL_PLT, "callee");
    let sections = vec![caller.clone(), TestSection::new(".text.callee", 2, 2)];
    let script = format!("SECTIONS {{ .a 0x200000 : {{ *(.text.caller) }} .b ({address}) : {{ *(.text.callee) }} }}");
    let link = TestLink::new(Architecture::Riscv32, DIALECTS[0], sections, &script);
    converged(&link, |layout| layout.extents[id_of(layout.program, &caller)].size)
}

#[test]
fn a_call_takes_the_shortest_form_that_reaches() {
    let forward = [(2046, 2), (2048, 4), (0xf_fffe, 4), (0x10_0000, 8)];
    let backward = [(-2048, 2), (-2050, 4), (-0x10_0000, 4), (-0x10_0002, 8)];
    for (distance, size) in forward.into_iter().chain(backward) {
        assert_eq!(size_of_call_to(&(0x20_0000 + distance).to_string()), Ok(size), "a call by {distance}");
    }
}

#[test]
fn relaxation_ends_even_if_shortening_a_call_puts_its_target_out_of_reach() {
    // The callee is near exactly when the call is not compressed, so choosing the best form each time would never end.
    assert_eq!(size_of_call_to("SIZEOF(.a) == 2 ? 0x201000 : 0x200100"), Ok(4));
    assert_eq!(size_of_call_to("SIZEOF(.a) < 8 ? 0x400000 : 0x200100"), Ok(8));
}
