//! The judges themselves: each must pass what is right and catch what is wrong. None runs firmld.

use anyhow::{Context, Result};
use firmld_tests::case::Case;
use firmld_tests::compare;
use firmld_tests::generate::Program;
use firmld_tests::image::{Image, require_none};
use firmld_tests::linker::Dialect;

#[test]
fn a_printed_case_is_the_same_link_as_its_generated_objects() -> Result<()> {
    let mut compared = 0;
    for (seed, dialect) in (0..24).zip([Dialect::Gnu, Dialect::Lld].into_iter().cycle()) {
        let program = Program::generate(seed, dialect);
        let Ok(direct) = program.oracle_image() else {
            continue;
        };
        let case = program.to_case("Generated.");
        let assembled = Case::parse(&case)?.oracle_image(dialect)?;
        require_none(&assembled.differences(&direct, &[])).context(case)?;
        compared += 1;
    }
    assert!(compared >= 20, "only {compared} programs link");
    Ok(())
}

/// Links a program with its sections in the given order, and with one symbol swapped for another.
fn link(arch: &str, body: &str, sort: &str, swap: (&str, &str)) -> Result<Image> {
    let function = |name, body: &str| {
        format!(".section .text.{name},\"ax\"; .type {name}, %function; {name}: {body}; .size {name}, . - {name}\n")
    };
    let variable = |name| format!(".section .data.{name},\"aw\"; {name}: .word 1, 1; .size {name}, 8\n");
    let source = [
        function("main", &body.replace(swap.0, swap.1)),
        function("callee", "nop"),
        function("another", "nop"),
        variable("variable"),
        variable("second"),
    ];
    let syntax = if arch == "rv32" { ".option norelax" } else { ".syntax unified" };
    let case = format!(
        "about = ''\narch = '{arch}'\nargs = '-T link.ld a.o'\noracle = 'lld'\n[files]\n'a.s' = '''{syntax}\n{}'''\n\
         'link.ld' = 'SECTIONS {{ .text 0x1000 : {{ *({sort}(.text.*)) }} .data 0x9000 : {{ *({sort}(.data.*)) }} }}'",
        source.concat()
    );
    Case::parse(&case)?.oracle_image(Dialect::Lld)
}

#[test]
fn comparing_functions_ignores_the_layout_but_not_the_targets() -> Result<()> {
    let programs = [
        ("thumbv7m", "bl callee; movw r0, #:lower16:variable; movt r0, #:upper16:variable"),
        ("thumbv7m", "beq.w callee; ldr r0, =variable; .ltorg"),
        ("rv32", "call callee; lui a0, %hi(variable); sw a1, %lo(variable)(a0)"),
        ("rv32", "jal callee; lla a0, variable"),
    ];
    for (arch, body) in programs {
        let reference = link(arch, body, "SORT_NONE", ("", ""))?;
        let moved = link(arch, body, "SORT", ("", ""))?;
        assert!(!moved.differences(&reference, &[]).is_empty(), "{body}");
        require_none(&compare::functions(&moved, &reference)?.differences).context(body)?;
        for swap in [("callee", "another"), ("variable", "second+4"), ("variable", "variable+4")] {
            let wrong = link(arch, body, "SORT", swap)?;
            assert_eq!(compare::functions(&wrong, &reference)?.differences.len(), 1, "{body} {swap:?}");
        }
    }
    Ok(())
}

#[test]
fn a_case_must_expect_something_and_use_known_keys() {
    let parse = |keys| Case::parse(&format!("about = ''\narch = 'rv32'\nargs = ''\n{keys}\n[files]"));
    assert!(parse("boots = true").is_ok());
    for keys in ["", "boot = true", "boots = true\nerror = []"] {
        assert!(parse(keys).is_err(), "{keys}");
    }
}
