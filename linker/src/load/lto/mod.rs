//! Link-time optimisation, through the plugin that the compiler names with `-plugin`.
//!
//! With `-flto`, objects hold the compiler's intermediate code, which only the compiler can read. GCC and LLVM both
//! supply a plugin for this (GNU ld manual, chapter 4, "Linker Plugins"), with the C interface in binutils'
//! `plugin-api.h`. The conversation has three steps:
//!
//! 1. The linker shows the plugin each such file. The plugin *claims* it, and lists its symbols.
//! 2. The linker resolves symbols as usual, and then tells the plugin the `Resolution` of each: which definition
//!    prevails, and whether anything outside the intermediate code needs it.
//! 3. The plugin compiles everything, and hands back ordinary objects. `resolve/intermediate.rs` puts those in the
//!    place of the claimed files.
//!
//! A plugin keeps global state, and can compile only once in a process, while a link may be attempted several times. So
//! its answers are kept in a `Session` in the file store, and a later attempt gets the same ones. `plugin` calls into
//! the plugin, `callbacks` has the functions that it calls back, and `abi` the types that both use.

mod abi;
#[expect(unsafe_code, reason = "the plugin is a C library")]
mod callbacks;
#[expect(unsafe_code, reason = "the plugin is a C library")]
mod plugin;

use std::cell::{OnceCell, RefCell};
use std::fs;

use elsa::FrozenMap;

pub(crate) use self::abi::Resolution;
use self::plugin::Plugin;
use crate::base::diagnostic::Diagnostic;
use crate::base::store::FileStore;
use crate::model::input::ObjectName;
use crate::model::options::Options;

/// A symbol of intermediate code.
pub(crate) struct IrSymbol {
    pub name: Vec<u8>,
    pub role: Role,
    pub size: u64,
    pub is_hidden: bool,
}

/// What a file says about a symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Definition,
    WeakDefinition,
    Common,
    Reference,
    WeakReference,
}

/// A file that the plugin will compile.
pub(crate) struct Claim {
    handle: usize,
    name: String,
    pub symbols: Vec<IrSymbol>,
}

/// What the plugin made.
pub(crate) struct Compiled {
    /// The paths and contents of objects, and of archives to search.
    pub files: Vec<(String, Vec<u8>)>,
    /// Libraries that the new code may call, as `-l` names them.
    pub libraries: Vec<String>,
    pub warnings: Vec<Diagnostic>,
}

/// The plugin's part in one link.
#[derive(Default)]
pub(crate) struct Session {
    plugin: RefCell<Option<Plugin>>,
    /// The answer for each file that was offered, by the address of its bytes.
    claims: FrozenMap<usize, Box<Option<Claim>>>,
    compiled: OnceCell<Compiled>,
}

impl Session {
    /// Offers a file of intermediate code to the plugin, which is loaded for the first one.
    pub(super) fn claim(
        &self,
        name: ObjectName,
        bytes: &[u8],
        options: &Options,
        store: &FileStore,
    ) -> Result<Option<&Claim>, Diagnostic> {
        let address = bytes.as_ptr().addr();
        if let Some(known) = self.claims.get(&address) {
            return Ok(known.as_ref());
        }
        let Some(path) = options.plugin.as_deref().filter(|_| !self.has_compiled()) else { return Ok(None) };
        let failed = |reasons| failure(&name.to_string(), reasons);
        let mut plugin = self.plugin.borrow_mut();
        let plugin = match &mut *plugin {
            Some(plugin) => plugin,
            unloaded => unloaded.insert(Plugin::load(path, options).map_err(failed)?),
        };
        let mut files = store.paths().filter_map(|path| store.open(path).ok());
        let file = files.find(|file| file.bytes().as_ptr_range().contains(&bytes.as_ptr()));
        let file = file.expect("every input lies in a file of the store");
        let offset = address - file.bytes().as_ptr().addr();
        let claim = plugin.claim(&store.locate(&file.path), offset as u64, bytes.len()).map_err(failed)?;
        let claim = claim.map(|(handle, symbols)| Claim { handle, name: name.to_string(), symbols });
        Ok(self.claims.insert(address, Box::new(claim)).as_ref())
    }

    /// Whether the plugin has run, and so takes no more files.
    pub(super) fn has_compiled(&self) -> bool {
        self.compiled.get().is_some()
    }

    /// Compiles the claimed files, given what became of each of their symbols.
    pub(super) fn compile(&self, resolved: Vec<(&Claim, Vec<Resolution>)>) -> Result<&Compiled, Diagnostic> {
        const MOST_NAMED: usize = 5;
        if let Some(compiled) = self.compiled.get() {
            return Ok(compiled);
        }
        let names: Vec<_> = resolved.iter().take(MOST_NAMED).map(|(claim, _)| claim.name.as_str()).collect();
        let mut names = names.join(", ");
        if resolved.len() > MOST_NAMED {
            names += &format!(" and {} more", resolved.len() - MOST_NAMED);
        }
        // Dropping the plugin removes its temporary files. They are read into memory here, so that no later failure can
        // leave them behind.
        let mut plugin = self.plugin.take().ok_or_else(|| failure(&names, Vec::new()))?;
        let resolutions = resolved.into_iter().map(|(claim, resolutions)| (claim.handle, resolutions));
        let [paths, libraries] = plugin.compile(resolutions.collect()).map_err(|why| failure(&names, why))?;
        let files = paths.into_iter().map(|path| match fs::read(&path) {
            Ok(bytes) => Ok((path, bytes)),
            Err(error) => Err(failure(&names, vec![format!("cannot read {path}: {error}")])),
        });
        let files = files.collect::<Result<_, _>>()?;
        Ok(self.compiled.get_or_init(|| Compiled { files, libraries, warnings: std::mem::take(&mut plugin.warnings) }))
    }
}

fn failure(names: &str, reasons: Vec<String>) -> Diagnostic {
    let error = Diagnostic::error("lto", format!("cannot compile the intermediate code of {names}"));
    reasons.into_iter().fold(error, Diagnostic::note)
}
