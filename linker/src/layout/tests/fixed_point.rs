//! The walks through the script settle on addresses that agree with it, or else the link fails.

use fastrand::Rng;
use object::Architecture;

use super::{assert_disjoint, converged};
use crate::base::dialect::Dialect;
use crate::layout::{Layout, validate, walk};
use crate::passes::tests::inputs::{DIALECTS, TestLink, TestSection, id_of};

const SEEDS: u64 = 150;

/// Ten bytes of code and twenty of data, under this script.
fn small_link(dialect: Dialect, script: &str) -> TestLink {
    let sections = vec![TestSection::new(".text.f", 10, 2), TestSection::new(".data.d", 20, 4)];
    TestLink::new(Architecture::Arm, dialect, sections, script)
}

fn value_of(layout: &Layout, symbol: &str) -> u64 {
    layout.symbol_named(symbol).unwrap_or_else(|| panic!("{symbol} has no value"))
}

#[test]
fn a_section_may_be_placed_by_the_size_of_a_later_one() {
    let script = "SECTIONS {
        .text 0x1000 + SIZEOF(.data) : { *(.text.*) text_end = .; }
        .data 0x2000 - SIZEOF(.data) : { *(.data.*) }
    }";
    for dialect in DIALECTS {
        let values = converged(&small_link(dialect, script), |layout| {
            assert_eq!(layout.addresses.problems, []);
            ["text_end", "d"].map(|symbol| value_of(&layout, symbol))
        });
        assert_eq!(values, Ok([0x1000 + 20 + 10, 0x2000 - 20]), "{dialect:?}");
    }
}

#[test]
fn a_chain_of_forward_references_settles_and_leaves_no_error() {
    // Each walk resolves one more link of the chain, and finds the others undefined.
    let chain: String = (0..30).map(|index| format!("s{index} = s{} + 1;\n", index + 1)).collect();
    let script = format!("{chain} SECTIONS {{ .text 0x1000 : {{ *(.text.*) s30 = .; }} .data : {{ *(.data.*) }} }}");
    for dialect in DIALECTS {
        let first = converged(&small_link(dialect, &script), |layout| {
            assert_eq!(layout.addresses.problems, []);
            value_of(&layout, "s0")
        });
        assert_eq!(first, Ok(0x1000 + 10 + 30), "{dialect:?}");
    }
}

#[test]
fn a_script_that_never_settles_is_an_error_that_names_the_section() {
    let grows = ".text ADDR(.data) + 0x100 : { *(.text.*) } .data : { *(.data.*) }";
    let alternates = ".text (ADDR(.data) < 0x2000 ? 0x3000 : 0x1000) : { *(.text.*) } .data : { *(.data.*) }";
    for dialect in DIALECTS {
        for sections in [grows, alternates] {
            let result = converged(&small_link(dialect, &format!("SECTIONS {{ {sections} }}")), |_| ());
            assert_eq!(result, Err("the layout never settles: .text keeps changing\n".to_owned()), "{dialect:?}");
        }
    }
}

#[test]
fn symbols_that_define_each_other_are_an_error() {
    for dialect in DIALECTS {
        let link = small_link(dialect, "a = b; b = a; SECTIONS { .text : { *(.text.*) } .data : { *(.data.*) } }");
        let failure = converged(&link, |layout| validate(&layout).unwrap_err()).unwrap();
        assert!(failure.0[0].message.contains("depends on itself"), "{dialect:?}: {}", failure.0[0].message);
    }
}

/// Output sections `.out0`, `.out1` and so on, in flash and RAM. Ahead of them all, `address0`, `load0` and `size0`
/// and their relatives ask where each will lie. Some sections are padded by the size of a later one.
fn random_link(seed: u64, dialect: Dialect) -> (TestLink, usize) {
    let mut rng = Rng::with_seed(seed);
    let (count, mut sections) = (rng.usize(1..8), Vec::new());
    let (mut queries, mut outputs) = (String::new(), String::new());
    for output in 0..count {
        let kinds = [("text", "> FLASH"), ("rodata", "> FLASH"), ("data", "> RAM AT> FLASH"), ("bss", "> RAM")];
        let (kind, regions) = rng.choice(kinds).unwrap();
        let mut statements = String::new();
        for _ in 0..rng.usize(1..5) {
            let name = format!(".{kind}.s{}", sections.len());
            statements += &format!("*({name}) ");
            sections.push(TestSection::new(&name, rng.usize(1..200), 1 << rng.u32(..7)));
            match rng.usize(..6) {
                0 => statements += &format!(". = ALIGN({}); ", 1 << rng.u32(..7)),
                1 if output + 1 < count => {
                    statements += &format!(". += SIZEOF(.out{}); ", rng.usize(output + 1..count))
                }
                _ => {}
            }
        }
        let name = format!(".out{output}");
        queries += &format!("address{output} = ADDR({name}); load{output} = LOADADDR({name});\n");
        queries += &format!("size{output} = SIZEOF({name});\n");
        outputs += &format!("{name} : ALIGN({}) {{ {statements}}} {regions}\n", 1 << rng.u32(..8));
    }
    let memory = "MEMORY { FLASH : ORIGIN = 0x1002, LENGTH = 16M  RAM : ORIGIN = 0x20000001, LENGTH = 16M }";
    let script = format!("{memory}\n{queries}SECTIONS {{\n{outputs}}}");
    (TestLink::new(Architecture::Arm, dialect, sections, &script), count)
}

/// Runs `check` on the layout of each random link. It also gets the number of outputs, and words for a failure.
fn for_random_links(check: impl Fn(Layout, &TestLink, usize, &str)) {
    for seed in 0..SEEDS {
        for dialect in DIALECTS {
            let (link, count) = random_link(seed, dialect);
            let context = format!("seed {seed}, {dialect:?}\n{}\n", link.script);
            assert_eq!(converged(&link, |layout| check(layout, &link, count, &context)), Ok(()), "{context}");
        }
    }
}

#[test]
fn inputs_are_aligned_and_lie_inside_their_outputs_without_overlap() {
    for_random_links(|layout, link, _, context| {
        let (mut running, mut stored) = (Vec::new(), Vec::new());
        for section in &link.objects[0] {
            let id = id_of(layout.program, section);
            let (start, size) = (layout.addresses.sections[id], section.bytes.len() as u64);
            let output = layout.addresses.outputs[layout.output_of[id].unwrap()];
            assert_eq!(start % section.align, 0, "{context}{} is misaligned", section.name);
            assert_eq!(output.address % output.align.max(section.align), 0, "{context}an output is misaligned");
            assert!(output.address <= start && start + size <= output.end(), "{context}{} is outside", section.name);
            running.push(start..start + size);
            if section.kind != object::elf::SHT_NOBITS {
                let load_address = output.load_address + (start - output.address);
                stored.push(load_address..load_address + size);
            }
        }
        assert_disjoint(running, context);
        assert_disjoint(stored, context);
    });
}

#[test]
fn forward_references_see_the_final_addresses_and_another_walk_changes_nothing() {
    for_random_links(|mut layout, _, count, context| {
        for index in 0..count {
            let placed = layout.addresses.outputs[layout.section_map.by_name[format!(".out{index}").as_bytes()]];
            let seen = ["address", "load", "size"].map(|query| value_of(&layout, &format!("{query}{index}")));
            assert_eq!(seen, [placed.address, placed.load_address, placed.size], "{context}.out{index}");
        }
        let (before, inputs) = (layout.addresses.snapshot(), layout.addresses.sections.clone());
        walk::walk(&mut layout, &before);
        assert_eq!(layout.addresses.sections, inputs, "{context}");
        assert_eq!(layout.addresses.outputs, before.outputs, "{context}");
        assert_eq!(layout.addresses.slots, before.slots, "{context}");
    });
}
