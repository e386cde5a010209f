//! Links again, differently, where a first attempt has shown that this would help.

use crate::board::{self, Packing};
use crate::diagnostic::{Diagnostic, Failure, Log, Result};
use crate::options::Options;
use crate::store::Store;
use crate::write::OutputFile;
use crate::{link_once, report};

/// What a link does differently after a first attempt has failed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Attempt<'a> {
    /// Archives serve the references that come after them, as they do in lld.
    pub(crate) searches_again: bool,
    /// No instruction is shortened, since that can push another's target out of reach.
    pub(crate) keeps_instructions: bool,
    /// The error that an attempt with shorter instructions ended in.
    undone_for: Option<&'a Diagnostic>,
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
    log.allow(&options.allowed);
    let mut attempt = Attempt {
        // With `--noinhibit-exec`, no failure would call for the second search.
        searches_again: options.tolerates_errors,
        keeps_instructions: options.no_relax,
        ..Attempt::default()
    };
    let first_failure = match link_once(options, store, log, attempt, done) {
        Ok(()) => return Ok(()),
        Err(failure) => failure,
    };
    let mut failure = &first_failure;
    let second_failure;
    if failure.has("undefined-symbol") && !attempt.searches_again && !options.dialect.archives_stay_open() {
        attempt.searches_again = true;
        log.clear();
        let Err(error) = link_once(options, store, log, attempt, done) else { return Ok(()) };
        second_failure = error;
        failure = &second_failure;
    }
    let too_far = failure.0.iter().find(|error| error.code == "out-of-range");
    if let Some(too_far) = too_far.filter(|_| !attempt.keeps_instructions) {
        let retry = Attempt { keeps_instructions: true, undone_for: Some(too_far), ..attempt };
        log.clear();
        match link_once(options, store, log, retry, done) {
            Ok(()) => return Ok(()),
            Err(denied) if denied.has("relaxation-undone") => return Err(denied),
            Err(_) => drop(log.escalate(|warning| warning.code == "relaxation-undone")),
        }
    }
    report::run_error_script(options, failure, log);
    Err(Failure(failure.0.clone()))
}

impl Attempt<'_> {
    /// Says what this attempt gives up, since the image is larger than its owner expects.
    pub(crate) fn warn_of_losses(self, log: &Log) {
        let Some(cause) = self.undone_for else { return };
        let message = "no instruction is shortened, since that would put a target out of reach";
        let warning = Diagnostic::warning("relaxation-undone", message).note(&cause.message);
        let warning = cause.notes.iter().fold(warning, Diagnostic::note);
        log.warn(warning.help("give that reference a longer reach, as `call` or `tail` has, or pass --no-relax"));
    }

    /// Links again with `.data` packed otherwise, and without packing if the first try at it fails.
    pub(crate) fn repack(self, packing: Packing, link: impl Fn(Self) -> Result<()>) -> Result<()> {
        link(Self { packing, ..self }).or_else(|failure| match self.packing {
            Packing::Untried => link(Self { packing: Packing::Never, ..self }),
            _ => Err(failure),
        })
    }
}
