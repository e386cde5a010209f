//! `--error-handling-script`

use std::process::Command;

use crate::base::diagnostic::{Cause, Diagnostic, Failure, Log};
use crate::model::options::Options;

/// Tells the user's program of each undefined symbol and missing library, so that it can give advice.
pub(crate) fn run_error_script(options: &Options, failure: &Failure, log: &Log) {
    let Some(script) = &options.error_script else { return };
    for error in &failure.0 {
        let Some(missing) = &error.missing else { continue };
        let kind = if error.cause == Some(Cause::UndefinedSymbol) { "undefined-symbol" } else { "missing-lib" };
        if let Err(error) = Command::new(script).args([kind, missing]).status() {
            let message = format!("cannot run {}: {error}", script.display());
            return log.warn(Diagnostic::warning("error-script", message));
        }
    }
}
