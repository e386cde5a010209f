//! Position-independent modules: `-pie`. `docs/modules.md` is the manual.
//!
//! A module moves as one piece, so a distance within it never changes, and only a whole word in
//! writable memory can be corrected at load time. Every reference must be one or the other. A call
//! out of the module is made so by sending it through a stub.
//!
//! All this is decided before the layout, so that the tables have their sizes from the start. They
//! are ordinary sections with ordinary references, and the layout knows nothing of modules.

mod dynamic;
mod motion;
mod references;
mod segments;
mod tables;

use object::elf;

pub use self::dynamic::write_dynamic;
use self::motion::Motions;
pub use self::segments::{add_segments, header_links, span_of};
use crate::arch::Target;
use crate::diagnostic::{Diagnostic, Result};
use crate::graph::{Contents, Reference};
use crate::ids::{SectionId, SymbolId};
use crate::input::Shape;
use crate::names::text;
use crate::place::{Matches, Members};
use crate::plan::Plan;
use crate::resolve::Program;
use crate::store::Store;

/// The layout of a module without a script.
pub const DEFAULT_LAYOUT: &str = include_str!("layout.ld");
/// Its entry in both dialects.
pub const DEFAULT_ENTRY: &str = "_start";

/// The checks of start-up code and of fixed addresses. A module has neither.
pub const IDLE_CHECKS: &[&str] = &[
    "never-copied",
    "copy-source",
    "copy-alignment",
    "never-zeroed",
    "split-range",
    "loaded-into-ram",
    "vectors-collected",
    "vectors-displaced",
    "vectors-alignment",
    "stack-pointer",
];

/// The sections that only a module has.
#[derive(Clone, Copy)]
pub struct Sections {
    /// `.dynamic`
    pub dynamic: SectionId,
    /// Whether no loader reads it, so that it has no imports and needs only its relocations.
    relocates_itself: bool,
    /// Whether a relocation changes a read-only section.
    changes_constants: bool,
    symbols: SectionId,
    names: SectionId,
    relocations: SectionId,
    stubs: SectionId,
}

impl Sections {
    /// Makes them, empty, through `add`, which takes a name, a shape and an alignment.
    pub fn make(target: Target, mut add: impl FnMut(&'static str, Shape, u64) -> SectionId) -> Self {
        let (word, encoder) = (target.word_size(), target.encoder());
        let table = |kind, entry_size| Shape { entry_size: entry_size as u32, ..Shape::new(kind, &[elf::SHF_ALLOC]) };
        let (name, kind) =
            if target.has_explicit_addends() { (".rela.dyn", elf::SHT_RELA) } else { (".rel.dyn", elf::SHT_REL) };
        Self {
            relocates_itself: false,
            changes_constants: false,
            symbols: add(".dynsym", table(elf::SHT_DYNSYM, encoder.sym_size()), word),
            names: add(".dynstr", table(elf::SHT_STRTAB, 0), 1),
            relocations: add(name, table(kind, target.relocation_size()), word),
            stubs: add(".plt", table(elf::SHT_PROGBITS, 0).with(elf::SHF_EXECINSTR, true), word),
            dynamic: add(".dynamic", table(elf::SHT_DYNAMIC, encoder.dyn_size()).with(elf::SHF_WRITE, true), word),
        }
    }
}

impl Program<'_> {
    /// Whether a symbol that nothing defines is left for the module's host to supply.
    #[inline]
    pub fn imports(&self, symbol: SymbolId) -> bool {
        self.made.module.is_some_and(|module| !module.relocates_itself)
            && !self.options.no_imports
            && self.symbols[symbol].visibility == elf::STV_DEFAULT
    }
}

/// Notes whether the image is meant to relocate itself, as a boot loader does.
pub(crate) fn choose_loader(program: &mut Program, matches: &Matches) {
    if let Some(module) = &mut program.made.module {
        module.relocates_itself = program.options.no_loader && matches.sections[module.dynamic].discard;
    }
}

/// A module whose references are known to be sound.
pub(crate) struct Module {
    sections: Sections,
    motions: Motions,
}

/// Refuses what cannot move, and sends calls out of the module through stubs. The GOT is not filled yet.
pub(crate) fn prepare<'a>(
    plan: &Plan,
    program: &Program,
    members: &Members,
    contents: &mut Contents<'a>,
    store: &'a Store,
) -> Result<Option<Module>> {
    let Some(sections) = program.made.module else { return Ok(None) };
    let entry = plan.entry.expect("the plan gives a module its default");
    // Builds link an empty file to learn whether `-pie` works.
    let is_code = |id: SectionId| program.sections[id].shape.is_executable() && contents.bodies[id].size != 0;
    if program.defined(entry).is_none() && (program.options.entry.is_some() || program.sections.indices().any(is_code))
    {
        let error = Diagnostic::error("entry", format!("the module's entry symbol `{entry}` is not defined"));
        return Err(error.help("name the function that the host calls with -e or ENTRY").into());
    }
    let module = Module { sections, motions: Motions::find(plan, program, members) };
    module.motions.check_data_commands(plan, program)?;
    module.route(program, contents, store)?;
    Ok(Some(module))
}

impl Module {
    /// Gives a section its contents, unless the script has taken it out of the loaded image.
    fn fill<'a>(
        &self,
        program: &Program,
        contents: &mut Contents<'a>,
        section: SectionId,
        (bytes, references): (&'a [u8], Vec<Reference>),
    ) -> Result<()> {
        if bytes.is_empty() || (contents.is_live(section) && self.motions.homes[section].is_loaded()) {
            contents.rewrite(section, bytes, references);
            return Ok(());
        }
        let name = text(program.sections[section].name);
        let message = format!("the module needs {name}, and the script does not load it");
        Err(Diagnostic::error("discarded-section", message).into())
    }
}
