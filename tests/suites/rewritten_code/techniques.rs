//! Each technique saves what it should on a small input, and nothing where it must not apply.

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::linker::{Dialect, OPTIMIZE_SIZE};

/// Six functions that differ only in `\n`, and what one technique takes from the sum of their sizes.
pub struct Sample {
    pub name: &'static str,
    arch: Arch,
    technique: &'static str,
    /// The flags of their sections.
    flags: &'static str,
    body: &'static str,
    saved: u64,
}

const TAIL: Sample = Sample {
    name: "short tails",
    arch: Arch::Thumbv6m,
    technique: "shared-tails",
    flags: "ax",
    body: r"push {r4, lr}; bl _start; movs r0, #\n; adds r0, r1; adds r0, r2; pop {r4, pc}",
    saved: 5 * 4,
};

const LITERAL: Sample = Sample {
    name: "literals",
    arch: Arch::Thumbv7m,
    technique: "literal-loads",
    flags: "ax",
    body: r"movw r0, #:lower16:variable; movs r1, #\n; movt r0, #:upper16:variable; b.w _start",
    saved: 6 * 6,
};

const PROLOGUE: Sample = Sample {
    name: "prologues",
    arch: Arch::Rv32,
    technique: "shared-prologues",
    flags: "ax",
    body: r"addi sp, sp, -16; sw ra, 12(sp); sw s0, 8(sp); sw s1, 4(sp); sw s2, 0(sp); li a0, \n; call _start; ret",
    saved: 6 * 4,
};

const SHARED_LITERAL: Sample = Sample {
    name: "shared literals",
    arch: Arch::Thumbv6m,
    technique: "shared-literals",
    flags: "ax",
    body: r"ldr r0, =variable; movs r1, #\n; bl _start; .ltorg",
    saved: 5 * 4,
};

const SPRINGBOARD: Sample = Sample {
    name: "springboards",
    arch: Arch::Rv32,
    technique: "springboards",
    flags: "ax",
    body: r"li a0, \n; call distant; ret",
    saved: 6 * 2,
};

pub const SAMPLES: &[Sample] = &[
    TAIL,
    Sample {
        name: "tails out of reach",
        body: r"push {r4, lr}; bl _start; .rept 1030; movs r0, #\n; .endr; adds r0, r1; pop {r4, pc}",
        saved: 0,
        ..TAIL
    },
    LITERAL,
    Sample { name: "execute-only code", flags: "0x20000006", saved: 0, ..LITERAL },
    Sample {
        name: "a lower half that is used",
        body: r"movw r0, #:lower16:variable; adds r1, r0, #\n; movt r0, #:upper16:variable; b.w _start",
        saved: 0,
        ..LITERAL
    },
    Sample {
        name: "literals in a high register",
        body: r"movw r8, #:lower16:variable; movs r1, #\n; movt r8, #:upper16:variable; b.w _start",
        saved: 6 * 4,
        ..LITERAL
    },
    Sample {
        name: "literals out of a short load's reach",
        body: r"movw r0, #1; movt r0, #2; movw r1, #1; movt r1, #2; .rept 600; movs r2, #\n; .endr; movw r3, #1; movt r3, #2; b.w _start",
        saved: 6 * (4 + 4 + 6),
        ..LITERAL
    },
    Sample {
        name: "Arm branches",
        technique: "short-branches",
        body: r"beq.w _start; movs r0, #\n; b.w _start",
        saved: 6 * 4,
        ..LITERAL
    },
    Sample {
        name: "a pool after a wide no-op",
        technique: "short-branches",
        body: r"ldr r1, 1f; beq.w _start; movs r0, #\n; b.w _start; nop.w; .balign 4; 1: .word \n",
        saved: 6 * 4,
        ..LITERAL
    },
    Sample {
        name: "RISC-V branches",
        technique: "short-branches",
        body: r"li a0, \n; jal f\n; ret",
        saved: 6 * 2,
        ..PROLOGUE
    },
    SHARED_LITERAL,
    Sample {
        name: "a pool whose address is taken",
        body: r"adr r0, 1f; ldr r1, 1f; movs r2, #\n; bl _start; .balign 4; 1: .word variable",
        saved: 0,
        ..SHARED_LITERAL
    },
    Sample {
        name: "shared literals out of reach",
        body: r"ldr r0, =variable; bl _start; b 1f; .ltorg; 1: nop; .rept 520; movs r2, #\n; .endr; bx lr",
        saved: 0,
        ..SHARED_LITERAL
    },
    SPRINGBOARD,
    Sample { name: "no springboards on RV64", arch: Arch::Rv64, saved: 0, ..SPRINGBOARD },
    PROLOGUE,
    Sample {
        name: "a prologue before a jump through a pointer",
        body: r"sw ra, 12(sp); sw s0, 8(sp); sw s1, 4(sp); sw s2, 0(sp); li a0, \n; call _start; jr a0",
        ..PROLOGUE
    },
    Sample {
        name: "a prologue before a tail call",
        body: r"sw ra, 12(sp); sw s0, 8(sp); sw s1, 4(sp); sw s2, 0(sp); li a0, \n; call _start; tail _start",
        saved: 0,
        ..PROLOGUE
    },
    Sample {
        name: "a prologue while t0 is in use",
        body: r"sw ra, 12(sp); sw s0, 8(sp); sw s1, 4(sp); sw s2, 0(sp); addi a0, t0, \n; call _start; ret",
        saved: 0,
        ..PROLOGUE
    },
    Sample {
        name: "a trap handler's prologue",
        body: r"sw ra, 12(sp); sw s0, 8(sp); sw s1, 4(sp); sw s2, 0(sp); li a0, \n; call _start; mret",
        saved: 0,
        ..PROLOGUE
    },
];

pub fn check(&Sample { arch, technique, flags, body, saved, .. }: &Sample) -> Result<()> {
    let (syntax, call) = if arch.is_arm() { (".syntax unified; .thumb", "bl") } else { ("", "call") };
    let folder = Folder::new()?;
    let source = format!(
        r#"{syntax}
        .ident "a compiler"
        .bss; variable: .word 0
        .text; distant: .skip 4096
        .globl _start; .type _start, %function
        _start: .irp n, 1, 2, 3, 4, 5, 6; {call} f\n; .endr
        .irp n, 1, 2, 3, 4, 5, 6
        .section .text.f\n, "{flags}"; .type f\n, %function; f\n: {body}; .size f\n, . - f\n
        .endr
        "#
    );
    folder.write("a.s", source)?;
    folder.write("link.ld", "SECTIONS { .text 0x1000 : { *(.text .text.*) } .bss 0x20000000 : { *(.bss) } }")?;
    folder.tool(arch.compiler("gcc").args(["-c", "a.s"]))?;
    let size = |is_used: bool| -> Result<u64> {
        let all = [
            "shared-tails",
            "outlining",
            "shared-prologues",
            "literal-loads",
            "shared-literals",
            "springboards",
            "short-branches",
        ];
        let off =
            all.into_iter().filter(|&name| !is_used || name != technique).map(|name| format!("--size-without={name}"));
        let options = [OPTIMIZE_SIZE, "--deny=rewriting-undone", "-T", "link.ld", "a.o", "-o", "out.elf"];
        folder.tool(Dialect::Gnu.firmld(arch).args(options).args(off))?;
        let symbols = Image::read(&folder.join("out.elf"))?.symbols;
        Ok(symbols.iter().filter(|symbol| symbol.name.starts_with('f')).map(|symbol| symbol.size).sum())
    };
    let (without, with) = (size(false)?, size(true)?);
    ensure!(with + saved == without, "{without} bytes became {with}");
    Ok(())
}
