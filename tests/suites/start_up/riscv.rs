//! Writes start-up code in RISC-V assembly. A loop takes its destination in `a0`, its source in `a1`, and its end or
//! size in `a2`.

use crate::design::{Design, Loop, Shape, Vectors};
use crate::fault::Fault;
use crate::steps::Step;

/// The trap handler, and the first instructions. Start-up code in C needs them too.
pub fn entry(design: &Design, fault: Option<Fault>) -> String {
    let mut lines = vec![".option arch, +zicsr"];
    if design.vectors == Vectors::InFlash {
        lines.push(".section .text.$on_trap, \"ax\"; .balign 4");
        lines.extend((fault == Some(Fault::UnalignedVectors)).then_some("c.nop"));
        lines.push("$on_trap: csrr a0, mcause; addi a0, a0, -11; beqz a0, 1f; tail $on_fault");
        lines.push("1: csrr a0, mepc; addi a0, a0, 4; csrw mepc, a0; mret");
    }
    lines.push(".section .$head, \"ax\"; .global $reset; .type $reset, @function\n$reset:");
    if design.has_global_pointer && fault != Some(Fault::GlobalPointerNotLoaded) {
        lines.push(".option push; .option norelax; la gp, __global_pointer$\n.option pop");
    }
    lines.push("la sp, $stack_top");
    lines.extend((design.vectors == Vectors::InFlash).then_some("la t0, $on_trap; csrw mtvec, t0"));
    lines.join("\n") + "\n"
}

pub fn start_up(design: &Design, steps: &[Step], fault: Option<Fault>) -> String {
    let code: Vec<_> = steps.iter().map(|own| step(design, own)).collect();
    format!("{}{}\n1: j 1b\n.size $reset, . - $reset\n", entry(design, fault), code.join("\n"))
}

fn step(design: &Design, step: &Step) -> String {
    let word = design.word_size();
    let take = |to| format!("l{} {to}, 0(s0); addi s0, s0, {word}", if word == 8 { 'd' } else { 'w' });
    match *step {
        Step::Call(function) => format!("call {function}"),
        Step::Initialise(area) => {
            let role = area.role;
            let source = if area.is_copied { format!("la a1, ${role}_load; ") } else { String::new() };
            let bound = match area.style.takes_size() {
                true if design.uses_size_symbol(area) => {
                    format!("lui a2, %hi(${role}_size); addi a2, a2, %lo(${role}_size)")
                }
                true => format!("la a2, ${role}_end; sub a2, a2, a0"),
                false => format!("la a2, ${role}_end"),
            };
            format!("la a0, ${role}_start; {source}{bound}\n{}", sweep(area.style, area.is_copied))
        }
        Step::Table { name, is_copied, style } => {
            let fields: Vec<_> =
                ["a0", "a2", "a1"][..if is_copied { 3 } else { 2 }].iter().map(|to| take(*to)).collect();
            let (fields, sweep) = (fields.join("; "), sweep(style, is_copied));
            format!("la s0, {name}_start; la s1, {name}_end\n3: bgeu s0, s1, 4f; {fields}\n{sweep}\nj 3b; 4:")
        }
        Step::Constructors => format!(
            "la s0, $constructors_start; la s1, $constructors_end\nj 2f; 1: {}; jalr a0; 2: bne s0, s1, 1b",
            take("a0")
        ),
    }
}

fn sweep(Loop { shape, unit, .. }: Loop, is_copied: bool) -> String {
    let suffix = if unit == 1 { 'b' } else { 'w' };
    let transfer = |to: &str, from: &str| {
        let one = |offset| match is_copied {
            true => format!("l{suffix} t0, {offset}({from}); s{suffix} t0, {offset}({to}); "),
            false => format!("s{suffix} zero, {offset}({to}); "),
        };
        (0..unit).step_by(4).map(one).collect::<String>()
    };
    let source = |text: String| if is_copied { text } else { String::new() };
    let advance = format!("{}{}addi a0, a0, {unit}", transfer("a0", "a1"), source(format!("addi a1, a1, {unit}; ")));
    let at =
        |index| format!("add t1, a0, {index}; {}{}", source(format!("add t2, a1, {index}; ")), transfer("t1", "t2"));
    match shape {
        Shape::Below => format!("bgeu a0, a2, 2f; 1: {advance}; bltu a0, a2, 1b; 2:"),
        Shape::Unequal => format!("1: beq a0, a2, 2f; {advance}; j 1b; 2:"),
        Shape::Counted => format!("blez a2, 2f; 1: {advance}; addi a2, a2, -{unit}; bgtz a2, 1b; 2:"),
        Shape::IndexUp => format!("li a3, 0; j 2f; 1: {}addi a3, a3, {unit}; 2: bltu a3, a2, 1b", at("a3")),
        Shape::IndexDown => format!("1: addi a2, a2, -{unit}; bltz a2, 2f; {}j 1b; 2:", at("a2")),
        Shape::Call => if is_copied { "call memcpy" } else { "li a1, 0; call memset" }.into(),
    }
}
