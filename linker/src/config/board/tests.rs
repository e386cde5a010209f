//! The tree that a board is lowered to: its printed form, and where its nodes point.

use firmld_boards::conventions::Runtime;
use firmld_boards::{Board, Shape};
use firmld_grammar::{Command, SectionItem, SectionsItem, Source, Span};

use super::lower::lower;
use super::needs::{Needs, Orphan};
use super::print;
use crate::model::board::LoadedBoard;

/// Between them, these reach every kind of statement that lowering makes.
const SETTINGS: [&str; 3] = [
    "",
    "stack = { size = '2K', position = 'top' }
     heap.size = 512
     symbols = { ALIGN = '(main - (start of FLASH - 4)) / 2', alias = 'main' }
     image = { length = '64K', fill = 0xa5 }
     stamp.sum.kind = 'crc32'
     rule.header = { section = '.header', position = 'start', keep = true, length = 64 }",
    "image.length = '64K'
     memory.FAR = { kind = 'ram', origin = 0x60000000, length = '16K' }
     memory.LATE = { kind = 'ram', origin = 0x70000000, length = '16K', init = 'call' }
     rule.guarded = { section = '.guarded', region = 'RAM', mpu = true, start-symbol = 'ALIGN', end-symbol = 'a b' }
     rule.fixed = { symbol = 'buffer', address = 0x60001000 }
     rule.late = { object = 'late.o', region = 'LATE', align = 64 }",
];

fn board(base: &str, settings: &str) -> LoadedBoard {
    let text = format!("extends = '{base}'\n{settings}");
    let board: Board = firmld_boards::load("board.toml", |_| Ok(text.clone().into_bytes())).unwrap();
    LoadedBoard { board, first_source: 0, leftovers: Default::default() }
}

/// A tree's debug form, without what only says where and how it was written.
fn meaning(mut commands: Vec<Command>) -> Vec<String> {
    for command in &mut commands {
        let Command::Sections(items) = command else { continue };
        for item in items {
            let SectionsItem::Section(section) = item else { continue };
            section.body.retain(|item| !matches!(item, SectionItem::Comment(_)));
        }
    }
    let without = |text: String, start: &str, end: char| {
        let mut parts = text.split(start);
        let first = parts.next().unwrap().to_owned();
        parts.fold(first, |kept, part| kept + part.split_once(end).unwrap().1)
    };
    commands.iter().map(|command| without(without(format!("{command:?}"), "Span {", '}'), "notation: ", ' ')).collect()
}

#[test]
fn a_printed_tree_parses_to_the_same_tree() {
    for base in ["stm32f407vgt6", "qemu-virt-rv32", "qemu-virt-rv64"] {
        for loaded in SETTINGS.map(|settings| board(base, settings)) {
            for &runtime in Runtime::ALL {
                let typical = Needs::typical(&loaded.board, runtime);
                let orphans = [(".gnu.sgstubs", Shape::Code), ("table", Shape::Data), ("pool", Shape::Bss)];
                let orphans = orphans.map(|(name, shape)| Orphan { name: name.into(), shape, is_kept: false }).into();
                let unusual = Needs { orphans, packed_room: Some(40), high_interrupts: vec![40], ..typical.clone() };
                for needs in [typical, unusual] {
                    let built = lower(&loaded, &needs).commands;
                    let text = print::script(&built);
                    let source = Source { text: &text, id: 0, leading_zero_is_octal: true };
                    let (built, parsed) = (meaning(built), meaning(firmld_grammar::parse_script(source).unwrap()));
                    assert!(built == parsed, "{base} on {}:\n{text}", runtime.name);
                }
            }
        }
    }
}

#[test]
fn a_block_points_at_its_rule_and_a_standard_section_at_its_region() {
    let loaded = board("stm32f407vgt6", SETTINGS[2]);
    let commands = lower(&loaded, &Needs::typical(&loaded.board, Runtime::PICOLIBC)).commands;
    let covered = |span: Span| &loaded.board.sources[span.source as usize].text[span.start as usize..span.end as usize];
    let Command::Sections(items) = &commands[1] else { panic!("SECTIONS follows MEMORY") };
    for (name, origin) in [(".guarded", "guarded"), (".late.bss", "late"), (".text", "FLASH"), (".bss", "RAM")] {
        let mut sections = items.iter().filter_map(|item| match item {
            SectionsItem::Section(section) => Some(section),
            _ => None,
        });
        let section = sections.find(|section| section.name.text == name).unwrap();
        assert_eq!(covered(section.name.span), origin);
        let span = if [".text", ".bss"].contains(&name) { Span::default() } else { section.name.span };
        let is_located = |item: &SectionItem| match item {
            SectionItem::Assign(own) => [own.target.span, own.value.span] == [span; 2],
            SectionItem::Inputs(rule) => rule.span == span,
            _ => false,
        };
        assert!(section.body.iter().all(is_located), "{section:?}");
    }
}
