//! Bad scripts get a message and a culprit, and never a panic.

use firmld_grammar::*;

use crate::{covered, script, source};

#[test]
fn errors_name_their_culprit() {
    #[rustfmt::skip]
    let cases = [
        ("v = 1; /* lost", "this comment never ends", "/*"),
        ("SECTIONS { .o : { *(.a /* lost", "this comment never ends", "/*"),
        ("v = 1 /* lost", "this comment never ends", "/*"),
        ("ASSERT(1, \"lost)", "this string never ends", "\""),
        ("v = 1\n\nw = 2;", "expected `;` after the assignment", "1"),
        ("v = 1 /* one */\n# two\nw = 2;", "expected `;` after the assignment", "1"),
        ("v = (1) /* one */ w = 2;", "expected `;` after the assignment", ")"),
        ("SECTIONS { .o : { lib/*.o(.a) } /* one */\n", "expected `}`, but the text ends", "}"),
        ("SECTIONS { .o : { v = 1 *(.k1) } }", "expected `;`", ")"),
        ("SECTIONS { .o : { *(.k1) v = 1 } }", "expected `;`", "1"),
        ("PROVIDE(a = 1) v = 2;", "expected `;`", ")"),
        ("SECTIONS { .o : { PROVIDE(a = 1) *(.k1) } }", "expected `;`", ")"),
        ("v = 2G;", "not a number", "2G"),
        ("v = 4KB;", "not a number", "4KB"),
        ("v = 0x10000000000000000;", "64 bits", "0x10000000000000000"),
        ("v = 1 + ;", "expected an expression, found `;`", ";"),
        ("v = MAX(1);", "takes two arguments", "MAX(1)"),
        ("v = CONSTANT(X);", "MAXPAGESIZE", "X"),
        ("MEMORY { R : ORIGIN = 0, LENGTH = 2G }", "not a number", "2G"),
        ("MEMORY { R : ORIGIN=0x0,LEN=1M }", "expected `LENGTH`", "LEN"),
        ("MEMORY { R (rx!p) : o = 0, l = 1 }", "region attribute", "p"),
        ("SECTION { }", "expected a command", "SECTION"),
        ("SECTIONS { .o { } }", "expected `:` after the output section", "{"),
        ("SECTIONS { .o : { *(.a) }\n", "expected `}`, but the text ends", "}"),
        ("SECTIONS { .o : { *(.a } }", "expected `)`", "}"),
        ("SECTIONS { .o : { } >A >B }", "already has", ">B"),
        ("SECTIONS { .o : { CLASS(a b) } }", "expected `)`", "b"),
        ("SECTIONS { .o : { CLASS() } }", "expected a name", ")"),
        ("SECTIONS { CLASS(a) { KEEP(CLASS(b)) } }", "cannot refer to a class", "CLASS(b)"),
        ("SECTIONS { CLASS(a) { (.a) } }", "expected an input section description or `}`", "("),
        ("SECTIONS { CLASS(a) { .a) } }", "expected an input section description or `}`", ")"),
        ("SECTIONS { CLASS(a) { *(.a) v = 1; } }", "expected an input section description or `}`", "v"),
        ("SECTIONS { CLASS(a) { LONG(1) } }", "expected an input section description or `}`", "LONG"),
        ("SECTIONS { .o : { INPUT_SECTION_FLAGS(X) *(.a) } }", "not a section flag", "X"),
        ("PHDRS { a PT_LAOD; }", "not a program header type", "PT_LAOD"),
        ("OUTPUT_FORMAT(a, b)", "one or three", "OUTPUT_FORMAT(a, b)"),
        ("INSERT NEAR .text", "`AFTER` or `BEFORE`", "NEAR"),
    ];
    for (text, message, culprit) in cases {
        let error = parse_script(source(text)).expect_err(text);
        assert!(error.message.contains(message), "`{text}` gave: {error}");
        assert_eq!(covered(text, error.span), culprit, "{text}");
    }
    for text in ["", "v", "=1", "v=", "v=1 2"] {
        assert!(parse_defsym(source(text)).is_err(), "{text}");
    }
}

#[test]
fn runaway_nesting_is_refused() {
    for (start, repeated, end, closer) in [
        ("v = ", "(", "1", ")"),
        ("v = ", "-", "1", ""),
        ("v = ", "-(", "1", ")"),
        ("v = ", "MAX(1, ", "1", ")"),
        ("v = ", "1 ? 1 : ", "1", ""),
        ("v = ", "1 ? ", "1", " : 1"),
        ("v = ", "1 + ", "1", ""),
        ("v = ", "1 || 1 && 1 | 1 ^ 1 & 1 == 1 < 1 << 1 + 1 * (", "1", ")"),
    ] {
        for count in [MAX_DEPTH + 1, 20_000] {
            let text = [start, &repeated.repeat(count), end, &closer.repeat(count), ";"].concat();
            let error = parse_script(source(&text)).expect_err(repeated);
            assert!(error.message.contains("deep"), "`{repeated}` gave: {error}");
        }
    }
    for (start, repeated) in [
        ("SECTIONS { .o : { *(", "SORT("),
        ("SECTIONS { .o : { ", "SORT("),
        ("SECTIONS { .o : { ", "EXCLUDE_FILE(a) "),
        ("SECTIONS { .o ", "("),
        ("INPUT(", "AS_NEEDED("),
        ("VERSION ", "{"),
    ] {
        assert!(parse_script(source(&(start.to_owned() + &repeated.repeat(20_000)))).is_err());
    }
}

#[test]
fn as_needed_nests_no_deeper_than_expressions() {
    let nested = |count: usize| format!("INPUT({}a.o{})", "AS_NEEDED(".repeat(count), ")".repeat(count));
    assert_eq!(crate::shape(&script(&nested(MAX_NESTING - 1))), r#"[Input([{"a.o"}])]"#);
    assert!(parse_script(source(&nested(MAX_NESTING))).unwrap_err().message.contains("deep"));
}

#[test]
fn a_long_row_of_exclusions_is_not_nesting() {
    let text = "EXCLUDE_FILE(a.o) ".repeat(20_000) + "*(.text)";
    let items = parse_section_items(source(&text)).unwrap();
    assert!(matches!(&items[..], [SectionItem::Inputs(rule)] if rule.excluded_files.len() == 20_000));
}

#[test]
fn depth_within_the_limits_is_accepted() {
    assert_eq!(script(&format!("v = 1{};", " + 1".repeat(MAX_DEPTH - 1))).len(), 1);
    let (open, close) = ("(".repeat(MAX_NESTING), ")".repeat(MAX_NESTING));
    assert_eq!(script(&format!("v = {open}1{close};")).len(), 1);
}

#[test]
fn token_soup_gives_a_tree_or_a_located_error() {
    let whole = "ENTRY ( a ) rom = 0x4; MEMORY { R ( rx ) : o = 0 , l = 1K } PHDRS { p PT_LOAD FLAGS ( 5 ) ; } \
        SECTIONS { .o 4 ( READONLY ( TYPE = 1 ) ) : AT ( 8 ) { KEEP ( SORT ( * ) ( EXCLUDE_FILE ( b ) .a ) ) \
        [ .b ] FILL ( 0x1 ) ASCIZ \"é\" v += - MAX ( 1 , . ) ? ADDR ( .o ) : 2 ; /* c */ } > R : p = 0 \
        OVERLAY : { .c { INPUT_SECTION_FLAGS ( ! 1 ) c.o } } } ASSERT ( 1 , m ) INSERT AFTER .o";
    assert_eq!(script(whole).len(), 7);
    let tokens: Vec<&str> = whole.split(' ').collect();
    let mut seed = 1_u64;
    let mut below = |limit: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
        (seed >> 33) as usize % limit
    };
    for _ in 0..3000 {
        let mut mutant = tokens.clone();
        for _ in 0..=below(3) {
            let at = below(mutant.len());
            match below(8) {
                0 => mutant.truncate(at + 1),
                1..4 => mutant[at] = "",
                _ => mutant.insert(at, tokens[below(tokens.len())]),
            }
        }
        let text = mutant.join(if below(8) == 0 { "" } else { " " });
        if let Err(error) = parse_script(source(&text)) {
            assert!(!covered(&text, error.span).is_empty(), "`{text}` gave {error:?}");
            assert!(!error.message.contains("deep"), "`{text}` gave {error:?}");
        }
    }
}
