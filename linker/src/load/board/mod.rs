//! Resolves the symbols of a link that has a board.
//!
//! The layout depends on the runtime, which only resolution reveals, and resolution needs a layout. So the runtime
//! is guessed, and if the inputs call for another script, resolution runs once more.

mod banks;
mod early;
mod select;

use crate::base::diagnostic::{Log, Result};
use crate::base::store::FileStore;
use crate::config::board::interrupts;
use crate::config::board::lower::{self, Lowered};
use crate::config::board::needs::{self, Needs};
use crate::config::board::{BoardStartUp, Packing, inputs};
use crate::model::board::LoadedBoard;
use crate::model::options::Options;
use crate::model::plan::Plan;
use crate::model::program::Program;
use firmld_grammar::Command;

type Resolution<'a> = Result<(Plan<'a>, Program<'a>)>;

/// Lowers the board for a guess at what the inputs need, and again if resolution shows that it was wrong.
pub(super) fn resolve_for_board<'a>(
    loaded: &'a LoadedBoard,
    (options, store, log): (&'a Options, &'a FileStore, &Log),
    packing: Packing,
    resolve_with: &dyn Fn(&[&'a Command]) -> Resolution<'a>,
) -> Result<(Plan<'a>, Program<'a>, BoardStartUp)> {
    let runtime = inputs::rust_runtime(options, store)?;
    let attempt = |lowered: &'a Lowered| {
        let defaults = runtime.iter().flat_map(|found| found.defaults.clone());
        resolve_with(&loaded.leftovers.commands.iter().chain(&lowered.commands).chain(defaults).collect::<Vec<_>>())
    };
    let guess = Needs::guess(loaded, options, store, runtime.as_ref().map(|found| found.runtime))?;
    let first = store.keep(lower::lower(loaded, &guess));
    let (mut plan, mut program) = attempt(first)?;
    inputs::refuse_other_memory(loaded, &plan)?;
    needs::refuse_other_arch(loaded, program.arch)?;
    let mut needs = guess.revised(&program);
    interrupts::find_named_handlers(loaded, &program, &mut needs)?;
    let mut selection = select::choose(&loaded.board, &program, &needs);
    select::revise(&mut needs, &loaded.board, &plan, &program, &selection);
    let (mut loaded, first_implied) = (loaded, loaded.board.rules.len());
    if let Some(board) = banks::with_rules(&loaded.board, &needs.orphans) {
        loaded =
            store.keep(LoadedBoard { board, first_source: loaded.first_source, leftovers: loaded.leftovers.clone() });
        selection = select::choose(&loaded.board, &program, &needs);
        select::revise(&mut needs, &loaded.board, &plan, &program, &selection);
    }
    needs.packed_room = if let Packing::Into { room, .. } = packing { Some(room) } else { None };
    let lowered = store.keep(lower::lower(loaded, &needs));
    let was_guess_right = lowered.commands == first.commands;
    if !was_guess_right {
        log.clear();
        (plan, program) = attempt(lowered)?;
    }
    if let Some((origin, message)) = lowered.refusals.first() {
        return Err(loaded.error(*origin, message).into());
    }
    needs::refuse_broken_embassy_boot(loaded, &program)?;
    // Resolving again may have loaded other members.
    let selection = if was_guess_right { selection } else { select::choose(&loaded.board, &program, &needs) };
    select::refuse_losses(loaded, first_implied, &program, &selection)?;
    let missing_banks = banks::missing(&loaded.board, &needs.orphans);
    loaded.leftovers.warnings.iter().cloned().chain(missing_banks).for_each(|warning| log.warn(warning));
    select::apply(loaded, &needs, &selection, &mut plan, &mut program, store, log);
    lowered.wraps.iter().for_each(|wrap| wrap.apply(&mut program));
    interrupts::warn_of_lost_handlers(loaded, &program, &needs, log);
    plan.spills = lowered.spills;
    plan.scripts.extend(loaded.board.sources.iter().filter_map(|source| source.path.as_deref()));
    plan.scripts.extend(runtime.map(|found| found.path));
    Ok((plan, program, lowered.start_up.clone()))
}
