//! Random functions in C and Rust, in the shapes that make compilers put data and computed jumps among their code.
//!
//! Each has the signature `unsigned (volatile unsigned *p, unsigned x)`. Most statements come from a small stock, so
//! that the linker finds much to share.

use fastrand::Rng;
use firmld_tests::arch::Arch;

/// The functions in each file.
pub const FUNCTIONS: usize = 10;
const CONSTANTS: [u32; 4] = [0x9e37_79b9, 0x1234_5679, 0x0102_0305, 0x7f4a_7c15];

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Rust,
}

pub struct Writer<'r> {
    pub rng: &'r mut Rng,
    pub arch: Arch,
    pub language: Language,
    /// Whether code may hold no data.
    pub is_execute_only: bool,
    /// The prefix of its functions' names.
    pub name: &'r str,
}

/// Calls every function with many arguments, and prints a hash of the results of each.
pub fn main(files: &[&str]) -> String {
    let names: Vec<_> = files.iter().flat_map(|file| (0..FUNCTIONS).map(move |n| format!("{file}{n}"))).collect();
    let names = names.join(", ");
    format!(
        r#"#include <stdio.h>
        typedef unsigned Function(volatile unsigned *, unsigned);
        Function {names};
        static Function *const functions[] = {{{names}}};
        unsigned shared[16], other[16];
        unsigned mix(unsigned a, unsigned b) {{ return (a ^ a >> 7) * 31 + b; }}
        int main(void) {{
            for (unsigned n = 0; n < sizeof functions / sizeof *functions; n++) {{
                unsigned p[8] = {{1, 2, 3, 4, 5, 6, 7, n}}, hash = 0;
                for (unsigned x = 0; x < 400; x++) hash = mix(hash, functions[n](p, x) + p[x % 8] + shared[x % 16]);
                printf("%u: %x\n", n, hash);
            }}
            return 0;
        }}"#
    )
}

impl Writer<'_> {
    pub fn file(&mut self) -> String {
        let mut text = String::from(match self.language {
            Language::C => "unsigned mix(unsigned, unsigned); extern unsigned shared[16], other[16];\n",
            Language::Rust => {
                "#![no_std] #![allow(warnings, unconditional_panic)] use core::num::Wrapping as W;
                extern \"C\" { fn mix(a: W<u32>, b: u32) -> W<u32>; static mut shared: [W<u32>; 16]; static mut other: [W<u32>; 16]; }
                #[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }\n"
            }
        });
        for number in 0..FUNCTIONS {
            let name = format!("{}{number}", self.name);
            text += &match self.language {
                Language::C if self.rng.u32(..6) == 0 => self.naked(&name),
                Language::C => {
                    format!("unsigned {name}(volatile unsigned *p, unsigned x) {{ {} return x; }}\n", self.body())
                }
                Language::Rust => format!(
                    "#[no_mangle] pub unsafe extern \"C\" fn {name}(p: &mut [W<u32>; 8], mut x: W<u32>) -> W<u32> {{ {} x }}\n",
                    self.body()
                ),
            };
        }
        text
    }

    fn body(&mut self) -> String {
        let part = |position| match self.rng.u32(..12) {
            0..4 => self.switch(),
            4 => self.assembly(),
            5 if self.language == Language::C => self.computed_goto(position),
            // A long run pushes literal pools into the middle of the function.
            6 => self.statements(80),
            _ => self.statements(6),
        };
        (0..3).map(part).collect()
    }

    fn statements(&mut self, most: usize) -> String {
        (0..self.rng.usize(1..=most)).map(|_| self.statement()).collect()
    }

    fn statement(&mut self) -> String {
        let (n, constant) = (self.rng.usize(..4), CONSTANTS[self.rng.usize(..4)]);
        let (c, rust) = match self.rng.u32(..14) {
            0..4 => {
                let both = format!("p[{n}] ^= p[{}] << 3; p[5] += p[6] >> 2; x += p[{}];", n + 1, 7 - n);
                (both.clone(), both)
            }
            4 | 5 => (format!("x = mix(x, {n});"), format!("x = mix(x, {n});")),
            6 => (format!("x = x * {constant}u + p[{n}];"), format!("x = x * W({constant}) + p[{n}];")),
            7 => (
                format!("x += (unsigned)((x & 255) * {n}.37f);"),
                format!("x += ((x.0 & 255) as f32 * {n}.37) as u32;"),
            ),
            8 => {
                (format!("x += (unsigned)((x & 255) * {n}.11);"), format!("x += ((x.0 & 255) as f64 * {n}.11) as u32;"))
            }
            9 => (
                format!("shared[x & 15] += other[{n}]++;"),
                format!("other[{n}] += 1; shared[x.0 as usize & 15] += other[{n}];"),
            ),
            10 => (format!("x += \"text {n}\"[x & 3];"), "x += p[mix(W(0), x.0 & 7).0 as usize];".into()),
            11 => (
                format!("if (x % 16 == {n}) return mix(x, p[1]);"),
                format!("if x.0 % 16 == {n} {{ return mix(x, p[1].0); }}"),
            ),
            12 => (
                format!("p[{n}] += (x * {constant}ull + 0x123456789abcdefull) >> 29;"),
                format!("p[{n}] += ((x.0 as u64 * {constant} + 0x123456789abcdef) >> 29) as u32;"),
            ),
            _ => (
                format!("for (unsigned i = x & 3; i--;) x = mix(x, p[i]) + {n};"),
                format!("for i in 0..x.0 & 3 {{ x = mix(x, p[i as usize].0) + W({n}); }}"),
            ),
        };
        (if self.language == Language::C { c } else { rust }) + "\n"
    }

    /// Some cover every value, so that the compiler omits the range check.
    fn switch(&mut self) -> String {
        let cases = [4, 5, 8, 8, 13, 16, 70][self.rng.usize(..7)];
        let (modulus, language) = (cases + self.rng.usize(..2), self.language);
        let arm = |case| match language {
            Language::C => {
                let ending = ["break;", "break;", "break;", "", "return x + p[2];"][self.rng.usize(..5)];
                format!("case {case}: {} {ending}\n", self.statements(2))
            }
            Language::Rust => format!("{case} => {{ {} }}\n", self.statements(2)),
        };
        let arms: String = (0..cases).map(arm).collect();
        match language {
            Language::C => format!("switch (x % {modulus}) {{ {arms} }}"),
            Language::Rust => format!("match x.0 % {modulus} {{ {arms} _ => {{}} }}"),
        }
    }

    /// Jumps through a table of labels, or of their differences.
    fn computed_goto(&mut self, n: usize) -> String {
        let jump = if self.rng.bool() {
            format!("static void *const to[] = {{&&a{n}, &&b{n}, &&c{n}}}; goto *to[x % 3];")
        } else {
            format!("static const int to[] = {{0, &&b{n} - &&a{n}, &&c{n} - &&a{n}}}; goto *(&&a{n} + to[x % 3]);")
        };
        let [a, b, c] = [(); 3].map(|()| self.statements(3));
        format!("{{ {jump} a{n}: {a} b{n}: {b} c{n}: {c} }}")
    }

    /// Changes `x`, and may use the register `T`.
    fn assembly(&mut self) -> String {
        let arm = [
            "movs T, #3; 1: adds X, #7; rev X, X; adds X, #9; subs T, #1; bne 1b",
            "ldr T, 1f; b 2f; .balign 4; 1: .word 0x12345; 2: adds X, X, T",
            "adr T, 1f; ldr T, [T, #4]; b 2f; .balign 4; 1: .word 5, 6; 2: adds X, X, T",
            // It reads the instruction that its label names.
            "adr T, 1f; ldrh T, [T]; .balign 4; 1: adds X, X, T; rev X, X; adds X, #9; rev X, X",
            "movs T, #2; ands T, X; add pc, T; nop; adds X, #1; adds X, #2; rev X, X; adds X, #9",
        ];
        let riscv = [
            "li T, 3; 1: addi X, X, 77; xori X, X, 99; addi T, T, -1; bnez T, 1b",
            "lla T, 1f; lw T, 0(T); j 2f; .balign 4; 1: .word 0x12345; 2: add X, X, T",
            "lla T, 1f; lbu T, 0(T); 1: xori X, X, 99; addi X, X, 777; xori X, X, 98; add X, X, T",
        ];
        let choices = if !self.arch.is_arm() { &riscv[..] } else { &arm[..if self.is_execute_only { 1 } else { 5 }] };
        let code = choices[self.rng.usize(..choices.len())].replace("; ", "\\n");
        match self.language {
            Language::C => {
                let (syntax, class) = if self.arch.is_arm() { (".syntax unified\\n", 'l') } else { ("", 'r') };
                let code = code.replace('X', "%0").replace('T', "%1");
                format!(
                    "{{ unsigned t; __asm__ volatile(\"{syntax}{code}\" : \"+{class}\"(x), \"=&{class}\"(t) : : \"cc\"); }}"
                )
            }
            Language::Rust => {
                let [x, t] = if self.arch.is_arm() { ["r0", "r1"] } else { ["a0", "a1"] };
                let code = code.replace('X', x).replace('T', t);
                format!("core::arch::asm!(\"{code}\", inout(\"{x}\") x.0, out(\"{t}\") _);")
            }
        }
    }

    /// A function that keeps its return address where no compiler would, or that indexes its own code.
    fn naked(&mut self, name: &str) -> String {
        let stir = if self.arch.is_arm() {
            "adds r0, r1, #3; rev r0, r0; adds r0, #77; eors r0, r1; rev r0, r0; adds r0, #5"
        } else {
            "addi a0, a1, 333; xori a0, a0, 77; slli a2, a0, 3; add a0, a0, a2; xori a0, a0, 5"
        };
        let (body, rest) = match (self.arch.is_arm(), self.rng.u32(..3)) {
            (true, 0) => ("push {r4, lr}; STIR; bl mix; STIR; pop {r4, pc}", "bx lr"),
            (true, 1) if self.arch != Arch::Thumbv6m => ("push {r4, lr}; STIR; b.w REST", "add sp, #8; bx lr"),
            (true, _) => ("push {r4, lr}; mov r4, lr; bl REST; mov lr, r4; STIR; pop {r4}; add sp, #4; bx lr", "bx lr"),
            (false, 0) => ("addi sp, sp, -16; sw ra, 12(sp); STIR; tail REST", "addi sp, sp, 16; ret"),
            (false, 1) => ("mv t2, ra; call REST; STIR; jr t2", "ret"),
            (false, _) => (
                "STIR; andi a2, a1, 8; lla a3, REST; add a3, a3, a2; jr a3",
                ".option push; .option norelax; tail mix; tail mix; .option pop",
            ),
        };
        let syntax = if self.arch.is_arm() { ".syntax unified; " } else { "" };
        let define = |symbol: &str, code: &str| {
            let code = format!("{syntax}{code}").replace("STIR", stir).replace("REST", &format!("{name}_rest"));
            format!("__attribute__((naked)) void {symbol}(void) {{ __asm__(\"{}\"); }}\n", code.replace("; ", "\\n"))
        };
        define(name, body) + &define(&format!("{name}_rest"), rest)
    }
}
