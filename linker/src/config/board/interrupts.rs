//! Handlers that have a vendor's names, in a program without a start-up file.

use firmld_boards::catalogue::{self, Handler};

use super::needs::Needs;
use crate::base::diagnostic::{Diagnostic, Log, Result};
use crate::base::names::text;
use crate::model::board::LoadedBoard;
use crate::model::program::Program;
use crate::model::symbols::{Demand, Symbol};

/// Notes the handlers that the supplied vector table must hold. With one of them the table covers all of the chip's
/// interrupts, so that any which is enabled by mistake goes to the default handler.
pub(crate) fn find_named_handlers(loaded: &LoadedBoard, program: &Program, needs: &mut Needs) -> Result<()> {
    let set_up = catalogue::interrupt_set_up(&loaded.board);
    let is_qingke = !set_up.is_empty() && lacks_table(needs);
    if !needs.supplies_vectors() && !is_qingke {
        return Ok(());
    }
    let mut handlers = catalogue::handlers(&loaded.board);
    let count = handlers.iter().map(|handler| handler.number + 1).max().unwrap_or(0);
    handlers.retain(|handler| program.definer(&handler.name).is_some());
    for Handler { number, name } in &handlers {
        let rivals = handlers.iter().filter(|other| other.number == *number).map(|other| other.name.clone());
        let mut rivals = rivals.chain([format!("Interrupt{number}_Handler")]);
        if let Some(rival) = rivals.find(|rival| rival != name && program.definer(rival).is_some()) {
            let message = format!("`{name}` and `{rival}` both handle interrupt {number}");
            return Err(Diagnostic::error("board", message).help("remove or rename one of them").into());
        }
    }
    if is_qingke {
        // A program that refers to every handler itself has a table of its own.
        let is_waiting = |name: &str| program.symbols.find(name).is_some_and(|id| is_unused(&program.symbols[id]));
        if !handlers.iter().any(|handler| is_waiting(&handler.name)) {
            return Ok(());
        }
        needs.interrupt_set_up = set_up;
    }
    needs.chip_interrupts = if handlers.is_empty() { 0 } else { count };
    needs.named_handlers = handlers;
    Ok(())
}

/// Whether no other object refers to a definition. A weak one is some start-up file's default, and no loss.
fn is_unused(symbol: &Symbol) -> bool {
    symbol.is_defined() && !symbol.is_weak && symbol.demand == Demand::None
}

/// Whether the core starts without a vector table, and the program has no start-up file to bring one.
fn lacks_table(needs: &Needs) -> bool {
    !needs.arch.abi().has_vector_table && needs.supplies_reset()
}

/// Warns of a function that is named like a handler, and that nothing will call.
pub(crate) fn warn_of_lost_handlers(loaded: &LoadedBoard, program: &Program, needs: &Needs, log: &Log) {
    let has_no_table = lacks_table(needs) && catalogue::interrupt_set_up(&loaded.board).is_empty();
    if !needs.supplies_vectors() && !lacks_table(needs) {
        return;
    }
    let known = catalogue::handlers(&loaded.board);
    let is_known = |name: &[u8]| known.iter().any(|handler| handler.name.as_bytes() == name);
    // Drivers have functions with the same ending, such as HAL_UART_IRQHandler, for a real handler to call.
    let is_stray = |name: &[u8]| name.ends_with(b"_IRQHandler") && !name.starts_with(b"HAL_") && !is_known(name);
    let mut unused = program.symbols.iter().map(|(_, symbol)| symbol).filter(|symbol| is_unused(symbol));
    let Some(lost) = unused.find(|symbol| if has_no_table { is_known(symbol.name) } else { is_stray(symbol.name) })
    else {
        return;
    };
    let name = text(lost.name);
    let (message, help) = match (has_no_table, known.is_empty()) {
        (true, _) => (
            format!("nothing runs `{name}`, since the supplied start-up code leaves mtvec alone"),
            "link the vendor's start-up file, which has the vector table",
        ),
        (false, true) => (
            format!("the supplied vector table has no place for `{name}`"),
            "link the vendor's start-up file, or name the handler by its number, as in Interrupt5_Handler",
        ),
        (false, false) => (
            format!("the supplied vector table has no place for `{name}`"),
            "the chip has no interrupt of that name: see the vendor's start-up file for the names",
        ),
    };
    log.warn(Diagnostic::warning("board", message).help(help));
}
