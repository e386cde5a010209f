//! `--reproduce` packs a link into a tar file, and `--replay` links from one that is unpacked.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{env, io};

use firmld_linker::diagnostic::Diagnostic;
use firmld_linker::options::{self, Options};
use firmld_linker::store::{FileStore, packed_name};
use firmld_linker::write_whole;

/// The files that a link has read so far. They are copies, so that even a panic can still write them.
#[derive(Clone)]
pub struct Pack {
    pub path: PathBuf,
    files: Arc<Mutex<BTreeMap<PathBuf, Vec<u8>>>>,
}

impl Pack {
    /// Starts to collect what `store` reads.
    pub fn collect(path: &Path, arguments: &[OsString], store: &mut FileStore) -> Self {
        let mut files = BTreeMap::from([
            ("response.txt".into(), response(arguments)),
            ("version.txt".into(), options::version().into()),
        ]);
        files.extend(compiler_environment().map(|script| ("environment.sh".into(), script.into())));
        let pack = Self { path: path.to_owned(), files: Arc::new(Mutex::new(files)) };
        let files = pack.files.clone();
        store.watch(move |file| drop(files.lock().unwrap().insert(packed_name(&file.path), file.bytes().to_vec())));
        pack
    }

    /// Writes the tar file.
    pub fn write(&self) -> Result<(), Diagnostic> {
        let unpackable = |error| Diagnostic::error("output", format!("cannot write {}: {error}", self.path.display()));
        write_whole(&self.path, &self.archive().map_err(unpackable)?)
    }

    fn archive(&self) -> io::Result<Vec<u8>> {
        let folder = Path::new(self.path.file_stem().unwrap_or_default());
        let mut archive = tar::Builder::new(Vec::new());
        for (name, bytes) in self.files.lock().unwrap().iter() {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            // A fixed time keeps the bytes the same, and tar warns of time 0.
            header.set_mtime(1_000_000_000);
            archive.append_data(&mut header, folder.join(name), bytes.as_slice())?;
        }
        archive.into_inner()
    }
}

/// A shell script that sets what gcc's driver tells its plugin through the environment.
fn compiler_environment() -> Option<String> {
    let export = |name| Some(format!("export {name}='{}'\n", env::var(name).ok()?.replace('\'', r"'\''")));
    ["COLLECT_GCC", "COLLECT_GCC_OPTIONS"].into_iter().map(export).collect()
}

/// The arguments, quoted, one to a line.
fn response(arguments: &[OsString]) -> Vec<u8> {
    // `-flavor` counts only at the start, and an option only before `--`.
    let (flavor, rest) =
        arguments.split_at(if arguments.first().is_some_and(|first| first == "-flavor") { 2 } else { 0 });
    let mut text = Vec::new();
    for argument in flavor.iter().chain([&"--replay=.".into()]).chain(rest) {
        text.push(b'"');
        for &byte in argument.as_encoded_bytes() {
            text.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    text
}

/// Brings a replayed link's outputs into the working folder, and drops what belongs to the other machine.
pub fn localise(options: &mut Options) {
    (options.reproduce, options.error_script) = (None, None);
    // This overrides a script's `OUTPUT`.
    options.output.get_or_insert_with(|| "a.out".into());
    let Options { output, map, report, dependency_file, out_implib, flat_images, .. } = options;
    for path in [output, map, report, dependency_file, out_implib].into_iter().flatten().chain(flat_images) {
        *path = path.file_name().unwrap_or(".".as_ref()).into();
    }
}
