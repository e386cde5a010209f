//! Checks that each reference is position-independent, and gives a stub to each call that leaves the module.

use firmld_isa::{Arch, Stub, Use};
use foldhash::{HashMap, HashSet};

use super::Module;
use super::motion::Motion;
use crate::base::diagnostic::{Diagnostic, Failure, Result};
use crate::base::ids::SectionId;
use crate::base::store::FileStore;
use crate::model::contents::Contents;
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};

const RECOMPILE: &str = "compile it with -fPIC or -fPIE, or with `-C relocation-model=pic`";

/// Why a reference cannot be in a module, and the advice for the user.
type Objection = (&'static str, &'static str);

impl Module {
    /// Checks every reference in the loaded sections, and points the calls that leave the module at stubs.
    pub(super) fn route<'a>(&self, program: &Program, contents: &mut Contents<'a>, store: &'a FileStore) -> Result<()> {
        let (arch, stubs) = (program.arch, self.sections.stubs);
        let (mut bytes, mut references) = (Vec::new(), Vec::new());
        let mut known: HashMap<(Target, i64), Target> = HashMap::default();
        let (mut errors, mut refused) = (Vec::new(), HashSet::default());
        for section in self.loaded(program, contents) {
            for index in contents.indices_of(section) {
                let reference = contents.references[index];
                let (how, motion) = (arch.use_of(reference.kind), self.motions.of(program, reference.target));
                // `.eh_frame` still has the records of dead functions. A later pass drops them.
                if program.sections[section].is_eh_frame()
                    && reference.target.section().is_some_and(|id| !contents.is_live(id))
                {
                    continue;
                }
                if let Some(objection) = self.objection(program, section, &reference, how, motion) {
                    // An object that was compiled without -fPIC has hundreds of such references, so each piece of
                    // advice is given once for each object.
                    if refused.insert((program.sections[section].object, objection.1)) {
                        errors.push(refusal(program, section, &reference, objection));
                    }
                } else if let (Use::Branch(plain_addend), Motion::Fixed | Motion::Imported(_)) = (how, motion) {
                    let addend = reference.addend.wrapping_sub(plain_addend);
                    let add = || {
                        let code = arch.stub((motion == Motion::Fixed).then_some(addend));
                        add_stub(arch, code, reference.target, stubs, &mut bytes, &mut references)
                    };
                    let target = *known.entry((reference.target, addend)).or_insert_with(add);
                    contents.references[index] = Reference { target, addend: plain_addend, ..reference };
                }
            }
        }
        Failure::unless_empty(errors)?;
        self.fill(program, contents, stubs, store.keep(bytes), references)
    }

    /// The live sections whose bytes are copied to the module's new address. As with GNU ld, an image that relocates
    /// itself does not copy input sections without `SHF_ALLOC`, such as a vector table.
    pub(super) fn loaded(&self, program: &Program, contents: &Contents) -> Vec<SectionId> {
        let stays = |id: SectionId| self.sections.relocates_itself && !program.sections[id].shape.is_allocated();
        contents.live().filter(|&id| self.motions.output_of[id].is_loaded() && !stays(id)).collect()
    }

    fn objection(
        &self,
        program: &Program,
        section: SectionId,
        reference: &Reference,
        how: Use,
        motion: Motion,
    ) -> Option<Objection> {
        use Motion::*;
        Some(match (how, motion) {
            (Use::Nothing, _) => return None,
            (Use::BaseRegister, _) => (
                "counts from a register that belongs to the host",
                "compile it with -fPIC or `-C relocation-model=pic`, and without -frwpi",
            ),
            (Use::ThreadPointer, _) => (
                "counts from the thread pointer, and a module's thread-local variables lie elsewhere",
                "compile it with -fPIC, not -fPIE, and use the global-dynamic or local-dynamic TLS model",
            ),
            (Use::ThreadBlock, Imported(_)) => (
                "is to a thread-local variable of the host",
                "have the host export a function that returns its address",
            ),
            (_, Unrelocatable) => (
                "is to a value that is neither fixed nor an address in the module",
                "compute the symbol from one address, by adding or aligning",
            ),
            (Use::Word, Moves | Imported(_))
                if !self.motions.output_of[section].is_writable() && program.options.text_relocations != Some(true) =>
            {
                ("stores an address in a read-only section", RECOMPILE)
            }
            (Use::Absolute, Moves | Imported(_)) | (Use::AbsoluteGotEntry, _) => ("needs a fixed address", RECOMPILE),
            (Use::Distance, Imported(_)) => ("needs the distance to a symbol of the host", RECOMPILE),
            (Use::Distance, Fixed) => (
                "needs the distance to a fixed address",
                "compile it with -fPIC, and declare the symbol extern and not hidden",
            ),
            // In code, the distance to address 0 would give the load bias instead of a null pointer. In data such as an
            // unwind table it is harmless, because it is never followed.
            (Use::Distance, Missing) if program.sections[section].shape.is_executable() => {
                ("needs the distance to a weak symbol that is not defined", RECOMPILE)
            }
            (Use::Branch(plain_addend), Imported(_)) if reference.addend != plain_addend => {
                ("jumps into the middle of a function of the host", "have the host export that place")
            }
            _ => return None,
        })
    }
}

fn refusal(program: &Program, section: SectionId, reference: &Reference, (why, help): Objection) -> Diagnostic {
    let name = program.spell(program.name_of_target(section, reference));
    let kind = program.arch.relocation_name(reference.kind);
    Diagnostic::error("not-position-independent", format!("{} cannot be in a module", program.describe(section)))
        .note(format!("its reference to `{name}` at offset {:#x}, {kind}, {why}", reference.offset))
        .help(help)
}

/// Appends a stub that leads `to` a target to the bytes and references of a section, and returns its entry.
fn add_stub(
    arch: Arch,
    (code, fields): Stub,
    to: Target,
    section: SectionId,
    bytes: &mut Vec<u8>,
    references: &mut Vec<Reference>,
) -> Target {
    bytes.resize(bytes.len().next_multiple_of(arch.word_size() as usize), 0);
    let start = bytes.len() as u32;
    let entry = Target::within(section, u64::from(start) | u64::from(arch.abi().has_thumb_bit));
    bytes.extend(code);
    for (offset, kind, addend) in fields {
        let target = if arch.names_upper_half(kind) { entry } else { to };
        references.push(Reference { addend, ..Reference::synthetic(start + offset, kind, target) });
    }
    entry
}
