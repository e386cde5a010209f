//! Position-independent modules (`-pie`), which a host program loads at an address of its choice. `docs/modules.md` is
//! the manual.
//!
//! The loader copies a module as one piece, and adds the *load bias* (the actual address minus the linked one) to the
//! words that the dynamic relocations list. So a distance within the module never changes, and an address can be
//! corrected only if it is a whole word in writable memory. Every reference must be one or the other. The tables are
//! ELF's usual ones for dynamic linking, and the relocation types are those of AAELF32's "Dynamic relocations" and
//! their RISC-V equivalents.
//!
//! There are three steps:
//!
//! 1. `motion.rs` works out whether each target moves with the module, is fixed, or is imported from the host.
//! 2. `references.rs` checks each reference against its target. A call out of the module is sent through a stub, which
//!    loads the address from a word. Any other reference that would be wrong after loading is an error.
//! 3. Once the GOT is filled, `tables.rs` writes a dynamic relocation for each word that holds a moving or imported
//!    address, and lists the imports.
//!
//! All this is decided before the layout, so the tables have their final sizes from the start. They are ordinary
//! sections with ordinary references, and the fixed point needs no knowledge of modules.

pub(crate) mod dynamic;
mod motion;
mod references;
mod tables;

use self::motion::Motions;
use super::place::RuleInputs;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::ids::SectionId;
use crate::base::names::text;
use crate::base::store::FileStore;
use crate::load::rules::Matches;
use crate::model::contents::Contents;
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::model::reference::Reference;
use crate::model::synthetic::ModuleSections;

/// Notes whether the image is meant to relocate itself, as a boot loader does.
pub(crate) fn choose_loader(program: &mut Program, matches: &Matches) {
    if let Some(module) = &mut program.synthetic.module {
        module.relocates_itself = program.options.no_loader && matches.sections[module.dynamic].discard;
    }
}

/// A module whose references have all been checked.
pub(crate) struct Module {
    sections: ModuleSections,
    motions: Motions,
}

/// Refuses references that are not position-independent, and sends calls out of the module through stubs. It runs
/// before the GOT is filled, because the stubs need entries there.
pub(crate) fn prepare<'a>(
    plan: &Plan,
    program: &Program,
    inputs: &RuleInputs,
    contents: &mut Contents<'a>,
    store: &'a FileStore,
) -> Result<Option<Module>> {
    let Some(sections) = program.synthetic.module else { return Ok(None) };
    let entry = plan.entry.expect("the plan gives a module its default");
    // A module without code needs no entry point, because build systems link an empty file to test whether `-pie`
    // works.
    let is_code = |id: SectionId| program.sections[id].shape.is_executable() && contents.bodies[id].size != 0;
    if program.defined(entry).is_none() && (program.options.entry.is_some() || program.sections.indices().any(is_code))
    {
        let error = Diagnostic::error("entry", format!("the module's entry symbol `{entry}` is not defined"));
        return Err(error.help("name the function that the host calls with -e or ENTRY").into());
    }
    let module = Module { sections, motions: Motions::find(plan, program, inputs) };
    module.motions.check_data_commands(plan, program)?;
    module.route(program, contents, store)?;
    Ok(Some(module))
}

impl Module {
    /// Gives one of the module's own sections its contents. It is an error if there are any and the script does not
    /// load it.
    fn fill<'a>(
        &self,
        program: &Program,
        contents: &mut Contents<'a>,
        section: SectionId,
        bytes: &'a [u8],
        references: Vec<Reference>,
    ) -> Result<()> {
        if bytes.is_empty() || (contents.is_live(section) && self.motions.output_of[section].is_loaded()) {
            contents.rewrite(section, bytes, references);
            return Ok(());
        }
        let name = text(program.sections[section].name);
        let message = format!("the module needs {name}, and the script does not load it");
        Err(Diagnostic::error("discarded-section", message).into())
    }
}
