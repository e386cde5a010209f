//! Each thing that `docs/size.md` says keeps code from being rewritten does so.
//!
//! Every link has eight functions that are worth rewriting. One of them, `subject`, is given the trait under test.

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::linker::{Dialect, OPTIMIZE_SIZE};

use self::Outcome::{Rewritten, Untouched};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Rewritten,
    Untouched,
}

/// A name, the assembly that follows the repeated instructions in `subject`, and what becomes of that function.
/// `leave` is its epilogue.
pub type Promise = (&'static str, &'static str, Outcome);

pub const ON_BOTH: &[Promise] = &[
    ("nothing special", "leave", Rewritten),
    ("KEEP", "leave", Untouched),
    ("retain", "leave", Untouched),
    ("SORT", "leave", Untouched),
    ("a pattern that picks it out", "leave", Untouched),
    ("a section of another name", "leave", Untouched),
    ("the entry point", "leave", Untouched),
    ("a named label", "inside: leave", Untouched),
    ("a label in a list", "1: leave; .pushsection .probes,\"a\"; .word 1b; .popsection", Untouched),
    ("an offset in a list", "leave; .pushsection .probes,\"a\"; .word subject + 8; .popsection", Untouched),
    ("code that nothing reaches", "leave; leave", Untouched),
    ("data that nothing reads", "leave; .word 12345", Untouched),
    ("a large alignment", ".option_norelax; .balign 16; leave", Untouched),
];

pub const ON_ARM: &[Promise] = &[
    ("a literal", "ldr r0, =0x12345678; leave; .ltorg", Rewritten),
    ("a double literal", "adr r1, 1f; ldrd r0, r1, [r1]; leave; .balign 4; 1: .word 1, 2", Rewritten),
    ("a literal's address", "adr r0, 1f; leave; .balign 4; 1: .word 1", Untouched),
    ("a word after a literal", "ldr r0, 1f; leave; .balign 4; 1: .word 1, 2", Untouched),
    ("a label as a literal", "ldr r0, =1f + 1; bx r0; 1: leave; .ltorg", Untouched),
    ("its start as a label", "ldr r0, =.Lstart; add r0, r1; cbz r1, 1f; bx r0; 1: leave; .ltorg", Untouched),
    ("the program counter", "mov r0, pc; leave", Untouched),
    ("a branch table", "cmp r0, #1; bhi 2f; tbb [pc, r0]; 1: .byte 1, (2f - 1b) / 2; movs r0, #1; 2: leave", Rewritten),
    ("a short branch table", "cmp r0, #2; bhi 2f; tbb [pc, r0]; .byte 1, 1; 2: leave", Untouched),
    ("a long branch table", "cmp r0, #1; bhi 2f; tbb [pc, r0]; .byte 2, 2, 2, 2; 2: leave", Untouched),
    ("a table of addresses", "adr r1, 1f; ldr pc, [r1, r0, lsl #2]; .balign 4; 1: .word 2f + 1; 2: leave", Rewritten),
    (
        "a table of distances",
        "cbz r0, 2f; adr r1, 1f; ldr r0, [r1, r0, lsl #2]; add r1, r0; bx r1; .balign 4; 1: .word 2f + 1 - 1b; 2: leave",
        Untouched,
    ),
    ("data after a call", "bl callee; .byte 1, 2; leave", Untouched),
    ("a jump that passes lr on", "b.w callee", Untouched),
    ("an indirect jump that passes lr on", "bx r3", Untouched),
    ("a supervisor call that passes lr on", "svc 0; pop {r4, pc}", Untouched),
];

pub const ON_RISCV: &[Promise] = &[
    ("norelax", ".option push; .option norelax; call callee; .option pop; leave", Untouched),
    ("a label's address", "la a0, 1f; jr a0; 1: leave", Untouched),
    (
        "a jump table",
        "la a1, 1f; add a1, a1, a0; lw a1, 0(a1); jr a1; 2: leave; .pushsection .rodata; 1: .word 2b, 2b; .popsection",
        Rewritten,
    ),
    (
        "a jump that adds to a label",
        "la a1, 1f; lw a1, 0(a1); add a1, a1, a0; jr a1; 2: leave; .pushsection .rodata; 1: .word 2b, 2b; .popsection",
        Untouched,
    ),
    ("a jump that passes ra on", "tail callee", Untouched),
];

const ARM: &str = "
.syntax unified; .thumb
.macro enter; push {r4, lr}; bl callee; .endm
.macro repeated; .rept 2; add.w r0, r1, #1; eor.w r1, r2, #2; orr.w r2, r0, #3; .endr; .endm
.macro leave; pop {r4, pc}; .endm
.macro differ n; movs r3, #\\n; .endm
.macro .option_norelax; .endm
";

const RISCV: &str = "
.macro enter; addi sp, sp, -16; sw ra, 12(sp); call callee; .endm
.macro repeated; .rept 2; addi a0, a1, 100; xori a1, a2, 200; ori a2, a0, 300; .endr; .endm
.macro leave; lw ra, 12(sp); addi sp, sp, 16; ret; .endm
.macro differ n; li a3, \\n; .endm
.macro .option_norelax; .option norelax; .endm
";

pub fn check(arch: Arch, (name, ending, expected): Promise) -> Result<()> {
    let function = |symbol: &str, section: &str, body: &str| {
        format!(
            ".section {section}; .globl {symbol}; .type {symbol}, %function; {symbol}: {body}; .size {symbol}, . - {symbol}\n"
        )
    };
    let mut source = format!("{}.ident \"a compiler\"\n", if arch.is_arm() { ARM } else { RISCV });
    for (number, symbol) in ["callee", "a", "b", "c", "d", "e", "f"].into_iter().enumerate() {
        source +=
            &function(symbol, &format!(".text.{symbol},\"ax\""), &format!("enter; repeated; differ {number}; leave"));
    }
    let section = match name {
        "retain" => ".text.subject,\"axR\"",
        "a section of another name" => ".ramfunc,\"ax\"",
        _ => ".text.subject,\"ax\"",
    };
    source += &function("subject", section, &format!(".Lstart: enter; repeated; differ 9; {ending}"));
    let rules = match name {
        "KEEP" => "KEEP(*(.text.s*)) *(.text .text.*)",
        "SORT" => "*(SORT(.text.s*)) *(.text .text.*)",
        "a pattern that picks it out" => "start = .; *(.text.s*) end = .; *(.text .text.*)",
        _ => "*(.text .text.* .ramfunc)",
    };
    let folder = Folder::new()?;
    folder.write("a.s", source)?;
    folder
        .write("link.ld", format!("SECTIONS {{ .text 0x10000 : {{ {rules} }} .probes : {{ KEEP(*(.probes)) }} }}"))?;
    folder.tool(arch.compiler("gcc").args(["-c", "a.s"]))?;
    let sizes = |options: &[&str]| -> Result<[u64; 2]> {
        let entry = if name == "the entry point" { "subject" } else { "callee" };
        let roots = "-u a -u b -u c -u d -u e -u f -u subject --gc-sections -T link.ld a.o -o out.elf".split(' ');
        folder.tool(
            Dialect::Gnu.firmld(arch).args(["-e", entry, "--size-without=short-branches"]).args(roots).args(options),
        )?;
        let image = Image::read(&folder.join("out.elf"))?;
        Ok(["subject", "c"].map(|name| image.symbols.iter().find(|own| own.name == name).map_or(0, |own| own.size)))
    };
    let (before, after) = (sizes(&[])?, sizes(&[OPTIMIZE_SIZE])?);
    ensure!(after[1] < before[1], "the other functions were not rewritten");
    let outcome = if after[0] == before[0] { Untouched } else { Rewritten };
    ensure!(outcome == expected, "{} bytes became {}", before[0], after[0]);
    Ok(())
}
