//! The global offset table. In a static image its entries are constants.

use firmld_isa::GotEntry;
use foldhash::HashMap;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::store::Store;
use crate::model::contents::Contents;
use crate::model::program::Program;
use crate::model::reference::{Reference, Spot};

/// Makes the entries that references need, and points those references at them.
pub(super) fn fill<'a>(program: &Program, contents: &mut Contents<'a>, store: &'a Store) -> Result<()> {
    let (target, got) = (program.target, program.made.got);
    let word = target.word_size() as usize;
    let mut offsets: HashMap<(GotEntry, Spot), usize> = HashMap::default();
    let (mut bytes, mut entries, mut needs_origin) = (Vec::new(), Vec::new(), false);
    for reference in &mut contents.references {
        needs_origin |= target.uses_got_origin(reference.kind) || reference.spot.section() == Some(got);
        let Some(entry) = target.got_entry(reference.kind) else { continue };
        let spot = if entry == GotEntry::Module { Spot::MISSING } else { reference.spot };
        let offset = *offsets.entry((entry, spot)).or_insert_with(|| {
            let start = bytes.len();
            if matches!(entry, GotEntry::Module | GotEntry::ModuleAndOffset) {
                // The image is the only module, and modules count from 1.
                bytes.extend(&1u64.to_le_bytes()[..word]);
            }
            entries.extend(target.got_relocation(entry).map(|kind| Reference::made(bytes.len() as u32, kind, spot)));
            bytes.resize(bytes.len() + word, 0);
            start
        });
        reference.spot = Spot::within(got, offset as u64);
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
