//! Carries what a `memory.x` says over to the board that replaces it.
//!
//! A board is used in place of a runtime's scripts, but a `memory.x` is the user's own: it may leave room for a
//! bootloader, move the stack, or put a DMA buffer in the one bank that the engine reaches. Each statement is therefore
//! honoured, by changing the board as the same words in TOML would, or refused with that TOML. Only what the user's
//! board file says itself overrides the script. The changes point into the script, which becomes one more of the
//! board's sources.

mod memory;
mod sections;
mod symbols;

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use firmld_boards::conventions::Runtime;
use firmld_boards::{Board, BoardRegion, Located, Origin, Source};
use firmld_grammar::{
    Assignment, BinaryOp, Command, Expr, ExprKind, MemoryItem, Name, Query, SectionsItem, Span, UnaryOp,
};

use super::inputs;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::names::text;
use crate::base::store::{FileStore, InputFile};
use crate::model::board::Leftovers;
use crate::model::options::{Input, Options};

/// The script that a crate's `link.x` includes.
const MEMORY_X: &str = "memory.x";
/// More files than this mean that `INCLUDE` goes in a circle.
const MOST_FILES: usize = 64;

/// A region of a script.
#[derive(Clone)]
struct Bank {
    name: Name,
    range: Range<u64>,
    length_span: Span,
}

/// The state of carrying scripts over to a board.
struct Adoption<'a> {
    board: &'a mut Board,
    first_source: u32,
    /// How many of the board's sources are its own.
    own_sources: usize,
    options: &'a Options,
    store: &'a FileStore,
    /// The scripts' regions, by their names and aliases.
    banks: HashMap<String, Bank>,
    constants: HashMap<String, u64>,
    /// Whether the scripts' main regions lie in the board's memory. If not, they are for another chip.
    is_same_chip: bool,
    leftovers: Leftovers,
}

/// Changes the board to say what the scripts that it replaces say. The board's sources must be the last in the store.
pub(super) fn adopt(board: &mut Board, first_source: u32, options: &Options, store: &FileStore) -> Result<Leftovers> {
    let (own_sources, banks, constants, leftovers) =
        (board.sources.len(), HashMap::new(), HashMap::new(), Leftovers::default());
    let mut adoption =
        Adoption { board, first_source, own_sources, options, store, banks, constants, is_same_chip: true, leftovers };
    let commands = adoption.read_all()?;
    adoption.measure(&commands)?;
    adoption.main_regions();
    for (index, command) in commands.iter().enumerate() {
        match command {
            Command::Assign(assignment) => adoption.assignment(assignment)?,
            Command::Sections(items) => adoption.sections(items, commands.get(index + 1))?,
            Command::OverwriteSections(sections) => sections.iter().try_for_each(|own| adoption.section(own, None))?,
            Command::Extern(_) | Command::Input(_) | Command::Group(_) | Command::SearchDir(_) => {
                adoption.leftovers.commands.push(command.clone());
            }
            _ => {}
        }
    }
    let Adoption { leftovers, .. } = adoption;
    let sources = std::mem::take(&mut board.sources);
    board.demote_second_stage(&sources);
    board.sources = sources;
    Ok(leftovers)
}

fn refusal(span: Span, message: String, toml: &str) -> Diagnostic {
    Diagnostic::error("board", message).at(span).help(format!("say it in the board:\n{}", toml.trim_end()))
}

impl<'a> Adoption<'a> {
    /// Finds a script as `-T` would.
    fn find(&self, name: &Path) -> Option<&'a InputFile> {
        let searched = self.options.search_dirs.iter().map(|folder| folder.join(name));
        [name.to_owned()].into_iter().chain(searched).find_map(|path| self.store.open(&path).ok())
    }

    /// The commands of the user's scripts that the board replaces.
    fn read_all(&mut self) -> Result<Vec<Command>> {
        let is_replaced = |path: &Path| {
            let mut crates = Runtime::ALL.iter().filter(|runtime| runtime.is_crate);
            crates.any(|runtime| runtime.scripts.split(' ').any(|name| path.ends_with(name)))
        };
        let named = self.options.inputs.iter().filter_map(|input| match input {
            Input::Script(path) if is_replaced(path) => self.find(path),
            _ => None,
        });
        let mut files: Vec<_> = named.collect();
        files.extend(inputs::runtime_script(self.options, self.store).map(|found| found.0));
        let mut commands = Vec::new();
        for file in files {
            if inputs::runtime_of(file).is_some() {
                commands.extend(self.read_runtime_script(file)?);
            } else if file.path.ends_with("link.x") {
                // It is the whole layout of a runtime that no row describes, so nothing tells the user's part of it.
                if self.parse(file)?.iter().any(|own| matches!(own, Command::Sections(_))) {
                    let message = format!("{} is the script of no runtime that a board knows", file.name);
                    let warning =
                        Diagnostic::warning("board", message).note("nothing that it places or includes holds");
                    self.leftovers
                        .warnings
                        .push(warning.help("remove --board to link with it, or -T to link without it"));
                }
            } else {
                commands.extend(self.read(file)?);
            }
        }
        Ok(commands)
    }

    /// What a crate's `link.x` has of the user's: `memory.x`, and the sections that a copy of it puts in further regions.
    fn read_runtime_script(&mut self, file: &InputFile) -> Result<Vec<Command>> {
        let is_added = |item: &SectionsItem| match item {
            SectionsItem::Section(own) => {
                own.placement.region.as_ref().is_some_and(|name| !memory::is_role(&name.text))
            }
            _ => false,
        };
        let mut commands = Vec::new();
        for command in self.parse(file)? {
            match command {
                Command::Include(name) if name.text == MEMORY_X => commands.extend(self.include(&name)?),
                Command::Memory(_) | Command::RegionAlias(..) => commands.push(command),
                Command::Sections(items) => {
                    commands.push(Command::Sections(items.into_iter().filter(is_added).collect()))
                }
                _ => {}
            }
        }
        Ok(commands)
    }

    /// A script's commands, or none if it was read before.
    fn parse(&mut self, file: &InputFile) -> Result<Vec<Command>> {
        let read = &self.board.sources[self.own_sources..];
        if read.len() >= MOST_FILES || read.iter().any(|source| source.text.as_bytes() == file.bytes()) {
            return Ok(Vec::new());
        }
        let (name, path) = (file.name.to_string(), Some(file.path.to_path_buf()));
        self.board.sources.push(Source { name, path, text: text(file.bytes()).into_owned() });
        inputs::parse(&file.name, file.bytes(), self.store)
    }

    fn read(&mut self, file: &InputFile) -> Result<Vec<Command>> {
        let mut commands = Vec::new();
        for command in self.parse(file)? {
            match command {
                Command::Include(name) => commands.extend(self.include(&name)?),
                _ => commands.push(command),
            }
        }
        Ok(commands)
    }

    fn include(&mut self, name: &Name) -> Result<Vec<Command>> {
        self.find(Path::new(&name.text)).map_or(Ok(Vec::new()), |file| self.read(file))
    }

    /// Works out the regions and the constants. They may refer to each other in any order.
    fn measure(&mut self, commands: &[Command]) -> Result<()> {
        let items =
            commands.iter().flat_map(|command| if let Command::Memory(items) = command { &items[..] } else { &[] });
        let mut known = usize::MAX;
        while known != self.banks.len() + self.constants.len() {
            known = self.banks.len() + self.constants.len();
            for item in items.clone() {
                if let MemoryItem::Region(own) = item
                    && let Some((origin, length)) = self.evaluate(&own.origin).zip(self.evaluate(&own.length))
                {
                    let range = origin..origin.saturating_add(length);
                    self.banks.insert(
                        own.name.text.clone(),
                        Bank { name: own.name.clone(), range, length_span: own.length.span },
                    );
                }
            }
            for command in commands {
                match command {
                    Command::RegionAlias(alias, region) => {
                        self.banks.extend(self.banks.get(&region.text).cloned().map(|bank| (alias.text.clone(), bank)));
                    }
                    Command::Assign(Assignment { target, value, .. }) => {
                        self.constants.extend(self.evaluate(value).map(|value| (target.text.clone(), value)));
                    }
                    _ => {}
                }
            }
        }
        items.into_iter().try_for_each(|item| match item {
            MemoryItem::Region(own) if self.banks.contains_key(&own.name.text) => Ok(()),
            MemoryItem::Region(firmld_grammar::RegionDeclaration { name, .. }) | MemoryItem::Include(name) => {
                let message = format!("the board replaces this script, and cannot tell where `{}` lies", name.text);
                let help = "give the memory in the board, and remove it here";
                Err(Diagnostic::error("board", message).at(name.span).help(help).into())
            }
        })
    }

    /// The value of an expression that needs no layout.
    fn evaluate(&self, expression: &Expr) -> Option<u64> {
        let range = |name: &String| self.banks.get(name).map(|bank| &bank.range);
        Some(match &expression.kind {
            ExprKind::Number(number) => *number,
            ExprKind::Symbol(name) => *self.constants.get(name)?,
            ExprKind::Query(Query::Origin, name) => range(name)?.start,
            ExprKind::Query(Query::Length, name) => range(name).map(|range| range.end - range.start)?,
            ExprKind::Unary(UnaryOp::Absolute, value) => self.evaluate(value)?,
            ExprKind::Unary(UnaryOp::Complement, value) => !self.evaluate(value)?,
            ExprKind::Binary(operator, left, right) => {
                let (left, right) = (self.evaluate(left)?, self.evaluate(right)?);
                match operator {
                    BinaryOp::Add => left.wrapping_add(right),
                    BinaryOp::Subtract => left.wrapping_sub(right),
                    BinaryOp::Multiply => left.wrapping_mul(right),
                    BinaryOp::Divide => left.checked_div(right)?,
                    BinaryOp::ShiftLeft => left.checked_shl(right.try_into().ok()?)?,
                    BinaryOp::ShiftRight => left.checked_shr(right.try_into().ok()?)?,
                    BinaryOp::And => left & right,
                    BinaryOp::Or => left | right,
                    BinaryOp::Max => left.max(right),
                    BinaryOp::Min => left.min(right),
                    BinaryOp::Align => left.checked_next_multiple_of(right)?,
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    /// A value of the board that points into a script.
    fn located<T>(&self, value: T, span: Span) -> Located<T> {
        let file = span.source.saturating_sub(self.first_source) as usize;
        Located { value, origin: Origin { file, start: span.start as usize, end: span.end as usize } }
    }

    /// Whether the user's board file says something, rather than the catalogue or a script.
    fn is_stated(&self, origin: Origin) -> bool {
        origin.file < self.own_sources && self.board.sources[origin.file].path.is_some()
    }

    fn holder(&self, address: u64) -> Option<&BoardRegion> {
        self.board.regions.iter().find(|region| region.area.range().contains(&address))
    }
}
