//! Checks that something calls each routine that a board adds to initialise a bank.

use crate::base::diagnostic::{Log, Result};
use crate::config::board::BoardStartUp;
use crate::layout::Layout;
use crate::model::reference::Referent;

pub(crate) fn check(start_up: &BoardStartUp, layout: &Layout, log: &Log) -> Result<()> {
    let Some(loaded) = layout.program.options.loaded_board.as_deref() else { return Ok(()) };
    for call in &start_up.required_calls {
        let is_filled = |(start, end): &(String, String)| layout.symbol_named(start) != layout.symbol_named(end);
        let slot = layout.program.symbols.find(&call.routine).and_then(|id| layout.program.symbols[id].slot);
        let is_call = |referent| matches!(referent, Referent::Assigned(used) if Some(used) == slot);
        if !call.ranges.iter().any(is_filled) || layout.contents.references.iter().any(|r| is_call(r.target.referent)) {
            continue;
        }
        let finding = loaded.error(call.origin, &call.complaint);
        let finding = finding.help(format!("call `void {}(void)` before its contents are used", call.routine));
        if call.is_optional { log.warn(finding) } else { return Err(finding.into()) }
    }
    Ok(())
}
