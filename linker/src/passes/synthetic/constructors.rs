//! Reverses `.ctors` and `.dtors` inputs that a script puts into `.init_array` and `.fini_array`.
//!
//! Start-up code runs `.ctors` from its end but `.init_array` from its start, and the reverse holds for `.dtors` and
//! `.fini_array`. Reversing the entries of such an input keeps their order of execution, and GNU ld does the same.

use crate::base::names::is_in_family;
use crate::base::store::FileStore;
use crate::model::contents::Contents;
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::model::reference::Reference;
use crate::passes::place::RuleInputs;

pub(super) fn reverse<'a>(
    plan: &Plan,
    program: &Program,
    inputs: &RuleInputs,
    contents: &mut Contents<'a>,
    store: &'a FileStore,
) {
    let word = program.arch.word_size() as usize;
    for (rule, inputs) in plan.rules.iter().zip(inputs) {
        let family: &[u8] = match plan.outputs[rule.output].name {
            b".init_array" => b".ctors",
            b".fini_array" => b".dtors",
            _ => continue,
        };
        for &id in inputs.iter().filter(|&&id| is_in_family(program.sections[id].name, &[family])) {
            let bytes = contents.bodies[id].bytes;
            if bytes.len() <= word || !bytes.len().is_multiple_of(word) || !contents.is_live(id) {
                continue;
            }
            let mirrored = |reference: &Reference| {
                let (entry, inside) = (reference.offset as usize / word, reference.offset as usize % word);
                Reference { offset: (bytes.len().saturating_sub((entry + 1) * word) + inside) as u32, ..*reference }
            };
            let mut references: Vec<_> = contents.references_of(id).iter().map(mirrored).collect();
            // A relocation that spans two entries cannot be mirrored. Such a section is no table of addresses, and is
            // left alone.
            let end = |own: &Reference| own.offset as usize % word + program.arch.width_of(own.kind).unwrap_or(0);
            if references.iter().any(|reference| end(reference) > word) {
                continue;
            }
            references.sort_by_key(|reference| reference.offset);
            contents.remove(id);
            contents.rewrite(id, store.keep(bytes.rchunks(word).collect::<Vec<_>>().concat()), references);
        }
    }
}
