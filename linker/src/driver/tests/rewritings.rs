//! Rewritings that are spelt out in assembly, right ones and wrong ones. Each wrong one differs from a right one in
//! one thing. They take the place of the rewriter's result, which leaves assembly alone.

use super::{ARM, RISC_V, Sabotage, link};
use crate::model::contents::Piece;
use crate::passes::Sections;

/// Claims that the function `old` has become `new`, or starts at `shifted` in it.
fn substitute(Sections { program, contents, .. }: &mut Sections) {
    let [old, new] = ["old", "new"].map(|name| program.section_defining(name).unwrap());
    let start = program.defined("shifted").map_or(0, |symbol| program.symbols[symbol].value as u32);
    contents.rewrite(old, &[], []);
    contents.record_shrinkage(old, vec![Piece { from: 0, to: Some((new, start)) }]);
    contents.follow_moves();
}

/// Why the check refuses a rewriting, or nothing.
fn verdict(compiler: &str, old: &str, new: &str) -> Option<String> {
    let (header, others) = if compiler == ARM {
        (
            ".syntax unified; .thumb",
            "f: bx lr; g: movs r0, #1; bx lr; reads_link: mov r0, lr; pop {r4, pc}; pops: pop {r4, pc}
             panics: bl f; bl 1f; bx lr; 1: b 1b",
        )
    } else {
        ("", "f: ret; g: li a0, 1; ret; reads_link: addi sp, sp, 16; ret; pops: lw ra, 12(sp); addi sp, sp, 16; ret")
    };
    let align = if compiler == ARM { ".balign 4" } else { ".option push; .option norelax; .balign 4; .option pop" };
    let function = |name: &str, body: &str| {
        format!(".section .text.{name}, \"ax\"; {align}; .globl {name}; .type {name}, %function\n{name}: {body}\n")
    };
    let types =
        ["f", "g", "reads_link", "pops", "panics", "far"].map(|name| format!(".type {name}, %function\n")).concat();
    let source = format!(
        "{header}\n{types}.text; .globl start; start: {others}\n.section .far, \"ax\"; far: nop\n\
         .data; x: .word 0; y: .word 0\n.weak missing\n{}{}",
        function("old", old),
        function("new", new)
    );
    let sabotage = Sabotage { sections: Some(substitute), ..Sabotage::default() };
    link(compiler, ("in.s", &source), sabotage).doubt.map(|doubt| doubt.notes.concat())
}

/// Checks that `new` passes, and that each replacement in it makes it fail for a reason with these words.
#[track_caller]
fn check(compiler: &str, old: &str, new: &str, bugs: &[(&str, &str, &str)]) {
    assert_eq!(verdict(compiler, old, new), None);
    for (right, wrong, reason) in bugs {
        assert!(new.contains(right), "{right}");
        let found = verdict(compiler, old, &new.replacen(right, wrong, 1));
        assert!(found.as_ref().is_some_and(|found| found.contains(reason)), "`{right}` as `{wrong}`: {found:?}");
    }
}

#[track_caller]
fn refuse(compiler: &str, old: &str, new: &str, reason: &str) {
    let found = verdict(compiler, old, new);
    assert!(found.as_ref().is_some_and(|found| found.contains(reason)), "{found:?}");
}

#[test]
fn outlined_calls() {
    let old = "push {r4, lr}; adds r0, #1; adds r1, #2; movs r2, #3; bl f; pop {r4, pc}";
    let new = "push {r4, lr}; bl 1f; bl 2f; pop {r4, pc}; 1: adds r0, #1; adds r1, #2; bx lr; 2: movs r2, #3; b f";
    let bugs = [
        ("adds r1, #2;", "", "differ"),
        ("adds r1, #2;", "adds r1, #2; adds r1, #2;", "differ"),
        ("b f", "b g", "leads elsewhere"),
        ("b f", "bl f", "leaves the image"),
        ("bl 2f", "b 2f", "would not come back"),
        ("bx lr", "mov r0, r0", "differ"),
    ];
    check(ARM, old, new, &bugs);
}

#[test]
fn a_live_link_register() {
    let outlined = |before: &str, after: &str| {
        (format!("{before}; adds r0, #1; {after}"), format!("{before}; bl 9f; {after}; 9: adds r0, #1; bx lr"))
    };
    for after in ["b pops", "pop {r4}; pop {r3}; bx r3", "cbz r0, 1f; bl f; 1: pop {r4, pc}"] {
        let (old, new) = outlined("push {r4, lr}", after);
        check(ARM, &old, &new, &[]);
    }
    for (before, after, reason) in [
        ("", "bx lr", "reads a register"),
        ("", "push {r4, lr}; pop {r4, pc}", "reads a register"),
        ("", "b f", "may read a register"),
        ("", "bx r3", "changed link register"),
        ("push {r4, lr}", "b reads_link", "may read a register"),
        ("push {r4, lr}", "it eq; moveq lr, r1; mov r0, lr; pop {r4, pc}", "reads a register"),
        ("push {r4, lr}; mov lr, r1; 1: add r2, lr", "bne 1b; pop {r4, pc}", "reads a register"),
    ] {
        let (old, new) = outlined(before, after);
        refuse(ARM, &old, &new, reason);
    }
}

#[test]
fn branches_and_shared_tails() {
    let old = "1: cmp r0, #1; beq.w 2f; subs r0, #1; bhi 1b; movs r1, #2; bx lr; 2: movs r0, #7; movs r1, #2; bx lr";
    let new = "1: cmp r0, #1; beq.n 2f; subs r0, #1; bls 3f; b 1b; 2: movs r0, #7; 3: movs r1, #2; bx lr";
    let bugs = [
        ("beq.n 2f", "beq.n 3f", "differ"),
        ("beq.n", "bne.n", "differ"),
        ("bls", "blt", "conditions differ"),
        ("b 1b", "b .", "differ"),
    ];
    check(ARM, old, new, &bugs);
    check(ARM, "1: b 1b", "1: nop; b 1b", &[("b 1b", "bx lr", "jump is missing")]);
    check(ARM, "nop; nop; bx lr", "nop; nop; bx lr", &[("nop;", "", "differ")]);
}

#[test]
fn it_blocks() {
    let old = "push {lr}; itt eq; addeq r0, #1; bleq f; it ne; popne {pc}; movs r0, #0; pop {pc}";
    let bugs = [
        ("itt eq; addeq r0, #1; bleq f", "it eq; addeq r0, #1; bl f", "differ"),
        ("movs r0, #0", "movs r0, #1", "differ"),
    ];
    check(ARM, old, old, &bugs);
    refuse(ARM, "it eq; addeq r0, #1; bx lr", ".inst.n 0xbf08; nop; .inst.n 0x3001; bx lr", "differ");
}

#[test]
fn literals() {
    let old = "movw r0, #:lower16:x; adds r1, #1; movt r0, #:upper16:x; vldr s0, 1f; ldr r2, =y; bx lr
               .balign 4; 1: .word 0x3f800000; .ltorg";
    let new = "ldr r0, =x; adds r1, #1; vldr s0, 1f; ldr r2, =y; bx lr; .ltorg; .balign 4; 1: .word 0x3f800000";
    let bugs = [
        ("=x", "=y", "has changed"),
        ("=y", "=y+4", "has changed"),
        ("0x3f800000", "0x3f800001", "differ"),
        ("vldr s0", "vldr s1", "differ"),
    ];
    check(ARM, old, new, &bugs);
    let early = "movw r0, #1; str r0, [r1]; movt r0, #2; bx lr";
    refuse(ARM, early, "ldr r0, =0x20001; str r0, [r1]; bx lr; .ltorg", "reads a register");
}

#[test]
fn an_address_below_64_kib() {
    let (old, new) = ("movw r0, #0x1234; movt r0, #0; bx lr", "ldr r0, 1f; bx lr; .balign 4; 1: .word 0x1234");
    check(ARM, old, new, &[("0x1234", "0x11234", "has changed")]);
    refuse(ARM, &old.replace("movt r0, #0", "movt r0, #1"), new, "has changed");
    refuse(ARM, &old.replace("movt", "add r0, r1; movt"), &new.replace("bx lr", "add r0, r1; bx lr"), "differ");
}

#[test]
fn shared_literals() {
    let old = "ldr r0, =x; it eq; ldreq r1, =0x12345678; bx lr; .ltorg";
    let new = "ldr r0, 2f; it eq; ldreq r1, 3f; bx lr; .balign 4; 1: .word y; 2: .word x; 3: .word 0x12345678, 0";
    let bugs = [
        ("ldr r0, 2f", "ldr r0, 1f", "has changed"),
        ("ldr r0", "ldr r2", "has changed"),
        ("r1, 3f", "r1, 3f + 4", "differ"),
        ("2: .word x;", "2:", "has changed"),
    ];
    check(ARM, old, new, &bugs);
}

#[test]
fn springboards() {
    let frame = |calls: &str| format!("addi sp, sp, -16; sw ra, 12(sp); {calls}; j pops");
    let old = frame("call f; li a0, 1; call far");
    let new = frame("c.jal 1f; c.jal 2f") + "; 1: j f; 2: li a0, 1; j 3f; 3: tail far";
    let bugs = [
        ("j f", "j g", "leads elsewhere"),
        ("j f", "jal f", "would not come back"),
        ("j f", "li s0, 0; j f", "register"),
        ("c.jal 1f", "c.j 1f", "would not come back"),
        ("c.jal 1f", "c.jal 3f", "leads elsewhere"),
        ("j 3f", "ret", "leads elsewhere"),
    ];
    check(RISC_V, &old, &new, &bugs);
}

#[test]
fn tables() {
    let function = |first: &str| {
        format!(
            "ldr.w r1, 9f; tbb [pc, r0]; 0: .byte (1f - 0b) / 2, (2f - 0b) / 2, (3f - 0b) / 2, 0; 9: .word 6
             1: {first}; bx lr; 2: movs r0, #2; bx lr; 3: movs r0, #3; bx lr"
        )
    };
    let bugs = [("(2f - 0b)", "(3f - 0b)", "differ"), (".word 6", ".word 7", "has changed")];
    check(ARM, &function("adds r0, #1"), &function("adds r0, #1; nop"), &bugs);

    let offsets = "adr r1, 0f; ldr r0, [r1, r0, lsl 2]; add r1, r0; bx r1; .balign 4; 0: .word 1f + 1 - 0b; 1: bx lr";
    refuse(ARM, offsets, offsets, "no relocation describes");
    let computed = "add r0, r1; bx r0; movs r0, #1; bx lr";
    refuse(ARM, computed, computed, "no label leads");
}

#[test]
fn a_listed_instruction() {
    let old = "push {lr}; 1: ldr r0, [r0]; pop {pc}; .section .probes, \"a\"; .word 1b";
    let new = "push {lr}; ldr r0, [r0]; pop {pc}; 2: ldr r0, [r0]; bx lr";
    check(ARM, old, new, &[("ldr r0, [r0]; pop", "bl 2f; pop", "away from its label")]);
}

#[test]
fn veneers_and_missing_functions() {
    let old = "push {lr}; bl far; bl missing; movs r0, #1; pop {lr}; b far";
    check(ARM, old, old, &[("bl far", "bl f", "leads elsewhere"), ("movs r0, #1", "movs r0, #2", "differ")]);
}

#[test]
fn shared_prologues_and_epilogues() {
    let old = "addi sp, sp, -16; sw ra, 12(sp); call f; lw ra, 12(sp); addi sp, sp, 16; ret";
    let new = "jal t0, 1f; call f; j pops; 1: addi sp, sp, -16; sw ra, 12(sp); jr t0";
    let bugs = [("jal t0", "jal ra", "reads a register"), ("j pops", "j reads_link", "differ")];
    check(RISC_V, old, new, &bugs);
    refuse(RISC_V, old, &new.replace("t0", "s1"), "register");
    refuse(RISC_V, "addi a0, a0, 1; mv a1, t0; ret", "jal t0, 1f; mv a1, t0; ret; 1: addi a0, a0, 1; jr t0", "reads a");
}

#[test]
fn halves_of_addresses() {
    let old = "lui a0, %hi(far); addi a0, a0, %lo(far); lla a1, far; lui a2, %hi(y); sw a0, %lo(y)(a2); tail far";
    let bugs = [
        ("lla a1, far", "lla a1, far + 2", "do not add up"),
        ("%lo(far)", "%lo(far + 2)", "differ"),
        ("sw a0, %lo(y)(a2)", "sw a0, %lo(y + 4)(a2)", "differ"),
        ("lui a0, %hi(far);", "", "reads a register"),
        ("tail far", "tail f", "leads elsewhere"),
    ];
    check(RISC_V, old, old, &bugs);
}

#[test]
fn a_shared_call_that_does_not_return() {
    let old =
        |callee| format!("push {{lr}}; cbz r0, 1f; bl {callee}; movs r0, #1; 1: bl {callee}; movs r0, #2; pop {{pc}}");
    let new = |callee| format!("push {{lr}}; cbz r0, 1f; b 1f; 1: bl {callee}; movs r0, #2; pop {{pc}}");
    check(ARM, &old("panics"), &new("panics"), &[]);
    refuse(ARM, &old("f"), &new("f"), "differ");
}

#[test]
fn a_table_after_a_call() {
    let function = "push {r4, lr}; bl reads_link; .byte 1, 2; nop; pop {r4, pc}";
    refuse(ARM, function, function, "followed by data");
}

#[test]
fn an_aligned_symbol() {
    let old = ".option norelax; .option norvc; ret; handler: mret";
    check(
        RISC_V,
        old,
        ".option norvc; ret; mret",
        &[("ret;", ".2byte 1; .globl shifted; shifted: ret;", "less aligned")],
    );
}
