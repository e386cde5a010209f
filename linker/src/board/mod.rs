//! Boards in place of scripts. `docs/boards.md` is the manual.
//!
//! A board is lowered to the text of a GNU script, which is both what [`script`] returns and what a link parses.
//! The parsed nodes then get the spans of the TOML that they come from. Start-up code is data in that script, so
//! that GNU ld makes the same image.
//!
//! The layout depends on the runtime, which only resolution reveals, and resolution needs a layout. So the runtime
//! is guessed, and if the inputs call for another script, resolution runs once more.

mod guard;
mod inputs;
mod lower;
mod needs;
mod packing;
pub mod routines;
mod select;
mod stamps;

use std::sync::Arc;

pub use firmld_boards::Board;
use firmld_boards::{Located, Mistake, Origin, Source, StackPosition};
use firmld_grammar::{Command, Span};

use self::lower::Lowered;
pub(crate) use self::lower::STATICS_SIZE;
use self::needs::Needs;
pub use self::needs::Runtime;
pub(crate) use self::packing::Packing;
use crate::diagnostic::{Diagnostic, Log, Result};
use crate::graph::Referent;
use crate::layout::Layout;
use crate::options::Options;
use crate::plan::{self, Plan};
use crate::resolve::{self, Program};
use crate::store::Store;
use crate::write::Image;

/// What erased flash reads as.
const ERASED: u8 = 0xff;

/// The board of a link.
#[derive(Debug)]
pub struct LoadedBoard {
    /// What it says.
    pub board: Board,
    first_source: u32,
}

impl LoadedBoard {
    /// A place in the board's files, for a diagnostic.
    pub fn span(&self, origin: Origin) -> Span {
        span_of(self.first_source, origin)
    }

    fn error(&self, origin: Origin, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error("board", message).at(self.span(origin))
    }
}

fn span_of(first_source: u32, origin: Origin) -> Span {
    Span { source: first_source + origin.file as u32, start: origin.start as u32, end: origin.end as u32 }
}

fn register(sources: &[Source], store: &Store) -> u32 {
    let ids: Vec<_> = sources.iter().map(|source| store.add_source(&source.name, source.text.as_bytes()).0).collect();
    ids.first().copied().unwrap_or(0)
}

fn explain(mistake: Mistake, store: &Store) -> Diagnostic {
    let first_source = register(&mistake.sources, store);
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

/// The options with `--board` loaded and its settings applied.
pub(crate) fn configure<'a>(options: &'a Options, store: &'a Store) -> Result<&'a Options> {
    let misuse = |message: &str| Err(Diagnostic::error("option", message).into());
    if options.relocatable && (options.board.is_some() || options.stack_guard) {
        return misuse("--board and --stack-guard give addresses, and -r gives none");
    }
    let Some(name) = &options.board else {
        return if options.partition.is_some() { misuse("--partition needs --board") } else { Ok(options) };
    };
    load(name, options, store)
}

#[inline(never)]
fn load<'a>(name: &std::path::Path, options: &Options, store: &'a Store) -> Result<&'a Options> {
    let mut board = firmld_boards::load(name, |path| Ok(store.open(path)?.bytes().to_vec()));
    if let Some(partition) = &options.partition {
        board = board.and_then(|board| board.with_partition(partition));
    }
    let mut board = board.map_err(|mistake| explain(mistake, store))?;
    if options.stack_guard {
        board.stack.position = Some(Located { value: StackPosition::Bottom, origin: Origin::default() });
    }
    let loaded = LoadedBoard { first_source: register(&board.sources, store), board };
    let (board, mut options) = (&loaded.board, options.clone());
    for name in board.allow.iter() {
        let known = crate::advice::names().find(|known| *known == name.as_str()).ok_or_else(|| {
            let help = format!("the checks are {}", Vec::from_iter(crate::advice::names()).join(", "));
            loaded.error(name.origin, format!("there is no check `{name}`")).help(help)
        })?;
        options.allowed.push(known);
    }
    (options.gap_fill, options.uf2_family) = fill_and_family(&options, Some(board));
    options.optimize_size |= board.optimize_size.as_deref() == Some(&true);
    inputs::choose_scripts(&mut options, store);
    options.loaded_board = Some(Arc::new(loaded));
    Ok(store.keep(options))
}

/// Work that waits for the image.
#[derive(Default)]
pub(crate) struct Pending(Lowered);

/// Reads the plan, from the board or the scripts, and resolves the symbols.
pub(crate) fn load_and_resolve<'a>(
    options: &'a Options,
    store: &'a Store,
    log: &Log,
    (search_again, packing): (bool, Packing),
) -> Result<(Plan<'a>, Program<'a>, Pending)> {
    let resolve_with = |commands: &[&'a Command]| -> Result<_> {
        resolve::reading_ahead(options, store, || {
            let (mut plan, mut steps) = plan::load(options, store, log, commands)?;
            if options.stack_guard && options.loaded_board.is_none() {
                guard::lower_the_stack(&mut plan, &mut steps, store, log)?;
            }
            let program = resolve::resolve(options, store, log, (&plan, &steps), search_again)?;
            Ok((plan, program))
        })
    };
    let Some(loaded) = options.loaded_board.as_deref() else {
        return resolve_with(&[]).map(|(plan, program)| (plan, program, Pending::default()));
    };
    resolve_for_board(loaded, (options, store, log), packing, &resolve_with)
}

type Resolution<'a> = Result<(Plan<'a>, Program<'a>)>;

/// Lowers the board for a guess at what the inputs need, and again if resolution shows that it was wrong.
#[inline(never)]
fn resolve_for_board<'a>(
    loaded: &'a LoadedBoard,
    (options, store, log): (&'a Options, &'a Store, &Log),
    packing: Packing,
    resolve_with: &dyn Fn(&[&'a Command]) -> Resolution<'a>,
) -> Result<(Plan<'a>, Program<'a>, Pending)> {
    let runtime = inputs::rust_runtime(options, store)?;
    let attempt = |lowered: &Lowered| {
        let own = lowered.parse(loaded, store)?;
        resolve_with(&own.iter().chain(runtime.iter().flat_map(|found| found.defaults.clone())).collect::<Vec<_>>())
    };
    let guess = Needs::guess(loaded, options, store, runtime.as_ref().map(|found| found.runtime))?;
    let first = lower::lower(&loaded.board, &guess);
    let (mut plan, mut program) = attempt(&first)?;
    inputs::refuse_other_memory(&plan)?;
    let mut needs = guess.revised(&program);
    let chosen = select::choose(&loaded.board, &program);
    needs.strays = select::strays(&plan, &program, &chosen);
    needs.packed_room = if let Packing::Into { room, .. } = packing { Some(room) } else { None };
    let lowered = lower::lower(&loaded.board, &needs);
    if lowered.text != first.text {
        log.clear();
        (plan, program) = attempt(&lowered)?;
    }
    if let Some((origin, message)) = lowered.refusals.first() {
        return Err(loaded.error(*origin, message).into());
    }
    // Resolving again may have loaded other members.
    let chosen = if lowered.text == first.text { chosen } else { select::choose(&loaded.board, &program) };
    select::apply(loaded, &needs, &chosen, (&mut plan, &mut program), store, log);
    lowered.detours.iter().for_each(|detour| detour.apply(&mut program));
    needs.warn_of_lost_handlers(&program, log);
    plan.spills = lowered.spills;
    plan.scripts.extend(loaded.board.sources.iter().filter_map(|source| source.path.as_deref()));
    plan.scripts.extend(runtime.map(|found| found.path));
    Ok((plan, program, Pending(lowered)))
}

impl Pending {
    /// Checks that every bank is initialised, and writes the stamps.
    pub(crate) fn finish(&self, layout: &Layout, image: &mut Image, log: &Log) -> Result<()> {
        let Some(loaded) = layout.program.options.loaded_board.as_deref() else { return Ok(()) };
        for duty in &self.0.duties {
            let is_filled = |(start, end): &(String, String)| layout.symbol_named(start) != layout.symbol_named(end);
            let slot = layout.program.symbols.find(&duty.routine).and_then(|id| layout.program.symbols[id].slot);
            let is_call = |referent| matches!(referent, Referent::Assigned(used) if Some(used) == slot);
            if !duty.ranges.iter().any(is_filled) || layout.contents.references.iter().any(|r| is_call(r.spot.referent))
            {
                continue;
            }
            let finding = loaded.error(duty.origin, &duty.complaint);
            let finding = finding.help(format!("call `void {}(void)` before its contents are used", duty.routine));
            if duty.is_optional { log.warn(finding) } else { return Err(finding.into()) }
        }
        stamps::write(loaded, layout, image)
    }
}
