//! Decides what is linked: objects, archive members and the meaning of each symbol.

mod board;
mod lto;
pub(crate) mod resolve;
pub(crate) mod rules;

use crate::base::diagnostic::{Log, Result};
use crate::base::store::FileStore;
use crate::config::board::{BoardStartUp, Packing, guard};
use crate::config::script;
use crate::model::options::Options;
use crate::model::plan::Plan;
use crate::model::program::Program;
use firmld_grammar::Command;

/// Reads the plan, from the board or the scripts, and resolves the symbols.
pub(crate) fn load<'a>(
    options: &'a Options,
    store: &'a FileStore,
    log: &Log,
    search_again: bool,
    packing: Packing,
) -> Result<(Plan<'a>, Program<'a>, BoardStartUp)> {
    let resolve_for = |commands: &[&'a Command], machine| -> Result<_> {
        resolve::reading_ahead(options, store, || {
            let (mut plan, mut steps) = script::load(options, store, log, commands, machine)?;
            if options.stack_guard && options.loaded_board.is_none() {
                guard::lower_the_stack(&mut plan, &mut steps, store, log)?;
            }
            let program = resolve::resolve(options, store, log, (&plan, &steps), search_again)?;
            Ok((plan, program))
        })
    };
    let resolve_with = |commands: &[&'a Command]| -> Result<_> {
        let (plan, program) = resolve_for(commands, None)?;
        // Archives and bitcode show their machine only once they are resolved, which needs a layout.
        if plan.default_layout_machine.is_some_and(|assumed| assumed != program.arch.machine) {
            log.clear();
            return resolve_for(commands, Some(program.arch.machine));
        }
        Ok((plan, program))
    };
    let Some(loaded) = options.loaded_board.as_deref() else {
        let (mut plan, program) = resolve_with(&[])?;
        let stamp_files = options.loaded_stamp_file.iter().flat_map(|loaded| &loaded.board.sources);
        plan.scripts.extend(stamp_files.filter_map(|source| source.path.as_deref()));
        return Ok((plan, program, BoardStartUp::default()));
    };
    board::resolve_for_board(loaded, (options, store, log), packing, &resolve_with)
}
