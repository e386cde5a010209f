//! The linker.

mod archiver;
mod console;
mod gcc_dir;
mod merge;
mod reproduce;
mod subcommands;

use std::panic;
use std::process::{ExitCode, exit};

use firmld_linker::diagnostic::{Diagnostic, Log};
use firmld_linker::options::{self, Options, Request};
use firmld_linker::store::FileStore;

use crate::console::print_line;
use crate::reproduce::Pack;

fn main() -> ExitCode {
    #[cfg(unix)]
    survive_file_size_limit();
    #[cfg(not(unix))]
    if let Some(status) = gcc_dir::copies::defer_to_original() {
        return status;
    }
    if let Some(status) = subcommands::run_if_requested() {
        return status;
    }
    let answer = match options::parse(std::env::args_os().skip(1)) {
        Ok(Request::Link(options)) => link(*options),
        Ok(Request::Print(text)) => Ok(text),
        Ok(Request::GccDir) => gcc_dir::prepare().map_err(|error| format!("cannot make a folder for gcc: {error}")),
        Err(message) => Err(message),
    };
    match answer {
        Ok(text) => print_line(text.trim_end()),
        Err(message) => {
            console::refuse(message);
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

/// Makes a write past `ulimit -f` fail like one to a full disk.
#[cfg(unix)]
#[expect(unsafe_code, reason = "the standard library cannot ignore a signal")]
fn survive_file_size_limit() {
    // SAFETY: no handler is installed, and no other thread exists yet.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

fn link(mut options: Options) -> ! {
    if options.print_version {
        print_line(options::version().trim_end());
    }
    let mut store = options.replay.as_deref().map_or_else(FileStore::default, FileStore::replaying);
    if options.replay.is_some() {
        reproduce::localise(&mut options);
    }
    let pack = options.reproduce.as_deref().map(|path| Pack::collect(path, &options.arguments, &mut store));
    report_panics(pack.clone());
    let log = Log::default();
    let end = |mut errors: Vec<Diagnostic>| -> ! {
        if let Some(pack) = &pack
            && let Err(error) = store.refuse_to_overwrite_inputs([&*pack.path]).and_then(|()| pack.write())
        {
            errors.insert(0, error);
        }
        console::show(&options, &store, &log, &errors);
        exit((!errors.is_empty()).into())
    };
    let outcome = firmld_linker::link(&options, &store, &log, &|| end(Vec::new()));
    end(outcome.err().map_or_else(Vec::new, |failure| failure.0))
}

/// A panic is a bug in firmld, and so the link most worth packing.
fn report_panics(pack: Option<Pack>) {
    let standard = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        standard(panic);
        console::complain(&match pack.as_ref().filter(|pack| pack.write().is_ok()) {
            Some(pack) => format!("this is a bug in firmld; please report it with {}", pack.path.display()),
            None => "this is a bug in firmld; --reproduce=FILE packs the link for a report".to_owned(),
        });
    }));
}
