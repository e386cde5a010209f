//! Loads the plugin and calls its hooks.

use std::ffi::{CString, c_void};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::{ptr, thread};

use libloading::Library;

use super::IrSymbol;
use super::abi::{self, Entry, FAILED, OK, Resolution, Status, Tag};
use super::callbacks::{self, PluginFile, exchange};
use crate::base::diagnostic::Diagnostic;
use crate::model::options::Options;

/// The stack of the thread that runs a hook. It is large because LLVM compiles on that thread.
const STACK_SIZE: usize = 64 << 20;

/// Why the plugin failed, in its own words where it has any.
pub(super) type Outcome<T> = Result<T, Vec<String>>;

/// The loaded plugin. Dropping it removes its temporary files.
pub(super) struct Plugin {
    /// The messages that it has sent without failing.
    pub warnings: Vec<Diagnostic>,
}

impl Plugin {
    pub(super) fn load(path: &Path, options: &Options) -> Outcome<Self> {
        static IS_LOADED: AtomicBool = AtomicBool::new(false);
        if IS_LOADED.swap(true, Ordering::Relaxed) {
            return Err(vec!["a plugin serves only one link in a process".to_owned()]);
        }
        let unloadable = |error: libloading::Error| {
            let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            vec![format!("cannot load {}: {cause}", path.display())]
        };
        // SAFETY: the user names the plugin in order to run it. It is never unloaded, and the
        // interface fixes the type of `onload`.
        let library = Box::leak(Box::new(unsafe { Library::new(path) }.map_err(unloadable)?));
        let on_load: abi::OnLoad = *unsafe { library.get("onload") }.map_err(unloadable)?;

        let output = options.output.as_deref().unwrap_or(Path::new("a.out"));
        let mut strings = vec![(Tag::OutputName, c_string(output.as_os_str().as_encoded_bytes())?)];
        for option in &options.plugin_options {
            strings.push((Tag::Option, c_string(option.as_bytes())?));
        }
        let is_final = !options.relocatable;
        let mut plugin = Self { warnings: Vec::new() };
        // SAFETY: the list is closed by `End`, and each value has the type that its tag stands for.
        plugin.call(move || unsafe { on_load(entries(is_final, strings).as_ptr()) })?;
        Ok(plugin)
    }

    /// Offers `size` bytes of a file. If the plugin takes them, returns their handle and symbols.
    pub(super) fn claim(&mut self, path: &Path, offset: u64, size: usize) -> Outcome<Option<(usize, Vec<IrSymbol>)>> {
        let name = c_string(path.as_os_str().as_encoded_bytes())?;
        exchange().files.push(PluginFile { path: path.to_owned(), name, offset, size, ..PluginFile::default() });
        let handle = exchange().files.len();
        let Some(hook) = exchange().claim else { return Ok(None) };
        let (answer, claimed) = mpsc::channel();
        self.call(move || {
            let Some(file) = exchange().files[handle - 1].open(handle) else { return FAILED };
            let mut is_claimed = 0;
            // SAFETY: both pointers outlive the call, and the file's name is never freed.
            let status = unsafe { hook(&file, &mut is_claimed) };
            callbacks::release_input_file(handle);
            answer.send(is_claimed != 0).map_or(FAILED, |()| status)
        })?;
        let symbols = std::mem::take(&mut exchange().files[handle - 1].symbols);
        Ok((claimed.recv() == Ok(true)).then_some((handle, symbols)))
    }

    /// Compiles the claimed files. Returns the files and the libraries that are to be linked.
    pub(super) fn compile(&mut self, resolutions: Vec<(usize, Vec<Resolution>)>) -> Outcome<[Vec<String>; 2]> {
        for (handle, resolutions) in resolutions {
            exchange().files[handle - 1].resolutions = resolutions;
        }
        let hook = exchange().all_symbols_read.ok_or_else(Vec::new)?;
        // SAFETY: the plugin registered the hook, which takes nothing.
        self.call(move || unsafe { hook() })?;
        let exchange = exchange();
        Ok([exchange.added_files.clone(), exchange.added_libraries.clone()])
    }

    /// Runs a hook on a thread of its own, which a fatal message can stop without ending the process.
    fn call(&mut self, hook: impl FnOnce() -> Status + Send + 'static) -> Outcome<()> {
        let (waiter, status) = mpsc::channel();
        exchange().waiter = Some(waiter.clone());
        let thread = thread::Builder::new().stack_size(STACK_SIZE).spawn(move || waiter.send(hook()));
        thread.map_err(|error| vec![format!("cannot start a thread: {error}")])?;
        let status = status.recv();
        let messages = std::mem::take(&mut exchange().messages);
        if status != Ok(OK) || messages.iter().any(|(level, _)| *level >= abi::LEVEL_ERROR) {
            return Err(messages.into_iter().map(|(_, text)| text).collect());
        }
        self.warnings.extend(messages.into_iter().map(|(_, text)| Diagnostic::warning("lto", text)));
        Ok(())
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        let Some(hook) = exchange().cleanup.take() else { return };
        // SAFETY: the plugin registered the hook, which takes nothing. A file left behind fails no link.
        let _ = self.call(move || unsafe { hook() });
    }
}

fn c_string(bytes: &[u8]) -> Outcome<CString> {
    CString::new(bytes).map_err(|_| vec!["a path or an option holds a zero byte".to_owned()])
}

/// The transfer vector. The plugin may keep its strings, so they are never freed.
fn entries(is_final: bool, strings: Vec<(Tag, CString)>) -> Vec<Entry> {
    let fixed: [(Tag, *const c_void); _] = [
        (Tag::Message, callbacks::message as _),
        (Tag::ApiVersion, ptr::without_provenance(1)),
        (Tag::OutputKind, ptr::without_provenance(is_final.into())),
        (Tag::RegisterClaim, callbacks::register_claim as _),
        (Tag::RegisterAllSymbolsRead, callbacks::register_all_symbols_read as _),
        (Tag::RegisterCleanup, callbacks::register_cleanup as _),
        (Tag::AddSymbols, callbacks::add_symbols as _),
        (Tag::GetSymbols, callbacks::get_symbols as _),
        (Tag::GetSymbolsV2, callbacks::get_symbols as _),
        (Tag::GetInputFile, callbacks::get_input_file as _),
        (Tag::ReleaseInputFile, callbacks::release_input_file as _),
        (Tag::GetView, callbacks::get_view as _),
        (Tag::AddInputFile, callbacks::add_input_file as _),
        (Tag::AddInputLibrary, callbacks::add_input_library as _),
    ];
    let strings = strings.into_iter().map(|(tag, string)| (tag, string.into_raw().cast_const().cast()));
    let all = fixed.into_iter().chain(strings).chain([(Tag::End, ptr::null())]);
    all.map(|(tag, value)| Entry { tag, value }).collect()
}
