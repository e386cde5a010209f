//! `firmld ar` and `firmld ranlib`, also under a name that ends so.

use std::env;
use std::io;
use std::process::ExitCode;

use firmld_linker::ar::{self, Tool};
use firmld_linker::diagnostic::Log;
use firmld_linker::options::Options;
use firmld_linker::store::FileStore;

use crate::console;

/// Does the archiver's work, if the command line asks for it.
pub fn run_if_requested() -> Option<ExitCode> {
    let mut args = env::args_os();
    let (tool, words) = Tool::requested(&args.next()?, args.next().as_deref())?;
    let outcome = ar::run(tool, env::args_os().skip(words).collect(), &mut io::stdout(), &mut io::stderr());
    let Err(error) = outcome else { return Some(ExitCode::SUCCESS) };
    console::show(&Options::default(), &FileStore::default(), &Log::default(), &[error]);
    Some(ExitCode::FAILURE)
}
