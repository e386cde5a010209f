//! Precedence, spans and the entry points.

use firmld_grammar::*;

use crate::{covered, script, shape, source};

fn value(text: &str) -> String {
    shape(&parse_defsym(source(&format!("v={text}"))).unwrap().value)
}

#[test]
fn operators_bind_as_in_c() {
    for (bare, bracketed) in [
        ("a || b && c | d ^ e & f", "a || (b && (c | (d ^ (e & f))))"),
        ("a & b == c < d << e + f * g", "a & (b == (c < (d << (e + (f * g)))))"),
        ("a != b >= c >> d - e % f", "a != (b >= (c >> (d - (e % f))))"),
        ("a - b - c / d / e", "(a - b) - ((c / d) / e)"),
        ("a || b ? c : d ? e : f", "(a || b) ? c : (d ? e : f)"),
        ("a ? b ? c : d : e", "a ? (b ? c : d) : e"),
        ("-a * ~!b - +c", "((-a) * (~(!b))) - c"),
    ] {
        assert_eq!(value(bare), value(bracketed));
    }
}

#[test]
fn a_leading_zero_follows_the_dialect() {
    let decimal = Source { leading_zero_is_octal: false, ..source("v=010") };
    assert_eq!(parse_defsym(decimal).unwrap().value.kind, ExprKind::Number(10));
    assert_eq!(value("010"), "{Number(8)}");
}

#[test]
fn spans_cover_their_text_and_no_more() {
    let text = "\u{feff}/* é */ a = (1) + MAX(b, 2) /* c */ ;\r\nrom  = 0x40;\nPROVIDE ( P = 0x8 );";
    let spans: Vec<_> = script(text)
        .iter()
        .map(|command| match command {
            Command::Assign(it) => (covered(text, it.target.span), covered(text, it.value.span)),
            other => panic!("{other:?}"),
        })
        .collect();
    assert_eq!(spans, [("a", "(1) + MAX(b, 2)"), ("rom", "0x40"), ("P", "0x8")]);

    let text = "KEEP(*(.a)) a.o /* c */ *(.b) ";
    let spans: Vec<_> = parse_section_items(source(text))
        .unwrap()
        .iter()
        .map(|item| match item {
            SectionItem::Inputs(rule) => covered(text, rule.span),
            other => panic!("{other:?}"),
        })
        .collect();
    assert_eq!(spans, ["KEEP(*(.a))", "a.o", "*(.b)"]);
}

#[test]
fn included_files_parse_as_the_block_around_them_does() {
    let regions = "A : o = 0, l = 1 INCLUDE b.ld\n";
    let included = Command::Memory(parse_memory_items(source(regions)).unwrap());
    assert_eq!(shape(&[included]), shape(&script(&format!("MEMORY {{ {regions} }}"))));

    let sections = ". = 4; .a : { *(.a) } > A\n";
    let included = Command::Sections(parse_sections_items(source(sections)).unwrap());
    assert_eq!(shape(&[included]), shape(&script(&format!("SECTIONS {{ {sections} }}"))));

    assert_eq!(parse_section_items(source("/* nothing */")), Ok(Vec::new()));
}
