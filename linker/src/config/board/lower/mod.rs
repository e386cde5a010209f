//! Writes a board's layout as a GNU script.

mod code;
mod content;
mod export;
mod head;
mod memory;
mod print;
mod rules;
mod stack;
mod start_up;
mod symbols;

use firmld_boards::{Board, Origin, Position};

pub(crate) use self::export::export;
use self::memory::Memory;
pub(crate) use self::rules::stand_in;
pub(crate) use self::stack::STATICS_SIZE;
pub(crate) use self::stack::{largest, stack_top};
use self::start_up::{Detour, Duty};
use super::needs::Needs;

/// The symbol at the image's first byte.
pub(crate) const IMAGE_START: &str = "__image_start";
/// An input section that comes first in a RISC-V image.
pub(crate) const FIRST_CODE: &str = ".text.init.enter";
/// An input section that stays with the start-up code.
pub(crate) const START_UP_CODE: &str = ".Reset";

/// The symbol at a stamp that lies at the end of the image.
pub(crate) fn stamp_symbol(index: usize) -> String {
    format!("__firmld_stamp_{index}")
}

/// A board's script, and what a script cannot say.
#[derive(Default)]
pub(crate) struct Lowered {
    pub text: String,
    /// The places in the board that lines of the text come from, by each line's offset.
    origins: Vec<(usize, Origin)>,
    pub spills: bool,
    /// Whether `.data` is copied, by start-up code that leaves it alone until a decoder can run.
    pub can_pack: bool,
    pub detours: Vec<Detour>,
    pub duties: Vec<Duty>,
    /// What the board asks for and cannot have.
    pub refusals: Vec<(Origin, String)>,
}

/// How an output section is stored.
#[derive(Clone, Copy, PartialEq)]
enum Storage {
    /// Where it is used, with the flags of its inputs.
    InPlace,
    /// Where it is used, whatever its inputs' flags.
    Constant,
    /// In flash, to be copied.
    Copied,
    /// Not at all.
    Reserved,
}

/// An output section.
struct Section {
    name: String,
    /// The index of its piece of memory.
    piece: usize,
    storage: Storage,
    address: Option<u64>,
    /// What follows the colon.
    clause: String,
    body: Vec<String>,
    origin: Option<Origin>,
    /// Whether it may grow to meet the next section.
    is_paddable: bool,
}

/// A range of RAM to copy or zero.
struct Range {
    piece: usize,
    /// The symbols at its bounds.
    start: String,
    end: String,
    /// The section whose stored bytes it gets.
    source: Option<String>,
    /// Whether it is one of the two that every runtime initialises.
    is_main: bool,
}

/// The state of lowering.
struct Lowering<'b> {
    board: &'b Board,
    needs: &'b Needs,
    /// Whether the script is for another linker.
    is_export: bool,
    memory: Memory<'b>,
    /// The size of an address.
    word: u64,
    sections: Vec<Section>,
    ranges: Vec<Range>,
    /// The commands after `SECTIONS`.
    commands: Vec<(String, Option<Origin>)>,
    /// The alignments that blocks are padded to, by piece.
    pad_aligns: Vec<(usize, String)>,
    lowered: Lowered,
}

/// The script of a link.
pub(crate) fn lower(board: &Board, needs: &Needs) -> Lowered {
    lower_for(board, needs, false)
}

fn lower_for(board: &Board, needs: &Needs, is_export: bool) -> Lowered {
    let mut lowering = Lowering {
        board,
        needs,
        is_export,
        memory: Memory::divide(board),
        word: needs.arch.word_size(),
        sections: Vec::new(),
        ranges: Vec::new(),
        commands: Vec::new(),
        pad_aligns: Vec::new(),
        lowered: Lowered::default(),
    };
    lowering.lowered.refusals = std::mem::take(&mut lowering.memory.refusals);
    lowering.lay_out();
    lowering.print()
}

impl Lowering<'_> {
    fn lay_out(&mut self) {
        self.rules_at(Position::Start);
        self.head();
        self.rules_at(Position::AfterVectors);
        self.fixed_rules();
        let start_up = self.start_up_section();
        let stack = self.stack_below();
        self.region_rules();
        self.code_and_constants();
        self.data();
        self.rules_at(Position::End);
        self.tail();
        self.zeros();
        self.heap_and_stack(stack);
        self.routines(start_up);
        self.symbols();
        self.close_gaps();
    }

    /// Adds an output section, and returns it for its particulars.
    fn section(&mut self, name: impl Into<String>, piece: usize, storage: Storage, body: Vec<String>) -> &mut Section {
        let storage = if storage == Storage::Copied && self.memory.is_loaded_in_place(piece) {
            Storage::InPlace
        } else {
            storage
        };
        let clause = format!("ALIGN({})", self.word);
        let name = name.into();
        self.sections.push_mut(Section {
            name,
            piece,
            storage,
            address: None,
            clause,
            body,
            origin: None,
            is_paddable: true,
        })
    }

    /// Adds a section that is copied or zeroed, and so is whole words long.
    fn filled_section(&mut self, name: String, piece: usize, storage: Storage, mut body: Vec<String>) -> &mut Section {
        let number = self.ranges.len();
        let (start, end) = (format!("__firmld_{number}_start"), format!("__firmld_{number}_end"));
        if self.memory.is_initialised(piece) && (storage == Storage::Reserved || !self.memory.is_loaded_in_place(piece))
        {
            body.insert(0, format!("{start} = .;"));
            body.push(format!("{end} = ALIGN({});", self.word));
            let source = (storage == Storage::Copied).then(|| name.clone());
            self.ranges.push(Range { piece, start, end, source, is_main: false });
        }
        self.section(name, piece, storage, body)
    }

    fn command(&mut self, text: impl Into<String>) {
        self.commands.push((text.into(), None));
    }

    fn align_to_word(&self) -> String {
        format!(". = ALIGN({});", self.word)
    }

    /// A value of the size of an address.
    fn address(&self, value: impl std::fmt::Display) -> String {
        format!("{}({value});", if self.word == 8 { "QUAD" } else { "LONG" })
    }
}

fn lines(text: &str) -> Vec<String> {
    text.lines().map(|line| line.trim().to_owned()).filter(|line| !line.is_empty()).collect()
}

/// A board's name as part of a symbol.
fn identifier(name: &str) -> String {
    name.replace('-', "_")
}

/// A symbol that the board names, as a script spells it.
fn quoted(symbol: &str) -> String {
    format!("\"{}\"", symbol.replace(|letter: char| letter == '"' || letter.is_control(), "_"))
}
