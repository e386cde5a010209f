//! `--dependency-file`

use std::path::Path;

use crate::base::store::FileStore;

/// A Make rule that names every file read, and an empty rule for each so that it may be deleted.
pub(super) fn rule(output: &Path, store: &FileStore) -> String {
    let inputs: Vec<_> = store.paths().map(escape).collect();
    let listed: String = inputs.iter().map(|input| format!(" \\\n  {input}")).collect();
    let excused: String = inputs.iter().map(|input| format!("\n{input}:\n")).collect();
    format!("{}:{listed}\n{excused}", escape(output))
}

fn escape(path: &Path) -> String {
    let escaped =
        path.to_string_lossy().replace(' ', "\\ ").replace('#', "\\#").replace('$', "$$").replace('\n', "\\ ");
    // Make knows a Windows drive's colon from a rule's.
    if cfg!(windows) { escaped } else { escaped.replace(':', "\\:") }
}
