//! Lowers a board to the syntax tree of a GNU script.
//!
//! Each step of [`Lowering::lay_out`] appends output sections and commands. A section and all its statements point at
//! the rule or setting that they come from, so that an error about them shows the board. What follows from the runtime
//! alone, such as the names of its symbols, points nowhere, but the name of a standard section points at its region.

mod code;
mod content;
mod export;
mod gaps;
mod gateways;
mod head;
mod memory;
mod qingke;
mod rules;
mod slot;
mod stack;
mod start_up;
mod symbols;

use firmld_boards::{Board, Origin, Position};
use firmld_grammar::build::{assign, assignment, fill, inputs, label, quoted, unary};
use firmld_grammar::{Assignment, Command, Expr, ExprKind, Name, OutputSection, Placement, SectionItem, SectionKind};
use firmld_grammar::{SectionsItem, Span, UnaryOp};

pub(crate) use self::content::room_at_end;
pub(crate) use self::export::export;
use self::memory::Memory;
pub(crate) use self::rules::{Part, stand_in};
pub(crate) use self::stack::{STATICS_SIZE, largest, stack_top};
use self::start_up::Wrap;
use super::BoardStartUp;
use super::needs::{Needs, RamOrder};
use crate::model::board::{LoadedBoard, span_of};

/// The symbol at the image's first byte.
pub(crate) const IMAGE_START: &str = "__image_start";
/// An input section that comes first in a RISC-V image.
pub(crate) const FIRST_CODE: &str = ".text.init.enter";
/// An input section that stays with the start-up code.
pub(crate) const START_UP_CODE: &str = ".Reset";

/// An input section with variables that stays in the first region of `.data`, since start-up code uses it.
pub(crate) const START_UP_DATA: &str = ".start_up_data";
/// The same for `.bss`.
pub(crate) const START_UP_ZEROS: &str = ".start_up_bss";

/// The symbol at a stamp that lies at the end of the image.
pub(crate) fn stamp_symbol(index: usize) -> String {
    format!("__firmld_stamp_{index}")
}

/// A board's script, and what a script cannot say.
#[derive(Default)]
pub(crate) struct Lowered {
    pub commands: Vec<Command>,
    /// Whether input sections that do not fit in one region go on to the next.
    pub spills: bool,
    pub wraps: Vec<Wrap>,
    pub start_up: BoardStartUp,
    /// What the board asks for and cannot have.
    pub refusals: Vec<(Origin, String)>,
}

/// The statements of an output section.
type Body = Vec<SectionItem>;

/// How an output section is stored.
#[derive(Clone, Copy, PartialEq)]
enum Storage {
    /// Where it is used, with the flags of its inputs.
    InPlace,
    /// Where it is used, and read-only whatever its inputs' flags.
    Constant,
    /// In flash, to be copied.
    Copied,
    /// Not at all.
    Reserved,
}

/// An output section that later steps may still add to.
struct DraftSection {
    syntax: OutputSection,
    subregion: usize,
    /// The rule or setting that it comes from.
    origin: Option<Origin>,
    /// Whether it may grow to meet the next section.
    is_paddable: bool,
}

/// A range of RAM that start-up code copies or zeroes.
struct InitRange {
    subregion: usize,
    /// The symbols at its bounds.
    start: String,
    end: String,
    /// The section whose stored bytes it gets. Without one, it is zeroed.
    source: Option<String>,
    /// Whether it is `.data` or `.bss`, which every runtime initialises itself.
    is_main: bool,
}

/// The state of lowering.
struct Lowering<'b> {
    board: &'b Board,
    /// The id of the board's first file among the link's sources. An export for another linker has none.
    first_source: Option<u32>,
    needs: &'b Needs,
    memory: Memory<'b>,
    /// The size of an address.
    word: u64,
    sections: Vec<DraftSection>,
    ranges: Vec<InitRange>,
    /// The alignments that blocks are padded to, each with its subregion.
    pad_aligns: Vec<(usize, Expr)>,
    /// The result so far. Its commands are those that follow `SECTIONS`.
    lowered: Lowered,
}

/// The script of a link.
pub(crate) fn lower(loaded: &LoadedBoard, needs: &Needs) -> Lowered {
    Lowering::new(&loaded.board, Some(loaded.first_source), needs).lay_out().finish()
}

impl<'b> Lowering<'b> {
    fn new(board: &'b Board, first_source: Option<u32>, needs: &'b Needs) -> Self {
        let memory = Memory::divide(board, slot::body(board, needs));
        let lowered = Lowered { refusals: memory.refusals(board), ..Lowered::default() };
        let (sections, ranges, pad_aligns) = Default::default();
        Self { board, first_source, needs, memory, word: needs.arch.word_size(), sections, ranges, pad_aligns, lowered }
    }

    fn lay_out(mut self) -> Self {
        self.rules_at(Position::Start);
        self.head();
        self.rules_at(Position::AfterVectors);
        self.fixed_rules();
        let start_up = self.start_up_section();
        let stack = self.stack_below();
        let is_data_first = self.needs.ram_order == RamOrder::DataFirst;
        if is_data_first {
            self.data();
        }
        self.region_rules();
        self.code_and_constants();
        if !is_data_first {
            self.data();
        }
        self.gateways();
        self.rules_at(Position::End);
        self.tail();
        self.zeros();
        self.heap_and_stack(stack);
        self.routines(start_up);
        self.symbols();
        self.own_symbols();
        self.close_gaps();
        self
    }

    /// Puts `MEMORY` and `SECTIONS` before the other commands.
    fn finish(mut self) -> Lowered {
        let mut sections = Vec::new();
        for mut draft in std::mem::take(&mut self.sections) {
            match draft.origin {
                Some(origin) => draft.syntax.locate(self.span(origin)),
                None => draft.syntax.name.span = self.span(self.memory[draft.subregion].region.area.name.origin),
            }
            sections.push(draft.syntax);
        }
        if self.needs.runtime.is_crate {
            let body = vec![inputs(".ARM.exidx .ARM.exidx.* .ARM.extab .ARM.extab.*")];
            sections.push(OutputSection { name: "/DISCARD/".into(), body, ..OutputSection::default() });
        }
        let sections = sections.into_iter().map(|section| SectionsItem::Section(Box::new(section)));
        self.lowered.commands.splice(..0, [self.memory_command(), Command::Sections(sections.collect())]);
        self.lowered
    }

    fn is_export(&self) -> bool {
        self.first_source.is_none()
    }

    fn span(&self, origin: Origin) -> Span {
        self.first_source.map(|first| span_of(first, origin)).unwrap_or_default()
    }

    /// Adds an output section that is aligned to a word, and returns it for further settings.
    fn section(&mut self, name: &str, subregion: usize, storage: Storage, body: Body) -> &mut DraftSection {
        let (kind, stored_in) = match storage {
            Storage::Copied if !self.memory.is_loaded_in_place(subregion) => {
                (SectionKind::Normal, Some(self.memory.load))
            }
            Storage::Copied | Storage::InPlace => (SectionKind::Normal, None),
            Storage::Constant => (SectionKind::ReadOnly(None), None),
            Storage::Reserved => (SectionKind::NoLoad, Some(subregion)),
        };
        let placement = Placement {
            region: Some(quoted(&self.memory[subregion].name)),
            load_region: stored_in.map(|index| quoted(&self.memory[index].name)),
            fill: self.board.image.fill.as_deref().copied().filter(|_| self.memory[subregion].is_flash()).map(fill),
            ..Placement::default()
        };
        let (name, align) = (quoted(name), Some(self.word.into()));
        let syntax = OutputSection { name, placement, kind, align, body, ..OutputSection::default() };
        self.sections.push_mut(DraftSection { syntax, subregion, origin: None, is_paddable: true })
    }

    /// Adds a section and, if start-up code must copy or zero it, its range. That ends at a whole word.
    fn initialised_section(
        &mut self,
        name: &str,
        subregion: usize,
        storage: Storage,
        mut body: Body,
    ) -> &mut DraftSection {
        let number = self.ranges.len();
        let (start, end) = (format!("__firmld_{number}_start"), format!("__firmld_{number}_end"));
        let is_loaded = storage != Storage::Reserved && self.memory.is_loaded_in_place(subregion);
        if self.memory.is_initialised(subregion) && !is_loaded {
            body.insert(0, label(&start));
            body.push(assign(&end, unary(UnaryOp::Align, self.word)));
            let source = (storage == Storage::Copied).then(|| name.to_owned());
            self.ranges.push(InitRange { subregion, start, end, source, is_main: false });
        }
        self.section(name, subregion, storage, body)
    }

    /// Adds an assignment after `SECTIONS`.
    fn assign(&mut self, mut assignment: Assignment, origin: Option<Origin>) {
        origin.into_iter().for_each(|origin| assignment.locate(self.span(origin)));
        self.lowered.commands.push(Command::Assign(assignment));
    }

    fn define(&mut self, symbol: &str, value: impl Into<Expr>) {
        self.assign(assignment(symbol, value), None);
    }

    fn assert(&mut self, condition: Expr, message: &str, origin: Option<Origin>) {
        let mut check = Expr::from(ExprKind::Assert(Box::new(condition), message.into()));
        origin.into_iter().for_each(|origin| check.locate(self.span(origin)));
        self.lowered.commands.push(Command::Assert(check));
    }

    /// Adds an `EXTERN`, which loads the archive members that define the symbols.
    fn require(&mut self, symbols: impl IntoIterator<Item = impl Into<Name>>) {
        self.lowered.commands.push(Command::Extern(symbols.into_iter().map(Into::into).collect()));
    }

    /// Data of the size of an address.
    fn address(&self, value: impl Into<Expr>) -> SectionItem {
        SectionItem::Data(self.word as u8, value.into())
    }
}

/// A board's name as part of a symbol.
fn identifier(name: &str) -> String {
    name.replace('-', "_")
}

/// A symbol that the board names, without the characters that no script could hold.
fn user_symbol(symbol: &str) -> Name {
    quoted(&symbol.replace(|letter: char| letter == '"' || letter.is_control(), "_"))
}
