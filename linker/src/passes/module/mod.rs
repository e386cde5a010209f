//! Position-independent modules: `-pie`. `docs/modules.md` is the manual.
//!
//! A module moves as one piece, so a distance within it never changes, and only a whole word in
//! writable memory can be corrected at load time. Every reference must be one or the other. A call
//! out of the module is made so by sending it through a stub.
//!
//! All this is decided before the layout, so that the tables have their sizes from the start. They
//! are ordinary sections with ordinary references, and the layout knows nothing of modules.

pub(crate) mod dynamic;
mod motion;
mod references;
mod tables;

use self::motion::Motions;
use super::place::Members;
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

/// A module whose references are known to be sound.
pub(crate) struct Module {
    sections: ModuleSections,
    motions: Motions,
}

/// Refuses what cannot move, and sends calls out of the module through stubs. The GOT is not filled yet.
pub(crate) fn prepare<'a>(
    plan: &Plan,
    program: &Program,
    members: &Members,
    contents: &mut Contents<'a>,
    store: &'a FileStore,
) -> Result<Option<Module>> {
    let Some(sections) = program.synthetic.module else { return Ok(None) };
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
        if bytes.is_empty() || (contents.is_live(section) && self.motions.output_of[section].is_loaded()) {
            contents.rewrite(section, bytes, references);
            return Ok(());
        }
        let name = text(program.sections[section].name);
        let message = format!("the module needs {name}, and the script does not load it");
        Err(Diagnostic::error("discarded-section", message).into())
    }
}
