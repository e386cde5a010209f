//! Turns a `memory.x` into a board, as far as a board can say the same.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use firmld_boards::conventions::{CRATE_STACK_TOP, REGION_ALIASES};
use firmld_boards::format_size;
use firmld_grammar::{
    Assignment, BinaryOp, Command, Expr, ExprKind, MemoryItem, Name, Query, RegionDeclaration, SectionsItem, Source,
    Span,
};
use toml_edit::{Key, Value};

use crate::terminal;

/// The outcome of a conversion.
pub struct Converted {
    /// The board file's text.
    pub board: String,
    /// What was left out or guessed.
    pub warnings: Vec<String>,
}

struct Bank {
    name: String,
    kind: &'static str,
    origin: u64,
    length: u64,
}

#[derive(Default)]
struct Converter {
    banks: Vec<Bank>,
    /// Each alias and the region that it stands for.
    aliases: Vec<(String, String)>,
    constants: Vec<(String, u64)>,
    /// Tables, keys and values.
    settings: Vec<(&'static str, &'static str, String)>,
    remarks: Vec<(Option<Span>, String)>,
}

/// Converts the script at `path`. The stack stays at the top of RAM, unless the user `wants_guard`.
pub fn convert(path: &Path, target: &str, wants_guard: bool) -> Result<Converted> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = String::from_utf8_lossy(&bytes);
    let place = |span: Span| terminal::line_of(path, &text, span.start as usize);
    let commands = firmld_grammar::parse_script(Source { text: &text, id: 0, leading_zero_is_octal: false })
        .map_err(|error| anyhow!("{}: {}", place(error.span), error.message))?;
    let mut converter = Converter::default();
    if !wants_guard {
        converter.set("stack", "position", "top");
    }
    commands.iter().for_each(|command| converter.command(command));
    let located = |(span, remark): &(Option<Span>, String)| {
        format!("{}: {remark}", span.map_or_else(|| terminal::relative(path), place))
    };
    let warnings: Vec<_> = converter.remarks.iter().map(located).collect();
    ensure!(
        !converter.banks.is_empty(),
        "memory.x has no region to convert\n{}help: name a board with `--board`",
        warnings.iter().map(|warning| format!("{warning}\n")).collect::<String>()
    );
    Ok(Converted { board: converter.board(target, &warnings), warnings })
}

impl Converter {
    fn command(&mut self, command: &Command) {
        match command {
            Command::Memory(items) => items.iter().for_each(|item| match item {
                MemoryItem::Region(region) => self.region(region),
                MemoryItem::Include(file) => self.leave_out_named("INCLUDE", file),
            }),
            Command::RegionAlias(alias, region) => self.alias(alias, region),
            Command::Assign(assignment) => self.assignment(assignment),
            Command::Sections(items) => items.iter().for_each(|item| self.sections_item(item)),
            Command::OverwriteSections(sections) => sections.iter().for_each(|section| self.section(&section.name)),
            // These only position sections, which are reported themselves.
            Command::InsertAfter(_) | Command::InsertBefore(_) => {}
            Command::Assert(assertion) => self.leave_out(Some(assertion.span), "ASSERT"),
            Command::Include(file) => self.leave_out_named("INCLUDE", file),
            Command::Entry(symbol) => self.leave_out_named("ENTRY", symbol),
            Command::Startup(file) => self.leave_out_named("STARTUP", file),
            Command::SearchDir(folder) => self.leave_out_named("SEARCH_DIR", folder),
            Command::Output(file) => self.leave_out_named("OUTPUT", file),
            Command::OutputArch(name) => self.leave_out_named("OUTPUT_ARCH", name),
            Command::Target(name) => self.leave_out_named("TARGET", name),
            Command::Feature(name) => self.leave_out_named("LD_FEATURE", name),
            Command::Unsupported(keyword) => self.leave_out(Some(keyword.span), &keyword.text),
            Command::Extern(names) => self.leave_out_each("EXTERN", names),
            Command::Input(names) => self.leave_out_each("INPUT", names),
            Command::Group(names) => self.leave_out_each("GROUP", names),
            Command::OutputFormat(names) => self.leave_out_each("OUTPUT_FORMAT", names),
            Command::NoCrossRefs(names) | Command::NoCrossRefsTo(names) => self.leave_out_each("NOCROSSREFS", names),
            Command::Phdrs(headers) => self.leave_out(headers.first().map(|header| header.name.span), "PHDRS"),
            Command::ForceCommonAllocation => self.leave_out(None, "FORCE_COMMON_ALLOCATION"),
            Command::ForceGroupAllocation => self.leave_out(None, "FORCE_GROUP_ALLOCATION"),
        }
    }

    fn sections_item(&mut self, item: &SectionsItem) {
        match item {
            SectionsItem::Section(section) => self.section(&section.name),
            SectionsItem::Assign(assignment) => self.leave_out_named("the assignment to", &assignment.target),
            SectionsItem::Assert(assertion) => self.leave_out(Some(assertion.span), "ASSERT"),
            SectionsItem::Entry(symbol) => self.leave_out_named("ENTRY", symbol),
            SectionsItem::Include(file) => self.leave_out_named("INCLUDE", file),
            SectionsItem::Class(class) => self.leave_out_named("CLASS", &class.name),
            SectionsItem::Overlay(overlay) => self.leave_out(Some(overlay.span), "OVERLAY"),
        }
    }

    fn section(&mut self, name: &Name) {
        let remark = format!("the section `{}` is not converted; a [rule] in the board can place it", name.text);
        self.remarks.push((Some(name.span), remark));
    }

    fn region(&mut self, region: &RegionDeclaration) {
        let name = &region.name;
        let (Some(origin), Some(length @ 1..)) = (self.evaluate(&region.origin), self.evaluate(&region.length)) else {
            return self
                .leave_out(Some(name.span), &format!("the region `{}`, being empty or not constant,", name.text));
        };
        let kind = kind_of(region).unwrap_or_else(|| {
            let guess = if (0x2000_0000..0x4000_0000).contains(&origin) { "ram" } else { "flash" };
            self.remarks.push((Some(name.span), format!("`{}` is taken for {guess}; check its `kind`", name.text)));
            guess
        });
        self.banks.push(Bank { name: name.text.clone(), kind, origin, length });
    }

    fn alias(&mut self, alias: &Name, region: &Name) {
        let Some(region) = self.bank(&region.text).map(|bank| bank.name.clone()) else {
            return self.leave_out_named("the alias", alias);
        };
        match REGION_ALIASES.iter().find(|known| known.0 == alias.text) {
            Some(&(_, table, key)) => self.set(table, key, &region),
            None => self.leave_out_named("the alias", alias),
        }
        self.aliases.push((alias.text.clone(), region));
    }

    fn assignment(&mut self, Assignment { target, value, .. }: &Assignment) {
        let value = self.evaluate(value);
        self.constants.extend(value.map(|value| (target.text.clone(), value)));
        let ended = self.banks.iter().find(|bank| bank.kind == "ram" && bank.origin.checked_add(bank.length) == value);
        match (target.text.as_str(), value, ended.map(|bank| bank.name.clone())) {
            (CRATE_STACK_TOP, Some(_), Some(region)) => {
                self.set("stack", "region", &region);
                self.set("stack", "position", "top");
            }
            ("_heap_size", Some(0), _) => {}
            ("_heap_size", Some(size), _) => self.set("heap", "size", &format_size(size)),
            (name, Some(value), _) => {
                let remark =
                    format!("`{name}` is not converted; `link-arg = \"--defsym={name}={value:#x}\"` defines it");
                self.remarks.push((Some(target.span), remark));
            }
            _ => self.leave_out_named("the assignment to", target),
        }
    }

    fn evaluate(&self, expression: &Expr) -> Option<u64> {
        match &expression.kind {
            ExprKind::Number(number) => Some(*number),
            ExprKind::Symbol(name) => self.constants.iter().rfind(|known| known.0 == *name).map(|known| known.1),
            ExprKind::Query(Query::Origin, region) => Some(self.bank(region)?.origin),
            ExprKind::Query(Query::Length, region) => Some(self.bank(region)?.length),
            ExprKind::Binary(operator, left, right) => {
                let (left, right) = (self.evaluate(left)?, self.evaluate(right)?);
                match operator {
                    BinaryOp::Add => left.checked_add(right),
                    BinaryOp::Subtract => left.checked_sub(right),
                    BinaryOp::Multiply => left.checked_mul(right),
                    BinaryOp::Divide => left.checked_div(right),
                    BinaryOp::ShiftLeft => left.checked_shl(right.try_into().ok()?),
                    BinaryOp::Or => Some(left | right),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn bank(&self, name: &str) -> Option<&Bank> {
        let name = self.aliases.iter().find(|alias| alias.0 == name).map_or(name, |alias| &alias.1);
        self.banks.iter().find(|bank| bank.name == name)
    }

    fn set(&mut self, table: &'static str, key: &'static str, value: &str) {
        self.settings.retain(|setting| (setting.0, setting.1) != (table, key));
        self.settings.push((table, key, value.to_owned()));
    }

    fn leave_out(&mut self, span: Option<Span>, what: &str) {
        self.remarks.push((span, format!("{what} is not converted")));
    }

    fn leave_out_named(&mut self, what: &str, name: &Name) {
        self.leave_out(Some(name.span), &format!("{what} `{}`", name.text));
    }

    fn leave_out_each(&mut self, what: &str, names: &[Name]) {
        names.iter().for_each(|name| self.leave_out_named(what, name));
    }

    fn board(&self, target: &str, warnings: &[String]) -> String {
        let mut text = "# Converted from memory.x. Keep that file until this one says all that it does.\n".to_owned();
        text.extend(warnings.iter().map(|warning| format!("# {}\n", warning.replace(char::is_control, " "))));
        text += &format!("target = {}\n", Value::from(target));
        for Bank { name, kind, origin, length } in &self.banks {
            let (name, length) = (Key::new(name), format_size(*length));
            text += &format!("\n[memory.{name}]\nkind = \"{kind}\"\norigin = {origin:#010x}\nlength = \"{length}\"\n");
        }
        for table in ["place", "stack", "heap"] {
            for (index, (_, key, value)) in self.settings.iter().filter(|setting| setting.0 == table).enumerate() {
                if index == 0 {
                    text += &format!("\n[{table}]\n");
                }
                text += &format!("{key} = {}\n", Value::from(value));
            }
        }
        text
    }
}

/// A script does not say what a region is made of, but its name or attributes usually tell.
fn kind_of(region: &RegionDeclaration) -> Option<&'static str> {
    let name = region.name.text.to_uppercase();
    let named = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let granted = region.attributes.split('!').next().unwrap_or("");
    if named(&["FLASH", "ROM", "PROGRAM"]) {
        Some("flash")
    } else if named(&["RAM", "TCM", "CCM"]) || granted.contains('w') {
        Some("ram")
    } else {
        (named(&["BOOT"]) || !granted.is_empty()).then_some("flash")
    }
}
