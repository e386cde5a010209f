//! Writes start-up code in Thumb assembly. A loop takes its destination in `r0`, its source in `r1`, and its end or
//! size in `r2`.

use crate::design::{Design, Loop, Shape};
use crate::steps::Step;
use firmld_tests::arch::Arch;

const HEAD: &str = r#".syntax unified; .thumb
.section .$head, "a"
.word $stack_top, $reset
.rept 9; .word $on_fault; .endr
.word $on_call, $on_fault, $on_fault, $on_fault, $on_fault
.section .text.$reset, "ax"
.global $reset; .type $reset, %function; .thumb_func
$reset:
"#;

pub fn start_up(design: &Design, steps: &[Step]) -> String {
    let code: Vec<_> = steps.iter().map(|own| step(design, own)).collect();
    format!("{HEAD}{}\nb .\n.size $reset, . - $reset\n", code.join("\n"))
}

fn step(design: &Design, step: &Step) -> String {
    match *step {
        Step::Call(function) => format!("bl {function}"),
        Step::Initialise(area) => {
            let role = area.role;
            let source = if area.is_copied { format!("ldr r1, =${role}_load; ") } else { String::new() };
            let bound = match area.style.takes_size() {
                true if design.uses_size_symbol(area) => format!("ldr r2, =${role}_size"),
                true => format!("ldr r2, =${role}_end; subs r2, r2, r0"),
                false => format!("ldr r2, =${role}_end"),
            };
            format!("ldr r0, =${role}_start; {source}{bound}\n{}", sweep(design, area.style, area.is_copied))
        }
        Step::Table { name, is_copied, style } => {
            let (source, sweep) = (if is_copied { "ldm r7!, {r1}" } else { "" }, sweep(design, style, is_copied));
            format!(
                "ldr r7, ={name}_start\n3: ldr r0, ={name}_end; cmp r7, r0; bhs 4f\n\
                 ldm r7!, {{r0, r2}}; {source}\n{sweep}\nb 3b; 4:"
            )
        }
        Step::Constructors => "ldr r4, =$constructors_start; ldr r5, =$constructors_end\n\
                               b 2f; 1: ldm r4!, {r0}; blx r0; 2: cmp r4, r5; bne 1b"
            .into(),
    }
}

fn sweep(design: &Design, Loop { shape, unit, .. }: Loop, is_copied: bool) -> String {
    let suffix = if unit == 1 { "b" } else { "" };
    let transfer = |load: String, store: String| if is_copied { format!("{load}; {store}") } else { store };
    let access = |name: &str, base: &str| match unit {
        16 => format!("{}m {base}!, {{r3-r6}}", &name[..2]),
        _ if design.arch == Arch::Thumbv6m => format!("{name}{suffix} r3, [{base}]; adds {base}, #{unit}"),
        _ => format!("{name}{suffix} r3, [{base}], #{unit}"),
    };
    let advance = transfer(access("ldr", "r1"), access("str", "r0"));
    let at = |index| transfer(format!("ldr{suffix} r3, [r1, {index}]"), format!("str{suffix} r3, [r0, {index}]"));
    let zeros = match unit {
        _ if is_copied => "",
        16 => "movs r3, #0; movs r4, #0; movs r5, #0; movs r6, #0\n",
        _ => "movs r3, #0\n",
    };
    let body = match shape {
        Shape::Below => format!("b 2f; 1: {advance}; 2: cmp r0, r2; blo 1b"),
        Shape::Unequal => format!("1: cmp r0, r2; beq 2f; {advance}; b 1b; 2:"),
        Shape::Counted => format!("1: subs r2, #{unit}; blt 2f; {advance}; b 1b; 2:"),
        Shape::IndexUp => format!("movs r4, #0; b 2f; 1: {}; adds r4, #{unit}; 2: cmp r4, r2; bcc 1b", at("r4")),
        Shape::IndexDown => format!("cmp r2, #0; ble 2f; 1: subs r2, #{unit}; {}; bgt 1b; 2:", at("r2")),
        Shape::Call => return if is_copied { "bl memcpy" } else { "movs r1, #0; bl memset" }.into(),
    };
    format!("{zeros}{body}")
}
