//! The start-up code that a board supplies. A script holds it as data, so only its names tell what it is.

use firmld_boards::routines::{CALLS, HALT, RESET};
use object::{Object, ObjectSymbol};

use super::code::Code;

/// If the routine at `entry` is the reset code, the list of functions that it calls.
pub fn reset_calls(code: &Code, entry: u64) -> Option<Vec<u64>> {
    code.functions.get(&entry).filter(|function| function.name == RESET.as_bytes())?;
    let mut calls = Vec::new();
    for slot in (code.file.symbol_by_name(CALLS)?.address()..).step_by(code.word as usize) {
        let callee = code.read(slot, code.word)? & !1;
        calls.push(callee);
        if code.functions.get(&callee).is_some_and(|function| function.name == HALT.as_bytes()) {
            break;
        }
    }
    Some(calls)
}
