//! Lowers linker scripts into the plan.

use std::path::Path;

use firmld_grammar as grammar;
use firmld_grammar::{
    Assignment, Command, MemoryItem, Name, OutputSection, Overlay, Query, SectionItem, SectionsItem, Source, Span,
    SyntaxError, build,
};

use super::Loader;
use crate::base::diagnostic::{Diagnostic, Failure, Result};
use crate::base::ids::{AssignmentId, OutputId};
use crate::base::store::InputFile;
use crate::model::plan::{Barrier, Item, MemoryRegion, Output, OverlayMember, Rule, Statement, Step};

/// How deep scripts may include each other.
const DEEPEST_INCLUDE: usize = 64;
/// How much script a link may read. Each inclusion counts, and counts for at least 1 KiB.
const MOST_SCRIPT_BYTES: usize = 64 << 20;

type Parser<T> = fn(Source) -> std::result::Result<T, SyntaxError>;

fn refuse(message: impl Into<String>, span: Span) -> Failure {
    Diagnostic::error("script", message).at(span).into()
}

impl<'a> Loader<'a> {
    pub(super) fn add_script(&mut self, file: &'a InputFile) -> Result<()> {
        self.read(file, Span::default(), grammar::parse_script, Self::add_command)
    }

    pub(super) fn add_script_text(&mut self, name: &str, text: &[u8]) -> Result<()> {
        let commands = self.parse(name, text, grammar::parse_script)?;
        commands.iter().try_for_each(|command| self.add_command(command))
    }

    pub(super) fn add_defsym(&mut self, text: &str) -> Result<()> {
        let assignment = self.parse("--defsym", text.as_bytes(), grammar::parse_defsym)?;
        self.add_outer_assignment(assignment);
        Ok(())
    }

    fn parse<T: 'static>(&self, name: &str, bytes: &[u8], parser: Parser<T>) -> Result<&'a T> {
        let (id, text) = self.store.add_source(name, bytes);
        let leading_zero_is_octal = self.options.dialect.leading_zero_is_octal();
        match parser(Source { text, id, leading_zero_is_octal }) {
            Ok(tree) => Ok(self.store.keep(tree)),
            Err(error) => Err(Diagnostic::error("syntax", error.message).at(error.span).into()),
        }
    }

    fn include<T: 'static>(
        &mut self,
        name: &Name,
        parser: Parser<Vec<T>>,
        lower: impl FnMut(&mut Self, &'a T) -> Result<()>,
    ) -> Result<()> {
        let file = self.find_script(&self.options.in_sysroot(Path::new(&name.text)), name.span)?;
        self.read(file, name.span, parser, lower)
    }

    fn read<T: 'static>(
        &mut self,
        file: &'a InputFile,
        named_at: Span,
        parser: Parser<Vec<T>>,
        mut lower: impl FnMut(&mut Self, &'a T) -> Result<()>,
    ) -> Result<()> {
        let name = &file.name;
        if self.open_scripts.contains(&&*file.path) || self.open_scripts.len() == DEEPEST_INCLUDE {
            let chain: Vec<_> = self.open_scripts.iter().map(|path| path.to_string_lossy()).collect();
            let message = format!("{name} includes itself, or scripts nest too deeply");
            let error = Diagnostic::error("script", message).at(named_at);
            return Err(error.note(format!("reached through {}", chain.join(", "))).into());
        }
        self.script_bytes += file.bytes().len().max(1024);
        if self.script_bytes > MOST_SCRIPT_BYTES {
            return Err(refuse(format!("with {name}, the scripts exceed 64 MiB"), named_at));
        }
        self.plan.scripts.push(&file.path);
        self.open_scripts.push(&file.path);
        for statement in self.parse(name, file.bytes(), parser)? {
            lower(self, statement)?;
        }
        self.open_scripts.pop();
        Ok(())
    }

    pub(super) fn add_command(&mut self, command: &'a Command) -> Result<()> {
        match command {
            Command::Assign(assignment) => self.add_outer_assignment(assignment),
            Command::Assert(condition) => self.plan.statements.push(Statement::Assert(condition)),
            Command::Entry(name) => self.plan.entry = Some(&name.text),
            Command::Extern(names) => self.steps.extend(names.iter().map(|n| Step::Extern(&n.text))),
            Command::Include(name) => self.include(name, grammar::parse_script, Self::add_command)?,
            Command::Input(files) => files.iter().try_for_each(|f| self.add_named_in_script(f))?,
            Command::Group(files) => {
                self.steps.push(Step::StartGroup);
                files.iter().try_for_each(|file| self.add_named_in_script(file))?;
                self.steps.push(Step::EndGroup);
            }
            Command::Startup(file) => {
                // The file must be the first input, so its steps are rotated to the front, with their placeholders.
                let count = self.steps.len();
                self.add_named_in_script(file)?;
                let (added, total) = (self.steps.len() - count, self.steps.len());
                self.steps.rotate_right(added);
                self.missing.iter_mut().for_each(|(place, _)| *place = (*place + added) % total);
                self.missing.sort_by_key(|(place, _)| *place);
            }
            Command::SearchDir(_) if self.options.only_command_line_dirs => {}
            Command::SearchDir(folder) => {
                let folder = self.store.keep(self.options.in_sysroot(Path::new(&folder.text)));
                self.search_dirs.push(folder)
            }
            Command::Output(name) => self.plan.output_path = Some(&name.text),
            // With three names, they are the default format, the one for `-EB` and the one for `-EL`. Only the first
            // `OUTPUT_FORMAT` counts.
            Command::OutputFormat(names) => {
                let named = if self.options.asks_little_endian { names.last() } else { names.first() };
                self.plan.output_format = self.plan.output_format.or(named)
            }
            Command::OutputArch(name) => self.plan.output_arch = Some(name),
            Command::Target(name) if name.text == "binary" || name.text.starts_with("elf") => {
                self.script_inputs_are_binary = name.text == "binary"
            }
            Command::Memory(items) => items.iter().try_for_each(|item| self.add_region(item))?,
            Command::RegionAlias(alias, region) => self.aliases.push((alias, region)),
            Command::Phdrs(headers) => self.plan.program_headers.extend(headers),
            Command::Sections(items) => {
                self.block_start = self.plan.statements.len();
                self.layouts += 1;
                items.iter().try_for_each(|item| self.add_statement(item))?
            }
            Command::OverwriteSections(sections) => {
                for section in sections {
                    let output = self.add_output(section)?;
                    self.plan.outputs[output].overwrites = true;
                }
            }
            Command::InsertAfter(anchor) => self.record_insertion(anchor, true),
            Command::InsertBefore(anchor) => self.record_insertion(anchor, false),
            Command::NoCrossRefs(names) | Command::NoCrossRefsTo(names) => {
                let only_to_first = matches!(command, Command::NoCrossRefsTo(_));
                self.plan.barriers.push(Barrier { sections: names.iter().collect(), only_to_first })
            }
            Command::Feature(name) if name.text.eq_ignore_ascii_case("SANE_EXPR") => self.plan.sane_expressions = true,
            Command::ForceCommonAllocation => self.plan.allocate_commons = true,
            Command::ForceGroupAllocation => self.plan.dissolve_groups = true,
            Command::Target(name) | Command::Feature(name) | Command::Unsupported(name) => {
                return Err(refuse(format!("`{}` is not supported", name.text), name.span));
            }
        }
        Ok(())
    }

    fn add_region(&mut self, item: &'a MemoryItem) -> Result<()> {
        let declared = match item {
            MemoryItem::Region(region) => region,
            MemoryItem::Include(name) => {
                return self.include(name, grammar::parse_memory_items, Self::add_region);
            }
        };
        let region = MemoryRegion { declared, assignments_before: self.plan.assignments.len() };
        let name = &declared.name;
        match self.plan.region_names.get(name.text.as_str()) {
            None => drop(self.plan.region_names.insert(&name.text, self.plan.regions.push(region))),
            // GNU ld lets the later one win, and builds that pass one script twice rely on it.
            Some(&earlier) => {
                self.redeclared.push(name);
                self.plan.regions[earlier] = region
            }
        }
        Ok(())
    }

    fn add_assignment(&mut self, assignment: &'a Assignment) -> AssignmentId {
        let id = self.plan.assignments.push(assignment);
        self.steps.push(Step::Assignment(id));
        id
    }

    fn add_outer_assignment(&mut self, assignment: &'a Assignment) {
        let id = self.add_assignment(assignment);
        self.plan.statements.push(Statement::Assign(id));
    }

    fn add_statement(&mut self, item: &'a SectionsItem) -> Result<()> {
        match item {
            SectionsItem::Assign(assignment) => self.add_outer_assignment(assignment),
            SectionsItem::Assert(check) => self.plan.statements.push(Statement::Assert(check)),
            SectionsItem::Entry(name) => self.plan.entry = Some(&name.text),
            SectionsItem::Include(name) => self.include(name, grammar::parse_sections_items, Self::add_statement)?,
            SectionsItem::Section(section) => {
                let output = self.add_output(section)?;
                self.plan.statements.push(Statement::Output(output));
            }
            SectionsItem::Overlay(overlay) => self.add_overlay(overlay)?,
            SectionsItem::Class(class) => self.define_class(class)?,
        }
        Ok(())
    }

    fn add_output(&mut self, section: &'a OutputSection) -> Result<OutputId> {
        let placement = &section.placement;
        if let (Some(address), Some(_)) = (&placement.load_address, &placement.load_region) {
            return Err(refuse("a section cannot have both AT() and AT>", address.span));
        }
        let output = self.plan.outputs.push(Output {
            span: section.name.span,
            placement,
            kind: &section.kind,
            align: section.align.as_ref(),
            align_with_input: section.align_with_input,
            subalign: section.subalign.as_ref(),
            constraint: section.constraint,
            ..Output::plain(section.name.text.as_bytes())
        });
        let skip = (section.name.text == ".defmt").then(|| self.log_numbers_to_skip()).filter(|&count| count != 0);
        let skip = skip.map(|count| self.store.keep(build::reserve(count)));
        let first_rule = section.body.iter().position(|item| matches!(item, SectionItem::Inputs(_)));
        let (before, rest) = section.body.split_at(first_rule.unwrap_or(section.body.len()));
        before.iter().chain(skip).chain(rest).try_for_each(|item| self.add_item(output, item))?;
        Ok(output)
    }

    /// A defmt frame names its string by an address in `.defmt`, and says nothing of its image. So the images of one
    /// product can share a log only if their numbers differ. The lower half of the 16-bit numbers is shared out among
    /// the partitions in order of address, which leaves even the last one room for 32,000 strings.
    fn log_numbers_to_skip(&self) -> u64 {
        let board = self.options.loaded_board.as_deref().map(|loaded| &loaded.board);
        let Some((board, own)) = board.and_then(|board| Some((board, board.partition()?))) else { return 0 };
        let earlier = board.partitions.iter().filter(|other| *other.origin < *own.origin).count();
        (0x8000 / board.partitions.len() * earlier) as u64
    }

    fn add_item(&mut self, output: OutputId, item: &'a SectionItem) -> Result<()> {
        let item = match item {
            SectionItem::Assign(assignment) => Item::Assign(self.add_assignment(assignment)),
            SectionItem::Assert(condition) => Item::Assert(condition),
            SectionItem::Inputs(rule) => {
                self.add_named_in_rule(&rule.file);
                Item::Rule(self.plan.rules.push(Rule { output, pattern: Some(rule) }))
            }
            SectionItem::Class(reference) => return self.place_class(output, reference),
            SectionItem::Data(width, value) => Item::Data(*width, value),
            SectionItem::Bytes(bytes) => Item::Bytes(bytes),
            SectionItem::Fill(fill) => Item::Fill(fill),
            SectionItem::Constructors | SectionItem::Comment(_) => return Ok(()),
            SectionItem::Include(name) => {
                let lower = |loader: &mut Self, item| loader.add_item(output, item);
                return self.include(name, grammar::parse_section_items, lower);
            }
        };
        self.plan.outputs[output].items.push(item);
        Ok(())
    }

    fn add_overlay(&mut self, overlay: &'a Overlay) -> Result<()> {
        let first = self.plan.outputs.next_idx();
        for (index, section) in overlay.sections.iter().enumerate() {
            let id = self.add_output(section)?;
            let mut placement = overlay.placement.clone();
            if index > 0 {
                (placement.address, placement.load_address) = (None, None);
            }
            if !section.placement.program_headers.is_empty() {
                placement.program_headers.clone_from(&section.placement.program_headers);
            }
            placement.fill = section.placement.fill.clone().or(placement.fill);
            let output = &mut self.plan.outputs[id];
            output.placement = self.store.keep(placement);
            output.subalign = overlay.subalign.as_ref();
            output.overlay = Some(OverlayMember { first, is_last: index + 1 == overlay.sections.len() });
            self.plan.statements.push(Statement::Output(id));

            let name = &section.name.text;
            let stem = name.replace(|letter: char| !letter.is_alphanumeric() && letter != '_', "");
            let mut bounds = [
                build::provide(format!("__load_start_{stem}"), build::query(Query::LoadAddr, name)),
                build::provide(format!("__load_stop_{stem}"), build::end_of(Query::LoadAddr, name)),
            ];
            bounds.iter_mut().for_each(|bound| bound.locate(overlay.span));
            self.store.keep(bounds).iter().for_each(|bound| self.add_outer_assignment(bound));
        }
        if overlay.no_cross_refs {
            let sections = overlay.sections.iter().map(|section| &section.name).collect();
            self.plan.barriers.push(Barrier { sections, only_to_first: false });
        }
        Ok(())
    }
}
