//! A script's output sections, each of which becomes a rule.

use firmld_boards::conventions::{self, KnownTo};
use firmld_boards::{Bytes, Kind, List, Position, Rule};
use firmld_grammar::{
    Command, ExprKind, InputRule, Name, OutputSection, SectionItem, SectionKind, SectionsItem, UnaryOp,
};

use super::{Adoption, memory, refusal};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::glob;
use crate::model::syntax::contains;

/// A name with only the characters that a board allows.
pub(super) fn plain(name: &str) -> String {
    name.trim_start_matches('.').replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}

/// Whether a rule's `section` says all that a description does.
fn is_by_name(inputs: &InputRule) -> bool {
    let is_plain =
        |own: &firmld_grammar::SectionPattern| own.excluded_files.is_empty() && own.order == Default::default();
    inputs.file == "*"
        && inputs.excluded_files.is_empty()
        && inputs.with_flags | inputs.without_flags == 0
        && inputs.patterns.iter().all(is_plain)
}

/// Whether a description takes what the core reads at reset. A rule would move that from the start of the image.
fn takes_start_of_image(inputs: &InputRule) -> bool {
    let takes = |name: &str| inputs.patterns.iter().any(|own| glob::matches(own.glob.as_bytes(), name.as_bytes()));
    inputs.file == "*" && conventions::vector_sections(KnownTo::Boards).chain([".init"]).any(takes)
}

/// A rule as a board file has it.
fn toml(name: &str, rule: &Rule) -> String {
    let list = |list: &List<String>| {
        (!list.is_empty()).then(|| format!("{:?}", Vec::from_iter(list.iter().map(|own| &own.value))))
    };
    let quoted = |own: &firmld_boards::Located<String>| format!("{:?}", own.value);
    let keys = [
        ("section", list(&rule.section)),
        ("library", list(&rule.library)),
        ("object", list(&rule.object)),
        ("region", rule.region.first().map(quoted)),
        ("address", rule.address.as_ref().map(|own| format!("{:#x}", own.0))),
        ("position", rule.position.as_ref().map(|_| "\"after-vectors\"".into())),
        ("align", rule.align.as_ref().map(|own| own.0.to_string())),
        ("no-init", rule.no_init.as_ref().map(|own| own.to_string())),
        ("keep", rule.keep.as_ref().map(|own| own.to_string())),
        ("start-symbol", rule.start_symbol.as_ref().map(quoted)),
        ("end-symbol", rule.end_symbol.as_ref().map(quoted)),
    ];
    let lines = keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?)));
    format!("[rule.{name}]\n{}", lines.collect::<String>())
}

impl Adoption<'_> {
    /// Takes over one `SECTIONS` command. `next` is the command after it, which may say where it is inserted.
    pub(super) fn sections(&mut self, items: &[SectionsItem], next: Option<&Command>) -> Result<()> {
        let anchor = match next {
            Some(Command::InsertAfter(name) | Command::InsertBefore(name)) => Some(name.text.as_str()),
            _ => None,
        };
        for item in items {
            match item {
                SectionsItem::Assign(assignment) => self.assignment(assignment)?,
                SectionsItem::Section(section) if section.name.text == "/DISCARD/" => {
                    self.leftovers.commands.push(Command::Sections(vec![item.clone()]));
                }
                SectionsItem::Section(section) => self.section(section, anchor)?,
                SectionsItem::Assert(_) | SectionsItem::Entry(_) => {}
                SectionsItem::Include(Name { span, .. }) => return Err(beyond_a_board(*span).into()),
                SectionsItem::Overlay(overlay) => return Err(beyond_a_board(overlay.span).into()),
                SectionsItem::Class(class) => return Err(beyond_a_board(class.name.span).into()),
            }
        }
        Ok(())
    }

    pub(super) fn section(&mut self, section: &OutputSection, anchor: Option<&str>) -> Result<()> {
        let mut inputs = Vec::new();
        for item in &section.body {
            match item {
                SectionItem::Inputs(own) => inputs.push(own.clone()),
                SectionItem::Assign(assignment) => self.assignment(assignment)?,
                SectionItem::Include(name) => return Err(beyond_a_board(name.span).into()),
                SectionItem::Data(..) | SectionItem::Bytes(_) if !self.has_rule_for(&section.name.text) => {
                    return Err(beyond_a_board(section.name.span).into());
                }
                _ => {}
            }
        }
        // The board's own rules stand, such as the catalogue's for what a boot ROM reads.
        inputs.iter_mut().for_each(|own| own.patterns.retain(|pattern| !self.has_rule_for(&pattern.glob)));
        let has_own_rules = inputs.iter().any(|own| own.patterns.is_empty());
        inputs.retain(|own| !own.patterns.is_empty());
        if inputs.is_empty() {
            return Ok(());
        }
        if section.kind == SectionKind::NotAllocated {
            self.leftovers.commands.push(Command::Sections(vec![SectionsItem::Section(Box::new(section.clone()))]));
            return Ok(());
        }
        if inputs.iter().any(takes_start_of_image) {
            self.leftovers.unplaced.push((inputs, beyond_a_board(section.name.span)));
            return Ok(());
        }
        let (name, span) = (self.board.unused_rule_name(&plain(&section.name.text)), section.name.span);
        let (mut rule, mut is_exact) = self.rule_for(section, &inputs);
        if has_own_rules {
            (rule.start_symbol, rule.end_symbol) = (None, None);
        }
        let mut memory = String::new();
        is_exact &= self.place(&mut rule, section, anchor, &mut memory);
        if is_exact {
            self.board.rules.0.push((self.located(name, span), rule));
        } else {
            let message = format!("the board replaces this script, and would put {} elsewhere", section.name.text);
            self.leftovers.unplaced.push((inputs, refusal(span, message, &(memory + &toml(&name, &rule)))));
        }
        Ok(())
    }

    fn has_rule_for(&self, section: &str) -> bool {
        let own = self.board.rules.iter().filter(|(name, _)| name.origin.file < self.own_sources);
        own.flat_map(|(_, rule)| rule.section.iter()).any(|own| glob::matches(own.as_bytes(), section.as_bytes()))
    }

    /// The rule for a section's contents, and whether it says all that the section does.
    fn rule_for(&self, section: &OutputSection, inputs: &[InputRule]) -> (Rule, bool) {
        let span = section.name.span;
        let mut rule =
            Rule { keep: inputs.iter().any(|own| own.keep).then(|| self.located(true, span)), ..Rule::default() };
        for own in inputs {
            rule.section.0.extend(own.patterns.iter().map(|pattern| self.located(pattern.glob.clone(), own.span)));
            let file = self.located(own.file.split(':').next().unwrap_or_default().to_owned(), own.span);
            if own.file.contains(':') || own.file.ends_with(".a") || own.file.ends_with(".rlib") {
                rule.library.0.push(file);
            } else if own.file != "*" {
                rule.object.0.push(file);
            }
        }
        let mut is_exact = inputs.iter().all(is_by_name) && section.subalign.is_none();
        let mut aligns = Vec::from_iter(&section.align);
        let is_inputs = |item: &SectionItem| matches!(item, SectionItem::Inputs(_));
        for (index, item) in section.body.iter().enumerate() {
            let SectionItem::Assign(own) = item else { continue };
            let (before, after) = section.body.split_at(index);
            match (own.target.text.as_str(), &own.value.kind) {
                (".", ExprKind::Unary(UnaryOp::Align, align)) => aligns.push(align),
                (".", _) => is_exact = false,
                // Any other symbol that depends on its place stays undefined, which is an error if it is used.
                (name, ExprKind::Dot | ExprKind::Unary(UnaryOp::Absolute, _))
                    if contains(&own.value, |part| *part == ExprKind::Dot) =>
                {
                    let is_label = !contains(&own.value, |part| matches!(part, ExprKind::Binary(..)));
                    let symbol = self.located(name.to_owned(), own.target.span);
                    if is_label && !before.iter().any(is_inputs) {
                        rule.start_symbol.get_or_insert(symbol);
                    } else if is_label && !after.iter().any(is_inputs) {
                        rule.end_symbol.get_or_insert(symbol);
                    }
                }
                _ => {}
            }
        }
        let aligns: Option<Vec<_>> =
            aligns.into_iter().map(|own| self.evaluate(own).filter(|own| own.is_power_of_two())).collect();
        is_exact &= aligns.is_some();
        // Every block is aligned to a word.
        rule.align =
            aligns.into_iter().flatten().max().filter(|&align| align > 4).map(|align| self.located(Bytes(align), span));
        (rule, is_exact)
    }

    /// Gives a rule the section's place, and returns whether the board can have it so. If the board lacks the memory,
    /// `memory` gets the TOML for that.
    fn place(&self, rule: &mut Rule, section: &OutputSection, anchor: Option<&str>, memory: &mut String) -> bool {
        let (span, placement) = (section.name.span, &section.placement);
        let is_reserved = section.kind == SectionKind::NoLoad;
        let follows_variables = matches!(anchor, Some(".data" | ".bss" | ".uninit"));
        let named =
            placement.region.as_ref().map_or(if follows_variables { "RAM" } else { "FLASH" }, |name| &name.text);
        let bank = self.banks.get(named);
        let is = |alias| bank.zip(self.bank_for(alias)).is_some_and(|(own, other)| own.range == other.range);
        let is_main_ram = is("REGION_DATA") || named == "RAM";
        let is_main = is_main_ram || is("REGION_TEXT") || memory::is_role(named);
        let fixed = placement.address.as_ref().map(|address| self.evaluate(address));
        let address = fixed.flatten().or(bank.filter(|_| !is_main).map(|bank| bank.range.start));
        let main = if is_main_ram { &self.board.place.data[0] } else { &self.board.place.code[0] };
        let region = match address {
            Some(address) => self.holder(address),
            None => self.board.region(if is_main { main } else { named }),
        };
        // cortex-m-rt zeroes what is inserted behind its `.bss`.
        rule.no_init = (is_reserved && !(is_main_ram && anchor == Some(".bss"))).then(|| self.located(true, span));
        let Some(region) = region else {
            let kind = if is_reserved || placement.load_region.is_some() { "ram" } else { "flash" };
            if let Some(range) = bank.map(|bank| &bank.range) {
                let bounds = format!("origin = {:#x}\nlength = {:#x}", range.start, range.end - range.start);
                *memory = format!("[memory.{}]\nkind = \"{kind}\"\n{bounds}\n\n", plain(named));
            }
            rule.region.0.push(self.located(plain(named), span));
            return false;
        };
        let is_flash = *region.kind == Kind::Flash;
        let is_whole = fixed.is_none()
            && address == Some(*region.area.origin)
            && !self.board.free_ranges(region).is_empty()
            && ![&self.board.place.code, &self.board.place.data].iter().any(|list| list.contains(&region.area.name));
        let mut is_exact = fixed != Some(None) && !(is_flash && is_reserved);
        match address.filter(|_| !is_whole) {
            Some(address) => {
                is_exact &= !self.board.rules.iter().any(|(_, own)| own.address.as_deref() == Some(&Bytes(address)));
                rule.address = Some(self.located(Bytes(address), span));
            }
            None if is_flash && is_main && anchor == Some(".vector_table") => {
                rule.position = Some(self.located(Position::AfterVectors, span));
            }
            None => rule.region.0.push(self.located(region.area.name.value.clone(), span)),
        }
        rule.no_init.take_if(|_| is_flash);
        is_exact
    }
}

fn beyond_a_board(span: firmld_grammar::Span) -> Diagnostic {
    Diagnostic::error("board", "the board replaces this script, and no rule can say this")
        .at(span)
        .help("move it to a script of another name and pass that with -T, or link without the board")
}
