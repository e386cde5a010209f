//! Settles which output section holds each input.

use crate::diagnostic::{Log, Result};
use crate::graph::Contents;
use crate::place::{Matches, Members, Outline, outline};
use crate::plan::Plan;
use crate::resolve::Program;
use crate::synthetic::Assembled;

/// The outline from which the addresses follow.
pub fn arrange<'a>(
    plan: &mut Plan<'a>,
    program: &Program<'a>,
    (matches, members): (&Matches, Members),
    (contents, _): (&Contents, &Assembled),
    log: &Log,
) -> Result<Outline<'a>> {
    outline(plan, program, (matches, members), contents, log)
}
