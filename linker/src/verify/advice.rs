//! Which warnings fail a link.
//!
//! A build that passes `--fatal-warnings` must go on linking when the linker is switched, so that option covers only
//! what GNU ld or lld would warn of too, and `unstable`. All else is firmld's own advice, which `--deny` covers.

use crate::base::advice::names;
use crate::base::diagnostic::{Diagnostic, Failure, Log, Result};
use crate::model::options::Options;

/// Fails if `--deny` or `--fatal-warnings` covers one of the warnings so far.
pub(crate) fn enforce(options: &Options, log: &Log) -> Result<()> {
    let denied = log.escalate(|warning| options.denied.contains(&warning.code));
    let explained = |error: Diagnostic| error.note("--deny makes this an error");
    Failure::unless_empty(denied.into_iter().map(explained).collect())?;
    let is_fatal = |warning: &Diagnostic| !names().any(|name| name == warning.code);
    if options.fatal_warnings && !options.no_warnings && log.warnings().iter().any(is_fatal) {
        let message = "there are warnings, and --fatal-warnings makes them errors";
        return Err(Diagnostic::error("fatal-warnings", message).into());
    }
    Ok(())
}
