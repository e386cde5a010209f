//! Prints the tree that a board is lowered to, as a GNU script.

use firmld_grammar::print::{self, Style};
use firmld_grammar::{Assignment, BinaryOp, Command, Expr, ExprKind, MemoryItem, Name, OutputSection};
use firmld_grammar::{SectionItem, SectionKind, SectionsItem};

/// The text of a lowered board. It panics at the kinds of statement that lowering never makes.
pub(super) fn script(commands: &[Command]) -> String {
    let command = |command: &Command| match command {
        Command::Memory(items) => format!("MEMORY\n{{\n{}}}\n\n", String::from_iter(items.iter().map(region))),
        Command::Sections(items) => format!("SECTIONS\n{{\n{}}}\n\n", String::from_iter(items.iter().map(section))),
        Command::Assign(own) => assignment(own) + "\n",
        Command::Assert(check) => value(check) + "\n",
        Command::Entry(symbol) => format!("ENTRY({})\n", name(symbol)),
        Command::Extern(symbols) => format!("EXTERN({})\n", Vec::from_iter(symbols.iter().map(name)).join(" ")),
        other => unreachable!("a board has no {other:?}"),
    };
    commands.iter().map(command).collect()
}

fn name(name: &Name) -> String {
    print::name(&name.text, name.notation)
}

fn value(expression: &Expr) -> String {
    print::expression(expression, Style::Script)
}

fn region(item: &MemoryItem) -> String {
    let MemoryItem::Region(own) = item else { unreachable!("a board has no {item:?}") };
    let (origin, length) = (value(&own.origin), value(&own.length));
    format!("  {} ({}) : ORIGIN = {origin}, LENGTH = {length}\n", name(&own.name), own.attributes)
}

fn section(item: &SectionsItem) -> String {
    let SectionsItem::Section(section) = item else { unreachable!("a board has no {item:?}") };
    let OutputSection { placement, align, body, .. } = &**section;
    let kind = match &section.kind {
        SectionKind::Normal => "",
        SectionKind::NoLoad => " (NOLOAD)",
        SectionKind::ReadOnly(None) => " (READONLY)",
        // The only type that a board gives is SHT_PROGBITS.
        SectionKind::ReadOnly(Some(_)) => " (READONLY (TYPE = SHT_PROGBITS))",
        other => unreachable!("a board has no {other:?}"),
    };
    let mut text = format!("  {}", name(&section.name));
    text.extend(placement.address.iter().map(|address| format!(" {}", value(address))));
    text.extend([kind, " :"]);
    text.extend(placement.load_address.iter().map(|address| format!(" AT({})", value(address))));
    text.extend(align.iter().map(|align| format!(" ALIGN({})", value(align))));
    text.extend(section.align_with_input.then_some(" ALIGN_WITH_INPUT"));
    text += "\n  {";
    for (index, item) in body.iter().enumerate() {
        let is_beside_data = matches!(body[..=index], [.., SectionItem::Data(..), SectionItem::Comment(_)]);
        text.extend([if is_beside_data { " " } else { "\n    " }, &statement(item)]);
    }
    text += "\n  }";
    text.extend(placement.region.iter().map(|region| format!(" > {}", name(region))));
    text.extend(placement.load_region.iter().map(|region| format!(" AT > {}", name(region))));
    text.extend(placement.fill.iter().map(|fill| format!(" = {},", value(&fill.value))));
    text + "\n\n"
}

fn statement(item: &SectionItem) -> String {
    match item {
        SectionItem::Assign(own) => assignment(own),
        SectionItem::Inputs(rule) if rule.keep => format!("KEEP({})", print::selection(rule)),
        SectionItem::Inputs(rule) => print::selection(rule),
        SectionItem::Data(width, own) => {
            format!("{}({});", ["BYTE", "SHORT", "LONG", "QUAD"][width.ilog2() as usize], value(own))
        }
        SectionItem::Fill(fill) => format!("FILL({});", value(&fill.value)),
        SectionItem::Comment(text) => format!("/* {text} */"),
        other => unreachable!("a board has no {other:?}"),
    }
}

fn assignment(own: &Assignment) -> String {
    let target = name(&own.target);
    match &own.value.kind {
        ExprKind::Binary(BinaryOp::Add, old, step) if target == "." && old.kind == ExprKind::Dot => {
            format!(". += {};", value(step))
        }
        _ if own.provide => {
            format!("PROVIDE{}({target} = {});", if own.hidden { "_HIDDEN" } else { "" }, value(&own.value))
        }
        _ => format!("{target} = {};", value(&own.value)),
    }
}
