//! Writes the variables, and a `main` that exits with status 0 only if start-up code has done all its work.

use crate::c;
use crate::design::{Design, Object, Placement, Vectors};
use crate::steps::Step;
use firmld_tests::arch::Arch;

pub fn application(design: &Design) -> String {
    let mut head = format!("{}{}{}", macros(design), c::PRELUDE, include_str!("support.c"));
    let late = design.areas.iter().filter(|area| area.is_late);
    let mut body: Vec<_> = late.map(|area| c::step(design, &Step::Initialise(area), &mut head)).collect();
    for input in design.areas.iter().flat_map(|area| &area.inputs) {
        let attribute = match &input.placement {
            Placement::Default => String::new(),
            Placement::Common => "__attribute__((common)) ".into(),
            Placement::Section(name) => format!("__attribute__((section(\"{name}\"))) "),
        };
        for object in &input.contents {
            let (definition, check) = define_and_check(object);
            head += &format!("{attribute}{definition}\n");
            body.push(check);
        }
    }
    if design.has_noinit {
        head += "__attribute__((section(\".noinit\"))) volatile unsigned $boots;\n";
        body.push("$boots = $boots > 100 ? 0 : $boots + 1;".into());
    }
    if design.has_buffer {
        head += "__attribute__((section(\".$buffer_input\"))) volatile char $buffer[64];\n";
        body.push("$buffer[5] = 1; if ($buffer[5] != 1) $quit(4);".into());
    }
    body.extend(design.has_constructors.then(|| "if ($constructed != 3) $quit(5);".into()));
    if let Some(clock) = design.clock_set_up {
        body.push(format!("if ($frequency != {}) $quit(6);", if clock.runs_first { 8 } else { 48 }));
    }
    if design.arch.is_arm() || design.vectors != Vectors::Unchanged {
        body.push(format!("CALL_HANDLER({});", if design.sets_vtor() { 2 } else { 1 }));
    }
    format!("{head}int main(void) {{\n    {}\n    $quit(0);\n}}\n", body.join("\n    "))
}

/// Chooses the parts of `support.c`.
fn macros(design: &Design) -> String {
    // Status bits that QEMU's boards have: the nRF51's clock has started, or a UART can take a byte.
    let ready = match design.arch {
        Arch::Thumbv6m => "READY (*(volatile unsigned *)0x40000100 & 1)",
        Arch::Rv32 | Arch::Rv64 => "READY (*(volatile unsigned char *)0x10000005 & 0x20)",
        _ => "READY !(*(volatile unsigned *)0x40004004 & 1)",
    };
    let macros = [
        (ready, design.clock_set_up.is_some()),
        ("TIMEOUT 5000", design.clock_set_up.is_some_and(|clock| clock.has_timeout)),
        ("VECTORS_IN_FLASH", design.sets_vtor() && design.vectors == Vectors::InFlash),
        ("VECTORS_IN_RAM", design.vectors == Vectors::InRam),
        ("CONSTRUCTORS", design.has_constructors),
        ("OWN_LIBRARY", design.has_own_library),
    ];
    macros.iter().filter(|(_, is_defined)| *is_defined).map(|(text, _)| format!("#define {text}\n")).collect()
}

fn define_and_check(object: &Object) -> (String, String) {
    match *object {
        Object::Function { ref name, base } => (
            format!("__attribute__((noinline)) int {name}(void) {{ volatile int n = {base}; return n; }}"),
            format!("if ({name}() != {base}) $quit(1);"),
        ),
        Object::Variable { ref name, element, length: None, base } => {
            let value = if base == 0 { String::new() } else { format!(" = {base}") };
            (format!("volatile {element} {name}{value};"), format!("if ({name}++ != {base}) $quit(1);"))
        }
        Object::Variable { ref name, element, length: Some(length), base } => {
            let values: Vec<_> = (base..base + length).map(|value| value.to_string()).collect();
            let (values, expected) = if base == 0 {
                (String::new(), "0".into())
            } else {
                (format!(" = {{{}}}", values.join(", ")), format!("{base} + i"))
            };
            (
                format!("volatile {element} {name}[{length}]{values};"),
                format!("for (int i = 0; i < {length}; i++) if ({name}[i] != {expected}) $quit(1);"),
            )
        }
    }
}
