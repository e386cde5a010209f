//! Links again, differently, where the cause of a failure says that this may help.
//!
//! No remedy can be chosen earlier. A back-reference matters only if the section that makes it survives garbage
//! collection, and loading the member regardless would change an image that GNU ld links. Whether relaxation has put
//! a target out of reach shows only when the relocations are applied, and so does whether rewritten code is right.

use super::{Attempt, Outcome, ceiling};
use crate::base::diagnostic::{Cause, Diagnostic, Log, Result};
use crate::base::store::FileStore;
use crate::config::board::{self, Packing};
use crate::model::options::Options;
use crate::verify::report;

/// Links, and writes the output and the reports. `done` is called as soon as they are in place,
/// so that a program can exit without freeing what the link has built.
pub fn link(options: &Options, store: &FileStore, log: &Log, done: &dyn Fn()) -> Result<()> {
    let options = board::configure(options, store)?;
    log.allow(&options.allowed);
    // With `--noinhibit-exec`, no failure would call for the second search.
    let (searches_again, relaxes) = (options.tolerates_errors, !options.no_relax);
    let mut attempt = Attempt {
        options,
        store,
        log,
        searches_again,
        relaxes,
        concession: None,
        doubt: None,
        packing: Packing::Untried,
        ceiling: None,
    };
    let Err(mut failure) = compare(attempt, done) else { return Ok(()) };

    if failure.caused_by(Cause::UndefinedSymbol).is_some() && !searches_again && !options.dialect.archives_stay_open() {
        attempt.searches_again = true;
        log.clear();
        let Err(again) = compare(attempt, done) else { return Ok(()) };
        failure = again;
    }
    if let Some(too_far) = failure.caused_by(Cause::OutOfRange).filter(|_| relaxes) {
        let warning = relaxation_undone(too_far);
        log.clear();
        match compare(Attempt { relaxes: false, concession: Some(&warning), ..attempt }, done) {
            Ok(()) => return Ok(()),
            Err(denied) if denied.caused_by(Cause::RelaxationUndone).is_some() => return Err(denied),
            Err(_) => drop(log.escalate(|warning| warning.cause == Some(Cause::RelaxationUndone))),
        }
    }
    report::run_error_script(options, &failure, log);
    Err(failure)
}

/// Links, and again without `--optimize-size` if that takes less flash, or fits where this does not.
fn compare(attempt: Attempt, done: &dyn Fn()) -> Result<()> {
    let Some(options) = ceiling::plain_options(attempt.options) else { return vouch(attempt, done) };
    let plain = Attempt { options: &options, ..attempt };
    let ceiling = ceiling::measure(plain);
    match vouch(Attempt { ceiling, ..attempt }, done) {
        Err(failure) if ceiling.is_some() && (failure.is_overflow() || failure.caused_by(Cause::Grown).is_some()) => {
            attempt.log.clear();
            vouch(plain, done)
        }
        result => result,
    }
}

/// Links, and again without rewriting if the rewritten code cannot be shown to be right.
fn vouch(attempt: Attempt, done: &dyn Fn()) -> Result<()> {
    let Err(failure) = pack(attempt, done) else { return Ok(()) };
    let Some(doubt) = failure.caused_by(Cause::RewritingUndone) else { return Err(failure) };
    attempt.log.clear();
    pack(Attempt { doubt: Some(doubt), ..attempt }, done)
}

/// Links until the room for compressed `.data` is right, and without compression if that fails.
fn pack(mut attempt: Attempt, done: &dyn Fn()) -> Result<()> {
    loop {
        attempt.packing = match (attempt.run(done), attempt.packing) {
            (Ok(Outcome::Linked(())), _) => return Ok(()),
            (Ok(Outcome::Repack(packing)), _) => packing,
            // Without compression, an overflow would only look larger than it is.
            (Err(failure), Packing::Into { .. }) if !failure.is_overflow() => Packing::Never,
            (Err(failure), _) => return Err(failure),
        };
        attempt.log.clear();
    }
}

/// The image is larger than its owner expects, so the link says why.
fn relaxation_undone(too_far: &Diagnostic) -> Diagnostic {
    let message = "no instruction is shortened, since that would put a target out of reach";
    let warning = Diagnostic::of(Cause::RelaxationUndone, message).note(&too_far.message);
    let warning = too_far.notes.iter().fold(warning, Diagnostic::note);
    warning.help("give that reference a longer reach, as `call` or `tail` has, or pass --no-relax")
}
