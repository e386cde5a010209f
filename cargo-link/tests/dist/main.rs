//! What `scripts/dist` has written, installed as a user would. `make test-dist` and `make test-windows` run these.

mod linux;
mod windows;

use std::path::{Path, PathBuf};

use firmld_tests::folder::Folder;

const MAIN: &str = "const char table[300] = {1}; volatile int at; void _start(void) { for (;;) at = table[at]; }";

/// The file of this version whose name ends so.
fn distributed(end: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name(format!("dist/firmld-{}-{end}", env!("CARGO_PKG_VERSION")))
}

fn is_by_firmld(folder: &Folder, image: &str) -> bool {
    folder.read(image).unwrap().windows(6).any(|bytes| bytes == b"firmld")
}
