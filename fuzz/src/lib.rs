//! Runs the real pipeline on fuzzed input, and keeps it inside a temporary folder.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use firmld_linker::diagnostic::Log;
use firmld_linker::options::{self, Request};
use firmld_linker::store::{FileStore, packed_name};

/// The temporary folder. The working folder lies inside it, so that `..` does too.
static PACK: LazyLock<PathBuf> = LazyLock::new(|| {
    let pack = tempfile::tempdir().unwrap().keep();
    let inputs = pack.join(packed_name(Path::new("")));
    fs::create_dir(&inputs).unwrap();
    for fixture in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/fixtures")).expect("fuzz/seed has run") {
        let fixture = fixture.unwrap();
        fs::copy(fixture.path(), inputs.join(fixture.file_name())).unwrap();
    }
    pack
});

/// Writes a file beside the fixtures.
pub fn write(name: &str, bytes: &[u8]) {
    fs::write(PACK.join(packed_name(Path::new(name))), bytes).unwrap();
}

/// Links with one of several command lines. The input's length chooses, so that most mutations keep the choice.
pub fn link_one_of(command_lines: &[&str], input: &[u8]) {
    link(command_lines[input.len() % command_lines.len()].split(' ').map(OsString::from).collect());
}

/// Links, and renders what the link has to say. No argument may hold a slash.
pub fn link(arguments: Vec<OsString>) {
    // libFuzzer's own paths are relative to where it started.
    let start = env::current_dir().unwrap();
    env::set_current_dir(PACK.join(packed_name(Path::new("")))).unwrap();
    link_here(arguments);
    env::set_current_dir(start).unwrap();
}

fn link_here(arguments: Vec<OsString>) {
    let Ok(Request::Link(mut options)) = options::parse(arguments) else { return };
    // Nothing is run, and no output replaces a fixture.
    (options.plugin, options.error_script) = (None, None);
    options.output = Some(PACK.join("image"));
    options.threads = Some(1);
    for path in [&mut options.map, &mut options.report, &mut options.dependency_file, &mut options.out_implib] {
        *path = path.as_ref().map(|_| PACK.join("side"));
    }
    options.search_dirs.retain(|folder| folder == Path::new("."));

    let (store, log) = (FileStore::replaying(&PACK), Log::default());
    let errors = firmld_linker::link(&options, &store, &log, &|| ()).map_or_else(|failure| failure.0, |()| Vec::new());
    for diagnostic in log.warnings().iter().chain(&errors).take(20) {
        diagnostic.to_json(&store, false);
    }
}
