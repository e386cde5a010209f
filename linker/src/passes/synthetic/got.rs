//! The global offset table. In a static image its entries are constants.

use firmld_isa::GotEntry;
use foldhash::HashMap;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::store::FileStore;
use crate::model::contents::Contents;
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};

/// Makes the entries that references need, and points those references at them.
pub(super) fn fill<'a>(program: &Program, contents: &mut Contents<'a>, store: &'a FileStore) -> Result<()> {
    let (arch, got) = (program.arch, program.synthetic.got);
    let word = arch.word_size() as usize;
    let mut offsets: HashMap<(GotEntry, Target), usize> = HashMap::default();
    let (mut bytes, mut entries, mut needs_origin) = (Vec::new(), Vec::new(), false);
    for reference in &mut contents.references {
        needs_origin |= arch.uses_got_origin(reference.kind) || reference.target.section() == Some(got);
        let Some(entry) = arch.got_entry(reference.kind) else { continue };
        let target = if entry == GotEntry::Module { Target::MISSING } else { reference.target };
        let offset = *offsets.entry((entry, target)).or_insert_with(|| {
            let start = bytes.len();
            if matches!(entry, GotEntry::Module | GotEntry::ModuleAndOffset) {
                // The image is the only module, and modules count from 1.
                bytes.extend(&1u64.to_le_bytes()[..word]);
            }
            entries
                .extend(arch.got_relocation(entry).map(|kind| Reference::synthetic(bytes.len() as u32, kind, target)));
            bytes.resize(bytes.len() + word, 0);
            start
        });
        reference.target = Target::within(got, offset as u64);
    }
    if !bytes.is_empty() && !contents.is_live(got) {
        return Err(Diagnostic::error("discarded-section", "the code needs .got, and the script discards it").into());
    }
    if contents.is_live(got) {
        contents.rewrite(got, store.keep(bytes), entries);
        contents.set_live(got, contents.is_live(got) || needs_origin);
    }
    Ok(())
}
