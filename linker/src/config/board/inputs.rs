//! The other scripts of a link that has a board: those that the board replaces, and those that it needs.

use std::path::{Path, PathBuf};

use firmld_boards::conventions::Runtime;
use firmld_grammar::{Command, ExprKind, Query, Source};
use firmld_isa::Arch;
use memchr::memmem;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::store::{FileStore, InputFile};
use crate::model::board::LoadedBoard;
use crate::model::input::{Object, ObjectName};
use crate::model::options::{Input, Options};
use crate::model::plan::Plan;
use crate::model::syntax::contains;

/// A crate whose script adds sections that any layout needs.
struct CrateScript {
    name: &'static str,
    /// How the name of the crate's library starts.
    library: &'static [u8],
    /// How one of its global symbols starts.
    symbol: &'static [u8],
}

const CRATE_SCRIPTS: [CrateScript; 2] = [
    CrateScript { name: "defmt.x", library: b"libdefmt-", symbol: b"_defmt_" },
    CrateScript { name: "embedded-test.x", library: b"libembedded_test-", symbol: b"__embedded_test_start" },
];

/// Drops the scripts that the board replaces, and adds those of the crates in the link.
pub(crate) fn choose_scripts(options: &mut Options, store: &FileStore) {
    let is_script = |input: &Input, name: &str| matches!(input, Input::Script(path) if path.ends_with(name));
    options.inputs.retain(|input| !Runtime::all(|runtime| runtime.scripts).any(|name| is_script(input, name)));
    for script in &CRATE_SCRIPTS {
        if !options.inputs.iter().any(|input| is_script(input, script.name))
            && searched(options, store, script.name).next().is_some()
            && files(options, store).any(|file| brings(file, script))
        {
            options.inputs.push(Input::Script(script.name.into()));
        }
    }
}

pub(super) fn searched<'a>(
    options: &'a Options,
    store: &'a FileStore,
    name: &'a str,
) -> impl Iterator<Item = &'a InputFile> {
    let paths = options.search_dirs.iter().map(move |folder| folder.join(name));
    paths.chain([PathBuf::from(name)]).filter_map(|path| store.open(&path).ok())
}

/// The files that the command line names. Loading reports those that are missing.
pub(crate) fn files<'a>(options: &'a Options, store: &'a FileStore) -> impl Iterator<Item = &'a InputFile> {
    options.inputs.iter().filter_map(|input| match input {
        Input::File(path, mode) if !mode.binary => store.open(path).ok(),
        _ => None,
    })
}

/// Whether a file is a script's crate, or an object into which LTO has merged it.
fn brings(file: &InputFile, script: &CrateScript) -> bool {
    let Ok(arch) = Arch::of_elf(file.bytes()) else {
        return file.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(script.library));
    };
    let name = ObjectName { path: &file.name, member: None };
    Object::parse_symbols(name, file.bytes(), arch)
        .is_ok_and(|object| object.global_symbols().any(|symbol| object.name_starts_with(&symbol, script.symbol)))
}

/// A Rust runtime, found by the script that its build leaves on the search path.
pub(crate) struct RustRuntime<'a> {
    pub runtime: Runtime,
    pub path: &'a Path,
    /// The script's entry point, default handlers and `device.x`, which vary with the crate's version and features.
    pub defaults: Vec<&'a Command>,
}

/// The crate whose `link.x` a file is.
pub(super) fn runtime_of(file: &InputFile) -> Option<Runtime> {
    let is_marked = |runtime: &Runtime| memmem::find(file.bytes(), runtime.script_mark.as_bytes()).is_some();
    Runtime::ALL.iter().copied().filter(|runtime| runtime.is_crate).find(is_marked)
}

pub(super) fn runtime_script<'a>(options: &'a Options, store: &'a FileStore) -> Option<(&'a InputFile, Runtime)> {
    searched(options, store, "link.x").find_map(|file| Some((file, runtime_of(file)?)))
}

pub(crate) fn rust_runtime<'a>(options: &'a Options, store: &'a FileStore) -> Result<Option<RustRuntime<'a>>> {
    let Some((file, runtime)) = runtime_script(options, store) else { return Ok(None) };
    let is_default = |command: &&Command| match command {
        Command::Entry(_) | Command::Extern(_) => true,
        Command::Include(name) => name.text != "memory.x",
        Command::Assign(assignment) => {
            let names_region = |part: &ExprKind| matches!(part, ExprKind::Query(Query::Origin | Query::Length, _));
            assignment.provide && !contains(&assignment.value, names_region)
        }
        _ => false,
    };
    let defaults = store.keep(parse(&file.name, file.bytes(), store)?).iter().filter(is_default).collect();
    Ok(Some(RustRuntime { runtime, path: &file.path, defaults }))
}

pub(super) fn parse(name: &str, bytes: &[u8], store: &FileStore) -> Result<Vec<Command>> {
    let (id, text) = store.add_source(name, bytes);
    let parsed = firmld_grammar::parse_script(Source { text, id, leading_zero_is_octal: false });
    Ok(parsed.map_err(|error| Diagnostic::error("syntax", error.message).at(error.span))?)
}

/// Other scripts may add sections and symbols, but a second description of the memory is a mistake.
pub(crate) fn refuse_other_memory(loaded: &LoadedBoard, plan: &Plan) -> Result<()> {
    let other = plan.regions.iter().find(|region| !loaded.holds(region.declared.name.span));
    other.map_or(Ok(()), |region| {
        let error = Diagnostic::error("board", "both a script and the board describe the memory");
        Err(error.at(region.declared.name.span).help("remove the script's -T, or --board").into())
    })
}
