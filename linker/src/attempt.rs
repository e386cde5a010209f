//! Links again, differently, where a first attempt has shown that this would help.

use crate::board::{self, Packing};
use crate::diagnostic::{Failure, Log, Result};
use crate::options::Options;
use crate::store::Store;
use crate::write::OutputFile;
use crate::{link_once, report};

/// What a link does differently after a first attempt has failed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Attempt {
    /// Archives serve the references that come after them, as they do in lld.
    pub(crate) searches_again: bool,
    /// No instruction is shortened, since that can push another's target out of reach.
    pub(crate) keeps_instructions: bool,
    /// Whether `.data` is compressed.
    pub(crate) packing: Packing,
}

/// What an attempt comes to, unless it fails.
pub(crate) enum Outcome {
    /// The output, which waits for its name.
    Written(OutputFile),
    /// The finding that `.data` should be packed otherwise.
    Repack(Packing),
}

/// Links, and writes the output and the reports. `done` is called as soon as they are in place,
/// so that a program can exit without freeing what the link has built.
pub fn link(options: &Options, store: &Store, log: &Log, done: &dyn Fn()) -> Result<()> {
    let options = board::configure(options, store)?;
    let mut attempt = Attempt { keeps_instructions: options.no_relax, ..Attempt::default() };
    let first_failure = match link_once(options, store, log, attempt, done) {
        Ok(()) => return Ok(()),
        Err(failure) => failure,
    };
    let mut failure = &first_failure;
    let second_failure;
    if failure.has("undefined-symbol") && !options.dialect.archives_stay_open() {
        attempt.searches_again = true;
        log.clear();
        let Err(error) = link_once(options, store, log, attempt, done) else { return Ok(()) };
        second_failure = error;
        failure = &second_failure;
    }
    if failure.has("out-of-range") && !attempt.keeps_instructions {
        attempt.keeps_instructions = true;
        log.clear();
        if link_once(options, store, log, attempt, done).is_ok() {
            return Ok(());
        }
    }
    report::run_error_script(options, failure, log);
    Err(Failure(failure.0.clone()))
}

impl Attempt {
    /// Links again with `.data` packed otherwise, and without packing if the first try at it fails.
    pub(crate) fn repack(self, packing: Packing, link: impl Fn(Self) -> Result<()>) -> Result<()> {
        link(Self { packing, ..self }).or_else(|failure| match self.packing {
            Packing::Untried => link(Self { packing: Packing::Never, ..self }),
            _ => Err(failure),
        })
    }
}
