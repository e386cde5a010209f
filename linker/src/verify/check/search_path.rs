//! `shadowed-script`: a `memory.x` that wins over another by accident.

use std::path::Path;

use super::{Findings, Subject, finding};

const NAME: &str = "memory.x";

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let (plan, options) = (subject.layout.plan, subject.layout.program.options);
    let Some(&used) = plan.scripts.iter().find(|script| script.ends_with(NAME)) else { return };
    // Cargo names the folder of a build script's output after its package.
    let own_prefix = std::env::var("CARGO_PKG_NAME").map(|package| format!("{package}-"));
    let is_own = |script: &Path| {
        let folder = script.ancestors().nth(2).and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        own_prefix.as_ref().is_ok_and(|prefix| folder.strip_prefix(prefix).is_some_and(|hash| !hash.contains('-')))
    };
    let was_searched =
        used == Path::new(NAME) || options.search_dirs.iter().any(|folder| used.parent() == Some(folder));
    if is_own(used) || !was_searched {
        return;
    }
    // A file in the working folder overrides a dependency's on purpose, but not the package's own.
    let mut others = options.search_dirs.iter().map(|folder| folder.join(NAME));
    let bytes = |script: &Path| subject.store.open(script).ok().map(|file| file.bytes());
    let differs = |other: &Path| bytes(other).is_some_and(|other| Some(other) != bytes(used));
    let shadowed = others.find(|other| other != used && (is_own(other) || used != Path::new(NAME)) && differs(other));
    findings.extend(shadowed.map(|other| {
        finding(false, "shadowed-script", format!("there are different files named {NAME}, and only the first is used"))
            .note(format!("used: {}", used.display()))
            .note(format!("not used: {}", other.display()))
            .help("remove one, or turn off the dependency's feature that supplies it")
    }));
}
