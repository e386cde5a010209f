//! lld's section classes.

use firmld_grammar::*;

use crate::{covered, source};

#[test]
fn a_class_holds_input_section_descriptions() {
    let text = r#"CLASS(code) { *(.text .text.*) KEEP(a.o(.init)); } CLASS ( "h)" ) { }"#;
    let items = parse_sections_items(source(text)).unwrap();
    let [SectionsItem::Class(code), SectionsItem::Class(empty)] = &items[..] else { panic!("{items:?}") };
    assert_eq!((&*code.name.text, covered(text, code.name.span)), ("code", "code"));
    let rules: Vec<_> = code.rules.iter().map(|rule| (&*rule.file, rule.patterns.len(), rule.keep)).collect();
    assert_eq!(rules, [("*", 2, false), ("a.o", 1, true)]);
    assert_eq!((&*empty.name.text, empty.rules.len()), ("h)", 0));
}

#[test]
fn a_reference_may_be_kept_and_may_ask_for_flags() {
    let text = r#"CLASS(a)CLASS( b ) KEEP(CLASS("c")) INPUT_SECTION_FLAGS(SHF_ALLOC & !SHF_WRITE) CLASS (d) "#;
    let items = parse_section_items(source(text)).unwrap();
    let references = items.iter().map(|item| match item {
        SectionItem::Class(own) => {
            (covered(text, own.span), &*own.name.text, own.keep, own.with_flags, own.without_flags)
        }
        _ => panic!("{item:?}"),
    });
    let expected = [
        ("CLASS(a)", "a", false, 0, 0),
        ("CLASS( b )", "b", false, 0, 0),
        (r#"KEEP(CLASS("c"))"#, "c", true, 0, 0),
        ("INPUT_SECTION_FLAGS(SHF_ALLOC & !SHF_WRITE) CLASS (d)", "d", false, 2, 1),
    ];
    assert_eq!(references.collect::<Vec<_>>(), expected);
}

#[test]
fn the_keyword_is_not_reserved() {
    let items = parse_sections_items(source("CLASS = 1; CLASS (NOLOAD) : { CLASS.o(.a) CLASS }")).unwrap();
    let [SectionsItem::Assign(_), SectionsItem::Section(section)] = &items[..] else { panic!("{items:?}") };
    assert_eq!((&*section.name.text, &section.kind), ("CLASS", &SectionKind::NoLoad));
    assert!(matches!(section.body[..], [SectionItem::Inputs(_), SectionItem::Inputs(_)]));
}
