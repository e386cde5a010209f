//! `-r`: joins objects into one that is linked again later.

use crate::diagnostic::{Diagnostic, Log, Result};
use crate::plan::Plan;
use crate::resolve::Program;
use crate::store::Store;
use crate::write::OutputFile;

/// Writes the joined object.
pub fn link<'a>(_: Plan<'a>, _: &Program<'a>, _: &'a Store, _: &Log) -> Result<OutputFile> {
    Err(Diagnostic::error("unsupported", "-r is not supported").into())
}
