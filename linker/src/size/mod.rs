//! Ways of using less flash. `docs/size.md` describes each, and when it is safe.

pub mod code;
mod merge;

use crate::graph::Contents;
use crate::place::{Matches, Members};
use crate::plan::Plan;
use crate::resolve::Program;
use crate::store::Store;

/// Keeps one copy of what is equal.
pub fn share<'a>(
    plan: &Plan,
    program: &Program,
    (_, members): (&Matches, &Members),
    contents: &mut Contents<'a>,
    store: &'a Store,
) {
    merge::merge_constants(plan, program, members, contents, store);
}
