//! Boards in place of scripts. `docs/boards.md` is the manual.
//!
//! A board is lowered to the syntax tree of a GNU script, whose nodes point at the TOML that they come from. A link
//! reads that tree as it does a parsed script, and [`script`] prints it. Start-up code is data in the script, so that
//! GNU ld makes the same image.

pub(crate) mod guard;
pub(crate) mod inputs;
pub(crate) mod interrupts;
pub(crate) mod lower;
pub(crate) mod needs;
mod passed_over;
mod print;
pub(crate) mod references;
mod signing;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use firmld_boards::Board;
pub use firmld_boards::conventions::Runtime;
use firmld_boards::{Located, Mistake, Origin, Source, StackPosition};

pub(crate) use self::lower::STATICS_SIZE;
use self::needs::Needs;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::store::FileStore;
use crate::model::board::{LoadedBoard, LoadedStackFile, span_of};
use crate::model::options::Options;

/// What erased flash reads as.
pub const ERASED: u8 = 0xff;

fn register(sources: &[Source], store: &FileStore) -> u32 {
    let ids: Vec<_> = sources.iter().map(|source| store.add_source(&source.name, source.text.as_bytes()).0).collect();
    ids.first().copied().unwrap_or(0)
}

fn explain(mistake: Mistake, store: &FileStore) -> Diagnostic {
    let first_source = register(&mistake.sources, store);
    diagnose(mistake, first_source)
}

/// The error for a mistake in files that are registered already.
fn diagnose(mistake: Mistake, first_source: u32) -> Diagnostic {
    let span = mistake.origin.map(|origin| span_of(first_source, origin)).unwrap_or_default();
    mistake.help.into_iter().fold(Diagnostic::error("board", mistake.message).at(span), Diagnostic::help)
}

/// The board as a GNU linker script for a runtime. Its first comment says what a script cannot express.
pub fn script(board: &Board, runtime: Runtime) -> String {
    lower::export(board, &Needs::typical(board, runtime))
}

/// The gap fill and the UF2 family of a flat image. An option overrides the board.
pub fn fill_and_family(options: &Options, board: Option<&Board>) -> (Option<u8>, Option<u32>) {
    let fill = board.map(|board| board.image.fill.as_deref().copied().unwrap_or(ERASED));
    let family = board.and_then(|board| board.image.uf2_family.as_ref()).map(|family| family.0 as u32);
    (options.gap_fill.or(fill), options.uf2_family.or(family))
}

/// The options with `--stack-file`, `--stamp-file`, `--board` and the keys loaded, and the board's settings applied.
pub(crate) fn configure<'a>(options: &'a Options, store: &'a FileStore) -> Result<&'a Options> {
    let misuse = |message: &str| Err(Diagnostic::error("option", message).into());
    if options.relocatable && (options.board.is_some() || options.stack_guard) {
        return misuse("--board and --stack-guard give addresses, and -r gives none");
    }
    if options.relocatable && options.stack_file.is_some() {
        return misuse("--stack-file is about a whole image, and -r makes none");
    }
    // The key comes first, so that nothing else can read it by mistake.
    let options = signing::with_signer(options, store)?;
    let options = signing::with_stamp_file(with_stack_file(options, store)?, store)?;
    let options = match &options.board {
        Some(name) => load(name, options, store)?,
        None if options.partition.is_some() && options.stamp_file.is_none() => {
            return misuse("--partition needs --board or --stamp-file");
        }
        None => options,
    };
    signing::require_slot(options).map(|()| options)
}

fn with_stack_file<'a>(options: &'a Options, store: &'a FileStore) -> Result<&'a Options> {
    let Some(path) = &options.stack_file else { return Ok(options) };
    let file = firmld_boards::StackFile::load(path, |path| Ok(store.open(path)?.bytes().to_vec()));
    let file = file.map_err(|mistake| explain(mistake, store))?;
    let loaded = LoadedStackFile { first_source: register(&file.sources, store), file };
    Ok(store.keep(Options { loaded_stack_file: Some(Arc::new(loaded)), ..options.clone() }))
}

/// Reads a board, and chooses one of its partitions.
pub(crate) fn read(
    name: &std::path::Path,
    partition: Option<&str>,
    store: &FileStore,
) -> std::result::Result<Board, Diagnostic> {
    let mut board = firmld_boards::load(name, |path| Ok(store.open(path)?.bytes().to_vec()));
    if let Some(partition) = partition {
        board = board.and_then(|board| board.with_partition(partition));
    }
    board.map_err(|mistake| explain(mistake, store))
}

fn load<'a>(name: &std::path::Path, options: &Options, store: &'a FileStore) -> Result<&'a Options> {
    let mut board = read(name, options.partition.as_deref(), store)?;
    if options.stack_guard {
        board.stack.position = Some(Located { value: StackPosition::Bottom, origin: Origin::default() });
    }
    let first_source = register(&board.sources, store);
    let leftovers = passed_over::adopt(&mut board, first_source, options, store)?;
    let loaded = LoadedBoard { board, first_source, leftovers };
    let (board, mut options) = (&loaded.board, options.clone());
    for name in board.allow.iter() {
        let known = crate::base::advice::names().find(|known| *known == name.as_str()).ok_or_else(|| {
            let help = format!("the checks are {}", Vec::from_iter(crate::base::advice::names()).join(", "));
            loaded.error(name.origin, format!("there is no check `{name}`")).help(help)
        })?;
        options.allowed.push(known);
    }
    (options.gap_fill, options.uf2_family) = fill_and_family(&options, Some(board));
    options.optimize_size |= board.optimize_size.as_deref() == Some(&true);
    options.cmse |= board.gateways().is_some();
    inputs::choose_scripts(&mut options, store);
    options.loaded_board = Some(Arc::new(loaded));
    Ok(store.keep(options))
}

/// What the stages after layout need to know of a board's start-up code. Without a board, it is empty.
#[derive(Clone, Default)]
pub(crate) struct BoardStartUp {
    /// Whether `.data` may be compressed: it is copied at reset, and nothing uses it before a decoder can run.
    pub can_pack: bool,
    pub required_calls: Vec<RequiredCall>,
}

/// A routine that the program must call if any of the ranges that it initialises holds something.
#[derive(Clone)]
pub(crate) struct RequiredCall {
    pub routine: String,
    /// The symbols at the start and end of each range.
    pub ranges: Vec<(String, String)>,
    /// The region that holds them.
    pub origin: Origin,
    /// What to say if nothing calls it.
    pub complaint: String,
    /// Whether the firmware may have reasons not to call it, so that the complaint is only a warning.
    pub is_optional: bool,
}

/// Whether a link compresses `.data`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Packing {
    /// Not yet, but it may pay.
    #[default]
    Untried,
    /// Into `room` bytes, which makes the image `saved` bytes smaller.
    Into { room: u64, saved: u64 },
    /// It was tried, and does not pay or does not link.
    Never,
}

/// The section that holds the decoder of compressed `.data`, followed by the compressed bytes.
pub(crate) const PACKED_SECTION: &str = ".data_packed";
